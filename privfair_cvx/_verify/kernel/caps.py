"""The caps: each one's value, and the cone or the sum that a limit on it implies."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from privfair_cvx._verify.kernel.atoms import MAXIMUM, diagonal, differences, hinge
from privfair_cvx._verify.kernel.checks import Array, Rejected, shaped
from privfair_cvx._verify.kernel.divergences import Hints
from privfair_cvx._verify.kernel.intervals import (
    Interval,
    exact,
    exp,
    joined,
    log,
    rounded_up,
)
from privfair_cvx._verify.kernel.source import Outcomes
from privfair_cvx._verify.kernel.terms import Cap, Information, Minorant, NormalForm, Sum, Term

_DELTA_TOLERANCE = 1e-12  # A channel that misses δ by less is judged by how far it misses.
_WIDENING = 1e-9  # The share by which an estimate of ε is raised before it is checked.


def _in_use(channel: Interval) -> Interval:
    return channel[:, channel.high.any(axis=0)]


class _Logarithm(Cap):
    """The logarithm of a ratio that is 1 only under independence."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes, self.width = outcomes, len(outcomes)

    def blur(self) -> float:
        return 0.0


class Leakage(_Logarithm):
    """scale × log Σ_u ψ, where ψ is at most max_k r[k]."""

    sum: Sum

    def __init__(self, total: Sum, scale: Interval) -> None:
        super().__init__(total.outcomes)
        self.sum, self.scale = total, scale

    def value(self, channel: Interval) -> Interval:
        return self.scale * log(self.sum.value(channel))

    def level(self, limit: Fraction) -> Interval:
        """Each rate sums to 1 over the codes, so no sum passes the number of outcomes."""
        return exp(exact(limit) / self.scale).clip(0, 2.0 * len(self.outcomes))


class LDP(_Logarithm):
    """The largest log(r[k] / r[k′]). Its cone is max_k e^−ε r[k] + max_k −r[k] ≤ 0."""

    def __init__(self, outcomes: Outcomes) -> None:
        super().__init__(outcomes)
        # A device may meet a symbol that the source never gave, and its ε covers that too.
        self.covers_every_symbol = outcomes.is_data

    def value(self, channel: Interval) -> Interval:
        rates = self.outcomes.rates(_in_use(channel))
        return log((rates.max() / -(-rates).max()).max())

    def cone(self, limit: Fraction, hints: Hints) -> Minorant:
        matrix = diagonal(self.outcomes, _shrink_and_minus_one(limit)[None])
        return NormalForm(self.outcomes, MAXIMUM, matrix).minorant(hints)


class Lift(_Logarithm):
    """The largest |log(r[k] / m)|. Its cone has max_k (e^−ε r[k] − m) ≤ 0 as one part, and
    max_k (e^−ε m − r[k]) ≤ 0 as the other."""

    def value(self, channel: Interval) -> Interval:
        x, _ = self.outcomes.ratios(self.outcomes.rates(channel))
        return abs(log(x)).max(None)

    def cone(self, limit: Fraction, hints: Hints) -> Minorant:
        factors = _shrink_and_minus_one(limit)
        matrix = diagonal(self.outcomes, factors[None], factors[::-1])
        return NormalForm(self.outcomes, MAXIMUM, matrix, in_parts=True).minorant(hints)


def _shrink_and_minus_one(limit: Fraction) -> Interval:
    return joined([exp(-exact(limit))[None], exact([-1.0])])


class MetricLDP(_Logarithm):
    """The largest log(r[first] / r[second]) / distance. Its cone has a part for each pair, which
    is (e^(−ε·distance) r[first] − r[second])⁺ ≤ 0."""

    def __init__(self, outcomes: Outcomes, first: Array, second: Array, distance: Array) -> None:
        self.outcomes, self.width = outcomes, len(first)
        self.first, self.second, self.distance = first, second, distance

    def value(self, channel: Interval) -> Interval:
        rates = self.outcomes.rates(_in_use(channel))
        above, below = rates[self.first], rates[self.second]
        logs = log(above / below) / self.distance
        return logs.map(lambda end: np.where(above.high > 0, end, 0.0).max(initial=0.0))

    def cone(self, limit: Fraction, hints: Hints) -> Minorant:
        used = slice(None) if hints.pairs is None else hints.pairs
        shrink = exp(-exact(limit) * self.distance[used])
        matrix = differences(len(self.outcomes), self.first[used], self.second[used], shrink)
        return NormalForm(self.outcomes, hinge(0.0, 1.0), matrix, in_parts=True).minorant(hints)


