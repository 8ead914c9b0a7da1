"""Heuristic pricing: a cheap, local search for codes of positive reduced cost. It proves nothing.

The reduced cost is a difference of convex functions, rewards less costs. From a start t₀, each step
replaces the rewards by their tangents and solves the concave program

    t₁ = argmax over t of  tangent(t₀)·t − λ·t − costs(t),

which cannot lower the reduced cost. That is the DC algorithm, run from many starts at once. Where
the costs are KL informations, the program's `surrogate` gives a step in closed form,

    t₁ ∝ t₀ exp((g − λ) / T),

with g the gradient at t₀ and T the temperature. If the only cost is I(Y;U), it is the same step.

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
from privfair_cvx._solve.local import surrogate
from privfair_cvx._solve.local.blahut_arimoto import momentum
from privfair_cvx._solve.local.run import Run

_MOST_KEPT = 2_000  # The master takes a few dozen, and most of the others repeat those.
_MOST_ROOTS = 1_000  # Random starts would reach too few of more.

_STARTS_PER_DIMENSION = {"batched": 40, "conic": 8}
_FEWEST_STARTS, _MOST_STARTS = 16, 400
_MOST_ENTRIES = 40_000  # Starts × symbols. Up to here a batch costs little more than one start.
# Steps in closed form are cheap. They take more starts for each code in use, within more entries.
_STARTS_PER_CODE, _MOST_SOFTMAX_STARTS, _MOST_SOFTMAX_ENTRIES = 4, 200, 2_000_000
_LEAST_RATE_SHARE = 1 / 30  # If I(Y;U) makes up less of the temperature, those steps are too short.
_SYMBOLS_PER_START = (1.5, 10)  # About how many symbols a random mixture draws on.
_SHAKEN_PRIOR = 0.02  # The share of the prior in a shaken code, so that it can gain new symbols.
_INSIDE = 1e-3  # The share of the prior in every start, which keeps its tangents moderate.

_MOST_STEPS, _MOST_SOFTMAX_STEPS = 40, 100
# The master needs good columns, not the best.
_STEPS_AFTER_SUCCESS = {"softmax": 15, "batched": 8, "conic": 3}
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
    lagrangian: Lagrangian, master: Run, effort: Effort, target: float, rng: np.random.Generator
) -> NewColumns | None:
    """Columns of which one has a reduced cost above `target`, or None if it finds none."""
    if lagrangian.n_roots > _MOST_ROOTS or not lagrangian.n_boxed:
        return None
    if surrogate.has_rate(lagrangian.instance):
        softmax = _Softmax(lagrangian, master)
        if softmax.rate_share >= _LEAST_RATE_SHARE:
            return softmax.price(target, rng)
    channel = master.channel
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
            going = _is_promising(reduced, gain, best, target) & _is_first(reduced)
        latest = NewColumns(cells.t, latest.roots, reduced)
        steps_left -= best > target
        if not going.any() or not steps_left or solver.effort.expired:
            break
        found.append(latest.take((~going).nonzero()[0]))
        latest, gain = latest.take(going.nonzero()[0]), gain[going]
    return NewColumns.join([*found, latest]).best(target)


class _Softmax:
    """Pricing by steps in closed form, with momentum. Arrays are [start, y]."""

    def __init__(self, lagrangian: Lagrangian, master: Run) -> None:
        assert master.duals is not None
        instance, self.master, self.p = lagrangian.instance, master, lagrangian.p
        self.weights, prices = surrogate.Weights(instance), np.append(1.0, master.duals.prices)
        self.temperature = prices @ self.weights.curvatures
        self.charges = prices @ self.weights.of_terms / self.temperature
        self.rate_share = self.charges[instance.absorbing]
        self.prior_logits = lagrangian.roots[:, 0] / self.temperature + np.log(self.p)
        self.dimension = lagrangian.boxed.freedom

    def price(self, target: float, rng: np.random.Generator) -> NewColumns | None:
        """Search from random starts, and failing that from the symbols that they left out."""
        p, channel = self.p, self.master.channel
        most = max(_MOST_SOFTMAX_ENTRIES // len(p), _FEWEST_STARTS)
        count = min(self.dimension * _STARTS_PER_DIMENSION["batched"], _MOST_SOFTMAX_STARTS)
        count = min(max(count, _STARTS_PER_CODE * channel.shape[1]), most)
        found = self.ascend(_random_starts(p, channel, count, rng), target)
        more = min(count, self.dimension**2)  # Few dimensions leave little room for a code to hide.
        if found.largest_reduced_cost <= target and count < 4 * min(len(p), more):
            found = self.ascend(_single_symbols(p, min(2 * more, most), rng), target)
        return found if found.largest_reduced_cost > target else None

    def ascend(self, t: Array, target: float) -> NewColumns:
        """Take steps from each start, for as long as its reduced cost might pass `target`."""
        present = before = np.log(t.T * self.p)
        reduced, streak = np.full(len(present), -np.inf), np.zeros(len(present))
        found, best, steps_left = [], 0.0, _STEPS_AFTER_SUCCESS["softmax"]
        for _ in range(_MOST_SOFTMAX_STEPS):
            trial, reached = self._step(present + momentum(streak)[:, None] * (present - before))
            gain, best = reached - reduced, max(best, float(reached.max()))
            overshot = (gain < 0) & (streak > 0)
            trial[overshot], reached[overshot] = present[overshot], reduced[overshot]
            before, present, reduced = present, trial, reached
            streak = np.where(overshot, 0, streak + 1)
            going = overshot | _is_promising(reduced, gain, best, target)
            steps_left -= best > target
            if not going.any() or not steps_left or self.master.expired:
                break
            if not going.all():
                found.append(self._columns(present[~going], reduced[~going]))
                before, present = before[going], present[going]
                reduced, streak = reduced[going], streak[going]
        return NewColumns.join([*found, self._columns(present, reduced)]).best(target)

    def _step(self, log_q: Array) -> tuple[Array, Array]:
        """The next posteriors' logarithms, and a lower bound on their reduced costs."""
        t = surrogate.normalise_rows(log_q)[0] / self.p
        log_t = log_q - np.log(self.p)
        logits = log_t - self.weights.tangents(t.T, log_t.T, self.charges[None])[0].T
        logits += self.prior_logits
        return logits, self.temperature * surrogate.normalise_rows(logits)[1]

    def _columns(self, log_q: Array, reduced_costs: Array) -> NewColumns:
        return NewColumns((np.exp(log_q) / self.p).T, np.zeros(len(log_q), int), reduced_costs)


