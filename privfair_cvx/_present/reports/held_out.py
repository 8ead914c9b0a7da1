"""The report of `privfair frontier --utility`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from privfair_cvx._encoder.audit.frontier import HeldOutFrontier
from privfair_cvx._encoder.audit.results import HEADLINES
from privfair_cvx._present.figures.held_out import draw_held_out
from privfair_cvx._present.reports import wording
from privfair_cvx._present.reports.page import Page
from privfair_cvx._present.reports.small_groups import hides_labels
from privfair_cvx._present.reports.wording import listed

_GAPS = {
    "total_variation": "Gap between groups",
    "parity_difference": "Gap in the model's guesses",
    "equalized_odds_difference": "Gap for people with the same true label",
}


def held_out_page(front: HeldOutFrontier, *, table: str, notes: Sequence[str]) -> Page:
    """Describe a frontier of the file `table`, with the warnings that it gave."""
    audit, frame, name = front._first, front._printed(), HEADLINES[front.headline][0]
    scores = front.to_frame()[front.headline].dropna()
    page = Page(f"What fairness and privacy cost in predicting {listed([audit.label])}")
    page.paragraph(
        f"Over {len(scores):,} settings, the {name} on held-out records of {Path(table).name} runs "
        f"from {scores.min():z.4f} to {scores.max():z.4f}, against {front.baseline:z.4f} with no "
        f"code. The groups are those of {listed(audit.sensitive)}.",
        "lead",
    )
    errors = dict.fromkeys(f"A setting has no figures: {p.error}" for p in front._points if p.error)
    for note in [*notes, *errors]:
        page.paragraph(note, "warning")

    page.heading("What it costs")
    page.paragraph(
        f"The people were dealt at random into {front.n_folds} folds. For each setting and each "
        "fold, a model was fitted on the other folds and measured on that one. Each figure is the "
        "mean over the folds."
    )
    page.figure(_plot, front, f"The {name} at each setting. A bar spans the folds.")
    if any(hides_labels(own) for point in front._points for own in point.audits):
        page.paragraph("A fold holds a very small group, so the gaps between groups are withheld.")
        frame = frame.drop(columns=list(_GAPS), errors="ignore")
    else:
        page.paragraph(f"{wording.GAP} Gaps are fractions, like the budgets on them.")
        page.figure(
            _plot,
            front,
            "The same models, by the gap that was measured on the held-out records.",
            x="total_variation",
        )
    titles = _GAPS | {
        "accuracy": "Accuracy",
        front.headline: name.capitalize(),
        f"{front.headline}_std": "Its standard deviation",
        "weakened": "Folds with a weakened promise",
    }
    page.table([titles.get(column, column) for column in frame], frame.to_numpy().tolist())

    page.heading("What is not proved")
    unproved = [
        (
            "Any of these figures.",
            "They are estimates from samples. A measured gap also holds the luck of its fold, so "
            "it stays above zero even where the true gap is zero.",
        ),
        (
            "How the setting that you choose will do.",
            "The best of many estimates flatters. Fit that setting, and audit it on new records.",
        ),
    ]
    page.points(unproved + wording.caveats(audit.fairness))
    return page


def _plot(front: HeldOutFrontier, *, ax: Any, x: str | None = None) -> None:
    draw_held_out(front, x, None, ax)
