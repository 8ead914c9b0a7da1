"""Lines below f, which bound its conjugate where no formula is known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from privfair_cvx._base.checks import Array

Function = Callable[[Array], Array]

_MAX_INTERVALS = 200_000
_OCTAVES = 40  # The first point is 2^-40, and f* is bounded by a constant under the slope there.
_HUGE = 1e100  # A larger value of f gets no point, since arithmetic on it could overflow.
# At the largest ratio the best slope is that of f there, which only a fine chord beyond it passes.
_BEYOND = 1.05
_MOST_CUTS = 24  # Of one interval in one round. At a kink, more would be wasted on straight parts.
# Near zero the lines may be coarser in proportion, once f is steeper than any multiplier is likely
# to be. A caller asks for less than the usual accuracy at a low price, where slopes are larger.
_STEEP, _USUAL_ACCURACY = 1e3, 2.5e-8
_HULL_PASSES = 20  # Each drops the lines that their two neighbours hide.
_MARGIN = 0.05  # Every line is lowered by this share of the accuracy.
_NARROWEST = 1e-10  # A narrower chord's slope would be rounding error.
_ROUNDING = 1e-15  # The assumed error of one value of f, relative to 1 + |f|.


@dataclass(frozen=True, eq=False)
class Tangents:
    """Lines `slope·t − offset` that lie below f on t ≥ 0, in order of slope.

    Each says f*(slope) ≤ offset. As f* is convex and increasing, interpolation bounds it between
    the slopes. Beyond them it is bounded by lines whose slopes are the ends of f's `domain`.
    `points` holds the two values of t that each line was drawn through, if it was fitted.
    """

    slopes: Array
    offsets: Array
    points: Array | None = None
    domain: tuple[float, float] = (0.0, np.inf)

    @property
    def slope_limit(self) -> float:
        """The largest x at which `conjugate` is a bound."""
        return float(self.slopes[-1]) if self.domain[1] == np.inf else np.inf

    def conjugate(self, x: Array) -> Array:
        """An upper bound on f*(x), for x up to `slope_limit`."""
        (low, high), inside = self.domain, np.interp(x, self.slopes, self.offsets)
        if low > 0:
            inside += low * np.minimum(x - self.slopes[0], 0.0)
        if high < np.inf:
            inside += high * np.maximum(x - self.slopes[-1], 0.0)
        return inside


def exact_lines(f: Function, slope: Function, kinks: tuple[float, ...]) -> Tangents:
    """The pieces of an f that is straight between its kinks."""
    left = np.array([0.0, *kinks])
    width = np.diff(left, append=left[-1] + 1)
    points = left[:, None] + width[:, None] * np.array([0.125, 0.875])
    slopes, first = np.unique(slope(points[:, 0]), return_index=True)
    return Tangents(slopes, slopes * points[first, 0] - f(points[first, 0]), points[first])


def fit_tangents(
    f: Function, largest: float, accuracy: float, domain: tuple[float, float] = (0.0, np.inf)
) -> Tangents:
    """Lines within about `accuracy`·max(1, t, |f|) of f for t up to `largest`.

    They need no derivative. A chord lies below a convex function outside its interval, and
    inside it lies above by at most twice its height over the midpoint.
    """
    reach = _BEYOND * largest
    grid = 2.0 ** np.arange(-_OCTAVES, np.ceil(np.log2(reach)) + 2)
    near = 2.0 ** -np.arange(1, 31)  # At an end of its domain f may be infinite, or very steep.
    for end in domain:
        if 0 < end < np.inf:
            grid = np.union1d(grid, end + (1 - end) * near)
    grid = grid[np.abs(f(grid)) < _HUGE]
    steep = _STEEP * max(accuracy / _USUAL_ACCURACY, 1.0)
    while True:
        left, right = grid[:-1], grid[1:]
        middle = (left + right) / 2
        values, centre = f(grid), f(middle)
        secant_gap = np.maximum((values[:-1] + values[1:]) / 2 - centre, 0.0)
        allowed = accuracy * np.maximum(np.maximum(1.0, middle), np.abs(centre))
        allowed *= np.maximum(np.abs(np.diff(values)) / (right - left) / steep, 1.0) ** (right < 1)
        # The last chord stays wide. Its slope is the limit of `conjugate`, and a verifier could
        # not confirm that limit from a narrow chord, whose slope is blurred by rounding.
        coarse = (secant_gap > allowed) & (right - left > _NARROWEST * right) & (left < reach)
        room = _MAX_INTERVALS - len(left)
        if not coarse.any() or room < coarse.sum():
            break
        # The secant gap of a smooth f falls with the square of the width.
        cuts = np.where(coarse, np.minimum(1.1 * np.sqrt(secant_gap / allowed), _MOST_CUTS), 0.0)
        counts = 1 + (cuts * min(room / cuts.sum(), 1.0)).clip(min=coarse).astype(int)
        steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        finer = np.repeat(left, counts) + steps * np.repeat((right - left) / counts, counts)
        grid = np.append(finer, grid[-1])
    noise = _ROUNDING * (2 + np.abs(values[:-1]) + np.abs(values[1:]))
    tilt = noise / (right - left)
    slopes = np.diff(values) / (right - left) - tilt
    # The margin is for the verifier, whose intervals are wide where a formula's parts cancel.
    offsets = (
        slopes * left - values[:-1] + 2 * (secant_gap + noise + tilt * right) + _MARGIN * allowed
    )
    kept = _lower_hull(slopes, offsets)
    return Tangents(slopes[kept], offsets[kept], np.column_stack([left, right])[kept], domain)


def _lower_hull(slopes: Array, offsets: Array) -> Array:
    """The lines that are highest somewhere on t ≥ 0, and perhaps a few more, in order of slope."""
    kept = np.lexsort((offsets, slopes))
    kept = kept[np.append(True, np.diff(slopes[kept]) > 0)]
    # A line is hidden by a steeper one that starts no lower.
    lowest = np.minimum.accumulate(offsets[kept][::-1])[::-1]
    kept = kept[offsets[kept] < np.append(lowest[1:], np.inf)]
    for _ in range(_HULL_PASSES):
        dx, dy = np.diff(slopes[kept]), np.diff(offsets[kept])
        is_hidden = dy[:-1] * dx[1:] >= dy[1:] * dx[:-1]
        if not is_hidden.any():
            break
        kept = kept[np.concatenate([[True], ~is_hidden, [True]])]
    return kept
