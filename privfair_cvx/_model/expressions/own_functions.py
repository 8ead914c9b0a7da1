"""The argument `function` of `expected` and `convex`, in each form in which it may come."""

from __future__ import annotations

import ast
import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import FunctionType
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
        self._name = getattr(function, "__name__", "function").strip("<>")
        writer = _Writer(buffer := io.BytesIO(), function)
        try:
            writer.dump(function)
            self.__setstate__((self._name, buffer.getvalue(), writer.shared))
        except Exception as error:  # A user's object may raise anything when it is copied.
            raise InputError(
                f"The function {self._name} uses something that cannot be copied: {error}. Take "
                "the numbers that it needs out of that first."
            ) from error

    def __getstate__(self) -> tuple[str, bytes, dict[int, Any]]:
        return self._name, self._state, self._shared

    def __setstate__(self, state: tuple[str, bytes, dict[int, Any]]) -> None:
        self._name, self._state, self._shared = state
        self._copy = _Reader(self._state, self._shared).load()

    def __call__(self, argument: Any) -> Any:
        return self._copy(argument)

    def __deepcopy__(self, memo: object) -> Snapshot:
        return self  # As with any function, a copy reads the same Parameters.

    def __str__(self) -> str:
        return self._name

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Snapshot) or other._state != self._state:
            return False
        # A pickled copy has the same state, and Parameters of its own.
        return all(other._shared[key] is own for key, own in self._shared.items())

    def __hash__(self) -> int:
        return hash(self._name)


class _Writer(cloudpickle.Pickler):
    """Copies a function, and the helpers of its module that it calls, with what they name."""

    def __init__(self, file: io.BytesIO, function: Any) -> None:
        super().__init__(file)
        self.shared: dict[int, Any] = {}
        inner = function.func if isinstance(function, partial) else function
        self._home = getattr(inner, "__globals__", None)

    def persistent_id(self, value: Any) -> int | None:
        """Classes, sources and CVXPY's objects stay shared. A Parameter is meant to change."""
        is_class = isinstance(value, type) and value.__module__ != "builtins"
        if is_class or isinstance(value, Source) or is_cvxpy(value):
            self.shared[id(value)] = value
            return id(value)
        return None

    def reducer_override(self, value: Any) -> Any:
        """cloudpickle only names a function that can be imported, so give it a twin that cannot."""
        if isinstance(value, FunctionType) and value.__globals__ is self._home:
            twin = FunctionType(value.__code__, self._home, closure=value.__closure__)
            for name in ("__defaults__", "__kwdefaults__", "__dict__"):
                setattr(twin, name, getattr(value, name))
            value = twin
        return super().reducer_override(value)


class _Reader(pickle.Unpickler):
    def __init__(self, state: bytes, shared: dict[int, Any]) -> None:
        super().__init__(io.BytesIO(state))
        self._shared = shared

    def persistent_load(self, key: int) -> Any:
        return self._shared[key]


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
