"""The largest value that a term gives one code."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from privfair_cvx._base.records.proofs import Charge
from privfair_cvx._verify.checks import Array, Rejected
from privfair_cvx._verify.intervals import INFINITE, Interval, exact, maximum
from privfair_cvx._verify.terms.roles import Cone, Cost, LevelledCost, Minorant, Term


class PerCode(Cone):
    """The inner term's value on w / (p·w), for the worst column w that is in use."""

    def __init__(self, inner: Term) -> None:
        if not isinstance(inner, Cost) or not inner.is_one_sum:
            raise Rejected("per_code holds a term that is not a sum over the codes")
        self.outcomes, self._inner = inner.outcomes, inner
        self.width = inner.width + inner.n_parts
        self.steps = (inner.steps + 1_000) * max(inner.n_parts, 1)

    def value(self, channel: Interval) -> Interval:
        used = channel[:, channel.high.any(axis=0)]
        scaled = used / (self.outcomes.p[:, None] * used).sum()
        worst = self._inner.value(scaled[:, :1])
        for u in range(1, scaled.shape[1]):
            worst = maximum(worst, self._inner.value(scaled[:, u : u + 1]))
        return worst

    def least(self) -> Interval:
        return self._inner.least()

    def greatest(self) -> Interval:
        return INFINITE

    def blur(self) -> float | None:
        """The average over the codes is no higher than the worst of them."""
        return self._inner.blur()

    def cone_width(self, limit: Fraction, charge: Charge) -> int:
        return self.width if charge.band is None else self._inner.cone_width(limit, charge)

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        """The last rows are a price γ for each part, and γ·(ψ(w) − level × p·w) ≤ 0 on the cone."""
        inner = self._inner
        if charge.band is not None:
            return inner.cone(limit, charge)
        level = inner.level(limit) if isinstance(inner, LevelledCost) else exact(limit)
        parts = [inner.minorant(1.0, charge, shares) for shares in np.eye(inner.n_parts)]

        def minorant(multipliers: Array) -> Interval:
            scores = exact(np.zeros((len(self.outcomes.p), multipliers.shape[1])))
            for under, gamma in zip(parts, multipliers[inner.width :].clip(0), strict=True):
                sigma = np.where(gamma > 0, multipliers[: inner.width] / gamma, 0.0)
                if not np.isfinite(sigma).all():
                    raise Rejected("a code's own price is too small for its multipliers")
                scores += gamma * (under(sigma) - level)
            return scores

        return minorant
