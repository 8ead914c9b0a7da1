"""What an audit returns."""

from __future__ import annotations

import html
import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd

from privfair_cvx._base.rounding import outwards
from privfair_cvx._encoder.audit.checks import CONFIDENCE, BudgetCheck
from privfair_cvx._encoder.audit.streams import Disclosure

# Each figure that a model can be fitted for, with its name in print and its field without codes.
HEADLINES = {
    "accuracy": ("accuracy", "baseline_accuracy"),
    "balanced_accuracy": ("balanced accuracy", "baseline_balanced_accuracy"),
    "gain": ("gain", "baseline_gain"),
    "utility": ("information", None),
}
_WIDTH = 100
_MOST_CLASSES_PRINTED = 6


@dataclass(frozen=True, kw_only=True)
class GroupAudit:
    """One group's figures. Those that need a label are None if none of its rows has one.

    Attributes:
        name: The group's value, such as `f`.
        title: The name with its columns, such as `sex = f & age ≤ 30`.
        n_rows: Its rows, with a label or without. `n_labelled` counts those with one.
        n_people: Its ids, or without ids its rows.
        share: Its share of all the rows.
        accuracy: Of `decode`.
        selection_rate: How often its rows get the decision `Audit.pos_label`.
        false_positive_rate: How often its rows of any other class get that decision.
        false_negative_rate: How often its rows of that class get another decision.
        label_rates: The share of each of `Audit.classes` among its labels.
        prediction_rates: How often `decode` gives each class.
        recalls: How often it is right on each class. None where the group has no such row.
        code_shares: How often its rows get each code.

    Examples:
        >>> import privfair_cvx as pf
        >>> X, y = [[0], [1]] * 400, ["no", "yes"] * 400
        >>> z = ["f", "m", "f", "f", "f", "m", "m", "m"] * 100
        >>> encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0).fit(X, y)
        >>> for group in encoder.audit(X, y, sensitive_features=z).groups:
        ...     print(group.name, round(group.selection_rate, 2), round(group.accuracy, 2))
        f 0.25 1.0
        m 0.75 1.0
    """

    name: str
    title: str
    n_rows: int
    n_labelled: int
    n_people: int
    share: float
    accuracy: float | None
    selection_rate: float | None
    false_positive_rate: float | None
    false_negative_rate: float | None
    label_rates: tuple[float, ...] | None
    prediction_rates: tuple[float, ...]
    recalls: tuple[float | None, ...]
    code_shares: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class AttributeAudit:
    """The gaps between the values of one sensitive column, where an audit has several.

    Attributes:
        name: The column.
        total_variation, parity_bound, parity_difference: As in `Audit`.
        four_fifths_ratio, four_fifths_label: As in `Audit`.
        selection_rates: For each value, how often it gets the decision `Audit.pos_label`.

    Examples:
        >>> import privfair_cvx as pf
        >>> X, y = [[0], [1]] * 400, [0, 1] * 400
        >>> z = {"sex": ["f", "f", "m", "m"] * 200, "age": ["old", "young"] * 400}
        >>> encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0).fit(X, y)
        >>> for own in encoder.audit(X, sensitive_features=z).attributes:
        ...     print(own.name, round(own.total_variation, 2))
        sex 0.0
        age 1.0
    """

    name: str
    total_variation: float
    parity_bound: float | None
    parity_difference: float
    four_fifths_ratio: float | None
    four_fifths_label: Any
    selection_rates: dict[str, float] | None


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Accuracy, fairness, leakage and drift on held-out rows.

    A figure is None if it needs labels or groups that the rows do not have. One that needs no
    label counts the rows that have none. With ids, each person weighs the same. Every figure but
    `disclosure` is about one code of a person. Printing shows the main figures.

    Attributes:
        headline: The attribute that the model was fitted to raise: `"accuracy"`,
            `"balanced_accuracy"`, `"gain"`, or `"utility"` for information.
        n_rows: The rows. Of them, `n_labelled` have a label, and `n_unseen` hold a value or a
            combination which the model does not list.
        n_people: The ids, if there are any.
        accuracy: Of `decode`. `baseline_accuracy` is that of always guessing the largest class.
        balanced_accuracy: The mean of the classes' recalls. `baseline_balanced_accuracy` is that
            of any constant guess.
        gain: The mean gain, for a model that was fitted to a matrix of gains. `baseline_gain` is
            that of the best constant action.
        auc: Of `decode_proba`: the area under each class's ROC curve against the rest, averaged.
        calibration_error: The mean distance between `decode_proba` and a code's observed classes.
        r2: Of `decode`, for a continuous label, whose other figures are of its bands.
        utility: I(S;U) on these rows, in nats.
        leakage: Likewise, under the divergence named by `privacy`.
        unfairness: Likewise, under the notion named by `fairness`.
        drift: The total variation between `code_shares` here and `training_code_shares`.
        second_draw_disagreement: The chance that two fresh draws for one row give two decisions.
        pos_label: The decision that counts as being selected. Under a matrix of gains that is
            not square, it is an action's number.
        four_fifths_ratio: The lowest rate of the decision `four_fifths_label` in a group, over the
            highest. That is the decision that you name as `pos_label`, or else the one of two with
            the worse ratio. A rule of thumb in US employment law takes a ratio under 0.8 as a sign
            of adverse impact.
        parity_difference: The largest gap between two groups in how often `decode` gives a class.
        equalized_odds_difference: The same among rows of one true class.
        total_variation: The largest distance between two groups' codes. No classifier built on
            the codes has a larger parity difference on these rows.
        worst_pair: The titles of those two groups.
        parity_bound: With 95% confidence, none has a larger one in the population that these
            rows were drawn from. The people must have played no part in fitting. It is None for
            the training table, and for rows that are plainly not independent.
        equalized_odds_bound: The same among people of one true class.
        sensitive_accuracy: Of the best guess of the group from the code. `sensitive_baseline`
            is that of the best guess without it.
        disclosure: With ids, how well a person's codes together reveal their group.
        proxy_auc: How well the features that the model reads reveal the group: the AUC of a
            cross-validated logistic regression. It is 0.5 if they say nothing, and a better
            model may find more. `proxy_accuracy` is that regression's accuracy.
        proxy_column: The one feature that reveals most, and `proxy_column_auc` its AUC.
        groups: Each group's own figures.
        attributes: With several sensitive columns, the gaps within each.
        budgets: Each budget beside what was measured, with a verdict.
        notes: What the bounds assume, and whether the model's promise was weakened.

    Examples:
        >>> import privfair_cvx as pf
        >>> X, y = [[0], [0], [0], [1]] * 200, ["no", "no", "no", "yes"] * 200
        >>> encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0).fit(X, y)
        >>> audit = encoder.audit([[1]] * 97 + [[0]] * 3)  # No labels and no groups.
        >>> round(audit.drift, 2), audit.accuracy
        (0.72, None)
    """

    label: str
    sensitive: tuple[str, ...]
    classes: tuple[Any, ...]
    privacy: str
    fairness: str
    headline: str
    n_rows: int
    n_labelled: int
    n_unseen: int
    n_people: int | None = None
    accuracy: float | None = None
    baseline_accuracy: float | None = None
    balanced_accuracy: float | None = None
    baseline_balanced_accuracy: float | None = None
    auc: float | None = None
    calibration_error: float | None = None
    r2: float | None = None
    gain: float | None = None
    baseline_gain: float | None = None
    utility: float | None = None
    leakage: float
    unfairness: float | None = None
    drift: float
    code_shares: tuple[float, ...]
    training_code_shares: tuple[float, ...]
    second_draw_disagreement: float
    pos_label: Any
    four_fifths_ratio: float | None = None
    four_fifths_label: Any = None
    parity_difference: float | None = None
    equalized_odds_difference: float | None = None
    total_variation: float | None = None
    worst_pair: tuple[str, str] | None = None
    parity_bound: float | None = None
    equalized_odds_bound: float | None = None
    sensitive_accuracy: float | None = None
    sensitive_baseline: float | None = None
    disclosure: Disclosure | None = None
    proxy_auc: float | None = None
    proxy_accuracy: float | None = None
    proxy_column: str | None = None
    proxy_column_auc: float | None = None
    groups: tuple[GroupAudit, ...] = ()
    attributes: tuple[AttributeAudit, ...] = ()
    budgets: tuple[BudgetCheck, ...] = ()
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """The groups' figures as a table.

        Returns:
            One row a group: its size, its accuracy, how often each class is predicted, and its
            rates of selection and of errors. A figure that the rows cannot give is NaN.

        Examples:
            >>> import privfair_cvx as pf
            >>> X, y, z = [[0], [1]] * 400, [0, 1] * 400, ["f", "f", "m", "m"] * 200
            >>> encoder = pf.PrivFairEncoder(utility="accuracy").fit(X, y, sensitive_features=z)
            >>> table = encoder.audit(X, y, sensitive_features=z).to_frame()
            >>> table["selection_rate"].round(2).to_dict()
            {'f': 0.5, 'm': 0.5}
        """
        rates = ["selection_rate", "false_positive_rate", "false_negative_rate"]
        rows = [
            (g.n_rows, g.share, g.accuracy, *g.prediction_rates, *(getattr(g, r) for r in rates))
            for g in self.groups
        ]
        predicted = [f"predicted {name}" for name in self.classes]
        index = pd.Index([group.name for group in self.groups], name="group")
        columns = ["n_rows", "share", "accuracy", *predicted, *rates]
        return pd.DataFrame(rows, index, columns, dtype=float).astype({"n_rows": int})

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(str(self))}</pre>'

    def __str__(self) -> str:
        lines = [_first_line(self)]
        figures = [*_performance(self), *_fairness(self), *_stability(self)]
        width = max(len(name) for name, _, _ in figures) + 2
        lines += [f"  {name:<{width}}{value:.4f}  {remark}" for name, value, remark in figures]
        if self.groups:
            lines += ["", _group_table(self)]
        if self.worst_pair is not None and len(self.groups) > 2:
            lines.append("The codes differ most between {} and {}.".format(*self.worst_pair))
        if self.budgets:
            lines += ["", "Budgets", *(_wrapped(str(check), "  ") for check in self.budgets)]
        said = " ".join(check.note for check in self.budgets)
        notes = [note for note in self.notes if note not in said]
        if self.parity_bound is not None or any(c.upper_bound is not None for c in self.budgets):
            notes.append("A bound holds only if these people played no part in fitting the model.")
        if self.groups or self.budgets:
            notes.append("Gaps and budgets are about one code of a person. More can reveal more.")
        if notes:
            lines += ["", *map(_wrapped, notes)]
        return "\n".join(lines)


_Lines = list[tuple[str, Any, str]]


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=2 * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _first_line(audit: Audit) -> str:
    n_unlabelled = audit.n_rows - audit.n_labelled
    remarks = [f"Audit of {audit.n_rows:,} rows"]
    if audit.n_people is not None:
        remarks[0] += f" of {audit.n_people:,} people"
    if n_unlabelled:
        remarks.append(f"{n_unlabelled:,} with no label" if audit.n_labelled else "with no labels")
    if not audit.groups:
        remarks.append("with no groups")
    if audit.n_unseen:
        remarks.append(f"{audit.n_unseen:,} with unseen values")
    return ", ".join(remarks)


def _performance(audit: Audit) -> _Lines:
    """The utility that was chosen. Information means little by itself, so accuracy follows it."""
    if not audit.n_labelled:
        return []
    lines: _Lines = []
    if audit.headline == "utility":
        lines.append(("information", audit.utility, f"nats about {audit.label}"))
    if audit.headline != "utility" or audit.r2 is None:
        shown = "accuracy" if audit.headline == "utility" else audit.headline
        name, baseline = HEADLINES[shown]
        without = f"against {getattr(audit, str(baseline)):.4f} without the codes"
        lines.append((name, getattr(audit, shown), without))
    if audit.r2 is not None:
        lines.append(("R²", audit.r2, f"of the variance of {audit.label} is explained"))
    return lines


def _bound(bound: float | None) -> str:
    if bound is None:
        return "on these rows, which give no bound for the population"
    return (
        f"at most {outwards(bound, 'upper', '.4f')} for any classifier in the population "
        f"({CONFIDENCE:.0%} confidence)"
    )


def _fairness(audit: Audit) -> _Lines:
    if not audit.groups:
        return []
    lines: _Lines = [("parity difference", audit.parity_difference, _bound(audit.parity_bound))]
    lines += [
        (f"  by {own.name}", own.parity_difference, _bound(own.parity_bound))
        for own in audit.attributes
    ]
    if audit.fairness == "equalized_odds" and audit.n_labelled:
        bound = _bound(audit.equalized_odds_bound)
        lines.append(("equalized odds", audit.equalized_odds_difference, bound))
    if audit.four_fifths_ratio is not None:
        decision = repr(audit.four_fifths_label)
        remark = f"the lowest rate of {decision} over the highest; the rule asks for 0.8"
        lines.append(("four-fifths ratio", audit.four_fifths_ratio, remark))
    if (found := audit.disclosure) is not None:
        together = f"the same from all of a person's codes, typically {found.n_codes:,}"
        lines.append(("one code", found.one_code, "AUC of guessing a new person's group from it"))
        lines.append(("all codes", found.all_codes, together))
    if audit.proxy_auc is not None:
        remark = f"AUC of guessing the group from the features, above all {audit.proxy_column}"
        lines.append(("proxies", audit.proxy_auc, remark))
    return lines


def _stability(audit: Audit) -> _Lines:
    second_draw = "the chance that the same person would get another decision"
    return [
        ("second draw", audit.second_draw_disagreement, second_draw),
        ("drift", audit.drift, "the distance between the codes' shares here and in training"),
    ]


def _group_table(audit: Audit) -> str:
    frame = audit.to_frame().set_axis([group.title for group in audit.groups])
    names = {"n_rows": "rows", "selection_rate": f"selected ({audit.pos_label})"}
    if audit.pos_label is None and len(audit.classes) <= _MOST_CLASSES_PRINTED:
        names |= {name: name for name in frame if name.startswith("predicted ")}
    names["accuracy"] = "accuracy"
    names |= {"false_positive_rate": "false positives", "false_negative_rate": "false negatives"}
    shown = frame[list(names)].dropna(axis=1, how="all").rename(columns=names)
    return shown.to_string(float_format="{:.4f}".format, na_rep="-")
