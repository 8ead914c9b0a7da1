"""A CVXPY problem that is compiled once, and then solved many times with a few new coefficients.

CVXPY's own Parameters would do the same, but filling them in costs three to ten times what Clarabel
then takes on the small program of a cell or a node.
"""

from __future__ import annotations

import time
from typing import Any, NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from scipy import sparse

from privfair_cvx._base.checks import Array

_INFEASIBLE = clarabel.SolverStatus.PrimalInfeasible, clarabel.SolverStatus.AlmostPrimalInfeasible
_SOLVED = clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved
_LINEAR = cp.constraints.Equality, cp.constraints.Inequality
_MOST_ITERATIONS = 80  # A solve takes about 15, and one that takes this many has stalled.


class Outcome(NamedTuple):
    """How one solve ended.

    Attributes:
        optimum: The maximum, or −∞ if the problem seems to be infeasible.
        residual: How far the answer is from optimal, by Clarabel's relative measures. It is
            infinite unless Clarabel says that the problem is at least almost solved.
    """

    optimum: float
    residual: float
    iterations: int


class Compiled:
    """Clarabel's form of a problem: minimise x·P x / 2 + c·x subject to b − A x ∈ K.

    Args:
        problem: A maximisation with no Parameters.
        places: Pairs of a linear constraint and a variable whose every coefficient there is ±1.
            Each solve multiplies those coefficients by new numbers.
        unit: The size of the objective. Clarabel is given it divided by this.

    Attributes:
        size: How many entries A has.
    """

    def __init__(self, problem: Any, places: list[tuple[Any, Any]], unit: float = 1.0) -> None:
        data, chain, _ = problem.get_problem_data(cp.CLARABEL)
        canonical, self._unit = data["param_prob"], unit
        self._a, self._b, self._c = sparse.csc_array(data["A"]), data["b"], data["c"] / unit
        self._a.sort_indices()
        quadratic = data.get("P", sparse.csc_array((len(self._c),) * 2))
        self._p = sparse.triu(quadratic / unit, format="csc")
        self._offset = canonical.apply_parameters()[1]
        self._cones, self.size = dims_to_solver_cones(data["dims"]), self._a.nnz

        starts = np.cumsum([0, *(constraint.size for constraint in canonical.constraints)])
        first_row = {c.id: at for c, at in zip(canonical.constraints, starts, strict=False)}
        # CVXPY replaces a variable that has a sign by one that has none.
        renamed, columns = chain.compose_var_id_map(), canonical.var_id_to_col
        first_column = columns | {old: columns[new[0]] for old, new in renamed.items()}
        self._variables = [(v, first_column[v.id]) for v in problem.variables()]
        self._duals = [
            (c.dual_variables[0], first_row[c.id])
            for c in problem.constraints
            if isinstance(c, _LINEAR)
        ]

        entries = [np.empty(0, int)]
        for constraint, variable in places:
            column = first_column[variable.id]
            own = np.arange(self._a.indptr[column], self._a.indptr[column + variable.size])
            rows = self._a.indices[own] - first_row[constraint.id]
            entries.append(own[(rows >= 0) & (rows < constraint.size)])
        self._entries = np.concatenate(entries)
        self._signs = self._a.data[self._entries]

    def solve(
        self, coefficients: list[Array], tolerance: float, deadline: float, options: dict[str, Any]
    ) -> Outcome:
        """Solve, and give CVXPY's variables and linear constraints their values.

        They get values however inaccurate those are, since the caller's bound will judge them.

        Args:
            coefficients: A table for each place, which is read column by column.
            deadline: On the clock of `time.monotonic`.
            options: Clarabel's other settings.
        """
        flat = [np.empty(0), *(table.ravel(order="F") for table in coefficients)]
        self._a.data[self._entries] = self._signs * np.concatenate(flat)
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_iter = False, _MOST_ITERATIONS
        settings.time_limit = max(deadline - time.monotonic(), 0.0)
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
        for name, value in options.items():
            setattr(settings, name, value)
        data = self._p, self._c, self._a, self._b, self._cones
        found = clarabel.DefaultSolver(*data, settings).solve()

        x, z = np.array(found.x), self._unit * np.array(found.z)
        is_finite = np.isfinite(x.sum() + z.sum())
        if not is_finite:
            x, z = np.zeros_like(x), np.zeros_like(z)
        for values, holders in ((x, self._variables), (z, self._duals)):
            for holder, at in holders:
                holder.save_value(values[at : at + holder.size].reshape(holder.shape, order="F"))
        if found.status in _INFEASIBLE or not is_finite:
            return Outcome(-np.inf, np.inf, found.iterations)
        residual = np.inf
        if found.status in _SOLVED:
            gap = abs(found.obj_val - found.obj_val_dual) / max(abs(found.obj_val), 1.0)
            residual = max(found.r_prim, found.r_dual, gap)
        return Outcome(-(self._unit * found.obj_val + self._offset), residual, found.iterations)
