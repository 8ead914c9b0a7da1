import numpy as np
import pytest
from hypothesis import given
from known import (
    DIVERGENCES,
    SMOOTH,
    mutual_information,
    problems,
    random_channel,
    random_source,
)

import privfair_cvx as pf
from privfair_cvx._model.language.feasible import project, restore_feasibility
from privfair_cvx._model.language.instance import Instance

SOURCE, CHANNEL = random_source(3, 3, 5), random_channel(5, 4)


def test_the_terms_are_the_mutual_informations():
    p_szu = SOURCE.joint @ CHANNEL
    terms = pf.Problem(SOURCE, alpha=2, beta=0.3).evaluate(CHANNEL)
    assert terms.utility == pytest.approx(mutual_information(p_szu.sum(axis=1)))
    assert terms.unfairness == pytest.approx(mutual_information(p_szu.sum(axis=0)))
    assert terms.leakage == pytest.approx(mutual_information(SOURCE.p_y[:, None] * CHANNEL))
    assert terms.objective == pytest.approx(
        terms.utility - 0.3 * terms.leakage - 2 * terms.unfairness
    )


def test_equalized_odds_is_the_conditional_information():
    expected = sum(
        table.sum() * mutual_information(table / table.sum()) for table in SOURCE.joint @ CHANNEL
    )
    terms = pf.Problem(SOURCE, fairness="equalized_odds").evaluate(CHANNEL)
    assert terms.unfairness == pytest.approx(expected)


@pytest.mark.parametrize("fairness", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("privacy", DIVERGENCES)
def test_the_gradient_matches_finite_differences(privacy, fairness):
    problem = pf.Problem(SOURCE, alpha=2, beta=0.3, privacy=privacy, fairness=fairness)
    step = 1e-7 * (random_channel(5, 4, seed=1) - 0.25)
    rise = problem.evaluate(CHANNEL + step).objective - problem.evaluate(CHANNEL - step).objective
    gradient = SOURCE.p_y[:, None] * Instance.of(problem.program).gradient(CHANNEL)
    assert np.vdot(gradient, step) == pytest.approx(rise / 2, rel=1e-5)


@pytest.mark.parametrize("privacy", SMOOTH)
@pytest.mark.parametrize("axes", [("S",), ("Y",), ("Z", "S"), ("Z", {"S": 1}), (["S", "Z"],)])
def test_the_hessian_factor_matches_finite_differences(axes, privacy):
    term = pf.terms.information(*axes, divergence=privacy)._on(SOURCE, None)
    step = 1e-5 * (random_channel(5, 4, seed=1) - 0.25)
    bend = term.value(CHANNEL + step) - 2 * term.value(CHANNEL) + term.value(CHANNEL - step)
    images = np.einsum("juy,yu->ju", term.hessian_factor(CHANNEL), SOURCE.p_y[:, None] * step)
    assert (images**2).sum() == pytest.approx(bend, rel=2e-3)


@given(problems(SMOOTH))
def test_merging_two_codes_raises_no_term(problem):
    channel = random_channel(len(problem.source.p_y), 3)
    before = problem.evaluate(channel)
    after = problem.evaluate(np.column_stack([channel[:, 0], channel[:, 1:].sum(axis=1)]))
    for name in ("utility", "leakage", "unfairness"):
        assert getattr(after, name) <= getattr(before, name) + 1e-12


def test_projection_onto_the_floored_simplex():
    np.testing.assert_allclose(project(np.array([1.0, 0.6, -2.0]), 0.1), [0.65, 0.25, 0.1])


@pytest.mark.parametrize("cap", [0, 1e-3])
@pytest.mark.parametrize(
    "budget", ["max_leakage", "max_unfairness", "max_total_variation", "ldp_epsilon"]
)
def test_any_channel_can_be_made_feasible(budget, cap):
    problem = pf.Problem(SOURCE, floor=0.01, **{budget: cap})
    channel = restore_feasibility(
        Instance.of(problem.program), random_channel(5, 4, concentration=0.1)
    )
    term = problem.program.subject_to[0].term
    assert term._on(SOURCE, None).value(channel) <= cap + 1e-12
    assert channel.min() >= 0.01
    np.testing.assert_allclose(channel.sum(axis=1), 1, atol=1e-13, rtol=0)


@pytest.mark.parametrize("small", [1e-11, 1e-10, 1e-9])
def test_mending_a_dependence_through_a_rare_symbol_keeps_the_row_sums(small):
    source = pf.Source([[[0, 1e-13, 0.54], [0, 4e-14, 0.002]], [[0.29, 0, 0], [0.16, 0, 0]]])
    program = pf.Program(
        source, maximize="information(S)", subject_to="information(Z, given=S) <= 0"
    )
    second = np.array([1 - small, 1e-23, 2 * small])
    channel = restore_feasibility(Instance.of(program), np.column_stack([1 - second, second]))
    np.testing.assert_allclose(channel.sum(axis=1), 1, atol=1e-15, rtol=0)
