"""The optimality conditions of any solved CVXPY problem, recomputed by arithmetic.

CVXPY writes a problem as: minimise c·x + d subject to b − A x ∈ K. Any z in the dual cone K* with
Aᵀz + c = 0 then shows that no feasible x scores below d − b·z. Clarabel proposes a z, and is not
trusted: we measure how far z is from those two conditions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from privfair_cvx._base.checks import Array, as_number
from privfair_cvx._base.errors import InputError, SolverError
from privfair_cvx._blocks.solvers import CLARABEL_TRIES, OPTIONS

# The distances that are tried, from rounding upwards. Each is a third more than the last.
_STEPS = np.concatenate([[0.0], 10 ** np.arange(-16, 0.1, 0.125)])


@dataclass(frozen=True)
class Optimality:
    """How far an answer is from the optimality conditions. These are residuals, and not a theorem.

    Each residual is a share of the size of the numbers that it compares, where that is above 1.

    Attributes:
        primal_value: The objective at the variables' present values.
        dual_value: The dual objective. It bounds the optimum if `dual_residual` is zero.
        primal_residual: The most by which the values break a constraint or an atom's domain.
        dual_residual: How far the dual vector is from feasible.
        gap: The distance between the two values, as a share of the objective's size.
        tolerance: What each of the last three may be.
    """

    primal_value: float
    dual_value: float
    primal_residual: float
    dual_residual: float
    gap: float
    tolerance: float

    @property
    def ok(self) -> bool:
        """Whether both residuals and the gap are within the tolerance."""
        return all(
            r <= self.tolerance for r in (self.primal_residual, self.dual_residual, self.gap)
        )

    def __str__(self) -> str:
        return (
            f"primal value     {self.primal_value:.7g}\n"
            f"dual value       {self.dual_value:.7g}\n"
            f"primal residual  {self.primal_residual:.1e}\n"
            f"dual residual    {self.dual_residual:.1e}\n"
            f"gap              {self.gap:.1e}\n"
            f"The answer {'passes' if self.ok else 'fails'} at the tolerance {self.tolerance:g}. "
            "These are residuals, and not a proof."
        )

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))


def check_optimality(problem: Any, *, tolerance: float = 1e-6) -> Optimality:
    """Check the values that a CVXPY problem's variables now hold, whatever its solver said.

    The check costs about one more solve, and leaves the problem as it was.

    Args:
        problem: A continuous `cvxpy.Problem` that follows the DCP rules, and has been solved.
        tolerance: How large the two residuals and the duality gap may be.

    Returns:
        The residuals and the gap, with `ok` if all three are within the tolerance.

    Raises:
        InputError: If the problem is not such a one, or a variable has no value.
        SolverError: If no dual vector is found, as for an infeasible or unbounded problem.

    Examples:
        >>> import cvxpy as cp, privfair_cvx as pf
        >>> x = cp.Variable(2)
        >>> problem = cp.Problem(cp.Maximize(cp.sum(cp.entr(x))), [cp.sum(x) == 1])
        >>> _ = problem.solve("CLARABEL")
        >>> pf.check_optimality(problem).ok
        True
        >>> x.value = [0.4, 0.6]
        >>> pf.check_optimality(problem).ok
        False

    References:
        S. Boyd and L. Vandenberghe, Convex Optimization (2004), sections 5.5 and 5.9.
    """
    tolerance = as_number("tolerance", tolerance, positive=True)
    if not isinstance(problem, cp.Problem):
        raise InputError(
            f"check_optimality takes a cvxpy.Problem, not a {type(problem).__name__}. "
            "To check a Program's result, save it and call verify."
        )
    if not problem.is_dcp() or problem.is_mixed_integer():
        raise InputError("The problem must follow the DCP rules, and have no integer variable.")
    if not problem.variables():
        raise InputError("The problem has no variable, so there is nothing to check.")
    for leaf in (*problem.variables(), *problem.parameters()):
        if leaf.value is None:
            raise InputError(f"{leaf.name()} has no value. Solve the problem to an optimum first.")

    sign = 1.0 if isinstance(problem.objective, cp.Minimize) else -1.0
    with np.errstate(all="ignore"):
        dual_residual, bound, offset, unit = _dual(problem, tolerance)
        checks = []
        for value, residual in _readings(problem):
            gap = abs(sign * value - bound) / max(abs(bound - offset), unit)
            gap = gap if np.isfinite(gap) else np.inf
            checks.append(Optimality(value, sign * bound, residual, dual_residual, gap, tolerance))
            if np.isfinite(gap + residual):
                return checks[-1]
    return checks[0]


def _readings(problem: Any) -> Iterator[tuple[float, float]]:
    """The objective and the primal residual, and then the same ever further inside the domain.

    An accurate answer can hold −1e-10 where an entropy needs 0, and then has no finite value.
    """
    parts = [problem.objective.expr, *(arg for c in problem.constraints for arg in c.args)]
    domain = [condition for part in parts for condition in part.domain]

    def read(values: dict[int, Any]) -> tuple[float, float]:
        constants = {key: cp.Constant(value) for key, value in values.items()}
        moved = [c.tree_copy(constants) for c in (*problem.constraints, *domain)]
        value = problem.objective.expr.tree_copy(constants).value
        return float(np.real(value).item()), max(map(_violation, moved), default=0.0)

    present = {id(variable): variable.value for variable in problem.variables()}
    yield read(present)

    # An interior-point method with nothing to gain stops well inside the domain.
    copies = {id(v): cp.Variable(v.shape, **v.attributes) for v in problem.variables()}
    cp.Problem(cp.Minimize(0), [c.tree_copy(copies) for c in domain]).solve(cp.CLARABEL)
    ways = {key: v.value - present[key] for key, v in copies.items() if v.value is not None}
    length = max((abs(way).max() for way in ways.values()), default=1.0)
    for step in _STEPS[1::4].tolist():
        value, residual = read({k: x + step / length * ways.get(k, 0) for k, x in present.items()})
        yield value, max(residual, step)


def _violation(constraint: Any) -> float:
    """CVXPY would measure the exponential and power cones by calling a solver, so we do not ask."""
    sides = [np.asarray(arg.value) for arg in constraint.args]
    if not all(np.isfinite(side).all() for side in sides):
        return np.inf
    if isinstance(constraint, cp.ExpCone):
        return _from_exponential_cone(np.reshape(sides, (3, -1)))
    if isinstance(constraint, cp.PowCone3D):
        alpha = np.ravel(constraint.alpha.value)
        return _from_power_cone(np.reshape(sides, (3, -1)), np.array([alpha, 1 - alpha]))
    if isinstance(constraint, cp.PowConeND):
        bases, alpha = (
            np.moveaxis(a, constraint.axis, 0).reshape(-1, sides[1].size)
            for a in (sides[0], constraint.alpha.value)
        )
        return _from_power_cone(np.vstack([bases, sides[1].ravel()]), alpha)
    if isinstance(constraint, cp.SOC | cp.PSD):
        size = max(np.abs(side).max() for side in sides)
    else:  # Each entry is a constraint of its own, with its own size.
        size = np.max(np.abs(np.broadcast_arrays(*sides)), axis=0)
    return float(np.max(np.abs(constraint.residual) / np.maximum(size, 1.0), initial=0.0))


def _distance(points: Array, inward: Any, is_inside: Callable[[Array], Array]) -> float:
    """The least step in a direction inside a cone that takes every point [·, k] into the cone."""
    points = points / np.maximum(np.abs(points).max(axis=0), 1.0)
    return next((t for t in _STEPS.tolist() if is_inside(points + t * inward).all()), 1.0)


def _from_exponential_cone(points: Array) -> float:
    """It holds the (x, y, z) with y exp(x/y) ≤ z and y > 0."""
    inward = np.array([[-1.0], [1.0], [1.0]])
    return _distance(points, inward, lambda v: (v[1] > 0) & (v[1] * np.exp(v[0] / v[1]) <= v[2]))


def _from_power_cone(points: Array, alpha: Array) -> float:
    """It holds the (w, z) with Π w[i]^alpha[i] ≥ |z| and w ≥ 0."""
    inward = np.append(np.ones(len(alpha)), 0.0)[:, None]
    return _distance(points, inward, lambda v: np.prod(v[:-1] ** alpha, axis=0) >= np.abs(v[-1]))


def _dual(problem: Any, tolerance: float) -> tuple[float, float, float, float]:
    """The dual residual, the bound d − b·z, the constant d, and the objective's unit, up to 1."""
    # A copy has its own cache, so the user's problem stays compiled for the user's solver.
    copy, linear = cp.Problem(problem.objective, problem.constraints), {"use_quad_obj": False}
    data, chain, inverse = copy.get_problem_data(cp.CLARABEL, ignore_dpp=True, solver_opts=linear)
    offset, unit = float(inverse[-1]["offset"]), min(float(np.abs(data["c"]).max()) or 1.0, 1.0)
    a, b, c, found = data["A"], data["b"], data["c"] / unit, []
    for options in CLARABEL_TRIES:
        raw = chain.solve_via_data(
            copy, data | {"c": c}, False, False, OPTIONS["CLARABEL"] | options
        )
        if "Infeasible" in str(raw.status):
            raise SolverError("The problem seems to be infeasible or unbounded, so it has no dual.")
        z = np.array(raw.z)
        equations = np.abs(a.T @ z + c) / np.maximum(abs(a).T @ np.abs(z), 1.0)
        residual = float(np.max([*equations, *_from_dual_cones(z, data["dims"])]))
        found.append((residual if np.isfinite(residual) else np.inf, offset - unit * float(b @ z)))
        if residual <= tolerance and str(raw.status) == "Solved":
            return (*found[-1], offset, unit)
    return (*min(found), offset, unit)


