"""The largest distance between two groups' distributions of codes."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import COST, Term, as_axes, as_given, axes_arguments
from privfair_cvx._model.terms.forms import Conic, Pieces, Price, linked
from privfair_cvx._model.terms.roles import Cost, Measure, ZeroLimit

MAX_PAIRS = 20_000


class total_variation(Term):
    """The largest ½‖p(u|k,c) − p(u|k′,c)‖₁. It is a cost.

    It bounds the parity difference of every classifier built on the codes. Given the label, it
    bounds the difference in their error rates, which is equalized odds.

    Args:
        of: The variable K: an axis name or a list of them.
        given: The variable C, likewise. `{"S": 1}` keeps one value only: equal opportunity.

    Examples:
        Here the label is the group, so a parity budget of 0.2 allows an accuracy of 0.6:

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import accuracy, total_variation
        >>> source = pf.Source([[1, 0], [0, 1]], axes=["Z", "Y"])
        >>> fair = total_variation("Z") <= 0.2
        >>> round(pf.Program(source, maximize=accuracy("Y"), subject_to=fair).solve().objective, 4)
        0.6

    References:
        M. Hardt, E. Price and N. Srebro, "Equality of opportunity in supervised learning", NeurIPS,
        2016.
    """

    _roles = (COST,)

    def __init__(self, of: Any, given: Any = None) -> None:
        self.of = None if of is None else as_axes("total_variation", "of", of)
        self.given = as_given("total_variation", given)

    def _arguments(self) -> dict[str, Any]:
        return {"of": None} | axes_arguments(self.of, self.given)

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        return _TotalVariation(Outcomes.of(source, self.of, self.given))


class _TotalVariation(Cost):
    """One part for each pair k < k′ within a context, in row-major order."""

    def __init__(self, outcomes: Outcomes) -> None:
        sizes = np.bincount(outcomes.context)
        self.outcomes = outcomes
        self.width = self.n_parts = int((sizes * (sizes - 1) // 2).sum())

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        if self.width > MAX_PAIRS:
            raise InputError(
                f"total_variation compares {self.width:,} pairs of groups, past the limit of "
                f"{MAX_PAIRS:,}. Pool the small groups."
            )
        context = self.outcomes.context
        first, second = np.nonzero(np.triu(context[:, None] == context, 1))
        return first, second

    def by_code(self, channel: Array) -> Array:
        (first, second), rates = self._pairs, self.outcomes.rates(channel)
        return np.abs(rates[first] - rates[second]) / 2

    def extremes(self) -> tuple[float, float]:
        return 0.0, 1.0

    def at_zero(self) -> ZeroLimit:
        return ZeroLimit(independence=True)

    def conic(self, cp: Any, channel: Any) -> Conic:
        if not self.width:
            return Conic(cp.Constant(0.0), [])
        return self.conic_of_parts(cp, channel, np.arange(self.width))

    def conic_of_parts(self, cp: Any, channel: Any, parts: Array) -> Conic:
        first, second = (ends[parts] for ends in self._pairs)
        rates, equality = linked(cp, self.outcomes.rates(channel), "p_u_given_k")
        gaps, link = linked(cp, rates[first] - rates[second], "group_gaps")
        return Conic.of_cost(cp, cp.abs(gaps) / 2, [link, equality], link)

    def minorant(self, multipliers: Array, price: Price) -> Array:
        priced = np.flatnonzero(price.shares)
        first, second = (ends[priced] for ends in self._pairs)
        reach = price.amount * price.shares[priced, None] / 2
        sigma = np.clip(multipliers[priced], -reach, reach)
        net = np.zeros((len(self.outcomes), sigma.shape[1]))
        np.add.at(net, first, sigma)
        np.subtract.at(net, second, sigma)
        return self.outcomes.spread(net / self.outcomes.prior[:, None])

    def pieces(self, price: Price) -> Pieces:
        (first, second), rates = self._pairs, self.outcomes.given_k
        priced = np.flatnonzero(price.shares)
        gaps, chosen = (
            rates[first[priced]] - rates[second[priced]],
            np.arange(self.width)[:, None] == priced,
        )
        sizes = -np.tile(np.eye(len(priced)), (2, 1))
        costs = price.amount * price.shares[priced] / 2
        return Pieces(
            np.vstack([gaps, -gaps]), sizes, costs, np.hstack([1.0 * chosen, -1.0 * chosen])
        )
