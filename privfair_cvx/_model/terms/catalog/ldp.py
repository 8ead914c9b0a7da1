"""Local differential privacy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.atoms import tiled
from privfair_cvx._model.sources.chances import ldp_epsilon
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import CAP, Term, as_axes, as_matrix, as_real
from privfair_cvx._model.terms.forms import Conic, Pieces, Price, linked
from privfair_cvx._model.terms.rate_ratios import (
    LeastEpsilon,
    Pairs,
    require_few_pairs,
)
from privfair_cvx._model.terms.roles import Cap, Cone, Measure, ZeroLimit


class ldp(Term):
    """The ε of local differential privacy: the largest log(p(u|k) / p(u|k′)).

    Limit it with `<=`, or minimise it.

    Args:
        of: The variable K: an axis name or a list of them. The default is what the device sees.
        metric: The distances d[k, k′] between the values of K. The limit on a pair's ratio is then
            exp(ε·d[k, k′]), so that near values are hidden better than far ones.
        delta: The δ of (ε, δ)-privacy. Every set of codes A then has
            p(A|k) ≤ exp(ε)·p(A|k′) + δ.

    Examples:
        Randomised response is the best way to report a fair bit:

        >>> import math, privfair_cvx as pf
        >>> from privfair_cvx.terms import accuracy, ldp
        >>> bit = pf.Source([1, 1], axes=["Y"])
        >>> for limit in (ldp() <= math.log(3), ldp(delta=0.2) <= math.log(3)):
        ...     result = pf.Program(bit, maximize=accuracy("Y"), subject_to=limit).solve()
        ...     print(round(result.objective, 4))
        0.75
        0.8

    References:
        P. Kairouz, S. Oh and P. Viswanath, "Extremal mechanisms for local differential privacy",
        Journal of Machine Learning Research, 2016.
    """

    _roles = (CAP,)
    _in_nats = True

    def __init__(
        self, of: Any = None, *, metric: ArrayLike | None = None, delta: float = 0.0
    ) -> None:
        self.of = None if of is None else as_axes("ldp", "of", of)
        self.metric = None if metric is None else as_matrix("ldp", "metric", metric)
        self.delta = as_real("ldp: delta", delta)
        if not 0 <= self.delta < 1:
            raise InputError(f"ldp: delta must be at least 0 and below 1, not {delta}.")

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        outcomes = Outcomes.of(source, self.of)
        if self.metric is None and not self.delta:
            return _LargestRatio(outcomes)
        require_few_pairs(len(outcomes) * (len(outcomes) - 1))
        distances = self._distances(outcomes.possible)
        if len(outcomes) == 1 and not self.delta:  # There is no pair for a metric to measure.
            return _LargestRatio(outcomes)
        first, second = np.nonzero(~np.eye(len(outcomes), dtype=bool))
        pairs = Pairs(outcomes, first, second, distances[first, second])
        # Without δ, a pair's limit follows from those of two shorter steps.
        steps = np.where(np.eye(len(outcomes), dtype=bool), np.inf, distances)
        detours = (steps[first] + steps.T[second]).min(axis=1, initial=np.inf)
        return LeastEpsilon(pairs, self.delta, pairs.take(detours > pairs.distance))

    def _distances(self, possible: Array) -> Array:
        count = len(possible)
        if self.metric is None:
            return np.ones((possible.sum(),) * 2)
        if self.metric.shape != (count, count):
            raise InputError(
                f"metric has shape {self.metric.shape}, but {count} values call for {count, count}."
            )
        if len(wrong := np.argwhere((self.metric <= 0) & ~np.eye(count, dtype=bool))):
            k, other = wrong[0]
            raise InputError(
                f"metric[{k}, {other}] is {self.metric[k, other]:g}, and two values must be a "
                "positive distance apart. Merge values that must be treated alike."
            )
        return self.metric[np.ix_(possible, possible)]


class _LargestRatio(Cap):
    """With equal distances and no δ, only each code's highest and lowest rate matter."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes = outcomes

    def value(self, channel: Array) -> float:
        return ldp_epsilon(self.outcomes.rates(channel))

    def extremes(self) -> tuple[float, float]:
        return 0.0, np.inf

    def under(self, limit: float) -> Cone:
        return _RatioBound(self.outcomes, limit)

    def at_zero(self) -> ZeroLimit:
        return ZeroLimit(independence=True)


class _RatioBound(Cone):
    """The cone of columns whose rates p(u|k) lie within a factor exp(ε) of each other."""

    def __init__(self, outcomes: Outcomes, epsilon: float) -> None:
        self.outcomes, self.width, self._shrink = outcomes, len(outcomes), np.exp(-epsilon)

    def conic(self, cp: Any, channel: Any) -> Conic:
        rates, link = linked(cp, self.outcomes.rates(channel), "p_u_given_k")
        peaks = tiled(cp, cp.Variable(channel.shape[1], name="column_max"), self.width)
        near_peak = rates >= self._shrink * peaks
        return Conic(
            None,
            [link, rates <= peaks, near_peak],
            link,
            lambda: np.vdot(near_peak.dual_value, self._shrink * peaks.value),
        )

    def minorant(self, multipliers: Array, price: Price) -> Array:
        """Σ σ[k] r[k] ≤ 0 on the cone, once the positive σ sum to exp(−ε) of the negative."""
        up, down = np.maximum(multipliers, 0.0), np.maximum(-multipliers, 0.0)
        scale = np.minimum(self._shrink * down.sum(axis=0) / (up.sum(axis=0) + 1e-300), 1.0)
        return self.outcomes.spread((scale * up - down) / self.outcomes.prior[:, None])

    def pieces(self, price: Price) -> Pieces:
        both = np.hstack([np.eye(self.width), -np.eye(self.width)])
        peak = np.repeat([-1.0, self._shrink], self.width)[:, None]
        return Pieces(both.T @ self.outcomes.given_k, peak, np.zeros(1), both)
