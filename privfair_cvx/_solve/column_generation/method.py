"""The `global` method: the optimum with any number of codes, fitted to the program's limits."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.progress import progress_bar
from privfair_cvx._model.language.feasible import random_channel
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.convex import HIGH_FLOOR
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.loop import generate_columns
from privfair_cvx._solve.column_generation.master import takes_steps
from privfair_cvx._solve.column_generation.starts import Starts, first_channel
from privfair_cvx._solve.column_generation.tidy import HARMLESS, tidy
from privfair_cvx._solve.incumbent import TIE, Incumbent, local_settings, within_limits
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.codes import merge_codes, pad_codes
from privfair_cvx._solve.local.restarts import solve_from
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Global

_CHEAP_ENTRIES = 300  # A conic subproblem with no more entries takes milliseconds.
_CHEAP_RESTARTS, _DEAR_RESTARTS = 6, 2
_NARROWER_TRIED = 16  # Under a high floor, each number of codes up to this is tried.


def solve_globally(
    instance: Instance, settings: Global, state: DualBound, start: Array | None, starts: Starts
) -> Run:
    """The best channel that is found. The bound in `state` is tightened in place."""
    if state.proof.argument == "constant":
        constant = np.ones((len(instance.p), 1))
        return Run(constant, status="converged", history=[instance.read(constant)])
    first = first_channel(instance, start, starts.rng)
    best, ideal = Incumbent(instance), Run(first)
    try:
        with progress_bar(starts.progress, "global") as state.effort.bar:
            try:
                generate_columns(state, ideal, settings.max_iterations, starts.rng)
            except SolverError:  # The local method below has more solvers to try.
                ideal.history.clear()
        if state.proof.argument == "rays":  # A vertex has few codes, and needs no polish.
            best.offer(within_limits(instance, ideal.channel), ideal)
        if ideal.history and not state.is_closed(best.objective):
            tidy(best, ideal, state)
        if not state.is_closed(best.objective, 1.0):
            if _is_too_large_to_refine(best, ideal):
                best.offer(within_limits(instance, ideal.channel), ideal)
            elif _may_gain_locally(best, ideal, state):
                _solve_locally(best, ideal, state, first, starts)
            best.offer_plain_channels()
    except KeyboardInterrupt:
        best.offer(within_limits(instance, ideal.channel), ideal)
        best.offer_plain_channels()
        if best.objective == -math.inf:
            raise
        best.run.status = "interrupted"
    if best.objective == -math.inf:
        raise SolverError("No solver found a channel that meets the constraints.")
    best.run.history = [*ideal.history, instance.read(best.run.channel)]
    for event, count in ideal.fallbacks.items():
        best.run.fallbacks[event] = best.run.fallbacks.get(event, 0) + count
    return best.run


def _is_too_large_to_refine(best: Incumbent, ideal: Run) -> bool:
    """Whether only a low floor costs something, where Newton's method takes seconds a step."""
    instance = best.instance
    if not ideal.history or best.objective == -math.inf:
        return False
    limits_bind = ideal.channel.shape[1] > instance.codes_allowed or instance.floor > HIGH_FLOOR
    return takes_steps(instance) and not limits_bind


def _may_gain_locally(best: Incumbent, ideal: Run, state: DualBound) -> bool:
    """Whether the program's limits cost something, or the search stalled with work to spare."""
    if best.objective == -math.inf:
        return True
    if not ideal.history or best.objective < ideal.history[-1].objective - HARMLESS:
        return not state.effort.expired
    return not (state.limited or state.effort.is_spent or takes_steps(best.instance))


def _solve_locally(
    best: Incumbent, ideal: Run, state: DualBound, feasible: Array, starts: Starts
) -> None:
    """Offer the best local solve from the master's channel, from narrower ones and at random."""
    instance, local, most = (
        best.instance,
        local_settings(best.instance),
        best.instance.codes_allowed,
    )
    merged = merge_codes(instance, ideal.channel, max_loss=10 * TIE, n_codes=most)
    width = min(merged.shape[1], methods.method_named(local.name).most_codes(instance))
    is_cheap = local.name == "newton" or len(instance.p) * width <= _CHEAP_ENTRIES
    tries = _CHEAP_RESTARTS if is_cheap else _DEAR_RESTARTS
    limit_binds = merged.shape[1] == most or instance.floor > HIGH_FLOOR
    count = starts.restarts or (tries if limit_binds else 1)
    # A high floor makes every code cost something, so fewer can do better.
    fewer = instance.floor > HIGH_FLOOR and not instance.n_named_codes
    narrower = range(min(width, _NARROWER_TRIED), 0, -1) if fewer else []
    channels = [
        pad_codes(instance, merge_codes(instance, merged, n_codes=size), size)
        for size in dict.fromkeys([width, *narrower])
    ]
    channels += [random_channel(instance, width, starts.rng) for _ in range(count - 1)]
    if not ideal.history or any(budget.elastic for budget in instance.budgets):
        channels.append(within_limits(instance, feasible))
    best.offer(within_limits(instance, channels[0]), Run(channels[0], prices=ideal.prices))
    with suppress(SolverError):  # The search's own channel still stands, if it has one.
        deadline = state.effort.deadline
        run = solve_from(instance, local, channels, starts.n_jobs, starts.progress, deadline)
        best.run.fallbacks = run.fallbacks
        best.offer_with_merges(run)
        if run.status == "interrupted":
            raise KeyboardInterrupt
