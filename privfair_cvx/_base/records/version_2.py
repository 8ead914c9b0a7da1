"""Results, certificates and frontiers in format version 2.

A term is named by its position in the program. Evidence runs over the symbols and outcomes of
positive probability, and `_language/proofs.py` says what each part of it means.
"""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
import numpy as np

from privfair_cvx._base.records.statements import (
    Amount,
    Finite,
    Index,
    Problem,
    Program,
    Record,
    Setting,
)
from privfair_cvx._base.records.values import Real, from_json


class Duals(Record, frozen=True):
    multipliers: np.ndarray
    prices: list[Amount]
    shares: list[tuple[Index, np.ndarray]] = msgspec.field(default_factory=list)
    floor: np.ndarray | None = None
    own: tuple[np.ndarray, Real] | None = None
    atoms: list[tuple[Index, np.ndarray]] = msgspec.field(default_factory=list)


class Charge(Record, frozen=True):
    role: str
    term: Index
    constraint: Index | None = None
    band: tuple[Amount, Amount] | None = None
    tangent_points: np.ndarray | None = None
    domain: tuple[Amount, Real] | None = None


class DataProcessing(Record, frozen=True, tag_field="argument", tag="data_processing"):
    """Each term is put at its best extreme."""


class Constant(Record, frozen=True, tag_field="argument", tag="constant"):
    """A constraint allows only constant channels."""


class Boxes(Record, frozen=True, tag_field="argument", tag="boxes"):
    duals: Duals
    moved: list[tuple[Index, Index]]
    charges: list[Charge]
    rounds: np.ndarray
    cell: np.ndarray
    outcome: np.ndarray
    ratio: np.ndarray
    table: np.ndarray


class Assignments(Record, frozen=True, tag_field="argument", tag="assignments"):
    """One proof for each way to give the named codes an action each, in row-major order."""

    proofs: list[DataProcessing | Boxes]


class Leaves(Record, frozen=True):
    node: np.ndarray
    in_phase_one: bool
    duals: Duals
    charges: Index
    table: np.ndarray


class CodeTree(Record, frozen=True):
    n_codes: Index
    rounds: np.ndarray
    node: np.ndarray
    code: np.ndarray
    outcome: np.ndarray
    ratio: np.ndarray
    leaves: list[Leaves]


class FixedCodes(Record, frozen=True, tag_field="argument", tag="fixed_codes"):
    """Branch and bound over the channels with a fixed number of codes. It is new in version 3."""

    rewards: list[Index]
    charges: list[list[Charge]]
    trees: list[CodeTree]


class Bisection(Record, frozen=True, tag_field="argument", tag="bisection"):
    """No feasible channel keeps the minimised cap within `limit`. In `proof`, that limit is one
    more constraint, after the program's own. It is new in version 3."""

    limit: Finite
    proof: Boxes | FixedCodes


class Simplices(Record, frozen=True, tag_field="argument", tag="simplices"):
    """A proof that was first saved in version 1. `record` holds a `version_1.Simplices`."""

    record: dict[str, Any]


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
    proof: DataProcessing | Constant | Boxes | FixedCodes | Bisection | Assignments | Simplices
    shortfall: Finite | None = None


class Separable(Record, frozen=True, tag_field="kind"):
    """A block of Algorithm 1: linear·x − curvature·‖x‖²/2 less its costs, at x = point."""

    linear: np.ndarray
    curvature: Finite
    point: np.ndarray
    nu: Finite
    floor: Finite


class Row(Separable, frozen=True, tag="row"):
    y: Index
    p_u: np.ndarray
    rests: list[tuple[Index, np.ndarray]]


class Marginal(Separable, frozen=True, tag="marginal"):
    channel: np.ndarray


class Joint(Record, frozen=True, tag_field="kind", tag="joint"):
    point: np.ndarray
    decoders: list[tuple[Index, np.ndarray]]
    duals: Duals
    charges: list[Charge]
    table: np.ndarray


class FirstJoint(Record, frozen=True, tag_field="kind", tag="joint_version_1"):
    """The evidence of a joint block that was first saved in version 1."""

    point: np.ndarray
    scores: np.ndarray
    multipliers: np.ndarray
    alpha: Real
    beta: Real
    sigma: np.ndarray
    nu: np.ndarray
    floor_duals: np.ndarray
    ldp_duals: np.ndarray
    gap_duals: np.ndarray
    tangent_points: np.ndarray | None


class Block(Record, frozen=True):
    name: str
    solver: str
    primal_value: Real
    dual_bound: Real
    primal_residual: Real
    dual_residual: Real
    evidence: Row | Marginal | Joint | FirstJoint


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
