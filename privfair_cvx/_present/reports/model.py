"""The sections that the reports of a fit and of an audit share."""

from __future__ import annotations

import datetime
import hashlib
from collections.abc import Sequence
from pathlib import Path

from privfair_cvx import __version__, plots
from privfair_cvx._base.rounding import outwards
from privfair_cvx._encoder.audit.results import Audit, GroupAudit
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.few_people import FEWEST_SHOWN
from privfair_cvx._model.sources.chances import IN_USE, codes_in_use
from privfair_cvx._present.reports.page import Page
from privfair_cvx._present.reports.small_groups import as_shown, hides_labels, merging
from privfair_cvx._present.reports.wording import at_most, is_void, listed, percent, points

_FOUR_FIFTHS = 0.8


def gap_to_state(audit: Audit) -> float:
    """The total variation between the groups that are shown, or 1 if there are not two."""
    gap = as_shown(audit).total_variation
    return 1.0 if gap is None else gap


def performance(audit: Audit) -> str:
    """How well the codes do by the utility that they were fitted for, as a clause."""
    label = listed([audit.label])
    if not audit.n_labelled:
        return f"there is no value of {label}, so how well the code predicts it is unknown"
    if audit.headline == "gain":
        return (
            f"acting on the code gains {audit.gain:z.4f} a record, against "
            f"{audit.baseline_gain:z.4f} with no code"
        )
    if audit.headline == "balanced_accuracy":
        return (
            f"the code predicts {label} with a balanced accuracy of {audit.balanced_accuracy:.1%}, "
            f"against {audit.baseline_balanced_accuracy:.1%} with no code"
        )
    clause = (
        f"predicts {label} correctly {audit.accuracy:.1%} of the time, against "
        f"{audit.baseline_accuracy:.1%} with no code"
    )
    if audit.r2 is not None:
        clause = f"explains {percent(audit.r2)} of the variance of {label}"
    if audit.headline == "utility":
        clause = f"holds {audit.utility:z.3f} nats of information about the label, and {clause}"
    return f"the code {clause}"


def treatment(audit: Audit, records: str) -> str:
    """The limit on unequal treatment of the audited records, as a sentence."""
    if not audit.groups:
        return f"No two groups are known among {records}, so fairness is not measured."
    groups = f"the groups of {listed(audit.sensitive)}"
    if is_void(gap := gap_to_state(audit)):
        return f"On {records} there is no guarantee that {groups} are treated alike."
    return (
        f"A rule that sees only the code can treat {groups} differently by at most "
        f"{at_most(gap)} on {records}{merging(audit)}."
    )


def warnings_shown(page: Page, model: Model, notes: Sequence[str]) -> None:
    """That the model was weakened, if it was, and every warning that the command printed."""
    for note in dict.fromkeys(filter(None, [model.weakening, *notes])):
        page.paragraph(note, "warning")


def what_is_released(page: Page, model: Model) -> None:
    """The section that describes a model, from nothing that its file does not hold."""
    features = [column.name for column in model.quantiser.columns]
    unread = [name for name in model.features if name not in features]
    page.heading("What is released")
    page.paragraph(
        f"The model reads {listed(features, len(features)) if features else 'no column'}, and "
        f"sorts each record into one of {len(model.channel):,} kinds. It then draws a code at "
        "random, with chances that depend on the kind. The code is a number from this table. It "
        "is released in place of the record."
    )
    if unread:
        page.paragraph(f"It was also given {listed(unread, len(unread))}, and does not use them.")
    header = ["Code", "Estimated share", f"Guess of {listed([model.label])}"]
    rows = []
    for code in codes_in_use(model.code_shares):
        s = model.decoder[code]
        guess = [model.classes[s], percent(model.class_given_code[code, s])]
        if model.amounts is not None:
            guess = [f"an estimated mean of {model.amounts.means[code]:.4g}"]
        rows.append([code, percent(model.code_shares[code]), *guess])
    page.table(header if model.amounts else [*header, "Estimated chance of being right"], rows)


