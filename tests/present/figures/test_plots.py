import io
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import rel_entr

import privfair_cvx as pf
from privfair_cvx import plots

AWKWARD = ["$x_{$", "<script>", "_$a$"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def binary_symmetric(flip=0.1):
    return pf.Source(np.array([[[1 - flip, flip]], [[flip, 1 - flip]]]) / 2)


@pytest.fixture(scope="module")
def slides():
    return pf.Problem(pf.datasets.make_slides_source(), alpha=1, beta=1 / 7).solve()


@pytest.fixture(scope="module")
def binary():
    return pf.Source(pf.datasets.make_slides_source().joint[[0, 2]])


@pytest.fixture(scope="module")
def front(binary):
    return pf.frontier(pf.Problem(binary), alpha=[0, 5], beta=[0.3, 0.05, 0.1])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=400)
    return pd.DataFrame(
        {
            "$x_{$": np.array(AWKWARD)[kind],
            "$y^{$": np.where(rng.random(400) < 0.1 + 0.4 * kind, "<b>", "$no_{$"),
            "$z\\{$": rng.choice(AWKWARD, 400),
        }
    )


@pytest.fixture(scope="module")
def encoder(table):
    X, y, z = table.iloc[:, :1], table.iloc[:, 1], table.iloc[:, 2]
    return pf.PrivFairEncoder(alpha=1).fit(X, y, sensitive_features=z)


