"""A cost that is stated as one atom of a linear function of a code's rates r[k] = p(u|k).

Its value, its conic form, its minorants and its linear pieces all follow from that. The verifier's
kernel holds the same form, and a proof's multipliers are slopes of the atom, times the price.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from privfair_cvx._base.checks import Array
from privfair_cvx._model.expressions.atoms import Atom
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.terms.forms import Conic, Pieces, Price, linked
from privfair_cvx._model.terms.roles import Cost, LevelledCost, ZeroLimit

_AT_ONCE = 256  # How many symbols' own codes are held in memory together.
_FEW_ENTRIES = 20_000  # A smaller matrix is quicker to multiply when it is dense.


class NormalForm(Cost):
    """ψ = Σ_use weights[use] × atom(matrix · r)[use].

    Args:
        matrix: [use × argument, k], dense or sparse. Each use of the atom has a run of its rows.
        in_parts: Whether each use is a part of its own, so that the term is the largest of them.
        at_zero: What a limit of zero means.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        atom: Atom,
        matrix: Any,
        *,
        n_uses: int = 1,
        weights: Array | float = 1.0,
        in_parts: bool = False,
        at_zero: ZeroLimit,
    ) -> None:
        self.outcomes, self.atom, self._at_zero = outcomes, atom, at_zero
        self.matrix = sparse.csr_array(matrix)
        if math.prod(matrix.shape) <= _FEW_ENTRIES:
            self.matrix = self.matrix.toarray()
        self.width, self.n_parts = matrix.shape[0], n_uses if in_parts else 1
        self._weights, self._in_parts = np.full(n_uses, weights), in_parts
        self._arity = self.width // n_uses if n_uses else 1
        self._rows = np.arange(self.width).reshape(n_uses, self._arity)  # Those of each use.

    def by_argument(self, rows: Array) -> Array:
        """From [use × argument, u] to [argument, use, u], as an atom takes it."""
        return rows.reshape(len(rows) // self._arity, self._arity, rows.shape[-1]).swapaxes(0, 1)

    def by_code(self, channel: Array) -> Array:
        return self.of_rates(self.outcomes.rates(channel))

    def of_rates(self, rates: Array) -> Array:
        uses = self.atom.value(self.by_argument(self.matrix @ rates))
        return self._weights[:, None] * uses if self._in_parts else (self._weights @ uses)[None]

    def extremes(self) -> tuple[float, float]:
        """Merging codes never raises the sum, so these are the constant channel's and U = Y's."""
        outcomes, n_symbols = self.outcomes, len(self.outcomes.p)
        if not self.width:
            return 0.0, 0.0
        if outcomes.is_data:
            batches: Any = revealing_codes(n_symbols)
        else:
            batches = np.array_split(outcomes.given_k, n_symbols // _AT_ONCE + 1, axis=1)
        copied = sum(self.of_rates(rates).sum(axis=1) for rates in batches)
        least = 0.0 if self._at_zero.independence else self.total(np.ones((n_symbols, 1)))
        return least, float(np.max(copied))

    def at_zero(self) -> ZeroLimit:
        return self._at_zero

    def conic(self, cp: Any, channel: Any) -> Conic:
        if not self.width:
            return Conic(cp.Constant(0.0), [])
        return self.conic_of_parts(cp, channel, np.arange(len(self._weights)))

    def conic_of_parts(self, cp: Any, channel: Any, parts: Array) -> Conic:
        rows, rates, constraints = self._rows[parts].ravel(), self.outcomes.rates(channel), []
        if len(rows) > len(self.outcomes):  # Each row would otherwise hold the whole channel.
            rates, equality = linked(cp, rates, "p_u_given_k")
            constraints.append(equality)
        arguments, link = linked(cp, self.matrix[rows] @ rates, "arguments")
        uses = cp.Variable((len(parts), channel.shape[1]), name=self.atom.name)
        in_order = np.arange(len(rows)).reshape(len(parts), -1).T.ravel()
        v = cp.reshape(arguments[in_order], (self._arity, uses.size), order="C")
        above = cp.vec(cp.multiply(1 / self._weights[parts, None], uses), order="C")
        constraints += [link, *self.atom.epigraph(cp, v, above)]
        return Conic.of_cost(
            cp, uses if self._in_parts else cp.sum(uses, axis=0), constraints, link
        )

    def _prices(self, price: Price) -> tuple[Array, Array]:
        """The uses that have a price, and those prices."""
        each = price.amount * price.shares * np.ones(len(self._weights))
        return np.flatnonzero(each), each[each != 0]

    def minorant(self, multipliers: Array, price: Price) -> Array:
        """For any g in the atom's dual set, atom(M r) ≥ g·M r."""
        uses, prices = self._prices(price)
        matrix, reach = self.matrix, (prices * self._weights[uses])[:, None]
        if len(uses) < len(self._weights):
            rows = self._rows[uses].ravel()
            matrix, multipliers = matrix[rows], multipliers[rows]
        g = reach * self.atom.project(self.by_argument(multipliers) / reach)
        on_rates = matrix.T @ g.swapaxes(0, 1).reshape(multipliers.shape)
        return self.outcomes.spread(on_rates / self.outcomes.prior[:, None])

    def pieces(self, price: Price) -> Pieces | None:
        """Each vertex g of the dual set gives g·M r ≤ z / weight, where z is what a use costs."""
        if (vertices := self.atom.vertices(self._arity)) is None:
            return None
        uses, prices = self._prices(price)
        slopes = np.zeros((len(uses) * len(vertices), self.width))
        slopes[:, self._rows[uses].ravel()] = np.kron(np.eye(len(uses)), vertices)
        helpers = -np.kron(np.diag(1 / self._weights[uses]), np.ones((len(vertices), 1)))
        helpers = np.where(slopes.any(axis=1, keepdims=True), helpers, np.sign(helpers))
        return Pieces(slopes @ self.matrix @ self.outcomes.given_k, helpers, prices, slopes.T)


class Leakage(NormalForm, LevelledCost):
    """`multiple` × log Σ_u ψ, for a ψ between a code's probability and its largest rate."""

    def __init__(
        self, outcomes: Outcomes, atom: Atom, matrix: Any, multiple: float, at_zero: ZeroLimit
    ) -> None:
        super().__init__(outcomes, atom, matrix, at_zero=at_zero)
        self._multiple = multiple

    def value(self, channel: Array) -> float:
        return max(self._multiple * math.log(self.total(channel)), 0.0)

    def extremes(self) -> tuple[float, float]:
        return 0.0, math.log(self.width)

    def level(self, value: float) -> tuple[float, float]:
        """Each outcome's rates sum to 1, so no sum of ψ comes near twice their number."""
        return self.level_of_one_code(min(value, self._multiple * math.log(2.0 * self.width)))

    def level_of_one_code(self, value: float) -> tuple[float, float]:
        level = math.exp(value / self._multiple)
        return level, level / self._multiple


def revealing_codes(n_symbols: int) -> Iterator[Array]:
    """The columns of the channel U = Y, a few at a time, since all of them can fill the memory."""
    for start in range(0, n_symbols, _AT_ONCE):
        yield np.eye(n_symbols, min(_AT_ONCE, n_symbols - start), -start)
