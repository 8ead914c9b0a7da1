"""A user's f as a divergence, from its saved formula or from the caller's function."""

from __future__ import annotations

import json
import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.kernel.checks import Array, Rejected, Unverifiable, require, shaped
from privfair_cvx._verify.kernel.divergences import Divergence, Hints, within_band
from privfair_cvx._verify.kernel.intervals import INFINITE, ULP, Interval, exact, is_rigorous, where
from privfair_cvx._verify.kernel.own_f.asymptotics import NearZero
from privfair_cvx._verify.kernel.own_f.convexity import Convexity, prove_convex
from privfair_cvx._verify.kernel.own_f.formulas import Expansion, count_nodes
from privfair_cvx._verify.kernel.own_f.zeros import Zeros, zeros_of
from privfair_cvx._verify.kernel.source import Outcomes

Function = Callable[[Array], Array]

_AT_ONE = 1e-12  # How far from 0 a user's f may be at 1. We take that much off it.
_AROUND_ONE = 1e-6  # A user's f must be defined this far on each side of 1.
_GIVEN_NOISE = 5e-16  # The error of a NumPy f that the caller gives, relative to 1 + |f|.
# A claimed end of a domain or of a band may be short by rounding. It is widened by the first of
# these shares that lets us prove it.
_WIDENINGS = (0.0, ULP, 16 * ULP, 256 * ULP)
_LEAST_REACH = 2.0**10  # Convexity is proved this far at least, so one proof serves most terms.
_LIMIT_DEPTH = 1e300  # f(0) is enclosed with all the values of f at which −log t is past this.
_TOWARDS_ZERO = np.array([1e-50, 1e-100, 1e-200, 1e-300])  # Where a NumPy f is asked for its limit.
_MOST_BLUR = 1e-9  # A band that cannot be proved to within this share is not the band of f.
_SPILL_COST = 2e-12  # What a bound gives up for ratios that may spill out of their band.


