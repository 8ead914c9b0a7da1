"""The relaxations of cells, and the bounds that their multipliers prove.

In a cell the rewards and γ m log m lie under their secants, which leaves

    maximise  Σ_y p(y) scores[y] w[y] − costs(w)   subject to   0 ≤ w ≤ 1,   walls · w ≤ 0.

The walls are those of the ratios. The probability m has none: outside its interval a secant lies
under the curve, so the bound is still within the secant gap of what some column earns.

Smooth costs are taken for many cells at once, by a primal-dual interior-point method. Let R stack
the walls and the factors of the costs' Hessian, and let D hold the rest of the curvature, which is
diagonal. Newton's step then needs only the small system (R D⁻¹ Rᵀ + G) s = R D⁻¹ r + the walls'
residuals. Any other cost goes to a conic solver, one cell at a time.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import xlogy

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.costs import ROUNDING
from privfair_cvx._solve.column_generation.cells import Batch, secant_slopes
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian

_MOST_STEPS = 40  # A cell usually takes about seven.
_ROUGHLY = 0.3  # A cell that stays open is solved to this share of its height above the cutoff.
_FIRST_MU = 0.1  # As a share of the Lagrangian's scale.
_TO_BOUNDARY = 0.98  # The share of the way to zero that a slack or a multiplier may go in a step.
_CENTRING = (0.03, 0.2, 0.5)  # The least, first and greatest factor by which a step aims to cut μ.
_REGULARISATION = 1e-13  # The two walls of a narrow box nearly repeat each other.
_STEP_WORK, _CONIC_WORK = 1_500, 120  # A step with no cells, and a conic solve for each symbol.
_WALL_PENALTY = 30  # In multiples of the Lagrangian's scale. That is above any wall's multiplier.
_LEAST_ENTRY = 1e-30  # A column's tangents need it positive.


@dataclass
class _Iterates(Batch):
    """The cells that are taking steps. `slack` stacks w, 1 − w and the walls' slacks, and
    `unmet` is the start's gap times the share of its residuals that is left."""

    cell: Array
    scores: Array
    walls: Array
    slack: Array
    dual: Array
    centring: Array
    unmet: Array

    @property
    def gap(self) -> Array:
        return np.maximum((self.slack * self.dual).sum(axis=0), self.unmet)


