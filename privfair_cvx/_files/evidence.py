"""Proofs and the certificates of blocks, between a file and a result."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._base.records import results as saved
from privfair_cvx._base.records.old import results_1
from privfair_cvx._base.records.proofs import Boxes, Duals, Evidence, Simplices
from privfair_cvx._base.records.values import from_json
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._model.language.results import BlockCertificate

_BLOCK_FIGURES = ("primal_value", "dual_bound", "primal_residual", "dual_residual")


def proof_from(evidence: Evidence, bound: float, in_phase_one: bool, problem: Any) -> Proof:
    if isinstance(evidence, Simplices):
        evidence = _with_duals(evidence, problem)
    if isinstance(evidence, Boxes) and evidence.table.ndim != 2:
        raise ValueError("the proof's table lacks a column for each cell.")
    proof = Proof(bound, evidence, in_phase_one)
    n_prices = len(problem.program.subject_to)
    sizes = (np.count_nonzero(problem.source.p_y),), (n_prices,)
    if proof.duals and (proof.duals.multipliers.shape, proof.duals.prices.shape) != sizes:
        raise ValueError("the proof lacks a multiplier for a symbol, or a price for a constraint.")
    return proof


def _with_duals(evidence: Simplices, problem: Any) -> Simplices:
    """In version 1 a budget of zero had an infinite price. It is a cone now, and so has none."""
    record = from_json(evidence.record, results_1.Simplices)
    priced = {"max_leakage": record.beta, "max_unfairness": record.alpha}
    prices = np.array([priced.get(name, 0.0) for name in problem.program._constraint_names])
    duals = Duals(record.multipliers, np.where(np.isinf(prices), 0.0, prices))
    return Simplices(evidence.record, duals, len(record.nu))


def block_record(block: BlockCertificate) -> saved.Block:
    figures = {name: getattr(block, name) for name in _BLOCK_FIGURES}
    return saved.Block(block.name, block.solver, **figures, evidence=block._evidence)


def block_from(record: saved.Block) -> BlockCertificate:
    figures = {name: float(getattr(record, name)) for name in _BLOCK_FIGURES}
    return BlockCertificate(record.name, record.solver, **figures, _evidence=record.evidence)
