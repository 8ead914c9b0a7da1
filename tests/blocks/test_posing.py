"""`to_cvxpy` against each term's definition, and against optima that are known in closed form."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from known import DIVERGENCES, TERMS, TERMS_SOURCE, binary_entropy, random_channel

import privfair_cvx as pf
from privfair_cvx._blocks import solvers
from privfair_cvx._model.language.text import read_constraint, read_objective
from privfair_cvx._model.terms.algebra import CAP, COST
from privfair_cvx._model.terms.shannon import value_of
from privfair_cvx.terms import convex, distortion, information, ldp, per_code

CHANNEL = random_channel(5, 3, concentration=2)
BIT = pf.Source([1, 1], axes=["Y"])
COSTS = [text for text in TERMS if COST in read_objective(text)._roles]
CAPS = [text for text in TERMS if CAP in read_objective(text)._roles]
SUMS = [
    "2 * I(Y;U) + 0.5 * total_variation(Z) + 3",
    "-H(S|U)",
    "-H(U|Y)",
    "max(I(S;U), 2 * I(Z;U)) - distortion([[0, 1, 2], [1, 0, 1], [2, 1, 0], [1, 1, 0], [0, 2, 1]])",
    "convex('sum_squares(W)')",
    *(f"information({axis}, divergence='{f}')" for f in DIVERGENCES for axis in "YZ"),
]


def solve(objective, constraints, solver):
    problem = cp.Problem(cp.Minimize(objective), constraints)
    failure = solvers.call(problem, solver, {})
    if failure == "has no power cone":
        return None
    return failure or problem.value


@pytest.mark.parametrize("text", [*COSTS, *SUMS])
def test_a_cost_has_its_value_under_every_solver(text):
    term, W = read_objective(text), cp.Variable(CHANNEL.shape)
    if text in TERMS:
        expected = TERMS[text](TERMS_SOURCE.joint[..., None] * CHANNEL)
    else:
        expected = value_of(term._sum(), TERMS_SOURCE, CHANNEL)
    expression, constraints = term.to_cvxpy(TERMS_SOURCE, W)
    found = {s: solve(expression, [*constraints, W == CHANNEL], s) for s in solvers.installed()}
    assert {solver for solver, value in found.items() if value is None} <= {"ECOS"}
    for value in filter(None, found.values()):
        assert value == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("text", [*COSTS, *CAPS])
def test_a_limit_admits_the_channels_within_it_and_no_others(text):
    term, W = read_objective(text), cp.Variable(CHANNEL.shape)
    value = float(TERMS[text](TERMS_SOURCE.joint[..., None] * CHANNEL))
    for room, expected in [(1e-3, 0), (-1e-3, "said infeasible")]:
        constraints = (2 * term + 1 <= 2 * (value + room) + 1).to_cvxpy(TERMS_SOURCE, W)
        assert solve(0, [*constraints, W == CHANNEL], "CLARABEL") == expected


def test_the_dual_of_the_last_constraint_is_the_slope_of_the_rate_distortion_curve():
    W = cp.Variable((2, 2), nonneg=True)
    errors, needs = distortion([[0, 1], [1, 0]]).to_cvxpy(BIT, W)
    limit = (information("Y") <= np.log(2) - binary_entropy(0.1)).to_cvxpy(BIT, W)
    least = solve(errors, [*needs, *limit, cp.sum(W, axis=1) == 1], "CLARABEL")
    assert least == pytest.approx(0.1, abs=1e-6)
    assert limit[-1].dual_value == pytest.approx(1 / np.log(9), abs=1e-3)


def test_two_channels_share_a_problem_and_an_impossible_symbol_counts_for_nothing():
    """Randomised response at e^ε = 3 and at 9 is right with the chances 0.75 and 0.9."""
    source = pf.Source([1, 0, 1], axes=["Y"])
    channels = [cp.Variable((3, 2), nonneg=True) for _ in range(2)]
    constraints = [cp.sum(W, axis=1) == 1 for W in channels] + [channels[0][1, 0] == 1]
    for W, ratio in zip(channels, (3, 9), strict=True):
        constraints += (ldp() <= np.log(ratio)).to_cvxpy(source, W)
    right = sum(W[0, 0] + W[2, 1] for W in channels) / 2
    assert solve(-right, constraints, "CLARABEL") == pytest.approx(-1.65, abs=1e-6)


@pytest.mark.parametrize("text", ["I(Z;U) <= 0", "H(Z|U) >= H(Z)"])
def test_a_limit_of_zero_gives_independence(text):
    W = cp.Variable((5, 2), nonneg=True)
    constraints = read_constraint(text).to_cvxpy(TERMS_SOURCE, W)
    assert solve(W[0, 0] - W[1, 0], [*constraints, cp.sum(W, axis=1) == 1], "CLARABEL") < -0.01
    p_zu = TERMS_SOURCE.joint.sum(axis=0) @ W.value
    np.testing.assert_allclose(p_zu, np.outer(p_zu.sum(axis=1), p_zu.sum(axis=0)), atol=1e-8)


def test_a_fitted_f_is_close_and_says_so():
    term, W = information("Y", divergence="t * log(1 + t) - log(2)"), cp.Variable(CHANNEL.shape)
    with pytest.warns(pf.PrivFairWarning, match="close fit") as notes:
        expression, constraints = term.to_cvxpy(TERMS_SOURCE, W)
    assert notes[0].filename == __file__
    expected = pf.Program(TERMS_SOURCE, minimize=term).evaluate(CHANNEL).objective
    found = solve(expression, [*constraints, W == CHANNEL], "CLARABEL")
    assert found == pytest.approx(expected, abs=1e-6)
    with pytest.warns(pf.PrivFairWarning, match="close fit"):
        (per_code(term) <= 1).to_cvxpy(TERMS_SOURCE, W)


@pytest.mark.parametrize("f", [*DIVERGENCES, "abs(t - 1)**3"])
def test_an_exact_f_gives_no_warning(f):
    with warnings.catch_warnings(action="error"):
        expression, _ = information("Y", divergence=f).to_cvxpy(BIT, cp.Variable((2, 2)))
    assert expression.is_convex()


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (information("Y") - 2 * information("Y"), "cannot maximise.*pf.Program"),
        (information("Y") >= 0.1, "from below.*pf.Program"),
        (read_objective("H(U)"), "cannot minimise.*pf.Program"),
        (-distortion([[0, np.inf], [1, 0]]), "cannot maximise"),
        (-convex(cp.sum_squares), "cannot maximise"),
        (read_objective("min(I(Y;U), 0.3)"), "best case"),
        (ldp(), "alone under <="),
        (ldp() >= 1, "alone under <="),
        (ldp() <= -1, "never below 0"),
    ],
    ids=str,
)
def test_what_is_not_convex_is_refused(item, message):
    with pytest.raises(pf.InputError, match=message):
        item.to_cvxpy(BIT, cp.Variable((2, 2)))


@pytest.mark.parametrize(
    ("source", "channel", "message"),
    [
        (BIT, np.eye(2), "affine CVXPY expression"),
        (BIT, cp.square(cp.Variable((2, 2))), "affine CVXPY expression"),
        (BIT, cp.Variable((3, 2)), r"shape \(3, 2\)"),
        (BIT, cp.Variable(2), r"shape \(2,\)"),
        (cp.Variable((2, 2)), BIT, "a Source and then the channel"),
    ],
)
def test_a_wrong_argument_is_named(source, channel, message):
    with pytest.raises(pf.InputError, match=message):
        information("Y").to_cvxpy(source, channel)


@pytest.mark.parametrize("f", ["kl", "hellinger", "chi2", "tv", "power:1.37"])
def test_cvxpy_refuses_to_maximise_a_cost(f):
    bit, channel = pf.Source([1, 1], axes=["Y"]), cp.Variable((2, 2), nonneg=True)
    expression, _ = pf.terms.information("Y", divergence=f).to_cvxpy(bit, channel)
    assert cp.Minimize(expression).is_dcp()
    assert not cp.Maximize(expression).is_dcp()
