"""Run the checks on a saved file, in order, and stop at the first that fails."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._base.records import results as saved
from privfair_cvx._base.records import statements
from privfair_cvx._base.records.curve import Curve
from privfair_cvx._base.records.reading import Claim, claims, record_of, require_known_kind
from privfair_cvx._base.storage import PathLike, read_document
from privfair_cvx._verify.blocks import check_block
from privfair_cvx._verify.claims import (
    beats_its_bound,
    check_figures,
    check_gap,
    check_no_channel,
    check_shortfall,
    require_feasible,
)
from privfair_cvx._verify.elaborator.duals import elaborate
from privfair_cvx._verify.kernel.catalog import divergence_of
from privfair_cvx._verify.kernel.checks import (
    STEPS_PER_CALL,
    NotACover,
    Rejected,
    TooLarge,
    Unverifiable,
    Work,
    require,
)
from privfair_cvx._verify.kernel.conclusion import Finding, Witness, conclude, refute
from privfair_cvx._verify.kernel.curve import check_curve
from privfair_cvx._verify.kernel.intervals import exact, in_balls
from privfair_cvx._verify.kernel.own_f.divergences import Function
from privfair_cvx._verify.kernel.own_f.formulas import MAX_NODES
from privfair_cvx._verify.kernel.program import Program, as_program
from privfair_cvx._verify.kernel.source import Source
from privfair_cvx._verify.verification import Checked, Verification

_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
_RATIOS = np.geomspace(0.01, 100, 41)  # Where the caller's f is compared with a saved one.


def verify(
    path: PathLike, *, f: Function | None = None, tolerance: float = 1e-6, rigorous: bool = False
) -> Verification:
    """Recheck a saved result, certificate or frontier by arithmetic alone, with no solver.

    Args:
        path: A file from `save` or from `--certificate`.
        f: A user's own f as a NumPy function, where the file does not hold it. It is trusted to be
            convex. An `FDivergence` serves too.
        tolerance: The global gap that counts as optimal, whatever the file says.
        rigorous: Whether to use ball arithmetic, and so no allowance for rounding. It needs the
            `rigorous` extra.

    Returns:
        A `Verification`, which is true if every check passed. Its `statement` is the theorem that
        the file proves, and its `message` says which check failed otherwise.

    Raises:
        InputError: If the file cannot be read, or is of a kind that holds no claims.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> program = pf.Program(source, maximize="I(S;U)", subject_to="I(Y;U) <= 0.2")
        >>> pf.save("proof.json", program.solve())
        >>> check = pf.verify("proof.json")
        >>> check.optimal, round(check.lower_bound, 4), round(check.upper_bound, 4), check.slack
        (True, 0.1245, 0.1245, 0.0)

    References:
        R. E. Moore, R. B. Kearfott and M. J. Cloud, Introduction to Interval Analysis, SIAM, 2009.
    """
    _check_arguments(f, tolerance, rigorous)
    document, found = read_document(path), Verification(rigorous=rigorous)
    if document.get("kind") == "model":
        raise InputError(f"{path} is a model, and holds no proof. Fit with --certificate for one.")
    require_known_kind(document, path)
    where, findings, checked, band = "", [], [], None
    try:
        with np.errstate(all="ignore"), in_balls() if rigorous else nullcontext():
            with found._check("numbers"):
                _require_no_nan(document, "the file")
            with found._check("format"):
                record = record_of(document)
                require(any(claims(record)), "the file holds no channel")
            for k, statement, claim in claims(record):
                where = "" if k is None else f" at point {k}"
                finding, one = _verify_one(*_program_of(statement, f, found), claim, found)
                findings.append(finding)
                checked.append(one)
            if isinstance(record, Curve):
                where = ""
                with found._check("curve"):
                    band = check_curve(record, findings, elaborate)
    except Unverifiable as error:
        found.failed = "limits" if isinstance(error, TooLarge) else found.failed
        found.message = f"Cannot verify{where}: {error}."
    except (Rejected, *_MALFORMED) as error:
        found.failed = "cover" if isinstance(error, NotACover) else found.failed
        reason = error if isinstance(error, Rejected) else f"a field is malformed ({error})"
        found.message = f"Rejected by the check '{found.failed}'{where}: {reason}."
    else:
        n_points = len(record.points) if isinstance(record, saved.Frontier) else None
        found._conclude(checked, n_points, band, tolerance)
    return found


def _check_arguments(f: Function | None, tolerance: float, rigorous: bool) -> None:
    if not isinstance(tolerance, int | float) or not 0 < tolerance < np.inf:
        raise InputError(f"tolerance must be a finite number above zero, not {tolerance!r}.")
    if not isinstance(rigorous, bool):
        raise InputError(f"rigorous must be True or False, not {rigorous!r}.")
    try:
        if f is not None:
            with np.errstate(all="ignore"):
                np.array(f(np.array([0.5, 1.0, 2.0])), dtype=float).reshape(3)
    except Exception as error:
        raise InputError(
            "f must take and return a NumPy array, as `lambda t: t * np.log(t)` does."
        ) from error


def _require_no_nan(value: Any, where: str) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _require_no_nan(item, key)
    elif isinstance(value, list):
        for item in value:
            _require_no_nan(item, where)
    elif value != value:
        raise Rejected(f"{where} holds a NaN")


def _arguments_in(term: statements.Term | statements.Inner) -> Iterator[Any]:
    for argument in term.arguments.values():
        yield from _arguments_in(argument) if isinstance(argument, statements.Inner) else [argument]


def _program_of(
    statement: statements.Problem | statements.Program, f: Function | None, found: Verification
) -> tuple[Program, bool]:
    """Also whether the caller's f, if any, is one that the file holds, if any."""
    with found._check("source"):
        stated = as_program(statement)
        source = Source(stated.joint, stated.axes, Work(), stated.sees)
    with found._check("divergence"):
        arguments = [argument for term in stated.terms for argument in _arguments_in(term)]
        records = [a for a in arguments if isinstance(a, statements.Divergence)]
        source.work.plan("the divergences", steps=len(records) * STEPS_PER_CALL * MAX_NODES)
        own = [divergence_of(r, f) for r in records if r.name == statements.CUSTOM]
        same = [np.allclose(g.ceiling(_RATIOS), f(_RATIOS), rtol=1e-8) for g in own] if f else []
    with found._check("program"):
        return Program(stated, source, f), any(same) or not same


