"""The points of a sweep, and the choices among them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from privfair_cvx._base.checks import Array, as_number
from privfair_cvx._base.errors import InputError
from privfair_cvx._base.rounding import outwards
from privfair_cvx._model.language.instance import BUDGET_TOLERANCE, ELASTIC_TOLERANCE
from privfair_cvx._model.language.results import Result
from privfair_cvx._model.language.statement import Stated, Statement, as_constraints, as_objective
from privfair_cvx._model.sources.chances import codes_in_use
from privfair_cvx._model.terms.algebra import Constraint, as_sum, label
from privfair_cvx._solve.frontier.columns import ResultColumn, column_of, columns_of, common_aim
from privfair_cvx._solve.frontier.grid import Setting, texts_of

if TYPE_CHECKING:
    import pandas as pd

UNREACHED = "not reached"
_TIE = 1e-7  # Differences below this are the solver's, not the trade-off's.
_LEAD = 100 * _TIE  # To beat another point, one must be clearly ahead on some term.


class Sweepable(Stated):
    """What a frontier asks of its problem. These are a program's answers. A preset has its own."""

    def _columns(self, front: Frontier) -> list[ResultColumn]:
        """The figures by which the points are listed, compared and drawn."""
        return columns_of(front._programs)

    def _aim(self, front: Frontier) -> ResultColumn | None:
        """What the sweep trades everything else for."""
        return common_aim([program for _, program in front._programs])

    def _capped(self, front: Frontier, budget: str) -> ResultColumn:
        """The figure that a keyword of `best` limits."""
        raise InputError(
            f"{budget} belongs to a Problem, but programs were swept. Give constraints, as in "
            "best('information(Y) <= 0.5')."
        )

    def _critical_beta(self, front: Frontier, alpha: float | None) -> float:
        raise InputError(
            "critical_beta belongs to a Problem, but programs were swept. Sweep the weight, and "
            "see which points collapse."
        )


@dataclass(frozen=True, eq=False)
class Point:
    """One setting of a sweep.

    Attributes:
        settings: The numbers and texts that were swept, by name.
        result: The result there, or `None` if the point failed or was not reached. Its `problem`
            is this point's own. An infeasible point has a result, but no channel.
        error: Why there is no result.

    Examples:
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.Source([[[0.45, 0.05]], [[0.05, 0.45]]]))
        >>> point = pf.frontier(problem, max_leakage=[0.1, 0.3])[0]
        >>> point.settings, point.result.status, point.global_gap <= 1e-6
        ({'max_leakage': 0.1}, 'optimal', True)
    """

    settings: dict[str, Any]
    result: Result | None = None
    error: str | None = None

    @property
    def channel(self) -> Array | None:
        """The channel `[y, u]`."""
        return self.result.channel if self.result else None

    @property
    def global_gap(self) -> float | None:
        """The certified distance from the optimum, or `None` without a certified channel."""
        certificate = self.result and self.result.certificate
        return certificate.global_gap if certificate and self.channel is not None else None


def is_proved(point: Point) -> bool:
    """Whether the point has a certificate that closes its global gap."""
    return bool(point.result and point.result.certificate and point.result.certificate.optimal)


def with_channels(front: Frontier) -> list[tuple[Point, Result]]:
    """The points that were solved and are feasible."""
    return [(p, p.result) for p in front.points if p.result and p.channel is not None]


