"""Trace a curve: solve next where its bounds are farthest apart."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from typing import Any

from privfair_cvx._base.checks import Array, as_count, as_number
from privfair_cvx._base.errors import InputError, PrivFairWarning, SolverError, unknown
from privfair_cvx._base.progress import progress_bar
from privfair_cvx._base.records.curve import MAX_POINTS
from privfair_cvx._base.rounding import outwards
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.statement import Statement, as_constraints, on_source
from privfair_cvx._model.terms.algebra import Constraint, Sum, as_real, label
from privfair_cvx._solve.frontier.band import Knot, Span, Swept, mixing_of
from privfair_cvx._solve.frontier.curve import Curve
from privfair_cvx._solve.frontier.grid import values_of
from privfair_cvx._solve.frontier.points import Point
from privfair_cvx._solve.local.settings import Global
from privfair_cvx._solve.route import choose_method

_OWN_SHARE = 0.25  # Each point's own gap may take this share of the curve's tolerance.
_AIM = 0.99  # The verifier's own lower bounds may be a little under ours.
_FINEST = 1e-8  # A quarter of this is near the finest tolerance that a proof allows.
# A new limit stays this share of its span away from each end, so that a span always shrinks.
_MARGIN = 0.1
# With no line at the tighter end the gap is widest there, and a new limit goes this far along.
_NEAR_THE_END = 0.25
_PLANNED = 0.9  # Spans are cut for this share of the tolerance, since their parts are not alike.
_ROOM = 1e-3  # A start is this share of its span inside the limit, and so needs no phase I.
_FINEST_STEP = 0.01  # Under H(U), a step is placed to within this share of the range.
_SHORTEST = 1e-12  # A span under this share of its limits, or of the range, is rounding.


def trace(
    program: Statement,
    constraint: Any,
    between: Any,
    tolerance: float,
    max_points: int,
    progress: bool | None,
) -> Curve:
    """The arguments are those of `Program.frontier`."""
    ends = as_range(between)
    swept = _swept(program, constraint, ends)
    tolerance = as_number("tolerance", tolerance, positive=True)
    if tolerance < _FINEST:
        raise InputError(f"tolerance = {tolerance:g} is lost in rounding. Use {_FINEST:g} or more.")
    max_points = as_count("max_points", max_points, least=2, most=MAX_POINTS)
    settings = Global(tolerance=min(Global.tolerance, _OWN_SHARE * tolerance))
    programs = [_program_at(swept, limit) for limit in ends]
    if len({own.subject_to[swept.position].limit for own in programs}) == 1:
        raise InputError(f"The two limits in between={between!r} differ only by rounding.")

    stuck: set[Span] = set()
    interrupted = False
    with progress_bar(progress, "curve") as bar:
        spans = [_span(*(_end(swept, own, settings) for own in programs))]
        try:
            while len(spans) + 1 < max_points:
                unfinished = [s for s in spans if s.gap > _AIM * tolerance and s not in stuck]
                if not unfinished:
                    break
                widest = max(unfinished, key=lambda span: span.gap)
                if halves := _split(widest, settings, tolerance, ends[1] - ends[0]):
                    k = spans.index(widest)
                    spans[k : k + 1] = halves[:: swept.sense]
                else:
                    stuck.add(widest)
                bar.update()
        except KeyboardInterrupt:
            interrupted = True

    curve = _curve_of(swept, spans, interrupted)
    if curve.gap > tolerance and not interrupted:
        words = _why_open(max(spans, key=lambda span: span.gap), tolerance, stuck, max_points)
        warnings.warn(words, PrivFairWarning, stacklevel=3)
    return curve


def _swept(program: Statement, given: Any, ends: list[float]) -> Swept:
    """A constraint is known by its name, or by its terms and sense. Its own limit plays no part."""
    names = program._constraint_names
    if isinstance(given, str) and given in names:
        position = names.index(given)
        wanted = program.subject_to[position]
    elif isinstance(given, str) and not any(sign in given for sign in "<>="):
        raise unknown("constraint", given, names)
    elif len(listed := as_constraints(given)) != 1:
        raise InputError(f"A curve follows the limit of one constraint, not {len(listed)}.")
    else:
        position, wanted = _position_of(program, listed[0]), listed[0]
    if wanted._written is not None or program.subject_to[position]._written is not None:
        raise InputError(
            f"{names[position]} has no one limit to vary. A curve needs convex(...) <= a number, "
            "so write it in that form, or sweep a function of the limit with pf.frontier."
        )
    # A program writes a constraint anew where its limit is an entropy of the source, as in
    # H(S|U) >= H(S). Every point must hold the same sum, so the entropy then becomes a number.
    term = on_source(wanted.term, program.source)
    stated = replace(wanted, term=term, _name=program.subject_to[position]._name)
    if any(program._settled(replace(stated, limit=x)).term != term for x in (*ends, wanted.limit)):
        stated = replace(stated, term=Sum(term._sum().parts, term._sum().constant))
    is_same = stated.term is program.subject_to[position].term
    return Swept(program if is_same else _with(program, position, stated), position)


def _position_of(program: Statement, given: Constraint) -> int:
    one, stated = program._settled(given), list(enumerate(program.subject_to))
    alike = [k for k, c in stated if (c.term._sum(), c.sense) == (one.term._sum(), one.sense)]
    found = alike if len(alike) == 1 else [k for k, c in stated if c == one]
    if not found:
        raise InputError(
            f"{label(given)} is not one of the program's constraints, which are: "
            f"{'; '.join(program._constraint_names) or 'none'}. Put it in subject_to."
        )
    return found[0]


def as_range(between: Any) -> list[float]:
    ends = [as_real("Each end of between", end) for end in values_of(between)]
    if len(ends) != 2 or ends[0] == ends[1]:
        raise InputError(f"between takes two different limits, such as (0, 0.5), not {between!r}.")
    return sorted(ends)


def _with(program: Statement, position: int, constraint: Constraint) -> Statement:
    constraints = list(program.subject_to)
    constraints[position] = constraint
    changed = replace(program, subject_to=constraints)
    object.__setattr__(changed, "_names", program._names)
    return changed


def _program_at(swept: Swept, limit: float) -> Statement:
    constraint = replace(swept.program.subject_to[swept.position], limit=limit)
    return _with(swept.program, swept.position, constraint)


def _solve(program: Any, settings: Global, start: Array | None = None) -> Any:
    # Under "auto", a proof on a fixed number of codes gets a shorter allowance.
    is_automatic = choose_method("auto", Instance.of(program)) == settings
    method = "auto" if is_automatic else settings
    result = program.solve(method, start=start, n_jobs=1, progress=False)
    if result.status == "interrupted":
        raise KeyboardInterrupt
    return result


def _end(swept: Swept, program: Any, settings: Global) -> Knot:
    result = _solve(program, settings)
    if result.status in ("infeasible", "unbounded"):
        constraint = program.subject_to[swept.position]
        raise InputError(
            f"The program is {result.status} at {constraint}, so a curve cannot reach that limit. "
            f"Narrow between=. {result.message}"
        )
    return Knot.of(swept, result)


def _span(one: Knot, other: Knot) -> Span:
    return Span.of(one, other, mixing_of(one, other))


def _share(span: Span, tolerance: float) -> float:
    """How far from the tighter end the next limit goes.

    Cutting a span into n equal parts divides a step's gap by n, and that of lines and a chord by
    n². Where n is odd, halving would end in more parts than are needed.
    """
    is_step = span.mixing is None or span.loose.slope is None
    if not is_step and span.tight.slope is None:
        return _NEAR_THE_END
    excess = min(span.gap / (_PLANNED * tolerance), MAX_POINTS)
    n_parts = math.ceil(excess if is_step else math.sqrt(excess))
    middle = 0.5 if is_step else span.widest
    return min(max(middle * 2 * (n_parts // 2) / n_parts, _MARGIN), 1 - _MARGIN)


def _split(span: Span, settings: Global, tolerance: float, whole: float) -> list[Span] | None:
    """Its tighter and its looser part, or None if no new point narrows the band there."""
    tight, loose, swept = span.tight, span.loose, span.tight.swept
    length, own_gap = loose.limit - tight.limit, max(k.bound - k.reached for k in (tight, loose))
    # Under H(U) a point's own gap may have to stay open, and more points still raise the steps.
    is_counted = Instance.of(swept.program).entropy is not None
    gains = span.gap > 2 * own_gap
    if is_counted:
        gains = loose.reached - tight.reached > tolerance and abs(length) > _FINEST_STEP * whole
    if abs(length) <= _SHORTEST * max(abs(tight.limit), whole) or not gains:
        return None
    # The curve's own channel there is nearly optimal. If that start fails, a fresh one gets a try.
    can_start = span.mixing is not None or not tight.result.collapsed
    for part, is_warm in ((_share(span, tolerance), can_start), (0.5, False)):
        limit = tight.limit + part * length
        try:
            start = span.channel(limit - _ROOM * length) if is_warm else None
            result = _solve(_program_at(swept, limit), settings, start)
        except SolverError:
            continue
        if result.channel is None or result.status == "unbounded":
            continue
        knot = Knot.of(swept, result)
        halves = [_span(tight, knot), _span(knot, loose)]
        is_new = knot.limit not in (tight.limit, loose.limit)
        is_narrower = max(half.gap for half in halves) <= span.gap + settings.tolerance
        if is_new and (is_narrower or is_counted):
            return halves
    return None


def _curve_of(swept: Swept, spans: list[Span], interrupted: bool) -> Curve:
    """The spans come in the order of their limits."""
    knots = sorted({k for s in spans for k in (s.tight, s.loose)}, key=lambda knot: knot.limit)
    return Curve(
        swept.program,
        tuple(Point({"limit": knot.limit}, knot.result) for knot in knots),
        interrupted,
        _position=swept.position,
        _slopes=tuple(knot.slope for knot in knots),
        _mixings=tuple(span.mixing for span in spans),
    )


def _why_open(widest: Span, tolerance: float, stuck: set[Span], max_points: int) -> str:
    words = (
        f"The curve's bounds hold, but are up to {outwards(widest.gap, 'upper', '.2g')} apart near "
        f"the limit {widest.tight.limit:.6g}, and not within the tolerance of {tolerance:g}."
    )
    if widest in stuck:
        return f"{words} More points there did not narrow them: see those points' messages."
    if widest.mixing is None:
        swept = widest.tight.swept
        cause = (
            "a floor, n_codes, H(U) or named codes keep its channels from being mixed"
            if swept.has_level
            else "it is only known to be monotone in this limit"
        )
        words += f" The bounds are steps, as {cause}, so halving the gap doubles the points."
    return f"{words} Raise max_points from {max_points:,}, or the tolerance."
