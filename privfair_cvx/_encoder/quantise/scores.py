"""Scores: a symbol is a cluster of rows with alike estimates of p(s|x) and p(z|x).

The objective sees a row only through these two distributions. Each training row is scored by
a predictor that never saw it, so the joint table is not flattered by what was memorised.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from privfair_cvx._base.threads import one_blas_thread
from privfair_cvx._encoder.quantise.centres import (
    along,
    boundary,
    clusters,
    k_means,
    nearest,
    rays,
    without_thin,
)
from privfair_cvx._encoder.quantise.combinations import Counts
from privfair_cvx._encoder.quantise.crossfit import Predictor, cross_fit, deal_folds
from privfair_cvx._encoder.quantise.examples import Examples, Values, rows_of
from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.quantise.linear import LinearModel
from privfair_cvx._encoder.quantise.supplied import Learner, Supplied
from privfair_cvx._encoder.quantise.trees import Forest
from privfair_cvx._encoder.tables.columns import distinct_rows

# Rows past this many train no predictor; they are only scored and counted.
_MAX_TRAINING_ROWS = 200_000
_MAX_TRAINING_CELLS = 40_000_000  # The same for a wide table, whose folds are copies.
_BLOCK_ROWS = 50_000
# On a smaller table, threads cost more than they save.
_THREADED_CELLS = 2_000_000
# Identical rows of this many people count as shared.
_SHARED_BY = 10
# Rounding a centre must not make an outcome impossible.
_LEAST_CHANCE = 1e-9
# The clusters on which a first, noiseless solve finds the boundary between two decisions.
_FINE_CLUSTERS = 256
# A difference between groups with a smaller p-value than this is taken to be real.
_BY_CHANCE = 1e-3

# From expected counts [class, group, symbol] to each symbol's chance of the second of two
# decisions, or to None if there is no such rule.
Rule = Callable[[np.ndarray], np.ndarray | None]


@dataclass(frozen=True)
class Scores:
    """A row's symbol is the centre nearest to its scores."""

    kind: ClassVar[str] = "scores"

    columns: tuple[Levels, ...]
    predictors: tuple[Predictor, ...]  # For S and for Z, or one for the pair.
    centres: np.ndarray  # [symbol, score]

    @property
    def n_symbols(self) -> int:
        """The size of Y."""
        return len(self.centres)

    @property
    def learner(self) -> Learner | None:
        """The user's own classifier, if it gives the scores."""
        first = self.predictors[0]
        return first.learner if isinstance(first, Supplied) else None

    def symbols(self, levels: np.ndarray, values: Values = None) -> np.ndarray:
        """The symbol of each row."""
        found = np.empty(len(levels), dtype=np.intp)
        for start in range(0, len(levels), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block, own = levels[rows], rows_of(values, rows)
            index = np.arange(len(block))
            if values is None:  # Rows of levels often repeat.
                index, first = distinct_rows(list(block.T), len(block))
                block = block[first]
            scores = np.hstack([predictor.predict(block, own) for predictor in self.predictors])
            found[rows] = nearest(scores, self.centres)[index]
        return found

    def describe(self, classes: Sequence[str], groups: Sequence[str]) -> pd.DataFrame:
        """One row a symbol, with the scores at its centre, each brought within 0 and 1.

        The centre of a wide slab can lie beyond every row's scores.
        """
        if len(self.predictors) == 1:
            names = [f"p({label}, {group})" for label in classes for group in groups]
        else:
            names = [f"p(label={name})" for name in classes] + [f"p(group={g})" for g in groups]
        ends = np.cumsum([len(predictor.baseline) for predictor in self.predictors])
        blocks = np.split(np.maximum(self.centres, _LEAST_CHANCE), ends[:-1], axis=1)
        chances = np.hstack([block / block.sum(axis=1, keepdims=True) for block in blocks])
        return pd.DataFrame(chances, columns=names)

    def to_json(self) -> dict[str, Any]:
        """What the quantiser holds beside its columns, as plain data."""
        predictors = [{"kind": own.kind, **own.to_json()} for own in self.predictors]
        return {"centres": self.centres.tolist(), "predictors": predictors}

    @classmethod
    def from_json(cls, columns: tuple[Levels, ...], data: dict[str, Any]) -> Scores:
        """Rebuild the quantiser, or raise ValueError."""
        kinds: dict[str, type[Forest] | type[LinearModel]] = {
            Forest.kind: Forest,
            LinearModel.kind: LinearModel,
        }
        predictors = tuple(kinds[own["kind"]].from_json(columns, own) for own in data["predictors"])
        centres = np.array(data["centres"], dtype=float)
        width = sum(len(predictor.baseline) for predictor in predictors)
        if centres.shape[1:] != (width,) or not np.isfinite(centres).all():
            raise ValueError("the centres do not match the predictors.")
        return cls(columns, predictors, centres)

    def relabelled(self, class_order: Sequence[int], group_order: Sequence[int]) -> Scores:
        """The same quantiser, with its scores listed in another order of classes and groups."""
        s, z = np.array(class_order), np.array(group_order)
        orders = [(s[:, None] * len(z) + z).ravel()] if len(self.predictors) == 1 else [s, z]
        predictors = tuple(p.reordered(o) for p, o in zip(self.predictors, orders, strict=True))
        moved = orders[0] if len(orders) == 1 else np.concatenate([s, len(s) + z])
        return Scores(self.columns, predictors, self.centres[:, moved])


def fit_scores(
    columns: Sequence[Levels],
    rows: Counts,
    *,
    n_symbols: int,
    min_count: int,
    jointly: bool,
    seed: int,
    is_fair: bool = True,
    rule: Rule | None = None,
    learner: Learner | None = None,
    step: Callable[[], object] = lambda: None,
) -> tuple[Scores, np.ndarray]:
    """The quantiser, and each row's symbol by scores that are out of sample.

    `jointly` estimates p(s,z|x), which equalized odds needs, in place of its two margins.
    `is_fair` says that a weight or a budget limits unfairness.
    With a `rule`, the symbols follow its boundary if it has one. `learner` and `step` are as in
    `cross_fit`.
    """
    rng = np.random.default_rng(seed)
    n_classes, n_groups = int(rows.s.max()) + 1, int(rows.z.max()) + 1
    pairs = rows.s.astype(int) * n_groups + rows.z
    targets = [(rows.s, n_classes), (rows.z, n_groups)]
    if jointly:
        targets = [(pairs, n_classes * n_groups)]

    width = 1 if rows.values is None else rows.values.shape[1]
    chosen = rng.permutation(len(pairs))[: min(_MAX_TRAINING_ROWS, _MAX_TRAINING_CELLS // width)]
    # Folds that differed in their classes would give even a constant model a false signal.
    chosen = chosen[np.argsort(pairs[chosen], kind="stable")]
    levels, weights, people = rows.levels[chosen], rows.weights[chosen], rows.people[chosen]
    values, read = rows_of(rows.values, chosen), () if learner else columns
    others = np.setdiff1d(np.arange(len(pairs)), chosen)
    if rows.people.person is None:
        folds, other_folds = deal_folds(chosen), None
    else:
        person = rows.people.person[np.append(chosen, others)]
        folds, other_folds = np.split(deal_folds(person), [len(chosen)])
    with one_blas_thread() if len(levels) * len(columns) < _THREADED_CELLS else nullcontext():
        every = (
            Examples(read, levels, t[chosen].astype(int), weights, people, n, min_count, values)
            for t, n in targets
        )
        fitted = [cross_fit(examples, folds, learner, step) for examples in every]
    predictors, by_fold, held_out = zip(*fitted, strict=True)
    scores = np.hstack(held_out)
    # A row that many people share has not been memorised, and must be counted where it will land:
    # the folds would scatter it over several symbols, and the saved model sends it all to one.
    index = _same_rows(levels, values)
    shared = people.by(index)[index] >= _SHARED_BY
    own = levels[shared], rows_of(values, shared)
    scores[shared] = np.hstack([predictor.predict(*own) for predictor in predictors])
    # Where fairness moves the boundaries between classes, round clusters serve the solver better.
    has_rays = rule is not None and values is not None and n_classes > 2 and not jointly
    plane = None
    if rule is not None:
        fine = without_thin(k_means(scores, weights, _FINE_CLUSTERS, rng), scores, people, 1)
        mass = np.bincount(nearest(scores, fine), weights)
        chances = rule(_expected_pairs(fine, n_classes, jointly) * mass)
        plane = None if chances is None else boundary(fine, mass, chances)
    if plane is not None:
        centres = along(plane, scores, people, max(n_groups, 2), min_count, rng)
    elif has_rays and not (is_fair and _differ(scores[:, :n_classes], rows.z[chosen], weights)):
        centres = rays(scores, n_classes, people, max(n_groups, 2), min_count, rng)
    else:
        centres = clusters(scores, weights, people, n_symbols, min_count, rng)

    quantiser = Scores(tuple(columns), predictors, centres)
    symbols = np.empty(len(pairs), dtype=np.intp)
    symbols[chosen] = nearest(scores, centres)
    scorers = [(quantiser, others)]
    if other_folds is not None:  # The saved predictors have seen other rows of these people.
        scorers = [
            (replace(quantiser, predictors=without), others[other_folds == fold])
            for fold, without in enumerate(zip(*by_fold, strict=True))
        ]
    for scorer, rest in scorers:
        symbols[rest] = scorer.symbols(rows.levels[rest], rows_of(rows.values, rest))
    return quantiser, symbols


def _differ(chances: np.ndarray, z: np.ndarray, people: np.ndarray) -> bool:
    """Whether the groups' likeliest classes differ by clearly more than chance, by χ²."""
    from scipy.special import chdtrc

    counts = np.zeros((z.max() + 1, chances.shape[1]))
    np.add.at(counts, (z, chances.argmax(axis=1)), people)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()
    return len(counts) > 1 and bool(
        chdtrc((len(counts) - 1) * (chances.shape[1] - 1), statistic) < _BY_CHANCE
    )


def _same_rows(levels: np.ndarray, values: Values) -> np.ndarray:
    """A number for each row, which equal rows share."""
    keys = list(levels.T)
    if values is not None:
        # Values of any type have a text, and not all have a hash.
        table = pd.DataFrame(values)
        table = table.astype(dict.fromkeys(table.columns[table.dtypes == "object"], str))
        keys.append(pd.factorize(pd.util.hash_pandas_object(table, index=False))[0])
    return distinct_rows(keys, len(levels))[0]


def _expected_pairs(scores: np.ndarray, n_classes: int, jointly: bool) -> np.ndarray:
    """p(s, z | row) as [s, z, row], if the scores were true and two margins independent."""
    chances = np.maximum(scores.T, _LEAST_CHANCE)
    if jointly:
        return chances.reshape(n_classes, -1, len(scores))
    return chances[:n_classes, None] * chances[n_classes:]
