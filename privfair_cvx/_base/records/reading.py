"""The one way from a document of any version to its record."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._base.records import proofs, results
from privfair_cvx._base.records.curve import Curve
from privfair_cvx._base.records.old import results_1
from privfair_cvx._base.records.statements import Problem, Program
from privfair_cvx._base.records.values import from_json
from privfair_cvx._base.storage import PathLike

Claim = results.Result | results.Judged
Saved = Claim | results.Frontier

# Each later version only adds fields and kinds of proof, so one record reads versions 2 to 4.
_SCHEMAS: dict[str, dict[int, Any]] = {
    "result": {1: results_1.Result} | dict.fromkeys((2, 3, 4), results.Result),
    "certificate": {1: results_1.Judged} | dict.fromkeys((2, 3, 4), results.Judged),
    "frontier": {1: results_1.Frontier} | dict.fromkeys((2, 3, 4), results.Frontier),
    "curve": dict.fromkeys((3, 4), Curve),
}
_EXPORTS = ("server", "vectors")


def require_known_kind(document: dict[str, Any], path: PathLike) -> None:
    kind = document.get("kind")
    if kind in _EXPORTS:
        raise InputError(
            f"{path} is an export of a model (for the target {kind!r}), which other programs "
            "read. It holds no proof, and the model's own file is the one to load."
        )
    if kind not in list(_SCHEMAS):
        raise InputError(f"{path} is damaged: its kind {kind!r:.40} is unknown.")


def record_of(document: dict[str, Any]) -> Saved:
    """The document as version 2 holds it, or a ValueError that names the field at fault."""
    version = document["format_version"]
    schema = _SCHEMAS[document["kind"]].get(version)
    if schema is None:
        raise ValueError(f"format version {version} has no {document['kind']}.")
    if "channel" in schema.__struct_fields__ and "channel" not in document:
        raise ValueError("the field 'channel' is missing.")
    record = from_json(document, schema)
    if version == 1:
        record = record.upgraded()
    has_points = isinstance(record, results.Frontier) and any(p.result for p in record.points)
    if record.statement is None and not has_points:
        raise ValueError("it has neither a problem nor a program.")
    for _, statement, claim in claims(record):
        _require_fit(statement, claim)
    return record


def claims(record: Saved) -> Iterator[tuple[int | None, Problem | Program, Claim]]:
    """Each result or certificate, with its position in a frontier and what it is for."""
    if not isinstance(record, results.Frontier):
        assert record.statement is not None
        yield None, record.statement, record
        return
    for k, point in enumerate(record.points):
        if point.result is not None:
            yield k, record.statement_at(point), point.result


def _require_fit(statement: Problem | Program, claim: Claim) -> None:
    parts = [block.evidence for block in getattr(claim, "blocks", ())]
    parts += [claim.certificate.proof] if claim.certificate else []
    if isinstance(statement, Program):
        if any(isinstance(part, proofs.Simplices | proofs.FirstJoint) for part in parts):
            raise ValueError("a program has evidence of version 1, which is only for a problem.")
    elif isinstance(claim, results.Result) and not (
        len(claim.values) >= 3 and all(len(step) == 4 for step in claim.history)
    ):
        raise ValueError("values or history lacks the utility, the leakage or the unfairness.")
