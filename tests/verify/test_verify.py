import copy
import json
import subprocess
import sys

import numpy as np
import pytest
from forgeries import OF_CHANNEL_AND_PROBLEM
from hypothesis import given, settings
from known import DIVERGENCES, binary_symmetric, problems, random_channel, random_source, slides

import privfair_cvx as pf
from privfair_cvx._present.commands.main import main
from privfair_cvx.terms import accuracy, information, ldp, total_variation


@pytest.fixture(scope="module")
def proof(saved):
    return saved(slides().solve())


@pytest.fixture(scope="module")
def with_blocks(saved):
    result = slides(n_codes=3).solve(pf.ADMM(max_iterations=2))
    return saved(result, certificate=slides(n_codes=3).certify(result.channel))


@pytest.fixture(scope="module")
def of_a_program(saved):
    constraints = [total_variation("Z") <= 0.05, ldp() <= 2, information("S") >= 1e-4]
    aim = information("Y", divergence="abs(t - 1)") - 9 * accuracy("S")
    program = pf.Program(random_source(2, 3, 3, seed=1), minimize=aim, subject_to=constraints)
    result = program.solve(pf.Joint(max_iterations=1))
    return saved(result, certificate=program.certify(result.channel, tolerance=0.01, max_cells=8))


@pytest.fixture(scope="module")
def infeasible(saved):
    constraints = [information("S") >= 0.3, information("Y") <= 0.2]
    program = pf.Program(binary_symmetric(), maximize=accuracy("S"), subject_to=constraints)
    return saved(program.solve())


@pytest.mark.parametrize("rigorous", [False, True])
def test_a_true_proof_passes(check, tightened, proof, rigorous):
    found = check(proof, rigorous=rigorous)
    assert (found.ok, found.optimal, found.failed, found.rigorous) == (True, True, None, rigorous)
    assert 0 < found.global_gap <= 1e-6
    assert {"feasibility", "terms", "cover", "bound"} <= set(found.passed)
    assert check(tightened(proof), rigorous=rigorous).failed == "bound"


def test_a_true_proof_of_a_poor_channel_passes_without_proving_it_optimal(check, with_blocks):
    found = check(with_blocks)
    assert (found.ok, found.optimal) == (True, False)
    assert "blocks" in found.passed


def boxes(document):
    return document["certificate"]["proof"]


def drop_a_cell(document):
    for row in boxes(document)["table"]:
        row.pop()


