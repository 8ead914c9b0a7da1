"""Programs that once ended in a false claim, each with its true answer."""

import math
import operator

import cvxpy as cp
import joblib
import numpy as np
import pytest

import privfair_cvx as pf
from privfair_cvx.terms import (
    accuracy,
    convex,
    distortion,
    information,
    ldp,
    maximal_leakage,
    per_code,
    sibson,
    total_variation,
)

BIT = pf.Source([1, 1], axes=["Y"])


def verified(result, tmp_path):
    pf.save(tmp_path / "proof.json", result)
    return pf.verify(tmp_path / "proof.json")


@pytest.mark.parametrize("leakage", [maximal_leakage(), sibson(50.0), information("Y")], ids=str)
@pytest.mark.parametrize("floor", [[], [information("Y") >= 0.3]], ids=["free", "floor"])
def test_a_loose_limit_on_each_code_admits_the_copy(leakage, floor, tmp_path):
    """The rarer symbol's own code leaks log 10, which is under 2.5."""
    source, limits = pf.Source([9, 1], axes=["Y"]), [per_code(leakage) <= 2.5, *floor]
    result = pf.Program(source, maximize=information("Y"), subject_to=limits).solve()
    entropy = -0.9 * math.log(0.9) - 0.1 * math.log(0.1)
    assert result.objective == pytest.approx(entropy, abs=1e-6)
    found = verified(result, tmp_path)
    assert found.optimal
    assert found.upper_bound >= entropy


@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
@pytest.mark.parametrize("wrong", [1e3, 1e6, 1e9, 1e12, math.inf])
def test_a_huge_distortion_does_not_loosen_its_limit(wrong, unit, tmp_path):
    """The erasure channel is best, and keeps 0.6 of the bit."""
    errors = distortion(unit * np.array([[0, wrong, 1], [wrong, 0, 1]]))
    result = pf.Program(BIT, minimize=information("Y"), subject_to=[errors <= 0.4 * unit]).solve()
    assert result.status == "optimal"
    assert result.objective == pytest.approx(0.6 * math.log(2), abs=1e-6)
    assert result.value(errors) <= 0.4 * unit * (1 + 1e-9)
    assert verified(result, tmp_path).optimal


def test_a_forbidden_pair_is_kept_at_zero_when_no_code_is_open_to_all(tmp_path):
    """Each symbol of a pentagon may go to two codes, which leaves log(5/2)."""
    table = np.where(np.eye(5) + np.roll(np.eye(5), 1, axis=1), 0, math.inf)
    source = pf.Source([1] * 5, axes=["Y"])
    result = pf.Program(source, minimize=information("Y") + distortion(table)).solve()
    assert result.status == "optimal"
    assert result.objective == pytest.approx(math.log(2.5), abs=1e-6)
    assert not result.channel[np.isinf(table)].any()
    assert verified(result, tmp_path).optimal


def test_a_channel_that_breaks_a_limit_among_huge_entries_is_not_feasible():
    errors = distortion([[0, 1e12, 1], [1e12, 0, 1]])
    program = pf.Program(BIT, minimize=information("Y"), subject_to=[errors <= 0.4])
    assert not program.certify([[0.59, 0, 0.41], [0, 0.59, 0.41]]).feasible


@pytest.mark.parametrize(
    "blind",
    [total_variation("Z") <= 0, accuracy("Z") <= 0.5, information("Z") <= 0, ldp("Z") <= 0],
    ids=str,
)
def test_a_rare_code_that_breaks_a_limit_does_not_make_a_program_unbounded(blind):
    source = pf.Source([[9, 1], [1, 9]], axes=["Z", "Y"])
    reward = information("Y", divergence="reverse_kl")
    result = pf.Program(source, maximize=reward, subject_to=[blind]).solve()
    assert result.status != "unbounded"
    assert result.objective == pytest.approx(0, abs=1e-6)


def test_rounding_never_makes_a_program_unbounded(tmp_path):
    aim = {"maximize": information("Y", divergence="reverse_kl"), "subject_to": "I(Z;U) <= 0"}
    rounded = pf.Source(np.outer([0.3, 0.7], [0.1, 0.9]), axes=["Z", "Y"])
    with pytest.raises(pf.InputError, match="Give the source as whole counts"):
        pf.Program(rounded, **aim).solve()
    counted = pf.Source(np.outer([3, 7], [1, 9]), axes=["Z", "Y"])
    assert verified(pf.Program(counted, **aim).solve(), tmp_path).unbounded


