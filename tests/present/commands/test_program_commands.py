"""solve and frontier on programs, from files and from flags."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known import mrs_gerber

import privfair_cvx as pf
from privfair_cvx._present.commands.main import main

EXAMPLES = Path(__file__).parents[3] / "examples"
BOTTLENECK = """# Größe
maximize = "information(année)"
subject_to = ["information(Y) <= rate"]
numbers = { rate = 0.2 }

[source]
axes = ["année", "Y"]
joint = [[9, 1], [1, 9]]
"""


@pytest.fixture
def privfair(capsys):
    def run(*words):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def program(tmp_path):
    (tmp_path / "program.toml").write_text(BOTTLENECK, encoding="utf-8")
    return tmp_path / "program.toml"


def test_two_attributes_and_ones_own_f_are_solved_and_verified(privfair, tmp_path):
    proof = tmp_path / "proof.json"
    code, out, _ = privfair("solve", EXAMPLES / "two_attributes.toml", "--certificate", proof)
    assert (code, "Globally optimal" in out) == (0, True)
    assert privfair("verify", proof)[0] == 0
    result = pf.load(proof)
    source = result.problem.source
    women, men = (row @ result.channel / row.sum() for row in source.marginal("sex", "Y"))
    assert np.abs(women - men).sum() / 2 == pytest.approx(0.05, abs=1e-5)
    jeffreys = result.value("information(Y) + information(Y, divergence=reverse_kl)")
    assert result.objective == pytest.approx(result.value("information(S)") - 0.02 * jeffreys)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_program_with_a_named_number(privfair, program, encoding):
    program.write_text(BOTTLENECK, encoding=encoding, newline="\r\n")
    figures = json.loads(privfair("solve", program, "--json")[1])
    assert figures["lower_bound"] <= mrs_gerber(0.2) <= figures["upper_bound"]
    assert list(figures["values"].values()) == pytest.approx([mrs_gerber(0.2), 0.2], abs=2e-6)
    assert "année" in next(iter(figures["values"]))
    assert "utility" not in figures


@pytest.mark.parametrize("encoding", ["cp1250", "cp1252"])
def test_a_program_in_a_code_page_is_refused_and_not_garbled(privfair, program, encoding):
    program.write_text(BOTTLENECK, encoding=encoding)
    code, _, err = privfair("solve", program)
    assert code == 2
    assert "is not UTF-8, which TOML and JSON must be" in err


def test_a_flag_replaces_the_aim_and_adds_to_the_constraints(privfair, program):
    flags = ["--minimize", "information(Y)", "--json", "--subject-to"]
    code, out, _ = privfair("solve", program, *flags, f"information(année) >= {mrs_gerber(0.1)}")
    assert (code, json.loads(out)["objective"]) == (0, pytest.approx(0.1, abs=3e-6))

    proof = program.with_name("proof.json")
    code, out, _ = privfair("solve", program, *flags, "information(année) >= 0.3", "-o", proof)
    figures = json.loads(out)
    assert (code, figures["status"], figures["objective"]) == (1, "infeasible", None)
    assert pf.verify(proof).ok


def test_privacy_takes_a_formula(privfair):
    flags = ["--privacy", "t * log(t)", "--json"]
    _, out, _ = privfair("solve", EXAMPLES / "binary_symmetric.toml", *flags)
    assert json.loads(out)["objective"] == pytest.approx(0.1610055, abs=1e-6)


def test_a_sweep_of_a_named_number_with_its_report(privfair, program):
    figures, report = program.with_name("front.csv"), program.with_name("front.html")
    flags = ["--subject-to", "information(année) >= 0.1", "-o", figures, "--report", report]
    code, out, _ = privfair("frontier", program, "--sweep", "rate=0.05,0.2,0.5", "--json", *flags)
    assert code == 0
    assert [p["status"] for p in json.loads(out)["points"]] == ["infeasible", *["optimal"] * 2]
    expected = [np.nan, mrs_gerber(0.2), mrs_gerber(0.5)]
    np.testing.assert_allclose(pd.read_csv(figures).objective, expected, atol=2e-6)
    page = report.read_text(encoding="utf-8")
    assert "Of 3 settings, 2 have codes that meet every limit" in page
    assert "information(Y) &lt;= 0.05" in page


def test_a_program_on_a_table(privfair, tmp_path):
    rows = [(y, y ^ (k < 10), k % 2) for y in (0, 1) for k in range(100)]
    pd.DataFrame(rows, columns=["y", "s", "z"]).to_csv(tmp_path / "table.csv", index=False)
    flags = ["--label", "s", "--sensitive", "z", "--json", "--sweep", "beta=0.3"]
    aim = ["--maximize", "information(S) - beta * information(Y)"]
    _, out, _ = privfair("frontier", tmp_path / "table.csv", *flags, *aim)
    assert json.loads(out)["points"][0]["objective"] == pytest.approx(0.1610055, abs=1e-6)


def test_a_small_critical_beta_is_printed_with_its_digits(privfair, tmp_path):
    path = tmp_path / "weak.json"
    path.write_text(json.dumps({"source": {"joint": [[[51, 49]], [[49, 51]]]}}))
    out = privfair("frontier", path, "--beta", "1", "--critical-beta")[1]
    assert float(out.split()[-1].rstrip(".")) == pytest.approx(0.0004, rel=0.005)


@pytest.mark.parametrize(
    ("edit", "words", "cause"),
    [
        (("numbers", "beta = 1\nnumbers"), ["solve"], "beta cannot be mixed"),
        (("", ""), ["solve", "--privacy", "js"], "privacy cannot be mixed"),
        (("", ""), ["frontier", "--alpha", "1,2"], "alpha cannot be mixed"),
        (("maximize", "maximise"), ["solve"], "Did you mean 'maximize'"),
        (("maximize", "# maximize"), ["solve"], "one of maximize and minimize"),
        (('"information(année)"', "1"), ["solve"], "must be one text"),
        (('"information(Y) <= rate"', "1"), ["solve"], "must list texts"),
        (("(année)", "(annee)"), ["solve"], "Did you mean 'année'"),
        (("numbers", "# numbers"), ["solve"], "rate is not a term, and has no value"),
        (("0.2", "true"), ["solve"], "rate, in numbers, must be a finite number"),
        (('["année", "Y"]', '["Y"]'), ["solve"], "joint"),
        (('["année", "Y"]', "{ S = [0, 1], Y = [0, 1] }"), ["solve"], "list the axes in order"),
        (("joint", "values = { y = [0, 1] }\njoint"), ["solve"], "Did you mean 'Y'"),
        (("joint", "values = { Y = [0, 1, 2] }\njoint"), ["solve"], "needs a list of 2"),
        (("joint", "values = { Y = [0, 0] }\njoint"), ["solve"], "listed twice"),
        (("", ""), ["solve", "--maximize", "__import__('os')"], "Unknown term"),
        (("", ""), ["frontier"], "nothing to sweep"),
        (("", ""), ["frontier", "--sweep", "rat=1"], "never names rat"),
        (("", ""), ["frontier", "--sweep", "1,2"], "like limit=0.5,1,2"),
        (("", ""), ["frontier", "--sweep", "rate=1", "--sweep", "rate=2"], "swept twice"),
        (("rate", "seed"), ["frontier", "--sweep", "seed=1"], "another name"),
        (("", ""), ["frontier", "--sweep", "rate=1", "--critical-beta"], "a program lacks"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(privfair, program, edit, words, cause):
    program.write_text(BOTTLENECK.replace(*edit), encoding="utf-8")
    code, out, err = privfair(words[0], program, *words[1:])
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


SYNERGY = """maximize = "I(S;U)"

[subject_to]
first = "I(A;U) <= 0"
second = "I(B;U) <= 0 * BIT"

[source]
axes = ["S", "A", "B"]
sees = ["A", "B"]
joint = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
"""


def test_a_file_names_its_constraints_and_what_the_device_sees(privfair, tmp_path):
    """S is the parity of two fair bits, and so can be told with nothing about either."""
    path, proof = tmp_path / "synergy.toml", tmp_path / "proof.json"
    path.write_text(SYNERGY)
    flags = ["--subject-to", "second: H(B|U) >= 0.9 * BIT", "--certificate", proof, "--json"]
    figures = json.loads(privfair("solve", path, *flags)[1])
    assert figures["objective"] == pytest.approx(np.log(2), abs=1e-6)
    assert list(figures["prices"]) == ["first", "second"]
    assert pf.verify(proof).optimal
    assert "second: H(B|U) >= 0.62" in str(pf.load(proof).problem)
