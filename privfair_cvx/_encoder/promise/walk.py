"""Make budgets on total variation hold in the population, by testing them on rows set aside.

The other rows lay out a path of channels from a constant one to the least fair. The walk stops
at the first channel whose upper bound is over a budget, and keeps the one before. To break a
budget it must pass the first channel on the path that truly breaks one. That channel was fixed
before the test, so the risk is that of one test, however long the path and however many budgets.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._encoder.promise.bounds import (
    Comparison,
    measured,
    range_deviations,
    relative_bound,
    span,
    upper_bound,
)
from privfair_cvx._encoder.tables.few_people import naming

if TYPE_CHECKING:
    from privfair_cvx._model.language.results import Result

# The bound is the measured gap plus a margin. The fairest channel's gap on new rows is noise of
# about that margin's size at worst, so a budget is useful from this many margins on.
_MARGINS = 2.0
# Keeps a mixture's bound under the budget in spite of rounding.
ROUNDING = 1e-9
# A channel that reads the row under this share as often as its budget allows counts as weakened.
_DILUTED = 0.5


@dataclass(frozen=True)
class PromisedBudget:
    """A limit on total variation, with the rows set aside that test it."""

    text: str
    limit: float
    comparisons: Sequence[Comparison]


@dataclass(frozen=True)
class Choice:
    """The channel that the rows set aside vouch for."""

    result: Result
    kept: float  # The share of releases that follow the result. The others are one fixed code.
    strength: float  # What the promise records.


def walk(
    solve: Callable[[float], Result],
    n_steps: int,
    budgets: Sequence[PromisedBudget],
    confidence: float,
    rows_of: Callable[[np.ndarray], np.ndarray],
    n_people: float,
) -> Choice:
    """The last result on the path that passes.

    `solve` gives the best channel within a share of the budgets. The path starts at its first
    result that says anything. Before that come its mixtures with a constant channel, whose bounds
    are linear in the strength. `rows_of` adds to a channel its row for records with no symbol.
    """
    kept = None
    for result in _from_first_useful(map(solve, np.linspace(0, 1, n_steps + 1).tolist())):
        rows = rows_of(result.channel)
        passing = [
            own.limit / max(upper_bound(own.comparisons, rows, confidence), own.limit)
            for own in budgets
        ]
        if min(passing) == 1:
            kept = result
            continue
        if kept is None:
            strength = min(passing) * (1 - ROUNDING)
            choice = Choice(result, strength, strength)
        elif (strength := span(kept.channel)) < _DILUTED * span(solve(1.0).channel):
            # To meet a small share of a budget, the solver has mixed in a constant code itself.
            choice = Choice(kept, 1.0, strength)
        else:
            break
        budget = budgets[int(np.argmin(passing))]
        needed = n_people * _shortfall(budget, rows, confidence) ** 2
        warn_of_too_few(budget, confidence, strength, n_people, needed)
        return choice
    assert kept is not None
    return Choice(kept, 1.0, 1.0)


def _from_first_useful(path: Iterable[Result]) -> Iterator[Result]:
    """The path without the results at its start that say nothing, or else only its last."""
    results = iter(path)
    for result in results:
        if not result.collapsed:
            break
    yield result
    yield from results


def _shortfall(budget: PromisedBudget, rows: np.ndarray, confidence: float) -> float:
    """How many times too wide the bound is, for a channel like this one at its full strength."""
    bound = max(relative_bound(own, rows, confidence) for own in budget.comparisons)
    margin = bound - measured(budget.comparisons, rows) / span(rows)
    return max(_MARGINS * margin, span(rows) * bound) / budget.limit


def too_few_to_split(n_people: float, share: float, confidence: float, limit: float) -> InputError:
    """The error for a table that cannot spare a `share` of its people."""
    # The margin for two equal groups that are each given either code half of the time.
    margin = range_deviations(1 - confidence) / math.sqrt(share * n_people)
    return InputError(
        f"{n_people:,.0f} people are too few for a promise. One of {limit:g} needs about "
        f"{_about(n_people * (_MARGINS * margin / limit) ** 2)}. Leave out confidence."
    )


def warn_of_too_few(
    budget: PromisedBudget, confidence: float, strength: float, n_people: float, needed: float
) -> None:
    """Say that a promise was weakened, and how many people would spare it that."""
    samples = (pair for c in budget.comparisons for pair in zip(c.sizes, c.names, strict=True))
    size, name = min(samples)
    if size:
        way_out = f"About {_about(needed)} such people are needed, and there are {n_people:,.0f}."
    else:
        way_out = "No number of people is enough while that is so."
    promise = "a useful promise" if strength < _DILUTED else "the full strength of a promise"
    fact = (
        f"Too few people for {promise} of {budget.text} at {100 * confidence:g}% confidence. It "
        f"holds, but only {math.floor(100 * strength)}% of the releases depend on the row."
    )
    way_out += " A larger budget needs fewer, and so does pooling small groups with min_group_size."
    message = f"{fact} Of those set aside, {size:,.0f} have {name}. {way_out}"
    anonymous = f"{fact} One group has very few people. {way_out}"
    warnings.warn(naming(max(size, 1), message, anonymous), stacklevel=2)


def _about(count: float) -> str:
    """A count rounded up to two digits."""
    unit = 10 ** max(math.floor(math.log10(count)) - 1, 0)
    return f"{math.ceil(count / unit) * unit:,}"
