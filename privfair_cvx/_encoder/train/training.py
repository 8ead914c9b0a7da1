"""From labelled rows to a solved model: the steps that the encoder and the commands share."""

from __future__ import annotations

import numbers
import secrets
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from privfair_cvx._base.checks import check_count
from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._base.interrupts import heeding_interrupts
from privfair_cvx._base.progress import progress_bar
from privfair_cvx._encoder.audit.streams import Disclosure, Streams
from privfair_cvx._encoder.promise.tally import as_read_by, tally_rows
from privfair_cvx._encoder.quantise.outcomes import (
    Groups,
    OutcomeReader,
    find_outcomes,
    with_pooling,
)
from privfair_cvx._encoder.quantise.quantising import Quantised, Quantising, quantise
from privfair_cvx._encoder.quantise.supplied import Learner
from privfair_cvx._encoder.release.decoding import best_actions, gains_of, warn_if_one_decision
from privfair_cvx._encoder.release.draws import EPSILON_TOLERANCE, drawn_epsilon
from privfair_cvx._encoder.release.model import Amounts, Model, Names
from privfair_cvx._encoder.tables.batches import Batches
from privfair_cvx._encoder.tables.limits import MAX_CODES
from privfair_cvx._encoder.tables.people import as_fitted
from privfair_cvx._encoder.train.goals import Goal
from privfair_cvx._encoder.train.promising import (
    check_independent,
    promised,
    split_for,
    with_unlabelled,
)
from privfair_cvx._model.divergences.built_in import as_divergence
from privfair_cvx._model.language.results import Result
from privfair_cvx._model.language.statement import as_constraints
from privfair_cvx._model.sources.chances import IN_USE, beliefs

# No file can hold the first of these parameters, and the second is no part of a model.
_UNSAVED = ("estimator", "progress")


@dataclass(frozen=True)
class Fit:
    """A model, and what it was learned from."""

    model: Model
    result: Result  # Its channel is the model's, unless a promise had to weaken it.
    table: Quantised
    fitted: Batches  # The table, with no weight on the rows that were set aside.
    n_rows: int  # With those set aside.
    disclosure: Disclosure | None  # What a person's codes reveal, if the table has ids.


def train(batches: Batches, names: Names, parameters: Mapping[str, Any]) -> Fit:
    """Quantise the rows and solve for the channel, under the encoder's parameters."""
    with heeding_interrupts(), progress_bar(parameters["progress"], "Fitting") as bar:

        def step(doing: str) -> None:
            bar.set_description_str(doing, refresh=False)
            bar.update()

        return _train(batches, names, parameters, step)


def _train(
    batches: Batches, names: Names, parameters: Mapping[str, Any], step: Callable[[str], None]
) -> Fit:
    # Bad settings are refused before any row is read.
    check_count("n_codes", parameters["n_codes"], 1, MAX_CODES)
    check_count("release_seed", parameters["release_seed"], 0)
    check_count("min_group_size", parameters["min_group_size"], 1)
    goal = Goal(parameters, names.sensitive, lambda: step("Solving"))
    estimator = parameters["estimator"]
    settings = replace(
        _quantising(parameters),
        jointly=goal.is_joint,
        decides=goal.decides,
        is_fair=goal.is_fair,
        learner=None if estimator is None else Learner(estimator, names.features_are_named),
        step=step,
    )

    if goal.confidence is None:
        split, fitted = None, as_fitted(batches)
    else:
        split = split_for(goal, batches, settings.seed)
        settings, fitted = replace(settings, share=1 - split.share), split.fitted
    outcomes = find_outcomes(fitted)
    # The people set aside count towards a group's size too.
    outcomes = with_pooling(outcomes, batches if split else fitted, parameters["min_group_size"])
    if split is not None and not parameters["independent_rows"]:
        check_independent(batches, outcomes.grouping)
    table = quantise(fitted, settings, outcomes, goal.rule)
    if len(table.groups) < 2:
        _report_one_group(names, goal)

    def model_of(channel: np.ndarray) -> Model:
        return _model(names, table, outcomes, channel, parameters)

    if split is None:
        result = goal.solve(table.source, table.attributes, settings.seed)
        model = model_of(result.channel)
    else:
        blank = model_of(np.ones((table.quantiser.n_symbols, 1)))
        if not goal.is_joint:
            table = with_unlabelled(table, blank, split)
        result, channel, promise = promised(goal, table, split, blank, settings.seed)
        model = replace(model_of(channel), promise=promise)
    _report_trouble(model, result)

    step("Counting symbols")
    every_row = tally_rows(model, as_read_by(model, batches()), Groups(model.grouping))
    model = replace(model, checksums=every_row.checksums)
    rows, disclosure = table.rows, None
    if rows.people.person is not None:
        streams = Streams()
        streams.add(rows.people.person, rows.z, table.symbols, rows.people.each)
        disclosure = streams.disclosure(model.rows)
    return Fit(model, result, table, fitted, every_row.rows.n_rows, disclosure)


