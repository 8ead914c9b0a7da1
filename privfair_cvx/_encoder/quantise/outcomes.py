"""How a table's label and sensitive columns become classes and groups."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._encoder.quantise.attributes import Attributes
from privfair_cvx._encoder.quantise.census import Census
from privfair_cvx._encoder.tables.batches import Batch, Batches, Numbering, RowCount
from privfair_cvx._encoder.tables.columns import DATE_READINGS, Column, distinct_rows
from privfair_cvx._encoder.tables.few_people import naming
from privfair_cvx._encoder.tables.limits import (
    MAX_CLASSES,
    MAX_COMBINATIONS,
    MAX_GROUPS,
    check_limit,
)
from privfair_cvx._encoder.tables.people import one_row_each
from privfair_cvx._encoder.tables.values import Key, show

POOL = "(other)"
# In a smaller group, chance alone moves the 95% bound on a gap by over 20 points.
FEWEST_TO_BOUND = 30

# Few enough for the global method to prove its answer, and for each group to be large.
_LABEL_BANDS, _GROUP_BANDS = 5, 4
# A column with more distinct fractions than this is a measurement.
_FEW_FRACTIONS = 20
# Whole numbers may name things, so it takes more of them. Ages in years are past this.
_FEW_WHOLE_NUMBERS = 32
# Whole labels are a measurement only if each is this rare on average, or they are too many.
_ROWS_A_CLASS = 5


Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Edges = tuple[Finite, ...]  # Band i holds edges[i-1] < x ≤ edges[i].
_Stored = Finite | str | None  # A key as a model file holds it.


@dataclass(frozen=True)
class Grouping:
    """What a model did to its sensitive columns, so that an audit can do the same."""

    # For each column its bands' edges, or None if it is not banded. Empty if none is.
    edges: tuple[Edges | None, ...] = ()
    # The combinations that are groups of their own; the rest are pooled. None: no pooling.
    kept: tuple[tuple[_Stored, ...], ...] | None = None

    def caveat(self, names: Sequence[str]) -> str:
        """What a claim about the groups must add, if some of these columns were cut into bands."""
        cuts = [
            f"{name!r}, cut at {', '.join(map(show, edges))}"
            for name, edges in zip(names, self.edges, strict=False)
            if edges
        ]
        if not cuts:
            return ""
        return (
            f"This is about the bands of {', and of '.join(cuts)}. It says nothing of differences "
            "within a band."
        )


@dataclass(frozen=True)
class OutcomeReader:
    """How to read the classes and the groups of one table."""

    label: str
    label_edges: Edges | None  # None unless the label is continuous.
    grouping: Grouping

    def classes_of(self, label: Column) -> Column:
        """The label, or if it is continuous the numbers of its bands."""
        if self.label_edges is None:
            return label
        return Column.of(label.name, np.searchsorted(self.label_edges, amounts_of(label)))

    def class_name(self, value: Any) -> Any:
        """A value of `classes_of` itself, or the name of its band."""
        return band_name(self.label, self.label_edges, value) if self.label_edges else value


class Groups:
    """Numbers the groups of a table in order of first appearance, after banding and pooling."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._kept = None if grouping.kept is None else set(grouping.kept)
        self._columns: list[tuple[str, Edges | None, Numbering]] = []
        # A group is its value's number in each column, or None for the pool.
        self._numbers: dict[tuple[int, ...] | None, int] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, columns: Sequence[Column], n_rows: int) -> np.ndarray:
        """Each row's group."""
        index, found = self.combinations(columns, n_rows)
        groups = [own if self._kept is None or keys in self._kept else None for own, keys in found]
        numbers = [self._numbers.setdefault(group, len(self)) for group in groups]
        self._check(len(self), " × ".join(repr(column.name) for column in columns), MAX_GROUPS)
        return np.array(numbers, dtype=np.intp)[index]

    def combinations(
        self, columns: Sequence[Column], n_rows: int
    ) -> tuple[np.ndarray, list[tuple[tuple[int, ...], tuple[_Stored, ...]]]]:
        """Each row's place in a list of the combinations, each as its numbers and as its keys."""
        if not self._columns:
            most = MAX_GROUPS if self._kept is None else MAX_COMBINATIONS
            every = self._grouping.edges or [None] * len(columns)
            self._columns = [
                (column.name, edges, Numbering(lambda n, name: self._check(n, name, most)))
                for column, edges in zip(columns, every, strict=True)
            ]
        values = [
            numbering.add([column if edges is None else banded(column, edges)], n_rows)
            for column, (_, edges, numbering) in zip(columns, self._columns, strict=True)
        ]
        keys = [[_storable(key) for (key,) in numbering.numbers] for *_, numbering in self._columns]
        index, first = distinct_rows(values, n_rows)
        found = [tuple(int(own[row]) for own in values) for row in first]
        return index, [(own, tuple(map(list.__getitem__, keys, own))) for own in found]

    @staticmethod
    def _check(count: int, name: str, most: int) -> None:
        way_out = "Merge values, or pool the small groups with min_group_size."
        check_limit(count, most, f"groups in {name}", way_out)

    def order(self) -> list[int]:
        """The numbers, sorted by the groups' values, with the pool last."""
        ranks = [np.argsort(numbering.order()) for *_, numbering in self._columns]
        places = [
            (own is None, [rank[at] for rank, at in zip(ranks, own or (), strict=False)])
            for own in self._numbers
        ]
        return sorted(range(len(self)), key=places.__getitem__)

    def names(self, *, with_columns: bool = False) -> list[str]:
        """A name for each group, by number: `f & old`, or with columns `sex = f & age = old`."""
        words = self._words(with_columns)
        return [
            POOL if own is None else " & ".join(map(list.__getitem__, words, own)) or "all"
            for own in self._numbers
        ]

    def attributes(self) -> Attributes:
        """Each group's value in each column, with the groups in their sorted order."""
        numbered = list(self._numbers)
        groups = [numbered[number] for number in self.order()]
        # Of a single column, the pool is one more value.
        pool = POOL if len(self._columns) == 1 else None
        return {
            self._columns[at][0]: [pool if own is None else words[own[at]] for own in groups]
            for at, words in enumerate(self._words(with_columns=False))
        }

    def _words(self, with_columns: bool) -> list[list[str]]:
        """For each column, the names of its values by number."""
        return [
            [
                band_name(name, edges, int(key))
                if edges is not None and isinstance(key, float)
                else (f"{name} = {value}" if with_columns else value)
                for (key,), value in zip(numbering.numbers, numbering.names(), strict=True)
            ]
            for name, edges, numbering in self._columns
        ]

    def by_column(self, columns: Sequence[Column], n_rows: int) -> list[np.ndarray]:
        """For each sensitive column, the number of each row's value or band, or −1 for none."""
        index, found = self.combinations(columns, n_rows)
        numbers = np.array([own for own, _ in found], dtype=int).reshape(len(found), len(columns))
        return [np.where(c.missing(), -1, numbers[index, at]) for at, c in enumerate(columns)]

    def report_merges(self) -> None:
        """Say which different spellings were taken for one value."""
        for *_, numbering in self._columns:
            numbering.report_merges("group")


