"""Functions of the whole channel, which tell the codes apart."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from privfair_cvx._verify.checks import (
    Array,
    Unverifiable,
    require,
    shaped,
)
from privfair_cvx._verify.intervals import INFINITE, Interval, exact, where
from privfair_cvx._verify.terms.expression import Expression
from privfair_cvx._verify.terms.roles import (
    Coupled,
    Linear,
    Setting,
    Term,
    matrix_of,
)


def _possible_rows(on: Setting, matrix: Array) -> Array:
    require(on.n_codes is not None, "a term names the codes, but n_codes is not given")
    return shaped(matrix, len(on.source.possible), on.n_codes or 0)[on.source.possible]


def distortion(on: Setting, matrix: Any) -> Linear:
    return Linear(on.source.outcomes(None), exact(_possible_rows(on, matrix_of(matrix))))


def convex(on: Setting, function: Any) -> Term:
    """A user's own function: its coefficients if it is affine, or else its atoms."""
    if function.expression is not None:
        return _Listed(on, function.expression)
    if function.coefficients is None:
        raise Unverifiable(
            f"the file holds only the name of convex({function.name:.40}), whose atoms are not "
            "all among those that a file can hold"
        )
    data, rows = on.source.outcomes(None), _possible_rows(on, function.coefficients)
    require(function.coefficients[~on.source.possible] == 0, "an impossible symbol counts")
    return Linear(data, rows / data.p[:, None], function.constant)


class _Listed(Coupled):
    """Its inputs are the entries of the possible symbols' rows, in row-major order."""

    def __init__(self, on: Setting, record: Any) -> None:
        require(on.n_codes is not None, "a term names the codes, but n_codes is not given")
        self.outcomes, self.width = on.source.outcomes(None), 0
        self._shape = len(self.outcomes), on.n_codes or 0
        self._expression = Expression(record, self._shape[0] * self._shape[1], on.source.work)
        self._slopes, self._constants = np.hsplit(self._expression.inputs, [-1])

    def value(self, channel: Interval) -> Interval:
        affine = self._slopes @ channel.map(lambda end: end.reshape(-1, 1)) + self._constants
        # Each row of a channel sums to 1, so these affine parts are never negative.
        lowest = self._slopes.reshape(-1, *self._shape).min(axis=2)
        sums = [math.fsum(row) for row in np.hstack([lowest, self._constants]).tolist()]
        is_positive = np.array(sums)[:, None] >= 0
        return self._expression.value(where(is_positive, affine.clip(0), affine))[0]

    def least(self) -> Interval:
        return -INFINITE

    def greatest(self) -> Interval:
        return INFINITE

    def plane(self, multipliers: Array, price: Interval) -> tuple[Interval, Interval]:
        column = shaped(multipliers, len(self._slopes) - 1)[:, None]
        plane = self._expression.inputs.T @ self._expression.plane(column, price)
        slopes = plane[:-1].map(lambda end: end.reshape(self._shape))
        return slopes / self.outcomes.p[:, None], plane[-1, 0]
