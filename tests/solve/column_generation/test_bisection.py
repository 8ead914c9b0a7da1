"""Minimising a cap, against closed forms, and forgeries of its proof."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import privfair_cvx as pf
from privfair_cvx.terms import (
    distortion,
    information,
    ldp,
    lift,
    maximal_leakage,
    per_code,
    sibson,
)

SAMPLE = Path(__file__).parents[2] / "samples" / "least_epsilon-v3.json"
FOUR, ERRORS = pf.Source([1, 1, 1, 1], axes=["Y"]), distortion(1 - np.eye(4))


def least(term, *limits):
    return pf.Program(FOUR, minimize=term, subject_to=limits)


# Randomised response, which reports the truth with the chance 0.7, is the best for each.
@pytest.mark.parametrize(
    ("term", "optimum"),
    [
        (ldp(), math.log(7)),
        (2 * ldp() + 1, 2 * math.log(7) + 1),
        (ldp(delta=0.1), math.log(6)),
        (ldp(delta=0.7), 0.0),
        (maximal_leakage(), math.log(2.8)),
        (sibson(2), math.log(4 * 0.52)),
        (lift(), math.log(2.8)),
        (per_code(information("Y")), 0.7 * math.log(2.8) + 0.3 * math.log(0.4)),
    ],
    ids=str,
)
def test_both_ends_are_proved_and_hold_the_closed_form(term, optimum, tmp_path):
    result = least(term, ERRORS <= 0.3).solve()
    pf.save(tmp_path / "proof.json", result)
    found = pf.verify(tmp_path / "proof.json")
    assert (result.status, found.optimal, found.slack) == ("optimal", True, 0)
    assert found.lower_bound <= optimum <= found.upper_bound


def test_the_price_is_the_slope_of_the_closed_form():
    result = least(ldp(), ERRORS <= 0.3).solve()
    assert result.price(ERRORS <= 0.3) == pytest.approx(1 / 0.3 + 1 / 0.7, rel=1e-3)


def test_under_a_floor_on_an_information():
    floor = math.log(2) + 0.74 * math.log(0.74) + 0.26 * math.log(0.26)
    source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
    result = pf.Program(source, minimize=ldp(), subject_to=information("S") >= floor).solve()
    assert (result.status, result.objective) == ("optimal", pytest.approx(math.log(4), abs=1e-6))


def test_with_no_constraint_or_none_that_can_be_met():
    assert least(ldp()).solve().objective == 0
    assert least(ldp(), ERRORS <= 0.1, information("Y") <= 0.1).solve().status == "infeasible"
    exact = least(ldp(), ERRORS <= 0).solve()
    assert (exact.status, exact.objective) == ("converged", math.inf)
    assert exact.certificate.lower_bound > 10


def test_any_channel_can_be_certified_but_no_local_method_applies():
    program = least(ldp(), ERRORS <= 0.3)
    certificate = program.certify(0.8 * np.eye(4) + 0.05)
    assert certificate.global_gap == pytest.approx(math.log(17 / 7), abs=1e-6)
    with pytest.raises(pf.InputError, match="cannot minimise ldp"):
        program.solve("joint")


def test_the_sample_verifies_and_survives_loading(tmp_path):
    pf.save(tmp_path / "again.json", pf.load(SAMPLE))
    for path in (SAMPLE, tmp_path / "again.json"):
        assert pf.verify(path).lower_bound == pytest.approx(math.log(7), abs=1e-6)


def raise_the_limit(certificate):
    certificate["proof"]["limit"] += 1e-4


def raise_the_bound(certificate):
    certificate["lower_bound"] += 1e-7


def weigh_the_cap_as_a_cost(certificate):
    certificate["proof"] = certificate["proof"]["proof"]


@pytest.mark.parametrize("forge", [raise_the_limit, raise_the_bound, weigh_the_cap_as_a_cost])
def test_a_proof_that_claims_more_is_refused(forge, tmp_path):
    document = json.loads(SAMPLE.read_text())
    forge(document["certificate"])
    (tmp_path / "forged.json").write_text(json.dumps(document))
    assert pf.verify(tmp_path / "forged.json").failed == "bound"
