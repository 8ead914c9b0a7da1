"""Large alphabets, quantisers, H(U) and worst cases, against answers found in other ways."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import entr

import privfair_cvx as pf
from privfair_cvx.terms import distortion, entropy, information, ldp, minimum


@pytest.fixture
def verified(tmp_path):
    def check(item):
        pf.save(tmp_path / "proof.json", item)
        found = pf.verify(tmp_path / "proof.json", rigorous=True)
        assert found.ok, found.message
        return found

    return check


def source_of(table):
    return pf.Source(table / np.sum(table), axes=["S", "Y"])


def noisy_levels(n_classes, n_symbols):
    distance = np.linspace(-1, 1, n_classes)[:, None] - np.linspace(-1.5, 1.5, n_symbols)
    return source_of(np.exp(-(distance**2) / 0.18))


def figures(p_su):
    """I(S;U) and H(U)."""
    h_u = entr(p_su.sum(axis=0)).sum()
    return entr(p_su.sum(axis=1)).sum() + h_u - entr(p_su).sum(), h_u


def partitions(p_sy, n_codes):
    for labels in itertools.product(range(n_codes), repeat=p_sy.shape[1] - 1):
        yield figures(p_sy @ np.eye(n_codes)[[0, *labels]])


def blahut_arimoto(p_sy, beta, steps=3_000):
    p_y, channel = p_sy.sum(axis=0), 0.9 * np.eye(p_sy.shape[1]) + 0.1 / p_sy.shape[1]
    for _ in range(steps):
        p_u = p_y @ channel + 1e-300
        logits = np.log(p_u) + (p_sy / p_y).T @ np.log(p_sy @ channel / p_u + 1e-300) / beta
        channel = np.exp(logits - logits.max(axis=1, keepdims=True))
        channel /= channel.sum(axis=1, keepdims=True)
    return figures(p_sy @ channel)[0] - beta * figures(p_y[:, None] * channel)[0]


@pytest.mark.parametrize(("n_classes", "tolerance"), [(8, 1e-6), (40, 1e-2)])
def test_many_classes_are_solved_as_well_as_by_blahut_arimoto(verified, n_classes, tolerance):
    source = noisy_levels(n_classes, 24)
    program = pf.Program(source, maximize="I(S;U) - 0.2 * I(Y;U)")
    result, known = program.solve(pf.Global(tolerance=tolerance)), blahut_arimoto(source.joint, 0.2)
    assert result.status == "optimal"
    assert result.objective >= known - min(tolerance, 1e-4)
    assert verified(result).upper_bound >= known


@pytest.mark.parametrize("rate", [0.05, 5.0])
def test_no_bound_is_worse_than_data_processing(verified, rate):
    source = source_of(np.random.default_rng(0).random((150, 12)) ** 4)
    program = pf.Program(source, maximize="I(S;U)", subject_to=information("Y") <= rate)
    result = program.solve(pf.Global(max_cells=1))
    assert verified(result).upper_bound <= min(rate, figures(source.joint)[0]) + 1e-9


def test_a_curve_holds_where_its_points_are_bounded_by_data_processing(verified):
    limit = information("Y") <= 0.1
    program = pf.Program(pf.Source([1, 1], axes=["Y"]), maximize="I(Y;U)", subject_to=limit)
    curve = program.frontier(limit, between=(0.1, 1.0), tolerance=1e-3)
    for rate in np.linspace(0.1, 1.0, 19):
        lower, upper = curve.bounds(rate)
        assert lower - 1e-9 <= min(rate, math.log(2)) <= upper
    assert verified(curve).curve_gap <= 1e-3


def test_a_large_rate_distortion_problem_meets_its_closed_form(verified):
    size, error = 120, 0.2
    uniform, hamming = pf.Source([1] * size, axes=["Y"]), distortion(1 - np.eye(size))
    result = pf.Program(uniform, minimize=information("Y"), subject_to=hamming <= error).solve()
    rate = math.log(size) - entr([error, 1 - error]).sum() - error * math.log(size - 1)
    assert result.objective == pytest.approx(rate, abs=1e-6)
    assert verified(result).optimal


def test_a_quantiser_is_the_best_partition(verified):
    source = source_of(np.random.default_rng(1).random((3, 8)) ** 3)
    result = pf.Program(source, maximize="I(S;U)", n_codes=3).solve()
    assert result.objective == pytest.approx(max(partitions(source.joint, 3))[0], abs=1e-6)
    assert verified(result).optimal


@pytest.mark.parametrize("price", [0.05, 0.2])
def test_the_deterministic_bottleneck_is_the_best_partition(verified, price):
    source = noisy_levels(3, 6)
    result = pf.Program(source, maximize=information("S") - price * entropy("U")).solve()
    best = max(gain - price * cost for gain, cost in partitions(source.joint, 6))
    assert result.objective == pytest.approx(best, abs=1e-6)
    assert verified(result).optimal


@pytest.mark.filterwarnings("ignore:The curve's bounds hold")
def test_a_curve_under_a_limit_on_entropy_is_steps(verified):
    source, limit = noisy_levels(3, 6), entropy("U") <= 0.5
    program = pf.Program(source, maximize="I(S;U)", subject_to=limit)
    curve = program.frontier(limit, between=(0.3, 1.3), tolerance=0.02, max_points=6)
    every = list(partitions(source.joint, 4))
    for most in np.linspace(0.3, 1.3, 11):
        assert figures(source.joint @ curve.channel(most))[1] <= most + 1e-9
        assert curve.bounds(most)[1] >= max(gain for gain, cost in every if cost <= most)
    assert verified(curve).curve_gap > 0


def test_local_privacy_on_many_symbols_is_the_best_binary_mechanism(verified):
    """At a small ε the best mechanism splits the symbols in half, and randomises which it names."""
    uniform, flip = pf.Source([1] * 12, axes=["Y"]), 1 / (1 + math.exp(0.2))
    result = pf.Program(uniform, maximize=information("Y"), subject_to=ldp() <= 0.2).solve()
    assert result.objective == pytest.approx(math.log(2) - entr([flip, 1 - flip]).sum(), abs=1e-8)
    assert verified(result).optimal


def test_the_worst_of_two_groups_is_served_as_the_noisier_one_alone(verified):
    table = np.array([[[9, 1], [7, 3]], [[1, 9], [3, 7]]])
    groups = [information("S", given={"Z": z}) for z in (0, 1)]
    result = pf.Program(pf.Source(table), maximize=minimum(*groups)).solve()
    assert result.objective == pytest.approx(math.log(2) - entr([0.3, 0.7]).sum(), abs=1e-6)
    assert verified(result).optimal


def test_a_worst_case_under_a_limit_on_the_rate_meets_a_grid_of_posteriors(verified):
    source = pf.Source([[[80, 1], [14, 4]], [[5, 14], [2, 80]]])
    groups = [information("S", given={"Z": z}) for z in (0, 1)]
    result = pf.Program(source, maximize=minimum(*groups), subject_to="I(Y;U) <= 0.2").solve()
    assert result.objective == pytest.approx(0.073963929, abs=1e-6)
    assert verified(result).optimal


def test_a_large_preset_without_proofs_is_as_good_as_blahut_arimoto():
    source = noisy_levels(60, 60)
    front = pf.frontier(pf.Problem(pf.Source(source.joint[:, None])), beta=[0.1], certify=False)
    assert front[0].result.objective >= blahut_arimoto(source.joint, 0.1) - 2e-6
    assert front[0].result.status == "converged"
