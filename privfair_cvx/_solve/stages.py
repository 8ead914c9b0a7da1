"""The stages of a solve: reformulate, find a feasible start, run the method, and move inside."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError, SolverError
from privfair_cvx._model.language.feasible import lift, random_channel
from privfair_cvx._model.language.instance import ELASTIC_TOLERANCE, Instance
from privfair_cvx._solve.column_generation import convex, phase_one
from privfair_cvx._solve.column_generation import method as globally
from privfair_cvx._solve.column_generation.bisection import minimise_cap
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.infinite import infinite_rewards, make_infinite
from privfair_cvx._solve.column_generation.penalty import solve_by_penalty
from privfair_cvx._solve.column_generation.relaxation import Relaxation, Rescaling
from privfair_cvx._solve.column_generation.starts import Starts
from privfair_cvx._solve.column_generation.strict import move_inside
from privfair_cvx._solve.fixed_codes.method import Branching, is_enumerable
from privfair_cvx._solve.local.codes import merge_codes, pad_codes
from privfair_cvx._solve.local.restarts import solve_from
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Global, Joint, Settings

_USUAL_CODES = 16  # For a local method, if the program sets no limit.
# Where "auto" picks a local method, it takes several starts if a channel has so few entries that
# each takes about a second. A pair of rewarded values costs a step as much as a hundred symbols.
_AUTO_RESTARTS, _FEW_ENTRIES, _SYMBOLS_PER_PAIR = 4, {"newton": 500_000, "joint": 20_000}, 100
_MARGIN = 0.1  # The share of a closed gap's spare tolerance that a last change leaves unused.

# The best channel, unless none is feasible, and the bound, unless the method is local.
Found = tuple[Run | None, DualBound | None]


@dataclass(frozen=True)
class Plan:
    """How to solve.

    Attributes:
        settings: The method.
        search: The settings of column generation, which every method needs for phase I.
        effort: Its limits, with one deadline for all the stages.
        branching: How far to branch where the limit on codes binds.
        thorough: Whether a local method may take several starts without being asked to.
    """

    settings: Settings
    search: Global
    effort: Effort
    starts: Starts
    branching: Branching
    thorough: bool = False


def optimise(instance: Instance, plan: Plan, start: Array | None) -> Found:
    """Solve, by way of an easier program where the objective's scale or a floor calls for one."""
    if instance.minimised_cap is not None:
        return minimise_cap(instance, plan.effort, start, partial(_phase_one, plan))
    if (plan.thorough or plan.settings is plan.search) and (
        scaled := Rescaling.if_needed(instance)
    ):
        found = optimise(scaled.instance, replace(plan, effort=scaled.effort(plan.effort)), start)
        scaled.carry_back(*found, plan.effort)
        return found
    return _without_free_floors(instance, plan, start) or _solve_as_stated(instance, plan, start)


def _phase_one(
    plan: Plan, instance: Instance, effort: Effort, start: Array | None
) -> tuple[Array | None, DualBound]:
    return plan.branching.find_feasible(instance, plan.search, effort, start, plan.starts)


def _without_free_floors(instance: Instance, plan: Plan, start: Array | None) -> Found | None:
    """Leave out a floor on a reward that can be infinite, and then meet it with one rare code."""
    for k, budget in enumerate(instance.budgets):
        if not (terms := infinite_rewards(instance, -budget.coefficients)):
            continue
        relaxation = Relaxation(instance, {k: 0.0})
        run, state = optimise(relaxation.instance, plan, start)
        if state is not None and state.proof.argument == "fixed_codes":
            continue  # Too few codes meet the other constraints, which phase I will prove again.
        relaxation.carry_back(run, state)
        if run is None:
            return run, state
        loss = instance.read(run.channel).objective - _worst(instance, plan, run, state)
        channel = make_infinite(instance, run.channel, terms, loss if loss >= 0 else 0.0)
        for candidate in (run.channel, channel):
            if candidate is not None and not instance.broken(instance.read(candidate).values):
                run.step(candidate, instance.read(candidate))
                return run, state
    return None


