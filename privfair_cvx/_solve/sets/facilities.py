"""The linear program of facility location, by a primal-dual interior-point method.

    maximise    Σ earnings[y, d] W[y, d] − Σ charges[d] x[d]
    subject to  Σ_d W[y, d] = 1,   0 ≤ W[y, d] ≤ x[d],   Σ_d x[d] ≤ n.

Symbols are the customers, and decoders the facilities. The program is highly degenerate. A vertex
of its dual is a poor guide to pricing, whereas the central path ends in the middle of the optimal
multipliers.

Let z and σ be the multipliers of W ≥ 0 and W ≤ x, with a = z / W, b = σ / (x − W), θ = b / (a + b)
and h = Σ_y a θ. Let Θ be θ above a row of ones. Eliminating ΔW and Δx from Newton's system leaves

    ( diag(Σ_d 1 / (a + b),  (n − Σ x) / μ)  +  Θ diag(1 / h) Θᵀ ) (Δλ, Δμ) = the residuals,

whose size does not grow with the number of decoders.

Reference: Wright, Primal-Dual Interior-Point Methods (1997), chapter 10.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from privfair_cvx._base.checks import Array
from privfair_cvx._solve.column_generation.effort import Effort

_MOST_STEPS = 80  # A solve takes about 25.
_TO_BOUNDARY = 0.99  # The share of the way to zero that a slack or a multiplier may go in a step.
_LEAST_CENTRING = 0.02  # Cutting the gap faster would leave the central path.
_REGULARISATION = 1e-13  # Near a degenerate optimum the system is singular but for this share.


class Location(NamedTuple):
    """W, the multipliers of its row sums, and the price μ of the limit on facilities."""

    channel: Array
    multipliers: Array
    price: float


def locate(
    earnings: Array, charges: Array, n: float, p: Array, gap: float, effort: Effort
) -> Location:
    """Solve to this duality gap, for n > 1. Row y counts in the barrier with the weight p[y]."""
    n_symbols, width = earnings.shape
    entries = n_symbols * width

    def parts(vector: Array) -> tuple[Array, Array, float]:
        """The slacks are W, x − W and n − Σ x, in one vector. So are their multipliers."""
        return (*vector[:-1].reshape(2, n_symbols, width), vector[-1])

    weights = np.append(np.tile(np.repeat(p / (2 * width), width), 2), 1 / n_symbols)
    slack = np.repeat([1 / width, (n - 1) / (2 * width), (n - 1) / 2], [entries, entries, 1])
    # The start is feasible in the primal and in the dual, and so is every step.
    price = (np.ptp(earnings, axis=1).sum() + charges.max()) or 1.0
    sigma = np.outer(p, charges + price)
    multipliers = earnings.max(axis=1) + p * price
    z = multipliers[:, None] + sigma - earnings
    dual = np.concatenate([z.ravel(), sigma.ravel(), [price]])
    for _ in range(_MOST_STEPS):
        (a, b, c), channel = parts(dual / slack), parts(slack)[0]
        inverse = 1 / (a + b)
        theta = b * inverse
        h, rows = (a * theta).sum(axis=0), np.vstack([theta, np.ones(width)])
        system = (rows / h) @ rows.T + np.diag(np.append(inverse.sum(axis=1), 1 / c))
        system[np.diag_indices_from(system)] *= 1 + _REGULARISATION
        factors = lu_factor(system, check_finite=False)

        # The predictor aims at a gap of zero, and tells the corrector how far to aim.
        aimed, present = np.zeros_like(dual), slack @ dual
        for is_predictor in (True, False):
            z, sigma, mu = parts(aimed - dual)
            gradient = z - sigma
            pull = (sigma + theta * gradient).sum(axis=0)
            missing = (gradient * inverse + channel).sum(axis=1) - 1
            right = rows @ (pull / h) + np.append(missing, mu / c)
            change = lu_solve(factors, right, check_finite=False)
            in_x = (pull - change @ rows) / h
            # Each of these is written so that no large numbers cancel.
            moved_in = (gradient - change[:-1, None]) * inverse
            in_w, in_room = theta * in_x + moved_in, a * inverse * in_x - moved_in
            step = np.concatenate([in_w.ravel(), in_room.ravel(), [(mu - change[-1]) / c]]) / slack
            dual_step = aimed / dual - 1 - step  # Both steps are relative.
            length, dual_length = (
                _TO_BOUNDARY / max(-each.min(), _TO_BOUNDARY) for each in (step, dual_step)
            )
            moved = slack * (1 + length * step), dual * (1 + dual_length * dual_step)
            if is_predictor:
                centring = max((moved[0] @ moved[1] / present) ** 2, _LEAST_CENTRING)
                second_order = length * dual_length * step * dual_step
                aimed = centring * present * weights / slack - dual * second_order
        slack, dual = moved
        multipliers += dual_length * change[:-1]
        if slack @ dual <= gap or effort.expired:
            break
    return Location(parts(slack)[0], multipliers, float(dual[-1]))
