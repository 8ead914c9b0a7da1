"""The saved source, normalised exactly, and the variables that terms look at."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.kernel.checks import STEPS_PER_CALL, Array, Work, require, shaped
from privfair_cvx._verify.kernel.intervals import Interval, exact, log, where

_SUM_TOLERANCE = 1e-12  # A saved source was normalised once already.


class Variable(NamedTuple):
    """Some axes, within each context. `kept` has the one value kept of a given axis, or None."""

    axes: list[str]
    kept: dict[str, Any]


class Source:
    """`p` is the distribution of the data, over its `possible` symbols."""

    def __init__(
        self, joint: Array, axes: list[saved.Axis], work: Work, sees: list[str] | None = None
    ) -> None:
        shaped(joint, *(len(axis.values) for axis in axes))
        require(joint >= 0, "it is not a table of probabilities")
        has_counts = bool(1 < joint.sum() < 2**53 and (joint % 1 == 0).all())
        is_whole = has_counts or abs(joint.sum() - 1) <= _SUM_TOLERANCE
        require(is_whole, f"it sums to {joint.sum():.15g}")
        self.values = {axis.name: saved.axis_values(axis.values) for axis in axes}
        self.axes, self.work, self.joint = list(self.values), work, joint
        self.sees = sees or self.axes[-1:]
        known = len(set(self.sees)) == len(self.sees) and set(self.sees) <= set(self.axes)
        require(known, f"the device sees {self.sees}, which are not distinct axes")
        self._unseen = [axis for axis in self.axes if axis not in self.sees]
        joint = joint.transpose([self.axes.index(axis) for axis in (*self._unseen, *self.sees)])
        joint = joint.reshape(*joint.shape[: len(self._unseen)], -1)
        self.possible: Array = np.asarray(joint.reshape(-1, joint.shape[-1]).any(axis=0))
        self._masses = joint[..., self.possible]
        masses = self._table([])
        self.p = masses / masses.sum()

    def entropy(self, axes: Collection[str]) -> Interval:
        """The joint entropy of some axes."""
        if not axes:
            return exact(0.0)
        self.work.plan("an entropy", steps=50 * self.joint.size + 100 * STEPS_PER_CALL)
        kept = [place for place, axis in enumerate(self.axes) if axis in axes]
        masses = _summed_onto(self.joint, kept).map(np.ravel)
        masses = masses[masses.high > 0]
        p = masses / masses.sum()
        return -(p * log(p)).sum()

    def outcomes(self, of: Any, given: Any = None) -> Outcomes:
        """The variable `of` within each value of `given`, both as a term's record holds them."""
        kept = given.values if isinstance(given, saved.Kept) else dict.fromkeys(names_in(given))
        require(of != [], "a term is of no variable")
        variable = Variable(names_in(of) or self.sees, kept)
        n_symbols, axes = len(self.p), [*kept, *variable.axes]
        distinct = len(set(axes)) == len(axes) and len(kept) >= len(names_in(given, strict=False))
        require(distinct and set(axes) <= set(self.axes), f"{axes} are not distinct axes")
        if axes == self.sees and not kept:
            return Outcomes(self, None, np.zeros(n_symbols, int), self.possible, variable)

        size = math.prod(len(self.values[axis]) for axis in axes) * n_symbols
        steps = 20 * (size + self._masses.size) + 100 * STEPS_PER_CALL
        grows = not set(axes).isdisjoint(self.sees)
        self.work.plan(f"the table of {axes}", steps=steps, entries=size * grows)
        table = self._table(axes)
        for place, (axis, value) in enumerate(kept.items()):
            if value is not None:
                require(value in self.values[axis], f"{value!r} is not a value of {axis}")
                table = table[(slice(None),) * place + ([self.values[axis].index(value)],)]
        n_contexts = math.prod(table.shape[: len(kept)])
        table = table.map(lambda end: end.reshape(n_contexts, -1, n_symbols))
        possible = table.high.any(axis=2)
        require(possible.any(), "a term's condition has probability zero")
        context = np.unique(np.nonzero(possible)[0], return_inverse=True)[1]
        table = table[possible]
        return Outcomes(self, table / table.sum(None), context, possible.ravel(), variable)

    def _table(self, axes: list[str]) -> Interval:
        """The masses by these axes and then by the symbol, which may show some of them."""
        places = [self._unseen.index(axis) for axis in axes if axis in self._unseen]
        table = _summed_onto(self._masses, [*places, len(self._unseen)])
        shape = [len(self.values[axis]) for axis in self.sees]
        shown = np.unravel_index(np.flatnonzero(self.possible), shape)
        for place, axis in enumerate(axes):
            if axis in self.sees:
                k = self.sees.index(axis)
                same = np.arange(shape[k])[:, None] == shown[k]
                ends = (
                    np.moveaxis(e[..., None, :] * same, -2, place) for e in (table.low, table.high)
                )
                table = Interval(*ends)
        return table