@dataclass(frozen=True, eq=False)
class Frontier:
    """What `frontier` returns: a sequence of points.

    They run through the grid in the order of `frontier`'s signature, or of the swept function's.
    The first name varies slowest.

    Attributes:
        problem: The `Problem` that the settings were applied to, or the first point's `Program`.
        points: Each has `.settings`, `.result`, `.channel`, `.global_gap` and `.error`.
        interrupted: Whether Ctrl-C cut the sweep short.

    Examples:
        >>> import privfair_cvx as pf
        >>> problem = pf.Problem(pf.Source([[[0.45, 0.05]], [[0.05, 0.45]]]))
        >>> front = pf.frontier(problem, max_leakage=[0.1, 0.3])
        >>> len(front), round(front[1].result.utility, 3)
        (2, 0.183)
    """

    problem: Any = field(repr=False)
    points: tuple[Point, ...]
    interrupted: bool = False

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[Point]:
        return iter(self.points)

    @overload
    def __getitem__(self, index: int) -> Point: ...
    @overload
    def __getitem__(self, index: slice) -> Frontier: ...
    def __getitem__(self, index: int | slice) -> Point | Frontier:
        if isinstance(index, slice):
            return self._of(self.points[index])
        return self.points[index]

    def _of(self, points: tuple[Point, ...]) -> Frontier:
        """A frontier of some of the points."""
        return replace(self, points=points)

    def __repr__(self) -> str:
        return for_display(self.to_frame()).drop(columns="error", errors="ignore").to_string()

    def _repr_html_(self) -> str:
        frame = for_display(self.to_frame().dropna(axis=1, how="all"))
        style = ["tex2jax_ignore", "mathjax_ignore"]  # A dollar sign in an axis name stays one.
        return frame.to_html(max_rows=60, float_format="{:.4g}".format, classes=style)

    def to_frame(self) -> pd.DataFrame:
        """One row for each point: its settings, objective, terms, global gap and status.

        A setting that has the name of another column, such as `n_codes`, is `"n_codes (swept)"`.

        Returns:
            The figures, which are not rounded.

        Examples:
            >>> import privfair_cvx as pf
            >>> problem = pf.Problem(pf.Source([[[0.45, 0.05]], [[0.05, 0.45]]]))
            >>> frame = pf.frontier(problem, max_leakage=[0.1, 0.3]).to_frame()
            >>> frame[["max_leakage", "utility", "status"]].round(3)
               max_leakage  utility   status
            0          0.1    0.063  optimal
            1          0.3    0.183  optimal
        """
        import pandas as pd

        best, rows = set(self.pareto()), []
        for point in self.points:
            figures = self._figures(point) | {"pareto": point in best, "error": point.error}
            settings = point.settings.items()
            rows.append({f"{n} (swept)" if n in figures else n: v for n, v in settings} | figures)
        return pd.DataFrame(rows)

    def _figures(self, point: Point) -> dict[str, Any]:
        result = point.result if point.channel is not None else None
        missing = "interrupted" if point.error == UNREACHED else "failed"
        return {
            "objective": result.objective if result else np.nan,
            **{c.name: c.read(result) if result else np.nan for c in self._columns if c.listed},
            "global_gap": np.nan if point.global_gap is None else point.global_gap,
            "n_codes": len(codes_in_use(result.p_u)) if result else 0,
            "status": point.result.status if point.result else missing,
            "collapsed": bool(result and result.collapsed),
        }

    def pareto(self) -> Frontier:
        """The points that no other beats on every term at once.

        For a `Problem`, those are its three terms and any swept cap. For programs, they are all
        the terms, each in the direction in which the objective, or else a constraint, pushes it.
        Points that differ in a swept text, such as a divergence, are not compared.

        Returns:
            A frontier of those points, in their order.

        Examples:
            >>> import privfair_cvx as pf
            >>> def program(noise):
            ...     source = pf.Source([[1 - noise, noise], [noise, 1 - noise]], axes=["S", "Y"])
            ...     return pf.Program(source, maximize="accuracy(S)", subject_to="ldp() <= 1")
            >>> [point.settings for point in pf.frontier(program, noise=[0.1, 0.3]).pareto()]
            [{'noise': 0.1}]
        """
        compared = [column for column in self._columns if column.direction]
        alike: dict[tuple[str, ...], list[tuple[Point, Result]]] = {}
        for point, result in with_channels(self):
            alike.setdefault(texts_of(point.settings), []).append((point, result))
        unbeaten = {point for solved in alike.values() for point in _unbeaten(solved, compared)}
        return self._of(tuple(point for point in self.points if point in unbeaten))

    def best(
        self,
        subject_to: Any = (),
        *,
        maximize: Any = None,
        minimize: Any = None,
        max_leakage: float | None = None,
        max_unfairness: float | None = None,
        max_total_variation: float | None = None,
    ) -> Point:
        """The best of the points that are within some limits.

        Args:
            subject_to: A constraint on any terms, its text, or a list of them.
            maximize: The term or sum of terms that ranks the points. The default is the utility
                of a `Problem`. For programs, it is the part of the objective that is not swept.
            minimize: The same, in place of `maximize`.
            max_leakage: For a `Problem`, a limit on that column, as are the next two.
            max_unfairness: See above.
            max_total_variation: See above.

        Returns:
            That point.

        Raises:
            InputError: If no point is within the limits.

        Examples:
            >>> import privfair_cvx as pf
            >>> problem = pf.Problem(pf.Source([[[0.45, 0.05]], [[0.05, 0.45]]]))
            >>> front = pf.frontier(problem, max_leakage=[0.1, 0.3])
            >>> front.best("accuracy(Y) <= 0.8").settings
            {'max_leakage': 0.1}
        """
        given = {
            "max_leakage": max_leakage,
            "max_unfairness": max_unfairness,
            "max_total_variation": max_total_variation,
        }
        caps = {name: as_number(name, cap) for name, cap in given.items() if cap is not None}
        capped = [(self.problem._capped(self, name), cap) for name, cap in caps.items()]
        constraints, aim = as_constraints(subject_to), self._ranking(maximize, minimize)
        within = [
            (aim.direction * aim.read(result), point)
            for point, result in with_channels(self)
            if all(column.read(result) <= cap + BUDGET_TOLERANCE for column, cap in capped)
            and all(_meets(result, constraint) for constraint in constraints)
        ]
        if not within:
            limits = [*map(label, constraints), *(f"{n}={cap:g}" for n, cap in caps.items())]
            raise InputError(
                f"No point of this frontier meets {' and '.join(limits)}. Sweep further, or "
                "solve with those limits as budgets."
                if limits
                else "No point of this frontier has a channel."
            )
        return max(within, key=lambda pair: pair[0])[1]

    def _ranking(self, maximize: Any, minimize: Any) -> ResultColumn:
        if maximize is not None and minimize is not None:
            raise InputError("Give maximize or minimize, not both.")
        for name, aim, direction in (("maximize", maximize, 1), ("minimize", minimize, -1)):
            if aim is not None:
                return column_of(as_sum(as_objective(name, aim), name), direction)
        if self._aim is None:
            raise InputError(
                "Every term of the objective is swept, so none ranks the points. Give best a "
                "term to maximize= or minimize=."
            )
        return self._aim

    def critical_beta(self, *, alpha: float | None = None) -> float:
        """The β past which a `Problem` releases nothing, for any `n_codes` and no floor.

        It takes a few global solves, at the loosest value of each other setting that was swept.
        The answer is within 0.002, and within 0.5% of itself.

        Args:
            alpha: A weight on the unfairness to use instead.

        Returns:
            That β. It is infinite if a useful channel leaks nothing.

        Examples:
            For a fair bit seen through a flip of 0.1, it is (1 − 2 × 0.1)².

            >>> import privfair_cvx as pf
            >>> problem = pf.Problem(pf.Source([[[0.45, 0.05]], [[0.05, 0.45]]]))
            >>> round(pf.frontier(problem, beta=[0.1]).critical_beta(), 2)
            0.64
        """
        return self.problem._critical_beta(self, alpha)

    @property
    def _swept(self) -> dict[str, list[Any]]:
        names = self.points[0].settings if self.points else ()
        return {name: [point.settings[name] for point in self.points] for name in names}

    @property
    def _programs(self) -> list[tuple[Setting, Statement]]:
        known = [(p.settings, p.result.problem.program) for p in self.points if p.result]
        return known or [({}, self.problem.program)]

    @cached_property
    def _columns(self) -> list[ResultColumn]:
        return self.problem._columns(self)

    @cached_property
    def _aim(self) -> ResultColumn | None:
        return self.problem._aim(self)


def for_display(frame: pd.DataFrame) -> pd.DataFrame:
    """A frontier's table with its gaps as text, rounded up so that each is still a bound."""
    gaps = frame.columns.intersection(["global_gap"])
    return frame.assign(**{c: [outwards(gap, "upper", ".1e") for gap in frame[c]] for c in gaps})


def _unbeaten(solved: list[tuple[Point, Result]], compared: list[ResultColumn]) -> Iterator[Point]:
    costs = np.array([[-c.direction * c.read(result) for c in compared] for _, result in solved])
    costs = costs[:, ~np.isnan(costs).all(axis=0)]  # Other programs of the sweep have those terms.
    for (point, _), own in zip(solved, costs, strict=True):
        if not ((costs <= own + _TIE).all(axis=1) & (costs < own - _LEAD).any(axis=1)).any():
            yield point


def _meets(result: Result, constraint: Constraint) -> bool:
    excess = result.value(constraint.term) - constraint.limit
    return (excess if constraint.sense == "<=" else -excess) <= ELASTIC_TOLERANCE
