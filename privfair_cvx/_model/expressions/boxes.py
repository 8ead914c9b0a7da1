"""A linear function above a convex function of a posterior, on a box.

The box's *coordinates* z are the probabilities of the outcomes. If the function's arguments are
fewer affine functions of the posterior than the posterior has dimensions, those serve instead,
each scaled to run from 0 to 1. Coordinates that meet in an atom form a *group*. The function is a
sum over the groups, and a convex function less a linear one is greatest at a corner of a box.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from privfair_cvx._base.checks import Array
from privfair_cvx._model.expressions.expression import Expression
from privfair_cvx._model.sources.outcomes import Outcomes

MAX_GROUP = 10  # A group of n coordinates has 2ⁿ corners.


class Corners:
    """Arrays of coordinates and ratios are [k, cell].

    Attributes:
        coordinates: The coordinates as outcomes. An affine argument and its complement are the
            two outcomes of a context.
    """

    def __init__(self, expression: Expression, outcomes: Outcomes, rows: Array) -> None:
        """`rows` are the affine parts as [row, possible outcome], with the constant last."""
        self._expression, self.coordinates = expression, outcomes
        self._slopes, self._constants = rows[:, :-1], rows[:, -1:]
        self._choose_coordinates(outcomes)
        self._prior = self.coordinates.prior[:, None]
        # Each output belongs to the group of the coordinates that it depends on.
        uses = sparse.csr_array(expression.dependence @ (self._slopes != 0) != 0) * 1.0
        n_groups, self._group = connected_components(uses.T @ uses, directed=False)
        self._members = 1.0 * (self._group == np.arange(n_groups)[:, None])
        self._sizes = self._members.sum(axis=1)[self._group, None]
        of_output = self._group[uses.toarray().argmax(axis=1)]
        used = np.flatnonzero(expression.weights)
        self._weights = sparse.csr_array(
            (expression.weights[used], (of_output[used], used)), shape=(n_groups, len(of_output))
        )

    def _choose_coordinates(self, outcomes: Outcomes) -> None:
        slopes = self._slopes
        varying = np.flatnonzero(np.ptp(slopes, axis=1))
        forms, form_of = np.unique(slopes[varying], axis=0, return_inverse=True)
        if len(forms) > outcomes.freedom or ((forms != 0).sum(axis=1) == 1).all():
            return
        least, width = forms.min(axis=1, keepdims=True), np.ptp(forms, axis=1, keepdims=True)
        scaled = (forms - least) / width
        table = np.stack([scaled, 1 - scaled], axis=1).reshape(-1, len(outcomes)) @ outcomes.joint
        self.coordinates = Outcomes(outcomes.p, table, np.arange(len(table)) // 2, np.empty(0))
        self._constants = self._constants + slopes.min(axis=1, keepdims=True)
        self._slopes = np.zeros((len(slopes), len(table)))
        self._slopes[varying, 2 * form_of.ravel()] = width[form_of.ravel(), 0]

    def _by_group(self, z: Array) -> Array:
        """The atoms' part of the function within each coordinate's group."""
        outputs = self._expression.forward(self._slopes @ z + self._constants)[1]
        return (self._weights @ outputs)[self._group]

    def _linear(self, z: Array) -> Array:
        return self._slopes[-1][:, None] * z + self._constants[-1] / len(z)

    def heights(self, x: Array) -> Array:
        z = np.clip(self._prior * x, 0.0, 1.0)
        return (self._linear(z) + self._by_group(z) / self._sizes) / self._prior

    def secants(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The least-squares plane through each group's corners, raised above them all."""
        n_bits, ends = int(self._sizes.max()), self._prior * np.array([low, high])
        if n_bits > MAX_GROUP:  # No bound is known.
            return np.full(low.shape, np.inf), np.full(low.shape, np.inf)
        place = (self._members.cumsum(axis=1).astype(int) - 1)[self._group, np.arange(len(low))]
        bits = (np.arange(2**n_bits)[:, None] >> place & 1)[:, :, None]
        z_low, z_high = np.clip(ends, 0.0, 1.0)
        values = np.array([self._by_group(np.where(bit, z_high, z_low)) for bit in bits])
        rises = 2 * (values * (2 * bits - 1)).mean(axis=0)
        planes = (self._members @ (bits * rises))[:, self._group]
        at_low = (values - planes).max(axis=0) / self._sizes
        slopes = np.where(z_high > z_low, rises / (z_high - z_low), 0.0)
        lines = (self._linear(ends[0]), self._linear(ends[1])) + at_low + slopes * (ends - z_low)
        lines = np.where(np.isnan(lines), np.inf, lines / self._prior)
        return lines[0], lines[1]

    def blame(self, gaps: Array, low: Array, high: Array) -> Array:
        """A group's gap is shared by the widths of its coordinates, in square roots."""
        widths = self._prior * (np.sqrt(high) - np.sqrt(low)) ** 2 + np.finfo(float).tiny
        total, whole = (
            (self._members @ part)[self._group] for part in (self._prior * gaps, widths)
        )
        return np.maximum(total, 0.0) * (widths / whole) / self._prior
