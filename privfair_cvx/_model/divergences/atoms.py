"""The one place that recognises CVXPY's atoms.

CVXPY renames and moves its classes between releases. So we build one sample of each atom with the
public function that a user would call, and recognise a node by having exactly a sample's type.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np


class Atom(NamedTuple):
    """What a node of an expression does to its `args`.

    Attributes:
        name: The function in `cvxpy` that builds it. The operators are `"add"`, `"negate"`,
            `"multiply"`, `"matmul"` and `"divide"`, and the norms are all `"pnorm"`.
        number: The exponent of `power`, the threshold of `huber`, or the order of `pnorm`.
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
        (-x, Atom("negate")),
        (cp.multiply(v, v), Atom("multiply")),
        (v @ v, Atom("matmul")),
        (x / 2, Atom("divide")),
        (cp.norm(v, 1), Atom("pnorm", 1.0)),
        (cp.norm(v, "inf"), Atom("pnorm", np.inf)),
    ]
    for approx in (True, False):
        samples.append((cp.power(x, 3, approx=approx), Atom("power")))
        samples.append((cp.pnorm(v, 3, approx=approx), Atom("pnorm")))
    for arguments, names in (
        ((x,), "abs entr exp huber log log1p logistic xexp"),
        ((x, x), "kl_div maximum minimum quad_over_lin rel_entr"),
        ((v,), "log_sum_exp max min sum"),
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
    elif atom.name == "pnorm" and number is None:
        number = float(node.original_p)
    return Atom(atom.name, number, getattr(node, "axis", None))
