"""A user's f between CVXPY and a tree of atoms."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import cvxpy as cp
import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.cvxpy_nodes import NotListed, atom_of, fold, power, value_at
from privfair_cvx._model.expressions.functions import call
from privfair_cvx._model.expressions.jets import Unlisted
from privfair_cvx._model.expressions.trees import Symbolic, Tree, tree_in

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "matmul": np.dot,
    "truediv": operator.truediv,
}


def read_expression(function: Callable[[Any], Any]) -> Tree:
    """Apply a user's function to a variable t ≥ 0, and read off the tree of what it builds."""
    t = cp.Variable(nonneg=True, name="t")
    expression = function(t)
    if not isinstance(expression, cp.Expression) or expression.size != 1:
        raise TypeError(f"it returned {expression!r}, which is not a scalar CVXPY expression")
    if [v.id for v in expression.variables()] != [t.id] or expression.parameters():
        raise InputError(f"f must depend on t and on no other Variable or Parameter: {expression}")
    try:
        return tree_in(fold(expression, Symbolic("t"), _on_trees, lambda node: node.value))
    except NotListed:
        return ("unlisted", Unlisted(partial(_values, expression), str(expression)))


def _on_trees(node: Any, arguments: list[Any]) -> Any:
    """What the node does, done to functions of t or to arrays of them."""
    atom = atom_of(node)
    if atom is not None and atom.name in _OPERATORS:
        return reduce(_OPERATORS[atom.name], arguments)
    if atom is None and node.is_atom_affine():
        return _linear(node, arguments)
    if atom is None or atom.axis is not None or any(np.ndim(x) > 1 for x in arguments):
        raise NotListed
    return call(atom.name, *arguments, *([] if atom.number is None else [atom.number]))


def _linear(node: Any, arguments: list[Any]) -> Any:
    """Any other affine atom, such as a stack. Its coefficients are its values at unit vectors."""
    at_zero = [np.zeros(part.shape) if part.variables() else part.value for part in node.args]
    total = constant = np.reshape(node.numeric(at_zero), node.shape)
    for k, part in enumerate(node.args):
        entries: Any = np.array(arguments[k], dtype=object).ravel() if part.variables() else []
        for unit, entry in zip(np.eye(len(entries)), entries, strict=True):
            moved = node.numeric([*at_zero[:k], unit.reshape(part.shape), *at_zero[k + 1 :]])
            total = entry * (np.reshape(moved, node.shape) - constant) + total
    return total


def _values(expression: Any, t: np.ndarray) -> np.ndarray:
    return np.reshape([value_at(expression, entry) for entry in t.ravel()], t.shape)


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
            return reduce(operator.add, arguments)
        case "scale":
            return parts[0] * arguments[1]
        case "power":
            return power(arguments[0], parts[1])
    return getattr(cp, name)(*arguments)


def follows_dcp(tree: Tree) -> bool:
    """Whether CVXPY's rules prove the tree convex, so that CVXPY can compile it as it is."""
    expression = to_cvxpy(tree, cp.Variable(nonneg=True))
    return expression is not None and bool(expression.is_convex())
