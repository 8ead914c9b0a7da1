"""Independence from a variable in exact arithmetic, since intervals cannot prove an equation."""

from __future__ import annotations

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np

from privfair_cvx._verify.kernel.checks import Array
from privfair_cvx._verify.kernel.intervals import Interval, rounded_up
from privfair_cvx._verify.kernel.source import Outcomes, Source

STEPS_PER_NUMBER = 1_000  # What one operation on an exact number costs.


def equations(source: Source, outcomes: Outcomes) -> Array:
    """Whole numbers E[row, y]. A column w is independent of the variable just where E w = 0.

    Each row is a multiple of p(y|k) − p(y|k′), for k′ the first outcome of k's context.
    """
    size = source.joint.size + len(outcomes) * len(source.p)
    source.work.plan("independence", steps=STEPS_PER_NUMBER * size, entries=10 * size)
    (axes, kept), shape = outcomes.variable, [len(source.values[axis]) for axis in source.sees]
    contexts: dict[tuple[int, ...], dict[tuple[int, ...], Array]] = defaultdict(dict)
    for index in np.argwhere(source.joint):
        at = dict(zip(source.axes, index, strict=True))
        if all(v is None or source.values[axis].index(v) == at[axis] for axis, v in kept.items()):
            context, k = contexts[tuple(at[a] for a in kept)], tuple(at[a] for a in axes)
            masses = context.setdefault(k, np.zeros(shape, object))
            masses[tuple(at[a] for a in source.sees)] += Fraction(float(source.joint[tuple(index)]))
    rows = []
    for context in contexts.values():
        first, *others = (masses.ravel()[source.possible] for masses in context.values())
        for other in others:
            row = other / other.sum() - first / first.sum()
            denominator = math.lcm(*(x.denominator for x in row))
            rows.append([int(x * denominator) for x in row])
    return np.array(rows, object).reshape(len(rows), len(source.p))


def independent_nearby(source: Source, variables: list[Outcomes], rows: Array) -> Interval | None:
    """A channel near these rows that is exactly independent of each variable, if one is found.

    Each column w is projected onto E w = 0 by steps that are multiples of w, and so keep its zeros.
    The largest column is what the others leave over, which meets the equations too, as E 1 = 0.
    """
    stacked = np.vstack([equations(source, outcomes) for outcomes in variables])
    source.work.plan("independence", steps=STEPS_PER_NUMBER * len(stacked) ** 2 * rows.size)
    channel = np.vectorize(Fraction, otypes=[object])(rows)
    for u, w in enumerate(channel[source.possible].T):
        column, left = w, list(stacked)
        while left:
            equation = left.pop()
            if length := equation @ (step := w * equation):
                column = column - step * (equation @ column) / length
                left = [other - equation * (other @ step) / length for other in left]
        channel[source.possible, u] = column
    channel[:, rows.sum(axis=0).argmax()] += 1 - channel.sum(axis=1)
    up = np.vectorize(rounded_up, otypes=[float])
    return Interval(0.0 - up(-channel), up(channel)) if (channel >= 0).all() else None
