"""Who a table's rows are. Only different people are independent, so evidence is counted in them.

A row is one person, unless the user gives it a count or an id. With ids, each person weighs the
same however many rows they have, so a figure is about a random row of a random person.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._encoder.tables.batches import Batch, Batches, Weighting, are_whole
from privfair_cvx._encoder.tables.columns import Column, distinct_rows
from privfair_cvx._encoder.tables.ids import id_text

_SURVEY_WEIGHT = 100  # A table of counts nearly always has a smaller one.
# If each person has two rows, there are half as many runs as in a random order.
_FEW_RUNS = 0.6
# How many standard deviations too few the runs must be. Chance gives that once in a billion.
_BEYOND_CHANCE = 6


class Ids:
    """Numbers the people of a table in order of first appearance."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def people(self, column: Column) -> np.ndarray:
        """Each row's person. Ids are compared as they are for keyed draws."""
        index, first = distinct_rows([column.index], len(column))
        texts = [id_text(value) for value in column.values[column.index[first]]]
        if "" in texts:
            raise InputError(f"An id is missing in {column.name!r}. Every row needs one.")
        numbers = [self._numbers.setdefault(text, len(self._numbers)) for text in texts]
        return np.array(numbers, dtype=np.intp)[index]


@dataclass(frozen=True)
class Headcount:
    """Counts the people behind some rows that are in memory."""

    each: np.ndarray  # How many people each row stands for or, with ids, how many rows.
    person: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> Headcount:
        return Headcount(self.each[rows], None if self.person is None else self.person[rows])

    def by(self, kinds: np.ndarray, n_kinds: int = 0) -> np.ndarray:
        """How many different people have a row of each kind."""
        if self.person is None:
            return np.bincount(kinds, self.each, n_kinds)
        _, first = distinct_rows([kinds, self.person], len(kinds))
        return np.bincount(kinds[first], minlength=n_kinds)

    @property
    def total(self) -> float:
        """How many different people there are."""
        counted = self.each if self.person is None else np.bincount(self.person) > 0
        return float(counted.sum())


def has_ids(batches: Batches) -> bool:
    """Whether the table names the person of each row."""
    return next((batch.person is not None for batch in batches()), False)


def _rows_by_person(batches: Batches) -> np.ndarray:
    """How many rows with a weight each person has."""
    n_rows = np.zeros(0, dtype=np.intp)
    for batch in batches():
        assert batch.person is not None
        found = np.bincount(batch.person, batch.weights > 0, len(n_rows)).astype(np.intp)
        n_rows = found + np.pad(n_rows, (0, len(found) - len(n_rows)))
    return n_rows


def evenly(batches: Batches) -> Batches:
    """The table with each person's weight shared among their rows."""
    if not has_ids(batches):
        return batches
    n_rows = np.maximum(_rows_by_person(batches), 1)
    return lambda: (
        replace(batch, weights=batch.weights / n_rows[batch.person], weighting="relative")
        for batch in batches()
    )


def as_fitted(batches: Batches) -> Batches:
    """The table for a fit that promises nothing. As in scikit-learn, whole weights repeat rows."""
    smallest = np.inf
    for batch in batches():
        if batch.person is not None:
            return evenly(batches)
        if batch.are_counts or not are_whole(batch.weights):
            return batches
        smallest = min(smallest, batch.weights[batch.weights > 0].min(initial=np.inf))
    if _SURVEY_WEIGHT <= smallest < np.inf:
        warnings.warn(
            f"Whole weights count as repeated rows, and the smallest here is {smallest:,.0f}. If "
            "these are survey weights, divide them by their mean.",
            PrivFairWarning,
            stacklevel=2,
        )
    return lambda: (replace(batch, weighting="counts") for batch in batches())


