"""Where to cut a column of numbers, so that a tiny change to a value moves no row.

A value that passed through single precision, or through some arithmetic, comes back a little off.
So an edge lies well between two values, and a number that is a category has a span around it.
"""

from __future__ import annotations

import itertools
from decimal import Decimal, localcontext

import numpy as np

from privfair_cvx._encoder.tables.values import exact

# Single precision moves a number by up to 6e-8 of itself. This allows for several such roundings.
_JITTER = 1e-6
# What a few steps of arithmetic do to a double.
_LAST_DIGITS = 1e-15
# No jitter reaches halfway to the next whole number, which may be another code.
_MOST_JITTER = 0.25
# A longer run of close values is a fine measurement, and not one value written in several ways.
_MOST_SPELLINGS = 8
# A column whose values need more decimals than this lies on no grid.
_MOST_DECIMALS = 6
# Enough digits for the exact sum of any two doubles.
_DIGITS = 700


def jitter(numbers: np.ndarray) -> np.ndarray:
    """How far each of some floats may be off and still be the same value."""
    sizes = np.abs(numbers)
    unit = sizes[sizes > _JITTER * sizes.max(initial=0)].min(initial=1.0)  # The scale of a zero.
    return np.minimum(_JITTER * np.where(sizes > _JITTER * unit, sizes, unit), _MOST_JITTER)


def spelling_starts(numbers: np.ndarray) -> np.ndarray:
    """Where each value begins among a few sorted floats, some of which spell the same value.

    That is so of 0.3, of 0.1 + 0.2, and of 0.3 widened from single precision.
    """
    with np.errstate(over="ignore"):
        singles = numbers.astype(np.float32)
    meant = [
        float(str(single)) if single == number and number % 1 else number
        for number, single in zip(numbers, singles, strict=True)
    ]
    is_same = [
        abs(low - high) <= min(_LAST_DIGITS * abs(high), _MOST_JITTER)
        for low, high in itertools.pairwise(map(float, meant))
    ]
    return np.flatnonzero(~np.array([False, *is_same][: len(numbers)], dtype=bool))


def run_starts(numbers: np.ndarray) -> np.ndarray:
    """Where each value begins among sorted floats, if all that differ by jitter are one."""
    if len(numbers) < 2:
        return np.arange(len(numbers))
    halves = numbers / 2  # Their differences cannot overflow.
    reach = np.minimum(jitter(numbers)[1:] / 2, _JITTER * (halves[-1] - halves[0]))
    is_start = np.append(True, np.diff(halves) > reach)
    run = np.cumsum(is_start)
    return np.flatnonzero(is_start | (np.bincount(run)[run] > _MOST_SPELLINGS))


def spans_around(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """[value, end]: each of some sorted runs with its jitter, short of its neighbours' spans."""
    room = np.concatenate([[np.inf], lows[1:] / 3 - highs[:-1] / 3, [np.inf]])
    # Among the smallest floats, rounding alone could make two spans meet.
    room[1:-1] *= room[1:-1] > 2 * np.spacing(np.abs(lows[1:]) / 2)
    reach = jitter(lows)
    return np.column_stack(
        [lows - np.minimum(reach, room[:-1]), highs + np.minimum(reach, room[1:])]
    )


def grid_step(numbers: np.ndarray) -> Decimal | None:
    """The largest of 1, 0.1, 0.01 and so on of which all the numbers are multiples, if any."""
    floats = numbers.astype(float)
    floats = floats[np.abs(floats) < 2**53]  # Larger ones are whole.
    reach = jitter(floats) / 10
    for decimals in range(_MOST_DECIMALS + 1):
        if (np.abs(floats - floats.round(decimals)) <= reach).all():
            return Decimal(1).scaleb(-decimals)
    return None


def edge_between(low: float | Decimal, high: float | Decimal, step: Decimal | None) -> Decimal:
    """A round number in the middle half of a gap, which gives away neither of its ends.

    If the values are multiples of `step`, the edge is not, since later values will be too.
    """
    with localcontext(prec=_DIGITS):
        middle, gap = (exact(low) + exact(high)) / 2, exact(high) - exact(low)
        unit = Decimal(1).scaleb(gap.adjusted() + 1)
        while abs(middle.quantize(unit) - middle) > gap / 4:
            unit = unit.scaleb(-1)
        edge = middle.quantize(unit)
        if step is not None and gap > step and edge % step == 0:
            edge += step / 2 if edge <= middle else -step / 2
        return edge + 0  # Adding zero turns −0 into 0.


def bin_ends(weights: np.ndarray, n_bins: int) -> np.ndarray:
    """Where each bin but the last ends, among sorted values with these weights.

    Bins are as equal in weight as ties allow. A value heavier than a bin counts as one bin, so a
    column that is mostly zeros spends the others on the rest.
    """
    if len(weights) <= n_bins:
        return np.arange(len(weights) - 1)
    heaviest = np.sort(weights)[::-1]
    shares = np.cumsum(heaviest[::-1])[::-1][:n_bins] / np.arange(n_bins, 0, -1)
    share = shares.min()
    capped = np.minimum(weights, share)
    bins = np.floor((np.cumsum(capped) - capped / 2) / share + 1e-9)
    return np.flatnonzero(np.diff(bins))


def without_thin_bins(ends: np.ndarray, rows: np.ndarray, min_count: float) -> list[int]:
    """The ends that are left once each bin of under `min_count` rows has joined a neighbour."""
    kept, below, done = [], np.cumsum(rows), 0.0
    for end in ends.tolist():
        if min(below[end] - done, below[-1] - below[end]) >= min_count:
            kept.append(end)
            done = below[end]
    return kept
