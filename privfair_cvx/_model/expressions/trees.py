"""A function of t as a tree of listed atoms, and the text that a tree prints as.

A tree is `"t"`, a float, or a tuple of an atom's name and its arguments. `ATOMS` spells out each
atom's arguments: "f" for a tree, "c" for a number, and "+" for any number of further trees.
`("inverse_ratio", g)` is t·g(1/t).
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.jets import is_even, value_at

Tree = Any

ATOMS = {
    "add": "ff+",
    "scale": "cf",
    "multiply": "ff",
    "power": "fc",
    "exp": "f",
    "log": "f",
    "entr": "f",
    "abs": "f",
    "maximum": "ff+",
    "minimum": "ff+",
    "huber": "fc",
    "rel_entr": "ff",
    "quad_over_lin": "ff",
    "inverse_ratio": "f",
}
MAX_NODES, MAX_DEPTH = 1_000, 50  # The limits on a tree, which are also the verifier's.


def is_atom(tree: Tree, name: str) -> bool:
    return isinstance(tree, tuple) and tree[0] == name


def subtrees(tree: Tree) -> Iterator[Tree]:
    """Every atom of the tree, with its arguments."""
    if isinstance(tree, tuple):
        yield tree
        for part in tree[1:]:
            yield from subtrees(part)


def is_listed(tree: Tree) -> bool:
    """Whether the tree has only listed atoms, so that a file can hold it."""
    return all(part[0] != "unlisted" for part in subtrees(tree))


def require_small(tree: Tree) -> Tree:
    """The tree, once it is within the limits. A part that it holds twice counts twice."""
    level, count = [tree], 1
    for _ in range(MAX_DEPTH):
        level = [part for node in level if isinstance(node, tuple | list) for part in node[1:]]
        if (count := count + len(level)) > MAX_NODES:
            raise InputError(f"Written out in full, f is past the limit of {MAX_NODES:,} parts.")
        if not level:
            return tree
    raise InputError(f"f is nested past the limit of {MAX_DEPTH} deep.")


def add(*parts: Tree) -> Tree:
    """The sum, flattened, with its constants gathered at the end."""
    flat = [item for part in parts for item in (part[1:] if is_atom(part, "add") else [part])]
    constant = float(sum(item for item in flat if isinstance(item, float)))
    kept = [item for item in flat if not isinstance(item, float)]
    kept += [constant] if constant or not kept else []
    return kept[0] if len(kept) == 1 else ("add", *kept)


def scale(factor: float, tree: Tree) -> Tree:
    if isinstance(tree, float) or factor == 0:
        return factor * tree if factor else 0.0
    if is_atom(tree, "scale"):
        return scale(factor * tree[1], tree[2])
    return tree if factor == 1 else ("scale", factor, tree)


def subtract(left: Tree, right: Tree) -> Tree:
    return add(left, scale(-1.0, right))


def _factor_out(tree: Tree) -> tuple[float, Tree]:
    """A number and a tree whose product is this tree."""
    if isinstance(tree, float):
        return tree, 1.0
    return tree[1:] if is_atom(tree, "scale") else (1.0, tree)


def multiply(left: Tree, right: Tree) -> Tree:
    (a, x), (b, y) = _factor_out(left), _factor_out(right)
    if y == ("log", x) or x == ("log", y):  # This atom is 0 at 0, where the product is 0 × ∞.
        return scale(-a * b, ("entr", x if y == ("log", x) else y))
    if is_atom(x, "power") and x[2] == 2 and is_atom(y, "power") and y[2] == -1:
        return scale(a * b, ("quad_over_lin", x[1], y[1]))
    return scale(a * b, y if x == 1 else x if y == 1 else ("multiply", x, y))


def divide(top: Tree, bottom: Tree) -> Tree:
    if bottom == 0:
        raise InputError("The formula has a division by zero.")
    if isinstance(top, float) and isinstance(bottom, float):
        return top / bottom
    return multiply(top, power(bottom, -1.0))


def power(base: Tree, exponent: Tree) -> Tree:
    """As in arithmetic, where a negative number has every whole power.

    A negative power is defined up to its pole, on the side where t = 1 lies.
    """
    if not isinstance(exponent, float):
        return atom("exp", multiply(exponent, atom("log", base)))
    require_small(base)
    if exponent == 1:
        return base
    if exponent % 2 == 0 and (radicand := _under_cube_root(base)) is not None:
        return atom("power", atom("abs", radicand), exponent / 3)
    if exponent % 1 or _is_never_negative(base) or is_even(exponent):
        return atom("power", base, exponent)
    if exponent < 0:
        sign = -1.0 if value_at(base, 1.0) < 0 else 1.0
        return scale(sign**exponent, atom("power", scale(sign, base), exponent))
    if exponent % 2 and exponent > 1:
        return multiply(base, power(base, exponent - 1))
    return atom("power", atom("abs", base), exponent)


def cube_root(x: Tree) -> Tree:
    """As in arithmetic, where a negative number has one."""
    if _is_never_negative(x):
        return power(x, 1 / 3)
    above, below = (atom("maximum", side, 0.0) for side in (x, scale(-1.0, x)))
    return subtract(power(above, 1 / 3), power(below, 1 / 3))


def _under_cube_root(tree: Tree) -> Tree | None:
    match tree:
        case "add", ("power", ("maximum", x, _), _), _ if tree == cube_root(x):
            return x
    return None


def _is_never_negative(tree: Tree) -> bool:
    """Whether that is plain from the tree's form."""
    if not isinstance(tree, tuple):
        return bool(tree == "t" or tree >= 0)
    if tree[0] in ("add", "scale", "multiply", "minimum", "maximum"):
        return (any if tree[0] == "maximum" else all)(map(_is_never_negative, tree[1:]))
    return tree[0] in ("power", "exp", "abs", "huber", "quad_over_lin")


