"""The `global` method, and certificates for any channel. Both rest on column generation."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError, SolverError
from privfair_cvx._base.progress import progress_bar
from privfair_cvx._model.language.feasible import random_channel, restore_feasibility
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.convex import (
    HIGH_FLOOR,
    convex_codes,
    is_convex,
    solve_convex,
)
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.loop import generate_columns
from privfair_cvx._solve.column_generation.master import MAX_CODES, most_codes
from privfair_cvx._solve.column_generation.phase_one import find_feasible, needs_phase_one
from privfair_cvx._solve.column_generation.starts import Starts as Starts
from privfair_cvx._solve.column_generation.starts import first_channel, narrowed
from privfair_cvx._solve.column_generation.tidy import tidy
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.codes import merge_codes, pad_codes
from privfair_cvx._solve.local.restarts import solve_from
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Global, Joint, Newton
from privfair_cvx._solve.local.stationarity import Stationarity

_FEWEST_CODES = 8  # The master problem needs room for this many.
# Where a proof closed within about a minute on the benchmarks. Its cells grow with the dimension
# of the rewards, and each costs in proportion to the symbols. A conic solver's cost far more.
_MOST_SYMBOLS = {"newton": 5_000, "joint": 600}
_FREE_DIMENSIONS = {"newton": 3, "joint": 1}
_MOST_WORK = 200  # Further dimensions × symbols.
_ALWAYS_TRIED = ((4, 5_000), (16, 24))  # Dimensions and symbols, where `newton` applies.
# The local solves that follow column generation begin near the optimum, and need few steps.
_JOINT_STEPS = 60
_CHEAP_ENTRIES = 300  # A conic subproblem with no more entries takes milliseconds.
_CHEAP_RESTARTS, _DEAR_RESTARTS = 6, 2
_NARROWER_TRIED = 16  # Under a high floor, each number of codes up to this is tried.
_TIE = 1e-9  # Of two channels whose objectives are this close, the one with fewer codes is kept.
# Where certifying cannot afford a search, it spends this many cells × symbols on a rough bound.
_ROUGH_WORK, _FEWEST_CELLS = 100_000, 100
_CERTIFYING_CODES = 16  # A channel from outside may be very wide, and is only a start.


def is_promising(instance: Instance) -> bool:
    """Whether a proof may close in reasonable time, by the rewards' dimension and the symbols."""
    if is_convex(instance):
        return True
    rewards = [instance.measures[j] for j in instance.rewards]
    freedom = sum(measure.coordinates.freedom for measure in rewards if not measure.n_actions)
    n_symbols, local = len(instance.p), methods.fastest(instance)
    if most_codes(instance) < _FEWEST_CODES or n_symbols > _MOST_SYMBOLS[local]:
        return False
    if local == "newton" and any(freedom <= d and n_symbols <= n for d, n in _ALWAYS_TRIED):
        return True
    return (freedom - _FREE_DIMENSIONS[local]) * n_symbols <= _MOST_WORK


def require(instance: Instance) -> None:
    """Refuse a program that is too large for the `global` method."""
    if instance.minimised_cap is not None:
        require(instance.in_phase_one())
    elif is_convex(instance):
        methods.require("joint", instance, convex_codes(instance))
    elif most_codes(instance) < _FEWEST_CODES:
        raise InputError(
            f"{len(instance.p):,} symbols are too many for method='global' with these terms. Merge "
            f"symbols, or use method={methods.fastest(instance)!r} and then certify."
        )


def solve_globally(
    instance: Instance, settings: Global, state: DualBound, start: Array | None, starts: Starts
) -> Run:
    """Find the optimum with no limit on codes, then fit it to the limits that the program has.

    The bound in `state` is tightened in place.
    """
    run = Run(first_channel(instance, start, starts.rng))
    most = instance.statement.n_codes or min(instance.codes_allowed, MAX_CODES)
    if state.proof.argument == "constant":
        run = Run(np.ones((len(instance.p), 1)), status="converged")
        run.step(run.channel, instance.read(run.channel))
        return run
    feasible = run.channel
    try:
        with progress_bar(starts.progress, "global") as state.effort.bar:
            try:
                generate_columns(state, run, settings.max_iterations, starts.rng)
            except SolverError:  # The local method below has more solvers to try.
                run.history.clear()
        if run.history and tidy(instance, state, run, most):
            return run
    except KeyboardInterrupt:
        run.channel = merge_codes(instance, run.channel, n_codes=most)
        run.best = None
        run.interrupt(instance)
        if instance.broken(instance.read(run.channel).values):
            raise
        return run
    return _solve_locally(instance, state, run, feasible, most, starts)


