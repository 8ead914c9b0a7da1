"""Programs at the edges: extreme scales, constraints with no room, and infinite rewards."""

import math
from dataclasses import replace

import numpy as np
import pytest

import privfair_cvx as pf
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.judge import judge
from privfair_cvx.terms import accuracy, distortion, information, ldp

BIT = pf.Source([1, 1], axes=["Y"])
NOISY = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
FAINT = pf.Source([[501, 499], [499, 501]], axes=["S", "Y"])
SLIDES = pf.datasets.make_slides_source()
REVERSE = information("Y", divergence="reverse_kl")


def capacity(flip):
    """Of a binary symmetric channel, in nats."""
    return math.log(2) + flip * math.log(flip) + (1 - flip) * math.log(1 - flip)


# Mrs. Gerber's lemma: flipping a fifth of NOISY's symbols is best at this rate.
RATE, RELEVANCE = capacity(0.2), capacity(0.2 * 0.9 + 0.8 * 0.1)


@pytest.fixture
def verified(tmp_path):
    def check(result):
        pf.save(tmp_path / "proof.json", result)
        found = pf.verify(tmp_path / "proof.json")
        assert found.ok, found.message
        assert found.optimal == (result.status == "optimal")
        return found

    return check


@pytest.mark.parametrize("scale", [1e-12, 1e-8, 1e12])
def test_scaling_a_constraint_changes_only_its_price(scale, verified):
    floor = scale * information("S") >= scale * RELEVANCE
    cap = scale * information("Y") <= scale * RATE
    least = pf.Program(NOISY, minimize=information("Y"), subject_to=floor).solve()
    most = pf.Program(NOISY, maximize=information("S"), subject_to=cap).solve()
    assert (least.objective, most.objective) == pytest.approx((RATE, RELEVANCE), abs=1e-6)
    slope = 0.8 * math.log(0.74 / 0.26) / math.log(4)
    assert most.price(cap) * scale == pytest.approx(slope, rel=1e-2)
    assert least.price(floor) * scale == pytest.approx(1 / slope, rel=1e-2)
    assert verified(least).optimal
    assert verified(most).optimal


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_a_shortfall_is_in_the_constraints_own_units(scale, verified):
    floor = scale * accuracy("S") >= scale * 0.95
    result = pf.Program(NOISY, minimize=information("Y"), subject_to=floor).solve()
    assert verified(result).infeasible
    assert -result.certificate._proof.bound == pytest.approx(0.05 * scale, rel=1e-3, abs=0)


@pytest.mark.parametrize("method", ["auto", "joint"])
@pytest.mark.parametrize("floor", [information("S") >= 0.2, accuracy("S") >= 0.8], ids=str)
def test_where_a_floor_leaves_room_the_channel_is_proved_feasible(floor, method, verified):
    limits = [floor, ldp() <= 2.2]
    result = pf.Program(NOISY, minimize=information("Y"), subject_to=limits).solve(method)
    assert verified(result).slack == 0


def test_the_units_of_a_distortion_change_nothing(verified):
    limit = distortion(1e-10 * (1 - np.eye(2))) <= 2e-11
    result = pf.Program(BIT, minimize=information("Y"), subject_to=limit).solve()
    assert result.objective == pytest.approx(RATE, abs=1e-6)
    assert verified(result).optimal


def test_the_verifier_sees_a_miss_at_any_scale(tmp_path):
    free = pf.Program(NOISY, minimize=information("Y"), subject_to=1e-12 * information("S") >= 0)
    bound = replace(free, subject_to=1e-12 * information("S") >= 1e-13)
    certificate = free.certify(np.ones((2, 1)))
    pf.save(tmp_path / "forged.json", replace(certificate, problem=bound))
    assert pf.verify(tmp_path / "forged.json").failed == "feasibility"


@pytest.mark.parametrize("scale", [1e-9, 1e8])
def test_scaling_the_objective_leaves_the_channel_as_good(scale, verified):
    cap = information("Y") <= RATE
    result = pf.Program(NOISY, maximize=scale * information("S") + 3, subject_to=cap).solve()
    assert result.value(information("S")) == pytest.approx(RELEVANCE, abs=1e-6)
    assert result.certificate.upper_bound >= scale * RELEVANCE + 3
    assert result.certificate.global_gap <= 2e-6 * scale + 1e-13
    verified(result)


