"""Solve a program: choose a method, run its stages, and build the result."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from privfair_cvx._base.checks import Array, read_only
from privfair_cvx._base.errors import InputError, SolverError, unknown
from privfair_cvx._model.language.instance import Instance, Reading
from privfair_cvx._model.language.results import Certificate, Evaluation, Result
from privfair_cvx._model.language.statement import Statement
from privfair_cvx._solve.column_generation import convex
from privfair_cvx._solve.column_generation import method as globally
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.judge import judge
from privfair_cvx._solve.column_generation.starts import Starts
from privfair_cvx._solve.fixed_codes.method import Branching, is_enumerable
from privfair_cvx._solve.local import methods, status
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import METHODS, Global, Settings
from privfair_cvx._solve.local.stationarity import by_gradient, stationarity
from privfair_cvx._solve.stages import Plan, close_gap, optimise
from privfair_cvx._solve.stages import local_width as local_width

_NO_PRICE = 1e-7  # A smaller price is a solver's way of saying that a constraint is slack.


def choose_method(method: object, instance: Instance, *, certify: bool = True) -> Settings:
    """The settings that a `method=` argument stands for. "auto" proves what it can afford to."""
    if isinstance(method, Settings):
        return method
    if isinstance(method, type) and issubclass(method, Settings):
        raise InputError(f"method needs an instance: write {method.__name__}(), with brackets.")
    if method == "auto":
        provable = _is_easy(instance) or (certify and globally.is_promising(instance))
        provable = provable or instance.minimised_cap is not None
        method = "global" if provable else methods.fastest(instance)
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", method, ["auto", *METHODS])
    return METHODS[method]()


def _is_easy(instance: Instance) -> bool:
    """Whether the program is convex, or is the best of a few convex ones."""
    return convex.is_convex(instance) or is_enumerable(instance)


def require(settings: Settings, instance: Instance, start: Array | None = None) -> None:
    """Refuse a method that cannot take the program, before any work."""
    width = local_width(instance, start)
    if isinstance(settings, Global) and is_enumerable(instance):
        methods.require("joint", instance, width)
    elif isinstance(settings, Global):
        globally.require(instance)
    else:
        methods.require(settings.name, instance, width)


def solve(
    program: Statement, method: object, start: Array | None, starts: Starts, *, certify: bool = True
) -> Result:
    """`start` has a row for every symbol. Without `certify`, "auto" proves only what is convex."""
    instance = Instance.of(program)
    settings = choose_method(method, instance, certify=certify)
    start = None if start is None else start[instance.support]
    require(settings, instance, start)
    search = settings if isinstance(settings, Global) else Global()
    is_auto = method == "auto"
    branching = Branching(is_auto or not isinstance(settings, Global), starts.progress)
    plan = Plan(settings, search, Effort.of(search), starts, branching, thorough=is_auto)
    run, state = optimise(instance, plan, start)
    if run is None:
        assert state is not None
        return _infeasible(instance, settings, state)
    if state is None:
        return _result(instance, settings, run, None)
    may_branch = starts.branch or not is_auto or is_enumerable(instance)
    advice = close_gap(instance, plan, run, state) if may_branch else ""
    return _certified(instance, settings, run, state, advice)


def certify(program: Statement, channel: Array, settings: Global) -> Certificate:
    instance = Instance.of(program)
    branching = Branching(is_quick=True)
    if instance.minimised_cap is not None:
        starts = Starts(np.random.default_rng(0))
        plan = Plan(settings, settings, Effort.of(settings), starts, branching)
        run, found = optimise(instance, plan, None)
        if run is not None and run.status == "interrupted":
            raise KeyboardInterrupt
        assert found is not None
        return judge(instance, channel, np.inf, found)
    local = stationarity(instance, channel[instance.support])
    state = globally.prove(instance, channel[instance.support], local, settings)
    state, advice = branching.certify(instance, channel[instance.support], state, settings)
    return judge(instance, channel, local.gap, state, advice)


def with_certificate(result: Result, method: str | Settings = "auto") -> Result:
    """The result with a global certificate, and with the status and words that it supports."""
    if result.certificate is not None or result.status in ("interrupted", "unbounded"):
        return result
    certificate = result.problem.certify(result.channel)
    ended = "optimal" if certificate.optimal else result.status
    settings = method if isinstance(method, Settings) else METHODS[result.method]()
    instance = Instance.of(result.problem.program)
    words = status.message_of(instance, ended, result.collapsed, settings, certificate)
    return replace(result, certificate=certificate, status=ended, message=words)


def _certified(
    instance: Instance, settings: Settings, run: Run, state: DualBound, advice: str
) -> Result:
    reading = instance.read(run.channel)
    if run.status == "interrupted" and instance.broken(reading.values):
        raise KeyboardInterrupt  # There is no feasible channel yet to hand back.
    # What no channel at all can gain, the codes in use cannot gain either.
    gap = np.inf if reading.objective == np.inf else max(state.proof.bound - reading.objective, 0.0)
    local = by_gradient(instance, run.channel)
    has_time = run.status != "interrupted" and not state.effort.expired
    if local is None and gap > state.effort.tolerance and has_time:
        local = stationarity(instance, run.channel)
    gap = gap if local is None else local.gap
    certificate = judge(instance, instance.expand(run.channel), gap, state, advice)
    return _result(instance, settings, run, certificate)


def _result(
    instance: Instance, settings: Settings, run: Run, certificate: Certificate | None
) -> Result:
    reading = instance.read(run.channel)
    if broken := instance.broken(reading.values):
        if run.status == "interrupted":
            raise KeyboardInterrupt
        if certificate is None or not instance.is_nearly_feasible(reading.values):
            raise SolverError(f"No solver found a channel that meets {' and '.join(broken)}.")
    ended = status.status_of(instance, run.status, run.history, reading, certificate)
    collapsed = status.is_collapsed(instance, run.channel, reading)
    prices = run.prices
    if prices is None:  # The channel was never free to move.
        prices = np.array([np.inf if b.limit == 0 else 0.0 for b in instance.budgets])
    unit = min(max(instance.objective_sizes, default=1.0), 1.0)
    scales = np.array([budget.scale for budget in instance.budgets])
    prices = np.where(prices * scales > _NO_PRICE * unit, prices, 0.0)
    return Result(
        problem=instance.statement,
        channel=read_only(instance.expand(run.channel)),
        **vars(_evaluation(instance, reading)),
        method=settings.name,
        status=ended,
        collapsed=collapsed,
        message=status.message_of(instance, ended, collapsed, settings, certificate),
        prices={b.name: float(price) for b, price in zip(instance.budgets, prices, strict=True)},
        history=tuple(_evaluation(instance, step) for step in run.history),
        residuals=tuple(run.residuals),
        blocks=run.blocks,
        fallbacks=run.fallbacks,
        certificate=certificate,
    )


def _infeasible(instance: Instance, settings: Settings, state: DualBound) -> Result:
    certificate = judge(instance, None, np.inf, state)
    return Result(
        problem=instance.statement,
        channel=None,
        objective=certificate.objective,
        values={},
        method=settings.name,
        status="infeasible",
        collapsed=False,
        message=certificate.message,
        prices={},
        history=(),
        blocks=(),
        fallbacks={},
        certificate=certificate,
    )


def _evaluation(instance: Instance, reading: Reading) -> Evaluation:
    values = zip(instance.statement._term_names, reading.values.tolist(), strict=True)
    return Evaluation(instance.statement._sign * reading.objective + 0.0, dict(values))