def _quantising(parameters: Mapping[str, Any]) -> Quantising:
    seed = parameters["random_state"]
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        seed = int.from_bytes(seed.bytes(4))
    names = "quantiser", "n_bins", "n_symbols", "min_count", "ordinary_features"
    given = {name: parameters[name] for name in names}
    return Quantising(**given, seed=secrets.randbits(32) if seed is None else seed)


def _model(
    names: Names,
    table: Quantised,
    outcomes: OutcomeReader,
    channel: np.ndarray,
    parameters: Mapping[str, Any],
) -> Model:
    """The model of a solved table. Unused codes pad the channel to `n_codes` columns."""
    width = parameters["n_codes"] or channel.shape[1]
    p_sy = table.joint.sum(axis=1) / table.joint.sum()
    channel = np.pad(channel, [(0, 0), (0, width - channel.shape[1])])
    channel = _as_private_when_drawn(channel, p_sy.sum(axis=0), parameters["ldp_epsilon"])
    p_u, p_s_given_u = (p_sy @ channel).sum(axis=0), beliefs(p_sy, channel)
    gains = gains_of(parameters["utility"], p_sy.sum(axis=1), table.classes)
    decisions = amounts = None
    if gains is not None and len(gains) == len(table.classes):
        decisions = tuple(best_actions(gains, p_s_given_u).tolist())
    if outcomes.label_edges is not None:
        totals = table.totals / table.joint.sum()
        means = np.divide(totals @ channel, p_u, out=np.full(width, totals.sum()), where=p_u > 0)
        amounts = Amounts(outcomes.label_edges, tuple(means.tolist()))
    return Model(
        **vars(names),
        parameters=plain_settings(parameters),
        quantiser=table.quantiser,
        channel=channel,
        code_shares=p_u,
        class_given_code=p_s_given_u,
        classes=tuple(table.classes),
        groups=tuple(table.groups),
        draw_version=2,
        decisions=decisions,
        amounts=amounts,
        grouping=outcomes.grouping,
        labels=tuple(table.labels),
    )


def _as_private_when_drawn(
    channel: np.ndarray, p_y: np.ndarray, epsilon: float | None
) -> np.ndarray:
    """The channel, changed just enough to keep ε when codes are drawn from 53 random bits.

    Codes too rare for those bits join the commonest, and the average row is mixed in. Both steps
    only blur the codes, so every other budget and promise still holds.
    """

    def is_private(channel: np.ndarray) -> bool:
        drawn = drawn_epsilon(np.vstack([channel, p_y @ channel]))
        return epsilon is None or drawn <= epsilon + EPSILON_TOLERANCE / 2

    if is_private(channel):
        return channel
    p_u = p_y @ channel
    merged = channel * (p_u > IN_USE)
    merged[:, p_u.argmax()] += channel[:, p_u <= IN_USE].sum(axis=1)
    mixtures = (merged + share * (p_y @ merged - merged) for share in np.logspace(-15, 0, 31))
    return next(filter(is_private, mixtures))


def _report_one_group(names: Names, goal: Goal) -> None:
    cause = "holds one group only" if names.sensitive else "was not passed"
    if goal.confidence is not None:
        raise InputError(f"sensitive_features {cause}, so there is no gap to make a promise about.")
    if goal.wants_groups:
        warnings.warn(
            f"sensitive_features {cause}, so nothing makes the codes fair. If that is intended, "
            "set alpha to 0.",
            PrivFairWarning,
            stacklevel=4,
        )


def _report_trouble(model: Model, result: Result) -> None:
    if model.quantiser.n_symbols == 1:
        message = (
            "The codes say nothing: no pattern in the features told the rows apart. "
            "Add features or rows, or lower min_count."
        )
        warnings.warn(message, PrivFairWarning, stacklevel=4)
        return
    if result.collapsed or result.status not in ("optimal", "converged"):
        warnings.warn(result.message, PrivFairWarning, stacklevel=4)
    warn_if_one_decision(model)


def plain_settings(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The encoder's parameters as JSON data."""
    settings = {
        name: plain_setting(value) for name, value in parameters.items() if name not in _UNSAVED
    }
    settings["privacy"] = str(as_divergence(parameters["privacy"]))
    if parameters["subject_to"] is not None:
        settings["subject_to"] = [
            f"{own._name}: {own}" if own._name else str(own)
            for own in as_constraints(parameters["subject_to"])
        ]
    if not isinstance(parameters["method"], str):
        settings["method"] = type(parameters["method"]).__name__.lower()
    return settings


def plain_setting(value: Any) -> Any:
    """A parameter as JSON. A random generator, or an infinite budget, becomes null."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if np.isfinite(float(value)) else None
    if isinstance(value, list | tuple | set) or hasattr(value, "__array__"):
        items = np.asarray(value).tolist() if hasattr(value, "__array__") else value
        return [plain_setting(item) for item in items]
    return value if isinstance(value, str) else None
