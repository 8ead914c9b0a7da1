"""Measure a model on rows that it was not fitted on: count them, warn, and gather the figures."""

from __future__ import annotations

import numbers
import operator
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._encoder.audit import figures
from privfair_cvx._encoder.audit.checks import (
    LABELS_AT_RANDOM,
    BudgetCheck,
    Sample,
    check_budget,
    check_drift,
    not_checked,
)
from privfair_cvx._encoder.audit.figures import Decisions
from privfair_cvx._encoder.audit.proxies import ProxySample
from privfair_cvx._encoder.audit.results import Audit
from privfair_cvx._encoder.audit.streams import Streams
from privfair_cvx._encoder.promise.budgets import axes_of, budgets_of, read_constraints, terms_in
from privfair_cvx._encoder.promise.tally import Tally, as_read_by, tally_rows
from privfair_cvx._encoder.quantise.outcomes import Grouping, Groups, warn_of_small_groups
from privfair_cvx._encoder.release.decoding import warn_if_one_decision
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.batches import Batch, Batches, Numbering
from privfair_cvx._encoder.tables.few_people import NamesFewPeople, naming
from privfair_cvx._encoder.tables.people import (
    IN_RUNS,
    evenly,
    evidence_assumption,
    has_ids,
    one_row_each,
)
from privfair_cvx._encoder.tables.values import find_name, key_of
from privfair_cvx._model.divergences.built_in import as_divergence

# Past this share, labels that the model does not know are a mismatch and not a rare class.
_MAX_UNKNOWN_SHARE = 0.1
# What the columns of an array are called.
_STAND_IN = re.compile(r"sensitive_features|x\d+")
_TRAINING_TABLE = (
    "These are the rows that the model was fitted on, so they give no bound for the population. "
    "Audit other people."
)


@dataclass(frozen=True, kw_only=True)
class Request:
    """What is asked of an audit, beside the rows."""

    label: str
    sensitive: tuple[str, ...]  # Empty if the rows have no groups.
    independent_rows: bool = False
    subject_to: Any = None  # Budgets to check in place of the model's.
    max_drift: float | None = None
    pos_label: Any = None

    def __post_init__(self) -> None:
        limit = self.max_drift
        if limit is not None and not (isinstance(limit, numbers.Real) and 0 <= limit < 1):
            raise InputError(
                f"The limit on drift must be a share under 1, such as 0.1 for 10%: got {limit!r}."
            )


def audit_model(model: Model, batches: Batches, request: Request) -> Audit:
    """Audit a model on batches whose features are the columns that its quantiser reads."""
    sensitive, decisions = request.sensitive, Decisions.of(model, request.pos_label)
    if request.subject_to is not None:
        known = list(dict.fromkeys([*sensitive, *model.sensitive]))
        request = replace(request, subject_to=read_constraints(request.subject_to, known))
    groups = Groups(_grouping_of(model, sensitive))
    proxies = ProxySample(model, with_symbols=True) if sensitive else None
    tally, people, found = _count(model, batches, groups, proxies)
    _check_rows(model, tally)
    if sensitive and len(groups) < 2:
        raise InputError(
            f"An audit compares groups, and these rows hold only {tally.names[0]!r}. To measure "
            "the rest, leave the sensitive column out."
        )
    groups.report_merges()
    has_every_group = not sensitive or _has_all_groups(model, tally.names)
    warn_of_small_groups(tally.titles, people.compare(["Z"], {})[0].sizes)
    tally.unseen.report(model.quantiser)
    warn_if_one_decision(model)
    doubt = None
    if any(map(operator.eq, tally.checksums, model.checksums)):
        doubt = _TRAINING_TABLE
    elif tally.is_in_runs and not request.independent_rows:
        doubt = IN_RUNS
    sample = Sample(
        _with_models_names(model, tally),
        _with_models_names(model, people),
        has_groups=bool(sensitive),
        can_bound=doubt is None,
        caveat=doubt or evidence_assumption(people.rows.weighting, people is not tally),
        bands=_grouping_of(model, sensitive).caveat(sensitive),
        has_every_group=has_every_group,
    )
    return replace(_audit(model, sample, request, decisions), **found)


