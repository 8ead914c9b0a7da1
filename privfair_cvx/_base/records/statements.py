"""A saved `Problem` or `Program`."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from privfair_cvx._base.records.expressions import Expression

CUSTOM = "custom"  # The name of every user's own f.
CODE = "U"  # What an entropy or a mutual information calls the code.
MAX_WEIGHT = 1e9  # In an objective, whose gap is judged on a fixed scale.
MAX_COEFFICIENT = 1e100  # In a constraint, whose scale means nothing. Products must stay finite.

Count = Annotated[int, msgspec.Meta(ge=1)]
Index = Annotated[int, msgspec.Meta(ge=0)]
Finite = Annotated[float, msgspec.Meta(ge=-1.79e308, le=1.79e308)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1.79e308)]
Weight = Annotated[float, msgspec.Meta(ge=-MAX_COEFFICIENT, le=MAX_COEFFICIENT)]
Penalty = Annotated[float, msgspec.Meta(ge=0, le=MAX_WEIGHT)]
Name = Annotated[str, msgspec.Meta(min_length=1)]

Setting = Literal[
    "alpha", "beta", "max_leakage", "max_unfairness", "max_total_variation", "ldp_epsilon"
]
_RIVALS = {"alpha": "max_unfairness", "beta": "max_leakage"}
_RIVALS |= {budget: weight for weight, budget in _RIVALS.items()}


class Record(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A part of a file. A field at its default is left out."""


class Problem(Record, frozen=True):
    """The same in both versions, but that only version 2 has `formula`, the tree of a user's f."""

    joint: np.ndarray
    classes: list[Any]
    groups: list[Any]
    symbols: list[Any]
    privacy: str
    n_codes: Count | None
    fairness: Literal["demographic_parity", "equalized_odds"]
    floor: Amount
    alpha: Penalty | None
    beta: Penalty | None
    max_leakage: Amount | None
    max_unfairness: Amount | None
    max_total_variation: Amount | None
    ldp_epsilon: Amount | None
    formula: list[Any] | None = None

    def at(self, settings: dict[str, Any]) -> Problem:
        """With a point's weights and budgets, each displacing the other kind on its term."""
        displaced = {_RIVALS[name]: None for name in settings if name in _RIVALS}
        return msgspec.structs.replace(self, **(displaced | settings))


class Matrix(Record, frozen=True, tag="matrix"):
    entries: np.ndarray


class Divergence(Record, frozen=True, tag="divergence"):
    """A built-in f by name, or a user's own, with its tree if that has only listed atoms."""

    name: str
    formula: list[Any] | None = None


class Kept(Record, frozen=True, tag="kept"):
    """For each axis, the one value that is kept of it, or null for all."""

    values: dict[str, str | bool | int | float | None]


class Function(Record, frozen=True, tag="function"):
    """A user's function of the channel. If affine, it is constant + Σ coefficients × channel.

    Otherwise it is an `expression`, if its atoms are all listed, and else only a name.
    """

    name: str
    coefficients: np.ndarray | None = None
    constant: Finite = 0.0
    expression: Expression | None = None


class Inner(Record, frozen=True, tag="term"):
    """A term that is another's argument. Its fields are as in `Term`."""

    kind: str
    arguments: dict[str, Argument]
    symbolic: bool = False


Argument = Inner | Matrix | Divergence | Kept | Function | list[str] | str | bool | Finite | None


class Term(Record, frozen=True):
    """`names` is what a preset calls its value and its weight. A `symbolic` information prints as
    I(K;U|C)."""

    kind: str
    arguments: dict[str, Argument]
    names: tuple[str, str] | None = None
    symbolic: bool = False


class Shannon(Record, frozen=True):
    """H(A|C) if it has one side, and I(A;B|C) if it has two. A variable is a list of names."""

    sides: Annotated[list[list[str]], msgspec.Meta(min_length=1, max_length=2)]
    given: list[str]


class Written(Record, frozen=True):
    """A sum as the user wrote it, with entropies beside positions among the program's terms."""

    parts: list[tuple[Index | Shannon, Weight]]
    constant: Finite = 0.0


class Sum(Record, frozen=True):
    """Each part is a position among the program's terms, and a weight. With `written`, it is the
    expansion of that sum."""

    parts: list[tuple[Index, Weight]]
    constant: Finite = 0.0
    written: Written | None = None

    def __post_init__(self) -> None:
        if len(dict(self.parts)) < len(self.parts):
            raise ValueError("A sum holds one term twice")


class Constraint(Record, frozen=True):
    sum: Sum
    sense: Literal["<=", ">="]
    limit: Finite
    name: str | None = None


class Axis(Record, frozen=True):
    name: Name
    values: list[Any]


class Program(Record, frozen=True):
    """`joint` holds probabilities or whole counts. By default `sees` is the last axis.

    If there are sums in `worst`, the worst of them is added to `objective`: the least under
    "maximize", and the greatest under "minimize".
    """

    joint: np.ndarray
    axes: Annotated[list[Axis], msgspec.Meta(min_length=1)]
    terms: list[Term]
    aim: Literal["maximize", "minimize"]
    objective: Sum
    subject_to: list[Constraint]
    n_codes: Count | None
    floor: Amount
    sees: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    worst: list[Sum] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        aims = [self.objective, *self.worst]
        if any(abs(weight) > MAX_WEIGHT for total in aims for _, weight in total.parts):
            raise ValueError(f"A weight of the objective is past {MAX_WEIGHT:g}")
        sums = [*aims, *(constraint.sum for constraint in self.subject_to)]
        used = dict.fromkeys(j for total in sums for j, _ in total.parts)
        if list(used) != list(range(len(self.terms))):
            raise ValueError("The terms are not those of the sums, in order of first use")
        if len({axis.name for axis in self.axes}) < len(self.axes):
            raise ValueError("An axis is named twice")


def axis_values(saved: list[Any]) -> list[Any]:
    """The values along an axis. JSON holds a tuple as a list."""
    return [tuple(axis_values(value)) if isinstance(value, list) else value for value in saved]
