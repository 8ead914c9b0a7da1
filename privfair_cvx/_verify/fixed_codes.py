"""A proof for a fixed number of codes: replay its trees, and bound the channels in each leaf.

A node gives each code a box on the boxed rewards' ratios, and one choice of actions for the
piecewise linear rewards. A leaf has its own λ and prices. A feasible channel whose codes lie in its
boxes scores at most that Lagrangian's constant plus the most that a code can earn in one of them.

The roots hold every channel. A code takes its best actions, and a code that is never sent has every
ratio 1. Codes that no term names may be sorted, by their choices and then by their first ratio. A
channel with fewer codes gains empty ones, unless a leaf uses the floor, which empty codes break:
there is then a tree for each number of codes.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from privfair_cvx._base.records import proofs
from privfair_cvx._verify.boxes import first_box, line_scores, tightened
from privfair_cvx._verify.checks import STEPS_PER_CALL, Array, Rejected, require, shaped, whole
from privfair_cvx._verify.intervals import exact
from privfair_cvx._verify.lagrangian import Lagrangian
from privfair_cvx._verify.program import Program
from privfair_cvx._verify.terms.roles import BoxedReward, PiecewiseLinear

_ROOM = 1 + 1e-9  # A row of floors may sum to this and still pass for a channel's, by rounding.
_MAX_CODES = 1_000  # With more, even counting the roots would take long.
_CALLS_PER_ROUND = 80  # Passes over arrays to tighten one reward's boxes, twice.
_CALLS_PER_GROUP = 100  # The same, to set up a Lagrangian and the lines above one reward.


@dataclass(frozen=True)
class _Nodes:
    """The leaves of one tree: `low` and `high` are [k, node, code], and `choices` [node, code]."""

    low: Array
    high: Array
    choices: Array
    is_empty: Array


def highest_prices(proof: proofs.FixedCodes) -> list[float]:
    """Each constraint's highest price in any leaf."""
    prices = [leaves.duals.prices for tree in proof.trees for leaves in tree.leaves]
    return list(map(max, zip(*prices, strict=True)))


