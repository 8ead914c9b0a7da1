"""Optima on a fixed number of codes, against brute force and published values."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import rel_entr

import privfair_cvx as pf
from privfair_cvx._solve import solving
from privfair_cvx._solve.fixed_codes import method, search, tree
from privfair_cvx.terms import accuracy, convex, distortion, information, ldp, total_variation

# Counts [s, z, y]. Each symbol has a posterior of its own, so that every further code helps.
COUNTS = np.array([[[9, 1, 4, 0, 7], [8, 3, 1, 1, 2]], [[1, 2, 6, 5, 1], [0, 7, 2, 9, 3]]])
SOURCE, P_SY = pf.Source(COUNTS), COUNTS.sum(axis=1) / COUNTS.sum()
UTILITY = information("S")


def mutual_information(p_ku):
    return rel_entr(p_ku, np.outer(p_ku.sum(axis=1), p_ku.sum(axis=0))).sum()


def best_vertex(score, n_symbols, n_codes, floor=0.0):
    """A convex function of the channel is greatest where each row is a vertex of its simplex."""
    rows = floor + (1 - n_codes * floor) * np.eye(n_codes)
    choices = itertools.product(range(n_codes), repeat=n_symbols)
    return max(score(rows[list(choice)]) for choice in choices)


def most_information(n_codes, floor=0.0, p_sy=P_SY):
    return best_vertex(lambda w: mutual_information(p_sy @ w), p_sy.shape[1], n_codes, floor)


@pytest.fixture
def verified(tmp_path):
    def verified(result, **options):
        pf.save(tmp_path / "proof.json", result)
        return pf.verify(tmp_path / "proof.json", **options)

    return verified


@pytest.fixture(autouse=True)
def without_counting(monkeypatch):
    """Counting the codes would close most of these gaps before the tree was tried."""
    counting = method.search_sets

    def search_only(best, state, rng):
        proof = state.proof
        counting(best, state, rng)
        state.proof, state.stalled = proof, True

    monkeypatch.setattr(method, "search_sets", search_only)


@pytest.fixture
def proved(verified):
    """Solve, and require a closed gap that only branching over the codes could give."""

    def proved(program, optimum=None):
        result = program.solve()
        assert result.status == "optimal"
        assert result.certificate._proof.argument == "fixed_codes"
        assert verified(result).optimal
        if optimum is not None:
            bounds = result.certificate.lower_bound, result.certificate.upper_bound
            assert bounds[0] - 1e-8 <= optimum <= bounds[1] + 1e-8
        return result

    return proved


@pytest.mark.parametrize("n_codes", [1, 2, 3])
def test_the_best_quantiser_is_found_and_proved(proved, n_codes):
    proved(pf.Program(SOURCE, maximize=UTILITY, n_codes=n_codes), most_information(n_codes))


def test_a_case_from_a_separate_branch_and_bound(proved):
    roots = [
        [[3, 6, 3, 6, 2, 1, 6, 7, 0, 0, 5, 2], [4, 1, 6, 3, 7, 6, 5, 1, 6, 0, 4, 3]],
        [[7, 1, 7, 0, 4, 4, 7, 2, 7, 5, 7, 1], [6, 7, 0, 2, 5, 0, 4, 5, 6, 7, 3, 3]],
    ]
    table = np.array(roots) ** 3 + 1
    result = proved(pf.Problem(pf.Source(table), alpha=1, beta=0.02, n_codes=2))
    assert result.objective == pytest.approx(0.061986219, abs=2e-6)


def test_a_floor_may_be_best_met_with_fewer_codes(proved):
    by_codes = [most_information(n, floor=0.15) for n in (2, 3)]
    assert by_codes[0] > by_codes[1]
    proved(pf.Program(SOURCE, maximize=UTILITY, n_codes=3, floor=0.15), by_codes[0])


def test_a_floor_alone_limits_the_codes(proved):
    optimum = max(most_information(n, floor=0.3) for n in (2, 3))
    proved(pf.Program(SOURCE, maximize=UTILITY, floor=0.3), optimum)


def test_named_codes_beside_a_rewarded_information(proved):
    costs = np.array([[0.3, 0], [0, 0.2], [0.1, 0], [0.4, 0], [0, 0.1]])

    def score(w):
        return mutual_information(P_SY @ w) - P_SY.sum(axis=0) @ (costs * w).sum(axis=1)

    program = pf.Program(SOURCE, maximize=UTILITY - distortion(costs), n_codes=2)
    proved(program, best_vertex(score, 5, 2))


def test_a_conditional_information_and_an_accuracy_together(proved):
    joint = COUNTS / COUNTS.sum()

    def score(w):
        within = sum(p.sum() * mutual_information(p @ w / p.sum()) for p in joint.swapaxes(0, 1))
        return within + 0.5 * (joint.sum(axis=0) @ w).max(axis=0).sum()

    objective = information("S", given="Z") + 0.5 * accuracy("Z")
    proved(pf.Program(SOURCE, maximize=objective, n_codes=2), best_vertex(score, 5, 2))


def test_fewer_codes_than_actions(proved):
    p_sy = np.random.default_rng(0).dirichlet(np.full(20, 0.3)).reshape(4, 5)
    program = pf.Program(pf.Source(p_sy, axes=["S", "Y"]), maximize=accuracy("S"), n_codes=2)
    proved(program, best_vertex(lambda w: (p_sy @ w).max(axis=0).sum(), 5, 2))


@pytest.mark.parametrize("name", ["auto", "joint"])
def test_named_codes_that_tie_stand_for_the_actions_in_order(name):
    balanced = convex(lambda w: cp.sum_squares(P_SY.sum(axis=0) @ w - 0.5))
    result = pf.Program(SOURCE, maximize=accuracy("S") - balanced, n_codes=2).solve(name)
    assert result.status == "optimal"
    assert (P_SY @ result.channel).argmax(axis=0).tolist() == [0, 1]


@pytest.mark.parametrize(
    "constraint",
    [
        information("Z") <= 0,
        information("Z") <= 0.002,
        total_variation("Z") <= 0.05,
        ldp("Z") <= 0.1,
    ],
    ids=str,
)
def test_no_local_solve_beats_a_proof_under_a_constraint(proved, constraint):
    program = pf.Program(SOURCE, maximize=UTILITY, subject_to=constraint, n_codes=2)
    local = program.solve(pf.Joint(max_iterations=5), seed=1)
    assert local.objective <= proved(program).certificate.upper_bound


def test_a_floor_on_a_reward(proved):
    """Of the channels that keep nearly all that two codes can, the best leaks nearly as much."""
    floor = information("S") >= most_information(2) - 1e-3
    result = proved(pf.Program(SOURCE, minimize=information("Y"), subject_to=floor, n_codes=2))
    assert mutual_information(P_SY @ result.channel) == pytest.approx(floor.limit, abs=1e-5)


def test_a_floor_that_needs_more_codes_is_proved_infeasible(verified):
    floor = information("S") >= most_information(2) + 0.01
    assert floor.limit < most_information(3)
    program = pf.Program(SOURCE, minimize=information("Y"), subject_to=floor, n_codes=2)
    result = program.solve()
    assert result.status == "infeasible"
    assert "at most 2 codes" in result.message
    assert 0.004 < -result.certificate._proof.bound <= 0.01
    assert verified(result).infeasible
    assert verified(program.certify(np.full((5, 2), 0.5))).infeasible


def best_on_a_grid(score, n_symbols, steps):
    """The best two-code channel whose entries are multiples of 1/steps."""
    rows = itertools.product(np.linspace(0, 1, steps + 1), repeat=n_symbols)
    return max(score(np.column_stack([row, 1 - np.array(row)])) for row in rows)


@pytest.mark.parametrize("reward", [UTILITY, accuracy("S")], ids=str)
def test_a_floor_on_one_reward_while_another_is_maximised(verified, reward):
    counts = np.array([[[58, 16, 26, 32], [39, 27, 9, 55]], [[41, 3, 49, 44], [11, 37, 30, 2]]])
    p_sy, p_zy = (counts.sum(axis=axis) / counts.sum() for axis in (1, 0))

    def score(w):
        earned = mutual_information(p_sy @ w) if reward is UTILITY else (p_sy @ w).max(0).sum()
        return earned if mutual_information(p_zy @ w) >= 0.043 else -np.inf

    floor = information("Z") >= 0.043
    result = pf.Program(pf.Source(counts), maximize=reward, subject_to=floor, n_codes=2).solve()
    assert result.status == "optimal"
    assert score(result.channel) >= best_on_a_grid(score, 4, 5) - 1e-6
    assert verified(result).optimal


@pytest.mark.parametrize(
    ("penalty", "plainly"),
    [
        (
            lambda w: cp.quad_form(w[:, 0] - 0.3, np.eye(5) + 0.1),
            lambda x: x @ x + x.sum() ** 2 / 10,
        ),
        (lambda w: cp.sum(cp.logistic(w[:, 0] - 0.3)), lambda x: np.logaddexp(0, x).sum()),
    ],
    ids=["quadratic", "logistic"],
)
def test_a_function_outside_the_listed_atoms_keeps_its_whole_objective(penalty, plainly):
    def score(w):
        return mutual_information(P_SY @ w) - 0.1 * plainly(w[:, 0] - 0.3)

    result = pf.Program(SOURCE, maximize=UTILITY - 0.1 * convex(penalty), n_codes=2).solve()
    assert result.status == "optimal"
    assert result.objective == pytest.approx(score(result.channel), abs=1e-9)
    assert result.objective >= best_on_a_grid(score, 5, 4) - 1e-6


def test_certify_gives_a_poor_channel_its_true_distance(verified):
    certificate = pf.Program(SOURCE, maximize=UTILITY, n_codes=2).certify(np.full((5, 2), 0.5))
    assert certificate.global_gap == pytest.approx(most_information(2), abs=1e-6)
    assert (certificate.channel == 0.5).all()
    assert verified(certificate).ok


@settings(max_examples=6)
@given(seed=st.integers(0, 10_000), max_cells=st.integers(8, 60))
def test_a_tree_that_is_cut_short_still_bounds_the_optimum(seed, max_cells):
    p_sy = np.random.default_rng(seed).dirichlet(np.full(12, 0.5)).reshape(3, 4)
    program = pf.Program(pf.Source(p_sy, axes=["S", "Y"]), maximize=UTILITY, n_codes=2)
    certificate = program.certify(np.eye(2)[[0, 0, 1, 1]], max_cells=max_cells)
    assert certificate.upper_bound >= most_information(2, p_sy=p_sy)
    assert certificate.n_cells <= max_cells


def test_ctrl_c_leaves_the_best_channel_and_a_tighter_bound(monkeypatch, verified):
    bound = tree.Tree.bound

    def interrupted(self, node):
        if self.n_nodes == 12:  # This is between the two halves of a split.
            raise KeyboardInterrupt
        bound(self, node)

    monkeypatch.setattr(tree.Tree, "bound", interrupted)
    result = pf.Program(SOURCE, maximize=UTILITY, n_codes=2).solve()
    assert result.status == "interrupted"
    assert result.objective == pytest.approx(most_information(2), abs=1e-6)
    assert result.objective + 1e-6 < result.certificate.upper_bound < most_information(5) - 1e-3
    assert verified(result).ok


def test_auto_says_what_global_would_cost(monkeypatch):
    monkeypatch.setattr(solving, "USUAL_WORK", 6e5)
    monkeypatch.setattr(search, "_FIRST_LOOK", 5e4)
    program = pf.Program(SOURCE, maximize=UTILITY - 0.01 * information("Y"), n_codes=3)
    result = program.solve()
    assert result.status == "converged"
    assert "seconds, or more. For that, solve with method='global'" in result.message
    assert program.solve("global").status == "optimal"


def test_a_hopeless_tree_is_not_begun(monkeypatch):
    monkeypatch.setattr(tree.Tree, "bound", lambda *_: pytest.fail("It began."))
    source = pf.Source(np.eye(7) + 0.1, axes=["S", "Y"])
    result = pf.Program(source, maximize=UTILITY, n_codes=5).solve()
    assert "out of reach" in result.message


def test_a_fit_does_not_branch(monkeypatch):
    monkeypatch.setattr(tree.Tree, "bound", lambda *_: pytest.fail("It branched."))
    s, z, y = np.repeat(np.indices(COUNTS.shape).reshape(3, -1), 10 * COUNTS.ravel(), axis=1)
    encoder = pf.PrivFairEncoder(beta=0.01, n_codes=2)
    encoder.fit(y[:, None].astype(str), s, sensitive_features=z)
    assert encoder.result_.certificate.global_gap > 1e-4


def test_progress_is_shown(capsys):
    pf.Program(SOURCE, maximize=UTILITY, n_codes=2).solve(progress=True)
    assert "branching on 2 codes" in capsys.readouterr().err
