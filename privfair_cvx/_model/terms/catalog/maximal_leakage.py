"""Maximal leakage."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.expressions.atoms import mixture
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import CAP, Term, as_axes, axes_arguments
from privfair_cvx._model.terms.forms import Conic, Pieces, Price, linked
from privfair_cvx._model.terms.roles import LevelledCost, Measure, ZeroLimit


class maximal_leakage(Term):
    """log Σ_u max_k p(u|k). Limit it with `<=`, or minimise it.

    Its exponential is the largest factor by which the code can raise the chance of guessing any
    function of K.

    Args:
        of: The variable K: an axis name or a list of them. The default is what the device sees.

    Examples:
        A fair bit may be guessed 1.5 times as often as without the code:

        >>> import math, privfair_cvx as pf
        >>> from privfair_cvx.terms import accuracy, maximal_leakage
        >>> bit, limit = pf.Source([1, 1], axes=["Y"]), maximal_leakage() <= math.log(1.5)
        >>> round(pf.Program(bit, maximize=accuracy("Y"), subject_to=limit).solve().objective, 4)
        0.75

    References:
        I. Issa, A. B. Wagner and S. Kamath, "An operational approach to information leakage", IEEE
        Transactions on Information Theory, 2020.
    """

    _roles = (CAP,)
    _in_nats = True

    def __init__(self, of: Any = None) -> None:
        self.of = None if of is None else as_axes("maximal_leakage", "of", of)

    def _arguments(self) -> dict[str, Any]:
        return axes_arguments(self.of)

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        return _MaximalLeakage(Outcomes.of(source, self.of))


class _MaximalLeakage(LevelledCost):
    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes, self.width = outcomes, len(outcomes)

    def by_code(self, channel: Array) -> Array:
        return self.outcomes.rates(channel).max(axis=0, keepdims=True)

    def value(self, channel: Array) -> float:
        return max(math.log(self.by_code(channel).sum()), 0.0)

    def level(self, value: float) -> tuple[float, float]:
        return self.level_of_one_code(min(value, math.log(2.0 * self.width)))  # No sum gets there.

    def level_of_one_code(self, value: float) -> tuple[float, float]:
        return math.exp(value), math.exp(value)

    def extremes(self) -> tuple[float, float]:
        return 0.0, math.log(self.width)

    def at_zero(self) -> ZeroLimit:
        return ZeroLimit(independence=True)

    def conic(self, cp: Any, channel: Any) -> Conic:
        rates, link = linked(cp, self.outcomes.rates(channel), "p_u_given_k")
        return Conic.of_cost(cp, cp.max(rates, axis=0), [link], link)

    def minorant(self, multipliers: Array, price: Price) -> Array:
        weights = mixture(multipliers, price.amount)
        return self.outcomes.spread(weights / self.outcomes.prior[:, None])

    def pieces(self, price: Price) -> Pieces:
        largest = -np.ones((self.width, 1))
        return Pieces(self.outcomes.given_k, largest, np.array([price.amount]), np.eye(self.width))
