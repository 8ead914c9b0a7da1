"""Results, certificates and frontiers in format version 1, and each as version 2 holds it."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import asdict

from privfair_cvx._base.records import proofs, results
from privfair_cvx._base.records.statements import Amount, Index, Problem, Record
from privfair_cvx._base.records.values import Real

# Where a `Problem` has these among its terms.
UTILITY, LEAKAGE, UNFAIRNESS = range(3)


class Simplices(Record, frozen=True):
    """A cover of the beliefs about the label by simplices.

    Attributes:
        multipliers, alpha, beta: λ, and the weights or the prices of the budgets.
        splits: Rows (cell, i, j). The cell's vertex i moves to the midpoint of its edge i-j, and
            a copy whose vertex j moves there becomes the last cell.
        planes, sigma, nu: For each cell, a plane above the utility, and the costs' multipliers.
    """

    multipliers: np.ndarray
    alpha: Real
    beta: Real
    splits: np.ndarray
    planes: np.ndarray
    sigma: np.ndarray
    nu: np.ndarray
    tangent_points: np.ndarray | None


class Certificate(Record, frozen=True):
    """The fields from `multipliers` on are those of `Simplices`, and are read as that."""

    objective: Real
    stationarity_gap: Real
    upper_bound: Real
    tolerance: Amount
    global_gap: Real
    feasible: bool
    limited: bool
    message: str
    argument: Literal["cells", "data_processing"]
    multipliers: Any = None
    alpha: Any = None
    beta: Any = None
    splits: Any = None
    planes: Any = None
    sigma: Any = None
    nu: Any = None
    tangent_points: Any = None

    def upgraded(self) -> results.Certificate:
        fields = asdict(self)
        record = {name: fields.pop(name) for name in Simplices.__struct_fields__}
        by_cells = fields.pop("argument") == "cells"
        return results.Certificate(
            **fields,
            lower_bound=self.objective if self.feasible else Real("-inf"),
            proof=proofs.Simplices(record) if by_cells else proofs.DataProcessing(),
        )


class Row(proofs.Separable, frozen=True, tag="row"):
    y: Index
    p_u: np.ndarray
    rest: np.ndarray | None = None


class Joint(proofs.FirstJoint, frozen=True, tag="joint"):
    """Version 2 gives this kind another name."""


class Block(results.Block, frozen=True):
    evidence: Row | proofs.Marginal | Joint  # type: ignore[assignment]

    def upgraded(self) -> results.Block:
        evidence: Any = self.evidence
        fields = asdict(evidence)
        if isinstance(evidence, Joint):
            evidence = proofs.FirstJoint(**fields)
        elif isinstance(evidence, Row):
            rest = fields.pop("rest")
            evidence = proofs.Row(**fields, rests=[] if rest is None else [(UNFAIRNESS, rest)])
        return results.Block(**asdict(self) | {"evidence": evidence})


class Solved(msgspec.Struct, frozen=True):
    """A result without its problem, as a frontier's point holds it."""

    channel: np.ndarray
    objective: Real
    utility: Real
    leakage: Real
    unfairness: Real
    method: str
    status: str
    collapsed: bool
    message: str
    prices: dict[str, Real]
    fallbacks: dict[str, int]
    history: list[tuple[Real, Real, Real, Real]]
    blocks: list[Block]
    certificate: Certificate | None

    def upgraded(self) -> results.Result:
        fields: dict[str, Any] = asdict(self) | {
            "history": list(map(list, self.history)),
            "blocks": [block.upgraded() for block in self.blocks],
            "certificate": self.certificate and self.certificate.upgraded(),
        }
        values = [fields.pop(name) for name in ("utility", "leakage", "unfairness")]
        return results.Result(**fields, values=values, residuals=[])


class Result(Solved, frozen=True):
    problem: Problem


class Judged(msgspec.Struct, frozen=True):
    problem: Problem
    channel: np.ndarray
    certificate: Certificate

    def upgraded(self) -> results.Judged:
        return results.Judged(
            problem=self.problem, channel=self.channel, certificate=self.certificate.upgraded()
        )


class Point(Record, frozen=True):
    settings: dict[str, Any]
    result: Solved | None
    error: str | None


class Frontier(msgspec.Struct, frozen=True):
    problem: Problem
    interrupted: bool
    points: list[Point]

    def upgraded(self) -> results.Frontier:
        points = [
            results.Point(p.settings, p.result.upgraded() if p.result else None, p.error)
            for p in self.points
        ]
        return results.Frontier(problem=self.problem, interrupted=self.interrupted, points=points)
