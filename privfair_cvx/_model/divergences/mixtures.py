"""An f that breaks the DCP rules, as a sum of conic forms with weights of at least zero.

The weights are found by nonnegative least squares. The first forms tried are those that the
formula's own parts suggest, and most published divergences are exactly a sum of a few of them. Any
other f is matched to about `_ACCURACY` by some dozens of second-order cones. That sum is as smooth
as f is, and unlike a set of tangents it needs no second solve. It is only what a conic solver
climbs on: every value and bound that we report is computed from f itself.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import cvxpy as cp
import numpy as np
from scipy.optimize import nnls

from privfair_cvx._base.checks import Array
from privfair_cvx._model.divergences.with_cvxpy import follows_dcp, to_cvxpy
from privfair_cvx._model.expressions.jets import value, value_at
from privfair_cvx._model.expressions.trees import Tree, add, scale, subtrees, summands

_EXACT = 1e-12  # An error under this, relative to the size of f, is rounding.
_ACCURACY = 2e-8  # A little above the conic solvers' own tolerance.
_NEAREST = 1e-9  # The fit comes this near to an end of the domain, as the solvers do.
_STEEP = 3.0  # Where f is steeper than this an error counts for less: only a low price gets there.
_OCTAVES = 14  # A form's own scale stays within 2^±14, or a solver would lose too many digits.
_SOLVER_NOISE = 1e-10  # What a solver may get wrong in a form of size 1. Large weights magnify it.
_MOST_EXPONENTS = 24


class Form(Protocol):
    """A convex function of t."""

    def values(self, t: Array) -> Array: ...

    def pose(self, t: Any) -> tuple[Any, list[Any]]:
        """A DCP expression whose least value under the constraints is the function."""


@dataclass(frozen=True)
class Known:
    """A tree that follows the DCP rules, or the inverse ratio t·g(1/t) of one that does."""

    tree: Tree

    def values(self, t: Array) -> Array:
        return value(self.tree, t)

    def pose(self, t: Any) -> tuple[Any, list[Any]]:
        return to_cvxpy(self.tree, t), []


@dataclass(frozen=True)
class _Hyperbola:
    """A kink at `centre`, rounded off over `width`."""

    centre: float
    width: float

    def values(self, t: Array) -> Array:
        return np.hypot(t - self.centre, self.width)

    def pose(self, t: Any) -> tuple[Any, list[Any]]:
        return cp.norm(cp.hstack([t - self.centre, self.width])), []


@dataclass(frozen=True)
class _Ramp:
    """x^order / (x + y)^(order − 1), where x is how far t is past `corner` on one `side`.

    It leaves zero as a power of x, and has straightened out once x is well above y. On the right y
    is `reach` times the corner, and on the left it is `reach` times t.
    """

    corner: float
    side: int
    order: int
    reach: float

    def values(self, t: Array) -> Array:
        x = np.maximum(self.side * (t - self.corner), 0.0)
        return x * (x / self._divisor(x, t)) ** (self.order - 1)

    def _divisor(self, x: Any, t: Any) -> Any:
        """x + y, scaled to be about 1."""
        return (x + self.reach * (self.corner if self.side > 0 else t)) / (1 + self.reach)

    def pose(self, t: Any) -> tuple[Any, list[Any]]:
        x = cp.Variable(nonneg=True)
        y = self._divisor(x, t)
        past = [x >= self.side * (t - self.corner)]
        if self.order == 2:
            return cp.quad_over_lin(x, y), past
        square = cp.Variable()
        past.append(square >= cp.quad_over_lin(x, y))
        return cp.quad_over_lin(square, x if self.order == 3 else y), past


def _line(constant: float, slope: float) -> Tree:
    return add(scale(float(slope), "t"), float(constant))


def _square_over(line: Tree) -> Known:
    return Known(("quad_over_lin", _line(-1, 1), line))


def _coefficients(tree: Tree, degree: int) -> Array | None:
    """Those of a polynomial of just this degree, from the highest, if the tree is one."""
    t = np.array([0.5, 1.0, 2.0, 3.0, 7.0, 100.0])
    y = value(tree, t)
    if not np.isfinite(y).all():
        return None
    found = np.polyfit(t[:3], y[:3], degree)
    fits = np.allclose(np.polyval(found, t), y, rtol=1e-10, atol=1e-13)
    return found if fits and abs(found[0]) > 1e-9 * np.abs(found).max() else None


def _exponents(tree: Tree) -> set[float]:
    """The powers of t that multiplying the tree out could give."""
    if not isinstance(tree, tuple):
        return {1.0 if tree == "t" else 0.0}
    name, *parts = tree
    x, y = _exponents(parts[0]), _exponents(parts[-1])
    match name:
        case "add":
            found = set().union(*map(_exponents, parts))
        case "scale" | "multiply":
            found = {a + b for a in x for b in y}
        case "quad_over_lin":
            found = {a + b - c for a in x for b in x for c in y}
        case "power" if parts[1] in (2, 3, 4):
            found = set(map(sum, itertools.combinations_with_replacement(x, int(parts[1]))))
        case "power":
            found = {a * parts[1] for a in x}
        case "inverse_ratio":
            found = {1 - a for a in x}
        case _:
            found = {0.0}
    distinct = {round(a, 12): a for a in found}.values()
    return set(sorted(distinct, key=abs)[:_MOST_EXPONENTS])


def _suggested(tree: Tree, domain: tuple[float, float], switches: tuple[float, ...]) -> list[Form]:
    """The forms that the formula's own lines, powers and summands suggest."""
    forms: list[Form] = []
    lines = {"t": None, 1.0: None, _line(0.5, 0.5): None}
    for part in dict.fromkeys(subtrees(tree)):
        if part[0] == "unlisted":
            continue
        if (found := _coefficients(part, 1)) is not None and abs(found.sum()) > 1e-9:
            slope, constant = found / found.sum()
            # A line that is negative somewhere in the domain would cut that part off.
            if min(constant + slope * min(end, 1e12) for end in domain) > -1e-9 * abs(slope):
                lines[_line(round(constant, 14), round(slope, 14))] = None
        elif (found := _coefficients(part, 2)) is not None:
            root = np.roots(found)[0]
            forms += [_Hyperbola(float(root.real), abs(float(root.imag)))] * bool(root.imag)
    forms += [Known(("rel_entr", *pair)) for pair in itertools.permutations(lines, 2)]
    forms += [_square_over(line) for line in lines]
    forms += [Known(("abs", _line(-corner, 1))) for corner in switches]
    forms += [
        Known(scale(float(np.sign(a * (a - 1))), ("power", "t", a)))
        for a in sorted(_exponents(tree) | {0.5})
        if abs(a * (a - 1)) > 1e-9
    ]
    parts = [scale(float(np.sign(factor)), part) for factor, part in summands(tree)]
    forms += [Known(part) for part in parts if isinstance(part, tuple) and follows_dcp(part)]
    # Many an f is g(t) + t·g(1/t), where g is one side of an absolute value. Matusita's is.
    sides = [_one_side(part, sign) for part in parts for sign in (1.0, -1.0)]
    sides = [side for side in sides if side not in parts and follows_dcp(side)]
    return forms + [Known(g) for side in sides for g in (side, ("inverse_ratio", side))]


