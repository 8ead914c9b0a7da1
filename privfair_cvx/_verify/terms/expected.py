"""The mean, over the codes, of a saved convex function of the posterior."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from privfair_cvx._base.records.proofs import Charge
from privfair_cvx._verify.checks import Array, TooLarge, require, shaped
from privfair_cvx._verify.intervals import Interval, exact, joined, maximum, where
from privfair_cvx._verify.source import Outcomes
from privfair_cvx._verify.terms.expression import Expression, weighted
from privfair_cvx._verify.terms.roles import BoxedReward, Cost, Minorant, Setting

MAX_GROUP = 10


class Expected(Cost, BoxedReward):
    """ψ is the function's perspective at p(k, u): its constants are multiplied by p(u)."""

    def __init__(self, on: Setting, function: Any, of: Any) -> None:
        self.outcomes, self._source = on.source.outcomes(of), on.source
        possible, count = self.outcomes.possible, len(self.outcomes)
        require(function.expression is not None, "expected holds no function")
        self._expression = Expression(function.expression, len(possible), on.source.work)
        on.source.work.plan("expected", steps=count**2, entries=count * len(self.outcomes.p))
        inputs = self._expression.inputs
        self._slopes, self._constants = inputs[:, :-1][:, possible], inputs[:, -1:]
        self._rows = exact(self._slopes) + self._constants
        self._is_positive = (self._rows.low >= 0).all(axis=1, keepdims=True)
        self.width = len(inputs) - 1
        self.steps = self._expression.steps // max(self.width, 1) + 10

    def _total(self, rates: Interval) -> Interval:
        affine = self._rows @ (self.outcomes.prior * rates)
        return self._expression.value(where(self._is_positive, affine.clip(0), affine)).sum()

    def value(self, channel: Interval) -> Interval:
        return self._total(self.outcomes.rates(channel))

    def least(self) -> Interval:
        """By Jensen's inequality."""
        return self._total(exact(np.ones((len(self.outcomes), 1))))

    def greatest(self) -> Interval:
        outcomes = self.outcomes
        return self._total(exact(np.eye(len(outcomes))) if outcomes.is_data else outcomes.given_k)

    def blur(self) -> None:
        return None

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        return lambda multipliers: self.outcomes.scores(
            self._rows.T @ self._expression.plane(multipliers, exact(price))
        )

    def decoder_scores(self, decoders: Array) -> Interval:
        return self.outcomes.scores(shaped(decoders, len(self.outcomes), decoders.shape[-1]))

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
        coordinates = Outcomes(self._source, table.clip(0), context, np.empty(0), False)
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
