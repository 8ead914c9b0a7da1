"""An encoder's held-out figures against its budget."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from privfair_cvx._base.errors import unknown
from privfair_cvx._encoder.audit.frontier import FIGURES, HeldOutFrontier, setting_column
from privfair_cvx._encoder.audit.results import HEADLINES
from privfair_cvx._present.figures import canvas
from privfair_cvx._solve.frontier.grid import describe, varying

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOGARITHMIC_RANGE = 100  # Settings that span a larger ratio would crowd one end of a plain axis.


def draw_held_out(front: HeldOutFrontier, x: Any, y: Any, ax: Axes | None) -> Axes:
    """Each point is a mean over the folds, and its bar reaches from the lowest to the highest."""
    points = [point for point in front._points if point.audits]
    grid, frame = [point.settings for point in points], front.to_frame()
    settings = {setting_column(name): name for name in grid[0]}
    figures = [name for name in FIGURES if name in frame]

    def n_numbers(name: str) -> int:
        return len({own[name] for own in grid if not isinstance(own[name], str)})

    along = settings.get(str(x), max(grid[0], key=n_numbers))
    x, y = setting_column(along) if x is None else x, front.headline if y is None else y
    for name, known in ((x, [*settings, *figures]), (y, figures)):
        if not isinstance(name, str) or name not in known:
            raise unknown("column", name, known)

    lines: dict[str, list[Any]] = {}
    others = [name for name in varying(grid) if name != along]
    is_text = not n_numbers(along)
    for point in points if is_text else sorted(points, key=lambda own: own.settings[along]):
        name = describe({own: point.settings[own] for own in others}, equals=" = ")
        lines.setdefault(name or f"mean and range of {front.n_folds} folds", []).append(point)

    ax = canvas.axes(ax)
    texts = list(dict.fromkeys(own[along] for own in grid)) if is_text and x in settings else []

    def place(point: Any) -> float:
        if x not in settings:
            return point.mean(x)
        return texts.index(point.settings[along]) if texts else point.settings[along]

    handles: dict[str, Any] = {}
    for (name, line), colour in zip(lines.items(), canvas.shades(len(lines)), strict=True):
        places, means = [place(point) for point in line], [point.mean(y) for point in line]
        low, high = ([end(point.values(y), default=np.nan) for point in line] for end in (min, max))
        ax.vlines(places, low, high, color=colour, linewidth=1)
        style = "none" if is_text else "-"
        (handles[name],) = ax.plot(places, means, marker="o", linestyle=style, color=colour)
    if weakened := [(place(point), point.mean(y)) for point in points if point.n_weakened]:
        (handles["the promise was weakened"],) = ax.plot(
            *np.transpose(weakened), "x", color=canvas.RED, markersize=10
        )
    if y == front.headline:
        line_style = {"color": canvas.GREY, "linestyle": "--", "linewidth": 1}
        handles["without the codes"] = ax.axhline(front.baseline, **line_style)  # type: ignore[arg-type]

    every = [place(point) for point in points]
    if texts:
        ax.set_xticks(range(len(texts)), [canvas.brief(t, 30) for t in texts], **canvas.LITERAL)
    elif x in settings and 0 < _LOGARITHMIC_RANGE * min(every) < max(every):
        ax.set_xscale("log")
    ax.set_xlabel(along if x in settings else _held_out(x), **canvas.LITERAL)
    ax.set_ylabel(_held_out(y))
    names = [canvas.brief(name) for name in handles]
    above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "frameon": False}
    canvas.legend(ax, list(handles.values()), names, ncols=min(len(names), 2), **above)
    return ax


def _held_out(figure: str) -> str:
    name = HEADLINES[figure][0] if figure in HEADLINES else figure.replace("_", " ")
    return f"held-out {name} (nats)" if figure in ("utility", "unfairness") else f"held-out {name}"
