"""An audit's figures from counted rows. Each is an exact expectation over the channel's draws."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from privfair_cvx._base.errors import unknown
from privfair_cvx._encoder.audit.checks import Sample
from privfair_cvx._encoder.audit.measuring import mean_auc, mean_gain, term_value
from privfair_cvx._encoder.audit.results import AttributeAudit, GroupAudit
from privfair_cvx._encoder.promise.tally import Tally
from privfair_cvx._encoder.quantise.attributes import values_of
from privfair_cvx._encoder.release.decoding import best_actions
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.values import key_of, written
from privfair_cvx._model.sources.chances import IN_USE, best_guess, pair_distances
from privfair_cvx._model.sources.source import DEFAULT_AXES
from privfair_cvx._model.terms.catalog.information import information

Figures = dict[str, Any]  # By their names in `Audit`.
# A smaller share of the second moment is what rounding leaves of a constant label.
_NO_VARIANCE = 1e-12
_RATIO_DIGITS = 6  # Ratios that agree this far differ by a solver's noise.


@dataclass(frozen=True)
class Decisions:
    """What a server decides from each code, and which decision selects a person."""

    names: tuple[Any, ...]
    of_code: np.ndarray  # [code, decision], with a single 1 in each row.
    are_classes: bool  # False for the actions of a matrix of gains that is not square.
    selected: int | None
    favourable: tuple[int, ...]  # The decision that the user named, or else each one of two.

    @classmethod
    def of(cls, model: Model, pos_label: Any) -> Decisions:
        """With no `pos_label`, the second of two decisions selects, as in scikit-learn."""
        gains, names, chosen = model.gains, model.classes, model.decoder
        if gains is not None and len(gains) != len(names):
            names, chosen = tuple(range(len(gains))), best_actions(gains, model.class_given_code)
        favourable: tuple[int, ...] = (1, 0) if len(names) == 2 else ()
        if pos_label is not None:
            favourable = (_place(pos_label, names),)
        selected, of_code = next(iter(favourable), None), np.eye(len(names))[chosen]
        return cls(names, of_code, names is model.classes, selected, favourable)

    def selection_rates(self, code_shares: np.ndarray) -> np.ndarray | None:
        """For each row of shares, the chance of being selected."""
        return None if self.selected is None else code_shares @ self.of_code[:, self.selected]


def _place(value: Any, names: Sequence[Any]) -> int:
    """A decision's place: as it is written, or else by what it means."""
    for read in (written, key_of):
        found = [at for at, name in enumerate(names) if read(name) == read(value)]
        if len(found) == 1:
            return found[0]
    raise unknown("positive label", value, names)


def headline(model: Model) -> str:
    """The figure that the model was fitted to raise."""
    if model.gains is not None:
        return "gain"
    utility = model.parameters.get("utility") or "information"
    return "utility" if utility == "information" else utility


def of_codes(model: Model, tally: Tally, decisions: Decisions, privacy: str) -> Figures:
    """The figures that need neither a label nor a group."""
    p_y = tally.code_weights().sum(axis=0) / tally.code_weights().sum()
    p_u, chances = p_y @ model.rows, model.rows @ decisions.of_code
    return {
        "leakage": term_value(information("Y", divergence=privacy), model, tally),
        "code_shares": tuple(p_u.tolist()),
        "training_code_shares": tuple(model.code_shares.tolist()),
        "drift": float(np.abs(p_u - model.code_shares).sum() / 2),
        "second_draw_disagreement": max(float(p_y @ (1 - (chances**2).sum(axis=1))), 0.0),
    }


def of_labels(model: Model, tally: Tally) -> Figures:
    """How well the codes predict, on the rows that have a label."""
    p_su = tally.weights.sum(axis=1) @ model.rows / tally.weights.sum()
    p_s = p_su[:-1].sum(axis=1)
    correct = np.diag(p_su[:-1] @ np.eye(len(p_s))[model.decoder])
    found = {
        "accuracy": float(correct.sum()),
        "baseline_accuracy": float(p_s.max()),
        "balanced_accuracy": float((correct[p_s > 0] / p_s[p_s > 0]).mean()),
        "baseline_balanced_accuracy": 1 / np.count_nonzero(p_s),
        "auc": mean_auc(p_su, model.class_given_code),
        "calibration_error": _calibration_error(p_su, model.class_given_code),
        "r2": _r2(model, tally),
        "utility": term_value(information("S"), model, tally),
    }
    if (gains := model.gains) is not None:
        constants = np.arange(len(gains))[:, None].repeat(len(model.code_shares), axis=1)
        found["gain"] = mean_gain(gains, best_actions(gains, model.class_given_code), model, tally)
        found["baseline_gain"] = max(mean_gain(gains, own, model, tally) for own in constants)
    return found


def of_groups(model: Model, sample: Sample, decisions: Decisions) -> Figures:
    """How the codes differ between groups: among all rows, and then within each true class."""
    tally = sample.tally
    p_zu = tally.code_weights() @ model.rows / tally.code_weights().sum()
    shares = p_zu / p_zu.sum(axis=1, keepdims=True)
    distances = pair_distances(shares)
    # Below the diagonal no pair can win, so the two groups differ even if all gaps are zero.
    worst = np.unravel_index((distances - 2 * np.tri(len(shares))).argmax(), distances.shape)
    found = _gaps("Z", model, sample, decisions) | {
        "worst_pair": (tally.titles[worst[0]], tally.titles[worst[1]]),
        "sensitive_accuracy": best_guess(p_zu),
        "sensitive_baseline": float(p_zu.sum(axis=1).max()),
        "groups": tuple(_group(z, model, sample, decisions) for z in range(len(shares))),
    }
    given = "S" if model.parameters["fairness"] == "equalized_odds" else None
    if sample.has_labels or given is None:
        found["unfairness"] = term_value(information("Z", given), model, tally)
    if sample.has_labels:
        within = tally.compare(["Z"], {"S": None})
        found["equalized_odds_bound"] = sample.bound(["Z"], {"S": None}, model)
        found["equalized_odds_difference"] = max(
            _largest_gap(own.shares(model.rows) @ _classes_of(model)) for own in within
        )
    return found


