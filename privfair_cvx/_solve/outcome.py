"""Turn a run and its bound into a result."""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.checks import read_only
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.instance import Instance, Reading
from privfair_cvx._model.language.results import Certificate, Evaluation, Result
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.judge import judge
from privfair_cvx._solve.local import status
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Settings
from privfair_cvx._solve.local.stationarity import by_gradient, stationarity

_NO_PRICE = 1e-7  # A smaller price is a solver's way of saying that a constraint is slack.


def result_of(
    instance: Instance, settings: Settings, run: Run | None, state: DualBound | None
) -> Result:
    """With no run, `state` proves that the program is infeasible."""
    if run is None:
        assert state is not None
        return _infeasible(instance, settings, state)
    certificate = None if state is None else _certificate(instance, run, state)
    return _result(instance, settings, run, certificate)


def _certificate(instance: Instance, run: Run, state: DualBound) -> Certificate:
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
    return judge(instance, instance.expand(run.channel), gap, state)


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
        **status.in_words(instance, ended, collapsed, settings, certificate),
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
