"""The perspective of a user's own f, on many entries at once.

`cp.perspective` is scalar, slow, and wrong near q = 0. So the epigraph {f(t) ≤ w} is compiled
once to conic data b − Ax ∈ K, and b·q − AX ∈ K is imposed on every entry.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from privfair_cvx._base.checks import Array
from privfair_cvx._base.threads import ignoring
from privfair_cvx._model.divergences.fdivergence import Forms
from privfair_cvx._model.divergences.mixtures import Form, Known, as_mixture
from privfair_cvx._model.divergences.with_cvxpy import follows_dcp
from privfair_cvx._model.expressions.trees import Tree, add, is_atom, scale, summands


def perspective(f: Forms, largest: float, p: Any, q: Any) -> tuple[Any, list[Any]]:
    """q·f(p/q) for two vectors, as an expression and the constraints that it needs.

    Where f has no exact conic form, the expression matches it for the ratios up to `largest`.
    """
    # Sources of about one size share a fit.
    reach = 4.0 ** max(math.ceil(math.log(1.5 * largest, 4)), 2)
    direct, inverse = _epigraphs(f.tree, f.domain, f.switches, reach)
    entries, cones = direct.imposed(p, q)
    if inverse is not None:  # The perspective of t·g(1/t) is that of g with its arguments swapped.
        more, more_cones = inverse.imposed(q, p)
        entries, cones = entries + more, cones + more_cones
    low, high = f.domain
    return entries, cones + [p >= low * q] * (low > 0) + ([p <= high * q] if high < np.inf else [])


@lru_cache(maxsize=32)
def _epigraphs(
    tree: Tree, domain: tuple[float, float], switches: tuple[float, ...], largest: float
) -> tuple[Epigraph, Epigraph | None]:
    """Those of h and g, where f(t) = h(t) + t·g(1/t)."""
    parts = [(c, part, is_atom(part, "inverse_ratio")) for c, part in summands(tree)]
    h = add(*(scale(c, part) for c, part, is_inverse in parts if not is_inverse))
    g = add(*(scale(c, part[1]) for c, part, is_inverse in parts if is_inverse))
    if follows_dcp(h) and follows_dcp(g):
        return Epigraph.of({Known(h): 1.0}), Epigraph.of({Known(g): 1.0}) if g else None
    direct: dict[Form, float] = {}
    inverse: dict[Form, float] = {}
    for form, weight in as_mixture(tree, domain, switches, largest).items():
        if isinstance(form, Known) and is_atom(form.tree, "inverse_ratio"):
            inverse[Known(form.tree[1])] = weight
        else:
            direct[form] = weight
    return Epigraph.of(direct), Epigraph.of(inverse) if inverse else None


@dataclass(frozen=True)
class Epigraph:
    """f(t) is the least cost·x for which b − a·t − helping·x lies in the cones."""

    a: Array
    b: Array
    helping: Array
    cost: Array
    cones: Any

    @classmethod
    def of(cls, mixture: dict[Form, float]) -> Epigraph:
        """This is the one function here that reads what CVXPY compiles."""
        t, w = cp.Variable(nonneg=True), cp.Variable()
        posed = [(weight, *form.pose(t)) for form, weight in mixture.items()]
        total = sum(weight * expression for weight, expression, _ in posed)
        constraints = [total <= w, *(c for _, _, more in posed for c in more)]
        # The objective only marks which columns of A are t and w.
        problem = cp.Problem(cp.Minimize(t + 2 * w), constraints)
        with ignoring(UserWarning):  # CVXPY warns of a power that takes five cones, though exact.
            data = problem.get_problem_data(cp.CLARABEL)[0]
        is_t, a = data["c"] == 1, data["A"].toarray()
        return cls(a[:, is_t], data["b"], a[:, ~is_t], data["c"][~is_t] / 2, data["dims"])

    def imposed(self, p: Any, q: Any) -> tuple[Any, list[Any]]:
        x = cp.Variable((len(self.cost), p.size), name="f_terms")
        stacked = cp.vstack([cp.reshape(q, (1, p.size), "C"), cp.reshape(p, (1, p.size), "C"), x])
        matrix = sparse.csr_array(np.column_stack([self.b, -self.a, -self.helping]))

        def rows(chosen: Array) -> Any:
            return cp.vec(matrix[chosen] @ stacked, order="C")

        cones, constraints = self.cones, []
        at = cones.zero + cones.nonneg
        if cones.zero:
            constraints.append(rows(np.arange(cones.zero)) == 0)
        constraints.append(rows(np.arange(cones.zero, at)) >= 0)
        starts = at + np.cumsum([0, *cones.soc])
        for size in set(cones.soc):
            first = starts[:-1][np.array(cones.soc) == size]
            tail = cp.vstack([rows(first + k) for k in range(1, size)])
            constraints.append(cp.SOC(rows(first), tail, axis=0))
        first = starts[-1] + 3 * np.arange(cones.exp)
        if cones.exp:
            constraints.append(cp.ExpCone(rows(first), rows(first + 1), rows(first + 2)))
        first = starts[-1] + 3 * (cones.exp + np.arange(len(cones.p3d)))
        if cones.p3d:
            exponents = np.repeat(cones.p3d, p.size)
            constraints.append(cp.PowCone3D(*(rows(first + k) for k in range(3)), exponents))
        return self.cost @ x, constraints
