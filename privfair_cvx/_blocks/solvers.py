"""Hand a CVXPY problem to a conic solver. No status is believed without a certificate."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np

from privfair_cvx._base.errors import InputError, SolverError
from privfair_cvx._base.threads import silent_output
from privfair_cvx._model.language.results import BLOCK_TOLERANCE, BlockCertificate

# In order of preference. The tolerances are tighter than the solvers' own, since a gap that is
# small in their scaled norms can still be large for a rare symbol.
OPTIONS: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9},
    "ECOS": {"abstol": 1e-9, "reltol": 1e-9, "feastol": 1e-9, "max_iters": 200},
    "SCS": {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 10_000},
}

# On exponential cones Clarabel gives up after one short step unless it is told to persist. Where it
# still fails, it mostly succeeds with steps that keep further from the cones' edges.
_PERSIST = {"min_switch_step_length": 1e-3, "min_terminate_step_length": 1e-8}
CLARABEL_TRIES = (_PERSIST, _PERSIST | {"max_step_fraction": 0.8})
# A small budget has a high price, which magnifies the solver's error, so a second try is finer too.
# Clarabel often cannot reach that accuracy, and then gains nothing after about 80 iterations.
_FINER = dict.fromkeys(OPTIONS["CLARABEL"], 1e-12) | {"max_iter": 80}

NEARLY_SOLVED = 1e-4  # A block with a smaller gap is a usable step, if not a certified one.

# Each solver's name for its own limit in seconds. ECOS has none, and is held by `max_iters`.
_TIME_LIMITS = {"CLARABEL": "time_limit", "SCS": "time_limit_secs"}
_LEAST_SECONDS = 0.01  # SCS reads a limit of zero as no limit.
_ANSWERED = (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.USER_LIMIT)

Answer = TypeVar("Answer")


@cache
def installed() -> tuple[str, ...]:
    return tuple(name for name in OPTIONS if name in cp.installed_solvers())


def require(solver: str) -> None:
    if solver not in installed():
        raise InputError(
            f"The solver {solver} is not installed. Run `pip install {solver.lower()}`, "
            f"or choose from: {', '.join(installed())}."
        )


def _was_interrupted(raw: Any, solver: str) -> bool:
    """ECOS and SCS catch Ctrl-C themselves, and CVXPY would report it as their failure."""
    if solver == "ECOS":
        return bool(raw["info"]["exitFlag"] == -4)
    return solver == "SCS" and raw["info"]["status_val"] == -5


def _why_refused(problem: Any, solver: str) -> str:
    """Only ECOS lacks some kinds of cone, and CVXPY does not say which one it missed."""
    if solver == "ECOS":
        with suppress(cp.SolverError):
            cones = problem.get_problem_data(cp.CLARABEL)[0]["dims"]
            if cones.p3d or cones.pnd or cones.psd:
                return f"has no {'semidefinite' if cones.psd else 'power'} cone"
    return "raised an error"


def call(
    problem: Any, solver: str, extra: dict[str, float], deadline: float = math.inf
) -> str | None:
    """Run one solver. Return why it failed, if it did: the variables are then stale.

    These are the documented steps of `Problem.solve`, without its warning of an inaccurate
    answer, which is for the certificate to judge. The `deadline` is on `time.monotonic`'s clock.
    """
    options = OPTIONS[solver] | extra
    try:
        # SCS prints its own warnings of inaccuracy, whatever it is told.
        with np.errstate(all="ignore"), silent_output() if solver == "SCS" else nullcontext():
            data, chain, inverse = problem.get_problem_data(
                solver, enforce_dpp=True, solver_opts={}
            )
            if deadline < math.inf and solver in _TIME_LIMITS:
                options[_TIME_LIMITS[solver]] = max(deadline - time.monotonic(), _LEAST_SECONDS)
            # A warm-started Clarabel would keep the previous call's options.
            raw = chain.solve_via_data(problem, data, False, False, options)
            if _was_interrupted(raw, solver):
                raise KeyboardInterrupt
            solution = chain.invert(raw, inverse)
            if solution.status == cp.SOLVER_ERROR:
                return "raised an error"
            if solution.status not in _ANSWERED:
                return f"said {solution.status}"
            problem.unpack(solution)
    except cp.SolverError:
        return _why_refused(problem, solver)
    return None


def solve_certified(
    problem: Any,
    read: Callable[[str], tuple[Answer, BlockCertificate]],
    solver: str,
    fallbacks: dict[str, int],
    *,
    patient: bool = True,
    enough: float = BLOCK_TOLERANCE,
    deadline: float = math.inf,
) -> tuple[Answer, BlockCertificate]:
    """Try `solver`, then the others, until `read` finds a gap under `enough`. Else keep the least.

    A caller that is not `patient` does without SCS. Past the `deadline` there is one try only.
    """
    require(solver)
    answers: list[tuple[Answer, BlockCertificate]] = []
    failures: dict[str, str] = {}
    names = sorted(installed(), key=lambda name: name != solver)
    clarabel = CLARABEL_TRIES[0], CLARABEL_TRIES[1] | _FINER
    tries = [(n, extra) for n in names for extra in (clarabel if n == "CLARABEL" else [{}])]
    for name, extra in tries:
        # SCS is the last resort: it is slow, and seldom improves on a nearly certified answer.
        if name == "SCS" != solver and (
            any(certificate.gap < NEARLY_SOLVED for _, certificate in answers) or not patient
        ):
            break
        failure = call(problem, name, extra, deadline)
        if failure is None:
            answer, certificate = read(name)
            if certificate.gap < float("inf"):
                answers.append((answer, certificate))
            if certificate.ok:
                failures.pop(name, None)
            if certificate.gap < enough:
                break
        if not any(found.ok for _, found in answers):
            failures[name] = failure or "failed its certificate"
        if time.monotonic() > deadline:
            break
    if not answers:
        tried = "; ".join(f"{name} {failure}" for name, failure in failures.items())
        if time.monotonic() > deadline:
            raise SolverError("The time_limit passed before any channel was found. Raise it.")
        raise SolverError(
            f"No conic solver could solve a block ({tried}). Try smaller weights, a higher "
            "floor, or method='newton'."
        )
    answer, certificate = min(answers, key=lambda pair: pair[1].gap)
    for name, failure in failures.items():
        kept = "its answer, as the best" if name == certificate.solver else certificate.solver
        event = f"{name} {failure}; used {kept}"
        fallbacks[event] = fallbacks.get(event, 0) + 1
    return answer, certificate
