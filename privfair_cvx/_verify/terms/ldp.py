"""Local differential privacy in its three forms, and local information privacy."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from privfair_cvx._base.records.proofs import Charge
from privfair_cvx._verify.checks import Array, TooLarge, require, shaped
from privfair_cvx._verify.intervals import INFINITE, Interval, exact, exp, joined, log, rounded_up
from privfair_cvx._verify.source import Outcomes
from privfair_cvx._verify.terms.roles import (
    Cone,
    LevelledCost,
    Minorant,
    Setting,
    Term,
    matrix_of,
    mixture,
)

MAX_PAIRS = 40_000
_DELTA_TOLERANCE = 1e-12  # A channel that misses δ by less is judged by how far it misses.
_WIDENING = 1e-9  # The share by which an estimate of exp(ε) is raised before it is checked.


def ldp(on: Setting, of: Any = None, metric: Any = None, delta: Any = 0.0) -> Term:
    require(isinstance(delta, float) and 0 <= delta < 1, "δ is not from 0 to 1")
    if metric is None and not delta:
        return LDP(on, of)
    outcomes = on.source.outcomes(of)
    count, possible = len(outcomes), outcomes.possible
    if count * (count - 1) > MAX_PAIRS:
        raise TooLarge(f"the pairs of {count:,} values are past the limit of {MAX_PAIRS:,}")
    on.source.work.plan("ldp", steps=count**3, entries=count**3)
    distances = np.ones((count, count))
    if metric is not None:
        distances = shaped(matrix_of(metric), len(possible), len(possible))[possible][:, possible]
    is_pair = ~np.eye(count, dtype=bool)
    require(distances[is_pair] > 0, "two values are not a positive distance apart")
    if count == 1 and not delta:
        return LDP(on, of)

    def pairs(chosen: Array) -> _Pairs:
        first, second = np.nonzero(chosen)
        return _Pairs(outcomes, first, second, distances[chosen][:, None])

    if delta:
        return Approximate(pairs(is_pair), delta)
    # A proof holds multipliers only for the pairs that two steps do not join as closely.
    steps = np.where(is_pair, distances, np.inf)
    is_direct = (steps[:, :, None] + steps).min(axis=1) > distances
    return WithinRatios(pairs(is_pair), pairs(is_pair & is_direct))


def lift(on: Setting, of: Any = None) -> Term:
    """Each p(u|k) against p(u), and then p(u) against each p(u|k)."""
    outcomes = on.source.outcomes(of)
    count = len(outcomes)
    on.source.work.plan("lift", steps=2 * count**2, entries=2 * count**2)
    ends = np.array([np.arange(count), np.full(count, count)])
    pairs = _Pairs(outcomes, ends.ravel(), ends[::-1].ravel(), np.ones((2 * count, 1)))
    return WithinRatios(pairs, pairs)


@dataclass(frozen=True)
class _Pairs:
    """Pairs of positions among the rates p(u|k). The position after the last stands for p(u)."""

    outcomes: Outcomes
    first: Array
    second: Array
    distance: Array

    def rates(self, channel: Interval) -> tuple[Interval, Interval]:
        rates = self.outcomes.rates(channel)
        rates = joined([rates, self.outcomes.mean(rates)])
        return rates[self.first], rates[self.second]

    def scores(self, on_first: Interval, on_second: Interval) -> Interval:
        """Of Σ on_first·r[first] − on_second·r[second]."""
        places = np.arange(len(self.outcomes) + 1)[:, None]
        net = (places == self.first) @ on_first - (places == self.second) @ on_second
        return self.outcomes.scores(net[:-1] / self.outcomes.prior + net[-1:])


class WithinRatios(Cone):
    """The largest log(r[first] / r[second]) / distance, or 0 if there is no pair."""

    def __init__(self, pairs: _Pairs, charged: _Pairs) -> None:
        self.outcomes, self._pairs, self._charged = pairs.outcomes, pairs, charged
        self.width = len(charged.first)
        self.steps = 10 + len(self.outcomes) + len(pairs.first) // max(self.width, 1)

    def value(self, channel: Interval) -> Interval:
        above, below = self._pairs.rates(channel[:, channel.high.any(axis=0)])
        logs = log(above / below) / self._pairs.distance
        return logs.map(lambda end: np.where(above.high > 0, end, 0.0).max(initial=0.0))

    def least(self) -> Interval:
        return exact(0.0)

    def greatest(self) -> Interval:
        return INFINITE

    def blur(self) -> float:
        return 0.0

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        shrink = exp(-exact(limit) * self._charged.distance)
        return lambda sigma: self._charged.scores(shrink * sigma.clip(0), exact(sigma.clip(0)))


class Approximate(LevelledCost):
    """The least ε ≥ 0 with Σ_u (r[first] − exp(ε·distance)·r[second])⁺ ≤ δ for every pair.

    Under a limit on ε, ψ is that positive part at the limit, with one part for each pair.
    """

    is_one_sum = False

    def __init__(self, pairs: _Pairs, delta: float, limit: Fraction | None = None) -> None:
        self.outcomes, self._pairs, self._delta, self._limit = pairs.outcomes, pairs, delta, limit
        self.width, self.steps = len(pairs.first), 50 + len(pairs.outcomes)

    def under(self, limit: Fraction) -> Term:
        return Approximate(self._pairs, self._delta, limit)

    def _factors(self, epsilon: Any) -> Interval:
        return exp(exact(epsilon) * self._pairs.distance)

    def _miss(self, rates: tuple[Interval, Interval], epsilon: Any) -> float:
        """No less than the most by which a pair's sum is above δ."""
        sums = (rates[0] - self._factors(epsilon) * rates[1]).clip(0).sum(1)
        return float((sums - self._delta).high.max(initial=-np.inf))

    def _needed(self, rates: tuple[Interval, Interval], delta: float) -> float:
        """No more than the least ε at this δ: any set A of codes needs p(A|k) ≤ e^ε p(A|k′) + δ."""
        order = np.argsort(np.arctan2(rates[1].middle, rates[0].middle), axis=1)
        sets = np.triu(np.ones((order.shape[1],) * 2))
        above, below = (r.map(lambda e: np.take_along_axis(e, order, 1)) @ sets for r in rates)
        logs = (log((above - delta) / below) / self._pairs.distance).low
        return float(np.fmax(logs, 0.0).max(initial=0.0))

    def value(self, channel: Interval) -> Interval:
        rates = self._pairs.rates(channel)
        low = self._needed(rates, self._delta + _DELTA_TOLERANCE)
        guess = self._needed(rates, self._delta) * (1 + _WIDENING) + _WIDENING
        high = guess if self._miss(rates, guess) <= 0 else np.inf
        if self._limit is not None and (miss := self._miss(rates, self._limit)) <= _DELTA_TOLERANCE:
            # The least ε jumps when δ is missed by a rounding error, so that miss stands for it.
            high = min(high, rounded_up(self._limit + Fraction(max(miss, 0.0))))
        return Interval(np.float64(min(low, high)), np.float64(high))

    def level(self, limit: Fraction) -> Interval:
        """The tightest limit keeps the sum within δ, and so within any more than that."""
        assert self._limit is not None
        return exact(Fraction(self._delta) + limit - self._limit)

    def least(self) -> Interval:
        return exact(0.0)

    def greatest(self) -> Interval:
        return INFINITE

    def blur(self) -> None:
        """An ε of zero still allows a total variation of δ."""
        return None

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        """The largest sum is at least any mixture of the sums, and σ·x ≤ s·x⁺ for 0 ≤ σ ≤ s."""
        shares = np.ones(self.width) if shares is None else shaped(shares, self.width)
        factors = self._factors(self._limit)
        reach = (mixture(shares[:, None], price) * factors).low

        def minorant(multipliers: Array) -> Interval:
            """A proof stores σ times the pair's factor."""
            scaled = exact(multipliers.clip(0, reach))
            return self._pairs.scores(scaled / factors, scaled)

        return minorant


class LDP(Cone):
    """The largest log(p(u|k) / p(u|k′))."""

    def __init__(self, on: Setting, of: Any = None) -> None:
        self.outcomes = on.source.outcomes(of)
        self.width = len(self.outcomes)
        # A device may meet a symbol that the source never gave, and its ε covers that too.
        self.covers_every_symbol = self.outcomes.is_data

    def value(self, channel: Interval) -> Interval:
        rates = self.outcomes.rates(channel[:, channel.high.any(axis=0)])
        return log((rates.max() / -(-rates).max()).max())

    def least(self) -> Interval:
        return exact(0.0)

    def greatest(self) -> Interval:
        return INFINITE

    def blur(self) -> float:
        return 0.0

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        """Each rate is between the column's largest and exp(−ε) of that."""
        shrink = exp(-exact(limit))

        def minorant(sigma: Array) -> Interval:
            up, down = exact(sigma.clip(0)), exact((-sigma).clip(0))
            scale = np.minimum((shrink * down.sum() / up.sum()).low, 1.0)
            return self.outcomes.scores((scale * up - down) / self.outcomes.prior)

        return minorant
