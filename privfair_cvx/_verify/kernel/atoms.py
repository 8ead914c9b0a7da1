"""The two halves of a normal form, atom(M r): the atoms, and the matrices M that act on rates.

An atom is convex and positively homogeneous, so it lies above g·v for every g in a convex set, its
dual set. Arguments v and slopes g are [argument, use, column].
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from privfair_cvx._verify.kernel.checks import Array
from privfair_cvx._verify.kernel.intervals import Interval, exact, exp, log, maximum, where
from privfair_cvx._verify.kernel.source import Outcomes


class Atom(NamedTuple):
    """`under` takes any slopes at all to an interval that holds a member of the dual set."""

    value: Callable[[Interval], Interval]
    under: Callable[[Array], Interval]


def mixture(numbers: Array) -> Interval:
    """The numbers, clipped at zero and scaled to sum to 1."""
    clipped = numbers.clip(0)
    weights = exact(clipped + ~clipped.any(axis=0))
    return weights / weights.sum()


def raised(x: Interval, exponent: Interval) -> Interval:
    """x^exponent for x ≥ 0 and a positive exponent."""
    return where(x.high == 0, 0.0, exp(exponent * log(x)))


# The largest argument is at least any mixture of the arguments.
MAXIMUM = Atom(Interval.max, mixture)


def hinge(low: Any, high: Any) -> Atom:
    """max(low·v, high·v) of one argument, for low ≤ 0 ≤ high. Its dual set is [low, high]."""
    return Atom(
        lambda v: maximum(low * v[0], high * v[0]).clip(0), lambda g: exact(g.clip(low, high))
    )


def norm(order: float) -> Atom:
    """For an order above 1. By Hölder's inequality, its dual set is the dual norm's unit ball."""

    def length(v: Interval, order: Interval) -> Interval:
        if len(v) == 1:
            return abs(v[0])
        largest = abs(v).high.max(axis=0)  # Dividing by this keeps the powers in range.
        return largest * raised(raised(abs(v) / largest, order).sum(), 1 / order)

    dual_order = order / (exact(order) - 1)
    return Atom(
        lambda v: length(v, exact(order)),
        lambda g: g / maximum(length(exact(g), dual_order), exact(1.0)),
    )


class Matrix(NamedTuple):
    """A linear map from rates [k, column] to arguments of this `shape`, and its transpose."""

    shape: tuple[int, int]
    times: Callable[[Interval], Interval]
    transposed_times: Callable[[Interval], Interval]


def dense(entries: Interval) -> Matrix:
    """From its entries [argument, use, k]."""
    arity, uses, size = entries.shape
    rows = entries.map(lambda end: end.reshape(arity * uses, size))
    return Matrix(
        (arity, uses),
        lambda r: (rows @ r).map(lambda end: end.reshape(arity, uses, r.shape[1])),
        lambda g: rows.T @ g.map(lambda end: end.reshape(arity * uses, g.shape[2])),
    )


def differences(size: int, first: Array, second: Array, factor: Any = 1.0) -> Matrix:
    """One argument for each pair: factor × r[first] − r[second]."""
    k = np.arange(size)
    return dense(where(k == first[:, None], factor, -1.0 * (k == second[:, None]))[None])


def diagonal(outcomes: Outcomes, on_rate: Interval, on_mean: Interval | None = None) -> Matrix:
    """An argument for each outcome k: on_rate[k, use] × r[k] + on_mean[use] × Σ_k p(k) r[k]."""
    on_rate, prior = on_rate[..., None], outcomes.prior

    def times(r: Interval) -> Interval:
        own = on_rate * r[:, None]
        return own if on_mean is None else own + on_mean[:, None] * (prior * r).sum()

    def transposed_times(g: Interval) -> Interval:
        own = (on_rate * g).sum(1)
        return own if on_mean is None else own + prior * (on_mean[:, None] * g.sum()).sum()

    return Matrix((len(outcomes), on_rate.shape[1]), times, transposed_times)
