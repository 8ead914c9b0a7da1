"""Run the checks on a saved file, in order, and stop at the first that fails."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from privfair_cvx._core.errors import InputError
from privfair_cvx._core.storage import PathLike, read_document
from privfair_cvx._verifier import bound
from privfair_cvx._verifier.blocks import check_block
from privfair_cvx._verifier.formulas import Function, Rejected, Statement, array, require


@dataclass
class Verification:
    """What `verify` found. It is true when every check passed.

    Attributes:
        ok: Whether every claim in the file holds. A file may honestly claim little: see `optimal`.
        optimal: Whether it proves its channel, or all of a frontier's, globally optimal.
        global_gap: The largest proved gap, or `None` without a global bound.
        passed: The names of the checks that passed.
        failed: The name of the check that failed, if one did.
        message: The verdict in words.
    """

    ok: bool = False
    optimal: bool = False
    global_gap: float | None = None
    passed: list[str] = field(default_factory=list)
    failed: str | None = None
    message: str = ""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.message

    @contextmanager
    def _check(self, name: str) -> Iterator[None]:
        self.failed = name
        yield
        self.failed = None
        if name not in self.passed:
            self.passed.append(name)


def verify(path: PathLike, *, f: Function | None = None) -> Verification:
    """Recheck a saved result, certificate or frontier by arithmetic alone, with no solver.

    Args:
        path: A file from `save` or from `--certificate`.
        f: A user's own f as a NumPy function, if the problem has one. It is trusted to be convex.

    Raises:
        InputError: If the file cannot be read, or is of a kind that holds no claims.
    """
    document, found = read_document(path), Verification()
    if document.get("kind") == "model":
        raise InputError(f"{path} is a model, and holds no proof. Fit with --certificate for one.")
    where = ""
    try:
        with np.errstate(all="ignore"):
            with found._check("numbers"):
                _require_no_nan(document, "the file")
                claims = list(_claims(document))
                require(len(claims), "the file holds no channel")
            with found._check("divergence"):
                if document["problem"]["privacy"] == "custom" and f is None:
                    found.message = (
                        "Cannot verify: the problem uses a user's own f. Pass it as a NumPy "
                        "function, as in verify(path, f=lambda t: (t - 1) ** 2)."
                    )
                    return found
            outcomes = []
            for where, problem, claim in claims:  # noqa: B007 (the handler reads `where`)
                outcomes.append(_verify_one(problem, claim, f, found))
    except (Rejected, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = error if isinstance(error, Rejected) else f"a field is malformed ({error!r})"
        found.message = f"Rejected by the check '{found.failed}'{where}: {reason}."
        return found

    gaps = [gap for gap, _ in outcomes if gap is not None]
    found.ok, found.optimal = True, all(closed for _, closed in outcomes)
    found.message = "Verified, but there is no global bound to check, so optimality is not proved."
    if len(gaps) == len(outcomes):
        found.global_gap = max(gaps)
        found.message = f"Verified: no channel scores more than {max(*gaps, 0):.2e} above "
        found.message += "this one." if len(gaps) == 1 else "any point's."
        found.message += "" if found.optimal else " That does not prove it optimal."
    return found


def _require_no_nan(value: Any, where: str) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in ("classes", "groups", "symbols") or "nan" not in item:
                _require_no_nan(item, key)
    elif isinstance(value, list):
        for item in value:
            _require_no_nan(item, where)
    elif value != value or value in ("nan", "NaN"):
        raise Rejected(f"{where} holds a NaN")


def _claims(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    if document["kind"] != "frontier":
        yield "", document["problem"], document
        return
    rivals = {"alpha": "max_unfairness", "beta": "max_leakage"}
    rivals |= {budget: weight for weight, budget in rivals.items()}
    for k, point in enumerate(document["points"]):
        if point["result"] is not None:
            displaced = {rivals[name]: None for name in point["settings"] if name in rivals}
            problem = document["problem"] | displaced | point["settings"]
            yield f" at point {k}", problem, point["result"]


def _verify_one(
    saved: dict[str, Any], claim: dict[str, Any], f: Function | None, found: Verification
) -> tuple[float | None, bool]:
    """Check one channel. Return its proved global gap, and whether that is closed."""
    proof, gap, closed = claim["certificate"], None, False
    with found._check("source"):
        problem = Statement(saved, f)
    with found._check("feasibility"):
        channel = array(claim["channel"], len(problem.possible), len(claim["channel"][0]))
        problem.require_feasible(channel)
    with found._check("terms"):
        terms = problem.terms(channel[problem.possible])
        for holder in (claim, proof or {}):
            for name in terms.keys() & holder.keys():
                rounding = 1e-11 + 1e-15 * (problem.alpha + problem.beta)
                require(
                    np.isclose(float(holder[name]), terms[name], rtol=1e-11, atol=rounding),
                    f"the {name} is {terms[name]:.12g}, not {holder[name]}",
                )
    for block in claim.get("blocks", ()):
        with found._check("blocks"):
            check_block(problem, block)
    if proof is not None:
        upper = _verify_bound(problem, proof, found)
        gap = float(upper - terms["objective"])
    with found._check("verdict"):
        if gap is not None:
            stated = float(proof["global_gap"])
            require(np.isclose(stated, gap, rtol=1e-9, atol=1e-9), f"the global gap is {gap:.3g}")
            closed = gap <= float(proof["tolerance"])
        says_optimal = proof is not None and proof["message"].startswith("Globally optimal")
        require(
            closed or not (says_optimal or claim.get("status") == "optimal"),
            "it claims to be optimal, with no closed global gap",
        )
    return gap, closed


def _verify_bound(problem: Statement, proof: dict[str, Any], found: Verification) -> float:
    if proof["argument"] == "cells":
        with found._check("cover"):
            cells = bound.rebuild_cells(problem, proof)
    with found._check("bound"):
        upper = float(proof["upper_bound"])
        if proof["argument"] == "cells":
            allowed = bound.bound_by_cells(problem, proof, cells)
            worst = int(np.argmax(allowed))
            require(allowed <= upper, f"cell {worst} allows {allowed[worst]:.12g}, over {upper}")
        else:
            require(bound.bound_by_data_processing(problem) <= upper, f"I(S;Y) is over {upper}")
    return upper
