"""A user's Python function as a tree.

The function is called with a stand-in for t that records what is done to it. If that fails, it is
called with a CVXPY variable. If that fails too, it is kept as it is, and only its values are used.
"""

from __future__ import annotations

import itertools
import math
import numbers
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.divergences import formulas
from privfair_cvx._model.divergences.formulas import Tree, add, atom, call, scale, subtract
from privfair_cvx._model.divergences.jets import Unlisted, value, value_at

_MAX_BRANCHES = 16
_GRID = np.geomspace(1e-12, 1e12, 1_000)  # Where a condition is searched for a change of answer.
_JOIN = 1e-12  # Two branches must agree this closely where they meet, relative to 1 + |f|.

_OPERATORS: dict[str, Callable[..., Tree]] = {
    "add": add,
    "sub": subtract,
    "mul": formulas.multiply,
    "truediv": formulas.divide,
    "pow": formulas.power,
}
# NumPy's and SciPy's universal functions, by name.
_UNIVERSAL: dict[str, Callable[..., Tree]] = {
    **dict(
        zip(["add", "subtract", "multiply", "divide", "power"], _OPERATORS.values(), strict=True)
    ),
    **{name: partial(call, name) for name in formulas.SHORTHANDS},
    **{name: partial(atom, name) for name in ("exp", "entr", "rel_entr", "maximum", "minimum")},
    **dict.fromkeys(["absolute", "fabs"], partial(atom, "abs")),
    "fmax": partial(atom, "maximum"),
    "fmin": partial(atom, "minimum"),
    "float_power": formulas.power,
    "negative": partial(scale, -1.0),
    "positive": partial(scale, 1.0),
    "reciprocal": partial(formulas.divide, 1.0),
    "exp2": partial(formulas.power, 2.0),
}
_COMPARISONS = {
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}


@dataclass
class _Trace:
    """One call of the function. A comparison is answered as at the ratio `t`, and is recorded."""

    t: float
    conditions: list[Tree]


class _Traced:
    """A tree that takes part in arithmetic, and in NumPy's functions."""

    def __init__(self, tree: Tree, trace: _Trace) -> None:
        self.tree, self.trace = formulas.require_small(tree), trace

    def apply(self, function: Callable[..., Tree], *arguments: Any) -> _Traced:
        return _Traced(function(*map(_as_tree, arguments)), self.trace)

    def compare(self, name: str, left: Any, right: Any) -> np.bool_:
        difference = self.apply(subtract, left, right).tree
        self.trace.conditions.append(difference)
        return np.bool_(getattr(operator, name)(value_at(difference, self.trace.t), 0.0))

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if function.__name__ in _COMPARISONS:
            return self.compare(_COMPARISONS[function.__name__], *inputs)
        return self.apply(_UNIVERSAL[function.__name__], *inputs)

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
        return partial(self.apply, _UNIVERSAL[name], self)

    def __bool__(self) -> bool:
        return bool(self.compare("ne", self, 0.0))

    def __neg__(self) -> _Traced:
        return self.negative()

    def __pos__(self) -> _Traced:
        return self

    def __abs__(self) -> _Traced:
        return self.absolute()


for _name, _build in _OPERATORS.items():
    setattr(_Traced, f"__{_name}__", lambda x, y, build=_build: x.apply(build, x, y))
    setattr(_Traced, f"__r{_name}__", lambda x, y, build=_build: x.apply(build, y, x))
for _name in _COMPARISONS.values():
    setattr(_Traced, f"__{_name}__", lambda x, y, name=_name: x.compare(name, x, y))


def _as_tree(x: Any) -> Tree:
    x = x.item() if isinstance(x, np.ndarray | np.generic) else x
    if isinstance(x, _Traced):
        return x.tree
    if isinstance(x, numbers.Real) and math.isfinite(x):
        return float(x)
    raise TypeError(f"{x!r} is not a finite number")


def _traced(function: Callable[[Any], Any]) -> Tree:
    """Follow each branch that the function takes, and join them at the ratios where they meet."""
    ends = [0.0, np.inf]
    while len(ends) <= _MAX_BRANCHES + 1:
        trees, found = [], set(ends)
        for low, high in itertools.pairwise(ends):
            # A number that is not round keeps clear of a special case such as `t == 1`.
            trace = _Trace(low + (min(high, 2 * low + 2) - low) / math.e, [])
            trees.append(_as_tree(function(_Traced("t", trace))))
            for condition in trace.conditions:
                found.update(_zeros(condition, low, high))
        if len(found) == len(ends):
            return _joined(trees, ends)
        ends = sorted(found)
    raise InputError(f"f is past the limit of {_MAX_BRANCHES} branches.")


def _zeros(condition: Tree, low: float, high: float) -> list[float]:
    """Where a tree changes its sign, well inside an interval."""

    def changes(t: Array) -> list[Array]:
        signs = np.sign(value(condition, t) + 0 * t)
        return [t[k : k + 2] for k in np.flatnonzero(np.abs(np.diff(signs)) > 0)]

    zeros, inside = [], (max(low * (1 + 1e-9), _GRID[0]), min(high * (1 - 1e-9), _GRID[-1]))
    for bracket in changes(np.unique(_GRID.clip(*inside)))[: 2 * _MAX_BRANCHES]:
        for _ in range(10):  # Each round narrows the bracket 64 times, down to rounding error.
            bracket = next(iter(changes(np.linspace(bracket[0], bracket[1], 65))), bracket)
        short = float(f"{bracket[1]:.12g}")
        zeros.append(short if abs(short / bracket[1] - 1) < 1e-15 else float(bracket[1]))
    return zeros


def _joined(trees: list[Tree], ends: list[float]) -> Tree:
    """The sum of the branches, each with t held within its own interval, less their overlaps."""
    parts, low = [], 0.0
    for tree, following, high in zip(trees, [*trees[1:], None], ends[1:], strict=True):
        if tree == following:
            continue
        t = atom("maximum", "t", low) if low else "t"
        parts.append(formulas.substitute(tree, t if following is None else ("minimum", t, high)))
        if following is not None:
            left, right = value_at(tree, high), value_at(following, high)
            if not abs(left - right) <= _JOIN * (1 + abs(left)):
                raise ValueError(f"its branches do not meet at t = {high:.6g}")
            parts.append(-right)
        low = high
    return add(*parts)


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
    for read in (_traced, _from_cvxpy, _by_values, lambda f: _by_values(f, one_by_one=True)):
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
    from privfair_cvx._model.divergences.expressions import read_expression

    return read_expression(function)


def _by_values(function: Callable[[Any], Any], *, one_by_one: bool = False) -> Tree:
    text, t = f"{getattr(function, '__name__', 'f')}(t)", np.array([[0.5, 1.0], [1.5, 2.0]])
    function = _OneByOne(function) if one_by_one else function
    found = np.asarray(function(t), dtype=float)
    if found.shape != t.shape or not np.isfinite(found).any():
        raise ValueError("it does not return one number for each ratio")
    return ("unlisted", Unlisted(function, text))
