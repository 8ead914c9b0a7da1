"""What a report states is true of the saved model, and gives no one away."""

import datetime
import hashlib
import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import privfair_cvx as pf
from privfair_cvx._present.commands.main import main

FIT = ["fit", "people.csv", "--label", "paid", "--sensitive", "sex", "-o", "model.json"]
AUDIT = ["audit", "model.json", "people.csv"]
FIGURE = re.compile(r"-?\d+\.\d+")

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def people(n=300, n_columns=14):
    """A table that trees can memorise."""
    rng = np.random.default_rng(0)
    is_male = rng.random(n) < 0.5
    X = pd.DataFrame(rng.normal(size=(n, n_columns)).round(2)).add_prefix("column ")
    X["column 0"] += is_male
    paid = X["column 0"].abs() + X["column 1"].abs() + rng.normal(size=n) / 2 > 1.7
    return X.assign(sex=np.where(is_male, "m", "f"), paid=np.where(paid, "yes", "no"))


def page(table, *words):
    table.to_csv("people.csv", index=False)
    assert main([*words, "--report", "page.html"]) == 0
    return re.sub("<svg.*?</svg>", "", Path("page.html").read_text("utf-8"), flags=re.DOTALL)


def plain(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def statements(markup):
    """Each sentence of the page, and each cell of a table behind the headings that it is under."""
    for block in re.findall("<(?:p|li|figcaption)[ >].*?</(?:p|li|figcaption)>", markup, re.DOTALL):
        yield from re.split(r"(?<=\.) ", plain(block))
    for table in re.findall("<table>.*?</table>", markup, re.DOTALL):
        header, *rows = (
            [plain(cell) for cell in re.findall("<t[hd].*?</t[hd]>", row)]
            for row in re.findall("<tr>.*?</tr>", table, re.DOTALL)
        )
        if header[0] not in ("Setting", "This report"):
            for row in rows:
                yield from (
                    f"{header[0]} | {row[0]} | {h} | {c}" for h, c in zip(header, row, strict=True)
                )


def meanings(audit):
    """Each way in which a report words a figure of the training rows, and the audit's values."""
    a, budgets = audit, [check.measured for check in audit.budgets]
    in_percent = {
        "correctly": [a.accuracy, a.baseline_accuracy],
        "explains": [a.r2 or 0],
        "second draw": [a.second_draw_disagreement],
        "lowest rate of": [a.four_fifths_ratio or 0],
        "differently by at most|more often than to another": [a.total_variation],
        r"Guessing (the band of )?“paid” \| With nothing": [a.baseline_accuracy],
        r"Guessing (the band of )?“paid” \| With the code": [a.accuracy],
        r"accuracy\) \| With nothing": [1 / len(a.classes)],
        r"accuracy\) \| With the code": [a.balanced_accuracy],
        r"AUC\) \| With nothing": [0.5],
        r"AUC\) \| With the code": [a.auc],
        r"“sex” \| With nothing": [a.sensitive_baseline],
        r"“sex” \| With the code": [a.sensitive_accuracy],
        r"Gap.* \| With nothing": [0],
        r"worst rule \| With the code": [a.total_variation],
        r"own guesses \| With the code": [a.parity_difference],
        r"true label \| With the code": [a.equalized_odds_difference],
        "are off by": [a.calibration_error],
    }
    for group in a.groups:
        in_percent[rf"{group.title} \| Guessed right"] = [group.accuracy]
        in_percent[rf"{group.title} \| Selected"] = [group.selection_rate or 0]
        in_percent[rf"{group.title} \| False positives"] = [group.false_positive_rate or 0]
        in_percent[rf"{group.title} \| False negatives"] = [group.false_negative_rate or 0]
        for name, rate in zip(a.classes, group.prediction_rates, strict=True):
            in_percent[rf"{group.title} \| Guessed “{re.escape(name)}”"] = [rate]
    return {words: 100 * np.array(values) for words, values in in_percent.items()} | {
        "It measures": budgets,
        r"Utility \| Value": [a.utility],
        r"Leakage \(kl\) \| Value": [a.leakage],
        r"Unfairness \| Value": [a.unfairness],
        "a fair coin": [np.log(2)],
    }


@pytest.mark.parametrize(
    ("flags", "continuous"),
    [
        (["--utility", "accuracy", "--max-total-variation", "0.0001"], False),
        pytest.param(
            ["--max-total-variation", "0.3", "--confidence", "0.9", "--utility", "accuracy"],
            False,
            marks=pytest.mark.slow,
        ),
        pytest.param(["--features", "column 0", "--codes", "3"], False, marks=pytest.mark.slow),
        pytest.param(["--utility", "accuracy", "--alpha", "1"], True, marks=pytest.mark.slow),
    ],
)
def test_each_figure_of_a_fit_report_is_an_audits_or_is_called_an_estimate(flags, continuous):
    table = people()
    table = table.assign(paid=table["column 0"] * 10) if continuous else table
    markup = page(table, *FIT, *flags)
    audit = pf.load("model.json").audit(table, table["paid"], sensitive_features=table["sex"])
    known, matched = meanings(audit), 0
    for statement in statements(markup):
        # Limits and the edges of bands are names, not figures.
        figures = FIGURE.findall(
            re.sub(r"(<=|≤|>) \S+|\S+ < |was cut at .*|\S+ nats of", "", statement)
        )
        # On training rows, the classifier of the group is not given the symbol, as an audit's is.
        if figures and not re.search("(?i)estimate|simple classifier|most telling", statement):
            values = [own for words, own in known.items() if re.search(words, statement)]
            assert len(values) == 1, statement
            for figure, value in zip(figures, values[0], strict=True):
                last_digit = 10.0 ** -len(figure.partition(".")[2])
                assert float(figure) == pytest.approx(value, abs=last_digit), statement
            matched += 1
    assert matched >= 25

    proved, unproved = plain(markup).split("What is proved")[1].split("What is not proved")
    for check in audit.budgets:
        assert (f"budget {check.budget}" in proved) == (check.measured <= check.limit + 1e-5)
        assert (f"budget {check.budget}" in unproved) == (check.measured > check.limit + 1e-5)
    if "0.0001" in flags:
        assert not audit.budgets[0].met  # Although the cross-fitted estimate meets it.


def test_a_report_repeats_every_warning_and_says_what_it_is_of(capsys):
    table = people(100).assign(id=range(100), empty=None)
    table.loc[0, "paid"], table.loc[1, "sex"] = None, "M"
    for words in ([*FIT, "--utility", "accuracy"], AUDIT):
        text = plain(page(table, *words))
        notes = re.findall("privfair: note: (.*)", capsys.readouterr().err)
        assert len(notes) >= 2
        assert all(" ".join(note.split()) in text for note in notes)
        assert all(f"“{name}”" in text for name in table)
        assert datetime.datetime.now(datetime.UTC).date().isoformat() in text
        assert f"privfair {pf.__version__}" in text
        assert pf.load("model.json").fingerprint_ in text
        assert hashlib.sha256(Path("people.csv").read_bytes()).hexdigest() in text


def test_a_bound_of_100_points_reads_as_no_guarantee():
    table = pd.DataFrame({"x": [0, 1] * 50, "sex": ["f", "m"] * 50, "paid": ["no", "yes"] * 50})
    for words in ([*FIT, "--utility", "accuracy", "--alpha", "0"], AUDIT):
        text = plain(page(table, *words))
        assert "no guarantee" in text.split("What is released")[0]
        assert "100.0 percentage points" not in text
        assert "A limit on unequal" not in text.split("What is not proved")[0]


def test_a_report_has_no_figures_for_a_group_of_one_not_even_by_subtraction():
    table = people(400, 2).drop(columns="column 1")
    table.loc[0, "sex"], table.loc[300:, "sex"] = "x", "y"
    for words in ([*FIT, "--utility", "accuracy", "--max-total-variation", "0.9"], AUDIT):
        markup = page(table, *words)
        cells = [own.split(" | ") for own in statements(markup) if own.startswith("Group |")]
        sizes = {cell[1]: int(cell[3]) for cell in cells if cell[2] == "Records"}
        assert sizes["sex = y, and 1 smaller"] == 101
        assert (len(sizes), sum(sizes.values())) == (3, 400)
        assert "the same true label |" not in " ".join(statements(markup))
        rates = [float(cell[3].strip("%")) for cell in cells if cell[2] == "Selected"]
        (gap,) = re.findall(r"at most (\S+) percentage points on .*?, taking", plain(markup))
        assert float(gap) == pytest.approx(np.ptp(rates), abs=0.2)
        assert not re.search(r"<text[^>]*>x<", Path("page.html").read_text("utf-8"))


def test_a_report_names_no_one_who_is_alone_in_a_group_or_a_class(capsys):
    table = people(300, 2).drop(columns="column 1")
    table.loc[:24, "sex"] = [f"Lone{at}" for at in range(25)]
    table.loc[25:26, "sex"], table.loc[27, "paid"] = ["Lone", "LONE"], "Lonely"
    page(
        table, *FIT, "--utility", "accuracy", "--max-total-variation", "0.9", "--confidence", "0.9"
    )
    assert "Lone" in capsys.readouterr().err
    assert "lone" not in Path("page.html").read_text("utf-8").casefold().replace("alone", "")
    table.loc[28, "paid"] = "Loner"
    assert "25 small groups together" in page(table[1:], *AUDIT)
    assert "lone" not in Path("page.html").read_text("utf-8").casefold().replace("alone", "")


def test_a_group_with_one_label_has_no_figure_that_needs_it():
    table = people(300, 2).drop(columns="column 1")
    page(table, *FIT, "--utility", "accuracy")
    table.loc[table.index[table["sex"] == "f"][1:], "paid"] = None
    headings = {
        own.split(" | ")[2] for own in statements(page(table, *AUDIT)) if own[:7] == "Group |"
    }
    assert headings == {"Group", "Records", "Selected"}


def test_both_reports_say_that_a_promise_was_weakened_and_neither_calls_it_best():
    table = people(300, 2).drop(columns="column 1")
    promise = ["--utility", "accuracy", "--max-total-variation", "0.02", "--confidence", "0.95"]
    for words in ([*FIT, *promise], AUDIT):
        text = plain(page(table, *words))
        strength = pf.load("model.json").promise_.strength
        assert f"only {strength:.1%} of releases depend" in text.split("What is released")[0]
        assert "optimal" not in text
        assert "These are the best codes" not in text


@pytest.mark.parametrize(
    ("utility", "words", "figure"),
    [
        ("balanced_accuracy", "balanced accuracy of {:.1%}", "balanced_accuracy"),
        ("[[0, 0], [-1, 2]]", "gains {:.4f} a record", "gain"),
        ("information", "holds {:.3f} nats", "utility"),
    ],
)
def test_the_headline_is_the_utility_that_was_chosen(utility, words, figure):
    table = people(300, 2).drop(columns="column 1")
    table.to_csv("people.csv", index=False)
    assert main([*FIT, "--utility", utility, "--alpha", "1", "--bins", "4"]) == 0
    audit = pf.load("model.json").audit(table, table["paid"], sensitive_features=table["sex"])
    assert words.format(getattr(audit, figure)) in plain(page(table, *AUDIT)).split(". ")[0]
    assert f"{getattr(audit, figure):.4f}" in str(audit).splitlines()[1]


@pytest.mark.parametrize("dropped", [["paid"], ["sex"], ["paid", "sex"]])
def test_a_report_of_rows_with_no_labels_or_groups_claims_nothing_that_needs_them(dropped):
    table = people(300, 2).drop(columns="column 1")
    table.to_csv("people.csv", index=False)
    assert main([*FIT, "--utility", "accuracy", "--max-total-variation", "0.2"]) == 0
    text = plain(page(table.drop(columns=dropped), *AUDIT))
    assert "Drift since training" in text
    assert "None" not in text
    assert ("correctly" in text) == ("paid" not in dropped)
    assert ("not checked" in text) == ("four-fifths" not in text) == ("sex" in dropped)
