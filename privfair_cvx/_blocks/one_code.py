"""A cell's relaxation by a conic solver. It serves any cost or cone, one cell at a time.

CVXPY compiles the costs once. Each cell then changes only the scores and the rows of its box, so
Clarabel is called on the compiled data directly, which is ten times as fast.
"""

from __future__ import annotations

import time
from typing import NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from scipy import sparse

from privfair_cvx._base.checks import Array
from privfair_cvx._blocks.joint import conic_of
from privfair_cvx._blocks.solvers import CLARABEL_TRIES
from privfair_cvx._model.language.costs import Costs

_MOST_ITERATIONS = 80  # Five times the usual. A cell that needs more is better split.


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
    """

    def __init__(self, costs: Costs, n_walls: int, penalty: float) -> None:
        self._costs, n_symbols = costs, len(costs.p)
        t, crossing = cp.Variable((n_symbols, 1)), cp.Variable()
        spent, constraints, links = (
            penalty * crossing,
            [costs.p @ t == 1, t >= 0, crossing >= 0],
            [],
        )
        self._posed = np.empty(0, int)  # The rows of the table that the links give.
        for cost in costs.all:
            shares = cost.price.shares
            parts = np.flatnonzero(shares) if len(shares) > 1 else None
            conic = conic_of(cost.measure, t, absorbing=cost is costs.absorbed, parts=parts)
            constraints += conic.constraints
            if conic.level is not None:
                spent += cost.price.amount * cp.sum(cp.multiply(shares[shares > 0], conic.level))
            if cost is not costs.absorbed:
                links.append(conic.link)
                rows = np.arange(cost.rows.start, cost.rows.stop)
                self._posed = np.append(
                    self._posed, rows if parts is None else rows[cost.measure.part_rows(parts)]
                )
        data = cp.Problem(cp.Minimize(spent), constraints).get_problem_data(cp.CLARABEL)[0]

        compiled = data["param_prob"]
        sizes = np.cumsum([0, *(constraint.size for constraint in compiled.constraints)])
        first_row = {c.id: int(at) for c, at in zip(compiled.constraints, sizes, strict=False)}
        linked = [first_row[link.id] + np.arange(link.size) for link in links]
        self._link_rows = np.concatenate([np.empty(0, int), *linked])
        self._t = compiled.var_id_to_col[t.id] + np.arange(n_symbols)

        walls = np.zeros((n_walls, len(data["c"])))
        walls[:, self._t], walls[:, compiled.var_id_to_col[crossing.id]] = 1.0, -1.0
        self._a = sparse.vstack([data["A"], sparse.csr_array(walls)], format="csc")
        self._a.sort_indices()
        self._walls = self._a.indptr[self._t + 1] + np.arange(-n_walls, 0)[:, None]
        self._b, self._c = np.append(data["b"], np.zeros(n_walls)), data["c"]
        self._p = sparse.csc_array((len(self._c),) * 2)
        self._cones = dims_to_solver_cones(data["dims"])
        self._cones += [clarabel.NonnegativeConeT(n_walls)] if n_walls else []

    def solve(
        self, scores: Array, walls: Array, tolerance: float, deadline: float
    ) -> OneCodeAnswer:
        """`deadline` is on the clock of `time.monotonic`."""
        objective = self._c.copy()
        objective[self._t] -= self._costs.p * scores
        self._a.data[self._walls], iterations = walls, 0
        for extra in CLARABEL_TRIES:
            settings = clarabel.DefaultSettings()
            settings.verbose, settings.max_iter = False, _MOST_ITERATIONS
            settings.time_limit = max(deadline - time.monotonic(), 0.0)
            settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
            for name, value in extra.items():
                setattr(settings, name, value)
            data = self._p, objective, self._a, self._b, self._cones
            found = clarabel.DefaultSolver(*data, settings).solve()
            iterations += found.iterations
            if found.status in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved):
                break
        x, z = np.nan_to_num(found.x), np.nan_to_num(found.z)
        multipliers = np.zeros(self._costs.width)
        multipliers[self._posed] = -z[self._link_rows]
        return OneCodeAnswer(x[self._t], multipliers, z[len(z) - len(walls) :], iterations)
