"""The evidence behind a bound, as the solver builds it and as a file holds it.

A term or a constraint is named by its position in the program. Arrays run over the symbols and
outcomes of positive probability.
"""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np

from privfair_cvx._base.records.statements import Amount, Finite, Index, Record
from privfair_cvx._base.records.values import Real


class Duals(Record, frozen=True):
    """The multipliers of the constraints that tie the codes together.

    Attributes:
        multipliers: λ[y], for the row sums.
        prices: For each constraint, the charge on each unit of its sum of ψ. It is zero for a cone.
        shares: For each term with several parts, how its price is divided among them.
        floor: Where the bound is for a fixed number of codes, the multipliers [y, u] of the floor.
        own: For a user's convex term that is not affine: scores [y, u] and a constant, from the
            conic solver's dual, whose sum lies under the term times its price.
        atoms: For each such term of listed atoms, the multipliers of their arguments, from which
            the verifier finds its part of `own` again.
        cases: For a worst-case objective, the share of each case. The worst is at most their mean.
    """

    multipliers: np.ndarray
    prices: np.ndarray
    shares: list[tuple[Index, np.ndarray]] = msgspec.field(default_factory=list)
    floor: np.ndarray | None = None
    own: tuple[np.ndarray, Real] | None = None
    atoms: list[tuple[Index, np.ndarray]] = msgspec.field(default_factory=list)
    cases: np.ndarray | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.prices) != 1 or np.less(self.prices, 0).any():
            raise ValueError("Expected `prices` to be a list of numbers >= 0")


class Charge(Record, frozen=True):
    """One run of rows in a table of multipliers [row, cell].

    Attributes:
        role: `"reward"` for the slopes a[k] of a rewarded information, `"cost"` for a cost's
            multipliers, `"cone"` for those of a constraint on each code, or `"absorbed"` for the
            one row ν of an information on the data, whose multipliers are what is left over.
        term: The term. For a cone it is that of the constraint.
        constraint: For a cone, the constraint.
        band: For an information of zero, the ratios that it allows.
        tangent_points: For a user's own f as a cost, the two values of t behind each line.
        domain: For the same, an interval outside which f is infinite.
    """

    role: str
    term: Index
    constraint: Index | None = None
    band: tuple[Amount, Amount] | None = None
    tangent_points: np.ndarray | None = None
    domain: tuple[Amount, Real] | None = None


class Argument(Record, frozen=True, tag_field="argument"):
    """One way to prove a bound."""

    @property
    def n_cells(self) -> int:
        return 0


class DataProcessing(Argument, frozen=True, tag="data_processing"):
    """Each term is put at its best extreme.

    Attributes:
        prices: As in `Duals`. The constraints first join the objective at these prices.
        moved: As in `Boxes`.
        cases: As in `Duals`.
    """

    prices: np.ndarray | None = None
    moved: list[tuple[Index, Index]] = msgspec.field(default_factory=list)
    cases: np.ndarray | None = None


class Constant(Argument, frozen=True, tag="constant"):
    """A constraint allows only constant channels."""


class Narrowings(Record, frozen=True):
    """Batches of cells whose boxes are narrowed, each by the bound that its multipliers prove.

    Attributes:
        before: For each batch, how many rounds of splits come before it.
        sizes: How many cells each batch has. No cell is twice in a batch.
        table: The multipliers, as [row, cell].
    """

    before: np.ndarray
    sizes: np.ndarray
    cell: np.ndarray
    table: np.ndarray


class Cover(Record, frozen=True):
    """The cells of one stage of a proof. The first five fields are as in `Boxes`.

    Attributes:
        classes: The merged class of each of the reward's outcomes, if they are merged.
        passed: The cells that go on to the next stage.
        roots: For each of those, the root there whose box is to hold it.
    """

    rounds: np.ndarray
    cell: np.ndarray
    outcome: np.ndarray
    ratio: np.ndarray
    table: np.ndarray
    narrowings: Narrowings | None
    classes: np.ndarray | None
    passed: np.ndarray
    roots: np.ndarray


class RangeReduction(Record, frozen=True):
    """Boxes are narrowed to the codes whose reduced cost may be above `target`.

    Attributes:
        tilts: The grid on which each range is bounded.
        narrowings: Those of the last stage, whose classes are not merged.
        merged: The stages before it, from the coarsest on.
    """

    target: Finite
    tilts: np.ndarray
    narrowings: Narrowings | None
    merged: list[Cover]


