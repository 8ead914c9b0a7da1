import numpy as np
import pytest
from known import binary_symmetric, mrs_gerber, random_source, slides

import privfair_cvx as pf


def recover_from_budgets(source, privacy, alpha, beta):
    weighted = pf.Problem(source, privacy=privacy, alpha=alpha, beta=beta).solve()
    caps = {"max_leakage": weighted.leakage, "max_unfairness": weighted.unfairness}
    result = pf.Problem(source, privacy=privacy, **caps).solve()
    assert result.status == "optimal"
    assert result.objective == result.utility == pytest.approx(weighted.utility, abs=1e-5)
    assert result.leakage <= weighted.leakage + 1e-12
    assert result.unfairness <= weighted.unfairness + 1e-12
    return result


def test_budgets_recover_a_weighted_optimum_and_its_weights():
    result = recover_from_budgets(slides().source, "js", 2, 0.2)
    assert result.prices == pytest.approx({"max_leakage": 0.2, "max_unfairness": 2}, rel=1e-3)


@pytest.mark.slow
def test_budgets_recover_every_reference_case(optima):
    for case in optima["cases"]:
        if case["codes"] > 1:
            source = pf.Source(optima["sources"][case["source"]])
            recover_from_budgets(source, case["privacy"], case["alpha"], case["beta"])


@pytest.mark.parametrize("method", ["global", "newton", "joint"])
@pytest.mark.parametrize("rate", [0.01, 0.2, 0.6])
def test_the_leakage_budget_follows_mrs_gerbers_lemma(rate, method):
    result = pf.Problem(binary_symmetric(), n_codes=2, max_leakage=rate).solve(method)
    assert result.utility == pytest.approx(mrs_gerber(rate), abs=1e-6)
    assert result.leakage <= rate + 1e-12
    slope = (mrs_gerber(rate + 1e-6) - mrs_gerber(rate - 1e-6)) / 2e-6
    assert result.prices["max_leakage"] == pytest.approx(slope, rel=1e-2)


@pytest.mark.parametrize("method", ["global", "newton", "joint"])
@pytest.mark.parametrize("fairness", ["demographic_parity", "equalized_odds"])
def test_exact_fairness(method, fairness):
    source = random_source(2, 2, 8, seed=2)
    result = pf.Problem(source, n_codes=8, max_unfairness=0, fairness=fairness).solve(method)
    p_szu = source.joint @ result.channel
    tables = p_szu if fairness == "equalized_odds" else p_szu.sum(axis=0)[None]
    rates = tables / tables.sum(axis=2, keepdims=True)
    np.testing.assert_allclose(rates[:, 0], rates[:, 1], atol=1e-7)
    assert result.unfairness <= 1e-12
    assert result.utility > 0.01
    assert result.prices == {"max_unfairness": np.inf}
    assert (result.status == "optimal") == (method == "global")


def test_no_leakage_at_all_is_the_constant_channel():
    result = slides(max_leakage=0).solve()
    assert (result.status, result.collapsed) == ("optimal", True)
    assert result.leakage <= 1e-12


def test_a_slack_budget_has_no_price():
    result = slides(max_leakage=5, max_unfairness=0.01, n_codes=9).solve()
    assert result.prices["max_leakage"] < 1e-9 < 0.1 < result.prices["max_unfairness"]


@pytest.mark.parametrize("epsilon", [0.1, 1, 4])
def test_ldp_on_a_fair_bit_is_randomized_response(epsilon):
    bit = pf.Source(np.eye(2)[:, None, :])
    result = pf.Problem(bit, n_codes=2, ldp_epsilon=epsilon).solve()
    truth = np.exp(epsilon) / (1 + np.exp(epsilon))
    np.testing.assert_allclose(np.sort(result.channel), [[1 - truth, truth]] * 2, atol=1e-6)
    assert result.channel[0].argmax() != result.channel[1].argmax()
    assert (
        result.channel.max(axis=0) <= np.exp(epsilon) * result.channel.min(axis=0) + 1e-12
    ).all()
    slope = epsilon * truth * (1 - truth)  # of log 2 − H(truth)
    assert result.prices["ldp_epsilon"] == pytest.approx(slope, rel=1e-3)
    assert result.status == "optimal"


def test_the_cap_on_total_variation_binds_every_pair_of_groups():
    source = random_source(2, 3, 6, seed=4)

    def solve(cap, **options):
        problem = pf.Problem(source, n_codes=3, beta=0.01, max_total_variation=cap)
        return problem.solve("joint", **options)

    result = solve(0.03)
    rates = source.joint.sum(axis=0) @ result.channel / source.p_z[:, None]
    distance = np.abs(rates[:, None] - rates).sum(axis=2).max() / 2
    assert 0.0299 < distance <= 0.03 + 1e-12
    gain = solve(0.0305, start=result.channel).objective - result.objective
    assert result.prices["max_total_variation"] == pytest.approx(gain / 0.0005, rel=0.05)


@pytest.mark.parametrize(
    ("method", "budget"),
    [
        ("admm", "max_leakage"),
        ("gradient", "max_unfairness"),
        ("newton", "ldp_epsilon"),
        ("newton", "max_total_variation"),
    ],
)
def test_a_method_refuses_what_it_cannot_honour(method, budget):
    with pytest.raises(pf.InputError, match=f"cannot honour {budget}"):
        slides(**{budget: 0.1}).solve(method)
