"""Draw a whole curve: the band that holds the optimum at every limit."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from privfair_cvx._base.rounding import outwards
from privfair_cvx._present.figures.canvas import BLUE, GREY, LITERAL, RED, brief, legend
from privfair_cvx._solve.frontier.columns import column_of
from privfair_cvx._solve.frontier.curve import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_band(ax: Axes, curve: Curve) -> None:
    """A narrow band looks like one line, so the legend gives its width."""
    program, (limits, lower, upper) = curve.problem, curve._outline().T
    reached, bound = (lower, upper) if program._sign > 0 else (upper, lower)
    handles = [
        ax.fill_between(limits, lower, upper, color=BLUE, alpha=0.2, linewidth=0),
        *ax.plot(limits, reached, color=BLUE, linewidth=1.5),
        *ax.plot(limits, bound, color=RED, linewidth=1, linestyle="--"),
    ]
    x, y = np.array([(knot.limit, knot.result.objective) for knot in curve._knots]).T
    handles.append(ax.scatter(x, y, s=8, color=GREY, zorder=3))
    labels = [
        f"the optimum, to within {outwards(curve.gap, 'upper', '.2g')}",
        "reached by a channel",
        "proved bound",
        f"{len(x):,} solved limits",
    ]
    legend(ax, handles, labels, loc="best")
    side = "limit" if curve.constraint.sense == "<=" else "floor"
    across = column_of(curve.constraint.term._sum()).title
    up = column_of((program.maximize if program._sign > 0 else program.minimize)._sum()).title
    ax.set_xlabel(brief(f"{side} on {across}", 80), **LITERAL)
    ax.set_ylabel(textwrap.fill(brief(up, 120), 48), **LITERAL)
    ax.grid(alpha=0.25)