def _summed_onto(masses: Array, places: list[int]) -> Interval:
    """The sum over every other axis, with these axes in this order."""
    masses = np.moveaxis(masses, places, range(-len(places), 0))
    return exact(masses.reshape(-1, *masses.shape[-len(places) :])).sum()


def names_in(axes: Any, *, strict: bool = True) -> list[str]:
    if axes is None or isinstance(axes, str | list):
        return [axes] if isinstance(axes, str) else axes or []
    require(not strict, f"{axes!r:.40} names no axes")
    return []


class Outcomes:
    """The possible pairs k of a context c and a value, in row-major order. Arrays are [k, column].

    Attributes:
        table: p(k, y), or None for the data itself.
        prior, share: p(k) and p(k|c), as columns.
        possible: Which of all the pairs these are.
    """

    def __init__(
        self,
        source: Source,
        table: Interval | None,
        context: Array,
        possible: Array,
        variable: Variable,
    ) -> None:
        self.p, self.table, self.context = source.p, table, context
        self.possible, self.variable, self.is_data = possible, variable, table is None
        self.sizes = np.bincount(context)
        # Each context's outcomes as a column, padded with its first.
        places = np.arange(self.sizes.max())[:, None]
        self._is_member = places < self.sizes
        self._members = np.cumsum(self.sizes) - self.sizes + places * self._is_member
        self.prior = (self.p if table is None else table.sum(1))[:, None]
        self.share = self.prior / self.total(self.prior)

    def __len__(self) -> int:
        return len(self.context)

    def height(self, width: int = 0) -> int:
        """The most rows of any array behind a column, for a term with this many multipliers."""
        return max(width, self._members.size)

    def steps(self, width: int, steps_each: float) -> float:
        """The work on one column, likewise."""
        has_products = not self.is_data or width != len(self)
        products = max(width, len(self)) * len(self.p) / 10 if has_products else 0
        return steps_each * self.height(width) + 4 * len(self.p) + products

    @cached_property
    def given_k(self) -> Interval:
        """p(y|k), which are the rates of the channel that copies the data."""
        return exact(np.eye(len(self))) if self.table is None else self.table / self.prior

    @cached_property
    def _given_y(self) -> Interval:
        assert self.table is not None
        return (self.table / self.p).T

    def total(self, values: Interval) -> Interval:
        """The sum over each outcome's context, in a shape that broadcasts against `values`."""
        if len(self.sizes) == 1:
            return values.sum()[None]
        return where(self._is_member[..., None], values[self._members], 0.0).sum()[self.context]

    def mean(self, values: Any) -> Interval:
        return self.total(self.share * values)

    def rates(self, columns: Interval) -> Interval:
        """p(u|k) for each column of a channel."""
        return columns if self.is_data else (self.given_k @ columns).clip(0)

    def ratios(self, rates: Interval) -> tuple[Interval, Interval]:
        """p(u|k) / p(u|c), which is 1 for a code that the context never gets, and p(u|c)."""
        m = self.mean(rates)
        return where(m.high == 0, 1.0, rates / m), m

    @cached_property
    def ratio_range(self) -> Array:
        """The least and the greatest ratio [2, k]. A code's are a mixture of single symbols'."""
        if self.is_data:
            return np.array([np.full(len(self), float(len(self) == 1)), (1 / self.p).high])
        x, m = self.ratios(self.given_k)
        seen = np.broadcast_to(m.high > 0, x.shape)
        least = x.low.min(axis=1, where=seen, initial=1.0)
        return np.array([least, x.high.max(axis=1, where=seen, initial=1.0)])

    def scores(self, values: Any) -> Interval:
        """g[y] such that Σ_k values[k]·p(k, u) = Σ_y g[y]·p(y, u)."""
        return exact(values) if self.is_data else self._given_y @ values
