"""Validation of numbers and arrays where they enter the package."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privfair_cvx._base.errors import InputError

Array = NDArray[Any]

# Wide enough for single precision and for a handful of entries typed to four decimals.
SUM_TOLERANCE = 5e-4
# What a few sums of numbers under 1, such as 0.3 - 0.1 - 0.2, may be off by.
ROUNDING = 1e-15
MAX_ENTRIES = 50_000_000  # Of a source, or of a table that is made from one.


def as_number(name: str, value: object, *, positive: bool = False) -> float:
    """A finite float that is at least zero, or above it. One a rounding below zero is zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be a number, not {value!r}.")
    number = float(value)
    if not math.isfinite(number):
        raise InputError(f"{name} must be finite, not {number}.")
    if number < -ROUNDING:
        raise InputError(f"{name} must not be negative: got {value}.")
    if positive and number <= 0:
        raise InputError(f"{name} must be above zero.")
    return number if number > 0 else 0.0


def as_count(name: str, value: object, *, least: int = 1, most: float = np.inf) -> int:
    """A whole number in its range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) <= most
    ):
        span = f"from {least} to {most:,}" if most < np.inf else f"of at least {least}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def check_count(name: str, value: object, least: int, most: float = np.inf) -> None:
    """Refuse a setting that is neither None nor a whole number in its range."""
    if value is not None:
        as_count(name, value, least=least, most=most)


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all: got {n_jobs!r}.")


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse the shape of a source that is too large to hold."""
    if math.prod(shape) > MAX_ENTRIES:
        raise InputError(
            f"A source of shape {shape} is past the limit of {MAX_ENTRIES:,} entries. "
            "Merge symbols, or let PrivFairEncoder quantise the table."
        )


def as_masses(name: str, value: object, axes: Sequence[str], way_out: str = "") -> Array:
    """A fresh array of finite, non-negative floats with one axis for each of `axes`.

    `way_out` ends the message for an array of another shape.
    """
    layout = f"{name}[{', '.join(axes)}]"
    try:
        if np.iscomplexobj(value):  # type: ignore[arg-type]
            raise TypeError("it holds complex numbers")
        masked: np.ma.MaskedArray = np.ma.asarray(value, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{layout} must be a rectangular array of numbers: {error}") from error
    if np.ma.is_masked(masked):
        where = np.argwhere(masked.mask)[0].tolist()
        raise InputError(f"{name}{where} is masked. If it stands for zero, pass {name}.filled(0).")
    array = np.array(masked.data)
    if array.ndim != len(axes) or array.size == 0:
        fact = f"{layout} must have {len(axes)} non-empty axes, but its shape is {array.shape}."
        raise InputError(f"{fact} {way_out}".rstrip())
    for fault, bad in (
        ("NaN", np.isnan(array)),
        ("infinite", np.isinf(array)),
        ("negative", array < -1e-12),
    ):
        if bad.any():
            where = tuple(np.argwhere(bad)[0].tolist())
            raise InputError(f"{name}{list(where)} is {fault} ({array[where]}).")
    return np.maximum(array, 0.0)


def normalised(name: str, array: Array, *, unused: Array | None = None) -> Array:
    """Distributions along the last axis, freed of rounding error. `unused` ones may be anything."""
    totals = array.sum(axis=-1)
    wrong = np.abs(totals - 1) > SUM_TOLERANCE
    if unused is not None:
        wrong &= ~unused
    if wrong.any():
        where = tuple(np.argwhere(wrong)[0].tolist())
        raise InputError(
            f"{name}{list(where) or ''} sums to {totals[where]:.6g}, not 1. "
            "Each distribution runs along the last axis."
        )
    # What is right to the last digits stays bit for bit, so saving and loading changes nothing.
    return array / np.where((totals > 0) & (np.abs(totals - 1) > 1e-13), totals, 1.0)[..., None]


def as_channel(value: object, n_symbols: int, name: str = "channel") -> Array:
    """A channel [y, u] with one distribution for each symbol."""
    channel = as_masses(name, value, "yu")
    if len(channel) != n_symbols:
        raise InputError(
            f"{name} has shape {channel.shape}, but the source has {n_symbols} symbols. "
            "It needs one row for each symbol and one column for each code."
        )
    return normalised(name, channel)


def read_only(array: Array) -> Array:
    """The same array, read-only."""
    array.setflags(write=False)
    return array
