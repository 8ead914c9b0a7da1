"""Fit a predictor, and score each row by one that did not see it.

A linear model and boosted trees compete by their loss on those rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from privfair_cvx._encoder.quantise.examples import Examples, rows_of
from privfair_cvx._encoder.quantise.linear import LinearModel, fit_linear
from privfair_cvx._encoder.quantise.supplied import Learner, Supplied, calibrated
from privfair_cvx._encoder.quantise.trees import Forest, grow_forest

Predictor = Forest | LinearModel | Supplied

_SMALL_TABLE = 5_000
_MAX_ROUNDS = 80  # More lower the loss a little, and slow every device.
_MAX_TREES = 1_600
# Tried from the strongest for as long as the loss falls. On a large table it hardly matters.
_PENALTIES = {"small": (30.0, 5.0, 1.0, 0.1), "large": (1.0,)}
# Hundreds of numbers need a stronger one at any size, and so do many rows of each person.
_WIDE_PENALTIES = (1_000.0, 100.0, 10.0, 1.0)

Splits = list[tuple[Examples, Examples]]  # For each fold, the other rows and its own.


@dataclass(frozen=True)
class _Candidate:
    loss: float
    by_fold: list[Predictor]  # Each was fitted without its fold.
    fit: Callable[[Examples], Predictor]


def deal_folds(units: np.ndarray) -> np.ndarray:
    """A fold for each row. The units, such as people, are dealt in turn as they first appear."""
    numbers, distinct = pd.factorize(units)
    return numbers % min(5 if len(distinct) < _SMALL_TABLE else 3, len(distinct))


def cross_fit(
    examples: Examples,
    fold_of_row: np.ndarray,
    learner: Learner | None = None,
    step: Callable[[], object] = lambda: None,
) -> tuple[Predictor, list[Predictor], np.ndarray]:
    """A predictor fitted on all rows, one fitted without each fold, and the rows' scores by those.

    `learner` is the user's own, if any. `step` is called after each of the many fits.
    """
    n_rows, n_folds = len(examples.target), fold_of_row.max() + 1
    folds = [fold_of_row == fold for fold in range(n_folds)]
    common = examples.of_common_outcomes()
    is_common = np.isin(examples.target, common.present)
    # A fold's predictor is never stored. Its share of min_count makes it like the one that is.
    part = replace(examples, min_count=math.ceil(examples.min_count * (1 - 1 / n_folds)) or 1)
    if learner is not None:
        evidence, classifiers = np.empty((n_rows, examples.n_outcomes)), []
        for fold in folds:
            classifier, held = learner.fit(part.take(~fold & is_common)), rows_of(part.values, fold)
            evidence[fold] = learner.evidence(classifier, held, examples.n_outcomes)
            classifiers.append(classifier)
            step()
        supplied, scores = calibrated(learner, learner.fit(common), examples, evidence)
        return supplied, [replace(supplied, classifier=own) for own in classifiers], scores

    splits = [(part.take(~fold & is_common), part.take(fold & is_common)) for fold in folds]
    if examples.values is None:
        penalties = _PENALTIES["small" if n_rows < _SMALL_TABLE else "large"]
        if examples.people.person is not None:
            penalties = _WIDE_PENALTIES
        trees = _trees(splits, n_rows, examples.n_outcomes, step)
        best = min(trees, _best_linear(splits, penalties, step), key=lambda own: own.loss)
    else:
        # On a long table one fold is enough to choose the penalty, and each fit takes seconds.
        n_tried = n_folds if n_rows < _SMALL_TABLE else 1
        best = _best_linear(splits[:n_tried], _WIDE_PENALTIES, step)
        for seen, _ in splits[n_tried:]:
            best.by_fold.append(best.fit(seen))
            step()

    whole = best.fit(common)
    if isinstance(whole, Forest) and not whole.rounds:
        # With nothing to learn, the folds' slightly different priors must not tell rows apart.
        return whole, [whole] * n_folds, whole.predict(examples.levels)
    scores = np.empty((n_rows, examples.n_outcomes))
    for predictor, fold in zip(best.by_fold, folds, strict=True):
        scores[fold] = predictor.predict(examples.levels[fold], rows_of(examples.values, fold))
    return whole, best.by_fold, scores


def _trees(splits: Splits, n_rows: int, n_outcomes: int, step: Callable[[], object]) -> _Candidate:
    """Boosted trees, stopped at the round with the least held-out loss, which may be none."""
    most = min(int(np.clip(_MAX_TREES // n_outcomes, 10, _MAX_ROUNDS)), 10 + n_rows // 5)
    forests, loss = [], np.zeros(most + 1)
    for seen, held in splits:
        forests.append(grow_forest(seen, most))
        loss += forests[-1].losses(held.levels, held.target, held.weights)
        step()
    n_rounds = int(loss.argmin())
    stopped: list[Predictor] = [forest.stopped(n_rounds) for forest in forests]
    return _Candidate(loss[n_rounds], stopped, lambda rows: grow_forest(rows, n_rounds))


def _best_linear(
    splits: Splits, penalties: Sequence[float], step: Callable[[], object]
) -> _Candidate:
    """The linear model at the last of the penalties that lowers the held-out loss."""
    tried: list[_Candidate] = []
    for penalty in penalties:
        tried.append(_linear(splits, penalty))
        step()
        if len(tried) > 1 and tried[-1].loss >= tried[-2].loss:
            return tried[-2]
    return tried[-1]


def _linear(splits: Splits, penalty: float) -> _Candidate:
    models: list[Predictor] = [fit_linear(seen, penalty) for seen, _ in splits]
    loss = 0.0
    for model, (_, held) in zip(models, splits, strict=True):
        own = model.predict(held.levels, held.values)[np.arange(len(held.target)), held.target]
        loss -= held.weights @ np.log(np.maximum(own, np.finfo(float).tiny))
    return _Candidate(loss, models, lambda rows: fit_linear(rows, penalty))
