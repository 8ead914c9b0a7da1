"""These fail when a release of CVXPY changes what `atom_of` reads from its nodes."""

import cvxpy as cp
import numpy as np
import pytest

import privfair_cvx as pf
from privfair_cvx._model.expressions.cvxpy_nodes import Atom, atom_of

x, v, W = cp.Variable(), cp.Variable(3), cp.Variable((2, 3))


@pytest.mark.parametrize(
    ("node", "atom"),
    [
        (2 * x, Atom("multiply")),
        (W @ v, Atom("matmul")),
        (x - 1, Atom("add")),
        (x / 3, Atom("truediv")),
        (cp.sqrt(x), Atom("power", 0.5)),
        (cp.power(x, 0.0013), Atom("power", 0.0013)),
        (cp.power(x, 0.3, approx=False), Atom("power", 0.3)),
        (cp.huber(x, 0.5), Atom("huber", 0.5)),
        (cp.log(x), Atom("log")),
        (cp.log1p(x), Atom("log1p")),
        (cp.pos(x), Atom("maximum")),
        (cp.sum_squares(v), Atom("quad_over_lin")),
        (cp.norm(v, 1), Atom("norm", 1)),
        (cp.norm(v), Atom("norm", 2)),
        (cp.pnorm(v, np.pi), Atom("norm", np.pi)),
        (cp.norm(W, "inf", axis=1), Atom("norm", np.inf, 1)),
        (cp.log_sum_exp(W, axis=0), Atom("log_sum_exp", None, 0)),
        (cp.max(v), Atom("max")),
        (cp.sum_largest(v, 2), None),
        (x, None),
    ],
    ids=lambda value: "node" if isinstance(value, cp.Expression) else str(value),
)
def test_an_atom_is_recognised_with_its_numbers(node, atom):
    assert atom_of(node) == atom


def test_huber_is_held_as_data():
    own = pf.FDivergence(lambda t: cp.huber(t - 1, 0.5))
    assert own == pf.divergence("huber(t - 1, 0.5)")
