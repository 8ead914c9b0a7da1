"""The evidence behind a bound. Arrays run over the symbols and outcomes of positive probability."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from privfair_cvx._base.checks import Array
from privfair_cvx._model.terms.algebra import Term
from privfair_cvx._model.terms.roles import Plane


@dataclass(frozen=True, eq=False)
class Duals:
    """The multipliers of the constraints that tie the codes together.

    Attributes:
        multipliers: λ[y], for the row sums.
        prices: For each constraint, the charge on each unit of its sum of ψ. It is zero for a cone.
        shares: For a term with several parts, how its price is divided among them.
        floor: Where the bound is for a fixed number of codes, the multipliers [y, u] of the floor.
        own: For a user's convex term that is not affine: scores [y, u] and a constant, from the
            conic solver's dual, whose sum lies under the term times its price.
        atoms: For each such term of listed atoms, the multipliers of their arguments, from which
            the verifier finds its part of `own` again.
    """

    multipliers: Array
    prices: Array
    shares: dict[Term, Array] = field(default_factory=dict)
    floor: Array | None = None
    own: tuple[Array, float] | None = None
    atoms: dict[Term, Array] = field(default_factory=dict)

    def with_planes(self, planes: dict[Term, Plane]) -> Duals:
        """With the plane under each convex term of the whole channel."""
        if not planes:
            return self
        own: Any = tuple(
            map(sum, zip(*((p.scores, p.constant) for p in planes.values()), strict=True))
        )
        atoms = {term: p.multipliers for term, p in planes.items() if p.multipliers is not None}
        return replace(self, own=own, atoms=atoms)


@dataclass(frozen=True, eq=False)
class Charge:
    """One run of rows in a table of multipliers [row, cell].

    Attributes:
        role: `"reward"` for the slopes a[k] of a rewarded information, `"cost"` for a cost's
            multipliers, `"cone"` for those of a constraint on each code, or `"absorbed"` for the
            one row ν of an information on the data, whose multipliers are what is left over.
        term: The term. For a cone it is that of the constraint.
        constraint: For a cone, the constraint's position.
        band: For an information of zero, the ratios that it allows.
        tangent_points: For a user's own f as a cost, the two values of t behind each line.
        domain: For the same, an interval outside which f is infinite.
    """

    role: str
    term: Term
    constraint: int | None = None
    band: tuple[float, float] | None = None
    tangent_points: Array | None = None
    domain: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Boxes:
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

    moved: tuple[tuple[Term, Term], ...]
    charges: tuple[Charge, ...]
    rounds: Array
    cell: Array
    outcome: Array
    ratio: Array
    table: Array


@dataclass(frozen=True, eq=False)
class Leaves:
    """Leaves of a `CodeTree` that share their prices. Their cells run leaf by leaf, code by code.

    Attributes:
        node: Which nodes they are.
        in_phase_one: Whether the objective is left out, so that a negative bound rules them out.
        duals: Its `multipliers` are [y, leaf], and its `floor` is [y, cell].
        charges: A position in `FixedCodes.charges`.
        table: The slopes above each boxed reward, and then the rows of those charges, [row, cell].
    """

    node: Array
    in_phase_one: bool
    duals: Duals
    charges: int
    table: Array


@dataclass(frozen=True, eq=False)
class CodeTree:
    """A cover of the channels with `n_codes` codes, by nodes that give each code a box.

    There is a root for each way to give the codes their actions, in lexicographic order. Unless a
    term names the codes, only the ways in which those never fall from code to code are taken.

    Attributes:
        rounds: How many splits each round has. No node is split twice in a round.
        node, code, outcome, ratio: For each split, the node, the side of a box, and where it is
            cut. The node keeps the lower half, and the upper half becomes the last node.
    """

    n_codes: int
    rounds: Array
    node: Array
    code: Array
    outcome: Array
    ratio: Array
    leaves: tuple[Leaves, ...]


@dataclass(frozen=True, eq=False)
class FixedCodes:
    """A bound on the channels with no more codes than the program allows.

    Attributes:
        rewards: The terms that a node bounds, by its boxes or its actions.
        charges: Each distinct list of costs and cones that some leaves charge.
        trees: One, or under a floor one for each number of codes from 1 up.
    """

    rewards: tuple[Term, ...]
    charges: tuple[tuple[Charge, ...], ...]
    trees: tuple[CodeTree, ...]


@dataclass(frozen=True, eq=False)
class Proof:
    """A bound on the objective, negated if that is minimised.

    Attributes:
        argument: `"boxes"`; `"data_processing"`, which puts each term at its best extreme;
            `"constant"`, where a budget allows only constant channels; `"assignments"`, which
            tries every way to give each named code an action; `"fixed_codes"`, which has no one
            set of duals; or `"simplices"`, which files of format version 1 hold.
        in_phase_one: Whether the objective is left out. A negative bound then shows that no channel
            meets the constraints.
        cells: The `Boxes`, the `FixedCodes`, a `Proof` for each assignment, or the saved record of
            the simplices.
    """

    bound: float
    argument: str
    in_phase_one: bool = False
    duals: Duals | None = None
    cells: Any = None
    n_cells: int = 0


@dataclass(frozen=True, eq=False)
class Bisection:
    """The `cells` of a proof by `"bisection"`, which bounds a minimised cap.

    Attributes:
        limit: No feasible channel keeps the cap within this.
        proof: The proof of that, in which the limit is one more constraint, after the others.
    """

    limit: float
    proof: Proof
