"""Prove that a channel is feasible, or bound how far it is from that."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from privfair_cvx._verify.checks import Array, TooLarge
from privfair_cvx._verify.intervals import Interval, exact
from privfair_cvx._verify.program import Program, saved_channel, weighed

# The shares of the uniform constant channel that are tried in turn. The least is well above the
# width of an interval, and the greatest costs far less than the usual tolerance of 1e-6.
_SHARES = (1e-12, 1e-10, 1e-8)


@dataclass(frozen=True)
class Witness:
    """A channel, as the evidence that some objective can be reached.

    Attributes:
        channel: It has a row for each of the source's symbols.
        objective, values: Its objective, and the values of the program's terms.
        misses: For each constraint and then for the floor, a bound on how far the channel is past
            it. Zero is a proof that it is met.
    """

    channel: Interval
    objective: Interval
    values: list[Interval]
    misses: tuple[float, ...]

    @classmethod
    def of(cls, program: Program, rows: Array) -> Witness:
        channel = saved_channel(program, rows)
        values = program.values(channel)
        excess = [weighed(b.coefficients, values) - exact(b.limit) for b in program.budgets]
        excess.append(program.floor - exact(channel.low.min()))
        misses = np.nan_to_num([e.high for e in excess], nan=np.inf, posinf=np.inf).clip(0) + 0.0
        return cls(channel, program.objective(values), values, tuple(misses.tolist()))


def feasible_nearby(program: Program, rows: Array, witness: Witness) -> Witness:
    """The channel itself if it is proved feasible, or else one very near it that is, if any.

    A channel on the edge of a constraint cannot be proved to meet it in rounded arithmetic. A
    little of the constant channel moves it inside each limit on a cost, and above the floor.
    """
    with suppress(TooLarge):
        for share in _SHARES if any(witness.misses) else ():
            mixed = Witness.of(program, (1 - share) * rows + share / rows.shape[1])
            if not any(mixed.misses):
                return mixed
    return witness


def loosened(program: Program, witness: Witness) -> Program:
    """The program with each constraint moved just far enough to admit the channel."""
    looser, (*misses, under_floor) = copy.copy(program), witness.misses
    looser.floor = max(float((exact(program.floor) - under_floor).low), 0.0)
    looser.budgets = [
        replace(budget, limit=budget.limit + Fraction(miss))
        for budget, miss in zip(program.budgets, misses, strict=True)
    ]
    return looser
