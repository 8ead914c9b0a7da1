"""What a formula looks like on a fine grid: whether it is convex, and where it has corners.

The grid is refined around every zero of a part of the formula, which is where a kink, a pole or a
narrow dent can hide. That finds a point to show a user. The proof of convexity is the verifier's.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.jets import is_even, jet, value, value_at
from privfair_cvx._model.expressions.trees import Tree, formula_text, is_listed

_OCTAVES, _PER_OCTAVE = 40, 16  # The first grid spans the ratios from about 1e-12 to 1e12.
_ZOOM, _ROUNDS = 64, 9  # Each round cuts an interval into this many, which ends at rounding error.
_MOST_ZOOMED = 64  # Intervals in one round. Any more are rounding noise, far from t = 1.
# Rounding error is estimated by moving each part of the formula by this share, at random. It is
# some hundreds of times the real error, so that no convex f is refused for its rounding.
_JITTER, _TRIALS = 1e-13, 6
_OVERFLOWING = 1e150  # A part this large at one point of the grid may overflow at the next.
_AROUND_ONE = 1e-6  # f must be defined this far on each side of 1.
_AT_ONE = 1e-12  # f(1) may be this far from 0, by rounding.
_BESIDE = 1e-11  # The two sides of a switch are compared at this relative distance from it.


@dataclass(frozen=True)
class Survey:
    """What a solver needs to know of a convex f, beside its values.

    Attributes:
        domain: f is infinite outside these ends.
        switches: The ratios at which a maximum, or its like, changes from one formula to another.
        flat: The ratios between which f is affine around 1.
        is_smooth: Whether f has a finite f″ at every t > 0, and no straight stretch.
        is_polyhedral: Whether f is straight between its switches, and finite at every t.
    """

    domain: tuple[float, float]
    switches: tuple[float, ...]
    flat: tuple[float, float]
    is_smooth: bool
    is_polyhedral: bool


class _Sample:
    """f on a grid, and the signals whose zeros matter."""

    def __init__(self, tree: Tree, t: Array) -> None:
        self.t, self.is_outside = t, np.zeros(len(t), bool)
        self.switching: list[Array] = []
        self.others: list[Array] = []
        self._largest = np.zeros(len(t))
        self.f = value(tree, t, self._visit)
        # An infinite value is outside the domain, unless a part was on its way to overflowing.
        is_finite = np.isfinite(self.f)
        finite = np.flatnonzero(is_finite)
        if 0 < len(finite) < len(t):
            for last, beyond in ((finite[0], t < t[finite[0]]), (finite[-1], t > t[finite[-1]])):
                is_finite[beyond] = self._largest[last] > _OVERFLOWING
            self.is_outside |= ~is_finite
        self.others.append(np.where(self.is_outside, -1.0, 1.0))

    def _visit(self, tree: Tree, arguments: list[Any], found: Any) -> Any:
        self._largest = np.fmax(self._largest, np.abs(found))
        match tree[0], *arguments:
            case "abs", x:
                self.switching.append(x)
            case "huber", x, threshold:
                self.switching.append(np.abs(x) - threshold)
            case "maximum" | "minimum", *parts:
                self.switching += [np.where(part == found, 1.0, -1.0) for part in parts]
            case ("unlisted",):  # Its values are all that we know of it.
                self.switching.append(np.where(found == value_at(tree, 1.0), 1.0, -1.0))
            case "add", *_:
                self.others.append(found)
            case ("log" | "entr", x) | ("quad_over_lin", _, x):
                self._needs_sign(x)
            case "rel_entr", x, y:
                self._needs_sign(np.minimum(x, y))
            case "power", x, exponent if not is_even(exponent):
                self._needs_sign(x)
        return found

    def _needs_sign(self, x: Array) -> None:
        self.is_outside |= x < 0
        self.others.append(x)

    def _stacked(self, signals: list[Array]) -> Array:
        return np.reshape([x for x in signals if np.ndim(x)], (-1, len(self.t)))

    def crossings(self, signals: list[Array]) -> Array:
        """For each interval, whether a signal passes zero in it."""
        x = self._stacked(signals)
        passes = (x[:, 1:] > 0) & (x[:, :-1] <= 0) | (x[:, 1:] <= 0) & (x[:, :-1] > 0)
        return np.asarray(passes.any(axis=0))

    def to_refine(self) -> Array:
        """The intervals in which a signal passes zero, or beside which one dips towards it."""
        size = np.abs(self._stacked(self.others))
        before, at, after = size[:, :-2], size[:, 1:-1], size[:, 2:]
        dips = ((at < before) & (at <= after) & (1.1 * at < np.maximum(before, after))).any(axis=0)
        chosen = self.crossings(self.switching + self.others)
        chosen |= np.append(dips, False) | np.append(False, dips)
        found = np.flatnonzero(chosen)
        return found[np.argsort(np.abs(np.log(self.t[found])))[:_MOST_ZOOMED]]


def survey(tree: Tree) -> Survey:
    """Raises `InputError` unless f is convex, is 0 at 1, and is defined around 1."""
    with np.errstate(all="ignore"):
        sample = _refined(tree)
        domain = _domain(tree, sample)
        known = ~sample.is_outside & np.isfinite(sample.f)
        t, f = sample.t[known], sample.f[known]
        noise = _noise(tree, t, f)
        _require_convex(tree, t, f, noise)
        if not abs(at_one := value_at(tree, 1.0)) <= _AT_ONE:
            raise InputError(
                f"f(1) must be 0, so that a constant channel leaks nothing, but "
                f"{formula_text(tree)} gives {at_one:.6g}. Subtract that."
            )
        crossed = np.flatnonzero(sample.crossings(sample.switching) & known[1:] & known[:-1])
        switches = _distinct(sample.t[crossed], sample.t[crossed + 1])
        ends = [domain[0], *switches, domain[1]]
        straight = [_is_straight(t, f, noise, *pair) for pair in itertools.pairwise(ends)]
        is_whole = domain == (0.0, np.inf)
        is_smooth = is_whole and is_listed(tree) and not any(straight)
        is_smooth = is_smooth and _joins(tree, [1.0, *switches])
        flat = _flat(t, f, noise, ends)
    return Survey(domain, switches, flat, is_smooth, is_whole and all(straight))


def _refined(tree: Tree) -> _Sample:
    count = _OCTAVES * _PER_OCTAVE
    sample = _Sample(tree, 2.0 ** (np.arange(-count, count + 1) / _PER_OCTAVE))
    for _ in range(_ROUNDS):
        t, chosen = sample.t, sample.to_refine()
        finer = np.union1d(t, np.linspace(t[chosen], t[chosen + 1], _ZOOM, endpoint=False))
        if len(finer) == len(t):
            break
        sample = _Sample(tree, finer)
    return sample


def _distinct(below: Array, above: Array) -> tuple[float, ...]:
    """One number for each cluster of brackets, and a short one if that is within rounding."""
    found: list[float] = []
    for low, high in zip(below.tolist(), above.tolist(), strict=True):
        short = float(f"{high:.12g}")
        if not found or low > found[-1] * (1 + 10 * _BESIDE):
            found.append(short if abs(short / high - 1) < 1e-15 else high)
    return tuple(found)


def _domain(tree: Tree, sample: _Sample) -> tuple[float, float]:
    """The ends of the domain, from outside."""
    t, outside = sample.t, sample.t[sample.is_outside]
    low, high = outside[outside <= 1].max(initial=0.0), outside[outside >= 1].min(initial=np.inf)
    if not (low < 1 - _AROUND_ONE and high > 1 + _AROUND_ONE and np.isfinite(value_at(tree, 1.0))):
        raise InputError(
            f"f must be defined at t = 1 and on both sides of t = 1, but {formula_text(tree)} is "
            "not. It may not divide by zero there, or take a logarithm or root of a negative."
        )
    beyond = t[~sample.is_outside & np.isfinite(sample.f) & ((t < low) | (t > high))]
    # Rounding can blur the very end of the domain, but no further than this.
    beyond = beyond[(beyond < low * (1 - _BESIDE)) | (beyond > high * (1 + _BESIDE))]
    if len(beyond):
        again = beyond[len(beyond) // 2]
        hole = outside[(outside < again) == (again > 1)]
        hole = hole[(hole > 1) == (again > 1)]
        raise InputError(
            f"f(t) = {formula_text(tree)} is not convex: it is not defined at t = "
            f"{hole[len(hole) // 2]:.6g}, between 1 and {again:.6g}, where it is."
        )
    return float(low), float(high)


def _noise(tree: Tree, t: Array, f: Array) -> Array:
    """A generous estimate of the rounding error in each value."""
    rng = np.random.default_rng(0)

    def jittered(part: Tree, arguments: list[Any], found: Any) -> Any:
        size = sum(map(abs, arguments)) if part[0] == "add" else abs(found)
        if part[0] == "unlisted":  # Parts of about this size may cancel inside it.
            size = size + 1 + t
        moved = found + _JITTER * size * rng.uniform(-1, 1, (_TRIALS, len(t)))
        return np.where(moved * found > 0, moved, found + np.sign(found) * _JITTER * size)

    return np.fmax.reduce(np.abs(value(tree, t, jittered) - f), initial=0.0) + 1e-300


def _require_convex(tree: Tree, t: Array, f: Array, noise: Array) -> None:
    """Look for a point that is above the chord between two others, at every spacing."""
    for step in 4 ** np.arange(6):
        a, b, c = slice(None, -2 * step), slice(step, -step), slice(2 * step, None)
        left, right = (t[c] - t[b]) / (t[c] - t[a]), (t[b] - t[a]) / (t[c] - t[a])
        chord = left * f[a] + right * f[c]
        excess = f[b] - chord - (left * noise[a] + noise[b] + right * noise[c])
        if (excess > 0).any():
            # The clearest dent at a moderate ratio makes the best example.
            k = np.argmax(np.where(excess > 0, excess / (excess + 1e-6), 0) / (t[b] + 1 / t[b]))
            is_concave = not (chord - f[b] > noise[a] + noise[b] + noise[c]).any()
            digits = int(np.clip(3 - np.log10(1 - t[a][k] / t[c][k]), 4, 17))
            low, middle, high = (f"{t[part][k]:.{digits}g}" for part in (a, b, c))
            raise InputError(
                f"f(t) = {formula_text(tree)} is not convex: it bends downwards at t = {middle}, "
                f"where it is {f[b][k] - chord[k]:.2g} above its chord from {low} to {high}."
                + (" It is concave. Negate it?" if is_concave else "")
            )


def _is_straight(t: Array, f: Array, noise: Array, low: float, high: float) -> bool:
    inside = (t >= low) & (t <= high)
    t, f, noise = t[inside], f[inside], noise[inside]
    if len(t) < 3:
        return True
    left, right = (t[-1] - t) / (t[-1] - t[0]), (t - t[0]) / (t[-1] - t[0])
    slack = noise + left * noise[0] + right * noise[-1]
    return bool((left * f[0] + right * f[-1] - f <= slack).all())


def _flat(t: Array, f: Array, noise: Array, ends: list[float]) -> tuple[float, float]:
    """A formula is analytic between its switches, so a straight stretch ends at one of them."""
    lows = [end for end in reversed(ends) if end < 1 - _BESIDE]
    highs = [end for end in ends if end > 1 + _BESIDE]
    if not _is_straight(t, f, noise, lows[0], highs[0]):
        return 1.0, 1.0
    low = min(end for end in lows if _is_straight(t, f, noise, end, highs[0]))
    return low, max(end for end in highs if _is_straight(t, f, noise, low, end))


def _joins(tree: Tree, points: list[float]) -> bool:
    """Whether the slope has no jump at these points, and the curvature no pole."""
    t = np.outer(1 + np.array([-_BESIDE, _BESIDE, -1e-3, 1e-3]), points)
    _, slope, bend = np.broadcast_arrays(*jet(tree, t))
    # Across a stretch 1e8 times as wide, a smooth f changes its slope by far more.
    is_continuous = np.abs(slope[1] - slope[0]) <= 1e-3 * (slope[3] - slope[2]) + _JITTER
    return bool((is_continuous & (bend[:2] <= 2 * bend[2:] + _JITTER)).all())
