"""The entrance to a sweep, which may keep its points in a file as it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from privfair_cvx._base.checks import check_n_jobs
from privfair_cvx._base.errors import InputError
from privfair_cvx._base.storage import PathLike
from privfair_cvx._files.checkpoint import Checkpoint
from privfair_cvx._files.documents import problem_document
from privfair_cvx._solve.frontier.grid import Setting, lay_out
from privfair_cvx._solve.frontier.points import UNREACHED, Frontier, Point
from privfair_cvx._solve.frontier.sweep import options_for, sweep
from privfair_cvx._solve.local.settings import Settings
from privfair_cvx._solve.problem import BUDGETS, WEIGHTS, Problem
from privfair_cvx._solve.program import Program, Solvable

Values = float | Iterable[float] | None


def frontier(
    problem: Problem | Callable[..., Program | Problem],
    *,
    alpha: Values = None,
    beta: Values = None,
    max_leakage: Values = None,
    max_unfairness: Values = None,
    max_total_variation: Values = None,
    ldp_epsilon: Values = None,
    method: str | Settings = "auto",
    certify: bool = True,
    seed: int = 0,
    restarts: int | None = None,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
    **values: Any,
) -> Frontier:
    """Solve at every combination of the given values.

    For a `Problem`, a swept weight replaces the budget on that term, and the other way round. A
    point that fails is kept with its error. Ctrl-C returns the points so far.

    Each divergence measures leakage on its own scale. Compare their channels by one term, as in
    `plots.frontier(front, x="information(Y)")`.

    Args:
        problem: A `Problem`, which supplies whatever is not swept. Or a function that takes the
            swept values by name, and returns a `Program`.
        alpha: Numbers to sweep, as are the next five.
        beta: See `Problem`.
        max_leakage: See `Problem`.
        max_unfairness: See `Problem`.
        max_total_variation: See `Problem`.
        ldp_epsilon: See `Problem`.
        method: As in `Problem.solve`.
        certify: Whether each point gets a global bound. Without, `"auto"` only searches.
        seed: Seeds the random starts.
        restarts: As in `Problem.solve`.
        n_jobs: How many joblib workers share the sweep. The results do not depend on it.
        checkpoint: A file that holds the points so far. The same call resumes from it.
        progress: Whether to show a bar. By default a long sweep on a terminal does.
        **values: For a `Problem`, divergences to sweep, as in `privacy=["kl", "tv"]`. For a
            function, the values of its other arguments: numbers such as `limit=[0.5, 1]`, or
            texts. A divergence or a term is passed on as it is, and recorded by its text.

    Returns:
        One point for each combination.

    Examples:
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.Source([[[0.45, 0.05]], [[0.05, 0.45]]]))
        >>> front = pf.frontier(problem, max_leakage=[0.1, 0.3])
        >>> [round(point.result.utility, 3) for point in front]
        [0.063, 0.183]

        A function sweeps any part of a program. Here it sweeps the divergence.

        >>> def program(f):
        ...     leakage = pf.terms.information("Y", divergence=f)
        ...     return pf.Program(problem.source, maximize="accuracy(S)", subject_to=leakage <= 0.1)
        >>> front = pf.frontier(program, f=["kl", "tv"])
        >>> [(point.settings["f"], round(point.result.objective, 2)) for point in front]
        [('kl', 0.68), ('tv', 0.58)]
    """
    check_n_jobs(n_jobs)
    levers = (alpha, beta, max_leakage, max_unfairness, max_total_variation, ldp_epsilon)
    given = dict(zip((*WEIGHTS, *BUDGETS), levers, strict=True)) | values
    # Bad input is refused now, and not recorded as failed points.
    stated, grid, problems = _lay_out(problem, {n: v for n, v in given.items() if v is not None})
    options = options_for(problems[-1].program, method, certify, seed, restarts)
    blank = Frontier(stated, tuple(Point(settings, error=UNREACHED) for settings in grid))
    store = Checkpoint(checkpoint, blank, problems, options)
    return sweep(stated, problems, store.resume(), options, store.write, n_jobs, progress)


def _lay_out(problem: Any, given: dict[str, Any]) -> tuple[Solvable, list[Setting], list[Solvable]]:
    """What the frontier calls its problem, its grid, and what is solved at each point."""
    if isinstance(problem, Problem):
        axes = problem._sweepable(given)
        return problem, *lay_out(lambda **at: problem._at(at), axes, "beta=[0.01, 0.1]")
    if not callable(problem):
        raise InputError(
            f"frontier takes a Problem or a function that returns a Program, not "
            f"{type(problem).__name__}. Write frontier(lambda limit: Program(...), limit=[1, 2])."
        )

    @wraps(problem, assigned=(), updated=())
    def program_at(**settings: Any) -> Any:
        made = problem(**settings)
        if not isinstance(made, Solvable):
            raise InputError(f"The function must return a Program, not {type(made).__name__}.")
        return made._as_now().program

    grid, programs = lay_out(program_at, given, "limit=[0.5, 1]")
    for program in programs:
        now = program._as_now()
        if now is not program and problem_document(now) != problem_document(program):
            raise InputError(
                "The function changes a CVXPY Parameter that several points share, so each would "
                "be solved at its last value. Use the swept number itself in the term."
            )
    return programs[0], grid, programs
