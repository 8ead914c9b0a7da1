"""The rows that a predictor learns from, and what keeps it from singling any of them out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.tables.people import Headcount

# Stored logits are multiples of this, so their sums are exact in any order and in any language.
_LOGIT_STEP = 2.0**-16
# The probability of an outcome that no example has.
_NEGLIGIBLE = 1e-9

# What a predictor reads beside levels: the scaled numbers of a wide table as [row, column], the
# table as it was given for a user's own classifier, or nothing.
Values = Any


def rows_of(values: Values, rows: np.ndarray | slice) -> Values:
    """The chosen rows."""
    if values is None:
        return None
    return values.iloc[rows] if hasattr(values, "iloc") else values[rows]


@dataclass(frozen=True)
class Examples:
    """Rows of levels, each with the outcome to predict."""

    columns: Sequence[Levels]
    levels: np.ndarray  # [row, column]
    target: np.ndarray
    weights: np.ndarray
    people: Headcount
    n_outcomes: int
    min_count: int  # The fewest people that anything stored may rest on.
    values: Values = None

    def take(self, rows: np.ndarray) -> Examples:
        """The chosen rows."""
        return replace(
            self,
            levels=self.levels[rows],
            target=self.target[rows],
            weights=self.weights[rows],
            people=self.people[rows],
            values=rows_of(self.values, rows),
        )

    def of_common_outcomes(self) -> Examples:
        """Without the rows of a rare outcome, whose score would point at those few people."""
        common = self.people.by(self.target) >= self.min_count
        return self if common[self.target].all() else self.take(common[self.target])

    def common_levels(self, at: int) -> np.ndarray:
        """Which levels of one column enough people hold."""
        size = self.columns[at].other + 1
        return self.people.by(self.levels[:, at], size) >= self.min_count

    @property
    def present(self) -> np.ndarray:
        """The outcomes that occur."""
        return np.unique(self.target)

    @property
    def log_prior(self) -> np.ndarray:
        """The logits of a predictor that reads no column."""
        mass = np.bincount(self.target, self.weights, self.n_outcomes)
        return stored(np.log(np.maximum(mass / (mass.sum() or 1), _NEGLIGIBLE)))


def stored(logits: np.ndarray) -> np.ndarray:
    """Logits as a model keeps them."""
    return np.round(logits / _LOGIT_STEP) * _LOGIT_STEP + 0.0
