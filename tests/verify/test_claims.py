"""Each figure that a file claims is checked."""

import copy
from pathlib import Path

import numpy as np
import pytest

import privfair_cvx as pf
from privfair_cvx.terms import accuracy, distortion, information

NOISY_BIT = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(scope="module")
def infeasible(saved):
    """No decoder is right more than nine times in ten, so the shortfall is 0.05."""
    program = pf.Program(NOISY_BIT, minimize=information("Y"), subject_to=accuracy("S") >= 0.95)
    return saved(program.solve())


@pytest.fixture(scope="module")
def rate_distortion(saved):
    limit = distortion(1 - np.eye(2)) <= 0.1
    return saved(pf.Program(NOISY_BIT, minimize=information("Y"), subject_to=limit).solve())


def test_a_scaled_proof_proves_no_greater_shortfall(check, infeasible):
    document = copy.deepcopy(infeasible)
    assert document["certificate"]["shortfall"] == pytest.approx(0.05, abs=1e-6)
    duals = document["certificate"]["proof"]["duals"]
    for name in ("multipliers", "prices"):
        duals[name] = [1000 * x for x in duals[name]]
    assert check(document).infeasible
    document["certificate"]["shortfall"] = 0.051
    assert check(document).failed == "bound"


@pytest.mark.parametrize(
    "forge",
    [
        lambda d: d.update(objective=0.1),
        lambda d: d.update(values=[0.1, 0.95]),
        lambda d: d["certificate"].update(objective=0.1),
        lambda d: d["certificate"].update(global_gap=0),
    ],
)
def test_no_figure_may_stand_beside_a_proof_that_there_is_no_channel(check, infeasible, forge):
    document = copy.deepcopy(infeasible)
    forge(document)
    assert check(document).failed == "verdict"


@pytest.mark.parametrize(
    ("forge", "failed"),
    [
        (
            lambda d: d["certificate"].update(global_gap=d["certificate"]["global_gap"] / 2),
            "verdict",
        ),
        (lambda d: d["certificate"].update(feasible=False), "verdict"),
        (lambda d: d["values"].append(0.0), "terms"),
        (lambda d: d.update(status="unbounded"), "verdict"),
    ],
)
def test_a_misstated_figure_is_rejected(check, rate_distortion, forge, failed):
    document = copy.deepcopy(rate_distortion)
    assert check(document).optimal
    forge(document)
    assert check(document).failed == failed


def test_a_small_objective_is_checked_on_its_own_scale(check, saved):
    program = pf.Program(NOISY_BIT, maximize=1e-12 * accuracy("S"))
    document = saved(program.solve())
    assert check(document).ok
    assert check(document | {"objective": 5e-12}).failed == "terms"


def test_a_channel_that_beats_its_own_bound_is_not_optimal():
    """The release of format 2 called it so, at a gap of -3e-9. The bound itself is true."""
    found, loaded = pf.verify(SAMPLES / "overdraft-v2.json"), pf.load(SAMPLES / "overdraft-v2.json")
    assert (found.ok, found.optimal) == (True, False)
    assert (loaded.status, loaded.certificate.optimal) == ("converged", False)


def test_a_bound_stands_beside_a_channel_that_is_said_to_be_infeasible(check, saved):
    program = pf.Program(NOISY_BIT, maximize=accuracy("S"), subject_to=information("Y") <= 0.2)
    found = check(saved(program.certify(np.eye(2))))
    assert (found.ok, found.optimal, found.global_gap) == (True, False, np.inf)
    assert "may miss a constraint by 0.5." in found.message  # log 2 − 0.2, rounded up.


def test_an_infinite_reward_proves_a_program_unbounded(check, rate_distortion):
    reverse_kl = {"of": "Y", "divergence": {"type": "divergence", "name": "reverse_kl"}}
    document = copy.deepcopy(rate_distortion) | {"certificate": None, "blocks": []}
    document["program"]["aim"] = "maximize"
    document["program"]["terms"][0]["arguments"] = reverse_kl
    document.update(
        status="unbounded", channel=[[1, 0], [0, 1]], objective="inf", values=["inf", 0]
    )
    for found in (check(document), check(document, rigorous=True)):
        assert (found.ok, found.unbounded, found.optimal) == (True, True, False)
    assert pf.load(check.path).status == "unbounded"
    assert check(document | {"channel": [[0, 1], [1, 0]]}).failed == "feasibility"
    assert check(document | {"channel": [[1, 1e-30], [1e-30, 1]]}).failed == "terms"
