"""How far a proof may go."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import Any

from privfair_cvx._solve.local.settings import Global

MOST_CELLS = 4_000_000  # Their multipliers stay under 2 GB.
USUAL_CELLS = 1_000_000  # Their proof is a file of under 100 MB.
_FEWEST_CELLS = 100  # Even with no allowance left, these tighten a bound at little cost.
# Work is counted, and not timed, so that a result does not depend on the machine. A unit is about
# what one symbol costs in one cell of the batched solver.
_USUAL_WORK = 3e7
# Each coordinate past the first few adds that much again, up to the most multiples.
_FEW_COORDINATES, _MOST_MULTIPLES = 6, 5


@dataclass
class Effort:
    """The tolerance, the limits on the work, and the work so far.

    Attributes:
        max_cells: The caller's own limit on cells, which is then used up before giving up.
        deadline: On the clock of `time.monotonic`.
        bar: A progress bar.
    """

    tolerance: float
    max_cells: int | None
    deadline: float
    bar: Any = None
    work: float = 0.0

    @classmethod
    def of(cls, settings: Global) -> Effort:
        deadline = time.monotonic() + (settings.time_limit or math.inf)
        return cls(settings.tolerance, settings.max_cells, deadline)

    @property
    def expired(self) -> bool:
        return time.monotonic() > self.deadline

    def spend(self, work: float, n_cells: int) -> None:
        self.work += work
        if self.bar is not None:
            self.bar.update(n_cells)

    def cells_allowed(self, work_per_cell: float, n_boxed: int) -> int:
        """How many cells the next tree may have. Each costs two solves, with its parent's."""
        if self.max_cells is not None:
            return min(self.max_cells, MOST_CELLS)
        left = _allowance(n_boxed) - self.work
        return int(min(max(left / work_per_cell / 2, _FEWEST_CELLS), USUAL_CELLS))

    def is_spent(self, n_boxed: int) -> bool:
        return self.expired or (self.max_cells is None and self.work > _allowance(n_boxed))


def _allowance(n_boxed: int) -> float:
    return _USUAL_WORK * min(max(n_boxed - _FEW_COORDINATES, 1), _MOST_MULTIPLES)
