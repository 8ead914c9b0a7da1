import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from known import (
    FAR_FROM_TRIVIAL_BEST,
    SLIDES_OPTIMA,
    SMOOTH,
    far_from_trivial,
    problems,
    random_source,
    slides,
)

import privfair_cvx as pf


def assert_certified(result, best):
    assert (result.method, result.status) == ("global", "optimal")
    assert result.objective == pytest.approx(best, abs=1e-6)
    assert result.certificate.global_gap <= 1e-6
    assert result.certificate.upper_bound >= best


@pytest.mark.parametrize(("privacy", "alpha", "beta", "best"), SLIDES_OPTIMA)
def test_the_known_optima_of_the_stand_in(privacy, alpha, beta, best):
    assert_certified(slides(privacy=privacy, alpha=alpha, beta=beta).solve(), best)


def test_every_reference_case(optima):
    assert len(optima["cases"]) == 23
    for case in optima["cases"]:
        settings = {name: case[name] for name in ("privacy", "alpha", "beta")}
        result = pf.Problem(pf.Source(optima["sources"][case["source"]]), **settings).solve()
        assert_certified(result, case["lower"])
        assert result.objective <= case["upper"]


def test_it_escapes_a_constant_start():
    result = pf.Problem(far_from_trivial(), beta=0.61).solve(start=np.ones((2, 1)))
    assert_certified(result, FAR_FROM_TRIVIAL_BEST)


@given(problems(SMOOTH))
def test_the_gap_closes_on_random_problems(problem):
    assert problem.solve().status == "optimal"


@pytest.mark.parametrize(
    ("shape", "tolerance"), [((3, 3, 15), 1e-6), ((2, 6, 40), 1e-6), ((4, 2, 20), 1e-4)]
)
def test_more_classes_and_groups(shape, tolerance):
    result = pf.Problem(random_source(*shape), alpha=1, beta=0.03).solve(
        pf.Global(tolerance=tolerance)
    )
    assert not result.collapsed
    assert result.certificate.global_gap <= tolerance


@pytest.mark.parametrize("privacy", ["tv", "hockey_stick:1.5"])
def test_the_gap_closes_with_no_derivative(privacy):
    problem = pf.Problem(random_source(2, 2, 6, seed=1), alpha=1, beta=0.05, privacy=privacy)
    result = problem.solve()
    assert (result.status, result.collapsed) == ("optimal", False)


@pytest.mark.parametrize("own", ["t * log(t)", lambda t: -cp.entr(t)])
def test_a_users_own_f_reaches_the_built_in_optimum(own):
    """Here a best code reveals a symbol, so its ratio is the largest that the source allows."""
    assert_certified(
        pf.Problem(far_from_trivial(), beta=0.61, privacy=own).solve(), FAR_FROM_TRIVIAL_BEST
    )


def test_too_few_codes_get_a_bound_of_their_own():
    problem = slides(n_codes=2, privacy="js")
    result = problem.solve()
    assert result.channel.shape == (9, 2)
    assert_certified(result, problem.solve("newton", restarts=10).objective)
    assert result.certificate.upper_bound < 0.24  # With any number of codes the best is 0.2498.


def test_a_high_floor_is_met_with_the_codes_that_pay():
    result = slides(n_codes=4, floor=0.25, alpha=0, beta=0.02).solve()
    assert result.channel.min() >= 0.25
    assert result.objective > 0.01


def test_a_very_wide_start_is_narrowed():
    problem = pf.Problem(random_source(2, 2, 400), alpha=1, beta=0.05)
    assert problem.solve(start=np.eye(400)).status == "optimal"


def test_a_program_too_large_to_prove_still_gets_a_bound_and_the_better_channel():
    problem = pf.Problem(random_source(30, 2, 40), beta=0.05)
    result = problem.solve(pf.Global(max_cells=20, max_iterations=3))
    assert result.objective > problem.solve("newton").objective + 1e-3
    assert (
        result.objective
        < result.certificate.upper_bound
        <= problem.evaluate(np.eye(40)).utility + 1e-9
    )


def test_the_searchs_channel_is_kept_if_the_local_method_fails(monkeypatch):
    def fail(*arguments):
        raise pf.SolverError("No conic solver could solve a block.")

    problem = slides(n_codes=2, max_total_variation=0.1)
    monkeypatch.setattr("privfair_cvx._solve.fixed_codes.method.Branching.close_gap", lambda *_: "")
    best = problem.solve()  # Branching on the codes would mend the channel, so it is turned off.
    monkeypatch.setattr("privfair_cvx._solve.column_generation.method.solve_from", fail)
    kept = problem.solve()
    assert (kept.status, kept.channel.shape) == ("iteration_limit", (9, 2))
    assert kept.certificate.feasible
    assert 0.5 * best.objective < kept.objective <= best.certificate.upper_bound
