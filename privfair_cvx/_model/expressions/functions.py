"""The argument `function` of a term, in each form in which it may come."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions.expression import Expression
from privfair_cvx._model.expressions.text import Formula


@dataclass(frozen=True)
class Named:
    """A Python function that prints as its name."""

    function: Callable[[Any], Any]

    def __call__(self, argument: Any) -> Any:
        return self.function(argument)

    def __str__(self) -> str:
        return getattr(self.function, "__name__", "function").strip("<>")


def as_function(value: Any, letter: str, refusal: str) -> Any:
    """A function of a CVXPY variable, from Python or from text, or a file's `Expression`."""
    if isinstance(value, str):
        return Formula.of(value, letter)
    if isinstance(value, Expression | Formula | Named):
        return value
    if not callable(value):
        raise InputError(f"{refusal}, not {value!r}.")
    return Named(value)


def require_size(expression: Expression, size: int) -> Expression:
    if (held := expression.inputs.shape[1] - 1) != size:
        raise InputError(f"Its saved function takes {held} numbers, and here there are {size}.")
    return expression
