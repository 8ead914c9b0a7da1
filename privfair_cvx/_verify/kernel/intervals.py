"""The verifier's one number type: arrays of intervals that hold the exact values.

IEEE 754 rounds +, −, × and ÷ correctly, so a step outwards covers their error. Elementary functions
come from NumPy with an allowance, or, within `in_balls()`, from Arb's ball arithmetic with none.
A value that overflows or is infinite is [the largest double, ∞], and NaN means unknown.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np

from privfair_cvx._base.errors import PrivFairError
from privfair_cvx._verify.kernel.checks import Array

ULP = 2.0**-52
LARGEST = float(np.finfo(float).max)
_SUBNORMAL = 2.0**-1020  # Below this a double's error is no longer relative.
_NUMPY_ULPS = 4  # The allowance for NumPy's elementary functions, whose tests hold them to this.
_BLOCK = 64  # Longer sums of products are halved, so that their error grows with the logarithm.
_BALL_BITS = 96

_flint: ContextVar[Any] = ContextVar("flint", default=None)
_precision_lock = threading.Lock()  # All threads share Arb's one precision.


@contextmanager
def in_balls() -> Iterator[None]:
    try:
        import flint
    except ImportError as error:
        raise PrivFairError(
            "A rigorous check needs python-flint. Run `pip install python-flint`, or install "
            "privfair_cvx with its [rigorous] extra."
        ) from error
    token = _flint.set(flint)
    try:
        yield
    finally:
        _flint.reset(token)


def is_rigorous() -> bool:
    return _flint.get() is not None


def _outwards(low: Array, high: Array, ulps: int = 1) -> Interval:
    more, less = 1 + ulps * ULP, 1 - ulps * ULP
    low, high = np.minimum(low, LARGEST), np.maximum(high, -LARGEST)
    return Interval(np.minimum(low * more, low * less), np.maximum(high * more, high * less))


def sum_above(a: Any, b: Any) -> Array:
    """Numbers that a + b does not exceed, for where only upper bounds are wanted."""
    total = np.maximum(a + b, -LARGEST)
    return total + np.abs(total) * ULP


class Interval:
    """Arithmetic broadcasts as NumPy's does. Floats count as exact, and a divisor is at least 0."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None  # So that an array on the left leaves the operation to us.

    def __init__(self, low: Any, high: Any) -> None:
        self.low, self.high = low, high

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.low)

    @property
    def middle(self) -> Array:
        return self.low / 2 + self.high / 2

    @property
    def _ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.low is self.high else (self.low, self.high)

    def __len__(self) -> int:
        return len(self.low)

    def map(self, function: Callable[[Array], Array]) -> Interval:
        """Apply a function that never rounds and never falls: indexing, say, or a maximum."""
        ends = [function(end) for end in self._ends]
        return Interval(ends[0], ends[-1])

    def __getitem__(self, index: Any) -> Interval:
        return self.map(lambda end: end[index])

    @property
    def T(self) -> Interval:
        return self.map(np.transpose)

    def max(self, axis: int | None = 0) -> Interval:
        return self.map(lambda end: end.max(axis=axis))

    def clip(self, least: float, most: float = np.inf) -> Interval:
        return self.map(lambda end: np.clip(end, least, most))

    def sum(self, axis: int | None = 0) -> Interval:
        rest = self.map(np.ravel if axis is None else lambda end: np.moveaxis(end, axis, 0))
        while len(rest) > 1:
            half = len(rest) // 2
            pairs = rest[:half] + rest[half : 2 * half]
            rest = joined([pairs, rest[-1:]]) if len(rest) % 2 else pairs
        return rest[0] if len(rest) else exact(np.zeros(rest.shape[1:]))

    def __neg__(self) -> Interval:
        ends = [-end for end in self._ends]
        return Interval(ends[-1], ends[0])

    def __abs__(self) -> Interval:
        return maximum(self, -self).clip(0)

    def __add__(self, other: Any) -> Interval:
        other = exact(other)
        return _outwards(self.low + other.low, self.high + other.high)

    def __sub__(self, other: Any) -> Interval:
        other = exact(other)
        return _outwards(self.low - other.high, self.high - other.low)

    def __rsub__(self, other: Any) -> Interval:
        return exact(other) - self

    def __mul__(self, other: Any) -> Interval:
        return _corners(np.multiply, self, exact(other))

    def __truediv__(self, other: Any) -> Interval:
        return _corners(np.divide, self, exact(other).map(lambda end: np.maximum(end, 0.0) + 0.0))

    def __rtruediv__(self, other: Any) -> Interval:
        return exact(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, other: Any) -> Interval:
        return _product(self, exact(other))

    def __rmatmul__(self, other: Any) -> Interval:
        return _product(exact(other), self)

    def __pow__(self, exponent: float) -> Interval:
        """Of the part that is not negative, but for a square."""
        if exponent == 2:
            return abs(self) * abs(self)
        base = self.map(lambda end: np.maximum(end, 0.0) + 0.0)
        rising = base if exponent > 0 else Interval(base.high, base.low)
        return _monotone(lambda x: x**exponent, lambda x: x**exponent, rising).clip(0)

    def raised(self, exponent: Fraction) -> Interval:
        """Of the part that is not negative, to a power that need not be a double."""
        if exponent in (-1, 0, 1):
            return 1 / self if exponent < 0 else self.clip(0) if exponent else exact(1.0)
        ends = exact(exponent)
        return reduce(hull, (self.clip(0) ** end for end in {float(ends.low), float(ends.high)}))