def audit_training_rows(model: Model, batches: Batches, *, with_proxies: bool) -> Audit:
    """Audit rows of the training table, whose warnings have all been given. It gives no bound."""
    proxies = ProxySample(model, with_symbols=False) if with_proxies else None
    groups = Groups(model.grouping)
    tally, people, found = _count(model, lambda: as_read_by(model, batches()), groups, proxies)
    if not tally.weights.any():
        raise InputError("A fold holds no row with a label. Use fewer folds, or more rows.")
    request = Request(label=model.label, sensitive=model.sensitive)
    sample = Sample(tally, people, has_groups=len(tally.names) > 1, can_bound=False)
    return replace(_audit(model, sample, request, Decisions.of(model, None)), **found)


def _count(
    model: Model, given: Batches, groups: Groups, proxies: ProxySample | None
) -> tuple[Tally, Tally, figures.Figures]:
    """All the rows, one row of each person, and the figures that need more than those counts."""

    def batches() -> Iterator[Batch]:
        return (batch.like(model.label, model.categorical) for batch in given())

    found: figures.Figures = {}
    watch = None if proxies is None else proxies.add
    if has_ids(batches):
        streams = Streams()
        tally = tally_rows(model, evenly(batches)(), groups, streams.add_batch)
        people = tally_rows(model, one_row_each(batches)(), groups, watch)
        found |= {"n_people": int(people.size), "disclosure": streams.disclosure(model.rows)}
    else:
        tally = people = tally_rows(model, batches(), groups, watch)
    return tally, people, found if proxies is None else found | proxies.figures(groups.order())


def _audit(model: Model, sample: Sample, request: Request, decisions: Decisions) -> Audit:
    """The audit of rows that have been counted."""
    tally, privacy = sample.tally, _settings(model)["privacy"]
    found = figures.of_codes(model, tally, decisions, privacy)
    if sample.has_labels:
        found |= figures.of_labels(model, tally)
    if sample.has_groups:
        found |= figures.of_groups(model, sample, decisions)
        found["attributes"] = figures.of_attributes(request.sensitive, model, sample, decisions)
    checks = _checks(model, sample, request)
    if request.max_drift is not None:
        checks.append(check_drift(found["drift"], float(request.max_drift)))
    notes = [model.weakening]
    if sample.has_groups:
        notes += [sample.caveat, sample.bands]
    if sample.has_labels and tally.unlabelled_weights.any():
        notes.append(LABELS_AT_RANDOM)
    return Audit(
        label=request.label,
        sensitive=request.sensitive,
        classes=model.classes,
        privacy=as_divergence(privacy).name,
        fairness=model.parameters["fairness"],
        headline=figures.headline(model),
        n_rows=int(tally.n_rows.sum()),
        n_labelled=int(tally.n_rows[:-1].sum()),
        n_unseen=tally.unseen.n_rows,
        pos_label=None if decisions.selected is None else decisions.names[decisions.selected],
        budgets=tuple(checks),
        notes=tuple(filter(None, notes)),
        **found,
    )


def _settings(model: Model) -> dict[str, Any]:
    # A file of format version 1 could not hold a user's own f, so KL stands in for it.
    stand_in = {"privacy": "kl", "max_leakage": None}
    return {**model.parameters, **(stand_in if model.parameters["privacy"] == "custom" else {})}


def _checks(model: Model, sample: Sample, request: Request) -> list[BudgetCheck]:
    """The verdicts on the budgets that were asked for, or else on the model's own."""
    if request.subject_to is not None:
        return [check_budget(budget, model, sample) for budget in request.subject_to]
    checks, own = [], model.sensitive
    found = {find_name(name, own) for name in request.sensitive}
    has_other_groups = found != set(own) and not _is_by_position(model, request.sensitive)
    for budget in budgets_of(_settings(model), own):
        try:
            check = check_budget(budget, model, sample)
        except InputError as error:  # It fitted the training rows, so these rows lack something.
            check = not_checked(budget, str(error))
        is_of_groups = any("Z" in axes_of(term) for term in terms_in(budget))
        if has_other_groups and is_of_groups and check.measured is not None:
            other = (
                f"Here Z is the group by {', '.join(request.sensitive)}, and not as in training."
            )
            check = replace(check, note=f"{other} {check.note}".strip())
        checks.append(check)
    return checks


