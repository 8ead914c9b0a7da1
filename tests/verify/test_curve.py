"""A saved curve that claims more than its points prove is refused."""

import copy
from pathlib import Path

import numpy as np
import pytest
from known import binary_symmetric, mrs_gerber

import privfair_cvx as pf

SAMPLE = Path(__file__).parents[1] / "samples" / "curve-v3.json"


def traced(constraint, between, aim="information(S)", **more):
    program = pf.Program(binary_symmetric(), maximize=aim, subject_to=constraint, **more)
    return program.frontier(constraint, between=between, tolerance=0.05)


@pytest.fixture(scope="module")
def curve(saved):
    return saved(traced("information(Y) <= 1", (0, 0.69)))


def lower_a_line(document):
    certificate = document["points"][1]["result"]["certificate"]
    certificate["upper_bound"] -= 1e-7
    certificate["global_gap"] = certificate["upper_bound"] - certificate["lower_bound"]


def tilt_a_line_and_its_price(document):
    document["slopes"][1] *= 0.99
    document["points"][1]["result"]["certificate"]["proof"]["duals"]["prices"][0] *= 0.99


def mix_other_codes(document):
    """With its codes in another order a channel is as good, but not when it is mixed in."""
    for point, order in zip(document["points"][-2:], (1, -1), strict=True):
        channel = np.array(point["result"]["channel"])
        point["result"]["channel"] = channel[:, np.argsort(channel[0])[::order]].tolist()
    document["mixings"][-1] = "entry_by_entry"


@pytest.mark.parametrize(
    ("forge", "failed"),
    [
        (lower_a_line, "bound"),
        (tilt_a_line_and_its_price, "bound"),
        (lambda d: d["slopes"].__setitem__(1, 0.99 * d["slopes"][1]), "curve"),
        (lambda d: d["slopes"].__setitem__(1, 1.01 * d["slopes"][1]), "curve"),
        (lambda d: d["slopes"].__setitem__(0, 0.0), "curve"),  # A limit of zero has no price.
        (mix_other_codes, "curve"),
        (lambda d: d["points"][-1]["settings"].update(limit=0.693), "bound"),
        (lambda d: d["points"][1]["settings"].update(limit=0.01), "feasibility"),
        (lambda d: d["points"].reverse(), "format"),
        (lambda d: d["points"].pop(1), "format"),
        (lambda d: d["points"][1].update(result=None), "format"),
        (lambda d: d["points"][1]["result"].update(program=d["program"]), "format"),
        (lambda d: d.update(constraint=1), "format"),
    ],
)
def test_a_forged_curve_is_refused(check, curve, forge, failed):
    document = copy.deepcopy(curve)
    forge(document)
    found = check(document)
    assert (found.ok, found.failed, found.curve_gap) == (False, failed, None)


def test_the_gap_is_recomputed_from_what_is_left(check, curve):
    whole, fewer = check(curve).curve_gap, copy.deepcopy(curve)
    for name in ("points", "slopes", "mixings"):
        del fewer[name][1]
    fewer["mixings"][0] = "side_by_side"
    assert whole <= 0.05
    assert check(fewer).curve_gap > 1.5 * whole
    assert check(curve | {"mixings": [None] * len(curve["mixings"])}).curve_gap > 0.1


@pytest.mark.parametrize(
    ("constraint", "more", "edit", "cause"),
    [
        ("ldp() <= 1", {}, {"mixings": ["side_by_side"]}, "only steps"),
        ("ldp() <= 1", {}, {"slopes": [0.0, 0.0]}, "only steps"),
        ("information(Y) <= 1", {"n_codes": 2}, {"mixings": ["side_by_side"]}, "too many codes"),
        ("information(Y) <= 1", {"floor": 1e-9}, {"mixings": ["side_by_side"]}, "the floor"),
    ],
)
def test_a_step_cannot_pass_for_a_chord_or_a_line(check, saved, constraint, more, edit, cause):
    document = saved(traced(constraint, (0.3, 0.33), "accuracy(S)", **more))
    assert check(document).ok
    assert cause in check(document | edit).message


def test_a_curve_passes_in_ball_arithmetic(check, curve):
    pytest.importorskip("flint")
    assert check(curve, rigorous=True).curve_gap == pytest.approx(check(curve).curve_gap)


def test_a_curve_of_format_version_3_opens_and_verifies():
    lower, upper = pf.load(SAMPLE).bounds(0.123)
    assert lower <= mrs_gerber(0.123) <= upper
    assert upper - lower <= pf.verify(SAMPLE).curve_gap + 1e-6 <= 0.05