class _Own(Divergence):
    """A user's f, which has no formula for its conjugate."""

    convexity = Convexity.exactly()

    @abstractmethod
    def _raw(self, t: Interval) -> tuple[Interval, Interval]:
        """f as it is written, and a margin that is negative outside its domain."""

    @abstractmethod
    def zeros(self, low: float, high: float) -> Zeros:
        """From a hint of where f is affine, what an information of zero says of the ratios."""

    def _set_zero(self) -> None:
        value, margin = self._raw(exact([1.0, 1 - _AROUND_ONE, 1 + _AROUND_ONE]))
        require(margin.low >= 0, "f is not defined on both sides of 1")
        require(abs(value[0]).high <= _AT_ONE, "f is not 0 at 1")
        self._at_one = value[0]

    def value(self, t: Interval) -> Interval:
        """An interval that lies within rounding of the domain counts as inside it."""
        value, margin = self._raw(t)
        return where(margin.high < 0, INFINITE, value - self._at_one)

    def _surely(self, t: Interval) -> Interval:
        value, margin = self._raw(t)
        value = value - self._at_one
        return Interval(value.low, np.where(margin.low >= 0, value.high, np.inf))

    def above_chords(self, values: Any, t: Array) -> Array:
        near = self.convexity
        if not near.allowance:
            return values
        return (exact(values) + near.slope * exact(np.maximum(t, 1.0)) + 2 * near.constant).high

    def blur(self) -> float | None:
        low, high, spill = self.zeros(1.0, 1.0)
        blur = min(1 - low, high - 1) + spill
        return blur if blur <= _MOST_BLUR else None

    def cone(self, outcomes: Outcomes, hints: Hints) -> Callable[[Array], Interval]:
        band, largest = hints.band or (1.0, 1.0), float((1 / outcomes.share).high.max())
        require(band == (1, 1) or band[0] < 1 < band[1], "the proof's band does not hold 1")
        low, high, spill = self.zeros(band[0], band[1] if band[1] < largest else np.inf)
        high, blur = min(high, largest), min(1 - low, high - 1)
        if band == (1, 1):
            reason = "f may be flat around 1, so zero need not mean independence"
            require(blur <= _MOST_BLUR, reason)
        else:
            is_held = low >= band[0] * (1 - _MOST_BLUR) and high <= band[1] * (1 + _MOST_BLUR)
            require(is_held, "f may be flat beyond the proof's band")
        # A spill is a mean over all the codes, so it needs one limit on all their multipliers.
        most, cost = (_SPILL_COST / spill / 3, _SPILL_COST) if spill else (np.inf, 0.0)

        def minorant(multipliers: Array) -> Interval:
            sigma = multipliers.clip(-most, most)
            if band != (1, 1):
                return within_band(outcomes, low, high, sigma) - cost
            # The ratios average 1, so within the blur Σ p(k|c)·|x − 1| is at most twice it.
            surplus = outcomes.mean(sigma) + 2 * blur * exact(np.abs(sigma).max(axis=0))
            return sigma - (surplus + cost)

        return minorant

    def ceiling(self, t: Array) -> Array:
        return self.above_chords(self._surely(exact(t)).high, t)

    def _is_outside(self, t: float) -> bool:
        return bool(self._raw(exact([t]))[1].high[0] < 0)

    def _end(self, claimed: float, holds: Callable[[float], bool], reason: str) -> float:
        """The claimed end of an interval around 1, moved outwards until it is proved."""
        if claimed == 0 or claimed >= self.convexity.reach:
            return min(claimed, self.convexity.reach)
        for share in _WIDENINGS:
            if holds(end := claimed * (1 + np.sign(claimed - 1) * share)):
                return float(end)
        raise Rejected(reason)

    def conjugate(self, hints: Hints) -> Callable[[Array], Array]:
        """Each line under f bounds f* at its slope. Between slopes f* is convex, and beyond them
        its own slope is a ratio that f allows, and that the source can reach."""
        points = hints.tangent_points
        if points is None or not len(points):
            raise Rejected("a user's f has no tangent points")
        low, high = hints.domain or (0.0, np.inf)
        require(low < 1 < high, "f's domain does not hold 1")
        reason = "f may be finite beyond the proof's domain"
        low, high = (self._end(end, self._is_outside, reason) for end in (low, high))
        slopes, offsets = self._lines(*shaped(points, len(points), 2).T)

        def conjugate(x: Array) -> Array:
            inside = np.clip(x, slopes[0], slopes[-1])
            right = np.searchsorted(slopes, inside).clip(max=len(slopes) - 1)
            left = (right - 1).clip(0)
            a, b = exact(slopes[left]), exact(slopes[right])
            # Two weights, since "left + slope × distance" can cancel.
            mixed = ((b - inside) * offsets[left] + (inside - a) * offsets[right]) / (b - a)
            beyond = np.where(x > inside, high, low) * (exact(x) - inside)
            return (where(left == right, offsets[left], mixed) + beyond).high

        return conjugate

    def _lines(self, left: Array, right: Array) -> tuple[Array, Array]:
        """Rising slopes s, each that of a chord or just under, and bounds on f*(s).

        The chords are those of the convex g that is within the allowance of f.
        """
        require((left > 0) & (left < right), "tangent points are out of order")
        near, is_usable = self.convexity, right <= self.convexity.reach
        for start, end in near.gaps.T:
            is_usable &= (right < start) | (left > end)
        require(is_usable.any(), "no tangent points are where f is known to be convex")
        left, right = left[is_usable], right[is_usable]
        points = exact(left), (exact(left) + right) / 2, exact(right)
        values = [self._surely(t) for t in points]
        chords = (values[2] - values[0]) / (exact(right) - left)
        if near.allowance:
            chords += Interval(-2 * near.slope / np.minimum(left, 1.0), near.slope)
            values = [y + Interval(-near.constant, self.above_chords(0.0, right)) for y in values]
        (at_left, at_middle, at_right), slopes = values, chords.low
        first, middle, last = (slopes * t - y for t, y in zip(points, values, strict=True))
        # A chord is under f outside its ends, and inside is over f by at most twice that gap.
        secant_gap = (at_left + at_right) / 2 - at_middle
        require(
            secant_gap.high > -1e-11 * (1 + abs(at_middle).high),
            "the f that was given is not convex",
        )
        anywhere = first + 2 * secant_gap.clip(0) + (chords - slopes) * left
        # If the concave s·t − f(t) is highest in the middle, its peak is between the ends.
        ends = exact(np.minimum(first.low, last.low))
        peaked = middle.low >= np.maximum(first.high, last.high)
        offsets = np.minimum(anywhere.high, np.where(peaked, (2 * middle - ends).high, np.inf))
        offsets = (exact(offsets) + near.allowance).high
        require(np.isfinite([slopes, offsets]), "f is not finite at a tangent point")
        order = np.lexsort((offsets, slopes))
        slopes, first_of_each = np.unique(slopes[order], return_index=True)
        return slopes, offsets[order][first_of_each]


@lru_cache(maxsize=16)
def _convexity(formula: str, reach: float, rigorous: bool) -> Convexity:
    """A frontier's points, and a result's blocks, all ask about the same f."""
    return prove_convex(json.loads(formula), reach)


