"""The rate-distortion problem that lies under a program of KL informations and linear terms.

Write a channel's column as m·t, where m = p(u) is the code's *share* and t is its posterior over
the prior. Take each term's tangent at a channel with the posteriors t₀. A reward lies above its
tangent. By data processing, a KL cost lies under its tangent plus its `curvature` times

    Δ = Σ_y p(y) Σ_u W[y, u] log(W[y, u] / (m[u] t₀[y, u])),

for any shares m. That gives a convex problem under the program, whose budgets are no looser, and
which touches it at that channel. At given prices, let g be the weighted tangents' scores and let T,
the *temperature*, be the weighted curvatures. The best channel and its value are then

    W[y, u] ∝ m[u] t₀[y, u] exp(g[y, u] / T),
    Φ(m, prices) = T Σ_y p(y) log Σ_u m[u] t₀[y, u] exp(g[y, u] / T) + Σ price × limit.

Φ is convex in the prices and concave in the shares, and Newton's method finds both. Where the only
information is I(Y;U), the surrogate is the program itself.

References: Blahut, "Computation of channel capacity and rate-distortion functions", IEEE
Transactions on Information Theory 18 (1972). Koenker and Mizera, "Convex optimization, shape
constraints, compound decisions, and empirical Bayes rules", JASA 109 (2014), for the shares.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.terms.roles import Linear, Measure, Reward
from privfair_cvx._solve.local.run import Run

_LEAST_LOG = -115.0  # Entries stay above 1e-50, so that no product of a few of them underflows.
_LEAST_TEMPERATURE = 1e-10  # Keeps a step finite where no cost has a price.
_PRICE_BARRIER = 1e-11  # Keeps each price positive, and costs this much of the objective.
_HIGHEST_PRICE = 1e6  # Times the budget's scale. A budget that the codes cannot meet ends here.
_PRICE_FACTOR, _PRICE_STEPS = 4.0, 40  # One step changes a price by at most that factor.
_MOST_HALVINGS = 20
_ROUNDING = 1e-14  # As a share of the numbers that make up Φ.
_SHARE_STEPS = 100  # A solve that converges takes about twenty.
_CENTRING = (0.03, 0.5)  # What the barrier is multiplied by after a full step, and a short one.
_TO_BOUNDARY = 0.99  # The most of a share, or of its multiplier, that one step removes.


def curvature(measure: Measure) -> float | None:
    """How many times I(Y;U)'s curvature a cost has at most, or None if that is unknown."""
    if isinstance(measure, Linear):
        return 0.0
    information = measure.f_information
    if information is None or information.f.name != "kl":
        return None
    outcomes = information.outcomes  # An information within one context is divided by its chance.
    return 1.0 if outcomes.is_data else float(outcomes.given_y.sum(axis=0).max())


def applies(instance: Instance) -> bool:
    """Whether the program has such a surrogate, and it has some curvature."""
    measures = instance.measures
    has_cones = any(budget.cone is not None for budget in instance.budgets)
    if instance.phase_one or instance.cases or has_cones:
        return False
    curvatures = [curvature(measures[j]) for j in instance.costs]
    linear = [measures[j].scores for j in instance.costs if isinstance(measures[j], Linear)]
    rewards = [measures[j] for j in instance.rewards]
    return (
        None not in curvatures
        and any(curvatures)
        and all(np.isfinite(scores).all() for scores in linear)
        and all(isinstance(measure, Reward) and measure.smooth for measure in rewards)
        and not (rewards and instance.n_named_codes)
    )


def has_rate(instance: Instance) -> bool:
    """Whether the surrogate applies with I(Y;U) among the costs, which makes its steps long."""
    return instance.absorbing is not None and applies(instance)


def normalise_rows(logits: Array) -> tuple[Array, Array]:
    """The softmax of each row, and the log of its sum. `logits` becomes the softmax's log."""
    top = logits.max(axis=1, keepdims=True)
    logits -= top
    np.maximum(logits, _LEAST_LOG, out=logits)
    channel = np.exp(logits)
    totals = channel.sum(axis=1, keepdims=True)
    channel *= 1 / totals
    log_totals = np.log(totals)
    logits -= log_totals
    return channel, (top + log_totals)[:, 0]


