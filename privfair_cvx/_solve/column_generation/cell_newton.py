"""The relaxations of many cells at once, by a primal-dual interior-point method.

It serves costs that are smooth or have a few linear pieces. In each cell it solves

    maximise    Σ_y p(y) (scores[y] t[y] − β f(t[y])) + Σ_k p(k) m[k] (secant[k] − cost[k]) − c·z
    subject to  p·t = 1,   t ≥ 0,   lo ≤ x ≤ hi,   L t + H z ≤ 0.

Here x[k] is the ratio of an outcome of a reward or of a smooth cost, and each secant or cost is a
function of its own ratio. β f is the information on the data, if that is smooth. The polyhedral
costs and cones are the rows L, with variables z of their own (see `Pieces`).

Each ratio is a variable, tied to t by an equation whose multiplier we call its *slope*. Let R stack
the rows p(k|y), L/p and a row of ones, and let s stack their multipliers. Newton's step on the
optimality conditions, with each slack times its multiplier held at μ, has D Δt = r − Rᵀ Δs. The
residual r is the Lagrangian's gradient in t, and D = β f″(t) + dual / t. Eliminating Δt leaves

    [ R diag(p) D⁻¹ Rᵀ + G    −H ] [ Δs ]   [ R diag(p) D⁻¹ r + mismatch ]
    [ −Hᵀ                      0 ] [ z  ] = [ c + Hᵀ s                   ]

whose size does not grow with the number of symbols. G is diagonal. It holds the inverse curvature
of each cost or barrier, and the mismatch is what is left to close of each equation. Under `given`,
a ratio also moves with its context's mass m, and R is multiplied by that Jacobian.

The slopes of every step are handed to `proved_bound`, so a cell stops as soon as it is decided.

Reference: Boyd and Vandenberghe, Convex Optimization (2004), section 11.7.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.costs import Priced
from privfair_cvx._model.terms.forms import Pieces
from privfair_cvx._solve.column_generation.cells import (
    Batch,
    CellBatch,
    proved_bound,
    secant_slopes,
)
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian, stack
from privfair_cvx._solve.column_generation.small_systems import solve_each

# Past any of these sizes, a sparse conic solver is as fast.
_MOST_ROWS = 200
_MOST_PIECES = 64
_MOST_OUTCOMES = 256  # Past so many outcomes or multipliers, a cost's pieces are not even built.
_MOST_PRODUCTS = 5e7  # The entries of the table from which each system is formed.

_CACHED_ENTRIES = 60_000  # The cells that step together have about this many, to stay in the cache.
_STEP_OVERHEAD = 1_500  # What a step costs with no cells, in the units of `Effort`.
_MOST_STEPS = 50  # A cell usually takes two or three.

# A start's μ is this share of its shortfall. A start of which nothing is known has the largest.
_START_SHARE = 0.3
_START_MU = (1e-9, 0.01)  # The least μ, and the largest as a share of the Lagrangian's scale.
_START_MIXTURE = 3  # The prior is mixed into a start, by this many times μ over the scale.
_START_INSIDE = 0.2  # A ratio starts at least this share of its interval from each end.
_NARROWEST = 1e-9  # A box is widened to this, so that it has an inside.

_TO_BOUNDARY = 0.98  # The share of the way to zero that a slack or a multiplier may go in a step.
# Where f(0.01) is above 50, Newton's method is slow to recover from a step too near zero.
_STEEP_AT, _STEEP_VALUE, _TO_STEEP_BOUNDARY = 0.01, 50, 0.5
_CENTRING = (0.03, 0.2, 0.5)  # The least, first and greatest factor by which a step aims to cut μ.
_EXHAUSTED = 1e-15  # Under this μ, rounding decides the step.

# Equations may repeat each other, so the diagonal is raised by these shares of itself and of the
# last row's entry.
_REGULARISATION = (1e-13, 1e-14)
_LEAST_RATIO, _LEAST_CURVATURE = 1e-100, 1e-30  # These keep f′ and 1/f″ finite.

# A cell that will be split anyway needs its bound only to within this share of its secant gap.
_ROUGHLY = 0.3
_PATIENT_STEPS = 4  # After these, a cell that is still too close to call is split as well.
# A violated constraint is charged twice its multiplier, plus the Lagrangian's scale. That is an
# exact penalty only if the multiplier is about right, so it is multiplied before it is relied on.
_PENALTY_TO_STOP, _PENALTY_TO_PRICE = 10, 100


@dataclass
class _Iterates(Batch):
    """The cells that are taking steps.

    Attributes:
        cell: Their positions in the `CellBatch`.
        slack: t, x − lo and hi − x for the boxed outcomes, and each piece's slack, stacked.
        dual: The multipliers of those.
        mu: The mean product of a slack and its multiplier.
        slopes: Those of the outcomes at the last step.
        helpers: z.
    """

    cell: Array
    scores: Array
    ends: Array
    secant: Array
    slack: Array
    dual: Array
    mu: Array
    slopes: Array
    helpers: Array
    centring: Array
    steps: Array


class _Linearised(NamedTuple):
    """Each outcome's equation: `inverse_curvature` × the change in slope must close `mismatch`."""

    x: Array
    slope: Array
    value: Array
    inverse_curvature: Array
    mismatch: Array
    mass: Array


