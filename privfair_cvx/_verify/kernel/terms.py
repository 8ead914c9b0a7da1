"""The kinds of term that the kernel can reason about.

A term looks at one variable. A column w of the channel gives it the *rates* r[k] = p(u|k). Most
terms are a `Sum` over the codes of a function ψ(w) that is convex and positively homogeneous.

A *minorant* takes weights [part, cell] ≥ 0 and any slopes to coefficients c[k, cell]. For every
column, Σ_k c[k] p(k, u) ≤ Σ_part weight × ψ_part(w). A limit on a term may also confine each code
to a cone, where some ψ ≤ 0. The sum under that ψ is then at most 0 for every feasible code.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from privfair_cvx._verify.kernel.atoms import MAXIMUM, Atom, Matrix, dense
from privfair_cvx._verify.kernel.checks import Array, Rejected, require, shaped
from privfair_cvx._verify.kernel.divergences import Divergence, Hints
from privfair_cvx._verify.kernel.intervals import INFINITE, Interval, exact, maximum, x_log_x
from privfair_cvx._verify.kernel.source import Outcomes

Minorant = Callable[[Interval, Array], Interval]


class Term(ABC):
    """Less of a term may always count as better. Every default here claims nothing.

    Attributes:
        is_reward: Whether more of it may count as better too.
        names_codes: Whether it tells the codes apart.
        covers_every_symbol: Whether its value is taken on the impossible symbols too.
        width, steps: How many numbers one column needs, and the work for each.
    """

    outcomes: Outcomes
    is_reward = names_codes = covers_every_symbol = False
    width, steps = 0, 10

    @abstractmethod
    def value(self, channel: Interval) -> Interval: ...

    def least(self) -> Interval:
        """No channel's value is below this interval."""
        return -INFINITE

    def greatest(self) -> Interval:
        return INFINITE

    def is_infinite(self, channel: Interval) -> bool:
        return False

    def blur(self) -> float | None:
        """If a value of zero means independence, how far a ratio may still be from 1."""
        return None

    def cone(self, limit: Fraction, hints: Hints) -> Minorant:
        """The minorant of the cone that `term <= limit` implies. Here that cone is independence,
        where each rate is the mean of its context's."""
        is_cone = limit <= 0 and self.blur() == 0
        require(is_cone, "a constraint that does not hold code by code is charged as a cone")
        return lambda _, sigma: sigma - self.outcomes.mean(sigma)


class Sum(Term, ABC):
    """Σ_u ψ(W[:, u]), or the largest of `n_parts` such sums."""

    n_parts = 1

    @abstractmethod
    def by_code(self, rates: Interval) -> Interval:
        """ψ as [part, column]."""

    @abstractmethod
    def minorant(self, hints: Hints) -> Minorant: ...

    def total(self, rates: Interval) -> Interval:
        return self.by_code(rates).sum(1).max() if self.n_parts else exact(0.0)

    def value(self, channel: Interval) -> Interval:
        return self.total(self.outcomes.rates(channel))

    def least(self) -> Interval:
        """Merging codes never raises the sum, so it is least for a constant channel."""
        return self.total(exact(np.ones((len(self.outcomes), 1))))

    def greatest(self) -> Interval:
        """Likewise it is greatest for the channel that copies the data."""
        return self.total(self.outcomes.given_k)


class NormalForm(Sum):
    """ψ = Σ_use atom(M r)[use]. With `in_parts`, each use is a part of its own instead."""

    def __init__(
        self,
        outcomes: Outcomes,
        atom: Atom,
        matrix: Matrix,
        *,
        in_parts: bool = False,
        blur: float | None = None,
    ) -> None:
        self.outcomes, self.atom, self.matrix, self._blur = outcomes, atom, matrix, blur
        self.n_parts = matrix.shape[1] if in_parts else 1
        self.width = matrix.shape[0] * matrix.shape[1]

    def by_code(self, rates: Interval) -> Interval:
        uses = self.atom.value(self.matrix.times(rates))
        return uses.sum()[None] if self.n_parts == 1 else uses

    def minorant(self, hints: Hints) -> Minorant:
        """For g in the dual set, atom(M r) ≥ g·M r = (Mᵀg)·r, and r[k] = p(k, u) / p(k)."""

        def under(weights: Interval, slopes: Array) -> Interval:
            require(len(weights) in (1, self.n_parts), "the weights are not one for each part")
            g = self.atom.under(shaped(slopes, *self.matrix.shape, slopes.shape[-1]))
            return self.matrix.transposed_times(weights * g) / self.outcomes.prior

        return under

    def blur(self) -> float | None:
        return self._blur


class Decisions(NormalForm):
    """ψ = Σ_use max_a Σ_k gains[a, use, k] p(k, u). Once its actions are fixed, it is linear."""

    is_reward = True

    def __init__(self, outcomes: Outcomes, gains: Array) -> None:
        super().__init__(outcomes, MAXIMUM, dense(gains * outcomes.prior[:, 0]))
        self.gains = gains

    def actions(self) -> list[Interval]:
        """For each decision, the scores [y, a] of its actions."""
        return [self.outcomes.scores(gains) for gains in self.gains.transpose(1, 2, 0)]


