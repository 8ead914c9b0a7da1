"""From one column's values to a few levels: bins for numbers, and a level for each category."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._encoder.tables.columns import DATE_READINGS, READINGS, Column
from privfair_cvx._encoder.tables.values import Key, exact, show

MAX_LEVELS = 255
_DATE_NUMBERS = (1e7, 1e8)  # YYYYMMDD lies between these.


class Scale(NamedTuple):
    """How a linear model reads a number: within `low` and `high`, in spreads from `centre`."""

    low: float
    high: float
    centre: float
    spread: float


@dataclass(frozen=True)
class Levels:
    """A column's levels: its bins, then its categories, then one for every other value."""

    name: str
    position: int  # Among the columns of X.
    edges: np.ndarray | None  # Bin i holds edges[i-1] < x ≤ edges[i]. None: no bins.
    categories: tuple[Key, ...]
    has_other: bool  # Whether training rows reached the last level.
    reading: str = "values"  # How a value becomes a key: one of READINGS.
    # For each of the first categories, which are numbers, the least and the most that count as it.
    spans: tuple[tuple[float, float], ...] = ()
    scale: Scale | None = None  # With one, all numbers share a bin, and are read as numbers too.

    @property
    def is_exact(self) -> bool:
        """Whether an edge or a category is a number that no float stands for."""
        edges = () if self.edges is None else self.edges
        return any(isinstance(key, Decimal) for key in (*edges, *self.categories))

    @property
    def n_bins(self) -> int:
        """How many of the levels are bins."""
        return 0 if self.edges is None else len(self.edges) + 1

    @property
    def other(self) -> int:
        """The level of values that are not listed."""
        return self.n_bins + len(self.categories)

    @property
    def n_used(self) -> int:
        """How many levels training rows reached."""
        return self.other + self.has_other

    @property
    def is_informative(self) -> bool:
        """Whether the column tells any training rows apart."""
        return self.n_used > 1 or self.scale is not None

    @property
    def is_presence(self) -> bool:
        """Whether the column only says if it is filled, so that no value of it is unexpected."""
        return self.edges is None and self.categories == (None,) and self.has_other

    def assign(self, column: Column) -> np.ndarray:
        """Each row's level."""
        column = replace(column, asked=self.reading)
        if self.scale is not None and column.reading in DATE_READINGS:
            raise InputError(f"{self.name!r} held plain numbers in training, and now holds dates.")
        if self.scale is not None and not column.others:
            return np.zeros(len(column), np.uint8)
        levels = np.full(len(column.values), self.other)
        found = np.flatnonzero(~np.isnan(column.numbers))
        if self.spans:
            lows, highs = np.array(self.spans).T
            places = np.searchsorted(lows, column.numbers[found], side="right") - 1
            inside = (places >= 0) & (column.numbers[found] <= highs[places])
            levels[found[inside]], found = places[inside], found[:0]
        elif self.edges is None:
            listed = [key for key in self.categories if isinstance(key, float)]
            found = found[np.isin(column.numbers[found], listed)]
        else:
            self._check_kind(column, column.numbers[found])
            edges, numbers = comparable(self.edges, numbers_of(column, found))
            levels[found], found = np.searchsorted(edges, numbers), found[:0]
        level_of = {key: level for level, key in enumerate(self.categories, self.n_bins)}
        for at in [*found.tolist(), *column.others]:
            if self.edges is None or not isinstance(column.key(at), Decimal):
                levels[at] = level_of.get(column.key(at), self.other)
        return levels.astype(np.uint8)[column.index]

    def held_by(self, members: np.ndarray, min_count: int) -> Levels:
        """The levels once none is held by too few. `members` marks who holds each: [level, person].

        A thin bin joins its neighbour, and a thin category joins the other values.
        """
        ends, start = [], 0
        for end in range(1, self.n_bins):
            sides = members[start:end], members[end : self.n_bins]
            if min(side.any(axis=0).sum() for side in sides) >= min_count:
                ends.append(end - 1)
                start = end
        is_kept = members[self.n_bins : self.other].sum(axis=1) >= min_count
        return replace(
            self,
            edges=None if self.edges is None else self.edges[ends],
            categories=tuple(itertools.compress(self.categories, is_kept)),
            spans=tuple(itertools.compress(self.spans, is_kept)),
            has_other=self.has_other or not is_kept.all(),
        )

    def scaled(self, column: Column) -> np.ndarray:
        """Each row's number on the column's scale, and 0 for any other value."""
        assert self.scale is not None
        low, high, centre, spread = self.scale
        column = replace(column, asked=self.reading)
        scaled = (np.clip(column.numbers, low, high) - centre) / spread
        return np.where(np.isnan(scaled), 0.0, scaled)[column.index]

    def _check_kind(self, column: Column, numbers: np.ndarray) -> None:
        """Refuse dates for numbers, or the reverse, which would all fall in the bin at one end."""
        if self.reading == "v1" or self.edges is None or not len(self.edges) or not len(numbers):
            return
        low, high = _DATE_NUMBERS
        had_dates = low <= self.edges[len(self.edges) // 2] < high
        like_dates = (low <= numbers) & (numbers < high)
        if self.reading in DATE_READINGS and had_dates and not like_dates.any():
            now = f"numbers such as {show(float(numbers[0]))}, which may be a spreadsheet's days"
            raise InputError(f"{self.name!r} held dates in training, and now holds {now}.")
        if column.reading in DATE_READINGS and self.edges[-1] < low and like_dates.all():
            raise InputError(f"{self.name!r} held plain numbers in training, and now holds dates.")

    def describe(self, level: int) -> str:
        """A level in words."""
        if level >= self.other:
            return "(filled)" if self.is_presence else "(other)"
        if self.edges is None or level >= self.n_bins:
            return show(self.categories[level - self.n_bins])
        above = [f"> {show(self.edges[level - 1])}"] if level else []
        up_to = [f"≤ {show(self.edges[level])}"] if level < len(self.edges) else []
        return ", ".join(above + up_to) or "any number"

    def to_json(self) -> dict[str, Any]:
        """The levels as plain data."""
        data = {
            "name": self.name,
            "position": self.position,
            "edges": None if self.edges is None else list(map(_to_json, self.edges.tolist())),
            "categories": list(map(_to_json, self.categories)),
            "has_other": self.has_other,
            "reading": self.reading,
        }
        # Older models have neither field, and their fingerprints must not change.
        newer = {"spans": list(map(list, self.spans)), "scale": list(self.scale or ())}
        return data | {name: value for name, value in newer.items() if value}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Levels:
        """Rebuild the levels, or raise ValueError."""
        name, reading, edges = str(data["name"]), data.get("reading", "v1"), data["edges"]
        if edges is not None:
            (edges,) = comparable(np.array(list(map(_from_json, edges))))
            if not (edges[1:] > edges[:-1]).all():
                raise ValueError(f"the bin edges of {name!r} do not increase.")
        if reading not in READINGS:
            raise ValueError(f"the column {name!r} has the unknown reading {reading!r}.")
        keys = tuple(map(_from_json, data["categories"]))
        spans = tuple((float(low), float(high)) for low, high in data.get("spans", ()))
        if spans and (edges is not None or not _lie_around(spans, keys)):
            raise ValueError(f"the spans of {name!r} do not lie around its categories.")
        scale = Scale(*map(float, data["scale"])) if data.get("scale") else None
        if scale and not (scale.low <= scale.centre <= scale.high and scale.spread > 0):
            raise ValueError(f"the scale of {name!r} is not a range with a centre and a spread.")
        position, has_other = int(data["position"]), bool(data["has_other"])
        levels = cls(name, position, edges, keys, has_other, reading, spans, scale)
        if levels.other >= MAX_LEVELS:
            raise ValueError(f"the column {levels.name!r} has more than {MAX_LEVELS} levels.")
        return levels


def _lie_around(spans: Sequence[tuple[float, float]], keys: Sequence[Key]) -> bool:
    """Whether each span holds its own category, the spans are apart, and no number lacks one."""
    numbers = [key for key in keys[: len(spans)] if isinstance(key, float)]
    return (
        len(spans) == len(numbers) == sum(isinstance(key, float) for key in keys)
        and all(low <= key <= high for key, (low, high) in zip(numbers, spans, strict=True))
        and all(first[1] < second[0] for first, second in itertools.pairwise(spans))
    )


def _to_json(key: Key) -> Any:
    return {"exact": str(key)} if isinstance(key, Decimal) else key


def _from_json(data: Any) -> Key:
    if not isinstance(data, dict):
        return data if data is None or isinstance(data, str) else float(data)
    if not np.isfinite(float(data["exact"])):
        raise ValueError(f"{data['exact']!r} is not a finite number.")
    return Decimal(data["exact"])


def numbers_of(column: Column, chosen: np.ndarray) -> np.ndarray:
    """The keys of some values that are numbers: floats, or objects if any key is a Decimal."""
    if any(isinstance(key, Decimal) for key in column.others.values()):
        return np.array([column.key(at) for at in chosen.tolist()], dtype=object)
    return column.numbers[chosen]


def comparable(*arrays: np.ndarray) -> list[np.ndarray]:
    """Arrays of numbers as they are, or all as Decimals if any holds one."""
    if all(array.dtype != object for array in arrays):
        return list(arrays)
    return [np.array(list(map(exact, array.tolist())), dtype=object) for array in arrays]
