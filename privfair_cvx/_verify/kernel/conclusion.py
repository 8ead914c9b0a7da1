"""What the kernel concludes about a program. The theorem is written from this record alone.

One side of the optimum comes from a proof, and the other from a channel.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from privfair_cvx._base.records import proofs
from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.kernel.checks import Array, Rejected, TooLarge, Unverifiable
from privfair_cvx._verify.kernel.independence import independent_nearby
from privfair_cvx._verify.kernel.intervals import LARGEST, Interval, exact
from privfair_cvx._verify.kernel.lagrangian import Dual, Elaborator
from privfair_cvx._verify.kernel.program import Program
from privfair_cvx._verify.kernel.rules.bound import proved_bound

# The shares of a constant channel that are tried in turn. The least is well above the width of an
# interval, and the greatest costs far less than the usual tolerance of 1e-6.
_SHARES = (1e-12, 1e-10, 1e-8)


@dataclass(frozen=True)
class Conclusion:
    """Figures are rounded outwards. They are of the objective made one to maximise.

    Attributes:
        record: The program that was checked.
        names_codes: Whether its channels have exactly `n_codes` codes, and not at most so many.
        bound: No feasible channel scores more. It is ∞ where the file holds no proof.
        reached: A channel within `misses` of feasible scores at least this much.
        misses: How far that channel may be past each constraint, and then below the floor.
        covers_slack: Whether `bound` also holds with each constraint loosened to admit it.
        is_infeasible: Whether no channel is feasible.
    """

    record: saved.Program
    names_codes: bool
    bound: float = math.inf
    reached: float = -math.inf
    misses: tuple[float, ...] = ()
    covers_slack: bool = False
    is_infeasible: bool = False

    @property
    def slack(self) -> float:
        return max(self.misses, default=0.0)

    @property
    def is_unbounded(self) -> bool:
        return self.reached == math.inf

    @property
    def bounds(self) -> tuple[float, float]:
        """The lower and the upper bound on the objective as the program states it."""
        if self.record.aim == "maximize":
            return self.reached, self.bound
        return 0.0 - self.bound, 0.0 - self.reached


class Witness:
    """A channel, as the evidence that some objective can be reached.

    Attributes:
        channel: The `rows`, one for each of the source's symbols, normalised exactly.
        objective, values: Its objective, and the values of the program's terms.
        is_infinite: Whether the objective is exactly infinite, and not merely past every double.
        misses: For each constraint and then for the floor, a bound on how far the channel is past
            it. Zero is a proof that it is met.
    """

    def __init__(self, program: Program, rows: Array) -> None:
        self.rows = rows
        self._take(program, program.channel(rows, len(program.source.possible)))
        if self.is_infinite:
            self._meet_limits_of_zero(program)
        excess = [-total.at(self.values) for total in program.constraints]
        excess.append(program.floor - exact(self.channel.low.min()))
        misses = np.nan_to_num([e.high for e in excess], nan=np.inf, posinf=np.inf).clip(0) + 0.0
        self.misses: tuple[float, ...] = tuple(misses.tolist())

    def _take(self, program: Program, channel: Interval) -> None:
        self.channel, self.values = channel, program.values(channel)
        self.objective = program.objective(self.values)
        self.is_infinite = self.objective.high == np.inf and self._is_infinite(program)

    def _is_infinite(self, program: Program) -> bool:
        """Each aim must reward an infinite term, and its costs must be finite."""
        channel = self.channel[program.source.possible]
        infinite = {j for j, term in enumerate(program.terms) if term.is_infinite(channel)}
        has_one = all(any(aim.weights.get(j, 0) > 0 for j in infinite) for aim in program.aims)
        return has_one and bool(self.objective.low > -np.inf)

    def _meet_limits_of_zero(self, program: Program) -> None:
        """A term that is zero only under independence is zero wherever that holds exactly."""
        at_zero = {c.alone for c in program.constraints if c.constant == 0}
        zeros = {
            j: term.outcomes
            for j, term in enumerate(program.terms)
            if j in at_zero and term.blur() is not None and not term.covers_every_symbol
        }
        near = independent_nearby(program.source, [*zeros.values()], self.rows) if zeros else None
        if near is not None:
            self._take(program, near)
            for j in zeros:
                self.values[j] = exact(0.0)


class Finding(NamedTuple):
    """A conclusion, with what lies behind it, for any check that follows.

    `bound` is what the proof gives on the program just as it is stated. For a proof that no channel
    is feasible, it is the bound with the objective left out. `prices` are the constraints' in each
    Lagrangian that gave it.
    """

    conclusion: Conclusion
    program: Program
    bound: float
    prices: list[Array]
    witness: Witness | None = None


def bound_and_prices(
    program: Program, proof: proofs.Evidence | None, elaborate: Elaborator
) -> tuple[float, list[Array]]:
    prices = []

    def noted(program: Program, proof: Any) -> Dual:
        dual = elaborate(program, proof)
        prices.append(dual.prices)
        return dual

    return np.inf if proof is None else proved_bound(program, proof, noted), prices


def refute(program: Program, proof: proofs.Evidence, elaborate: Elaborator) -> Finding:
    """Check a proof that no channel is feasible."""
    bound, prices = bound_and_prices(program.without_objective(), proof, elaborate)
    conclusion = Conclusion(program.record, program.names_codes)
    if bound < 0:
        conclusion = replace(conclusion, bound=-np.inf, is_infeasible=True)
    return Finding(conclusion, program, bound, prices)


def conclude(
    program: Program,
    witness: Witness,
    proof: proofs.Evidence | None,
    elaborate: Elaborator,
    *,
    uses_channel: bool,
) -> Finding:
    """Bound the optimum by the proof, if there is one, and by the channel, if it is offered."""
    bound, prices = bound_and_prices(program, proof, elaborate)
    found = Conclusion(program.record, program.names_codes, bound, misses=witness.misses)
    if not uses_channel:
        return Finding(found, program, bound, prices)
    witness = _feasible_nearby(program, witness)
    reached = float(witness.objective.low) if witness.objective.low > -LARGEST else -np.inf
    if witness.is_infinite and not any(witness.misses):
        reached = np.inf
    found = replace(found, reached=reached, misses=witness.misses)
    if proof is not None and 0 < found.slack < np.inf:
        # Check the bound again on the program that admits the channel, so that both sides speak of
        # one program. That fails where a limit of zero has no finite price.
        with suppress(Rejected, Unverifiable):
            looser = proved_bound(_loosened(program, witness), proof, elaborate)
            found = replace(found, bound=max(looser, bound), covers_slack=True)
    return Finding(found, program, bound, prices, witness)


def _feasible_nearby(program: Program, witness: Witness) -> Witness:
    """The channel itself if it is proved feasible, or else one very near it that is, if any.

    A channel on the edge of a constraint cannot be proved to meet it in rounded arithmetic. A
    little of a constant channel moves it inside each limit on a cost, and above the floor.
    """
    with suppress(TooLarge):
        for rows in _nearby(program, witness) if any(witness.misses) else ():
            near = Witness(program, rows)
            if not any(near.misses) and near.is_infinite == witness.is_infinite:
                return near
    return witness


def _nearby(program: Program, witness: Witness) -> Iterator[Array]:
    rows, allowed = witness.rows, np.ones(witness.rows.shape)
    allowed[program.source.possible] = ~program.forbidden()
    has_spare_code = rows.shape[1] < (program.n_codes or np.inf) and not program.floor
    for share in _SHARES:
        if witness.is_infinite and has_spare_code:  # This keeps the zeros that make it infinite.
            yield np.hstack([(1 - share) * rows, np.full((len(rows), 1), share)])
        else:
            yield (1 - share) * rows + share * allowed / allowed.sum(axis=1, keepdims=True)


def _loosened(program: Program, witness: Witness) -> Program:
    """The program with each constraint moved just far enough to admit the channel."""
    looser, (*misses, under_floor) = copy.copy(program), witness.misses
    looser.floor = max(float((exact(program.floor) - under_floor).low), 0.0)
    looser.constraints = [
        replace(total, constant=total.constant + Fraction(miss))
        for total, miss in zip(program.constraints, misses, strict=True)
    ]
    return looser
