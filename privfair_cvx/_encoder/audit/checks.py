"""Set each budget beside what some rows show, and say whether they confirm or refute it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from privfair_cvx._base.rounding import outwards
from privfair_cvx._encoder.audit.measuring import (
    NotMeasured,
    check_known,
    is_of_channel,
    term_value,
)
from privfair_cvx._encoder.promise.bounds import lower_bound, measured, span, upper_bound
from privfair_cvx._encoder.promise.budgets import axes_of, is_gap, terms_in
from privfair_cvx._encoder.promise.tally import Tally
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._model.terms.algebra import Constraint, as_sum
from privfair_cvx._solve.problem import BUDGETS

CONFIDENCE = 0.95
CONFIRMED, REFUTED, UNCONFIRMED, NOT_CHECKED = "confirmed", "refuted", "unconfirmed", "not checked"
POPULATION, EVERY_ROW, THESE_ROWS = "the population", "every row", "these rows"
# For a term of weight 1. Solvers meet a budget to about 1e-9, and drawing from 53 bits moves ε
# by less than this.
BUDGET_TOLERANCE = 1e-5
LABELS_AT_RANDOM = (
    "Some rows have no label. This assumes that, within each group and class, having one does "
    "not depend on the features."
)


@dataclass(frozen=True, kw_only=True)
class BudgetCheck:
    """One budget, and what the audited rows say of it.

    Attributes:
        budget: The text that declares it, such as `total_variation(Z) <= 0.05`.
        limit: Its limit.
        measured: Its term on these rows. A floor on `accuracy(S)` scores the model's own decoder.
            None if the budget was not checked.
        met: Whether that is within the limit. False if the budget was not checked.
        scope: What the verdict is about: `"the population"` for total variation, `"every row"`
            for a property of the channel such as `ldp()`, and otherwise `"these rows"`.
        lower_bound, upper_bound: For the population, each with 95% confidence. None for another
            scope, for the training table, and for rows that are plainly not independent.
        verdict: `"confirmed"`, `"refuted"`, `"unconfirmed"` if no bound settles it, or
            `"not checked"` if these rows cannot measure the budget.
        note: What the verdict assumes, or why there is none. It may be empty.

    Examples:
        >>> import privfair_cvx as pf
        >>> X, y, z = [[0], [1]] * 400, [0, 1] * 400, ["f", "f", "m", "m"] * 200
        >>> encoder = pf.PrivFairEncoder(utility="accuracy", max_total_variation=0.1)
        >>> encoder = encoder.fit(X, y, sensitive_features=z)
        >>> (check,) = encoder.audit(X[:600], sensitive_features=z[:600]).budgets
        >>> check.budget, check.verdict, check.scope
        ('total_variation(Z) <= 0.1', 'confirmed', 'the population')
    """

    budget: str
    limit: float
    measured: float | None
    met: bool
    scope: str
    lower_bound: float | None = None
    upper_bound: float | None = None
    verdict: str
    note: str = ""

    def __str__(self) -> str:
        if self.measured is None:
            return f"{self.budget}: {self.verdict}. {self.note}"
        found = f"{self.budget}: {self.verdict} for {self.scope}; measured {figures_of(self)}"
        return f"{found}. {self.note}".rstrip()


def figures_of(check: BudgetCheck) -> str:
    """What was measured, with any bounds rounded outwards."""
    if check.lower_bound is None or check.upper_bound is None:
        return f"{check.measured:.4f}"
    low, high = (
        outwards(check.lower_bound, "lower", ".4f"),
        outwards(check.upper_bound, "upper", ".4f"),
    )
    return f"{check.measured:.4f}, with {CONFIDENCE:.0%} bounds of {low} and {high}"


@dataclass(frozen=True)
class Sample:
    """Counted rows, with what limits the claims that they support."""

    tally: Tally
    people: Tally  # One row of each person, on which every bound rests.
    has_groups: bool
    can_bound: bool
    caveat: str = ""  # What a bound assumes, or why there is none.
    bands: str = ""  # What a claim about the groups must add.
    has_every_group: bool = True  # Of the model's.

    def bound(self, of: Sequence[str], given: Mapping[str, None], model: Model) -> float | None:
        """An upper bound on a total variation in the population, if the rows support one."""
        if not self.can_bound:
            return None
        return upper_bound(self.people.compare(of, given), model.rows, CONFIDENCE)

    @property
    def has_labels(self) -> bool:
        """Whether any row has a label."""
        return bool(self.tally.weights.any())


def _text(budget: Constraint) -> str:
    """The budget as it was declared, after its name if it was given one."""
    plain = str(replace(budget, _name=None))
    # The encoder's keywords name their budgets too, and those have always gone by their text.
    return plain if budget._name in (None, *BUDGETS) else f"{budget._name}: {plain}"


def not_checked(budget: Constraint, reason: str) -> BudgetCheck:
    """The check of a budget that the rows cannot measure."""
    return BudgetCheck(
        budget=_text(budget),
        limit=budget.limit,
        measured=None,
        met=False,
        scope=THESE_ROWS,
        verdict=NOT_CHECKED,
        note=reason,
    )


def check_budget(budget: Constraint, model: Model, sample: Sample) -> BudgetCheck:
    """A budget's verdict: for the population where there is a bound, and otherwise exact."""
    axes = {axis for term in terms_in(budget) for axis in axes_of(term)}
    try:
        for term in terms_in(budget):
            check_known(term)
        if "S" in axes and not sample.has_labels:
            raise NotMeasured("It needs labels, and these rows have none.")
        if axes - {"S", "Y"} and not sample.has_groups:
            raise NotMeasured("It needs each row's group, and these rows have none.")
        if absent := axes - {"S", "Z", "Y", *sample.tally.attributes}:
            raise NotMeasured(f"It needs the sensitive column {min(absent)!r}.")
        check = (_check_gap if is_gap(budget) else _check_exactly)(budget, model, sample)
    except NotMeasured as reason:
        return not_checked(budget, str(reason))
    return (
        replace(check, note=f"{check.note} {sample.bands}".strip()) if axes - {"S", "Y"} else check
    )


