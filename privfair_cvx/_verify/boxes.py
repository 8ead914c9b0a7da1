"""A proof on boxes: replay its splits, and bound what a code can earn in each cell.

A box bounds the ratios x = p(u|k, c) / p(u|c) of the rewarded informations. On low ≤ x ≤ high, and
for any slope a, a convex h lies under a·x + max(h(low) − a·low, h(high) − a·high).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from privfair_cvx._base.records import proofs
from privfair_cvx._verify.checks import STEPS_PER_CALL, Array, Rejected, require, shaped, whole
from privfair_cvx._verify.intervals import Interval, exact
from privfair_cvx._verify.lagrangian import Lagrangian
from privfair_cvx._verify.program import Program
from privfair_cvx._verify.source import Outcomes
from privfair_cvx._verify.terms.roles import BoxedReward, PiecewiseLinear

_BATCH = 2_048  # The splits that are tightened at once.


@dataclass(frozen=True)
class _Reward:
    term: BoxedReward
    weight: float
    rows: slice


class Cover:
    """The roots are each named code with each choice of actions, and all start from one box."""

    def __init__(self, program: Program, proof: proofs.Boxes, *, in_phase_one: bool) -> None:
        floor = proof.duals.floor
        named = floor is None or (program.names_codes and floor.shape[1:] == (program.n_codes,))
        require(named, "the floor has multipliers, but the codes are not fixed")
        self.proof, self.work = proof, program.work
        self.lagrangian = lagrangian = Lagrangian(program, proof.duals, in_phase_one=in_phase_one)
        for j, onto in proof.moved:
            lagrangian.move(j, onto)
        self.choices = [lagrangian.scores]
        for j, term in enumerate(program.terms):
            if isinstance(term, PiecewiseLinear) and lagrangian.weights[j] > 0:
                weight = lagrangian.take_reward(j)
                self.choices += [weight * scores for scores in term.actions]
        self.rewards: list[_Reward] = []
        self.n_boxed, charges = 0, list(proof.charges)
        while charges and charges[0].role == "reward":
            j = charges.pop(0).term
            term, start = program.terms[j], self.n_boxed
            if not isinstance(term, BoxedReward):
                raise Rejected(f"term {j} is not a reward with a bound on a box")
            self.n_boxed += len(term.coordinates)
            lagrangian.steps += term.cell_steps()
            self.rewards.append(
                _Reward(term, lagrangian.take_reward(j), slice(start, self.n_boxed))
            )
        for charge in charges:
            lagrangian.take_cost(charge)

    def replay(self) -> None:
        """Each split leaves two halves that cover their cell, so the cells cover every code."""
        proof, n_splits = self.proof, self.proof.ratio.size
        rounds, ratio = whole(proof.rounds, proof.rounds.size), shaped(proof.ratio, n_splits)
        cell, outcome = whole(proof.cell, n_splits), whole(proof.outcome, n_splits)
        require(rounds.sum() == n_splits, "the rounds do not add up to the splits")
        require(outcome < self.n_boxed, "a split names no rewarded outcome")
        count = math.prod(choice.shape[1] for choice in self.choices)
        total, height = count + n_splits, sum(r.term.coordinates.padded_size for r in self.rewards)
        self.table = shaped(proof.table, self.n_boxed + self.lagrangian.width, total)
        self.work.plan(
            f"a cover of {total:,} cells in {len(rounds):,} rounds",
            steps=40 * (n_splits * height + STEPS_PER_CALL * len(rounds) * (1 + len(self.rewards))),
            entries=max(count * (1 + self.n_boxed), self.n_boxed * len(self.lagrangian.scores)),
        )
        self.batches = self.lagrangian.batches(total)

        self.root, self.box = np.arange(total), np.empty((2, self.n_boxed, total))
        self.is_empty = np.zeros(total, bool)
        for reward in self.rewards:
            self.box[:, reward.rows, :count] = first_box(reward.term.coordinates)[:, :, None]
        for end, size in zip(np.cumsum(rounds), rounds, strict=True):
            cells = cell[end - size : end]
            distinct = len(np.unique(cells)) == size and (cells < count).all()
            require(distinct, "a round splits a cell twice, or one that is not there")
            for start in range(end - size, end, _BATCH):
                part = slice(start, min(start + _BATCH, end))
                self._split(cell[part], outcome[part], ratio[part], count)
                count += part.stop - start

    def _split(self, cells: Array, outcome: Array, ratio: Array, count: int) -> None:
        every = np.arange(len(cells))
        parents, halves = np.tile(cells, 2), np.concatenate([cells, count + every])
        low, high = self.box[:, :, parents]
        high[outcome, every] = np.minimum(high[outcome, every], ratio)
        low[outcome, every + len(cells)] = np.maximum(low[outcome, every + len(cells)], ratio)
        is_empty = self.is_empty[parents] | (low > high).any(axis=0)
        for reward in self.rewards:
            rows = reward.rows
            low[rows], high[rows] = tightened(reward.term.coordinates, low[rows], high[rows])
        self.box[:, :, halves], self.root[halves] = (low, high), self.root[parents]
        self.is_empty[halves] = is_empty | (low > high).any(axis=0)

    def bound(self) -> float:
        reduced_costs = [self._reduced_costs(batch).max(initial=-np.inf) for batch in self.batches]
        return self.lagrangian.bound(np.max(reduced_costs))

    def _reduced_costs(self, batch: slice) -> Array:
        cells = batch.start + np.flatnonzero(~self.is_empty[batch])
        if not len(cells):
            return np.empty(0)
        table, (low, high) = self.table[:, cells], self.box[:, :, cells]
        picks = np.unravel_index(self.root[cells], [choice.shape[1] for choice in self.choices])
        parts = [choice[:, pick] for choice, pick in zip(self.choices, picks, strict=True)]
        for reward in self.rewards:
            rows = reward.rows
            parts.append(
                line_scores(reward.term, reward.weight, low[rows], high[rows], table[rows])
            )
        return self.lagrangian.reduced_costs(sum(parts[1:], parts[0]), table[self.n_boxed :])


def line_scores(
    reward: BoxedReward, weight: float, low: Array, high: Array, slopes: Array
) -> Interval:
    """The scores [y, cell] of a linear function with these slopes, above the reward on each box."""
    intercepts = reward.intercepts(weight, low, high, slopes)
    return reward.coordinates.scores(exact(slopes) + reward.coordinates.mean(intercepts))


def first_box(outcomes: Outcomes) -> Array:
    """A code's ratios are a mixture of those that single symbols give."""
    rates = exact(np.eye(len(outcomes))) if outcomes.is_data else outcomes.given_k
    x, m = outcomes.ratios(rates)
    seen = np.broadcast_to(m.high > 0, x.shape)
    return np.array(
        [x.low.min(axis=1, where=seen, initial=1.0), x.high.max(axis=1, where=seen, initial=1.0)]
    )


def tightened(outcomes: Outcomes, low: Array, high: Array) -> tuple[Array, Array]:
    """The ratios average 1 in each context, so the others' ends bound each."""
    least = high - (outcomes.mean(high) - 1) * (1 / outcomes.share)
    most = low + (1 - outcomes.mean(low)) * (1 / outcomes.share)
    return np.fmax(low, least.low), np.fmin(high, most.high)
