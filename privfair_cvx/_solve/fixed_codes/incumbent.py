"""The best channel that is known, against which the tree prunes."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.feasible import lift, restore_feasibility
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.fixed_codes.limits import work_per_node
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.codes import merge_codes
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Joint, Newton

_WORTHWHILE = 0.05  # The share of the tolerance that a channel must promise to gain.
_CAUTION = 2.0  # A channel that breaks a constraint is charged this many times its price.
_PATIENCE = 4  # After a local solve that gains nothing, wait for this many times the offers.
_JOINT_STEPS = 60  # The tree offers a better start soon enough, if these do not converge.
_WORK_PER_STEP = {"newton": 1, "joint": 5}  # A step of each costs as much as so many nodes.
_UNUSED = 1e-9  # A code whose merging loses less is solver noise.


class Incumbent:
    """A run whose channel only improves.

    Attributes:
        objective: That of the run's channel, or −∞ if it is not feasible.
        work: What its local solves have cost, in the units of `limits`.
    """

    def __init__(self, instance: Instance, run: Run, effort: Effort) -> None:
        self.instance, self.run, self._effort = instance, run, effort
        self.objective = self._score(run.channel)
        self.work = self._n_offers = self._next_solve = 0

    def _score(self, channel: Array) -> float:
        instance, reading = self.instance, self.instance.read(channel)
        counted = [b for b in instance.budgets if not (instance.phase_one and b.elastic)]
        is_feasible = all(b.excess(reading.values) <= b.tolerance for b in counted)
        return reading.objective if is_feasible else -np.inf

    def offer(self, channel: Array, values: Array, prices: Array) -> None:
        """Solve locally from a relaxation's answer, if that promises a better channel."""
        instance = self.instance
        self._n_offers += 1
        if self._n_offers < self._next_solve:
            return
        merit = instance.objective(values)
        for price, budget in zip(prices, instance.budgets, strict=True):
            if price and not (instance.phase_one and budget.elastic):
                merit -= _CAUTION * price * max(budget.excess(values), 0.0)
        wanted = self.objective + _WORTHWHILE * self._effort.tolerance
        if merit > wanted:
            self.solve_from(channel)
            if not self.objective > wanted:
                self._next_solve = _PATIENCE * self._n_offers

    def solve_from(self, start: Array) -> None:
        """Run a local method, and keep its end or its start if either is the best so far."""
        instance, start = self.instance, lift(start, self.instance.floor)
        local = Run(start, deadline=self._effort.deadline)
        is_smooth = methods.fastest(instance) == "newton"
        settings = Newton() if is_smooth else Joint(max_iterations=_JOINT_STEPS)
        with suppress(SolverError):  # The start may still be an improvement.
            methods.method_named(settings.name).solve(instance, settings, local)
        self.work += _WORK_PER_STEP[settings.name] * len(local.history) * work_per_node(start.size)
        merged = merge_codes(instance, local.channel, max_loss=_UNUSED)
        for channel in (merged, local.channel, start):
            channel = restore_feasibility(instance, channel)
            if (objective := self._score(channel)) > self.objective + 2 * _UNUSED:
                run = self.run
                run.step(channel, instance.read(channel))
                run.status, run.blocks, run.duals = local.status, local.blocks, local.duals
                run.prices = run.prices if local.prices is None else local.prices
                self.objective = objective