def atom(name: str, *arguments: Tree) -> Tree:
    """One of `ATOMS`, with its arguments checked. Of numbers alone, it is a number."""
    kinds = ATOMS[name].replace("+", "f" * (len(arguments) - 2))
    if len(kinds) != len(arguments):
        raise InputError(f"{name} takes {len(kinds)} arguments, not {len(arguments)}.")
    if any(k == "c" and not isinstance(x, float) for k, x in zip(kinds, arguments, strict=True)):
        raise InputError(f"{name} needs a number as its argument {kinds.index('c') + 1}.")
    if name == "huber" and arguments[1] < 0:
        raise InputError(f"huber needs a threshold of at least 0, not {arguments[1]}.")
    tree = (name, *arguments)
    if name != "inverse_ratio" and all(isinstance(argument, float) for argument in arguments):
        if not math.isfinite(number := value_at(tree, 1.0)):
            raise InputError(f"Cannot read {formula_text(tree)} as a number: it is {number}.")
        return number
    return tree


def log_sum_exp(*parts: Tree) -> Tree:
    """The part that is largest at a large ratio is taken out, so that nothing overflows."""
    top = max(parts, key=lambda part: value_at(part, 1e6))
    rest = [atom("exp", subtract(part, top)) for part in parts if part != top]
    return add(top, atom("log", add(*rest, float(parts.count(top)))))


def substitute(tree: Tree, argument: Tree) -> Tree:
    """The tree with another in the place of t. It must hold no `inverse_ratio`."""
    if not isinstance(tree, tuple):
        return argument if tree == "t" else tree
    return (tree[0], *(substitute(part, argument) for part in tree[1:]))


def summands(tree: Tree, factor: float = 1.0) -> Iterator[tuple[float, Tree]]:
    """The tree as a weighted sum of parts that are neither sums nor multiples."""
    if is_atom(tree, "add"):
        for part in tree[1:]:
            yield from summands(part, factor)
    elif is_atom(tree, "scale"):
        yield from summands(tree[2], factor * tree[1])
    else:
        yield factor, tree


