"""How a check fails, and the limits on the work that a file may ask for."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_ENTRIES = 20_000_000  # In any one array that is not in the file itself.
MAX_STEPS = 40_000_000_000  # For one channel and its proof. A step is one operation on an interval.
STEPS_PER_CALL = 10_000  # What a pass over arrays costs, however small they are.


class Rejected(Exception):
    """A check failed."""


class NotACover(Rejected):
    """A proof's cells may leave some code out."""


class Unverifiable(Exception):
    """A check cannot be made, which says nothing against the claim."""


class TooLarge(Unverifiable):
    """A check would pass a limit."""


def require(condition: Any, reason: str) -> None:
    """Conditions state what must hold, so that a NaN fails them."""
    if not np.all(condition):
        raise Rejected(reason)


@contextmanager
def checking_the_cover() -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        raise NotACover(*error.args) from error


def shaped(numbers: Array, *shape: int) -> Array:
    """An untrusted array, once it is known to be finite and to have this shape."""
    fits = numbers.shape == shape or numbers.size == math.prod(shape) == 0
    require(fits, f"an array has shape {numbers.shape} where {shape} is needed")
    require(np.isfinite(numbers), "an array holds an infinite number")
    return numbers.reshape(shape)


def whole(numbers: Array, *shape: int) -> Array:
    """Likewise, for counts and positions."""
    numbers = shaped(numbers, *shape)
    require((numbers % 1 == 0) & (numbers >= 0) & (numbers < 2**31), "a position is out of range")
    return numbers.astype(int)


class Work:
    """Counts what one channel's checks will cost, before each is begun."""

    def __init__(self) -> None:
        self.steps = 0.0

    def plan(self, what: str, *, steps: float, entries: float = 0) -> None:
        self.steps += steps
        if entries > MAX_ENTRIES:
            raise TooLarge(
                f"{what} needs {entries:,.0f} entries at once, past the limit of {MAX_ENTRIES:,}"
            )
        if self.steps > MAX_STEPS:
            raise TooLarge(
                f"{what} brings the work to {self.steps:.2g} steps, past the limit of {MAX_STEPS:g}"
            )