def _one_side(tree: Tree, sign: float) -> Tree:
    """The tree with each |x| replaced by max(sign × x, 0)."""
    if not isinstance(tree, tuple) or tree[0] == "unlisted":
        return tree
    name, *parts = (_one_side(part, sign) for part in tree)
    return ("maximum", scale(sign, parts[0]), 0.0) if name == "abs" else (name, *parts)


def _general(
    domain: tuple[float, float], switches: tuple[float, ...], largest: float
) -> Iterator[list[Form]]:
    """Ever richer sets of forms. Coarse ones come first, as they give shorter sums."""
    top = np.log2(largest)
    for step, angles in ((2.0, (2,)), (1.0, (2, 3)), (0.5, (2, 3, 5)), (0.25, (2, 3, 5, 8))):
        shifts = 2.0 ** np.arange(-_OCTAVES, top + 6, max(step, 0.5))
        forms: list[Form] = [_square_over(_line(s / (1 + s), 1 / (1 + s))) for s in shifts]
        for end in set(domain) - {0.0, np.inf}:  # Poles just outside the domain.
            poles = end + (end - 1) * shifts
            forms += [_square_over(_line(pole / (pole - 1), 1 / (1 - pole))) for pole in poles]
        radii = (2.0 ** np.arange(-_OCTAVES / 2, top + 2, step)).tolist()
        for radius, angle in itertools.product(radii, angles):
            forms.append(_Hyperbola(radius * np.cos(np.pi / angle), radius * np.sin(np.pi / angle)))
        reaches = (2.0 ** np.arange(-_OCTAVES / 2, _OCTAVES, max(step, 0.5))).tolist()
        forms += [
            _Ramp(*x) for x in itertools.product({1.0, *switches}, (1, -1), (2, 3, 4), reaches)
        ]
        yield forms
    # Ramps from every place can follow any f″, though they close in on it more slowly.
    corners = (2.0 ** np.arange(-8, top, 0.125)).tolist()
    yield forms + [_Ramp(*x) for x in itertools.product(corners, (1, -1), (2, 3), (0.5, 8.0))]


