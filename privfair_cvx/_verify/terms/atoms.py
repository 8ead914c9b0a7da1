"""The listed atoms of a user's function: a value in intervals, and a plane under each.

Every atom is convex and positively homogeneous, so it lies above g·v for each g in a convex set,
which Fenchel's inequality gives. Arguments v and slopes g are [argument, use, column].
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from privfair_cvx._verify.checks import Array
from privfair_cvx._verify.intervals import (
    INFINITE,
    Interval,
    exact,
    exp,
    joined,
    log,
    maximum,
    minimum,
    where,
)
from privfair_cvx._verify.terms.roles import mixture

# What an argument may be: convex, concave, only affine, or convex and taken by its positive part.
CONVEX, CONCAVE, AFFINE, POSITIVE_PART = 1, -1, 0, 2


@dataclass(frozen=True)
class Atom:
    """Each function takes the atom's number first.

    Attributes:
        arguments: What its arguments may be. The first entry repeats, unless the atom is binary.
        allows: Whether the number is in range.
        value: Its value. Only the upper end need hold where an argument may be outside the domain.
        under: From any slopes, an interval that holds slopes whose plane is under the atom.
    """

    arguments: tuple[int, ...]
    is_binary: bool
    allows: Callable[[float], bool]
    value: Callable[[float, Interval], Interval]
    under: Callable[[float, Array], Interval]


def _raised(x: Interval, exponent: Interval) -> Interval:
    """x^exponent for x ≥ 0 and a positive exponent."""
    return where(x.high == 0, 0.0, exp(exponent * log(x)))


def _norm(v: Interval, order: Interval) -> Interval:
    if len(v) == 1:
        return abs(v[0])
    largest = abs(v).high.max(axis=0)
    return largest * _raised(_raised(abs(v) / largest, order).sum(), 1 / order)


def _x_log_x(x: Interval) -> Interval:
    """For x ≥ 0. It is convex, and falls up to 1/e, where it is above −0.37."""
    at_low, at_high = (exact(end) * log(exact(end)) for end in (x.low, x.high))
    low = np.where(x.high < 0.367, at_high.low, (x * log(x)).low)
    return Interval(low, np.maximum(at_low.high, at_high.high))


def _inside(value: Interval, *positive: Interval) -> Interval:
    """With no upper bound wherever one of these arguments may be negative."""
    outside = np.any([~(x.low >= 0) for x in positive], axis=0)
    return Interval(value.low, np.where(outside, INFINITE.high, value.high))


def _relative_entropy(_: float, v: Interval) -> Interval:
    x, y = v[0].clip(0), v[1].clip(0)
    return _inside(_x_log_x(x) - x * log(y), v[0], v[1])


def _exponential(_: float, v: Interval) -> Interval:
    x, y = v[0], v[1].clip(0)
    return _inside(where((y.low == 0) & (x.high > 0), Interval(0.0, np.inf), y * exp(x / y)), v[1])


def _power(p: float, v: Interval) -> Interval:
    size, y = abs(v[0]), v[1].clip(0)
    return _inside(size * _raised(size / y, exact(p) - 1), v[1])


def _geometric_mean(p: float, v: Interval) -> Interval:
    x, y = v[0].clip(0), v[1].clip(0)
    return _inside(-_raised(x, exact(p)) * _raised(y, 1 - exact(p)), v[0], v[1])


def _huber(threshold: float, v: Interval) -> Interval:
    """The slope t = min(|x|/y, M) is best in max_t (2t|x| − t²y)."""
    size, y = abs(v[0]), v[1].clip(0)
    t = (size / y).clip(0, threshold)
    return _inside(t * (2 * size - t * y), v[1])


def _log_sum_exp(_: float, v: Interval) -> Interval:
    x, y = v[:-1], v[-1].clip(0)
    top = x.high.max(axis=0)
    found = top + y * log(exp(((x - top) / y).clip(-np.inf, 0)).sum())
    return _inside(maximum(found, Interval(x.low.max(axis=0), found.high)), v[-1])


def _with_last(first: Interval, stated: Array, most: Interval) -> Interval:
    """The last argument is not negative, so its slope may be anything up to `most`."""
    return joined([first, minimum(exact(stated), most)[None]])


def _under_norm(p: float, g: Array) -> Interval:
    """Hölder's inequality."""
    return g / maximum(_norm(exact(g), p / (exact(p) - 1)), exact(1.0))


def _under_exponential(_: float, g: Array) -> Interval:
    a = exact(g[0].clip(0))
    return _with_last(a[None], g[1], a - _x_log_x(a))


def _under_power(p: float, g: Array) -> Interval:
    conjugate = (exact(p) - 1) * _raised(abs(exact(g[0])) / p, p / (exact(p) - 1))
    return _with_last(exact(g[:1]), g[1], -conjugate)


def _under_geometric_mean(p: float, g: Array) -> Interval:
    a = exact(np.minimum(g[0], 0.0))
    conjugate = (1 - exact(p)) * _raised(p / abs(a), p / (1 - exact(p)))
    return _with_last(a[None], g[1], -conjugate)


def _under_huber(threshold: float, g: Array) -> Interval:
    a = exact(g[0].clip(-2 * threshold, 2 * threshold))
    return _with_last(a[None], g[1], -(a**2) / 4)


def _under_log_sum_exp(_: float, g: Array) -> Interval:
    """Gibbs' inequality."""
    weights = mixture(g[:-1], 1.0)
    return _with_last(weights, g[-1], -_x_log_x(weights).sum())


def _has_none(number: float) -> bool:
    return number == 0


def _is_above_one(number: float) -> bool:
    return 1 < number < np.inf


ATOMS = {
    "max": Atom((CONVEX,), False, _has_none, lambda _, v: v.max(), lambda _, g: mixture(g, 1.0)),
    "norm": Atom(
        (POSITIVE_PART,), False, _is_above_one, lambda p, v: _norm(v, exact(p)), _under_norm
    ),
    "rel_entr": Atom(
        (AFFINE, CONCAVE),
        True,
        _has_none,
        _relative_entropy,
        lambda _, g: _with_last(exact(g[:1]), g[1], -exp(exact(g[0]) - 1)),
    ),
    "exp": Atom((CONVEX, AFFINE), True, _has_none, _exponential, _under_exponential),
    "power": Atom((POSITIVE_PART, CONCAVE), True, _is_above_one, _power, _under_power),
    "geo_mean": Atom(
        (CONCAVE, CONCAVE), True, lambda p: 0 < p < 1, _geometric_mean, _under_geometric_mean
    ),
    "huber": Atom((POSITIVE_PART, AFFINE), True, lambda m: 0 <= m < 1e300, _huber, _under_huber),
    "log_sum_exp": Atom((CONVEX, AFFINE), False, _has_none, _log_sum_exp, _under_log_sum_exp),
}