def _from_dual_cones(z: Array, dims: Any) -> Iterator[float]:
    """How far each part of z is from its dual cone. The parts are in Clarabel's order."""
    rest = z[dims.zero :]

    def take(count: int) -> Array:
        nonlocal rest
        taken, rest = rest[:count], rest[count:]
        return taken

    yield -take(dims.nonneg).min(initial=0.0)
    for size in dims.soc:
        part = take(size)
        yield (np.linalg.norm(part[1:]) - part[0]) / max(part[0], 1.0)
    for size in dims.psd:  # It is stored as a triangle, with √2 on the entries off the diagonal.
        matrix = np.zeros((size, size))
        matrix[np.tril_indices(size)] = take(size * (size + 1) // 2)
        spectrum = np.linalg.eigvalsh(matrix / np.where(np.eye(size), 1.0, np.sqrt(2)))
        yield -spectrum[0] / max(spectrum[-1], 1.0)
    u, v, w = take(3 * dims.exp).reshape(-1, 3).T
    yield _from_exponential_cone(np.array([u - v, -u, w]))
    for alpha in [*([share, 1 - share] for share in dims.p3d), *dims.pnd]:
        part = take(len(alpha) + 1) / np.append(alpha, 1.0)
        yield _from_power_cone(part[:, None], np.array(alpha)[:, None])
    if len(rest):
        raise SolverError("The problem has a kind of cone that check_optimality does not know.")
