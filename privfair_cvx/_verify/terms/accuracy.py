"""The expected gain of the best decision from the code."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._base.records.proofs import Charge
from privfair_cvx._verify.checks import (
    Array,
    shaped,
)
from privfair_cvx._verify.intervals import Interval, joined
from privfair_cvx._verify.terms.roles import (
    Cost,
    Minorant,
    PiecewiseLinear,
    Setting,
    matrix_of,
    mixture,
)


class Accuracy(Cost, PiecewiseLinear):
    """ψ = Σ_c max_a Σ_k gain[a, k] p(c, k, u). The rows are each context's actions in turn."""

    def __init__(self, on: Setting, of: Any, gain: Any = None, given: Any = None) -> None:
        self.outcomes = outcomes = on.source.outcomes(of, given)
        n_values, n_symbols = len(on.source.outcomes(of).possible), len(outcomes.p)
        self._shape = len(outcomes.sizes), n_values if gain is None else len(matrix_of(gain))
        self.width = self._shape[0] * self._shape[1]
        size = self.width * max(n_values, len(outcomes), n_symbols)
        on.source.work.plan("accuracy", steps=size * (10 + n_symbols / 10), entries=size)
        gains = np.eye(n_values) if gain is None else shaped(gain.entries, self._shape[1], n_values)
        by_outcome = gains[:, np.flatnonzero(outcomes.possible) % n_values].T
        is_within = outcomes.context[:, None] == np.arange(self._shape[0])
        table = (is_within[:, :, None] * by_outcome[:, None]).reshape(len(outcomes), self.width)
        self._scores = outcomes.scores(table)
        self._rows = self._scores.T * outcomes.p

    def _best(self, gains: Interval) -> Interval:
        """The sum, over the contexts and the columns, of the best action's gain."""
        return gains.map(lambda end: end.reshape(*self._shape, -1)).max(1).sum(None)

    def value(self, channel: Interval) -> Interval:
        return self._best(self._rows @ channel)

    def least(self) -> Interval:
        return self._best(self._rows.sum(1))

    def greatest(self) -> Interval:
        return self._best(self._rows)

    @property
    def actions(self) -> list[Interval]:
        size = self._shape[1]
        return [self._scores[:, start : start + size] for start in range(0, self.width, size)]

    def decoder_scores(self, decoders: Array) -> Interval:
        return self._scores @ shaped(decoders, self.width, decoders.shape[-1])

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        """The best action gains at least as much as any mixture of actions."""
        return lambda multipliers: (
            self._scores
            @ joined([mixture(own, price) for own in np.split(multipliers, self._shape[0])])
        )

    def blur(self) -> None:
        return None
