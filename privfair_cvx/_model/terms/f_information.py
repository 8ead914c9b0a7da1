"""An f-information on one source: its value, derivatives, conic form and minorants.

With r[k] = p(u|k), m = p(u|c) and x = r/m, one code's part is ψ = Σ_k p(k) m f(x[k]). The methods
and the bound use more of this term than of any other, which is why it has a module of its own.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.divergences.fdivergence import TINY, Forms
from privfair_cvx._model.divergences.tangents import Tangents, fit_tangents
from privfair_cvx._model.expressions.atoms import tiled
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.terms.forms import Conic, Pieces, Price, linked
from privfair_cvx._model.terms.roles import BoxedReward, Cone, Cost, ZeroLimit

# A decoder is taken at a ratio no lower than this: at zero it would put an infinite cost into a
# solver.
_LEAST_RATIO = 1e-13
# f* rises, so raising its argument by this share covers the rounding in that argument.
_NUDGE = 1e-12


class Information(Cost, BoxedReward):
    def __init__(self, outcomes: Outcomes, f: Forms) -> None:
        self.outcomes, self.f = outcomes, f
        self.width, self.smooth = len(outcomes), f.smooth
        self._fitted: dict[int, Tangents] = {}

    @property
    def f_information(self) -> Information:  # type: ignore[override]
        return self

    @property
    def _largest_ratio(self) -> float:
        return float(1 / self.outcomes.share.min())

    def worth(self, rates: Array) -> Array:
        """ψ of each column of rates p(u|k)."""
        x, m = self.outcomes.ratios(rates)
        if self.f.name == "kl":  # The commonest case by far, and it never warns.
            values = x * np.log(x + TINY) - (x - 1)
        else:
            with np.errstate(divide="ignore", over="ignore"):
                values = self.f.value(x) - self.f.tilt * (x - 1) if self.f.tilt else self.f.value(x)
        prior = self.outcomes.prior
        return prior @ values * m[0] if len(m) == 1 else prior @ (values * m)

    def by_code(self, channel: Array) -> Array:
        return self.worth(self.outcomes.rates(channel))[None]

    def value(self, channel: Array) -> float:
        return max(sum(self.worth(self.outcomes.rates(channel)).tolist()), 0.0)

    def is_infinite(self, channel: Array) -> bool:
        x, m = self.outcomes.ratios(self.outcomes.rates(channel))
        return self.f.is_infinite_at(x[np.broadcast_to(m > 0, x.shape)])

    def extremes(self) -> tuple[float, float]:
        outcomes = self.outcomes
        if not outcomes.is_data:
            return 0.0, float(self.worth(outcomes.given_k).sum())
        with np.errstate(divide="ignore", over="ignore"):
            p, at_zero = outcomes.p, self.f.value(np.zeros(1))[0] if len(outcomes) > 1 else 0.0
            return 0.0, float(p @ (p * self.f.value(1 / p) + (1 - p) * at_zero))

    def tangent(self, channel: Array, least: float = _LEAST_RATIO) -> Array:
        """Under KL this is log(p(k|u) / p(k)): equations (4) and (5) of the slides."""
        x = self.outcomes.ratios(self.outcomes.rates(channel))[0]
        if self.f.name == "kl":
            return np.log(np.maximum(x, least))
        low, high = self.f.domain
        x = np.clip(x, max(least, low * (1 + 1e-9)), high * (1 - 1e-9))
        slope = self.f.slope(x)
        return slope + self.outcomes.mean(self.f.value(x) - x * slope)

    @property
    def coordinates(self) -> Outcomes:
        return self.outcomes

    def heights(self, x: Array) -> Array:
        return self.f.value(x)

    def secants(self, low: Array, high: Array) -> tuple[Array, Array]:
        """f is convex, so it lies under its chord on each outcome's interval."""
        return self.f.value(low), self.f.value(high)

    def decoder_rows(self) -> Array:
        return self.outcomes.joint

    def decoder_scores(self, decoders: Array) -> Array:
        return self.outcomes.spread(decoders)

    def gradient(self, channel: Array) -> Array:
        """The scores of the exact tangent, at a positive channel."""
        return self.outcomes.spread(self.tangent(channel, 1e-100))

    def hessian_factor(self, channel: Array) -> Array:
        """Scores F[j, u, y] whose squares, summed over j, are the Hessian in column u.

        The Hessian is Σ_k p(k) f″(x)/m · (dr − x·dm)². Within a context those rows obey one linear
        relation, so a reflection folds the first of them into the others.
        """
        assert self.f.curvature is not None
        outcomes, (eye, means, later, head, scores) = self.outcomes, self._hessian_parts
        x, m = outcomes.ratios(np.maximum(outcomes.rates(channel), 1e-100))
        size = np.sqrt(outcomes.prior[:, None] * self.f.curvature(x) / m) + 1e-100
        rows = size[:, :, None] * (eye - x[:, :, None] * means)
        normal = outcomes.share[:, None] / size
        lengths = np.sqrt(np.add.reduceat(normal**2, outcomes.first))[outcomes.context[later]]
        return (
            rows[later] - (normal[later] / (lengths + normal[head]))[:, :, None] * rows[head]
        ) @ scores

    @cached_property
    def _hessian_parts(self) -> tuple[Array, ...]:
        """What `hessian_factor` needs at any channel. `head` begins a later outcome's context."""
        outcomes, eye = self.outcomes, np.eye(self.width)
        later = np.setdiff1d(np.arange(self.width), outcomes.first)
        head = outcomes.first[outcomes.context[later]]
        return eye[:, None], outcomes.mean(eye)[:, None], later, head, outcomes.given_k / outcomes.p

    def entries(self, cp: Any, p: Any, q: Any) -> tuple[Any, list[Any]]:
        """The perspective q·f(p/q) of two expressions, as one vector, and what it needs."""
        if p.ndim == 2:
            p, q = cp.vec(p, order="C"), cp.vec(q, order="C")
        if self.f.perspective is not None:
            return self.f.perspective(cp, p, q)
        from privfair_cvx._model.divergences.perspective import perspective

        return perspective(self.f, self._largest_ratio, p, q)

    def of_joint(self, cp: Any, p_ku: Any) -> tuple[Any, list[Any]]:
        """The term as a function of the joint distribution p(k, u)."""
        entries, cones = self.entries(cp, p_ku, _if_independent(self.outcomes, p_ku))
        return cp.sum(entries), cones

    def of_rows(self, cp: Any, p_y: Array, rows: Any, p_u: Any) -> tuple[Any, list[Any]]:
        """For the data: Σ p(y) p(u) f(rows[y, u] / p(u)).

        p(y) stays outside the cones, so that a rare symbol is scaled like any other.
        """
        entries, cones = self.entries(cp, rows, tiled(cp, p_u, len(p_y)) if rows.ndim == 2 else p_u)
        return np.repeat(p_y, p_u.size) @ entries, cones

    def conic(self, cp: Any, channel: Any) -> Conic:
        if self.outcomes.is_data:
            p_u, equality = linked(cp, self.outcomes.p @ channel, "p_u")
            level, cones = self.of_rows(cp, self.outcomes.p, channel, p_u)
            return Conic(level, [equality, *cones])
        return self.linked_conic(cp, channel)

    def linked_conic(self, cp: Any, channel: Any) -> Conic:
        """`conic`, with multipliers even for the data."""
        p_ku, link = linked(cp, _joint_with_code(cp, self.outcomes, channel), "p_ku")
        outcomes, weights = self.outcomes, np.ones(self.width)
        if outcomes.is_data:  # p(y) stays outside the cones, as in `of_rows`.
            weights, rows = outcomes.p, cp.multiply(1 / outcomes.p[:, None], p_ku)
            p_u, equality = linked(cp, outcomes.p @ rows, "p_u")
            entries, cones = self.entries(cp, rows, tiled(cp, p_u, self.width))
            cones = [equality, *cones]
        else:
            entries, cones = self.entries(cp, p_ku, _if_independent(outcomes, p_ku))
        by_code = weights @ cp.reshape(entries, p_ku.shape, order="C")
        return Conic.of_cost(cp, by_code, [link, *cones], link)

    def tangents(self, price: Price) -> Tangents | None:
        """The lines that stand in for f*, where it has no formula."""
        if self.f.conjugate is not None or self.f.lines is not None:
            return self.f.lines
        # A few accuracies serve every price, so that the lines are seldom fitted again.
        step = min(max(math.floor(math.log(price.accuracy / price.amount, 4)), -19), -7)
        if step not in self._fitted:
            f, largest = self.f, self._largest_ratio
            self._fitted[step] = fit_tangents(f.value, largest, 4.0**step, f.domain)
        return self._fitted[step]

    def evidence(self, price: Price) -> dict[str, Any]:
        lines = self.tangents(price)
        if lines is None or lines.points is None:
            return {}
        return {"tangent_points": lines.points, "domain": lines.domain}

    def _conjugate(self, price: Price) -> tuple[Callable[[Array], Array], float]:
        lines = self.tangents(price)
        conjugate = lines.conjugate if lines else self.f.conjugate
        assert conjugate is not None
        return conjugate, lines.slope_limit if lines else self.f.slope_limit

    def surplus(self, sigma: Array, price: Price) -> Array:
        """δ = price × the mean of f*(σ/price), so that (σ − δ)·p(k, u) ≤ price × ψ.

        That is the Fenchel-Young inequality, summed over a context.
        """
        conjugate, limit = self._conjugate(price)
        with np.errstate(all="ignore"):
            x = sigma / price.amount
            x += _NUDGE * np.abs(x)
            values = conjugate(x)
            # Past its domain a formula for f* can come out finite, and far too low.
            values = values if limit == np.inf else np.where(x <= limit, values, np.inf)
            values += _NUDGE * np.abs(values)
            means = self.outcomes.mean(values)
            if not np.isfinite(means).all():  # One context's infinity must not spoil the others.
                is_finite = values < np.inf
                means = self.outcomes.mean(np.where(is_finite, values, 0.0))
                means[self.outcomes.mean(1.0 - is_finite) > 0] = np.inf
            return price.amount * means

    def minorant(self, multipliers: Array, price: Price) -> Array:
        return self.outcomes.spread(multipliers - self.surplus(multipliers, price))

    def tighten(self, multipliers: Array, price: Price, *, search: bool) -> Array:
        return multipliers - self.shift(multipliers, price, search=search)

    def slope_at_one(self, price: Price) -> float:
        """The σ at which `surplus` is zero, and below which it is not positive."""
        return price.amount * (float(self.f.slope(np.ones(1))[0]) - self.f.tilt)

    def shift(self, sigma: Array, price: Price, *, search: bool) -> Array:
        """A ν for each context that makes ν + surplus(σ − ν) small, and never infinite."""
        outcomes, amount = self.outcomes, price.amount
        top = outcomes.extreme(np.maximum, sigma)
        if self.f.name == "kl":  # The best ν is known: this is the Donsker-Varadhan inequality.
            return top + amount * np.log(outcomes.mean(np.exp((sigma - top) / amount)) + TINY)
        limit = self._conjugate(price)[1]
        room = 10 * _NUDGE * (1 + np.abs(top) + amount * min(abs(limit), 1e6))
        least = top - amount * limit + room
        if not search:
            return np.maximum(least, 0.0)
        at_one = self.slope_at_one(price)
        low = np.maximum(outcomes.extreme(np.minimum, sigma) - at_one, least)
        high = np.maximum(top - at_one, low)
        for _ in range(45):  # The function is convex in ν, so two values say which way to go.
            a, b = 0.55 * low + 0.45 * high, 0.45 * low + 0.55 * high
            rising = a + self.surplus(sigma - a, price) < b + self.surplus(sigma - b, price)
            low, high = np.where(rising, low, a), np.where(rising, b, high)
        return high

    def pieces(self, price: Price) -> Pieces | None:
        lines, outcomes = self.f.lines, self.outcomes
        if lines is None:
            return None
        rates, eye = outcomes.given_k, np.eye(self.width)
        rows = [
            a * rates - b * outcomes.mean(rates)
            for a, b in zip(lines.slopes, lines.offsets, strict=True)
        ]
        slopes = np.kron(lines.slopes, eye / outcomes.prior[:, None])
        return Pieces(
            np.vstack(rows), -np.tile(eye, (len(rows), 1)), price.amount * outcomes.prior, slopes
        )

    def at_zero(self) -> ZeroLimit:
        """Every ratio lies where f is flat, which is only at 1 if f is strictly convex there."""
        return ZeroLimit(self.f.flat == (1.0, 1.0), Band(self.outcomes, *self.f.flat))


