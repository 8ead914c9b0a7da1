"""The largest distance between two groups' distributions of codes."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._base.records.proofs import Charge
from privfair_cvx._verify.checks import (
    Array,
    TooLarge,
    shaped,
)
from privfair_cvx._verify.intervals import Interval, exact
from privfair_cvx._verify.terms.roles import (
    Cost,
    Minorant,
    Setting,
    mixture,
)

MAX_PAIRS = 20_000


class TotalVariation(Cost):
    """The largest, over the pairs k < k′ of a context, of Σ_u |p(u|k) − p(u|k′)| / 2."""

    def __init__(self, on: Setting, of: Any, given: Any = None) -> None:
        self.outcomes = outcomes = on.source.outcomes(of, given)
        self.width = self.n_parts = int((outcomes.sizes * (outcomes.sizes - 1) // 2).sum())
        if self.width > MAX_PAIRS:
            raise TooLarge(f"{self.width:,} pairs of groups are past the limit of {MAX_PAIRS:,}")
        size = len(outcomes) * max(self.width, len(outcomes))
        on.source.work.plan("total_variation", steps=size, entries=size)
        self.pairs = np.nonzero(np.triu(outcomes.context[:, None] == outcomes.context, 1))
        self.steps = 2 + len(outcomes) // 10

    def value(self, channel: Interval) -> Interval:
        rates = self.outcomes.rates(channel)
        distances = abs(rates[self.pairs[0]] - rates[self.pairs[1]]).sum(1) / 2
        return distances.max() if self.width else exact(0.0)

    def least(self) -> Interval:
        return exact(0.0)

    def greatest(self) -> Interval:
        return exact(1.0)

    def blur(self) -> float:
        return 0.0

    def scores(self, sigma: Array) -> Interval:
        """Of Σ σ[pair]·(p(u|k) − p(u|k′))."""
        k = np.arange(len(self.outcomes))[:, None]
        signs = 1.0 * (k == self.pairs[0]) - (k == self.pairs[1])
        return self.outcomes.scores(exact(signs) @ sigma / self.outcomes.prior)

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        """The largest distance is at least any mixture of the distances."""
        shares = np.ones(self.width) if shares is None else shaped(shares, self.width)
        reach = (mixture(shares[:, None], price) / 2).low
        return lambda sigma: self.scores(sigma.clip(-reach, reach))
