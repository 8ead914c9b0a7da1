"""A proof for a fixed number of codes: replay its trees, and bound the channels in each leaf.

A node gives each code a cell. A leaf has its own λ and prices. A feasible channel whose codes lie
in its cells scores at most that Lagrangian's constant plus the highest score in one of them.

The roots hold every channel. A code takes its best actions, and a code that is never sent has every
ratio 1. Codes that no term names may be sorted, by their choices and then by their first ratio. A
channel with fewer codes gains empty ones, unless a leaf uses the floor, which empty codes break:
there is then a tree for each number of codes.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from privfair_cvx._base.records import proofs
from privfair_cvx._verify.kernel.checks import (
    STEPS_PER_CALL,
    Array,
    checking_the_cover,
    require,
    shaped,
    whole,
)
from privfair_cvx._verify.kernel.intervals import sum_above
from privfair_cvx._verify.kernel.lagrangian import Elaborator, Lagrangian
from privfair_cvx._verify.kernel.program import Program
from privfair_cvx._verify.kernel.rules.cells import Cells

_ROOM = 1 + 1e-9  # A row of floors may sum to this and still pass for a channel's, by rounding.
_MAX_CODES = 1_000  # With more, even counting the roots would take long.
_CALLS_PER_ROUND = 80  # Passes over arrays to tighten one reward's boxes, twice.
_CALLS_PER_GROUP = 100  # The same, to set up a Lagrangian and the lines above one reward.


def bound_on_trees(program: Program, proof: proofs.FixedCodes, elaborate: Elaborator) -> float:
    """The highest bound of any leaf. One that rules its channels out adds nothing to it."""
    cells, bounds = Cells(program, proof.rewards), [-np.inf]
    require(cells.mass is None, "a tree of codes cannot bound H(U)")
    has_objective = any(aim.weights or aim.constant for aim in program.aims)
    constraints_alone = program.without_objective()
    with checking_the_cover():
        has_one_for_each = _require_every_number_of_codes(program, proof)
        grown = [_Nodes(cells, tree) for tree in proof.trees]
    for tree, nodes in zip(proof.trees, grown, strict=True):
        for leaves in tree.leaves:
            own = constraints_alone if leaves.in_phase_one else program
            lagrangian = Lagrangian(own, dual := elaborate(own, (proof, leaves)))
            require([j for j, _ in dual.rewards] == cells.rewards, "a leaf has other rewards")
            with checking_the_cover():
                is_allowed = dual.floor is None or has_one_for_each
                require(is_allowed, "there is not one tree for each number of codes")
            bound = _bound_of(lagrangian, cells, nodes, leaves.node.astype(int))
            if leaves.in_phase_one and has_objective:
                require(bound < 0, "a leaf that is called infeasible is not proved to be")
            else:
                bounds.append(bound)
    return float(np.max(bounds))


def _require_every_number_of_codes(program: Program, proof: proofs.FixedCodes) -> bool:
    """Return whether each number of codes that the program allows has a tree of its own."""
    widths = [tree.n_codes for tree in proof.trees]
    require(len(widths) and 1 <= min(widths) <= max(widths) <= _MAX_CODES, "it has no tree")
    most = widths[-1]
    if program.names_codes:
        require(widths == [program.n_codes], f"it is not for {program.n_codes} named codes")
        return True
    is_all = most >= (program.n_codes or np.inf) or (most + 1) * program.floor > _ROOM
    require(is_all, f"the proof is for {most} codes, but the program allows more")
    return widths == list(range(1, most + 1))


def _bound_of(lagrangian: Lagrangian, cells: Cells, nodes: _Nodes, node: Array) -> float:
    """Of the leaves that share a Lagrangian, but for λ and the multipliers of the floor."""
    n_codes, table, highest = nodes.choices.shape[1], lagrangian.dual.table, [-np.inf]
    shaped(table, max(len(table), cells.n_sides), len(node) * n_codes)
    shaped(lagrangian.dual.multipliers, len(lagrangian.program.p), len(node))
    for batch in lagrangian.batches(len(node), n_codes, more_steps=cells.steps):
        constants, scores = lagrangian.rows(n_codes, batch)
        leaf, code = np.nonzero(np.tile(~nodes.is_empty[node[batch], None], n_codes))
        if len(leaf):
            at, columns = node[batch][leaf], table[:, (batch.start + leaf) * n_codes + code]
            choice, box = nodes.choices[at, code], nodes.box[:, :, at, code]
            scores = cells.with_rewards(lagrangian, scores[:, leaf, code], choice, box, columns)
            scores = lagrangian.less_costs(scores, columns)
            highest.append(sum_above(constants[leaf], scores.max(axis=0)).max())
    return lagrangian.bound(np.max(highest))


class _Nodes:
    """The leaves of one tree: `box` is [2, side, node, code], and `choices` is [node, code].

    Each split leaves two halves that cover their node, so the leaves cover every channel.
    """

    def __init__(self, cells: Cells, tree: proofs.CodeTree) -> None:
        self._cells, self._is_sorted = cells, not cells.program.names_codes
        n_codes, n_splits, every = tree.n_codes, tree.ratio.size, range(cells.n_choices)
        count = cells.n_choices**n_codes
        if self._is_sorted:
            count = math.comb(cells.n_choices + n_codes - 1, n_codes)
        self._plan(tree, count + n_splits)
        rounds, ratio = whole(tree.rounds, tree.rounds.size), shaped(tree.ratio, n_splits)
        node, code, side = (whole(x, n_splits) for x in (tree.node, tree.code, tree.outcome))
        require(rounds.sum() == n_splits, "the rounds do not add up to the splits")
        require((side < cells.n_sides) & (code < n_codes), "a split names no side of a box")
        shape = count + n_splits, n_codes
        low, high = self.box = np.empty((2, cells.n_sides, *shape))
        self.choices, self.is_empty = np.empty(shape, int), np.zeros(shape[0], bool)
        self.choices[:count] = list(
            itertools.combinations_with_replacement(every, n_codes)
            if self._is_sorted
            else itertools.product(every, repeat=n_codes)
        )
        self.box[:, :, :count] = cells.first_box()[:, :, None, None]
        self._tighten(np.arange(count))
        for end, size in zip(np.cumsum(rounds), rounds, strict=True):
            part = slice(end - size, end)
            lower, upper, k, u = node[part], count + np.arange(size), side[part], code[part]
            distinct = len(np.unique(lower)) == size and (lower < count).all()
            require(distinct, "a round splits a node twice, or one that is not there")
            self.box[:, :, upper] = self.box[:, :, lower]
            self.choices[upper], self.is_empty[upper] = self.choices[lower], self.is_empty[lower]
            high[k, lower, u] = np.minimum(high[k, lower, u], ratio[part])
            low[k, upper, u] = np.maximum(low[k, upper, u], ratio[part])
            self._tighten(np.concatenate([lower, upper]))
            count += size

    def _plan(self, tree: proofs.CodeTree, n_leaves: int) -> None:
        """Require each leaf once, and count what growing the tree and checking its groups costs."""
        listed = [whole(leaves.node, leaves.node.size) for leaves in tree.leaves]
        is_complete = sum(map(len, listed)) == n_leaves and all(map(len, listed))
        require(is_complete, "the leaves are not as many as the roots and the splits make")
        require(np.sort(np.concatenate(listed)) == np.arange(n_leaves), "a leaf has no evidence")
        size = n_leaves * tree.n_codes * self._cells.height
        calls = _CALLS_PER_ROUND * tree.rounds.size + _CALLS_PER_GROUP * len(listed)
        steps = 2 * _CALLS_PER_ROUND * size + STEPS_PER_CALL * calls * (
            1 + len(self._cells.rewards)
        )
        self._cells.program.work.plan(f"a tree of {n_leaves:,} leaves", steps=steps, entries=size)

    def _tighten(self, chosen: Array) -> None:
        """Tighten boxes since each code's ratios average 1, and by the order of the codes."""
        if not self._cells.n_sides:
            return
        low, high = box = np.ascontiguousarray(self.box[:, :, chosen])
        by_cell = box.reshape(2, len(low), -1)
        self._cells.tighten(*by_cell)
        if self._is_sorted:
            choices = self.choices[chosen]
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
            self._cells.tighten(*by_cell)
        self.box[:, :, chosen] = box
        self.is_empty[chosen] |= (low > high).any(axis=(0, 2))
