"""The argument behind every bound, which is weak duality.

Take a price of at least 0 for each constraint, and any λ. A feasible channel's rows sum to 1 and
its constraints' totals are at least 0, so

    objective ≤ objective + Σ price × total + Σ_y p(y) λ[y] (1 − Σ_u W[y, u]).

Put a linear function above each reward on the right, and one under each cost. What is left is a
constant plus Σ_u Σ_y p(y) W[y, u] score[y], where the *scores* may differ from code to code. The
weights p(y) W[y, u] sum to 1, so the objective is at most the constant plus the highest score.

The numbers of a `Dual` are not trusted. Any at all give a true bound, or else an error.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from privfair_cvx._verify.kernel.atoms import mixture
from privfair_cvx._verify.kernel.checks import STEPS_PER_CALL, Array, Rejected, require, shaped
from privfair_cvx._verify.kernel.divergences import Hints
from privfair_cvx._verify.kernel.intervals import Interval, exact, sum_above
from privfair_cvx._verify.kernel.program import Program, Total, Weights
from privfair_cvx._verify.kernel.terms import (
    Cap,
    CodeEntropy,
    Coupled,
    Information,
    Linear,
    Minorant,
    Sum,
    Term,
)

_BATCH_ENTRIES = 40_000  # A batch's arrays should stay in the cache.


class Cost(NamedTuple):
    """Put a minorant in place of `price` × a term's sum.

    Attributes:
        shares: How the price is divided among the parts of the sum.
        slopes: From some cells' columns of the table and their scores so far, to their slopes.
    """

    term: int
    price: float
    shares: Array
    hints: Hints
    slopes: Callable[[Array, Array], Array]


class Cone(NamedTuple):
    """Subtract a minorant of a constraint's cone. `duals` gives its weights and its slopes."""

    constraint: int
    hints: Hints
    duals: Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Dual:
    """What the elaborator makes of a proof's multipliers.

    Attributes:
        prices, cases: One for each constraint, and one for each aim.
        moved: (j, k, weight) moves that much weight from information j to information k.
        multipliers, floor: λ[y, leaf], and the floor's multipliers [y, leaf, code].
        rewards: (j, weight) bounds that much of term j cell by cell.
        planes: (j, slopes) puts a plane under a user's convex term.
        table: Numbers [row, cell]. The first rows are the slopes above the boxed rewards, and the
            last is the slope above −H(U) where that is a reward.
    """

    prices: Array
    cases: Array
    moved: Sequence[tuple[int, int, Fraction]]
    multipliers: Array
    floor: Array | None
    rewards: Sequence[tuple[int, float]]
    costs: Sequence[Cost]
    cones: Sequence[Cone]
    planes: Sequence[tuple[int, Array]]
    table: Array


# From a program and a proof, with one group of its leaves if it is a tree.
Elaborator = Callable[[Program, Any], Dual]


def priced(program: Program, prices: Array, cases: Array) -> list[tuple[Fraction, Total]]:
    """The aims and the constraints, each with its factor. The least aim is under any mixture."""
    require(prices.shape == (len(program.constraints),), "the proof does not price each constraint")
    require(cases.shape == (len(program.aims),) and cases.any(), "a worst case lacks its share")
    numbers = np.append(cases, prices)
    require((numbers >= 0) & (numbers < np.inf), "a price or a share is negative or infinite")
    whole = sum(map(Fraction, cases))
    factors = [*(Fraction(share) / whole for share in cases), *map(Fraction, prices)]
    return list(zip(factors, [*program.aims, *program.constraints], strict=True))


