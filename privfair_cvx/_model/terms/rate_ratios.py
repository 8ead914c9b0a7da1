"""Limits on the ratios between a code's rates, which `ldp` and `lift` both are.

Each compares pairs of rates: r[first] ≤ exp(ε·distance)·r[second]. The rates are p(u|k) for each
outcome k, and then p(u).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.atoms import PositivePart
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.terms.forms import Conic, Pieces, Price, linked
from privfair_cvx._model.terms.normal_form import NormalForm
from privfair_cvx._model.terms.roles import Cap, Cone, LevelledCost, ZeroLimit

MAX_PAIRS = 40_000
# A sum of probabilities is known only to about this, and the least ε is infinite just past δ.
_DELTA_ROUNDING = 1e-14
_LEAST_SHRINK = 1e-290  # Dividing a price by less than this could overflow.


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs of rates that are compared, and the distance within each."""

    outcomes: Outcomes
    first: Array
    second: Array
    distance: Array

    def __len__(self) -> int:
        return len(self.first)

    def take(self, chosen: Array) -> Pairs:
        return Pairs(self.outcomes, self.first[chosen], self.second[chosen], self.distance[chosen])

    def rates(self, channel: Array) -> tuple[Array, Array]:
        """The two rates of each pair, as [pair, u]."""
        rates = np.vstack([self.outcomes.rates(channel), self.outcomes.p @ channel])
        return rates[self.first], rates[self.second]

    def rows(self, on_first: Array, on_second: Array) -> Any:
        """The matrix that takes the rates p(u|k), and then p(u), to a weighted sum in each pair."""
        every = sparse.eye_array(len(self.outcomes) + 1, format="csr")
        first, second = every[self.first], every[self.second]
        return sparse.diags_array(on_first) @ first + sparse.diags_array(on_second) @ second


def require_few_pairs(count: int) -> None:
    if count > MAX_PAIRS:
        raise InputError(
            f"It compares {count:,} pairs of values, past the limit of {MAX_PAIRS:,}. Merge values."
        )


class LeastEpsilon(Cap):
    """The least ε ≥ 0 with Σ_u (r[first] − exp(ε·distance)·r[second])⁺ ≤ δ for every pair.

    `needed` are the pairs whose limits imply the others'.
    """

    def __init__(self, pairs: Pairs, delta: float = 0.0, needed: Pairs | None = None) -> None:
        self.outcomes, self.pairs, self.delta = pairs.outcomes, pairs, delta
        self._needed = pairs if needed is None else needed

    def value(self, channel: Array) -> float:
        above, below = self.pairs.rates(channel)
        if self.delta:  # The set of codes that spends most is those of the highest ratios.
            order = np.argsort(np.arctan2(below, above), axis=1)
            above, below = (np.take_along_axis(r, order, 1).cumsum(axis=1) for r in (above, below))
            above = above - self.delta - _DELTA_ROUNDING
        exceeds = above > below
        with np.errstate(divide="ignore"):
            logs = np.log(np.where(exceeds, above, 1.0)) - np.log(np.where(exceeds, below, 1.0))
        return float((logs / self.pairs.distance[:, None]).max(initial=0.0))

    def extremes(self) -> tuple[float, float]:
        return 0.0, math.inf

    def under(self, limit: float) -> Cone | LevelledCost:
        return _HockeyStick(self, limit) if self.delta else _WithinRatios(self._needed, limit)

    def at_zero(self) -> ZeroLimit:
        """With δ > 0, an ε of zero still allows a total variation of δ."""
        return ZeroLimit(independence=not self.delta)


class _WithinRatios(Cone):
    """The columns with exp(−ε·distance)·r[first] − r[second] ≤ 0 for every pair."""

    def __init__(self, pairs: Pairs, epsilon: float) -> None:
        self.outcomes, self.width, self._pairs = pairs.outcomes, len(pairs), pairs
        self._shrink = np.exp(-epsilon * pairs.distance)
        self._rows = pairs.rows(self._shrink, -np.ones(len(pairs)))

    def conic(self, cp: Any, channel: Any) -> Conic:
        pairs = self._pairs
        mean = cp.reshape(self.outcomes.p @ channel, (1, channel.shape[1]), order="C")
        every = cp.vstack([self.outcomes.rates(channel), mean])
        rates, equality = linked(cp, every, "p_u_given_k")
        gaps, link = linked(cp, self._rows @ rates, "rate_gaps")
        easing = pairs.rows(pairs.distance * self._shrink, np.zeros(len(pairs)))
        return Conic(
            None,
            [link, equality, gaps <= 0],
            link,
            lambda: -np.vdot(link.dual_value, easing @ rates.value),
        )

    def minorant(self, multipliers: Array, price: Price) -> Array:
        on_rates = self._rows.T @ np.maximum(multipliers, 0.0)
        return self.outcomes.spread(on_rates[:-1] / self.outcomes.prior[:, None] + on_rates[-1])

    def pieces(self, price: Price) -> Pieces:
        rows = self._rows @ np.vstack([self.outcomes.given_k, self.outcomes.p])
        return Pieces(rows, np.empty((self.width, 0)), np.empty(0), sparse.eye_array(self.width))


class _HockeyStick(NormalForm, LevelledCost):
    """The δ that a channel needs at a given ε. Each pair is one part.

    A pair's ψ is gap⁺ / s, with s = exp(−ε·distance) and gap = s·r[first] − r[second]. The
    multipliers are those of the gap, which stays in scale however large ε is.
    """

    def __init__(self, epsilon: LeastEpsilon, limit: float) -> None:
        self._epsilon, self._limit, pairs = epsilon, limit, epsilon.pairs
        shrink = np.exp(-limit * pairs.distance)
        if (shrink < _LEAST_SHRINK).any():
            raise InputError(f"exp(ε) overflows at ε = {limit:g}. Lower it, or leave it out.")
        super().__init__(
            pairs.outcomes,
            PositivePart(),
            pairs.rows(shrink, -np.ones(len(pairs))).tocsr()[:, :-1],  # No pair holds p(u).
            n_uses=len(pairs),
            weights=1 / shrink,
            in_parts=True,
            at_zero=ZeroLimit(independence=False),
        )

    def value(self, channel: Array) -> float:
        return self._epsilon.value(channel)

    def level(self, value: float) -> tuple[float, float]:
        """A looser limit on the same term follows from this one, so it gets room to spare.

        What raising ε is worth depends on the channel, and `conic` reports it.
        """
        return self._epsilon.delta + (value - self._limit), 1.0

    def extremes(self) -> tuple[float, float]:
        return 0.0, math.inf

    def conic_of_parts(self, cp: Any, channel: Any, parts: Array) -> Conic:
        conic, pairs = super().conic_of_parts(cp, channel, parts), self._epsilon.pairs.take(parts)

        def sensitivity() -> float:
            easing = pairs.distance[:, None] * pairs.rates(channel.value)[1]
            return -np.vdot(conic.link.dual_value, easing)

        return replace(conic, sensitivity=sensitivity)