class Symbolic:
    """A tree that takes part in Python's arithmetic."""

    def __init__(self, tree: Tree) -> None:
        self.tree = require_small(tree)

    def with_tree(self, tree: Tree) -> Symbolic:
        return Symbolic(tree)

    def __add__(self, other: Any) -> Any:
        return apply(add, self, other)

    def __radd__(self, other: Any) -> Any:
        return apply(add, other, self)

    def __sub__(self, other: Any) -> Any:
        return apply(subtract, self, other)

    def __rsub__(self, other: Any) -> Any:
        return apply(subtract, other, self)

    def __mul__(self, other: Any) -> Any:
        return apply(multiply, self, other)

    def __rmul__(self, other: Any) -> Any:
        return apply(multiply, other, self)

    def __truediv__(self, other: Any) -> Any:
        return apply(divide, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return apply(divide, other, self)

    def __pow__(self, other: Any) -> Any:
        return apply(power, self, other)

    def __rpow__(self, other: Any) -> Any:
        return apply(power, other, self)

    def __neg__(self) -> Any:
        return -1.0 * self

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return self.with_tree(atom("abs", self.tree))


def apply(build: Callable[..., Tree], *arguments: Any) -> Any:
    """A function of trees, applied to numbers and `Symbolic`s, or to arrays of them by entries."""
    if any(isinstance(x, np.ndarray) for x in arguments):
        entries = np.broadcast(*(np.array(x, dtype=object) for x in arguments))
        return np.reshape([apply(build, *entry) for entry in entries], entries.shape)[()]
    tree = build(*map(tree_in, arguments))
    return next((x.with_tree(tree) for x in arguments if isinstance(x, Symbolic)), tree)


def tree_in(x: Any) -> Tree:
    """The tree of a number or a `Symbolic`, or of an array that holds just one."""
    x = x.item() if isinstance(x, np.ndarray | np.generic) else x
    if isinstance(x, Symbolic):
        return x.tree
    if not isinstance(x, numbers.Real):
        raise TypeError(f"{x!r} is not a number")
    if not math.isfinite(x):
        raise ValueError(f"{x} is not a finite number")
    return float(x)


def as_tree(data: Any) -> Tree:
    """Nested lists, as a file holds them, checked against `ATOMS`."""
    if isinstance(data, int | float) and not isinstance(data, bool):
        if not math.isfinite(data):
            raise InputError(f"A formula holds the number {data}.")
        return float(data)
    if data == "t":
        return data
    if not isinstance(data, list | tuple) or not data or str(data[0]) not in ATOMS:
        raise InputError(f"{str(data)[:60]} is not one of a formula's atoms.")
    return atom(data[0], *map(as_tree, require_small(data)[1:]))


def number_text(number: float) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(number)).removesuffix(".0")


_SUM, _PRODUCT, _POWER, _PRIMARY = range(4)  # How tightly a piece of text holds together.


def formula_text(tree: Tree, least: int = _SUM) -> str:
    """The text that reads back as this function."""
    text, binding = _written(tree)
    return text if binding >= least else f"({text})"


def _written(tree: Tree) -> tuple[str, int]:
    if not isinstance(tree, tuple):
        text = tree if tree == "t" else number_text(tree)
        return text, _PRODUCT if text[0] == "-" else _PRIMARY
    name, *parts = tree
    match name, *parts:
        case "add", *_:
            first, *later = map(formula_text, parts)
            return first + "".join(f" - {x[1:]}" if x[0] == "-" else f" + {x}" for x in later), _SUM
        case "scale", factor, x:
            text = "-" if factor == -1 else f"{number_text(factor)} * "
            return text + formula_text(x, _PRODUCT), _PRODUCT
        case "multiply", x, ("power", y, -1):
            return f"{formula_text(x, _PRODUCT)} / {formula_text(y, _POWER)}", _PRODUCT
        case "multiply", x, y:
            return f"{formula_text(x, _PRODUCT)} * {formula_text(y, _POWER)}", _PRODUCT
        case "quad_over_lin", x, y:
            return f"{formula_text(x, _PRIMARY)} ** 2 / {formula_text(y, _POWER)}", _PRODUCT
        case "power", x, c if c % 1 or c < 0 or is_even(c) or _is_never_negative(x):
            return f"{formula_text(x, _PRIMARY)} ** {number_text(c)}", _POWER
        case "power", x, c:  # Only older files hold this. It is infinite where x is negative.
            return f"sqrt({formula_text(x)}) ** {number_text(2 * c)}", _POWER
        case "unlisted", function:
            return str(function), _PRIMARY
    return f"{name}({', '.join(map(formula_text, parts))})", _PRIMARY
