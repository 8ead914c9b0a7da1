"""What holds of every method."""

import numpy as np
import pytest
from known import SLIDES_BEST, SLIDES_OPTIMA, binary_symmetric, random_channel, slides

import privfair_cvx as pf
from privfair_cvx._solve.local.run import Run

METHODS = ["admm", "joint", "gradient", "newton", "global"]


@pytest.mark.parametrize("method", METHODS)
def test_finds_the_optimum_of_mrs_gerbers_lemma(method):
    problem = pf.Problem(binary_symmetric(), n_codes=2, alpha=3, beta=0.3)
    result = problem.solve(method, start=[[0.7, 0.3], [0.4, 0.6]])
    assert result.objective == pytest.approx(0.1610055107, abs=2e-6)
    assert result.method == method
    assert result.status == ("optimal" if method == "global" else "converged")
    assert not result.collapsed
    assert result.objective == pytest.approx(problem.evaluate(result.channel).objective, abs=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_impossible_symbols_classes_and_groups_change_nothing(method):
    padded = np.zeros((3, 3, 4))
    padded[np.ix_([0, 2], [1, 2], [1, 3])] = binary_symmetric().joint
    results = [
        pf.Problem(source, n_codes=2, alpha=1, beta=0.3, floor=1e-3).solve(method)
        for source in (binary_symmetric(), pf.Source(padded))
    ]
    np.testing.assert_allclose(results[1].channel[[1, 3]], results[0].channel, atol=1e-9)
    np.testing.assert_allclose(results[1].channel.sum(axis=1), 1, atol=1e-12, rtol=0)
    assert results[1].channel.min() >= 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_with_no_penalty_all_that_y_knows_is_kept(method):
    problem = pf.Problem(binary_symmetric(), n_codes=2, alpha=0, beta=0)
    result = problem.solve(method, start=[[0.7, 0.3], [0.4, 0.6]])
    assert result.utility == pytest.approx(
        np.log(2) + 0.9 * np.log(0.9) + 0.1 * np.log(0.1), abs=1e-5
    )


@pytest.mark.parametrize("method", ["admm", "joint", "newton", "global"])
def test_beta_7_reports_a_collapse(method):
    result = slides(n_codes=4, beta=7).solve(method)
    assert result.collapsed
    assert result.status in ("converged", "optimal")
    assert "Lower beta" in result.message


@pytest.mark.parametrize("method", METHODS)
def test_equalized_odds_lets_a_correlated_label_through(method):
    """With Y = S, U may copy Y although S and Z agree 80% of the time."""
    joint = np.einsum("sz,sy->szy", [[0.4, 0.1], [0.1, 0.4]], np.eye(2))
    problem = pf.Problem(pf.Source(joint), n_codes=2, alpha=9, beta=0.1, fairness="equalized_odds")
    result = problem.solve(method, start=[[0.7, 0.3], [0.4, 0.6]])
    assert result.objective == pytest.approx(0.9 * np.log(2), abs=1e-5)


@pytest.mark.parametrize("restarts", [1, 3])
@pytest.mark.parametrize("method", METHODS)
def test_an_interrupt_keeps_the_best_channel_so_far(method, restarts, monkeypatch):
    step, seen = Run.step, []

    def interrupted(run, channel, terms):
        step(run, channel, terms)
        seen.append(terms.objective)
        if len(seen) == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "step", interrupted)
        result = slides(n_codes=12).solve(method, restarts=restarts)
    assert result.status == "interrupted"
    assert result.objective >= max(seen[:4]) - 1e-6


@pytest.mark.parametrize("settings", [pf.ADMM, pf.Joint, pf.Gradient, pf.Newton])
def test_running_out_of_iterations_is_not_convergence(settings):
    start = 0.8 * slides().solve("newton").channel + 0.2 * random_channel(9, 11)
    result = slides().solve(settings(max_iterations=2), start=start)
    assert result.status == "iteration_limit"
    assert len(result.history) <= 3
    assert "max_iterations" in result.message


def test_joint_never_accepts_a_loss_and_agrees_with_newton():
    result = slides(n_codes=11).solve("joint")
    assert (np.diff([step.objective for step in result.history]) >= 0).all()
    assert result.objective == pytest.approx(SLIDES_BEST, abs=1e-6)


@pytest.mark.parametrize("privacy", ["reverse_kl", "js", "hellinger", "neyman", "power:1.5"])
def test_the_cvxpy_methods_cannot_improve_on_newton_nor_leave_it(privacy):
    problem = slides(n_codes=3, beta=0.05, privacy=privacy, fairness="equalized_odds")
    best = problem.solve("newton")
    for method in ("joint", pf.ADMM(max_iterations=4)):
        again = problem.solve(method, start=best.channel)
        assert again.objective == pytest.approx(best.objective, abs=1e-4)
        assert again.objective <= best.objective + 1e-7


def test_the_frozen_step_fails_at_alpha_20_and_says_why():
    result = slides(n_codes=11, alpha=20).solve(pf.ADMM(fairness_step="frozen", max_iterations=15))
    assert result.objective < -0.1
    assert result.status in ("worse_than_constant", "oscillating")
    assert "fairness_step='exact'" in result.message


def test_the_exact_step_succeeds_at_alpha_20():
    result = slides(n_codes=11, alpha=20).solve("admm")
    assert result.status == "converged"
    assert result.objective == pytest.approx(0.0056761016, rel=0.02)


def test_a_step_too_long_is_reported_as_oscillation():
    result = slides(n_codes=4).solve(pf.Gradient(step=100, max_iterations=100))
    assert result.status == "oscillating"
    assert "smaller step" in result.message


def test_restarts_are_seeded_and_do_not_depend_on_the_workers():
    problem = slides(n_codes=4, privacy="le_cam")
    alone, shared = (problem.solve("newton", restarts=4, seed=3, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(alone.channel, shared.channel)
    assert alone.objective >= problem.solve("newton", seed=3).objective - 1e-12


def test_progress_shows_only_on_request_or_on_a_terminal(capsys):
    slides().solve("newton")
    assert capsys.readouterr() == ("", "")
    slides().solve("newton", progress=True)
    assert "newton" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("method", ["admm", "joint"])
@pytest.mark.parametrize(("privacy", "alpha", "beta", "best"), SLIDES_OPTIMA)
def test_the_best_of_five_seeds_is_near_the_optimum(method, privacy, alpha, beta, best):
    problem = slides(n_codes=11, privacy=privacy, alpha=alpha, beta=beta)
    for seed in range(5):
        result = problem.solve(method, seed=seed)
        assert result.objective <= best + 5e-8
        assert max(block.gap for block in result.blocks) < 1e-6
        if result.objective >= best - max(0.02 * best, 1e-5):
            return
    pytest.fail("no seed came near the optimum")
