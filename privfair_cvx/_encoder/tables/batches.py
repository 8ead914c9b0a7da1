"""Labelled rows in batches, and the numbering of their classes and groups."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from privfair_cvx._base.errors import InputError, PrivFairWarning, unknown
from privfair_cvx._encoder.tables.columns import Column, distinct_rows
from privfair_cvx._encoder.tables.few_people import naming
from privfair_cvx._encoder.tables.limits import MAX_CLASSES, check_limit
from privfair_cvx._encoder.tables.values import Key, key_of, key_order, show, written

_AS_WRITTEN = (
    "To take values as they are written, name the column in categorical= or --categorical."
)


# What a table's weights are: not given, counts of people, or relative. In a table without weights,
# each row weighs 1, or 0 in the part that leaves it out.
Weighting = Literal["none", "counts", "relative"]


@dataclass(frozen=True)
class Batch:
    """Some rows of a table: X, S, the columns whose intersections are Z, and weights."""

    features: Sequence[Column]
    label: Column
    sensitive: Sequence[Column]
    weights: np.ndarray
    weighting: Weighting = "none"
    person: np.ndarray | None = None  # A number for each row, if the table has ids.

    @property
    def are_counts(self) -> bool:
        """Whether each weight is a number of people."""
        return self.weighting != "relative"

    @property
    def heads(self) -> np.ndarray:
        """How many times each row counts, whatever its relative weight."""
        return self.weights if self.are_counts else np.sign(self.weights)

    def usable(self) -> np.ndarray:
        """Which rows have a label and a positive weight."""
        return (self.weights > 0) & ~self.label.missing()

    def take(self, rows: np.ndarray) -> Batch:
        """The chosen rows."""
        return Batch(
            [column.take(rows) for column in self.features],
            self.label.take(rows),
            [column.take(rows) for column in self.sensitive],
            self.weights[rows],
            self.weighting,
            None if self.person is None else self.person[rows],
        )

    def named(self, given: Any, what: str) -> list[str]:
        """The names of one column or several, each named or counted among the features."""
        if given is None:
            return []
        names = [column.name for column in (*self.features, self.label, *self.sensitive)]
        given = given if pd.api.types.is_list_like(given) else [given]
        places = {str(at): column.name for at, column in enumerate(self.features)}
        chosen = [name if isinstance(name, str) else places.get(str(name), name) for name in given]
        if strangers := [name for name in chosen if name not in names]:
            raise unknown(what, strangers[0], names)
        return chosen

    def declared(self, categorical: Any) -> Batch:
        """The batch with some columns as categories."""
        chosen = self.named(categorical, "categorical column")
        label, *rest = (
            column.declared() if column.name in chosen else column
            for column in (self.label, *self.features, *self.sensitive)
        )
        n = len(self.features)
        return replace(self, features=rest[:n], label=label, sensitive=rest[n:])

    def categorical_roles(self) -> tuple[str, ...]:
        """The names of the label and the sensitive columns that are read as they are written."""
        return tuple(c.name for c in (self.label, *self.sensitive) if c.reading == "text")

    def like(self, label: str, categorical: Sequence[str]) -> Batch:
        """The batch with its label and groups read as a model's were, by `categorical_roles`."""
        own = replace(self.label, asked="text") if label in categorical else self.label
        groups = [replace(c, asked="text") if c.name in categorical else c for c in self.sensitive]
        return replace(self, label=own, sensitive=groups)


# Each call reads the table again from its first row.
Batches = Callable[[], Iterable[Batch]]


def weighting_of(sample_weight: Any, counts: Any, ids: Any) -> Weighting:
    """What the weights are, by which of these the user gave."""
    if counts is None:
        return "none" if sample_weight is None else "relative"
    if sample_weight is not None or ids is not None:
        raise InputError(
            "Counts say how many different people a row stands for, so they go with neither "
            "sample weights nor ids. Give only one of them."
        )
    return "counts"