def _is_by_position(model: Model, sensitive: tuple[str, ...]) -> bool:
    own = model.sensitive
    return len(own) == len(sensitive) and any(map(_STAND_IN.fullmatch, own + sensitive))


def _with_models_names(model: Model, tally: Tally) -> Tally:
    """The tally with each attribute also under the name that the model's budgets use."""
    audited = tuple(tally.attributes)
    found = [find_name(name, audited) for name in model.sensitive]
    if _is_by_position(model, audited):
        found = list(audited)
    pairs = zip(model.sensitive, found, strict=True)
    renamed = {name: tally.attributes[own] for name, own in pairs if own is not None}
    return replace(tally, attributes={**renamed, **tally.attributes})


def _check_rows(model: Model, tally: Tally) -> None:
    """Refuse a table with no rows or with labels of another coding, and note missing labels."""
    if tally.unlabelled_weights.any() and not tally.weights.any():
        return
    tally.rows.finish(unlabelled="They count only in the figures that need no label.")
    _check_labels(model, tally.labels, tally.weights[-1].sum() / tally.weights.sum())


def _grouping_of(model: Model, sensitive: tuple[str, ...]) -> Grouping:
    """The model's bands and pool, in the order of these columns, unless they are other ones."""
    own, grouping = model.sensitive, model.grouping
    if _is_by_position(model, sensitive):
        return grouping
    found = [find_name(name, own) for name in sensitive]
    places = [None if name is None else own.index(name) for name in found]
    edges = tuple(None if at is None or not grouping.edges else grouping.edges[at] for at in places)
    if grouping.kept is None or set(found) != set(own):
        return Grouping(edges)
    order = [at for at in places if at is not None]
    return Grouping(edges, tuple(tuple(keys[at] for at in order) for keys in grouping.kept))


def _check_labels(model: Model, labels: Numbering, unknown_share: float) -> None:
    """Say how labels were matched to the model's classes, and refuse another coding."""
    strangers, matched, fewest = [], [], np.inf
    places = labels.among(model.classes)
    for (key,), spellings, at in zip(labels.numbers, labels.spellings, places, strict=True):
        forms = [str(value).strip() for (value,) in spellings]
        if at < 0:
            strangers.append(repr(forms[0]))
            fewest = min(fewest, spellings.total())
        elif isinstance(key, str):
            own = str(model.classes[at]).strip()
            matched += [f"{form!r} to {own!r}" for form in dict.fromkeys(forms) if form != own]
    labels.report_merges("label")
    if matched:
        message = f"Matched the labels {', '.join(matched[:5])}."
        warnings.warn(message, PrivFairWarning, stacklevel=5)
    if strangers:
        known = ", ".join(map(repr, model.classes[:10]))
        mismatch = (
            f"{unknown_share:.1%} of the rows have a label that the model does not know: "
            f"{', '.join(strangers[:5])}. Its classes are {known}."
        )
        if unknown_share > _MAX_UNKNOWN_SHARE:
            raise InputError(f"{mismatch} Code the labels as they were in training.")
        anonymous = "A few rows have a label that the model does not know, and count as errors."
        message = f"{mismatch} Those rows count as errors."
        warnings.warn(naming(fewest, message, anonymous), stacklevel=5)


def _has_all_groups(model: Model, names: list[str]) -> bool:
    same = str if set(model.categorical) & set(model.sensitive) else key_of
    present = set(map(same, names))
    absent = [name for name in model.groups if same(name) not in present]
    # If none is present, the audit is of another attribute, on purpose.
    if not 0 < len(absent) < len(model.groups):
        return True
    # A group that an audit misses is likely a small one.
    effect = "the figures and the bound cover only the other groups."
    message = f"No audited row is in {', '.join(map(repr, absent[:5]))}: {effect}"
    anonymous = f"No audited row is in {len(absent):,} of the model's groups: {effect}"
    warnings.warn(NamesFewPeople(message, anonymous), stacklevel=4)
    return False
