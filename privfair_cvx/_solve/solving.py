"""A solve, from top to bottom.

1. `solve` chooses the method, and refuses a program that it cannot take.
2. `optimise` reduces the program to an easier one, where that helps, and inverts the reduction.
3. `_solve_as_stated` finds a feasible start, runs the method, and moves its answer inside.
4. `_close_gap` counts the codes and then branches over them, if their limit or H(U) leaves a gap.
5. `result_of` says what was found, and what is proved of it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.feasible import least_mixture
from privfair_cvx._model.language.instance import ELASTIC_TOLERANCE, Instance
from privfair_cvx._model.language.results import Result
from privfair_cvx._model.language.statement import Statement
from privfair_cvx._solve.column_generation import phase_one
from privfair_cvx._solve.column_generation.bisection import minimise_cap
from privfair_cvx._solve.column_generation.convex import solve_convex
from privfair_cvx._solve.column_generation.dual_bound import DualBound, Found
from privfair_cvx._solve.column_generation.effort import BRIEF_WORK, USUAL_WORK, Effort
from privfair_cvx._solve.column_generation.infinite import (
    infinite_rewards,
    make_infinite,
    require_exactly_unbounded,
    require_representable,
)
from privfair_cvx._solve.column_generation.method import solve_globally
from privfair_cvx._solve.column_generation.penalty import solve_by_penalty
from privfair_cvx._solve.column_generation.reductions import Relaxation, Rescaling
from privfair_cvx._solve.column_generation.starts import Starts
from privfair_cvx._solve.column_generation.strict import move_inside
from privfair_cvx._solve.fixed_codes.method import Branching
from privfair_cvx._solve.incumbent import within_limits
from privfair_cvx._solve.local.restarts import solve_from
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Global, Joint, Settings
from privfair_cvx._solve.local_starts import local_starts, local_width
from privfair_cvx._solve.outcome import result_of
from privfair_cvx._solve.route import Route, choose_method, require

_MARGIN = 0.1  # The share of a closed gap's spare tolerance that a last change leaves unused.
_ESTIMATED = 1e-4  # The tolerance of an unproved fit, whose source is a far rougher estimate.


@dataclass(frozen=True)
class Plan:
    """How to solve.

    Attributes:
        settings: The method.
        search: The settings of column generation, which every method needs for phase I.
        effort: The limits that all the stages share.
        branching: How far to branch where the limit on codes binds.
        is_auto: Whether the method was left to us.
    """

    settings: Settings
    search: Global
    effort: Effort
    starts: Starts
    branching: Branching
    is_auto: bool = False

    @property
    def is_global(self) -> bool:
        return isinstance(self.settings, Global)


def solve(
    program: Statement, method: object, start: Array | None, starts: Starts, *, certify: bool = True
) -> Result:
    """`start` has a row for every symbol. Without `certify`, "auto" proves only what is convex."""
    instance, is_auto = Instance.of(program), method == "auto"
    settings = choose_method(method, instance, certify=certify)
    start = None if start is None else start[instance.support]
    require(settings, instance, local_width(instance, start))
    require_representable(instance)

    search = settings if isinstance(settings, Global) else Global()
    is_brief = is_auto and not starts.branch
    is_unproved = is_auto and not certify and Route.of(instance) is Route.COLUMNS
    effort = Effort.of(search, 0 if is_unproved else BRIEF_WORK if is_brief else USUAL_WORK)
    if is_unproved and is_brief:
        effort.tolerance = _ESTIMATED
    branching = Branching(is_auto or search is not settings, starts.progress, starts.rng)
    plan = Plan(settings, search, effort, starts, branching, is_auto)
    run, state = optimise(instance, plan, start)
    if is_unproved and run is not None:
        state = None
    if state is None and is_auto and certify:  # Only data processing bounds so large a program.
        state = DualBound.begin(instance, effort)
    may_branch = not is_brief or Route.of(instance) in (Route.ASSIGNMENTS, Route.SETS)
    if run is not None and state is not None and may_branch:
        _close_gap(instance, plan, run, state)
    if run is not None:
        require_exactly_unbounded(instance, run.channel)
    return result_of(instance, settings, run, state)


def optimise(instance: Instance, plan: Plan, start: Array | None) -> Found:
    """Solve, by way of an easier program where the objective or a floor calls for one."""
    if Route.of(instance) is Route.BISECTION:
        return minimise_cap(instance, plan.effort, start, partial(_phase_one, plan))
    if (plan.is_auto or plan.is_global) and (rescaling := Rescaling.if_needed(instance)):
        scaled_plan = replace(plan, effort=rescaling.effort(plan.effort))
        run, state = rescaling.invert(*optimise(rescaling.apply(), scaled_plan, start))
        if state is not None and run is not None:
            state.effort = plan.effort
        return run, state
    return _without_free_floors(instance, plan, start) or _solve_as_stated(instance, plan, start)


def _without_free_floors(instance: Instance, plan: Plan, start: Array | None) -> Found | None:
    """Leave out a floor on a reward that can be infinite, and then meet it with one rare code."""
    for k, budget in enumerate(instance.budgets):
        if not (terms := infinite_rewards(instance, -budget.coefficients)):
            continue
        relaxation = Relaxation(instance, {k: 0.0})
        run, state = optimise(relaxation.apply(), plan, start)
        if state is not None and state.proof.argument == "fixed_codes":
            continue  # Too few codes meet the other constraints, which phase I will prove again.
        run, state = relaxation.invert(run, state)
        if run is None:
            return run, state
        loss = instance.read(run.channel).objective - _least_kept(instance, plan, run, state)
        channel = make_infinite(instance, run.channel, terms, loss if loss >= 0 else 0.0)
        for candidate in (run.channel, channel):
            if candidate is not None and not instance.broken(instance.read(candidate).values):
                run.step(candidate, instance.read(candidate))
                return run, state
    return None


def _solve_as_stated(instance: Instance, plan: Plan, start: Array | None) -> Found:
    settings, effort, starts = plan.settings, plan.effort, plan.starts
    # `joint` solves a convex program in one step, and so has its proof too.
    route = Route.of(instance) if isinstance(settings, Global | Joint) else Route.COLUMNS
    failure, interior, given = None, None, start
    if route is Route.CONVEX:
        try:
            solver = settings.solver if isinstance(settings, Joint) else None
            return _moved_inside(instance, plan, *solve_convex(instance, effort, solver))
        except SolverError as error:  # Only a bound may say that the program is infeasible.
            failure = error
    if phase_one.needs_phase_one(instance) and not _can_start(instance, plan, start):
        interior, refuted = _phase_one(plan, instance, effort, start)
        if interior is None:
            return None, refuted
        start = interior

    state = DualBound.begin(replace(instance, floor=0.0), effort)
    if unbounded := _unbounded(instance, start):
        return unbounded, state
    if route is Route.ASSIGNMENTS or (route is Route.SETS and plan.is_global):
        # Any feasible channel will do, since `_close_gap` does the work.
        width = instance.n_named_codes or 1
        channel = np.full((len(instance.p), width), 1 / width) if start is None else start
        channel = within_limits(instance, channel) if route is Route.SETS else channel
        return Run(channel, status="converged", history=[instance.read(channel)]), state
    if plan.is_global and interior is not None:
        tight = phase_one.without_room(instance, interior)
        if tight:
            return solve_by_penalty(instance, tight, plan.search, effort, interior, starts)
    if failure is not None:
        raise failure
    if plan.is_global:
        run = solve_globally(instance, plan.search, state, start, starts)
        return _moved_inside(instance, plan, run, state, interior)
    if interior is not None and not instance.in_phase_one().rewards:
        # The channel of most slack may tell nothing, and no local method could leave it.
        drawn = local_starts(instance, settings, given, starts, several=plan.is_auto)
        channels = [_towards(instance, channel, interior) for channel in drawn]
    else:
        channels = local_starts(instance, settings, start, starts, several=plan.is_auto)
    run = solve_from(instance, settings, channels, starts.n_jobs, starts.progress)
    return _moved_inside(instance, plan, run, None, interior)


def _towards(instance: Instance, channel: Array, interior: Array) -> Array:
    """The channel with as little of a feasible one mixed in as meets the convex constraints."""
    if channel.shape != interior.shape:
        return channel
    return least_mixture(channel, interior, lambda w: not instance.broken(instance.read(w).values))


def _close_gap(instance: Instance, plan: Plan, run: Run, state: DualBound) -> None:
    if run.status in ("interrupted", "unbounded") or Route.of(instance) is Route.BISECTION:
        return
    before = run.channel
    try:
        state.advice = plan.branching.close_gap(instance, run, state) or state.advice
    except KeyboardInterrupt:
        run.status = "interrupted"
    if run.channel is not before:
        _moved_inside(instance, plan, run, state)


def _phase_one(
    plan: Plan, instance: Instance, effort: Effort, start: Array | None
) -> tuple[Array | None, DualBound]:
    return plan.branching.find_feasible(instance, plan.search, effort, start, plan.starts)


def _can_start(instance: Instance, plan: Plan, start: Array | None) -> bool:
    """Whether phase I is needless. Column generation must also know that there is room."""
    if start is None:
        return False
    values = instance.read(start).values
    has_room = instance.miss(values) < -ELASTIC_TOLERANCE or not plan.is_global
    return has_room and not instance.broken(values)


def _unbounded(instance: Instance, start: Array | None) -> Run | None:
    """A feasible channel with an infinite objective, if one is found."""
    if not (terms := infinite_rewards(instance, instance.weights)):
        return None
    base = start if phase_one.needs_phase_one(instance) else np.ones((len(instance.p), 1))
    assert base is not None
    channel = make_infinite(instance, base, terms, 0.0)
    if channel is None or instance.broken((reading := instance.read(channel)).values):
        return None
    return Run(channel, status="unbounded", history=[reading])


def _moved_inside(
    instance: Instance, plan: Plan, run: Run, state: DualBound | None, interior: Array | None = None
) -> Found:
    if run.status != "interrupted":
        least, deadline = _least_kept(instance, plan, run, state), plan.effort.deadline
        run.channel = move_inside(instance, run.channel, interior, least, deadline)
    return run, state


def _least_kept(instance: Instance, plan: Plan, run: Run, state: DualBound | None) -> float:
    """The objective down to which a last change to the channel may go: a closed gap stays so."""
    objective, tolerance = instance.read(run.channel).objective, plan.effort.tolerance
    if state is not None and state.is_closed(objective, 1.0):
        closing = state.proof.bound - tolerance
        return closing + _MARGIN * (min(objective, state.proof.bound) - closing)
    return objective - tolerance