class Boxes(Argument, frozen=True, tag="boxes"):
    """A cover of all posteriors by cells, and multipliers that bound each.

    Attributes:
        moved: Pairs of a rewarded information and an information on the data under the same f. By
            data processing the first is at most the second, which takes over its weight.
        charges: What the rows of `table` are for, in order.
        rounds: How many splits each round has. No cell is split twice in a round.
        cell, outcome, ratio: For each split, the cell, the rewarded outcome, and where it is cut.
            The cell keeps the lower half, and the upper half becomes the last cell.
        table: The multipliers, as [row, cell].
    """

    duals: Duals
    moved: list[tuple[Index, Index]]
    charges: list[Charge]
    rounds: np.ndarray
    cell: np.ndarray
    outcome: np.ndarray
    ratio: np.ndarray
    table: np.ndarray
    reduction: RangeReduction | None = None

    @property
    def n_cells(self) -> int:
        merged = [] if self.reduction is None else self.reduction.merged
        return sum(int(table.shape[1]) for table in (self.table, *(c.table for c in merged)))


class Sets(Boxes, frozen=True, tag="sets"):
    """A cover of the columns 0 ≤ w ≤ 1, of which a channel has no more than its codes or symbols.

    A cell bounds what a whole column earns, and not each unit of its probability. No cost is
    absorbed. Where H(U) is charged, the column's probability is one more outcome, after the
    rewards'. It begins in [0, 1], and the slope above it is the last row of `table`.
    """


class Rays(Argument, frozen=True, tag="rays"):
    """Every code is a sum of extreme rays of one constraint's cone, so it is enough to try them."""

    duals: Duals
    constraint: Index


class Assignments(Argument, frozen=True, tag="assignments"):
    """One proof for each way to give the named codes an action each, in row-major order."""

    proofs: list[DataProcessing | Boxes]

    @property
    def n_cells(self) -> int:
        return sum(proof.n_cells for proof in self.proofs)


class Leaves(Record, frozen=True):
    """Leaves of a `CodeTree` that share their prices. Their cells run leaf by leaf, code by code.

    Attributes:
        node: Which nodes they are.
        in_phase_one: Whether the objective is left out, so that a negative bound rules them out.
        duals: Its `multipliers` are [y, leaf], and its `floor` is [y, cell].
        charges: A position in `FixedCodes.charges`.
        table: The slopes above each boxed reward, and then the rows of those charges, [row, cell].
    """

    node: np.ndarray
    in_phase_one: bool
    duals: Duals
    charges: Index
    table: np.ndarray


class CodeTree(Record, frozen=True):
    """A cover of the channels with `n_codes` codes, by nodes that give each code a box.

    There is a root for each way to give the codes their actions, in lexicographic order. Unless a
    term names the codes, only the ways in which those never fall from code to code are taken.

    Attributes:
        rounds: How many splits each round has. No node is split twice in a round.
        node, code, outcome, ratio: For each split, the node, the side of a box, and where it is
            cut. The node keeps the lower half, and the upper half becomes the last node.
    """

    n_codes: Index
    rounds: np.ndarray
    node: np.ndarray
    code: np.ndarray
    outcome: np.ndarray
    ratio: np.ndarray
    leaves: list[Leaves]


class FixedCodes(Argument, frozen=True, tag="fixed_codes"):
    """Branch and bound over the channels with no more codes than the program allows.

    Attributes:
        rewards: The terms that a node bounds, by its boxes or its actions.
        charges: Each distinct list of costs and cones that some leaves charge.
        trees: One, or under a floor one for each number of codes from 1 up.
    """

    rewards: list[Index]
    charges: list[list[Charge]]
    trees: list[CodeTree]

    @property
    def n_cells(self) -> int:
        return sum(group.node.size * tree.n_codes for tree in self.trees for group in tree.leaves)


class Bisection(Argument, frozen=True, tag="bisection"):
    """No feasible channel keeps the minimised cap within `limit`.

    In `proof`, that limit is one more constraint, after the program's own.
    """

    limit: Finite
    proof: Boxes | Sets | Rays | FixedCodes

    @property
    def n_cells(self) -> int:
        return self.proof.n_cells


class Simplices(Argument, frozen=True, tag="simplices"):
    """A proof that was first saved in version 1.

    Attributes:
        record: The fields of a `results_1.Simplices`.
        duals: Its multipliers in today's form, which only pictures use.
        size: How many simplices it has.
    """

    record: dict[str, Any]
    duals: Duals | None = None
    size: Index = 0

    @property
    def n_cells(self) -> int:
        return self.size


Evidence = (
    DataProcessing
    | Constant
    | Boxes
    | Sets
    | Rays
    | FixedCodes
    | Bisection
    | Assignments
    | Simplices
)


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


BlockEvidence = Row | Marginal | Joint | FirstJoint
