"""Convex programs, which need no search: those with no reward, or with only accuracies."""

from __future__ import annotations

import itertools
import math

import numpy as np

from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.master import SteppingMaster, takes_steps
from privfair_cvx._solve.local.run import Run

HIGH_FLOOR = 1e-7  # Above this, every code costs enough for the tolerance to notice.
_MAX_ACTIONS = 10_000  # Each choice of actions is a code of the one conic problem.
_MOST_ROUNDS = 8  # Steps need one round where the only information is I(Y;U), and else a few.


def convex_codes(instance: Instance) -> int:
    """The named codes, or else one code for each choice of actions."""
    choices = math.prod(instance.measures[j].n_actions for j in instance.rewards)
    return instance.n_named_codes or choices


def is_convex(instance: Instance) -> bool:
    """Whether the program is convex, once each code stands for one choice of actions."""
    if not instance.n_named_codes:
        # Under a floor that matters, it may pay to leave an action with no code at all.
        allowed = 1 if instance.floor > HIGH_FLOOR else instance.statement.n_codes or _MAX_ACTIONS
        return 0 < convex_codes(instance) <= allowed
    return not instance.rewards


def solve_convex(
    instance: Instance, effort: Effort, solver: str | None = None
) -> tuple[Run, DualBound]:
    """One solve, whose duals are the certificate, with one cell for each code.

    Unless a conic `solver` is named, a large rate-distortion problem is left to `SteppingMaster`.
    """
    n_codes, state = convex_codes(instance), DualBound.begin(instance, effort)
    run = Run(np.full((len(instance.p), n_codes), 1 / n_codes))
    try:
        if solver is None and takes_steps(instance):
            duals = _by_steps(instance, effort, run)
        else:
            duals = _by_conic_solver(instance, effort, run, solver or "CLARABEL")
        if not state.is_closed(run.history[-1].objective):
            state.tighten(duals, run.history[-1].objective, hurry=False)
        state.stalled = not state.is_closed(run.history[-1].objective)
    except KeyboardInterrupt:
        run.interrupt(instance)
    return run, state


def _by_steps(instance: Instance, effort: Effort, run: Run) -> Duals:
    master = SteppingMaster(instance, effort)
    master.start(run)
    for _ in range(_MOST_ROUNDS):
        if master.is_rough and not effort.expired:
            master.refine()
    if master.objective == -math.inf:
        raise SolverError("No channel was found that meets the constraints.")
    run.step(master.solution.channel, instance.read(master.solution.channel))
    run.prices, run.status = master.solution.prices, master.solution.status
    return master.duals


def _by_conic_solver(instance: Instance, effort: Effort, run: Run, solver: str) -> Duals:
    from privfair_cvx._blocks.joint import JointBlock

    sizes = [instance.measures[j].n_actions for j in instance.rewards]
    actions = np.array(list(itertools.product(*map(range, sizes))))
    decoders = [
        instance.measures[j].every_decoder()[:, chosen]
        for j, chosen in zip(instance.rewards, actions.T, strict=True)
    ]
    answer, certificate = JointBlock(instance, convex_codes(instance), decoders).solve(
        solver, run.fallbacks, enough=effort.tolerance / 4, deadline=effort.deadline
    )
    run.step(answer.channel, instance.read(answer.channel))
    run.blocks, run.prices, run.status = (certificate,), answer.prices, "converged"
    return answer.duals
