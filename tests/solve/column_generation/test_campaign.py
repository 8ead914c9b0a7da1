"""A slice of the campaign in examples/benchmarks, whose challenger shares no code with us."""

import numpy as np
import pytest
import trials
from known import TERMS_SOURCE

import privfair_cvx as pf

SIBSON_ON_A_RARE_SYMBOL = [1458, 1679, 2534]
TWO_LEAKAGES_ON_A_RARE_SYMBOL = 20598


@pytest.mark.parametrize(
    "seed", [*range(30), *SIBSON_ON_A_RARE_SYMBOL, TWO_LEAKAGES_ON_A_RARE_SYMBOL]
)
def test_no_trial_has_a_fault_and_each_closes(seed, tmp_path):
    result, _, faults = trials.run_trial(seed, tmp_path / "proof.json")
    assert faults == []
    assert result.status in ("optimal", "infeasible")


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("A loose or slack limit", 500003),
        ("A loose or slack limit", 500015),
        ("A loose or slack limit", 500018),
        ("Entries from 1e-9 to 1e12", 500001),
        ("Entries from 1e-9 to 1e12", 500010),
        ("Seemingly unbounded", 500000),
        ("Seemingly unbounded", 500015),
    ],
)
def test_the_trials_that_caught_a_false_claim_in_release_0_3(kind, seed, tmp_path):
    assert trials.run_trial(seed, tmp_path / "proof.json", kind)[2] == []


def test_a_solver_that_fails_on_a_huge_reward_prints_nothing(capfd):
    result, _, faults = trials.run_trial(30710)
    assert faults == []
    assert result.status == "optimal" or "Not proved optimal" in result.message
    assert capfd.readouterr().out == ""


def test_a_bound_allows_for_the_rounding_of_a_reward_whose_price_is_huge(tmp_path):
    assert (
        trials.run_trial(300866, tmp_path / "proof.json", "A floor at its greatest value")[2] == []
    )


def test_the_challenger_would_catch_a_bound_that_is_a_little_low():
    caught = 0
    for seed in range(10):
        result, rival, _ = trials.run_trial(seed)
        caught += rival is not None and rival > result.certificate.upper_bound - 1e-5
    assert caught >= 7


@pytest.mark.parametrize("seed", range(12))
def test_equalized_odds_closes_on_small_tables_with_zeros(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(1, 30, (2, 2, 3 + seed % 2)) * (rng.random((2, 2, 3 + seed % 2)) > 0.35)
    table[0, 0, 0] = table[1, 1, 1] = 5
    problem = pf.Problem(pf.Source(table), alpha=13, beta=0.001, fairness="equalized_odds")
    assert problem.solve().status == "optimal"


def test_a_cell_is_not_given_up_on_for_a_code_outside_the_cone():
    budget = "ldp(Z) <= 0.08239654541288732"
    assert (
        pf.Program(TERMS_SOURCE, maximize="accuracy(S)", subject_to=budget).solve().status
        == "optimal"
    )


def test_a_zero_limit_on_a_group_that_the_data_does_not_reveal_costs_nothing():
    source = pf.Source([[[4, 0], [4, 0]], [[2, 3], [2, 3]], [[0, 3], [0, 3]]])
    fair = pf.Problem(source, max_leakage=0.26, max_unfairness=0).solve()
    assert fair.status == "optimal"
    free = pf.Problem(source, max_leakage=0.26).solve()
    assert fair.objective == pytest.approx(free.objective, abs=2e-6)
