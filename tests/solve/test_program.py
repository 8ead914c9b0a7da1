"""Programs of composed terms, against closed forms and the reference cases."""

import itertools
import json
import os
import pickle
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from known import (
    binary_entropy,
    binary_symmetric,
    mrs_gerber,
    random_channel,
    random_source,
    slides,
)
from scipy.optimize import linprog

import privfair_cvx as pf
from privfair_cvx._model.language.text import read_objective
from privfair_cvx.terms import (
    accuracy,
    convex,
    distortion,
    information,
    ldp,
    maximal_leakage,
    sibson,
    total_variation,
)

UNIFORM, HAMMING = pf.Source(np.ones(4), axes=["Y"]), 1 - np.eye(4)
FOUR_AXES = pf.Source(
    np.random.default_rng(3).exponential(size=(2, 2, 2, 6)), axes=["S", "race", "sex", "Y"]
)


def reference_cases():
    if not os.environ.get("PRIVFAIR_CASES"):
        pytest.skip("needs the reference programs from outside the repository: set PRIVFAIR_CASES")
    return json.loads((Path(os.environ["PRIVFAIR_CASES"]) / "programs.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("group", ["terms", "classes", "funnel", "edges"])
def test_every_reference_program_is_proved(group, tmp_path):
    from trials import program_of

    known = reference_cases()
    cases = [case for case in known["cases"] if case["group"] == group]
    assert len(cases) >= 3
    for case in cases:
        source = known["sources"][case["source"]]
        source = pf.Source(source["table"], axes=source["axes"])
        program = program_of(source, case["maximize"], case["subject_to"])
        result = program.solve()
        assert result.status == "optimal", case["name"]
        assert result.objective == pytest.approx(case["optimum"], abs=2e-6), case["name"]
        for constraint in program.subject_to:
            excess = result.value(constraint.term) - constraint.limit
            assert (excess if constraint.sense == "<=" else -excess) <= 1e-9
        pf.save(tmp_path / "proof.json", result)
        assert pf.verify(tmp_path / "proof.json").optimal, case["name"]


@pytest.mark.parametrize("limit", [0.05, 0.3])
@pytest.mark.parametrize(
    "term", [distortion(HAMMING), convex(lambda W: cp.sum(cp.multiply(HAMMING / 4, W)))]
)
def test_rate_distortion_under_hamming_distance(term, limit):
    budget = term <= limit
    result = pf.Program(UNIFORM, minimize=information("Y"), subject_to=[budget], n_codes=4).solve()
    rate = np.log(4) - binary_entropy(limit) - limit * np.log(3)
    assert (result.status, len(result.history)) == ("optimal", 1)
    assert result.objective == pytest.approx(rate, abs=1e-7)
    assert result.certificate.lower_bound <= rate <= result.certificate.upper_bound + 1e-9
    assert result.price(budget) == pytest.approx(np.log(3 * (1 - limit) / limit), rel=1e-4)
    assert result.value(term) <= limit + 1e-9


def test_a_convex_term_that_is_not_affine_is_optimal_by_its_dual():
    """By symmetry the channel is I + e·(1/3 − 4I/3), whose distance from I is e·√(16/3)."""
    near = convex(lambda W: cp.norm(W - np.eye(4), "fro")) <= 0.1 * np.sqrt(16 / 3)
    result = pf.Program(UNIFORM, minimize=information("Y"), subject_to=near, n_codes=4).solve()
    assert result.status == "optimal"
    assert result.objective == pytest.approx(np.log(4 / 3**0.1) - binary_entropy(0.1), abs=1e-6)


@pytest.mark.parametrize("method", ["auto", "joint"])
def test_a_floor_on_utility_follows_mrs_gerbers_lemma_backwards(method):
    floor = information("S") >= mrs_gerber(0.3)
    program = pf.Program(binary_symmetric(), minimize=information("Y"), subject_to=[floor])
    result = program.solve(method)
    assert result.status == ("optimal" if method == "auto" else "converged")
    assert result.objective == pytest.approx(0.3, abs=2e-6)
    assert result.value(floor.term) >= floor.limit - 1e-9
    slope = (mrs_gerber(0.3 + 1e-6) - mrs_gerber(0.3 - 1e-6)) / 2e-6
    assert result.price(floor) == pytest.approx(1 / slope, rel=1e-2)


@pytest.mark.parametrize("method", ["auto", "joint"])
@pytest.mark.parametrize(
    "constraints",
    [
        [information("S") >= 0.3, information("Y") <= 0.2],
        [information("S") >= 0.1, information("S") <= 0.05],
        [accuracy("S") >= 0.8, ldp() <= 0.5],
        [accuracy("S") <= 0.4],
        [information("Z") <= -0.1],
        [distortion(1 - np.eye(2)) <= 0.1, information("Y") <= 0.1],
    ],
)
def test_contradictory_constraints_are_proved_infeasible(constraints, method, tmp_path):
    program = pf.Program(binary_symmetric(), minimize=information("Y"), subject_to=constraints)
    result = program.solve(method)
    assert (result.status, result.channel, result.objective) == ("infeasible", None, np.inf)
    assert "Infeasible" in str(result)
    with pytest.raises(pf.InputError, match="infeasible"):
        result.value(information("S"))
    pf.save(tmp_path / "proof.json", result)
    assert pf.verify(tmp_path / "proof.json").ok


@pytest.mark.parametrize(
    ("reward", "cap", "most"),
    [
        (information("S"), information("Y") <= 0.3, mrs_gerber(0.3)),
        (accuracy("S"), ldp() <= np.log(3), 0.75 * 0.9 + 0.25 * 0.1),
    ],
)
@pytest.mark.parametrize(("beyond", "status"), [(-1e-8, "optimal"), (1e-8, "infeasible")])
def test_a_floor_very_near_the_most_that_is_possible_is_decided(
    reward, cap, most, beyond, status, tmp_path
):
    floor = reward >= most + beyond
    result = pf.Program(
        binary_symmetric(), minimize=information("Y"), subject_to=[floor, cap]
    ).solve()
    assert result.status == status
    pf.save(tmp_path / "proof.json", result)
    assert pf.verify(tmp_path / "proof.json").ok


def test_too_few_codes_for_a_floor_are_proved_infeasible():
    floor = information("Y") >= 1.0
    program = pf.Program(UNIFORM, minimize=accuracy("Y"), subject_to=[floor], n_codes=2)
    assert program.solve().status == "infeasible"


def test_accuracy_is_convex_for_any_number_of_classes():
    """Randomized response is the most accurate LDP channel on uniform data."""
    source = pf.Source(np.ones(30), axes=["Y"])
    result = pf.Program(source, maximize=accuracy("Y"), subject_to=[ldp() <= 2]).solve()
    assert (result.status, len(result.history), result.channel.shape) == ("optimal", 1, (30, 30))
    assert result.objective == pytest.approx(np.e**2 / (np.e**2 + 29), abs=1e-8)


def test_maximal_leakage_multiplies_the_chance_of_a_right_guess():
    budget = maximal_leakage() <= 0.5
    result = pf.Program(UNIFORM, maximize=accuracy("Y"), subject_to=[budget]).solve()
    assert result.objective == pytest.approx(np.exp(0.5) / 4, abs=1e-8)
    assert result.price(budget) == pytest.approx(result.objective, rel=1e-6)


@pytest.mark.parametrize("method", ["admm", "newton", "joint", "gradient"])
def test_the_local_methods_take_several_rewards_and_costs(method):
    gain = information("S") + 0.5 * information("sex", given="S", divergence="js")
    gain -= 0.3 * information("race", divergence="hellinger") + 0.01 * information("Y")
    program = pf.Program(FOUR_AXES, maximize=gain - 0.002 * information("Y", divergence="chi2"))
    best = program.solve()
    assert best.status == "optimal"
    start = 0.9 * best.channel + 0.1 * random_channel(*best.channel.shape)
    result = program.solve(method, start=start)
    # Gradient ascent crawls near an entry of zero, so it need only make up most of the way.
    to_go = best.objective - program.evaluate(start).objective
    allowed = 0.2 * to_go if method == "gradient" else 2e-4
    assert best.objective - allowed <= result.objective <= best.certificate.upper_bound


def test_a_problem_is_its_program():
    problem = slides(max_total_variation=0.1, n_codes=3)
    assert isinstance(problem.program, pf.Program)
    np.testing.assert_array_equal(
        problem.solve("joint").channel, problem.program.solve("joint").channel
    )


def test_a_budget_on_a_sum_is_the_weighted_optimum_at_its_price():
    both = information("race") + 2 * information("sex")
    result = pf.Program(FOUR_AXES, maximize=information("S"), subject_to=[both <= 0.02]).solve()
    price = result.price(both <= 0.02)
    weighted = pf.Program(FOUR_AXES, maximize=information("S") - price * both).solve()
    assert (result.status, weighted.status) == ("optimal", "optimal")
    assert weighted.objective == pytest.approx(result.objective - 0.02 * price, abs=2e-6)


@pytest.mark.parametrize(
    ("privacy", "best"),
    [
        ("hockey_stick:2", 0.267735),
        (pf.FDivergence(lambda t: cp.pos(t - 2) + cp.pos(0.5 - t)), 0.073070),
    ],
)
def test_no_leakage_under_an_f_that_is_flat_around_one(privacy, best):
    result = slides(alpha=0, max_leakage=0, privacy=privacy).solve()
    assert (result.status, result.leakage <= 1e-12) == ("optimal", True)
    assert result.objective == pytest.approx(best, abs=1.5e-6)


def test_a_label_that_is_a_function_of_the_data_is_proved_on_the_flat_part_of_the_curve():
    source = pf.Source(np.kron(np.eye(4), [1, 2]), axes=["S", "Y"])
    result = pf.Program(
        source, maximize=information("S"), subject_to=[information("Y") <= 0.7]
    ).solve()
    assert (result.status, result.objective) == ("optimal", pytest.approx(0.7, abs=1e-6))


def test_a_budget_that_cancels_the_reward_is_proved_beside_a_cost_on_accuracy():
    """S and Z are Y, so the reward is the budget. Codes can spend it and leave the best guess."""
    source = pf.Source(np.eye(2)[:, :, None] * np.eye(2) * [0.7, 0.3])
    goal = information("S") - 0.1 * accuracy("Z")
    result = pf.Program(source, maximize=goal, subject_to=[information("Y") <= 0.02]).solve()
    assert result.status == "optimal"
    assert result.objective == pytest.approx(0.02 - 0.1 * 0.7, abs=1e-6)


@pytest.mark.parametrize("order", [1.5, 8])
def test_a_sibson_information_of_zero_is_independence(order, tmp_path):
    exact, own = (
        pf.Program(FOUR_AXES, maximize=information("S"), subject_to=[term <= 0]).solve()
        for term in (information("race"), sibson(order, "race"))
    )
    assert own.objective == pytest.approx(exact.objective, abs=1e-6)
    assert list(own.prices.values()) == [np.inf]
    pf.save(tmp_path / "proof.json", own)
    assert pf.verify(tmp_path / "proof.json", rigorous=True).optimal


def test_a_cap_on_total_variation_among_many_groups_is_proved():
    result = pf.Problem(random_source(2, 43, 6), beta=0.001, max_total_variation=0.1).solve()
    assert result.status == "optimal"
    assert result.value(total_variation("Z")) == pytest.approx(0.1, abs=1e-6)


def test_a_named_code_keeps_its_constraint_beside_a_reward():
    own = convex(lambda W: cp.sum(W[:, 0])) <= 0.5
    gain = information("S") - 0.1 * information("Y")
    result = pf.Program(binary_symmetric(), maximize=gain, n_codes=2, subject_to=[own]).solve()
    free = pf.Program(binary_symmetric(), maximize=gain, n_codes=2).solve()
    assert result.channel[:, 0].sum() <= 0.5
    assert 0 < result.objective < free.objective
    assert result.status == "optimal"


def test_a_quota_on_a_decision_is_proved_over_every_assignment_of_actions(tmp_path):
    """A fifth of the people get the second code, and nine in ten of those are judged rightly."""
    p_y = binary_symmetric().p_y
    quotas = [convex(lambda W: p_y @ W[:, 1]) <= 0.2, convex(lambda W: p_y @ W[:, 0]) <= 0.8]
    program = pf.Program(binary_symmetric(), maximize=accuracy("S"), n_codes=2, subject_to=quotas)
    result = program.solve()
    assert (result.status, result.objective) == (
        "optimal",
        pytest.approx(0.5 + 0.2 * 0.8, abs=1e-7),
    )
    pf.save(tmp_path / "proof.json", result)
    assert pf.verify(tmp_path / "proof.json").optimal


@pytest.mark.parametrize("epsilon", [0.5, 4])
def test_the_best_ldp_mechanism_is_that_of_the_linear_program_over_staircases(epsilon):
    p = np.array([0.3, 0.25, 0.2, 0.15, 0.1])
    stairs = np.exp(epsilon * np.array(list(itertools.product([0, 1], repeat=5)))).T
    worth = p @ (stairs * np.log(stairs / (p @ stairs)))
    best = -linprog(-worth, A_eq=stairs, b_eq=np.ones(5)).fun
    source = pf.Source(p, axes=["Y"])
    result = pf.Program(source, maximize=information("Y"), subject_to=ldp() <= epsilon).solve()
    assert (result.status, result.objective) == ("optimal", pytest.approx(best, abs=1e-6))


def test_a_result_pickles_with_its_program():
    result = pickle.loads(pickle.dumps(slides().solve()))
    assert result.problem.evaluate(result.channel).objective == pytest.approx(result.objective)


def test_a_named_number_may_stand_inside_a_divergence():
    read = read_objective("w * information(Y, divergence=hockey_stick(g))", {"w": 3.0, "g": 2.0})
    ((term, weight),) = read.parts
    assert (weight, term.divergence([5.0])[0]) == (3, 3)


def test_under_a_high_floor_an_action_may_have_no_code():
    source = pf.Source([[3, 1], [4, 8]], axes=["S", "Y"])  # Always guessing S = 1 scores 0.75.
    floor = accuracy("S") >= 0.74
    result = pf.Program(source, minimize=information("Y"), subject_to=floor, floor=0.05).solve()
    assert (result.status, result.objective) == ("optimal", pytest.approx(0, abs=1e-9))


def test_a_program_prints_as_text_that_reads_back():
    source = pf.Source(
        FOUR_AXES.joint,
        axes={"S": ["no", "yes"], "skin tone": ["a", "b"], "in": [0, 1], "Y": range(6)},
    )
    gain = accuracy("S", [[1, -2], [0, 0.5]]) - 0.1 * information("Y", divergence="t**3 - 1") + 1
    constraints = [total_variation(["skin tone", "in"], given={"S": "yes"}) <= 0.03, ldp() <= 2]
    program = pf.Program(source, maximize=gain, subject_to=constraints)
    again = pf.Program(source, maximize=str(gain), subject_to=[str(c) for c in constraints])
    assert (again.maximize, again.subject_to) == (program.maximize, program.subject_to)
    assert str(information("S") - 0.1 * information("Y", divergence="js")) == (
        "information(S) - 0.1 * information(Y, divergence=js)"
    )


def program(**arguments):
    return pf.Program(FOUR_AXES, **({"maximize": information("S")} | arguments))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (
            lambda: program(maximize=information("rase")),
            r"information\(rase\).*Did you mean 'race'",
        ),
        (lambda: program(maximize=information("S", given="S")), "named twice"),
        (lambda: program(maximize=information("sex", given={"S": 2})), "value of S"),
        (lambda: program(maximize=total_variation("sex")), r"total_variation\(sex\) is a cost"),
        (lambda: program(subject_to=[total_variation("sex") >= 0.1]), "is a cost"),
        (lambda: program(maximize=information("S") - ldp()), r"ldp\(\) can only stand alone"),
        (lambda: program(subject_to=[maximal_leakage() >= 1]), "only stand alone"),
        (
            lambda: program(maximize=information("Y", divergence="-log(2 - t)")).solve(),
            "is a reward, but a channel can leave the domain",
        ),
        (lambda: program(subject_to=[ldp() <= -1]), "never negative"),
        (lambda: program(subject_to=[information("sex")]), "subject_to takes constraints"),
        (lambda: program(minimize=information("Y")), "one of maximize and minimize"),
        (lambda: program(maximize=accuracy("S", np.eye(3))), r"accuracy\(S, gain=3×3\).*2 values"),
        (lambda: program(subject_to=[distortion(np.ones((5, 2))) <= 1]), r"distortion.*\(6, 2\)"),
        (lambda: distortion([[1, np.nan]]), "not finite"),
        (lambda: program(subject_to=[convex(cp.sum) <= 1]), "Give n_codes"),
        (
            lambda: program(n_codes=2, subject_to=[convex(lambda W: cp.sum(cp.entr(W))) <= 1]),
            r"convex\(.*is concave",
        ),
        (lambda: pf.Program(FOUR_AXES, minimize=convex(lambda W: W), n_codes=2), "scalar"),
        (lambda: program(maximize="informaton(S)"), "Did you mean 'information'"),
        (lambda: program(maximize="__import__('os').getcwd()"), "cannot be part of a term"),
        (lambda: program(maximize="information(S) * information(Y)"), "finite number"),
        (lambda: program(maximize="information(S, colour=red)"), "colour"),
        (lambda: program(subject_to="information(S)"), "not a constraint"),
        (lambda: program(subject_to="information(S) < 1"), "<= or >="),
        (lambda: 0 <= information("S") <= 1, "two constraints"),
        (lambda: program(maximize=accuracy("S")).solve("newton"), r"cannot take accuracy\(S\)"),
        (lambda: program(subject_to=[ldp() <= 1]).solve("admm"), r"cannot honour ldp\(\) <= 1"),
        (lambda: pf.Problem(FOUR_AXES), "Use a Program"),
        (lambda: pf.Source(np.ones((2, 2)), axes=["S", "S"]), "named twice"),
    ],
)
def test_bad_input_names_the_term_at_fault(make, cause):
    with pytest.raises(pf.InputError, match=cause):
        make()
