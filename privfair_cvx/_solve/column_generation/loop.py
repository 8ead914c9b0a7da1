"""Column generation: solve the master, price, add the improving columns, and repeat."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from privfair_cvx._base.errors import SolverError
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.master import Master, master_for
from privfair_cvx._solve.column_generation.pricing import NewColumns, price_heuristically
from privfair_cvx._solve.column_generation.rays import generate_rays, has_few_rays
from privfair_cvx._solve.local.run import Run

# A round is idle if the objective gains less than the first share of the largest reduced cost, and
# that is still above the second share of its lowest value so far.
_IDLE_GAIN, _IDLE_REDUCED_COST = 0.01, 0.9
_STUCK = 2  # One idle round is common. After two, the master changes how it adds columns.
_HAND_OVER = 20  # A master that suits the program needs fewer rounds.


def generate_columns(state: DualBound, run: Run, max_rounds: int, rng: np.random.Generator) -> None:
    """Improve `run.channel` and the proof in `state`, with no floor and no limit on codes."""
    if has_few_rays(state.instance):
        generate_rays(state, run, max_rounds)
        return
    master, progress = master_for(state.instance, state.effort), _Progress()
    master.start(run)
    for rounds_left in reversed(range(max_rounds)):
        progress.note_objective(master.objective)
        _keep_if_best(state, master.solution, run)
        if state.compare(progress.best):
            return
        if not state.effort.allowance and progress.gain < state.effort.tolerance:
            run.status = "converged"
            return  # No proof is wanted, so the multipliers need not settle too.
        if progress.idle >= master.patience or progress.rounds >= _HAND_OVER:
            successor = _successor(master, run)
            if successor is not master:
                master, progress = successor, _Progress(progress.best)
                continue
        lagrangian = state.lagrangian(master.duals)[0]
        is_last = not rounds_left or progress.idle >= master.patience or state.effort.expired
        columns = None
        if not is_last:
            target = state.target(lagrangian, progress.best)
            columns = price_heuristically(lagrangian, master.solution, state.effort, target, rng)
            if columns is None and master.is_rough:
                columns = NewColumns.none(lagrangian)
        if columns is None:
            columns = state.tighten(master.duals, progress.best, hurry=not is_last)
            if state.compare(progress.best) or columns is None:
                return
            if not len(columns) and (master.solution.status == "converged" or state.limited):
                return  # There is nothing to add, and solving the master again would not help.
        if is_last or state.effort.expired:
            state.limited = True
            return
        progress.note_pricing(columns)
        try:
            names = lagrangian.root_codes[columns.roots]
            master.add(columns, names, stuck=progress.idle >= _STUCK)
        except SolverError:  # The master keeps its last solution, and the next round is the last.
            progress.idle = master.patience


def _successor(master: Master, run: Run) -> Master:
    """A master that goes on from the best channel so far, or else the same one."""
    successor = master.successor()
    if successor is None or master.effort.expired:
        return master
    try:
        successor.start(Run(run.channel, prices=run.prices))
    except SolverError:
        return master
    return successor


def _keep_if_best(state: DualBound, solution: Run, run: Run) -> None:
    """Make the master's solution the incumbent, if it is feasible and no worse."""
    instance = state.instance
    reading = instance.read(solution.channel)
    if not instance.phase_one and instance.broken(reading.values):
        return
    lead = reading.objective - run.history[-1].objective if run.history else 0.0
    if lead >= -state.effort.tolerance:  # Prices go on improving after the channel has stopped.
        run.prices = solution.prices
    if lead >= 0:
        run.status = solution.status
        run.step(solution.channel, reading)


@dataclass
class _Progress:
    """The master's best objective, and for how many rounds it has been idle."""

    best: float = -math.inf
    rounds: int = 0
    idle: int = 0
    gain: float = math.inf
    _lowest_reduced_cost: float = math.inf

    def note_objective(self, objective: float) -> None:
        self.gain, self.best = objective - self.best, max(self.best, objective)

    def note_pricing(self, columns: NewColumns) -> None:
        largest, self.rounds = columns.largest_reduced_cost, self.rounds + 1
        unmoved = largest > _IDLE_REDUCED_COST * self._lowest_reduced_cost
        is_idle = not len(columns) or (unmoved and self.gain < _IDLE_GAIN * largest)
        self.idle = self.idle + 1 if is_idle else 0
        self._lowest_reduced_cost = min(self._lowest_reduced_cost, largest or math.inf)