def _verify_one(
    program: Program, fits_f: bool, claim: Claim, found: Verification
) -> tuple[Finding, Checked]:
    """Have the kernel check one channel and its proof, and compare what the file claims of them."""
    certificate = claim.certificate
    if certificate is not None and certificate.shortfall is not None:
        finding = _verify_infeasible(program, claim, certificate, found)
        return finding, Checked(finding.conclusion)

    claims_feasible = certificate is None or certificate.feasible
    with found._check("feasibility"):
        if claim.channel is None:
            raise Rejected("there is no channel, and no proof that there is none")
        witness = Witness(program, claim.channel)
        if claims_feasible:
            require_feasible(program, witness.values)
    with found._check("terms"):
        require(fits_f, "the f that was given is not the one that the file holds")
        check_figures(program, claim, witness.values)
    for block in getattr(claim, "blocks", ()):
        with found._check("blocks"):
            require(block.primal_value < np.inf, "a block's value is infinite")
            check_block(program, block)
    objective, claimed, gap = witness.objective, np.inf, None
    if certificate is None:
        finding = conclude(program, witness, None, elaborate, uses_channel=True)
    else:
        claimed = certificate.upper_bound if program.sign > 0 else -certificate.lower_bound
        with found._check("bound", has_cover=certificate.proof.n_cells > 0):
            proof = certificate.proof
            finding = conclude(program, witness, proof, elaborate, uses_channel=claims_feasible)
            shown = f"{program.sign * finding.bound:.12g}, not {program.sign * claimed}"
            require(finding.bound <= claimed, f"the evidence proves only {shown}")
        gap = float((exact(claimed) - objective).high) if claims_feasible else np.inf
        gap = np.inf if np.isnan(gap) else gap
    with found._check("verdict"):
        is_closed = certificate is not None and check_gap(program, certificate, objective)
        status = getattr(claim, "status", None)
        require(status != "optimal" or is_closed, "it claims to be optimal, with no closed gap")
        score = -np.inf if certificate is None else program.sign * certificate.objective
        if status == "unbounded" or (claims_feasible and score == np.inf):
            require(witness.is_infinite, "it claims that a score is infinite, which may be finite")
            reason = "it claims to be unbounded, by a channel that may break a constraint"
            require(finding.conclusion.is_unbounded, reason)
    is_sound = claims_feasible and not beats_its_bound(program, objective, claimed)
    return finding, Checked(finding.conclusion, gap, is_sound)


def _verify_infeasible(
    program: Program, claim: Claim, certificate: saved.Certificate, found: Verification
) -> Finding:
    proof, claimed = certificate.proof, certificate.shortfall or 0.0
    with found._check("bound", has_cover=proof.n_cells > 0):
        finding = refute(program, proof, elaborate)
        check_shortfall(finding, claimed)
    if claim.channel is not None:  # One that was judged, and broke a constraint.
        with found._check("terms"):
            check_figures(program, claim, Witness(program, claim.channel).values)
    with found._check("verdict"):
        is_proved = claimed > 0 and finding.conclusion.is_infeasible
        require(is_proved, "the bound does not rule every channel out")
        check_no_channel(program, claim, certificate)
    return finding
