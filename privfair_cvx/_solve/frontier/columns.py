"""The figures by which the points of a frontier are listed, compared and drawn."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from privfair_cvx._model.language.results import Result
from privfair_cvx._model.language.statement import Statement
from privfair_cvx._model.terms.algebra import Sum, Term, label
from privfair_cvx._solve.frontier.grid import Setting, line_of

# The weight of a term in what is maximised, then its weight and the limit in each constraint.
Uses = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class ResultColumn:
    """One figure of a result.

    Attributes:
        title: What an axis calls it, with its unit.
        direction: 1 if more is better, -1 if less is, and 0 if points are not compared by it.
        governed_by: The swept settings that weigh it or limit it.
        listed: Whether tables show it.
        term: The term, where `read` gives NaN for a result whose program lacks it.
    """

    name: str
    title: str
    read: Callable[[Result], float]
    direction: int = 0
    governed_by: tuple[str, ...] = ()
    listed: bool = True
    term: Term | None = None


def titled(name: str, *, in_nats: bool) -> str:
    return f"{name} (nats)" if in_nats else name


def column_of(total: Sum, direction: int = 0) -> ResultColumn:
    """Any sum of terms, whether or not the programs hold it."""
    # A first weight other than 1 may be a change of unit, as in a division by `pf.BIT`.
    name, is_scaled = label(total), any(abs(weight) != 1 for _, weight in total.parts[:1])
    in_nats = all(term._in_nats for term, _ in total.parts) and not is_scaled
    return ResultColumn(name, titled(name, in_nats=in_nats), lambda r: r.value(total), direction)


def columns_of(programs: Sequence[tuple[Setting, Statement]]) -> list[ResultColumn]:
    """Each term of any of the programs, by its name."""
    terms = {n: t for _, p in programs for n, t in zip(p._term_names, p._terms, strict=True)}
    uses = [(settings, _uses(program)) for settings, program in programs]
    return [
        ResultColumn(
            name,
            titled(name, in_nats=term._in_nats),
            partial(_value, name),
            _direction([used[name] for _, used in uses if name in used]),
            _governing([(settings, used[name]) for settings, used in uses if name in used]),
            term=term,
        )
        for name, term in terms.items()
    ]


def common_aim(programs: Sequence[Statement]) -> ResultColumn | None:
    """The part of the objective that has the same weights in every program, if any has."""
    first, gains = programs[0], [dict(program._gain.parts) for program in programs]
    kept = tuple(
        (term, first._sign * weight)
        for term, weight in first._gain.parts
        if weight and all(gain.get(term) == weight for gain in gains)
    )
    return column_of(Sum(kept), int(first._sign)) if kept else None


def looseness(program: Statement) -> float:
    """A number that rises when a weight on a cost falls, or when a limit is relaxed."""
    limits = [c.limit if c.sense == "<=" else -c.limit for c in program.subject_to]
    return sum(weight for _, weight in program._gain.parts) + sum(limits)


def _value(name: str, result: Result) -> float:
    return result.values.get(name, math.nan)


def _uses(program: Statement) -> dict[str, Uses]:
    """A weight is signed so that it is positive where more of the term is better."""
    sums = [(program._gain, 0.0)] + [
        (c.term * (-1 if c.sense == "<=" else 1), c.limit) for c in program.subject_to
    ]
    weights = [(dict(total.parts), limit) for total, limit in sums]
    return {
        name: tuple((w[term], limit) if term in w else (0.0, 0.0) for w, limit in weights)
        for name, term in zip(program._term_names, program._terms, strict=True)
    }


def _direction(uses: list[Uses]) -> int:
    """The way that the objectives push a term, or else the constraints, if they all agree."""
    for where in (slice(1), slice(1, None)):
        signs = {1 if weight > 0 else -1 for used in uses for weight, _ in used[where] if weight}
        if signs:
            return sum(signs)
    return 0


def _governing(uses: list[tuple[Setting, Uses]]) -> tuple[str, ...]:
    """The settings that change how a term is used while the others stay as they are."""
    found = []
    for name in uses[0][0]:
        lines: dict[Any, set[Uses]] = {}
        for settings, used in uses:
            lines.setdefault(line_of(settings, name), set()).add(used)
        if any(len(seen) > 1 for seen in lines.values()):
            found.append(name)
    return tuple(found)
