"""A convex function as layers of atoms: its value, its conic form, and planes under it.

Each argument of each atom is one *row*: an affine function of the input x, plus a weighted sum of
the outputs of earlier layers. One more row, the last, is the function itself. The affine parts are
`inputs @ [x, 1]`. With a code's probability in place of that 1, all of this is the perspective.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from privfair_cvx._base.checks import Array
from privfair_cvx._model.expressions.atoms import EVEN, Atom
from privfair_cvx._model.expressions.jets import overflows


@dataclass(frozen=True)
class Layer:
    """`count` uses of one atom. Its rows run over the uses within each of its `arity` arguments."""

    atom: Atom
    arity: int
    count: int


@dataclass(frozen=True, eq=False)
class Expression:
    """See the module's text.

    Attributes:
        name: What the function prints as.
        inputs: A sparse matrix [row, entry of x]. Its last column is the constant.
        links: A sparse matrix [row, output].
    """

    name: str
    layers: tuple[Layer, ...]
    inputs: Any
    links: Any

    def __str__(self) -> str:
        return self.name

    @property
    def n_arguments(self) -> int:
        return self.inputs.shape[0] - 1

    @cached_property
    def spans(self) -> list[tuple[Layer, slice, slice]]:
        """Each layer, with its rows and its outputs."""
        rows = np.cumsum([0, *(layer.arity * layer.count for layer in self.layers)]).tolist()
        outputs = np.cumsum([0, *(layer.count for layer in self.layers)]).tolist()
        return [
            (layer, slice(*rows[k : k + 2]), slice(*outputs[k : k + 2]))
            for k, layer in enumerate(self.layers)
        ]

    @cached_property
    def _links(self) -> list[Any]:
        """The rows of `links` for each layer, or None where all its arguments are affine."""
        return [self.links[rows] if self.links[rows].nnz else None for _, rows, _ in self.spans]

    @cached_property
    def weights(self) -> Array:
        """The weight of each output in the function."""
        return self.links[[-1]].toarray()[0]

    @cached_property
    def _directions(self) -> Array:
        """How each row's atom moves with it, or zero if the row is affine."""
        each = [np.repeat(at.atom.directions(at.arity), at.count) for at in self.layers]
        has_links = np.diff(self.links.tocsr().indptr)[:-1] > 0
        return np.where(has_links, np.concatenate([[], *each]), 0.0)[:, None]

    def forward(self, affine: Array) -> tuple[Array, Array]:
        """The arguments and the outputs, from the affine parts [row, column]."""
        arguments, outputs = affine[:-1].copy(), np.zeros((len(self.weights), affine.shape[1]))
        with np.errstate(all="ignore"):
            for (layer, rows, out), links in zip(self.spans, self._links, strict=True):
                if links is not None:
                    v = arguments[rows] + links @ outputs
                    arguments[rows] = np.where(self._directions[rows] == EVEN, v.clip(0), v)
                value = layer.atom.value(_by_argument(layer, arguments[rows]))
                outputs[out] = np.where(np.isnan(value), np.inf, value)
        return arguments, outputs

    def value(self, affine: Array) -> Array:
        used = self.weights != 0
        return affine[-1] + self.weights[used] @ self.forward(affine)[1][used]

    def is_infinite(self, affine: Array) -> bool:
        """Whether the function is infinite at some column, and not only too large for a float."""
        arguments = self.forward(affine)[0]
        for column in np.flatnonzero(self.value(affine) == np.inf):
            layers = [(at.atom, _by_argument(at, arguments[rows])) for at, rows, _ in self.spans]
            if not any(overflows(atom.value, v[..., column]) for atom, v in layers):
                return True
        return False

    def tangent(self, affine: Array) -> Array:
        """The plane that touches the function at a point inside its domain. See `_backward`."""
        arguments = self.forward(affine)[0]

        def slopes(layer: Layer, rows: slice, weights: Array) -> Array:
            return layer.atom.slopes(_by_argument(layer, arguments[rows]))

        return self._backward(slopes, 1.0, affine.shape[1])

    def minorant(self, multipliers: Array, price: float) -> Array:
        """A plane under price × the function, from any multipliers of the arguments."""

        def slopes(layer: Layer, rows: slice, weights: Array) -> Array:
            return np.where(weights > 0, _by_argument(layer, multipliers[rows]) / weights, 0.0)

        return self._backward(slopes, price, multipliers.shape[1])

    def _backward(
        self, slopes: Callable[[Layer, slice, Array], Array], price: float, width: int
    ) -> Array:
        """A plane under price × the function, as the weight [row, column] of each affine part.

        From the last layer back, each atom is replaced by g·v for slopes g in its dual set. That
        lowers the function while the atom's weight is not negative, so the slope of an argument
        that holds earlier atoms keeps the sign of its direction.
        """
        plane = np.full((self.n_arguments + 1, width), price)
        weights = price * np.outer(self.weights, np.ones(width))
        with np.errstate(all="ignore"):
            for (layer, rows, out), links in zip(self.spans[::-1], self._links[::-1], strict=True):
                g = slopes(layer, rows, weights[out])
                g = np.where(g * _by_argument(layer, self._directions[rows]) < 0, 0.0, g)
                g = np.where(weights[out] > 0, weights[out] * layer.atom.project(g), 0.0)
                plane[rows] = g.reshape(-1, width)
                if links is not None:
                    weights += links.T @ plane[rows]
        return plane

    def conic(self, cp: Any, affine: Any) -> tuple[Any, list[Any]]:
        """The function at each column of the affine parts [row, column], and the constraints that
        it needs. The first ties the arguments to those parts, and its dual is their multipliers."""
        width = affine.shape[1]
        outputs = cp.Variable((len(self.weights), width), name="atoms")
        arguments = cp.Variable((self.n_arguments, width), name="arguments")
        constraints = [arguments == affine[:-1] + self.links[:-1] @ outputs]
        is_even = self._directions == EVEN
        if is_even.any():  # The least size of anything above a number is its positive part.
            arguments = arguments + cp.multiply(is_even, cp.Variable(arguments.shape, nonneg=True))
        for layer, rows, out in self.spans:
            v = cp.reshape(arguments[rows], (layer.arity, layer.count * width), order="C")
            constraints += layer.atom.epigraph(cp, v, cp.vec(outputs[out], order="C"))
        return affine[-1] + self.weights @ outputs, constraints

    @cached_property
    def dependence(self) -> Any:
        """Which rows each output depends on, as a sparse matrix [output, row]."""
        found = sparse.csr_array((0, self.n_arguments + 1))
        for (layer, rows, out), links in zip(self.spans, self._links, strict=True):
            own = sparse.eye_array(rows.stop - rows.start, self.n_arguments + 1, k=rows.start)
            if links is not None:
                own = own + abs(links[:, : out.start]) @ found
            gather = sparse.hstack([sparse.eye_array(layer.count)] * layer.arity)
            found = sparse.vstack([found, gather @ own], format="csr")
        return found


def _by_argument(layer: Layer, rows: Array) -> Array:
    return rows.reshape(layer.arity, layer.count, rows.shape[-1])