def measured_costs(page: Page, audit: Audit) -> None:
    """What the codes give and give away on the audited records, overall and by group."""
    label, shown = listed([audit.label]), as_shown(audit)
    target = label if audit.r2 is None else f"the band of {label}"
    chances = {
        f"Guessing {target}": (audit.baseline_accuracy, audit.accuracy),
        "The same, with each label counting equally (balanced accuracy)": (
            audit.baseline_balanced_accuracy,
            audit.balanced_accuracy,
        ),
        "Ranking two people rightly (AUC)": (0.5, audit.auc),
        f"Guessing {listed(audit.sensitive)}": (audit.sensitive_baseline, audit.sensitive_accuracy),
    }
    gaps = {
        f"Gap between groups, under the worst rule{merging(audit)}": shown.total_variation,
        f"Gap in the model's own guesses{merging(audit)}": shown.parity_difference,
        "Gap in its guesses for people with the same true label": shown.equalized_odds_difference,
    }
    rows = [
        [name, percent(before), percent(after)]
        for name, (before, after) in chances.items()
        if before is not None and after is not None
    ]
    rows += [[name, points(0.0), points(gap)] for name, gap in gaps.items() if gap is not None]
    if rows:
        page.table(["Task", "With nothing", "With the code"], rows)
    if audit.calibration_error is not None:
        page.paragraph(
            "The chances that the model states for its codes are off by "
            f"{points(audit.calibration_error)} on average."
        )
    page.paragraph(
        "Codes are drawn at random. On a second draw, the same person would get another decision "
        f"{percent(audit.second_draw_disagreement)} of the time. Encoding with a key gives each "
        "person the same draw every time, but two people with alike records can still differ."
    )
    if audit.disclosure is not None:
        page.paragraph(f"{audit.disclosure} An AUC of 0.5 is chance, and 1 is certainty.")
    if audit.groups:
        _groups(page, audit)
        _attributes(page, shown)
        _proxies(page, audit)


def _groups(page: Page, audit: Audit) -> None:
    shown = as_shown(audit)
    page.heading("Group by group", level=3)
    if hides_labels(audit):
        page.paragraph(
            f"No figure here describes under {FEWEST_SHOWN} people: small groups are merged, and "
            "errors within a true label are withheld. They could give away a person's label."
        )
    if not shown.groups:
        return
    if shown.worst_pair is not None:
        page.paragraph(f"The codes differ most between {listed(shown.worst_pair)}.")
    columns = {"Records": [f"{group.n_rows:,}" for group in shown.groups]}
    for name, rates in _rates(shown).items():
        if any(rate is not None for rate in rates):
            columns[name] = ["too few" if rate is None else percent(rate) for rate in rates]
    rows = zip([group.title for group in shown.groups], *columns.values(), strict=True)
    page.table(["Group", *columns], list(rows))
    _selection(page, shown, has_errors="False positives" in columns, remark=merging(audit))
    page.figure(
        plots.codes_by_group,
        shown,
        "How often each group's records get each code. The more alike the groups, the less any "
        "rule can tell them apart.",
    )


def _rates(audit: Audit) -> dict[str, list[float | None]]:
    """The columns of the table of groups. A class that is never guessed, a rare one, has none."""
    groups = audit.groups
    columns = {"Guessed right": [group.accuracy for group in groups]}
    if audit.pos_label is None or len(audit.classes) > 2:
        for at, name in enumerate(audit.classes):
            if any(group.prediction_rates[at] > IN_USE for group in groups):
                columns[f"Guessed {listed([name])}"] = [g.prediction_rates[at] for g in groups]
    errors = [_errors(group, audit) for group in groups]
    return columns | {
        "Selected": [group.selection_rate for group in groups],
        "False positives": [own[0] for own in errors],
        "False negatives": [own[1] for own in errors],
    }


