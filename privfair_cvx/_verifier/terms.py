"""Each kind of term, from its definition: its value, its extremes and its minorants.

A term is Σ_u ψ(W[:, u]) for a convex, homogeneous ψ, or a rising function of that sum, or the
largest of several such sums. A linear function of a column w is given by its scores g, and is
Σ_y p(y) g[y] w[y]. A minorant takes any multipliers [row, cell] to scores under price × ψ, and
a cone's takes them to scores that are at most 0 on each column that the constraint allows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from privfair_cvx._schemas import statements as saved
from privfair_cvx._schemas.version_2 import Charge
from privfair_cvx._verifier.checks import (
    Array,
    Rejected,
    TooLarge,
    Unverifiable,
    require,
    shaped,
)
from privfair_cvx._verifier.divergences import Conjugate, Function, divergence_of
from privfair_cvx._verifier.intervals import INFINITE, Interval, exact, exp, log, maximum
from privfair_cvx._verifier.source import Outcomes, Source

Minorant = Callable[[Array], Interval]

REWARD_OR_COST, COST, CAP = "either", "cost", "cap"
MAX_PAIRS = 20_000


@dataclass(frozen=True)
class Setting:
    """What a term is set on."""

    source: Source
    n_codes: int | None
    own_f: Function | None = None


class Term:
    """The constructor of a kind takes the `Setting`, and then the saved arguments by name.

    Attributes:
        role: A cost may never count for the better, and a cap stands alone under `<=`.
        width: How many multipliers choose one minorant.
        steps: What each of them costs.
    """

    role, steps = COST, 10
    outcomes: Outcomes
    width: int

    def value(self, channel: Interval) -> Interval:
        raise NotImplementedError

    def level(self, limit: Fraction) -> Interval:
        """A number that the sum of ψ does not exceed while the value is within the limit."""
        return exact(limit)

    def least(self) -> Interval:
        """The value of a constant channel. No channel's value, or sum of ψ, is lower."""
        return exact(0.0)

    def greatest(self) -> Interval:
        return INFINITE

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        raise Rejected("a term with no minorants is charged as a cost")

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        raise Rejected("a constraint that does not hold code by code is charged as a cone")

    def blur(self) -> float | None:
        """None, unless a value of 0 means independence. Then as in `Divergence.blur`."""
        return 0.0


def _mixture(multipliers: Array, total: float) -> Interval:
    """The multipliers clipped at zero and scaled to sum to `total`."""
    clipped = multipliers.clip(0)
    weights = exact(clipped + ~clipped.any(axis=0))
    return weights / weights.sum() * total


def _matrix(argument: Any) -> Array:
    require(isinstance(argument, saved.Matrix), "a matrix is missing")
    require(argument.entries.ndim == 2 and argument.entries.size > 0, "a matrix is not a table")
    return shaped(argument.entries, *argument.entries.shape)


class Information(Term):
    """ψ = Σ_k p(k) m f(x[k]), with m = p(u|c) and the ratio x = p(u|k) / m."""

    role = REWARD_OR_COST

    def __init__(self, on: Setting, of: Any, given: Any = None, divergence: Any = "kl") -> None:
        self.outcomes = on.source.outcomes(of, given)
        self.f = divergence_of(
            saved.Divergence("kl") if divergence == "kl" else divergence, on.own_f
        )
        self.width, self.steps = len(self.outcomes), self.f.steps + 10

    def by_code(self, rates: Interval) -> Interval:
        x, m = self.outcomes.ratios(rates)
        # Taking off the tilt changes no sum, and leaves a convex function that is flat at 1, whose
        # ends give a far closer bound than the interval between them does.
        low, high = (self._tilted(exact(end)).high for end in (x.low, x.high))
        values = self._tilted(x)
        values = Interval(values.low, np.fmin(values.high, np.maximum(low, high)))
        return (self.outcomes.prior * m * values).sum().clip(0)

    def _tilted(self, x: Interval) -> Interval:
        return self.f.value(x) - self.f.tilt * (x - 1)

    def value(self, channel: Interval) -> Interval:
        return self.by_code(self.outcomes.rates(channel)).sum()

    def greatest(self) -> Interval:
        """By data processing, that of the channel that copies the data."""
        p = self.outcomes.p
        if not self.outcomes.is_data:
            return self.by_code(self.outcomes.given_k).sum()
        others = self.f.value(exact([0.0])) * (1 - p).clip(0) if len(p) > 1 else 0.0
        return (p * (p * self.f.value(1 / p) + others)).sum()

    def surplus(self, sigma: Any, price: float, conjugate: Conjugate) -> Interval:
        """By Fenchel-Young, σ·x − price·f(x) ≤ price·f*(σ/price), and f* never falls."""
        return price * self.outcomes.mean(conjugate((exact(sigma) / price).high))

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        conjugate = self.f.conjugate(charge.tangent_points, charge.domain)
        return lambda sigma: self.outcomes.scores(sigma - self.surplus(sigma, price, conjugate))

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        require(limit <= 0, "an information above zero is charged as a cone")
        outcomes, (low, high) = self.outcomes, charge.band or (1.0, 1.0)
        if low == high == 1:
            # The ratios average 1, so within the blur Σ p(k|c)·|x − 1| is at most 2ε.
            blur = self.blur()
            if blur is None:
                raise Rejected("f may be flat around 1, so zero need not mean independence")
            return lambda sigma: outcomes.scores(
                sigma - outcomes.mean(sigma) - 2 * blur * exact(np.abs(sigma).max(axis=0))
            )
        require(low < 1 < high, "the proof's band does not hold 1")
        is_unreached = (high * outcomes.share).low.min() >= 1
        low, proved = self.f.band(low, np.inf if is_unreached else high)
        high = high if is_unreached else proved
        return lambda sigma: outcomes.scores(
            sigma - outcomes.mean(maximum(low * exact(sigma), high * exact(sigma)))
        )

    def blur(self) -> float | None:
        return self.f.blur()


