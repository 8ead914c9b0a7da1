"""Sweeps of the divergence, and of other texts."""

import cvxpy as cp
import numpy as np
import pytest
from known import binary_entropy, binary_symmetric, mrs_gerber
from matplotlib.figure import Figure

import privfair_cvx as pf
from privfair_cvx.terms import information, ldp

SOURCE = binary_symmetric()
LIMITS = [0.1, 0.3]
# How often a symmetric channel on a fair bit keeps it, when it spends this much under each f.
KEPT = {"chi2": lambda spent: (1 + np.sqrt(spent)) / 2, "tv": lambda spent: 0.5 + spent}


def guess(f, limit):
    leakage = information("Y", divergence=f)
    return pf.Program(SOURCE, maximize="accuracy(S)", subject_to=leakage <= limit)


@pytest.fixture(scope="module")
def divergences():
    return pf.frontier(pf.Problem(SOURCE), privacy=["kl", "chi2"], max_leakage=LIMITS)


@pytest.fixture(scope="module")
def programs():
    return pf.frontier(guess, f=["tv", "chi2"], limit=LIMITS)


def test_each_point_is_solved_under_its_own_divergence(divergences):
    frame = divergences.to_frame()
    assert list(frame.privacy) == ["kl", "kl", "chi2", "chi2"]
    assert [str(point.result.problem.privacy) for point in divergences] == list(frame.privacy)
    np.testing.assert_allclose(frame.leakage, LIMITS * 2, atol=1e-5)
    np.testing.assert_allclose(frame.utility[:2], list(map(mrs_gerber, LIMITS)), atol=1e-6)
    assert frame.pareto.all()  # Though kl has more utility at the same number.


def test_a_function_of_programs_takes_texts(programs):
    kept = np.array([KEPT[f](limit) for f in ("tv", "chi2") for limit in LIMITS])
    np.testing.assert_allclose(programs.to_frame().objective, 0.1 + 0.8 * kept, atol=1e-6)


def test_a_plot_measures_every_channel_by_one_term(programs):
    ax = pf.plots.frontier(programs, x="information(Y)", ax=Figure().add_subplot())
    kept = np.array([KEPT["chi2"](limit) for limit in LIMITS])
    expected = np.log(2) - binary_entropy(kept)
    np.testing.assert_allclose(ax.lines[1].get_xdata(), expected, atol=1e-4)
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["f = tv", "f = chi2"]


def test_the_default_measure_is_the_first_divergence(divergences, programs):
    ax = pf.plots.frontier(programs, ax=Figure().add_subplot())
    assert ax.get_xlabel() == "information(Y, divergence=tv)"
    np.testing.assert_allclose(ax.lines[1].get_xdata(), np.sqrt(LIMITS) / 2, atol=1e-4)
    ax = pf.plots.frontier(divergences, ax=Figure().add_subplot())
    assert ax.get_xlabel() == "information(Y) (nats)"
    assert all(up <= mrs_gerber(across) + 1e-9 for across, up in ax.lines[1].get_xydata())
    assert "its own divergence" in pf.plots.frontier(divergences, x="leakage", ax=ax).get_xlabel()


def test_texts_alone_are_drawn_as_one_point_each():
    front = pf.frontier(guess, f=["tv", "chi2"], limit=0.1)
    ax = pf.plots.frontier(front, ax=Figure().add_subplot())
    assert [len(line.get_xdata()) for line in ax.lines] == [1, 1]
    with pytest.raises(pf.InputError, match="swept over texts"):
        pf.plots.frontier(front, x="f", ax=ax)


def test_what_depends_on_the_scale_is_refused(divergences):
    for ask in (divergences.critical_beta, lambda: divergences.best(max_leakage=0.2)):
        with pytest.raises(pf.InputError, match="several divergences"):
            ask()
    assert divergences.best("information(Y) <= 0.11") is divergences[0]
    with pytest.raises(pf.InputError, match="Did you mean 'chi2'"):
        pf.frontier(pf.Problem(SOURCE), privacy=["kl", "chi"], beta=0.1)


def test_objects_are_passed_on_and_recorded_by_their_text():
    own = pf.FDivergence(lambda t: cp.square(t - 1))
    front = pf.frontier(guess, f=[own, "chi2"], limit=0.1)
    assert front[0].settings["f"] == str(own)
    assert front[0].result.objective == pytest.approx(front[1].result.objective, abs=1e-6)
    limited = pf.frontier(
        lambda term: pf.Program(SOURCE, maximize="accuracy(S)", subject_to=term <= 0.5),
        term=[ldp(), information("Y")],
    )
    assert [point.settings["term"] for point in limited] == ["ldp()", "information(Y)"]


def test_it_is_saved_resumed_and_verified(divergences, tmp_path, monkeypatch):
    path, grid = tmp_path / "sweep.json", {"privacy": ["kl", "chi2"], "max_leakage": LIMITS}
    pf.frontier(pf.Problem(SOURCE), **grid, checkpoint=path)
    assert pf.verify(path).optimal
    monkeypatch.setattr(pf.Problem, "solve", pytest.fail)
    for front in (pf.load(path), pf.frontier(pf.Problem(SOURCE), **grid, checkpoint=path)):
        assert [point.settings for point in front] == [point.settings for point in divergences]
        np.testing.assert_allclose(front.to_frame().utility, divergences.to_frame().utility)


def test_a_printed_gap_is_never_below_the_proved_one(divergences):
    for row, point in zip(repr(divergences).splitlines()[1:], divergences, strict=True):
        assert point.global_gap <= float(row.split()[-5]) <= 1.11 * point.global_gap
