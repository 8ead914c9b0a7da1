"""The theorem that `verify` states: its bounds against closed forms, its text and its LaTeX."""

import hashlib
import json
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from flint import arb, ctx
from known import TERMS, TERMS_SOURCE

import privfair_cvx as pf
from privfair_cvx._files.statements import statement_record
from privfair_cvx._model.divergences.built_in import FAMILIES, FIXED
from privfair_cvx._model.language.text import read_objective
from privfair_cvx._present.commands.main import main
from privfair_cvx._verify.theorem import notation
from privfair_cvx._verify.theorem.page import Page
from privfair_cvx.terms import accuracy, distortion, entropy, information, ldp

SAMPLES = Path(__file__).parents[1] / "samples"
NOISY_BIT = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
THREE = pf.Source([1, 1, 1], axes=["Y"])
HAMMING = distortion(1 - np.eye(2))


def h(p):
    """The entropy of a bit. Arb holds these closed forms far more finely than a double can."""
    return -p * p.log() - (1 - p) * (1 - p).log()


def log(x):
    return arb(x).log()


def gerber(rate):
    """Mrs. Gerber's Lemma for the noisy bit, by bisection on the flip that spends the rate."""
    low, high = arb(0), arb(0.5)
    for _ in range(100):
        flip = ((low + high) / 2).mid()
        low, high = (flip, high) if log(2) - h(flip) > rate else (low, flip)
    return log(2) - h((1 + 8 * low.union(high)) / 10)


CLOSED_FORMS = {
    "best guess": (NOISY_BIT, {"maximize": "accuracy(S)"}, lambda: arb(9) / 10),
    "equivocation": (NOISY_BIT, {"minimize": "H(S|U)"}, lambda: h(arb(1) / 10)),
    "Gibbs": (
        THREE,
        {"maximize": "accuracy(Y) - 0.25 * I(Y;U)"},
        lambda: ((arb(4).exp() + 2) / 3).log() / 4,
    ),
    "bottleneck": (
        NOISY_BIT,
        {"maximize": "I(S;U)", "subject_to": "I(Y;U) <= 0.2"},
        lambda: gerber(arb(0.2)),
    ),
    "rate and distortion": (
        NOISY_BIT,
        {"minimize": "I(Y;U)", "subject_to": HAMMING <= 0.1},
        lambda: log(2) - h(arb(0.1)),
    ),
    "floor on accuracy": (
        NOISY_BIT,
        {"minimize": "I(Y;U)", "subject_to": "accuracy(Y) >= 0.75"},
        lambda: log(2) - h(arb(0.25)),
    ),
    "floor on information": (
        NOISY_BIT,
        {"maximize": "H(Y|U)", "subject_to": "I(Y;U) >= 0.25"},
        lambda: log(2) - arb(0.25),
    ),
    "randomised response": (
        NOISY_BIT,
        {"maximize": "I(Y;U)", "subject_to": "ldp() <= 1"},
        lambda: log(2) - h(1 / (1 + arb(1).exp())),
    ),
    "maximal leakage": (
        THREE,
        {"maximize": "accuracy(Y)", "subject_to": "maximal_leakage() <= 0.5"},
        lambda: arb(0.5).exp() / 3,
    ),
    "floor on entries": (
        THREE,
        {"maximize": "accuracy(Y)", "floor": 1e-9},
        lambda: 1 - 2 * arb(1e-9),
    ),
}
NO_ROOM = {
    "no distortion": (
        NOISY_BIT,
        {"minimize": "I(Y;U)", "subject_to": HAMMING <= 0},
        lambda: log(2),
    ),
    "perfect privacy": (
        pf.Source([[1, 1], [1, 1]], axes=["A", "B"], sees=["A", "B"]),
        {"maximize": "I(A,B;U)", "subject_to": "I(A;U) <= 0"},
        lambda: log(2),
    ),
}


@pytest.fixture(autouse=True)
def fine_balls(monkeypatch):
    monkeypatch.setattr(ctx, "prec", 200)


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_both_sides_hold_the_exact_optimum(check, saved, name):
    source, arguments, optimum = CLOSED_FORMS[name]
    document = saved(pf.Program(source, **arguments).solve())
    for found in (check(document), check(document, rigorous=True)):
        assert found.slack == 0
        assert found.lower_bound < optimum() < found.upper_bound
        assert found.upper_bound - found.lower_bound <= 1e-6
        assert "Both sides are proved." in found.statement
    for unit in ("nats", "bits"):
        shown = re.search(r"(\S+)( \w+)? <= optimum <= (\S+)", found.summary(unit=unit))
        scale = log(2) if shown[2] == " bits" else 1
        assert arb(shown[1]) * scale < optimum() < arb(shown[3]) * scale


