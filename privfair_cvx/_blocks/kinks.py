"""Multipliers for the kinks of f, without which Algorithm 1 need not settle.

Under `tv` a cost holds |p(u|y) − p(u)|, which is not smooth and ties two blocks together. Where it
is zero, neither block gains by moving alone, though both would gain by moving together. So each
kink gets a multiplier λ of its own, and the blocks see |z| as its augmented Lagrangian

    the largest σ·z − (γ/2)(σ − λ)² over −1 ≤ σ ≤ 1,

which is a Huber function of z + γλ. After a sweep, λ becomes the best σ. It stands still only at a
subgradient of |z|, so the answer is that of f itself, and not of a smoothed f.

References:
    Bertsekas, "Constrained Optimization and Lagrange Multiplier Methods", 1982.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.divergences.fdivergence import split_at_kinks
from privfair_cvx._model.terms.f_information import Information

WIDTH = 0.15  # γ. It sets only the speed. On random sources 0.15 did better than 0.02 or 0.5.


class Kinks:
    """A cost whose f is a smooth part plus Σ height × |t − corner|. Arrays are [corner, k, u].

    Attributes:
        smooth_part: The cost under that part, or None if it is a line and so counts nothing.
    """

    def __init__(self, term: Information, n_codes: int) -> None:
        rest, corners, heights = split_at_kinks(term.f)
        self.outcomes, self.corners = term.outcomes, corners[:, None, None]
        self.smooth_part = None if rest is None else Information(term.outcomes, rest)
        self.weights = heights[:, None] * term.outcomes.prior
        self.multipliers = np.zeros((len(corners), term.width, n_codes))

    def distances(self, channel: Array, p_u: Array | None = None) -> Array:
        """z = p(u|k) − corner × p(u), which is linear. `p_u` is the split copy, if it is used."""
        rates = self.outcomes.rates(channel)
        return rates - self.corners * (self.outcomes.mean(rates) if p_u is None else p_u)

    def update(self, channel: Array, p_u: Array | None) -> float:
        """Move the multipliers. Return the residual: how far the z are from their kinks."""
        before = self.multipliers
        self.multipliers = np.clip(before + self.distances(channel, p_u) / WIDTH, -1.0, 1.0)
        moves = np.abs(self.multipliers - before).sum(axis=(0, 2))
        return WIDTH * float(self.outcomes.prior @ moves)


@dataclass
class Rounded:
    """The kinks as one block sees them: Σ weights[i] × huber(slopes[i] × x[u] + shifts[i, u])."""

    weights: Array
    slopes: Array
    shifts: Any

    @classmethod
    def of(cls, weights: Array, slopes: Array, n_codes: int) -> Rounded:
        shifts = cp.Parameter((weights.size, n_codes), name="kink_shifts")
        return cls(weights.ravel(), slopes.ravel(), shifts)

    def load(self, distances_at_zero: Array, multipliers: Array) -> None:
        self.shifts.value = (distances_at_zero + WIDTH * multipliers).reshape(self.shifts.shape)

    def expression(self, x: Any) -> Any:
        z = self.slopes[:, None] @ cp.reshape(x, (1, x.size), order="C") + self.shifts
        return cp.sum(self.weights @ cp.huber(z, WIDTH)) / (2 * WIDTH)

    def values(self, x: Array) -> Array:
        """The same for each row of values for the codes, code by code."""
        z = self.slopes[:, None] * x[:, None, :] + self.shifts.value
        inner = np.clip(z, -WIDTH, WIDTH)
        return self.weights @ (inner * (2 * z - inner)) / (2 * WIDTH)