class Ledger:
    """A feasible channel's objective is at most `constant` + Σ_j weights[j] × terms[j].

    Here a cap's place among the terms is taken by the sum that its limit bounds.
    """

    def __init__(
        self,
        program: Program,
        prices: Array,
        cases: Array,
        moved: Sequence[tuple[int, int, Fraction]] = (),
    ) -> None:
        self.program, self.constant = program, exact(0.0)
        self.terms = [(t.sum or t) if isinstance(t, Cap) else t for t in program.terms]
        self.weights: Weights = defaultdict(Fraction)
        for k, (factor, total) in enumerate(priced(program, prices, cases)):
            if factor:
                self._add(factor, total, is_aim=k < len(cases))
        for j, onto, weight in moved:
            self._move(j, onto, weight)

    def _add(self, factor: Fraction, total: Total, *, is_aim: bool) -> None:
        constant, weights = exact(total.constant), total.weights
        if total.alone is not None and isinstance(cap := self.program.terms[total.alone], Cap):
            if is_aim:
                constant, weights = constant + exact(weights[total.alone]) * cap.least(), {}
            else:
                constant = cap.level(total.constant)
        self.constant += exact(factor) * constant
        for j, weight in weights.items():
            self.weights[j] += factor * weight

    def _move(self, j: int, onto: int, weight: Fraction) -> None:
        """By data processing, no variable's information is above the data's under the same f."""
        reward, data = self.terms[j], self.terms[onto]
        if not (isinstance(reward, Information) and isinstance(data, Information)):
            raise Rejected(f"data processing does not apply to term {j}")
        alike = reward.f.record == data.f.record and not reward.outcomes.variable.kept
        applies = alike and data.outcomes.is_data and weight >= 0
        require(applies, f"data processing does not apply to term {j}")
        self.weights[j] -= weight
        self.weights[onto] += weight
        self.constant += exact(weight) * data.f.allowance

    def bound(self, highest_score: float = 0.0) -> float:
        """Whatever weight is left on a term counts at the term's best extreme."""
        total = self.constant + highest_score
        for j, weight in self.weights.items():
            if weight:
                term = self.terms[j]
                total += exact(weight) * (term.greatest() if weight > 0 else term.least())
        return float(np.nan_to_num(total.high, nan=np.inf, posinf=np.inf, neginf=-np.inf))


