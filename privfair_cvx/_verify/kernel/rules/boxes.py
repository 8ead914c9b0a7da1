"""A proof on boxes: replay its cuts, and bound the scores in each cell.

The roots are each named code with each choice of actions, and all start from one box. A cut leaves
two halves that cover their cell, so in the end the cells still cover every code.

A proof with a target need only cover the codes that beat it, so it may narrow boxes as `ranges`
explains. It may also begin with stages on merged classes. Each cell of such a stage is bounded, or
else is passed on, to a root of the next stage whose box is made wide enough to hold its codes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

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
from privfair_cvx._verify.kernel.rules.ranges import Ranges, merged

_BATCH_ENTRIES = 20_000  # In the boxes that are cut and tightened at once.


def bound_on_boxes(program: Program, proof: proofs.Boxes, elaborate: Elaborator) -> float:
    lagrangian, reduction = Lagrangian(program, elaborate(program, proof)), proof.reduction
    is_on_sets = isinstance(proof, proofs.Sets)
    require(reduction is None or not is_on_sets, "a proof on sets has no target")
    last = Stage(lagrangian, None, reduction)
    require(is_on_sets or last.cells.mass is None, "only a proof on sets can charge H(U)")
    covers = [] if reduction is None else reduction.merged
    require(not covers or last.n_roots == 1, "classes are merged in a proof with several roots")
    stages = [*(Stage(lagrangian, cover.classes, reduction) for cover in covers), last]
    highest = [-np.inf if reduction is None else reduction.target]
    size = last.n_roots * (1 + last.cells.n_sides)
    program.work.plan(f"a cover of {last.n_roots:,} roots", steps=size, entries=size)
    roots = np.repeat(stages[0].cells.first_box()[:, :, None], last.n_roots, axis=2)
    for stage, finer, cover in zip(stages, stages[1:], covers, strict=False):
        leaves = Leaves(stage, roots, cover, cover.table, cover.narrowings)
        roots = leaves.passed_on(finer, cover.passed, cover.roots)
        highest += [scores.max() for scores, _, _ in leaves.scores()]
    narrowings = None if reduction is None else reduction.narrowings
    for scores, box, columns in Leaves(
        last, roots, proof, lagrangian.dual.table, narrowings
    ).scores():
        if is_on_sets:
            scores = last.cells.earned_by_sets(lagrangian, scores, box, columns)
        highest.append(scores.max())
    return lagrangian.bound(float(sum_above(last.constant, np.max(highest))))


class Stage:
    """How cells are scored, with the one reward on these merged `classes` if there are any."""

    def __init__(
        self, lagrangian: Lagrangian, classes: Array | None, reduction: proofs.RangeReduction | None
    ) -> None:
        program, rewards = lagrangian.program, lagrangian.dual.rewards
        self.lagrangian, self._reduction, self._n_saved = lagrangian, reduction, 0
        self.constant, self.named = lagrangian.shared_rows()
        self.cells = Cells(program, [j for j, _ in rewards])
        if classes is not None:
            require(len(rewards) == 1, "classes are merged in a proof with several rewards")
            ((j, weight),), n_classes = rewards, self.cells.n_sides
            program, chord = merged(program, j, classes)
            self.named, self.cells = (self.named + weight * chord).high, Cells(program, [j])
            self._n_saved = n_classes - self.cells.n_sides
        self.n_roots = lagrangian.n_named * self.cells.n_choices
        self.width = len(lagrangian.dual.table) - self._n_saved

    @cached_property
    def ranges(self) -> Ranges:
        assert self._reduction is not None
        return Ranges(self.lagrangian, self.cells, self._reduction.target, self._reduction.tilts)

    def scores(self, root: Array, box: Array, columns: Array, *, but_last: bool = False) -> Array:
        code, choice = np.divmod(root % self.n_roots, self.cells.n_choices)
        scores = self.cells.with_rewards(self.lagrangian, self.named[:, code], choice, box, columns)
        # The costs' slopes are found by their rows in a table for the classes themselves.
        columns = np.pad(columns, [(self._n_saved, 0), (0, 0)]) if self._n_saved else columns
        return self.lagrangian.less_costs(scores, columns, but_last=but_last)


class Leaves:
    """The cells that a stage's cuts leave: each one's `root`, and its `box` [2, side, cell].

    Attributes:
        is_done: Which cells need no bound, since they hold no code or have been passed on.
    """

    def __init__(
        self,
        stage: Stage,
        roots: Array,
        cuts: proofs.Boxes | proofs.Cover,
        table: Array,
        narrowings: proofs.Narrowings | None,
    ) -> None:
        self._stage, self._count, cells = stage, roots.shape[2], stage.cells
        n_cuts, none = cuts.ratio.size, np.empty(0)
        total, calls = self._count + n_cuts, cuts.rounds.size * (1 + len(cells.boxed))
        with checking_the_cover():
            self._table = shaped(table, max(stage.width, cells.n_sides), total)
            rounds, ratio = whole(cuts.rounds, cuts.rounds.size), shaped(cuts.ratio, n_cuts)
            cell, side = whole(cuts.cell, n_cuts), whole(cuts.outcome, n_cuts)
            require(rounds.sum() == n_cuts, "the rounds do not add up to the splits")
            require(side < cells.n_sides, "a split names no rewarded outcome")
            batches = _by_round(
                narrowings or proofs.Narrowings(none, none, none, none), stage.width
            )
        self._batches = stage.lagrangian.batches(total, more_steps=cells.steps)
        cells.program.work.plan(
            f"a cover of {total:,} cells in {len(rounds):,} rounds",
            steps=40 * (n_cuts * cells.height + STEPS_PER_CALL * calls),
        )
        self.root, self.is_done = np.arange(total), np.zeros(total, bool)
        self.box = np.empty((2, cells.n_sides, total))
        self.box[:, :, : self._count] = roots
        self.is_done[: self._count] = (roots[0] > roots[1]).any(axis=0)
        step = max(_BATCH_ENTRIES // cells.height, 1)
        for k, (start, end) in enumerate(pairwise([0, *np.cumsum(rounds), n_cuts])):
            for chosen, columns in batches.get(k, ()):
                self._place(chosen, self._narrowed(stage, chosen, columns, self.box[:, :, chosen]))
            with checking_the_cover():
                self._require_distinct(cell[start:end])
            for first in range(start, end, step):
                part = slice(first, min(first + step, end))
                self._cut(cell[part], side[part], ratio[part])

    def _require_distinct(self, chosen: Array) -> None:
        distinct = len(np.unique(chosen)) == len(chosen) and (chosen < self._count).all()
        require(distinct, "a round splits a cell twice, or one that is not there")

    def _cut(self, cut: Array, side: Array, ratio: Array) -> None:
        """Each cell keeps its lower half, and the upper half becomes a new cell."""
        lower = np.arange(len(cut))
        upper, new = lower + len(cut), self._count + lower
        low, high = box = self.box[:, :, np.tile(cut, 2)]
        high[side, lower] = np.minimum(high[side, lower], ratio)
        low[side, upper] = np.maximum(low[side, upper], ratio)
        self.root[new], self.is_done[new] = self.root[cut], self.is_done[cut]
        self._count += len(cut)
        self._place(np.concatenate([cut, new]), box)

    def _place(self, chosen: Array, box: Array) -> None:
        self._stage.cells.tighten(*box)
        self.box[:, :, chosen] = box
        self.is_done[chosen] |= (box[0] > box[1]).any(axis=0)

    def _narrowed(self, onto: Stage, chosen: Array, columns: Array, boxes: Array) -> Array:
        """Boxes on a stage's sides, narrowed in place to the cells' codes that beat the target."""
        self._require_distinct(chosen)
        live, ranges = np.flatnonzero(~self.is_done[chosen]), onto.ranges
        for batch in self._stage.lagrangian.batches(len(live), more_steps=ranges.steps):
            at = live[batch]
            root, box = self.root[chosen[at]], self.box[:, :, chosen[at]]
            scores = self._stage.scores(root, box, columns[:, at], but_last=True)
            boxes[:, :, at] = ranges.narrowed(scores, boxes[:, :, at])
        return boxes

    def passed_on(self, finer: Stage, passed: Array, roots: Array) -> Array:
        """The boxes of the next stage's roots. Each is the hull of the cells that it is to hold."""
        passed, roots = whole(passed, passed.size), whole(roots, passed.size)
        count, size = roots.max(initial=-1) + 1, len(passed) * finer.cells.n_sides
        require(count <= len(passed), "a stage has more roots than the cells that reach it")
        finer.cells.program.work.plan("the next stage's roots", steps=10 * size, entries=size)
        self._require_distinct(passed)
        boxes = np.repeat(finer.cells.first_box()[:, :, None], len(passed), axis=2)
        low, high = self._narrowed(finer, passed, self._table[:, passed], boxes)
        finer.cells.tighten(low, high)
        is_held = ~self.is_done[passed] & ~(low > high).any(axis=0)
        self.is_done[passed] = True
        hulls = np.full((2, count, len(low)), [[[np.inf]], [[-np.inf]]])
        np.minimum.at(hulls[0], roots[is_held], low.T[is_held])
        np.maximum.at(hulls[1], roots[is_held], high.T[is_held])
        return hulls.transpose(0, 2, 1)

    def scores(self) -> Iterator[tuple[Array, Array, Array]]:
        """For each batch of the cells that need a bound: their scores, boxes and columns."""
        for batch in self._batches:
            if len(chosen := batch.start + np.flatnonzero(~self.is_done[batch])):
                box, columns = self.box[:, :, chosen], self._table[:, chosen]
                yield self._stage.scores(self.root[chosen], box, columns), box, columns


def _by_round(record: proofs.Narrowings, width: int) -> dict[int, list[tuple[Array, Array]]]:
    """The cells that are narrowed before each round of splits, with their columns."""
    before, sizes = (whole(numbers, record.sizes.size) for numbers in (record.before, record.sizes))
    cell, table = whole(record.cell, sizes.sum()), shaped(record.table, width, sizes.sum())
    batches = defaultdict(list)
    for k, (start, end) in zip(before, pairwise([0, *np.cumsum(sizes)]), strict=True):
        batches[int(k)].append((cell[start:end], table[:, start:end]))
    return batches
