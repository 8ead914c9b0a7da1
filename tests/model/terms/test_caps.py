"""Limits on each code, (ε, δ)-privacy and side information, against closed forms."""

import json
import tracemalloc

import numpy as np
import pytest
from known import binary_entropy, random_channel

import privfair_cvx as pf
from privfair_cvx.terms import accuracy, distortion, information, ldp, lift, per_code

BIT = pf.Source([1, 1], axes=["Y"])


def told(right):
    """I(Y;U) when a fair bit is reported rightly with this probability."""
    return np.log(2) - binary_entropy(right)


@pytest.mark.parametrize(
    ("constraint", "optimum"),
    [
        (lift() <= np.log(1.5), told(2 / 3)),
        (ldp(metric=[[0, 2], [2, 0]]) <= 0.5, told(np.e / (1 + np.e))),
        (per_code(accuracy("Y")) <= 0.8, told(0.8)),
        (per_code(information("Y")) <= 0.1, 0.1),
        # The quaternary randomised response of Kairouz, Oh and Viswanath.
        (ldp(delta=0.1) <= 1, 0.1 * np.log(2) + 0.9 * told(np.e / (1 + np.e))),
        (ldp(delta=0.1) <= 0, 0.1 * np.log(2)),
        (ldp(delta=0.0) <= 1, told(np.e / (1 + np.e))),
    ],
    ids=str,
)
def test_the_optimum_is_proved_and_a_looser_limit_is_refused(constraint, optimum, tmp_path):
    result = pf.Program(BIT, maximize=information("Y"), subject_to=constraint).solve()
    assert result.objective == pytest.approx(optimum, abs=1e-6)
    path = tmp_path / "proof.json"
    pf.save(path, result)
    assert pf.verify(path, rigorous=True).optimal
    document = json.loads(path.read_text())
    document["program"]["subject_to"][0]["limit"] += 0.01
    path.write_text(json.dumps(document | {"blocks": []}))
    assert pf.verify(path).failed == "bound"


def test_a_channel_that_spends_exactly_delta_is_feasible(tmp_path):
    right = 0.9 * np.e / (1 + np.e)
    channel = [[0.1, right, 0.9 - right, 0], [0, 0.9 - right, right, 0.1]]
    limits = [ldp(delta=0.1) <= 2, ldp(delta=0.1) <= 1]
    certificate = pf.Program(BIT, maximize=information("Y"), subject_to=limits).certify(channel)
    pf.save(tmp_path / "proof.json", certificate)
    assert pf.verify(tmp_path / "proof.json").optimal


def test_side_information_is_worth_what_it_says():
    source = pf.Source([[4, 1], [1, 4]], axes=["Z", "Y"])
    reward = accuracy("Y", given="Z")
    for epsilon, best in ((np.log(3), 0.8), (np.log(9), 0.9)):
        result = pf.Program(source, maximize=reward, subject_to=ldp() <= epsilon).solve()
        assert (result.status, result.objective) == ("optimal", pytest.approx(best, abs=1e-6))


def test_the_accuracy_on_many_symbols_needs_no_square_table():
    source, channel = pf.Source(np.ones(20_000), axes=["Y"]), random_channel(20_000, 3)
    tracemalloc.start()
    value = pf.Program(source, minimize=accuracy("Y")).evaluate(channel).objective
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == pytest.approx(channel.max(axis=0).sum() / 20_000)
    assert peak < 100e6


def test_nor_does_a_solve_that_rewards_it():
    import cvxpy  # noqa: F401 (so that its import is not counted)

    source = pf.Source(np.ones(2_000), axes=["Y"])
    tracemalloc.start()
    result = pf.Program(source, maximize=accuracy("Y"), n_codes=2).solve(pf.Joint(max_iterations=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.objective == pytest.approx(2 / 2_000, rel=1e-4)
    assert peak < 40e6


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        (lambda: per_code(ldp()) <= 1, "gives a single code no value"),
        (lambda: per_code(distortion(np.eye(2))) <= 1, "gives a single code no value"),
        (lambda: per_code(2 * information("Y")) <= 1, "one term with no weight"),
        (lambda: per_code(accuracy("Y")) <= 0.4, "never below 0.5"),
        (lambda: lift() <= -1, "never negative"),
        (lambda: ldp(delta=1) <= 1, "delta must be at least 0 and below 1"),
        (lambda: ldp(metric=np.ones((3, 3))) <= 1, r"2 values call for \(2, 2\)"),
        (lambda: ldp(metric=np.zeros((2, 2))) <= 1, r"metric\[0, 1\] is 0"),
    ],
)
def test_bad_input_names_its_cause(constraint, cause):
    with pytest.raises(pf.InputError, match=cause):
        pf.Program(BIT, maximize=information("Y"), subject_to=constraint())


@pytest.mark.parametrize("n_codes", [None, 2])
@pytest.mark.parametrize("delta", [0.0, 0.1])
def test_a_metric_on_a_variable_with_one_possible_value_limits_nothing(delta, n_codes, tmp_path):
    source = pf.Source([[[3, 1, 2], [0, 0, 0]], [[1, 4, 2], [0, 0, 0]]])
    aim = {"maximize": "I(S;U) - 0.05 * I(Y;U)", "n_codes": n_codes}
    limit = ldp("Z", metric=[[0, 2], [2, 0]], delta=delta) <= 0.01
    limited = pf.Program(source, subject_to=limit, **aim).solve()
    assert limited.objective == pytest.approx(pf.Program(source, **aim).solve().objective, abs=2e-6)
    pf.save(tmp_path / "proof.json", limited)
    assert pf.verify(tmp_path / "proof.json").optimal


@pytest.mark.parametrize("term", ["maximal_leakage()", "sibson(8)"])
@pytest.mark.parametrize("counts", [[9, 1], [999, 1]])
def test_one_code_may_leak_far_more_than_any_sum_over_codes(term, counts, tmp_path):
    """A code that reveals the rare symbol has the value −log p(y), and U = Y meets this limit."""
    source = pf.Source(counts, axes=["Y"])
    worst, entropy = -np.log(source.p_y[1]), -source.p_y @ np.log(source.p_y)
    slack = f"per_code({term}) <= {worst + 0.2}"
    for limits in ([slack], [slack, f"I(Y;U) >= {0.92 * entropy}"]):
        result = pf.Program(source, maximize="I(Y;U)", subject_to=limits).solve()
        assert (result.status, result.objective) == ("optimal", pytest.approx(entropy, abs=1e-6))

    # Just under that value the limit binds, and the rare code's posterior is exp(−0.1).
    tight = f"per_code(maximal_leakage()) <= {worst - 0.1}"
    result = pf.Program(source, maximize="I(Y;U)", subject_to=tight).solve()
    q = np.exp(-0.1)
    left = source.p_y[1] / q * -(q * np.log(q) + (1 - q) * np.log(1 - q))
    assert result.objective == pytest.approx(entropy - left, abs=1e-6)
    pf.save(tmp_path / "proof.json", result)
    assert pf.verify(tmp_path / "proof.json").upper_bound >= result.objective