class Weights:
    """The objective and each budget as something to be kept low, for which we say a *row*.

    Attributes:
        of_terms: As [row, term]. Row 0 is the negated objective, whose price is 1.
        curvatures: That of each row.
        limits: Each budget's limit with room to spare, and the objective's constant.
        highest_prices: For each budget.
    """

    def __init__(self, instance: Instance) -> None:
        budgets, measures = instance.budgets, instance.measures
        self.instance = instance
        self.of_terms = np.array([-instance.weights, *(b.coefficients for b in budgets)])
        of_terms = [curvature(m) if j in instance.costs else 0.0 for j, m in enumerate(measures)]
        self.curvatures = np.maximum(self.of_terms, 0.0) @ np.array(of_terms)
        self.curvatures[0] = max(self.curvatures[0], _LEAST_TEMPERATURE)
        limits = [instance.constant, *(b.limit - 2 * max(b.room, 0.0) for b in budgets)]
        constants = [m.constant if isinstance(m, Linear) else 0.0 for m in measures]
        self.limits = limits - self.of_terms @ constants
        self.highest_prices = np.array([_HIGHEST_PRICE / b.scale for b in budgets])

    def tangents(self, columns: Array, log_t: Array, rows: Array) -> list[Array]:
        """The scores [y, u] of each row's tangent at these columns, for rows of term weights."""
        instance, totals = self.instance, [np.zeros_like(log_t) for _ in rows]
        for j in np.flatnonzero(rows.any(axis=0)).tolist():
            measure = instance.measures[j]
            is_rate = instance.is_leakage(j) and measure.f_information.f.name == "kl"
            scores = log_t if is_rate else measure.gradient(columns)
            for total, weight in zip(totals, rows[:, j], strict=True):
                if weight:
                    total += weight * scores
        return totals


@dataclass(frozen=True, eq=False)
class Response:
    """The surrogate's best channel at given shares and prices.

    Attributes:
        multipliers: λ[y], the multipliers of the row sums.
        value: Φ, with the barrier that keeps the prices positive.
    """

    surrogate: Surrogate
    shares: Array
    prices: Array
    temperature: float
    channel: Array
    log_channel: Array
    multipliers: Array
    value: float

    @property
    def rounding(self) -> float:
        """How far `value` may be off."""
        return _ROUNDING * (1 + self.temperature + self.surrogate.p @ np.abs(self.multipliers))

    @cached_property
    def new_shares(self) -> Array:
        return self.surrogate.p @ self.channel

    @cached_property
    def reduced_costs(self) -> Array:
        """What each code could gain for each unit of its share."""
        return self.temperature * np.log(self.new_shares / self.shares)

    @cached_property
    def by_prices(self) -> tuple[Array, Array, Array]:
        """Φ's gradient and Hessian in the prices, and its mixed derivatives [price, log share]."""
        surrogate, weights, p = self.surrogate, self.surrogate.weights, self.surrogate.p
        curvatures, joint = weights.curvatures[1:], p[:, None] * self.channel
        moved = self.log_channel - surrogate.log_t - np.log(self.shares)
        spent = np.array(surrogate.scores[1:]) + curvatures[:, None, None] * moved
        means = np.einsum("kyu,yu->ky", spent, self.channel)
        spent -= means[:, :, None]
        weighted = spent * joint
        hessian = np.tensordot(weighted, spent, ([1, 2], [1, 2])) / self.temperature
        return (
            weights.limits[1:] - means @ p - _PRICE_BARRIER / self.prices,
            hessian + np.diag(_PRICE_BARRIER / self.prices**2),
            np.outer(curvatures, self.new_shares) - weighted.sum(axis=1),
        )

    @property
    def free_prices(self) -> Array:
        """Which prices are not held back by their ceiling."""
        return (self.prices < self.surrogate.weights.highest_prices) | (self.by_prices[0] > 0)


