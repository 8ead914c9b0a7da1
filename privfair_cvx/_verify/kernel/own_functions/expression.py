"""A saved function of listed atoms: the check that it is convex, its value, and planes under it.

A row is an affine part, which the caller evaluates, plus a weighted sum of earlier outputs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from privfair_cvx._base.records import expressions as saved
from privfair_cvx._verify.kernel.atoms import Atom
from privfair_cvx._verify.kernel.checks import (
    STEPS_PER_CALL,
    Array,
    Unverifiable,
    Work,
    require,
    shaped,
    whole,
)
from privfair_cvx._verify.kernel.intervals import Interval, exact, joined, where
from privfair_cvx._verify.kernel.own_functions.atoms import ATOMS, POSITIVE_PART

_STEPS_PER_ARGUMENT = 100
_CALLS_PER_LAYER = 200
_HUGE = 1e290  # A larger end is given up as unbounded, before a sum of such ends overflows.


@dataclass(frozen=True)
class _Layer:
    """`kinds` is what each row may be, or zero where the row holds no output."""

    atom: Atom
    record: saved.Layer
    rows: slice
    outputs: slice
    kinds: Array

    def by_argument(self, rows: Array) -> Array:
        return rows.reshape(self.record.arity, self.record.count, rows.shape[-1])


class Expression:
    """It is convex if each output enters each row with the sign that the row's atom allows.

    Attributes:
        inputs: The affine parts [row, input], with the constant last.
        links: The weights [row, output].
        steps: The work on one column.
    """

    def __init__(self, record: saved.Expression, size: int, work: Work) -> None:
        require(record.size == size, f"a function takes {record.size} numbers, not {size}")
        n_rows = 1 + sum(layer.arity * layer.count for layer in record.layers)
        width = size + 1 + sum(layer.count for layer in record.layers)
        calls = _CALLS_PER_LAYER * STEPS_PER_CALL * len(record.layers)
        work.plan("a function", steps=10 * n_rows * width + calls, entries=n_rows * width)
        self.steps = n_rows * (_STEPS_PER_ARGUMENT + width // 10)
        count = record.entries.size // 3
        row, column, weight = shaped(record.entries, 3, count)
        row, column = whole(row, count), whole(column, count)
        require((row < n_rows) & (column < width), "a function's weight is out of place")
        require(len(np.unique(row * width + column)) == count, "a function repeats a weight")
        table = np.zeros((n_rows, width))
        table[row, column] = weight
        self.inputs, self.links = table[:, : size + 1], table[:, size + 1 :]
        require(self.links[-1] >= 0, "a function subtracts a convex atom")
        self.layers: list[_Layer] = []
        for layer in record.layers:
            self.layers.append(self._checked(layer))

    def _checked(self, record: saved.Layer) -> _Layer:
        if record.atom not in ATOMS:
            raise Unverifiable(f"the verifier has no formulas for the atom {record.atom!r:.40}")
        atom, before = ATOMS[record.atom], self.layers[-1] if self.layers else None
        repeats = record.arity - len(atom.arguments)
        fits = repeats == 0 if atom.is_binary else repeats >= 0
        require(fits and atom.allows(record.number), f"the atom {record.atom} is malformed")
        row, output = (before.rows.stop, before.outputs.stop) if before else (0, 0)
        rows = slice(row, row + record.arity * record.count)
        links = self.links[rows]
        kinds = np.repeat(atom.arguments[:1] * repeats + atom.arguments, record.count)[:, None]
        require(links[:, output:] == 0, "an atom depends on a later one")
        require((links == 0) | (links * kinds > 0), "a function is not convex by the DCP rules")
        outputs = slice(output, output + record.count)
        return _Layer(
            atom.atom(record.number),
            record,
            rows,
            outputs,
            kinds * links.any(axis=1, keepdims=True),
        )

    def _arguments(self, layer: _Layer, affine: Interval, outputs: Interval) -> Interval:
        v = affine[layer.rows]
        if layer.kinds.any():
            v = v + weighted(self.links[layer.rows, : len(outputs)], outputs)
            v = where(layer.kinds == POSITIVE_PART, v.clip(0), v)
        return v.map(layer.by_argument)

    def outputs(self, affine: Interval) -> Interval:
        """Each atom's value [output, column], from the affine parts [row, column]."""
        found = affine[:0]
        for layer in self.layers:
            found = joined([found, layer.atom.value(self._arguments(layer, affine, found))])
        return found

    def is_infinite(self, affine: Interval) -> bool:
        """Whether, in some column, the function depends on an atom that is surely at its pole."""
        outputs, infinite = self.outputs(affine), np.zeros(affine[:0].shape, bool)
        for layer in self.layers:
            inherited = (self.links[layer.rows, : len(infinite)] != 0) @ infinite
            found = layer.by_argument(inherited).any(axis=0)
            if ATOMS[layer.record.atom].has_pole:
                v = self._arguments(layer, affine, outputs)
                found |= (abs(v[0]).low > 0) & (v[1].high <= 0)
            infinite = np.vstack([infinite, found])
        return bool(infinite[self.links[-1] > 0].any())

    def value(self, affine: Interval) -> Interval:
        return affine[-1] + weighted(self.links[-1:], self.outputs(affine))[0]

    def plane(self, multipliers: Array) -> Interval:
        """Weights [row, column] of the affine parts, whose sum lies under the function.

        From the last layer back, an atom of weight w ≥ 0 is at least w·g·v. A slope with the sign
        of its row's kind keeps the earlier atoms' weights from being negative.
        """
        ones = np.ones((1, multipliers.shape[1]))
        plane, weights = exact(ones), exact(self.links[-1][:, None] * ones)
        for layer in reversed(self.layers):
            own, kinds = weights[layer.outputs], layer.by_argument(layer.kinds)
            slopes = np.where(
                own.high > 0, layer.by_argument(multipliers[layer.rows]) / own.middle, 0
            )
            slopes = np.where(slopes * kinds < 0, 0.0, slopes)
            require(np.isfinite(slopes), "an atom's multiplier is too large for its weight")
            under = layer.atom.under(slopes)
            is_signed = np.where(kinds > 0, under.low >= 0, (kinds == 0) | (under.high <= 0))
            require(is_signed, "a slope of a nested atom has the wrong sign")
            rows = (own * under).map(lambda end: end.reshape(-1, ones.size))
            plane = joined([rows, plane])
            if layer.kinds.any():
                weights = (weights + self.links[layer.rows].T @ rows).clip(0)
        return plane

    def dependence(self, uses: Array) -> Array:
        """Which coordinates each output depends on, from those that each affine part uses."""
        found = uses[:0]
        for layer in self.layers:
            rows = uses[layer.rows] | ((self.links[layer.rows, : len(found)] != 0) @ found)
            found = np.vstack([found, layer.by_argument(rows).any(axis=0)])
        return found


def weighted(weights: Array, values: Interval) -> Interval:
    """weights @ values, where an end may be unbounded and counts nothing under a weight of 0."""
    up, down, ends = weights.clip(0), (-weights).clip(0), []
    for same, other, sign in ((values.low, values.high, -1), (values.high, values.low, 1)):
        known = [np.abs(end) < _HUGE for end in (same, other)]
        rising, falling = (
            exact(np.where(k, e, 0.0)) for k, e in zip(known, (same, other), strict=True)
        )
        total = up @ rising - down @ falling
        is_unbounded = ((up > 0) @ ~known[0]) | ((down > 0) @ ~known[1])
        ends.append(np.where(is_unbounded, sign * np.inf, total.low if sign < 0 else total.high))
    return Interval(*ends)
