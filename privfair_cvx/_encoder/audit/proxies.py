"""How well the features that a model reads reveal the group.

A model can meet a budget on parity by acting on features that stand in for the group. So a
classifier of the group is fitted on half of the audited people and scored on the other half, and
then the halves change places. Its score is what can be had at least.
"""

from __future__ import annotations

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from privfair_cvx._encoder.audit.figures import Figures
from privfair_cvx._encoder.audit.measuring import mean_auc
from privfair_cvx._encoder.quantise.trees import softmax
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.batches import Batch
from privfair_cvx._encoder.tables.columns import Column

# A longer table is sampled. These keep the AUC's error near 0.01, and the work to a few seconds.
_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000
_FEWEST_PEOPLE = 40  # Halves of fewer teach a classifier nothing.
_BINS, _MOST_CATEGORIES = 20, 250
# Past this many columns a number enters by its rank alone, since bins would mostly add noise.
_MOST_BINNED_COLUMNS = 100
# The ranking settles long before the coefficients do.
_STEPS, _GRADIENT_TOLERANCE = 100, 1e-4
_EXACT_COUNTS = 2**53


class ProxySample:
    """Keeps a uniform sample of the rows that pass, in bounded memory."""

    def __init__(self, model: Model, *, with_symbols: bool) -> None:
        """A symbol shows how columns act together, but on training rows it recalls the group."""
        self._model, self._with_symbols, self._are_counts = model, with_symbols, True
        n_columns = len(model.quantiser.columns)
        self._most = min(_MOST_ROWS, _MOST_CELLS // max(n_columns, 1))
        self._rng = np.random.default_rng(0)
        # A row holds its lot, its weight, its group, its symbol, and two entries for each column.
        self._rows = np.empty((0, 4 + 2 * n_columns))

    def add(self, batch: Batch, groups: np.ndarray, symbols: np.ndarray) -> None:
        """Give each row a lot, and keep the rows with the lowest so far."""
        lots, self._are_counts = self._rng.random(len(groups)), batch.are_counts
        bar = np.sort(np.append(self._rows[:, 0], lots))[: self._most].max(initial=0)
        read = zip(batch.take(lots <= bar).features, self._model.quantiser.columns, strict=True)
        cells = [_cells(replace(column, asked=own.reading)) for column, own in read]
        symbols = symbols if self._with_symbols else np.zeros(len(lots))
        rest = np.column_stack([lots, batch.weights, groups, symbols])[lots <= bar]
        self._rows = np.vstack([self._rows[self._rows[:, 0] <= bar], np.hstack([rest, *cells])])

    def figures(self, group_order: list[int]) -> Figures:
        """The audit's figures on proxies, or none if there are too few rows to tell."""
        names = [column.name for column in self._model.quantiser.columns]
        if not names or not len(self._rows):
            return {}
        cells, halves = self._halves(group_order)
        if not all(np.count_nonzero(half.sum(axis=1)) > 1 for half in halves):
            return {}
        if halves.sum() < _FEWEST_PEOPLE:
            return {}
        levels = [_levels(*cells[:, 1 + 2 * at : 3 + 2 * at].T) for at in range(len(names))]
        alone = [_auc_of_levels(own, halves) for own, _ in levels]
        symbols = np.unique(cells[:, 0], return_inverse=True)[1]
        auc, accuracy = _regression([*levels, (symbols, None)], halves)
        best = int(np.argmax(alone))
        return {
            "proxy_auc": auc,
            "proxy_accuracy": accuracy,
            "proxy_column": names[best],
            "proxy_column_auc": alone[best],
        }

    def _halves(self, group_order: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The distinct rows, and their people's weights as [half, group, row].

        Distinct rows are sorted, so the order of a table that is not sampled changes nothing.
        """
        weights, rng = self._rows[:, 1], np.random.default_rng(0)
        groups = np.argsort(group_order)[self._rows[:, 2].astype(int)]
        cells, index = np.unique(self._rows[:, 3:], axis=0, return_inverse=True)
        index = index.ravel()  # NumPy 2.0.0 gives it as a column.
        totals, first = np.zeros((2, len(group_order), len(cells)))
        if self._are_counts and weights.sum() < _EXACT_COUNTS:
            np.add.at(totals, (groups, index), weights)
            first += rng.binomial(totals.astype(np.int64), 0.5)
            return cells, np.stack([first, totals - first])
        halves, order = np.stack([totals, first]), np.lexsort((weights, groups, index))
        half = rng.integers(2, size=len(order))
        np.add.at(halves, (half, groups[order], index[order]), weights[order] / weights.mean())
        return cells, halves


def _cells(column: Column) -> np.ndarray:
    """Two entries a row: a number and 0, or else 0 and a hash of the text or the gap."""
    table = np.column_stack([np.nan_to_num(column.numbers), np.zeros(len(column.numbers))])
    present = np.unique(column.index)
    for at in present[np.isnan(column.numbers[present])].tolist():
        table[at, 1] = 1 + zlib.crc32(ascii(column.key(at)).encode())
    return table[column.index]


_Levels = tuple[np.ndarray, np.ndarray | None]


def _levels(numbers: np.ndarray, texts: np.ndarray) -> _Levels:
    """Each row's bin or category, and its standardised rank if the column has many numbers."""
    is_number = texts == 0
    distinct, places, counts = np.unique(
        numbers[is_number], return_inverse=True, return_counts=True
    )
    shares = ((np.cumsum(counts) - counts / 2) / max(counts.sum(), 1))[places]
    _, kinds, counts = np.unique(texts[~is_number], return_inverse=True, return_counts=True)
    by_frequency = np.argsort(np.argsort(-counts, kind="stable"))
    levels, ranks = np.zeros(len(numbers), dtype=int), np.zeros(len(numbers))
    levels[is_number] = places if len(distinct) <= _BINS else shares * _BINS
    levels[~is_number] = _BINS + np.minimum(by_frequency[kinds], _MOST_CATEGORIES)
    ranks[is_number] = (shares - 0.5) * np.sqrt(12)  # A uniform variable has a variance of 1/12.
    return levels, ranks if len(distinct) > _BINS else None


def _auc_of_levels(levels: np.ndarray, halves: np.ndarray) -> float:
    """The AUC of guessing the group by its shares among those of the other half at each level."""
    counts = np.array([[np.bincount(levels, group) for group in half] for half in halves])
    areas = []
    for learned, scored in (counts, counts[::-1]):
        prior = learned.sum(axis=1, keepdims=True) / learned.sum()
        areas.append(mean_auc(scored, ((learned + prior) / (learned.sum(axis=0) + 1)).T))
    return float(np.mean(areas))  # type: ignore[arg-type]


def _regression(columns: list[_Levels], halves: np.ndarray) -> tuple[float, float]:
    """The AUC and the accuracy of a logistic regression, each half scored by the other's."""
    from scipy import sparse

    is_narrow, rows = len(columns) <= _MOST_BINNED_COLUMNS, np.arange(halves.shape[2])
    parts: list[Any] = [ranks[:, None] for _, ranks in columns if ranks is not None]
    parts += [
        sparse.csr_array((np.ones(len(rows)), (rows, levels)))
        for levels, ranks in columns
        if is_narrow or ranks is None
    ]
    design = sparse.hstack(list(map(sparse.csr_matrix, parts)), format="csr")
    areas, correct = [], 0.0
    for learned, scored in (halves, halves[::-1]):
        stated, present, seen = np.zeros(learned.T.shape), learned.any(axis=1), learned.any(axis=0)
        slopes, intercepts = _fit_logistic(design[seen], learned[present][:, seen].T)
        stated[:, present] = softmax(design @ slopes + intercepts)
        areas.append(mean_auc(scored, stated))
        correct += scored[stated.argmax(axis=1), rows].sum()
    return float(np.mean(areas)), float(correct / halves.sum())  # type: ignore[arg-type]


def _fit_logistic(design: Any, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes [regressor, group] and intercepts that best explain the counts [row, group].

    They minimise the summed log loss plus half the squared slopes. scikit-learn would do the same,
    but importing it takes longer than a whole audit of a small table.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    total, shape = counts.sum(), (design.shape[1] + 1, counts.shape[1])
    shares, sizes = counts / total, counts.sum(axis=1, keepdims=True) / total

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, intercepts = flat.reshape(shape)[:-1], flat.reshape(shape)[-1]
        logs = log_softmax(design @ slopes + intercepts, axis=1)
        errors = sizes * np.exp(logs) - shares
        loss = (slopes**2).sum() / (2 * total) - (shares * logs).sum()
        return loss, np.append(design.T @ errors + slopes / total, errors.sum(axis=0))

    options = {"maxiter": _STEPS, "gtol": _GRADIENT_TOLERANCE}
    start = np.zeros(shape).ravel()
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(shape)[:-1], found.x.reshape(shape)[-1]
