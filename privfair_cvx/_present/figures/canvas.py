"""Axes, colours, and labels that are never read as TeX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from privfair_cvx._base.errors import InputError, optional_import
from privfair_cvx._base.rounding import outwards

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Told apart under the common kinds of colour blindness.
BLUE, ORANGE, RED, GREY = "#0072b2", "#e69f00", "#d55e00", "#555555"
_UNORDERED = (BLUE, ORANGE, "#009e73", RED, "#cc79a7", "#56b4e9", "#000000")
# For any text that holds a user's words, where a dollar sign is a dollar sign.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes(ax: Axes | None) -> Axes:
    """The caller's axes, or those of a new figure."""
    kind = optional_import("matplotlib.axes", "plot", "Plotting").Axes
    if ax is None:
        pyplot = optional_import("matplotlib.pyplot", "plot", "Plotting")
        return pyplot.subplots(figsize=(6.4, 4.0), layout="constrained")[1]
    if not isinstance(ax, kind):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    return ax


def shades(count: int, *, ordered: bool = True) -> list[Any]:
    """Colours for series: from dark to light if they have an order, or if they are many."""
    from matplotlib import colormaps

    if count <= (1 if ordered else len(_UNORDERED)):
        return list(_UNORDERED[:count])
    return [colormaps["viridis"](0.85 * k / (count - 1)) for k in range(count)]


def amount(value: float) -> str:
    """Four digits, with a solver's noise around zero shown as zero."""
    return f"{round(value, 7) + 0.0:.4g}"


def bound(value: float, *, upper: bool) -> str:
    """Four digits of a bound, rounded outwards so that they are one too."""
    return outwards(value, "upper" if upper else "lower", ".4g")


def brief(name: object, width: int = 48) -> str:
    """A name on one line, cut short if it would crowd out the picture."""
    text = " ".join(str(name).split())
    return text if len(text) <= width else text[: width - 1] + "…"


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """A legend of literal labels, even those that Matplotlib would hide for a leading `_`."""
    box = ax.legend(handles, ["-"] * len(labels), fontsize="small", **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)
    box.get_title().set(fontsize="small", **LITERAL)
