"""Boosted trees over levels: grown by scikit-learn, then kept and run as plain data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from privfair_cvx._base.errors import PrivFairError
from privfair_cvx._encoder.quantise.examples import Examples, Values, stored
from privfair_cvx._encoder.quantise.levels import Levels

# A leaf's value, or [column, threshold, left, right]: a rank up to the threshold goes left.
Tree = Any

MAX_LEAVES = 16  # One bit a leaf in a uint16.
_BLOCK_CELLS = 1 << 17
_PRIOR_ROWS = 10.0
_UNREADABLE = (
    "This release of scikit-learn stores its trees in a form that privfair_cvx cannot read. "
    "Upgrade privfair_cvx, or use the quantiser 'cells'."
)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Each row as probabilities. Encoding does without SciPy, which is slow to import."""
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Forest:
    """Scores for some outcomes: a softmax of `baseline` plus one tree an outcome a round."""

    kind: ClassVar[str] = "trees"

    ranks: tuple[np.ndarray, ...]  # For each column, where each level stands in the trees' order.
    baseline: np.ndarray
    outcomes: tuple[int, ...]  # Those that have trees.
    rounds: tuple[tuple[Tree, ...], ...]

    @cached_property
    def _tables(self) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """masks[column][level, tree], the leaves that a level leaves open, and values[tree, leaf].

        A row's leaf is the first that every column leaves open. This takes one lookup a column,
        where a walk would take one a node.
        """
        trees = [tree for trees in self.rounds for tree in trees]
        masks: dict[int, np.ndarray] = {}
        values = np.zeros((len(trees), MAX_LEAVES))

        def enter(tree: Tree, number: int, first_leaf: int) -> int:
            if not isinstance(tree, list):
                values[number, first_leaf] = tree
                return first_leaf + 1
            column, threshold, left, right = tree
            middle = enter(left, number, first_leaf)
            if column not in masks:
                masks[column] = np.full((len(self.ranks[column]), len(trees)), 0xFFFF, np.uint16)
            closed = (1 << middle) - (1 << first_leaf)
            masks[column][self.ranks[column] > threshold, number] &= 0xFFFF ^ closed
            return enter(right, number, middle)

        for number, tree in enumerate(trees):
            enter(tree, number, 0)
        return masks, values

    def _steps(self, levels: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """For each block of rows, what each tree adds: [row, round, outcome with trees]."""
        masks, values = self._tables
        offsets = np.arange(len(values)) * MAX_LEAVES
        size = max(_BLOCK_CELLS // max(len(values), 1), 1)
        for start in range(0, len(levels), size):
            block = levels[start : start + size]
            still_open = np.full((len(block), len(values)), 0xFFFF, np.uint16)
            for column, mask in masks.items():
                still_open &= mask.take(block[:, column], axis=0)
            leaves = np.bitwise_count(~still_open & (still_open - 1))
            steps = values.ravel().take(leaves + offsets)
            shape = (len(block), len(self.rounds), len(self.outcomes))
            yield slice(start, start + size), steps.reshape(shape)

    def predict(self, levels: np.ndarray, values: Values = None) -> np.ndarray:
        """The probability of each outcome, for each row of levels."""
        logits = np.tile(self.baseline, (len(levels), 1))
        for rows, steps in self._steps(levels):
            logits[rows, list(self.outcomes)] += steps.sum(axis=1)
        return softmax(logits)

    def losses(self, levels: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The summed log loss after 0, 1, 2, ... rounds."""
        total = np.zeros(len(self.rounds) + 1)
        for rows, steps in self._steps(levels):
            logits = np.tile(self.baseline[:, None, None], (1, len(steps), len(total)))
            logits[list(self.outcomes), :, 1:] += steps.cumsum(axis=1).transpose(2, 0, 1)
            logits -= logits.max(axis=0)
            own = logits[target[rows], np.arange(len(steps))]
            total += weights[rows] @ (np.log(np.exp(logits).sum(axis=0)) - own)
        return total

    def stopped(self, n_rounds: int) -> Forest:
        """The forest after its first rounds."""
        return replace(self, rounds=self.rounds[:n_rounds])

    def reordered(self, order: np.ndarray) -> Forest:
        """The same forest, with its outcomes listed in another order."""
        outcomes = tuple(np.argsort(order)[list(self.outcomes)].tolist())
        return replace(self, baseline=self.baseline[order], outcomes=outcomes)

    def to_json(self) -> dict[str, Any]:
        """The forest as plain data."""
        return {
            "ranks": [ranks.tolist() for ranks in self.ranks],
            "baseline": self.baseline.tolist(),
            "outcomes": list(self.outcomes),
            "rounds": [list(trees) for trees in self.rounds],
        }

    @classmethod
    def from_json(cls, columns: Sequence[Levels], data: dict[str, Any]) -> Forest:
        """Rebuild the forest and run it once, so that a damaged one fails here."""
        forest = cls(
            tuple(np.array(ranks, dtype=int) for ranks in data["ranks"]),
            np.array(data["baseline"], dtype=float),
            tuple(map(int, data["outcomes"])),
            tuple(map(tuple, data["rounds"])),
        )
        if [ranks.shape for ranks in forest.ranks] != [(c.other + 1,) for c in columns]:
            raise ValueError("the trees do not match the columns.")
        forest.predict(np.zeros((1, len(columns)), np.uint8))
        if not (np.isfinite(forest._tables[1]).all() and np.isfinite(forest.baseline).all()):
            raise ValueError("a tree holds a value that is not a number.")
        return forest


def grow_forest(examples: Examples, n_rounds: int) -> Forest:
    """Fit p(target | levels). An outcome that no row has gets a negligible probability."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    levels, target, present = examples.levels, examples.target, examples.present
    baseline, n_columns = examples.log_prior, len(examples.columns)
    if len(present) < 2 or not n_rounds or not n_columns:
        return Forest(tuple(np.zeros(c.other + 1, int) for c in examples.columns), baseline, (), ())

    ranks = tuple(_ranks(examples, at) for at in range(n_columns))
    ranked = np.column_stack([ranks[at][levels[:, at]] for at in range(n_columns)])
    small, weights = len(target) < 5_000, examples.weights / examples.weights.mean()
    rows_for_min_count = math.ceil(examples.min_count / examples.people.each.min())
    booster = HistGradientBoostingClassifier(
        learning_rate=0.1 if small else 0.2,
        max_iter=n_rounds,
        max_leaf_nodes=6 if small else MAX_LEAVES,
        min_samples_leaf=max(int(np.clip(len(target) // 20, 2, 20)), rows_for_min_count),
        l2_regularization=1.0,
        early_stopping=False,
        random_state=0,
    ).fit(ranked, target, sample_weight=None if np.ptp(weights) == 0 else weights)

    outcomes = tuple((present[1:] if len(present) == 2 else present).tolist())
    forest = Forest(ranks, baseline, outcomes, rounds_of(booster))
    copied, original = forest.predict(levels[:50])[:, present], booster.predict_proba(ranked[:50])
    if not np.allclose(copied, original, atol=1e-3):
        raise PrivFairError(_UNREADABLE)
    if examples.people.person is None:
        return forest
    # scikit-learn counts the rows in a leaf, and many rows may be of one person.
    rows = np.arange(len(target))
    rounds = (
        tuple(_pruned(tree, ranked, rows, examples) or 0.0 for tree in trees)
        for trees in forest.rounds
    )
    return replace(forest, rounds=tuple(rounds))


def _pruned(tree: Tree, ranked: np.ndarray, rows: np.ndarray, examples: Examples) -> Tree | None:
    """The tree without the leaves that too few people reach, or None if no leaf is left."""
    if not isinstance(tree, list):
        return tree if examples.people[rows].total >= examples.min_count else None
    column, threshold, left, right = tree
    goes_left = ranked[rows, column] <= threshold
    left = _pruned(left, ranked, rows[goes_left], examples)
    right = _pruned(right, ranked, rows[~goes_left], examples)
    if left is None or right is None:
        return right if left is None else left
    return [column, threshold, left, right]


def rounds_of(booster: Any) -> tuple[tuple[Tree, ...], ...]:
    """The trees of a fitted `HistGradientBoostingClassifier`, by round and outcome.

    scikit-learn has no public view of them, so this is the one place that reads its private
    parts, and every copy is checked against the original's predictions.
    """
    try:
        return tuple(tuple(_export(tree.nodes, 0) for tree in row) for row in booster._predictors)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise PrivFairError(_UNREADABLE) from error


def _export(nodes: np.ndarray, at: int) -> Tree:
    node = nodes[at]
    if node["is_leaf"]:
        return float(stored(node["value"]))
    left, right = _export(nodes, node["left"]), _export(nodes, node["right"])
    return [int(node["feature_idx"]), int(min(node["num_threshold"], 255)), left, right]


def _ranks(examples: Examples, at: int) -> np.ndarray:
    """An order of the levels in which a threshold makes a good split.

    Bins keep their order. Categories are sorted along the direction in which their outcomes
    differ most. A rare level stands in the middle, with the typical ones, since its place would
    give away the outcomes of its few rows.
    """
    column, n_outcomes = examples.columns[at], examples.n_outcomes
    size = column.other + 1
    places = examples.levels[:, at].astype(int) * n_outcomes + examples.target
    table = np.bincount(places, examples.weights / examples.weights.mean(), size * n_outcomes)
    table = table.reshape(size, n_outcomes)
    table[~examples.common_levels(at) & (np.arange(size) >= column.n_bins)] = 0.0
    mass = table.sum(axis=1)
    if column.n_bins:
        ranks = np.arange(size)
        in_bins = np.cumsum(mass[: column.n_bins])
        median = np.searchsorted(in_bins, in_bins[-1] / 2)
        return np.where((mass == 0) & (ranks >= column.n_bins), median, ranks)
    expected = np.outer(mass, table.sum(axis=0) / (mass.sum() or 1))
    excess = (table - expected) / (mass + _PRIOR_ROWS)[:, None]
    direction = np.linalg.svd(excess * np.sqrt(mass)[:, None], full_matrices=False)[2][0]
    direction *= np.sign(direction[np.argmax(np.abs(direction) > 1e-6)])
    return np.argsort(np.argsort((excess @ direction).round(12), kind="stable"))
