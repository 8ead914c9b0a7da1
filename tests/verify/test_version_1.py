"""Proofs that release 0.1 saved, and forgeries of them."""

import json
from pathlib import Path

import numpy as np
import pytest
from forgeries import OF_CHANNEL_AND_PROBLEM

import privfair_cvx as pf

SAMPLES = Path(__file__).parents[1] / "samples"


def sample(name):
    return json.loads((SAMPLES / f"{name}-v1.json").read_text())


def square(t):
    return (t - 1) ** 2


@pytest.mark.parametrize("rigorous", [False, True])
def test_a_true_proof_passes(check, tightened, rigorous):
    found = check(sample("slides"), tolerance=1e-3, rigorous=rigorous)
    assert (found.ok, found.optimal, found.failed) == (True, True, None)
    assert {"feasibility", "terms", "bound"} <= set(found.passed)
    assert check(tightened(sample("slides")), rigorous=rigorous).failed == "bound"


def drop_a_cell(document):
    for name in ("planes", "sigma", "nu"):
        document["certificate"][name].pop()


def drop_cells_and_their_splits(document):
    for _ in range(len(document["certificate"]["nu"]) // 4):
        drop_a_cell(document)
        document["certificate"]["splits"].pop()


def lower_the_planes(document):
    certificate = document["certificate"]
    certificate["planes"] = (np.array(certificate["planes"]) - 0.01).tolist()
    certificate["upper_bound"] -= 0.001


@pytest.mark.parametrize(
    ("forge", "failed"),
    [
        *OF_CHANNEL_AND_PROBLEM,
        (lambda d: d.update(utility=0.3), "terms"),
        (lower_the_planes, "bound"),
        (lambda d: d["certificate"].update(alpha=50), "bound"),
        (lambda d: d["certificate"].update(argument="data_processing"), "bound"),
        (lambda d: d["certificate"].pop("multipliers"), "bound"),
        (drop_a_cell, "cover"),
        (drop_cells_and_their_splits, "bound"),
        (lambda d: d["certificate"]["splits"].__setitem__(3, [0, 1, 1]), "cover"),
        (lambda d: d["certificate"]["splits"].__setitem__(3, [-1, 0, 1]), "cover"),
        (lambda d: d["certificate"].update(global_gap=0), "verdict"),
        (lambda d: d.update(certificate=None), "verdict"),
    ],
)
def test_a_forgery_is_rejected_by_name(check, forge, failed):
    document = sample("slides")
    forge(document)
    found = check(document)
    assert (found.ok, found.optimal, found.failed) == (False, False, failed)
    assert f"'{failed}'" in found.message


@pytest.mark.parametrize("own", [False, True])
def test_huge_numbers_cannot_cancel_into_a_false_bound(check, own):
    document = sample("own_f" if own else "slides")
    n_classes, _, n_symbols = np.shape(document["problem"]["joint"])
    document["certificate"].update(
        splits=[],
        planes=[[0 if own else 1e20] * n_classes],
        sigma=[[0, 0]],
        multipliers=[0] * n_symbols,
        nu=[0 if own else -1 / 7],
        tangent_points=[[1e40, np.nextafter(1e40, np.inf)], [100, 101]],
        upper_bound=1e-9,
        global_gap=1e-9,
    )
    assert check(document, f=square).failed == "bound"


@pytest.mark.parametrize(
    ("block", "field"), [(0, "dual_bound"), (0, "primal_value"), (-1, "dual_bound")]
)
def test_a_forged_block_is_rejected(check, block, field):
    document = sample("result")
    document["blocks"][block][field] -= 1e-6
    assert check(document).failed == "blocks"


@pytest.mark.parametrize("name", ["budgets", "independent", "caps"])
def test_joint_blocks_and_bounds_under_budgets(check, saved, name):
    for document in (sample(name), saved(pf.load(SAMPLES / f"{name}-v1.json"))):
        assert check(document).ok
        document["blocks"][0]["dual_bound"] -= 1e-6
        assert check(document).failed == "blocks"


def test_a_users_own_f_must_be_passed(check):
    assert check(sample("own_f"), f=square, tolerance=1e-3).optimal
    assert check(sample("own_f"), f=lambda t: t**3 - 1).failed == "terms"
    for found in (check(sample("own_f")), check(sample("own_f"), f=square, rigorous=True)):
        assert not found.ok
        assert found.message.startswith("Cannot verify")


def test_a_point_cannot_replace_the_frontiers_source(check):
    document = sample("frontier")
    for point in document["points"]:
        point["settings"]["joint"] = document["problem"]["joint"]
    document["problem"]["joint"] = np.full((2, 2, 2), 1 / 8).tolist()
    assert check(document).failed == "format"
    with pytest.raises(pf.InputError, match="joint"):
        pf.load(check.path)


def test_a_source_that_sums_over_one_cannot_pay_for_a_leak(check):
    """Unless the source is normalised, its excess of 9e-13 times β hides a loss of 9e-4."""
    document, leak = sample("certificate"), 6.7e-7
    problem, certificate = document["problem"], document["certificate"]
    joint = np.array(problem["joint"]) * (1 + 9e-13)
    problem.update(joint=joint.tolist(), beta=1e9)
    document["channel"] = [[0.5 + leak, 0.5 - leak], [0.5 - leak, 0.5 + leak]]
    certificate.update(objective=0.0, upper_bound=5e-7, global_gap=5e-7)
    found = check(document)
    assert found.failed == "terms"
    assert "-0.00089" in found.message


def wide(n_classes, n_groups, n_cells):
    """A small file with a constant channel, and a cover of many classes or groups."""
    document = sample("certificate")
    document["problem"].update(
        joint=np.full((n_classes, n_groups, 1), 1 / n_classes / n_groups).tolist(),
        classes=[0] * n_classes,
        groups=[0] * n_groups,
        symbols=[0],
    )
    document["channel"] = [[1]]
    document["certificate"].update(
        objective=0,
        upper_bound=10,
        global_gap=10,
        multipliers=[0],
        splits=[[0, 0, 1]] * (n_cells - 1),
        planes=[[0] * n_classes] * n_cells,
        sigma=[[0] * n_groups] * n_cells,
        nu=[0] * n_cells,
    )
    return document


def test_a_small_file_cannot_ask_for_gigabytes(check, peak_megabytes):
    assert peak_megabytes(lambda: check(wide(2048, 1, 12)).failed == "limits") < 20
    assert peak_megabytes(lambda: check(wide(2, 6000, 2)).ok) < 20
    capped = wide(2, 6000, 2)
    capped["problem"]["max_total_variation"] = 0.1
    assert peak_megabytes(lambda: "17,997,000 pairs" in check(capped).message) < 20
