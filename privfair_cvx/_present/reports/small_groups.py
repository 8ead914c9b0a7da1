"""What a page may show of an audit, so that it neither names nor describes a few people."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from privfair_cvx._encoder.audit.figures import four_fifths
from privfair_cvx._encoder.audit.results import Audit, GroupAudit
from privfair_cvx._encoder.tables.few_people import FEWEST_SHOWN
from privfair_cvx._model.sources.chances import pair_distances


def has_small_groups(audit: Audit) -> bool:
    """Whether some group has too few people for any figure of its own."""
    return any(group.n_people < FEWEST_SHOWN for group in audit.groups)


def hides_labels(audit: Audit) -> bool:
    """Whether a figure that is split by both group and label must be withheld."""
    return has_small_groups(audit) or any(0 < g.n_labelled < FEWEST_SHOWN for g in audit.groups)


def as_shown(audit: Audit) -> Audit:
    """The audit with its small groups merged, and None for each figure that would describe them."""
    if not hides_labels(audit):
        return audit
    groups = [_without_labels(group, audit) for group in audit.groups]
    shown = replace(audit, equalized_odds_difference=None, equalized_odds_bound=None)
    if not has_small_groups(audit):
        return replace(shown, groups=tuple(groups))
    groups = _merged(groups)
    titles = {group.title for group in groups}
    shown = replace(shown, groups=tuple(groups), attributes=(), parity_bound=None)
    if len(groups) < 2:
        gaps = ("total_variation", "parity_difference", "four_fifths_ratio", "worst_pair")
        return replace(shown, groups=(), **dict.fromkeys(gaps))  # type: ignore[arg-type]
    # The ratio is of the same decision as before: the one that selects, or else the other of two.
    rates = np.array([group.selection_rate or 0.0 for group in groups])
    label = audit.four_fifths_label
    rates_by_label = {label: rates if label == audit.pos_label else 1 - rates}
    return replace(
        shown,
        total_variation=float(pair_distances(np.array([g.code_shares for g in groups])).max()),
        parity_difference=float(np.ptp([g.prediction_rates for g in groups], axis=0).max()),
        **four_fifths({} if label is None else rates_by_label),
        worst_pair=audit.worst_pair if titles.issuperset(audit.worst_pair or ()) else None,
    )


def merging(audit: Audit) -> str:
    """What a claim about the groups must add if some were merged."""
    return ", taking the smallest groups together" if has_small_groups(audit) else ""


def _without_labels(group: GroupAudit, audit: Audit) -> GroupAudit:
    """If every row has a label, merging the small groups hides their accuracy well enough."""
    accuracy = group.accuracy if audit.n_labelled == audit.n_rows else None
    return replace(group, accuracy=accuracy, false_positive_rate=None, false_negative_rate=None)


def _merged(groups: Sequence[GroupAudit]) -> list[GroupAudit]:
    """The groups, with the small ones as one.

    If those are still too few, the next smallest joins them. Merely leaving them out would not
    do, since subtracting the other groups from the totals would bring them back.
    """
    by_size = sorted(groups, key=lambda group: -group.n_people)
    joined: list[GroupAudit] = []
    while by_size and (
        by_size[-1].n_people < FEWEST_SHOWN or sum(g.n_people for g in joined) < FEWEST_SHOWN
    ):
        joined.append(by_size.pop())

    def mean(field: str) -> Any:
        values = [getattr(group, field) for group in joined]
        shares = [group.share for group in joined]
        return None if None in values else np.average(values, axis=0, weights=shares).tolist()

    largest = joined[-1]
    names = [f"{own}, and {len(joined) - 1:,} smaller" for own in (largest.name, largest.title)]
    if largest.n_people < FEWEST_SHOWN:
        names = [f"{len(joined):,} small groups together"] * 2
    together = replace(
        largest,
        name=names[0],
        title=names[1],
        n_rows=sum(group.n_rows for group in joined),
        n_people=sum(group.n_people for group in joined),
        accuracy=mean("accuracy"),
        selection_rate=mean("selection_rate"),
        prediction_rates=tuple(mean("prediction_rates")),
        code_shares=tuple(mean("code_shares")),
    )
    return [*(group for group in groups if group in by_size), together]
