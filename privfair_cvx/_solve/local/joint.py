"""The convex-concave procedure: alternate the whole convex subproblem with the decoders.

Each step replaces the rewards by their tangents at the present channel, and solves what is left,
which is the `JointBlock`. The tangents lie under the rewards and touch them there, so no step can
lose. See Lipp and Boyd, "Variations and extension of the convex-concave procedure", 2016.
"""

from __future__ import annotations

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._blocks.joint import JointBlock
from privfair_cvx._blocks.solvers import NEARLY_SOLVED
from privfair_cvx._model.language.feasible import restore_feasibility
from privfair_cvx._model.language.instance import ELASTIC_TOLERANCE, Instance
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Joint

_PHASE_ONE_STEPS = 50  # It starts from a channel that was feasible before its codes were merged.


def solve(instance: Instance, settings: Joint, run: Run) -> None:
    decoders = instance.decoders(run.channel)  # Before the budgets flatten the start.
    start = restore_feasibility(instance, run.channel)
    if not instance.phase_one and instance.broken(instance.read(start).values):
        start = _reach_feasibility(instance, settings, run.channel)
    if any(budget.elastic for budget in instance.budgets) and not instance.phase_one:
        decoders = instance.decoders(start)  # Only these are sure to meet a floor on a reward.
    run.step(start, instance.read(start))

    block = JointBlock(instance, start.shape[1])
    for iteration in range(settings.max_iterations):
        if run.expired:
            return
        block.load(decoders)
        answer, certificate = block.solve(settings.solver, run.fallbacks, deadline=run.deadline)
        run.blocks, run.prices, run.duals = (certificate,), answer.prices, answer.duals
        reading = instance.read(answer.channel)
        gain = reading.objective - run.history[-1].objective
        if gain >= 0:  # In exact arithmetic it always is; solver noise can lose.
            run.step(answer.channel, reading)
        if instance.phase_one and reading.objective > ELASTIC_TOLERANCE:
            run.status = "converged"
            return
        if not gain >= settings.tolerance and (iteration or not instance.budgets):
            # A step that failed because the solver did says nothing about convergence.
            run.status = "converged" if certificate.gap < NEARLY_SOLVED else "iteration_limit"
            return
        decoders = instance.decoders(run.channel)  # (5)


def _reach_feasibility(instance: Instance, settings: Joint, start: Array) -> Array:
    """A local phase I: raise the least slack of the elastic budgets, until there is some."""
    found = Run(start)
    solve(
        instance.in_phase_one(),
        Joint(solver=settings.solver, max_iterations=_PHASE_ONE_STEPS),
        found,
    )
    broken = instance.broken(instance.read(found.channel).values)
    if broken:
        raise SolverError(
            f"No channel with {start.shape[1]} codes was found that meets {' and '.join(broken)}, "
            "and no bound rules one out. Try more codes or restarts, a lower floor, or a looser "
            "constraint."
        )
    return found.channel
