"""A batch of cells, and the bound that any multipliers prove on each.

A *cell* is a set of codes: those of one root whose ratios x lie in one box. Its *relaxation* is the
concave program that is left once each reward is replaced by its secants on that box.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian

_TINY = 1e-300  # Keeps the slope on a box of no width from being 0/0.


class Batch:
    """A dataclass of arrays, whose last axes all run over the same cells."""

    def __len__(self) -> int:
        return int(next(iter(vars(self).values())).shape[-1])

    def take(self, chosen: Array | slice) -> Self:
        """The cells at these positions. A slice gives a view, and an array of integers a copy."""
        if isinstance(chosen, slice):
            return type(self)(*(array[..., chosen] for array in vars(self).values()))
        # Indexing would leave the cells' axis strided, which slows all later arithmetic.
        return type(self)(*(array.take(chosen, axis=-1) for array in vars(self).values()))

    def put(self, chosen: Array, other: Self) -> None:
        """Overwrite the cells at these positions, which are in rising order."""
        where = slice(None) if len(chosen) == len(self) else chosen
        for array, values in zip(vars(self).values(), vars(other).values(), strict=True):
            array[..., where] = values

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if len(part)] or parts[:1]
        if len(filled) == 1:
            return filled[0]
        columns = zip(*(vars(part).values() for part in filled), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in columns))


@dataclass
class CellBatch(Batch):
    """Cells that a solver fills in. Any multipliers give a valid bound, so it need not be trusted.

    Attributes:
        scores: The linear part of the reduced cost, as [y, cell].
        ends: lo, hi and the secants' values there, as [4, coordinate, cell]. With no coordinates
            there is no box.
        secant_gap: About the most by which the secants are above the rewards.
        t: The best code found, as its posterior over the prior. On the way in, a place to start.
        shortfall: A guess of how far that start is below the relaxation's optimum.
        table: The multipliers that prove `upper`.
        upper: The proved bound on the reduced cost in the cell.
        estimate: The relaxation's value at `t`. No multipliers can bring `upper` much below it.
        penalty: The most that `t` may gain from lying slightly outside a cone.
        start: For `CellSoftmax`, the multipliers that give `t` and then their level, or else NaN.
    """

    scores: Array
    ends: Array
    secant_gap: Array
    t: Array
    shortfall: Array
    table: Array
    upper: Array
    estimate: Array
    penalty: Array
    start: Array

    @classmethod
    def of(
        cls, lagrangian: Lagrangian, scores: Array, t: Array, box: Array | None = None
    ) -> CellBatch:
        """Cells of which nothing is known yet. `box` stacks lo and hi."""
        size = scores.shape[1]
        ends, gap, shortfall = np.empty((4, 0, size)), np.zeros(size), np.full(size, np.inf)
        if box is not None and lagrangian.n_boxed:
            ends = lagrangian.ends(*box)
            gap = shortfall = lagrangian.boxed.prior @ secant_gaps(lagrangian, ends)
        table = np.zeros((ends.shape[1] + lagrangian.costs.width, size))
        table[: ends.shape[1]] = secant_slopes(ends)
        unknown = np.full(size, np.inf)
        penalty, start = np.zeros(size), np.full(table.shape, np.nan)
        return cls(scores, ends, gap, t.copy(), shortfall, table, unknown, -unknown, penalty, start)

    def offer(self, chosen: Array, upper: Array, table: Array) -> None:
        """Keep these bounds and their multipliers, where they are the lowest so far."""
        better = (upper < self.upper[chosen]).nonzero()[0]
        self.upper[chosen[better]] = upper[better]
        self.table[:, chosen[better]] = table.take(better, axis=1)


def proved_bound(
    lagrangian: Lagrangian,
    scores: Array,
    ends: Array,
    table: Array,
    improve: str | None = None,
    near: tuple[Array, Array] | None = None,
) -> Array:
    """The bound on each cell's reduced cost that a table of multipliers proves.

    Every cell's bound comes from here. The first rows are slopes of lines above the rewards, and
    the others choose linear minorants of the costs. `Costs.bound` subtracts those, and takes the
    largest coefficient of what is left. It also explains the last two arguments.
    """
    n_boxed = ends.shape[1]
    with np.errstate(all="ignore"):
        if n_boxed:
            scores = scores + lagrangian.line_scores(ends, table[:n_boxed])
        return lagrangian.costs.bound(scores, table[n_boxed:], improve=improve, near=near)


def net_scores(lagrangian: Lagrangian, scores: Array, ends: Array, table: Array) -> Array:
    """The scores [y, cell] that `proved_bound` leaves for the cost on the data to absorb."""
    n_boxed = ends.shape[1]
    lines = lagrangian.line_scores(ends, table[:n_boxed])
    return lagrangian.costs.net(scores + lines, table[n_boxed:])


def secant_slopes(ends: Array) -> Array:
    with np.errstate(invalid="ignore"):  # A steep reward can overflow at both ends.
        return (ends[3] - ends[2]) / np.maximum(ends[1] - ends[0], _TINY)


def single(values: Array) -> Array:
    """The nearest numbers that a file can hold in single precision."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(float)


def midpoints(low: Array, high: Array) -> Array:
    """The midpoints in square roots, which is the scale on which an information bends evenly."""
    return (np.sqrt(low) + np.sqrt(high)) ** 2 / 4


def secant_gaps(lagrangian: Lagrangian, ends: Array, x: Array | None = None) -> Array:
    """How far each coordinate's secant is above the reward at x, or else in the box's middle."""
    x = midpoints(ends[0], ends[1]) if x is None else x
    secants = ends[2] + secant_slopes(ends) * (x - ends[0])
    return lagrangian.blame(secants - lagrangian.heights(x), ends)
