"""How far a solve may go: its tolerance, its deadline and its one allowance of work."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from typing import Any

from privfair_cvx._solve.local.settings import Global

# Work is counted, and not timed, so that a result does not depend on the machine. A unit is about
# what one symbol costs in one cell of the batched solver.
WORK_PER_SECOND = 5e6  # On one core of the benchmarks' machine.
USUAL_WORK = 15 * WORK_PER_SECOND
BRIEF_WORK = 3 * WORK_PER_SECOND  # For a solve that is one of many, as in an encoder's fit.


@dataclass
class _Meter:
    began: float = field(default_factory=time.monotonic)
    work: float = 0.0


@dataclass
class Effort:
    """The limits on one solve. A copy with another tolerance draws on the same allowance.

    Attributes:
        max_cells: The caller's own limit on the cells of a proof.
        deadline: On the clock of `time.monotonic`.
        bar: A progress bar.
    """

    tolerance: float
    max_cells: int | None
    deadline: float
    allowance: float = USUAL_WORK
    bar: Any = None
    meter: _Meter = field(default_factory=_Meter)

    @classmethod
    def of(cls, settings: Global, allowance: float = USUAL_WORK) -> Effort:
        """A caller's own limit on time or on cells takes the place of the allowance."""
        deadline = time.monotonic() + (settings.time_limit or math.inf)
        has_own_limit = settings.time_limit is not None or settings.max_cells is not None
        allowance = math.inf if has_own_limit else allowance
        return cls(settings.tolerance, settings.max_cells, deadline, allowance)

    @property
    def work(self) -> float:
        return self.meter.work

    @property
    def left(self) -> float:
        """The work that the allowance still holds, or that fits before the deadline."""
        if self.deadline == math.inf:
            return self.allowance - self.work
        now = time.monotonic()
        # The usual speed counts as one second's evidence beside this solve's own.
        speed = (self.work + WORK_PER_SECOND) / (now - self.meter.began + 1)
        return min(self.allowance - self.work, speed * (self.deadline - now))

    @property
    def expired(self) -> bool:
        return time.monotonic() > self.deadline

    @property
    def is_spent(self) -> bool:
        return self.expired or self.work > self.allowance

    def spend(self, work: float, n_steps: int) -> None:
        self.meter.work += work
        if self.bar is not None:
            self.bar.update(n_steps)

    def show(self, objective: float, gap: float) -> None:
        """Put the best objective and the gap so far on the progress bar."""
        if self.bar is not None:
            self.bar.set_postfix_str(f"objective {objective:.7f}, gap {gap:.1e}", refresh=False)
