"""Interval arithmetic for t so near zero that a formula's parts may be 0 × ∞ or ∞ − ∞."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from privfair_cvx._verify.kernel.intervals import INFINITE, Interval, exact, exp, log

_ZERO = Fraction(0)
_EXPONENT_RANGE = 700.0  # The exponential of a number within this is an ordinary double.
_LOG_OVER_ROOT = Interval(np.float64(0.0), np.float64(1.0))  # 0 ≤ log L ≤ √L for every L ≥ 1.


@dataclass(frozen=True)
class NearZero:
    """A function that lies in `factor` × t^`power` × L^`log_power`, where L = −log t, for every
    t > 0 with L ≥ `depth`. The depth is at least 1."""

    factor: Interval
    depth: float
    power: Fraction = _ZERO
    log_power: Fraction = _ZERO

    __array_ufunc__ = None  # So that a NumPy number on the left leaves the operation to us.

    @classmethod
    def t(cls, depth: float) -> NearZero:
        return cls(exact(1.0), depth, Fraction(1))

    def lift(self, value: Any) -> NearZero:
        """A number, or an interval, as a function of the same t."""
        return value if isinstance(value, NearZero) else NearZero(exact(value), self.depth)

    @property
    def span(self) -> Interval:
        """All of its values."""
        a, b, depth = self.power, self.log_power, Fraction(self.depth)
        if a == b == 0:
            return self.factor
        at_depth = exact(b) * log(exact(self.depth)) - exact(a) * self.depth
        ends = exp(at_depth.clip(-_EXPONENT_RANGE, _EXPONENT_RANGE))
        # The logarithm of t^a L^b is b log L − a L, whose slope in L has the sign of b − a L.
        falls = a >= 0 and a * depth >= b and at_depth.high < _EXPONENT_RANGE
        rises = a <= 0 and a * depth <= b and at_depth.low > -_EXPONENT_RANGE
        low, high = ends.low if rises else 0.0, ends.high if falls else np.inf
        return self.factor * Interval(np.float64(low), np.float64(high))

    @property
    def tends_to_infinity(self) -> bool:
        grows = self.power < 0 or (self.power == 0 and self.log_power > 0)
        return grows and bool(self.factor.low > 0)

    @property
    def limit(self) -> Interval:
        """What it tends to at zero."""
        return INFINITE if self.tends_to_infinity else self.span

    def __add__(self, other: Any) -> NearZero:
        parts = [x for x in (self, self.lift(other)) if x.factor.low or x.factor.high]
        if len(parts) < 2:
            return parts[0] if parts else self
        large, small = sorted(parts, key=lambda x: (x.power, -x.log_power))
        relative = replace(
            small, power=small.power - large.power, log_power=small.log_power - large.log_power
        )
        return replace(large, factor=large.factor + relative.span)

    def __mul__(self, other: Any) -> NearZero:
        other = self.lift(other)
        powers = self.power + other.power, self.log_power + other.log_power
        return NearZero(self.factor * other.factor, self.depth, *powers)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> NearZero:
        return replace(self, factor=-self.factor)

    def __sub__(self, other: Any) -> NearZero:
        return self + -self.lift(other)

    def __abs__(self) -> NearZero:
        return replace(self, factor=abs(self.factor))

    def clip(self, least: float) -> NearZero:
        assert least == 0
        return replace(self, factor=self.factor.clip(0))

    def raised(self, exponent: Fraction) -> NearZero:
        powers = self.power * exponent, self.log_power * exponent
        return NearZero(self.factor.raised(exponent), self.depth, *powers)

    def log(self) -> NearZero:
        of_power = NearZero(exact(-self.power), self.depth, _ZERO, Fraction(1))
        of_log = NearZero(exact(self.log_power) * _LOG_OVER_ROOT, self.depth, _ZERO, Fraction(1, 2))
        return of_power + of_log + log(self.factor)

    def exp(self) -> NearZero:
        return self.lift(exp(self.span))