def exact(value: Any) -> Interval:
    if isinstance(value, Interval):
        return value
    if isinstance(value, Fraction):
        low, high = -rounded_up(-value), rounded_up(value)
        return Interval(np.float64(low), np.float64(high))
    point = np.asarray(value, dtype=float)
    return Interval(point, point)


def rounded_up(value: Fraction) -> float:
    nearest = float(value)
    return nearest if nearest >= value else float(np.nextafter(nearest, np.inf))


def joined(parts: list[Interval]) -> Interval:
    return Interval(np.concatenate([p.low for p in parts]), np.concatenate([p.high for p in parts]))


def maximum(a: Interval, b: Interval) -> Interval:
    return Interval(np.maximum(a.low, b.low), np.maximum(a.high, b.high))


def minimum(a: Interval, b: Interval) -> Interval:
    return Interval(np.minimum(a.low, b.low), np.minimum(a.high, b.high))


def hull(a: Interval, b: Interval) -> Interval:
    return Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high))


def where(condition: Array, a: Any, b: Any) -> Interval:
    a, b = exact(a), exact(b)
    return Interval(np.where(condition, a.low, b.low), np.where(condition, a.high, b.high))


INFINITE = Interval(np.float64(LARGEST), np.float64(np.inf))


def _corners(operation: np.ufunc, a: Interval, b: Interval) -> Interval:
    pairs = [(x, y) for x in a._ends for y in b._ends]
    lows = highs = [operation(x, y) for x, y in pairs]
    if not all(np.abs(corner).min(initial=1.0) > _SUBNORMAL for corner in lows):
        lows, highs = map(list, zip(*(_near_zero(operation, *pair) for pair in pairs), strict=True))
    low, high = lows[0], highs[0]
    for below, above in zip(lows[1:], highs[1:], strict=True):
        low, high = np.minimum(low, below), np.maximum(high, above)
    return _outwards(low, high)


def _near_zero(operation: np.ufunc, x: Array, y: Array) -> tuple[Array, Array]:
    """Zero times anything is zero, and a result that underflows keeps its sign."""
    is_zero = (x == 0) | (y == (0 if operation is np.multiply else np.inf))
    value = np.where(is_zero, 0.0, operation(x, y))
    underflows = (np.abs(value) <= _SUBNORMAL) & ~is_zero
    if not underflows.any():
        return value, value
    sign = np.sign(x) * np.sign(y)
    near, far = np.nextafter(value, 0), np.nextafter(value, np.copysign(1.0, sign))
    low, high = np.minimum(near, far), np.maximum(near, far)
    return np.where(underflows, low, value), np.where(underflows, high, value)


