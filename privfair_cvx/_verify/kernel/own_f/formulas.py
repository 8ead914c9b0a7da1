"""A user's saved f: enclosures of its values and of its derivatives, by the chain rule.

A tree is "t", a number, or a list of an atom's name and its arguments. Outside the domain of any
atom, f is infinite. At t = 0 it is its limit.

A series holds, for each order j, an enclosure of the j-th derivative over j!, or None for an exact
zero. It holds on the inside of an interval of t, wherever f is defined there. A kink that may be
in the interval counts as an infinite second derivative of the kink's sign. Interval arithmetic
never loses a sign, so this proves every rule of disciplined convex programming, and more.
"""

from __future__ import annotations

import math
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from privfair_cvx._verify.kernel import intervals
from privfair_cvx._verify.kernel.checks import TooLarge, require
from privfair_cvx._verify.kernel.intervals import Interval, exact, hull, maximum, minimum, where
from privfair_cvx._verify.kernel.own_f.asymptotics import NearZero

Tree = Any
Number = Any  # An `Interval`, or a `NearZero`.
Series = list[Any]

MAX_NODES, MAX_DEPTH = 1_000, 50
_ANYTHING = Interval(np.float64(-np.inf), np.float64(np.inf))

# An argument is "f" for a tree or "c" for a number, and "+" allows further trees.
_ATOMS = {
    **dict.fromkeys(["add", "maximum", "minimum"], "ff+"),
    **dict.fromkeys(["exp", "log", "entr", "abs", "inverse_ratio"], "f"),
    **dict.fromkeys(["power", "huber"], "fc"),
    **dict.fromkeys(["multiply", "rel_entr", "quad_over_lin"], "ff"),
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


def span(x: Number | None) -> Interval:
    return x.span if isinstance(x, NearZero) else exact(0.0 if x is None else x)


class Expansion:
    """The series of f(t + step × h) in h.

    Attributes:
        margins: The series of each argument that must not be negative.
    """

    def __init__(self, tree: Tree, t: Number, order: int = 0, step: Any = 1.0) -> None:
        self.margins: list[Series] = []
        self._lift = t.lift if isinstance(t, NearZero) else exact
        self._zeros = np.zeros(span(t).shape)
        self._t: Series = [t, self._lift(step), *[None] * order][: order + 1]
        self.series = self._of(tree)

    def __getitem__(self, order: int) -> Interval:
        return span(self.series[order]).map(lambda end: end + self._zeros)

    @property
    def margin(self) -> Interval:
        """A number that is negative just where t is outside the domain."""
        return reduce(minimum, (span(x[0]) for x in self.margins), exact(self._zeros + 1))

    def _of(self, tree: Tree) -> Series:
        if not isinstance(tree, list):
            return self._t if tree == "t" else self._constant(tree)
        name, *parts = tree
        if name == "scale":
            return _scaled(self._of(parts[1]), parts[0])
        if name == "inverse_ratio":
            return self._inverse_ratio(parts[0])
        x, *others = map(self._of, parts)
        match name:
            case "add":
                return reduce(_sum, others, x)
            case "multiply":
                return _product(x, others[0])
            case "maximum":
                return reduce(self._larger, others, x)
            case "minimum":
                return _scaled(reduce(self._larger, [_scaled(y, -1) for y in (x, *others)]), -1)
            case "abs":
                return [abs(x[0]), *self._larger(x, _scaled(x, -1))[1:]]
            case "exp":
                value = x[0].exp() if isinstance(x[0], NearZero) else intervals.exp(x[0])
                return _composed([value * _share(math.factorial(j)) for j in range(len(x))], x)
            case "huber":
                return _composed(self._huber(span(x[0]), parts[1]), x)
            case "power":
                # Only x², x⁴, x⁸ and so on are defined for a negative x. Even x⁰ is not.
                is_even = parts[1] >= 2 and math.frexp(parts[1])[0] == 0.5
                x = x if is_even or parts[1] == 1 else self._not_negative(x)
                return _composed(self._power(x[0], Fraction(parts[1]), is_even=is_even), x)
            case "log":
                x = self._not_negative(x)
                return _composed(self._log(x[0]), x)
            case "entr":
                x = self._not_negative(x)
                return _scaled(_composed(self._x_log_x(x[0]), x), -1)
            case "rel_entr" | "quad_over_lin":
                return self._perspective(name, x, self._not_negative(others[0]))
        raise AssertionError(f"{name} has no rule")

    def _constant(self, number: float) -> Series:
        return [self._lift(float(number)), *[None] * (len(self._t) - 1)]

    def _not_negative(self, x: Series) -> Series:
        self.margins.append(x)
        return [x[0].clip(0), *x[1:]]

    def _larger(self, x: Series, y: Series) -> Series:
        difference = span(x[0] - y[0])
        is_x, is_y = difference.low >= 0, difference.high <= 0
        if np.all(is_x) or np.all(is_y):
            return x if np.all(is_x) else y
        found = [maximum(span(x[0]), span(y[0]))]
        for j, (a, b) in enumerate(zip(map(span, x[1:]), map(span, y[1:]), strict=True), 1):
            either = hull(a, b)
            either = either if j == 1 else Interval(either.low, np.inf) if j == 2 else _ANYTHING
            found.append(where(is_x, a, where(is_y, b, either)))
        return list(map(self._lift, found))

    def _huber(self, x: Interval, threshold: float) -> Series:
        size, inner = abs(x), abs(x).clip(0, threshold)
        within, beyond = size.high <= threshold, size.low >= threshold
        bend = Interval(1.0 * (within & ~beyond), 1.0 * ~beyond)
        found = [inner * (2 * size - inner), 2 * x.clip(-threshold, threshold), bend]
        found += [where(within | beyond, 0.0, _ANYTHING)] * len(self._t)
        return list(map(self._lift, found[: len(self._t)]))

    def _power(self, x: Number, p: Fraction, *, is_even: bool = False) -> Series:
        """The Taylor coefficients of a power, at x. Those of the next two methods are alike."""
        if p in (0, 1):
            return [x, self._lift(1.0), *[None] * len(self._t)] if p else self._constant(1.0)
        size = abs(x)
        found = [size.raised(p)]
        if len(self._t) > 1:
            lower = size.raised(p - 2)
            slope = x * lower if is_even else size.raised(p - 1)
            found += [slope * exact(p), lower * exact(p * (p - 1) / 2)]
        return found + [None] * len(self._t) if p == 2 else self._continued(found, x, p)

    def _log(self, x: Number) -> Series:
        found = [x.log() if isinstance(x, NearZero) else intervals.log(x)]
        if len(self._t) > 1:
            inverse = x.raised(Fraction(-1))
            found += [inverse, inverse * inverse * -0.5]
        return self._continued(found, x, Fraction(0))

    def _x_log_x(self, x: Number) -> Series:
        logarithm = self._log(x)[0]
        value = x * logarithm
        if isinstance(x, Interval):  # It falls until 1/e, which the product cannot see near 0.
            falls = (x.low == 0) & (x.high > 0) & (x.high < 1 / 3)
            if falls.any():
                at_high = x.high * intervals.log(exact(x.high))
                value = Interval(np.where(falls, at_high.low, value.low), value.high)
        found = [value]
        if len(self._t) > 1:
            found += [logarithm + 1.0, x.raised(Fraction(-1)) * 0.5]
        return self._continued(found, x, Fraction(1))

    def _continued(self, found: Series, x: Number, p: Fraction) -> Series:
        """Past the second, the coefficients of x^p are each (p − j + 1) / (j x) times the last."""
        for j in range(3, len(self._t)):
            inverse = where(x.high < 0, -(1 / -x), 1 / x)
            following = found[-1] * inverse * exact((p - j + 1) / j)
            found.append(where((x.low > 0) | (x.high < 0), following, _ANYTHING))
        return found

    def _perspective(self, name: str, x: Series, y: Series) -> Series:
        """y·g(x/y). Its Hessian has rank one, which gives the second derivative its exact sign."""
        x = self._not_negative(x) if name == "rel_entr" else x
        r = _product(x, _composed(self._power(y[0], Fraction(-1)), y))
        if name == "rel_entr":
            g, in_y = self._x_log_x(r[0]), -r[0]
        else:
            g = self._power(r[0], Fraction(2), is_even=True)
            in_y = -g[0]
        found = _product(y, _composed(g, r))
        # Where y vanishes, y × g is 0 × ∞. These forms keep the limit.
        found[0] = x[0] * (self._log(r[0])[0] if name == "rel_entr" else r[0])
        if len(x) > 1:
            found[1] = _plus(_times(g[1], x[1]), _times(in_y, y[1]))
        if len(x) > 2:
            turn = _square(_plus(x[1], _times(-r[0], y[1])))
            bend = _times(g[2] * y[0].raised(Fraction(-1)), turn)
            found[2] = _plus(bend, _plus(_times(g[1], x[2]), _times(in_y, y[2])))
        return found

    def _inverse_ratio(self, tree: Tree) -> Series:
        """t·g(1/t), whose second derivative is g″(1/t) / t³."""
        t, inverse = self._t, _composed(self._power(self._t[0], Fraction(-1)), self._t)
        inner = Expansion(tree, inverse[0], len(t) - 1)
        self.margins += [_composed(margin, inverse) for margin in inner.margins]
        found = _product(t, _composed(inner.series, inverse))
        if len(t) > 2:
            found[2] = _times(inner.series[2], _square(inverse[0] * t[1]) * inverse[0])
        return found


def _share(count: int) -> Interval:
    return exact(Fraction(1, count))


def _plus(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a + b


def _times(a: Any, b: Any) -> Any:
    return None if a is None or b is None else a * b


def _square(a: Any) -> Any:
    return None if a is None else abs(a) * abs(a)


def _scaled(x: Series, factor: float) -> Series:
    return [a if a is None else -a if factor == -1 else a * float(factor) for a in x]


def _sum(x: Series, y: Series) -> Series:
    return list(map(_plus, x, y))


def _product(x: Series, y: Series) -> Series:
    return [reduce(_plus, map(_times, x, y[j::-1])) for j in range(len(x))]


def _composed(outer: Series, x: Series) -> Series:
    """Σ_j outer[j] × (x − x[0])^j, where `outer` is an atom's own series at x[0]."""
    change = power = [None, *x[1:]]
    found = [outer[0], *[None] * (len(x) - 1)]
    for j in range(1, len(x)):
        if all(coefficient is None for coefficient in outer[j : len(x)]):
            break
        if j > 1:
            power = _product(power, change)
        if j == 2:
            power[2] = _square(x[1])
        found = _sum(found, [_times(outer[j], a) for a in power])
    return found
