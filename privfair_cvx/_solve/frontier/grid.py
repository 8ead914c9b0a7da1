"""The settings of a sweep: every combination of some numbers and texts."""

from __future__ import annotations

import inspect
import itertools
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.divergences.fdivergence import FDivergence
from privfair_cvx._model.terms.algebra import Combines, as_real

MAX_POINTS = 10_000

# One point of a grid: a number or a text for each swept name.
Setting = dict[str, Any]


def values_of(given: Any) -> list[Any]:
    """One value or several, as a list."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def lay_out(
    function: Callable[..., Any], given: dict[str, Any], example: str
) -> tuple[list[Setting], list[Any]]:
    """The grid, in the order of the function's arguments, and what it returns at each point."""
    signature = inspect.signature(function)
    names = dict.fromkeys(name for name in (*signature.parameters, *given) if name in given)
    axes = [_axis(name, values_of(given[name])) for name in names]
    sizes = [len(axis) for axis in axes]
    if not sizes or not all(sizes):
        raise InputError(f"There is nothing to sweep. Give values, such as {example}.")
    if np.prod(sizes, dtype=float) > MAX_POINTS:
        raise InputError(f"A grid of {sizes} values is past the limit of {MAX_POINTS:,} points.")
    try:
        signature.bind(**names)
    except TypeError as error:
        raise InputError(
            f"The function takes {signature}, but the sweep has {', '.join(names)}: {error}. "
            "The names of frontier's own options, such as seed, cannot be swept."
        ) from error
    grid, made = [], []
    for pairs in itertools.product(*axes):
        settings, arguments = (dict(zip(names, p, strict=True)) for p in zip(*pairs, strict=True))
        grid.append(settings)
        try:
            made.append(function(**arguments))
        except InputError as error:
            raise InputError(f"At {describe(settings)}: {error}") from error
    return grid, made


def _axis(name: str, values: list[Any]) -> list[tuple[Any, Any]]:
    """Each value as a point records it, and as the function gets it."""
    if not any(isinstance(v, str | FDivergence | Combines) or callable(v) for v in values):
        return [(number := _as_number(name, value), number) for value in values]
    texts = [str(getattr(value, "__name__", value)) for value in values]
    # Two functions of the user's own may have one name.
    seen = [texts[:k].count(text) for k, text in enumerate(texts)]
    distinct = [f"{text} #{n + 1}" if n else text for text, n in zip(texts, seen, strict=True)]
    return list(zip(distinct, values, strict=True))


def _as_number(name: str, value: Any) -> float:
    """A whole number stays one, because a function may use it as a count."""
    number = as_real(name, value)
    return int(value) if isinstance(value, numbers.Integral) else number


def shown(value: Any, digits: int = 6) -> str:
    return value if isinstance(value, str) else f"{value:.{digits}g}"


def describe(settings: Setting, digits: int = 6, equals: str = "=") -> str:
    return ", ".join(f"{name}{equals}{shown(value, digits)}" for name, value in settings.items())


def varying(grid: Sequence[Setting]) -> list[str]:
    """The settings that take several values, or all of them if none does."""
    return [name for name in grid[0] if len({point[name] for point in grid}) > 1] or list(grid[0])


def texts_of(settings: Setting) -> tuple[str, ...]:
    """The settings that are not numbers. They have no order, and may change what a term means."""
    return tuple(value for value in settings.values() if isinstance(value, str))


def line_of(settings: Setting, along: str | None) -> tuple[Any, ...]:
    """What the points share that differ only in one setting."""
    return tuple(value for name, value in settings.items() if name != along)
