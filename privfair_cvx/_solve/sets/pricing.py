"""Pricing: find columns that earn more than a cutoff, or prove that none does.

The heuristic is the DC algorithm, and the proof is spatial branch and bound, as for any number of
codes. They differ from those in what a column is, and in the one more coordinate that H(U) needs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Duals, Sets
from privfair_cvx._solve.column_generation.cells import Batch, midpoints, secant_gaps
from privfair_cvx._solve.column_generation.pricing import NewColumns
from privfair_cvx._solve.sets.cells import Cells

_MOST_STEPS = {"linear": 30, "batched": 6, "conic": 2}  # Of the heuristic.
_CACHED_ENTRIES = 200_000  # The walls of one batch of cells have about this many.
_FEWEST_CELLS = 32  # A smaller batch costs as much as this one, unless it is conic.
_PRECISION = 0.1  # The share of the margin to which a relaxation is solved, at the finest.
_HOPELESS = 0.02  # A cell whose secant gap is under this share of the margin is never split.
_MIDDLE_SHARE = 0.1  # As in `column_generation.tree`.
_GROWTH = 3  # The heuristic is repeated each time the tree grows this much.
_ASCENT_STARTS = {"linear": 256, "batched": 32, "conic": 4}


def kind_of(cells: Cells) -> str:
    """How dear a column is to find."""
    return "linear" if not cells.costs.all else "batched" if cells.is_batched else "conic"


def ascend(cells: Cells, w: Array, roots: Array, precision: float) -> NewColumns:
    """The distinct columns that the heuristic reaches from these, the best first."""
    scores, before = cells.lagrangian.roots[:, roots], np.full(len(roots), -np.inf)
    w, earned, going = w.copy(), before.copy(), np.arange(len(roots))
    for _ in range(_MOST_STEPS[kind_of(cells)]):
        w[:, going] = cells.respond(w[:, going], scores[:, going], precision)
        earned[going] = cells.earnings(w[:, going], scores[:, going])
        going, before = np.flatnonzero(earned > before + precision), earned.copy()
        if not len(going) or cells.effort.expired:
            break
    distinct = np.unique(np.round(-earned / precision), return_index=True)[1]
    return NewColumns(w, roots, earned).take(distinct)


@dataclass
class _Nodes(Batch):
    """Leaves: their numbers in the proof, their roots, boxes, bounds and best columns."""

    index: Array
    root: Array
    box: Array
    upper: Array
    w: Array


class Tree:
    """Branch and bound, the highest bounds first. Its leaves are a proof whenever it stops.

    Args:
        cutoff: What every column should be proved to earn less than.
        margin: How far that is above the columns in the master.

    Attributes:
        found: The best columns that the heuristic has reached from its cells.
    """

    def __init__(self, cells: Cells, cutoff: float, margin: float) -> None:
        self.cells, self.cutoff, self.margin = cells, cutoff, margin
        lagrangian = cells.lagrangian
        self.n_leaves, self.found = lagrangian.n_roots, NewColumns.none(lagrangian)
        self._splits: list[tuple[Array, Array, Array]] = []  # Cells, coordinates and ratios.
        self._bounded: list[tuple[Array, Array, Array]] = []  # Cells, bounds and multipliers.
        self._batch = _CACHED_ENTRIES // (len(cells.p) * (2 * cells.n + 4)) // 2
        self._batch = max(self._batch, _FEWEST_CELLS) if cells.is_batched else _FEWEST_CELLS
        index = np.arange(self.n_leaves)
        box = np.repeat(cells.first_box(), len(index), axis=-1)
        self._open = self._bound(_Nodes(index, index, box, np.zeros(len(index)), lagrangian.roots))

    @property
    def is_finished(self) -> bool:
        return not len(self._open)

    def grow(self, until: float, *, hurry: bool) -> None:
        """Branch until the effort's work reaches `until`. With `hurry`, stop at a good column."""
        effort, next_ascent = self.cells.effort, 0
        while not self.is_finished and effort.work < until and not effort.expired:
            order = np.argsort(-self._open.upper, kind="stable")
            if self.n_leaves >= next_ascent:
                next_ascent = _GROWTH * self.n_leaves
                self._ascend(self._open.take(order[: _ASCENT_STARTS[kind_of(self.cells)]]))
            if hurry and self.found.largest_reduced_cost > self.cutoff:
                return
            # No bound can be lower than what a column earns.
            self.cutoff = max(
                self.cutoff, self.found.largest_reduced_cost + self.margin * (not hurry)
            )
            room = min(self._batch, (effort.max_cells or np.inf) - self.n_leaves)
            if room <= 0:
                return
            halves = self._bound(self._split(self._open.take(order[: int(room)])))
            nodes = _Nodes.join([self._open.take(order[int(room) :]), halves])
            self._open = nodes.take(np.flatnonzero(nodes.upper > self.cutoff))

    def _ascend(self, nodes: _Nodes) -> None:
        reached = ascend(self.cells, nodes.w, nodes.root, _PRECISION * self.margin)
        self.found = NewColumns.join([self.found, reached])

    def _bound(self, nodes: _Nodes) -> _Nodes:
        """Bound the cells, and return those that a split may close."""
        cells, scores = self.cells, self.cells.lagrangian.roots[:, nodes.root]
        ends, precision = cells.ends(nodes.box), _PRECISION * self.margin
        nodes.upper, table, nodes.w = cells.solve(scores, ends, self.cutoff, precision)
        self._bounded.append((nodes.index, nodes.upper, table))
        nodes = nodes.take(np.flatnonzero(nodes.upper > self.cutoff))
        is_wide = self._claims(nodes)[0].sum(axis=0) > _HOPELESS * self.margin
        if len(narrow := nodes.take(np.flatnonzero(~is_wide))):
            self._ascend(narrow)  # Its column earns about as much as its bound, if that is right.
            if cells.is_batched and self.found.largest_reduced_cost <= self.cutoff:
                self._bound_surely(narrow)
        return nodes.take(np.flatnonzero(is_wide))

    def _bound_surely(self, nodes: _Nodes) -> None:
        scores, ends = self.cells.lagrangian.roots[:, nodes.root], self.cells.ends(nodes.box)
        precision = _PRECISION * self.margin
        upper, table, _ = self.cells.solve(scores, ends, self.cutoff, precision, surely=True)
        better = upper < nodes.upper
        self._bounded.append((nodes.index[better], upper[better], table[:, better]))

    def _claims(self, nodes: _Nodes) -> tuple[Array, Array]:
        """Each coordinate's claim to be cut, and where the cell's best column lies on it."""
        lagrangian, n, (low, high) = self.cells.lagrangian, self.cells.n, nodes.box
        m = lagrangian.p @ nodes.w
        x, mass = lagrangian.ratios(nodes.w / m)
        x = np.vstack([x, m])[: len(low)].clip(low, high)
        ends = lagrangian.ends(low[:n], high[:n])
        of_ratios = secant_gaps(lagrangian, ends, x[:n]) + _MIDDLE_SHARE * secant_gaps(
            lagrangian, ends
        )
        # In square roots, the secant gap of m log m is nearly a parabola.
        start, at, end = np.sqrt([low[n:], x[n:], high[n:]])
        of_mass = 2 * (at - start) * (end - at) + _MIDDLE_SHARE * (end - start) ** 2 / 2
        reach = high[n] if len(high) > n else 1.0
        return np.vstack(
            [np.maximum(m, _MIDDLE_SHARE * reach) * mass * of_ratios, self.cells.charge * of_mass]
        ), x

    def _split(self, nodes: _Nodes) -> _Nodes:
        """Cut halfway between the best column and the middle. The lower halves come first."""
        (claims, x), size, n = self._claims(nodes), len(nodes), self.cells.n
        k, every = claims.argmax(axis=0), np.arange(size)
        ratio = midpoints(x[k, every], midpoints(*nodes.box[:, k, every]))
        self._splits.append((nodes.index, k, ratio))
        halves = _Nodes.join([nodes, nodes])
        halves.index[size:] = self.n_leaves + every
        self.n_leaves += size
        halves.box[1, k, every] = halves.box[0, k, every + size] = ratio
        if n:
            halves.box[:, :n] = self.cells.lagrangian.shrink(*halves.box[:, :n])
        return halves

    def evidence(self, duals: Duals) -> tuple[float, Sets]:
        """The most that any column earns, and the proof of that."""
        upper, table = np.empty(self.n_leaves), np.empty((len(self._bounded[0][2]), self.n_leaves))
        for index, bounds, multipliers in self._bounded:  # A lower half overwrites its parent.
            upper[index], table[:, index] = bounds, multipliers
        none = (np.empty(0, int), np.empty(0, int), np.empty(0))
        cell, outcome, ratio = map(np.concatenate, zip(none, *self._splits, strict=True))
        rounds, charges = [len(split[0]) for split in self._splits], self.cells.lagrangian.charges
        sets = Sets(duals, [], charges, np.array(rounds, int), cell, outcome, ratio, table)
        return max(float(upper.max()), 0.0), sets