def _solve_locally(
    instance: Instance, state: DualBound, ideal: Run, feasible: Array, most: int, starts: Starts
) -> Run:
    """A limit binds, or the gap is open, so a local method may find something better."""
    local = (
        Newton() if methods.fastest(instance) == "newton" else Joint(max_iterations=_JOINT_STEPS)
    )
    merged = merge_codes(instance, ideal.channel, max_loss=10 * _TIE, n_codes=most)
    if state.effort.expired:
        channel = restore_feasibility(instance, merged)
        if not instance.broken((reading := instance.read(channel)).values):
            return Run(channel, history=[*ideal.history, reading], prices=ideal.prices)
    width = min(merged.shape[1], methods.method_named(local.name).most_codes(instance))
    cheap = isinstance(local, Newton) or len(instance.p) * width <= _CHEAP_ENTRIES
    tries = _CHEAP_RESTARTS if cheap else _DEAR_RESTARTS
    limit_binds = merged.shape[1] == most or instance.floor > HIGH_FLOOR
    count = starts.restarts or (tries if limit_binds else 1)
    # A high floor makes every code cost something, so fewer can do better.
    fewer = instance.floor > HIGH_FLOOR and not instance.n_named_codes
    narrower = range(min(width, _NARROWER_TRIED), 0, -1) if fewer else []
    channels = [
        pad_codes(instance, merge_codes(instance, merged, n_codes=size), size)
        for size in dict.fromkeys([width, *narrower])
    ]
    if not state.effort.expired:
        channels += [random_channel(instance, width, starts.rng) for _ in range(count - 1)]
    if not ideal.history or any(budget.elastic for budget in instance.budgets):
        fallback = merge_codes(instance, feasible, n_codes=most)
        channels.append(pad_codes(instance, fallback, fallback.shape[1]))
    try:
        deadline = state.effort.deadline
        run = solve_from(instance, local, channels, starts.n_jobs, starts.progress, deadline)
    except SolverError:  # The search's own channel still stands, if it has one within the limits.
        channel = restore_feasibility(instance, channels[0])
        run = Run(channel, status="iteration_limit", prices=ideal.prices)
        reading = instance.read(run.channel)
        if not ideal.history or instance.broken(reading.values):
            raise
        run.step(run.channel, reading)
    for candidate in (merge_codes(instance, run.channel, max_loss=_TIE), channels[0]):
        candidate = restore_feasibility(instance, candidate)
        reading = instance.read(candidate)
        no_worse = reading.objective >= instance.read(run.channel).objective - 2 * _TIE
        if no_worse and not instance.broken(reading.values):
            run.channel = candidate
    return run


def prove(instance: Instance, channel: Array, local: Stationarity, settings: Global) -> DualBound:
    """The tightest bound that the limits allow.

    The channel's own multipliers close the gap if it is optimal. If it is not, they overstate
    the distance, so we search on from it for better ones.
    """
    reading, effort = instance.read(channel), Effort.of(settings)
    objective = -np.inf if instance.broken(reading.values) else reading.objective
    state = DualBound.begin(replace(instance, floor=0.0), effort)
    if state.is_closed(objective, 1.0) or state.proof.argument == "constant":
        return replace(state, limited=False)
    searchable = most_codes(instance) >= _FEWEST_CODES and (
        is_promising(instance) or settings.max_cells is not None
    )
    if local.duals is not None and (local.gap <= effort.tolerance or not searchable):
        if not searchable and settings.max_cells is None:  # More cells would buy little.
            effort.max_cells = max(_ROUGH_WORK // len(instance.p), _FEWEST_CELLS)
        state.tighten(local.duals, objective, hurry=searchable)
    if state.is_closed(objective, 1.0):
        return replace(state, limited=False)
    if not searchable or effort.expired:
        return replace(state, limited=True)
    try:
        return _search_on(instance, state, channel, objective > -np.inf, settings)
    except SolverError:
        return replace(state, limited=True)


def _search_on(
    instance: Instance, state: DualBound, channel: Array, feasible: bool, settings: Global
) -> DualBound:
    starts = Starts(np.random.default_rng(0), progress=False)
    start = narrowed(instance, channel, _CERTIFYING_CODES)
    if needs_phase_one(instance) and (not feasible or start.shape != channel.shape):
        found, refuted = find_feasible(instance, settings, state.effort, start, starts)
        if found is None:
            return refuted
        start = found
    if is_convex(instance):
        run, solved = solve_convex(instance, state.effort)
        if run.status == "interrupted":
            raise KeyboardInterrupt
        return solved
    generate_columns(state, Run(start), settings.max_iterations, starts.rng)
    return state
