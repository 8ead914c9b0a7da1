"""The sets of channels that the nodes of the tree stand for, and how one is split in two.

A region gives each code u a box, low[k, u] ≤ x[k, u] ≤ high[k, u], on the coordinates of the boxed
rewards, and one choice of actions for the piecewise linear ones. Within it every reward lies under
a linear function of the channel, or equals one.

Codes that no term names can be relabelled, so only one labelling is searched: the choices rise
with u, and among codes with the same choice so does the first ratio.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.terms.roles import BoxedReward, PiecewiseLinear
from privfair_cvx._solve.column_generation.cells import midpoints, secant_gaps
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian

# An answer on a wall of its box has no secant gap there, however wide the box is. This share of
# the gap at the box's midpoint is added, so that such a box is still split in its turn.
_MIDPOINT_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Region:
    """Each code's box, as [k, u], and its choice of actions, as [u]."""

    low: Array
    high: Array
    choices: Array

    @property
    def n_codes(self) -> int:
        return len(self.choices)


@dataclass(frozen=True)
class Split:
    """A cut through one code's box, at this ratio of this coordinate."""

    code: int
    coordinate: int
    ratio: float


class Regions:
    """The regions of one program.

    Attributes:
        boxed: The position of each boxed reward among the terms, with its rows in a box.
        piecewise: The positions of the piecewise linear rewards.
        n_choices: How many ways there are for one code to take all their actions.
        unit: The Lagrangian in which each boxed reward has the weight 1, and nothing else has any.
            It knows the boxes and their secants.
    """

    def __init__(self, instance: Instance) -> None:
        self.is_named, measures = bool(instance.n_named_codes), instance.measures
        boxed = [j for j in instance.rewards if isinstance(measures[j], BoxedReward)]
        self.piecewise = [j for j in instance.rewards if isinstance(measures[j], PiecewiseLinear)]
        for j in {*instance.rewards} - {*boxed, *self.piecewise}:
            raise TypeError(f"{instance.describe(j)} is rewarded, but has no bound on a box.")
        self._n_actions = [measures[j].n_actions for j in self.piecewise]
        self.n_choices = math.prod(self._n_actions)
        weights = np.isin(np.arange(len(measures)), boxed).astype(float)
        nothing = Duals(np.zeros(len(instance.p)), np.zeros(len(instance.budgets)))
        self.unit = Lagrangian(
            replace(instance, weights=weights, cases=()), nothing, 1.0, move=False
        )
        self.boxed = {j: rows for j, (_, _, rows) in zip(boxed, self.unit.rewards, strict=True)}

    @property
    def are_bounded(self) -> bool:
        """Whether every reward is finite on the first box."""
        return bool(np.isfinite(self.unit.ends(*self.unit.first_box())).all())

    def n_roots(self, n_codes: int) -> int:
        if self.is_named:
            return int(self.n_choices**n_codes)
        return math.comb(self.n_choices + n_codes - 1, n_codes)

    def roots(self, n_codes: int) -> Iterator[Region]:
        """One region for each way to give the codes their choices, in lexicographic order."""
        every, (low, high) = range(self.n_choices), np.tile(self.unit.first_box(), n_codes)
        assignments = (
            itertools.product(every, repeat=n_codes)
            if self.is_named
            else itertools.combinations_with_replacement(every, n_codes)
        )
        return (self._tightened(low.copy(), high.copy(), np.array(own)) for own in assignments)

    def actions(self, region: Region) -> dict[int, Array]:
        """For each piecewise linear reward, each code's column in its `every_decoder`."""
        picks = np.unravel_index(region.choices, self._n_actions) if self.piecewise else ()
        return dict(zip(self.piecewise, picks, strict=True))

    def halves(self, region: Region, split: Split) -> tuple[Region, Region]:
        """The parts of a region below and above a cut."""
        low, high = region.low.copy(), region.high.copy()
        low[split.coordinate, split.code] = high[split.coordinate, split.code] = split.ratio
        return (
            self._tightened(region.low, high, region.choices),
            self._tightened(low, region.high, region.choices),
        )

    def _tightened(self, low: Array, high: Array, choices: Array) -> Region:
        """Tighten the boxes by the order of the codes, and since each code's ratios average 1."""
        if not self.boxed:
            return Region(low, high, choices)
        low, high = self.unit.shrink(low, high)
        if self.is_named:
            return Region(low, high, choices)
        if choices[0] == choices[-1]:  # Over the codes a ratio averages 1 too.
            high[0, 0], low[0, -1] = min(high[0, 0], 1.0), max(low[0, -1], 1.0)
        alike = np.flatnonzero(choices[1:] == choices[:-1])
        for u in alike:
            low[0, u + 1] = max(low[0, u + 1], low[0, u])
        for u in alike[::-1]:
            high[0, u] = min(high[0, u], high[0, u + 1])
        return Region(*self.unit.shrink(low, np.maximum(high, low)), choices)

    def row_weights(self, weights: Array) -> Array:
        """Each coordinate's weight, as a column, from the weights of the terms."""
        column = np.empty((self.unit.n_boxed, 1))
        for j, rows in self.boxed.items():
            column[rows] = weights[j]
        return column

    def best_split(self, region: Region, channel: Array, weights: Array) -> tuple[Split, float]:
        """Where to cut, given the relaxation's answer, and the secant gap that cuts can remove.

        The cut is through the code and coordinate with the largest secant gap, weighted by
        probability. It lies halfway between the answer and the box's midpoint, in square roots,
        which is the scale on which an information bends evenly.
        """
        unit, low, high = self.unit, region.low, region.high
        ends = unit.ends(low, high)
        x, m = unit.boxed.ratios(unit.boxed.rates(channel))
        x, middle = np.clip(x, low, high), midpoints(ends[0], ends[1])
        gaps = secant_gaps(unit, ends, x) + _MIDPOINT_SHARE * secant_gaps(unit, ends, middle)
        gaps *= self.row_weights(weights) * unit.boxed.prior[:, None] * m
        k, u = np.unravel_index(gaps.argmax(), gaps.shape)
        ratio = (math.sqrt(x[k, u]) + math.sqrt(middle[k, u])) ** 2 / 4
        return Split(int(u), int(k), ratio), float(gaps.sum())
