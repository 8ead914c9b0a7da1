"""Pictures of frontiers, channels and certificates. They need Matplotlib.

Each function draws on `ax`, or on a new figure, and returns the axes. Names of columns, classes
and groups are drawn as they are written, and never read as TeX.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.language.results import Certificate, Result
from privfair_cvx._model.language.results import objective_in_nats as _objective_in_nats
from privfair_cvx._model.sources import chances as _chances
from privfair_cvx._present.figures import band as _band
from privfair_cvx._present.figures import canvas as _canvas
from privfair_cvx._present.figures import proof as _proof
from privfair_cvx._present.figures import subjects as _subjects
from privfair_cvx._present.figures import trade_off as _trade_off
from privfair_cvx._solve.frontier.curve import Curve
from privfair_cvx._solve.frontier.points import Frontier

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from privfair_cvx._encoder.audit.frontier import HeldOutFrontier
    from privfair_cvx._encoder.audit.results import Audit
    from privfair_cvx._encoder.estimator import PrivFairEncoder

__all__ = ["certificate", "channel", "codes_by_group", "convergence", "frontier"]

_MAX_NAMED_SYMBOLS = 24
_MAX_NAMED_CODES = 24
_MAX_BAR_GROUPS = 10


def frontier(
    front: Frontier | HeldOutFrontier, /, *, x: Any = None, y: Any = None, ax: Axes | None = None
) -> Axes:
    """One term against another. A filled point is proved optimal, and a hollow one is not.

    A whole curve from `Program.frontier` is drawn as the band between its bounds, unless `x` or `y`
    asks for other axes.

    Args:
        front: From `privfair_cvx.frontier`. Points with no channel are left out. Or from
            `PrivFairEncoder.frontier`: then `x` and `y` name columns of its table, and by default
            the held-out utility is drawn against the budget, with a bar that spans the folds.
        x: Any term or sum of terms, its text, a swept name, or `"objective"`. For a `Problem`,
            also `"utility"`, `"leakage"`, `"unfairness"` or `"total_variation"`. The default is
            the term that the setting with the most values governs. The other settings get a line
            for each value. Any term is measured on every channel, so it puts swept divergences on
            one scale. By default that is the scale of the first.
        y: Likewise. The default is what `Frontier.best` ranks by.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.datasets.make_slides_source(), alpha=1, beta=1 / 7)
        >>> front = pf.frontier(problem, privacy=["kl", "chi2"], beta=[0.1, 0.2])
        >>> ax = pf.plots.frontier(front, x="accuracy(Y)", ax=Figure().add_subplot())
        >>> ax.get_xlabel(), len(ax.lines)
        ('accuracy(Y)', 2)
    """
    if not isinstance(front, Frontier):
        from privfair_cvx._present.figures import held_out

        if isinstance(front, held_out.HeldOutFrontier):
            return held_out.draw_held_out(front, x, y, ax)
        raise InputError(f"plots.frontier takes a Frontier, not {type(front).__name__}.")
    if all(point.channel is None for point in front):
        raise InputError("No point of this frontier has a channel, so there is nothing to draw.")
    if isinstance(front, Curve) and x in (None, "limit") and y in (None, "objective"):
        ax = _canvas.axes(ax)
        _band.draw_band(ax, front)
        return ax
    scales = _trade_off.scales(front, x, y)
    ax = _canvas.axes(ax)
    _trade_off.draw_frontier(ax, front, *scales)
    return ax


def convergence(result: Result, /, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """The objective at each outer step, and the proved bound if the result has one.

    Args:
        result: From `solve`. To compare several, draw them on the same axes.
        label: Its name in the legend. The default is its method.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.datasets.make_slides_source(), alpha=1, beta=1 / 7)
        >>> ax = pf.plots.convergence(problem.solve(), ax=Figure().add_subplot())
        >>> [line.get_label() for line in ax.lines]
        ['global', 'proved bound, 0.1352']
    """
    if not isinstance(result, Result):
        raise InputError(f"plots.convergence takes a Result, not {type(result).__name__}.")
    if result.channel is None:
        raise InputError("There are no steps to draw: the program is infeasible.")
    ax = _canvas.axes(ax)
    values = [step.objective for step in result.history]
    name = result.method if label is None else str(label)
    ax.plot(values, marker="." if len(values) <= 60 else "", label=name)
    if result.certificate is not None:
        top = _proof.proved_bound(result.certificate)
        bound = f"proved bound, {_proof.shown_bound(result.certificate)}"
        ax.axhline(top, color="black", linestyle="--", linewidth=1, label=bound)
    unit = " (nats)" if _objective_in_nats(result.problem) else ""
    ax.set(xlabel="outer step", ylabel=f"objective{unit}")
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    _canvas.legend(ax, *ax.get_legend_handles_labels())
    return ax


def channel(
    item: Result | Certificate | PrivFairEncoder, /, *, sort: bool = False, ax: Axes | None = None
) -> Axes:
    """p(u|y) as a heat map, with a row for each symbol and a column for each code in use.

    Args:
        item: A result, a certificate or a fitted encoder. Past 24 symbols the rows are not
            named, and are sorted by their likeliest code.
        sort: Whether to put the codes in the order of the symbols that send them, so that two
            channels which differ only in how they number their codes look alike.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.datasets.make_slides_source(), alpha=1, beta=1 / 7)
        >>> ax = pf.plots.channel(problem.solve(), sort=True, ax=Figure().add_subplot())
        >>> ax.figure.savefig("channel.png")
    """
    subject = _subjects.subject_of(item, "channel")
    ax = _canvas.axes(ax)
    codes = _chances.codes_in_use(subject.p_u)
    table, (data, symbols) = subject.channel[:, codes], subject.data
    if sort:
        order = np.argsort(np.arange(len(table)) @ table / table.sum(axis=0), kind="stable")
        codes, table = codes[order], table[:, order]
    if len(table) <= _MAX_NAMED_SYMBOLS:
        names = [_canvas.brief(symbol) for symbol in symbols]
        ax.set_yticks(range(len(table)), names, fontsize="small", **_canvas.LITERAL)
        ax.set_ylabel(_canvas.brief(data), **_canvas.LITERAL)
    else:
        table = table[np.lexsort((-table.max(axis=1), table.argmax(axis=1)))]
        ax.set_yticks([])
        ax.set_ylabel(f"{len(table):,} symbols, sorted by their likeliest code")
    image = ax.imshow(table, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="chance of the code, p(u|y)")
    _name_codes(ax, codes)
    return ax


def codes_by_group(
    item: Result | Certificate | PrivFairEncoder | Audit,
    /,
    *,
    of: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """How often each group gets each code, p(u|z). Equal bars mean demographic parity.

    Args:
        item: A result, a certificate or a fitted encoder, for the training distribution, or an
            audit, for its rows. Past ten groups, each is an unnamed dot.
        of: The axis that holds the groups, or a list of axes. The default is Z, or else the first
            that one of the program's costs looks at, other than the data.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.datasets.make_slides_source(), alpha=1, beta=1 / 7)
        >>> pf.plots.codes_by_group(problem.solve(), ax=Figure().add_subplot()).get_ylabel()
        'share of the group, p(u|z)'
    """
    shares, groups, attribute = _subjects.codes_in_groups(item, of)
    ax = _canvas.axes(ax)
    codes = _chances.codes_in_use(shares.max(axis=0))
    shares, places = shares[:, codes], np.arange(len(codes))
    if len(groups) <= _MAX_BAR_GROUPS:
        width = 0.8 / len(groups)
        handles: list[Any] = [
            ax.bar(places - 0.4 + (z + 0.5) * width, row, width) for z, row in enumerate(shares)
        ]
        names = [_canvas.brief(group) for group in groups]
    else:
        handles = [ax.scatter(np.tile(places, len(groups)), shares.ravel(), s=14, alpha=0.5)]
        names = [f"one of {len(groups):,} groups"]
    ax.set(ylabel="share of the group, p(u|z)", ylim=(0, 1.3 * shares.max()))
    _name_codes(ax, codes)
    columns = 1 if len(names) <= 2 else 2
    _canvas.legend(ax, handles, names, title=_canvas.brief(attribute), ncols=columns, loc="best")
    return ax


def certificate(item: Result | Certificate | PrivFairEncoder, /, *, ax: Axes | None = None) -> Axes:
    """The global bound as a picture: no code scores above it, and an optimal channel's touch it.

    With the proof's multipliers λ, a code whose posterior over Y is q scores φ(q) − λ·(q − p),
    and the objective is the mean score of a channel's codes. Where the reward is an information
    about two classes, the curve is the best score at each belief p(s|u), under its supporting
    line. For three it is a map of the triangle of beliefs. For more, or for several rewards, it is
    cut along rays from the prior. A convex program has one best score for each action or code.
    When minimising, no code scores below the bound. The picture is drawn on a grid and proves
    nothing itself: `verify` checks the proof.

    Args:
        item: A certificate, a result that has one, or a fitted encoder.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.datasets.make_slides_source(), alpha=1, beta=1 / 7)
        >>> ax = pf.plots.certificate(problem.solve(), ax=Figure().add_subplot())
        >>> ax.get_title().partition(":")[0]
        'Globally optimal'

    References:
        Witsenhausen and Wyner, "A conditional entropy bound for a pair of discrete random
        variables", IEEE Transactions on Information Theory 21 (1975).
    """
    subject = _subjects.subject_of(item, "certificate", needs_channel=False)
    proved = _subjects.certificate_of(item)
    ax = _canvas.axes(ax)
    _proof.draw_certificate(ax, proved, subject)
    return ax


def _name_codes(ax: Axes, codes: np.ndarray) -> None:
    places = np.arange(0, len(codes), -(-len(codes) // _MAX_NAMED_CODES))
    ax.set_xticks(places, [str(code) for code in codes[places]])
    ax.set_xlabel("code u")
