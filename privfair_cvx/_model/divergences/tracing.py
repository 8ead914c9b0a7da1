"""A user's Python function as a tree.

The function is called with a stand-in for t that records what is done to it. If that fails, it is
called with a CVXPY variable. If that fails too, it is kept as it is, and only its values are used.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions import trees
from privfair_cvx._model.expressions.functions import FUNCTIONS
from privfair_cvx._model.expressions.jets import Unlisted, value_at
from privfair_cvx._model.expressions.own_functions import Snapshot
from privfair_cvx._model.expressions.trees import Symbolic, Tree, apply, tree_in

_MAX_BRANCHES = 16
_MAX_DEGREE = 8  # Of a polynomial in a condition. The roots of a higher one lose too many digits.
_JOIN = 1e-12  # Two branches must agree this closely where they meet, relative to 1 + |f|.

# NumPy's and SciPy's universal functions, by name. SciPy's `huber` is not CVXPY's.
_UNIVERSAL: dict[str, Callable[..., Any]] = {
    **{name: function for name, function in FUNCTIONS.items() if name != "huber"},
    "add": partial(apply, trees.add),
    "subtract": partial(apply, trees.subtract),
    "multiply": partial(apply, trees.multiply),
    "divide": partial(apply, trees.divide),
    "reciprocal": partial(apply, trees.divide, 1.0),
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": abs,
    "fabs": abs,
    "float_power": FUNCTIONS["power"],
    "exp2": partial(FUNCTIONS["power"], 2.0),
}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


class _Traced(Symbolic):
    """It also takes part in NumPy's functions. A comparison is answered as at the ratio `at`, and
    the difference of its two sides joins `conditions`."""

    def __init__(self, tree: Tree, at: float, conditions: list[Tree]) -> None:
        super().__init__(tree)
        self._at, self._conditions = at, conditions

    def with_tree(self, tree: Tree) -> _Traced:
        return _Traced(tree, self._at, self._conditions)

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if function.__name__ not in _COMPARISONS:
            return _UNIVERSAL[function.__name__](*inputs)
        self._conditions.append(difference := trees.subtract(*map(tree_in, inputs)))
        return function(value_at(difference, self._at), 0.0)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where and isinstance(arguments[0], bool | np.bool_):
            return arguments[1 if arguments[0] else 2]
        if function is np.clip and not options:
            x, low, high = arguments
            x = x if low is None else np.maximum(x, low)
            return x if high is None or high == np.inf else np.minimum(x, high)
        return NotImplemented

    def __getattr__(self, name: str) -> Any:
        """On an array of objects, such as `np.asarray(t)`, `np.log` calls the method `log`."""
        if name not in _UNIVERSAL:
            raise AttributeError(name)
        return partial(_UNIVERSAL[name], self)

    def __lt__(self, other: Any) -> Any:
        return np.less(self, other)

    def __le__(self, other: Any) -> Any:
        return np.less_equal(self, other)

    def __gt__(self, other: Any) -> Any:
        return np.greater(self, other)

    def __ge__(self, other: Any) -> Any:
        return np.greater_equal(self, other)

    def __eq__(self, other: Any) -> Any:
        return np.equal(self, other)

    def __bool__(self) -> bool:
        return not self == 0.0  # noqa: SIM201 (`!=` would come back here)


def _traced(function: Callable[[Any], Any]) -> Tree:
    """Follow each branch that the function takes, and join them at the ratios where they meet."""
    conditions: list[Tree] = []

    def branch_at(t: float) -> Tree:
        return tree_in(function(_Traced("t", t, conditions)))

    ends = [0.0, np.inf]
    while len(ends) <= _MAX_BRANCHES + 1:
        branches = [branch_at(min((a + b) / 2, 2 * a + 1)) for a, b in itertools.pairwise(ends)]
        roots = {_tidy(t) for condition in conditions for t in _crossings(condition, 0.0) if t > 0}
        if roots <= set(ends):
            for k, t in enumerate(ends[1:-1]):
                _require_no_jump(t, branches[k], branch_at(t), branches[k + 1])
            return _joined(branches, ends)
        ends = sorted({*ends, *roots})
    raise InputError(f"f is past the limit of {_MAX_BRANCHES} branches.")


def _crossings(tree: Tree, level: float) -> list[float]:
    """Every t at which the tree passes the level or leaves its domain, and perhaps a few more.

    They are found by algebra, since a grid could miss a narrow branch. A tree that cannot be solved
    for t raises a ValueError, and the function is then used by its values.
    """
    if (polynomial := _polynomial(tree)) is not None:
        return (polynomial - level).trim().roots().real.tolist()
    match tree:
        case "add", x, float(constant):
            levels = [level - constant]
        case "scale", factor, x:
            levels = [level / factor]
        case "abs", x:
            levels = [level, -level]
        case "exp", x:
            levels = [math.log(level)] if level > 0 else []
        case "log", x:
            levels = [math.exp(level), 0.0]
        case "power", x, exponent:
            root = level ** (1 / exponent) if level > 0 else 0.0
            levels = [root, -root, 0.0]
        case "maximum" | "minimum", *parts:
            return [t for part in parts for t in _crossings(part, level)]
        case _:
            raise ValueError(f"the condition on {trees.formula_text(tree)} cannot be solved for t")
    return [t for inner in levels for t in _crossings(x, inner)]


def _polynomial(tree: Tree) -> Polynomial | None:
    if not isinstance(tree, tuple):
        return Polynomial([0.0, 1.0] if tree == "t" else [tree])
    parts: list[Any] = [_polynomial(part) for part in tree[1:]]
    if any(part is None for part in parts):
        return None
    if tree[0] == "add":
        return sum(parts[1:], parts[0])
    if tree[0] == "power" and tree[2] in range(1, _MAX_DEGREE + 1):
        parts = [parts[0]] * int(tree[2])
    elif tree[0] not in ("scale", "multiply"):
        return None
    is_low = sum(part.degree() for part in parts) <= _MAX_DEGREE
    return reduce(operator.mul, parts) if is_low else None


def _tidy(t: float) -> float:
    """A short number in place of one within rounding of it, so that one root counts once."""
    short = float(f"{t:.12g}")
    return short if math.isclose(short, t, rel_tol=1e-14) else t


def _require_no_jump(t: float, *branches: Tree) -> None:
    """A branch with no value at t leaves the matter to the function's own values."""
    values = [value_at(branch, t) for branch in branches]
    if branches[0] == branches[1] == branches[2]:
        return
    if not np.isfinite([values[0], values[2]]).all():
        raise ValueError(f"one of its branches has no value at t = {t:.6g}")
    if np.nanmax(values) - np.nanmin(values) > _JOIN * (1 + abs(values[0])):
        raise InputError(
            f"f is not convex: it jumps by {np.nanmax(values) - np.nanmin(values):.2g} at "
            f"t = {t:.6g}, where it changes from one branch to another."
        )