def drawn_text(ax):
    """What the renderer was told to write. TeX would come out in pieces, or raise."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return [node.text for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


def dots(ax):
    return np.asarray(ax.collections[-1].get_offsets())


def test_the_curve_matches_a_search_over_every_posterior(ax):
    beta = 0.4
    result = pf.Problem(binary_symmetric(), beta=beta).solve()
    assert plots.certificate(result, ax=ax) is ax
    beliefs, heights = ax.lines[0].get_data()

    # By symmetry λ is constant, so a code's score is its information less its cost.
    q = np.linspace(0, 1, 20_001)[:, None]
    s = 0.1 + 0.8 * q
    cost = beta * (rel_entr(q, 0.5) + rel_entr(1 - q, 0.5))
    expected = (s * np.log(2 * beliefs) + (1 - s) * np.log(2 - 2 * beliefs) - cost).max(axis=0)
    np.testing.assert_allclose(heights, expected, atol=3e-5)
    best = (rel_entr(s, 0.5) + rel_entr(1 - s, 0.5) - cost).max()
    assert ax.lines[1].get_ydata()[0] == pytest.approx(best, abs=2e-6)
    assert ax.get_title().startswith("Globally optimal")


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 1, "beta": 0.1},
        {"alpha": 1, "beta": 0.2, "privacy": "tv"},
        {"alpha": 1, "beta": 0.1, "fairness": "equalized_odds"},
        {"max_unfairness": 0, "max_leakage": 0.3},
    ],
    ids=str,
)
def test_an_optimal_channels_codes_lie_where_the_curve_touches_the_line(ax, binary, options):
    result = pf.Problem(binary, **options).solve()
    plots.certificate(result, ax=ax)
    beliefs, heights = ax.lines[0].get_data()
    x, y = dots(ax).T
    np.testing.assert_allclose(x, result.p_s_given_u[result.p_u > 1e-6, 1], atol=1e-9)
    np.testing.assert_allclose(y, result.objective, atol=1e-4)
    np.testing.assert_allclose(np.interp(x, beliefs, heights), result.objective, atol=1e-4)
    assert heights.max() <= result.certificate.upper_bound + 1e-4


def test_a_poor_channels_codes_average_to_its_objective_below_the_line(ax, binary):
    channel = np.random.default_rng(0).dirichlet(np.ones(3), 9)
    certificate = pf.Problem(binary, alpha=1, beta=0.1).certify(channel)
    plots.certificate(certificate, ax=ax)
    assert binary.p_y @ channel @ dots(ax)[:, 1] == pytest.approx(certificate.objective)
    assert ax.get_ylim()[0] < dots(ax)[:, 1].min() < certificate.upper_bound - 0.1
    assert ax.get_title().startswith("Not proved optimal")


def test_a_channel_over_budget_is_not_shown_as_certified(ax):
    plots.certificate(pf.Problem(binary_symmetric(), max_leakage=0.1).certify(np.eye(2)), ax=ax)
    assert "breaks a budget" in ax.get_title()


def test_three_classes_are_a_triangle_with_each_code_at_its_belief(ax, slides):
    plots.certificate(slides, ax=ax)
    _, second, third = slides.p_s_given_u.T
    np.testing.assert_allclose(dots(ax).T, [second + third / 2, third * np.sqrt(3) / 2], atol=1e-9)
    assert {"S = 0", "S = 1", "S = 2"} <= set(drawn_text(ax))


@pytest.mark.parametrize("beta", [0.1, 0.95])
def test_four_classes_are_slices_that_touch_the_line(ax, beta):
    source = pf.Source(np.random.default_rng(0).random((4, 2, 3)) ** 4)
    result = pf.Problem(source, alpha=1, beta=beta).solve()
    plots.certificate(result, ax=ax)
    *slices, _ = ax.lines
    assert len(slices) >= 2
    for line in slices:
        assert max(line.get_ydata()) == pytest.approx(result.objective, abs=1e-4)


def test_an_impossible_class_is_left_out(ax):
    joint = np.insert(binary_symmetric().joint, 1, 0, axis=0)
    plots.certificate(pf.Problem(pf.Source(joint), beta=0.4).solve(), ax=ax)
    assert ax.get_xlabel().endswith("S = 2")


def test_a_bound_by_data_processing_is_two_bars(ax):
    plots.certificate(pf.Problem(binary_symmetric()).certify(np.eye(2)), ax=ax)
    information = np.log(2) + 0.1 * np.log(0.1) + 0.9 * np.log(0.9)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([information] * 2)


def test_a_frontier_has_a_line_for_each_other_setting(ax, front):
    assert plots.frontier(front, ax=ax) is ax
    for line, alpha in zip(ax.lines, (0, 5), strict=True):
        results = [point.result for point in front if point.settings["alpha"] == alpha]
        expected = sorted(((r.leakage, r.utility) for r in results), reverse=True)
        np.testing.assert_allclose(line.get_xydata(), expected)
    assert {"alpha = 0", "alpha = 5", "proved optimal"} <= set(drawn_text(ax))


def test_another_cost_regroups_the_lines(ax, front):
    plots.frontier(front, x="unfairness", ax=ax)
    assert len(ax.lines) == 3
    assert list(ax.lines[0].get_xdata()) == [front[k].result.unfairness for k in (1, 4)]


def test_the_default_cost_is_that_of_the_setting_with_the_most_values(ax, front):
    longer_in_alpha = pf.frontier(front.problem, alpha=[0, 1, 5], beta=[0.05, 0.1])
    assert plots.frontier(longer_in_alpha, ax=ax).get_xlabel().startswith("unfairness")


def test_unproved_points_are_hollow_and_failed_ones_absent(ax, front):
    unproved = replace(front[0], result=replace(front[0].result, certificate=None))
    failed = replace(front[1], result=None, error="failed")
    plots.frontier(replace(front, points=(unproved, failed, front[2])), ax=ax)
    is_white = (ax.collections[0].get_facecolors() == 1).all(axis=1)
    assert is_white.tolist() == [False, True]
    assert "not proved optimal" in drawn_text(ax)
    with pytest.raises(pf.InputError, match="nothing to draw"):
        plots.frontier(replace(front, points=(failed,)), ax=ax)


def test_runs_share_one_picture_of_convergence(ax, slides):
    slow = slides.problem.solve(pf.Gradient(max_iterations=5))
    plots.convergence(slow, label="$x_{$", ax=ax)
    assert plots.convergence(slides, ax=ax) is ax
    assert list(ax.lines[0].get_ydata()) == [step.objective for step in slow.history]
    assert ax.lines[2].get_ydata()[0] == slides.certificate.upper_bound
    assert {"$x_{$", "global"} <= set(drawn_text(ax))


def test_the_channel_shows_the_codes_in_use(ax, slides):
    padded = replace(slides, channel=np.insert(slides.channel, 1, 0, axis=1))
    assert plots.channel(padded, ax=ax) is ax
    np.testing.assert_array_equal(ax.images[0].get_array(), slides.channel)
    assert [label.get_text() for label in ax.get_xticklabels()][:2] == ["0", "2"]


def test_codes_by_group_skips_an_empty_group(ax):
    joint = np.array([[[3, 1], [0, 0], [0, 2]], [[0, 0], [0, 0], [1, 1]]])
    certificate = pf.Problem(pf.Source(joint)).certify(np.eye(2))
    assert plots.codes_by_group(certificate, ax=ax) is ax
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([3 / 4, 1 / 4, 1 / 4, 3 / 4])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0", "2"]


def test_many_symbols_and_groups_go_unnamed(ax):
    source = pf.Source(np.random.default_rng(0).random((2, 12, 30)))
    certificate = pf.Problem(source).certify(np.eye(30)[::-1])
    np.testing.assert_array_equal(
        plots.channel(certificate, ax=ax).images[0].get_array(), np.eye(30)
    )
    assert len(dots(plots.codes_by_group(certificate, ax=Figure().add_subplot()))) == 12 * 30


@pytest.mark.parametrize(
    ("plot", "expected"),
    [
        (plots.channel, AWKWARD),
        (plots.codes_by_group, [*AWKWARD, "$z\\{$"]),
        (plots.certificate, ["the server's belief that $y^{$ = <b>"]),
    ],
)
def test_a_users_names_are_drawn_as_written(ax, encoder, plot, expected):
    assert set(expected) <= set(drawn_text(plot(encoder, ax=ax)))


def test_a_loaded_encoder_shows_what_its_file_holds(ax, encoder, table, tmp_path):
    pf.save(tmp_path / "model.json", encoder)
    loaded = pf.load(tmp_path / "model.json")
    np.testing.assert_array_equal(
        plots.channel(loaded, ax=ax).images[0].get_array(), encoder.channel_
    )
    with pytest.raises(pf.InputError, match="Pass its audit"):
        plots.codes_by_group(loaded, ax=ax)
    with pytest.raises(pf.InputError, match="no certificate"):
        plots.certificate(loaded, ax=ax)

    audit = loaded.audit(table.iloc[:, :1], table.iloc[:, 1], sensitive_features=table.iloc[:, 2])
    trained, audited = (
        plots.codes_by_group(x, ax=Figure().add_subplot()) for x in (encoder, audit)
    )
    heights = [[bar.get_height() for bar in each.patches] for each in (trained, audited)]
    np.testing.assert_allclose(*heights)


def test_with_no_axes_it_opens_a_figure_and_changes_no_setting(slides):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    before = dict(matplotlib.rcParams)
    figure = plots.certificate(slides).figure
    assert pyplot.fignum_exists(figure.number)
    pyplot.close(figure)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("name", plots.__all__)
def test_a_bare_array_is_refused(name):
    with pytest.raises(pf.InputError, match=f"plots.{name} takes .* not ndarray"):
        getattr(plots, name)(np.eye(2))


def test_other_mistakes_are_named(slides, front):
    with pytest.raises(pf.InputError, match="Did you mean 'leakage'"):
        plots.frontier(front, x="leak")
    with pytest.raises(pf.InputError, match="one Matplotlib Axes, not Figure"):
        plots.channel(slides, ax=Figure())
    with pytest.raises(pf.InputError, match=r"problem\.certify"):
        plots.certificate(replace(slides, certificate=None))
    with pytest.raises(pf.PrivFairError, match="not fitted"):
        plots.channel(pf.PrivFairEncoder())


def test_without_matplotlib_it_says_what_to_install(slides, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    with pytest.raises(pf.PrivFairError, match="pip install matplotlib"):
        plots.channel(slides)
