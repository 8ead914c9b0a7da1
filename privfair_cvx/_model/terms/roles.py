"""The roles that a term can play, once it is set on a source.

A role is an abstract class with no mathematical default: a term that omits one of its methods
fails where it is defined. What a role does define follows from the abstract methods, or is a
speed-up that claims nothing.

| Role | It is | It must give |
|---|---|---|
| `Cost` | A convex sum over the codes, of which less is better | Its conic form, its minorants, and what a limit of zero means |
| `Cone` | A condition on each code alone | Its conic form and minorants |
| `Cap` | A figure that may only be limited | The cone or the cost that each limit stands for |
| `Reward` | A convex sum over the codes, of which more is better | Its tangents, and a linear function above it on a box |
| `Linear` | A linear function of the channel | Its coefficients |
| `Coupled` | A convex function of the whole channel | Its conic form, and a plane under it |
| `CodeEntropy` | H(U), the one cost that is concave | |

A channel W is [y, u] over the possible symbols, and w is one of its columns. A sum over the codes
is Σ_u ψ(W[:, u]), with ψ convex and positively homogeneous. A linear function of a column is given
by its *scores* g, and has the value Σ_y p(y) g[y] w[y]. A *minorant* is one that lies under
price × ψ, or that is at most zero on a cone.
"""  # noqa: E501

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import entr

from privfair_cvx._base.checks import Array
from privfair_cvx._base.contracts import Contract
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.terms.forms import Conic, Pieces, Price


class Measure(Contract, ABC):
    """A term on one source.

    The last four attributes are capabilities. A fast path asks for one by name, and the general
    path serves the terms that lack it.

    Attributes:
        outcomes: The variable that it looks at.
        expression: A user's own function as data, for a file to hold.
        has_parameters: Whether it was read from CVXPY Parameters, which may have changed since.
        names_codes: Whether it tells codes apart, so that they cannot be merged or relabelled.
        smooth: Whether it has two derivatives, which its `f_information` gives.
        f_information: The term as an `Information`, if ψ = Σ_k p(k) m f(x[k]) for some f.
        n_actions: If it is the largest of a few linear functions, how many.
    """

    outcomes: Outcomes
    expression: Any = None
    has_parameters = False
    names_codes = False
    smooth = False
    f_information: Any = None
    n_actions = 0

    @abstractmethod
    def value(self, channel: Array) -> float:
        """The term as the user reads it."""

    @abstractmethod
    def extremes(self) -> tuple[float, float]:
        """Bounds on the value of every channel. Unless the term names the codes, the lower one
        is the value of a constant channel."""

    def is_infinite(self, channel: Array) -> bool:
        """Whether the value is exactly infinite, and not only too large for a float."""
        return self.value(channel) == np.inf

    def cone(self, limit: float) -> Cone | None:
        """The constraint `term <= limit`, if it is known to hold of each code alone."""
        return None

    def forces_independence(self, limit: float) -> bool:
        """Whether `term <= limit` is known to say that the code is independent of the outcomes."""
        return False


class Charged(Contract, ABC):
    """What a bound replaces by a minorant: a cost or a cone.

    Attributes:
        width: How many multipliers choose one minorant.
    """

    outcomes: Outcomes
    width: int
    smooth = False
    f_information: Any = None

    @abstractmethod
    def conic(self, cp: Any, channel: Any) -> Conic:
        """It in CVXPY, with a link whose dual gives the multipliers."""

    @abstractmethod
    def minorant(self, multipliers: Array, price: Price) -> Array:
        """The scores [y, u] of a minorant, whatever the multipliers [width, u] are."""

    def tighten(self, multipliers: Array, price: Price, *, search: bool) -> Array:
        """Multipliers whose minorant is no lower. With `search`, spend longer on them."""
        return multipliers

    def pieces(self, price: Price) -> Pieces | None:
        """It as linear inequalities, if it is polyhedral. That speeds a proof up tenfold."""
        return None

    def evidence(self, price: Price) -> dict[str, Any]:
        """Any fields of a `Charge` that the verifier needs beside the multipliers."""
        return {}


class Cone(Charged, ABC):
    """A convex cone in which each column must lie. It adds no budget to a bound."""


