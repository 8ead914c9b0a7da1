"""A frontier that answers at every limit on one constraint."""

from __future__ import annotations

import bisect
import html
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from privfair_cvx._base.checks import Array, read_only
from privfair_cvx._base.errors import InputError
from privfair_cvx._base.records.curve import Mixing
from privfair_cvx._base.rounding import outwards
from privfair_cvx._model.terms.algebra import Constraint, as_real, label
from privfair_cvx._solve.frontier.band import Knot, Span, Swept, padded
from privfair_cvx._solve.frontier.points import Frontier, Point

_DRAWN_IN_A_SPAN = 9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Curve(Frontier):
    """What `Program.frontier` returns: bounds on the optimum, and a channel, at every limit.

    It is also a `Frontier` of the points that were solved, by rising limit. The setting of each is
    `"limit"`, and `problem` is the program as it was given.

    Examples:
        >>> import privfair_cvx as pf
        >>> source = pf.Source([[0.45, 0.05], [0.05, 0.45]], axes=["S", "Y"])
        >>> rate = pf.terms.information("Y") <= 0.3
        >>> program = pf.Program(source, maximize="information(S)", subject_to=[rate])
        >>> curve = program.frontier(rate, between=(0.2, 0.4), tolerance=1e-3)
        >>> curve.between, curve.gap <= 1e-3
        ((0.2, 0.4), True)
        >>> pf.save("curve.json", curve)
        >>> pf.verify("curve.json").curve_gap <= 1e-3
        True
    """

    _position: int = field()
    _slopes: tuple[float | None, ...] = field()
    _mixings: tuple[Mixing | None, ...] = field()

    @property
    def constraint(self) -> Constraint:
        """The program's constraint whose limit varies."""
        return self.problem.subject_to[self._position]

    @property
    def between(self) -> tuple[float, float]:
        """The least and the greatest limit."""
        return self._limits[0], self._limits[-1]

    @cached_property
    def gap(self) -> float:
        """The farthest apart that the two bounds are, at any limit."""
        at_knots = [upper - lower for lower, upper in map(self.bounds, self._limits)]
        return max(*at_knots, *(span.gap for span in self._spans))

    def bounds(self, limit: float) -> tuple[float, float]:
        """Two numbers between which the optimum lies, at any limit in the curve's range.

        Args:
            limit: It need not be one that was solved.

        Returns:
            The lower and the upper bound. `channel(limit)` scores at least as well as the worse.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([[0.45, 0.05], [0.05, 0.45]], axes=["S", "Y"])
            >>> rate = pf.terms.information("Y") <= 0.3
            >>> program = pf.Program(source, maximize="information(S)", subject_to=[rate])
            >>> lower, upper = program.frontier(rate, between=(0.2, 0.4)).bounds(0.333)
            >>> round(lower, 3), round(upper, 3)
            (0.202, 0.202)
        """
        found = self._at(limit)
        if isinstance(found, Knot):
            k = bisect.bisect_left(self._limits, limit)
            beside = [s.heights(s.theta(limit))[1] for s in self._spans[max(k - 1, 0) : k + 1]]
            lower, upper = padded(found.reached, found.bound)
            return self._as_stated(lower, max(min(upper, *beside), lower))
        return self._as_stated(*found.heights(found.theta(limit)))

    def channel(self, limit: float) -> Array:
        """A channel that meets this limit and the other constraints, and scores within the bounds.

        Between two points it is a mixture of their channels, and may have the codes of both. Where
        the program allows no mixture, it is the channel of the tighter limit.

        Args:
            limit: Any limit in the curve's range.

        Returns:
            p(u|y) as `[y, u]`.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source([[0.45, 0.05], [0.05, 0.45]], axes=["S", "Y"])
            >>> rate = pf.terms.information("Y") <= 0.3
            >>> program = pf.Program(source, maximize="information(S)", subject_to=[rate])
            >>> channel = program.frontier(rate, between=(0.2, 0.4)).channel(0.333)
            >>> {name: round(value, 3) for name, value in program.evaluate(channel).values.items()}
            {'information(S)': 0.202, 'information(Y)': 0.333}
        """
        found = self._at(limit)
        return found.result.channel if isinstance(found, Knot) else read_only(found.channel(limit))

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self._verdict}"

    def _repr_html_(self) -> str:
        words = f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(self._verdict)}</p>'
        return super()._repr_html_() + words

    @property
    def _verdict(self) -> str:
        return (
            f"At every limit on {label(self.constraint.term)} from {self.between[0]:.12g} to "
            f"{self.between[1]:.12g}, the optimum is bounded to within "
            f"{outwards(self.gap, 'upper', '.2g')}."
        )

    def _outline(self) -> Array:
        """Rows of a limit and its two bounds, by rising limit, close enough to draw the band.

        A step has both its corners. Where the level is not the limit, lines and chords are bent.
        """
        rows = []
        for span in self._spans:
            limits = np.linspace(span.tight.limit, span.loose.limit, _DRAWN_IN_A_SPAN).tolist()
            limits.append(limits[0] + span.widest * (limits[-1] - limits[0]))
            rows += [(x, *self._as_stated(*span.heights(span.theta(x)))) for x in sorted(limits)]
        return np.array(rows)

    def _of(self, points: tuple[Point, ...]) -> Frontier:
        """Only all the points together bound every limit."""
        return Frontier(self.problem, points, self.interrupted)

    def _as_stated(self, lower: float, upper: float) -> tuple[float, float]:
        """Bounds on what is maximised, as bounds on the program's own objective."""
        return (lower, upper) if self.problem._sign > 0 else (-upper, -lower)

    def _at(self, limit: float) -> Knot | Span:
        low, high = self.between
        if not low <= as_real("limit", limit) <= high:
            raise InputError(
                f"The limit {limit} is outside this curve, which runs from {low} to {high}. "
                "Trace it again with a wider between=."
            )
        k = bisect.bisect_left(self._limits, limit)
        return self._knots[k] if self._limits[k] == limit else self._spans[k - 1]

    @cached_property
    def _limits(self) -> list[float]:
        return [float(point.settings["limit"]) for point in self.points]

    @cached_property
    def _knots(self) -> list[Knot]:
        swept, results = Swept(self.problem, self._position), [p.result for p in self if p.result]
        return [Knot(swept, *at) for at in zip(self._limits, results, self._slopes, strict=True)]

    @cached_property
    def _spans(self) -> list[Span]:
        pairs = zip(pairwise(self._knots), self._mixings, strict=True)
        return [Span.of(*knots, mixing) for knots, mixing in pairs]
