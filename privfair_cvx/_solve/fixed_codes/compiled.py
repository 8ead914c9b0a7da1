"""A CVXPY problem that is compiled once, and then solved many times with a few new coefficients.

CVXPY's own Parameters would do the same, but filling them in costs three times what Clarabel then
takes on a node's small program.
"""

from __future__ import annotations

from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from scipy import sparse

from privfair_cvx._base.checks import Array

_INFEASIBLE = clarabel.SolverStatus.PrimalInfeasible, clarabel.SolverStatus.AlmostPrimalInfeasible
_LINEAR = cp.constraints.Equality, cp.constraints.Inequality


class Compiled:
    """Clarabel's form of a problem: minimise c·x subject to b − A x ∈ K.

    Args:
        problem: A maximisation with no Parameters.
        places: Pairs of a constraint and a variable that stands in it with the coefficient ±1.
            Either the two have one shape, or the constraint is a scalar that sums the variable.
        unit: The size of the objective. Clarabel is given it divided by this.

    Attributes:
        size: How many entries A has.
        iterations: How many the last solve took.
    """

    def __init__(self, problem: Any, places: list[tuple[Any, Any]], unit: float) -> None:
        data, chain, _ = problem.get_problem_data(cp.CLARABEL)
        self._a, self._b, self._c = sparse.csc_array(data["A"]), data["b"], data["c"] / unit
        self._unit = unit
        self._a.sort_indices()
        self._offset = data["param_prob"].apply_parameters()[1]
        self._cones = dims_to_solver_cones(data["dims"])
        self._no_quadratic = sparse.csc_array((len(self._c),) * 2)
        self.size, self.iterations = self._a.nnz, 0

        canonical = data["param_prob"]
        starts = np.cumsum([0, *(constraint.size for constraint in canonical.constraints)])
        first_row = {c.id: at for c, at in zip(canonical.constraints, starts, strict=False)}
        # CVXPY replaces a variable that has a sign by one that has none.
        renamed, columns = chain.compose_var_id_map(), canonical.var_id_to_col
        first_column = columns | {old: columns[new[0]] for old, new in renamed.items()}
        self._variables = [(v, first_column[v.id]) for v in problem.variables()]
        self._linear = [(c, first_row[c.id]) for c in problem.constraints if isinstance(c, _LINEAR)]

        numbered = self._a.copy()
        numbered.data = np.arange(self.size)
        entries = [np.empty(0, int)]
        for constraint, variable in places:
            each = np.arange(variable.size)
            rows = first_row[constraint.id] + each % constraint.size
            entries.append(numbered[rows, first_column[variable.id] + each])
        self._entries = np.concatenate(entries)
        self._signs = self._a.data[self._entries]

    def solve(self, coefficients: list[Array], options: dict[str, Any]) -> float:
        """Solve with these coefficients in the places, and give CVXPY's objects their values.

        Returns:
            The maximum, or −∞ if the problem seems to be infeasible. An answer is kept however
            inaccurate it is, since the caller's bound will judge it.
        """
        flat = [np.empty(0), *(table.ravel(order="F") for table in coefficients)]
        self._a.data[self._entries] = self._signs * np.concatenate(flat)
        settings = clarabel.DefaultSettings()
        for name, value in {"verbose": False, **options}.items():
            setattr(settings, name, value)
        data = self._no_quadratic, self._c, self._a, self._b, self._cones
        found = clarabel.DefaultSolver(*data, settings).solve()
        self.iterations = found.iterations
        x, z = np.array(found.x), self._unit * np.array(found.z)
        if found.status in _INFEASIBLE or not np.isfinite(x.sum() + z.sum()):
            return -np.inf
        for variable, at in self._variables:
            variable.save_value(x[at : at + variable.size].reshape(variable.shape, order="F"))
        for constraint, at in self._linear:
            dual = constraint.dual_variables[0]
            dual.save_value(z[at : at + dual.size].reshape(dual.shape, order="F"))
        return -float(self._unit * found.obj_val + self._offset)
