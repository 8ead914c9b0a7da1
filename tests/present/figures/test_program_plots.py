"""The pictures of programs: any reward, several, none, and a minimum."""

from pathlib import Path

import numpy as np
import pytest
from known import binary_symmetric, mrs_gerber
from matplotlib.figure import Figure

import privfair_cvx as pf
from privfair_cvx import plots
from privfair_cvx.terms import accuracy, distortion, information, ldp, total_variation

AXES = {"S": ["no", "yes"], "sex": ["f", "m"], "$age$": ["young", "old"], "Y": range(4)}
SOURCE = pf.Source(np.random.default_rng(1).random((2, 2, 2, 4)) ** 3, axes=AXES)
S, Y = information("S"), information("Y")


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def floors():
    return pf.frontier(
        lambda least: pf.Program(binary_symmetric(), minimize=Y, subject_to=[least <= S]),
        least=[mrs_gerber(0.2), mrs_gerber(0.5), 0.6],
    )


@pytest.mark.parametrize(
    ("statement", "across"),
    [
        ({"maximize": information("S", divergence="chi2") - 0.1 * Y}, "belief that S = yes"),
        ({"maximize": S, "subject_to": [ldp() <= 1]}, "belief that S = yes"),
        ({"maximize": S + accuracy("sex") - 0.1 * Y}, "belief that S = yes"),
        ({"maximize": S + information("sex") - 0.1 * Y}, "distance"),
        ({"maximize": information("S", given="sex") - 0.1 * Y}, "distance"),
        ({"minimize": S, "subject_to": [Y >= 1.2]}, "distance"),
        ({"minimize": Y, "subject_to": [S >= 0.02]}, "belief that S = yes"),
        ({"maximize": accuracy("S"), "subject_to": [total_variation("sex") <= 0.01]}, "action"),
        ({"minimize": Y, "subject_to": [distortion(1 - np.eye(4)) <= 0.1]}, "code"),
    ],
    ids=str,
)
def test_the_best_scores_and_the_codes_touch_the_bound(ax, statement, across):
    result = pf.Program(SOURCE, **statement).solve()
    plots.certificate(result, ax=ax)
    *curves, bound = ax.lines
    heights = np.concatenate([curve.get_ydata() for curve in curves])
    extreme = heights.max() if "maximize" in statement else heights.min()
    found = [extreme, bound.get_ydata()[0], *ax.collections[-1].get_offsets()[:, 1]]
    np.testing.assert_allclose(found, result.objective, atol=2e-4)
    assert ax.get_ylim()[0] < result.objective < ax.get_ylim()[1]
    assert across in ax.get_xlabel()


def test_a_named_code_is_scored_under_its_own_name(ax):
    program = pf.Program(SOURCE, minimize=Y + 2 * distortion(1 - np.eye(4)))
    channel = 0.1 + 0.6 * np.eye(4)[::-1]
    certificate = program.certify(channel)
    codes, scores = plots.certificate(certificate, ax=ax).collections[-1].get_offsets().T
    assert list(codes) == [0, 1, 2, 3]
    assert SOURCE.p_y @ channel @ scores == pytest.approx(certificate.objective)


def test_an_infeasible_program_has_a_proof_to_draw_and_no_channel(ax, floors):
    result = floors[2].result
    curve, bound, _ = plots.certificate(result, ax=ax).lines
    assert max(curve.get_ydata()) - 1e-4 <= bound.get_ydata()[0] < 0
    assert ax.get_title().startswith("Infeasible")
    for plot in (plots.channel, plots.codes_by_group, plots.convergence):
        with pytest.raises(pf.InputError, match="infeasible"):
            plot(result, ax=ax)


def test_a_proof_of_format_version_1_is_drawn(ax):
    certificate = pf.load(Path(__file__).parents[2] / "samples" / "certificate-v1.json")
    curve = plots.certificate(certificate, ax=ax).lines[0]
    assert max(curve.get_ydata()) == pytest.approx(0.1610055, abs=1e-4)


def test_a_minimum_converges_down_to_its_lower_bound(ax, floors):
    steps, bound = plots.convergence(floors[0].result, ax=ax).lines
    assert min(steps.get_ydata()) >= bound.get_ydata()[0] == pytest.approx(0.2, abs=3e-6)


def test_a_frontier_shows_the_swept_term_against_the_objective(ax, floors):
    (line,) = plots.frontier(floors, ax=ax).lines
    expected = [(mrs_gerber(rate), rate) for rate in (0.2, 0.5)]
    np.testing.assert_allclose(line.get_xydata(), expected, atol=3e-6)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("information(S) (nats)", "information(Y) (nats)")
    assert ax.get_legend().get_texts()[-1].get_text() == "1 infeasible, not shown"


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("least", lambda point: point.settings["least"]),
        ("objective", lambda point: point.result.objective),
        (
            accuracy("S"),
            lambda point: (binary_symmetric().joint.sum(1) @ point.channel).max(0).sum(),
        ),
        ("2 * information(Y)", lambda point: 2 * point.result.objective),
    ],
)
def test_either_axis_takes_any_term_or_setting(ax, floors, given, read):
    (line,) = plots.frontier(floors, x=given, y=given, ax=ax).lines
    np.testing.assert_allclose(line.get_xydata().T, [[read(point) for point in floors[:2]]] * 2)


def test_codes_by_group_takes_the_axes_of_a_cost_or_those_asked_for():
    judged = pf.Program(SOURCE, maximize=S - Y - information("$age$")).certify(np.eye(4))
    for of, axes in ((None, ["$age$"]), ("sex", ["sex"]), (["sex", "S"], ["sex", "S"])):
        ax = plots.codes_by_group(judged, of=of, ax=Figure().add_subplot())
        table = SOURCE.marginal(*axes, "Y").reshape(-1, 4)
        shares = (table / table.sum(axis=1, keepdims=True)).ravel()
        np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares)
        assert ax.get_legend().get_title().get_text() == ", ".join(axes)
    with pytest.raises(pf.InputError, match="Did you mean 'sex'"):
        plots.codes_by_group(judged, of="sx")
    with pytest.raises(pf.InputError, match="Say which axis"):
        plots.codes_by_group(pf.Program(SOURCE, maximize=S).certify(np.eye(4)))


def test_sorted_codes_make_a_diagonal_and_keep_their_numbers(ax):
    judged = pf.Program(SOURCE, maximize=S).certify(np.eye(4)[[2, 0, 3, 1]])
    image = plots.channel(judged, sort=True, ax=ax).images[0]
    np.testing.assert_array_equal(image.get_array(), np.eye(4))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "0", "3", "1"]