def _product(a: Interval, b: Interval) -> Interval:
    if len(a.shape) == 1:
        return _product(a[None], b)[0]
    if (n := len(b)) > _BLOCK:
        return _product(a[:, : n // 2], b[: n // 2]) + _product(a[:, n // 2 :], b[n // 2 :])
    (a_middle, a_radius), (b_middle, b_radius) = _as_balls(a), _as_balls(b)
    # A rigorous check multiplies and adds plainly, and so need not trust a BLAS library.
    times = partial(np.einsum, "ij,jk->ik") if is_rigorous() else np.matmul
    # In any order, a sum of n products is off by at most about n·ULP/2 of their sizes.
    a_size, b_size = np.abs(a_middle), np.abs(b_middle)
    rounding = np.maximum((n + 1) * ULP / 2 * b_size, np.minimum(b_size, _SUBNORMAL))
    radius = times(a_size, b_radius + rounding) + times(a_radius, b_size + b_radius)
    if not radius.min(initial=1.0) > _SUBNORMAL:  # A product of two nonzeros may have underflowed.
        n_nonzero = times(np.sign(a_size + a_radius), np.sign(b_size + b_radius))
        radius += n_nonzero * _SUBNORMAL
    middle, radius = times(a_middle, b_middle), radius * (1 + _BLOCK * 4 * ULP)
    return _outwards(middle - radius, middle + radius)


def _as_balls(x: Interval) -> tuple[Array, Array]:
    if x.low is x.high:
        return x.low, np.zeros_like(x.low)
    middle = x.middle
    return middle, np.maximum(x.high - middle, middle - x.low) * (1 + ULP)


def _by_arb(function: Callable[[Any], Any], points: Array) -> Interval:
    """Only a ball that is exactly zero stays a point."""
    flint = _flint.get()
    with _precision_lock, flint.ctx.workprec(_BALL_BITS):
        balls = [function(flint.arb(point)) for point in points.tolist()]
        low = np.array([float(ball.lower()) for ball in balls])
        high = np.array([float(ball.upper()) for ball in balls])
    low, high = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
    for k in np.flatnonzero(np.maximum(-low, high) < _SUBNORMAL):
        if balls[k].is_zero():
            low[k] = high[k] = 0.0
    return Interval(low, high)


def _monotone(
    of_floats: Callable[[Array], Array],
    of_ball: Callable[[Any], Any],
    x: Interval,
    edge: float = 0.0,
) -> Interval:
    """A function that is least at `x.low` and greatest at `x.high`, and exact at ±∞ and `edge`."""
    ends = []
    for end in map(np.asarray, x._ends):
        value, regular = np.array(of_floats(end)), np.isfinite(end) & (end != edge)
        found = _outwards(value, value, _NUMPY_ULPS)
        underflow = _SUBNORMAL * (regular & (end != 1))
        low, high = np.array(found.low - underflow), np.array(found.high + underflow)
        if is_rigorous():
            points, places = np.unique(end[regular], return_inverse=True)
            found = _by_arb(of_ball, points)
            low[regular], high[regular] = found.low[places], found.high[places]
        ends.append(Interval(low, high))
    return Interval(ends[0].low, ends[-1].high)


def exp(x: Interval) -> Interval:
    return _monotone(np.exp, lambda ball: ball.exp(), x).clip(0)


def expm1(x: Interval) -> Interval:
    return _monotone(np.expm1, lambda ball: ball.expm1(), x)


def log(x: Interval) -> Interval:
    """Of the part that is not negative."""
    return _monotone(np.log, lambda ball: ball.log(), x.clip(0))


def log1p(x: Interval) -> Interval:
    return _monotone(np.log1p, lambda ball: ball.log1p(), x.clip(-1), edge=-1.0)


def x_log_x(x: Interval) -> Interval:
    """For x ≥ 0. It is convex, and falls up to 1/e, which is above 0.367."""
    at_low, at_high = (exact(end) * log(exact(end)) for end in (x.low, x.high))
    low = np.where(x.high < 0.367, at_high.low, (x * log(x)).low)
    return Interval(low, np.maximum(at_low.high, at_high.high))