@pytest.mark.parametrize("name", NO_ROOM)
def test_with_no_strictly_feasible_channel_the_bound_holds_and_the_slack_is_stated(
    check, saved, name
):
    source, arguments, optimum = NO_ROOM[name]
    found = check(saved(pf.Program(source, **arguments).solve()))
    side = "upper" if "maximize" in arguments else "lower"
    assert optimum() < found.upper_bound if side == "upper" else found.lower_bound < optimum()
    assert found.slack < 1e-9
    assert (f"Only the {side} bound is proved." in found.statement) == (found.slack > 0)
    assert found.slack > 0 or found.lower_bound < optimum() < found.upper_bound


def test_the_bound_takes_in_the_price_of_a_channels_slack():
    """This file's own bounds are the wrong way round, as its channel is a little distorted."""
    found, claimed = (
        pf.verify(SAMPLES / "overdraft-v2.json"),
        pf.load(SAMPLES / "overdraft-v2.json"),
    )
    assert claimed.certificate.lower_bound > claimed.certificate.upper_bound
    assert found.slack == pytest.approx(claimed.value(HAMMING), rel=1e-6)
    assert found.lower_bound < log(2) - h(arb(found.slack)) < found.upper_bound
    assert "Only the lower bound is proved" in found.statement


def test_the_statement_gives_the_source_the_program_and_the_codes(check, saved):
    limits = {"rate": "I(Y;U) <= 0.3 * BIT", "sure": "accuracy(S) - 0.5 / BIT * H(Y|U) >= 0"}
    program = pf.Program(NOISY_BIT, maximize="I(S;U)", subject_to=limits, n_codes=4)
    found = check(saved(program.certify(np.array([[0.7, 0.3], [0.3, 0.7]]), max_cells=4)))
    assert found.fingerprint == hashlib.sha256(b"[[9,1],[1,9]]").hexdigest()
    lines = [" ".join(line.split()) for line in found.summary(unit="bits").splitlines()]
    assert {"S=0: 9 1", "S=1: 1 9", found.fingerprint, "maximize I(S;U)"} <= set(lines)
    assert {"subject to I(Y;U) <= 0.3 (rate)", "accuracy(S) - 0.5 * H(Y|U) >= 0 (sure)"} <= set(
        lines
    )
    assert "with at most 4 values" in found.statement
    assert pickle.loads(pickle.dumps(found)).to_latex() == found.to_latex()


@pytest.mark.parametrize("make", [pf.Problem, lambda source: pf.Problem(source).program])
def test_whole_counts_are_saved_as_they_are(check, saved, make):
    counts = [[[2**50 + 1, 3]], [[1, 7]]]
    document = saved(make(pf.Source(counts)).certify(np.eye(2)))
    assert json.dumps((document.get("problem") or document["program"])["joint"]) == str(counts)
    assert check(document).ok
    assert saved(pf.load(check.path)) == document


def test_a_frontier_states_its_source_once_and_each_program(check, saved):
    found = pf.verify(SAMPLES / "frontier-v2.json")
    assert (found.lower_bound, found.slack) == (None, 0)
    assert found.statement.count(found.fingerprint) == 1
    assert re.findall(r"- (\S+) \* I\(Y;U\)", found.statement) == ["0.3", "0.7"]


def test_a_rejected_file_has_no_theorem(check, saved, tightened):
    found = check(tightened(saved(pf.Program(NOISY_BIT, maximize="accuracy(S)").solve())))
    assert (found.statement, found.upper_bound, found.slack) == ("", None, None)
    with pytest.raises(pf.InputError, match="no theorem to state"):
        found.to_latex()


@pytest.mark.parametrize("text", [t for t in TERMS if t.partition("(")[0] in notation.DEFINITIONS])
def test_a_term_has_the_unit_that_results_give_it(text):
    term = read_objective(text)
    record = statement_record(pf.Program(TERMS_SOURCE, maximize=0, subject_to=term <= 9))
    assert notation.is_logarithmic(record.terms[0]) == term._in_nats


def test_a_term_with_no_notation_is_stated_by_its_name(monkeypatch):
    monkeypatch.delitem(notation.DEFINITIONS, "distortion")
    statement = pf.verify(SAMPLES / "overdraft-v2.json").statement
    assert "distortion(matrix=M1) <= 0" in statement
    assert "as the verifier defines it" in statement


@pytest.mark.parametrize("name", [*FIXED, *(f"{family}:1.5" for family in FAMILIES)])
def test_the_formula_that_is_printed_for_a_divergence_is_its_f(name):
    printed = Page().text(notation.DIVERGENCES[name.partition(":")[0]])
    printed = re.sub(r"\|(.*)\|", r"abs(\1)", printed.replace("log t", "log(t)"))
    formula = re.sub(r"\b([at2]) ?(?=[(tl])", r"\1*", printed)
    t = np.array([0.2, 1, 1.7, 3])
    as_printed = eval(formula.replace("^", "**"), {"t": t, "a": 1.5, "log": np.log, "max": np.fmax})
    np.testing.assert_allclose(as_printed, pf.divergence(name)(t), atol=1e-12)