@dataclass(frozen=True)
class ZeroLimit:
    """What `term <= 0` means.

    Attributes:
        independence: Whether it says exactly that the code is independent of the outcomes.
        cone: The same as a condition on each code. It is needed where no finite price would do.
    """

    independence: bool
    cone: Cone | None = None


class SumOverCodes(Measure, ABC):
    """Σ_u ψ(W[:, u]), or the largest of `n_parts` such sums."""

    n_parts = 1

    @abstractmethod
    def by_code(self, channel: Array) -> Array:
        """ψ of each column, as [part, u]."""

    def total(self, channel: Array) -> float:
        """The largest of the sums. With no parts it is zero."""
        sums = self.by_code(channel).sum(axis=1)
        return float(sums.max()) if len(sums) else 0.0

    def value(self, channel: Array) -> float:
        return self.total(channel)


class Cost(SumOverCodes, Charged, ABC):
    """A sum over the codes that may have a negative weight, or stand under `<=`."""

    @abstractmethod
    def at_zero(self) -> ZeroLimit:
        """What a limit of zero means for this term."""

    def level(self, value: float) -> tuple[float, float]:
        """The sum of ψ at which the term has this value, and how fast it grows with the value."""
        return value, 1.0

    def level_of_one_code(self, value: float) -> tuple[float, float]:
        """`level` for one code's ψ over its probability, which can be far above any sum of ψ."""
        return self.level(value)

    def conic_of_parts(self, cp: Any, channel: Any, parts: Array) -> Conic:
        """`conic` for some of the parts. It is asked only of a term with several."""
        raise NotImplementedError(f"{type(self).__name__} has parts, but cannot pose a few.")

    def part_rows(self, parts: Array) -> Array:
        """The multipliers that belong to these parts. Each part has as many, side by side."""
        each = self.width // self.n_parts
        return (parts[:, None] * each + np.arange(each)).ravel()

    def cone(self, limit: float) -> Cone | None:
        return self.at_zero().cone if limit == 0 else None

    def forces_independence(self, limit: float) -> bool:
        return limit == 0 and self.at_zero().independence


class LevelledCost(Cost, ABC):
    """A figure that is within a limit exactly where a sum over the codes is within a level."""

    @abstractmethod
    def value(self, channel: Array) -> float: ...

    @abstractmethod
    def level(self, value: float) -> tuple[float, float]: ...


class Cap(Measure, ABC):
    """A quasiconvex figure, which stands alone under `<=`."""

    @abstractmethod
    def under(self, limit: float) -> Cone | LevelledCost:
        """What `term <= limit` stands for."""

    @abstractmethod
    def at_zero(self) -> ZeroLimit:
        """What a limit of zero means for this term. Its cone is that of `under`."""

    def cone(self, limit: float) -> Cone | None:
        found = self.under(limit)
        return found if isinstance(found, Cone) else None

    def forces_independence(self, limit: float) -> bool:
        return limit == 0 and self.at_zero().independence


class Reward(SumOverCodes, ABC):
    """A sum over the codes that may have a positive weight, or stand under `>=`.

    A bound on it needs more than this class asks: subclass `BoxedReward` or `PiecewiseLinear`.
    """

    @abstractmethod
    def worth(self, rates: Array) -> Array:
        """ψ of each column of rates p(u|k)."""

    @abstractmethod
    def tangent(self, channel: Array) -> Array:
        """Each code's decoder [·, u]: the linear function that touches ψ there, from below."""

    @abstractmethod
    def decoder_rows(self) -> Array:
        """The rows [·, y] that a decoder weighs, so that its value is decoder · rows · w."""

    def decoder_scores(self, decoders: Array) -> Array:
        """The scores [y, u] of decoders."""
        return self.decoder_rows().T @ decoders / self.outcomes.p[:, None]

    def gradient(self, channel: Array) -> Array:
        """The scores of the tangents at a channel's codes."""
        return self.decoder_scores(self.tangent(channel))


