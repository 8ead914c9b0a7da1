"""The one reader of CVXPY's expressions: how to walk one, and which atom each node is.

CVXPY renames and moves its classes between releases. So we build one sample of each atom with the
public function that a user would call, and recognise a node by having exactly a sample's type.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from privfair_cvx._base.errors import InputError


class NotListed(InputError):
    """An expression has an atom that cannot be held as data."""


class Atom(NamedTuple):
    """What a node of an expression does to its `args`.

    Attributes:
        name: The function in `cvxpy` that builds it. The operators are `"add"`,
            `"multiply"`, `"matmul"` and `"truediv"`.
        number: The exponent of `power`, the threshold of `huber`, or the order of `norm`.
        axis: The axis that it reduces, or None if it reduces all of them or none.
    """

    name: str
    number: float | None = None
    axis: Any = None


@cache
def _known_types() -> dict[type, Atom]:
    x, v = cp.Variable(), cp.Variable(2)
    samples = [
        (x + x, Atom("add")),
        (cp.multiply(v, v), Atom("multiply")),
        (v @ v, Atom("matmul")),
        (x / 2, Atom("truediv")),
        (cp.norm(v, 1), Atom("norm", 1.0)),
        (cp.norm(v, "inf"), Atom("norm", np.inf)),
    ]
    for approx in (True, False):
        samples.append((cp.power(x, 3, approx=approx), Atom("power")))
        samples.append((cp.pnorm(v, 3, approx=approx), Atom("norm")))
    for arguments, names in (
        ((x,), "abs entr exp huber log log1p logistic xexp"),
        ((x, x), "kl_div maximum minimum quad_over_lin rel_entr"),
        ((v,), "log_sum_exp max min"),
    ):
        samples += [(getattr(cp, name)(*arguments), Atom(name)) for name in names.split()]
    return {type(sample): atom for sample, atom in samples}


def atom_of(node: Any) -> Atom | None:
    """The atom at the top of a CVXPY expression, or None for a leaf or an atom not listed here.

    `sqrt`, `square` and `inv_pos` are powers, `pos` is a maximum, and `sum_squares` is
    `quad_over_lin`. An exponent is the one that the user wrote, even where CVXPY would round it.
    """
    atom = _known_types().get(type(node))
    if atom is None:
        return None
    number = atom.number
    if atom.name == "power":
        number = float(node.p.value)
    elif atom.name == "huber":
        number = float(node.M.value)
    elif atom.name == "norm" and number is None:
        number = float(node.original_p)
    return Atom(atom.name, number, getattr(node, "axis", None))


def power(base: Any, exponent: float) -> Any:
    """CVXPY rounds an exponent unless told not to. A simple fraction survives that, and then needs
    only second-order cones, which every solver has."""
    is_simple = float(Fraction(exponent).limit_denominator(16)) == exponent
    return cp.power(base, exponent, approx=is_simple)


def fold(
    node: Any,
    variable: Any,
    on_atom: Callable[[Any, list[Any]], Any],
    on_constant: Callable[[Any], Any],
) -> Any:
    """Rebuild an expression of one variable from the leaves up, with `variable` in its place.

    `on_atom` is given each atom and what its arguments became.
    """
    if not node.variables():
        return on_constant(node)
    if not node.args:
        return variable
    return on_atom(node, [fold(part, variable, on_atom, on_constant) for part in node.args])


def value_at(expression: Any, point: Any, tolerance: float = 0.0) -> float:
    """A scalar expression at a value of its one variable, which is left as it is.

    It is infinite where the point is outside its domain by more than the tolerance.
    """

    def numeric(node: Any, arguments: list[Any]) -> Any:
        return np.reshape(node.numeric(arguments), node.shape)

    def at(node: Any) -> Any:
        return fold(node, np.asarray(point), numeric, lambda constant: constant.value)

    with np.errstate(all="ignore"):
        for condition in expression.domain:
            if condition.variables():
                here = condition.copy([cp.Constant(at(side)) for side in condition.args])
                if np.max(here.violation()) > tolerance:
                    return np.inf
        value = float(np.sum(at(expression)))
    return np.inf if np.isnan(value) else value
