"""Proofs and the evidence of blocks as their saved records, and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import asdict

from privfair_cvx._base.records import version_1
from privfair_cvx._base.records import version_2 as saved
from privfair_cvx._base.records.values import from_json
from privfair_cvx._model.language.proofs import (
    Bisection,
    Boxes,
    Charge,
    CodeTree,
    Duals,
    FixedCodes,
    Leaves,
    Proof,
)
from privfair_cvx._model.language.results import BlockCertificate
from privfair_cvx._model.terms.algebra import Term

_BLOCK_FIGURES = ("primal_value", "dual_bound", "primal_residual", "dual_residual")
_SPLITS = ("rounds", "cell", "outcome")
_KEYED_BY_TERM = ("rests", "decoders")

_T = TypeVar("_T")


def proof_record(proof: Proof, terms: Sequence[Term]) -> Any:
    if proof.argument == "assignments":
        return saved.Assignments([proof_record(part, terms) for part in proof.cells])
    if proof.argument == "fixed_codes":
        return _fixed_codes_record(proof.cells, terms)
    if proof.argument == "bisection":
        return saved.Bisection(proof.cells.limit, proof_record(proof.cells.proof, terms))
    if proof.argument != "boxes":
        return {
            "data_processing": saved.DataProcessing(),
            "constant": saved.Constant(),
            "simplices": proof.cells,
        }[proof.argument]
    boxes = proof.cells
    assert proof.duals is not None
    return saved.Boxes(
        duals=_duals_record(proof.duals, terms),
        moved=[(terms.index(reward), terms.index(data)) for reward, data in boxes.moved],
        charges=[_charge_record(charge, terms) for charge in boxes.charges],
        **{name: getattr(boxes, name) for name in (*_SPLITS, "ratio", "table")},
    )


def proof_from(
    record: Any,
    bound: float,
    in_phase_one: bool,
    problem: Any,
    terms: Sequence[Term],
    n_added: int = 0,
) -> Proof:
    argument = record.__struct_config__.tag
    if isinstance(record, saved.Assignments):
        parts = tuple(
            proof_from(part, bound, in_phase_one, problem, terms) for part in record.proofs
        )
        return Proof(
            bound, argument, in_phase_one, None, parts, sum(part.n_cells for part in parts)
        )
    if isinstance(record, saved.Bisection):  # Its proof has one more constraint than the program.
        inner = proof_from(record.proof, 0.0, True, problem, terms, n_added=1)
        return Proof(
            bound, argument, in_phase_one, None, Bisection(record.limit, inner), inner.n_cells
        )
    if isinstance(record, saved.FixedCodes):
        n_cells = sum(leaves.node.size * t.n_codes for t in record.trees for leaves in t.leaves)
        return Proof(bound, argument, in_phase_one, None, _fixed_codes_from(record, terms), n_cells)
    if isinstance(record, saved.Boxes):
        cells: Any = Boxes(
            moved=tuple((terms[reward], terms[data]) for reward, data in record.moved),
            charges=tuple(_charge_from(charge, terms) for charge in record.charges),
            **{name: getattr(record, name).astype(int) for name in _SPLITS},
            ratio=record.ratio,
            table=record.table,
        )
        duals, n_cells = _duals_from(record.duals, terms), record.table.shape[1]
    elif isinstance(record, saved.Simplices):
        simplices = from_json(record.record, version_1.Simplices)
        cells, duals, n_cells = record, _duals_of_simplices(simplices, problem), len(simplices.nu)
    else:
        return Proof(bound, argument, in_phase_one)
    sizes = (np.count_nonzero(problem.source.p_y),), (len(problem.program.subject_to) + n_added,)
    if (duals.multipliers.shape, duals.prices.shape) != sizes:
        raise ValueError("the proof lacks a multiplier for a symbol, or a price for a constraint.")
    return Proof(bound, argument, in_phase_one, duals, cells, n_cells)


def _copy(kind: Callable[..., _T], fields: dict[str, Any], **changed: Any) -> _T:
    """A record and the value that it holds have the same fields, of which a few are converted."""
    return kind(**fields | changed)


def _fixed_codes_record(proof: FixedCodes, terms: Sequence[Term]) -> saved.FixedCodes:
    def leaves_of(tree: CodeTree) -> list[saved.Leaves]:
        return [
            _copy(saved.Leaves, vars(g), duals=_duals_record(g.duals, terms)) for g in tree.leaves
        ]

    return saved.FixedCodes(
        rewards=[terms.index(term) for term in proof.rewards],
        charges=[[_charge_record(charge, terms) for charge in row] for row in proof.charges],
        trees=[_copy(saved.CodeTree, vars(t), leaves=leaves_of(t)) for t in proof.trees],
    )


def _fixed_codes_from(record: saved.FixedCodes, terms: Sequence[Term]) -> FixedCodes:
    def leaves_of(tree: saved.CodeTree) -> tuple[Leaves, ...]:
        return tuple(
            _copy(Leaves, asdict(g), duals=_duals_from(g.duals, terms)) for g in tree.leaves
        )

    return FixedCodes(
        rewards=tuple(terms[j] for j in record.rewards),
        charges=tuple(tuple(_charge_from(c, terms) for c in row) for row in record.charges),
        trees=tuple(_copy(CodeTree, asdict(t), leaves=leaves_of(t)) for t in record.trees),
    )


def _duals_of_simplices(record: version_1.Simplices, problem: Any) -> Duals:
    """A budget of zero had an infinite price. It is a cone now, and so has none."""
    priced = {"max_leakage": record.beta, "max_unfairness": record.alpha}
    prices = np.array([priced.get(name, 0.0) for name in problem.program._constraint_names])
    return Duals(record.multipliers, np.where(np.isinf(prices), 0.0, prices))


def _duals_record(duals: Duals, terms: Sequence[Term]) -> saved.Duals:
    own: Any = duals.own
    shares = [(terms.index(term), parts) for term, parts in duals.shares.items()]
    atoms = [(terms.index(term), parts) for term, parts in duals.atoms.items()]
    return saved.Duals(duals.multipliers, duals.prices.tolist(), shares, duals.floor, own, atoms)


def _duals_from(record: saved.Duals, terms: Sequence[Term]) -> Duals:
    shares = {terms[j]: parts for j, parts in record.shares}
    atoms = {terms[j]: parts for j, parts in record.atoms}
    return Duals(
        record.multipliers, np.array(record.prices), shares, record.floor, record.own, atoms
    )


def _charge_record(charge: Charge, terms: Sequence[Term]) -> saved.Charge:
    domain: Any = charge.domain
    term = terms.index(charge.term)
    return saved.Charge(
        charge.role, term, charge.constraint, charge.band, charge.tangent_points, domain
    )


def _charge_from(record: saved.Charge, terms: Sequence[Term]) -> Charge:
    fields: dict[str, Any] = asdict(record) | {"term": terms[record.term]}
    return Charge(**fields)


def block_record(block: BlockCertificate, terms: Sequence[Term]) -> saved.Block:
    evidence = dict(block._evidence)
    for name in evidence.keys() & _KEYED_BY_TERM:
        evidence[name] = [(terms.index(term), array) for term, array in evidence[name].items()]
    if "duals" in evidence:
        evidence["duals"] = _duals_record(evidence["duals"], terms)
        evidence["charges"] = [_charge_record(charge, terms) for charge in evidence["charges"]]
    kinds = (saved.Row, saved.Marginal, saved.Joint, saved.FirstJoint)
    schema = {kind.__struct_config__.tag: kind for kind in kinds}[evidence.pop("kind")]
    figures = {name: getattr(block, name) for name in _BLOCK_FIGURES}
    return saved.Block(block.name, block.solver, **figures, evidence=schema(**evidence))


def block_from(record: saved.Block, terms: Sequence[Term]) -> BlockCertificate:
    evidence: dict[str, Any] = asdict(record.evidence)
    evidence["kind"] = record.evidence.__struct_config__.tag
    for name in evidence.keys() & _KEYED_BY_TERM:
        evidence[name] = {terms[j]: array for j, array in evidence[name]}
    if "duals" in evidence:
        evidence["duals"] = _duals_from(evidence["duals"], terms)
        evidence["charges"] = tuple(_charge_from(charge, terms) for charge in evidence["charges"])
    figures = {name: float(getattr(record, name)) for name in _BLOCK_FIGURES}
    return BlockCertificate(record.name, record.solver, **figures, _evidence=evidence)
