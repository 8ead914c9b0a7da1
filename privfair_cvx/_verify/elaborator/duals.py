"""Decide how much weight each reward, cost and move of a proof takes, and where its rows are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from privfair_cvx._base.records import proofs
from privfair_cvx._base.records.old import results_1
from privfair_cvx._verify.elaborator.charges import (
    absorbed_slopes,
    cone_of,
    hints_of,
    slopes_of,
)
from privfair_cvx._verify.elaborator.version_1 import in_todays_form
from privfair_cvx._verify.kernel.checks import Array, Rejected, require, shaped
from privfair_cvx._verify.kernel.intervals import rounded_up
from privfair_cvx._verify.kernel.lagrangian import Cone, Cost, Dual, Ledger, priced
from privfair_cvx._verify.kernel.program import Program
from privfair_cvx._verify.kernel.terms import Boxed, CodeEntropy, Decisions, Sum


def elaborate(program: Program, proof: Any) -> Dual:
    """`proof` is a record, or for a tree of codes the record and one group of its leaves."""
    match proof:
        case proofs.DataProcessing():
            return _for_data_processing(program, proof)
        case proofs.Boxes():
            draft = _Draft(program, proof.duals, proof.moved)
            draft.reward(draft.gaining(Decisions))
            draft.reward([charge.term for charge in proof.charges if charge.role == "reward"])
            if isinstance(proof, proofs.Sets):
                draft.charge_entropy()
            return draft.charged([c for c in proof.charges if c.role != "reward"], proof.table)
        case proofs.Rays():
            draft = _Draft(program, proof.duals)
            draft.reward(draft.gaining(Sum))
            return draft.dual
        case proofs.FixedCodes() as trees, proofs.Leaves() as leaves:
            draft = _Draft(program, leaves.duals, n_leaves=leaves.node.size)
            draft.reward(trees.rewards, is_net=False)
            return draft.charged(trees.charges[leaves.charges], leaves.table)
        case proofs.Joint():
            return _Draft(program, proof.duals).charged(proof.charges, proof.table)
        case results_1.Simplices() | proofs.FirstJoint():
            duals, charges, table = in_todays_form(program, proof)
            draft = _Draft(program, duals)
            draft.reward([results_1.UTILITY] if isinstance(proof, results_1.Simplices) else [])
            return draft.charged(charges, table, first_row=0)
    raise Rejected(f"{type(proof).__name__} is out of place")


def _for_data_processing(program: Program, proof: proofs.DataProcessing) -> Dual:
    prices = np.zeros(len(program.constraints)) if proof.prices is None else proof.prices
    duals = proofs.Duals(np.zeros(len(program.p)), prices, cases=proof.cases)
    return _Draft(program, duals, proof.moved, is_limited=True).dual


class _Draft:
    """A `dual` in the making. `weights` are what each term has left, as in the kernel's ledger.

    A move takes all of a reward's weight, or if `is_limited` no more than the data's price.
    """

    def __init__(
        self,
        program: Program,
        duals: proofs.Duals,
        moved: Sequence[tuple[int, int]] = (),
        *,
        n_leaves: int = 1,
        is_limited: bool = False,
    ) -> None:
        self.program, self._duals, self._n_rows = program, duals, 0
        self._has_mass, prices = False, duals.prices
        cases = np.ones(1) if duals.cases is None or len(program.aims) == 1 else duals.cases
        self.weights, moves = Ledger(program, prices, cases).weights, []
        for j, onto in moved:
            weight = min(self.weights[j], -self.weights[onto]) if is_limited else self.weights[j]
            weight = max(weight, Fraction(0))
            moves.append((j, onto, weight))
            self.weights[j] -= weight
            self.weights[onto] += weight
        size, floor = len(program.p), duals.floor
        require(duals.multipliers.size == size * n_leaves, "a symbol lacks its multiplier")
        self.dual = Dual(
            prices=prices,
            cases=cases,
            moved=moves,
            multipliers=duals.multipliers.reshape(size, n_leaves),
            floor=None if floor is None else floor.reshape(size, n_leaves, -1),
            rewards=[],
            costs=[],
            cones=[],
            planes=[
                (j, rows / float(-self.weights[j])) for j, rows in duals.atoms if self.weights[j]
            ],
            table=np.empty((0, 1)),
        )

    def gaining(self, kind: type) -> list[int]:
        terms = enumerate(self.program.terms)
        return [j for j, term in terms if isinstance(term, kind) and self.weights[j] > 0]

    def reward(self, terms: Sequence[Any], *, is_net: bool = True) -> None:
        """A weight is rounded up, so that none of it is left to count at an extreme. Unless it is
        net, it is what the term earns before its prices as a cost, which stay on the ledger."""
        totals = priced(self.program, self.dual.prices, self.dual.cases)
        for j in terms:
            term, weight = self.program.terms[j], self.weights[j]
            if not is_net:
                weight = sum((f * max(t.weights.get(j, 0), 0) for f, t in totals), Fraction(0))
            taken = max(rounded_up(weight), 0.0)
            self.weights[j] -= Fraction(taken)
            self._n_rows += len(term.coordinates) if isinstance(term, Boxed) else 0
            self.dual = replace(self.dual, rewards=[*self.dual.rewards, (j, taken)])

    def charge_entropy(self) -> None:
        for j, term in enumerate(self.program.terms):
            if isinstance(term, CodeEntropy) and self.weights[j] < 0:
                reward, self._has_mass = (j, -rounded_up(self.weights[j])), True
                self.dual = replace(self.dual, rewards=[*self.dual.rewards, reward])

    def charged(self, charges: list[proofs.Charge], table: Array, first_row: int = -1) -> Dual:
        """The finished dual. The charges' rows follow the rewards', unless `first_row` is given."""
        self._n_rows = self._n_rows if first_row < 0 else first_row
        cones: list[Cone] = []
        costs: list[Cost] = []
        last: list[Cost] = []
        for charge in charges:
            if charge.role == "cone":
                cones.append(self._cone(charge))
            elif (cost := self._cost(charge)).price:
                (last if charge.role == "absorbed" else costs).append(cost)
        require(table.ndim == 2, "the proof's table lacks a column for each cell")
        shaped(table, self._n_rows + self._has_mass, table.shape[1])
        return replace(self.dual, costs=costs + last, cones=cones, table=table)

    def _next_rows(self, count: int) -> slice:
        self._n_rows += count
        return slice(self._n_rows - count, self._n_rows)

    def _cone(self, charge: proofs.Charge) -> Cone:
        if charge.constraint is None:
            raise Rejected("a cone names no constraint")
        width, hints, duals = cone_of(self.program.terms[charge.term], charge)
        rows = self._next_rows(width)
        return Cone(charge.constraint, hints, lambda table: duals(table[rows]))

    def _cost(self, charge: proofs.Charge) -> Cost:
        j, term, hints = charge.term, self.program.terms[charge.term], hints_of(charge)
        price = max(-rounded_up(self.weights[j]), 0.0)
        self.weights[j] += Fraction(price)
        if charge.role == "absorbed":
            row = self._next_rows(1)
            return Cost(j, price, np.ones(1), hints, lambda t, s: absorbed_slopes(s, t[row], price))
        require(charge.role == "cost", f"the role {charge.role!r:.40} is out of place")
        equal = np.ones(getattr(getattr(term, "sum", term), "n_parts", 1))
        shares = dict(self._duals.shares).get(j, equal).clip(0)
        shares, rows = shares if shares.any() else equal, self._next_rows(term.width)
        weights = price * (shares / shares.sum())[:, None]
        return Cost(j, price, shares, hints, lambda table, _: slopes_of(term, table[rows], weights))