class _Saved(_Own):
    def __init__(self, record: saved.Divergence, largest: float) -> None:
        super().__init__(record)
        self.steps = 4 * count_nodes(record.formula)
        self._set_zero()
        require(largest < 2.0**1000, "a ratio can be too large for a double")
        # A proof's last tangent points lie a little past the largest ratio.
        reach = max(2.0 ** math.ceil(math.log2(8 * largest)), _LEAST_REACH)
        self.convexity = _convexity(json.dumps(record.formula), reach, is_rigorous())
        self.allowance = self.convexity.allowance

    @cached_property
    def _at_zero(self) -> Expansion:
        return Expansion(self.record.formula, NearZero.t(_LIMIT_DEPTH))

    def _raw(self, t: Interval) -> tuple[Interval, Interval]:
        found, is_zero = Expansion(self.record.formula, t), t.high == 0
        if not np.any(is_zero):
            return found[0], found.margin
        limit, margin = self._at_zero.series[0].limit, self._at_zero.margin
        return where(is_zero, limit, found[0]), where(is_zero, margin, found.margin)

    def is_infinite(self, t: Interval) -> Array:
        grows = self._at_zero.series[0].tends_to_infinity
        return (self._raw(t)[1].high < 0) | ((t.high == 0) & grows)

    def zeros(self, low: float, high: float) -> Zeros:
        return zeros_of(self.record.formula, self.convexity, low, high)


class _Given(_Own):
    """The caller's NumPy function, which is trusted to be convex and accurate."""

    def __init__(self, record: saved.Divergence, f: Function) -> None:
        super().__init__(record)
        self._f = f
        self._set_zero()
        self._at_one = exact(self._at_one.middle)

    def _raw(self, t: Interval) -> tuple[Interval, Interval]:
        ends = [self._f(np.where(end > 0, end, 1.0)) for end in (t.low, t.high)]
        low, high = np.fmin(*ends), np.fmax(*ends)
        if np.any(t.low == 0):
            least, most = self._limit_at_zero()
            low = np.where(t.high == 0, least, np.where(t.low == 0, np.fmin(least, ends[1]), low))
            high = np.where(t.high == 0, most, np.where(t.low == 0, np.fmax(most, ends[1]), high))
        noise = _GIVEN_NOISE * (1 + np.abs(low))
        return Interval(low - noise, high + noise), exact(np.where(np.isfinite(low), 1.0, -1.0))

    def is_infinite(self, t: Interval) -> Array:
        """Above 0, an infinite double may be an overflow."""
        return (t.high == 0) & (self._f(np.zeros(1))[0] == np.inf)

    def _limit_at_zero(self) -> tuple[float, float]:
        """It has no upper bound, unless the values have settled at the smallest doubles."""
        values = self._f(_TOWARDS_ZERO)
        near, nearer = np.append([np.nan] * 2, values[~np.isnan(values)])[-2:]
        return nearer, nearer if nearer - near <= _AT_ONE * (1 + abs(near)) else np.inf

    def _bends(self, low: float, high: float) -> bool:
        """Values alone cannot show a bend any more closely than `_AROUND_ONE`."""
        t = exact(np.linspace(low * (1 - _AROUND_ONE), high * (1 + _AROUND_ONE), 3))
        y = self.value(t)
        return bool(((y[2] - y[1]) * (t[1] - t[0]) - (y[1] - y[0]) * (t[2] - t[1])).low > 0)

    def zeros(self, low: float, high: float) -> Zeros:
        if low == high:
            return Zeros(1.0, 1.0) if self._bends(1.0, 1.0) else Zeros(0.0, np.inf)

        def holds(end: float) -> bool:
            return self._is_outside(end) or self._bends(end, end) or self._bends(*sorted([1, end]))

        reason = "f may be flat beyond the proof's band"
        return Zeros(self._end(low, holds, reason), self._end(high, holds, reason))


def own_divergence(record: saved.Divergence, own_f: Function | None, largest: float) -> Divergence:
    """`largest` is the largest ratio at which f must be convex."""
    if record.formula is not None:
        return _Saved(record, largest)
    if own_f is None:
        raise Unverifiable(
            "the problem uses a user's own f, which the file does not hold. Pass it as a NumPy "
            "function, as in verify(path, f=lambda t: (t - 1) ** 2)"
        )
    if is_rigorous():
        raise Unverifiable("ball arithmetic needs f as a formula, and the file does not hold one")
    return _Given(record, own_f)
