"""The relaxations of many cells at once, by Newton's method on their duals.

It serves a Lagrangian whose costs are all mutual informations, with I(Y;U) among them at the price
β. Let v stack the slopes a above the rewards and the other costs' multipliers σ, and let R stack
their rows p(k|y) and −p(z|y). The best posterior is then a softmax, q ∝ p exp((scores + Rᵀv) / β),
and the bound that v proves is

    β log Σ_y p(y) exp((scores + Rᵀv)[y] / β)
        + Σ_k p(k) max(h(lo) − a·lo, h(hi) − a·hi) + Σ_z p(z) α (exp(σ / α) − 1).

The first line is the *level*. Its gradient is R q, and its Hessian is the covariance of R under q,
over β. A step minimises that quadratic plus the second line, one coordinate at a time.

A half starts from its parent's v and q, and one step is usually enough.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.costs import ROUNDING
from privfair_cvx._solve.column_generation.cells import Batch, CellBatch, secant_slopes, single
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian
from privfair_cvx._solve.column_generation.ranges import LEAST_LOGIT, can_reduce

_LEAST_RATE_SHARE = 1 / 100  # With a smaller β for the Lagrangian's scale, the steps are too short.
_CACHED_ENTRIES = 300_000  # The cells that step together have about this many.
_STEP_OVERHEAD = 80  # What a step with no cells costs for each row, in the units of `Effort`.
_MOST_STEPS, _SWEEPS = 12, 2
# The Hessian's diagonal gains this share of the means. At 1 a step is as safe as Blahut-Arimoto's.
_LEAST_DAMPING = 1e-3
_FACTOR, _RETRY = (
    6,
    0.02,
)  # It falls by the first after a good step, and else rises from the second.
# It also gains this share of each mean's distance from its aim, since means change exponentially.
_BENDING = 0.5
_OUTSIDE = 8  # Times β, about what it takes to move a mean by a unit in its square root.
_ROUGHLY = 0.1  # A cell steps on while it may gain more than this share of its secant gap.
_TINY = 1e-30  # Keeps a logarithm or a quotient finite, in single precision too.


def takes_softmax(lagrangian: Lagrangian) -> bool:
    if not lagrangian.n_boxed or lagrangian.boxed.conditioned:
        return False
    informations = [cost.measure.f_information for cost in lagrangian.costs.all]
    are_plain = all(m and m.f.name == "kl" and not m.outcomes.conditioned for m in informations)
    prices = [cost.price.amount for cost in lagrangian.costs.all]
    if not (can_reduce(lagrangian) and are_plain and max(prices) < np.inf):
        return False
    return prices[-1] >= _LEAST_RATE_SHARE * (lagrangian.scale + sum(prices))


@dataclass
class _Points(Batch):
    """Multipliers v, with their level, their posterior q, R q and the bound that they prove."""

    v: Array
    level: Array
    q: Array
    means: Array
    upper: Array


class CellSoftmax:
    """Newton's method for one Lagrangian.

    Attributes:
        work_per_step: What one step of one cell costs, in the units of `Effort`.
    """

    def __init__(self, lagrangian: Lagrangian) -> None:
        *stored, absorbed = lagrangian.costs.all
        self.lagrangian, self.n, self.beta = lagrangian, lagrangian.n_boxed, absorbed.price.amount
        charged = [cost.measure.outcomes for cost in stored]
        self.rows = np.vstack([lagrangian.boxed.given_y, *(-o.given_y for o in charged)])
        self.prior = np.concatenate([lagrangian.boxed.prior, *(o.prior for o in charged)])[:, None]
        self.alpha = np.repeat([c.price.amount for c in stored], list(map(len, charged)))[:, None]
        size, n_symbols = self.rows.shape
        self._products = (self.rows[:, None] * self.rows).reshape(-1, n_symbols).astype(np.float32)
        self._log_p = np.log(lagrangian.p)[:, None]
        self.batch_size = max(_CACHED_ENTRIES // (n_symbols + size**2 // 2), 2)
        self.work_per_step = n_symbols / 8 + size**2 * (n_symbols / 8_000 + 1 / 60) + size

    def solve(self, cells: CellBatch, cutoff: float, precision: float, effort: Effort) -> Array:
        """Tighten each cell until it is decided. Return those on which the method failed."""
        failed = [np.empty(0, int)]
        with np.errstate(all="ignore"):
            for start in range(0, len(cells), self.batch_size):
                batch = cells.take(slice(start, start + self.batch_size))
                failed.append(start + self._solve(batch, cutoff, precision, effort))
        return np.concatenate(failed)

    def restart(self, cells: CellBatch, table: Array) -> None:
        """Go on from another solver's multipliers, where they are better."""
        with np.errstate(all="ignore"):
            best, other = (self._at(v[:-1], cells.scores, cells.ends) for v in (cells.table, table))
            better = (other.upper < np.nan_to_num(best.upper, nan=np.inf)).nonzero()[0]
            best.put(better, other.take(better))
            self._record(best, cells)

    def _solve(self, cells: CellBatch, cutoff: float, precision: float, effort: Effort) -> Array:
        p, v, level = self.lagrangian.p[:, None], cells.start[:-1], cells.start[-1]
        q = cells.t * p
        best = _Points(v, level, q, self.rows @ q, level + self._rest(v, cells.ends))
        if len(fresh := np.isnan(level).nonzero()[0]):
            part = cells.take(fresh)
            best.put(fresh, self._at(single(part.table[:-1]), part.scores, part.ends))
        going = (best.upper > cutoff).nonzero()[0]
        damping = np.full(len(going), _LEAST_DAMPING)
        for _ in range(_MOST_STEPS):
            if not len(going) or effort.expired:
                break
            ends, present = cells.ends.take(going, axis=2), best.take(going)
            moved = single(present.v + self._step(present, ends, damping))
            trial = self._at(moved, cells.scores.take(going, axis=1), ends)
            is_better = trial.upper < present.upper
            best.put(going[is_better], trial.take(is_better.nonzero()[0]))
            allowed = _ROUGHLY * cells.secant_gap[going] + precision
            shortfall = self._shortfall(best.v[:, going], best.means[:, going], ends)
            is_open = (best.upper[going] > cutoff) & (shortfall > allowed)
            damping = np.where(
                is_better,
                np.maximum(damping / _FACTOR, _LEAST_DAMPING),
                _FACTOR * np.maximum(damping, _RETRY),
            )
            work = len(going) * self.work_per_step + _STEP_OVERHEAD * _SWEEPS * len(self.rows)
            effort.spend(work, len(going) - is_open.sum())
            going, damping = going[is_open], damping[is_open]
        self._record(best, cells)
        return going

    def _record(self, best: _Points, cells: CellBatch) -> None:
        np.divide(best.q, self.lagrangian.p[:, None], out=cells.t)
        cells.start[:-1], cells.start[-1] = best.v, best.level
        cells.table[:-1], cells.table[-1] = best.v, single(best.upper)
        # The verifier's ν is that rounded bound, and its error counts in the square.
        cells.upper[:] = best.upper + (best.upper - cells.table[-1]) ** 2 / self.beta
        cells.upper[np.isnan(cells.upper)] = np.inf

    def _at(self, v: Array, scores: Array, ends: Array) -> _Points:
        logits = self.rows.T @ v
        logits += scores
        logits *= 1 / self.beta
        logits += self._log_p
        top = logits.max(axis=0)
        logits -= top
        q = np.exp(np.maximum(logits, LEAST_LOGIT, out=logits), out=logits)
        total = q.sum(axis=0)
        q *= 1 / total
        level = self.beta * (top + np.log(total))
        level += ROUNDING * (1 + np.abs(level) + self.beta + np.abs(v).max(axis=0))
        return _Points(v, level, q, self.rows @ q, level + self._rest(v, ends))

    def _rest(self, v: Array, ends: Array) -> Array:
        """The second line of the bound."""
        surplus = self.alpha * np.expm1(v[self.n :] / self.alpha)
        parts = np.vstack([self.lagrangian.intercepts(ends, v[: self.n]), surplus])
        return self.prior[:, 0] @ parts

    def _aims(self, v: Array, ends: Array) -> tuple[Array, Array]:
        """The least and the greatest slope of the second line in each coordinate, negated."""
        charged = -self.prior[self.n :] * np.exp(v[self.n :] / self.alpha)
        low, high = (np.vstack([self.prior[: self.n] * end, charged]) for end in ends[:2])
        return low, high

    def _shortfall(self, v: Array, means: Array, ends: Array) -> Array:
        """About how far the bound is above the relaxation's optimum."""
        (low, high), n = self._aims(v, ends), self.n
        inside, tilt = np.minimum(np.maximum(means, low), high), v[:n] - secant_slopes(ends)
        unused = np.maximum(tilt * (inside - low)[:n], tilt * (inside - high)[:n]).sum(axis=0)
        outside = (np.sqrt(np.abs(means)) - np.sqrt(np.abs(inside))) ** 2
        return unused + _OUTSIDE * self.beta * outside.sum(axis=0)

    def _step(self, points: _Points, ends: Array, damping: Array) -> Array:
        """It is found in single precision, and in units of β."""
        n, size, short = self.n, len(self.rows), points.means.astype(np.float32)
        hessian = (self._products @ (points.q + _TINY).astype(np.float32)).reshape(size, size, -1)
        hessian -= short[:, None] * short
        low, high = self._aims(points.v, ends)
        own = np.einsum("kkc->kc", hessian)  # A view of each diagonal.
        own[n:] -= low[n:] * self.beta / self.alpha
        low, high = ((end - points.means).astype(np.float32) for end in (low, high))
        own += damping * np.abs(short) + _BENDING * np.maximum(np.maximum(low, -high), _TINY)
        kinks = np.zeros_like(short)
        kinks[:n] = (secant_slopes(ends) - points.v[:n]) / self.beta
        step, inverse = np.zeros_like(short), 1 / own
        own[:] = 0.0
        for k in [*range(size)] * _SWEEPS:
            moved = np.einsum("jc,jc->c", hessian[k], step)
            least, most = (low[k] - moved) * inverse[k], (high[k] - moved) * inverse[k]
            np.minimum(np.maximum(kinks[k], least), most, out=step[k])
        return self.beta * step.astype(float)

    def reduced_costs(self, cells: CellBatch) -> Array:
        """Those of the best codes. I(Y;U) follows from the level, with no more logarithms."""
        means, v = self.rows @ (cells.t * self.lagrangian.p[:, None]), cells.start[:-1]
        x = np.abs(means) / self.prior + _TINY
        charged = self.alpha * x[self.n :] * np.log(x[self.n :])
        worth = self.prior[:, 0] @ np.vstack([self.lagrangian.heights(x[: self.n]), -charged])
        return cells.start[-1] - (v * means).sum(axis=0) + worth
