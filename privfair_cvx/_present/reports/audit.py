"""The report of `privfair audit`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from privfair_cvx._encoder.audit.checks import CONFIDENCE, figures_of
from privfair_cvx._encoder.audit.results import Audit
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._model.sources.chances import IN_USE
from privfair_cvx._present.reports import model as sections
from privfair_cvx._present.reports import wording
from privfair_cvx._present.reports.page import Page
from privfair_cvx._present.reports.small_groups import as_shown, hides_labels, merging
from privfair_cvx._present.reports.wording import at_most, is_void, listed, percent

_Claims = list[tuple[str, str]]


def audit_page(audit: Audit, model: Model, *, table: str, notes: Sequence[str]) -> Page:
    """Describe a model's audit on the file `table`, with the warnings that it gave."""
    page = Page(f"Audit of the codes that predict {listed([audit.label])}")
    is_mixed = 0 < audit.n_labelled < audit.n_rows
    labelled = f" ({audit.n_labelled:,} with a label)" if is_mixed else ""
    lead = [
        f"On the {audit.n_rows:,} records of {Path(table).name}{labelled}, "
        f"{sections.performance(audit)}.",
        sections.treatment(audit, "these records"),
        _in_the_population(audit),
        f"The codes' shares have drifted by {100 * audit.drift:.1f} points since training.",
    ]
    page.paragraph(" ".join(filter(None, lead)), "lead")
    sections.warnings_shown(page, model, [*audit.notes, *notes])
    _budgets(page, audit)
    sections.what_is_released(page, model)
    page.heading("What it costs")
    gap = wording.GAP if audit.groups else ""
    page.paragraph(f"Each figure is an exact average over the random draws of codes. {gap}")
    sections.measured_costs(page, audit)
    _drift(page, audit)

    protected, one_record = wording.privacy_of_one(model.rows)
    proved, unproved = _limits(audit)
    proved += sections.promised(model)
    (proved if protected else unproved).append(one_record)
    page.heading("What is proved")
    page.points(proved or [("Nothing.", "These records support no limit.")])

    page.heading("What is not proved")
    unproved += [
        (
            "That these records are a fair test.",
            "A limit for the population needs people drawn independently from it, and not used "
            "to fit or to choose the model. The audit notices only the plainest breaches of that.",
        ),
        ("That these are the best codes.", "That is a matter for the certificate of the fit."),
    ]
    page.points(unproved + wording.caveats(audit.fairness))

    page.heading("Technical details")
    wording.terms_table(page, audit, audit.privacy, audit.fairness)
    sections.provenance(page, model, table)
    return page


def _population_bound(audit: Audit) -> float:
    """With a very small group, the bound says little, and what it says is about that group."""
    bound = as_shown(audit).parity_bound
    return 1.0 if bound is None else bound


def _in_the_population(audit: Audit) -> str:
    if not audit.groups:
        return ""
    if is_void(bound := _population_bound(audit)):
        return "For the population that they were drawn from, this page gives no guarantee."
    return (
        f"With {CONFIDENCE:.0%} confidence, it can do so by at most {at_most(bound)} in the "
        "population that they were drawn from."
    )


def _budgets(page: Page, audit: Audit) -> None:
    rows = []
    for check in audit.budgets:
        if check.measured is None:
            reason = "" if hides_labels(audit) else check.note  # It may list the groups.
            rows.append([check.budget, "", f"{check.verdict}. {reason}"])
        else:
            shown = "withheld" if hides_labels(audit) else figures_of(check)
            rows.append([check.budget, shown, f"{check.verdict} for {check.scope}. {check.note}"])
    if rows:
        page.table(["Budget", "Measured", "Verdict"], rows)


def _drift(page: Page, audit: Audit) -> None:
    page.heading("Drift since training", level=3)
    page.paragraph(
        f"The codes' shares have moved by {100 * audit.drift:.1f} percentage points in all. A "
        "small sample moves a little by chance. A larger drift means that the people or the way "
        "that they are recorded have changed, and that what was found in training may no longer "
        "hold. Shares that stay put do not show that nothing has changed."
    )
    pairs = enumerate(zip(audit.training_code_shares, audit.code_shares, strict=True))
    rows = [[code, *map(percent, shares)] for code, shares in pairs if max(shares) > IN_USE]
    page.table(["Code", "Share in training", "Share here"], rows)


def _limits(audit: Audit) -> tuple[_Claims, _Claims]:
    """The limits on unequal treatment that say something, and those that do not."""
    sure = f"with {CONFIDENCE:.0%} confidence"
    limits = [
        (
            "A limit on unequal treatment of these records.",
            sections.gap_to_state(audit),
            "No rule that sees only the code gives any decision to one group more often than to "
            "another by over {}" + f"{merging(audit)}.",
        ),
        (
            f"A limit for the population, {sure}.",
            _population_bound(audit),
            "It is {}, which allows for the luck of the sample. Larger samples of each group "
            "narrow it.",
        ),
    ]
    if (within := as_shown(audit).equalized_odds_bound) is not None:
        claim = f"A limit among people with the same true label, {sure}."
        limits.append((claim, within, "In the population it is {}."))
    return (
        [(claim, text.format(at_most(gap))) for claim, gap, text in limits if not is_void(gap)],
        [(claim, "These records give no guarantee.") for claim, gap, _ in limits if is_void(gap)],
    )
