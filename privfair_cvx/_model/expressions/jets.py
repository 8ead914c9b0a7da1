"""The value of a formula's tree, its first two derivatives, and its limit at zero.

At a kink the slope is a subgradient. Outside an atom's domain the value is NaN.
"""

from __future__ import annotations

import decimal
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, reduce
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array

Jet = tuple[Any, Any, Any]
# Called with each atom, its arguments' values and its own value. It returns the value to pass on.
Visitor = Callable[[Any, list[Any], Any], Any]

_TINY = 1e-300  # The logarithm of this is finite, so that 0·log 0 comes out as 0.
_STEP = 1e-5  # The relative step of a symmetric difference, near the cube root of rounding error.
# A limit at zero is read off at t = 10^-n for these n. There every power of t that a double can
# tell from t^0 has vanished, and a logarithm is still growing tenfold.
_DEPTHS = (10**14, 10**15)
_TOWARDS_ZERO = np.array([1e-50, 1e-100, 1e-200, 1e-300])  # The same, where only values are known.
_SETTLED = 1e-12  # Those have a finite limit if the last two agree to this share.


@dataclass(frozen=True)
class Unlisted:
    """A function of t that is known only by its values, so that no file can hold it.

    Attributes:
        function: Takes and returns an array.
        text: What to call it.
    """

    function: Callable[[Array], Array]
    text: str

    def __call__(self, t: Array) -> Array:
        t = np.asarray(t)
        found = np.zeros(t.shape) + self.function(np.where(t > 0, t, 1.0))
        return np.where(t > 0, found, self.at_zero)

    @cached_property
    def at_zero(self) -> float:
        """The limit, which is infinite unless the values have settled at the smallest doubles."""
        with np.errstate(all="ignore"):
            values = self.function(_TOWARDS_ZERO)
        near, nearer = np.append([0.0, 0.0], values[~np.isnan(values)])[-2:]
        return float(nearer) if nearer - near <= _SETTLED * (1 + abs(near)) else np.inf

    def __str__(self) -> str:
        return self.text


def is_even(exponent: float) -> bool:
    """The atom `power` is CVXPY's, which takes a negative base only for 2, 4, 8 and so on."""
    return exponent >= 2 and math.frexp(exponent)[0] == 0.5


def _power(x: Any, c: float) -> Any:
    if c % 1 or is_even(c):
        return x**c
    return np.where(x >= 0, (x + 0.0) ** c, np.nan)


def _huber(x: Any, c: float) -> Any:
    inner = np.clip(x, -c, c)
    return inner * (2 * x - inner)


_VALUES: dict[str, Callable[..., Any]] = {
    "add": lambda *parts: reduce(np.add, parts),
    "scale": np.multiply,
    "multiply": np.multiply,
    "power": _power,
    "exp": np.exp,
    "log": np.log,
    "entr": lambda x: -x * np.log(np.where(x == 0, _TINY, x)),
    "abs": np.abs,
    "maximum": lambda *parts: reduce(np.maximum, parts),
    "minimum": lambda *parts: reduce(np.minimum, parts),
    "huber": _huber,
    "rel_entr": lambda x, y: np.where(y < 0, np.nan, x * np.log(np.where(x == 0, 1.0, x / y))),
    "quad_over_lin": lambda x, y: np.where(y < 0, np.nan, x * x / y),
}


def value(tree: Any, t: Array, visit: Visitor | None = None) -> Any:
    """f at every entry of t. The caller silences NumPy's warnings."""
    if not isinstance(tree, tuple):
        return t if tree == "t" else np.float64(tree)
    name = tree[0]
    arguments: list[Any] = []
    if name == "unlisted":
        found = tree[1](t)
    elif name == "inverse_ratio":
        found = t * value(tree[1], 1 / t, visit)
    else:
        arguments = [value(part, t, visit) for part in tree[1:]]
        found = _VALUES[name](*arguments)
    return found if visit is None else visit(tree, arguments, found)


def value_at(tree: Any, t: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.ravel(value(tree, np.array([t])))[0])


