"""Results, certificates and frontiers, as files have held them since format version 2."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
import numpy as np

from privfair_cvx._base.records.proofs import BlockEvidence, Evidence
from privfair_cvx._base.records.statements import (
    Amount,
    Finite,
    Problem,
    Program,
    Record,
    Setting,
)
from privfair_cvx._base.records.values import Real, from_json


class Certificate(Record, frozen=True):
    """With a `shortfall`, the proof is that every channel misses a limit by that much."""

    objective: Real
    lower_bound: Real
    upper_bound: Real
    global_gap: Real
    stationarity_gap: Real
    tolerance: Amount
    feasible: bool
    limited: bool
    message: str
    proof: Evidence
    shortfall: Finite | None = None


class Block(Record, frozen=True):
    name: str
    solver: str
    primal_value: Real
    dual_bound: Real
    primal_residual: Real
    dual_residual: Real
    evidence: BlockEvidence


class Stated(Record, frozen=True, kw_only=True, forbid_unknown_fields=False):
    """What holds a `Problem` or a `Program`. A file may have further keys, as a checkpoint has."""

    problem: Problem | None = None
    program: Program | None = None

    def __post_init__(self) -> None:
        if self.problem is not None and self.program is not None:
            raise ValueError("It has both a problem and a program")

    @property
    def statement(self) -> Problem | Program | None:
        return self.problem or self.program


class Judged(Stated, frozen=True, kw_only=True):
    """A file of the kind "certificate"."""

    channel: np.ndarray | None
    certificate: Certificate


class Result(Stated, frozen=True, kw_only=True):
    """`values` are those of the terms, in order. A row of `history` begins with the objective."""

    channel: np.ndarray | None
    objective: Real
    values: list[Real]
    method: str
    status: str
    collapsed: bool
    message: str
    prices: dict[str, Real]
    fallbacks: dict[str, int]
    history: list[Annotated[list[Real], msgspec.Meta(min_length=1)]]
    residuals: list[tuple[Real, Real]]
    blocks: list[Block]
    certificate: Certificate | None

    def __post_init__(self) -> None:
        super().__post_init__()
        has_shortfall = self.certificate is not None and self.certificate.shortfall is not None
        if not (self.channel is None) == has_shortfall == (self.status == "infeasible"):
            raise ValueError("A result has a channel, or else is 'infeasible' with a shortfall")


class Point(Record, frozen=True):
    settings: dict[str, Any]
    result: Result | None
    error: str | None


class Frontier(Stated, frozen=True, kw_only=True):
    """Either it states a `problem`, which each point's settings change, or each result states its
    own. It never does both, so no point can hide behind what the file seems to state."""

    interrupted: bool
    points: list[Point]

    def __post_init__(self) -> None:
        super().__post_init__()
        for point in self.points:
            if point.result is None:
                continue
            if self.program or (self.problem is None) == (point.result.statement is None):
                raise ValueError("Either the frontier states a problem, or each result its own")
            if self.problem is not None:
                from_json(point.settings, dict[Setting, Amount | None])

    def statement_at(self, point: Point) -> Problem | Program:
        """What a point with a result was solved for."""
        assert point.result is not None
        if self.problem is None:
            assert point.result.statement is not None
            return point.result.statement
        changed = self.problem.at(point.settings)
        return msgspec.convert(msgspec.structs.asdict(changed), Problem)
