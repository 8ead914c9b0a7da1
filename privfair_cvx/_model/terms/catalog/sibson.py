"""Sibson's α-information."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.atoms import Norm
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import CAP, Term, as_axes, as_real
from privfair_cvx._model.terms.f_information import Band
from privfair_cvx._model.terms.forms import Price
from privfair_cvx._model.terms.normal_form import Leakage
from privfair_cvx._model.terms.roles import Measure, ZeroLimit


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

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        outcomes, order = Outcomes.of(source, self.of), self.order
        scaled_rates = sparse.diags_array(outcomes.prior ** (1 / order))
        # Near zero the term is quadratic in the dependence, so no finite price would do there.
        at_zero = ZeroLimit(independence=True, cone=Band(outcomes, 1.0, 1.0))
        return _Sibson(outcomes, Norm(order), scaled_rates, order / (order - 1), at_zero)


class _Sibson(Leakage):
    def tighten(self, multipliers: Array, price: Price, *, search: bool) -> Array:
        """No rate is negative, so the best slopes are positive, and as long as the price allows."""
        positive = np.maximum(multipliers, 0.0)
        positive += ~positive.any(axis=0)
        return price.amount * positive / Norm(self._multiple).value(positive)
