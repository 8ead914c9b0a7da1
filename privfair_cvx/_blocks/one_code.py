"""A cell's relaxation by a conic solver. It serves any cost or cone, one cell at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._blocks.compiled import Compiled
from privfair_cvx._blocks.joint import conic_of
from privfair_cvx._blocks.solvers import CLARABEL_TRIES
from privfair_cvx._model.language.costs import Costs


class OneCodeAnswer(NamedTuple):
    """The best t, and the multipliers of the costs and of the walls. They need not be accurate."""

    t: Array
    of_costs: Array
    of_walls: Array
    iterations: int


class OneCode:
    """The conic program, over a code's posterior p·t and one more number v,

        maximise    Σ_y p(y) scores[y] t[y] − costs(t) − penalty × v
        subject to  p·t = 1,   t ≥ 0,   t in the cones,   walls · t ≤ v,   v ≥ 0.

    The walls are a box's. They may be crossed by v, so that an empty box still has multipliers.
    With `by_peak`, t ≤ 1 takes the place of p·t = 1.
    """

    def __init__(
        self, costs: Costs, n_walls: int, penalty: float, *, by_peak: bool = False
    ) -> None:
        self._costs, n_symbols = costs, len(costs.p)
        self._t = t = cp.Variable((n_symbols, 1))
        earned, crossing = cp.Variable(), cp.Variable()
        scores = earned == cp.sum(t)
        self._walls = [np.ones((n_walls, n_symbols)) @ t <= crossing] if n_walls else []
        scaling = t <= 1 if by_peak else costs.p @ t == 1
        constraints = [scaling, t >= 0, crossing >= 0, scores, *self._walls]
        objective = earned - penalty * crossing
        self._links: list[tuple[Array, Any]] = []  # Each gives these rows of the table.
        for cost in costs.all:
            shares = cost.price.shares
            parts = np.flatnonzero(shares) if len(shares) > 1 else None
            conic = conic_of(cost.measure, t, absorbing=cost is costs.absorbed, parts=parts)
            constraints += conic.constraints
            if conic.level is not None:
                level = cp.sum(cp.multiply(shares[shares > 0], conic.level))
                objective -= cost.price.amount * level
            if cost is not costs.absorbed:
                rows = np.arange(cost.rows.start, cost.rows.stop)
                posed = rows if parts is None else rows[cost.measure.part_rows(parts)]
                self._links.append((posed, conic.link))
        places = [(constraint, t) for constraint in (scores, *self._walls)]
        self._compiled = Compiled(cp.Problem(cp.Maximize(objective), constraints), places)

    def solve(
        self, scores: Array, walls: Array, tolerance: float, deadline: float
    ) -> OneCodeAnswer:
        """`deadline` is on the clock of `time.monotonic`."""
        coefficients, iterations = [self._costs.p * scores, walls], 0
        for options in CLARABEL_TRIES:
            outcome = self._compiled.solve(coefficients, tolerance, deadline, options)
            iterations += outcome.iterations
            if outcome.residual < np.inf:
                break
        of_costs = np.zeros(self._costs.width)
        for rows, link in self._links:
            of_costs[rows] = -np.ravel(link.dual_value, order="F")
        of_walls = self._walls[0].dual_value[:, 0] if self._walls else np.empty(0)
        return OneCodeAnswer(self._t.value[:, 0], of_costs, of_walls, iterations)
