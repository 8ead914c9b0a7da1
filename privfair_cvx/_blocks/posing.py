"""Terms in a user's own CVXPY problem, through the conic forms that the blocks are made of."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._model.divergences.fdivergence import FDivergence
from privfair_cvx._model.divergences.with_cvxpy import follows_dcp
from privfair_cvx._model.language.statement import on_source
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms import roles
from privfair_cvx._model.terms.algebra import (
    CAP,
    COST,
    Combines,
    Constraint,
    Sum,
    Term,
    label,
    measure_of,
)
from privfair_cvx._model.terms.worst_case import cases


def pose_sum(item: Combines, source: Source, channel: Any) -> tuple[Any, list[Any]]:
    """The sum as a convex expression, and the constraints on its extra variables."""
    rows = _possible_rows(item, source, channel)
    posed = [_pose(total, source, rows) for total in _cases(item._sum(), source)]
    levels, constraints = [level for level, _ in posed], [c for _, more in posed for c in more]
    # A level is often just a variable above the term. CVXPY refuses to raise a maximum of it.
    is_plain = len(levels) == 1 and not (constraints and levels[0].is_affine())
    return (levels[0] if is_plain else cp.max(cp.hstack(levels))), constraints


def pose_constraint(constraint: Constraint, source: Source, channel: Any) -> list[Any]:
    """CVXPY constraints that the channel can meet exactly where it meets this one."""
    rows = _possible_rows(constraint.term, source, channel)
    sign = 1 if constraint.sense == "<=" else -1
    totals = _cases(sign * constraint.term, source)
    posed = [_limit(total, sign * constraint.limit, source, rows) for total in totals]
    return [c for constraints in posed for c in constraints]


def _possible_rows(item: Combines, source: Source, channel: Any) -> Any:
    """Check the arguments. A term sees the rows of the symbols that have a positive probability."""
    if not isinstance(source, Source):
        raise InputError(f"to_cvxpy takes a Source and then the channel, not {source!r:.60}.")
    n_symbols = len(source.symbols)
    wanted = f"such as cp.Variable(({n_symbols}, n_codes)), with a row for each symbol"
    if not isinstance(channel, cp.Expression) or not channel.is_affine() or channel.is_complex():
        raise InputError(f"The channel must be a real, affine CVXPY expression, {wanted}.")
    if channel.ndim != 2 or channel.shape[0] != n_symbols:
        raise InputError(f"The channel has shape {channel.shape}. It must be a matrix, {wanted}.")
    for f in dict.fromkeys(_divergences(item)):
        if f._forms.perspective is None and not follows_dcp(f._forms.tree):
            note = (
                f"The divergence {f} breaks CVXPY's rules, so a close fit stands in for it. "
                "A Program's evaluate gives the exact value at your answer."
            )
            warnings.warn(note, PrivFairWarning, stacklevel=4)
    return channel if source.p_y.all() else channel[np.flatnonzero(source.p_y)]


def _divergences(item: object) -> Iterator[FDivergence]:
    """Each f in a sum, however deep in its terms' arguments."""
    if isinstance(item, FDivergence):
        yield item
    elif isinstance(item, tuple):
        for inner in item:
            yield from _divergences(inner)
    elif isinstance(item, Sum):
        yield from _divergences(item.parts)
    elif isinstance(item, Term):
        yield from _divergences(tuple(item._arguments().values()))


def _cases(total: Sum, source: Source) -> list[Sum]:
    """Sums with no entropies, maxima or zero weights, of which the greatest equals this one."""
    expanded = [on_source(case, source)._sum() for case in cases(total, -1)]
    return [Sum(tuple(part for part in case.parts if part[1]), case.constant) for case in expanded]


def _pose(total: Sum, source: Source, rows: Any) -> tuple[Any, list[Any]]:
    expression = cp.Constant(total.constant)
    constraints: list[Any] = []
    for term, weight in total.parts:
        measure: Any = measure_of(term, source, rows.shape[1])
        _require_convex(term, measure, weight)
        if isinstance(measure, roles.CodeEntropy):
            expression += weight * cp.sum(cp.entr(measure.outcomes.p @ rows))
        else:
            level, more = _level(measure, rows)
            expression, constraints = expression + weight * level, constraints + more
    return expression, constraints


def _level(measure: Any, rows: Any) -> tuple[Any, list[Any]]:
    conic = measure.conic(cp, rows)
    return (cp.sum if conic.level.size == 1 else cp.max)(conic.level), conic.constraints


def _require_convex(term: Term, measure: roles.Measure, weight: float) -> None:
    name = label(term)
    if CAP in term._roles:
        raise InputError(
            f"{name} can only stand alone under <=, as in ({name} <= 1).to_cvxpy(source, W). "
            "pf.Program can also minimise it."
        )
    if isinstance(measure, roles.CodeEntropy):
        is_convex = weight < 0
    elif isinstance(measure, roles.Linear):
        is_convex = weight > 0 or measure.forbidden is None
    else:
        is_convex = weight > 0 and COST in term._roles
    if not is_convex:
        raise InputError(
            f"A convex problem cannot {'minimise' if weight > 0 else 'maximise'} {name}, or limit "
            f"it from {'above' if weight > 0 else 'below'}. State such a problem as a pf.Program."
        )


def _limit(total: Sum, limit: float, source: Source, rows: Any) -> list[Any]:
    """`total <= limit`. If the limit is an inequality of its own, that comes last."""
    if len(total.parts) == 1 and total.parts[0][1] > 0:
        ((term, weight),) = total.parts
        measure: Any = measure_of(term, source, rows.shape[1])
        own = (limit - total.constant) / weight
        if CAP in term._roles and own < (least := measure.extremes()[0]):
            raise InputError(f"{label(term)} is never below {least:.6g}, and its limit is {own:g}.")
        if (cone := measure.cone(own)) is not None:
            return cone.conic(cp, rows).constraints
        if CAP in term._roles:
            cost: Any = measure.under(own) if isinstance(measure, roles.Cap) else measure
            level, constraints = _level(cost, rows)
            return [*constraints, level <= cost.level(own)[0]]
    expression, constraints = _pose(total, source, rows)
    return [*constraints, expression <= limit]