def of_attributes(
    names: Sequence[str], model: Model, sample: Sample, decisions: Decisions
) -> tuple[AttributeAudit, ...]:
    """The gaps within each of several sensitive columns. A pool of groups has no value in any."""
    found, tally = [], sample.tally
    for name in names if len(names) > 1 else ():
        if name not in DEFAULT_AXES and None not in tally.attributes[name]:
            (compared,) = tally.compare([name], {})
            rates = decisions.selection_rates(compared.shares(model.rows))
            values = values_of(tally.attributes, name)[0]
            by_value = None if rates is None else dict(zip(values, rates.tolist(), strict=True))
            gaps = _gaps(name, model, sample, decisions)
            found.append(AttributeAudit(name=name, selection_rates=by_value, **gaps))
    return tuple(found)


def _gaps(axis: str, model: Model, sample: Sample, decisions: Decisions) -> Figures:
    (compared,) = sample.tally.compare([axis], {})
    shares = compared.shares(model.rows)
    rates = shares @ decisions.of_code
    return {
        "total_variation": float(pair_distances(shares).max()),
        "parity_bound": sample.bound([axis], {}, model),
        "parity_difference": _largest_gap(shares @ _classes_of(model)),
        **four_fifths({decisions.names[at]: rates[:, at] for at in decisions.favourable}),
    }


def four_fifths(rates: dict[Any, np.ndarray]) -> Figures:
    """The worst ratio of a decision's lowest rate to its highest, and which decision that is.

    `rates` holds the groups' rates of each decision that may be the favourable one.
    """
    ratios = {name: float(min(own) / max(own)) for name, own in rates.items() if max(own) > IN_USE}
    label = min(ratios, key=lambda name: round(ratios[name], _RATIO_DIGITS), default=None)
    return {"four_fifths_ratio": ratios.get(label), "four_fifths_label": label}


def _classes_of(model: Model) -> np.ndarray:
    """[code, class]: 1 where `decode` gives the class."""
    return np.eye(len(model.classes))[model.decoder]


def _group(z: int, model: Model, sample: Sample, decisions: Decisions) -> GroupAudit:
    tally, people = sample.tally, sample.people.n_rows[:, z]
    weights = tally.code_weights()
    shares = weights[z] @ model.rows / weights[z].sum()
    # The true class against the predicted one. The last row is that of unknown labels.
    confusion = tally.weights[:, z] @ model.rows @ _classes_of(model)
    sizes, correct = confusion.sum(axis=1), np.diag(confusion)
    false_positives = false_negatives = None
    if (chosen := decisions.selected) is not None and decisions.are_classes:
        others = np.arange(len(sizes)) != chosen
        false_positives = _ratio(confusion[others, chosen].sum(), sizes[others].sum())
        false_negatives = _ratio(confusion[chosen, others[:-1]].sum(), sizes[chosen])
    selected = decisions.selection_rates(shares)
    return GroupAudit(
        name=tally.names[z],
        title=tally.titles[z],
        n_rows=int(tally.n_rows[:, z].sum()),
        n_labelled=int(tally.n_rows[:-1, z].sum()),
        n_people=int(people.sum()),
        share=float(weights[z].sum() / weights.sum()),
        accuracy=_ratio(correct.sum(), sizes.sum()),
        selection_rate=None if selected is None else float(selected),
        false_positive_rate=false_positives,
        false_negative_rate=false_negatives,
        label_rates=tuple((sizes[:-1] / sizes.sum()).tolist()) if sizes.any() else None,
        prediction_rates=tuple((shares @ _classes_of(model)).tolist()),
        recalls=tuple(map(_ratio, correct, sizes)),
        code_shares=tuple(shares.tolist()),
    )


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _largest_gap(rates: np.ndarray) -> float:
    """The largest difference between two rows in any column."""
    return float(np.ptp(rates, axis=0).max()) if len(rates) else 0.0


def _calibration_error(p_su: np.ndarray, stated: np.ndarray) -> float:
    """The mean over the codes of the distance between the stated and the observed p(s|u)."""
    expected = np.pad(stated.T * p_su.sum(axis=0), [(0, 1), (0, 0)])
    return float(np.abs(p_su - expected).sum() / 2)


def _r2(model: Model, tally: Tally) -> float | None:
    """The share of a continuous label's variance that the codes' means explain."""
    if model.amounts is None:
        return None
    means = np.array(model.amounts.means) - model.code_shares @ model.amounts.means
    weights, (first, second) = tally.weights.sum(axis=(0, 1)), tally.deviations
    error = second.sum() - 2 * first @ model.rows @ means + weights @ model.rows @ means**2
    variance = second.sum() - first.sum() ** 2 / weights.sum()
    return float(1 - error / variance) if variance > _NO_VARIANCE * second.sum() else None