def _is_promising(reduced_costs: Array, gain: Array, best: float, target: float) -> Array:
    """Which starts are still rising, and fast enough to matter."""
    is_rising = gain > _LEAST_GAIN * np.maximum(np.abs(reduced_costs), target)
    return is_rising & (reduced_costs + _HORIZON * gain > _RIVAL * best)


def _single_symbols(p: Array, count: int, rng: np.random.Generator) -> Array:
    """Codes that are nearly sure of one symbol each."""
    chosen = rng.permutation(len(p))[:count]
    return ((np.arange(len(p))[:, None] == chosen) / p[:, None] + _INSIDE) / (1 + _INSIDE)


def _random_starts(p: Array, channel: Array, count: int, rng: np.random.Generator) -> Array:
    """Equally many single symbols, mixtures of a few, shaken codes, and pairs of codes mixed."""
    each, n_symbols, prior = max(count // 4, 1), len(p), p[:, None]
    single = _single_symbols(p, each, rng)
    few = rng.gamma(np.geomspace(*_SYMBOLS_PER_START, each) / n_symbols, size=(n_symbols, each))
    posteriors = channel * prior / np.maximum(p @ channel, np.finfo(float).tiny)
    first, second, third = (posteriors[:, rng.integers(channel.shape[1], size=each)] for _ in "123")
    shaken = (first + _SHAKEN_PRIOR * prior) * np.exp(rng.normal(size=first.shape))
    q = np.hstack([few, shaken, second + third]) + _INSIDE * prior
    return np.hstack([single, q / q.sum(axis=0) / prior])


def _is_first(reduced_costs: Array) -> Array:
    """Starts that have met have the same reduced cost, and only one of them need go on."""
    mantissas, exponents = np.frexp(reduced_costs)
    rounded = np.ldexp(np.round(mantissas * 2**_SAME_BITS), exponents)
    first = np.zeros(len(rounded), bool)
    first[np.unique(rounded, return_index=True)[1]] = True
    return first
