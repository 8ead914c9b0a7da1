"""Terms as the user writes them, and how they combine with +, *, <= and >=."""

from __future__ import annotations

import inspect
import keyword
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array, read_only
from privfair_cvx._base.contracts import Contract
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.functions import is_cvxpy
from privfair_cvx._model.expressions.trees import number_text
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms import roles
from privfair_cvx._model.terms.roles import Measure

REWARD, COST, CAP = "reward", "cost", "cap"
# The classes that can serve each role that a term may declare.
_SERVED_BY = {
    REWARD: (roles.BoxedReward, roles.PiecewiseLinear, roles.Linear),
    COST: (roles.Cost, roles.Linear, roles.Coupled, roles.CodeEntropy),
    CAP: (roles.Cap, roles.LevelledCost),
}

_UNNAMED = ("of", "matrix", "function", "term")  # As a first argument, these print with no name.


class Combines:
    """The arithmetic that terms and their sums share."""

    __array_ufunc__ = None  # So that a NumPy number on the left leaves the operation to us.

    def _sum(self) -> Sum:
        raise NotImplementedError

    def _text(self, *, brief: bool) -> str:
        raise NotImplementedError

    def to_cvxpy(self, source: Source, channel: Any) -> tuple[Any, list[Any]]:
        """This term, or convex sum of terms, for a CVXPY problem of your own.

        Args:
            source: The distribution.
            channel: p(u|y) as `[y, u]`: a `cp.Variable`, or an affine expression. Your problem
                must make its entries nonnegative, and its rows sum to 1.

        Returns:
            A convex expression, and constraints that your problem must hold. The expression may
                have variables of its own, and is the term's value where they make it least. So
                only minimise it, or limit it from above.

        Raises:
            InputError: If the sum is not convex.

        Examples:
            >>> import cvxpy as cp, privfair_cvx as pf
            >>> bit, W = pf.Source([1, 1], axes=["Y"]), cp.Variable((2, 2), nonneg=True)
            >>> rate, needs = pf.terms.information("Y").to_cvxpy(bit, W)
            >>> own = [cp.sum(W, axis=1) == 1, cp.trace(W) / 2 >= 0.9]
            >>> print(round(cp.Problem(cp.Minimize(rate), needs + own).solve("CLARABEL"), 4))
            0.3681
        """
        from privfair_cvx._blocks.posing import pose_sum

        return pose_sum(self, source, channel)

    def __add__(self, other: Combines | float) -> Sum:
        mine, theirs = self._sum(), as_sum(other, "Whatever is added to a term")
        weights = dict(mine.parts)
        for term, weight in theirs.parts:
            weights[term] = weights.get(term, 0.0) + weight
        return Sum(tuple(weights.items()), mine.constant + theirs.constant)

    def __radd__(self, other: float) -> Sum:
        return self + other

    def __sub__(self, other: Combines | float) -> Sum:
        return self + -as_sum(other, "Whatever is subtracted from a term")

    def __rsub__(self, other: float) -> Sum:
        return -self + other

    def __neg__(self) -> Sum:
        return self * -1

    def __mul__(self, factor: float) -> Sum:
        weight, mine = as_real(f"The weight of {self}", factor), self._sum()
        return Sum(tuple((term, weight * w) for term, w in mine.parts), weight * mine.constant)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Sum:
        if as_real(f"The divisor of {self}", divisor) == 0:
            raise InputError(f"{self} is divided by zero.")
        return self * (1 / divisor)

    def __le__(self, limit: Combines | float) -> Constraint:
        return self._constrain("<=", limit)

    def __ge__(self, limit: Combines | float) -> Constraint:
        return self._constrain(">=", limit)

    def __lt__(self, limit: object) -> Constraint:
        raise InputError(f"A constraint on {self} takes <= or >=, and not < or >.")

    __gt__ = __lt__

    def _constrain(self, sense: str, limit: Combines | float) -> Constraint:
        if isinstance(limit, Combines):
            return Constraint(self - limit, sense, 0.0)
        return Constraint(self, sense, as_real(f"The limit on {self}", limit))

    def __repr__(self) -> str:
        return str(self)