class Band(Cone):
    """An information of zero: every ratio x lies where f is flat. Mostly that is x = 1."""

    def __init__(self, outcomes: Outcomes, low: float, high: float) -> None:
        # No ratio can be above 1/p(k|c), which keeps the band finite.
        self.low, self.high = low, min(high, 2 / outcomes.share.min())
        self.outcomes, self.width, self.smooth = outcomes, len(outcomes), low == high

    def evidence(self, price: Price) -> dict[str, Any]:
        return {"band": (self.low, self.high)}

    def conic(self, cp: Any, channel: Any) -> Conic:
        outcomes = self.outcomes
        p_ku, link = linked(cp, _joint_with_code(cp, outcomes, channel), "p_ku")
        totals, equality = linked(cp, _by_context(outcomes) @ p_ku, "p_cu")
        expected = outcomes.averaging.T @ totals
        if self.low < self.high:
            band = [p_ku >= self.low * expected, p_ku <= self.high * expected]
        else:  # The first equation of each context follows from the others.
            later = np.setdiff1d(np.arange(len(outcomes)), outcomes.first)
            band = [p_ku[later] == expected[later]] if len(later) else []
        return Conic(None, [link, equality, *band], link)

    def minorant(self, multipliers: Array, price: Price) -> Array:
        surplus = self.outcomes.mean(np.maximum(self.low * multipliers, self.high * multipliers))
        return self.outcomes.spread(multipliers - surplus)

    def tighten(self, multipliers: Array, price: Price, *, search: bool) -> Array:
        """The best shift is a quantile of σ, at which the ratios can average 1."""
        if self.low == self.high:
            return multipliers - self.outcomes.mean(multipliers)
        shifted, cut = multipliers.copy(), (self.high - 1) / (self.high - self.low)
        for members in np.split(np.arange(self.width), self.outcomes.first[1:]):
            order = np.argsort(multipliers[members], axis=0)
            below = (self.outcomes.share[members][order].cumsum(axis=0) < cut).sum(axis=0)
            chosen = np.take_along_axis(order, np.minimum(below, len(members) - 1)[None], axis=0)
            shifted[members] -= np.take_along_axis(multipliers[members], chosen, axis=0)
        return shifted

    def pieces(self, price: Price) -> Pieces:
        rates, eye = self.outcomes.given_k, np.diag(1 / self.outcomes.prior)
        means = self.outcomes.mean(rates)
        rows = np.vstack([rates - self.high * means, self.low * means - rates])
        return Pieces(rows, np.empty((len(rows), 0)), np.empty(0), np.hstack([eye, -eye]))


def _by_context(outcomes: Outcomes) -> Array:
    return (outcomes.averaging > 0).astype(float)


def _joint_with_code(cp: Any, outcomes: Outcomes, channel: Any) -> Any:
    if outcomes.is_data:
        return cp.multiply(outcomes.p[:, None], channel)
    return outcomes.joint @ channel


def _if_independent(outcomes: Outcomes, p_ku: Any) -> Any:
    """What p(k, u) would be if the code told nothing within a context."""
    return (outcomes.averaging.T @ _by_context(outcomes)) @ p_ku
