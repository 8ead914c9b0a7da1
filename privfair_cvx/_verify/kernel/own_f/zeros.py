"""What an information of zero says about the ratios, under a saved formula.

Such a limit has no finite price, so an allowance for convexity cannot simply be paid for. Instead
we show that f is above its tangent ℓ at 1 outside a band. The ratios average 1, so ℓ averages 0,
and an information of zero leaves no room for ratios outside that band.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from privfair_cvx._verify.kernel.checks import Array
from privfair_cvx._verify.kernel.intervals import ULP, Interval, exact
from privfair_cvx._verify.kernel.own_f.convexity import SURELY, Convexity, slopes_at, widened
from privfair_cvx._verify.kernel.own_f.formulas import Expansion, Tree

_BESIDE_ONE = (4 * ULP, 64 * ULP)  # Where the slopes on the two sides of a kink at 1 are compared.
_KINK = 1e-9  # A slope that is less certain than this is taken to be at a kink.
_HALF = 0.4  # A little under a half, for the rounding of the rungs.


class Zeros(NamedTuple):
    """Where an information is zero, the ratios lie from `low` to `high`, but for a `spill`.

    That is the mean distance by which they may lie outside, over all the outcomes and codes.
    """

    low: float
    high: float
    spill: float = 0.0


class _Rise(NamedTuple):
    """On one side of 1, f − ℓ ≥ `rate` × (the distance past `end`) − `loss`."""

    end: float
    rate: float
    loss: float


def zeros_of(tree: Tree, convexity: Convexity, low: float, high: float) -> Zeros:
    """`low` and `high` are a proof's hint of where f is affine."""
    at_one, chosen, corner = slopes_at(tree, np.ones(1)), None, 0.0
    for distance in _BESIDE_ONE:
        sides = slopes_at(tree, 1 + np.array([-distance, distance]))
        if low == high and sides.high[0] < sides.low[1] and at_one.high - at_one.low > _KINK:
            if not convexity.allowance:  # Then each code's ratios are all on one side of the kink.
                return Zeros(1 - distance, 1 + distance)
            # Any slope between the two serves. Very near 1, that line may be a little above f.
            chosen = float(sides.middle.mean())
            corner = 2 * distance * float(abs(sides - chosen).high.max())
            break
    starts = (low or 1.0, -1), (min(high, convexity.reach / 2), 1)  # No ratio gets further.
    below, above = (_rise(tree, convexity, chosen, *start) for start in starts)
    if below is None or above is None:
        if low < high or corner:
            return Zeros(0.0, np.inf)
        # The ratios lie as far above 1 as below, so one side may answer for the drops of both.
        below, above = (_rise(tree, convexity, chosen, *x, both_sides=True) for x in starts)
    rises = [rise for rise in (below, above) if rise is not None]
    least, most = max(below.end, 0.0) if below else 0.0, above.end if above else np.inf
    if not rises:
        return Zeros(least, most)
    loss = corner + max(rise.loss for rise in rises)
    if low == high and not loss and most < np.inf:
        between = Expansion(tree, widened(np.array([least]), np.array([most])), 2)
        if between[2].low[0] > 0:
            return Zeros(1.0, 1.0)
    return Zeros(least, most, loss / min(rise.rate for rise in rises))


def _rise(
    tree: Tree,
    convexity: Convexity,
    chosen: float | None,
    start: float,
    outwards: int,
    *,
    both_sides: bool = False,
) -> _Rise | None:
    """Show that f leaves its tangent just past `start`. None if it may dip under that tangent.

    At a kink, the tangent has the `chosen` slope.

    Each rung of a ladder is twice as far from the start as the one before. If the slope of the
    convex g has risen by r at one rung, then past the next g − ℓ is at least r/2 times the distance
    from the start. That must outweigh the drops so far.
    """
    limit = convexity.reach - start if outwards > 0 else start
    distances = 4 * ULP * start * 2.0 ** np.arange(1 + int(math.log2(limit / (4 * ULP * start))))
    rungs = start + outwards * distances[distances < limit]
    ends = np.sort([np.append(start, rungs[:-1]), rungs], axis=0)
    between = Expansion(tree, Interval(*ends), 2)
    by_bend = (2 * exact(between[2].low) * (exact(ends[1]) - ends[0])).low
    tangent = slopes_at(tree, np.ones(1)) if chosen is None else chosen
    by_slope = (outwards * (slopes_at(tree, rungs) - tangent)).low
    is_tangent = chosen is None  # A bend counts only from the true slope at 1.
    rises = np.fmax(by_bend, by_slope) if is_tangent else by_slope
    rises = np.where(between.margin.low >= 0, rises, 0.0)
    rises = np.where(Expansion(tree, exact(rungs)).margin.high < 0, np.inf, rises)
    rises = np.fmax.accumulate(np.append(0.0, rises))[1:]

    passed = np.append(outwards * (rungs - 1), [np.inf, np.inf])
    fallen, at_one = _fallen(convexity, outwards, passed)
    if both_sides:
        fallen = fallen + _fallen(convexity, -outwards, passed)[0][-1]
    rates = np.minimum.accumulate((_HALF * rises - fallen[2:])[::-1])[::-1]
    if not (rates[:-1] > 0).any():
        is_above = is_tangent and not fallen[-1] and not both_sides
        return _Rise(outwards * np.inf, np.inf, 2 * at_one) if is_above else None
    j = int(np.argmax(rates > 0))
    # A later rung widens the band, but has a higher rate and so spills less.
    losses = 2 * at_one + fallen[1:-1] * passed[1:-1] + fallen[-1] * abs(start - 1)
    j += int(np.argmin(distances[j + 1 : len(rungs)] + (losses / rates)[j:-1]))
    return _Rise(float(rungs[j + 1]), float(rates[j]), float(losses[j]) * SURELY)


def _fallen(convexity: Convexity, outwards: int, distances: Array) -> tuple[Array, float]:
    """The drops within each distance of 1 on one side, and the wobble of a gap at 1 itself."""
    # A gap elsewhere moves f by no more than a drop of its wobble over its distance from 1 would.
    away = np.maximum(convexity.gaps[0] - 1, 1 - convexity.gaps[1])
    places = np.hstack([convexity.places, convexity.gaps[:, away > 0]])
    drops = np.append(convexity.drops, convexity.wobbles[away > 0] / away[away > 0])
    near, far = (outwards * (places - 1))[::outwards]
    order = np.argsort(near[far > 0])
    totals = np.append(0.0, drops[far > 0][order].cumsum() * SURELY)
    counts = np.searchsorted(near[far > 0][order], distances, side="right")
    return totals[counts], float(convexity.wobbles[away <= 0].sum())
