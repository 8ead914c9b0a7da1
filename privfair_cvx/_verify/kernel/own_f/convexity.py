"""The proof that a saved formula is convex, or within a tiny allowance of a convex function.

The ratios from 0 to a `reach` are cut into pieces. On each, interval arithmetic bounds f″ from
below, and so bounds the most by which the slope can fall there: its *drop*. Cancelling each drop
leaves a convex g with 0 ≤ g − f ≤ |t − 1| × Σ drop × min(t, 1), taken over the pieces.

Where kinks of both signs meet, f″ has no bound. Such a *gap* is narrowed to a few doubles. Its drop
is read from the slopes on its two sides. What f does inside it is its *wobble*, which adds a
constant to the allowance.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from privfair_cvx._verify.kernel.checks import Array, Rejected, TooLarge, Unverifiable
from privfair_cvx._verify.kernel.intervals import ULP, Interval, exact
from privfair_cvx._verify.kernel.own_f.asymptotics import NearZero
from privfair_cvx._verify.kernel.own_f.formulas import Expansion, Tree, count_nodes, span

# The piece that touches zero ends at 2^-n, for the first of these n at which f is convex on it, or
# constant but for rounding.
_FIRST_OCTAVES = (24, 52, 128)
_ORDER = 8  # Of the Taylor form that bounds f″ where the parts of a formula cancel.
_SPLIT = 8  # A piece that is not settled is cut into this many.
_NARROWEST = 8 * ULP  # A piece is not cut once its relative width is under this.
_GAP_ROOM = 16 * ULP  # A gap is widened by this share, to be clear of its kinks.
_MOST_WORK = 2_000_000  # Pieces in all, times the size of the formula.
_MOST_ALLOWED = 1e-9  # An f that may be further from convex, for its size, is not taken as convex.
SURELY = 1 + 1e-9  # A sum of a million positive doubles is rounded by less than this factor.

_INSIDE, _EDGE, _OUTSIDE = range(3)  # Where a piece is, with respect to the domain of f.


@dataclass(frozen=True)
class Convexity:
    """There is a convex g with −`constant` ≤ g − f ≤ `constant` + `slope` × |t − 1| up to `reach`.

    Attributes:
        places, drops: The ends [2, piece] of each piece with a drop, and its part of `slope`.
        gaps, wobbles: The ends [2, gap] of each gap, and its part of `constant`.
    """

    reach: float
    places: Array
    drops: Array
    gaps: Array
    wobbles: Array

    @classmethod
    def exactly(cls) -> Convexity:
        return cls(np.inf, np.empty((2, 0)), np.empty(0), np.empty((2, 0)), np.empty(0))

    @property
    def slope(self) -> float:
        return float(self.drops.sum()) * SURELY

    @property
    def constant(self) -> float:
        return float(self.wobbles.sum()) * SURELY

    @property
    def allowance(self) -> float:
        """The most by which an information under f and under g can differ. The ratios average 1,
        so |t − 1| averages at most 2."""
        return 2 * self.slope + 2 * self.constant


def widened(left: Array, right: Array) -> Interval:
    """Pieces that overlap, so that every point is on the inside of one."""
    return Interval(left * (1 - ULP), right * (1 + ULP))


def _place(margin: Interval) -> Array:
    return np.where(margin.low >= 0, _INSIDE, np.where(margin.high < 0, _OUTSIDE, _EDGE))


def _fall(least_bend: Array, step: Array, piece: Interval) -> Array:
    """How far the slope can fall across a piece, from the series' second coefficient."""
    bend = np.maximum(-np.nan_to_num(least_bend, nan=-np.inf, neginf=-np.inf), 0.0)
    return (2 * exact(bend) / step / step * (exact(piece.high) - piece.low)).high


def _judged(tree: Tree, left: Array, right: Array) -> tuple[Array, Array, Array]:
    """For each piece: its place, its drop, and whether cutting it would not help."""
    piece = widened(left, right)
    middle = piece.middle
    step = np.maximum(piece.high - middle, middle - piece.low) * (1 + ULP)
    found = Expansion(tree, piece, 2, step)
    place, least = _place(found.margin), found[2].low.copy()
    is_settled = (place == _OUTSIDE) | ((place == _INSIDE) & (least >= 0))
    if len(hard := np.flatnonzero((place == _INSIDE) & ~is_settled)):
        # Taylor's theorem for f″, with the last term taken over the whole piece.
        centre, n = middle[hard], len(hard)
        both = Interval(np.append(centre, piece.low[hard]), np.append(centre, piece.high[hard]))
        series = Expansion(tree, both, _ORDER, np.tile(step[hard], 2))
        terms = [series[j][:n] for j in range(3, _ORDER)] + [series[_ORDER][n:]]
        at_centre = bound = series[2][:n]
        for j, term in enumerate(terms, 3):
            bound = bound - math.comb(j, 2) * abs(term)
        least[hard] = np.fmax(least[hard], bound.low)
        # No narrower piece would do much better than the value at the centre, rounding included.
        rounding = at_centre.high - at_centre.low
        best = (2 * np.minimum(at_centre.low, 0.0) - rounding) * (at_centre.low <= 3 * rounding)
        is_settled[hard] = (np.isfinite(best) & (least[hard] >= best)) | (least[hard] >= 0)
    slopes = found[1] / step
    drop = np.fmin(_fall(least, step, piece), (exact(slopes.high) - slopes.low).high)
    return place, np.where(place == _INSIDE, drop, 0.0), is_settled


