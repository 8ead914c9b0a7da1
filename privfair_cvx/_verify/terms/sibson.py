"""Sibson's information, and its limit, the maximal leakage."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from privfair_cvx._base.records.proofs import Charge
from privfair_cvx._verify.checks import (
    Array,
    require,
)
from privfair_cvx._verify.intervals import INFINITE, Interval, exact, exp, log
from privfair_cvx._verify.terms.roles import (
    LevelledCost,
    Minorant,
    Setting,
    mixture,
)


class MaximalLeakage(LevelledCost):
    """log Σ_u ψ, with ψ = max_k p(u|k). The sum is at most the number of outcomes."""

    def __init__(self, on: Setting, of: Any = None) -> None:
        self.outcomes = on.source.outcomes(of)
        self.width = len(self.outcomes)

    def least(self) -> Interval:
        return exact(0.0)

    def greatest(self) -> Interval:
        return INFINITE

    def blur(self) -> float:
        return 0.0

    def value(self, channel: Interval) -> Interval:
        return log(self.outcomes.rates(channel).max().sum())

    def level(self, limit: Fraction) -> Interval:
        return exp(exact(min(limit, Fraction(700)))).clip(0, 2.0 * self.width)

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        return lambda sigma: self.outcomes.scores(mixture(sigma, price) / self.outcomes.prior)


class Sibson(MaximalLeakage):
    """α/(α − 1) · log Σ_u ψ, with ψ = (Σ_k p(k) p(u|k)^α)^(1/α), which is at most max_k p(u|k)."""

    steps = 30

    def __init__(self, on: Setting, order: Any, of: Any = None) -> None:
        super().__init__(on, of)
        require(isinstance(order, float) and order > 1, "Sibson's order is not above 1")
        self.order, self.dual_order = exact(order), order / (exact(order) - 1)

    def _norm(self, values: Interval, order: Interval) -> Interval:
        """Of each column, under p(k). Dividing by the largest keeps the powers in range."""
        largest = values.high.max(axis=0)
        mean = (self.outcomes.prior * exp(order * log(values / largest))).sum()
        return largest * exp(log(mean) / order)

    def value(self, channel: Interval) -> Interval:
        return self.dual_order * log(self._norm(self.outcomes.rates(channel), self.order).sum())

    def level(self, limit: Fraction) -> Interval:
        return exp((exact(limit) / self.dual_order).clip(0, 700)).clip(0, 2.0 * self.width)

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        """By Hölder's inequality, Σ p(k) g[k] p(u|k) is at most ψ times the dual norm of g.
        A proof stores g times p(k)^(1 − 1/α)."""
        scale = exp(log(self.outcomes.prior) / self.dual_order)

        def minorant(sigma: Array) -> Interval:
            weights = mixture(sigma, 1.0) / scale
            return self.outcomes.scores(price * weights / self._norm(weights, self.dual_order))

        return minorant

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        """The norm is strictly convex, so the term is zero only where a code's rates are equal."""
        require(limit <= 0, "a Sibson information above zero is charged as a cone")
        return lambda sigma: self.outcomes.scores(sigma - self.outcomes.mean(sigma))
