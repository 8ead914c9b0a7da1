"""The atoms that only a user's function has, and the rules by which atoms may be nested.

Each is a perspective: its last argument y is not negative. Given the other slopes, that of y may
be anything up to minus the conjugate. Outside an atom's domain, only its value's upper end holds.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from privfair_cvx._verify.kernel.atoms import MAXIMUM, Atom, mixture, norm, raised
from privfair_cvx._verify.kernel.checks import Array
from privfair_cvx._verify.kernel.intervals import (
    INFINITE,
    Interval,
    exact,
    exp,
    joined,
    log,
    maximum,
    minimum,
    where,
    x_log_x,
)

# What an argument may be: convex, concave, only affine, or convex and taken by its positive part.
CONVEX, CONCAVE, AFFINE, POSITIVE_PART = 1, -1, 0, 2


class Listed(NamedTuple):
    """A family of atoms, with one for each number that it `allows`.

    Attributes:
        arguments: What its arguments may be. The first entry repeats, unless the atom is binary.
        has_pole: Whether it is infinite where y = 0 and the other argument is not 0.
    """

    arguments: tuple[int, ...]
    allows: Callable[[float], bool]
    atom: Callable[[float], Atom]
    is_binary: bool = True
    has_pole: bool = False


def _inside(value: Interval, *positive: Interval) -> Interval:
    """With no upper bound wherever one of these arguments may be negative."""
    outside = np.any([~(x.low >= 0) for x in positive], axis=0)
    return Interval(value.low, np.where(outside, INFINITE.high, value.high))


def _relative_entropy(_: float, v: Interval) -> Interval:
    x, y = v[0].clip(0), v[1].clip(0)
    return _inside(x_log_x(x) - x * log(y), v[0], v[1])


def _exponential(_: float, v: Interval) -> Interval:
    x, y = v[0], v[1].clip(0)
    return _inside(where((y.low == 0) & (x.high > 0), Interval(0.0, np.inf), y * exp(x / y)), v[1])


def _power(p: float, v: Interval) -> Interval:
    size, y = abs(v[0]), v[1].clip(0)
    return _inside(size * raised(size / y, exact(p) - 1), v[1])


def _geometric_mean(p: float, v: Interval) -> Interval:
    x, y = v[0].clip(0), v[1].clip(0)
    return _inside(-raised(x, exact(p)) * raised(y, 1 - exact(p)), v[0], v[1])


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


def _under_relative_entropy(_: float, g: Array) -> Interval:
    return _with_last(exact(g[:1]), g[1], -exp(exact(g[0]) - 1))


def _under_exponential(_: float, g: Array) -> Interval:
    a = exact(g[0].clip(0))
    return _with_last(a[None], g[1], a - x_log_x(a))


def _under_power(p: float, g: Array) -> Interval:
    conjugate = (exact(p) - 1) * raised(abs(exact(g[0])) / p, p / (exact(p) - 1))
    return _with_last(exact(g[:1]), g[1], -conjugate)


def _under_geometric_mean(p: float, g: Array) -> Interval:
    a = exact(np.minimum(g[0], 0.0))
    conjugate = (1 - exact(p)) * raised(p / abs(a), p / (1 - exact(p)))
    return _with_last(a[None], g[1], -conjugate)


def _under_huber(threshold: float, g: Array) -> Interval:
    a = exact(g[0].clip(-2 * threshold, 2 * threshold))
    return _with_last(a[None], g[1], -(a**2) / 4)


def _under_log_sum_exp(_: float, g: Array) -> Interval:
    """Gibbs' inequality."""
    weights = mixture(g[:-1])
    return _with_last(weights, g[-1], -x_log_x(weights).sum())


def _has_none(number: float) -> bool:
    return number == 0


def _is_above_one(number: float) -> bool:
    return 1 < number < np.inf


def _family(value: Callable[..., Interval], under: Callable[..., Interval]) -> Callable[..., Atom]:
    return lambda number: Atom(partial(value, number), partial(under, number))


ATOMS = {
    "max": Listed((CONVEX,), _has_none, lambda _: MAXIMUM, is_binary=False),
    "norm": Listed((POSITIVE_PART,), _is_above_one, norm, is_binary=False),
    "rel_entr": Listed(
        (AFFINE, CONCAVE),
        _has_none,
        _family(_relative_entropy, _under_relative_entropy),
        has_pole=True,
    ),
    "exp": Listed((CONVEX, AFFINE), _has_none, _family(_exponential, _under_exponential)),
    "power": Listed(
        (POSITIVE_PART, CONCAVE), _is_above_one, _family(_power, _under_power), has_pole=True
    ),
    "geo_mean": Listed(
        (CONCAVE, CONCAVE), lambda p: 0 < p < 1, _family(_geometric_mean, _under_geometric_mean)
    ),
    "huber": Listed(
        (POSITIVE_PART, AFFINE), lambda m: 0 <= m < 1e300, _family(_huber, _under_huber)
    ),
    "log_sum_exp": Listed(
        (CONVEX, AFFINE), _has_none, _family(_log_sum_exp, _under_log_sum_exp), is_binary=False
    ),
}
