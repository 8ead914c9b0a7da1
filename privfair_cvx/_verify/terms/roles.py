"""The roles that a term can play in a proof. None has a mathematical default.

A sum over the codes is Σ_u ψ(W[:, u]) for a convex, homogeneous ψ, or the largest of several such
sums. A linear function of a column w is given by its scores g, and is Σ_y p(y) g[y] w[y]. A cost's
minorant takes any multipliers [row, cell] to scores under price × ψ. A cone's takes them to scores
that are at most 0 on each column that the constraint allows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from privfair_cvx._base.contracts import Contract
from privfair_cvx._base.records import statements as saved
from privfair_cvx._base.records.proofs import Charge
from privfair_cvx._verify.checks import (
    Array,
    Rejected,
    require,
    shaped,
)
from privfair_cvx._verify.divergences import Function
from privfair_cvx._verify.intervals import Interval, exact
from privfair_cvx._verify.source import Outcomes, Source

Minorant = Callable[[Array], Interval]


@dataclass(frozen=True)
class Setting:
    """What a term is set on."""

    source: Source
    n_codes: int | None
    own_f: Function | None = None


class Term(Contract, ABC):
    """The constructor of a kind takes the `Setting`, and then the saved arguments by name.

    Attributes:
        width: How many multipliers choose one minorant.
        steps: The work for each of them.
        names_codes: Whether it tells the codes apart.
        covers_every_symbol: Whether its value is taken on the impossible symbols too.
    """

    outcomes: Outcomes
    width: int
    steps = 10
    names_codes = covers_every_symbol = False

    @abstractmethod
    def value(self, channel: Interval) -> Interval: ...

    @abstractmethod
    def least(self) -> Interval:
        """No channel's value, or sum of ψ, is lower. Unless the term names the codes, it is the
        value of a constant channel."""

    @abstractmethod
    def greatest(self) -> Interval:
        """No channel's value is higher."""


class Limited(Term, ABC):
    """A term that may stand alone under `<=`."""

    @abstractmethod
    def blur(self) -> float | None:
        """What a value of zero means. None says nothing. A number b says that every ratio
        p(u|k, c) / p(u|c) is within b of 1, so that 0 is independence."""

    def cone_width(self, limit: Fraction, charge: Charge) -> int:
        """How many multipliers choose one minorant of `cone`."""
        return self.width

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        """The minorants of `term <= limit` as a condition on each code, if it is one."""
        raise Rejected("a constraint that does not hold code by code is charged as a cone")


class Cost(Limited, ABC):
    """A sum over the codes, of which less may count as better.

    Attributes:
        n_parts: How many sums it is the largest of.
        is_one_sum: Whether ψ is the same under every limit.
    """

    n_parts, is_one_sum = 1, True

    @abstractmethod
    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant: ...


class Cap(Limited, ABC):
    """A quasiconvex figure, which only stands alone under `<=`."""

    def under(self, limit: Fraction) -> Term:
        """The term that stands for it in a program whose tightest limit on it is this."""
        return self


class Cone(Cap, ABC):
    """A figure whose every limit holds of each code alone."""

    @abstractmethod
    def cone(self, limit: Fraction, charge: Charge) -> Minorant: ...


class LevelledCost(Cap, Cost, ABC):
    """A figure that is within a limit only where a sum over the codes is within a level."""

    @abstractmethod
    def level(self, limit: Fraction) -> Interval:
        """A number that the sum of ψ does not exceed while the value is within the limit."""


class Reward(Term, ABC):
    """A sum over the codes, of which more may count as better."""

    @abstractmethod
    def decoder_scores(self, decoders: Array) -> Interval:
        """The scores [y, u] of the decoders that a block holds in place of the term."""


class BoxedReward(Reward, ABC):
    """A reward that is bounded on boxes of the ratios x[k] = p(u|k, c) / p(u|c)."""

    @property
    @abstractmethod
    def coordinates(self) -> Outcomes:
        """The outcomes whose ratios a box bounds."""

    @abstractmethod
    def intercepts(self, weight: float, low: Array, high: Array, slopes: Array) -> Array:
        """Numbers b[k, cell] with weight × ψ ≤ Σ_k p(k) p(u|c) (slopes[k] x[k] + b[k]) wherever
        low ≤ x ≤ high, whatever the slopes are."""

    def cell_steps(self) -> float:
        """Any work of `intercepts` on one cell, beyond that of taking the term's value."""
        return 0.0


class PiecewiseLinear(Reward, ABC):
    """A reward that is the gain of the best action."""

    @property
    @abstractmethod
    def actions(self) -> list[Interval]:
        """For each decision that is taken apart from the others, each action's scores [y, a]."""


class Coupled(Term, ABC):
    """A convex function of the whole channel, of which less may count as better."""

    names_codes = True

    @abstractmethod
    def plane(self, multipliers: Array, price: Interval) -> tuple[Interval, Interval]:
        """Scores [y, u] and a constant whose sum is under price × the term, for any multipliers."""


class Linear(Term):
    """constant + Σ p(y) W[y, u] scores[y, u]. More or less of it may count as better."""

    width, names_codes = 0, True

    def __init__(self, data: Outcomes, scores: Interval, constant: float = 0.0) -> None:
        self.outcomes, self.scores, self.constant = data, scores, constant

    def value(self, channel: Interval) -> Interval:
        return self.constant + (self.outcomes.p * (self.scores * channel).sum(1)).sum()

    def least(self) -> Interval:
        return self.constant - (self.outcomes.p * (-self.scores).max(1)).sum()

    def greatest(self) -> Interval:
        return self.constant + (self.outcomes.p * self.scores.max(1)).sum()


def mixture(multipliers: Array, total: float) -> Interval:
    """The multipliers clipped at zero and scaled to sum to `total`."""
    clipped = multipliers.clip(0)
    weights = exact(clipped + ~clipped.any(axis=0))
    return weights / weights.sum() * total


def matrix_of(argument: Any) -> Array:
    require(isinstance(argument, saved.Matrix), "a matrix is missing")
    require(argument.entries.ndim == 2 and argument.entries.size > 0, "a matrix is not a table")
    return shaped(argument.entries, *argument.entries.shape)
