"""The encoder's own frontier, on rows that each fit did not see."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import privfair_cvx as pf
from privfair_cvx._encoder.tables import limits
from privfair_cvx._present.commands.main import main

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")

# The feature is the label, and a quarter of one group has it against three quarters of the other.
# Under a gap of b, the best accuracy is 1/2 + b.
COUNTS = pd.DataFrame({"x": [0, 1, 0, 1], "sex": [*"ffmm"], "n": [3, 1, 1, 3]}).eval("paid = x")
PEOPLE = COUNTS.loc[COUNTS.index.repeat(COUNTS["n"] * 100)].drop(columns="n")


def frontier(encoder, table=PEOPLE, **more):
    return encoder.frontier(table[["x"]], table["paid"], sensitive_features=table["sex"], **more)


def of_millions(encoder, **values):
    return frontier(encoder, COUNTS, counts=COUNTS["n"] * 10**6, n_folds=2, **values)


@pytest.mark.parametrize(
    ("utility", "headline", "scale"),
    [
        ("accuracy", "accuracy", 1),
        ("balanced_accuracy", "balanced_accuracy", 1),
        ([[3, 0], [0, 3]], "gain", 3),
    ],
)
def test_a_known_trade_off_under_each_utility(utility, headline, scale):
    encoder = pf.PrivFairEncoder(utility=utility)
    front = of_millions(encoder, max_total_variation=[0.1, 0.3])
    frame = front.to_frame()
    assert list(frame)[:3] == ["max_total_variation", headline, f"{headline}_std"]
    assert (frame[headline] / scale).tolist() == pytest.approx([0.6, 0.8], abs=0.002)
    assert frame["total_variation"].tolist() == pytest.approx([0.1, 0.3], abs=0.002)
    assert front.baseline / scale == pytest.approx(0.5, abs=0.002)
    assert not hasattr(encoder, "channel_")
    assert encoder.max_total_variation is None


@pytest.mark.parametrize("weight", [None, 1000.5])
def test_the_figures_are_of_rows_that_the_fit_did_not_see(weight):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.integers(150, size=600), "paid": rng.integers(2, size=600), "sex": [*"fm"] * 300}
    )
    encoder = pf.PrivFairEncoder(utility="accuracy", quantiser="cells", n_bins=150, min_count=1)
    weights = weight and np.array([weight] + [1000] * 599)
    frame = frontier(encoder, table, sample_weight=weights, alpha=[0]).to_frame()
    assert frame["accuracy"][0] == pytest.approx(0.5, abs=0.06)
    encoder.set_params(alpha=0).fit(table[["x"]], table["paid"])
    assert encoder.audit(table, table["paid"]).accuracy > 0.65


def test_a_number_in_a_constraint_is_swept_and_a_setting_that_fails_says_why():
    budgets = ["total_variation(Z) <= limit", "accuracy(S) >= 0.7"]
    front = of_millions(
        pf.PrivFairEncoder(utility="accuracy", subject_to=budgets), limit=[0.1, 0.3]
    )
    frame = front.to_frame()
    assert frame["accuracy"].tolist() == pytest.approx([np.nan, 0.8], abs=0.002, nan_ok=True)
    assert frame["error"].notna().tolist() == [True, False]
    assert "A setting has no figures" in str(front)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "nothing to sweep"),
        ({"max_total_variance": [0.1]}, "Did you mean 'max_total_variation'"),
        ({"max_total_variation": [-1]}, "max_total_variation"),
        ({"alpha": [1], "n_folds": 1}, "n_folds"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused(values, cause):
    with pytest.raises(pf.InputError, match=cause):
        frontier(pf.PrivFairEncoder(utility="accuracy"), **values)


def test_the_plot_has_a_line_for_each_other_setting():
    utilities = ["accuracy", "balanced_accuracy"]
    front = of_millions(pf.PrivFairEncoder(), utility=utilities, max_total_variation=[0.3, 0.1])
    ax = pf.plots.frontier(front, ax=Figure().add_subplot())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("max_total_variation", "held-out accuracy")
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == [*(f"utility = {name}" for name in utilities), "without the codes"]
    assert ax.lines[1].get_xydata() == pytest.approx(np.array([[0.1, 0.6], [0.3, 0.8]]), abs=0.002)
    ax = pf.plots.frontier(front, x="utility_setting", y="leakage", ax=Figure().add_subplot())
    assert [label.get_text() for label in ax.get_xticklabels()] == utilities
    with pytest.raises(pf.InputError, match="Unknown column 'gain'"):
        pf.plots.frontier(front, y="gain")


COMMAND = [
    "frontier",
    "people.csv",
    "--label",
    "paid",
    "--sensitive",
    "sex",
    "--utility",
    "accuracy",
]


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEOPLE.to_csv("people.csv", index=False)


@pytest.mark.usefixtures("saved")
def test_the_command_gives_the_librarys_table_whatever_its_chunks(capsys, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 200)
    outputs = ["-o", "front.csv", "--report", "front.html", "--json"]
    assert main([*COMMAND, "--max-total-variation", "0.1,0.3", "--folds", "2", *outputs]) == 0
    encoder = pf.PrivFairEncoder(utility="accuracy")
    expected = frontier(encoder, max_total_variation=[0.1, 0.3], n_folds=2).to_frame()
    for found in (pd.read_csv("front.csv"), json.loads(capsys.readouterr().out)["points"]):
        frames = (own.drop(columns="error") for own in (pd.DataFrame(found), expected))
        pd.testing.assert_frame_equal(*frames, atol=1e-6)
    assert Path("front.html").read_text("utf-8").count("held-out accuracy") == 2


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "nothing to sweep"),
        (["--alpha", "1,2", "--jobs", "2"], "--jobs does not apply"),
        (["--alpha", "1,2", "-o", "front.json"], "saved as .csv"),
    ],
)
def test_the_command_refuses_what_it_would_ignore(capsys, flags, cause):
    assert main([*COMMAND, *flags]) == 2
    assert cause in capsys.readouterr().err
