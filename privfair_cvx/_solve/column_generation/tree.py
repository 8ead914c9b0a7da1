"""One tree of branch and bound: how a cell is bounded, narrowed and split, and what that proves."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Cover, Narrowings
from privfair_cvx._solve.column_generation.cell_solver import CellSolver
from privfair_cvx._solve.column_generation.cells import (
    Batch,
    CellBatch,
    midpoints,
    net_scores,
    proved_bound,
    secant_gaps,
    single,
)
from privfair_cvx._solve.column_generation.merges import gather
from privfair_cvx._solve.column_generation.pricing import NewColumns
from privfair_cvx._solve.column_generation.ranges import Ranges

_LARGE_FILE = 1_500  # Past this many cells, multipliers are kept in single precision if possible.
# Once a column is known to improve the master, cells that cannot reach this share of its reduced
# cost are of no interest.
_WORTH_FINDING = 0.3
_PRECISION = 0.02  # The share of the cutoff to which a relaxation is solved, at the finest.
_FINEST_GAP = 1 / 64  # A cell whose secant gap is under this share of the target is never split.
# A coordinate's claim to be cut is its secant gap at the cell's best code, plus this share of the
# gap in the middle. Without it, a code in a corner of its box would leave every claim at zero.
_MIDDLE_SHARE = 0.2
# These two are shares of how far a cell's bound is above the target. If narrowing takes the first
# off its secant gap, it is bounded again before it is split. If its secant gap is under the second,
# the chord of a merge is what keeps it open.
_WORTH_REPEATING, _MOSTLY_CHORD = 0.3, 0.5
_SMALL_BATCH = 2_500  # In the units of `Effort`. A smaller batch costs as much as this one.
_WORK_PER_HULL = 0.004  # For each end of a box that is compared with another.
_TINY = 1e-300  # Keeps the position within a box of no width from being 0/0.
_NEAR = 0.03  # Within so small a ball, a cell's box on a finer merge is already narrow.


@dataclass
class Nodes(Batch):
    """Leaves that are yet to be bounded or split. A half inherits what was known of its parent.

    Attributes:
        index: Each one's number in the proof.
        root: The column of `Lagrangian.roots` that it descends from.
        box: lo and hi, as [2, coordinate, cell].
        t, start: The best code of its relaxation, and the rest of a start, as in `CellBatch`.
        upper: Its bound.
        reduced_cost: That of the code `t`.
        has_shrunk: Whether its box has since been narrowed enough to be worth bounding again.
    """

    index: Array
    root: Array
    box: Array
    t: Array
    start: Array
    upper: Array
    reduced_cost: Array
    has_shrunk: Array


@dataclass(frozen=True, eq=False)
class Stage:
    """What a tree needs for one merge of the classes, or for the classes themselves."""

    solver: CellSolver
    ranges: Ranges | None


class Tree:
    """The splits and narrowings so far, and the multipliers of every cell.

    Args:
        target: The reduced cost that every cell should be proved to be under.
        finer: The ranges of the next stage, which takes the cells that this one cannot close.

    Attributes:
        n_leaves, n_columns: How many cells the proof has, and how many columns of multipliers.
        passed: The cells that go on to the next stage, with their boxes there.
        found: The improving columns that have been met.
        incumbent: Their largest reduced cost.
    """

    def __init__(self, stage: Stage, target: float, finer: Ranges | None = None) -> None:
        self.solver, self.lagrangian, self.target = stage.solver, stage.solver.lagrangian, target
        self._ranges, self._finer = stage.ranges, finer
        self.n_leaves = self.n_columns = 0
        self.passed: list[Nodes] = []
        self._next_roots = np.empty(0, int)
        self.found, self.incumbent = [NewColumns.none(self.lagrangian)], 0.0
        self._splits: list[tuple[Array, Array, Array]] = []  # Cells, coordinates and ratios.
        self._narrowed: list[tuple[int, Array, Array]] = []  # Rounds, cells and multipliers.
        self._bounded: list[tuple[Array, Array, Array]] = []  # Cells, bounds and multipliers.

    @property
    def cutoff(self) -> float:
        """The bound under which a cell is closed."""
        return max(self.target, _WORTH_FINDING * self.incumbent)

    def plant(self, passed: Nodes | None = None) -> Nodes:
        """The roots: the cells that a coarser stage passed on, or else the Lagrangian's own."""
        lagrangian = self.lagrangian
        count = self.n_leaves = self.n_columns = len(passed or lagrangian.root_codes)
        index, start = np.arange(count), np.full((lagrangian.width, count), np.nan)
        if passed is not None:
            return replace(passed, index=index, start=start)
        box = np.repeat(np.stack(lagrangian.first_box()), count, axis=-1)
        t, (upper, reduced) = np.ones_like(lagrangian.roots), np.zeros((2, count))
        return Nodes(index, index, box, t, start, upper, reduced, np.zeros(count, bool))

    def hand_on(self) -> Nodes:
        """The next stage's roots. Many passed cells have much the same box, and share one."""
        assert self._finer is not None
        passed = Nodes.join(self.passed)
        leaders, boxes, self._next_roots = gather(passed.box, self._finer.lagrangian.boxed.prior)
        self.solver.effort.spend(len(leaders) * passed.box.size * _WORK_PER_HULL, 0)
        return replace(passed.take(leaders), box=boxes)

    def note(self, columns: NewColumns) -> None:
        self.found.append(columns)
        self.incumbent = max(self.incumbent, columns.largest_reduced_cost)

    def branch(self, nodes: Nodes, most_leaves: float) -> Nodes:
        """The cells to bound next: those that have shrunk, and the others' halves."""
        halves = self._split_twice(nodes.take((~nodes.has_shrunk).nonzero()[0]), most_leaves)
        return Nodes.join([nodes.take(nodes.has_shrunk.nonzero()[0]), halves])

    def fill_batch(self, nodes: Nodes, most_leaves: float) -> Nodes:
        """Split the cells until they are enough to fill a batch."""
        solver = self.solver
        is_wanted = self.lagrangian.n_boxed and self._finer is None and not solver.effort.expired
        if solver.batched and is_wanted:
            enough = _SMALL_BATCH / solver.work_per_cell
            while 0 < len(nodes) < enough and self.n_leaves + len(nodes) <= most_leaves:
                nodes = self._split(nodes)
        return nodes

    def bound(self, nodes: Nodes) -> Nodes:
        """Bound the cells, and return those that stay open, narrowed."""
        lagrangian, cutoff = self.lagrangian, self.cutoff
        scores = lagrangian.roots.take(nodes.root, axis=1)
        cells = CellBatch.of(lagrangian, scores, nodes.t, nodes.box)
        cells.start = nodes.start
        self.solver.solve(cells, cutoff, _PRECISION * cutoff)
        if self.n_leaves > _LARGE_FILE and self.solver.softmax is None:
            self._shorten(cells, cutoff)
        self._bounded.append((nodes.index, cells.upper, cells.table))

        high = (cells.upper > self.target / 2).nonzero()[0]
        cells, nodes = cells.take(high), nodes.take(high)
        reduced = self.solver.reduced_costs(cells)
        nodes = replace(nodes, t=cells.t, upper=cells.upper, reduced_cost=reduced)
        nodes.has_shrunk[:] = False
        if lagrangian.classes is None:  # A merge's reduced costs are too high by its chord.
            self.note(NewColumns(cells.t, nodes.root, reduced).best(self.target))
        is_open = cells.upper > self.cutoff
        if self._finer is None:
            # A cell whose best code beats the target and the secant gap is known well enough.
            known = np.where(reduced > self.target, reduced, _FINEST_GAP * self.target)
            is_open &= cells.secant_gap > known
        chosen = is_open.nonzero()[0]
        if self._ranges is None or not len(chosen):
            return nodes.take(chosen)
        return self._narrow(self._ranges, nodes.take(chosen), cells.take(chosen))

    def _narrow(self, ranges: Ranges, nodes: Nodes, cells: CellBatch) -> Nodes:
        """Reduce the cells' ranges, and pass on those that no split could close."""
        lagrangian, excess = self.lagrangian, nodes.upper - self.target
        if self.solver.softmax is not None:
            q = cells.t * lagrangian.p[:, None]
        else:
            with np.errstate(all="ignore"):
                q = ranges.posteriors(net_scores(lagrangian, cells.scores, cells.ends, cells.table))
        gap, radius = self._secant_gap(nodes.t, cells.ends), ranges.radii(excess)
        stays = is_known = np.isfinite(radius)
        if self._finer is not None:
            stays = is_known & (gap >= _MOSTLY_CHORD * excess) & (radius >= _NEAR)
            if len(going := (is_known & ~stays).nonzero()[0]):
                passed, whole = nodes.take(going), np.stack(self._finer.lagrangian.first_box())
                passed.box = self._finer.narrowed(whole, q[:, going], radius[going])
                self.passed.append(passed)
                self.solver.effort.spend(len(going) * self._finer.work_per_cell, 0)
        unknown, kept = nodes.take((~is_known).nonzero()[0]), stays.nonzero()[0]
        nodes = nodes.take(kept)
        nodes.box = ranges.narrowed(nodes.box, q.take(kept, axis=1), radius[kept])
        gain = gap[kept] - self._secant_gap(nodes.t, lagrangian.ends(*nodes.box))
        nodes.has_shrunk = gain >= _WORTH_REPEATING * excess[kept]
        self._narrowed.append((len(self._splits), nodes.index, cells.table.take(kept, axis=1)))
        self.n_columns += len(kept)
        self.solver.effort.spend(len(kept) * ranges.work_per_cell, 0)
        return Nodes.join([nodes, unknown])

    def _secant_gap(self, t: Array, ends: Array) -> Array:
        """How far the secants are above the rewards at each code, or as near as its box goes."""
        x, mass = self.lagrangian.ratios(t)
        x = np.minimum(np.maximum(x, ends[0]), ends[1])
        return (mass * secant_gaps(self.lagrangian, ends, x)).sum(axis=0)

    def _shorten(self, cells: CellBatch, cutoff: float) -> None:
        """Round multipliers to single precision, which halves the file, where that loses little."""
        short = single(cells.table)
        upper = proved_bound(self.lagrangian, cells.scores, cells.ends, short)
        allowed = np.where(cells.upper <= cutoff, cutoff, (1 + _PRECISION) * cells.upper)
        fits = upper <= allowed
        cells.table, cells.upper = (
            np.where(fits, short, cells.table),
            np.where(fits, upper, cells.upper),
        )

    def _split(self, nodes: Nodes) -> Nodes:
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
        short = single(ratio)
        return self.cut(nodes, k, np.where((low < short) & (short < high), short, ratio))

    def _split_twice(self, nodes: Nodes, most_leaves: float) -> Nodes:
        """Split the cells, and split again each half that its parent's code shows to stay open.

        A half's relaxation is at least its value at that code, so solving it would be wasted,
        unless its multipliers narrow it.
        """
        size, halves = len(nodes), self._split(nodes)
        if self._ranges is not None:
            return halves
        _, k, ratio = self._splits[-1]
        every = np.arange(size)
        holding = every + size * (self.lagrangian.ratios(nodes.t)[0][k, every] > ratio)
        gap = self._secant_gap(nodes.t, self.lagrangian.ends(*halves.box.take(holding, axis=2)))
        again = holding[nodes.reduced_cost + gap > self.cutoff]
        again = again[: int(np.clip(most_leaves - self.n_leaves, 0, size))]
        once = halves.take(np.delete(np.arange(2 * size), again))
        return Nodes.join([once, self._split(halves.take(again))])

    def cut(self, nodes: Nodes, k: Array, ratio: Array) -> Nodes:
        """Cut each cell at x[k] = ratio. Return the lower halves, and then the upper ones."""
        size = len(k)
        every = np.arange(size)
        halves = nodes.take(np.tile(every, 2))
        self._splits.append((nodes.index, k, ratio))
        halves.index[size:] = self.n_leaves + every
        self.n_leaves, self.n_columns = self.n_leaves + size, self.n_columns + size
        halves.box[1, k, every] = halves.box[0, k, every + size] = ratio
        halves.box[0], halves.box[1] = self.lagrangian.shrink(*halves.box)
        return halves

    def cover(self) -> tuple[Cover, float]:
        """The tree as a proof holds it, and the largest reduced cost that it leaves possible.

        Every leaf counts, open or closed, so that holds whenever the search stops.
        """
        width, no_cells = self.lagrangian.width, np.empty(0, int)
        upper, table = np.full(self.n_leaves, np.inf), np.zeros((width, self.n_leaves))
        for index, bounds, multipliers in self._bounded:  # A lower half overwrites its parent.
            upper[index], table[:, index] = bounds, multipliers
        passed = np.concatenate([no_cells, *(nodes.index for nodes in self.passed)])
        upper[passed] = self.target
        none = no_cells, no_cells, np.empty(0)
        cell, outcome, ratio = map(np.concatenate, zip(none, *self._splits, strict=True))
        rounds = np.array([len(split[0]) for split in self._splits], int)
        narrowings, largest = None, float(upper.max(initial=-np.inf))
        if self._narrowed:
            before, cells, tables = zip(*self._narrowed, strict=True)
            sizes = np.array([len(part) for part in cells])
            narrowings = Narrowings(
                np.array(before), sizes, np.concatenate(cells), np.hstack(tables)
            )
            largest = max(largest, self.target)
        classes = self.lagrangian.classes
        return Cover(
            rounds, cell, outcome, ratio, table, narrowings, classes, passed, self._next_roots
        ), largest