class Cells:
    """The cells of one Lagrangian, whose last axis runs over them.

    Attributes:
        charge: γ. Where it is positive, a box has a last coordinate, which is m.
        is_batched: Whether many cells cost little more than one.
    """

    def __init__(self, lagrangian: Lagrangian, charge: float, effort: Effort) -> None:
        self.lagrangian, self.charge, self.effort = lagrangian, charge, effort
        self.p, self.n, self.costs = lagrangian.p, lagrangian.n_boxed, lagrangian.costs
        self.is_batched = all(c.measure.f_information and c.measure.smooth for c in self.costs.all)

    def first_box(self) -> Array:
        """lo and hi, as [2, coordinate, 1]."""
        ratios, mass = np.stack(self.lagrangian.first_box()), np.reshape([0.0, 1.0], (2, 1, 1))
        return np.hstack([ratios, mass]) if self.charge else ratios

    def ends(self, box: Array) -> Array:
        """The boxes with their secants, as in `Lagrangian.ends`."""
        mass = box[:, self.n :]
        of_mass = np.concatenate([mass, self.charge * xlogy(mass, mass)])
        return np.hstack([self.lagrangian.ends(*box[:, : self.n]), of_mass])

    def earnings(self, w: Array, scores: Array) -> Array:
        """e(w), for columns that lie in the cones, each with its root's scores."""
        m = self.p @ w
        return m * self.lagrangian.reduced_cost(w / m, scores) + self.charge * xlogy(m, m)

    def respond(self, w: Array, scores: Array, precision: float) -> Array:
        """The best columns once the rewards and γ m log m are replaced by their tangents at w."""
        scores = scores + self.lagrangian.tangent_scores(w) + self.charge * (1 + np.log(self.p @ w))
        if self.costs.all:
            return self.solve(scores, np.empty((4, 0, w.shape[1])), None, precision)[2]
        self.effort.spend(scores.size / 4 + _STEP_WORK / 4, 0)
        return np.where(scores > 0, 1.0, _LEAST_ENTRY)

    def _lines(self, scores: Array, ends: Array, slopes: Array) -> tuple[Array, Array]:
        """The scores and the constant, once each curve is replaced by a line above it."""
        n = min(self.n, len(slopes))
        if n:
            scores = scores + self.lagrangian.line_scores(ends[:, :n], slopes[:n])
        constant = (ends[2:, n:] - slopes[n:] * ends[:2, n:]).max(axis=0).sum(axis=0)
        slope = slopes[n:].sum(axis=0)
        return scores + slope, constant + ROUNDING * (np.abs(slope) + self.charge)

    def _bound(self, scores: Array, ends: Array, slopes: Array, multipliers: Array) -> Array:
        """The most that a column in each cell earns, whatever the slopes and multipliers are."""
        scores, constant = self._lines(scores, ends, slopes)
        improve = None if self.is_batched else "fully"
        bound = self.p @ np.maximum(self.costs.net(scores, multipliers, improve), 0.0) + constant
        return np.where(np.isnan(bound), np.inf, bound)

    def solve(
        self,
        scores: Array,
        ends: Array,
        cutoff: float | None,
        precision: float,
        *,
        surely: bool = False,
    ) -> tuple[Array, Array, Array]:
        """Each cell's bound, the table that proves it, and the best column of its relaxation.

        A cell is left once it is plain on which side of `cutoff` it lies. To solve `surely` is to
        use the conic solver, which is slower but seldom stalls.
        """
        secants, size, n = secant_slopes(ends), scores.shape[1], min(self.n, ends.shape[1])
        upper, best = np.full(size, np.inf), np.ones_like(scores)
        slopes, multipliers = secants.copy(), np.zeros((self.costs.width, size))

        def offer(cell: Array, w: Array, of_walls: Array, of_costs: Array) -> Array:
            tilted = secants[:, cell]
            tilted[:n] += of_walls[:n] - of_walls[n:]
            bound = self._bound(scores[:, cell], ends[:, :, cell], tilted, of_costs)
            is_lower = bound < upper[cell]
            kept, best[:, cell] = cell[is_lower], np.fmax(w, _LEAST_ENTRY)
            upper[kept], slopes[:, kept] = bound[is_lower], tilted[:, is_lower]
            multipliers[:, kept] = of_costs[:, is_lower]
            return upper[cell]

        with np.errstate(all="ignore"):
            linear = self._lines(scores, ends, secants)[0] + self.lagrangian.margin
            walls = np.empty((0, *scores.shape))
            if n:
                boxed = self.lagrangian.boxed
                rows = boxed.joint[:, :, None]
                means = (boxed.prior[:, None] * boxed.mean(boxed.given_k))[:, :, None]
                low, high = ends[:2, :n, None]
                walls = np.concatenate([low * means - rows, rows - high * means])
            method = self._step_together if self.is_batched and not surely else self._solve_each
            method(linear, walls, offer, cutoff, precision)
        return upper, np.vstack([slopes[:n], multipliers, slopes[n:]]), best

    def _solve_each(
        self, scores: Array, walls: Array, offer: Any, cutoff: float | None, precision: float
    ) -> None:
        program, found = self._conic[bool(len(walls))], []
        tolerance = min(max(precision / self.lagrangian.scale, 1e-11), 1e-6)
        for c in range(scores.shape[1]):
            found.append(
                program.solve(scores[:, c], walls[..., c], tolerance, self.effort.deadline)
            )
            self.effort.spend(_CONIC_WORK * (len(self.p) + self.lagrangian.width + 20), 1)
        w, of_costs, of_walls = (np.transpose([each[k] for each in found]) for k in range(3))
        offer(np.arange(len(found)), w, of_walls, of_costs)

    @cached_property
    def _conic(self) -> list[Any]:
        """The conic program without walls, and with them."""
        from privfair_cvx._blocks.one_code import OneCode  # Late, since it imports CVXPY.

        penalty = _WALL_PENALTY * (1 + self.lagrangian.scale)
        return [OneCode(self.costs, count, penalty, by_peak=True) for count in (0, 2 * self.n)]

    def _step_together(
        self, scores: Array, walls: Array, offer: Any, cutoff: float | None, precision: float
    ) -> None:
        (n_symbols, size), n_walls = scores.shape, len(walls)
        room = np.abs(walls).sum(axis=1) / 4 + _LEAST_ENTRY
        slack = np.vstack([np.full((2 * n_symbols, size), 0.5), room])
        gap, centring = np.full((2, size), [[_FIRST_MU * self.lagrangian.scale], [_CENTRING[1]]])
        point = _Iterates(
            np.arange(size), scores, walls, slack, gap / len(slack) / slack, centring, gap
        )
        for _ in range(_MOST_STEPS):
            self._step(point)
            w, gap = point.slack[:n_symbols], point.gap
            upper = offer(point.cell, w, point.dual[2 * n_symbols :], self._multipliers(w))
            is_open = gap > precision
            if cutoff is not None:
                is_open &= (upper > cutoff) & (gap > _ROUGHLY * (upper - cutoff))
            each = n_symbols * (1 + self.lagrangian.width / 8) + n_walls**2 / 4
            self.effort.spend(len(point) * each + _STEP_WORK, len(point) - is_open.sum())
            if not len(point := point.take(is_open.nonzero()[0])) or self.effort.expired:
                break

    def _multipliers(self, w: Array) -> Array:
        """Those of the minorants that touch the costs at w."""
        table = np.empty((self.costs.width, w.shape[1]))
        for cost in self.costs.all:
            f, outcomes = cost.measure.f, cost.measure.outcomes
            x = np.maximum(outcomes.ratios(outcomes.rates(w))[0], _LEAST_ENTRY)
            table[cost.rows] = cost.price.amount * (f.slope(x) - f.tilt)
        return table

    def _step(self, point: _Iterates) -> None:
        """One step of Newton's method towards a lower μ, as far as the slacks allow."""
        p, parts, n_walls = self.p[:, None], [len(self.p), 2 * len(self.p)], len(point.walls)
        aimed = point.centring * point.gap / len(point.slack) / point.slack
        w, ratios, pushes = (
            point.slack[: parts[0]],
            point.dual / point.slack,
            np.split(aimed, parts),
        )
        residual = p * point.scores + pushes[0] - pushes[1]
        diagonal = ratios[: parts[0]] + ratios[parts[0] : parts[1]]
        rows, inverses = [point.walls], [1 / ratios[parts[1] :]]
        for cost in self.costs.all:
            price, measure = cost.price.amount, cost.measure
            residual -= price * p * measure.gradient(w)
            if measure.outcomes.is_data:  # Its Hessian is diagonal but for two rows.
                m = self.p @ w
                x = w / m
                curvature = price * p * measure.f.curvature(x) / m
                pull, total = curvature * x, (curvature * x**2).sum(axis=0)
                diagonal += curvature
                rows.append(np.stack([pull, p - pull / total]))
                inverses.append(np.stack([-total, 1 / total]))
            else:
                rows.append(measure.hessian_factor(w).transpose(0, 2, 1) * p)
                inverses.append(np.full((len(rows[-1]), len(point)), 1 / price))
        stacked, inverse = np.concatenate(rows).transpose(2, 0, 1).copy(), np.concatenate(inverses)
        scaled = stacked / diagonal.T[:, None]
        system = scaled @ stacked.transpose(0, 2, 1)
        entries = np.einsum("cii->ci", system)  # A view of each diagonal.
        entries += _REGULARISATION * entries + inverse.T
        right = scaled @ residual.T[:, :, None]
        crossed = np.einsum("kyc,yc->kc", point.walls, w) + point.slack[parts[1] :]
        right[:, :n_walls, 0] += (crossed + pushes[2] * inverse[:n_walls]).T
        try:
            s = np.linalg.solve(system, right)
        except np.linalg.LinAlgError:  # These cells keep the bounds that they have.
            s = np.full_like(right, np.nan)
        in_w = residual / diagonal - (s.transpose(0, 2, 1) @ scaled)[:, 0].T
        in_room = (pushes[2] - s[:, :n_walls, 0].T) * inverse[:n_walls]

        step = np.vstack([in_w, -in_w, in_room]) / point.slack  # Both steps are relative.
        dual_step = aimed / point.dual - 1 - step
        length, dual_length = (
            _TO_BOUNDARY / np.maximum(-each.min(axis=0), _TO_BOUNDARY) for each in (step, dual_step)
        )
        point.slack *= 1 + length * step
        point.dual *= 1 + dual_length * dual_step
        blocked = 1 - np.minimum(length, dual_length)
        point.unmet = point.unmet * blocked
        point.centring = (blocked**2).clip(_CENTRING[0], _CENTRING[2])
