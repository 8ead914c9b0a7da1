"""A user's f between CVXPY and a tree of atoms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.divergences import formulas
from privfair_cvx._model.divergences.atoms import Atom, atom_of
from privfair_cvx._model.divergences.formulas import Tree, add, atom, call, scale
from privfair_cvx._model.divergences.jets import Unlisted

Formula = Callable[[Any], Any]


def scalar_of(function: Formula, argument: Any, *, must_build: str, must_return: str) -> Any:
    """The scalar expression that a user's function builds. The two texts open the two refusals."""
    try:
        expression = function(argument)
    except InputError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{must_build}. It raised {type(error).__name__}: {reason}") from error
    if not isinstance(expression, cp.Expression) or expression.size != 1:
        raise InputError(f"{must_return}, not {expression!r}.")
    return expression


def read_expression(formula: Formula) -> Tree:
    """Apply a user's function to a variable t ≥ 0, and read off the tree of what it builds."""
    t = cp.Variable(nonneg=True, name="t")
    expression = formula(t)
    if not isinstance(expression, cp.Expression) or expression.size != 1:
        raise TypeError(f"it returned {expression!r}, which is not a scalar CVXPY expression")
    if [v.id for v in expression.variables()] != [t.id] or expression.parameters():
        raise InputError(f"f must depend on t and on no other Variable or Parameter: {expression}")
    return _read(expression)


def _read(node: Any) -> Tree:
    if isinstance(node, cp.Variable):
        return "t"
    if not node.variables():
        return formulas.as_tree(float(np.asarray(node.value).item()))
    found, entries = atom_of(node), [_entries(argument) for argument in node.args]
    tree = None
    if found is not None and all(entries):
        is_scalar = all(len(parts) == 1 for parts in entries)
        tree = _of_scalars(found, *(parts[0] for parts in entries)) if is_scalar else None
        tree = _of_vector(found, *entries) if tree is None else tree
    if tree is None:
        return ("unlisted", Unlisted(_Values(node), str(node)))
    return formulas.require_small(tree)


def _entries(node: Any) -> list[Tree]:
    """The tree of each entry, or none if the expression is not stacked from scalars."""
    if node.size == 1:
        return [_read(node)]
    if node.is_affine():
        at_zero, at_one = np.ravel(_value_at(node, 0.0)), np.ravel(_value_at(node, 1.0))
        pairs = zip(at_zero.tolist(), (at_one - at_zero).tolist(), strict=True)
        return [add(scale(float(slope), "t"), float(constant)) for constant, slope in pairs]
    if type(node) is type(cp.hstack([node])):
        parts = [_entries(argument) for argument in node.args]
        return [entry for part in parts for entry in part] if all(parts) else []
    return []


def _of_scalars(found: Atom, *parts: Tree) -> Tree | None:
    match found.name:
        case "add":
            return add(*parts)
        case "negate":
            return scale(-1.0, parts[0])
        case "multiply" | "matmul":
            return formulas.multiply(*parts)
        case "divide":
            return formulas.divide(*parts)
        case "power" | "huber":
            return atom(found.name, parts[0], found.number)
        case "max" | "min":
            return parts[0]
    is_listed = found.name in formulas.ATOMS or found.name in formulas.SHORTHANDS
    return call(found.name, *parts) if is_listed else None


def _of_vector(found: Atom, x: list[Tree], *others: list[Tree]) -> Tree | None:
    order = found.number or 0.0
    match found.name:
        case "sum":
            return add(*x)
        case "max" | "min":
            return call(found.name, *x)
        case "log_sum_exp":
            return formulas.log_sum_exp(*x)
        case "quad_over_lin":
            return add(*(atom("quad_over_lin", entry, others[0][0]) for entry in x))
        case "pnorm" if order == np.inf:
            return call("max", *(atom("abs", entry) for entry in x), 0.0)
        case "pnorm" if order >= 1:
            sizes = x if order == 2 else [atom("abs", entry) for entry in x]
            return formulas.power(add(*(formulas.power(size, order) for size in sizes)), 1 / order)
    return None


def _value_at(node: Any, t: float) -> Any:
    if isinstance(node, cp.Variable):
        return np.asarray(t)
    if not node.variables():
        return node.value
    return node.numeric([np.asarray(_value_at(argument, t)) for argument in node.args])


@dataclass(frozen=True, eq=False)
class _Values:
    """An expression of t as a function of arrays. It is infinite outside its domain."""

    expression: Any

    def __call__(self, t: Array) -> Array:
        domain = [condition for condition in self.expression.domain if condition.variables()]

        def at(entry: float) -> float:
            is_inside = all(np.max(_value_at(condition.expr, entry)) <= 0 for condition in domain)
            return float(np.ravel(_value_at(self.expression, entry))[0]) if is_inside else np.inf

        return np.reshape([at(entry) for entry in t.ravel()], t.shape)


def to_cvxpy(tree: Tree, t: Any) -> Any:
    """The tree as an expression of t, or None if it has an atom that CVXPY lacks."""
    if not isinstance(tree, tuple):
        return t if tree == "t" else cp.Constant(tree)
    name, *parts = tree
    if name in ("unlisted", "multiply", "inverse_ratio"):
        return None
    arguments = [to_cvxpy(part, t) for part in parts]
    if any(argument is None for argument in arguments):
        return None
    match name:
        case "add":
            return sum(arguments[1:], arguments[0])
        case "scale":
            return parts[0] * arguments[1]
        case "huber":
            return cp.huber(arguments[0], parts[1])
        case "power":
            # CVXPY rounds an exponent unless told not to. A simple fraction survives that, and
            # then needs only second-order cones, which every solver has.
            simple = float(Fraction(parts[1]).limit_denominator(16)) == parts[1]
            return cp.power(arguments[0], parts[1], approx=simple)
    return getattr(cp, name)(*arguments)


def follows_dcp(tree: Tree) -> bool:
    """Whether CVXPY's rules prove the tree convex, so that CVXPY can compile it as it is."""
    expression = to_cvxpy(tree, cp.Variable(nonneg=True))
    return expression is not None and bool(expression.is_convex())