ODD = "\\input{x} $^_&#%~ @0@ ?`\n\u202e"


@pytest.fixture(scope="module")
def oddly_named(saved):
    source = pf.Source([[9, 1], [1, 9]], axes={ODD: ["é", "中"], "[x]": [(1, 2), None]})
    gain = accuracy(ODD, [[1, 0], [0, 2]]) + 1e-7 * entropy("[x]", given="U")
    gain -= 0.1 * information(None, given={ODD: "中"}, divergence="(t - 1) * log(t)")
    program = pf.Program(source, maximize=gain, subject_to={ODD: ldp() <= 2})
    return saved(program.certify(np.full((2, 2), 0.5), max_cells=2))


def test_a_name_cannot_add_a_line_or_a_command(check, oddly_named):
    found = check(oddly_named)
    assert found.statement.replace("\n", "").isprintable()
    assert repr(ODD) in found.statement
    assert found.to_latex().isascii()
    assert "\\input" not in found.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex.")
def test_the_latex_compiles(check, oddly_named, tmp_path):
    names = ["overdraft-v2", "frontier-v2", "program-v2", "caps-v1"]
    theorems = [check(oddly_named), *(pf.verify(SAMPLES / f"{name}.json") for name in names)]
    page = Page()
    page.blocks = [
        *notation.DEFINITIONS.values(),
        *notation.GENERAL_DEFINITIONS.values(),
        *map("${}$".format, notation.DIVERGENCES.values()),
    ]
    body = "\n\n".join([*(found.to_latex(unit="bits") for found in theorems), page.latex()])
    path = tmp_path / "paper.tex"
    path.write_text(f"\\documentclass{{article}}\\begin{{document}}\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode", path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-1000:]
    assert "Missing character" not in path.with_suffix(".log").read_text(errors="replace")


def test_the_command_prints_the_theorem_in_each_form(capsys):
    path = str(SAMPLES / "overdraft-v2.json")
    found = pf.verify(path)
    assert main(["verify", path]) == 0
    assert capsys.readouterr().out.startswith(found.statement)
    main(["verify", path, "--latex", "--unit", "bits"])
    assert capsys.readouterr().out == found.to_latex(unit="bits") + "\n"
    main(["verify", path, "--json"])
    assert json.loads(capsys.readouterr().out)["slack"] == pytest.approx(found.slack)


def test_the_citation_names_this_version():
    citation = (Path(__file__).parents[2] / "docs" / "CITATION.cff").read_text(encoding="utf-8")
    assert f'version: "{pf.__version__}"' in citation


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("t*log(2*t/(1+t))", "t * ln(2 * t/(t + 1))"),
        ("t*log(t)", "t * ln(t)"),
        ("(t-1)**2/(t+1)", "(t - 1)^(2)/(t + 1)"),
        ("1/t - 1", "1/t - 1"),
    ],
)
def test_a_typed_f_is_shown_as_mathematics_and_is_not_said_to_be_in_bits(typed, shown, tmp_path):
    limit = pf.terms.information("Y", divergence=typed) <= 0.02
    source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
    pf.save(
        tmp_path / "proof.json", pf.Program(source, maximize="I(S;U)", subject_to=limit).solve()
    )
    text = " ".join(pf.verify(tmp_path / "proof.json").summary(unit="bits").split())
    assert f"f(t) = {shown}." in text
    assert "<= 0.02 " in text
    assert "in bits, except that one under f1 is just the sum above" in text


def stated(check, saved, source, **arguments):
    return " ".join(check(saved(pf.Program(source, **arguments).solve())).statement.split())


@pytest.mark.parametrize("size", [2, 60])
def test_the_order_of_an_axis_is_part_of_the_theorem(check, saved, size):
    names, table = [f"group {z}" for z in range(size)], np.full((size, 2), 1 / (2 * size))
    sources = [pf.Source(table, axes={"Z": names[::way], "Y": [0, 1]}) for way in (1, -1)]
    first, second = (stated(check, saved, source, maximize="I(Y;U)") for source in sources)
    assert first != second


def test_the_theorem_says_what_a_kept_value_and_named_codes_mean(check, saved):
    kept = stated(check, saved, TERMS_SOURCE, maximize=accuracy("S", given={"Z": 1}))
    assert "divided by that value's probability" in kept
    assert "Values of probability zero are left out" in kept
    assert "exactly 2 values" in stated(check, saved, NOISY_BIT, minimize=HAMMING, floor=0.1)


def test_a_worst_case_is_stated_case_by_case(check, saved):
    text = stated(check, saved, TERMS_SOURCE, maximize="min(I(S;U), 2 * I(Z;U)) - 0.01 * I(Y;U)")
    assert "maximize -0.01 * I(Y;U) + min( I(S;U), 2 * I(Z;U))" in text
