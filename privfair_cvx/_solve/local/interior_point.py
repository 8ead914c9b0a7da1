"""A primal-dual interior-point method for a smooth program, or for its convex subproblem.

For a falling barrier weight μ, it maximises over channels W whose rows sum to 1

    rewards(W) − costs(W) − Σ penalty(budget) + μ Σ_y p(y) Σ_u log(W[y, u] − floor),

subject to E·diag(p)·W = 0, the equations of any budgets of zero. Other budgets are kept by the
method of multipliers. `newton_system` finds each step, and a backtracking line search on the same
function accepts it. The rewards are convex, so the limit is stationary and need not be optimal.
With their decoders held they are linear, and the problem is the convex subproblem.

Reference: Wächter and Biegler, "On the implementation of an interior-point filter line-search
algorithm for large-scale nonlinear programming", Mathematical Programming 106 (2006), 25–57. The
rule for lowering μ and the safeguard on the multipliers are of their kind. The line search is not.
"""

from __future__ import annotations

import math
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._model.language.feasible import restore_feasibility
from privfair_cvx._model.language.instance import Instance, Reading, weigh
from privfair_cvx._solve.local.newton_system import Curvature, newton_step
from privfair_cvx._solve.local.run import Run

_NOISE = 1e-12  # A smaller price, times its budget's scale, is zero.
_TINY = 1e-300  # Keeps a logarithm or a quotient finite at zero.
_LEAST_SLACK = 1e-100  # Its inverse square is still a float.

_MU_FACTOR = 8  # What μ is divided by, once a step promises less than the barrier's own gap.
_EAGERNESS = 10  # An eager solve lowers μ when a step promises this many times that gap.
_FINAL_SHARE = 0.25  # The share of the tolerance that the barrier's gap ends at.
# A rare symbol hardly shows in the gap, but a global bound needs its λ too. So a converged solve
# takes a few more steps, while any one row's gap is above this many tolerances.
_ROW_TOLERANCES, _EXTRA_STEPS = 30, 4
_MOST_STALLS = 12  # Steps that the line search may refuse.
_JAMMED = (1e-6, 1e-2)  # A refused step that promised more restarts at its promise, within these.

_SHRINK = 0.02  # The least factor by which one step scales a slack or its multiplier.
_MOST_HALVINGS, _ARMIJO = 30, 1e-3  # A step must bring this share of what it promised.
_MERIT_ROUNDING = 1e-14  # As a share of the terms' size.
_DUAL_RANGE = (1e-2, 1e4)  # A multiplier stays within these multiples of μ / slack.
_DAMPING = (1e-9, 0.1, 1.0)  # The least, first and greatest damping of the rewards' curvature.
_RELIEF = 0.2  # A full step scales the damping by this, and each halving doubles it.

# A budget's first price is such that its limit is worth this share of the rewards, or of the least.
_FIRST_SHARE, _LEAST_REWARDS = 0.3, 1e-6
_POWERS = (8.0, 2e3)  # A penalty's first and greatest. A higher power is too stiff for a step.
_PROGRESS = 0.25  # The power doubles whenever the error has not fallen to this share.
_LARGEST_EXPONENT = 200  # Far past a limit, a price stays a float.


@dataclass
class _Penalty:
    """What stands in for the budget Σ coefficients × terms ≤ limit.

    It is price · limit · (value / limit)^(power + 1) / (power + 1). That is convex and smooth at
    any scale of the limit, and its slope is the next estimate of the price.
    """

    coefficients: Array
    limit: float
    price: float
    power: float = _POWERS[0]
    last_error: float = math.inf

    def slope(self, reading: Reading) -> float:
        exponent = self.power * math.log(self.spent(reading) / self.limit + _TINY)
        return self.price * math.exp(min(exponent, _LARGEST_EXPONENT))

    def spent(self, reading: Reading) -> float:
        return weigh(self.coefficients, reading.values)

    def value(self, reading: Reading) -> float:
        return self.slope(reading) * self.spent(reading) / (self.power + 1)

    def error(self, reading: Reading) -> float:
        """What the slack or the excess is worth, in units of the objective."""
        return self.slope(reading) * abs(self.spent(reading) - self.limit)

    def update(self, reading: Reading, mu: float) -> None:
        error = self.error(reading)
        self.price = max(self.slope(reading), mu / self.limit)
        if error > max(_PROGRESS * self.last_error, mu):
            self.power = min(2 * self.power, _POWERS[1])
        self.last_error = error