class Accuracy(Term):
    """ψ = max_a Σ_k gain[a, k] p(k, u). `actions` holds each action's scores, as [y, a]."""

    role = REWARD_OR_COST

    def __init__(self, on: Setting, of: Any, gain: Any = None) -> None:
        self.outcomes = outcomes = on.source.outcomes(of)
        n_values, n_symbols = len(outcomes.possible), len(outcomes.p)
        self.width = n_values if gain is None else len(_matrix(gain))
        size = self.width * max(n_values, n_symbols)
        on.source.work.plan("accuracy", steps=size * (10 + n_symbols / 10), entries=size)
        gains = np.eye(n_values) if gain is None else shaped(gain.entries, self.width, n_values)
        self.actions = outcomes.scores(gains[:, outcomes.possible].T)
        self._rows = self.actions.T * outcomes.p

    def value(self, channel: Interval) -> Interval:
        return (self._rows @ channel).max().sum()

    def least(self) -> Interval:
        return self._rows.sum(1).max()

    def greatest(self) -> Interval:
        return self._rows.max().sum()

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        return lambda multipliers: self.actions @ _mixture(multipliers, price)

    def blur(self) -> None:
        return None


class TotalVariation(Term):
    """The largest, over the pairs k < k′ of a context, of Σ_u |p(u|k) − p(u|k′)| / 2."""

    def __init__(self, on: Setting, of: Any, given: Any = None) -> None:
        self.outcomes = outcomes = on.source.outcomes(of, given)
        self.width = int((outcomes.sizes * (outcomes.sizes - 1) // 2).sum())
        if self.width > MAX_PAIRS:
            raise TooLarge(f"{self.width:,} pairs of groups are past the limit of {MAX_PAIRS:,}")
        size = len(outcomes) * max(self.width, len(outcomes))
        on.source.work.plan("total_variation", steps=size, entries=size)
        self.pairs = np.nonzero(np.triu(outcomes.context[:, None] == outcomes.context, 1))
        self.steps = 2 + len(outcomes) // 10

    def value(self, channel: Interval) -> Interval:
        rates = self.outcomes.rates(channel)
        distances = abs(rates[self.pairs[0]] - rates[self.pairs[1]]).sum(1) / 2
        return distances.max() if self.width else exact(0.0)

    def scores(self, sigma: Array) -> Interval:
        """Of Σ σ[pair]·(p(u|k) − p(u|k′))."""
        k = np.arange(len(self.outcomes))[:, None]
        signs = 1.0 * (k == self.pairs[0]) - (k == self.pairs[1])
        return self.outcomes.scores(exact(signs) @ sigma / self.outcomes.prior)

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        """The largest distance is at least any mixture of the distances."""
        shares = np.ones(self.width) if shares is None else shaped(shares, self.width)
        reach = (_mixture(shares[:, None], price) / 2).low
        return lambda sigma: self.scores(sigma.clip(-reach, reach))


class Cap(Term):
    role = CAP

    def __init__(self, on: Setting, of: Any = None) -> None:
        self.outcomes = on.source.outcomes(of)
        self.width = len(self.outcomes)


class LDP(Cap):
    """The largest log(p(u|k) / p(u|k′))."""

    def value(self, channel: Interval) -> Interval:
        rates = self.outcomes.rates(channel[:, channel.high.any(axis=0)])
        return log((rates.max() / -(-rates).max()).max())

    def level(self, limit: Fraction) -> Interval:
        raise Rejected("ldp has a price, but it is no sum over the codes")

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        """Each rate is between the column's largest and exp(−ε) of that."""
        shrink = exp(-exact(limit))

        def minorant(sigma: Array) -> Interval:
            up, down = exact(sigma.clip(0)), exact((-sigma).clip(0))
            scale = np.minimum((shrink * down.sum() / up.sum()).low, 1.0)
            return self.outcomes.scores((scale * up - down) / self.outcomes.prior)

        return minorant


class MaximalLeakage(Cap):
    """log Σ_u ψ, with ψ = max_k p(u|k). The sum is at most the number of outcomes."""

    def value(self, channel: Interval) -> Interval:
        return log(self.outcomes.rates(channel).max().sum())

    def level(self, limit: Fraction) -> Interval:
        return exp(exact(min(limit, Fraction(700)))).clip(0, 2.0 * self.width)

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        return lambda sigma: self.outcomes.scores(_mixture(sigma, price) / self.outcomes.prior)


class Sibson(MaximalLeakage):
    """α/(α − 1) · log Σ_u ψ, with ψ = (Σ_k p(k) p(u|k)^α)^(1/α), which is at most max_k p(u|k)."""

    steps = 30

    def __init__(self, on: Setting, order: Any, of: Any = None) -> None:
        super().__init__(on, of)
        require(isinstance(order, float) and order > 1, "Sibson's order is not above 1")
        self.order, self.dual_order = exact(order), order / (exact(order) - 1)

    def _norm(self, values: Interval, order: Interval) -> Interval:
        """Of each column, under p(k). Dividing by the largest keeps the powers in range."""
        largest = values.high.max(axis=0)
        mean = (self.outcomes.prior * exp(order * log(values / largest))).sum()
        return largest * exp(log(mean) / order)

    def value(self, channel: Interval) -> Interval:
        return self.dual_order * log(self._norm(self.outcomes.rates(channel), self.order).sum())

    def level(self, limit: Fraction) -> Interval:
        return exp((exact(limit) / self.dual_order).clip(0, 700)).clip(0, 2.0 * self.width)

    def minorant(self, price: float, charge: Charge, shares: Array | None) -> Minorant:
        """By Hölder's inequality, Σ p(k) g[k] p(u|k) is at most ψ times the dual norm of g.
        A proof stores g times p(k)^(1 − 1/α)."""
        scale = exp(log(self.outcomes.prior) / self.dual_order)

        def minorant(sigma: Array) -> Interval:
            weights = _mixture(sigma, 1.0) / scale
            return self.outcomes.scores(price * weights / self._norm(weights, self.dual_order))

        return minorant

    def cone(self, limit: Fraction, charge: Charge) -> Minorant:
        """The norm is strictly convex, so the term is zero only where a code's rates are equal."""
        require(limit <= 0, "a Sibson information above zero is charged as a cone")
        return lambda sigma: self.outcomes.scores(sigma - self.outcomes.mean(sigma))


class Linear(Term):
    """constant + Σ p(y) W[y, u] scores[y, u]. It tells the codes apart."""

    role, width = REWARD_OR_COST, 0
    scores: Interval
    constant = 0.0

    def _possible_rows(self, on: Setting, matrix: Array) -> Array:
        self.outcomes = on.source.outcomes(None)
        require(on.n_codes is not None, "a term names the codes, but n_codes is not given")
        return shaped(matrix, len(on.source.possible), on.n_codes or 0)[on.source.possible]

    def value(self, channel: Interval) -> Interval:
        return self.constant + (self.outcomes.p * (self.scores * channel).sum(1)).sum()

    def least(self) -> Interval:
        return self.constant - (self.outcomes.p * (-self.scores).max(1)).sum()

    def greatest(self) -> Interval:
        return self.constant + (self.outcomes.p * self.scores.max(1)).sum()

    def blur(self) -> None:
        return None


class Distortion(Linear):
    def __init__(self, on: Setting, matrix: Any) -> None:
        self.scores = exact(self._possible_rows(on, _matrix(matrix)))


class Assigned(Linear):
    """An accuracy in which each named code takes a given action."""

    def __init__(self, on: Setting, accuracy: Accuracy, actions: tuple[int, ...]) -> None:
        self.outcomes, self.scores = on.source.outcomes(None), accuracy.actions[:, list(actions)]


class Convex(Linear):
    """A user's own function, which a file holds only if it is affine."""

    role = COST

    def __init__(self, on: Setting, function: Any) -> None:
        if function.coefficients is None:
            raise Unverifiable(
                f"the file holds only the name of convex({function.name:.40}), which is not affine"
            )
        rows = self._possible_rows(on, function.coefficients)
        require(function.coefficients[~on.source.possible] == 0, "an impossible symbol counts")
        self.scores, self.constant = rows / self.outcomes.p[:, None], function.constant


KINDS: dict[str, Callable[..., Term]] = {
    "accuracy": Accuracy,
    "convex": Convex,
    "distortion": Distortion,
    "information": Information,
    "ldp": LDP,
    "maximal_leakage": MaximalLeakage,
    "sibson": Sibson,
    "total_variation": TotalVariation,
}
