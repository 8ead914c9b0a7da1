"""Check a sum that was written with entropies against the informations that stand for it.

Every entropy, mutual information and KL information is a signed sum of joint entropies. So the
written sum less its expansion is one too, with exact weights. Joint entropies of the source alone
make its constant. Those that include the code should cancel, and whatever rounding has left of them
is bounded by H(U) ≤ H(K,U) ≤ H(U) + H(K).
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any

from msgspec import structs

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.checks import require
from privfair_cvx._verify.intervals import Interval, exact
from privfair_cvx._verify.program import Program
from privfair_cvx._verify.source import Source, names_in

# The weight of each joint entropy by its variables, and of each other term by its position.
Vector = dict[frozenset[str] | int, Fraction]

_MOST_LEFT_OVER = 1e-12  # Of the largest weight. More than this is not rounding.


def with_proved_constants(record: saved.Program, source: Source) -> tuple[Any, list[Fraction]]:
    """The program with each constant at the end of its interval that favours a high score, so that
    a bound on it holds for the program as written. Also the width of each interval."""
    sums = [record.objective, *(constraint.sum for constraint in record.subject_to)]
    higher = [record.aim == "maximize", *(c.sense == ">=" for c in record.subject_to)]
    ends = [_constant(total, record.terms, source) for total in sums]
    objective, *sums = (
        structs.replace(total, constant=max(pair) if is_better else min(pair))
        for total, pair, is_better in zip(sums, ends, higher, strict=True)
    )
    limited = [structs.replace(c, sum=s) for c, s in zip(record.subject_to, sums, strict=True)]
    favoured = structs.replace(record, objective=objective, subject_to=limited)
    return favoured, [high - low for low, high in ends]


def least_favoured(program: Program, widths: list[Fraction]) -> Program:
    """With each constant at its other end. What a channel reaches here, it reaches as written."""
    strict = copy.copy(program)
    strict.constant = program.constant - widths[0]
    strict.budgets = [
        replace(budget, limit=budget.limit - width)
        for budget, width in zip(program.budgets, widths[1:], strict=True)
    ]
    return strict


def _constant(total: saved.Sum, terms: list[saved.Term], source: Source) -> tuple[Fraction, ...]:
    if total.written is None:
        return (Fraction(total.constant),) * 2
    require(saved.CODE not in source.axes, "an axis has the name of the code")
    left: Vector = defaultdict(Fraction)
    for parts, side in ((total.written.parts, 1), (total.parts, -1)):
        for part, stated in parts:
            for key, sign in _as_entropies(part, terms, source):
                left[key] += side * sign * Fraction(stated)
    largest = max((abs(weight) for _, weight in total.written.parts), default=0.0)
    offset, code_weight = exact(0.0), Fraction(0)
    for key, weight in left.items():
        if not weight:
            continue
        require(isinstance(key, frozenset), f"term {key} has another weight than was written")
        assert isinstance(key, frozenset)
        entropy = source.entropy(key - {saved.CODE})
        if saved.CODE in key:
            require(abs(weight) <= _MOST_LEFT_OVER * largest, "a sum is not the one written")
            entropy, code_weight = Interval(0.0, entropy.high), code_weight + weight
        offset += exact(weight) * entropy
    require(code_weight == 0, "H(U) does not cancel in a sum")
    return tuple(
        Fraction(total.written.constant) + Fraction(float(end)) for end in (offset.low, offset.high)
    )


def _as_entropies(
    part: int | saved.Shannon, terms: list[saved.Term], source: Source
) -> Iterable[tuple[frozenset[str] | int, int]]:
    if isinstance(part, int):
        shannon = as_shannon(terms[part], source.sees)
        if shannon is None:
            return [(part, 1)]
        part = shannon
    a, b, c = map(frozenset, (part.sides[0], part.sides[-1], part.given))  # H(A|C) is I(A;A|C).
    require(a | b | c <= {*source.axes, saved.CODE}, "an entropy is of an unknown variable")
    return [(a | c, 1), (b | c, 1), (a | b | c, -1), (c, -1)]


def as_shannon(term: saved.Term | saved.Inner, data: list[str]) -> saved.Shannon | None:
    """The term as a mutual information with the code, if it is one."""
    given, f = term.arguments.get("given"), term.arguments.get("divergence", "kl")
    is_kl = f in ("kl", saved.Divergence("kl"))
    if term.kind != "information" or not is_kl or isinstance(given, saved.Kept):
        return None
    return saved.Shannon([names_in(term.arguments["of"]) or data, [saved.CODE]], names_in(given))
