"""The report of `privfair fit`.

A figure that it states of the training records comes from an audit of them with the model that is
saved. A figure that comes from the solver's table is called an estimate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from privfair_cvx import plots
from privfair_cvx._base.rounding import outwards
from privfair_cvx._encoder.audit.auditing import audit_training_rows
from privfair_cvx._encoder.audit.results import Audit
from privfair_cvx._encoder.estimator import PrivFairEncoder
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.batches import Batches
from privfair_cvx._encoder.train.goals import problem_arguments
from privfair_cvx._encoder.train.training import Fit
from privfair_cvx._model.language.results import Certificate
from privfair_cvx._present.reports import model as sections
from privfair_cvx._present.reports import wording
from privfair_cvx._present.reports.page import Page
from privfair_cvx._present.reports.small_groups import has_small_groups, hides_labels, merging
from privfair_cvx._present.reports.wording import Odds, at_most, is_void, listed, percent, points

_Claims = list[tuple[str, str]]


def fit_page(
    encoder: PrivFairEncoder, fit: Fit, batches: Batches, *, table: str, notes: Sequence[str]
) -> Page:
    """Describe an encoder that was just fitted on the file `table`, with the warnings it gave."""
    model, result, certificate = fit.model, fit.result, encoder.certificate_
    assert certificate is not None
    audit = audit_training_rows(model, batches, with_proxies=bool(model.sensitive))
    audit = replace(audit, disclosure=fit.disclosure)  # The fit's is from cross-fitted symbols.
    odds = Odds.of_channel(fit.table.source, model.channel, model.decoder)

    page = Page(f"Codes that predict {listed([model.label])}")
    page.paragraph(
        f"This model replaces each record with one random code. On the {audit.n_rows:,} training "
        f"records of {Path(table).name}, {sections.performance(audit)}. "
        f"{sections.treatment(audit, 'those records')}",
        "lead",
    )
    if model.quantiser.kind == "scores":
        gap = "" if has_small_groups(audit) else f", and a gap of {points(odds.gap)}"
        page.paragraph(
            "The model has seen those records, and may treat new ones otherwise. Scoring each "
            "record as if it were new gives estimates: a guess that is right "
            f"{percent(odds.accuracy)} of the time{gap}. The budgets were set on such estimates."
        )
    if result.collapsed:
        page.paragraph("The codes say nothing.", "warning")
    sections.warnings_shown(page, model, notes)

    sections.what_is_released(page, model)
    page.figure(
        plots.channel,
        encoder,
        "Each row is a kind of record (a symbol), and a darker cell is a likelier code. Kinds with "
        "alike rows cannot be told apart.",
        height=min(3 + 0.12 * len(model.channel), 5),
    )

    page.heading("What it costs")
    page.paragraph(f"These figures are of the saved model on the training records. {wording.GAP}")
    sections.measured_costs(page, audit)
    _estimates(page, model, odds, has_small_groups(audit))

    proved, unproved = _claims(model, audit, certificate)
    page.heading("What is proved")
    page.points(proved or [("Nothing.", "The records support no limit, and no proof closed.")])
    if not model.is_weakened:
        page.figure(plots.certificate, encoder, _caption(model, certificate))
    page.heading("What is not proved")
    page.points(unproved + wording.caveats(audit.fairness))

    page.heading("Technical details")
    wording.terms_table(page, audit, audit.privacy, audit.fairness)
    settings = {**model.parameters, **problem_arguments(model.parameters)}
    wording.settings_table(page, {name: settings[name] for name in wording.ENCODER_SETTINGS})
    status = "weakened" if model.is_weakened else result.status
    page.paragraph(f"The method was {result.method}, and the fit ended with the status {status}.")
    sections.provenance(page, model, table)
    return page


def _estimates(page: Page, model: Model, odds: Odds, hides_gap: bool) -> None:
    page.heading("Beside releasing more", level=3)
    page.paragraph("For comparison, here is what releasing the kind of record itself would do.")
    guesses = {
        listed([model.label]): (odds.accuracy_before, odds.accuracy, odds.accuracy_in_full),
        listed(model.sensitive): (odds.group_before, odds.group, odds.group_in_full),
        "the kind of record": (odds.symbol_before, odds.symbol, 1.0),
    }
    if not model.sensitive:
        del guesses[listed([])]
    rows = [[f"Guessing {name}", *map(percent, chances)] for name, chances in guesses.items()]
    if model.sensitive and not hides_gap:
        rows.append(["Gap between groups", *map(points, (0.0, odds.gap, odds.gap_in_full))])
    page.table(["Estimates", "With nothing", "With the code", "With the kind"], rows)


def _claims(model: Model, audit: Audit, certificate: Certificate) -> tuple[_Claims, _Claims]:
    """What is proved, and what is not."""
    proved, unproved = sections.promised(model), []
    unproved.append(
        (
            "Anything else about new records." if proved else "Anything about new records.",
            "Training records may flatter a model. To measure others, run privfair audit.",
        )
    )
    limit = "A limit on unequal treatment."
    if is_void(gap := sections.gap_to_state(audit)):
        unproved.append((limit, "There is no guarantee, even for the training records."))
    else:
        text = (
            "On the training records, no rule that sees only the code gives any decision to one "
            f"group more often than to another by over {at_most(gap)}{merging(audit)}."
        )
        proved.append((limit, text))
    for check in audit.budgets:
        if check.measured is None:
            unproved.append((f"The budget {check.budget}.", "It was not checked on the records."))
            continue
        found = "" if hides_labels(audit) else f" It measures {check.measured:.4f}."
        if check.met:
            proved.append((f"The budget {check.budget} is met on the training records.", found))
        else:
            text = f"The saved model does not meet it on the training records.{found}"
            unproved.append((f"The budget {check.budget}.", text))
    best = "That these are the best codes."
    if model.is_weakened:
        unproved.append((best, "They were weakened, and more records would allow better ones."))
    else:
        proved += [_optimality(model, certificate)] if certificate.feasible else []
        if not certificate.optimal:
            unproved.append((best, "The proof leaves room for better ones."))
    protected, one_record = wording.privacy_of_one(model.rows)
    (proved if protected else unproved).append(one_record)
    return proved, unproved


def _optimality(model: Model, certificate: Certificate) -> tuple[str, str]:
    gap = outwards(max(certificate.global_gap, 0.0), "upper", ".7f")
    budgets = (
        "the budgets" if model.promise is None else "the tighter budgets that the promise chose"
    )
    return (
        f"These are the best codes for {'these settings' if model.promise is None else budgets}."
        if certificate.optimal
        else "A limit on how much better other codes could be.",
        "The score, or objective, is the utility less the weighted penalties for leakage and "
        f"unfairness. This model's estimated score is {certificate.objective:z.6f}. Within "
        f"{budgets}, no way to draw codes from the same kinds has an estimate more than "
        f"{gap} above that. To recheck it, fit with --certificate "
        "and run privfair verify on that file.",
    )


def _caption(model: Model, certificate: Certificate) -> str:
    if not certificate.n_cells or model.parameters["utility"] != "information":
        return "The score of these codes, beside the proved limit on the score of any others."
    if (certificate.problem.source.p_s > 0).sum() == 3:
        return (
            "Each place in the triangle is a belief about the label, and a darker one comes "
            "closer to the proved limit. The dots are this model's codes."
        )
    return (
        "A model's score is the mean of its codes' scores. The proof shows that no possible code "
        "(blue) rises above the straight line, so a model whose codes (dots) all lie on that line "
        "cannot be beaten."
    )
