"""A certificate for a channel that is already known, from any method or from outside."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.results import Certificate, Result
from privfair_cvx._model.language.statement import Statement
from privfair_cvx._solve.column_generation.convex import is_convex, solve_convex
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.infinite import require_representable
from privfair_cvx._solve.column_generation.loop import generate_columns
from privfair_cvx._solve.column_generation.phase_one import find_feasible, needs_phase_one
from privfair_cvx._solve.column_generation.starts import Starts, narrowed
from privfair_cvx._solve.fixed_codes.method import Branching
from privfair_cvx._solve.judge import judge
from privfair_cvx._solve.local import status
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import METHODS, Global, Settings
from privfair_cvx._solve.local.stationarity import Stationarity, stationarity
from privfair_cvx._solve.route import Route, has_master
from privfair_cvx._solve.solving import Plan, optimise

_CERTIFYING_CODES = 16  # A channel from outside may be very wide, and is only a start.


def certify(program: Statement, channel: Array, settings: Global) -> Certificate:
    """`channel` has a row for every symbol."""
    instance, branching = Instance.of(program), Branching(is_quick=True)
    require_representable(instance)
    if Route.of(instance) is Route.BISECTION:
        starts = Starts(np.random.default_rng(0))
        plan = Plan(settings, settings, Effort.of(settings), starts, branching)
        run, found = optimise(instance, plan, None)
        if run is not None and run.status == "interrupted":
            raise KeyboardInterrupt
        assert found is not None
        return judge(instance, channel, np.inf, found)
    local = stationarity(instance, channel[instance.support])
    state = _prove(instance, channel[instance.support], local, settings)
    state, advice = branching.certify(instance, channel[instance.support], state, settings)
    state.advice = advice or state.advice
    return judge(instance, channel, local.gap, state)


def with_certificate(result: Result, method: str | Settings = "auto") -> Result:
    """The result with a global certificate, and with the status and words that it supports."""
    if result.certificate is not None or result.status in ("interrupted", "unbounded"):
        return result
    certificate = result.problem.certify(result.channel)
    ended = "optimal" if certificate.optimal else result.status
    settings = method if isinstance(method, Settings) else METHODS[result.method]()
    instance = Instance.of(result.problem.program)
    words = status.in_words(instance, ended, result.collapsed, settings, certificate)
    return replace(result, certificate=certificate, status=ended, **words)


def _prove(instance: Instance, channel: Array, local: Stationarity, settings: Global) -> DualBound:
    """The tightest bound that the limits allow.

    The channel's own multipliers close the gap if it is optimal. If it is not, they overstate
    the distance, so we search on from it for better ones.
    """
    reading, effort = instance.read(channel), Effort.of(settings)
    objective = -np.inf if instance.broken(reading.values) else reading.objective
    state = DualBound.begin(replace(instance, floor=0.0), effort)
    if state.is_closed(objective, 1.0) or state.proof.argument == "constant":
        return replace(state, limited=False)
    if Route.of(instance) is Route.SETS:  # Its bound comes from counting the codes, which is next.
        return state
    can_search = is_convex(instance) or has_master(instance)
    if local.duals is not None and (local.gap <= effort.tolerance or not can_search):
        state.tighten(local.duals, objective, hurry=can_search)
    if state.is_closed(objective, 1.0):
        return replace(state, limited=False)
    if can_search and not effort.is_spent:
        with suppress(SolverError):
            return _search_on(instance, state, channel, objective > -np.inf, settings)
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
