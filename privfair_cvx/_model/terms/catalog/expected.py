"""The mean, over the codes, of a user's own convex function of the posterior."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.boxes import Corners
from privfair_cvx._model.expressions.expression import Expression
from privfair_cvx._model.expressions.own_functions import as_function, require_size
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import COST, REWARD, Term, as_axes
from privfair_cvx._model.terms.forms import Conic, Price, linked
from privfair_cvx._model.terms.roles import BoxedReward, Cost, Measure, ZeroLimit

MAX_VALUES = 1_000  # The function's coefficients are held in a dense table.
# A tangent is taken with this share of the prior mixed in: on the edge its slope can be infinite.
_INSIDE = 1e-13


class expected(Term):
    """Σ_u p(u) × function(p(K|u)), for your own convex function. It can be a reward or a cost.

    Most measures of what a code tells have this form. With `cp.sum_squares` it is the Brier score
    of the best forecast of K, less a constant. It is saved and verified like any other term.

    Args:
        function: Takes the posterior as a CVXPY vector, with an entry for each value of K, and
            returns a scalar that is convex by the DCP rules. It may be text in `q`, such as
            `"norm(q, 2)"`.
        of: The variable K: an axis name or a list of them.

    Examples:
        The most variance of a fair bit that a code can explain under ε = log 3:

        >>> import math, privfair_cvx as pf
        >>> from privfair_cvx.terms import expected, ldp
        >>> explained = expected(lambda q: (q[1] - 0.5) ** 2, of="Y")
        >>> bit, limit = pf.Source([1, 1], axes=["Y"]), ldp() <= math.log(3)
        >>> round(pf.Program(bit, maximize=explained, subject_to=limit).solve().objective, 4)
        0.0625

    References:
        M. H. DeGroot, "Uncertainty, information, and sequential experiments", Annals of
        Mathematical Statistics, 1962.
    """

    _roles = (REWARD, COST)

    def __init__(self, function: Any, of: Any) -> None:
        self.function = as_function(
            function, "q", "expected takes a function of the posterior, such as cp.sum_squares"
        )
        self.of = None if of is None else as_axes("expected", "of", of)

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        outcomes = Outcomes.of(source, self.of)
        if (size := len(outcomes.possible)) > MAX_VALUES:
            raise InputError(f"{size:,} values are past the limit of {MAX_VALUES:,}. Merge some.")
        if isinstance(self.function, Expression):
            return _Expected(outcomes, require_size(self.function, size))
        import cvxpy as cp

        from privfair_cvx._model.expressions import reading

        posterior = cp.Variable(size, name="q", nonneg=True)
        built, has_parameters = reading.build(self.function, posterior, "q")
        if built.size != 1:
            raise InputError(f"Its function must return a scalar, not the shape {built.shape}.")
        reading.require_convex(built)
        measure = _Expected(outcomes, reading.read(built, posterior, str(self.function)))
        measure.has_parameters = has_parameters
        return measure


class _Expected(Cost, BoxedReward):
    """ψ is the function's perspective at p(k, u). The multipliers are those of its arguments."""

    def __init__(self, outcomes: Outcomes, expression: Expression) -> None:
        if not expression.layers:
            raise InputError(
                "Its function is affine, so every channel gives it the same mean. Posteriors "
                "average to the prior."
            )
        self.outcomes, self.expression, self.width = outcomes, expression, expression.n_arguments
        self._affine = expression.inputs[:, np.append(outcomes.possible, True)].toarray()
        self._rows = self._affine[:, :-1] + self._affine[:, -1:]  # The constant multiplies p(u).
        if not np.isfinite(self.extremes()[0]):
            raise InputError("Its function is not finite at the prior, so no channel's mean is.")

    def worth(self, rates: Array) -> Array:
        return self.expression.value(self._rows @ (self.outcomes.prior[:, None] * rates))

    def by_code(self, channel: Array) -> Array:
        return self.worth(self.outcomes.rates(channel))[None]

    def is_infinite(self, channel: Array) -> bool:
        return self.expression.is_infinite(self._rows @ self.outcomes.joint @ channel)

    def extremes(self) -> tuple[float, float]:
        """By Jensen's inequality, those of a constant channel and of the data itself."""
        least = self.worth(np.ones((len(self.outcomes), 1)))
        return float(least[0]), float(self.worth(self.outcomes.given_k).sum())

    def at_zero(self) -> ZeroLimit:
        return ZeroLimit(independence=False)

    def conic(self, cp: Any, channel: Any) -> Conic:
        p_ku, equality = linked(cp, self.outcomes.joint @ channel, "p_ku")
        by_code, constraints = self.expression.conic(cp, self._rows @ p_ku)
        return Conic.of_cost(cp, by_code, [equality, *constraints], constraints[0])

    def minorant(self, multipliers: Array, price: Price) -> Array:
        plane = self.expression.minorant(multipliers, price.amount)
        return self.outcomes.spread(self._rows.T @ plane)

    def tangent(self, channel: Array) -> Array:
        rates, prior = self.outcomes.rates(channel), self.outcomes.prior
        x = self.outcomes.ratios(rates)[0] + _INSIDE
        return self._rows.T @ self.expression.tangent(self._rows @ (prior[:, None] * x))

    def decoder_rows(self) -> Array:
        return self.outcomes.joint

    @cached_property
    def _corners(self) -> Corners:
        return Corners(self.expression, self.outcomes, self._affine)

    @property
    def coordinates(self) -> Outcomes:
        return self._corners.coordinates

    def heights(self, x: Array) -> Array:
        return self._corners.heights(x)

    def secants(self, low: Array, high: Array) -> tuple[Array, Array]:
        return self._corners.secants(low, high)

    def blame(self, gaps: Array, low: Array, high: Array) -> Array:
        return self._corners.blame(gaps, low, high)
