"""Results, certificates and frontiers as the bodies of files, and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from typing import Any, get_args

from privfair_cvx._base.checks import Array, as_channel, read_only
from privfair_cvx._base.errors import InputError
from privfair_cvx._base.records import curve as saved_curve
from privfair_cvx._base.records import results as saved
from privfair_cvx._base.records import statements
from privfair_cvx._base.records.reading import record_of, require_known_kind
from privfair_cvx._base.records.values import strict_json, to_json
from privfair_cvx._base.rounding import outwards
from privfair_cvx._base.storage import PathLike, reading
from privfair_cvx._files import evidence
from privfair_cvx._files.statements import statement_from, statement_record
from privfair_cvx._model.divergences.fdivergence import FDivergence
from privfair_cvx._model.language.results import Certificate, Evaluation, Result, Terms
from privfair_cvx._model.terms.algebra import Term
from privfair_cvx._solve.frontier.curve import Curve
from privfair_cvx._solve.frontier.points import Frontier, Point

Document = dict[str, Any]

# The widest global gap that loads as closed, whatever tolerance a file states.
LOADED_TOLERANCE = 1e-6

_FIGURES = ("objective", "upper_bound", "stationarity_gap", "tolerance")


def problem_document(problem: Any) -> Document:
    """A `Problem` or a `Program` as strict JSON."""
    return to_json(statement_record(problem))


def result_document(result: Result) -> Document:
    return to_json(_result_record(result, _stated(result.problem)))


def certificate_document(certificate: Certificate) -> Document:
    return to_json(
        saved.Judged(
            **_stated(certificate.problem),
            channel=_listed(certificate.channel),
            certificate=_certificate_record(certificate),
        )
    )


def frontier_document(front: Frontier) -> Document:
    """The problem is stated once if the points' settings say how theirs differ from it."""
    common = statement_record(front.problem)
    shared = all(_follows(common, point) for point in front if point.result)
    points = []
    for point in front:
        result = None
        if point.result is not None:
            result = _result_record(point.result, {} if shared else _stated(point.result.problem))
        points.append(saved.Point(strict_json(point.settings), result, point.error))
    stated = _stated(front.problem) if shared else {}
    return to_json(saved.Frontier(**stated, interrupted=front.interrupted, points=points))


def curve_document(curve: Curve) -> Document:
    """The program is stated once, and each point gives its own limit."""
    points = [
        saved.Point(point.settings, _result_record(point.result, {}), None)
        for point in curve
        if point.result
    ]
    return to_json(
        saved_curve.Curve(
            **_stated(curve.problem),
            interrupted=curve.interrupted,
            points=points,
            constraint=curve._position,
            slopes=list(curve._slopes),
            mixings=list(curve._mixings),
        )
    )


def _follows(common: statements.Problem | statements.Program, point: Point) -> bool:
    assert point.result is not None
    return (
        isinstance(common, statements.Problem)
        and point.settings.keys() <= set(get_args(statements.Setting))
        and common.at(strict_json(point.settings)) == statement_record(point.result.problem)
    )


def _stated(problem: Any) -> Document:
    record = statement_record(problem, exact=True)
    return {"problem" if isinstance(record, statements.Problem) else "program": record}


def _listed(channel: Array | None) -> Any:
    """A channel is never packed, so that any program can read it."""
    return None if channel is None else channel.tolist()


def _result_record(result: Result, stated: Document) -> saved.Result:
    kept = ("objective", "method", "status", "collapsed", "message", "prices", "fallbacks")
    fields: Document = {name: getattr(result, name) for name in (*kept, "residuals")}
    fields["values"] = list(result.values.values())
    fields["history"] = [
        astuple(step) if isinstance(step, Terms) else [step.objective, *step.values.values()]
        for step in result.history
    ]
    return saved.Result(
        **stated,
        **fields,
        channel=_listed(result.channel),
        blocks=[evidence.block_record(block) for block in result.blocks],
        certificate=_certificate_record(result.certificate) if result.certificate else None,
    )


def _certificate_record(certificate: Certificate) -> saved.Certificate:
    names = (*_FIGURES, "lower_bound", "global_gap", "feasible", "limited", "message")
    proof = certificate._proof
    return saved.Certificate(
        **{name: getattr(certificate, name) for name in names},
        proof=proof.evidence,
        shortfall=-proof.bound if proof.in_phase_one else None,
    )