def _solve_as_stated(instance: Instance, plan: Plan, start: Array | None) -> Found:
    settings, effort, starts = plan.settings, replace(plan.effort, work=0.0), plan.starts
    failure, interior = None, None
    enumerates = isinstance(settings, Global | Joint) and is_enumerable(instance)
    if isinstance(settings, Global | Joint) and convex.is_convex(instance) and not enumerates:
        try:
            solver = settings.solver if isinstance(settings, Joint) else "CLARABEL"
            return _moved_inside(instance, plan, *convex.solve_convex(instance, effort, solver))
        except SolverError as error:  # Only a bound may say that the program is infeasible.
            failure = error
    if phase_one.needs_phase_one(instance) and not _can_start(instance, settings, start):
        interior, refuted = _phase_one(plan, instance, effort, start)
        if interior is None:
            return None, refuted
        start = interior
    state = DualBound.begin(replace(instance, floor=0.0), effort)
    if unbounded := _unbounded(instance, start):
        return unbounded, state
    if enumerates:  # Any feasible channel will do, since `close_gap` tries every assignment.
        width = instance.n_named_codes
        channel = np.full((len(instance.p), width), 1 / width) if start is None else start
        return Run(channel, status="converged", history=[instance.read(channel)]), state
    tight = [] if interior is None else phase_one.without_room(instance, interior)
    if tight and isinstance(settings, Global):
        assert interior is not None
        return solve_by_penalty(instance, tight, settings, effort, interior, starts)
    if failure is not None:
        raise failure
    if isinstance(settings, Global):
        run = globally.solve_globally(instance, settings, state, start, starts)
        return _moved_inside(instance, plan, run, state, interior)
    channels = _local_starts(instance, settings, start, starts, thorough=plan.thorough)
    run = solve_from(instance, settings, channels, starts.n_jobs, starts.progress)
    return _moved_inside(instance, plan, run, None, interior)


def _can_start(instance: Instance, settings: Settings, start: Array | None) -> bool:
    """Whether phase I is needless. Column generation must also know that there is room."""
    if start is None:
        return False
    values = instance.read(start).values
    has_room = instance.miss(values) < -ELASTIC_TOLERANCE or not isinstance(settings, Global)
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


def _worst(instance: Instance, plan: Plan, run: Run, state: DualBound | None) -> float:
    """The objective down to which a last change to the channel may go: a closed gap stays so."""
    objective, tolerance = instance.read(run.channel).objective, plan.effort.tolerance
    if state is not None and state.is_closed(objective, 1.0):
        closing = state.proof.bound - tolerance
        return closing + _MARGIN * (min(objective, state.proof.bound) - closing)
    return objective - tolerance


def _moved_inside(
    instance: Instance, plan: Plan, run: Run, state: DualBound | None, interior: Array | None = None
) -> Found:
    if run.status != "interrupted":
        worst, deadline = _worst(instance, plan, run, state), plan.effort.deadline
        run.channel = move_inside(instance, run.channel, interior, worst, deadline)
    return run, state


def _local_starts(
    instance: Instance, settings: Settings, start: Array | None, starts: Starts, *, thorough: bool
) -> list[Array]:
    width, channels = local_width(instance, None), []
    if start is not None:
        width = instance.statement.n_codes or min(start.shape[1], instance.codes_allowed)
        start = merge_codes(instance, start, n_codes=width) if start.shape[1] > width else start
        full = start.shape[1] == width
        channels = [lift(start, instance.floor) if full else pad_codes(instance, start, width)]
    rewarded = sum(len(instance.measures[j].outcomes) for j in instance.rewards)
    entries = width * max(len(instance.p), _SYMBOLS_PER_PAIR * rewarded**2)
    few = thorough and entries <= _FEW_ENTRIES.get(settings.name, 0)
    count = starts.restarts or (_AUTO_RESTARTS if few else 1)
    return channels + [
        random_channel(instance, width, starts.rng) for _ in range(count - len(channels))
    ]


def close_gap(instance: Instance, plan: Plan, run: Run, state: DualBound) -> str:
    """Branch over the codes if their limit leaves a gap. Return what closing it would take."""
    if run.status in ("interrupted", "unbounded") or instance.minimised_cap is not None:
        return ""
    before, advice = run.channel, ""
    try:
        advice = plan.branching.close_gap(instance, run, state)
    except KeyboardInterrupt:
        run.status = "interrupted"
    if run.channel is not before:
        _moved_inside(instance, plan, run, state)
    return advice


def local_width(instance: Instance, start: Array | None) -> int:
    """How many codes a local method works with."""
    n_codes, room = instance.statement.n_codes, instance.codes_allowed
    if start is None:
        return n_codes or min(len(instance.p) + 2, _USUAL_CODES, room)
    if start.shape[1] > room:
        raise InputError(
            f"start has {start.shape[1]} codes, but n_codes and floor allow only {room}."
        )
    return n_codes or start.shape[1]