def overflows(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether a number in this computation is finite, but too large for a float."""
    try:
        with np.errstate(all="ignore", over="raise"):
            function(*arguments)
    except FloatingPointError:
        return True
    return False


def jet(tree: Any, t: Array) -> Jet:
    """f, f′ and f″ at every entry of t > 0. One that does not depend on t may be a plain number."""
    if not isinstance(tree, tuple):
        return (t, 1.0, 0.0) if tree == "t" else (np.float64(tree), 0.0, 0.0)
    name, *parts = tree
    if name == "unlisted":
        step = _STEP * t
        below, at, above = parts[0](t - step), parts[0](t), parts[0](t + step)
        return at, (above - below) / (2 * step), (above + below - 2 * at) / step**2
    if name == "inverse_ratio":
        r = 1 / t
        g, slope, bend = jet(parts[0], r)
        return g * t, g - r * slope, bend * r * r * r
    if name == "scale":
        x, dx, ddx = jet(parts[1], t)
        return parts[0] * x, parts[0] * dx, parts[0] * ddx
    if name in ("power", "huber") or len(parts) == 1:
        x, dx, ddx = jet(parts[0], t)
        found = _VALUES[name](x, *parts[1:])
        slope, bend = _derivatives(name, x, found, *parts[1:])
        return found, _chain(slope, dx), _chain(bend, dx * dx) + _chain(slope, ddx)
    return reduce(lambda a, b: _of_two(name, a, b), (jet(part, t) for part in parts))


def _chain(outer: Any, inner: Any) -> Any:
    """Their product, which is zero where the argument stands still, however steep the atom is."""
    if isinstance(inner, float):
        return outer if inner == 1 else outer * inner if inner else 0.0
    return np.where(inner == 0, 0.0, outer * inner)


def _derivatives(name: str, x: Any, found: Any, c: float = 0.0) -> tuple[Any, Any]:
    match name:
        case "exp":
            return found, found
        case "log":
            return 1 / x, -1 / (x * x)
        case "entr":
            return -np.log(x) - 1, -1 / x
        case "abs":
            return np.sign(x), 0.0
        case "huber":
            return 2 * np.clip(x, -c, c), 2.0 * (np.abs(x) <= c)
    if c in (0, 1, 2):
        return (2 * x, 2.0) if c == 2 else (c, 0.0)
    return c * x ** (c - 1), c * (c - 1) * x ** (c - 2)


def _of_two(name: str, first: Jet, second: Jet) -> Jet:
    (x, dx, ddx), (y, dy, ddy) = first, second
    if name == "add":
        return x + y, dx + dy, ddx + ddy
    if name == "multiply":
        return x * y, dx * y + x * dy, ddx * y + 2 * dx * dy + x * ddy
    found = _VALUES[name](x, y)
    if name in ("maximum", "minimum"):
        return found, np.where(found == x, dx, dy), np.where(found == x, ddx, ddy)
    r = x / y  # The other two atoms are perspectives y·g(x/y), whose Hessian has rank one.
    in_x, in_y, bend = (np.log(r) + 1, -r, 1 / r) if name == "rel_entr" else (2 * r, -r * r, 2.0)
    curvature = bend * (dx - r * dy) ** 2 / y + _chain(in_x, ddx) + _chain(in_y, ddy)
    return found, _chain(in_x, dx) + _chain(in_y, dy), curvature


def limit_at_zero(tree: Any) -> float:
    """What f(t) tends to as t falls to 0. It may be infinite, and is NaN if there is no limit."""
    direct = value_at(tree, 0.0)
    if not math.isnan(direct):
        return direct
    # Some part is 0 × ∞ or ∞ − ∞ at zero. Decimal numbers reach far closer to it than doubles do.
    wide = decimal.Context(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
    with decimal.localcontext(wide):
        near, nearer = (float(_in_decimals(tree, Decimal(1).scaleb(-n))) for n in _DEPTHS)
    return nearer if math.isclose(near, nearer, abs_tol=1e-30) else (nearer - near) * math.inf


def _in_decimals(tree: Any, t: Decimal) -> Decimal:
    if not isinstance(tree, tuple):
        return t if tree == "t" else Decimal(tree)
    name, *parts = tree
    if name == "unlisted":
        return Decimal(parts[0].at_zero)
    if name == "inverse_ratio":
        return t * _in_decimals(parts[0], 1 / t)
    x, *others = (_in_decimals(part, t) for part in parts)
    y = others[0] if others else x
    match name:
        case "add":
            return sum(others, x)
        case "maximum":
            return max([x, *others])
        case "minimum":
            return min([x, *others])
        case "scale" | "multiply":
            return x * y
        case "power":  # The cube of t^(1/3) must be t, though the double 1/3 is a little less.
            simple = Fraction(parts[1]).limit_denominator(1000)
            is_simple = float(simple) == parts[1]
            return x ** (Decimal(simple.numerator) / simple.denominator if is_simple else y)
        case "exp":
            return x.exp()
        case "log":
            return x.ln()
        case "abs":
            return abs(x)
        case "huber":
            return min(abs(x), y) * (2 * abs(x) - min(abs(x), y))
        case "entr" | "rel_entr":
            return x and (-x * x.ln() if name == "entr" else x * (x / y).ln())
    return x * x / y