def _storable(key: Key) -> _Stored:
    return str(key) if isinstance(key, Decimal) else key


def banded(column: Column, edges: Edges) -> Column:
    """The column with each number replaced by that of its band."""
    is_number = ~np.isnan(column.numbers)
    cells = column.values.astype(object)
    cells[is_number] = np.searchsorted(edges, column.numbers[is_number])
    return Column.of(column.name, cells[column.index])


def band_name(column: str, edges: Edges, band: int) -> str:
    """A band in words, such as `30 < age ≤ 45`."""
    if band == len(edges):
        return f"{column} > {show(edges[-1])}"
    return f"{show(edges[band - 1]) + ' < ' if band else ''}{column} ≤ {show(edges[band])}"


def amounts_of(label: Column) -> np.ndarray:
    """Each row's continuous label."""
    amounts = label.numbers[label.index]
    if np.isnan(amounts).any():
        stray = show(label.key(label.index[np.isnan(amounts).argmax()]))
        raise InputError(
            f"The label {label.name!r} is continuous, but holds {stray!r}, which is no finite "
            "number. Correct that value, or leave it empty."
        )
    return amounts


class _Measurement:
    """Whether a column holds amounts, and the bands to cut it into."""

    def __init__(self, name: str) -> None:
        self.name, self._census = name, Census(name, 0)
        self._distinct: np.ndarray = np.empty(0)  # Only as many as it takes to decide.
        self.has_dates = False

    def add(self, column: Column, batch: Batch) -> None:
        self._census.add(column, batch.weights, batch.heads)
        self.has_dates |= column.reading in DATE_READINGS
        numbers = column.numbers[np.unique(column.index)]
        self._distinct = np.union1d(self._distinct, numbers[~np.isnan(numbers)][: MAX_CLASSES + 1])
        self._distinct = self._distinct[: MAX_CLASSES + 1]

    def edges(self, n_bands: int, most_whole: float) -> Edges | None:
        many = np.count_nonzero(self._distinct % 1) > _FEW_FRACTIONS
        if not (many or len(self._distinct) > most_whole):
            return None
        if self._census.is_identifier(alone=False, frequent=2):
            return None
        # A declared category gets no edges. A minimum of 2 gives no lone value a band.
        edges = self._census.levels(n_bands, 0, min_count=2).edges
        if edges is None or not len(edges):
            return None
        # Whole numbers survive single precision, and "age ≤ 30" reads better than "age ≤ 30.5".
        return tuple(float(math.floor(edge) if self._census.is_whole else edge) for edge in edges)