def _errors(group: GroupAudit, audit: Audit) -> tuple[float | None, float | None]:
    """A group's two error rates, each only if enough records stand behind it."""
    if group.label_rates is None or audit.pos_label not in audit.classes:
        return None, None
    n_labelled = min(group.n_labelled, group.n_people)
    n_positive = round(n_labelled * group.label_rates[audit.classes.index(audit.pos_label)])
    return (
        group.false_positive_rate if n_labelled - n_positive >= FEWEST_SHOWN else None,
        group.false_negative_rate if n_positive >= FEWEST_SHOWN else None,
    )


def _selection(page: Page, audit: Audit, *, has_errors: bool, remark: str) -> None:
    if audit.pos_label is None:
        page.paragraph("For selection rates, name the favourable decision: audit with --pos-label.")
        return
    chosen = listed([audit.pos_label])
    errors = (
        f" False positives are the share selected among those whose true label is not {chosen}, "
        f"and false negatives the share not selected among those whose label is {chosen}."
    )
    page.paragraph(
        f"A person is selected if the decision is {chosen}. If another decision is the favourable "
        f"one, audit with --pos-label.{errors if has_errors else ''}"
    )
    if (ratio := audit.four_fifths_ratio) is not None:
        side = "meets" if ratio >= _FOUR_FIFTHS else "falls short of"
        page.paragraph(
            f"The lowest rate of {listed([audit.four_fifths_label])} is {_rounded_down(ratio)} of "
            f"the highest{remark}. That {side} the four-fifths rule, a rule of thumb for adverse "
            "impact in US employment law. Unless a decision was named, it is the worse of the two."
        )


def _rounded_down(ratio: float) -> str:
    """So that a ratio just under four fifths never reads as 80.0%."""
    return outwards(ratio, "lower", ".1%")


def _attributes(page: Page, audit: Audit) -> None:
    if not audit.attributes:
        return
    page.paragraph("The groups above are intersections. Here is each sensitive column by itself.")
    rows = [
        [
            own.name,
            points(own.total_variation),
            points(own.parity_difference),
            "none"
            if own.four_fifths_ratio is None
            else f"{_rounded_down(own.four_fifths_ratio)}, of {listed([own.four_fifths_label])}",
        ]
        for own in audit.attributes
    ]
    gaps = ["Gap under the worst rule", "Gap in the model's guesses"]
    page.table(["Column", *gaps, "Lowest rate over highest"], rows)


def _proxies(page: Page, audit: Audit) -> None:
    if audit.proxy_auc is None:
        return
    page.heading("Features that stand in for the group", level=3)
    page.paragraph(
        f"A simple classifier tells {listed(audit.sensitive)} from the columns that the model "
        f"reads with an AUC of {audit.proxy_auc:.1%}, where 50% is chance and 100% is certainty. "
        f"The most telling column, {listed([audit.proxy_column])}, gives "
        f"{audit.proxy_column_auc:.1%} alone. The higher these are, the more the model can even "
        "out the groups' rates by treating their members differently, even if it is never told the "
        "group. Equal rates do not show that it ignores the group."
    )


def promised(model: Model) -> list[tuple[str, str]]:
    """The model's promise as a claim, if it makes one."""
    if (promise := model.promise) is None:
        return []
    text = (
        f"{promise} Z is the group by {listed(model.sensitive)}, and the limit holds for "
        "every rule that sees only the code. The population must not change, and this fit must "
        "not have been picked from many."
    )
    return [(f"A promise about new people, with {100 * promise.confidence:g}% confidence.", text)]


def provenance(page: Page, model: Model, table: str) -> None:
    """What it takes to tell which model and which data a report is of."""
    digest = "none, as the table is not a file that can be read again"
    if Path(table).is_file():
        with open(table, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    rows = [
        ["Date (UTC)", datetime.datetime.now(datetime.UTC).date().isoformat()],
        ["Version of privfair", __version__],
        ["Fingerprint of the model", model.fingerprint],
        [f"SHA-256 of {Path(table).name}", digest],
    ]
    page.table(["This report", "Value"], rows)
