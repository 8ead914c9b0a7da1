"""Exact pricing, by spatial branch and bound. Its leaves are the proof.

The pricing problem is to maximise the reduced cost over all codes. Only the rewards keep it from
being concave, and on a box of their coordinates they lie under their secants. So each box has a
concave relaxation, whose dual bounds it. A box whose bound is too high is cut in two. The secant
gap falls to zero with a box's width, so the search ends for any positive target. It falls as the
square of the width where the reward is smooth, and more slowly beside a ratio of zero.

With many classes the search has several stages, one for each of the `merges`, and a tree in each.

Reference: Falk and Soland, "An algorithm for separable nonconvex programming problems", Management
Science 15 (1969), 550–569.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from privfair_cvx._base.records.proofs import Boxes, Duals, RangeReduction
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._solve.column_generation.cell_solver import CellSolver
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian
from privfair_cvx._solve.column_generation.merges import coarser
from privfair_cvx._solve.column_generation.pricing import NewColumns, ascend
from privfair_cvx._solve.column_generation.ranges import TILTS, Ranges, can_reduce
from privfair_cvx._solve.column_generation.tree import Nodes, Stage, Tree

_MOST_BOXED = 128  # With more coordinates, no number of boxes beats the bound by data processing.
_MOST_ROOTS = 10_000  # Unless the caller allows more cells.
_FEW_DIMENSIONS = 2  # Up to here a tree is small, and needs neither narrowing nor a heuristic.
# The numbers in a proof. The usual limit is a file of under 50 MB, and the other is about 2 GB of
# memory, for a caller who sets a limit of their own.
_USUAL_NUMBERS, _MOST_NUMBERS = 7e6, 6e7

# These are in the units of `Effort`.
_ROUND_WORK = 4e5  # A round of splits costs about this much. The limits are checked between rounds.
_HURRIED_WORK = 60_000  # What a hurried search spends on more columns once it has one.
_FIRST_ASCENT = 6e5  # By now, a heuristic from the best open cells costs little in comparison.

_FEWEST_CELLS = 40  # A round, and a hurried search, may take this many however costly they are.
_GROWTH = 4  # The heuristic is repeated each time the search grows this much.
_ASCENT_STARTS = {"batched": 48, "conic": 4}  # Each costs about as much as one start would.


@dataclass(frozen=True, eq=False)
class Pricing:
    """What one search found.

    Attributes:
        proof: It is None if the search stopped before every code had a cell.
        columns: The improving columns that were met on the way.
        limited: Whether it stopped with cells still open.
    """

    proof: Proof | None
    columns: NewColumns
    limited: bool


def stages_of(lagrangian: Lagrangian, effort: Effort) -> list[Stage]:
    """The stages of a search. There are none if it is too large, or a reward is infinite."""
    if lagrangian.n_roots > (effort.max_cells or _MOST_ROOTS):
        return []
    if not np.isfinite(lagrangian.ends(*lagrangian.first_box())).all():
        return []
    narrows = lagrangian.boxed.freedom > _FEW_DIMENSIONS and can_reduce(lagrangian)
    return [
        Stage(CellSolver(each, effort, boxed=True), Ranges(each) if narrows else None)
        for each in (*coarser(lagrangian), lagrangian)
        if each.n_boxed <= _MOST_BOXED
    ]


class Search:
    """One attempt to prove that no reduced cost is above `target`, within some work.

    If one is, it finds a good share of the largest. It goes depth first, so few cells are open.
    """

    def __init__(self, stages: list[Stage], target: float, work: float) -> None:
        self.stages, self.target, self.work = stages, target, work
        self.effort = effort = stages[0].solver.effort
        self._began = effort.work
        self._most_numbers = _USUAL_NUMBERS if effort.allowance < math.inf else _MOST_NUMBERS
        self._most_cells = effort.max_cells or math.inf
        self._next_ascent = _FIRST_ASCENT
        finer = [stage.ranges for stage in stages[1:]]
        self._trees = [Tree(stage, target, ranges) for stage, ranges in zip_longest(stages, finer)]

    @property
    def spent(self) -> float:
        return self.effort.work - self._began

    def run(self, lagrangian: Lagrangian, duals: Duals, *, hurry: bool) -> Pricing:
        """With `hurry`, stop soon after the first improving column."""
        passed, is_finished = None, True
        for tree in self._trees:
            is_finished = self._grow(tree, tree.plant(passed), hurry=hurry)
            if not tree.passed or not is_finished:
                break
            passed = tree.hand_on()
        columns = NewColumns.join(self._trees[-1].found).best(self.target)
        proof = None if tree.passed else self._proof(lagrangian, duals)
        return Pricing(proof, columns, not is_finished)

    def _grow(self, tree: Tree, roots: Nodes, *, hurry: bool) -> bool:
        """Say whether every cell was closed or passed on."""
        each = tree.solver.work_per_cell
        most_leaves = self._most_cells - sum(t.n_leaves for t in self._trees if t is not tree)
        size = max(int(_ROUND_WORK / each), _FEWEST_CELLS)
        stack: list[Nodes] = []  # The last are the highest of the deepest, and go first.
        roots = tree.fill_batch(roots, most_leaves)
        for start in range(0, len(roots), size):
            if start and self._is_over():
                return False
            stack.append(tree.bound(roots.take(slice(start, start + size))))
        while len(nodes := _pop(stack, int(min(size, max(most_leaves - tree.n_leaves, 1))))):
            if tree.n_leaves >= most_leaves or self._is_over():
                return False
            if (spent := self.spent) > self._next_ascent and tree.incumbent <= self.target:
                self._next_ascent = _GROWTH * spent
                self._ascend_from(nodes)
            if hurry and self._trees[-1].incumbent > self.target:
                most_leaves = min(most_leaves, tree.n_leaves + _HURRIED_WORK / each + _FEWEST_CELLS)
                if tree is not self._trees[-1]:
                    return False
            left = tree.bound(tree.fill_batch(tree.branch(nodes, most_leaves), most_leaves))
            stack.append(left.take(np.argsort(left.upper, kind="stable")))
        return True

    def _is_over(self) -> bool:
        numbers = sum(tree.n_columns * tree.lagrangian.width for tree in self._trees)
        return self.spent > self.work or numbers > self._most_numbers or self.effort.expired

    def _ascend_from(self, nodes: Nodes) -> None:
        """Try to meet an improving column before the tree has grown in vain."""
        last = self._trees[-1]
        if last.lagrangian.classes is None and last.lagrangian.boxed.freedom > _FEW_DIMENSIONS:
            count = _ASCENT_STARTS["batched" if last.solver.batched else "conic"]
            best = nodes.take(np.argsort(-nodes.reduced_cost)[:count])
            solver = CellSolver(last.lagrangian, self.effort, boxed=False)
            last.note(ascend(solver, best.t, best.root, self.target))

    def _proof(self, lagrangian: Lagrangian, duals: Duals) -> Proof:
        trees = self._trees
        if trees[-1].lagrangian is not lagrangian:  # The classes are too many for a tree.
            trees = [*trees, Tree(Stage(CellSolver(lagrangian, self.effort, boxed=False), None), 0)]
        covers, largest = zip(*(tree.cover() for tree in trees), strict=True)
        *merged, last = covers
        reduction = None
        if merged or last.narrowings is not None:
            reduction = RangeReduction(self.target, TILTS, last.narrowings, merged)
        splits = last.rounds, last.cell, last.outcome, last.ratio
        boxes = Boxes(duals, lagrangian.moved, lagrangian.charges, *splits, last.table, reduction)
        bound = lagrangian.constant + max(*largest, self.target if reduction else -math.inf)
        return Proof(bound, boxes, lagrangian.instance.phase_one)


def _pop(stack: list[Nodes], count: int) -> Nodes:
    """Take up to `count` cells off the top of the stack, whose last batch may be empty."""
    taken = [stack.pop()]
    while stack and sum(map(len, taken)) < count:
        taken.append(stack.pop())
    nodes = Nodes.join(taken[::-1])
    stack.append(nodes.take(slice(max(len(nodes) - count, 0))))
    return nodes.take(slice(max(len(nodes) - count, 0), None))