class ApproximateLDP(Cap):
    """The least ε ≥ 0 with Σ_u (r[first] − e^(ε·distance) r[second])⁺ ≤ δ for every pair.

    Under a limit on ε, ψ is that positive part at the limit, with one part for each pair.
    """

    steps = 50

    def __init__(
        self, outcomes: Outcomes, first: Array, second: Array, distance: Array, delta: float
    ) -> None:
        self.outcomes, self.width, self._delta = outcomes, len(first), delta
        self._first, self._second, self._distance = first, second, distance
        self._limit: Fraction | None = None

    def under(self, limit: Fraction) -> Cap:
        """The factor is taken outside the positive part, where it may overflow without harm."""
        term = ApproximateLDP(self.outcomes, self._first, self._second, self._distance, self._delta)
        factor = exp(exact(limit) * self._distance)
        matrix = differences(len(self.outcomes), self._first, self._second, 1 / factor)
        term.sum = NormalForm(self.outcomes, hinge(0.0, factor.low), matrix, in_parts=True)
        term._limit = limit
        return term

    def level(self, limit: Fraction) -> Interval:
        """The tightest limit keeps the sum within δ, and so within any more than that."""
        assert self._limit is not None
        return exact(Fraction(self._delta) + limit - self._limit)

    def value(self, channel: Interval) -> Interval:
        rates = self.outcomes.rates(channel)
        pair = rates[self._first], rates[self._second]
        low = self._needed(*pair, self._delta + _DELTA_TOLERANCE)
        guess = self._needed(*pair, self._delta) * (1 + _WIDENING) + _WIDENING
        high = guess if self._miss(*pair, guess) <= 0 else np.inf
        if self._limit is not None and (miss := self._miss(*pair, self._limit)) <= _DELTA_TOLERANCE:
            # The least ε jumps when δ is missed by a rounding error, so that miss stands for it.
            high = min(high, rounded_up(self._limit + Fraction(max(miss, 0.0))))
        return Interval(np.float64(min(low, high)), np.float64(high))

    def _miss(self, above: Interval, below: Interval, epsilon: float | Fraction) -> float:
        """No less than the most by which a pair's sum is above δ."""
        sums = (above - exp(exact(epsilon) * self._distance) * below).clip(0).sum(1)
        return float((sums - self._delta).high.max(initial=-np.inf))

    def _needed(self, above: Interval, below: Interval, delta: float) -> float:
        """No more than the least ε at this δ: any set A of codes needs p(A|k) ≤ e^ε p(A|k′) + δ."""
        order = np.argsort(np.arctan2(below.middle, above.middle), axis=1)
        sets = np.triu(np.ones((order.shape[1],) * 2))
        above, below = (
            r.map(lambda end: np.take_along_axis(end, order, 1)) @ sets for r in (above, below)
        )
        return float(np.fmax((log((above - delta) / below) / self._distance).low, 0).max(initial=0))


class PerCode(Cap):
    """The largest value of a term on w / p(u), over the columns w in use.

    Its cone is ψ_part(w) − level × p(u) ≤ 0, for each part of the term's sum.
    """

    def __init__(self, inner: Term) -> None:
        if not isinstance(inner, Sum | Leakage):
            raise Rejected("per_code holds a term that is not a sum over the codes")
        self.inner, self.inner_sum = inner, inner.sum if isinstance(inner, Leakage) else inner
        self.outcomes, self.width, self.steps = inner.outcomes, inner.width, inner.steps
        self.sum = inner if isinstance(inner, Information) else None

    def level(self, limit: Fraction) -> Interval:
        """An information is the mean of its codes' values, so it is within their limit too."""
        return exact(limit) if self.sum else super().level(limit)

    def value(self, channel: Interval) -> Interval:
        used = _in_use(channel)
        rates = self.outcomes.rates(used / (self.outcomes.p[:, None] * used).sum())
        worst = self.inner_sum.by_code(rates).max(None) if self.inner_sum.n_parts else exact(0.0)
        return self.inner.scale * log(worst) if isinstance(self.inner, Leakage) else worst

    def least(self) -> Interval:
        """The worst code's value is at least the term's own."""
        return self.inner.least()

    def blur(self) -> float | None:
        return self.inner.blur()

    def cone(self, limit: Fraction, hints: Hints) -> Minorant:
        if hints.band is not None:  # The term's own value is within the limit too.
            return self.inner.cone(limit, hints)
        level, under = exact(limit), self.inner_sum.minorant(hints)
        if isinstance(self.inner, Leakage):  # No code's ψ / p(u) passes the greatest ratio.
            level = exp(level / self.inner.scale).clip(0, self.outcomes.ratio_range.max())

        def minorant(weights: Interval, slopes: Array) -> Interval:
            shaped(weights.low, self.inner_sum.n_parts, slopes.shape[-1])
            # The probabilities p(k, u) sum to p(u).
            return under(weights, slopes) - level * weights.sum()

        return minorant
