"""A user's own functions: every listed atom, in the solver and in the verifier."""

import json

import cvxpy as cp
import numpy as np
import pytest
from known import binary_symmetric, random_source

import privfair_cvx as pf
from privfair_cvx._files.expressions import expression_record
from privfair_cvx._model.expressions import reading
from privfair_cvx._verify.kernel.checks import Work
from privfair_cvx._verify.kernel.intervals import exact
from privfair_cvx._verify.kernel.own_functions.expression import Expression
from privfair_cvx.terms import accuracy, convex, distortion, expected, information, ldp

FOUR = pf.Source([4, 3, 2, 1], axes=["Y"])
ERRORS = distortion(abs(np.arange(4) - np.arange(4)[:, None]))
FUNCTIONS = {
    "abs": lambda x: cp.sum(cp.abs(x - 0.3)),
    "pos": lambda x: cp.sum(cp.pos(x[0] - x[1]) + cp.neg(x[0] - 0.4)),
    "max by rows": lambda x: np.array([1, 2]) @ cp.max(x, axis=1),
    "min by columns": lambda x: -np.array([1, 2, 3]) @ cp.min(x, axis=0),
    "minimum": lambda x: -cp.sum(cp.minimum(x[0], cp.sqrt(x[1]), 0.5)),
    "norms": lambda x: cp.norm1(x[0] - 0.2) + cp.norm_inf(x[1] - 0.5) + cp.norm(x[0] - x[1], 3),
    "frobenius": lambda x: cp.norm(x - 0.1, "fro") + cp.sum(cp.norm(x, 2, axis=0)),
    "squares": lambda x: cp.sum_squares(x - 0.2) + cp.quad_over_lin(x[0], 1 + x[1, 0]),
    "powers": lambda x: cp.sum(x**1.5 + cp.inv_pos(x) + cp.power(x, -0.5) - cp.sqrt(x)),
    "huber": lambda x: cp.sum(cp.huber(x - 0.3, 0.1)),
    "logarithms": lambda x: -cp.sum(cp.log(x) + cp.log1p(x) + cp.entr(x)),
    "divergences": lambda x: cp.sum(cp.rel_entr(x[0], x[1]) + cp.kl_div(x[1], 0.3)),
    "exponentials": lambda x: cp.sum(cp.exp(x) + cp.logistic(-x)) + cp.log_sum_exp(3 * x),
    "nested": lambda x: cp.square(cp.norm(x[0] - 0.2)) + cp.exp(cp.max(x)) - cp.log(cp.min(x)),
    "even of concave": lambda x: cp.square(cp.minimum(x[0, 0] - 0.5, 0)) + cp.sum(cp.abs(x) ** 3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_both_sides_agree_with_cvxpy(name):
    x, rng = cp.Variable((2, 3), nonneg=True), np.random.default_rng(0)
    built = FUNCTIONS[name](x)
    expression = reading.read(reading.build(FUNCTIONS[name], x, "x")[0], x, name)
    points, truth = rng.uniform(0.05, 0.9, (6, 30)), []
    for point in points.T:
        x.value = point.reshape(2, 3)
        truth.append(built.value)
    affine = expression.inputs @ np.vstack([points, np.ones(30)])
    np.testing.assert_allclose(expression.value(affine), truth, rtol=1e-12)
    tangents = expression.tangent(affine).T @ affine
    np.testing.assert_allclose(np.diag(tangents), truth, rtol=1e-10)
    assert (tangents <= np.array(truth) + 1e-10).all()

    # The conic form has the same value and perspective, and its duals give the tangent back.
    level, constraints = expression.conic(cp, 0.5 * affine[:, :1] + 0 * cp.Variable())
    problem = cp.Problem(cp.Minimize(level), constraints)
    assert problem.solve("CLARABEL") == pytest.approx(0.5 * truth[0], abs=1e-6)
    multipliers = np.hstack([-constraints[0].dual_value, rng.normal(size=(len(affine) - 1, 20))])
    with np.errstate(all="ignore"):
        checked = Expression(expression_record(expression), 6, Work())
        value = checked.value(exact(affine))
        planes = checked.plane(multipliers)
    np.testing.assert_allclose([value.low, value.high], [truth, truth], rtol=1e-11)
    for plane in (planes.high, expression.minorant(multipliers, 1.0)):
        assert plane[:, 0] @ affine[:, 0] == pytest.approx(truth[0], abs=1e-5)
        finite = plane[:, np.isfinite(plane).all(axis=0) & (abs(plane) < 1e100).all(axis=0)]
        assert (finite.T @ affine <= np.array(truth) + 1e-9).all()


def proved(program, path):
    result = program.solve()
    pf.save(path / "proof.json", result)
    assert pf.verify(path / "proof.json", rigorous=True).optimal
    return result, json.loads((path / "proof.json").read_text())


def refused(document, path):
    (path / "forged.json").write_text(json.dumps(document))
    return pf.verify(path / "forged.json")


def test_the_negative_entropy_is_the_information(tmp_path):
    source, own = random_source(3, 2, 4), expected(lambda q: -cp.sum(cp.entr(q)), of="S")
    prior = source.marginal("S")
    mine = proved(pf.Program(source, maximize=own - 0.05 * information("Y")), tmp_path)[0]
    built_in = pf.Program(source, maximize=information("S") - 0.05 * information("Y")).solve()
    assert mine.objective - prior @ np.log(prior) == pytest.approx(built_in.objective, abs=2e-6)


def test_a_forged_function_of_the_posterior_is_refused(tmp_path):
    program = pf.Program(
        binary_symmetric(), maximize=expected("norm(q, 2)", of="S"), subject_to=ldp() <= np.log(3)
    )
    result, document = proved(program, tmp_path)
    assert result.objective == pytest.approx(np.hypot(0.7, 0.3), abs=1e-6)
    assert pf.load(tmp_path / "proof.json").problem.solve().objective == pytest.approx(
        result.objective
    )
    function = document["program"]["terms"][0]["arguments"]["function"]["expression"]
    function["entries"][2][-1] = -1.0
    assert "subtracts a convex atom" in refused(document, tmp_path).message
    function["entries"][2][-1], function["layers"][0]["number"] = 1.0, 0.5
    assert "malformed" in refused(document, tmp_path).message
    function["layers"][0]["atom"] = "sine"
    assert "no formulas for the atom 'sine'" in refused(document, tmp_path).message


def test_a_function_of_the_channel_is_solved_again_from_its_file(tmp_path):
    spread = convex(lambda W: cp.sum_squares(W)) <= 2.5
    result, document = proved(pf.Program(FOUR, minimize=ERRORS, subject_to=spread), tmp_path)
    again = pf.load(tmp_path / "proof.json").problem.solve()
    assert again.objective == pytest.approx(result.objective, abs=1e-7)
    document["blocks"], document["program"]["subject_to"][0]["limit"] = [], 2.6
    assert refused(document, tmp_path).failed == "bound"
    document["program"]["subject_to"][0]["limit"] = 2.5
    document["certificate"]["proof"]["duals"]["atoms"] = []
    assert refused(document, tmp_path).failed == "bound"


@pytest.mark.parametrize(
    ("constraint", "moved"),
    [
        (convex(lambda W: FOUR.p_y @ W) == np.full(4, 0.25), 0.5),
        (np.full(4, 0.25) >= convex(lambda W: FOUR.p_y @ W), 0.5),
        (convex(lambda W: FOUR.p_y @ W) <= 0.25, 0.5),
        (convex(lambda W: FOUR.p_y @ W) >= [0, 0, 0, 0.3], 0.2),
        (convex(lambda W: FOUR.p_y @ W[:, 3]) >= 0.3, 0.2),
        ("convex([0.4, 0.3, 0.2, 0.1] @ W) <= 0.25", 0.5),
    ],
    ids=str,
)
def test_an_affine_vector_takes_any_sense(constraint, moved, tmp_path):
    """On a line, transport costs the area between the two distribution functions."""
    result = proved(pf.Program(FOUR, minimize=ERRORS, subject_to=[constraint]), tmp_path)[0]
    assert result.objective == pytest.approx(moved, abs=1e-6)
    assert result.price(constraint) > 0


def test_equality_between_terms_still_compares_them():
    assert convex(cp.sum) == convex(cp.sum) != convex(cp.max)


def test_a_parameter_is_read_at_each_solve(tmp_path):
    share = cp.Parameter(value=0.3)
    quota = convex(lambda W: share - FOUR.p_y @ W[:, 3]) <= 0
    program = pf.Program(FOUR, minimize=ERRORS, subject_to=quota)
    first = program.solve()
    share.value = 0.2
    assert program.solve().objective == pytest.approx(0.1, abs=1e-6)
    pf.save(tmp_path / "first.json", first)  # It keeps the value that it was solved for.
    assert pf.verify(tmp_path / "first.json").optimal
    assert pf.load(tmp_path / "first.json").problem.solve().objective == pytest.approx(
        0.2, abs=1e-6
    )


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (lambda W: cp.sum(W[:, 1] ** 1), 1.0),
        (lambda W: 0 * cp.sum(cp.entr(W)), 0.0),
        (lambda W: cp.sum(W**0) + cp.Constant(2.0), 18.0),
        (lambda W: cp.sum(cp.multiply(np.eye(4), cp.abs(W - 1))), 3.0),
        (lambda W: cp.sum_largest(W[0], 2), 0.5),
        (lambda W: -cp.power(W[0, 0], 0.0003), -(0.25**0.0003)),
    ],
)
def test_functions_in_disguise_have_their_value(function, value):
    program = pf.Program(FOUR, minimize=convex(function), n_codes=4)
    assert program.evaluate(np.full((4, 4), 0.25)).objective == pytest.approx(value)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (lambda: expected(lambda q: cp.sum(cp.entr(q)), of="Y"), "is concave"),
        (lambda: expected(lambda q: q[0], of="Y"), "every channel gives it the same mean"),
        (lambda: expected(lambda q: cp.sum_largest(q, 2), of="Y"), "not among the listed atoms"),
        (lambda: expected(lambda q: q, of="Y"), "must return a scalar"),
        (lambda: expected(lambda q: -cp.log(q[0] - 0.5), of="Y"), "not finite at the prior"),
        (lambda: expected("__import__(q)", of="Y"), "Unknown name"),
        (lambda: expected("q.T", of="Y"), "cannot be part of a function of q"),
        (lambda: expected(3, of="Y"), "takes a function of the posterior"),
    ],
)
def test_a_function_that_cannot_be_taken_says_why(term, cause):
    with pytest.raises(pf.InputError, match=cause):
        pf.Program(FOUR, maximize=term())


def test_only_an_affine_function_has_a_floor():
    with pytest.raises(pf.InputError, match="Only an affine function may stand under >="):
        pf.Program(FOUR, maximize=accuracy("Y"), subject_to=convex(cp.max) >= 0.5, n_codes=2)
