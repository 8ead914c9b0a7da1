"""Draw a frontier: one figure against another, with a line for each other setting."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.language.results import objective_in_nats
from privfair_cvx._model.language.text import read_objective
from privfair_cvx._model.terms.algebra import as_sum
from privfair_cvx._present.figures.canvas import GREY, LITERAL, brief, legend, shades
from privfair_cvx._solve.frontier.columns import ResultColumn, column_of, titled
from privfair_cvx._solve.frontier.grid import describe, line_of, texts_of, varying
from privfair_cvx._solve.frontier.points import Frontier, Point, is_proved, with_channels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LABELS = 10


@dataclass(frozen=True)
class Scale:
    """What one axis shows, and the swept settings that move a point along it."""

    title: str
    read: Callable[[Point], float]
    governed_by: tuple[str, ...]

    @classmethod
    def of(cls, column: ResultColumn) -> Scale:
        def read(point: Point) -> float:
            """A term of some of the programs is a measure of every channel."""
            assert point.result is not None
            value = column.read(point.result)
            return point.result.value(column.term) if math.isnan(value) and column.term else value

        return cls(column.title, read, column.governed_by)


def scales(front: Frontier, x: Any, y: Any) -> tuple[Scale, Scale]:
    """By default, what the longest setting governs, against what the sweep trades it for."""
    up = _scale(front, "y", y) if y is not None else Scale.of(front._aim or front._columns[0])
    if x is not None:
        return _scale(front, "x", x), up
    along = _longest(front, varying([point.settings for point in front]))
    others = [column for column in front._columns if column.title != up.title]
    if governed := [column for column in others if along in column.governed_by]:
        return Scale.of(governed[0]), up
    return Scale.of(others[0]) if others and _is_text(front, along) else _scale(
        front, "x", along
    ), up


def _scale(front: Frontier, argument: str, given: Any) -> Scale:
    title = titled("objective", in_nats=objective_in_nats(front.problem))
    columns = {c.name: c for c in front._columns}
    columns["objective"] = ResultColumn("objective", title, attrgetter("objective"))
    if isinstance(given, str) and given not in columns:
        if given in front._swept:
            if _is_text(front, given):
                raise InputError(
                    f"{given} is swept over texts, so each has a line and none a place on an axis. "
                    f"Give {argument}= a term, such as 'information(Y)'."
                )
            return Scale(given, lambda point: point.settings[given], (given,))
        if given.isidentifier():
            listed = [name for name, column in columns.items() if column.listed]
            raise unknown(argument, given, [*listed, *front._swept])
        given = read_objective(given)
    if isinstance(given, str):
        return Scale.of(columns[given])
    column = column_of(as_sum(given, argument))
    known = columns.get(column.name)
    return Scale.of(column if known is None else replace(column, governed_by=known.governed_by))


def _is_text(front: Frontier, name: str) -> bool:
    return isinstance(front[0].settings[name], str)


def _longest(front: Frontier, names: list[str]) -> str:
    """The setting with the most values, and one that holds numbers if any does."""
    return max(reversed(names), key=lambda n: (not _is_text(front, n), len(set(front._swept[n]))))


def draw_frontier(ax: Axes, front: Frontier, x: Scale, y: Scale) -> None:
    from matplotlib.lines import Line2D

    swept = varying([point.settings for point in front])
    numbers = [name for name in swept if not _is_text(front, name)]
    governing = [name for name in numbers if name in x.governed_by]
    along = _longest(front, governing or numbers) if numbers else None
    across, points = [name for name in swept if name != along], dict(with_channels(front))
    texts = {t: k for k, t in enumerate(dict.fromkeys(texts_of(p.settings) for p in points))}

    def order(point: Point) -> tuple[Any, ...]:
        at = point.settings
        return texts[texts_of(at)], line_of(at, along), at[along] if along else 0

    series: dict[tuple[Any, ...], list[Point]] = {}
    for point in sorted(points, key=order):
        series.setdefault(line_of(point.settings, along), []).append(point)
    colours = shades(len(series), ordered=len(texts) == 1)
    named = np.linspace(0, len(series) - 1, _MAX_LABELS).round()
    handles: list[Any] = []
    labels = []
    for k, (line, colour) in enumerate(zip(series.values(), colours, strict=True)):
        xs, ys = [x.read(point) for point in line], [y.read(point) for point in line]
        (drawn,) = ax.plot(xs, ys, color=colour)
        faces = [colour if is_proved(point) else "white" for point in line]
        ax.scatter(xs, ys, s=22, facecolors=faces, edgecolors=[colour], zorder=3)
        if across and k in named:
            handles.append(drawn)
            labels.append(brief(describe({n: line[0].settings[n] for n in across}, 3, " = "), 80))
    for proved, face, words in ((True, GREY, "proved"), (False, "white", "not proved")):
        if proved in map(is_proved, points):
            handles.append(Line2D([], [], color=GREY, marker="o", mfc=face, ms=5, ls=""))
            labels.append(f"{words} optimal")
    if infeasible := sum(point.result is not None for point in front) - len(points):
        handles.append(Line2D([], [], ls=""))
        labels.append(f"{infeasible:,} infeasible, not shown")
    legend(ax, handles, labels, loc="best")
    ax.set_xlabel(brief(x.title, 80), **LITERAL)
    ax.set_ylabel(textwrap.fill(brief(y.title, 120), 48), **LITERAL)
    ax.grid(alpha=0.25)
