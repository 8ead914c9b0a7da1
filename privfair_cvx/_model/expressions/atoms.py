"""The listed atoms. Each is convex and positively homogeneous in its arguments.

A constant is an argument like any other: −log(x) is `rel_entr(1, x)`, and x² is `power(x, 1)`. So
an atom is the largest of the linear functions g·v over a set of slopes g, its dual set, and its
perspective is the same atom with the code's probability in place of 1 (Boyd and Vandenberghe,
Convex Optimization, sections 3.2.6 and 3.3). Arrays of arguments or slopes are [argument, ...].
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from privfair_cvx._base.checks import Array
from privfair_cvx._base.contracts import Contract

# How an atom moves with an argument, which says what that argument may be.
RISING = 1  # It may be convex.
FALLING = -1  # It may be concave.
EITHER = 0  # It must be affine.
EVEN = 2  # The atom rises with its size. It may be convex, and then counts by its positive part.


@dataclass(frozen=True)
class Atom(Contract, ABC):
    """`number` is its exponent, order or threshold, if it has one."""

    number: float = 0.0
    name: ClassVar[str]

    @abstractmethod
    def directions(self, arity: int) -> list[int]:
        """How it moves with each argument."""

    @abstractmethod
    def value(self, v: Array) -> Array:
        """Infinite outside its domain."""

    @abstractmethod
    def slopes(self, v: Array) -> Array:
        """Numbers that `project` turns into a subgradient, inside the domain."""

    @abstractmethod
    def project(self, g: Array) -> Array:
        """Slopes in the dual set. Those that are in it already stay as they are."""

    @abstractmethod
    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        """Constraints which say that `above`[use] is no lower than the atom of v[argument, use]."""

    def vertices(self, arity: int) -> Array | None:
        """The corners [vertex, argument] of the dual set, if it is a polytope."""
        return None


class Max(Atom):
    name = "max"

    def directions(self, arity: int) -> list[int]:
        return [RISING] * arity

    def value(self, v: Array) -> Array:
        return v.max(axis=0)

    def slopes(self, v: Array) -> Array:
        return 1.0 * (v == v.max(axis=0))

    def project(self, g: Array) -> Array:
        return _mixture(g)

    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        return [v <= tiled(cp, above, v.shape[0])]

    def vertices(self, arity: int) -> Array:
        return np.eye(arity)


class PositivePart(Atom):
    """max(x, 0). A file writes it as a `Max` of two arguments."""

    name = "pos"

    def directions(self, arity: int) -> list[int]:
        return [RISING]

    def value(self, v: Array) -> Array:
        return np.maximum(v[0], 0.0)

    def slopes(self, v: Array) -> Array:
        return 1.0 * (v > 0)

    def project(self, g: Array) -> Array:
        return np.clip(g, 0.0, 1.0)

    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        return [v[0] <= above, above >= 0]

    def vertices(self, arity: int) -> Array:
        return np.array([[1.0], [0.0]])


class Norm(Atom):
    """Of an order above 1. With one argument it is the absolute value."""

    name = "norm"

    def directions(self, arity: int) -> list[int]:
        return [EVEN] * arity

    def value(self, v: Array) -> Array:
        return _norm(v, self.number)

    def slopes(self, v: Array) -> Array:
        size = self.value(v)
        return np.sign(v) * (np.abs(v) / np.where(size > 0, size, 1.0)) ** (self.number - 1)

    def project(self, g: Array) -> Array:
        return g / np.maximum(_norm(g, self.number / (self.number - 1)), 1.0)

    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        if v.shape[0] == 1:
            return [v[0] <= above, -above <= v[0]]
        if self.number == 2:
            return [cp.SOC(above, v, axis=0)]
        # |v| ≤ share^(1/p)·above^(1 − 1/p) for each entry, and the shares add up to `above`.
        shares = cp.Variable(v.shape)
        entries = (cp.vec(x, order="C") for x in (shares, tiled(cp, above, v.shape[0]), v))
        return [cp.sum(shares, axis=0) == above, cp.PowCone3D(*entries, 1 / self.number)]

    def vertices(self, arity: int) -> Array | None:
        return np.array([[1.0], [-1.0]]) if arity == 1 else None


class Binary(Atom, ABC):
    """y·φ(x/y) for a convex φ and y ≥ 0. Its dual set is (a, b) with b ≤ −φ*(a)."""

    @abstractmethod
    def derivative(self, t: Array) -> Array:
        """φ′(t)."""

    @abstractmethod
    def conjugate(self, a: Array) -> tuple[Array, Array]:
        """The nearest slope at which φ* is finite, and φ* there."""

    def slopes(self, v: Array) -> Array:
        return np.array([self.derivative(v[0] / v[1]), np.full(v[1].shape, np.inf)])

    def project(self, g: Array) -> Array:
        a, conjugate = self.conjugate(g[0])
        return np.array([a, np.minimum(g[1], -conjugate)])


class RelativeEntropy(Binary):
    """x·log(x/y)."""

    name = "rel_entr"

    def directions(self, arity: int) -> list[int]:
        return [EITHER, FALLING]

    def value(self, v: Array) -> Array:
        return special.rel_entr(*v)

    def derivative(self, t: Array) -> Array:
        return np.log(t) + 1

    def conjugate(self, a: Array) -> tuple[Array, Array]:
        return a, np.exp(a - 1)

    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        return [cp.ExpCone(-above, v[0], v[1])]


class Exponential(Binary):
    """y·exp(x/y)."""

    name = "exp"

    def directions(self, arity: int) -> list[int]:
        return [RISING, EITHER]

    def value(self, v: Array) -> Array:
        return np.where(v[1] > 0, v[1] * np.exp(v[0] / v[1]), _at_edge(v[0] <= 0, v[1]))

    def derivative(self, t: Array) -> Array:
        return np.exp(t)

    def conjugate(self, a: Array) -> tuple[Array, Array]:
        a = np.maximum(a, 0.0)
        return a, special.xlogy(a, a) - a

    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        return [cp.ExpCone(v[0], v[1], above)]


class Power(Binary):
    """y·|x/y|^p, with p > 1."""

    name = "power"

    def directions(self, arity: int) -> list[int]:
        return [EVEN, FALLING]

    def value(self, v: Array) -> Array:
        inside = v[1] * np.abs(v[0] / v[1]) ** self.number
        return np.where(v[1] > 0, inside, _at_edge(v[0] == 0, v[1]))

    def derivative(self, t: Array) -> Array:
        return self.number * np.sign(t) * np.abs(t) ** (self.number - 1)

    def conjugate(self, a: Array) -> tuple[Array, Array]:
        p = self.number
        return a, (p - 1) * (np.abs(a) / p) ** (p / (p - 1))

    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        x, y = v[0], v[1]
        if self.number == 2:
            return [cp.SOC(above + y, cp.vstack([2 * x, above - y]), axis=0)]
        return [cp.PowCone3D(above, y, x, 1 / self.number)]


class GeometricMean(Binary):
    """−x^p·y^(1 − p), with 0 < p < 1."""

    name = "geo_mean"

    def directions(self, arity: int) -> list[int]:
        return [FALLING, FALLING]

    def value(self, v: Array) -> Array:
        inside = -(np.abs(v[0]) ** self.number) * np.abs(v[1]) ** (1 - self.number)
        return np.where((v >= 0).all(axis=0), inside, np.inf)

    def derivative(self, t: Array) -> Array:
        return -self.number * t ** (self.number - 1)

    def conjugate(self, a: Array) -> tuple[Array, Array]:
        p, a = self.number, np.minimum(a, 0.0)
        return a, (1 - p) * (p / np.abs(a)) ** (p / (1 - p))

    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        mean = cp.Variable(above.size)
        return [cp.PowCone3D(v[0], v[1], mean, self.number), -mean <= above]


class Huber(Binary):
    """y·φ(x/y), where φ(t) is t² up to the threshold M, and 2M|t| − M² past it."""

    name = "huber"

    def directions(self, arity: int) -> list[int]:
        return [EVEN, EITHER]

    def value(self, v: Array) -> Array:
        size, knee = np.abs(v[0]), self.number * v[1]
        inside = np.where(size < knee, size**2 / v[1], self.number * (2 * size - knee))
        return np.where(v[1] >= 0, inside, np.inf)

    def derivative(self, t: Array) -> Array:
        return 2 * t

    def conjugate(self, a: Array) -> tuple[Array, Array]:
        a = np.clip(a, -2 * self.number, 2 * self.number)
        return a, a**2 / 4

    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        near, square = cp.Variable(above.size), cp.Variable(above.size)
        cone = Power(2.0).epigraph(cp, [near, v[1]], square)
        return [*cone, square + 2 * self.number * cp.abs(v[0] - near) <= above]


class LogSumExp(Atom):
    """y·log Σ exp(x[i]/y). The last argument is y."""

    name = "log_sum_exp"

    def directions(self, arity: int) -> list[int]:
        return [RISING] * (arity - 1) + [EITHER]

    def value(self, v: Array) -> Array:
        x, y = v[:-1], v[-1]
        inside = y * special.logsumexp(x / np.where(y > 0, y, 1.0), axis=0)
        return np.where(y > 0, inside, np.where(y == 0, x.max(axis=0), np.inf))

    def slopes(self, v: Array) -> Array:
        return np.concatenate([special.softmax(v[:-1] / v[-1], axis=0), v[-1:] + np.inf])

    def project(self, g: Array) -> Array:
        weights = _mixture(g[:-1])
        return np.concatenate([weights, np.minimum(g[-1:], special.entr(weights).sum(axis=0))])

    def epigraph(self, cp: Any, v: Any, above: Any) -> list[Any]:
        x, y, count = v[:-1], v[-1], v.shape[0] - 1
        shares = cp.Variable(x.shape)
        cone = cp.ExpCone(x - tiled(cp, above, count), tiled(cp, y, count), shares)
        return [cp.sum(shares, axis=0) <= y, cone]


ATOMS: dict[str, type[Atom]] = {
    atom.name: atom
    for atom in (Max, Norm, RelativeEntropy, Exponential, Power, GeometricMean, Huber, LogSumExp)
}


def _mixture(g: Array) -> Array:
    """The slopes clipped at zero, and scaled to sum to 1 over the arguments."""
    weights = np.maximum(g, 0.0)
    weights = weights + (weights.sum(axis=0) == 0)
    return weights / weights.sum(axis=0)


def tiled(cp: Any, row: Any, count: int) -> Any:
    """A vector, repeated as each of `count` rows."""
    return np.ones((count, 1)) @ cp.reshape(row, (1, row.size), order="C")


def _at_edge(is_zero: Array, y: Array) -> Array:
    """The value where y is not positive."""
    return np.where(is_zero & (y == 0), 0.0, np.inf)


def _norm(v: Array, order: float) -> Array:
    if len(v) == 1:
        return np.abs(v[0])
    largest = np.abs(v).max(axis=0)  # Dividing by it keeps the powers in range.
    return largest * np.linalg.norm(v / np.where(largest > 0, largest, 1.0), order, axis=0)