def pieces_of(lagrangian: Lagrangian) -> list[tuple[Priced, Pieces]] | None:
    """The costs that are not smooth, as linear pieces. None if this solver cannot take them."""
    found, size = [], 0
    for cost in lagrangian.costs.all:
        if not cost.measure.smooth:
            small = max(len(cost.measure.outcomes), cost.measure.width) <= _MOST_OUTCOMES
            pieces = cost.measure.pieces(cost.price) if small else None
            if pieces is None or (size := size + sum(pieces.helpers.shape)) > _MOST_PIECES:
                return None
            found.append((cost, pieces))
    size += lagrangian.n_boxed
    size += sum(cost.measure.width for cost in lagrangian.costs.stored if cost.measure.smooth)
    return found if size <= _MOST_ROWS and size**2 * len(lagrangian.p) <= _MOST_PRODUCTS else None


class CellNewton:
    """The interior-point method for one Lagrangian.

    Attributes:
        batch_size: How many cells step together.
        work_per_step: What one step of one cell costs, in the units of `Effort`.
    """

    def __init__(
        self, lagrangian: Lagrangian, pieces: list[tuple[Priced, Pieces]], *, boxed: bool
    ) -> None:
        self.lagrangian, self.costs, self.p = lagrangian, lagrangian.costs, lagrangian.p
        rewarded = [measure.coordinates for measure, _, _ in lagrangian.rewards] if boxed else []
        smooth = [cost for cost in self.costs.stored if cost.measure.smooth]
        self.outcomes = stack([*rewarded, *(cost.measure.outcomes for cost in smooth)], self.p)
        self.n_boxed = n = sum(map(len, rewarded))
        self.smooth = list(zip(smooth, _runs([c.measure.width for c in smooth], n), strict=True))
        self.prior, n_symbols = self.outcomes.prior[:, None], len(self.p)

        parts = [part for _, part in pieces]
        self.pieces = list(zip(pieces, _runs([len(part.rows) for part in parts]), strict=True))
        self.lines = np.vstack([np.empty((0, n_symbols)), *(part.rows for part in parts)])  # L
        self.helping = block_diag(*(p.helpers for p in parts)) if parts else np.empty((0, 0))  # H
        self.helper_costs = np.concatenate([[], *(part.costs for part in parts)])[:, None]  # c
        self.fit_helpers = -np.linalg.pinv(self.helping) if self.helping.size else self.helping.T

        self.rows = np.vstack([self.outcomes.given_y, self.lines / self.p, np.ones(n_symbols)])  # R
        self.size = len(self.rows) + len(self.helper_costs)
        padded = np.vstack([self.rows, np.zeros((len(self.helper_costs), n_symbols))])
        self.weighted = padded * self.p
        self.products = (padded[:, None] * self.weighted).reshape(-1, n_symbols)

        # Each slack has a weight in the barrier, so that a rare symbol or outcome counts little.
        self.on_t, self.on_low, self.on_high, self.on_lines = _runs(
            [n_symbols, n, n, len(self.lines)]
        )
        of_lines = (_piece_weights(part, self.p) for part in parts)
        self.weights = np.concatenate([self.p, self.prior[:n, 0], self.prior[:n, 0], *of_lines])
        self.averaging = self.weights / self.weights.sum()

        absorbed = self.costs.absorbed
        is_smooth = absorbed is not None and absorbed.measure.smooth
        self.f = absorbed.measure.f_information.f if absorbed and is_smooth else None
        self.beta = absorbed.price.amount if absorbed else 0.0
        informations = filter(None, (cost.measure.f_information for cost in self.costs.all))
        steep = any(m.f.value(np.array([_STEEP_AT]))[0] > _STEEP_VALUE for m in informations)
        self.to_boundary = _TO_STEEP_BOUNDARY if steep else _TO_BOUNDARY

        self.batch_size = max(_CACHED_ENTRIES // (n_symbols + self.size + self.size**2 // 16), 2)
        self._workspace = np.empty(self.size**2 * self.batch_size)  # Fresh memory is slow.
        self.work_per_step = (n_symbols + self.size**2 / 10 + 10) / 2  # Fitted to timings.
        if self.outcomes.conditioned:
            self.work_per_step += self.size**2 / 16

    def solve(self, cells: CellBatch, cutoff: float, precision: float, effort: Effort) -> Array:
        """Tighten each cell until it is decided. Return those on which the method failed.

        New cells join as others finish, so that a few slow ones do not step alone.
        """
        begun, failed = min(self.batch_size, len(cells)), [np.empty(0, int)]
        with np.errstate(all="ignore"):
            point = self._start(cells, 0, begun)
            while len(point):
                self._record(point, self._step(point), cells)
                going = ~self._is_decided(point, cells, cutoff, precision)
                stuck = going & ~((point.mu > _EXHAUSTED) & (point.steps < _MOST_STEPS))
                failed.append(point.cell[stuck])
                kept = (going & ~stuck).nonzero()[0]
                effort.spend(
                    len(point) * self.work_per_step + _STEP_OVERHEAD, len(point) - len(kept)
                )
                if effort.expired or (not len(kept) and begun == len(cells)):
                    break
                if len(kept) < len(point):
                    point = point.take(kept)
                if begun < len(cells) and len(point) <= self.batch_size // 2:
                    end = min(begun + self.batch_size - len(point), len(cells))
                    point, begun = _Iterates.join([point, self._start(cells, begun, end)]), end
        return np.concatenate(failed)

    def _is_decided(
        self, point: _Iterates, cells: CellBatch, cutoff: float, precision: float
    ) -> Array:
        """Whether each cell's bound is under the cutoff, or as low as it is worth bringing it."""
        upper, estimate = cells.upper[point.cell], cells.estimate[point.cell]
        will_split = (estimate > cutoff) | (point.steps >= _PATIENT_STEPS)
        allowed = will_split * _ROUGHLY * cells.secant_gap[point.cell] + precision
        doubt = cells.penalty[point.cell] * (_PENALTY_TO_STOP / _PENALTY_TO_PRICE)
        return (upper <= cutoff) | (np.abs(upper - estimate) + doubt <= allowed)

    def _start(self, every_cell: CellBatch, first: int, end: int) -> _Iterates:
        """Near each cell's own t, and further inside the less is known of it."""
        cells, scale = every_cell.take(slice(first, end)), self.lagrangian.scale
        low, high = cells.ends[:2]
        x, shortfall = low, cells.shortfall
        if self.n_boxed:  # A start outside its box has that much further to go.
            x, mass = self.lagrangian.ratios(cells.t)
            outside = np.sqrt(x) - np.sqrt(np.minimum(np.maximum(x, low), high))
            shortfall = shortfall + scale * (mass * outside**2).sum(axis=0)
        mu = np.maximum(np.minimum(_START_SHARE * shortfall, _START_MU[1] * scale), _START_MU[0])
        mixed = _START_MIXTURE * mu / scale
        t = cells.t + mixed * (1 - cells.t)
        width = np.maximum(high - low, _NARROWEST)
        edge = _START_INSIDE * width
        inside = np.minimum(np.maximum(x + mixed * (1 - x) - low, edge), width - edge)
        used = self.lines @ t
        helpers = self.fit_helpers @ used
        room = np.maximum(-used - self.helping @ helpers, np.sqrt(mixed))
        slack = np.concatenate([t, inside, width - inside, room])
        return _Iterates(
            cell=np.arange(first, end),
            scores=cells.scores,
            ends=cells.ends,
            secant=secant_slopes(cells.ends),
            slack=slack,
            dual=mu / slack,
            mu=mu,
            slopes=np.zeros((len(self.outcomes), len(mu))),
            helpers=helpers,
            centring=np.full(len(mu), _CENTRING[1]),
            steps=np.zeros(len(mu), int),
        )

    def _step(self, point: _Iterates) -> Array:
        """Move each iterate as far as its slacks allow. Return the multipliers of the full step."""
        centred_dual = point.centring * point.mu / point.slack
        step, multipliers, helpers = self._direction(point, centred_dual)
        step /= point.slack  # Both steps are relative from here on.
        dual_step = centred_dual / point.dual - 1 - step
        length = self.to_boundary / np.maximum(-step.min(axis=0), self.to_boundary)
        dual_length = _TO_BOUNDARY / np.maximum(-dual_step.min(axis=0), _TO_BOUNDARY)
        point.slack *= 1 + length * step
        point.slack[self.on_t] /= self.p @ point.slack[self.on_t]
        point.dual *= 1 + dual_length * dual_step
        point.mu = self.averaging @ (point.slack * point.dual)
        point.helpers += length * (helpers - point.helpers)
        point.slopes = multipliers[: len(self.outcomes)]
        # A short step shows that the iterate is far from the central path, so the next aims nearer.
        blocked = (1 - np.minimum(length, dual_length)) ** 2
        point.centring = np.minimum(np.maximum(blocked, _CENTRING[0]), _CENTRING[2])
        point.steps += 1
        return multipliers

    def _linearise(self, point: _Iterates, barrier: Array) -> _Linearised:
        """`barrier` is how far each slack's multiplier is below its value on the central path."""
        n, low, high, outcomes = self.n_boxed, self.on_low, self.on_high, self.outcomes
        slack, dual, rates = point.slack, point.dual, outcomes.rates(point.slack[self.on_t])
        ratio, m = outcomes.ratios(rates) if outcomes.conditioned else (rates, 1.0)
        x, slope, value, inverse = ratio.copy(), *np.zeros((3, *ratio.shape))
        x[:n] = point.ends[0] + slack[low]
        slope[:n] = dual[high] - dual[low] - point.secant
        inverse[:n] = 1 / (dual[low] / slack[low] + dual[high] / slack[high])
        if outcomes.conditioned:
            value[:n] = -point.ends[2] - point.secant * slack[low]
        for cost, rows in self.smooth:
            if information := cost.measure.f_information:
                f, price = information.f, cost.price.amount
                at = np.maximum(ratio[rows], _LEAST_RATIO)
                slope[rows] = price * (f.slope(at) - f.tilt)
                inverse[rows] = 1 / np.maximum(price * f.curvature(at), _LEAST_CURVATURE)
                if outcomes.conditioned:
                    value[rows] = price * (f.value(at) - f.tilt * (at - 1))
            else:  # A smooth cone is an equation that holds the ratio at 1, whatever its slope.
                x[rows], slope[rows] = 1.0, point.slopes[rows]
        mismatch = ratio - x
        mismatch[:n] += inverse[:n] * (barrier[high] - barrier[low])
        return _Linearised(x, slope, value, inverse, mismatch, self.prior * m)

    def _direction(self, point: _Iterates, centred_dual: Array) -> tuple[Array, Array, Array]:
        """Solve the system of the module's docstring. Return Δslack, s + Δs and z."""
        barrier, outcomes, t = centred_dual - point.dual, self.outcomes, point.slack[self.on_t]
        at = self._linearise(point, barrier)
        n, k, last, lines = self.n_boxed, len(outcomes), len(self.rows) - 1, self.on_lines
        weight = self.weights[lines, None]
        multipliers = felt = np.concatenate([at.slope, weight * point.dual[lines]])
        if outcomes.conditioned:  # This is the gradient of a perspective, m·cost(rate / m).
            felt = multipliers.copy()
            felt[:k] -= outcomes.mean(at.slope * at.x - at.value)
        residual = point.scores - self.rows[:-1].T @ felt
        residual += centred_dual[self.on_t]
        residual += self.lagrangian.margin
        diagonal = point.dual[self.on_t] / t
        if self.f is not None:
            residual -= self.beta * self.f.slope(t)
            diagonal += self.beta * self.f.curvature(t)
        residual -= self.p @ (residual * t)  # The last multiplier takes up any constant.
        inverse = 1 / diagonal

        system = self._workspace[: self.size**2 * len(point)].reshape(self.size, self.size, -1)
        np.matmul(self.products, inverse, out=system.reshape(-1, len(point)))
        right = self.weighted @ (inverse * residual)
        if outcomes.conditioned:
            jacobian = np.tile(np.eye(self.size), (len(point), 1, 1))
            within = outcomes.context[:, None] == outcomes.context
            jacobian[:, :k, :k] -= (outcomes.share * at.x.T)[:, :, None] * within
            system = jacobian @ system.transpose(2, 0, 1).copy() @ jacobian.transpose(0, 2, 1)
            system, right = (
                system.transpose(1, 2, 0).copy(),
                np.einsum("cjk,kc->jc", jacobian, right),
            )
        entries = system.reshape(-1, len(point))[:: self.size + 1]  # A view of each diagonal.
        entries *= 1 + _REGULARISATION[0]
        entries[:k] += at.mass * at.inverse_curvature
        entries[:k] += _REGULARISATION[1] * self.prior * entries[last]
        right[:k] += at.mass * at.mismatch
        of_lines = point.slack[lines] / multipliers[k:]  # The pieces' entries of G.
        if k < last:
            entries[k:last] += of_lines
            system[k:last, last + 1 :] = -self.helping[:, :, None]
            system[last + 1 :, k:last] = -self.helping.T[:, :, None]
            right[k:last] += self.lines @ t + weight * centred_dual[lines] * of_lines
            right[last + 1 :] = self.helper_costs + self.helping.T @ multipliers[k:]
        change = solve_each(system, right)

        on_rows = np.einsum("cjk,jc->kc", jacobian, change) if outcomes.conditioned else change
        in_t = inverse * (residual - self.rows.T @ on_rows[: last + 1])
        in_x = at.inverse_curvature[:n] * (
            change[:n] - barrier[self.on_high] + barrier[self.on_low]
        )
        in_lines = of_lines * (weight * barrier[lines] - change[k:last])
        step = np.concatenate([in_t, in_x, -in_x, in_lines])
        return step, multipliers + change[:last], change[last + 1 :]

    def _record(self, point: _Iterates, multipliers: Array, cells: CellBatch) -> None:
        """Note the bound that the multipliers prove, and the relaxation's value at the iterate."""
        n, t, scale = self.n_boxed, point.slack[self.on_t], self.lagrangian.scale
        table, penalty = np.zeros((len(cells.table), len(point))), np.zeros(len(point))
        table[:n], of_pieces = -multipliers[:n], multipliers[len(self.outcomes) :]
        for cost, rows in self.smooth:
            table[n:][cost.rows] = multipliers[rows]
            if cost.price.amount == np.inf:
                outcomes = cost.measure.outcomes
                rates, charge = outcomes.rates(t), 2 * np.abs(multipliers[rows]) + scale
                penalty += outcomes.prior @ (charge * np.abs(rates - outcomes.mean(rates)))
        near = None  # Under KL the bound finds its own best ν, and needs no hint.
        if self.f is not None and self.f.name != "kl":
            near = t, self.beta * (self.f.slope(t) - self.f.tilt) - point.mu
        for (cost, pieces), rows in self.pieces:
            sigma = pieces.multipliers @ of_pieces[rows]
            if cost is self.costs.absorbed:
                near = t, sigma - point.mu
            else:
                table[n:][cost.rows] = sigma
            if cost.price.amount == np.inf:
                beyond = np.maximum(self.lines[rows] @ t + self.helping[rows] @ point.helpers, 0.0)
                charge = 2 * np.abs(of_pieces[rows]) + scale / len(beyond)
                penalty += (charge * beyond).sum(axis=0)
        upper = proved_bound(self.lagrangian, point.scores, point.ends, table, "quickly", near)
        cells.offer(point.cell, upper, table)

        value = self.p @ (point.scores * t) - self.costs.spent(t) - penalty
        if n:
            (x, mass), (low, high, at_low, _) = self.lagrangian.ratios(t), point.ends
            outside = np.maximum(np.maximum(low - x, x - high), 0.0)
            charge = 2 * np.abs(table[:n] - point.secant) + scale
            value += (mass * (at_low + point.secant * (x - low) - charge * outside)).sum(axis=0)
        cell, sound = point.cell, np.isfinite(value)
        if not sound.all():  # Those iterates are lost, and their cells keep what they had.
            point.mu[~sound] = 0.0
            cell, value, penalty, t = cell[sound], value[sound], penalty[sound], t[:, sound]
        cells.estimate[cell], cells.penalty[cell] = value, _PENALTY_TO_PRICE * penalty
        cells.t[:, cell] = t


def _piece_weights(pieces: Pieces, p: Array) -> Array:
    """About how large each piece's multiplier can be. One on a rare symbol must stay small."""
    weights = 1 / np.maximum(np.abs(pieces.rows / p).max(axis=1, initial=0.0), 1.0)
    if pieces.costs.any():
        weights = np.minimum(weights, np.abs(pieces.helpers) @ pieces.costs / pieces.costs.max())
    return weights / max(weights.sum(), 1.0)


def _runs(lengths: list[int], start: int = 0) -> list[slice]:
    """Consecutive slices of these lengths."""
    ends = np.cumsum([start, *lengths]).tolist()
    return list(map(slice, ends, ends[1:]))