def one_row_each(batches: Batches, seed: int = 0) -> Batches:
    """A table without ids, in which one random row of each person keeps its weight."""
    if not has_ids(batches):
        return batches
    n_rows = _rows_by_person(batches)
    drawn = np.floor(np.random.default_rng([seed, 3]).random(len(n_rows)) * n_rows)

    def read() -> Iterator[Batch]:
        n_passed = np.zeros(len(n_rows), dtype=np.intp)
        for whole in batches():
            batch = whole.take(whole.weights > 0)
            assert batch.person is not None
            place = pd.Series(batch.person).groupby(batch.person).cumcount().to_numpy()
            is_drawn = n_passed[batch.person] + place == drawn[batch.person]
            n_passed += np.bincount(batch.person, minlength=len(n_rows))
            yield replace(batch.take(is_drawn), person=None)

    return read


def dealt(
    batches: Batches, shares: Sequence[float], part: int, seed: Sequence[int]
) -> tuple[Batches, Batches]:
    """Deal the people into parts at random, and give the table without one part, and that part.

    Both hold every row, with no weight on the people of the other. The size of the batches
    changes nothing.
    """
    is_in_part = np.empty(0, dtype=bool)
    if has_ids(batches):
        places = np.random.default_rng(seed).permutation(len(_rows_by_person(batches)))
        is_in_part = np.searchsorted(np.cumsum(shares), (places + 0.5) / len(places)) == part

    def read(wants_part: bool) -> Iterator[Batch]:
        rng = np.random.default_rng(seed)
        for batch in batches():
            weights = batch.weights
            if batch.person is not None:
                inside = weights * is_in_part[batch.person]
            elif batch.are_counts:
                inside = rng.multinomial(weights.astype(np.int64), shares)[:, part].astype(float)
            else:
                inside = weights * rng.multinomial(1, shares, len(weights))[:, part]
            yield replace(batch, weights=inside if wants_part else weights - inside)

    return lambda: read(False), lambda: read(True)


def evidence_assumption(weighting: Weighting, has_ids: bool) -> str:
    """What a bound for the population takes on trust, and no sample can show."""
    if weighting == "counts":
        return "The bound takes each unit of a count for another person, drawn independently."
    text = (
        f"The bound takes each {'id' if has_ids else 'row'} for another person, drawn independently"
    )
    if weighting == "none":
        return f"{text}."
    # Even weights need this too, since a sample that lacks the heavy people looks even.
    return (
        f"{text}, whatever its weight. It assumes that the population holds no people of far "
        "larger weight than those in these rows. A sample often misses a few, who can break it."
    )


class Runs:
    """Counts the stretches of neighbouring rows that share a value, such as their group."""

    def __init__(self) -> None:
        self._n_runs, self._last = 0, -1
        self._sizes = np.zeros(0, dtype=np.intp)

    def add(self, values: np.ndarray) -> None:
        """Take the next rows' values, as numbers from 0."""
        if len(values):
            self._n_runs += int(np.count_nonzero(np.diff(values, prepend=self._last)))
            self._last = values[-1]
            found = np.bincount(values, minlength=len(self._sizes))
            self._sizes = found + np.pad(self._sizes, (0, len(found) - len(self._sizes)))

    @property
    def are_many_and_long(self) -> bool:
        """Whether neighbours are too alike to be independent, by Wald and Wolfowitz's test.

        A table that was only sorted, or joined from two sorted ones, has few runs and passes.
        """
        if self._n_runs <= 2 * np.count_nonzero(self._sizes):
            return False
        n_rows = self._sizes.sum()
        expected = 1 + n_rows * (1 - ((self._sizes / n_rows) ** 2).sum())
        # In a random order, the variance of the number of runs is less than its mean.
        is_significant = expected - self._n_runs > _BEYOND_CHANCE * np.sqrt(expected)
        return bool(is_significant and self._n_runs < _FEW_RUNS * expected)


IN_RUNS = (
    "The groups come in many long runs, so the rows are not independent: one person seems to have "
    "several. Name each row's person with ids= or --id. If each row is another person, say so with "
    "independent_rows=True or --independent-rows."
)
