import numpy as np
import pytest
from hypothesis import given
from known import SMOOTH, problems, random_source, slides

import privfair_cvx as pf
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local.newton_system import Curvature, newton_step
from privfair_cvx._solve.local.stationarity import stationarity


def gap(problem, channel):
    instance = Instance.of(problem.program)
    return stationarity(instance, channel[instance.support]).gap


def test_the_structured_step_solves_the_dense_system():
    rng = np.random.default_rng(0)
    p, diagonal = rng.dirichlet(np.ones(6)), rng.uniform(2, 3, (6, 3))
    features, signs = 0.4 * rng.normal(size=(3, 3, 6)), np.array([-1, 1, -1])
    dense, residual = rng.normal(size=(2, 6, 3))
    hessian = np.diag((p[:, None] * diagonal).ravel())
    hessian += np.outer(*[(p[:, None] * dense).ravel()] * 2)
    for j, u in np.ndindex(3, 3):
        vector = np.outer(p * features[j, u], np.eye(3)[u]).ravel()
        hessian += signs[j] * np.outer(vector, vector)
    sums = np.kron(np.eye(6), np.ones(3))
    expected = np.linalg.solve(
        np.block([[hessian, sums.T], [sums, np.zeros((6, 6))]]),
        np.concatenate([(p[:, None] * residual).ravel(), np.zeros(6)]),
    )
    curvature = Curvature(diagonal, features, signs, 1, [dense])
    step, _ = newton_step(p, curvature, residual, np.zeros((3, 3)), damping=0.0)
    np.testing.assert_allclose(step.ravel(), expected[:18], atol=1e-12)


@given(problems(SMOOTH))
def test_converged_means_stationary(problem):
    result = problem.solve("newton")
    assert result.status == "converged"
    assert gap(problem, result.channel) <= 1e-8


def test_a_warm_start_is_kept():
    cold = slides().solve("newton")
    warm = slides().solve("newton", start=cold.channel)
    assert len(warm.history) < len(cold.history) / 2
    assert warm.objective == pytest.approx(cold.objective, abs=1e-9)


def test_many_symbols_reach_stationarity():
    problem = pf.Problem(random_source(2, 2, 6000), n_codes=4, alpha=2, beta=0.05)
    result = problem.solve("newton")
    assert not result.collapsed
    assert gap(problem, result.channel) <= 1e-8


def test_the_bottleneck_with_many_codes_ends_stationary_and_near_the_optimum():
    problem = pf.Problem(random_source(3, 1, 40), n_codes=80, beta=0.03)
    result = problem.solve("newton")
    assert result.channel.shape == (40, 80)
    assert gap(problem, result.channel) <= 1e-8
    assert result.objective == pytest.approx(problem.solve("global").objective, abs=1e-4)