@pytest.mark.parametrize(
    ("source", "floor"),
    [
        (FAINT, information("S") >= capacity(0.499)),
        (FAINT, accuracy("S") >= 0.501),
        (NOISY, information("S") >= capacity(0.1)),
        (NOISY, information("Y") >= math.log(2)),
        (NOISY, accuracy("S") >= 0.9),
        (NOISY, distortion(1 - np.eye(2)) <= 0),
    ],
)
def test_a_floor_at_its_greatest_value_forces_a_copy_of_the_data(source, floor, verified):
    result = pf.Program(source, minimize=information("Y"), subject_to=floor).solve()
    assert result.objective == pytest.approx(math.log(2), abs=1e-7)
    assert math.log(2) - 2e-5 <= result.certificate.lower_bound <= math.log(2)
    assert result.status == "optimal" or source is FAINT
    verified(result)


def test_a_floor_at_its_greatest_value_still_lets_alike_symbols_merge():
    source = pf.Source([[9, 9, 2], [1, 1, 18]], axes=["S", "Y"])
    floor = information("S") >= capacity(0.1)
    result = pf.Program(source, minimize=information("Y"), subject_to=floor).solve()
    assert (result.status, result.objective) == ("optimal", pytest.approx(math.log(2), abs=1e-7))


def test_a_channel_that_beats_its_bound_is_infeasible_however_small_its_miss(verified):
    limit = distortion(1 - np.eye(2)) <= 0
    program = pf.Program(BIT, minimize=information("Y"), subject_to=limit)
    instance, channel = Instance.of(program), np.array([[1 - 9e-10, 9e-10], [9e-10, 1 - 9e-10]])
    assert not instance.broken(instance.read(channel).values)
    state = DualBound(instance, Effort.of(pf.Global()), program.solve().certificate._proof)
    certificate = judge(instance, channel, 0.0, state)
    assert not certificate.feasible
    assert not certificate.optimal
    assert "Only the bound is proved" in certificate.message


def test_wyners_common_information_is_bounded_and_says_how_far_it_misses(verified):
    source = pf.Source([[8, 2], [2, 8]], axes=["X", "Y"], sees=["X", "Y"])
    program = pf.Program(source, minimize="I(X,Y;U)", subject_to="I(X;Y|U) <= 0")
    result = program.solve()
    flip = (1 - math.sqrt(1 - 2 * 0.2)) / 2
    optimum = 2 * capacity(flip) - capacity(0.2)
    assert optimum - 1e-3 <= result.certificate.lower_bound <= optimum
    assert 0 < result.value("I(X;Y|U)") < 1e-6
    assert result.status == "nearly_feasible"
    assert "breaks I(X;Y|U) <= 0 by" in result.message
    verified(result)


@pytest.mark.parametrize(
    "limits",
    [
        [],
        [information("Y") <= 0.01],
        [information("Z") <= 0],
        [ldp("Z") <= 0.5, information("S") >= 0.001],
    ],
)
def test_a_reward_that_can_be_infinite_is_unbounded(limits, verified):
    result = pf.Program(SLIDES, maximize=REVERSE, subject_to=limits).solve()
    assert (result.status, result.objective) == ("unbounded", math.inf)
    assert verified(result).unbounded


@pytest.mark.parametrize("keep", [{"subject_to": ldp() <= 1}, {"floor": 0.01, "n_codes": 2}])
def test_it_is_not_where_no_code_can_rule_a_value_out(keep):
    result = pf.Program(NOISY, maximize=REVERSE, **keep).solve()
    assert result.status != "unbounded"
    assert math.isfinite(result.objective)


def test_a_users_own_f_is_as_infinite_as_a_built_in_one(verified):
    own = information("Y", divergence="inverse_ratio(t*log(t))")
    result = pf.Program(SLIDES, minimize=information("Z"), subject_to=own >= 70).solve()
    assert result.objective == pytest.approx(0, abs=1e-8)
    assert verified(result).optimal
    assert verified(pf.Program(SLIDES, maximize=own).solve()).unbounded


def test_a_floor_on_a_reward_that_can_be_infinite_costs_nothing(verified):
    limits = [REVERSE >= 7000, information("S") >= RELEVANCE]
    result = pf.Program(NOISY, minimize=information("Y"), subject_to=limits).solve()
    assert result.objective == pytest.approx(RATE, abs=1e-6)
    assert result.value(REVERSE) == math.inf
    assert verified(result).optimal
