"""A user's saved f: its values, and proofs that it is convex and of where it bends.

A tree is "t", a number, or a list of an atom's name and its arguments. Outside the domain of any
atom, f is infinite.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from privfair_cvx._verifier.checks import TooLarge, Unverifiable, require
from privfair_cvx._verifier.intervals import (
    Interval,
    exact,
    exp,
    is_rigorous,
    log,
    maximum,
    minimum,
)

Tree = Any

MAX_NODES, MAX_DEPTH = 1_000, 50
LEAST_RATIO = 1e-30  # Where f has no value at 0, it is taken here.

# An argument is "f" for a tree or "c" for a number, and "+" allows further trees.
_ATOMS = {
    **dict.fromkeys(["add", "maximum", "minimum"], "ff+"),
    **dict.fromkeys(["exp", "log", "entr", "abs", "inverse_ratio"], "f"),
    **dict.fromkeys(["power", "huber"], "fc"),
    **dict.fromkeys(["rel_entr", "quad_over_lin"], "ff"),
    "scale": "cf",
}


def count_nodes(tree: Tree, depth: int = 0) -> int:
    """The size of a tree, once its form is checked."""
    if tree == "t" or _is_number(tree):
        return 1
    require(isinstance(tree, list) and tree[:1] and str(tree[0]) in _ATOMS, "f has an unknown atom")
    if depth >= MAX_DEPTH:
        raise TooLarge(f"f is nested past the limit of {MAX_DEPTH} deep")
    name, *parts = tree
    kinds = _ATOMS[name].replace("+", "f" * (len(parts) - 2))
    require(len(kinds) == len(parts), f"{name} has {len(parts)} arguments")
    numbers = [part for kind, part in zip(kinds, parts, strict=True) if kind == "c"]
    require(all(map(_is_number, numbers)), f"{name} needs a number")
    require(name != "huber" or numbers[0] >= 0, "huber has a negative threshold")
    count = 1 + sum(count_nodes(part, depth + 1) for part in parts)
    if count > MAX_NODES:
        raise TooLarge(f"f is past the limit of {MAX_NODES:,} parts")
    return count


def _is_number(tree: Tree) -> bool:
    return type(tree) in (int, float) and abs(tree) < 2**1023 and float(tree) == tree


def _is_even(exponent: float) -> bool:
    """Only x², x⁴, x⁸ and so on are defined for a negative x."""
    return exponent >= 2 and math.frexp(exponent)[0] == 0.5


def evaluate(tree: Tree, t: Interval) -> tuple[Interval, Interval]:
    """f on the part of t that is in its domain, and a margin that is negative outside that."""
    margins = [exact(np.ones(t.shape))]
    return _value(tree, t, margins), reduce(minimum, margins)


def _value(tree: Tree, t: Interval, margins: list[Interval]) -> Interval:
    if not isinstance(tree, list):
        return t if tree == "t" else exact(np.full(t.shape, float(tree)))
    name, *parts = tree
    if name == "scale":
        return parts[0] * _value(parts[1], t, margins)
    if name == "inverse_ratio":
        if is_rigorous() and (t.low < LEAST_RATIO).any():
            raise Unverifiable("ball arithmetic cannot take an inverse ratio's limit at zero")
        t = t.clip(LEAST_RATIO)
        return t * _value(parts[0], 1 / t, margins)
    x, *others = (_value(part, t, margins) for part in parts)
    match name:
        case "add":
            return sum(others, x)
        case "maximum" | "minimum":
            return reduce(maximum if name == "maximum" else minimum, others, x)
        case "exp":
            return exp(x)
        case "abs":
            return abs(x)
        case "huber":
            inner = abs(x).clip(0, parts[1])
            return inner * (2 * abs(x) - inner)
        case "power" if parts[1] in (0, 1):
            return x if parts[1] else exact(np.ones(t.shape))
        case "power" if _is_even(parts[1]):
            return abs(x) ** parts[1]
        case "power" if parts[1] > 0 and shape_of(parts[0]).nonneg:
            # A base such as |t − 1| touches zero, but never leaves the domain.
            return x ** parts[1]
        case "quad_over_lin":
            margins.append(others[0])
            return x**2 / others[0]
    margins += [x, *others] if name == "rel_entr" else [x]
    x = x.clip(0)
    match name:
        case "power":
            return x ** parts[1]
        case "log":
            return log(x)
        case "entr":
            return -x * log(x)
    return x * log(x / others[0])


@dataclass(frozen=True)
class Shape:
    """What the rules of composition prove about a tree on t ≥ 0."""

    convex: bool
    concave: bool
    nonneg: bool = False
    nonpos: bool = False
    constant: bool = False

    @property
    def affine(self) -> bool:
        return self.convex and self.concave

    @property
    def convex_in_size(self) -> bool:
        """Whether an even, convex function of it is convex."""
        return self.affine or (self.convex and self.nonneg) or (self.concave and self.nonpos)

    def __neg__(self) -> Shape:
        return Shape(self.concave, self.convex, self.nonpos, self.nonneg, self.constant)


def shape_of(tree: Tree, *, outermost: bool = True) -> Shape:
    if not isinstance(tree, list):
        is_t = tree == "t"
        return Shape(True, True, is_t or tree >= 0, not is_t and tree <= 0, not is_t)
    name, *parts = tree
    require(outermost or name != "inverse_ratio", "inverse_ratio is inside another atom")
    shapes = [shape_of(part, outermost=outermost and name in ("add", "scale")) for part in parts]
    shape = _composed(name, parts, shapes)
    if all(part.constant for part in shapes) and name != "inverse_ratio":
        return Shape(True, True, shape.nonneg, shape.nonpos, constant=True)
    return shape


def _composed(name: str, parts: list[Tree], shapes: list[Shape]) -> Shape:
    x, y = shapes[0], shapes[-1]
    match name:
        case "add":
            facts = ("convex", "concave", "nonneg", "nonpos")
            return Shape(*(all(getattr(shape, fact) for shape in shapes) for fact in facts))
        case "scale":
            return y if parts[0] >= 0 else -y
        case "inverse_ratio":  # A perspective keeps the curvature.
            return Shape(x.convex, x.concave)
        case "maximum":
            signs = any(shape.nonneg for shape in shapes), all(shape.nonpos for shape in shapes)
            return Shape(all(shape.convex for shape in shapes), False, *signs)
        case "minimum":
            return -_composed("maximum", parts, [-shape for shape in shapes])
        case "exp":
            return Shape(x.convex, False, nonneg=True)
        case "log":
            return Shape(False, x.concave)
        case "entr":
            return Shape(False, x.affine)
        case "rel_entr":
            return Shape(x.affine and y.concave, False)
        case "quad_over_lin":
            return Shape(x.convex_in_size and y.concave, False, nonneg=True)
        case "power" if parts[1] in (0, 1):
            return x if parts[1] else Shape(True, True, nonneg=True)
        case "power" if parts[1] < 1:
            return Shape(x.concave and parts[1] < 0, x.concave and parts[1] > 0, nonneg=True)
        case "power" if not _is_even(parts[1]):
            # Where a convex argument can be negative, the domain may have a hole.
            return Shape(x.affine or (x.convex and x.nonneg), False, nonneg=True)
    return Shape(x.convex_in_size, False, nonneg=True)


def bends(tree: Tree, low: float, high: float) -> bool:
    """Whether a convex or concave tree is surely not affine on any interval around [low, high].

    A sum is affine only where each part is, and a curved atom only where its argument is constant.
    """
    if not isinstance(tree, list) or shape_of(tree).affine:
        return False
    name, *parts = tree
    span, points = Interval(np.array([low]), np.array([high])), np.array([low, high])
    if name in ("add", "scale"):
        return (name == "add" or parts[0] != 0) and any(bends(part, low, high) for part in parts)
    if name == "inverse_ratio":
        ends = 1 / exact(points)
        inner = (1.0, 1.0) if low == high == 1 else (ends.high[1], ends.low[0])
        return 0 < inner[0] <= inner[1] < np.inf and bends(parts[0], *inner)
    values = [evaluate(part, span)[0] for part in parts]
    if name in ("maximum", "minimum"):
        values = values if name == "maximum" else [-value for value in values]
        least = max(value.low for value in values)
        active = [part for part, x in zip(parts, values, strict=True) if not x.high < least]
        return bends(active[0], low, high) if len(active) == 1 else _sags(tree, low, high)
    if name == "huber" and parts[1] == 0:
        return False
    if name != "quad_over_lin" and bends(parts[0], low, high):
        return True
    if all(shape_of(part).affine for part in parts):  # Then any two points show the slopes.
        points = np.array([0.5, 2.0])
    x, y = (evaluate(part, exact(points))[0] for part in (parts[0], parts[-1]))
    if name in ("rel_entr", "quad_over_lin"):  # These are affine only along rays.
        strict = _differ(x[0] * y[1], x[1] * y[0])
    elif name == "abs":
        strict = _differ(x[0], x[1]) and values[0].low[0] == values[0].high[0] == 0
    else:
        curved = abs(values[0]).high[0] < parts[1] if name == "huber" else parts[1:] != [1]
        strict = _differ(x[0], x[1]) and curved
    return bool(strict) or _sags(tree, low, high)


def _differ(a: Interval, b: Interval) -> bool:
    return bool(a.high < b.low or b.high < a.low)


def _sags(tree: Tree, low: float, high: float) -> bool:
    """Whether the tree is surely off its chord, at the midpoint."""
    t = exact(np.array([low, low / 2 + high / 2, high]))
    y, margin = evaluate(tree, t)
    return (margin.low >= 0).all() and _differ(
        (y[1] - y[0]) * (t[2] - t[1]), (y[2] - y[1]) * (t[1] - t[0])
    )
