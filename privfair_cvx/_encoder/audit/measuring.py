"""A term's value on counted rows, by the reading that fits the claim made with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from privfair_cvx._encoder.promise.budgets import axes_of
from privfair_cvx._encoder.promise.tally import Tally
from privfair_cvx._encoder.quantise.attributes import with_attributes
from privfair_cvx._encoder.release.decoding import best_actions
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import as_sum
from privfair_cvx._model.terms.catalog.ldp import ldp
from privfair_cvx._model.terms.shannon import Shannon, entropy_of, expansion, value_of_fixed
from privfair_cvx._solve.program import Program

_UNKNOWN_LABEL = "(unknown)"


class NotMeasured(Exception):
    """These rows cannot give a term's value. The message says why."""


# Each term that the audit has a reading for, with its arguments. Any other is not checked.
_KNOWN = {
    "accuracy": {"of", "gain", "given"},
    "expected": {"function", "of"},
    "information": {"of", "given", "divergence"},
    "ldp": {"of", "metric", "delta"},
    "lift": {"of"},
    "maximal_leakage": {"of"},
    "per_code": {"term"},
    "Shannon": {"sides", "condition"},
    "sibson": {"order", "of"},
    "total_variation": {"of", "given"},
}
# Taken of Y alone, these are the same for any distribution of Y.
_IGNORE_SHARES = {"ldp", "maximal_leakage", "total_variation"}
# These arguments know a variable's values by their places in training.
_BY_PLACE = {"gain", "metric", "function"}
# The least ε jumps to infinity where a solver's rounding misses δ, so δ is given this much room.
_DELTA_ROOM = 1e-7


def check_known(term: Any) -> None:
    """Raise NotMeasured unless the audit knows this term and each of its arguments."""
    arguments = term._arguments()
    if term._kind not in _KNOWN or not _KNOWN[term._kind].issuperset(arguments):
        raise NotMeasured(f"An audit has no way to measure {term}.")
    if "term" in arguments:
        check_known(arguments["term"])


def _is_by_place(term: Any) -> bool:
    arguments = term._arguments()
    return _is_by_place(term.term) if "term" in arguments else bool(_BY_PLACE & arguments.keys())


def is_of_channel(term: Any) -> bool:
    """Whether a known term is a property of the channel, the same whichever rows it meets."""
    return term._kind in _IGNORE_SHARES and axes_of(term) == ("Y",) and not _is_by_place(term)


def term_value(term: Any, model: Model, tally: Tally, *, is_floor: bool = False) -> float:
    """A known term on these rows. `is_floor` says that a budget wants the term to be large.

    A term that does not involve the label counts the rows that have none.
    """
    if is_floor and term._kind in ("accuracy", "expected"):
        return _deployed_accuracy(term, model, tally)
    weights, classes = tally.weights, [*model.classes, _UNKNOWN_LABEL]
    if is_of_channel(term):
        weights, classes = np.ones((1, len(tally.names), len(model.rows))), classes[:1]
    elif "S" not in axes_of(term):
        weights, classes = tally.code_weights()[None], classes[:1]
    elif not weights[-1].any():
        weights, classes = weights[:-1], classes[:-1]
    # The row of records with no symbol is listed only if it is met.
    n_symbols = len(model.channel) + bool(weights[:, :, -1].any())
    as_fitted = {"S": len(classes) == len(model.classes), "Y": n_symbols == len(model.channel)}
    for axis in axes_of(term) if _is_by_place(term) else ():
        if not as_fitted.get(axis, tuple(tally.names) == model.groups):
            raise NotMeasured(f"It lists the values of {axis} in training, and these rows differ.")
    axes: Mapping[str, Sequence[Any]] = {"S": classes, "Z": tally.names, "Y": range(n_symbols)}
    source = Source(weights[:, :, :n_symbols], axes=axes)
    source = with_attributes(source, tally.attributes, axes_of(term))
    if isinstance(term, ldp) and term.delta:
        delta = term.delta + min(_DELTA_ROOM, (1 - term.delta) / 2)
        term = ldp(term.of, metric=term.metric, delta=delta)
    rows = model.rows[:n_symbols]
    return _value(term, source, rows[:, rows.any(axis=0)])


def _value(term: Any, source: Source, channel: np.ndarray) -> float:
    if isinstance(term, Shannon):
        varying, fixed, code_weight = expansion(as_sum(term, "A term"), source)
        informations = sum(weight * _value(own, source, channel) for own, weight in varying.parts)
        of_codes = float(code_weight) * entropy_of(source.p_y @ channel)
        return informations + value_of_fixed(fixed, source) + of_codes
    # A constraint is the one place where every term may stand. Its limit plays no part.
    program = Program(source, maximize=0, subject_to=[term <= 1])
    (value,) = program.evaluate(channel).values.values()
    return float(value)


def _deployed_accuracy(term: Any, model: Model, tally: Tally) -> float:
    """The gain of the decisions that a server makes, which were fixed before these rows came."""
    if term._kind != "accuracy" or term.of != ("S",) or term.given:
        raise NotMeasured(f"The model's one decoder guesses S from the code, which {term} is not.")
    if term.gain is None:
        return mean_gain(np.eye(len(model.classes)), model.decoder, model, tally)
    if term.gain.shape[1] != len(model.classes):
        raise NotMeasured(f"Its gains need a column for each of the {len(model.classes)} classes.")
    return mean_gain(term.gain, best_actions(term.gain, model.class_given_code), model, tally)


def mean_gain(gains: np.ndarray, actions: np.ndarray, model: Model, tally: Tally) -> float:
    """The mean gain of one action a code. On an unknown label, an action gains its least."""
    p_su = tally.weights.sum(axis=1) @ model.rows / tally.weights.sum()
    return float((np.column_stack([gains, gains.min(axis=1)])[actions] * p_su.T).sum())


def mean_auc(weights: np.ndarray, stated: np.ndarray) -> float | None:
    """The mean over the classes of the chance that a member outranks a row of another class.

    `weights` is [class, item], and `stated` gives the scores as [item, class]. Further rows of
    `weights` are of no listed class. With one class only there is nothing to rank.
    """
    areas, total = [], weights.sum(axis=0)
    if np.count_nonzero(weights.sum(axis=1)) < 2:
        return None
    for members, scores in zip(weights, stated.T, strict=False):
        ranks = np.unique(scores, return_inverse=True)[1]
        inside, outside = np.bincount(ranks, members), np.bincount(ranks, total - members)
        if inside.sum() > 0:
            areas.append(inside @ (outside.cumsum() - outside / 2) / inside.sum() / outside.sum())
    return float(np.mean(areas))