def find_outcomes(batches: Batches) -> OutcomeReader:
    """Band the label, and each sensitive column, if it is continuous."""
    rows = RowCount()
    columns: list[_Measurement] = []
    for batch in map(rows.keep, batches()):
        outcomes = [batch.label, *batch.sensitive]
        columns = columns or [_Measurement(column.name) for column in outcomes]
        for measurement, column in zip(columns, outcomes, strict=True):
            measurement.add(column, batch)
    if not rows.n_rows:
        return OutcomeReader("", None, Grouping())
    label, *sensitive = columns
    most_classes = np.clip(rows.size / _ROWS_A_CLASS, _FEW_WHOLE_NUMBERS, MAX_CLASSES)
    label_edges = None if label.has_dates else label.edges(_LABEL_BANDS, most_classes)
    edges = [column.edges(_GROUP_BANDS, _FEW_WHOLE_NUMBERS) for column in sensitive]
    for measurement, own in zip(columns, [label_edges, *edges], strict=True):
        if own is not None:
            effect = (
                "A code decodes to its mean."
                if measurement is label
                else "The bands are the groups."
            )
            warnings.warn(
                f"{measurement.name!r} looks continuous, and was cut at "
                f"{', '.join(map(show, own))}. {effect} If its numbers are names, list it in "
                "categorical= or --categorical.",
                PrivFairWarning,
                stacklevel=2,
            )
    return OutcomeReader(label.name, label_edges, Grouping(tuple(edges) if any(edges) else ()))


def with_pooling(
    outcomes: OutcomeReader, batches: Batches, min_group_size: int | None
) -> OutcomeReader:
    """Pool the smaller groups, and with them the next smallest if they are still too few."""
    if min_group_size is None:
        return outcomes
    grouping = outcomes.grouping
    rows, groups = RowCount(), Groups(replace(grouping, kept=()))
    sizes: dict[tuple[_Stored, ...], float] = {}
    for batch in map(rows.keep, one_row_each(batches)()):
        index, found = groups.combinations(batch.sensitive, len(batch.weights))
        for (_, keys), size in zip(found, np.bincount(index, batch.heads), strict=True):
            sizes[keys] = sizes.get(keys, 0.0) + size
    kept, pooled = sorted(sizes, key=lambda keys: -sizes[keys]), 0.0
    while kept and (sizes[kept[-1]] < min_group_size or 0 < pooled < min_group_size):
        pooled += sizes[kept.pop()]
    if not pooled or len(sizes) < 2:
        return outcomes
    if not kept:
        raise InputError(
            f"min_group_size={min_group_size} leaves no two groups to compare: the largest has "
            f"{max(sizes.values()):,.0f} of the {rows.size:,.0f} people. Lower it."
        )
    warnings.warn(
        f"Pooled the {len(sizes) - len(kept):,} smallest groups, of {pooled:,.0f} people in all, "
        f"as {POOL!r}. Every figure and promise is for the pool, and for no group within it.",
        PrivFairWarning,
        stacklevel=2,
    )
    return replace(outcomes, grouping=replace(grouping, kept=tuple(kept)))


def warn_of_small_groups(titles: Sequence[str], sizes: Iterable[float], share: float = 1) -> None:
    """Name the groups on which no useful bound is possible. `sizes` count a `share` of them."""
    sizes, about = [size / share for size in sizes], "about " if share < 1 else ""
    small = sorted((n, t) for t, n in zip(titles, sizes, strict=True) if n < FEWEST_TO_BOUND)
    if small and len(titles) > 1:
        listed = "; ".join(f"{title} ({about}{size:,.0f})" for size, title in small[:5])
        fact = f"{len(small):,} group(s) have under {FEWEST_TO_BOUND} people, too few for a bound"
        advice = "A model file names its groups. Fit with min_group_size to pool them."
        message, anonymous = f"{fact}: {listed}. {advice}", f"{fact}. {advice}"
        warnings.warn(naming(max(small[0][0], 1), message, anonymous), stacklevel=2)
