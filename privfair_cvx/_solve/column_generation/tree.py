"""The tree of branch and bound: how a cell is bounded, how it is split, and the proof it leaves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Boxes, Duals
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._solve.column_generation.cell_solver import CellSolver
from privfair_cvx._solve.column_generation.cells import (
    Batch,
    CellBatch,
    midpoints,
    proved_bound,
    secant_gaps,
)
from privfair_cvx._solve.column_generation.pricing import NewColumns

CHUNK = 8_192  # Cells whose working arrays are held at once.
_LARGE_FILE = 1_500  # Past this many cells, multipliers are kept in single precision if possible.
# Once a column is known to improve the master, cells that cannot reach this share of its reduced
# cost are of no interest.
_WORTH_FINDING = 0.3
_PRECISION = 0.02  # The share of the cutoff to which a relaxation is solved, at the finest.
_FINEST_GAP = 1 / 64  # A cell whose secant gap is under this share of the target is never split.
# A coordinate's claim to be cut is its secant gap at the cell's best code, plus this share of the
# gap in the middle. Without it, a code in a corner of its box would leave every claim at zero.
_MIDDLE_SHARE = 0.2
_TINY = 1e-300  # Keeps the position within a box of no width from being 0/0.


@dataclass
class Nodes(Batch):
    """Leaves that are yet to be bounded or split. A half inherits what was known of its parent.

    Attributes:
        index: Each one's number in the proof.
        root: The column of `Lagrangian.roots` that it descends from.
        box: lo and hi, as [2, coordinate, cell].
        t: The best code of its relaxation.
        upper: Its bound.
        reduced_cost: That of the code `t`.
    """

    index: Array
    root: Array
    box: Array
    t: Array
    upper: Array
    reduced_cost: Array


class Tree:
    """The splits so far, and the multipliers of every cell.

    Attributes:
        target: The reduced cost that every cell should be proved to be under.
        n_leaves: How many cells the proof has.
        found: The improving columns that have been met.
        incumbent: Their largest reduced cost.
    """

    def __init__(self, solver: CellSolver, target: float) -> None:
        self.solver, self.lagrangian, self.target = solver, solver.lagrangian, target
        self.n_leaves, self.incumbent = self.lagrangian.n_roots, 0.0
        self.found = [NewColumns.none(self.lagrangian)]
        self._splits: list[tuple[Array, Array, Array]] = []  # Cells, coordinates and ratios.
        self._bounded: list[tuple[Array, Array, Array]] = []  # Cells, bounds and multipliers.

    @property
    def cutoff(self) -> float:
        """The bound under which a cell is closed."""
        return max(self.target, _WORTH_FINDING * self.incumbent)

    def roots(self) -> Nodes:
        index, t = np.arange(self.n_leaves), np.ones_like(self.lagrangian.roots)
        box = np.repeat(np.stack(self.lagrangian.first_box()), len(index), axis=-1)
        return Nodes(index, index, box, t, np.zeros(len(index)), np.zeros(len(index)))

    def note(self, columns: NewColumns) -> None:
        self.found.append(columns)
        self.incumbent = max(self.incumbent, columns.largest_reduced_cost)

    def bound(self, nodes: Nodes) -> Nodes:
        """Bound the cells, and return those that stay open."""
        starts = range(0, len(nodes), CHUNK)
        left = Nodes.join([self._bound(nodes.take(slice(at, at + CHUNK))) for at in starts])
        return left.take((left.upper > self.cutoff).nonzero()[0])

    def _bound(self, nodes: Nodes) -> Nodes:
        lagrangian, cutoff = self.lagrangian, self.cutoff
        scores = lagrangian.roots.take(nodes.root, axis=1)
        cells = CellBatch.of(lagrangian, scores, nodes.t, nodes.box)
        self.solver.solve(cells, cutoff, _PRECISION * cutoff)
        if self.n_leaves > _LARGE_FILE:
            self._shorten(cells, cutoff)
        self._bounded.append((nodes.index, cells.upper, cells.table))

        high = (cells.upper > self.target / 2).nonzero()[0]
        t, root, gap = cells.t.take(high, axis=1), nodes.root[high], cells.secant_gap[high]
        reduced = lagrangian.reduced_cost(t, scores.take(high, axis=1)) - cells.penalty[high]
        reduced = np.minimum(reduced, cells.upper[high])  # Any more is the solver's error.
        self.note(NewColumns(t, root, reduced).best(self.target))
        # A cell whose best code has a reduced cost above the secant gap is known well enough.
        coarse = (gap > np.maximum(reduced, _FINEST_GAP * self.target)).nonzero()[0]
        nodes = Nodes(nodes.index, nodes.root, nodes.box, cells.t, cells.upper, cells.estimate)
        nodes = nodes.take(high[coarse])
        nodes.reduced_cost = reduced[coarse]
        return nodes

    def _shorten(self, cells: CellBatch, cutoff: float) -> None:
        """Round multipliers to single precision, which halves the file, where they still close."""
        closed = (cells.upper <= cutoff).nonzero()[0]
        short = _single(cells.table.take(closed, axis=1))
        scores, ends = cells.scores.take(closed, axis=1), cells.ends.take(closed, axis=2)
        upper = proved_bound(self.lagrangian, scores, ends, short)
        fits = (upper <= cutoff).nonzero()[0]
        cells.table[:, closed[fits]], cells.upper[closed[fits]] = short[:, fits], upper[fits]

    def split(self, nodes: Nodes) -> Nodes:
        """Branch on the coordinate whose secant is furthest above the reward at the best code.

        The cut is halfway between that code and the middle of the interval. A cut at the code
        itself would remove its secant gap, but could leave one half nearly as wide as before.
        """
        lagrangian, (low, high) = self.lagrangian, nodes.box
        x, mass = lagrangian.ratios(nodes.t)
        x = np.minimum(np.maximum(x, low), high)
        # In square roots, the gap along an interval is nearly a parabola.
        start = np.sqrt(low)
        along = (np.sqrt(x) - start) / (np.sqrt(high) - start + _TINY)
        claims = mass * secant_gaps(lagrangian, lagrangian.ends(low, high))
        k = (claims * (4 * along * (1 - along) + _MIDDLE_SHARE)).argmax(axis=0)
        chosen = k, np.arange(len(k))
        low, high = low[chosen], high[chosen]
        ratio = midpoints(x[chosen], midpoints(low, high))
        short = _single(ratio)
        return self.cut(nodes, k, np.where((low < short) & (short < high), short, ratio))

    def split_twice(self, nodes: Nodes, most_leaves: int) -> Nodes:
        """Split the cells, and split again each half that its parent's code shows to stay open.

        A half's relaxation is at least its value at that code, so solving it would be wasted.
        """
        lagrangian, size, halves = self.lagrangian, len(nodes), self.split(nodes)
        _, k, ratio = self._splits[-1]
        x, mass = lagrangian.ratios(nodes.t)
        holding = np.arange(size) + size * (x[k, np.arange(size)] > ratio)
        low, high = halves.box.take(holding, axis=2)
        x = np.minimum(np.maximum(x, low), high)
        gap = (mass * secant_gaps(lagrangian, lagrangian.ends(low, high), x)).sum(axis=0)
        again = holding[nodes.reduced_cost + gap > self.cutoff]
        again = again[: max(most_leaves - self.n_leaves, 0)]
        once = halves.take(np.delete(np.arange(2 * size), again))
        return Nodes.join([once, self.split(halves.take(again))])

    def cut(self, nodes: Nodes, k: Array, ratio: Array) -> Nodes:
        """Cut each cell at x[k] = ratio. Return the lower halves, and then the upper ones."""
        size, halves = len(k), Nodes.join([nodes, nodes])
        every = np.arange(size)
        self._splits.append((nodes.index, k, ratio))
        halves.index[size:] = self.n_leaves + every
        self.n_leaves += size
        halves.box[1, k, every] = halves.box[0, k, every + size] = ratio
        halves.box[0], halves.box[1] = self.lagrangian.shrink(*halves.box)
        return halves

    def proof(self, duals: Duals) -> Proof:
        """Every leaf counts, open or closed, so the proof is valid whenever the search stops."""
        lagrangian = self.lagrangian
        upper, table = np.full(self.n_leaves, np.inf), np.empty((lagrangian.width, self.n_leaves))
        for index, bounds, multipliers in self._bounded:  # A lower half overwrites its parent.
            upper[index], table[:, index] = bounds, multipliers
        none = (np.empty(0, int), np.empty(0, int), np.empty(0))
        cell, outcome, ratio = map(np.concatenate, zip(none, *self._splits, strict=True))
        rounds = np.array([len(split[0]) for split in self._splits], int)
        boxes = Boxes(
            duals, lagrangian.moved, lagrangian.charges, rounds, cell, outcome, ratio, table
        )
        return Proof(lagrangian.constant + float(upper.max()), boxes, lagrangian.instance.phase_one)


def _single(values: Array) -> Array:
    """The nearest numbers that a file can hold in single precision."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(float)