def test_a_code_that_is_exactly_independent_does_make_it_unbounded(tmp_path):
    source = pf.Source([[9, 1, 5], [1, 9, 5]], axes=["Z", "Y"])
    reward = information("Y", divergence="reverse_kl")
    program = pf.Program(source, maximize=reward, subject_to=[total_variation("Z") <= 0])
    assert verified(program.solve(), tmp_path).unbounded


def test_a_reward_that_only_overflows_is_refused():
    source = pf.Source([999, 1], axes=["Y"])
    program = pf.Program(source, maximize=information("Y", divergence="exp(t-1)-t"))
    with pytest.raises(pf.InputError, match="finite, but too large"):
        program.solve()


SLIDES = pf.datasets.make_slides_source()


def shares(channel):
    return SLIDES.p_y @ channel


def test_a_slack_constraint_does_not_make_a_local_method_collapse():
    arguments = {"maximize": "I(S;U) - 0.1 * I(Y;U) - I(Z;U)", "n_codes": 4}
    slack = convex(lambda channel: cp.max(shares(channel))) <= 2
    free, limited = (pf.Program(SLIDES, **arguments, subject_to=c) for c in ([], [slack]))
    assert limited.solve("joint").objective == pytest.approx(free.solve("joint").objective, 1e-4)


@pytest.mark.parametrize("sense", [operator.eq, operator.ge])
def test_a_curve_does_not_sweep_the_miss_of_a_constraint(sense):
    share = sense(convex(lambda channel: shares(channel)[0]), 0.8)
    program = pf.Program(SLIDES, maximize=accuracy("S"), subject_to=[share], n_codes=3)
    with pytest.raises(pf.InputError, match="no one limit to vary"):
        program.frontier(share, between=(0.1, 0.9))


def test_a_conic_problem_that_would_fill_the_memory_is_refused_at_once():
    steps = np.arange(200)
    private = ldp(metric=np.sqrt(abs(steps[:, None] - steps))) <= 1
    source = pf.Source(np.random.default_rng(0).random((2, 2, 200)))
    with pytest.raises(pf.InputError, match="past the limit"):
        pf.Program(source, maximize=accuracy("Y"), subject_to=[private]).solve()


def test_a_limit_on_lift_is_sparse_on_thousands_of_symbols():
    source = pf.Source(np.random.default_rng(0).random((2, 2, 3_000)))
    result = pf.Program(source, maximize=accuracy("S"), subject_to=[pf.terms.lift() <= 1]).solve()
    assert result.status == "optimal"


def test_restarts_run_under_the_multiprocessing_backend():
    problem = pf.Problem(SLIDES, alpha=1, beta=0.1)
    with joblib.parallel_config(backend="multiprocessing"):
        shared = problem.solve("newton", restarts=2, n_jobs=2)
    assert shared.objective == pytest.approx(problem.solve("newton", restarts=2).objective)


@pytest.mark.slow
def test_admm_stops_where_it_is_stuck_at_a_kink():
    result = pf.Problem(SLIDES, alpha=1, beta=1, privacy="hockey_stick:2").solve("admm")
    assert len(result.residuals) < 400
    assert result.objective > 0.22


@pytest.mark.slow
def test_wyners_common_information_of_three_by_three():
    table = np.array([[0.85, 0.04, 0.06], [0.07, 0.88, 0.02], [0.08, 0.08, 0.92]])
    source = pf.Source(table * [0.25, 0.35, 0.4], axes=["X", "Y"], sees=["X", "Y"])
    result = pf.Program(source, minimize="I(X,Y;U)", subject_to="I(X;Y|U) <= 0").solve()
    assert result.objective / math.log(2) == pytest.approx(1.4143, abs=2e-4)


def test_a_limit_on_each_code_bounds_the_mean(tmp_path):
    """Every code can sit on the limit, which no number of boxes could show to be best."""
    leakage = information("Y")
    program = pf.Program(
        pf.Source([5, 3, 2, 1], axes=["Y"]), maximize=leakage, subject_to=per_code(leakage) <= 0.01
    )
    assert verified(program.solve(), tmp_path).upper_bound == pytest.approx(0.01, abs=1e-9)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("f", "counts"), [("exp(t-1)-t", [99, 1]), ("t**23-1", [1e9, 1, 5])])
def test_a_reward_that_overflows_on_the_way_gives_a_true_bound_and_no_warning(f, counts):
    source, reward = pf.Source(counts, axes=["Y"]), information("Y", divergence=f)
    program = pf.Program(source, maximize=reward, subject_to=information("Y") <= 0.01)
    # A tenth of either source's entropy is within the limit.
    erasure = np.column_stack([0.1 * np.eye(len(counts)), np.full(len(counts), 0.9)])
    assert program.solve().certificate.upper_bound >= program.evaluate(erasure).objective
