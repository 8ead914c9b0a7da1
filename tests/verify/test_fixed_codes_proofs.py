"""A proof on a fixed number of codes holds only as it was made."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest

import privfair_cvx as pf
from privfair_cvx._verify.kernel import checks
from privfair_cvx._verify.kernel.rules.cells import Cells
from privfair_cvx.terms import accuracy, information

SAMPLE = Path(__file__).parents[1] / "samples" / "fixed_codes-v3.json"
SOURCE = pf.Source([[17, 4, 5, 1, 9], [1, 9, 8, 14, 4]], axes=["S", "Y"])
UTILITY = information("S")


@pytest.fixture
def sample():
    """The largest I(S;U) on two codes. Its leaves have no prices, and so form one group."""
    return json.loads(SAMPLE.read_text())


def tree_of(document, position=0):
    return document["certificate"]["proof"]["trees"][position]


def test_the_sample_is_verified_and_saved_again_whole(check, sample, tmp_path):
    assert check(sample).optimal
    pf.save(tmp_path / "again.json", pf.load(SAMPLE))
    assert json.loads((tmp_path / "again.json").read_text())["certificate"] == sample["certificate"]


def test_the_sample_is_verified_in_ball_arithmetic():
    pytest.importorskip("flint")
    assert pf.verify(SAMPLE, rigorous=True).optimal


def test_any_leaf_removed_is_refused(check, sample):
    for at in range(len(tree_of(sample)["leaves"][0]["node"])):
        document = copy.deepcopy(sample)
        (group,) = tree_of(document)["leaves"]
        del group["node"][at]
        group["duals"]["multipliers"] = np.delete(group["duals"]["multipliers"], at, 1).tolist()
        group["table"] = np.delete(group["table"], [2 * at, 2 * at + 1], 1).tolist()
        assert check(document).failed == "cover"


def test_one_leaf_cannot_stand_for_two(check, sample):
    nodes = tree_of(sample)["leaves"][0]["node"]
    nodes[1] = nodes[0]
    assert check(sample).failed == "cover"


@pytest.mark.parametrize("factor", [0.5, 2])
def test_narrowing_a_box_widens_its_neighbour_and_is_refused(check, sample, factor):
    tree_of(sample)["ratio"][0] *= factor
    assert check(sample).failed == "bound"


@pytest.mark.parametrize("n_codes", [3, None])
def test_a_code_added_to_the_program_is_refused(check, sample, n_codes):
    sample["program"]["n_codes"] = n_codes
    assert check(sample).failed == "cover"
    tree_of(sample)["n_codes"] = 3
    assert check(sample).failed in ("cover", "bound")


@pytest.mark.parametrize(
    "forge",
    [
        lambda proof: proof["trees"][0]["leaves"][0].update(in_phase_one=True),
        lambda proof: proof["trees"][0]["leaves"][0].update(charges=5),
        lambda proof: proof["trees"][0]["code"].__setitem__(0, 2),
        lambda proof: proof["trees"][0]["node"].__setitem__(0, 1),
        lambda proof: proof["trees"][0].update(rounds=[len(proof["trees"][0]["ratio"])]),
        lambda proof: proof["trees"][0].update(n_codes=10**9),
        lambda proof: proof.update(trees=[]),
        lambda proof: proof.update(rewards=[]),
        lambda proof: proof.update(rewards=[0, 0]),
    ],
)
def test_a_damaged_proof_is_refused(check, sample, forge):
    forge(sample["certificate"]["proof"])
    assert check(sample).failed in ("cover", "bound")


def test_under_a_floor_each_number_of_codes_needs_its_tree(check, saved):
    """Two codes do best here, so the tree for three would prove a false bound by itself."""
    document = saved(pf.Program(SOURCE, maximize=UTILITY, n_codes=3, floor=0.15).solve())
    assert check(document).optimal
    del document["certificate"]["proof"]["trees"][:2]
    assert check(document).failed == "cover"


def test_a_leaf_that_is_called_infeasible_must_be_proved_so(check, saved):
    program = pf.Program(SOURCE, minimize=information("Y"), subject_to=UTILITY >= 0.195, n_codes=2)
    document = saved(program.solve())
    assert check(document).infeasible
    document["program"]["subject_to"][0]["limit"] = 0.1
    assert check(document).failed == "bound"


def test_every_choice_of_actions_needs_its_root(check, saved):
    source = pf.Source(np.eye(3) + 0.1, axes=["S", "Y"])
    aim = accuracy("S") - 0.01 * information("Y")
    document = saved(pf.Program(source, maximize=aim, n_codes=2).solve())
    assert tree_of(document)["leaves"][0]["node"] == list(range(6))
    document["certificate"]["proof"]["rewards"] = []
    assert check(document).failed == "cover"


def test_the_work_is_counted_before_any_box_is_built(check, sample, monkeypatch):
    plan = checks.Work.plan

    def magnified(self, what, *, steps, entries=0):
        plan(self, what, steps=steps * (1e6 if "tree" in what else 1), entries=entries)

    monkeypatch.setattr(checks.Work, "plan", magnified)
    monkeypatch.setattr(Cells, "first_box", lambda *_: pytest.fail("It began."))
    assert check(sample).failed == "limits"
