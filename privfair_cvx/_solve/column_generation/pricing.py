"""Heuristic pricing: a cheap, local search for codes of positive reduced cost. It proves nothing.

The reduced cost is a difference of convex functions, rewards less costs. From a start t₀, each step
replaces the rewards by their tangents and solves the concave program

    t₁ = argmax over t of  tangent(t₀)·t − λ·t − costs(t),

which cannot lower the reduced cost. That is the DC algorithm, run from many starts at once.

Reference: Pham Dinh and Le Thi, "Convex analysis approach to d.c. programming", Acta Mathematica
Vietnamica 22 (1997), 289–355.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._solve.column_generation.cell_newton import pieces_of
from privfair_cvx._solve.column_generation.cell_solver import CellSolver
from privfair_cvx._solve.column_generation.cells import Batch, CellBatch
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian

_MOST_KEPT = 2_000  # The master takes a few dozen, and most of the others repeat those.
_MOST_ROOTS = 1_000  # Random starts would reach too few of more.

_STARTS_PER_DIMENSION = {"batched": 40, "conic": 8}
_FEWEST_STARTS, _MOST_STARTS = 16, 400
_MOST_ENTRIES = 40_000  # Starts × symbols. Up to here a batch costs little more than one start.
_SYMBOLS_PER_START = (1.5, 10)  # About how many symbols a random mixture draws on.
_SHAKEN_PRIOR = 0.02  # The share of the prior in a shaken code, so that it can gain new symbols.
_INSIDE = 1e-3  # The share of the prior in every start, which keeps its tangents moderate.

_MOST_STEPS = 40
_STEPS_AFTER_SUCCESS = {"batched": 8, "conic": 3}  # The master needs good columns, not the best.
_LEAST_GAIN = 0.01  # A start has converged if it gains less than this share of its reduced cost.
# A start is dropped unless 30 more steps like its last would bring it to a tenth of the best.
_HORIZON, _RIVAL = 30, 0.1
# A step is solved to a hundredth of the reduced cost that is nearest zero, within these limits. The
# first is a share of the target.
_STEP_PRECISION, _FINEST, _ROUGHEST = 0.01, 1 / 30, 1e-4
_SAME_BITS = 13  # Starts whose reduced costs share this many leading bits are taken to have met.


@dataclass
class NewColumns(Batch):
    """Codes that are offered to the master.

    Attributes:
        t: Their posteriors over the prior, as [y, code].
        roots: The column of `Lagrangian.roots` that each belongs to.
    """

    t: Array
    roots: Array
    reduced_costs: Array

    @classmethod
    def none(cls, lagrangian: Lagrangian) -> NewColumns:
        return cls(np.empty((len(lagrangian.p), 0)), np.empty(0, int), np.empty(0))

    def best(self, target: float) -> NewColumns:
        """Those that come near to `target` or pass it, the best first."""
        improving = (self.reduced_costs > target / 2).nonzero()[0]
        order = np.argsort(-self.reduced_costs[improving], kind="stable")
        return self.take(improving[order[:_MOST_KEPT]])

    @property
    def largest_reduced_cost(self) -> float:
        return float(self.reduced_costs.max(initial=0.0))


def price_heuristically(
    lagrangian: Lagrangian, channel: Array, effort: Effort, target: float, rng: np.random.Generator
) -> NewColumns | None:
    """Columns of which one has a reduced cost above `target`, or None if it finds none."""
    if lagrangian.n_roots > _MOST_ROOTS or not lagrangian.n_boxed:
        return None
    dimension = lagrangian.boxed.freedom
    if dimension <= 1 or (dimension == 2 and pieces_of(lagrangian) is not None):
        return None  # Branch and bound is as cheap as this heuristic.
    solver = CellSolver(lagrangian, effort, boxed=False)
    count = dimension * _STARTS_PER_DIMENSION["batched" if solver.batched else "conic"]
    if solver.batched:
        count = min(count, max(_MOST_ENTRIES // len(channel), _FEWEST_STARTS))
    starts = _random_starts(lagrangian.p, channel, min(count, _MOST_STARTS), rng)
    roots = np.asarray(rng.integers(lagrangian.n_roots, size=starts.shape[1]))
    found = ascend(solver, starts, roots, target)
    return found if found.largest_reduced_cost > target else None


def ascend(solver: CellSolver, t: Array, roots: Array, target: float) -> NewColumns:
    """Take steps from each start, for as long as its reduced cost might come to pass `target`."""
    lagrangian, found, best = solver.lagrangian, [], 0.0
    latest, gain = NewColumns(t, roots, np.full(len(roots), -np.inf)), np.full(len(roots), np.inf)
    steps_left = _STEPS_AFTER_SUCCESS["batched" if solver.batched else "conic"]
    for _ in range(_MOST_STEPS):
        linear = lagrangian.roots.take(latest.roots, axis=1)
        cells = CellBatch.of(lagrangian, linear + lagrangian.tangent_scores(latest.t), latest.t)
        cells.shortfall = gain  # The next step will gain about as much as the last.
        precision = _STEP_PRECISION * np.abs(latest.reduced_costs).min()
        solver.solve(cells, -np.inf, min(max(precision, _FINEST * target), _ROUGHEST))
        reduced = lagrangian.reduced_cost(cells.t, linear) - cells.penalty
        with np.errstate(invalid="ignore"):  # A start may have a reduced cost of −∞ twice.
            gain, best = reduced - latest.reduced_costs, max(best, float(reduced.max()))
            going = gain > _LEAST_GAIN * np.maximum(np.abs(reduced), target)
            going &= (reduced + _HORIZON * gain > _RIVAL * best) & _is_first(reduced)
        latest = NewColumns(cells.t, latest.roots, reduced)
        steps_left -= best > target
        if not going.any() or not steps_left or solver.effort.expired:
            break
        found.append(latest.take((~going).nonzero()[0]))
        latest, gain = latest.take(going.nonzero()[0]), gain[going]
    return NewColumns.join([*found, latest]).best(target)


def _random_starts(p: Array, channel: Array, count: int, rng: np.random.Generator) -> Array:
    """Equally many single symbols, mixtures of a few, shaken codes, and pairs of codes mixed."""
    each, n_symbols, prior = max(count // 4, 1), len(p), p[:, None]
    single = np.zeros((n_symbols, min(each, n_symbols)))
    single[rng.permutation(n_symbols)[: single.shape[1]], np.arange(single.shape[1])] = 1.0
    few = rng.gamma(np.geomspace(*_SYMBOLS_PER_START, each) / n_symbols, size=(n_symbols, each))
    posteriors = channel * prior / np.maximum(p @ channel, np.finfo(float).tiny)
    first, second, third = (posteriors[:, rng.integers(channel.shape[1], size=each)] for _ in "123")
    shaken = (first + _SHAKEN_PRIOR * prior) * np.exp(rng.normal(size=first.shape))
    q = np.hstack([single, few, shaken, second + third]) + _INSIDE * prior
    return q / q.sum(axis=0) / prior


def _is_first(reduced_costs: Array) -> Array:
    """Starts that have met have the same reduced cost, and only one of them need go on."""
    mantissas, exponents = np.frexp(reduced_costs)
    rounded = np.ldexp(np.round(mantissas * 2**_SAME_BITS), exponents)
    first = np.zeros(len(rounded), bool)
    first[np.unique(rounded, return_index=True)[1]] = True
    return first