def _joined(branches: list[Tree], ends: list[float]) -> Tree:
    """The sum of the branches, each with t held within its own interval, less their overlaps."""
    parts, low = [], 0.0
    for tree, following, high in zip(branches, [*branches[1:], None], ends[1:], strict=True):
        if tree == following:
            continue
        t = ("maximum", "t", low) if low else "t"
        parts.append(trees.substitute(tree, t if following is None else ("minimum", t, high)))
        if following is not None:
            parts.append(-value_at(following, high))
        low = high
    return trees.add(*parts)


@dataclass(frozen=True)
class _OneByOne:
    """A function of one number, applied to each entry of an array."""

    function: Callable[[float], float]

    def __call__(self, t: Array) -> Array:
        return np.reshape([self._at(entry) for entry in t.ravel()], t.shape)

    def _at(self, t: np.float64) -> float:
        try:
            return float(self.function(t))
        except (ValueError, ArithmeticError):  # So the module `math` says that it has no value.
            return np.inf


def tree_of(function: Callable[[Any], Any]) -> Tree:
    """The tree of a function that is written with Python's operators, NumPy or CVXPY."""
    if not callable(function):
        raise InputError(f"f must be a function of t, not {function!r}.")
    failures = []
    for read in (_traced, _from_cvxpy, _by_values, partial(_by_values, one_by_one=True)):
        try:
            with np.errstate(all="ignore"):
                return read(function)
        except InputError:
            raise
        except Exception as error:  # A user's function may raise anything at a strange argument.
            failures.append(f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")
    raise InputError(
        "f must be a NumPy function of t, as in `lambda t: t * np.log(t)`, or build a CVXPY "
        f"expression. On an array it raised {failures[2]}. On a variable it raised {failures[1]}"
    )


def _from_cvxpy(function: Callable[[Any], Any]) -> Tree:
    from privfair_cvx._model.divergences.with_cvxpy import read_expression

    return read_expression(function)


def _by_values(function: Callable[[Any], Any], *, one_by_one: bool = False) -> Tree:
    text, t = f"{getattr(function, '__name__', 'f')}(t)", np.array([[0.5, 1.0], [1.5, 2.0]])
    function = _OneByOne(Snapshot(function)) if one_by_one else Snapshot(function)
    found = np.asarray(function(t), dtype=float)
    if found.shape != t.shape or not np.isfinite(found).any():
        raise ValueError("it does not return one number for each ratio")
    return ("unlisted", Unlisted(function, text))
