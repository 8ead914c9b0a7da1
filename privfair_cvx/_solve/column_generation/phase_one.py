"""Phase I: find a feasible channel, or prove that there is none.

A budget is *elastic* if a constant channel may break it, as a lower limit on a reward is. Such a
channel meets all the others, so phase I solves

    maximise s  subject to  excess[k](W) / scale[k] + s ≤ 0  for each elastic budget k,

within the other budgets, by the same column generation as the program itself. It stops as soon as
s is positive. A negative bound on s is a proof of infeasibility. See Boyd and Vandenberghe,
Convex Optimization, section 11.4.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.progress import progress_bar
from privfair_cvx._model.language.feasible import meets_exactly, roundings
from privfair_cvx._model.language.instance import ELASTIC_TOLERANCE, NEAR_MISS, Instance
from privfair_cvx._solve.column_generation.convex import is_convex, solve_convex
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.loop import generate_columns
from privfair_cvx._solve.column_generation.master import MAX_CODES, takes_steps
from privfair_cvx._solve.column_generation.starts import Starts, first_channel
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Global

_FINEST = 2 * ELASTIC_TOLERANCE  # The tolerance that tells a narrow miss from a constraint met.
_MOST_COPIED = 64  # Symbols, past which a code for each would make too wide a start.


def needs_phase_one(instance: Instance) -> bool:
    """Whether a constant channel may be infeasible."""
    return instance.at_constant is None and any(budget.elastic for budget in instance.budgets)


def find_feasible(
    instance: Instance, settings: Global, effort: Effort, start: Array | None, starts: Starts
) -> tuple[Array | None, DualBound]:
    """A feasible channel, perhaps with too many codes, or else None and a proof that none is.

    Where the budgets leave no room at all, the channel may be only nearly feasible.
    """
    run, state = maximise_slack(instance, settings, effort, start, starts)
    reading = instance.read(run.channel)
    if state.proof.bound < 0 and instance.broken(reading.values):
        return None, state
    if instance.miss(reading.values) <= NEAR_MISS:
        return run.channel, state
    budgets = [budget for budget in instance.budgets if budget.elastic]
    worst = max(budgets, key=lambda budget: budget.excess(reading.values) / budget.scale)
    raise SolverError(
        f"No channel was found that meets {worst.name}, and no bound rules one out: the best "
        f"misses by {worst.excess(reading.values):.2g}. Loosen it, or raise any limit on the work."
    )


def maximise_slack(
    instance: Instance, settings: Global, effort: Effort, start: Array | None, starts: Starts
) -> tuple[Run, DualBound]:
    """Solve phase I until the sign of its optimum is known, or cannot be told."""
    phase = instance.in_phase_one()
    if (copy := _copy_if_needed(instance)) is not None:
        return Run(copy, history=[phase.read(copy)]), DualBound.begin(phase, effort)
    run, state = _solve(phase, settings, effort, start, starts)
    if state.proof.bound < 0 or not -effort.tolerance < run.history[-1].objective < 0:
        return run, state
    for rounded in roundings(instance, run.channel):
        if meets_exactly(instance, rounded):
            return Run(rounded, history=[phase.read(rounded)]), state
    if effort.tolerance > _FINEST and run.history[-1].objective < -ELASTIC_TOLERANCE:
        # The limit lies so near the edge of what is possible that only a finer search can tell.
        finer = replace(effort, tolerance=_FINEST)
        run, state = _solve(phase, settings, finer, run.channel, starts)
    return run, state


def _solve(
    phase: Instance, settings: Global, effort: Effort, start: Array | None, starts: Starts
) -> tuple[Run, DualBound]:
    if is_convex(phase):
        run, state = solve_convex(phase, effort)
    else:
        state = DualBound.begin(replace(phase, floor=0.0), effort)
        run = Run(first_channel(phase, start, starts.rng))
        with progress_bar(starts.progress, "phase I") as state.effort.bar:
            generate_columns(state, run, settings.max_iterations, starts.rng)
    if run.status == "interrupted":
        raise KeyboardInterrupt  # There is no feasible channel yet to hand back.
    return run, state


def _copy_if_needed(instance: Instance) -> Array | None:
    """The channel that copies the data, if it is feasible and is the best start.

    It is if no channel has more slack, or if the master takes that many codes in its stride.
    """
    size = len(instance.p)
    if instance.n_named_codes or instance.floor or size > MAX_CODES:
        return None
    if not (takes_steps(instance) or (at_extremes(instance) and size <= _MOST_COPIED)):
        return None
    return None if instance.broken(instance.read(np.eye(size)).values) else np.eye(size)


def at_extremes(instance: Instance) -> list[int]:
    """The elastic budgets that hold only with each of their terms at its best extreme."""
    least, most = instance.extremes
    return [
        k
        for k, budget in enumerate(instance.budgets)
        if budget.elastic
        and abs(budget.excess(np.where(budget.coefficients > 0, least, most))) <= budget.tolerance
    ]


def without_room(instance: Instance, channel: Array) -> list[int]:
    """The budgets that no channel meets strictly, going by phase I's `channel`.

    Where several are tight, as the two halves of an equality are, each may have room alone.
    """
    values = instance.read(channel).values
    if instance.miss(values) < -ELASTIC_TOLERANCE:
        return []
    tight = [
        k
        for k, budget in enumerate(instance.budgets)
        if budget.elastic and budget.excess(values) > -NEAR_MISS * budget.scale
    ]
    return tight if len(tight) == 1 else at_extremes(instance)
