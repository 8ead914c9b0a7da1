"""The flags of `privfair frontier` that ask for a whole curve, and the curve that they state."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from privfair_cvx._base.errors import InputError, unknown

if TYPE_CHECKING:
    from privfair_cvx._solve.frontier.curve import Curve

_OPTIONS = ("tolerance", "max_points")


def add_curve_arguments(parser: argparse.ArgumentParser, named_list: Callable[[str], Any]) -> None:
    group = parser.add_argument_group("a whole curve, in place of a sweep")
    group.add_argument(
        "--curve",
        type=named_list,
        metavar="NAME=LOW,HIGH",
        help="bound the optimum at every value of one limit, such as max_leakage=0,0.69; the name "
        "is a budget's, a constraint's, or that of the number on a constraint's right",
    )
    group.add_argument(
        "--tolerance", type=float, metavar="X", help="how far apart the bounds may be (1e-4)"
    )
    group.add_argument("--max-points", type=int, metavar="N", help="the most limits to solve (500)")


def curve_settings(arguments: argparse.Namespace, declared: Any) -> dict[str, Any]:
    """The table `curve` of a problem file under the flags. It is empty if no curve is asked for."""
    if not isinstance(declared, dict):
        raise InputError("curve must be a table, such as curve = {limit = [0, 0.69]}.")
    flags = {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}
    if arguments.curve is not None:
        declared = {n: v for n, v in declared.items() if n in _OPTIONS} | dict([arguments.curve])
    if flags and not declared:
        flag = next(iter(flags)).replace("_", "-")
        raise InputError(f"--{flag} belongs to a whole curve. Add --curve NAME=LOW,HIGH.")
    return declared | flags


def trace_curve(declared: Any, settings: dict[str, Any]) -> Curve:
    """`declared` is a `Problem`, or the text of a program."""
    from privfair_cvx._files.declared import ProgramText
    from privfair_cvx._solve.frontier.tracing import as_range

    options = {name: settings[name] for name in _OPTIONS if name in settings}
    names = [name for name in settings if name not in _OPTIONS]
    if len(names) != 1:
        raise InputError(
            f"A curve follows one limit, and may have a tolerance and max_points, but this one "
            f"names {' and '.join(names) or 'none'}."
        )
    low, high = as_range(settings[names[0]])
    find = _in_text if isinstance(declared, ProgramText) else _in_preset
    program, constraint = find(declared, names[0], low, high)
    return program.frontier(constraint, between=(low, high), **options)


def _in_preset(problem: Any, name: str, low: float, high: float) -> tuple[Any, str]:
    from privfair_cvx._solve.problem import BUDGETS, Problem

    if name not in BUDGETS:
        raise unknown("budget for a curve", name, BUDGETS)
    # The default floor serves the local methods. Here it would only turn chords into steps.
    floor = 0.0 if problem.floor == Problem.floor else problem.floor
    return problem._at({name: high, "floor": floor}).program, name


def _in_text(text: Any, name: str, low: float, high: float) -> tuple[Any, Any]:
    if name in (own for own, _ in text.constraints):
        text.check_names()
        return text(), name
    text.check_names([name])
    limits = (2 * low + high) / 3, (low + 2 * high) / 3
    one, other = (text(**{name: limit}) for limit in limits)
    moved = [(a, b) for a, b in zip(one.subject_to, other.subject_to, strict=True) if a != b]
    if len(moved) == 1 and one._gain == other._gain:
        ((first, second),) = moved
        if first.limit == limits[0] and replace(first, limit=limits[1]) == second:
            return one, first
    raise InputError(
        f"For a curve, {name} must stand alone on the right of one constraint, and nowhere else, "
        f"as in 'information(Y) <= {name}'. To vary anything else, use --sweep."
    )
