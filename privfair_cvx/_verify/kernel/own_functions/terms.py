"""The terms `expected` and `convex`, whose functions a file holds as layers of atoms."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from privfair_cvx._base.records import expressions as saved
from privfair_cvx._verify.kernel.checks import Array, TooLarge, Work, shaped
from privfair_cvx._verify.kernel.divergences import Hints
from privfair_cvx._verify.kernel.intervals import Interval, exact, joined, maximum, where
from privfair_cvx._verify.kernel.own_functions.expression import Expression, weighted
from privfair_cvx._verify.kernel.source import Outcomes, Source
from privfair_cvx._verify.kernel.terms import Boxed, Coupled, Minorant

MAX_GROUP = 10


class Convex(Coupled):
    """Its inputs are the entries of the possible symbols' rows, in row-major order."""

    def __init__(self, record: saved.Expression, data: Outcomes, n_codes: int, work: Work) -> None:
        self.outcomes, self._shape = data, (len(data), n_codes)
        self._expression = Expression(record, len(data) * n_codes, work)
        self._slopes, self._constants = np.hsplit(self._expression.inputs, [-1])

    def value(self, channel: Interval) -> Interval:
        affine = self._slopes @ channel.map(lambda end: end.reshape(-1, 1)) + self._constants
        # Each row of a channel sums to 1, so these affine parts are never negative.
        lowest = self._slopes.reshape(-1, *self._shape).min(axis=2)
        sums = [math.fsum(row) for row in np.hstack([lowest, self._constants]).tolist()]
        is_positive = np.array(sums)[:, None] >= 0
        return self._expression.value(where(is_positive, affine.clip(0), affine))[0]

    def plane(self, slopes: Array) -> tuple[Interval, Interval]:
        column = shaped(slopes, len(self._slopes) - 1)[:, None]
        plane = self._expression.inputs.T @ self._expression.plane(column)
        on_entries = plane[:-1].map(lambda end: end.reshape(self._shape))
        return on_entries / self.outcomes.prior, plane[-1, 0]


class Expected(Boxed):
    """ψ is the function's perspective at p(k, u): its constants are multiplied by p(u)."""

    def __init__(self, record: saved.Expression, source: Source, of: Any) -> None:
        self.outcomes, self._source = source.outcomes(of), source
        possible, count = self.outcomes.possible, len(self.outcomes)
        self._expression = Expression(record, len(possible), source.work)
        source.work.plan("expected", steps=count**2, entries=count * len(self.outcomes.p))
        inputs = self._expression.inputs
        self._slopes, self._constants = inputs[:, :-1][:, possible], inputs[:, -1:]
        self._rows = exact(self._slopes) + self._constants
        self._is_positive = (self._rows.low >= 0).all(axis=1, keepdims=True)
        self.width = len(inputs) - 1
        self.steps = self._expression.steps // max(self.width, 1) + 10

    def _affine(self, rates: Interval) -> Interval:
        affine = self._rows @ (self.outcomes.prior * rates)
        return where(self._is_positive, affine.clip(0), affine)

    def by_code(self, rates: Interval) -> Interval:
        return self._expression.value(self._affine(rates))[None]

    def is_infinite(self, channel: Interval) -> bool:
        return self._expression.is_infinite(self._affine(self.outcomes.rates(channel)))

    def minorant(self, hints: Hints) -> Minorant:
        return lambda weight, slopes: weight * (self._rows.T @ self._expression.plane(slopes))

    @cached_property
    def _frame(self) -> tuple[Outcomes, Interval, Interval]:
        """The coordinates z, and each affine part as slopes·z + constant.

        The coordinates are the posterior's entries. But if the affine parts have fewer distinct
        forms than the posterior has dimensions, and are not all single entries, each form in
        sorted order is scaled to run from 0 to 1, and makes a context with its complement.
        """
        outcomes, slopes = self.outcomes, self._slopes
        least, most = slopes.min(axis=1, keepdims=True), slopes.max(axis=1, keepdims=True)
        varies = (least < most)[:, 0]
        forms, first = np.unique(slopes[varies], axis=0, return_index=True)
        if len(forms) >= len(outcomes) or (np.count_nonzero(forms, axis=1) == 1).all():
            return outcomes, exact(slopes), exact(self._constants)
        low, high = least[varies][first], most[varies][first]
        parts = (exact(forms) - low, high - exact(forms))
        mixing = joined([(part / (exact(high) - low))[:, None] for part in parts])
        mixing = mixing.map(lambda end: np.hstack(np.split(end, 2)).reshape(-1, len(outcomes)))
        table = mixing * outcomes.p if outcomes.table is None else mixing @ outcomes.table
        context = np.arange(len(table)) // 2
        coordinates = Outcomes(self._source, table.clip(0), context, np.empty(0), outcomes.variable)
        is_own = np.zeros((len(slopes), len(table)), bool)
        is_own[:, ::2] = np.transpose([(slopes == form).all(axis=1) for form in forms])
        return coordinates, is_own * (exact(most) - least), exact(least) + self._constants

    @property
    def coordinates(self) -> Outcomes:
        return self._frame[0]

    @cached_property
    def _groups(self) -> tuple[Array, Array, Array]:
        """Coordinates that meet in an atom share a group, which is named by the first of them.

        These are which groups [group, k] and outputs [group, output] belong together, and the
        coordinates [corner, k] that are at their upper ends in each corner.
        """
        _, slopes, _ = self._frame
        uses = self._expression.dependence((slopes.low != 0) | (slopes.high != 0))
        group = np.arange(uses.shape[1])
        for used in uses[uses.any(axis=1)]:
            group[np.isin(group, group[used])] = group[used].min()
        members = group == np.unique(group)[:, None]
        if (size := int(members.sum(axis=1).max())) > MAX_GROUP:
            raise TooLarge(f"{size} coordinates meet in one atom, past the limit of {MAX_GROUP}")
        place = (members.cumsum(axis=1) * members).sum(axis=0) - 1
        corners = (np.arange(2**size)[:, None] >> place) % 2 == 1
        return members, members[:, uses.argmax(axis=1)], corners

    def cell_steps(self) -> float:
        return len(self._groups[2]) * self._expression.steps

    def intercepts(self, weight: float, low: Array, high: Array, slopes: Array) -> Array:
        """Each group's atoms, less a linear function, are greatest at one of its corners."""
        (coordinates, on_z, constants), (members, outputs, corners) = self._frame, self._groups
        ends = (coordinates.prior * low).low.clip(0, 1), (coordinates.prior * high).high.clip(0, 1)
        is_positive = (constants[:, 0] + on_z.clip(-np.inf, 0).sum(1)).low[:, None] >= 0
        net = weight * on_z[-1][:, None] - slopes
        greatest = None
        for corner in corners:
            z = np.where(corner[:, None], ends[1], ends[0])
            affine = on_z @ z + constants
            atoms = self._expression.outputs(where(is_positive, affine.clip(0), affine))
            value = weight * weighted(outputs * self._expression.links[-1], atoms)
            value += (1.0 * members) @ (net * z)
            greatest = value if greatest is None else maximum(greatest, value)
        assert greatest is not None
        # Only Σ_k p(k)·b[k] matters, and the probabilities sum to 1 in each context.
        total = greatest.sum() + weight * constants[-1]
        return (total / len(coordinates.sizes)).high * np.ones((len(low), 1))