class Lagrangian(Ledger):
    """Takes weight off the ledger, and turns it into scores. Scores are upper bounds, as floats.

    Whoever uses this must add scores that lie above each of `dual.rewards`.

    Attributes:
        n_named: How many codes have linear scores of their own. It is 1 if no term names them.
        steps, height: The work on one cell, and the most rows that it needs.
    """

    def __init__(self, program: Program, dual: Dual) -> None:
        super().__init__(program, dual.prices, dual.cases, dual.moved)
        self.dual, self.steps, self.height = dual, 10.0 * len(program.p), len(program.p)
        self.n_named = (program.n_codes or 1) if program.names_codes else 1
        self._linear = self._linear_scores()
        for j, weight in dual.rewards:
            require(0 <= weight < np.inf, "a reward's weight is negative")
            is_entropy = isinstance(self.terms[j], CodeEntropy)  # Its reward is −H(U).
            self.weights[j] -= Fraction(-weight if is_entropy else weight)
            self._count(self.terms[j], None)
        self._cones = [self._cone(cone) for cone in dual.cones]
        self._costs = [self._cost(cost) for cost in dual.costs]

    def _linear_scores(self) -> Array:
        scores = exact(np.zeros((len(self.program.p), self.n_named)))
        planes = {
            j: (t.scores, exact(t.constant))
            for j, t in enumerate(self.terms)
            if isinstance(t, Linear)
        }
        for j, slopes in self.dual.planes:
            if not isinstance(term := self.terms[j], Coupled) or self.weights[j] > 0:
                raise Rejected(f"term {j} has a plane, but is not a convex cost of the channel")
            planes[j] = term.plane(slopes)
        for j, (own, constant) in planes.items():
            weight = exact(self.weights.pop(j, Fraction(0)))
            scores, self.constant = scores + weight * own, self.constant + weight * constant
        return np.where(self.program.forbidden(), -np.inf, scores.high)

    def _cone(self, cone: Cone) -> tuple[Term, Minorant]:
        total = self.program.constraints[cone.constraint]
        if total.alone is None:
            raise Rejected(f"{total.name} is charged as a cone, but is not a limit on one term")
        term = self.program.terms[total.alone]
        self._count(term, cone.hints)
        return term, term.cone(total.constant / -total.weights[total.alone], cone.hints)

    def _cost(self, cost: Cost) -> tuple[Term, Minorant, Interval]:
        require(0 <= cost.price < np.inf, "a cost's price is negative")
        term = self.terms[cost.term]
        self.weights[cost.term] += Fraction(cost.price)
        if not isinstance(term, Sum):
            raise Rejected("a term with no minorants is charged as a cost")
        self._count(term, cost.hints)
        # The largest of several parts is at least any mixture of them.
        shares = shaped(cost.shares, term.n_parts)[:, None]
        weights = exact([[cost.price]]) if len(shares) == 1 else mixture(shares) * cost.price
        return term, term.minorant(cost.hints), weights

    def _count(self, term: Term, hints: Hints | None) -> None:
        self.steps += term.outcomes.steps(term.width, term.steps)
        self.height = max(self.height, term.outcomes.height(term.width))
        n_points = 0 if hints is None or hints.tangent_points is None else hints.tangent_points.size
        self.program.work.plan("a cost", steps=10 * term.steps * (n_points + STEPS_PER_CALL))

    def batches(self, count: int, n_codes: int = 1, *, more_steps: float = 0) -> list[slice]:
        """Plan the work on this many cells, or on leaves of `n_codes` cells, and divide them."""
        size, n_cells = max(_BATCH_ENTRIES // self.height // n_codes, 1), count * n_codes
        calls = -(-count // size) * 20 * (1 + len(self._costs) + len(self._cones))
        steps = n_cells * (self.steps + more_steps) + calls * STEPS_PER_CALL
        self.program.work.plan(f"a proof of {n_cells:,} cells", steps=steps)
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]

    def rows(self, n_codes: int, leaves: slice = slice(1)) -> tuple[Array, Array]:
        """The constants [leaf] and the scores [y, leaf, code] of λ, the floor and the linear terms.

        The floor adds Σ multiplier × (W − floor), so the channel must have exactly `n_codes` codes.
        """
        p, multipliers = self.program.p[:, None], self.dual.multipliers[:, leaves]
        shape = len(p), multipliers.shape[1], n_codes
        constants = (p * shaped(multipliers, *shape[:2])).sum()
        scores = sum_above(self._linear[:, None], -multipliers[..., None])
        if self.dual.floor is not None:
            pushes = shaped(self.dual.floor[:, leaves], *shape)
            require(pushes >= 0, "a multiplier of the floor is negative")
            constants -= self.program.floor * exact(pushes).sum().sum(1)
            scores = sum_above(scores, (pushes / p[..., None]).high)
        return constants.high, np.broadcast_to(scores, shape)

    def shared_rows(self) -> tuple[Array, Array]:
        """The constant and the scores [y, named code], for a proof with one λ for all channels."""
        is_fixed = self.dual.floor is None or self.program.names_codes
        require(is_fixed, "the floor has multipliers, but the codes are not fixed")
        constants, scores = self.rows(self.n_named)
        return constants[0], scores[:, 0]

    def less_costs(self, scores: Array, table: Array, *, but_last: bool = False) -> Array:
        """Scores [y, cell] with every cone and cost taken off, from those cells' columns."""
        for cone, (term, under) in zip(self.dual.cones, self._cones, strict=True):
            weights, slopes = cone.duals(table.copy())
            scores = _less(scores, term, under, exact(weights.clip(0)), slopes)
        costs = list(zip(self.dual.costs, self._costs, strict=True))
        for cost, (term, under, price) in costs[:-1] if but_last else costs:
            scores = _less(scores, term, under, price, cost.slopes(table.copy(), scores.copy()))
        return scores


def _less(scores: Array, term: Term, under: Minorant, weights: Interval, slopes: Array) -> Array:
    require(np.isfinite(slopes).all() and np.isfinite(weights.high).all(), "a slope is not finite")
    require(weights.high.ndim == 2, "the weights are not a table of parts and cells")
    return sum_above(scores, -term.outcomes.scores(under(weights, slopes)).low)
