"""What the verifier has proved of one program."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.program import Program
from privfair_cvx._verify.slack import Witness


@dataclass(frozen=True)
class Conclusion:
    """Figures are recomputed and rounded outwards. They are of the objective made one to maximise.

    Attributes:
        record, fingerprint: The program as the file states it, and the SHA-256 of its source.
        bound: No feasible channel scores more. It is ∞ where the file holds no proof.
        reached: A channel within `misses` of feasible scores at least this much.
        misses: How far that channel may be past each constraint, and then below the floor.
        covers_slack: Whether `bound` also holds with each constraint loosened to admit it.
        gap: How far any feasible channel may score above the file's, or None without a proof.
        is_sound: Whether the file's channel is feasible within tolerance, and is under the bound.
        is_infeasible: Whether no channel is feasible.
    """

    record: saved.Program
    fingerprint: str
    bound: float = math.inf
    reached: float = -math.inf
    misses: tuple[float, ...] = ()
    covers_slack: bool = False
    gap: float | None = None
    is_sound: bool = False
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


@dataclass(frozen=True, kw_only=True)
class Finding(Conclusion):
    """A conclusion, with the program and the channel behind it, for any check that follows."""

    program: Program
    witness: Witness | None = None

    def conclusion(self) -> Conclusion:
        return Conclusion(**{field.name: getattr(self, field.name) for field in fields(Conclusion)})


@dataclass(frozen=True)
class Band:
    """At every limit on one constraint, from the first conclusion's to the last's, a channel within
    `slack` of feasible is within `gap` of the optimum."""

    constraint: int
    gap: float
    slack: float
