"""What the verifier must do for every term."""

import json
from fractions import Fraction
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from known import TERMS, TERMS_SOURCE, random_channel

import privfair_cvx as pf
from privfair_cvx._base.records.statements import Axis
from privfair_cvx._model.terms.catalog import KINDS
from privfair_cvx._verify.kernel import catalog as terms
from privfair_cvx._verify.kernel.checks import Work
from privfair_cvx._verify.kernel.intervals import exact
from privfair_cvx._verify.kernel.source import Source
from privfair_cvx.terms import accuracy, convex, distortion, information


def test_the_verifier_knows_every_kind():
    assert terms.KINDS.keys() >= KINDS.keys()


@pytest.mark.parametrize("text", TERMS)
def test_a_budget_on_each_term_is_checked_exactly(check, saved, tightened, text):
    channel = random_channel(5, 3, seed=1, concentration=8.0)
    spent = float(TERMS[text](TERMS_SOURCE.joint[..., None] * channel))

    def program(limit):
        return pf.Program(TERMS_SOURCE, maximize=accuracy("S"), subject_to=[f"{text} <= {limit}"])

    document = saved(program(spent + 1e-10).certify(channel))
    assert check(document).ok
    document["program"]["subject_to"][0]["limit"] = spent - 1e-8
    assert check(document).failed == "feasibility"

    result = program(spent).solve()
    document = saved(result)
    for found in (check(document), check(document, rigorous=True)):
        assert found.global_gap == pytest.approx(result.certificate.global_gap, abs=1e-12)
    assert check(tightened(document, result.certificate.global_gap + 1e-8)).failed == "bound"
    if max(document["prices"].values()) > 1e-4:  # Then a looser budget allows a better channel.
        document["program"]["subject_to"][0]["limit"] += 0.01
        assert check(document | {"blocks": []}).failed == "bound"


@pytest.mark.parametrize(
    "aim",
    [
        "information(S, given=Z) + information(Z, divergence=chi2) - 0.3 * information(Y)",
        "information(S) + accuracy(Z) - 0.1 * information(Y) - total_variation(Z) + 2",
        "information(S) - information(Y) - 0.1 * information(Z)",
        "information(Y) - 2 * information(Z)",
    ],
)
def test_rewards_of_each_kind(check, saved, tightened, aim):
    document = saved(pf.Program(TERMS_SOURCE, maximize=aim).solve(pf.Global(max_cells=300)))
    assert check(document).ok
    assert check(tightened(document)).failed == "bound"


def test_named_codes_beside_a_rewarded_accuracy(check, saved, tightened):
    costs = distortion(np.arange(10).reshape(5, 2) % 3)
    document = saved(pf.Program(TERMS_SOURCE, maximize=accuracy("S") - 0.1 * costs).solve())
    assert check(document, rigorous=True).optimal
    assert check(tightened(document)).failed == "bound"


def test_in_version_2_every_assignment_of_actions_needs_its_proof(check, tightened):
    document = json.loads((Path(__file__).parents[1] / "samples/assignments-v2.json").read_text())
    assert check(document, rigorous=True).optimal
    assert check(tightened(document)).failed == "bound"
    document["certificate"]["proof"]["proofs"].pop()
    assert "not one proof for each assignment" in check(document).message


def test_an_affine_function_is_verified_and_any_other_is_named(check, saved, tightened):
    def program(function):
        constraints = [convex(function) <= 1.5]
        aim = accuracy("S") - 0.1 * information("Y")
        return pf.Program(TERMS_SOURCE, maximize=aim, subject_to=constraints, n_codes=2)

    def first_code(channel):
        return cp.sum(channel[:, 0]) + 1

    def spread(channel):
        return cp.sigma_max(channel) / 2

    document = saved(program(first_code).solve())
    assert check(document, rigorous=True).optimal
    assert check(tightened(document)).failed == "bound"
    function = document["program"]["terms"][2]["arguments"]["function"]
    np.testing.assert_allclose(function["coefficients"], [[1, 0]] * 5)
    function["constant"] = 1.6
    assert check(document).failed == "feasibility"

    found = check(saved(program(spread).solve(pf.Joint(max_iterations=1))))
    assert not found.ok
    assert found.message.startswith("Cannot verify: the file holds only the name of convex(spread)")


@pytest.mark.parametrize("order", [1.01, 2.0, 50.0])
def test_sibsons_minorant_touches_it_and_never_passes_it(order):
    axes = [Axis(name, [0] * size) for name, size in zip("SZY", (2, 3, 5), strict=True)]
    channel, p_zy = random_channel(5, 40, seed=2), TERMS_SOURCE.marginal("Z", "Y")
    p_z = p_zy.sum(axis=1)
    rates = p_zy @ channel / p_z[:, None]
    scaled = p_z[:, None] ** (1 / order) * rates
    psi = (p_z @ rates**order) ** (1 / order)
    with np.errstate(all="ignore"):
        setting = terms.Setting(Source(TERMS_SOURCE.joint, axes, Work()), None)
        term = terms.KINDS["sibson"](setting, order, "Z")
        value = term.value(exact(channel)).middle
        slopes = ((scaled / scaled.max(axis=0)) ** (order - 1))[:, None]
        scores = term.outcomes.scores(term.sum.minorant(None)(exact([[3.0]]), slopes)).middle
        level = term.level(Fraction(value)).middle
    assert value == pytest.approx(order / (order - 1) * np.log(psi.sum()), abs=1e-12)
    assert level == pytest.approx(psi.sum(), rel=1e-12)
    under = scores.T @ (TERMS_SOURCE.p_y[:, None] * channel)  # [minorant, code]
    np.testing.assert_allclose(np.diag(under), 3 * psi, rtol=1e-12)
    assert (under <= 3 * psi * (1 + 1e-12)).all()