def drop_the_last_rounds(document):
    rounds = boxes(document)["rounds"]
    for _ in range(int(sum(rounds.pop() for _ in range(len(rounds) // 2)))):
        drop_a_cell(document)
        for name in ("cell", "outcome", "ratio"):
            boxes(document)[name].pop()


def merge_the_rounds(document):
    boxes(document)["rounds"] = [sum(boxes(document)["rounds"])]


def lower_the_multipliers(document):
    duals = boxes(document)["duals"]
    duals["multipliers"] = [x - 0.001 for x in duals["multipliers"]]
    document["certificate"]["upper_bound"] -= 0.001


def hide_the_reward(document):
    boxes(document).update(rounds=[], cell=[], outcome=[], ratio=[], table=[[0]] * 3)
    boxes(document)["charges"].pop(0)


def cancel_huge_numbers(document):
    boxes(document).update(rounds=[], cell=[], outcome=[], ratio=[])
    boxes(document)["table"] = [[1e20]] * 3 + [[0]] * 3
    document["certificate"]["upper_bound"] = document["objective"]


@pytest.mark.parametrize(
    ("forge", "failed"),
    [
        *OF_CHANNEL_AND_PROBLEM,
        (lambda d: d["values"].__setitem__(0, 0.3), "terms"),
        (lower_the_multipliers, "bound"),
        (hide_the_reward, "bound"),
        (cancel_huge_numbers, "bound"),
        (lambda d: boxes(d).update(moved=[[0, 2]]), "bound"),
        (lambda d: boxes(d)["charges"][1].update(role="absorbed"), "bound"),
        (lambda d: boxes(d)["duals"].update(floor=[[1.0]] * 9), "bound"),
        (lambda d: d["certificate"].update(proof={"argument": "data_processing"}), "bound"),
        (lambda d: d["certificate"].update(proof={"argument": "constant"}), "bound"),
        (lambda d: boxes(d)["duals"].pop("multipliers"), "format"),
        (drop_a_cell, "cover"),
        (merge_the_rounds, "cover"),
        (drop_the_last_rounds, "bound"),
        (lambda d: boxes(d)["outcome"].__setitem__(3, 3), "cover"),
        (lambda d: boxes(d)["cell"].__setitem__(3, -1), "cover"),
        (lambda d: boxes(d)["ratio"].__setitem__(0, 1e9), "bound"),
        (lambda d: d["certificate"].update(global_gap=0), "verdict"),
        (lambda d: d["certificate"].update(lower_bound=1), "verdict"),
        (lambda d: d.update(certificate=None), "verdict"),
    ],
)
def test_a_forgery_is_rejected_by_name(check, proof, forge, failed):
    document = copy.deepcopy(proof)
    forge(document)
    found = check(document)
    assert (found.ok, found.optimal, found.failed) == (False, False, failed)
    assert f"'{failed}'" in found.message


def test_a_budget_above_zero_is_no_cone(check, saved):
    document = saved(slides(max_unfairness=0).solve())
    assert check(document).optimal
    document["problem"]["max_unfairness"] = 0.01
    assert check(document).failed == "bound"


def test_an_infeasible_program_is_proved_so(check, infeasible):
    for found in (check(infeasible), check(infeasible, rigorous=True)):
        assert (found.ok, found.infeasible, found.optimal) == (True, True, False)
    loosened = copy.deepcopy(infeasible)
    loosened["program"]["subject_to"][1]["limit"] = 0.69  # The data itself now nearly fits.
    assert check(loosened).failed == "bound"
    loosened["certificate"]["shortfall"] = -10.0
    assert check(loosened).failed == "verdict"


def test_the_caller_and_not_the_file_says_what_is_optimal(check, with_blocks):
    document = copy.deepcopy(with_blocks) | {"status": "optimal"}
    document["certificate"]["tolerance"] = 1
    assert check(document, tolerance=1).optimal
    assert not check(document).optimal
    loaded = pf.load(check.path)
    assert (loaded.status, loaded.certificate.optimal) == ("converged", False)


def test_no_message_is_read(check, with_blocks):
    found = check(with_blocks | {"message": "Globally optimal"})
    assert (found.ok, found.optimal) == (True, False)


def test_a_frontier_with_a_missing_point_is_not_optimal(check, saved):
    document = saved(pf.frontier(pf.Problem(binary_symmetric()), beta=[0.1, 1]))
    assert check(document).optimal
    document["points"][1]["result"] = None
    found = check(document)
    assert (found.ok, found.optimal) == (True, False)
    document["points"][0]["result"]["problem"] = document["problem"]
    assert check(document).failed == "format"


def test_a_frontier_of_programs_may_have_infeasible_points(check, saved):
    def program(least):
        constraints = [accuracy("S") >= least]
        return pf.Program(binary_symmetric(), minimize=information("Y"), subject_to=constraints)

    found = check(saved(pf.frontier(program, least=[0.7, 0.95])))
    assert (found.optimal, found.infeasible) == (True, False)
    assert "below any solved point's. Points proved infeasible: 1." in found.message


def test_honest_oddities_pass(check, saved):
    source = pf.Source.from_samples(y=["NaN", "b"], s=["nan", "x"], z=[0, 0])
    assert check(saved(pf.Problem(source, beta=0.1).solve())).optimal
    result = slides().solve()
    weaker = slides().certify(result.channel, max_cells=2)
    assert check(saved(result, certificate=weaker)).ok
    found = check(saved(slides(privacy="reverse_kl").certify(np.eye(9), max_cells=2)))
    assert (found.ok, found.global_gap) == (True, np.inf)


def places(value, wanted):
    """One place for a value under every key."""
    keys = value if isinstance(value, dict) else range(min(len(value), 2))
    for key in keys:
        if isinstance(value[key], dict | list):
            yield from places(value[key], wanted)
        if isinstance(value[key], wanted) and not str(key).startswith("format"):
            yield value, key


def test_a_nan_anywhere_is_rejected(check, with_blocks):
    document = copy.deepcopy(with_blocks)
    boxes(document)["table"] = [[0.0]]  # So that each file is quick to write.
    found = list(places(document, int | float))
    assert len(found) > 35
    for holder, key in found:
        kept, holder[key] = holder[key], float("nan")
        assert check(document).failed == "numbers", key
        holder[key] = kept


@pytest.mark.slow
@pytest.mark.parametrize("name", ["of_a_program", "infeasible"])
def test_whatever_verify_accepts_loads_as_the_same_problem(check, request, name):
    document, n_accepted = copy.deepcopy(request.getfixturevalue(name)), 0
    del document["kind"]
    for holder, key in list(places(document, object)):
        kept = holder[key]
        for holder[key] in (None, [], "x", -1, 7):
            if check(document | {"kind": "result"}):
                loaded, n_accepted = pf.load(check.path), n_accepted + 1
                assert str(loaded)
                if loaded.channel is not None:
                    objective = loaded.problem.evaluate(loaded.channel).objective
                    assert objective == pytest.approx(loaded.objective, abs=1e-10), key
        holder[key] = kept
    assert n_accepted > 20


@pytest.mark.parametrize(
    ("block", "field"), [(0, "dual_bound"), (0, "primal_value"), (-1, "dual_bound")]
)
def test_a_forged_block_is_rejected(check, with_blocks, block, field):
    document = copy.deepcopy(with_blocks)
    document["blocks"][block][field] -= 1e-6
    assert check(document).failed == "blocks"


@pytest.mark.parametrize(
    "budgets",
    [
        {"max_leakage": 0.2, "max_unfairness": 0.002},
        {"max_unfairness": 0, "fairness": "equalized_odds"},
        {"ldp_epsilon": 1, "max_total_variation": 0.05, "floor": 0.01},
    ],
)
def test_joint_blocks_and_bounds_under_budgets(check, saved, budgets):
    problem = slides(n_codes=3, **budgets)
    result = problem.solve(pf.Joint(max_iterations=3))
    document = saved(result, certificate=problem.certify(result.channel, max_cells=200))
    assert check(document).ok
    document["blocks"][0]["dual_bound"] -= 1e-6
    assert check(document).failed == "blocks"


@pytest.mark.parametrize("privacy", DIVERGENCES)
def test_the_verifiers_formulas_agree_with_ours_and_no_more(check, saved, tightened, privacy):
    problem = pf.Problem(random_source(2, 2, 4, seed=1), alpha=0.5, beta=0.02, privacy=privacy)
    document = saved(problem.solve())
    assert check(document).optimal
    assert check(document, rigorous=True).optimal
    assert check(tightened(document)).failed == "bound"


@settings(max_examples=15)
@given(problem=problems())
def test_whatever_we_certify_verifies(check, saved, problem):
    channel = random_channel(len(problem.source.p_y), 2)
    assert check(saved(problem.certify(channel, tolerance=1e-3))).ok


def test_a_cover_past_the_limits_is_refused_before_the_work(check, of_a_program, peak_megabytes):
    assert check(of_a_program).ok
    document = copy.deepcopy(of_a_program)
    boxes(document)["rounds"] += [0] * 200_000
    assert peak_megabytes(lambda: check(document).failed == "limits") < 20
    assert check(document).message.startswith("Cannot verify: a cover of")


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("proof", "kind 'proof' is unknown"),
        ([], "unknown"),
        ("server", "export"),
        ("vectors", "export"),
    ],
)
def test_a_file_of_another_kind_is_refused(check, proof, kind, cause):
    with pytest.raises(pf.InputError, match=cause):
        check(proof | {"kind": kind})
    with pytest.raises(pf.InputError, match=cause):
        pf.load(check.path)


def test_the_command_checks_rigorously_or_says_what_that_needs(check, proof, capsys, monkeypatch):
    check(proof)
    assert main(["verify", str(check.path), "--rigorous", "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"rigorous": True, "ok": True}.items()
    monkeypatch.setitem(sys.modules, "flint", None)
    with pytest.raises(pf.PrivFairError, match=r"pip install python-flint"):
        check(proof, rigorous=True)


def test_the_verifier_loads_no_solver_and_none_of_our_mathematics(check, of_a_program):
    check(of_a_program)
    script = "import sys, privfair_cvx as pf; assert pf.verify(sys.argv[1]).ok; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, check.path], text=True).split()
    assert not set(modules) & {"cvxpy", "scipy", "clarabel", "scs", "ecos", "flint"}
    ours = {name for name in modules if name.startswith("privfair_cvx.")}
    assert {name.split(".")[1] for name in ours} == {"_verify", "_base"}
