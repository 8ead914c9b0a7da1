"""Sibson's α-information."""

from __future__ import annotations

import math
from typing import Any

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.atoms import mixture
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import CAP, Term, as_axes, as_real, axes_arguments
from privfair_cvx._model.terms.f_information import Band
from privfair_cvx._model.terms.forms import Conic, Price, linked, tiled
from privfair_cvx._model.terms.roles import LevelledCost, Measure, ZeroLimit


class sibson(Term):
    """Sibson's information of order α. Limit it with `<=`, or minimise it.

    The value is α/(α − 1) · log Σ_u (Σ_k p(k) p(u|k)^α)^(1/α). It rises with α, from I(K;U) to
    the maximal leakage.

    Args:
        order: α, from 1.01 to 100. Nearer the ends, use `information` or `maximal_leakage`.
        of: The variable K: an axis name or a list of them. The default is what the device sees.

    Examples:
        Sending a fair bit as it is costs log 2 at every order:

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import information, sibson
        >>> bit = pf.Source([1, 1], axes=["Y"])
        >>> result = pf.Program(bit, maximize=information("Y")).solve()
        >>> round(result.value(sibson(2)), 4)
        0.6931

    References:
        R. Sibson, "Information radius", Zeitschrift für Wahrscheinlichkeitstheorie und verwandte
        Gebiete, 1969.
    """

    _roles = (CAP,)
    _in_nats = True

    def __init__(self, order: float, of: Any = None) -> None:
        self.order = as_real("sibson: order", order)
        self.of = None if of is None else as_axes("sibson", "of", of)
        if not 1.01 <= self.order <= 100:
            raise InputError(f"sibson: order must be from 1.01 to 100, not {order}.")

    def _arguments(self) -> dict[str, Any]:
        return {"order": self.order} | axes_arguments(self.of)

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        return _Sibson(Outcomes.of(source, self.of), self.order)


class _Sibson(LevelledCost):
    """ψ is a norm of the rates, so by Hölder's inequality its minorants are the dual unit ball.

    The multipliers are those of p(k)^(1/α)·p(u|k), whose plain α-norm is ψ. On that scale a
    solver's error in a rare outcome's multiplier stays small in the dual norm.
    """

    def __init__(self, outcomes: Outcomes, order: float) -> None:
        self.outcomes, self.width, self._order = outcomes, len(outcomes), order
        self._dual_order = order / (order - 1)
        self._scale = outcomes.prior[:, None] ** (1 / order)

    def by_code(self, channel: Array) -> Array:
        return _norm(self._scale * self.outcomes.rates(channel), self._order)[None]

    def value(self, channel: Array) -> float:
        return max(self._dual_order * math.log(self.by_code(channel).sum()), 0.0)

    def level(self, value: float) -> tuple[float, float]:
        return self.level_of_one_code(min(value, self._dual_order * math.log(2.0 * self.width)))

    def level_of_one_code(self, value: float) -> tuple[float, float]:
        level = math.exp(value / self._dual_order)
        return level, level / self._dual_order

    def extremes(self) -> tuple[float, float]:
        return 0.0, math.log(self.width)

    def conic(self, cp: Any, channel: Any) -> Conic:
        """r ≤ z^(1/α)·n^(1 − 1/α) for each entry, with Σ z = n, says that n ≥ ‖r‖."""
        scaled = cp.multiply(self._scale, self.outcomes.rates(channel))
        rates, link = linked(cp, scaled, "scaled_rates")
        powers = cp.Variable(rates.shape, name="scaled_powers")
        norms, equality = linked(cp, cp.sum(powers, axis=0), "norms")
        entries = (
            cp.vec(part, order="C") for part in (powers, tiled(cp, norms, self.width), rates)
        )
        cones = cp.PowCone3D(*entries, 1 / self._order)
        return Conic.of_cost(cp, norms, [link, equality, cones], link)

    def minorant(self, multipliers: Array, price: Price) -> Array:
        sigma = mixture(multipliers, 1.0)
        sigma *= price.amount / _norm(sigma, self._dual_order)
        return self.outcomes.spread(sigma * self._scale / self.outcomes.prior[:, None])

    def at_zero(self) -> ZeroLimit:
        """Near zero the term is quadratic in the dependence, so no finite price would do."""
        return ZeroLimit(independence=True, cone=Band(self.outcomes, 1.0, 1.0))


def _norm(values: Array, order: float) -> Array:
    largest = values.max(axis=0) + 1e-300  # Dividing by it keeps the powers in range.
    return largest * ((values / largest) ** order).sum(axis=0) ** (1 / order)