class _Fit:
    """Weighted least squares on a grid of ratios. A line costs nothing, so it is projected out."""

    def __init__(
        self,
        f: Callable[[Array], Array],
        domain: tuple[float, float],
        switches: tuple[float, ...],
        largest: float,
    ) -> None:
        low, high = max(domain[0] * (1 + _NEAREST), _NEAREST), domain[1] * (1 - _NEAREST)
        near = np.geomspace(1e-6, 0.5, 40)
        parts = [np.geomspace(_NEAREST, largest, 300), np.geomspace(1 / 300, largest, 300)]
        parts += [np.outer([1.0, *switches, *domain], 1 + np.concatenate([-near, [0], near]))]
        t = np.unique(np.concatenate(parts, axis=None).clip(low, min(high, largest)))
        y = f(t)
        self.t, self.y = t, y = t[np.isfinite(y)], y[np.isfinite(y)]
        # The size of f is how far it is above its tangent at 1, at moderate ratios.
        slopes = np.gradient(y, t)
        slopes -= (tilt := np.interp(1.0, t, slopes))
        height = np.abs(y - tilt * (t - 1))
        relative = height / (1 + t)
        bent = relative[relative > 1e-9 * abs(tilt)]
        self.size = size = max(
            height[(t > 0.3) & (t < 3)].max(), np.median(bent) / 100 if len(bent) else 1.0
        )
        # A small budget has a high price, and keeps the ratios near 1, so errors count more there.
        scale_of_error = size * (1 + t) + height + np.abs(slopes) / _STEEP
        self.weights = 1 / (scale_of_error * np.minimum(np.abs(t - 1) + 0.1, 1.0))
        self._lines = np.linalg.qr(np.column_stack([self.weights, self.weights * t]))[0]
        self.target = self._projected(y[:, None])[:, 0]

    def _projected(self, columns: Array) -> Array:
        columns = columns * self.weights[:, None]
        return columns - self._lines @ (self._lines.T @ columns)

    def best(self, forms: list[Form], enough: float) -> tuple[float, dict[Form, float]]:
        """The largest error, and the weights. Forms are dropped while the error stays `enough`."""
        columns = np.column_stack([form.values(self.t) for form in forms])
        sizes = np.linalg.norm(columns * self.weights[:, None], axis=0)
        columns = self._projected(np.nan_to_num(columns / sizes, posinf=0.0, neginf=0.0))
        lengths = np.linalg.norm(columns, axis=0)
        kept = np.flatnonzero(np.isfinite(sizes) & (lengths > 1e-9))  # The others are lines here.
        # One more row counts the solver's error, so that sums which cancel are avoided.
        noise = np.zeros(len(forms)) if enough == _EXACT else _SOLVER_NOISE / self.size / sizes
        columns = np.vstack([columns, noise * np.sqrt(len(self.t))])
        columns[:, kept] /= lengths[kept]
        target = np.append(self.target, 0.0)
        matrix, right = columns, target

        def solved(chosen: Array) -> tuple[float, Array, Array]:
            x = nnls(matrix[:, chosen], right, maxiter=100 * len(chosen))[0]
            return np.abs(columns[:-1, chosen] @ x - self.target).max(), chosen[x > 0], x[x > 0]

        error, kept, x = solved(kept)
        basis = np.linalg.qr(columns[:, kept])[0]  # The later fits need only this many rows.
        matrix, right, enough = basis.T @ columns, basis.T @ target, max(enough, 1.2 * error)
        for j in kept[np.argsort(x)]:
            if j in kept and len(kept) > 1 and (fewer := solved(kept[kept != j]))[0] <= enough:
                error, kept, x = fewer
        weights = (x / lengths[kept] / sizes[kept]).tolist()
        return error, dict(zip((forms[j] for j in kept), weights, strict=True))

    def line_left_by(self, mixture: dict[Form, float]) -> Tree:
        """What f has beyond the mixture. With it the sum is exactly 0 at 1."""
        rest = self.y - sum(weight * form.values(self.t) for form, weight in mixture.items())
        at_one = -sum(weight * form.values(np.ones(1))[0] for form, weight in mixture.items())
        direction = self.weights * (self.t - 1)
        slope = direction @ (self.weights * (rest - at_one)) / (direction @ direction)
        return _line(at_one - slope, slope)


def as_mixture(
    tree: Tree, domain: tuple[float, float], switches: tuple[float, ...], largest: float
) -> dict[Form, float]:
    """Forms and weights whose sum is f on its domain, for the ratios up to `largest`."""
    with np.errstate(all="ignore"):
        fit = _Fit(lambda t: value(tree, t) - value_at(tree, 1.0), domain, switches, largest)
        suggested = list(dict.fromkeys(_suggested(tree, domain, switches)))
        error, mixture = fit.best(suggested, _EXACT)
        for forms in _general(domain, switches, largest):
            if error <= _ACCURACY:
                break
            found = fit.best(list(dict.fromkeys(suggested + forms)), _ACCURACY)
            # Where `_ACCURACY` is out of reach, a longer sum must be worth its length.
            error, mixture = found if found[0] < max(error / 2, _ACCURACY) else (error, mixture)
        return mixture | {Known(fit.line_left_by(mixture)): 1.0}
