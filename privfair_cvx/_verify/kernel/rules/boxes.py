"""A proof on boxes: replay its cuts, and bound the scores in each cell.

The roots are each named code with each choice of actions, and all start from one box. A cut leaves
two halves that cover their cell, so in the end the cells still cover every code.
"""

from __future__ import annotations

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

_BATCH_ENTRIES = 20_000  # In the boxes that are cut and tightened at once.


def bound_on_boxes(program: Program, proof: proofs.Boxes, elaborate: Elaborator) -> float:
    lagrangian = Lagrangian(program, dual := elaborate(program, proof))
    cells = Cells(program, [j for j, _ in dual.rewards])
    is_on_sets = isinstance(proof, proofs.Sets)
    require(is_on_sets or cells.mass is None, "only a proof on sets can charge H(U)")
    constant, named = lagrangian.shared_rows()
    n_roots = lagrangian.n_named * cells.n_choices
    with checking_the_cover():
        table = shaped(dual.table, max(len(dual.table), cells.n_sides), n_roots + proof.ratio.size)
        lagrangian.steps += cells.steps
        batches = lagrangian.batches(table.shape[1])
        cover = Cover(cells, n_roots, proof)
    highest = [-np.inf]
    for batch in batches:
        if len(chosen := batch.start + np.flatnonzero(~cover.is_empty[batch])):
            code, choice = np.divmod(cover.root[chosen], cells.n_choices)
            box, columns = cover.box[:, :, chosen], table[:, chosen]
            scores = cells.with_rewards(lagrangian, named[:, code], choice, box, columns)
            scores = lagrangian.less_costs(scores, columns)
            if is_on_sets:
                scores = cells.earned_by_sets(lagrangian, scores, box, columns)
            highest.append(scores.max())
    return lagrangian.bound(float(sum_above(constant, np.max(highest))))


class Cover:
    """The cells that a proof's cuts leave: each one's `root`, and its `box` [2, side, cell]."""

    def __init__(self, cells: Cells, n_roots: int, proof: proofs.Boxes) -> None:
        n_cuts = proof.ratio.size
        rounds, ratio = whole(proof.rounds, proof.rounds.size), shaped(proof.ratio, n_cuts)
        cell, side = whole(proof.cell, n_cuts), whole(proof.outcome, n_cuts)
        require(rounds.sum() == n_cuts, "the rounds do not add up to the splits")
        require(side < cells.n_sides, "a split names no rewarded outcome")
        total, calls = n_roots + n_cuts, len(rounds) * (1 + len(cells.boxed))
        cells.program.work.plan(
            f"a cover of {total:,} cells in {len(rounds):,} rounds",
            steps=40 * (n_cuts * cells.height + STEPS_PER_CALL * calls),
            entries=n_roots * (1 + cells.n_sides),
        )
        self._cells, self._count = cells, n_roots
        self.root, self.is_empty = np.arange(total), np.zeros(total, bool)
        self.box = np.empty((2, cells.n_sides, total))
        self.box[:, :, :n_roots] = cells.first_box()[:, :, None]
        step = max(_BATCH_ENTRIES // cells.height, 1)
        for end, size in zip(np.cumsum(rounds), rounds, strict=True):
            parents = cell[end - size : end]
            distinct = len(np.unique(parents)) == size and (parents < self._count).all()
            require(distinct, "a round splits a cell twice, or one that is not there")
            for start in range(end - size, end, step):
                part = slice(start, min(start + step, end))
                self._cut(cell[part], side[part], ratio[part])

    def _cut(self, cut: Array, side: Array, ratio: Array) -> None:
        """Each cell keeps its lower half, and the upper half becomes a new cell."""
        lower = np.arange(len(cut))
        upper, parents = lower + len(cut), np.tile(cut, 2)
        halves = np.concatenate([cut, self._count + lower])
        low, high = self.box[:, :, parents]
        high[side, lower] = np.minimum(high[side, lower], ratio)
        low[side, upper] = np.maximum(low[side, upper], ratio)
        self._cells.tighten(low, high)
        self.box[:, :, halves], self.root[halves] = (low, high), self.root[parents]
        self.is_empty[halves] = self.is_empty[parents] | (low > high).any(axis=0)
        self._count += len(cut)
