"""Solve the points of a grid, each from its neighbour."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array, as_count
from privfair_cvx._base.errors import PrivFairWarning
from privfair_cvx._base.progress import progress_bar, run_tasks
from privfair_cvx._base.termination import exiting_on_sigterm
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.results import Result
from privfair_cvx._model.language.statement import Statement
from privfair_cvx._solve.certifying import with_certificate
from privfair_cvx._solve.column_generation.starts import Starts
from privfair_cvx._solve.frontier.columns import looseness
from privfair_cvx._solve.frontier.grid import Setting, line_of, varying
from privfair_cvx._solve.frontier.points import UNREACHED, Frontier, Point, Sweepable
from privfair_cvx._solve.local.settings import Global, Settings
from privfair_cvx._solve.local_starts import local_width
from privfair_cvx._solve.route import choose_method, require

# Each point starts from the one before it in a chain of this many. The chains depend on the grid
# alone, so the results do not depend on the number of workers.
_CHAIN = 5


def options_for(
    program: Statement, method: str | Settings, certify: bool, seed: int, restarts: int | None
) -> dict[str, Any]:
    """Whatever decides a sweep's results besides its programs, checked on one of them."""
    instance = Instance.of(program)
    require(choose_method(method, instance, certify=certify), instance, local_width(instance, None))
    return {
        "method": method,
        "certify": bool(certify),
        "seed": as_count("seed", seed, least=0),
        "restarts": None if restarts is None else as_count("restarts", restarts),
    }


def sweep(
    stated: Sweepable,
    problems: Sequence[Sweepable],
    points: list[Point],
    options: dict[str, Any],
    keep: Callable[..., None],
    n_jobs: int | None,
    progress: bool | None,
) -> Frontier:
    """Fill in the points that have no result, and pass them to `keep` after each chain."""
    every = _chains([point.settings for point in points], problems)
    chains = [chain for chain in every if any(points[k].result is None for k in chain)]
    tasks = [([problems[k] for k in c], [points[k] for k in c], options) for c in chains]
    interrupted = False
    finished: Any = run_tasks(_solve_chain, tasks, n_jobs)
    try:
        with (
            exiting_on_sigterm(),
            progress_bar(progress, "frontier", sum(map(len, chains))) as bar,
            closing(finished),  # That stops any workers that are still busy.
        ):
            for position, (solved, interrupted) in finished:
                for k, point in zip(chains[position], solved, strict=True):
                    points[k] = point
                keep(points, now=False)
                bar.update(len(solved))
                if interrupted:
                    break
    except KeyboardInterrupt:
        interrupted = True
    finally:
        keep(points, now=True)

    errors = [point.error for point in points if point.error not in (None, UNREACHED)]
    if errors:
        message = f"{len(errors)} of {len(points)} points failed. The first: {errors[0]}"
        warnings.warn(message, PrivFairWarning, stacklevel=3)
    return Frontier(stated, tuple(points), interrupted)


def _chains(grid: list[Setting], problems: Sequence[Sweepable]) -> list[list[int]]:
    """Runs of neighbouring points, each from its loosest setting to its strictest.

    In that direction codes only have to merge, which a local solve does unaided. Texts have no
    order, so points that differ in one are never neighbours.
    """
    ordered = [name for name in varying(grid) if not isinstance(grid[0][name], str)]
    last = ordered[-1] if ordered else None
    lines: dict[tuple[Any, ...], list[int]] = {}
    for k in sorted(range(len(grid)), key=lambda k: grid[k][last] if last else k):
        lines.setdefault(line_of(grid[k], last), []).append(k)
    for line in lines.values():
        if looseness(problems[line[0]].program) < looseness(problems[line[-1]].program):
            line.reverse()
    return [line[at : at + _CHAIN] for line in lines.values() for at in range(0, len(line), _CHAIN)]


def _solve_chain(
    problems: list[Sweepable], chain: list[Point], options: dict[str, Any]
) -> tuple[list[Point], bool]:
    """Fill in the chain's missing points. Also return whether Ctrl-C stopped it."""
    chain, before = list(chain), None
    for k, (problem, point) in enumerate(zip(problems, chain, strict=True)):
        result = point.result
        if result is None:
            try:
                result = _solve_point(problem, _start(problem, before), **options)
            except KeyboardInterrupt:
                return chain, True
            except Exception as error:  # Whatever it was, the other points are worth keeping.
                chain[k] = Point(point.settings, error=f"{type(error).__name__}: {error}")
                continue
            if result.status == "interrupted":
                return chain, True
            chain[k] = Point(point.settings, result)
        before = result
    return chain, False


def _start(problem: Sweepable, before: Result | None) -> Array | None:
    """The neighbour's channel, if it has the shape that is needed."""
    if before is None or before.collapsed:  # A constant start stays constant.
        return None
    shapes = {(len(p.source.symbols), p.n_codes, p.floor) for p in (problem, before.problem)}
    return before.channel if len(shapes) == 1 else None


def _solve_point(
    problem: Any,
    start: Array | None,
    *,
    method: str | Settings,
    certify: bool,
    seed: int,
    restarts: int | None,
) -> Result:
    instance = Instance.of(problem.program)
    settings = choose_method(method, instance, certify=certify)
    if method == "auto" and not isinstance(settings, Global):
        restarts = restarts or 2  # The neighbour's channel, and a fresh one.
    starts = Starts(np.random.default_rng(seed), restarts, n_jobs=1, progress=False)
    start = None if start is None else problem._channel(start, "start")
    asked = method if isinstance(settings, Global) else settings
    result = problem._as_now()._solve(asked, start, starts, certify=certify)
    return with_certificate(result, settings) if certify else result