class Surrogate:
    """The surrogate that touches the program at some columns, which need not sum to a channel."""

    def __init__(self, weights: Weights, columns: Array, log_columns: Array) -> None:
        self.weights, self.p = weights, weights.instance.p
        self.shares = self.p @ columns
        self.log_t = log_columns - np.log(self.shares)
        self.scores = weights.tangents(columns, self.log_t, weights.of_terms)

    def respond(self, shares: Array, prices: Array) -> Response:
        every_price = np.append(1.0, prices)
        temperature = float(every_price @ self.weights.curvatures)
        logits = self.log_t + np.log(shares)
        for price, scores in zip(every_price, self.scores, strict=True):
            logits -= price / temperature * scores
        channel, log_totals = normalise_rows(logits)
        multipliers = temperature * log_totals
        value = self.p @ multipliers + every_price @ self.weights.limits
        value -= _PRICE_BARRIER * np.log(prices).sum()
        return Response(self, shares, prices, temperature, channel, logits, multipliers, value)

    def at_best_prices(self, shares: Array, prices: Array, precision: float) -> Response:
        """Minimise Φ over the prices, until a Newton step promises less than `precision`."""
        present = self.respond(shares, prices)
        for _ in range(_PRICE_STEPS if len(prices) else 0):
            (gradient, hessian, _), free = present.by_prices, present.free_prices
            step = np.zeros(len(prices))
            step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
            if -gradient @ step <= precision:
                break
            lowest = present.prices / _PRICE_FACTOR
            highest = np.minimum(present.prices * _PRICE_FACTOR, self.weights.highest_prices)
            for _ in range(_MOST_HALVINGS):
                trial = self.respond(shares, np.clip(present.prices + step, lowest, highest))
                if trial.value <= present.value + present.rounding:
                    break
                step *= min(1.0, 1 / np.abs(step / present.prices).max()) / 2
            else:
                break
            present = trial
        return present

    def solve(self, prices: Array, first_gap: float, tolerance: float, run: Run) -> Response:
        """Maximise over the shares, until no code's reduced cost is above `tolerance`.

        This is a primal-dual interior-point method, which enters the central path at `first_gap`.
        """
        n_codes, precision = len(self.shares), tolerance**2
        barrier = first_gap / n_codes
        shares = self.shares + barrier
        present = self.at_best_prices(shares / shares.sum(), prices, precision)
        dual = barrier / present.shares
        for _ in range(_SHARE_STEPS):
            if present.reduced_costs.max() <= tolerance or run.expired:
                break
            shares = present.shares
            try:
                step, price_step = _newton_step(present, dual, barrier)
            except np.linalg.LinAlgError:
                break
            length = _longest(step)
            needed = present.value + barrier * np.log(shares).sum() - present.rounding
            for _ in range(_MOST_HALVINGS):
                moved = shares * (1 + length * step)
                guess = present.prices * np.exp(np.clip(length * price_step, -1, 1))
                guess = np.minimum(guess, self.weights.highest_prices)
                trial = self.at_best_prices(moved / moved.sum(), guess, barrier / 100)
                if trial.value + barrier * np.log(trial.shares).sum() >= needed:
                    break
                length /= 2
            else:
                break
            dual_step = barrier / (shares * dual) - 1 - step
            dual = dual * (1 + _longest(dual_step) * dual_step)
            centring = _CENTRING[0] if length > _TO_BOUNDARY / 2 else _CENTRING[1]
            barrier = max(centring * float(trial.shares @ dual), tolerance / 10) / n_codes
            present = trial
        return present


def _longest(relative_step: Array) -> float:
    """The longest part of a step that keeps positive numbers positive."""
    return _TO_BOUNDARY / max(-float(relative_step.min()), _TO_BOUNDARY)


def _newton_step(present: Response, dual: Array, barrier: float) -> tuple[Array, Array]:
    """The relative changes δ in the shares, and those that follow in the prices.

    With B the mixed derivatives and H the Hessian in the prices, δ and a multiplier ν solve

        (T Wᵀ diag(p) W + Bᵀ H⁻¹ B + diag(m × dual)) δ + ν m = T Wᵀ p + barrier,      m·δ = 0.
    """
    shares, temperature = present.shares, present.temperature
    scaled = present.channel * np.sqrt(temperature * present.surrogate.p)[:, None]
    matrix = scaled.T @ scaled
    matrix[np.diag_indices_from(matrix)] += shares * dual
    gradient = temperature * (present.new_shares - shares) + barrier
    follows = np.zeros((len(present.prices), len(shares)))
    if len(present.prices):
        (_, hessian, mixed), free = present.by_prices, present.free_prices
        follows[free] = np.linalg.solve(hessian[np.ix_(free, free)], mixed[free])
        matrix += mixed.T @ follows
    factor = cho_factor(matrix, overwrite_a=True, check_finite=False)
    ascent, normal = cho_solve(factor, np.column_stack([gradient, shares]), check_finite=False).T
    step = ascent - normal * (shares @ ascent) / (shares @ normal)
    return step, -(follows @ step) / present.prices
