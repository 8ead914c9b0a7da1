from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pytest
from known import binary_symmetric, far_from_trivial, mrs_gerber, random_source

import privfair_cvx as pf

PROBLEM = pf.Problem(random_source(2, 2, 6, seed=1))
GRID = {"alpha": [0, 2], "beta": [0.3, 0.01, 0.02, 0.04, 0.06, 0.1]}


@pytest.fixture(scope="module")
def front():
    return pf.frontier(PROBLEM, **GRID)


def assert_same_channel(channel, other):
    """Up to rounding, and the order of the codes."""
    np.testing.assert_allclose(channel @ channel.T, other @ other.T, atol=1e-6)


def assert_same(front, other):
    assert [point.settings for point in front] == [point.settings for point in other]
    for a, b in zip(front, other, strict=True):
        assert_same_channel(a.channel, b.channel)


def test_every_point_is_certified_and_in_the_order_given(front):
    frame = front.to_frame()
    assert list(frame.beta) == GRID["beta"] * 2
    assert list(frame.alpha) == [0] * 6 + [2] * 6
    assert (frame.status == "optimal").all()
    assert max(point.global_gap for point in front) <= 1e-6


def test_a_swept_budget_replaces_the_weight_and_follows_mrs_gerbers_lemma():
    rates = [0.05, 0.2, 0.5]
    front = pf.frontier(pf.Problem(binary_symmetric(), beta=0.3), max_leakage=rates)
    np.testing.assert_allclose(front.to_frame().utility, list(map(mrs_gerber, rates)), atol=1e-6)
    assert front.best(max_leakage=0.2).settings == {"max_leakage": 0.2}
    with pytest.raises(pf.InputError, match="No point"):
        front.best(max_leakage=0.01)


def test_the_pareto_set_drops_a_beaten_point(front):
    worse = replace(front[1], result=replace(front[1].result, utility=front[1].result.utility / 2))
    kept = replace(front, points=(*front.points, worse)).pareto()
    assert list(kept) == list(front)


@pytest.mark.parametrize(
    ("source", "critical"), [(binary_symmetric(), 0.64), (far_from_trivial(), np.log2(2.4) / 2)]
)
def test_the_beta_past_which_nothing_is_released(source, critical):
    front = pf.frontier(pf.Problem(source), beta=[0.1])
    assert front.critical_beta() == pytest.approx(critical, abs=0.002)


def test_the_critical_beta_follows_a_swept_budget():
    swept = pf.frontier(replace(PROBLEM, beta=0.01), max_unfairness=[0]).critical_beta()
    fixed = pf.frontier(replace(PROBLEM, max_unfairness=0), beta=0.01).critical_beta()
    assert swept == pytest.approx(fixed, rel=1e-6)
    assert swept < pf.frontier(PROBLEM, beta=0.01).critical_beta() - 0.002


def test_a_local_method_is_certified_unless_that_is_switched_off():
    options = {"beta": [0.02], "method": "newton"}
    assert pf.frontier(PROBLEM, **options)[0].result.status == "optimal"
    assert pf.frontier(PROBLEM, **options, certify=False)[0].global_gap is None


def test_two_workers_give_the_same_channels(front):
    assert_same(front, pf.frontier(PROBLEM, **GRID, n_jobs=2))


def test_a_dask_cluster_gives_the_same_channels(front):
    from distributed import Client

    alone = PROBLEM.solve("newton", restarts=3)
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(**cluster, dashboard_address=None) as client, joblib.parallel_config("dask"):
        assert_same(front, pf.frontier(PROBLEM, **GRID))
        assert_same_channel(alone.channel, PROBLEM.solve("newton", restarts=3).channel)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) >= 7


def raise_at(monkeypatch, error, **where):
    solve, solved = pf.Problem._solve, []

    def faulty(problem, *arguments, **options):
        if error and all(getattr(problem, name) == value for name, value in where.items()):
            raise error
        solved.append(problem)
        return solve(problem, *arguments, **options)

    monkeypatch.setattr(pf.Problem, "_solve", faulty)
    return solved


def test_a_failed_point_does_not_lose_the_others(monkeypatch):
    raise_at(monkeypatch, pf.SolverError("no luck"), beta=0.02)
    with pytest.warns(pf.PrivFairWarning, match="1 of 3 points failed"):
        front = pf.frontier(PROBLEM, beta=[0.01, 0.02, 0.04])
    assert list(front.to_frame().status) == ["optimal", "failed", "optimal"]
    assert front[1].error == "SolverError: no luck"


def test_an_interrupted_sweep_resumes_to_the_same_result(front, tmp_path, monkeypatch):
    path = tmp_path / "sweep.json"
    with monkeypatch.context() as patch:
        before = raise_at(patch, KeyboardInterrupt(), alpha=2, beta=0.04)
        partial = pf.frontier(PROBLEM, **GRID, checkpoint=path)
    assert partial.interrupted
    assert sum(point.result is not None for point in partial) == len(before) == 8

    after = raise_at(monkeypatch, None)
    assert_same(front, pf.frontier(PROBLEM, **GRID, checkpoint=path))
    assert len(after) == 4
    assert pf.verify(path).optimal

    finished = path.read_text()
    with pytest.raises(pf.InputError, match="other than this sweep"):
        pf.frontier(PROBLEM, **GRID, checkpoint=path, seed=1)
    assert path.read_text() == finished


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "nothing to sweep"),
        ({"beta": []}, "nothing to sweep"),
        ({"betta": [1]}, "Did you mean 'beta'"),
        ({"beta": [0.1, -1]}, "negative"),
        ({"beta": [1], "max_leakage": [1]}, "not both"),
        ({"max_leakage": [1], "method": "admm"}, "cannot honour"),
        ({"alpha": range(200), "beta": range(200)}, "past the limit"),
    ],
)
def test_bad_input_is_refused_before_the_sweep(options, cause):
    with pytest.raises(pf.InputError, match=cause):
        pf.frontier(PROBLEM, **options)


@pytest.mark.parametrize("flip", [0.45, 0.49])
def test_a_small_critical_beta_is_found_to_a_share_of_itself(flip):
    source = pf.Source([[[1 - flip, flip]], [[flip, 1 - flip]]])
    found = pf.frontier(pf.Problem(source), beta=1).critical_beta()
    assert found == pytest.approx((1 - 2 * flip) ** 2, rel=0.005)


def test_data_that_says_nothing_has_a_critical_beta_of_zero():
    assert pf.frontier(pf.Problem(pf.Source(np.ones((2, 2, 2)))), beta=1).critical_beta() == 0


def test_a_checkpoint_of_format_version_1_resumes(tmp_path, monkeypatch):
    path = tmp_path / "sweep.json"
    path.write_bytes((Path(__file__).parents[2] / "samples" / "checkpoint-v1.json").read_bytes())
    kept = pf.load(path)[0].channel
    solved = raise_at(monkeypatch, None)
    front = pf.frontier(pf.Problem(binary_symmetric()), beta=[0.3, 0.7], checkpoint=path)
    assert [problem.beta for problem in solved] == [0.7]
    assert_same_channel(front[0].channel, kept)
    assert pf.verify(path).optimal


def test_a_checkpoint_of_another_problem_is_refused(tmp_path):
    pf.frontier(PROBLEM, beta=0.3, checkpoint=tmp_path / "sweep.json")
    with pytest.raises(pf.InputError, match="other than this sweep"):
        pf.frontier(replace(PROBLEM, alpha=1), beta=0.3, checkpoint=tmp_path / "sweep.json")
