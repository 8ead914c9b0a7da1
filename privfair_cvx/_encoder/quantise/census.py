"""Count one column's values batch by batch, and choose its levels from the counts."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from privfair_cvx._encoder.quantise.edges import (
    bin_ends,
    edge_between,
    grid_step,
    run_starts,
    spans_around,
    spelling_starts,
    without_thin_bins,
)
from privfair_cvx._encoder.quantise.levels import MAX_LEVELS, Levels, Scale, comparable, numbers_of
from privfair_cvx._encoder.tables.columns import DATE_READINGS, READINGS, Column
from privfair_cvx._encoder.tables.values import Key, exact, key_order

# Numbers with no more distinct values than this are categories.
_FEW_NUMBERS = 10
# Up to this many categories all get a level; past it, only the frequent ones do.
_FEW_CATEGORIES = 64
# In a column like an id, a value that fewer people share may be a record that was entered again.
_RECURRING = 10
# A census holds at most this many distinct values, so that a long file takes bounded memory.
_MAX_DISTINCT = 100_000
# The censuses of a wide table share this many numbers, though each keeps enough for its bins.
_MAX_IN_ALL, _LEAST_DISTINCT = 5_000_000, 10_000
# A scale is rounded to about a hundredth of its spread, so that it gives away no one's value.
_SCALE_DIGITS = 2
# Past these sizes, squares leave the range of a double.
_LARGEST_SCALED, _SMALLEST_SPREAD = 1e150, 1e-150
ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|unnamed: \d+)|.*[a-z](Id|ID)")
_LIKE_A_DATE = re.compile(
    r"\d\d?[/. -]+(\d\d?|[^\W\d]{3,10})[/. -]+(\d{4}|\d\d)\b.*|\d{4}([/.-]\d\d?){2}\b.*"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-\d\d|\d\d?-[a-z]{3}"
)


class Census:
    """The weight and the people of each value of one column, gathered batch by batch."""

    def __init__(self, name: str, position: int, n_columns: int = 1) -> None:
        self.name, self.position = name, position
        self._most_numbers = min(max(_MAX_IN_ALL // n_columns, _LEAST_DISTINCT), _MAX_DISTINCT)
        self._numbers: np.ndarray = np.empty(0)
        self._tallies: np.ndarray = np.empty((0, 2))  # [number, weight or people]
        self._others: dict[Key, np.ndarray] = {}
        self._n_rows = 0  # Those with a value.
        self._n_distinct = 0  # Too high once values have been forgotten.
        self._reading = "text"
        self._declared = self._forgot_text = False
        self.is_whole = True  # Whether every number is.

    def add(self, column: Column, weights: np.ndarray, heads: np.ndarray) -> None:
        """Count one batch, in which each row stands for so many `heads`."""
        size = len(column.values)
        tallies = np.array([np.bincount(column.index, w, size) for w in (weights, heads)], float).T
        held = len(self._numbers) + len(self._others) - (None in self._others)
        present, is_number = tallies[:, 0] > 0, ~np.isnan(column.numbers)
        numeric = np.flatnonzero(present & is_number)
        self._reading = max(self._reading, column.reading, key=READINGS.index)
        self._declared |= column.is_declared
        self.is_whole &= bool((column.numbers[numeric] == np.floor(column.numbers[numeric])).all())
        joined = np.concatenate(comparable(self._numbers, numbers_of(column, numeric)))
        self._numbers, index = np.unique(joined, return_inverse=True)
        both = (
            np.append(old, new[numeric])
            for old, new in zip(self._tallies.T, tallies.T, strict=True)
        )
        self._tallies = np.array([np.bincount(index, part) for part in both], float).T
        for at in np.flatnonzero(present & ~is_number).tolist():
            self._others[column.key(at)] = self._others.get(column.key(at), 0.0) + tallies[at]
        self._n_rows += int((~column.missing()).sum())
        self._n_distinct += len(self._numbers) + len(self._others) - (None in self._others) - held
        if len(self._numbers) > self._most_numbers:
            # Neighbours merge at their median; at either end, the quantiles would drift.
            starts = np.append(0, bin_ends(self._weights, self._most_numbers // 10) + 1)
            below = np.cumsum(self._weights)
            self._tallies = np.add.reduceat(self._tallies, starts)
            middles = np.cumsum(self._weights) - self._weights / 2
            self._numbers = self._numbers[np.searchsorted(below[:-1], middles)]
        if len(self._others) > _MAX_DISTINCT:
            heaviest = sorted(self._others.items(), key=lambda item: -item[1][0])
            self._others, self._forgot_text = dict(heaviest[: _MAX_DISTINCT // 10]), True

    @property
    def _weights(self) -> np.ndarray:
        return self._tallies[:, 0]

    @property
    def _text_weight(self) -> float:
        return sum(tally[0] for key, tally in self._others.items() if key is not None)

    @property
    def is_empty(self) -> bool:
        """Whether every value is missing."""
        return not self._n_rows

    @property
    def has_local_dates(self) -> bool:
        """Whether most of the text looks like dates that could not be read, such as 01/02/2024."""
        texts = [key for key in self._others if isinstance(key, str)][:50]
        n_dates = sum(bool(_LIKE_A_DATE.fullmatch(text)) for text in texts)
        return not self._declared and n_dates > len(texts) / 2

    def _is_numeric(self) -> bool:
        return not (self._declared or self._forgot_text) and self._weights.sum() > self._text_weight

    def is_identifier(self, alone: bool, frequent: float) -> bool:
        """Whether the values name rows rather than describe them.

        `alone` says that the table has no other column. A value of weight `frequent` recurs.
        """
        if self._n_rows < 20 or self._n_distinct <= self._n_rows / 2:
            return False
        if self._weights.sum() + self._text_weight >= frequent * self._n_distinct:
            return False
        if ID_NAME.fullmatch(self.name) or not self._is_numeric():
            return True
        if (
            alone
            or not self.is_whole
            or self._reading in DATE_READINGS
            or self._n_distinct < self._n_rows
        ):
            return False
        # n whole measurements in a range r would hold about n²/2r equal pairs. Serial numbers
        # hold none.
        return self._n_rows**2 / (2 * (float(np.ptp(self._numbers)) + 1)) > 7

    def recurring(self, min_count: float) -> Levels:
        """For a column like an id: a level for each value that recurs, such as the missing one."""
        levels = self._categories(None, self._runs(0), 0, max(min_count, _RECURRING))
        return replace(levels, has_other=True)

    def levels(self, n_bins: int, frequent: float, min_count: float = 1) -> Levels:
        """At most `n_bins` bins, and the categories, none of which has under `min_count` rows.

        `frequent` is the weight of a common value.
        """
        starts = self._runs(n_bins)
        if self._is_numeric() and len(starts) > min(_FEW_NUMBERS, n_bins):
            tallies = np.add.reduceat(self._tallies, starts)
            people = tallies[:, 1]
            if people.sum() >= min_count:
                ends = without_thin_bins(bin_ends(tallies[:, 0], n_bins), people, min_count)
                edges = self._edges_before(starts[1:][ends])
                return self._categories(edges, starts[:0], frequent, min_count)
        return self._categories(None, starts, frequent, min_count)

    @property
    def can_scale(self) -> bool:
        """Whether a linear model could take the column as plain numbers."""
        return (
            self._is_numeric()
            and self._reading == "values"
            and len(self._numbers) > 1
            and np.abs(self._numbers.astype(float)).max() < _LARGEST_SCALED
        )

    def scaled(self, frequent: float, min_count: float) -> Levels:
        """One bin for all numbers, with a scale whose ends `min_count` people lie at or beyond."""
        levels = self._categories(np.empty(0), np.empty(0, int), frequent, min_count)
        numbers, people = self._numbers.astype(float), self._tallies[:, 1]
        ends = [(own.cumsum() < min_count).sum() for own in (people, people[::-1])]
        if sum(ends) >= len(numbers) - 1:
            return levels
        clipped = np.clip(numbers, numbers[ends[0]], numbers[-1 - ends[1]])
        centre = np.average(clipped, weights=self._weights)
        spread = math.sqrt(np.average((clipped - centre) ** 2, weights=self._weights))
        if spread < _SMALLEST_SPREAD:
            return levels
        digits = _SCALE_DIGITS - math.floor(math.log10(spread))
        figures = clipped[0], clipped[-1], centre, spread
        return replace(levels, scale=Scale(*(round(float(own), digits) + 0.0 for own in figures)))

    @property
    def _has_jitter(self) -> bool:
        """Whether the numbers are floats that may come back a little off. Dates never do."""
        return self._numbers.dtype != object and self._reading not in DATE_READINGS

    def _runs(self, room: int) -> np.ndarray:
        """Where each value begins among the numbers, some of which may differ by jitter alone.

        If there is `room` to give each number a level, only mere spellings are joined.
        """
        if not self._has_jitter or self._declared:
            return np.arange(len(self._numbers))
        return (spelling_starts if len(self._numbers) <= room else run_starts)(self._numbers)

    def _edges_before(self, places: np.ndarray) -> np.ndarray:
        step, edges = grid_step(self._numbers), []
        for low, high in zip(*(self._numbers[places - at].tolist() for at in (1, 0)), strict=True):
            edge = edge_between(low, high, step)
            # A float serves wherever one lies in the gap, since C can hold no other number.
            fits = exact(low) <= exact(float(edge)) < exact(high)
            edges.append(float(edge) if fits else _as_key(low))
        return comparable(np.array(edges))[0]

    def _categories(
        self, edges: np.ndarray | None, starts: np.ndarray, frequent: float, min_count: float
    ) -> Levels:
        """The levels with these bins. The numbers that begin at `starts` may be categories."""
        tallies = dict(self._others)
        spans: dict[Any, tuple[Any, ...]] = {}
        if len(starts):
            stops = np.append(starts[1:], len(self._numbers))
            # A value that is written in several ways goes by the shortest.
            runs = (self._numbers[a:b].tolist() for a, b in zip(starts, stops, strict=True))
            keys = [_as_key(min(run, key=lambda number: len(str(number)))) for run in runs]
            tallies.update(zip(keys, np.add.reduceat(self._tallies, starts), strict=True))
            if self._has_jitter:
                ends = spans_around(self._numbers[starts], self._numbers[stops - 1])
                spans = dict(zip(keys, map(tuple, ends.tolist()), strict=True))
        least = frequent if len(tallies) > _FEW_CATEGORIES else 0
        ranked = [key for key, t in tallies.items() if t[0] >= least and t[1] >= min_count]
        ranked.sort(key=lambda key: (-tallies[key][0], key_order(key)))
        listed = ranked[: MAX_LEVELS - 1 - (0 if edges is None else len(edges) + 1)]
        categories, has_other = tuple(sorted(listed, key=key_order)), len(listed) < len(tallies)
        around = tuple(spans[key] for key in categories if key in spans)
        return Levels(self.name, self.position, edges, categories, has_other, self._reading, around)


def _as_key(number: float | Decimal) -> float | Decimal:
    return float(number) if exact(float(number)) == exact(number) else number