class Boxed(Sum, ABC):
    """A reward that is bounded on boxes of the ratios x[k] = p(u|k) / p(u|c) of `coordinates`."""

    is_reward = True

    @property
    def coordinates(self) -> Outcomes:
        return self.outcomes

    @abstractmethod
    def intercepts(self, weight: float, low: Array, high: Array, slopes: Array) -> Array:
        """Numbers b[k, cell] with weight × ψ ≤ Σ_k p(k) p(u|c) (slopes[k] x[k] + b[k]) wherever
        low ≤ x ≤ high, whatever the slopes are."""

    def cell_steps(self) -> float:
        """Any work of `intercepts` on one cell, beyond that of taking the term's value."""
        return 0.0


class Information(Boxed):
    """ψ = Σ_k p(k) m f(x[k]), with m = p(u|c) and the ratio x = p(u|k) / m."""

    def __init__(self, outcomes: Outcomes, f: Divergence) -> None:
        self.outcomes, self.f, self.width, self.steps = outcomes, f, len(outcomes), f.steps + 10

    def by_code(self, rates: Interval) -> Interval:
        x, m = self.outcomes.ratios(rates)
        # Taking off the tilt changes no sum, and leaves a convex function that is flat at 1, whose
        # ends give a far closer bound than the interval between them does.
        low, high = (self._tilted(exact(end)).high for end in (x.low, x.high))
        values = self._tilted(x)
        at_ends = self.f.above_chords(np.maximum(low, high), x.high)
        values = Interval(values.low, np.fmin(values.high, at_ends))
        return (self.outcomes.prior * m * values).sum().clip(-self.f.allowance)[None]

    def _tilted(self, x: Interval) -> Interval:
        return self.f.value(x) - self.f.tilt * (x - 1)

    def minorant(self, hints: Hints) -> Minorant:
        """By the Fenchel-Young inequality, f(x) ≥ σ·x − f*(σ) for every σ."""
        conjugate = self.f.conjugate(hints)

        def under(weight: Interval, sigma: Array) -> Interval:
            shaped(weight.high, 1, weight.shape[-1])
            shaped(sigma, len(self.outcomes), sigma.shape[-1])
            return weight * (sigma - self.outcomes.mean(conjugate(sigma)))

        return under

    def intercepts(self, weight: float, low: Array, high: Array, slopes: Array) -> Array:
        """A convex function less a line is greatest at an end of the interval."""
        ends = (weight * exact(self.f.ceiling(x)) - exact(slopes) * x for x in (low, high))
        return maximum(*ends).high

    def least(self) -> Interval:
        return Interval(np.float64(0.0 - self.f.allowance), np.float64(0.0))

    def greatest(self) -> Interval:
        p, room = self.outcomes.p, Interval(0.0, self.f.allowance)
        if not self.outcomes.is_data:
            return super().greatest() + room
        # The same, without a square table: a copied symbol has one ratio of 1/p, and the rest 0.
        others = self.f.value(exact([0.0])) * (1 - p).clip(0) if len(p) > 1 else 0.0
        return (p * (p * self.f.value(1 / p) + others)).sum() + room

    def is_infinite(self, channel: Interval) -> bool:
        x, m = self.outcomes.ratios(self.outcomes.rates(channel))
        return bool((self.f.is_infinite(x) & (m.low > 0)).any())

    def blur(self) -> float | None:
        return self.f.blur()

    def cone(self, limit: Fraction, hints: Hints) -> Minorant:
        require(limit <= 0, "an information above zero is charged as a cone")
        under = self.f.cone(self.outcomes, hints)
        return lambda _, sigma: under(sigma)


class Cap(Term, ABC):
    """A figure that is no sum over the codes, and only stands alone under `<=`.

    Its limit implies a cone, or else that its `sum` is within a `level`.
    """

    sum: Sum | None = None

    def least(self) -> Interval:
        return exact(0.0)

    def under(self, limit: Fraction) -> Cap:
        """The term that stands for it in a program whose tightest limit on it is this."""
        return self

    def level(self, limit: Fraction) -> Interval:
        raise Rejected("a constraint has a price, but it is no sum over the codes")


class Coupled(Term, ABC):
    """A convex function of the whole channel."""

    names_codes = True

    @abstractmethod
    def plane(self, slopes: Array) -> tuple[Interval, Interval]:
        """Scores [y, u] and a constant whose sum is under the term, for any slopes."""


class Linear(Term):
    """constant + Σ p(y) W[y, u] scores[y, u]. A `forbidden` pair has an infinite score."""

    names_codes = True

    def __init__(
        self, data: Outcomes, scores: Interval, constant: float = 0.0, forbidden: Any = np.False_
    ) -> None:
        self.outcomes, self.scores, self.constant = data, scores, constant
        self.forbidden, self.is_reward = forbidden, not forbidden.any()

    def value(self, channel: Interval) -> Interval:
        return self.constant + (self.outcomes.p * (self.scores * channel).sum(1)).sum()

    def least(self) -> Interval:
        return self.constant - (self.outcomes.p * (-self.scores).max(1)).sum()

    def greatest(self) -> Interval:
        return self.constant + (self.outcomes.p * self.scores.max(1)).sum()


class CodeEntropy(Term):
    """H(U). It is concave in the channel, and so is no `Sum`."""

    def __init__(self, data: Outcomes) -> None:
        self.outcomes = data

    def value(self, channel: Interval) -> Interval:
        return (-x_log_x((self.outcomes.prior * channel).sum()).sum()).clip(0)

    def least(self) -> Interval:
        return exact(0.0)