class Term(Combines, Contract, ABC):
    """One measure of a channel, declared apart from any source.

    A subclass is named as the user writes it. It stores each argument under the argument's own
    name, and builds its `Measure` in `_on`.
    """

    _in_nats: bool = False

    @property
    @abstractmethod
    def _roles(self) -> tuple[str, ...]:
        """More of a reward may count as better, and less of a cost. A cap stands alone."""

    def _arguments(self) -> dict[str, Any]:
        """The arguments that are not at their defaults, in order, each in its shortest form."""
        arguments = {}
        for name, parameter in _parameters(type(self)).items():
            value = _shortest(getattr(self, name))
            if isinstance(value, np.ndarray) or value != parameter.default:
                arguments[name] = value
        return arguments

    @abstractmethod
    def _on(self, source: Source, n_codes: int | None) -> Measure:
        """The term's mathematics on this source."""

    def _measure(self, source: Source, n_codes: int | None) -> Measure:
        """`_on`, once it is known to serve every role that the term declares."""
        measure = self._on(source, n_codes)
        for role in self._roles:
            is_misused = role != CAP and isinstance(measure, roles.LevelledCost)
            if is_misused or not isinstance(measure, _SERVED_BY[role]):
                raise TypeError(f"{type(measure).__name__} does not have the role of a {role}.")
        return measure

    @property
    def _kind(self) -> str:
        """What the user, and a file, call this kind of term."""
        return type(self).__name__

    def _fixed_codes(self) -> int | None:
        """How many codes there must be, if the term says."""
        return None

    def _sum(self) -> Sum:
        return Sum(((self, 1.0),))

    def _text(self, *, brief: bool) -> str:
        written = [
            (f"{name}=" if k or name not in _UNNAMED else "") + _show(v, brief)
            for k, (name, v) in enumerate(self._arguments().items())
        ]
        return f"{self._kind}({', '.join(written)})"

    def __str__(self) -> str:
        return self._text(brief=False)

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        return self._kind, *((k, _hashable(v)) for k, v in self._arguments().items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and other._key == self._key

    def __hash__(self) -> int:
        return hash(self._key)


@dataclass(frozen=True, repr=False)
class Sum(Combines):
    """Weighted terms and a constant: what arithmetic on terms gives.

    Attributes:
        written: Where this is the expansion of some entropies on one source, the sum as the user
            wrote it. That is what prints.
    """

    parts: tuple[tuple[Term, float], ...]
    constant: float = 0.0
    written: Sum | None = field(default=None, compare=False)

    def _sum(self) -> Sum:
        return self

    def _text(self, *, brief: bool) -> str:
        if self.written is not None:
            return self.written._text(brief=brief)
        pieces = [
            (w, ("" if abs(w) == 1 else f"{number_text(abs(w))} * ") + term._text(brief=brief))
            for term, w in self.parts
        ]
        if self.constant or not pieces:
            pieces.append((self.constant, number_text(abs(self.constant))))
        signed = [("-" if math.copysign(1, w) < 0 else "+", text) for w, text in pieces]
        (sign, first), *later = signed
        return sign.strip("+") + first + "".join(f" {sign} {text}" for sign, text in later)

    def __str__(self) -> str:
        return self._text(brief=False)


@dataclass(frozen=True, repr=False)
class Constraint:
    """What `term <= limit` or `term >= limit` gives.

    Attributes:
        term: A term, or a weighted sum of terms.
        sense: `"<="` or `">="`.
        limit: The number on the right.

    Examples:
        >>> from privfair_cvx.terms import total_variation
        >>> fair = total_variation("Z") <= 0.03
        >>> fair.term, fair.sense, fair.limit
        (total_variation(Z), '<=', 0.03)
    """

    term: Any
    sense: str
    limit: float
    _name: str | None = field(default=None, compare=False)
    # How the user wrote it, where that was recast, as an equation is.
    _written: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self._written or f"{self.term} {self.sense} {number_text(self.limit)}"

    __repr__ = __str__

    def to_cvxpy(self, source: Source, channel: Any) -> list[Any]:
        """This constraint, if it is convex, as a list of CVXPY constraints on `channel[y, u]`.

        The arguments are those of a term's `to_cvxpy`.
        """
        from privfair_cvx._blocks.posing import pose_constraint

        return pose_constraint(self, source, channel)

    def __bool__(self) -> bool:
        raise InputError(
            f"The constraint {self} is neither true nor false. Write a range as two constraints, "
            "and list several in subject_to."
        )


def named(constraint: Constraint, name: str | None) -> Constraint:
    return replace(constraint, _name=name) if name else constraint


def label(item: Combines | Constraint) -> str:
    """A short name for tables and messages: the declaring text, with matrices left out."""
    if isinstance(item, Constraint):
        text = f"{label(item.term)} {item.sense} {number_text(item.limit)}"
        return item._name or item._written or text
    return item._text(brief=True)


def measure_of(term: Term, source: Source, n_codes: int | None) -> Measure:
    """The term on this source. An error names the term."""
    try:
        return term._measure(source, n_codes)
    except InputError as error:
        raise InputError(f"{label(term)}: {error}") from error


def as_real(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def as_sum(value: object, name: str) -> Sum:
    if isinstance(value, Combines):
        return value._sum()
    if isinstance(value, numbers.Real):
        return Sum((), as_real(name, value))
    refuse_cvxpy(name, value)
    raise InputError(f"{name} must be a term, such as information('S'), not {value!r}.")


def refuse_cvxpy(name: str, value: object) -> None:
    if is_cvxpy(value):
        raise InputError(
            f"{name} takes terms, and not CVXPY's own objects, since a Program makes its own "
            "variable. Write a function of the channel, such as convex(lambda W: W[0, 1]) <= 0.2. "
            "Or put the terms into your own CVXPY problem with term.to_cvxpy(source, W)."
        )


def as_axes(kind: str, name: str, value: object) -> tuple[str, ...]:
    """An axis name or a list of them, as a tuple."""
    axes = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not axes or not all(isinstance(axis, str) for axis in axes):
        raise InputError(f"{kind}: {name} must be an axis name or a list of them, not {value!r}.")
    return axes


def as_given(kind: str, value: object) -> dict[str, Any]:
    """`given=` as a dict from each axis to its one kept value, or to None for all of them."""
    if value is None or (isinstance(value, list | tuple | Mapping) and not value):
        return {}
    if not isinstance(value, Mapping):
        return dict.fromkeys(as_axes(kind, "given", value))
    kept = {k: v.item() if isinstance(v, np.generic) else v for k, v in value.items()}
    if not all(v is None or isinstance(v, str | int | float) for v in kept.values()):
        raise InputError(f"{kind}: given keeps one number or text of an axis, not {value!r}.")
    return {axis: kept[axis] for axis in as_axes(kind, "given", list(kept))}


def as_matrix(kind: str, name: str, value: object, *, allow_inf: bool = False) -> Array:
    try:
        matrix = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{kind}: {name} must be a rectangular table of numbers.") from error
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{kind}: {name} must be a matrix, but it has shape {matrix.shape}.")
    is_allowed = matrix > -np.inf if allow_inf else np.isfinite(matrix)
    if not is_allowed.all():
        row, column = np.argwhere(~is_allowed)[0]
        raise InputError(
            f"{kind}: {name}[{row}, {column}] is {matrix[row, column]}, which is not finite."
            + (" Only inf may stand here, for a forbidden pair." if allow_inf else "")
        )
    return read_only(matrix)


@cache
def _parameters(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


def _shortest(value: Any) -> Any:
    """Axes, which a term holds as a tuple or as the dict of `as_given`, as one would write them."""
    if isinstance(value, dict) and any(kept is not None for kept in value.values()):
        return dict(value)
    if not isinstance(value, tuple | dict):
        return value
    return list(value) if len(value) > 1 else next(iter(value), None)


def _show(value: Any, brief: bool) -> str:
    if isinstance(value, np.ndarray):
        return "{}×{}".format(*value.shape) if brief else _show(value.tolist(), brief)
    if isinstance(value, list):
        return f"[{', '.join(_show(item, brief) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_show(k, brief)}: {v!r}' for k, v in value.items())}}}"
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, Combines):
        return value._text(brief=brief)
    if value is None or isinstance(value, int):
        return repr(value)
    return name_text(str(value))  # An axis, a divergence, or a user's function.


def name_text(text: str) -> str:
    """A name as a term's text holds it: bare where that reads back, and otherwise in quotes."""
    bare = text.isascii() and text.isidentifier() and not keyword.iskeyword(text)
    return text if bare else repr(text)


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return repr(value) if isinstance(value, list | dict) else value