def _check_gap(budget: Constraint, model: Model, sample: Sample) -> BudgetCheck:
    tally, limit = sample.tally, budget.limit
    value = measured(tally.compare_as(budget.term, model.classes), model.rows)
    check = BudgetCheck(
        budget=_text(budget),
        limit=limit,
        measured=value,
        met=value <= limit + BUDGET_TOLERANCE,
        scope=POPULATION,
        verdict=UNCONFIRMED,
        note=sample.caveat,
    )
    if not sample.can_bound:
        return check
    comparisons, notes = sample.people.compare_as(budget.term, model.classes), [sample.caveat]
    lower = lower_bound(comparisons, model.rows, CONFIDENCE)
    upper = upper_bound(comparisons, model.rows, CONFIDENCE)
    if not sample.has_every_group:
        upper = span(model.rows)
        notes.append(
            "One of the model's groups has no rows here. So the upper bound is the largest gap "
            "that the model allows between any two people."
        )
    if "S" in axes_of(budget.term) and tally.unlabelled_weights.any():
        notes.append(LABELS_AT_RANDOM)
    verdict = CONFIRMED if upper <= limit else REFUTED if lower > limit else UNCONFIRMED
    note = " ".join(notes)
    return replace(check, lower_bound=lower, upper_bound=upper, verdict=verdict, note=note)


def _check_exactly(budget: Constraint, model: Model, sample: Sample) -> BudgetCheck:
    """A budget with no confidence bound: a property of the channel, or a figure of these rows."""
    total, sign = as_sum(budget.term, "A budget"), {"<=": 1, ">=": -1}[budget.sense]
    parts = [(term, weight) for term, weight in total.parts if weight]
    value, scale = total.constant, 0.0
    for term, weight in parts:
        value += weight * term_value(term, model, sample.tally, is_floor=sign * weight < 0)
        gain = getattr(term, "gain", None)
        scale += abs(weight) * (1.0 if gain is None else float(np.abs(gain).max()))
    met = bool(sign * (value - budget.limit) <= BUDGET_TOLERANCE * scale)
    leaves_out = sample.tally.unlabelled_weights.any() and any("S" in axes_of(t) for t, _ in parts)
    scope = EVERY_ROW if all(is_of_channel(term) for term, _ in parts) else THESE_ROWS
    note = "Rows with no label are left out." if leaves_out else ""
    return BudgetCheck(
        budget=_text(budget),
        limit=budget.limit,
        measured=float(value),
        met=met,
        scope=scope,
        verdict=CONFIRMED if met else REFUTED,
        note=note,
    )


def check_drift(drift: float, limit: float) -> BudgetCheck:
    """The limit on drift, which is judged on the audited rows as they are."""
    met = drift <= limit + BUDGET_TOLERANCE
    return BudgetCheck(
        budget=f"drift <= {limit:g}",
        limit=limit,
        measured=drift,
        met=met,
        scope=THESE_ROWS,
        verdict=CONFIRMED if met else REFUTED,
    )
