import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from known import (
    FAR_FROM_TRIVIAL_BEST,
    SLIDES_BEST,
    SMOOTH,
    binary_symmetric,
    far_from_trivial,
    problems,
    random_channel,
    random_source,
    slides,
)

import privfair_cvx as pf
from privfair_cvx._base.records.proofs import DataProcessing, Duals
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.local.stationarity import stationarity


def rivals(problem):
    """The objectives of a good channel, the two trivial ones, and many random ones."""
    n_symbols = len(problem.source.p_y)
    smooth = problem.privacy in SMOOTH
    good = problem.solve("newton" if smooth else pf.Joint(max_iterations=10)).channel
    random = [random_channel(n_symbols, 2 + k % 4, k, 0.3) for k in range(30)]
    channels = [good, np.eye(n_symbols), np.ones((n_symbols, 1)), *random]
    return [problem.evaluate(channel).objective for channel in channels]


@settings(max_examples=40)
@given(problems())
def test_no_channel_is_above_the_bound_even_from_a_poor_channels_multipliers(problem):
    instance, best = Instance.of(problem.program), max(rivals(problem))
    poor = random_channel(len(problem.source.p_y), 3)
    duals = Duals(instance.gradient(poor[instance.support]).max(axis=1), np.empty(0))
    for cells in (1, 200):
        state = DualBound(
            instance, Effort.of(pf.Global(max_cells=cells)), Proof(np.inf, DataProcessing())
        )
        state.tighten(duals, -np.inf, hurry=False)
        assert best <= state.proof.bound < np.inf
    assert problem.certify(poor, tolerance=1e-3, max_cells=300).upper_bound >= best


@pytest.mark.parametrize("privacy", ["hellinger", "js", "reverse_kl", "power:0.5"])
@pytest.mark.parametrize("beta", [2e-12, 1e-10, 1e-8])
def test_a_tiny_beta_does_not_round_past_the_pole_of_the_conjugate(privacy, beta):
    problem = pf.Problem(random_source(2, 2, 9), alpha=2, beta=beta, privacy=privacy)
    certificate = problem.solve().certificate
    assert certificate.upper_bound >= max(rivals(problem))
    assert certificate.optimal


def test_the_constant_channel_can_be_stationary_and_not_optimal():
    certificate = pf.Problem(far_from_trivial(), beta=0.61).certify(np.full((2, 2), 0.5))
    assert certificate.stationarity_gap < 1e-12
    assert not certificate.optimal
    assert certificate.global_gap == pytest.approx(FAR_FROM_TRIVIAL_BEST, abs=1e-6)
    assert "Not proved optimal" in certificate.message


def test_a_channel_from_outside_is_judged_as_it_is():
    problem = slides(n_codes=2, floor=0.01)
    certificate = problem.certify(np.eye(9))
    assert certificate.objective == problem.evaluate(np.eye(9)).objective
    assert certificate.upper_bound == pytest.approx(SLIDES_BEST, abs=1e-6)
    assert (certificate.problem.floor, certificate.problem.n_codes) == (0, None)


def test_a_poor_channel_of_a_convex_program_is_not_blamed_on_the_search():
    program = pf.Program(binary_symmetric(), maximize="accuracy(S)", subject_to="ldp() <= 1")
    certificate = program.certify(np.full((2, 2), 0.5))
    assert certificate.global_gap == pytest.approx(0.4 * np.tanh(0.5), abs=1e-6)
    assert certificate.message.endswith("and 0.6848469.")
    assert not certificate.limited


@pytest.mark.parametrize("weight", [1, -1])
def test_a_channel_with_an_infinite_term_has_a_certificate_that_saves(weight, tmp_path):
    goal = f"information(S) + {weight} * information(Y, divergence=reverse_kl)"
    certificate = pf.Program(binary_symmetric(), maximize=goal).certify(np.eye(2))
    assert (certificate.objective, certificate.stationarity_gap) == (weight * np.inf, np.inf)
    pf.save(tmp_path / "proof.json", certificate)
    found = pf.verify(tmp_path / "proof.json")
    assert (found.ok, found.optimal) == (True, False)


def test_a_channel_over_budget_is_never_certified():
    certificate = slides(max_leakage=0.1).certify(np.eye(9))
    assert (certificate.feasible, certificate.optimal) == (False, False)
    assert "breaks max_leakage" in certificate.message


@pytest.mark.parametrize("limit", [{"max_cells": 20}, {"time_limit": 1e-9}])
def test_a_limit_gives_a_looser_bound_that_says_so(limit):
    certificate = slides().certify(slides().solve("newton").channel, **limit)
    assert certificate.n_cells <= 20
    assert certificate.upper_bound > SLIDES_BEST + 1e-4
    assert certificate.limited
    assert "valid but loose" in certificate.message


def test_many_classes_give_a_valid_bound_that_says_it_is_loose():
    problem = pf.Problem(random_source(12, 2, 15), n_codes=4, alpha=1, beta=0.05)
    certificate = problem.certify(problem.solve("newton").channel, max_cells=500)
    assert certificate.upper_bound >= max(rivals(problem))
    assert certificate.limited


@pytest.mark.parametrize("privacy", ["kl", "tv", pf.FDivergence(lambda t: cp.huber(t - 1))])
@pytest.mark.parametrize("zeros", [False, True])
def test_the_stationarity_gap_bounds_the_gain_of_the_convex_subproblem(privacy, zeros):
    problem = slides(privacy=privacy, floor=0)
    channel = np.eye(3)[np.arange(9) // 3] if zeros else random_channel(9, 3)
    block = problem.blocks(channel).joint()
    block.solve(solver="CLARABEL")
    gain = block.solution.opt_val - problem.evaluate(channel).objective
    gap = stationarity(Instance.of(problem.program), channel).gap
    assert gap >= gain - 1e-7 > 1e-4
    if zeros or privacy != "kl":
        assert gap == pytest.approx(gain, abs=1e-6)
