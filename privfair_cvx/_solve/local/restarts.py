"""Run a local method from several starts, and keep the best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.progress import progress_bar, run_tasks
from privfair_cvx._base.termination import exiting_on_sigterm
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local.methods import method_named
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Settings


def solve_once(
    instance: Instance,
    settings: Settings,
    start: Array,
    progress: bool | None,
    deadline: float = math.inf,
) -> Run:
    """One local solve. Ctrl-C ends it with the best channel so far."""
    run = Run(start, deadline=deadline)
    try:
        with progress_bar(progress, settings.name) as run.bar:
            method_named(settings.name).solve(instance, settings, run)
    except KeyboardInterrupt:
        run.interrupt(instance)
    run.bar = None
    return run


def _attempt(
    instance: Instance, settings: Settings, start: Array, deadline: float
) -> Run | SolverError:
    try:
        return solve_once(instance, settings, start, False, deadline)
    except SolverError as error:
        return error


def solve_from(
    instance: Instance,
    settings: Settings,
    starts: Sequence[Array],
    n_jobs: int | None,
    progress: bool | None,
    deadline: float = math.inf,
) -> Run:
    """The best local solve. A tie goes to the earlier start, whichever worker finished first."""
    if len(starts) == 1:
        return solve_once(instance, settings, starts[0], progress, deadline)
    best, record, interrupted = Run(starts[0]), (float("-inf"), -len(starts)), False
    failure = None
    try:
        tasks = [(instance, settings, start, deadline) for start in starts]
        with (
            progress_bar(progress, f"{settings.name} restarts", len(starts)) as bar,
            exiting_on_sigterm(),
            closing(run_tasks(_attempt, tasks, n_jobs)) as finished,
        ):
            for k, run in finished:
                bar.update()
                if isinstance(run, SolverError):
                    failure = run
                    continue
                if interrupted := run.status == "interrupted" and not run.history:
                    break
                score = (instance.read(run.channel).objective, -k)
                if score > record:
                    best, record = run, score
                if interrupted := run.status == "interrupted":
                    break
    except KeyboardInterrupt:
        interrupted = True
    if interrupted:
        best.interrupt(instance)
    elif failure is not None and not best.history:
        raise failure
    return best