class BoxedReward(Reward, ABC):
    """A reward that branch and bound covers with boxes.

    Its coordinates are the ratios x[k] = p(u|k) / m of some outcomes, where m is the code's
    probability within the outcome's context. Arrays are [k, cell].
    """

    @property
    @abstractmethod
    def coordinates(self) -> Outcomes:
        """The outcomes whose ratios a box bounds."""

    @abstractmethod
    def heights(self, x: Array) -> Array:
        """Numbers h[k] with ψ = Σ_k p(k) m h[k] at a code with the ratios x."""

    @abstractmethod
    def secants(self, low: Array, high: Array) -> tuple[Array, Array]:
        """A linear function above the reward on the box low ≤ x ≤ high.

        It is Σ_k p(k) m line[k](x[k]), and is given by each line's values at `low` and `high`.
        """

    def blame(self, gaps: Array, low: Array, high: Array) -> Array:
        """Each coordinate's part in the secant gap, from line[k] − h[k]. It guides branching."""
        return np.maximum(gaps, 0.0)


class PiecewiseLinear(Reward, ABC):
    """A reward that is the gain of the best action. A proof tries each action in turn."""

    @property
    @abstractmethod
    def actions(self) -> list[Array]:
        """For each decision that is taken apart from the others, its decoders [·, action]."""

    @property
    def n_actions(self) -> int:  # type: ignore[override]
        return math.prod(decoders.shape[1] for decoders in self.actions)

    def every_decoder(self) -> Array:
        """The decoder [·, choice] of each way to take all the decisions, in row-major order."""
        return every_sum(self.actions)


@dataclass(eq=False)
class Linear(Measure):
    """constant + Σ p(y) W[y, u] scores[y, u]. It is its own minorant and tangent, code by code.

    Attributes:
        forbidden: The pairs [y, u] that cost an infinite amount, if there are any. Their scores
            are finite, and count for nothing in a channel that avoids them.
    """

    outcomes: Outcomes = field()
    scores: Array
    constant: float = 0.0
    forbidden: Array | None = None
    names_codes = True

    def value(self, channel: Array) -> float:
        if self.forbidden is not None and (channel[self.forbidden] > 0).any():
            return np.inf
        return self.constant + float(self.outcomes.p @ (self.scores * channel).sum(axis=1))

    def extremes(self) -> tuple[float, float]:
        low, high = self.outcomes.p @ self.scores.min(axis=1), self.outcomes.p @ self.scores.max(1)
        return self.constant + low, self.constant + high if self.forbidden is None else np.inf

    def conic(self, cp: Any, channel: Any) -> Conic:
        weights = self.outcomes.p[:, None] * self.scores
        avoided = [] if self.forbidden is None else [channel[self.forbidden] == 0]
        return Conic(self.constant + cp.sum(cp.multiply(weights, channel)), avoided)

    def gradient(self, channel: Array) -> Array:
        return self.scores


@dataclass(frozen=True, eq=False)
class Plane:
    """constant + Σ p(y) W[y, u] scores[y, u], and the multipliers that a verifier needs."""

    scores: Array
    constant: float
    multipliers: Array | None = None


class Coupled(Measure, ABC):
    """A convex function of the whole channel, of which less is better. It is no sum over codes."""

    names_codes = True

    def extremes(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @abstractmethod
    def conic(self, cp: Any, channel: Any) -> Conic:
        """It in CVXPY."""

    @abstractmethod
    def plane(self, solved: Conic, price: float) -> Plane:
        """A plane under price × the term, from the duals of its conic form once that is solved."""


class CodeEntropy(Measure):
    """H(U). Splitting a code raises it, so its ψ is neither convex nor homogeneous."""

    def __init__(self, data: Outcomes, n_codes: int | None) -> None:
        self.outcomes, self._n_codes = data, n_codes

    def by_code(self, channel: Array) -> Array:
        """−m log m for the probability m of each code, as [1, u]."""
        return entr(np.clip(self.outcomes.p @ channel, 0.0, 1.0))[None]

    def value(self, channel: Array) -> float:
        return float(self.by_code(channel).sum())

    def extremes(self) -> tuple[float, float]:
        return 0.0, math.log(self._n_codes or math.inf)


def every_sum(choices: list[Array]) -> Array:
    """The sum of one column from each table, for every way to choose, in row-major order."""
    return reduce(lambda a, b: (a[:, :, None] + b[:, None]).reshape(len(a), -1), choices)
