"""The argument `function` of `expected` and `convex`, in each form in which it may come."""

from __future__ import annotations

import ast
import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.expression import Expression
from privfair_cvx._model.expressions.functions import is_cvxpy
from privfair_cvx._model.expressions.parser import Scope
from privfair_cvx._model.sources.source import Source


def as_function(value: Any, letter: str, refusal: str) -> Any:
    """A function of a CVXPY variable, from Python or from text, or a file's `Expression`."""
    if isinstance(value, str):
        return Formula(_VectorScope(letter).normal_form(value), letter)
    if isinstance(value, Expression | Function):
        return value
    if not callable(value):
        raise InputError(f"{refusal}, not {value!r}.")
    return Snapshot(value)


class Function:
    """A function that is ready to stand in a term. It prints as the term shows it."""

    def __call__(self, argument: Any) -> Any:
        raise NotImplementedError


class Snapshot(Function):
    """A Python function, with the values that its names had when it was handed over.

    It is called later, once the source is known. By then a loop around it may have moved on.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._original, name = function, getattr(function, "__name__", "function")
        self._name, shared = name.strip("<>"), {}

        class Writer(cloudpickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                """Sources and CVXPY's objects stay shared. Only a Parameter among them changes,
                and it is meant to."""
                if isinstance(value, Source) or is_cvxpy(value):
                    shared[id(value)] = value
                    return id(value)
                return None

        class Reader(pickle.Unpickler):
            def persistent_load(self, key: int) -> Any:
                return shared[key]

        try:
            Writer(buffer := io.BytesIO()).dump(function)
            self._state = buffer.getvalue()
            self._copy = Reader(io.BytesIO(self._state)).load()
        except Exception as error:  # A user's object may raise anything when it is copied.
            raise InputError(
                f"The function {self._name} uses something that cannot be copied: {error}. Take "
                "the numbers that it needs out of that first."
            ) from error

    def __call__(self, argument: Any) -> Any:
        return self._copy(argument)

    def __str__(self) -> str:
        return self._name

    def __eq__(self, other: object) -> bool:
        is_same = isinstance(other, Snapshot) and other._original == self._original
        return is_same and other._state == self._state  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash(self._name)


@dataclass(frozen=True)
class Formula(Function):
    """A text in the variable `letter`."""

    text: str
    letter: str

    def __call__(self, argument: Any) -> Any:
        return _VectorScope(self.letter, argument).read(self.text)

    def __str__(self) -> str:
        return self.text


class _VectorScope(Scope):
    """One letter stands for a CVXPY expression, whose entries may be picked out."""

    max_parts = 5_000

    def __init__(self, letter: str, variable: Any = None) -> None:
        self._letter, self._variable = letter, variable
        self.what = f"a function of {letter}"
        self.example = f"norm({letter}[:2] - 0.5, 2) + max([1, 2] @ {letter})."

    def normal_form(self, text: str) -> str:
        try:
            return ast.unparse(self.parse(text))
        except RecursionError as error:
            raise InputError(f"{text[:60]!r}... is nested too deeply.") from error

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=self._letter):
                return self._variable
            case ast.Subscript():
                return self.value(node.value)[_index(node.slice)]
        return super().value(node)


def _index(node: ast.expr | None) -> Any:
    match node:
        case None:
            return None
        case ast.Tuple(elts=items):
            return tuple(map(_index, items))
        case ast.Slice():
            return slice(_index(node.lower), _index(node.upper), _index(node.step))
        case ast.Constant(value=int() as position):
            return position
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as position)):
            return -position
    raise InputError(f"{ast.unparse(node)[:60]!r} is not a position or a slice.")


def require_size(expression: Expression, size: int) -> Expression:
    if (held := expression.inputs.shape[1] - 1) != size:
        raise InputError(f"Its saved function takes {held} numbers, and here there are {size}.")
    return expression
