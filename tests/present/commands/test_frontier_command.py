"""`privfair frontier` on divergences, on texts, and for a whole curve."""

import json

import numpy as np
import pandas as pd
import pytest
from known import binary_entropy, mrs_gerber

import privfair_cvx as pf
from privfair_cvx._present.commands.main import main

SOURCE = "\n[source]\njoint = [[[45, 5]], [[5, 45]]]\n"
GUESS = 'maximize = "accuracy(S)"\nsubject_to = ["information(Y, divergence=f) <= limit"]\n'
BOTTLENECK = 'maximize = "I(S;U)"\nsubject_to = {rate = "I(Y;U) <= 0.3"}\n'


@pytest.fixture
def frontier(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(declared, *flags):
        (tmp_path / "problem.toml").write_text(declared + SOURCE)
        try:
            code = main(["frontier", "problem.toml", *flags])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def test_a_list_of_divergences_is_measured_on_one_scale(frontier, tmp_path):
    flags = ["--privacy", "kl,max(t - 1, 0),-log(t)", "--max-leakage", "0.1", "--measure", "I(Y;U)"]
    assert frontier("", *flags, "-o", "front.csv", "--report", "front.html")[0] == 0
    table = pd.read_csv("front.csv")
    assert table.privacy[2] == "'-log(t)"  # A spreadsheet must not run it.
    np.testing.assert_allclose(table.leakage, 0.1, atol=1e-5)
    # Under the total variation, the best channel tells the bit a fifth of the time.
    np.testing.assert_allclose(table["I(Y;U)"][:2], [0.1, 0.2 * np.log(2)], atol=1e-4)
    assert "privacy = kl" in (tmp_path / "front.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("declared", "flags"),
    [
        (GUESS, ["--sweep", "f=tv,(t - 1)**2", "--sweep", "limit=0.09"]),
        (GUESS + 'sweep = {f = ["tv", "(t - 1)**2"], limit = 0.5}', ["--sweep", "limit=0.09"]),
    ],
)
def test_a_program_sweeps_text(frontier, declared, flags):
    points = json.loads(frontier(declared, *flags, "--json", "--report", "front.html")[1])["points"]
    assert [point["f"] for point in points] == ["tv", "(t - 1)**2"]
    assert [point["objective"] for point in points] == pytest.approx([0.572, 0.62], abs=1e-6)


@pytest.mark.parametrize(
    ("declared", "flags"),
    [
        ("beta = 1", ["--curve", "max_leakage=0.1,0.5", "--tolerance", "0.01", "--alpha", "1"]),
        (BOTTLENECK + "curve = {rate = [0.1, 0.5], tolerance = 0.01}", []),
        (BOTTLENECK.replace("0.3", "r"), ["--curve", "r=0.1,0.5", "--tolerance", "0.01"]),
    ],
)
def test_a_whole_curve_is_saved_and_verified(frontier, declared, flags):
    code, out, err = frontier(declared, *flags, "-o", "curve.json", "--json")
    assert (code, err) == (0, "")
    assert pf.verify("curve.json").curve_gap == pytest.approx(
        json.loads(out)["curve_gap"], abs=1e-6
    )
    lower, upper = pf.load("curve.json").bounds(0.123)
    assert lower <= mrs_gerber(0.123) <= upper <= lower + 0.01


def test_a_curve_states_its_gap_in_print_and_in_its_report(frontier, tmp_path):
    flags = ["--curve", "rate=0,0.7", "--max-points", "3", "--report", "curve.html"]
    code, out, err = frontier(BOTTLENECK, *flags)
    assert code == 0
    assert "Raise max_points" in err
    verdict = out.splitlines()[-1]
    assert 0 < float(verdict.split()[-1].rstrip(".")) < np.log(2) - binary_entropy(0.1)
    assert verdict in (tmp_path / "curve.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("declared", "flags", "cause"),
    [
        ("", ["--privacy", "kl,chi", "--beta", "1"], "Did you mean 'chi2'"),
        ("", ["--privacy", "kl,tv", "--critical-beta"], "depends on the divergence"),
        ("", ["--beta", "1", "--measure", "information(W)"], "Unknown axis"),
        ("", ["--beta", "1", "--tolerance", "0.1"], "belongs to a whole curve"),
        ("sweep = 1", [], "sweep must be a table"),
        ("sweep = {beta = [1]}\ncurve = {max_leakage = [0, 1]}", [], "both a sweep and a curve"),
        ("curve = {max_leakage = [0, 1], tolerence = 1}", [], "max_leakage and tolerence"),
        ("", ["--curve", "beta=0,1"], "budget for a curve"),
        ("", ["--curve", "max_leakage=1"], "two different limits"),
        ("", ["--curve", "max_leakage=0,1", "--alpha", "1,2"], "leave out a list of alpha"),
        ("", ["--curve", "max_leakage=0,1", "--no-certify"], "leave out --no-certify"),
        (BOTTLENECK.replace("0.3", "2 * r"), ["--curve", "r=0,1"], "must stand alone"),
        (BOTTLENECK, ["--curve", "r=0,1"], "never names r"),
        (BOTTLENECK, ["--privacy", "kl,tv"], "privacy cannot be mixed"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(frontier, declared, flags, cause):
    code, out, err = frontier(declared, *flags)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
