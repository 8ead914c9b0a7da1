"""Blahut-Arimoto steps with momentum, for programs whose costs are KL informations or linear.

A step replaces the program by its `surrogate` at the present channel, and takes that one's best
channel at the present shares. So it cannot lose, and it costs only a few matrix products, however
many classes there are. For I(S;U) − β I(Y;U) it is the familiar

    p(u|y) ∝ p(u) exp(Σ_s p(s|y) log p(s|u) / β).

Reference, for the momentum: O'Donoghue and Candès, "Adaptive restart for accelerated gradient
schemes", Foundations of Computational Mathematics 15 (2015), 715–732.
"""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.surrogate import Response, Surrogate, Weights, normalise_rows

_TINY = 1e-300  # Keeps the logarithm of a zero finite.
_EXACTLY = 1e-24  # Prices that promise no more than this meet their budgets to within rounding.
_PRICE_SHARE = 1e-4  # Between steps, the prices are found to this share of the tolerance.


def momentum(steps: Array | int) -> Array:
    """Nesterov's weight on the last move, after so many steps without a loss."""
    return np.asarray(steps / (steps + 3))


class BlahutArimoto:
    """A channel and its prices.

    Attributes:
        latest: The last step's channel, with its multipliers.
    """

    def __init__(self, instance: Instance, start: Array, prices: Array | None = None) -> None:
        self.weights = Weights(instance)
        usual = np.array([1 / budget.scale for budget in instance.budgets])
        if prices is not None:
            usual = np.where((prices > 0) & (prices < self.weights.highest_prices), prices, usual)
        self._step_from(np.log(start + _TINY), usual, _EXACTLY)

    def _surrogate(self, logits: Array) -> Surrogate:
        return Surrogate(self.weights, normalise_rows(logits)[0], logits)

    def _step_from(self, logits: Array, prices: Array, precision: float) -> Response:
        surrogate = self._surrogate(logits)
        self.latest = surrogate.at_best_prices(surrogate.shares, prices, precision)
        return self.latest

    def move_to(self, channel: Array) -> None:
        """Go on from a channel with other codes."""
        self._step_from(np.log(channel + _TINY), self.latest.prices, _EXACTLY)

    def iterate(self, run: Run, tolerance: float, max_steps: int) -> None:
        """Step until no code's reduced cost is above `tolerance`."""
        present, before, streak = self.latest, self.latest, 0
        for _ in range(max_steps):
            if run.expired:
                break
            logits = present.log_channel - before.log_channel
            logits *= momentum(streak)
            logits += present.log_channel
            trial = self._step_from(logits, present.prices, _PRICE_SHARE * tolerance)
            if streak and trial.value < present.value - present.rounding:
                self.latest, streak = present, 0
                continue
            gain = trial.value - present.value
            present, before, streak = trial, present, streak + 1
            if gain <= _PRICE_SHARE * tolerance and trial.reduced_costs.max() <= tolerance:
                break
        self._step_from(present.log_channel.copy(), present.prices, _EXACTLY)

    def reweigh(self, run: Run, columns: Array, first_gap: float, tolerance: float) -> None:
        """Find the best shares for these columns. Steps alone are slow to fill or empty a code."""
        surrogate = Surrogate(self.weights, columns, np.log(columns + _TINY))
        found = surrogate.solve(self.latest.prices, first_gap, tolerance, run)
        self.latest = surrogate.at_best_prices(found.shares, found.prices, _EXACTLY)
