"""A code's reduced cost at given multipliers, and the lines above its rewards on a box.

A code is t = q/p, its posterior over the symbols divided by their prior, and the last axis of every
array runs over codes or cells. Its reduced cost is

    Σ_y p(y) scores[y] t[y] + Σ_k p(k) m h[k] − costs(t).

The scores hold −λ, the linear terms, and one action of each piecewise linear reward. Each such
choice of scores is a *root* of the tree. The second sum is the boxed rewards. There h[k] is a
weighted height at the ratios x, which are the rewards' *coordinates*, and m is the code's
probability within the context of outcome k. For I(S;U|Z), an outcome k is a pair (s, z), and its
context is z. Its ratio is x[k] = p(s|u, z) / p(s|z), and its height is x log x.

On a box lo ≤ x ≤ hi a reward gives one *secant* for each coordinate, whose sum lies above it. For
any slope a, a secant with the end values h(lo) and h(hi) lies under the line

    a·x + max(h(lo) − a·lo, h(hi) − a·hi),

and p(k) m times that is linear in t. The slope is a multiplier: it stands in for the box's walls.
"""

from __future__ import annotations

from copy import copy
from functools import cached_property

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Charge, Duals
from privfair_cvx._model.language.costs import ROUNDING, Costs, fixed_part, signed_weights
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.terms.f_information import Information
from privfair_cvx._model.terms.roles import BoxedReward, Linear, PiecewiseLinear, every_sum
from privfair_cvx._solve.column_generation.data_processing import is_under

_OUTWARDS = 1e-12  # The ends of a box are rounded outwards by this share.
# A formula for f may reach a tiny height by cancelling numbers near 1, and so be off by this much.
_HEIGHT_ROUNDING = 2e-15
_CHORD_ROUNDING = 1e-11  # A chord is the difference of two sums over all the classes.
_NEARLY = 1e-6  # A price this near a reward's weight is that weight, as a solver finds it.
# Taking it so leaves that error as a reward on the data, which needs a coordinate for each symbol.
_FEW_SYMBOLS = 60
_MOST_PADDING = 1e6  # With more, the allowance for rounding would itself pass the tolerance.
_LEAST_SCALE = 1e-3  # The scale where every code has nearly the same reduced cost.


def padding(p: Array, accuracy: float) -> Array:
    """A solver's error in λ[y] grows as 1/p(y), and raising λ[y] by this much costs `accuracy`."""
    return np.minimum(accuracy / len(p) / p, _MOST_PADDING)


def stack(parts: list[Outcomes], p: Array) -> Outcomes:
    """Several variables side by side, each with contexts of its own."""
    offsets = np.cumsum([0, *(len(part.first) for part in parts)])
    contexts = [part.context + offset for part, offset in zip(parts, offsets, strict=False)]
    table = np.vstack([np.empty((0, len(p))), *(part.joint for part in parts)])
    context = np.concatenate([np.empty(0, int), *contexts])
    return Outcomes(p, table, context, np.empty(0), any(part.conditioned for part in parts))


