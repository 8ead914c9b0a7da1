"""Whole curves, against those that are known in closed form. No bound gets a tolerance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import binary_entropy, binary_symmetric, mrs_gerber
from matplotlib.figure import Figure

import privfair_cvx as pf
from privfair_cvx.terms import accuracy, distortion, information, ldp, maximal_leakage, sibson

SOURCE, LOG_2 = binary_symmetric(), np.log(2)
RATE, ERRORS = information("Y") <= 0.3, distortion(1 - np.eye(2))
RELEVANT = LOG_2 - binary_entropy(0.1)  # I(S;Y)
BOTTLENECK = pf.Program(SOURCE, maximize=information("S"), subject_to=[RATE])
GUESS = {"maximize": accuracy("S")}


def guessed(kept):
    """The accuracy about S of a channel that keeps the bit Y this often."""
    return 0.1 + 0.8 * kept


def flips_at(rate):
    """How often the least noisy channel within this rate flips a fair bit."""
    flips = np.linspace(0, 0.5, 3)
    for _ in range(60):
        k = int(LOG_2 - binary_entropy(flips[1]) > rate)
        flips = np.linspace(flips[k], flips[k + 1], 3)
    return flips[1]


def kept_under_sibson(limit):
    """Of order 2, a symmetric channel has the information log 2(k² + (1 − k)²)."""
    return (1 + np.sqrt(np.expm1(limit))) / 2


def assert_holds(curve, exact, count):
    for limit in np.linspace(*curve.between, count + 2)[1:-1]:
        lower, upper = curve.bounds(limit)
        assert lower <= exact(limit) <= upper
        assert upper - lower <= curve.gap


def assert_channel_serves(curve, limit):
    program, channel = curve.problem, curve.channel(limit)
    np.testing.assert_allclose(channel.sum(axis=1), 1)
    assert channel.min() >= program.floor - 1e-15
    assert channel.shape[1] <= (program.n_codes or np.inf)
    spent = pf.Program.evaluate(program, channel)
    values = dict(zip(program._terms, spent.values.values(), strict=True))
    total = curve.constraint.term._sum()
    excess = total.constant + sum(weight * values[term] for term, weight in total.parts) - limit
    assert (excess if curve.constraint.sense == "<=" else -excess) <= 1e-8
    lower, upper = curve.bounds(limit)
    assert lower - 1e-8 <= spent.objective <= upper + 1e-8


@pytest.fixture(scope="module")
def gerber():
    return BOTTLENECK.frontier(RATE, between=(0, LOG_2), tolerance=1e-3)


def test_the_band_holds_mrs_gerbers_curve_where_it_was_never_solved(gerber):
    assert isinstance(gerber, pf.Frontier)
    assert gerber.gap <= 1e-3
    assert len(gerber) <= 16  # The gap falls as 1/n². Steps would take 400 points.
    assert_holds(gerber, mrs_gerber, 1000)
    assert gerber.bounds(0)[0] <= 0 <= gerber.bounds(0)[1]


@given(limit=st.floats(0, LOG_2))
def test_each_limit_has_a_channel_within_the_band(gerber, limit):
    assert_channel_serves(gerber, limit)


@pytest.mark.parametrize(
    ("aim", "constraint", "between", "exact"),
    [
        # The privacy funnel of a binary symmetric source is an erasure, and so a straight line.
        ({"minimize": "I(S;U)"}, "I(Y;U) >= 0", (0, LOG_2), lambda r: r * RELEVANT / LOG_2),
        ({"minimize": "I(Y;U)"}, ERRORS <= 1, (0.05, 0.5), lambda d: LOG_2 - binary_entropy(d)),
        ({"minimize": ERRORS, "floor": 1e-3}, RATE, (0, 0.5), flips_at),
        (GUESS | {"n_codes": 2}, RATE, (0, 0.5), lambda r: guessed(1 - flips_at(r))),
        # This one is convex in the limit, and straight in the level.
        (GUESS, maximal_leakage() <= 1, (0, 1), lambda e: guessed(min(np.exp(e) / 2, 1))),
        (GUESS, sibson(2) <= 1, (0, 0.6), lambda e: guessed(kept_under_sibson(e))),
        (GUESS, ldp() <= 1, (0, 0.3), lambda e: guessed(1 / (1 + np.exp(-e)))),
    ],
    ids=["funnel", "rate_distortion", "floor", "decision", "maximal_leakage", "sibson", "ldp"],
)
def test_a_band_holds_its_closed_form(aim, constraint, between, exact, tmp_path):
    program = pf.Program(SOURCE, **aim, subject_to=constraint)
    curve = program.frontier(constraint, between=between, tolerance=5e-3)
    assert len(curve) <= 20  # But for ldp's short range, steps would take over 60.
    assert_holds(curve, exact, 50)
    for limit in np.linspace(*between, 7):
        assert_channel_serves(curve, limit)
    pf.save(tmp_path / "curve.json", curve)
    found = pf.verify(tmp_path / "curve.json")
    assert found.curve_gap == pytest.approx(curve.gap, abs=1e-6)
    assert found.curve_gap <= 5e-3


def test_too_few_codes_to_mix_give_steps_and_a_warning():
    program = pf.Program(SOURCE, maximize=information("S"), subject_to=[RATE], n_codes=2)
    with pytest.warns(pf.PrivFairWarning, match="steps, as a floor, n_codes.* from 4"):
        curve = program.frontier(RATE, between=(0.1, 0.5), max_points=4)
    assert_holds(curve, mrs_gerber, 50)
    assert_channel_serves(curve, 0.27)


@pytest.mark.filterwarnings("error")
def test_a_floor_on_an_infinite_reward_is_free_at_every_limit():
    floor = information("Y", divergence="reverse_kl") >= 1
    program = pf.Program(SOURCE, minimize="I(Y;U)", subject_to=floor)
    assert_holds(program.frontier(floor, between=(0, 2)), lambda limit: 0, 5)


def test_an_equivocation_may_reach_the_whole_entropy(tmp_path):
    program = pf.Program(SOURCE, maximize="I(Y;U)", subject_to={"secret": "H(S|U) >= 0.5"})
    curve = program.frontier("secret", between=(0.5, LOG_2), tolerance=1e-2)
    assert curve.between == pytest.approx((0.5, LOG_2))
    assert_holds(curve, lambda h: (LOG_2 - h) * LOG_2 / RELEVANT, 20)
    pf.save(tmp_path / "curve.json", curve)
    assert pf.verify(tmp_path / "curve.json").curve_gap <= 1e-2


def test_a_loaded_curve_answers_as_the_saved_one(gerber, tmp_path):
    pf.save(tmp_path / "curve.json", gerber)
    loaded = pf.load(tmp_path / "curve.json")
    assert loaded.bounds(0.123) == pytest.approx(gerber.bounds(0.123), abs=1e-12)
    np.testing.assert_allclose(loaded.channel(0.123), gerber.channel(0.123), atol=1e-12)
    assert loaded.constraint == RATE
    assert "the optimum is bounded to within" in repr(loaded)


def test_some_of_its_points_are_only_a_frontier(gerber, tmp_path):
    for part in (gerber[1:3], gerber.pareto()):
        assert not hasattr(part, "bounds")
    pf.save(tmp_path / "part.json", gerber[1:3])
    assert pf.verify(tmp_path / "part.json").curve_gap is None


def test_ctrl_c_returns_a_wider_band(monkeypatch):
    solve, solved = pf.Program.solve, []

    def stop_at_the_fourth(program, *arguments, **options):
        solved.append(program)
        if len(solved) == 4:
            raise KeyboardInterrupt
        return solve(program, *arguments, **options)

    monkeypatch.setattr(pf.Program, "solve", stop_at_the_fourth)
    curve = BOTTLENECK.frontier(RATE, between=(0.1, 0.6))
    assert (curve.interrupted, len(curve)) == (True, 3)
    assert_holds(curve, mrs_gerber, 20)


def test_a_limit_that_fails_leaves_the_band_valid(monkeypatch):
    solve = pf.Program.solve

    def only_the_ends(program, *arguments, **options):
        if program.subject_to[0].limit not in (0.1, 0.6):
            raise pf.SolverError("no luck")
        return solve(program, *arguments, **options)

    monkeypatch.setattr(pf.Program, "solve", only_the_ends)
    with pytest.warns(pf.PrivFairWarning, match="More points there did not narrow them"):
        assert_holds(BOTTLENECK.frontier(RATE, between=(0.1, 0.6)), mrs_gerber, 20)


def test_the_plot_is_the_band(gerber):
    ax = pf.plots.frontier(gerber, ax=Figure().add_subplot())
    (limits, reached), (_, bound) = (line.get_xydata().T for line in ax.lines)
    exact = np.array([mrs_gerber(limit) for limit in limits[1:-1]])
    assert (reached[1:-1] <= exact).all()
    assert (exact <= bound[1:-1]).all()
    assert (bound - reached).max() == pytest.approx(gerber.gap)
    assert ax.get_xlabel() == "limit on information(Y) (nats)"
    assert pf.plots.frontier(gerber, x="accuracy(Y)", ax=ax).get_xlabel() == "accuracy(Y)"


@pytest.mark.parametrize(
    ("constraint", "options", "cause"),
    [
        (information("Z") <= 1, {}, "not one of the program's constraints"),
        ("rate", {}, "Unknown constraint"),
        ([RATE, RATE], {}, "one constraint, not 2"),
        (RATE, {"between": 0.5}, "two different limits"),
        (RATE, {"between": (0, np.inf)}, "must be a finite number"),
        (RATE, {"between": (0, 1e-18)}, "differ only by rounding"),
        (RATE, {"between": (-1, 0.5)}, r"infeasible at information\(Y\) <= -1"),
        (RATE, {"tolerance": 1e-12}, "lost in rounding"),
        (RATE, {"max_points": 1}, "max_points"),
    ],
)
def test_bad_input_names_its_cause(constraint, options, cause):
    with pytest.raises(pf.InputError, match=cause):
        BOTTLENECK.frontier(constraint, **({"between": (0, 0.5)} | options))


def test_a_limit_outside_the_curve_is_refused(gerber):
    for ask in (gerber.bounds, gerber.channel):
        with pytest.raises(pf.InputError, match="outside this curve"):
            ask(0.7)
