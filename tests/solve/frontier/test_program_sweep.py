"""Frontiers of programs, against curves that are known in closed form."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from known import binary_entropy, binary_symmetric, mrs_gerber

import privfair_cvx as pf
from privfair_cvx.terms import accuracy, convex, distortion, information, ldp

SOURCE = binary_symmetric()
RATES = [0.05, 0.5, 0.2]


def assert_same_figures(front, other):
    pd.testing.assert_frame_equal(front.to_frame(), other.to_frame(), rtol=0, atol=1e-6)


def bottleneck(rate):
    return pf.Program(SOURCE, maximize=information("S"), subject_to=[information("Y") <= rate])


def least_leakage(utility):
    return pf.Program(SOURCE, minimize=information("Y"), subject_to=[information("S") >= utility])


def private_guess(limit, flip=0.1):
    source = pf.Source([[1 - flip, flip], [flip, 1 - flip]], axes=["$S$", "Y"])
    return pf.Program(source, maximize=accuracy("$S$"), subject_to=[ldp() <= limit])


@pytest.fixture(scope="module")
def front():
    return pf.frontier(bottleneck, rate=RATES)


@pytest.fixture(scope="module")
def floors():
    return pf.frontier(least_leakage, utility=[mrs_gerber(0.2), mrs_gerber(0.5), 0.6])


def test_each_term_is_a_column_and_follows_mrs_gerbers_lemma(front):
    frame = front.to_frame()
    assert list(frame)[:5] == [
        *("rate", "objective", "information(S)", "information(Y)", "global_gap")
    ]
    np.testing.assert_allclose(frame["information(S)"], list(map(mrs_gerber, RATES)), atol=1e-6)
    assert set(frame.status) == {"optimal"}
    assert str(front.problem) == str(bottleneck(0.05))
    assert [point.result.problem.subject_to[0].limit for point in front] == RATES


def test_several_names_run_in_the_functions_order_and_may_change_the_source():
    front = pf.frontier(private_guess, flip=[0.1, 0.3], limit=[0.5, 1, 2])
    frame = front.to_frame()
    assert list(frame.limit) == [0.5, 0.5, 1, 1, 2, 2]
    kept = 1 / (1 + np.exp(-frame.limit))  # Randomised response.
    expected = kept * (1 - frame.flip) + (1 - kept) * frame.flip
    np.testing.assert_allclose(frame.objective, expected, atol=1e-6)
    assert {point.settings["flip"] for point in front.pareto()} == {0.1}
    assert "tex2jax_ignore" in front._repr_html_()


def test_a_minimum_keeps_its_infeasible_points_apart(floors):
    frame = floors.to_frame()
    np.testing.assert_allclose(frame.objective, [0.2, 0.5, np.nan], atol=3e-6)
    assert list(frame.status) == ["optimal", "optimal", "infeasible"]
    assert (floors[2].channel, floors[2].global_gap, floors[2].error) == (None, None, None)
    assert list(floors.pareto()) == [floors[0], floors[1]]
    assert floors.best() is floors[0]
    assert floors.best(information("S") >= mrs_gerber(0.5)) is floors[1]


def test_the_pareto_set_of_a_minimum_drops_the_worse_point():
    def coded(limit, heads):
        source = pf.Source([heads, 1 - heads], axes=["Y"])
        hamming = distortion(1 - np.eye(2))
        return pf.Program(source, minimize=information("Y"), subject_to=[hamming <= limit])

    front = pf.frontier(coded, limit=[0.05, 0.1], heads=[0.3, 0.5])
    frame = front.to_frame()
    expected = binary_entropy(frame.heads) - binary_entropy(frame.limit)
    np.testing.assert_allclose(frame.objective, expected, atol=1e-6)
    assert list(frame.pareto) == [True, False, True, False]


def test_best_takes_constraints_on_any_terms(front):
    assert front.best() is front[1]
    assert front.best("information(Y) <= 0.2") is front[2]
    assert front.best([ldp() <= 5, accuracy("S") >= 0.7], minimize="information(Y)") is front[2]
    with pytest.raises(pf.InputError, match=r"No point .* meets information\(S\) >= 1"):
        front.best(information("S") >= 1)


def test_best_ranks_by_what_is_not_swept():
    def mixed(alpha, beta):
        return pf.Program(SOURCE, maximize=alpha * information("S") - beta * information("Y"))

    assert pf.frontier(mixed, alpha=1, beta=[0.5, 0.1]).best().settings["beta"] == 0.1
    both = pf.frontier(mixed, alpha=[1, 2], beta=[0.5, 0.6])
    with pytest.raises(pf.InputError, match="none ranks the points"):
        both.best()
    assert both.best(maximize=information("S")).settings == {"alpha": 2, "beta": 0.5}


def test_a_count_stays_whole_and_keeps_a_column_of_its_own():
    source = pf.Source(np.eye(4)[:, None])
    front = pf.frontier(lambda n_codes: pf.Problem(source, n_codes=n_codes), n_codes=[4, 2])
    frame = front.to_frame()
    assert list(frame["n_codes (swept)"]) == list(frame.n_codes) == [4, 2]
    np.testing.assert_allclose(frame.objective, np.log([4, 2]), atol=1e-6)


@pytest.mark.slow
def test_workers_give_the_same_channels_of_a_local_function():
    limits = np.linspace(0.1, 0.6, 6)
    alone, shared = (pf.frontier(lambda r: bottleneck(r), r=limits, n_jobs=n) for n in (1, 2))
    for a, b in zip(alone, shared, strict=True):
        np.testing.assert_allclose(a.channel, b.channel, atol=1e-7)
    assert_same_figures(shared, alone)


def test_a_saved_frontier_loads_and_verifies(floors, tmp_path):
    pf.save(tmp_path / "front.json", floors)
    assert_same_figures(pf.load(tmp_path / "front.json"), floors)
    assert pf.verify(tmp_path / "front.json").ok


def own_budget(limit, weight=1):
    spread = convex(lambda W: weight * cp.sum_squares(W))
    return pf.Program(SOURCE, minimize=distortion(1 - np.eye(2)), subject_to=[spread <= limit])


@pytest.mark.parametrize(
    ("function", "values"), [(least_leakage, [0.1, 0.2, 0.6]), (own_budget, [1.2, 1.5, 1.8])]
)
def test_an_interrupted_sweep_of_programs_resumes(function, values, tmp_path, monkeypatch):
    path, solve, solved = tmp_path / "sweep.json", pf.Program._solve, []
    whole = pf.frontier(lambda x: function(x), x=values)

    def stop_at_the_third(program, *arguments, **options):
        solved.append(program)
        if len(solved) == 3:
            raise KeyboardInterrupt
        return solve(program, *arguments, **options)

    monkeypatch.setattr(pf.Program, "_solve", stop_at_the_third)
    assert pf.frontier(lambda x: function(x), x=values, checkpoint=path).interrupted
    resumed = pf.frontier(lambda x: function(x), x=values, checkpoint=path)
    assert len(solved) == 4
    assert_same_figures(resumed, whole)
    with pytest.raises(pf.InputError, match="other than this sweep"):
        pf.frontier(lambda x: function(1.01 * x), x=values, checkpoint=path)


def test_a_checkpoint_notices_that_ones_own_function_has_changed(tmp_path):
    pf.frontier(own_budget, limit=1.5, checkpoint=tmp_path / "sweep.json")
    with pytest.raises(pf.InputError, match="other than this sweep"):
        pf.frontier(
            lambda limit: own_budget(limit, 1.1), limit=1.5, checkpoint=tmp_path / "sweep.json"
        )


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (bottleneck(1), {"rate": [1]}, "a function that returns a Program, not Program"),
        (bottleneck, {}, "nothing to sweep"),
        (bottleneck, {"limit": [1]}, r"takes \(rate\), but the sweep has limit"),
        (lambda seed, x: None, {"seed": 1, "x": 1}, "such as seed, cannot be swept"),
        (bottleneck, {"rate": ["a"]}, "At rate=a: .* must be a finite number"),
        (bottleneck, {"rate": [np.nan]}, "rate must be a finite number"),
        (bottleneck, {"rate": [1], "method": "admm"}, "cannot honour"),
        (private_guess, {"limit": [1, -1]}, "At limit=-1: .*never negative"),
        (lambda x: x, {"x": 1}, "must return a Program, not int"),
    ],
)
def test_bad_input_is_refused_before_the_sweep(function, options, cause):
    with pytest.raises(pf.InputError, match=cause):
        pf.frontier(function, **options)


def test_a_parameter_that_the_points_share_is_refused():
    weight = cp.Parameter(nonneg=True, value=1.0)
    program = own_budget(1.5, weight)

    def reweighted(x):
        weight.value = x
        return program

    with pytest.raises(pf.InputError, match="Parameter that several points share"):
        pf.frontier(reweighted, x=[1.0, 1.2])
    weight.value = 1.0  # One that the function leaves alone is read as it is.
    front = pf.frontier(lambda limit: own_budget(limit, weight), limit=[1.5])
    assert front[0].result.objective == pytest.approx((1 - np.sqrt(0.5)) / 2, abs=1e-6)


def test_the_presets_questions_are_refused(front):
    with pytest.raises(pf.InputError, match="critical_beta belongs to a Problem"):
        front.critical_beta()
    with pytest.raises(pf.InputError, match="max_leakage belongs to a Problem"):
        front.best(max_leakage=1)
