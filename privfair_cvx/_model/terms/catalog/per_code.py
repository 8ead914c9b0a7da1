"""A limit on what each single code reveals, in place of the average over the codes."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import CAP, Term, label
from privfair_cvx._model.terms.forms import Conic, Pieces, Price
from privfair_cvx._model.terms.normal_form import revealing_codes
from privfair_cvx._model.terms.roles import Cap, Cone, Cost, Measure, ZeroLimit

MAX_PARTS = 256  # Each part is priced apart from the others.
_LEAST_PRICE = 1e-13  # Below this, a code's own price is a solver's way of writing zero.
_ACCURACY = 1e-9  # Of a minorant with no exact formula. A code's price multiplies the loss.


class per_code(Term):
    """The largest value that a term gives any one code. Limit it with `<=`, or minimise it.

    Most terms are averages over the codes, so a rare code may reveal a great deal. This holds every
    code to the limit. `per_code(information("Z"))` is the largest divergence of a posterior from
    the prior, and `per_code(maximal_leakage())` is the pointwise maximal leakage.

    Args:
        term: One `information`, `accuracy`, `total_variation`, `expected`, `maximal_leakage` or
            `sibson`.

    Examples:
        No code may make either value of a fair bit more than 70% likely:

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import accuracy, information, per_code
        >>> bit, limit = pf.Source([1, 1], axes=["Y"]), per_code(accuracy("Y")) <= 0.7
        >>> round(pf.Program(bit, maximize=information("Y"), subject_to=limit).solve().objective, 4)
        0.0823

    References:
        S. Saeidian, G. Cervia, T. J. Oechtering and M. Skoglund, "Pointwise maximal leakage", IEEE
        Transactions on Information Theory, 2023.
    """

    _roles = (CAP,)

    def __init__(self, term: Term) -> None:
        if not isinstance(term, Term):
            raise InputError(
                f"per_code takes one term with no weight, such as information('Z'), not {term!r}."
            )
        self.term, self._in_nats = term, term._in_nats

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        inner = self.term._measure(source, n_codes)
        if not isinstance(inner, Cost):
            raise InputError(
                f"{label(self.term)} is not an average over codes that can be relabelled, so it "
                "gives a single code no value. Limit it directly."
            )
        if inner.n_parts > MAX_PARTS:
            raise InputError(
                f"It compares {inner.n_parts:,} pairs of groups, past the limit of {MAX_PARTS}."
            )
        return _WorstCode(inner)


class _WorstCode(Cap):
    def __init__(self, inner: Cost) -> None:
        self.outcomes, self.inner = inner.outcomes, inner
        self.expression, self.has_parameters = inner.expression, inner.has_parameters

    def value(self, channel: Array) -> float:
        m = self.outcomes.p @ channel
        scaled = channel[:, m > 0] / m[m > 0]
        worst = self.inner.by_code(scaled).max(axis=0, initial=-np.inf).argmax()
        return self.inner.value(scaled[:, [worst]])

    def extremes(self) -> tuple[float, float]:
        return self.inner.extremes()[0], math.inf

    def under(self, limit: float) -> Cone:
        if cone := self.inner.cone(limit):
            return cone
        if limit >= self._greatest:
            return _AnyCode(self.outcomes, self.inner.width + self.inner.n_parts)
        return _EachCode(self.inner, self.inner.level_of_one_code(limit))

    @cached_property
    def _greatest(self) -> float:
        """ψ is convex, so no code has a higher value than one that reveals a symbol."""
        return max(map(self.value, revealing_codes(len(self.outcomes.p))))

    def at_zero(self) -> ZeroLimit:
        """Where the average is zero only under independence, so is every code's value."""
        return ZeroLimit(self.inner.at_zero().independence)