def weights_of(column: Column, weighting: Weighting) -> np.ndarray:
    """A column as row weights."""
    column = replace(column, asked="values")
    bad = np.flatnonzero(~(column.numbers >= 0))
    if len(bad):
        raise InputError(
            f"Each weight must be a finite number, zero or more, and {column.name!r} has "
            f"{show(column.key(bad[0]))}."
        )
    if weighting == "counts" and not are_whole(column.numbers):
        raise InputError(
            f"Counts must be whole numbers under 2⁵³, and those of {column.name!r} are not. Give "
            "relative weights as sample_weight= or --sample-weight."
        )
    return column.numbers[column.index]


def are_whole(weights: np.ndarray) -> bool:
    """Whether these could be counts, which a float holds exactly."""
    return bool(((weights == np.floor(weights)) & (weights < 2**53)).all())


class RowCount:
    """Counts the rows that are used and left out, and the people that they stand for."""

    def __init__(self) -> None:
        self.n_rows = 0
        self.n_unlabelled = 0
        self._no_labels: set[Any] = set()  # The texts that were taken for a missing label.
        self._n_weightless = 0
        self._total = 0.0
        self._heads = 0.0
        self._named: set[int] = set()
        self.weighting: Weighting = "none"

    def keep(self, batch: Batch) -> Batch:
        """Count a batch and return its usable rows."""
        unlabelled = batch.label.index[batch.label.missing()]
        self.n_unlabelled += len(unlabelled)
        self._no_labels.update(filter(_is_word, batch.label.values[np.unique(unlabelled)]))
        self._n_weightless += int((batch.weights == 0).sum())
        batch = batch.take(batch.usable())
        self.n_rows += len(batch.weights)
        self._total += float(batch.weights.sum())
        self._heads += float(batch.heads.sum())
        self.weighting = batch.weighting
        if batch.person is not None:
            self._named.update(np.unique(batch.person).tolist())
        return batch

    @property
    def are_counts(self) -> bool:
        """Whether each weight is a number of people."""
        return self.weighting != "relative"

    @property
    def has_ids(self) -> bool:
        """Whether the rows name their people."""
        return bool(self._named)

    @property
    def size(self) -> float:
        """How many people the rows stand for."""
        return len(self._named) or self._heads

    @property
    def unit(self) -> float:
        """The weight of an average row, or of one person if the weights are counts."""
        return self._total / self._heads

    @property
    def scale(self) -> float:
        """The factor that turns weights into numbers of people."""
        return self.size / self._total

    def finish(self, unlabelled: str = "") -> None:
        """Refuse a table with no usable row, and report the rows that have no label.

        `unlabelled` says what becomes of those, unless they are left out.
        """
        words = ", ".join(map(repr, sorted(self._no_labels)[:5]))
        cause = f" Read as missing: {words}. {_AS_WRITTEN}" if words else ""
        if not self.n_rows:
            if self.n_unlabelled:
                raise InputError(f"The label is missing in every row that has a weight.{cause}")
            raise InputError(
                "Every sample weight is zero." if self._n_weightless else "The table has no rows."
            )
        if self.n_unlabelled:
            rows = f"{self.n_unlabelled:,} row(s) with no label."
            message = (f"Found {rows} {unlabelled}" if unlabelled else f"Left out {rows}") + cause
            warnings.warn(message, PrivFairWarning, stacklevel=2)


