"""Range reduction: shrink a cell's box to the codes that might still beat the target.

Let a cell's multipliers prove the bound v, and let q* be the posterior at which their Lagrangian is
largest. Where I(Y;U) has the price β > 0, every code q in the cell has a reduced cost of at most
v − β KL(q ‖ q*). So a code that beats the target τ is within ρ = (v − τ)/β of q*. By the
Donsker-Varadhan inequality, for any row a and any tilt t > 0,

    a·q ≤ (ρ + log Σ_y q*[y] exp(t a[y])) / t.

Each coordinate of a box is such a row, and so is its negative. With exp(t a) tabulated on a grid of
tilts, one matrix product shrinks every side of every box. The proof holds only the multipliers, and
the verifier finds the ranges again. Under `given`, a coordinate is a quotient, and its range
follows from those of two rows: its outcome's rate, and the rest of its context's.

Reference: Ryoo and Sahinidis, "A branch-and-reduce approach to global optimization", Journal of
Global Optimization 8 (1996), 107–138.
"""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian

# Each is divided by its row's range.
TILTS = np.array([0.12, 0.25, 0.5, 1, 2, 4, 7, 12, 20, 35, 60, 110, 200])
# The verifier's boxes must lie within ours, so ρ gets this much more than its own rounding needs.
_MARGIN = 1e-9
LEAST_LOGIT = -250.0  # A smaller probability times a tilt's weight would be a slow subnormal.
_LEAST_WIDTH = 1e-3  # A row that varies by less is tilted as if it varied by this.
_TINY = 1e-100  # Keeps a quotient of two rates finite.
_LEAST_PRICE = 1e-6  # Of the Lagrangian's scale. Under a smaller β, ρ is too large to be of use.


def can_reduce(lagrangian: Lagrangian) -> bool:
    """Whether I(Y;U) has a price."""
    absorbed = lagrangian.costs.absorbed
    return (
        absorbed is not None
        and absorbed.measure.f_information.f.name == "kl"
        and absorbed.price.amount > _LEAST_PRICE * lagrangian.scale
    )


class Ranges:
    """The ranges of one Lagrangian's coordinates.

    Attributes:
        work_per_cell: What a cell's ranges cost, in the units of `Effort`.
    """

    def __init__(self, lagrangian: Lagrangian) -> None:
        assert lagrangian.costs.absorbed is not None
        self.lagrangian, self.beta = lagrangian, lagrangian.costs.absorbed.price.amount
        boxed = lagrangian.boxed
        rows = boxed.given_k / lagrangian.p
        if boxed.conditioned:
            rows = np.vstack([rows, boxed.mean(rows) - boxed.share[:, None] * rows])
        rows = np.stack([-rows, rows])  # As [side, coordinate, y].
        self._top = rows.max(axis=2, keepdims=True)
        widths = np.maximum(np.ptp(rows, axis=2, keepdims=True), _LEAST_WIDTH)
        self._tilts = TILTS[:, None, None, None] / widths
        self._weights = np.exp(self._tilts * (rows - self._top)).reshape(-1, len(lagrangian.p))
        self.work_per_cell = len(self._weights) * (len(lagrangian.p) / 2_000 + 1 / 40)

    def posteriors(self, net: Array) -> Array:
        """q*, from the scores [y, cell] that are left for the cost on the data to absorb."""
        logits = np.maximum((net - net.max(axis=0)) / self.beta, LEAST_LOGIT)
        q = self.lagrangian.p[:, None] * np.exp(logits)
        return q / q.sum(axis=0)

    def radii(self, excess: Array) -> Array:
        """ρ, from how far the bounds are above the target."""
        return excess / self.beta * (1 + _MARGIN) + _MARGIN

    def narrowed(self, box: Array, q: Array, radius: Array) -> Array:
        """What is left of each box, as [2, coordinate, cell], within its ball."""
        moments = np.log(self._weights @ q).reshape(*self._tilts.shape[:3], -1)
        moments += radius
        moments /= self._tilts
        minus_low, high = self._top + moments.min(axis=0)
        low, boxed = -minus_low, self.lagrangian.boxed
        if boxed.conditioned:
            own_low, rest_low = np.split(np.maximum(low, 0.0), 2)
            own_high, rest_high = np.split(np.maximum(high, _TINY), 2)
            low = (1 - _MARGIN) * own_low / (boxed.share[:, None] * own_low + rest_high)
            high = (1 + _MARGIN) * own_high / (boxed.share[:, None] * own_high + rest_low)
        low = np.minimum(np.maximum(box[0], low), box[1])
        return np.array(self.lagrangian.shrink(low, np.maximum(np.minimum(box[1], high), low)))