def _pieces(tree: Tree, first: float, reach: float) -> Array:
    """The rows left, right, place, drop and is_settled of pieces that cover [first, reach]."""
    cuts = np.geomspace(first, reach, 2 * round(math.log2(reach / first)) + 1)
    left, right, done = cuts[:-1], cuts[1:], []
    allowed = _MOST_WORK // count_nodes(tree)
    while len(left):
        if (allowed := allowed - len(left)) < 0:
            where = np.median(left)
            raise TooLarge(f"proving f convex near t = {where:.6g} takes too many pieces")
        place, drop, is_settled = _judged(tree, left, right)
        is_last = is_settled | (right - left < _NARROWEST * right)
        done.append(np.array([left, right, place, drop, is_settled])[:, is_last])
        cuts = np.linspace(left[~is_last], right[~is_last], _SPLIT + 1)
        left, right = cuts[:-1].ravel(), cuts[1:].ravel()
    table = np.hstack(done)
    return table[:, np.argsort(table[0], kind="stable")]


def _is_convex_to_its_end(found: Expansion, outwards: int) -> bool:
    """Whether f is convex on the part of a piece where it is defined, and that part is an interval
    on the side of t = 1. It is so if each margin that may be negative only falls outwards."""
    falls = [span(x[0]).low >= 0 or (outwards * span(x[1])).high <= 0 for x in found.margins]
    return bool(np.all(found[2].low >= 0)) and all(falls)


def _require_one_interval(tree: Tree, table: Array, near_zero: Expansion) -> None:
    """From t = 1 outwards, f must be defined, then perhaps reach an edge, and then be undefined."""
    left, right, place = table[:3]
    for outwards, side in ((1, right > 1), (-1, left < 1)):
        order = np.flatnonzero(side)[::outwards]
        reached = np.flatnonzero(place[order] != _INSIDE)
        if not len(reached):
            continue
        run = order[reached[0] : max(np.flatnonzero(place[order] != _OUTSIDE)[-1], reached[0]) + 1]
        edge = widened(left[run].min(), right[run].max())
        is_hole = {_INSIDE, _OUTSIDE} <= set(place[run])
        if is_hole or (outwards < 0 and _OUTSIDE in place[order] and near_zero.margin.high >= 0):
            raise Rejected(f"f is not convex: its domain has a hole near t = {left[run[0]]:.6g}")
        if not _is_convex_to_its_end(Expansion(tree, edge, 2), outwards):
            raise Unverifiable(f"f cannot be proved convex at t = {edge.low:.6g}, where it may end")


def slopes_at(tree: Tree, t: Array) -> Interval:
    return Expansion(tree, widened(t, t), 1)[1]


def _across_gaps(tree: Tree, left: Array, right: Array) -> tuple[Array, Array, Array]:
    """The gaps that these pieces make up, with the drop and the wobble of each."""
    left, right = left * (1 - _GAP_ROOM), right * (1 + _GAP_ROOM)
    begins = np.flatnonzero(left > np.append(-np.inf, right[:-1]))
    left, right = left[begins], np.maximum.reduceat(right, begins)
    before, values = slopes_at(tree, left), Expansion(tree, Interval(left, right))[0]
    drops = (before - slopes_at(tree, right)).high.clip(0)
    wobbles = exact(values.high) - values.low + abs(before) * (exact(right) - left)
    return np.array([left, right]), drops, wobbles.high


def prove_convex(tree: Tree, reach: float) -> Convexity:
    """Raises unless f is within a tiny allowance of a convex function on [0, reach]."""
    values = abs(Expansion(tree, exact([0.5, 0.9, 1.1, 2.0]))[0]).high
    size = 1 + values[np.isfinite(values)].max(initial=0.0)
    for octaves in _FIRST_OCTAVES:
        first = 2.0**-octaves
        near_zero = Expansion(tree, NearZero.t((octaves - 1) * math.log(2)), 2)
        is_shown = near_zero.margin.high < 0 or _is_convex_to_its_end(near_zero, -1)
        variation = exact(near_zero[0].high) - near_zero[0].low
        if is_shown or variation.high < 4 * _GAP_ROOM * size:
            break
    left, right, place, drops, is_settled = table = _pieces(tree, first, reach)
    _require_one_interval(tree, table, near_zero)

    is_gap = (place == _INSIDE) & (is_settled == 0) & ~(drops <= _GAP_ROOM * size)
    places = np.array([left, right])[:, ~is_gap & (drops != 0)]
    drops, gaps, wobbles = drops[~is_gap & (drops != 0)], np.empty((2, 0)), np.empty(0)
    if is_gap.any():
        gaps, across, wobbles = _across_gaps(tree, left[is_gap], right[is_gap])
        places, drops = np.hstack([places, gaps]), np.append(drops, across)
    if not is_shown:  # Then the piece at zero is a gap too, across which g goes straight on.
        is_defined = near_zero.margin.low >= 0
        wobble = (variation + first * abs(slopes_at(tree, np.array([first])))).high
        gaps = np.hstack([gaps, [[0.0], [first]]])
        wobbles = np.append(wobbles, wobble if is_defined else np.inf)
    found = Convexity(reach, places, drops * np.minimum(places[1], 1.0), gaps, wobbles)
    if not found.allowance <= _MOST_ALLOWED * size:
        raise _refusal(tree, found)
    return found


def _refusal(tree: Tree, found: Convexity) -> Exception:
    """The file is wrong if the slope surely falls across the worst piece."""
    sizes = np.nan_to_num(np.append(found.drops, found.wobbles), nan=np.inf)
    left, right = np.hstack([found.places, found.gaps])[:, sizes.argmax()]
    slopes = slopes_at(tree, np.array([left, right]))
    if left > 0 and slopes.low[0] > slopes.high[1]:
        return Rejected(f"f is not convex: its slope falls near t = {left:.6g}")
    return Unverifiable(f"f cannot be proved convex near t = {left:.6g}")
