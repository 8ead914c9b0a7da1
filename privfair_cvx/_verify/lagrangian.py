"""The argument behind every bound.

Take any λ, and a price of at least 0 for each constraint. Then a feasible channel's objective is at
most a constant plus Σ_u p(u) × what code u earns, and so at most that constant plus the most that
any one code can earn. A code earns its rewards less its costs and λ, for each unit of p(u).
"""

from __future__ import annotations

from collections import defaultdict
from fractions import Fraction

import numpy as np

from privfair_cvx._base.records.proofs import Charge, Duals
from privfair_cvx._verify.checks import STEPS_PER_CALL, Array, Rejected, require, shaped
from privfair_cvx._verify.divergences import Conjugate
from privfair_cvx._verify.intervals import Interval, exact, rounded_up
from privfair_cvx._verify.program import Program, Weights
from privfair_cvx._verify.terms.information import Information
from privfair_cvx._verify.terms.roles import (
    Cap,
    Cost,
    Coupled,
    LevelledCost,
    Limited,
    Linear,
    Minorant,
)

_BATCH_ENTRIES = 40_000  # A batch's arrays should stay in the cache.
_ZERO = Fraction(0)


class Lagrangian:
    """Terms are taken up one by one. Whatever weight is left on a term counts at its extreme.

    Attributes:
        rewarded: Each term's weight as a reward, before its prices as a cost are taken off.
        weights: What is left of each term's weight, net of the prices of its constraints.
        scores: The linear part of what a code earns, as [y, named code], or one column.
        width: How many rows of multipliers the costs need.
    """

    def __init__(
        self, program: Program, duals: Duals | None, *, in_phase_one: bool = False
    ) -> None:
        self.program, n_symbols = program, len(program.p)
        self.weights: Weights = defaultdict(Fraction, {} if in_phase_one else program.weights)
        self.constant = exact(0.0 if in_phase_one else program.constant)
        self.width, self.steps = 0, 10.0 * n_symbols
        self._height = n_symbols
        self._costs: list[tuple[Minorant, slice]] = []
        self._absorbed: tuple[Information, float, Conjugate, int] | None = None
        self.rewarded: Weights = defaultdict(
            Fraction, {j: max(w, _ZERO) for j, w in self.weights.items()}
        )
        if duals is None:
            return
        require(
            in_phase_one or program.minimised_cap is None, "a cap is weighted like a sum over codes"
        )
        multipliers = shaped(duals.multipliers, n_symbols)
        self.scores, self._shares = exact(-multipliers[:, None]), dict(duals.shares)
        require([j < len(program.terms) for j in self._shares], "a share is of no term")
        self.constant += (program.p * multipliers).sum()
        self._price_constraints(duals.prices.tolist())
        for j, term in enumerate(program.terms):
            if isinstance(term, Linear):
                weight = exact(self.weights.pop(j, 0.0))
                self.scores += weight * term.scores
                self.constant += weight * term.constant
        for j, multipliers in dict(duals.atoms).items():
            term = program.terms[j]
            if not isinstance(term, Coupled) or self.weights[j] > 0:
                raise Rejected(f"term {j} has a plane, but is not a convex cost of the channel")
            scores, constant = term.plane(multipliers, exact(-self.weights.pop(j)))
            self.scores, self.constant = self.scores - scores, self.constant - constant
        if duals.floor is not None:
            require(duals.floor.ndim == 2, "the floor's multipliers are not a table")
            pushes = shaped(duals.floor, n_symbols, duals.floor.shape[1])
            require(pushes >= 0, "a multiplier of the floor is negative")
            self.scores += pushes / program.p[:, None]
            self.constant -= program.floor * exact(pushes).sum(None)

    def _price_constraints(self, prices: list[float]) -> None:
        budgets = self.program.budgets
        require(len(prices) == len(budgets), "the proof does not price each constraint")
        for price, budget in zip(prices, budgets, strict=True):
            if price == 0:
                continue
            level = exact(budget.limit)
            term = None if budget.alone is None else self.program.terms[budget.alone]
            if isinstance(term, LevelledCost):
                level = term.level(budget.limit)
            elif isinstance(term, Cap):
                raise Rejected(f"{budget.name} has a price, but it is no sum over the codes")
            self.constant += price * level
            for j, coefficient in budget.coefficients.items():
                self.weights[j] -= Fraction(price) * coefficient
                self.rewarded[j] += max(-Fraction(price) * coefficient, _ZERO)

    def information(self, j: int) -> Information:
        term = self.program.terms[j]
        require(isinstance(term, Information), f"term {j} is not an information")
        assert isinstance(term, Information)
        return term

    def move(self, j: int, onto: int) -> None:
        """By data processing, no variable's information is above the data's under the same f."""
        reward, data = self.information(j), self.information(onto)
        alike = reward.f.record == data.f.record and not reward.outcomes.conditioned
        require(alike and data.outcomes.is_data, f"data processing does not apply to term {j}")
        moved = max(self.weights[j], _ZERO)
        self.weights[j] -= moved
        self.weights[onto] += moved
        self.constant += exact(moved) * data.allowance

    def take_reward(self, j: int) -> float:
        """Its weight, rounded up, so that what is left of it is not positive."""
        weight = max(rounded_up(self.weights[j]), 0.0)
        self.weights[j] -= Fraction(weight)
        self.count(j)
        return weight

    def take_earnings(self, j: int) -> float:
        """The same for what it earns before its charges are netted. Those stay on its weight."""
        weight = rounded_up(self.rewarded[j])
        self.weights[j] -= Fraction(weight)
        self.count(j)
        return weight

    def count(self, j: int) -> None:
        """Add a term's work to that of each cell."""
        term = self.program.terms[j]
        self.steps += self.program.steps_per_column(term)
        self._height = max(self._height, term.width, term.outcomes.padded_size)

    def take_cost(self, charge: Charge, most: float = np.inf) -> None:
        """Give the next rows of multipliers to a cone, or to a cost priced at `most` or less."""
        j, program, start = charge.term, self.program, self.width
        term, points = program.terms[j], charge.tangent_points
        self.count(j)
        n_points = 0 if points is None else points.size
        program.work.plan("a cost", steps=10 * term.steps * (n_points + STEPS_PER_CALL))
        if charge.role == "cone":
            require(charge.constraint is not None, "a cone names no constraint")
            budget = program.budgets[charge.constraint or 0]
            require(budget.alone == j, f"{budget.name} is not a limit on term {j} alone")
            if not isinstance(term, Limited):
                raise Rejected("a constraint that does not hold code by code is charged as a cone")
            self.width += term.cone_width(budget.limit, charge)
            self._costs.append((term.cone(budget.limit, charge), slice(start, self.width)))
            return
        self.width += 1 if charge.role == "absorbed" else term.width
        price = min(max(-rounded_up(self.weights[j]), 0.0), most)
        self.weights[j] += Fraction(price)
        if charge.role == "cost":
            if price:
                if not isinstance(term, Cost):
                    raise Rejected("a term with no minorants is charged as a cost")
                minorant = term.minorant(price, charge, self._shares.get(j))
                self._costs.append((minorant, slice(start, self.width)))
            return
        require(charge.role == "absorbed", f"the role {charge.role!r:.40} is out of place")
        data = self.information(j)
        require(data.outcomes.is_data and not self._absorbed, f"term {j} cannot absorb the scores")
        if price:
            self._absorbed = data, price, data.f.conjugate(points, charge.domain), start

    def batches(self, n_cells: int) -> list[slice]:
        """Plan the work on this many cells, and divide them."""
        size = max(_BATCH_ENTRIES // self._height, 1)
        calls = -(-n_cells // size) * 20 * (1 + len(self._costs))
        self.program.work.plan(
            f"a proof of {n_cells:,} cells", steps=n_cells * self.steps + calls * STEPS_PER_CALL
        )
        return [slice(start, min(start + size, n_cells)) for start in range(0, n_cells, size)]

    def reduced_costs(self, scores: Interval, table: Array) -> Array:
        """For each column of scores, a bound on what a code earns once it has paid its costs."""
        for minorant, rows in self._costs:
            scores = scores - minorant(table[rows])
        if self._absorbed is None:
            return scores.high.max(axis=0)
        # The ratios p(y|u)/p(y) average 1, so any ν may be taken off the scores and added back.
        data, price, conjugate, row = self._absorbed
        return (table[row] + data.surplus(scores - table[row], price, conjugate)).high[0]

    def bound(self, largest_reduced_cost: float) -> float:
        total = self.constant + largest_reduced_cost
        for j, weight in self.weights.items():
            if weight:
                term = self.program.terms[j]
                total += exact(weight) * (term.greatest() if weight > 0 else term.least())
        return float(np.nan_to_num(total.high, nan=np.inf, posinf=np.inf))


def bound_by_extremes(program: Program) -> float:
    return Lagrangian(program, None).bound(0.0)


def bound_on_constant_channels(program: Program) -> float:
    """Where a constraint leaves the code independent of the data, each term is at its least."""
    zeros = [b.alone for b in program.budgets if b.alone is not None and b.limit <= 0]
    limited = [term for j in zeros if isinstance(term := program.terms[j], Limited)]
    blurs = [term.blur() for term in limited if term.outcomes.is_data]
    proved = [blur for blur in blurs if blur is not None]
    require(len(proved) and not program.names_codes, "no constraint makes the channel constant")
    # Within the blur, a channel is a constant one with at most this share of another mixed in.
    share = (min(proved) / program.p).max().clip(0, 1)
    total = exact(program.constant)
    for j, weight in program.weights.items():
        least = program.terms[j].least()
        total += exact(weight) * least
        if weight > 0 and share.high > 0:
            total += exact(weight) * share * (program.terms[j].greatest() - least)
    return float(total.high)
