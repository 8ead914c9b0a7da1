"""A variable K within the values of a variable C, as the device's symbols reveal them.

Every term that looks at the source looks at it through this. An *outcome* k is a possible pair of
a value of C, its *context*, and a value of K. Arrays are [k, u] or [y, u].
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.sources.source import Source, with_symbols

_INDEPENDENT = 1e-10  # A singular value below this belongs to an equation that repeats others.


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The outcomes of positive probability, in row-major order of (C, K).

    Attributes:
        p: p(y), over the possible symbols.
        table: p(k, y), or None where K is the data itself, which needs no table.
        context: The context of each outcome, counted from 0.
        possible: Which of all the pairs (C, K) these are.
        conditioned: Whether there is a C at all.
    """

    p: Array
    table: Array | None
    context: Array
    possible: Array
    conditioned: bool = False

    @classmethod
    def of(
        cls, source: Source, of: Sequence[str] | None, given: Mapping[str, Any] | None = None
    ) -> Outcomes:
        """`given` maps an axis to the one value that is kept of it, or to None for all."""
        given, p_y = given or {}, source.p_y
        axes, support = [*given, *(of or source.sees)], p_y > 0
        if tuple(axes) == source.sees and not given:
            return cls(p_y[support], None, np.zeros(support.sum(), int), support)
        table = with_symbols(source, axes)
        for place, (axis, value) in enumerate(given.items()):
            if value is not None:
                table = np.take(table, [_index(source, axis, value)], axis=place)
        if not table.any():
            raise InputError(f"The condition {dict(given)} has probability zero.")
        table = table.reshape(math.prod(table.shape[: len(given)]), -1, len(p_y))[:, :, support]
        possible = table.any(axis=2)
        context = np.unique(np.nonzero(possible)[0], return_inverse=True)[1]
        kept = table[possible] / table.sum()
        return cls(p_y[support], kept, context, possible.ravel(), bool(given))

    def __len__(self) -> int:
        return len(self.context)

    @property
    def is_data(self) -> bool:
        return self.table is None

    @cached_property
    def joint(self) -> Array:
        """p(k, y) as a table, even for the data."""
        return np.diag(self.p) if self.table is None else self.table

    @cached_property
    def prior(self) -> Array:
        """p(k)."""
        return self.p if self.table is None else self.table.sum(axis=1)

    @cached_property
    def given_y(self) -> Array:
        """p(k, y) / p(y)."""
        return self.joint / self.p

    @cached_property
    def given_k(self) -> Array:
        """p(y|k)."""
        return self.joint / self.prior[:, None]

    @cached_property
    def first(self) -> Array:
        """The first outcome of each context."""
        return np.flatnonzero(np.diff(self.context, prepend=-1))

    @cached_property
    def share(self) -> Array:
        """p(k|c)."""
        return self.prior / np.add.reduceat(self.prior, self.first)[self.context]

    @property
    def freedom(self) -> int:
        """How many numbers it takes to give a distribution within each context."""
        return len(self) - len(self.first)

    @cached_property
    def averaging(self) -> Array:
        """p(k|c), as [c, k]."""
        return (self.context == np.arange(len(self.first))[:, None]) * self.share

    def rates(self, channel: Any) -> Any:
        """r[k, u] = p(u|k), for an array or a CVXPY expression."""
        return channel if self.table is None else self.given_k @ channel

    def mean(self, values: Array) -> Array:
        """The mean over each outcome's context, in a shape that broadcasts against `values`."""
        means = self.averaging @ values
        return means if len(means) == 1 else means[self.context]

    def extreme(self, reduce: np.ufunc, values: Array) -> Array:
        """The maximum or minimum over each outcome's context, shaped like `mean`."""
        if len(self.first) == 1:
            return reduce.reduce(values, keepdims=True)
        return reduce.reduceat(values, self.first)[self.context]

    def ratios(self, rates: Array) -> tuple[Array, Array]:
        """x = p(u|k) / p(u|c), which is 1 for a code that the context never gets, and p(u|c)."""
        m = self.mean(rates)
        if np.count_nonzero(m) == m.size:
            return rates / m, m
        return np.where(m > 0, rates / np.where(m > 0, m, 1.0), 1.0), m

    def spread(self, values: Array) -> Array:
        """The scores [y, u] of the linear function Σ_k values[k, u]·p(k, u)."""
        if self.table is None:
            return values
        if values.shape[1] < len(self.p):  # Keep the longer axis contiguous.
            return (values.T @ self.given_y).T
        return self.given_y.T @ values

    @cached_property
    def independence(self) -> Array:
        """Scores E[j, y] such that U is independent of K given C exactly where (E·p)·W = 0."""
        return orthonormal((self.given_k - self.mean(self.given_k)) / self.p, self.p)


def orthonormal(scores: Array, p: Array) -> Array:
    """A basis of the same rows that is orthonormal under p, so that no equation repeats another."""
    scaled = scores * np.sqrt(p)
    scaled = scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1.0)
    _, sizes, rows = np.linalg.svd(scaled, full_matrices=False)
    return rows[sizes > _INDEPENDENT] / np.sqrt(p)


def _index(source: Source, axis: str, value: Any) -> int:
    values = source.values(axis)
    if value not in values:
        raise unknown(f"value of {axis}:", value, map(repr, values))
    return values.index(value)