class Lagrangian:
    """The terms at their net weights, less λ.

    Attributes:
        constant: What the bound adds to the largest reduced cost.
        margin: Half of λ's padding. A solver adds it to the scores, so that its own error on a rare
            symbol is covered by the other half.
        rewards: Each boxed reward, with its weight and its rows among the coordinates.
        n_boxed: How many coordinates there are. `boxed` holds their outcomes.
        width: How many multipliers a cell has.
        moved: The rewards that an information on the data has taken over, each with that term.
        roots: Linear scores [y, root], one for each named code and each choice of actions.
        root_codes: The named code of each root.
        classes: The merged class of each of the reward's outcomes, if this is `merged`.
    """

    def __init__(
        self, instance: Instance, duals: Duals, accuracy: float, *, move: bool = True
    ) -> None:
        self.instance, self.p = instance, instance.p
        self.classes: Array | None = None
        weights = np.subtract(*signed_weights(instance, duals.prices, duals.cases))
        self.moved = _move_to_the_data(instance, weights) if move else []
        self.costs = Costs(instance, duals, -weights, accuracy)
        self.margin = padding(self.p, accuracy)[:, None] / 2
        self.rewards: list[tuple[BoxedReward, float, slice]] = []
        self.charges: list[Charge] = []
        scores, self.constant = fixed_part(instance, duals)
        self._choices, self.n_boxed = [scores], 0
        for j in np.flatnonzero(weights > 0).tolist():
            measure = instance.measures[j]
            if isinstance(measure, BoxedReward):
                rows = slice(self.n_boxed, self.n_boxed + len(measure.coordinates))
                self.rewards.append((measure, float(weights[j]), rows))
                self.charges.append(Charge("reward", j))
                self.n_boxed = rows.stop
                self.constant += _HEIGHT_ROUNDING * float(weights[j])
            elif isinstance(measure, PiecewiseLinear):
                self._choices += [weights[j] * measure.decoder_scores(a) for a in measure.actions]
            elif not isinstance(measure, Linear):  # A linear term is already in the scores.
                raise TypeError(f"{instance.describe(j)} is rewarded, but has no bound on a box.")
        self.charges += [cost.charge for cost in self.costs.all]
        self.width = self.n_boxed + self.costs.width
        self.n_roots = int(np.prod([choice.shape[1] for choice in self._choices], dtype=float))

    @cached_property
    def roots(self) -> Array:
        return every_sum(self._choices)

    @cached_property
    def scale(self) -> float:
        """About how much the reduced cost can vary, as a scale for the solvers."""
        linear = float(self.p @ np.ptp(self.roots, axis=1))
        return _LEAST_SCALE + linear + sum(weight for _, weight, _ in self.rewards)

    @cached_property
    def root_codes(self) -> Array:
        return np.arange(self.n_roots) * self._choices[0].shape[1] // self.n_roots

    @cached_property
    def boxed(self) -> Outcomes:
        return stack([measure.coordinates for measure, _, _ in self.rewards], self.p)

    def merged(self, classes: Array) -> Lagrangian:
        """The same with its one reward on these merged classes, and the rest under its chord."""
        ((measure, weight, _),), coarse = self.rewards, copy(self)
        table = np.eye(classes.max() + 1)[classes].T @ self.boxed.joint
        outcomes = Outcomes(self.p, table, np.zeros(len(table), int), np.empty(0))
        information = Information(outcomes, measure.f_information.f)
        chord = measure.worth(self.boxed.given_k / self.p)
        chord -= information.worth(outcomes.given_k / self.p)
        coarse.rewards = [(information, weight, slice(len(table)))]
        coarse.classes, coarse.boxed, coarse.n_boxed = classes, outcomes, len(table)
        coarse.roots = self.roots + weight * (chord[:, None] + _CHORD_ROUNDING)
        coarse.width = len(table) + self.costs.width
        return coarse

    def first_box(self) -> tuple[Array, Array]:
        """The least and the greatest ratio that any one symbol gives each outcome."""
        if not self.n_boxed:
            return np.empty((0, 1)), np.empty((0, 1))
        x, m = self.boxed.ratios(self.boxed.given_k)
        seen = np.broadcast_to(m > 0, x.shape)
        low = x.min(axis=1, where=seen, initial=np.inf, keepdims=True)
        high = x.max(axis=1, where=seen, initial=0.0, keepdims=True)
        return low * (1 - _OUTWARDS), high * (1 + _OUTWARDS)

    def shrink(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Tighten boxes by the fact that the ratios average 1 in each context."""
        mean, share = self.boxed.mean, self.boxed.share[:, None]
        below, above = mean(low), mean(high)
        margin = _OUTWARDS * (1 + above)
        least = np.minimum(np.maximum(high - (above - 1 + margin) / share, low), high)
        return least, np.minimum(np.maximum(low + (1 - below + margin) / share, least), high)

    def heights(self, x: Array) -> Array:
        """h at each outcome's ratio."""
        with np.errstate(all="ignore"):
            parts = [weight * measure.heights(x[rows]) for measure, weight, rows in self.rewards]
        return parts[0] if len(parts) == 1 else np.vstack([x[:0], *parts])

    def ends(self, low: Array, high: Array) -> Array:
        """The boxes with their secants: lo, hi, and each line's values there, as [4, k, cell]."""
        ends = np.array([low, high, low, high])
        with np.errstate(all="ignore"):
            for measure, weight, rows in self.rewards:
                ends[2:, rows] = measure.secants(low[rows], high[rows])
                ends[2:, rows] *= weight
        return ends

    def blame(self, gaps: Array, ends: Array) -> Array:
        """Each coordinate's part in the secant gap, from each line's height above `heights`."""
        parts = [m.blame(gaps[rows], *ends[:2, rows]) for m, _, rows in self.rewards]
        return parts[0] if len(parts) == 1 else np.vstack([gaps[:0], *parts])

    def ratios(self, t: Array) -> tuple[Array, Array]:
        """Each boxed outcome's ratio, and its weight p(k)·m in the rewards."""
        rates, prior = self.boxed.rates(t), self.boxed.prior[:, None]
        if not self.boxed.conditioned:
            return rates, prior
        x, m = self.boxed.ratios(rates)
        return x, prior * m

    def reduced_cost(self, t: Array, scores: Array) -> Array:
        """The reduced costs of codes that lie in the cones, each with its root's scores."""
        x, mass = self.ratios(t)
        with np.errstate(all="ignore"):
            total = self.p @ (scores * t) + (mass * self.heights(x)).sum(0) - self.costs.spent(t)
        return np.where(np.isnan(total), -np.inf, total)

    def tangent_scores(self, t: Array) -> Array:
        """The scores of the boxed rewards' tangents at these codes."""
        parts = (weight * m.decoder_scores(m.tangent(t)) for m, weight, _ in self.rewards)
        return sum(parts, np.zeros_like(t))

    def intercepts(self, ends: Array, slopes: Array) -> Array:
        """Those of the lines above the rewards. `ends` stacks lo, hi, h(lo) and h(hi)."""
        low, high, at_low, at_high = ends
        reach = slopes * high
        intercepts = np.maximum(at_low - slopes * low, at_high - reach)
        return intercepts + ROUNDING * (np.abs(reach) + np.abs(intercepts))

    def line_scores(self, ends: Array, slopes: Array) -> Array:
        """The scores of those lines."""
        return self.boxed.given_y.T @ (slopes + self.boxed.mean(self.intercepts(ends, slopes)))


def _move_to_the_data(instance: Instance, weights: Array) -> list[tuple[int, int]]:
    """Let an information on the data take over the rewards' weights, where it outweighs them all.

    That is data processing. Where a label is a function of the data, the reward and that cost
    cancel on a whole face of the simplex, which no number of boxes could cover.
    """
    rewarded = [int(j) for j in np.flatnonzero(weights > 0)]
    if instance.n_named_codes or not rewarded:
        return []
    total = weights[rewarded].sum()
    shortfall = _NEARLY if len(instance.p) <= _FEW_SYMBOLS else 0.0
    for k in np.flatnonzero(-weights >= total * (1 - shortfall)).tolist():
        if all(is_under(instance, j, k) for j in rewarded):
            weights[k] += total
            weights[rewarded] = 0.0
            return [(j, k) for j in rewarded]
    return []
