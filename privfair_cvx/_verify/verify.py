"""Run the checks on a saved file, in order, and stop at the first that fails."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._base.records import proofs, statements
from privfair_cvx._base.records import version_1 as first_version
from privfair_cvx._base.records import version_2 as saved
from privfair_cvx._base.records.curve import Curve
from privfair_cvx._base.records.reading import Claim, claims, record_of, require_known_kind
from privfair_cvx._base.records.values import from_json
from privfair_cvx._base.storage import PathLike, read_document
from privfair_cvx._verify.bisection import bound_by_bisection
from privfair_cvx._verify.blocks import check_block
from privfair_cvx._verify.boxes import Cover
from privfair_cvx._verify.checks import (
    STEPS_PER_CALL,
    Rejected,
    TooLarge,
    Unverifiable,
    Work,
    require,
)
from privfair_cvx._verify.claims import (
    beats_its_bound,
    check_figures,
    check_gap,
    check_no_channel,
    check_shortfall,
    is_infinite,
)
from privfair_cvx._verify.curve import check_curve
from privfair_cvx._verify.divergences import Function, divergence_of
from privfair_cvx._verify.findings import Band, Finding
from privfair_cvx._verify.fixed_codes import CodeTrees, highest_prices
from privfair_cvx._verify.formulas import MAX_NODES
from privfair_cvx._verify.intervals import LARGEST, exact, in_balls
from privfair_cvx._verify.lagrangian import bound_by_extremes, bound_on_constant_channels
from privfair_cvx._verify.program import Program, as_program
from privfair_cvx._verify.shannon import least_favoured, with_proved_constants
from privfair_cvx._verify.slack import Witness, feasible_nearby, loosened
from privfair_cvx._verify.source import Source
from privfair_cvx._verify.theorem.notation import fingerprint
from privfair_cvx._verify.verification import Verification
from privfair_cvx._verify.version_1 import SimplexCover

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
    where, findings, band = "", [], None
    try:
        with np.errstate(all="ignore"), in_balls() if rigorous else nullcontext():
            with found._check("numbers"):
                _require_no_nan(document, "the file")
            with found._check("format"):
                record = record_of(document)
                require(any(claims(record)), "the file holds no channel")
            for k, statement, claim in claims(record):
                where = "" if k is None else f" at point {k}"
                findings.append(_verify_one(_program_of(statement, f, found), claim, found))
            if isinstance(record, Curve):
                where = ""
                with found._check("curve"):
                    proved = check_curve(record, findings, partial(_bound_of, found=Verification()))
                band = Band(record.constraint, proved.gap, proved.slack)
    except Unverifiable as error:
        found.failed = "limits" if isinstance(error, TooLarge) else found.failed
        found.message = f"Cannot verify{where}: {error}."
    except (Rejected, *_MALFORMED) as error:
        reason = error if isinstance(error, Rejected) else f"a field is malformed ({error})"
        found.message = f"Rejected by the check '{found.failed}'{where}: {reason}."
    else:
        n_points = len(record.points) if isinstance(record, saved.Frontier) else None
        found._conclude([one.conclusion() for one in findings], n_points, band, tolerance)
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


class _Read(NamedTuple):
    """A file's program. The last two differ only by the rounding of an entropy of the source.

    Attributes:
        record: As the file states it.
        program: A bound on this holds for the program as it was written.
        strict: What a channel reaches in this, it reaches in that program too.
        fits_f: Whether the caller's f, if any, is one that the file holds, if any.
    """

    record: statements.Program
    program: Program
    strict: Program
    fits_f: bool


def _program_of(
    statement: statements.Problem | statements.Program, f: Function | None, found: Verification
) -> _Read:
    with found._check("source"):
        stated = as_program(statement)
        source = Source(stated.joint, stated.axes, Work(), stated.sees)
    with found._check("divergence"):
        arguments = [argument for term in stated.terms for argument in _arguments_in(term)]
        records = [a for a in arguments if isinstance(a, statements.Divergence)]
        source.work.plan("the divergences", steps=len(records) * STEPS_PER_CALL * MAX_NODES)
        own = [divergence_of(r, f) for r in records if r.name == statements.CUSTOM]
        same = (
            [np.allclose(g.ceiling(_RATIOS), f(_RATIOS), rtol=1e-8) for g in own]
            if f is not None
            else []
        )
    with found._check("program"):
        favoured, widths = with_proved_constants(stated, source)
        program = Program(favoured, source, f)
    return _Read(stated, program, least_favoured(program, widths), any(same) or not same)


def _verify_one(read: _Read, claim: Claim, found: Verification) -> Finding:
    """Check one channel and its proof."""
    program, certificate = read.program, claim.certificate
    finding = Finding(read.record, fingerprint(read.record.joint), program=program)
    if certificate is not None and certificate.shortfall is not None:
        _verify_infeasible(program, claim, certificate, found)
        return replace(finding, bound=-np.inf, is_infeasible=True)

    claims_feasible = certificate is None or certificate.feasible
    with found._check("feasibility"):
        require(claim.channel is not None, "there is no channel, and no proof that there is none")
        assert claim.channel is not None
        witness = Witness.of(read.strict, claim.channel)
        if claims_feasible:
            program.require_feasible(witness.values)
    with found._check("terms"):
        require(read.fits_f, "the f that was given is not the one that the file holds")
        check_figures(program, claim, witness.values)
    for block in getattr(claim, "blocks", ()):
        with found._check("blocks"):
            require(block.primal_value < np.inf, "a block's value is infinite")
            check_block(program, block)
    objective, bound, claimed, gap = witness.objective, np.inf, np.inf, None
    if certificate is not None:
        claimed = certificate.upper_bound if program.sign > 0 else -certificate.lower_bound
        with found._check("bound"):
            bound = _bound_of(program, certificate, found)
            shown = f"{program.sign * bound:.12g}, not {program.sign * claimed}"
            require(bound <= claimed, f"the evidence proves only {shown}")
        gap = float((exact(claimed) - objective).high) if claims_feasible else np.inf
        gap = np.inf if np.isnan(gap) else gap
    with found._check("verdict"):
        is_closed = certificate is not None and check_gap(program, certificate, objective)
        is_unbounded = claims_feasible and is_infinite(objective)
        status = getattr(claim, "status", None)
        require(status != "optimal" or is_closed, "it claims to be optimal, with no closed gap")
        require(status != "unbounded" or is_unbounded, "it claims that a finite score is infinite")

    is_sound = claims_feasible and not beats_its_bound(program, objective, claimed)
    finding = replace(finding, bound=bound, misses=witness.misses, gap=gap, is_sound=is_sound)
    if is_unbounded:
        return replace(finding, reached=np.inf)
    if not claims_feasible:
        return finding
    witness = feasible_nearby(read.strict, claim.channel, witness)
    reached = float(witness.objective.low) if abs(witness.objective.low) < LARGEST else -np.inf
    finding = replace(finding, reached=reached, misses=witness.misses, witness=witness)
    if finding.slack and certificate is not None:
        # Check the bound again on the program that admits the channel, so that both sides speak of
        # one program. That fails where a limit of zero has no finite price.
        with suppress(Rejected, Unverifiable):
            looser = _bound_of(loosened(program, witness), certificate, Verification())
            return replace(finding, bound=max(looser, bound), covers_slack=True)
    return finding


def _verify_infeasible(
    program: Program, claim: Claim, certificate: saved.Certificate, found: Verification
) -> None:
    """With no objective, a feasible channel would score 0, so a negative bound rules all out."""
    proof, claimed = certificate.proof, certificate.shortfall
    with found._check("bound"):
        if not isinstance(proof, proofs.Boxes | proofs.FixedCodes):
            raise Rejected("only boxes can rule every channel out")
        assert claimed is not None
        bound = _bound_of(program, certificate, found)
        prices = proof.duals.prices if isinstance(proof, proofs.Boxes) else highest_prices(proof)
        check_shortfall(program, list(prices), bound, claimed)
    if claim.channel is not None:  # One that was judged, and broke a constraint.
        with found._check("terms"):
            check_figures(program, claim, Witness.of(program, claim.channel).values)
    with found._check("verdict"):
        require(claimed > 0 > bound, "the bound does not rule every channel out")
        check_no_channel(program, claim, certificate)


def _bound_of(program: Program, certificate: saved.Certificate, found: Verification) -> float:
    proof, in_phase_one = certificate.proof, certificate.shortfall is not None
    cases: Iterable[tuple[Program, Any]] = [(program, proof)]
    if isinstance(proof, proofs.Assignments):
        cases = zip(program.assignments(len(proof.proofs)), proof.proofs, strict=True)
    bound = np.max([_proved_bound(case, evidence, in_phase_one, found) for case, evidence in cases])
    return np.inf if np.isnan(bound) else float(bound)


def _proved_bound(program: Program, proof: Any, in_phase_one: bool, found: Verification) -> float:
    cover: Cover | CodeTrees | SimplexCover
    match proof:
        case proofs.DataProcessing():
            return bound_by_extremes(program)
        case proofs.Constant():
            return bound_on_constant_channels(program)
        case proofs.Bisection():
            refuted = partial(_proved_bound, in_phase_one=True, found=found)
            return bound_by_bisection(program, proof, refuted)
        case proofs.Boxes():
            cover = Cover(program, proof, in_phase_one=in_phase_one)
        case proofs.FixedCodes():
            cover = CodeTrees(program, proof, in_phase_one=in_phase_one)
        case _:
            cover = SimplexCover(program, from_json(proof.record, first_version.Simplices))
    with found._check("cover"):
        cover.replay()
    return cover.bound()