class _AnyCode(Cone):
    """A limit that no code can reach. Its multipliers are zero, so its size plays no part."""

    def __init__(self, outcomes: Outcomes, width: int) -> None:
        self.outcomes, self.width = outcomes, width

    def conic(self, cp: Any, channel: Any) -> Conic:
        link = cp.Variable((self.width, channel.shape[1])) == 0
        return Conic(None, [link] if self.width else [], link, lambda: 0.0)

    def minorant(self, multipliers: Array, price: Price) -> Array:
        return np.zeros((len(self.outcomes.p), multipliers.shape[1]))

    def tighten(self, multipliers: Array, price: Price, *, search: bool) -> Array:
        return np.zeros_like(multipliers)

    def pieces(self, price: Price) -> Pieces:
        """The one inequality is that the code's probability is not negative."""
        rows, multipliers = -self.outcomes.p[None], np.zeros((self.width, 1))
        return Pieces(rows, np.empty((1, 0)), np.empty(0), multipliers)


class _EachCode(Cone):
    """The columns with ψ(w) ≤ level × p·w, for each part of the inner term.

    The multipliers are the inner term's, and then a price γ ≥ 0 for each part. If a·w ≤ γ·ψ(w) for
    every w, then a − γ × level × p is at most zero on the cone.
    """

    def __init__(self, inner: Cost, level: tuple[float, float]) -> None:
        self.outcomes, self._inner, (self._level, self._growth) = inner.outcomes, inner, level
        self.width = inner.width + inner.n_parts

    def _unit_price(self, part: int) -> Price:
        return Price(1.0, np.eye(self._inner.n_parts)[part], _ACCURACY)

    def conic(self, cp: Any, channel: Any) -> Conic:
        """The inner term, with the rows of the allowances joined to its link."""
        inner, n_codes = self._inner, channel.shape[1]
        pose = inner.f_information.linked_conic if inner.f_information else inner.conic
        own = pose(cp, channel)
        spare = cp.Variable((inner.n_parts, n_codes), name="minus_allowance")
        m = np.tile(self.outcomes.p, (inner.n_parts, 1)) @ channel
        left, right = own.link.args
        link = cp.vstack([left, spare]) == cp.vstack([right, -self._level * m])
        within = cp.reshape(own.by_code, spare.shape, order="C") + spare <= 0
        constraints = [link, within, *(c for c in own.constraints if c is not own.link)]
        return Conic(
            None,
            constraints,
            link,
            lambda: -self._growth * np.vdot(link.dual_value[inner.width :], m.value),
        )

    def minorant(self, multipliers: Array, price: Price) -> Array:
        inner, scores = self._inner, np.zeros((len(self.outcomes.p), multipliers.shape[1]))
        for part, gamma in enumerate(multipliers[inner.width :]):
            priced = gamma > 0
            sigma = multipliers[: inner.width, priced] / gamma[priced]
            under = inner.minorant(sigma, self._unit_price(part))
            scores[:, priced] += gamma[priced] * (under - self._level)
        return scores

    def tighten(self, multipliers: Array, price: Price, *, search: bool) -> Array:
        inner, tight = self._inner, multipliers.copy()
        sigma, gammas = tight[: inner.width], tight[inner.width :]
        gammas[gammas < _LEAST_PRICE] = 0.0
        if inner.n_parts == 1 and (priced := gammas[0] > 0).any():
            gamma = gammas[0, priced]
            unit = inner.tighten(sigma[:, priced] / gamma, self._unit_price(0), search=search)
            sigma[:, priced] = gamma * unit
        # A solver's noise over a tiny price can leave the domain of a conjugate.
        gammas[:, ~np.isfinite(self.minorant(tight, price)).all(axis=0)] = 0.0
        return tight

    def pieces(self, price: Price) -> Pieces | None:
        inner = self._inner.pieces(self._unit_price(0)) if self._inner.n_parts == 1 else None
        if inner is None:
            return None
        return Pieces(
            np.vstack([inner.rows, -self._level * self.outcomes.p]),
            np.vstack([inner.helpers, inner.costs]),
            np.zeros(len(inner.costs)),
            block_diag(inner.multipliers, 1.0),
        )

    def evidence(self, price: Price) -> dict[str, Any]:
        return self._inner.evidence(self._unit_price(0))
