"""Algorithm 1 against the slides' text, written out here with closed forms and SciPy alone."""

from dataclasses import replace

import numpy as np
import pytest
from known import random_channel, slides
from scipy.optimize import brentq
from scipy.special import wrightomega

import privfair_cvx as pf

PRINTED = pf.ADMM(
    stopping="slides", fairness_step="frozen", balance_rho=False, max_inner_iterations=100
)
SOURCE = pf.Source([[[16, 5, 1], [8, 6, 1]], [[1, 4, 6], [2, 3, 12]]])
START = np.array([[0.7, 0.3], [0.6, 0.4], [0.4, 0.6]])
ALPHA, BETA = 0.5, 0.2


def summing_to_one(entries):
    """A block's entries at the multiplier of its sum that makes them a distribution."""
    return entries(brentq(lambda nu: entries(nu).sum() - 1, -50, 50, xtol=1e-14))


def best_row(reward, p, target, m, rho):
    """Equation (6) under KL with Λ = 0, where δ = target − p·x. Each entry solves a + log a = b."""
    scale = rho * p / BETA
    level = (reward / p + rho * target) / BETA + np.log(m * scale)
    return summing_to_one(lambda nu: wrightomega(level - nu) / scale)


def algorithm_1(rho, eta, eta_p):
    """Lines 1 to 14. Under KL, (7) gives the true marginal, and so (8) leaves Λ at zero."""
    p_y, p_sy, p_zy = SOURCE.p_y, SOURCE.joint.sum(axis=1), SOURCE.joint.sum(axis=0)
    channel, m, steps, duals = START.copy(), p_y @ START, 0, []
    while True:
        p_s_given_u, p_z_given_u = p_sy @ channel / m, p_zy @ channel / m
        rewards = p_sy.T @ np.log(p_s_given_u) - ALPHA * p_zy.T @ np.log(p_z_given_u)
        shift = np.inf
        while shift > eta_p:
            before = channel.copy()
            for y, p in enumerate(p_y):
                channel[y] = best_row(rewards[y], p, m - p_y @ channel + p * channel[y], m, rho)
            shift, m = np.abs(p_y @ channel - m).sum(), p_y @ channel
            duals.append(rho * (shift + p_y @ np.abs(channel - before).sum(axis=1)))
        steps += 1
        if np.linalg.norm(p_sy @ channel / m - p_s_given_u) <= eta:
            return channel, steps, duals


@pytest.mark.parametrize(("rho", "eta", "eta_p"), [(0.1, 0.01, 0.01), (0.5, 0.003, 0.02)])
def test_the_slides_rules_take_the_slides_steps(rho, eta, eta_p):
    channel, steps, duals = algorithm_1(rho, eta, eta_p)
    assert 1 < steps < len(duals)
    problem = pf.Problem(SOURCE, alpha=ALPHA, beta=BETA)
    result = problem.solve(replace(PRINTED, rho=rho, eta=eta, eta_p=eta_p), start=START)
    assert (len(result.history) - 1, len(result.residuals)) == (steps, len(duals))
    np.testing.assert_allclose(result.channel, channel, atol=1e-3)
    np.testing.assert_allclose(
        result.residuals, np.column_stack([np.zeros(len(duals)), duals]), atol=5e-4
    )


def test_line_6_stops_at_a_kink_where_the_residuals_go_on():
    problem, start = slides(alpha=0, privacy="tv"), random_channel(9, 4)
    printed = replace(PRINTED, rho=0.01, eta_p=1e-3, max_iterations=1, max_inner_iterations=8)
    stuck = problem.solve(printed, start=start)
    assert len(stuck.residuals) < 8
    assert stuck.residuals[-1][0] > 0.1
    watched = problem.solve(replace(printed, stopping="residuals", inexact=False), start=start)
    assert len(watched.residuals) == 8


def test_the_multiplier_closes_the_disagreement_under_chi2():
    problem = pf.Problem(SOURCE, beta=0.05, privacy="chi2")
    settings = replace(PRINTED, stopping="residuals", inexact=False, eta_p=1e-4, max_iterations=1)
    primal, _ = np.transpose(problem.solve(settings, start=START).residuals)
    assert primal.max() > 1e-3
    assert primal[-1] <= 1e-4


def test_only_admm_has_residuals_and_a_file_keeps_them(tmp_path):
    problem = pf.Problem(SOURCE, alpha=ALPHA, beta=BETA, n_codes=2)
    assert problem.solve("newton").residuals == ()
    result = problem.solve(
        pf.ADMM(max_iterations=2, max_inner_iterations=3, eta_p=1e-12, inexact=False)
    )
    assert np.shape(result.residuals) == (6, 2)
    pf.save(tmp_path / "result.json", result)
    assert pf.load(tmp_path / "result.json").residuals == result.residuals


@pytest.mark.slow
def test_it_settles_where_the_optimum_sits_on_kinks():
    problem = slides(alpha=1, beta=0.3, privacy="tv", n_codes=4)
    result = problem.solve("admm")
    assert result.status == "converged"
    assert result.objective > 0.01
    assert problem.solve("joint", start=result.channel).objective < result.objective + 1e-4


def test_a_kink_alone_does_not_end_a_run():
    problem = pf.Problem(SOURCE, beta=0.05, privacy="tv", n_codes=2)
    result = problem.solve("admm", start=START)
    assert result.status == "converged"
    assert result.objective == pytest.approx(
        problem.solve("joint", start=START).objective, abs=1e-5
    )


def test_a_misspelt_rule_is_refused():
    with pytest.raises(pf.InputError, match="Did you mean 'slides'"):
        pf.ADMM(stopping="slide")


def test_matusitas_f_has_exact_blocks():
    """It breaks the DCP rules, but each side of its absolute value has a conic form."""
    problem = pf.Problem(SOURCE, beta=0.5, privacy="abs(1 - t**(1/3))**3", n_codes=2)
    result = problem.solve("admm", start=START)
    assert (result.status, result.fallbacks) == ("converged", {})
    assert all(block.ok for block in result.blocks)
    assert result.objective == pytest.approx(problem.solve().objective, abs=1e-4)
