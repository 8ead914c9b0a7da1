"""Exact cells: a symbol is a combination of levels, and rare combinations are pooled.

Pooling, unlike smoothing, leaves the joint table an exact count of the training rows. So the
fairness and the budgets that the channel meets on that table are met on those rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from privfair_cvx._encoder.quantise.examples import Values
from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.tables.columns import distinct_rows
from privfair_cvx._encoder.tables.limits import MAX_COMBINATIONS, check_limit
from privfair_cvx._encoder.tables.people import Headcount

NO_SYMBOL = -1


@dataclass(frozen=True)
class Counts:
    """Rows of levels, each with its class, its group and what it adds to a count."""

    levels: np.ndarray  # [row, column]
    s: np.ndarray
    z: np.ndarray
    weights: np.ndarray
    people: Headcount
    totals: np.ndarray  # A continuous label times the weight, and otherwise 0.
    values: Values = None

    @classmethod
    def join(cls, parts: Sequence[Counts]) -> Counts:
        """The rows of all the parts."""
        if len(parts) == 1:
            return parts[0]

        def joined(field: str) -> Any:
            arrays = list(map(attrgetter(field), parts))
            return None if arrays[0] is None else np.concatenate(arrays)

        people = Headcount(joined("people.each"), joined("people.person"))
        levels, s, z, weights = map(joined, ("levels", "s", "z", "weights"))
        return cls(levels, s, z, weights, people, joined("totals"), joined("values"))

    def merged(self) -> Counts:
        """Equal rows as one, with their weights added. With ids, different people stay apart."""
        person = [] if self.people.person is None else [self.people.person]
        index, first = distinct_rows([*self.levels.T, self.s, self.z, *person], len(self.s))
        weights, each, totals = (
            np.bincount(index, own) for own in (self.weights, self.people.each, self.totals)
        )
        people = Headcount(each, self.people[first].person)
        return Counts(self.levels[first], self.s[first], self.z[first], weights, people, totals)


@dataclass(frozen=True)
class CellQuantiser:
    """A row's symbol is the longest pattern that its levels begin with."""

    kind: ClassVar[str] = "cells"

    columns: tuple[Levels, ...]  # The most informative first.
    patterns: tuple[tuple[int, ...], ...]

    @property
    def n_symbols(self) -> int:
        """The size of Y."""
        return len(self.patterns)

    @cached_property
    def _symbol_of(self) -> dict[str, int]:
        """By a pattern's text, with one character a level. skops can save no other kind of key."""
        return {
            bytes(pattern).decode("latin-1"): symbol for symbol, pattern in enumerate(self.patterns)
        }

    def symbols(self, levels: np.ndarray) -> np.ndarray:
        """The symbol of each row of levels, or NO_SYMBOL."""
        index, first = distinct_rows(list(levels.T), len(levels))
        lengths = range(len(self.columns), -1, -1)
        found = np.full(len(first), NO_SYMBOL)
        for at, own in enumerate(levels[first].tolist()):
            row = bytes(own).decode("latin-1")
            matches = (self._symbol_of.get(row[:length]) for length in lengths)
            found[at] = next((match for match in matches if match is not None), NO_SYMBOL)
        found[(levels[first] >= [column.n_used for column in self.columns]).any(axis=1)] = NO_SYMBOL
        return found[index]

    def describe(self, classes: Sequence[str], groups: Sequence[str]) -> pd.DataFrame:
        """One row a symbol, with its level of each column."""
        return pd.DataFrame(
            {
                column.name: [
                    column.describe(pattern[at]) if at < len(pattern) else "(rest)"
                    for pattern in self.patterns
                ]
                for at, column in enumerate(self.columns)
            },
            index=range(self.n_symbols),
        )

    def to_json(self) -> dict[str, Any]:
        """What the quantiser holds beside its columns, as plain data."""
        return {"patterns": [list(pattern) for pattern in self.patterns]}

    @classmethod
    def from_json(cls, columns: tuple[Levels, ...], data: dict[str, Any]) -> CellQuantiser:
        """Rebuild the quantiser, or raise ValueError."""
        patterns = tuple(tuple(map(int, pattern)) for pattern in data["patterns"])
        for pattern in patterns:
            known = zip(pattern, columns[: len(pattern)], strict=True)
            if not all(0 <= level < column.n_used for level, column in known):
                raise ValueError(f"the pattern {list(pattern)} has an unknown level.")
        return cls(columns, patterns)


def count_cells(parts: Iterable[Counts]) -> Counts:
    """Add up batches, holding only their distinct rows."""
    held: list[Counts] = []
    for part in parts:
        held = [Counts.join([*held, part]).merged()]
        way_out = "Use the quantiser 'scores', fewer features or fewer bins."
        check_limit(len(held[0].s), MAX_COMBINATIONS, "distinct rows for exact cells", way_out)
    return held[0]


def fit_cells(
    columns: Sequence[Levels], counts: Counts, min_count: float
) -> tuple[CellQuantiser, np.ndarray]:
    """The quantiser, and the symbol of each row of `counts`.

    A combination of fewer than `min_count` people gives up its least informative column, and
    then the next, until it is one with enough other rare combinations. If too few are left at
    the end, the smallest pattern joins them.
    """
    order = sorted(
        range(len(columns)),
        key=lambda at: (round(_entropy_given(counts, at), 10), columns[at].name.casefold()),
    )
    levels = counts.levels[:, order]
    sizes: dict[tuple[int, ...], float] = {}
    left = np.arange(len(levels))
    for length in range(len(columns), -1, -1):
        index, first = distinct_rows(list(levels[left, :length].T), len(left))
        people = counts.people[left].by(index)
        enough = people >= (min_count if length else 0)
        patterns = map(tuple, levels[left[first[enough]], :length].tolist())
        sizes.update(zip(patterns, people[enough], strict=True))
        left = left[~enough[index]]
    if sizes.get((), min_count) < min_count and len(sizes) > 1:
        # Only the rows of a pattern that extends no other fall back to the empty one.
        outermost = [p for p in sizes if p and not any(p[:n] in sizes for n in range(1, len(p)))]
        del sizes[min(outermost, key=lambda pattern: (sizes[pattern], pattern))]
    cells = CellQuantiser(tuple(columns[at] for at in order), tuple(sorted(sizes)))
    return cells, cells.symbols(levels)


def _entropy_given(counts: Counts, at: int) -> float:
    """H(S, Z | one column)."""
    from scipy.special import entr

    p = counts.weights / counts.weights.sum()
    column = counts.levels[:, at]
    both = distinct_rows([column, counts.s, counts.z], len(p))[0]
    return float(entr(np.bincount(both, p)).sum() - entr(np.bincount(column, p)).sum())