class CodeTrees:
    """The trees of one proof. `replay` checks their shape and counts the work, before `bound`."""

    def __init__(self, program: Program, proof: proofs.FixedCodes, *, in_phase_one: bool) -> None:
        self.program, self.proof, self.in_phase_one = program, proof, in_phase_one
        self.boxed: list[tuple[int, BoxedReward, slice]] = []
        self.piecewise: list[tuple[int, PiecewiseLinear]] = []
        self.n_boxed = 0
        require(len({*proof.rewards}) == len(proof.rewards), "a reward is listed twice")
        for j in proof.rewards:
            term, start = program.terms[j], self.n_boxed
            if isinstance(term, BoxedReward):
                self.n_boxed += len(term.coordinates)
                self.boxed.append((j, term, slice(start, self.n_boxed)))
            elif isinstance(term, PiecewiseLinear):
                self.piecewise.append((j, term))
            else:
                raise Rejected(f"term {j} is not a reward that a node can bound")
        self.n_actions = [scores.shape[1] for _, t in self.piecewise for scores in t.actions]

    def replay(self) -> None:
        """Each split leaves two halves that cover their node, so the leaves cover every channel."""
        self._require_every_number_of_codes()
        for tree in self.proof.trees:
            self._plan(tree)
        self.groups = [
            [self._lagrangian(leaves, tree.n_codes) for leaves in tree.leaves]
            for tree in self.proof.trees
        ]
        self.nodes = [self._grown(tree) for tree in self.proof.trees]

    def _require_every_number_of_codes(self) -> None:
        program, trees = self.program, self.proof.trees
        widths = [tree.n_codes for tree in trees]
        require(len(widths) and 1 <= min(widths) <= max(widths) <= _MAX_CODES, "it has no tree")
        most = widths[-1]
        if program.names_codes:
            require(widths == [program.n_codes], f"it is not for {program.n_codes} named codes")
            return
        is_all = most >= (program.n_codes or np.inf) or (most + 1) * program.floor > _ROOM
        require(is_all, f"the proof is for {most} codes, but the program allows more")
        uses_floor = any(leaves.duals.floor is not None for tree in trees for leaves in tree.leaves)
        needed = list(range(1, most + 1)) if uses_floor else [most]
        require(widths == needed, "there is not one tree for each number of codes")

    def _n_roots(self, n_codes: int) -> int:
        n_choices = math.prod(self.n_actions)
        if self.program.names_codes:
            return int(n_choices**n_codes)
        return math.comb(n_choices + n_codes - 1, n_codes)

    def _plan(self, tree: proofs.CodeTree) -> None:
        """Require each leaf once, and count what growing the tree and checking its groups costs."""
        n_leaves = self._n_roots(tree.n_codes) + tree.ratio.size
        listed = [whole(leaves.node, leaves.node.size) for leaves in tree.leaves]
        is_complete = sum(map(len, listed)) == n_leaves and all(map(len, listed))
        require(is_complete, "the leaves are not as many as the roots and the splits make")
        require(np.sort(np.concatenate(listed)) == np.arange(n_leaves), "a leaf has no evidence")
        height = 1 + sum(term.coordinates.padded_size for _, term, _ in self.boxed)
        calls = _CALLS_PER_ROUND * tree.rounds.size + _CALLS_PER_GROUP * len(listed)
        self.program.work.plan(
            f"a tree of {n_leaves:,} leaves",
            steps=2 * _CALLS_PER_ROUND * n_leaves * tree.n_codes * height
            + STEPS_PER_CALL * calls * (1 + len(self.proof.rewards)),
            entries=n_leaves * tree.n_codes * height,
        )

    def _lagrangian(
        self, leaves: proofs.Leaves, n_codes: int
    ) -> tuple[Lagrangian, dict[int, float], list[slice]]:
        """What a group shares: its Lagrangian but for λ and the floor, and the rewards' weights."""
        program, n_symbols, n_cells = self.program, len(self.program.p), leaves.node.size * n_codes
        require(
            leaves.in_phase_one or not self.in_phase_one, "a leaf does not rule its channels out"
        )
        shared = replace(leaves.duals, multipliers=np.zeros(n_symbols), floor=None)
        lagrangian = Lagrangian(program, shared, in_phase_one=leaves.in_phase_one)
        weights = {j: lagrangian.take_earnings(j) for j in self.proof.rewards}
        lagrangian.steps += sum(term.cell_steps() for _, term, _ in self.boxed)
        for charge in self.proof.charges[leaves.charges]:
            lagrangian.take_cost(charge)
        shaped(leaves.table, self.n_boxed + lagrangian.width, n_cells)
        shaped(leaves.duals.multipliers, n_symbols, leaves.node.size)
        if leaves.duals.floor is not None:
            pushes = shaped(leaves.duals.floor, n_symbols, n_cells)
            require(pushes >= 0, "a multiplier of the floor is negative")
        return lagrangian, weights, lagrangian.batches(n_cells)

    def _grown(self, tree: proofs.CodeTree) -> _Nodes:
        n_codes, n_splits, count = tree.n_codes, tree.ratio.size, self._n_roots(tree.n_codes)
        rounds, ratio = whole(tree.rounds, tree.rounds.size), shaped(tree.ratio, n_splits)
        node, code, outcome = (whole(x, n_splits) for x in (tree.node, tree.code, tree.outcome))
        require(rounds.sum() == n_splits, "the rounds do not add up to the splits")
        require((outcome < self.n_boxed) & (code < n_codes), "a split names no side of a box")
        shape = count + n_splits, n_codes
        low, high = np.empty((2, self.n_boxed, *shape))
        nodes = _Nodes(low, high, np.empty(shape, int), np.zeros(shape[0], bool))
        every = range(math.prod(self.n_actions))
        nodes.choices[:count] = list(
            itertools.product(every, repeat=n_codes)
            if self.program.names_codes
            else itertools.combinations_with_replacement(every, n_codes)
        )
        for _, term, rows in self.boxed:
            low[rows, :count], high[rows, :count] = first_box(term.coordinates)[:, :, None, None]
        self._tighten(nodes, np.arange(count))
        for end, size in zip(np.cumsum(rounds), rounds, strict=True):
            part = slice(end - size, end)
            lower, upper, k, u = node[part], count + np.arange(size), outcome[part], code[part]
            distinct = len(np.unique(lower)) == size and (lower < count).all()
            require(distinct, "a round splits a node twice, or one that is not there")
            low[:, upper], high[:, upper] = low[:, lower], high[:, lower]
            nodes.choices[upper], nodes.is_empty[upper] = (
                nodes.choices[lower],
                nodes.is_empty[lower],
            )
            high[k, lower, u] = np.minimum(high[k, lower, u], ratio[part])
            low[k, upper, u] = np.maximum(low[k, upper, u], ratio[part])
            self._tighten(nodes, np.concatenate([lower, upper]))
            count += size
        return nodes

    def _tighten(self, nodes: _Nodes, chosen: Array) -> None:
        """Tighten boxes since each code's ratios average 1, and by the order of the codes."""
        if not self.boxed:
            return
        low, high = self._averaging_one(nodes.low[:, chosen], nodes.high[:, chosen])
        if not self.program.names_codes:
            choices = nodes.choices[chosen]
            # Weighted by the codes' probabilities a ratio averages 1, so if all the codes are in
            # order, the first one's is at most 1 and the last one's at least 1.
            in_order = choices[:, 0] == choices[:, -1]
            high[0, in_order, 0] = np.minimum(high[0, in_order, 0], 1.0)
            low[0, in_order, -1] = np.maximum(low[0, in_order, -1], 1.0)
            neighbours = list(enumerate((choices[:, 1:] == choices[:, :-1]).T))
            for u, alike in neighbours:
                low[0, alike, u + 1] = np.maximum(low[0, alike, u + 1], low[0, alike, u])
            for u, alike in reversed(neighbours):
                high[0, alike, u] = np.minimum(high[0, alike, u], high[0, alike, u + 1])
            low, high = self._averaging_one(low, high)
        nodes.low[:, chosen], nodes.high[:, chosen] = low, high
        nodes.is_empty[chosen] |= (low > high).any(axis=(0, 2))

    def _averaging_one(self, low: Array, high: Array) -> tuple[Array, Array]:
        shape = low.shape
        low, high = low.reshape(self.n_boxed, -1), high.reshape(self.n_boxed, -1)
        for _, term, rows in self.boxed:
            low[rows], high[rows] = tightened(term.coordinates, low[rows], high[rows])
        return low.reshape(shape), high.reshape(shape)

    def bound(self) -> float:
        """The highest bound of any leaf. One that rules its channels out adds nothing to it."""
        bounds = [-np.inf]
        for tree, nodes, groups in zip(self.proof.trees, self.nodes, self.groups, strict=True):
            for leaves, group in zip(tree.leaves, groups, strict=True):
                bound = self._bound_of(leaves, nodes, *group)
                if leaves.in_phase_one and not self.in_phase_one:
                    require(bound < 0, "a leaf that is called infeasible is not proved to be")
                else:
                    bounds.append(bound)
        return float(np.max(bounds))

    def _bound_of(
        self,
        leaves: proofs.Leaves,
        nodes: _Nodes,
        lagrangian: Lagrangian,
        weights: dict[int, float],
        batches: list[slice],
    ) -> float:
        """Check each code's box as a cell, with its leaf's λ and multipliers of the floor."""
        program, p, n_codes = self.program, self.program.p[:, None], nodes.choices.shape[1]
        multipliers, pushes, highest = leaves.duals.multipliers, leaves.duals.floor, [-np.inf]
        constants = (p * multipliers).sum()
        if pushes is not None:
            constants -= program.floor * exact(pushes.reshape(len(p), -1, n_codes)).sum().sum(1)
        for batch in batches:
            cell = np.arange(batch.start, batch.stop)
            cell = cell[~nodes.is_empty[leaves.node[cell // n_codes].astype(int)]]
            if not len(cell):
                continue
            leaf, code = np.divmod(cell, n_codes)
            node, table = leaves.node[leaf].astype(int), leaves.table[:, cell]
            scores = lagrangian.scores[:, code if lagrangian.scores.shape[1] > 1 else 0 * code]
            scores -= multipliers[:, leaf]
            if pushes is not None:
                scores += pushes[:, cell] / p
            picks = iter(np.unravel_index(nodes.choices[node, code], [*self.n_actions, 1]))
            for j, accuracy in self.piecewise:
                for actions in accuracy.actions:
                    scores += weights[j] * actions[:, next(picks)]
            for j, term, rows in self.boxed:
                low, high = nodes.low[rows, node, code], nodes.high[rows, node, code]
                scores += line_scores(term, weights[j], low, high, table[rows])
            reduced_costs = lagrangian.reduced_costs(scores, table[self.n_boxed :])
            highest.append((constants[leaf] + reduced_costs).high.max())
        return lagrangian.bound(np.max(highest))
