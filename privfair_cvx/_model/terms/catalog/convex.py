"""A user's own convex function of the channel."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.expression import Expression
from privfair_cvx._model.expressions.own_functions import Function, as_function, require_size
from privfair_cvx._model.expressions.trees import number_text
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import COST, Combines, Constraint, Term
from privfair_cvx._model.terms.forms import Conic
from privfair_cvx._model.terms.roles import Coupled, Linear, Measure, Plane

_ROUNDING = 1e-15  # An affine argument that is this near zero, relative to its terms, is zero.
_DOMAIN_TOLERANCE = 1e-9  # How finely a conic solver keeps to an unlisted atom's domain.
_SOLVER_ERROR = 1e-8  # Relative. A plane that rests on a solver's dual is lowered by this.
_SHOWN = 8  # A longer vector of limits prints as its size.


class convex(Term):
    """Your own convex function of the channel. It is a cost, and the program needs `n_codes`.

    The function may also return a vector, which `<=` limits entry by entry. An affine one may stand
    under `>=` or `==` too. A `cp.Parameter` in it is read at each solve.

    Args:
        function: Takes the channel as a CVXPY expression `W[y, u]`, and returns an expression that
            is convex by the DCP rules. The row of an impossible symbol is p(u). It may be text in
            `W`, such as `"max([0.5, 0.5] @ W)"`.

    Examples:
        Fixing the distribution of the code makes a problem of optimal transport:

        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import convex, distortion
        >>> bit, errors = pf.Source([1, 1], axes=["Y"]), distortion([[0, 1], [1, 0]])
        >>> shares = convex(lambda W: bit.p_y @ W) == [0.8, 0.2]
        >>> round(pf.Program(bit, minimize=errors, subject_to=shares).solve().objective, 4)
        0.3
    """

    _roles = (COST,)
    _is_limited = False  # Under a limit, a vector counts by its largest entry.

    def __init__(self, function: Any) -> None:
        self.function = as_function(
            function,
            "W",
            "convex takes a function of the channel, such as lambda W: cp.sum(W[:, 0])",
        )

    def _constrain(self, sense: str, limit: Any) -> Constraint:
        if isinstance(limit, Combines):
            return super()._constrain(sense, limit)
        if sense == "<=" and isinstance(limit, numbers.Real):
            limited = convex(self.function)
            limited._is_limited = True
            return Term._constrain(limited, sense, float(limit))
        if isinstance(self.function, Expression):
            raise InputError(f"{self} was loaded from a file, and takes only <= and a number.")
        miss = _Miss(self.function, sense, *_as_limits(self, limit))
        return replace(convex(miss) <= 0, _written=f"{self} {sense} {miss.shown}")

    def __eq__(self, other: object) -> Any:
        if isinstance(other, numbers.Real | list | tuple | np.ndarray):
            return self._constrain("==", other)
        return super().__eq__(other)

    __hash__ = Term.__hash__

    def _on(self, source: Source, n_codes: int | None) -> Measure:
        if n_codes is None:
            raise InputError("Its function needs to know the channel's shape. Give n_codes.")
        data = Outcomes.of(source, None)
        if isinstance(self.function, Expression):
            return _listed(data, require_size(self.function, len(data) * n_codes))
        import cvxpy as cp

        from privfair_cvx._model.expressions import reading

        channel = cp.Variable((len(data), n_codes), name="W", nonneg=True)
        built, has_parameters = reading.build(self.function, _with_every_row(data, channel), "W")
        if built.size != 1 and not self._is_limited:
            raise InputError(
                f"Its function must return a scalar, not the shape {built.shape}. A vector may "
                "only stand alone under <=, >= or ==."
            )
        reading.require_convex(built)
        if built.ndim:
            built = cp.sum(built) if built.size == 1 else cp.max(built)
        try:
            measure = _listed(data, reading.read(built, channel, str(self.function)))
        except reading.NotListed:
            measure = _Unlisted(data, channel, built)
        measure.has_parameters = has_parameters
        return measure


def _as_limits(term: convex, limit: Any) -> tuple[tuple[float, ...], tuple[int, ...]]:
    try:
        limits = np.array(limit, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The limit on {term} must be numbers, not {limit!r}.") from error
    if not limits.size or not np.isfinite(limits).all():
        raise InputError(f"The limit on {term} must be finite numbers, not {limit!r}.")
    return tuple(limits.ravel().tolist()), limits.shape


@dataclass(frozen=True)
class _Miss(Function):
    """By how much each entry of a function misses its limit. The constraint is that none does."""

    function: Function
    sense: str
    limits: tuple[float, ...]
    shape: tuple[int, ...]

    def __call__(self, channel: Any) -> Any:
        import cvxpy as cp

        value = self.function(channel)
        if not isinstance(value, cp.Expression):
            return value
        if self.shape not in ((), value.shape):
            raise InputError(f"Its value has shape {value.shape}, and its limit {self.shape}.")
        if not (self.sense == "<=" or value.is_affine()):
            raise InputError(f"Only an affine function may stand under {self.sense}.")
        over = cp.vec(value, order="C") - np.array(self.limits)
        return {"<=": over, ">=": -over, "==": cp.hstack([over, -over])}[self.sense]

    @property
    def shown(self) -> str:
        if len(self.limits) > _SHOWN:
            return f"{len(self.limits)} numbers"
        listed = ", ".join(map(number_text, self.limits))
        return f"[{listed}]" if self.shape else listed

    def __str__(self) -> str:
        return f"the miss of {self.function} {self.sense} {self.shown}"


def _with_every_row(data: Outcomes, channel: Any) -> Any:
    if data.possible.all():
        return channel
    rows = np.tile(data.p, (len(data.possible), 1))
    rows[data.possible] = np.eye(len(data))
    return rows @ channel


def _listed(data: Outcomes, expression: Expression) -> Measure:
    if expression.layers:
        return _Listed(data, expression)
    *slopes, constant = expression.inputs.toarray()[0]
    return Linear(data, np.reshape(slopes, (len(data), -1)) / data.p[:, None], float(constant))


class _Listed(Coupled):
    """A function of listed atoms, which a file holds and the verifier checks."""

    def __init__(self, data: Outcomes, expression: Expression) -> None:
        self.outcomes, self.expression = data, expression

    def value(self, channel: Array) -> float:
        point, inputs = np.append(np.maximum(channel, 0.0), 1.0)[:, None], self.expression.inputs
        affine = inputs @ point
        affine[np.abs(affine) < _ROUNDING * (abs(inputs) @ point)] = 0.0
        return float(self.expression.value(affine)[0])

    def conic(self, cp: Any, channel: Any) -> Conic:
        point = cp.vstack([cp.reshape(channel, (channel.size, 1), order="C"), np.ones((1, 1))])
        level, constraints = self.expression.conic(cp, self.expression.inputs @ point)
        return Conic.of_cost(cp, level, constraints, constraints[0])

    def plane(self, solved: Conic, price: float) -> Plane:
        multipliers = -np.reshape(solved.link.dual_value, (-1, 1))
        plane = self.expression.inputs.T @ self.expression.minorant(multipliers, price)
        scores = plane[:-1].reshape(len(self.outcomes), -1) / self.outcomes.p[:, None]
        return Plane(scores, float(plane[-1, 0]), multipliers[:, 0])


class _Unlisted(Coupled):
    """Any other convex function. The conic solver's dual gives a plane, which nobody rechecks."""

    def __init__(self, data: Outcomes, channel: Any, expression: Any) -> None:
        self.outcomes, self._channel, self._built = data, channel, expression

    def value(self, channel: Array) -> float:
        from privfair_cvx._model.expressions.cvxpy_nodes import value_at

        return value_at(self._built, np.maximum(channel, 0.0), _DOMAIN_TOLERANCE)

    def conic(self, cp: Any, channel: Any) -> Conic:
        copy = cp.Variable(channel.shape, name="W", nonneg=True)
        link = copy == channel
        return Conic(self._built.tree_copy({id(self._channel): copy}), [link], link)

    def plane(self, solved: Conic, price: float) -> Plane:
        dual, level = solved.link.dual_value, price * float(solved.level.value)
        constant = level + np.vdot(dual, solved.link.args[0].value)
        return Plane(-dual / self.outcomes.p[:, None], constant - _SOLVER_ERROR * (1 + abs(level)))