class Numbering:
    """Numbers the combinations of some columns' values in order of first appearance."""

    def __init__(self, check: Callable[[int, str], None]) -> None:
        self.numbers: dict[tuple[Key, ...], int] = {}
        self.spellings: list[Counter[tuple[Any, ...]]] = []
        self._values: dict[tuple[Any, ...], tuple[Any, ...]] = {}  # What each spelling stands for.
        self._check = check

    @classmethod
    def of_classes(cls) -> Numbering:
        """A numbering of labels, under their limit."""
        advice = "The label must be a class, not a measurement or an id: bin it first."
        return cls(lambda n, name: check_limit(n, MAX_CLASSES, f"classes in {name}", advice))

    def __len__(self) -> int:
        return len(self.numbers)

    def add(self, columns: Sequence[Column], n_rows: int) -> np.ndarray:
        """Each row's number, with new combinations taking the next ones."""
        index, firsts = distinct_rows([column.index for column in columns], n_rows)
        places = [[int(column.index[row]) for column in columns] for row in firsts]
        keys = [tuple(map(Column.key, columns, place)) for place in places]
        self._check(len({*self.numbers, *keys}), " × ".join(repr(c.name) for c in columns))
        for key, place, count in zip(keys, places, np.bincount(index), strict=True):
            if self.numbers.setdefault(key, len(self)) == len(self.spellings):
                self.spellings.append(Counter())
            spelling = tuple(plain(c.values[at]) for c, at in zip(columns, place, strict=True))
            self._values[spelling] = tuple(map(Column.value, columns, place))
            self.spellings[self.numbers[key]][spelling] += count
        return np.array([self.numbers[key] for key in keys], dtype=np.intp)[index]

    def order(self) -> list[int]:
        """The numbers, sorted by their values."""
        # Categories that are taken as they are written still sort by what they spell.
        ranks = [
            [key_order(key_of(key) if isinstance(key, str) else key) for key in keys]
            + [key_order(key) for key in keys]
            for keys in self.numbers
        ]
        return sorted(range(len(ranks)), key=ranks.__getitem__)

    def label(self, number: int) -> Any:
        """The value of a single column, of the type that it was given in."""
        return self._values[self.spellings[number].most_common(1)[0][0]][0]

    def spelling(self, number: int) -> tuple[Any, ...]:
        """The most common way in which a combination was written, as plain values."""
        return tuple(map(plain, self._values[self.spellings[number].most_common(1)[0][0]]))

    def names(self) -> list[str]:
        """A name for each combination, by number."""
        return [
            " & ".join(map(_name, keys, self.spelling(number))) or "all"
            for keys, number in self.numbers.items()
        ]

    def among(self, classes: Sequence[Any]) -> list[int]:
        """Each label's place among a model's classes, or −1: as written, or else by its key."""
        texts, keys = list(map(written, classes)), list(map(key_of, classes))
        places = []
        for (key,), number in self.numbers.items():
            text, key = written(self.spelling(number)[0]), key_of(key)
            by_key = keys.index(key) if keys.count(key) == 1 else -1
            places.append(texts.index(text) if text in texts else by_key)
        return places

    def report_merges(self, what: str) -> None:
        """Say which different texts were taken for one value, or for a missing one."""
        notes, fewest = [], np.inf
        for keys, spellings in zip(self.numbers, self.spellings, strict=True):
            for key, values in zip(keys, zip(*spellings, strict=True), strict=True):
                forms = sorted({str(v) for v in values if key is not None or _is_word(v)})
                forms = [*map(repr, forms[:4]), *([show(None)] if key is None else [])]
                if len(forms) > 1:
                    notes.append(" = ".join(forms))
                    fewest = min(fewest, spellings.total() if key is not None else np.inf)
        if notes:
            message = f"Read as one {what}: {'; '.join(list(dict.fromkeys(notes))[:5])}."
            anonymous = f"Several spellings were read as one {what}."
            warnings.warn(naming(fewest, f"{message} {_AS_WRITTEN}", anonymous), stacklevel=2)


def plain(value: Any) -> Any:
    """A value as a string, a Python number, a bool or None, which JSON can hold."""
    if isinstance(value, np.bool_ | np.integer | np.floating):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    is_number = isinstance(value, int) or (isinstance(value, float) and np.isfinite(value))
    return value if is_number else written(value)


def label_array(labels: Sequence[Any]) -> np.ndarray:
    """Labels in an array whose entries equal them."""
    objects = np.fromiter(labels, object, len(labels))
    if all(isinstance(label, pd.Timestamp | pd.Timedelta) for label in labels):
        return pd.Index(labels).to_numpy()
    are_numbers = all(isinstance(label, int | float | np.number | np.bool_) for label in labels)
    return np.array(labels) if are_numbers and np.array(labels).tolist() == [*labels] else objects


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _name(key: Key, value: Any) -> str:
    return show(key) if key in (None, value) and not isinstance(value, bool) else str(value).strip()
