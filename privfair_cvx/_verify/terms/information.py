"""The f-information between a variable and the code."""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from privfair_cvx._base.records import statements as saved
from privfair_cvx._base.records.proofs import Charge
from privfair_cvx._verify.checks import (
    Array,
    require,
    shaped,
)
from privfair_cvx._verify.divergences import Conjugate, divergence_of
from privfair_cvx._verify.intervals import Interval, exact, maximum
from privfair_cvx._verify.source import Outcomes
from privfair_cvx._verify.terms.roles import (
    BoxedReward,
    Cost,
    Minorant,
    Setting,
)

_MOST_BLUR = 1e-9  # A band that cannot be proved to within this share is not the band of f.
_SPILL_COST = 2e-12  # What a bound gives up for ratios that may spill out of their band.


class Information(Cost, BoxedReward):
    """ψ = Σ_k p(k) m f(x[k]), with m = p(u|c) and the ratio x = p(u|k) / m."""

    def __init__(self, on: Setting, of: Any, given: Any = None, divergence: Any = "kl") -> None:
        self.outcomes = on.source.outcomes(of, given)
        record = saved.Divergence("kl") if divergence == "kl" else divergence
        self._f_up_to = partial(divergence_of, record, on.own_f)
        self._largest = float((1 / self.outcomes.share).high.max())
        self.f = self._f_up_to(self._largest)
        # By this much the term may differ from one whose f is exactly convex.
        self.allowance = self.f.convexity.allowance
        self.width, self.steps = len(self.outcomes), self.f.steps + 10

    def allowance_up_to(self, ratio: float) -> float:
        """The same for larger ratios than the source allows, as a block's copy of p(u) gives."""
        return self._f_up_to(max(ratio, self._largest)).convexity.allowance

    def by_code(self, rates: Interval) -> Interval:
        x, m = self.outcomes.ratios(rates)
        # Taking off the tilt changes no sum, and leaves a convex function that is flat at 1, whose
        # ends give a far closer bound than the interval between them does.
        low, high = (self._tilted(exact(end)).high for end in (x.low, x.high))
        values = self._tilted(x)
        at_ends = self.f.above_chords(np.maximum(low, high), x.high)
        values = Interval(values.low, np.fmin(values.high, at_ends))
        return (self.outcomes.prior * m * values).sum().clip(-self.allowance)

    def _tilted(self, x: Interval) -> Interval:
        return self.f.value(x) - self.f.tilt * (x - 1)

    def value(self, channel: Interval) -> Interval:
        return self.by_code(self.outcomes.rates(channel)).sum()

    def least(self) -> Interval:
        return Interval(np.float64(0.0 - self.allowance), np.float64(0.0))

    @property
    def coordinates(self) -> Outcomes:
        return self.outcomes

    def intercepts(self, weight: float, low: Array, high: Array, slopes: Array) -> Array:
        """A convex function less a line is greatest at an end of the interval."""
        ends = (weight * exact(self.f.ceiling(x)) - exact(slopes) * x for x in (low, high))
        return maximum(*ends).high

    def decoder_scores(self, decoders: Array) -> Interval:
        return self.outcomes.scores(shaped(decoders, self.width, decoders.shape[-1]))

    def greatest(self) -> Interval:
        """By data processing, that of the channel that copies the data."""
        p, room = self.outcomes.p, Interval(0.0, self.allowance)
        if not self.outcomes.is_data:
            return self.by_code(self.outcomes.given_k).sum() + room
        others = self.f.value(exact([0.0])) * (1 - p).clip(0) if len(p) > 1 else 0.0
        return (p * (p * self.f.value(1 / p) + others)).sum() + room

    def surplus(self, sigma: Any, price: float, conjugate: Conjugate) -> Interval:
        """By Fenchel-Young, σ·x − price·f(x) ≤ price·f*(σ/price), and f* never falls."""
        return price * self.outcomes.mean(conjugate((exact(sigma) / price).high))

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        conjugate = self.f.conjugate(charge.tangent_points, charge.domain)
        return lambda sigma: self.outcomes.scores(sigma - self.surplus(sigma, price, conjugate))

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        require(limit <= 0, "an information above zero is charged as a cone")
        outcomes, band = self.outcomes, charge.band or (1.0, 1.0)
        require(band == (1, 1) or band[0] < 1 < band[1], "the proof's band does not hold 1")
        low, high, spill = self.f.zeros(band[0], band[1] if band[1] < self._largest else np.inf)
        high, blur = min(high, self._largest), min(1 - low, high - 1)
        if band == (1, 1):
            require(
                blur <= _MOST_BLUR, "f may be flat around 1, so zero need not mean independence"
            )
        else:
            is_held = low >= band[0] * (1 - _MOST_BLUR) and high <= band[1] * (1 + _MOST_BLUR)
            require(is_held, "f may be flat beyond the proof's band")
        # A spill is a mean over all the codes, so it needs one limit on all their multipliers.
        most = _SPILL_COST / spill / 3 if spill else np.inf

        def minorant(multipliers: Array) -> Interval:
            sigma = multipliers.clip(-most, most)
            if band == (1, 1):
                # The ratios average 1, so within the blur Σ p(k|c)·|x − 1| is at most twice it.
                surplus = outcomes.mean(sigma) + 2 * blur * exact(np.abs(sigma).max(axis=0))
            else:
                surplus = outcomes.mean(maximum(low * exact(sigma), high * exact(sigma)))
            return outcomes.scores(sigma - (surplus + _SPILL_COST if spill else surplus))

        return minorant

    def blur(self) -> float | None:
        low, high, spill = self.f.zeros(1.0, 1.0)
        blur = min(1 - low, high - 1) + spill
        return blur if blur <= _MOST_BLUR else None