class _Slopes(NamedTuple):
    """The Lagrangian at a channel.

    Attributes:
        weights: Each term's net weight.
        gradient: As [y, u], with each row divided by p(y).
        of_penalties: For each budget, the vector whose square is its penalty's curvature.
    """

    weights: Array
    gradient: Array
    of_penalties: list[Array]


class InteriorPoint:
    """A channel, the multipliers of its floor, and μ. On the central path the gap is μ × codes.

    Attributes:
        eager: Whether to lower μ at nearly every step. That halves the steps, and may end at
            another stationary point.
        damping: What is added to the size of each eigenvalue of the rewards' curvature.
        floor_value: What the floor costs, by its multipliers.
    """

    def __init__(
        self, instance: Instance, start: Array, *, gap: float, prices: Array | None = None
    ) -> None:
        """Begin near `start`, at the point of the central path that has this gap."""
        self.instance, self.eager, self.damping, self.floor_value = (
            instance,
            False,
            _DAMPING[1],
            0.0,
        )
        informations = {j: m.f_information for j, m in enumerate(instance.measures)}
        self._terms = {j: informations[j] for j in (*instance.rewards, *instance.costs)}
        self._rewards = np.maximum(instance.weights, 0.0)
        self._costs = np.maximum(-instance.weights, 0.0)
        self._held: Array | None = None  # The rewards' scores, while their decoders are held.
        self._centre(start, gap)
        self._sigma = np.zeros((len(instance.equations), start.shape[1]))  # Their multipliers.
        self._penalties = {}
        for k, budget in enumerate(instance.budgets):
            if budget.cone is None:
                rewards = weigh(self._rewards, self.reading.values) + _LEAST_REWARDS
                guess = _FIRST_SHARE * rewards / budget.limit if prices is None else prices[k]
                price = max(guess, self.mu / budget.limit)
                self._penalties[k] = _Penalty(budget.coefficients, budget.limit, price)

    def _centre(self, channel: Array, gap: float) -> None:
        instance, self.mu = self.instance, gap / channel.shape[1]
        self.channel = np.asfortranarray(
            restore_feasibility(instance, (1 - gap) * channel + self.mu)
        )
        self.slack = np.maximum(self.channel - instance.floor, _LEAST_SLACK)
        self.dual = self.mu / self.slack
        self.reading = instance.read(self.channel)

    def moved_to(self, channel: Array) -> InteriorPoint:
        """A copy at a channel with other codes, which keeps μ and what is known of the prices."""
        moved = copy(self)
        moved._penalties = {k: copy(penalty) for k, penalty in self._penalties.items()}
        moved._sigma = np.zeros((len(self._sigma), channel.shape[1]))
        moved._centre(channel, self.mu * channel.shape[1])
        return moved

    def run(
        self,
        run: Run,
        *,
        tolerance: float,
        max_iterations: int,
        decoders: list[Array] | None = None,
        roughly: bool = False,
    ) -> None:
        """Step until the stationarity gap is within `tolerance`, and record each step in `run`.

        Given the rewards' `decoders`, hold those fixed. To solve `roughly` is to stop as soon as
        both the barrier's gap and a step's promise are that small, which gives poor multipliers.
        """
        instance, n_codes = self.instance, self.channel.shape[1]
        self._held = instance.reward_scores(decoders, self._rewards) if decoders else None
        final_mu, stalls, promise = _FINAL_SHARE * tolerance / n_codes, 0, math.inf
        for iteration in range(max_iterations + 1):
            if iteration or not run.history:
                run.step(self.channel, self.reading)
            slopes = self._slopes(self.channel, self._sigma)
            multipliers = slopes.gradient.max(axis=1)
            shortfall = multipliers[:, None] - slopes.gradient
            row_gaps = (shortfall * self.slack).sum(axis=1)
            error = sum(penalty.error(self.reading) for penalty in self._penalties.values())
            near = roughly and max(promise, self.mu * n_codes) + error <= tolerance
            converged = near or instance.p @ row_gaps + error <= tolerance
            if converged:
                if near or row_gaps.max() <= _ROW_TOLERANCES * tolerance or stalls >= _EXTRA_STEPS:
                    break
                stalls += 1
            if iteration == max_iterations or stalls > _MOST_STALLS or run.expired:
                break
            try:
                with np.errstate(all="ignore"):  # The search refuses a step that overflows.
                    promise, moved = self._step(slopes._replace(gradient=-shortfall))
            except np.linalg.LinAlgError:
                break
            stalls += not moved
            self._update_barrier(promise, final_mu, moved=moved)
        run.status = "converged" if converged else "iteration_limit"
        self._report(run, multipliers, shortfall)

    def _update_barrier(self, promise: float, final_mu: float, *, moved: bool) -> None:
        gap = self.mu * self.channel.shape[1]
        # The method of multipliers needs each barrier problem solved before it updates a price.
        eagerness = _EAGERNESS if self.eager and not self._penalties else 1
        if not moved and promise > max(_JAMMED[0], gap):  # It is jammed against the floor.
            self._centre(self.channel, min(promise, _JAMMED[1]))
        elif promise <= eagerness * gap or not moved:
            self.mu = max(min(self.mu, final_mu), self.mu / _MU_FACTOR)
            for penalty in self._penalties.values():
                penalty.update(self.reading, self.mu)

    def _report(self, run: Run, multipliers: Array, shortfall: Array) -> None:
        instance, prices = self.instance, np.zeros(len(self.instance.budgets))
        for k, penalty in self._penalties.items():
            prices[k] = penalty.slope(self.reading)
        felt = prices * [budget.scale for budget in instance.budgets] > _NOISE
        self.floor_value = instance.floor * float((instance.p @ shortfall).sum())
        self._multipliers = multipliers
        run.duals = Duals(multipliers, np.where(felt, prices, 0.0))
        run.prices = np.where([b.cone is None for b in instance.budgets], prices, np.inf)
        run.channel = restore_feasibility(instance, self.channel)

    def reduced_costs(self, columns: Array) -> Array:
        """Those of positive columns that meet the equations, at the last run's multipliers.

        A term is homogeneous in a column, so its value there is its gradient times the column.
        """
        gradient = self._slopes(columns, np.empty(0)).gradient - self._multipliers[:, None]
        return self.instance.p @ (gradient * columns) / (self.instance.p @ columns)

    def _slopes(self, channel: Array, sigma: Array) -> _Slopes:
        """The gradient at `channel`, with the prices of the present point."""
        instance, reading, held = self.instance, self.reading, self._held
        weights = self._rewards - self._costs if held is None else -self._costs
        for penalty in self._penalties.values():
            weights = weights - penalty.slope(reading) * penalty.coefficients
        wanted = self._terms if held is None else instance.costs
        parts = {j: self._terms[j].gradient(channel) for j in wanted}
        gradient = np.zeros_like(channel) if held is None else held.copy(order="F")
        for j, part in parts.items():
            gradient += weights[j] * part
        if len(sigma):
            gradient -= (sigma.T @ instance.equations).T
        of_penalties = [
            np.sqrt(penalty.slope(reading) * penalty.power / (penalty.spent(reading) + _TINY))
            * sum(penalty.coefficients[j] * parts[j] for j in parts if penalty.coefficients[j])
            for penalty in self._penalties.values()
        ]
        return _Slopes(weights, gradient, of_penalties)

    def _curvature(self, slopes: _Slopes) -> Curvature:
        instance, channel = self.instance, self.channel
        p_u, diagonal = instance.p @ channel, self.dual / self.slack
        of_rewards, others = [np.empty((0, *channel.T.shape))], []
        for j, term in self._terms.items():
            weight = float(slopes.weights[j])
            if weight > 0:
                of_rewards.append(math.sqrt(weight) * term.hessian_factor(channel))
            elif weight < 0 and not term.outcomes.is_data:
                others.append((math.sqrt(-weight) * term.hessian_factor(channel), 1))
            elif weight < 0:
                # On the data, with h = t f″(t) and κ = Σ p t h, the Hessian in a column is
                # (diag f″ − h·hᵀ / κ + (κ − h)(κ − h)ᵀ / κ) / p(u). Under KL, h = κ = 1.
                t = channel / p_u
                second = term.f.curvature(t)
                diagonal -= second * (weight / p_u)
                h = t * second
                kappa = instance.p @ (t * h) + _TINY
                scale = np.sqrt(-weight / (p_u * kappa))
                others.append(((h * scale).T[None], -1))
                if term.f.name != "kl":
                    others.append((((kappa - h) * scale).T[None], 1))
        if len(self._sigma):
            others.append((instance.equations[:, None, :] / np.sqrt(p_u)[:, None], 0))
        groups = [*((block, -1) for block in of_rewards), *others]
        features = np.concatenate([block for block, _ in groups])
        signs = np.array([sign for block, sign in groups for _ in range(len(block))])
        return Curvature(diagonal, features, signs, sum(map(len, of_rewards)), slopes.of_penalties)

    def _merit(self, channel: Array, slack: Array, reading: Reading) -> float:
        """The function of the module's docstring, with the equations at their multipliers."""
        p = self.instance.p
        merit = self.mu * float(np.log(slack).sum(axis=1) @ p) - weigh(self._costs, reading.values)
        if self._held is None:
            merit += weigh(self._rewards, reading.values)
        else:
            merit += float((p @ (self._held * channel)).sum())
        if len(self._sigma):
            merit -= float(np.vdot(self.instance.equations * p @ channel, self._sigma))
        return merit - sum(penalty.value(reading) for penalty in self._penalties.values())

    def _step(self, slopes: _Slopes) -> tuple[float, bool]:
        """Take one step. Return the gain that it promised, and whether the search accepted it."""
        instance, slack, has_equations = self.instance, self.slack, len(self._sigma) > 0
        curvature, centred_dual = self._curvature(slopes), self.mu / slack
        residual, violation = slopes.gradient + centred_dual, np.zeros(curvature.features.shape[:2])
        if has_equations:
            equations, root = curvature.signs == 0, np.sqrt(instance.p @ self.channel)
            violation[equations] = instance.equations * instance.p @ self.channel / root
        step, weights = newton_step(instance.p, curvature, residual, violation, self.damping)
        del curvature  # On a large source it is most of the memory.
        if has_equations:
            self._sigma += weights[equations] / root
            residual -= instance.equations.T @ (weights[equations] / root)
        promise = abs(float(instance.p @ (residual * step).sum(axis=1)))
        drain = -(instance.p @ step) / (instance.p @ slack)
        step /= slack

        # Clipping entry by entry keeps one symbol from holding back the rest. But it would warp
        # a code that is being drained whole, and linear equations would not survive it at all.
        longest = (1 - _SHRINK) / max(-step.min() if has_equations else drain.max(), 1 - _SHRINK)
        charged = np.maximum(self._rewards * (self._held is None) - slopes.weights, 0.0)
        rounding = _MERIT_ROUNDING * (1 + weigh(charged, 1 + self.reading.values))
        needed = self._merit(self.channel, slack, self.reading) - rounding
        room = 1 - slack.shape[1] * instance.floor
        for halvings in range(_MOST_HALVINGS):
            length = longest / 2**halvings
            trial = slack * np.maximum(1 + length * step, _SHRINK)
            trial *= room / trial.sum(axis=1, keepdims=True)
            channel = trial + instance.floor
            reading = instance.read(channel)
            if self._merit(channel, trial, reading) >= needed + _ARMIJO * length * promise:
                break
        else:
            self.dual, self.damping = centred_dual, _DAMPING[2]
            return promise, False
        self.damping *= 2.0**halvings if halvings else _RELIEF
        self.damping = min(max(self.damping, _DAMPING[0]), _DAMPING[2])
        dual = self.dual + length * (centred_dual - self.dual * (1 + step))
        dual, centred_dual = np.maximum(dual, _SHRINK * self.dual), self.mu / trial
        dual = np.maximum(dual, _DUAL_RANGE[0] * centred_dual)
        self.dual = np.minimum(dual, _DUAL_RANGE[1] * centred_dual)
        self.channel, self.slack, self.reading = channel, trial, reading
        return promise, True