def from_document(
    document: Document,
    path: PathLike,
    privacy: FDivergence | None = None,
    like: Callable[[dict[str, Any]], Any] | None = None,
) -> Any:
    """The result, certificate, frontier or curve in a document of any version.

    Args:
        document: What the file at `path` holds.
        path: For messages.
        privacy: The user's own f, where the file does not hold it.
        like: For a frontier, gives the problem in memory for each point's settings. It is used in
            place of the saved one, which it must match.
    """
    require_known_kind(document, path)
    with reading(path):
        record = record_of(document)
        stated = None if record.statement is None else statement_from(record.statement, privacy)
        if not isinstance(record, saved.Frontier):
            assert stated is not None
            if isinstance(record, saved.Result):
                return _result_from(record, *stated)
            channel = _channel_from(record.channel, stated[0])
            problem = stated[0]
            proved = _certificate_from(record.certificate, channel, problem.program)
            return problem._present(proved)
    points = []
    for point in record.points:
        result = None
        if point.result is not None:
            with reading(path):
                own = statement_from(record.statement_at(point), privacy)
            if like is not None:
                live = like(point.settings)
                if problem_document(live) != problem_document(own[0]):
                    raise InputError(f"{path} holds another problem at {point.settings}.")
                own = live, list(live.program._terms)
            with reading(path):
                result, stated = _result_from(point.result, *own), stated or own
        points.append(Point(point.settings, result, point.error))
    assert stated is not None
    if not isinstance(record, saved_curve.Curve):
        return Frontier(stated[0], tuple(points), record.interrupted)
    return Curve(
        stated[0],
        tuple(points),
        record.interrupted,
        _position=record.constraint,
        _slopes=tuple(record.slopes),
        _mixings=tuple(record.mixings),
    )


def _channel_from(channel: Array | None, problem: Any) -> Array | None:
    return None if channel is None else read_only(as_channel(channel, len(problem.source.symbols)))


def _result_from(record: saved.Result, problem: Any, terms: Sequence[Term]) -> Result:
    program, channel = problem.program, _channel_from(record.channel, problem)
    names = dict(zip(program._terms, program._term_names, strict=True))

    def named(values: Sequence[float]) -> dict[str, float]:
        return {names[term]: float(value) for term, value in zip(terms, values, strict=False)}

    def figures(objective: float, *values: float) -> Evaluation:
        return Evaluation(float(objective), named(values))

    values, status, message = named(record.values), record.status, record.message
    certificate = None
    if record.certificate is not None:
        certificate = _certificate_from(record.certificate, channel, program)
    if status == "optimal" and not (certificate and certificate.optimal):
        status, message = "converged", certificate.message if certificate else "Not proved optimal."
    result = Result(
        problem=program,
        channel=channel,
        objective=float(record.objective),
        values=values,
        method=record.method,
        status=status,
        collapsed=record.collapsed,
        message=message,
        prices={name: float(price) for name, price in record.prices.items()},
        history=tuple(figures(*step) for step in record.history),
        blocks=tuple(evidence.block_from(block) for block in record.blocks),
        fallbacks=record.fallbacks,
        certificate=certificate,
        residuals=tuple((float(primal), float(dual)) for primal, dual in record.residuals),
    )
    return problem._present(result)


def _certificate_from(
    record: saved.Certificate, channel: Array | None, program: Any
) -> Certificate:
    in_phase_one = record.shortfall is not None
    bound = record.upper_bound if program._sign > 0 else -record.lower_bound
    bound = float(bound) if record.shortfall is None else -record.shortfall
    figures: dict[str, Any] = {name: float(getattr(record, name)) for name in _FIGURES}
    certificate = Certificate(
        problem=program,
        channel=channel,
        **figures,
        feasible=record.feasible,
        limited=record.limited,
        message=record.message,
        _proof=evidence.proof_from(record.proof, bound, in_phase_one, program),
    )
    if not LOADED_TOLERANCE < certificate.global_gap <= certificate.tolerance:
        return certificate
    words = (
        f"Not proved optimal: another channel may score up to "
        f"{outwards(certificate.global_gap, 'upper', '.2g')} better. The file's tolerance of "
        f"{certificate.tolerance:g} is looser than the {LOADED_TOLERANCE:g} that loading allows."
    )
    return replace(certificate, tolerance=LOADED_TOLERANCE, message=words)
