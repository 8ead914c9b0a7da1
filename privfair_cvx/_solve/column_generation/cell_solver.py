"""Solve cells' relaxations: together where the costs allow it, and else by a conic solver."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._solve.column_generation.cell_newton import CellNewton, pieces_of
from privfair_cvx._solve.column_generation.cell_softmax import CellSoftmax, takes_softmax
from privfair_cvx._solve.column_generation.cells import CellBatch, proved_bound, secant_slopes
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian

_STEPS_PER_CELL = {"smooth": 2, "polyhedral": 4}  # What the interior-point method usually takes.
_MOST_RESCUED = 40  # The cells of each batch that the conic solver may take over from it.
_CONIC_GROUP = 64  # Cells whose multipliers are turned into bounds together.

# A conic solve costs about 80 × (symbols + multipliers + 20) units of `Effort` if it takes the
# usual number of iterations. A hard cell takes ten times as many. Past 200, multipliers add little.
_CONIC_WORK, _CONIC_OVERHEAD, _MOST_COUNTED, _USUAL_ITERATIONS = 80.0, 20, 200, 16
# The conic solver's tolerance is the larger of these shares of the secant gap and of the precision.
_OF_GAP, _OF_PRECISION = 1e-4, 0.01
_CONIC_TOLERANCES = (1e-11, 1e-6)  # It cannot reach less, and saves nothing with more.
_WALL_PENALTY = 30  # In multiples of the Lagrangian's scale. That is above any wall's multiplier.
_LEAST_T = 1e-30  # A solver's zero may be negative, and a code's tangents need it positive.
_RARE = 1e-6  # A solver's multiplier for a rarer outcome may be mostly its error.


class CellSolver:
    """For cells with boxes, or without them.

    Attributes:
        batched: Whether many cells cost little more than one.
        work_per_cell: About what a cell costs, in the units of `Effort`.
    """

    def __init__(self, lagrangian: Lagrangian, effort: Effort, *, boxed: bool) -> None:
        self.lagrangian, self.effort = lagrangian, effort
        self.n_boxed = lagrangian.n_boxed if boxed else 0
        size = len(lagrangian.p) + min(lagrangian.width, _MOST_COUNTED) + _CONIC_OVERHEAD
        self.work_per_cell = self._conic_work = _CONIC_WORK * size
        pieces = pieces_of(lagrangian)
        self.batched, self._newton = pieces is not None, None
        if pieces is not None:
            self._newton = CellNewton(lagrangian, pieces, boxed=boxed)
            steps = _STEPS_PER_CELL["polyhedral" if pieces else "smooth"]
            self.work_per_cell = steps * self._newton.work_per_step
        self.softmax = None
        if boxed and self.batched and takes_softmax(lagrangian):
            self.softmax = CellSoftmax(lagrangian)
            self.work_per_cell = _STEPS_PER_CELL["smooth"] * self.softmax.work_per_step

    def solve(self, cells: CellBatch, cutoff: float, precision: float) -> None:
        """Tighten each cell until its bound is under `cutoff`, or nearly as low as it goes.

        Every cell ends with a valid bound, even if the time runs out.
        """
        if self.softmax is None:
            self._solve_primal(cells, cutoff, precision)
        elif len(left := self.softmax.solve(cells, cutoff, precision, self.effort)):
            part = cells.take(left)
            again = CellBatch.of(self.lagrangian, part.scores, part.t, part.ends[:2])
            self._solve_primal(again, cutoff, precision)
            self.softmax.restart(part, again.table)
            cells.put(left, part)

    def _solve_primal(self, cells: CellBatch, cutoff: float, precision: float) -> None:
        left = np.arange(len(cells))
        if self._newton is not None:
            left = self._newton.solve(cells, cutoff, precision, self.effort)
            # Splitting will do more for the other failures than a better solver.
            left = left[cells.upper[left] - cells.estimate[left] > cells.secant_gap[left]]
            most = _MOST_RESCUED * math.ceil(len(cells) / self._newton.batch_size)
            # A cell that is too narrow to be split has no later chance, so it is always rescued.
            is_narrow = (cells.secant_gap[left] <= precision) & (self.n_boxed > 0)
            left = left[is_narrow | (np.arange(len(left)) < most)]
        for start in range(0, len(left), _CONIC_GROUP):
            if not self.effort.expired:
                self._solve_conic(cells, left[start : start + _CONIC_GROUP], precision)
        if len(unbounded := (cells.upper == np.inf).nonzero()[0]):
            self._offer(cells, unbounded, cells.table[:, unbounded])

    def reduced_costs(self, cells: CellBatch) -> Array:
        """Those of the solved cells' best codes. Any more than a bound is the solver's error."""
        if self.softmax is not None:
            return self.softmax.reduced_costs(cells)
        reduced = self.lagrangian.reduced_cost(cells.t, cells.scores) - cells.penalty
        return np.minimum(reduced, cells.upper)

    @cached_property
    def _one_code(self) -> Any:
        from privfair_cvx._blocks.one_code import OneCode  # Late, since it imports CVXPY.

        penalty = _WALL_PENALTY * (1 + self.lagrangian.scale)
        return OneCode(self.lagrangian.costs, 2 * self.n_boxed, penalty)

    def _solve_conic(self, cells: CellBatch, chosen: Array, precision: float) -> None:
        """The box's *walls* are lo·m ≤ x·m ≤ hi·m, which are linear in t."""
        lagrangian, n, part = self.lagrangian, self.n_boxed, cells.take(chosen)
        slopes, scores = secant_slopes(part.ends), part.scores + lagrangian.margin
        rows = means = np.empty((0, len(lagrangian.p)))
        if n:
            scores = scores + lagrangian.line_scores(part.ends, slopes)
            boxed = lagrangian.boxed
            rows, means = boxed.joint, boxed.prior[:, None] * boxed.mean(boxed.given_k)
        tolerances = np.maximum(_OF_GAP * part.secant_gap, _OF_PRECISION * precision)
        table = part.table
        for c, tolerance in enumerate(tolerances.clip(*_CONIC_TOLERANCES)):
            if self.effort.expired:
                break
            low, high = part.ends[:2, :, c, None]
            walls = np.vstack([low * means - rows, rows - high * means])
            found = self._one_code.solve(scores[:, c], walls, tolerance, self.effort.deadline)
            self.effort.spend(max(found.iterations / _USUAL_ITERATIONS, 1.0) * self._conic_work, 1)
            table[:n, c] = slopes[:, c] + found.of_walls[:n] - found.of_walls[n:]
            table[n:, c] = found.of_costs
            t = np.maximum(found.t, _LEAST_T)
            part.t[:, c] = t / (lagrangian.p @ t)
        cells.t[:, chosen], cells.penalty[chosen] = part.t, self._penalty(part.t, table[n:])
        self._offer(cells, chosen, table.copy())
        if self._clip_rare_outcomes(table[n:]):
            self._offer(cells, chosen, table)

    def _penalty(self, t: Array, multipliers: Array) -> Array:
        """Twice what each code gains, to first order, from lying outside the cones.

        A cone's minorant is at most zero on it, and at the solver's multipliers it is that gain.
        """
        total = np.zeros(t.shape[1])
        with np.errstate(all="ignore"):
            for cost in self.lagrangian.costs.stored:
                if cost.price.amount == np.inf:
                    minorant = cost.measure.minorant(multipliers[cost.rows], cost.price)
                    total += 2 * np.fmax(self.lagrangian.p @ (minorant * t), 0.0)
        return total

    def _clip_rare_outcomes(self, multipliers: Array) -> bool:
        """Clip their multipliers, in place, to the range of the others'. Say if there were any."""
        found = False
        for cost in self.lagrangian.costs.stored:
            rare, sigma = cost.measure.outcomes.prior < _RARE, multipliers[cost.rows]
            if cost.measure.f_information and rare.any():
                sigma[rare] = np.clip(sigma[rare], sigma[~rare].min(0), sigma[~rare].max(0))
                found = True
        return found

    def _offer(self, cells: CellBatch, chosen: Array, table: Array) -> None:
        part = cells.take(chosen)
        upper = proved_bound(self.lagrangian, part.scores, part.ends, table, "fully")
        cells.offer(chosen, upper, table)
