"""Which target to prove next, so that an allowance of work gives about the closest bound it can.

The first target closes the gap. If that is out of reach, the targets start coarse and get finer.
Work grows about as a power of the target, which the last two proofs measure. Each proof is planned
to cost a few times as much as the one before, so the last one takes most of the allowance.
"""

from __future__ import annotations

import math

from privfair_cvx._solve.column_generation.effort import WORK_PER_SECOND, Effort

_SHARE = 0.85  # One search may take this share of the work that is left.
_MOST_SHARE = 0.6  # None takes more of the whole allowance, since checking it takes longer still.
_FIRST_WORK, _LEAST_WORK = 1.5 * WORK_PER_SECOND, 0.1 * WORK_PER_SECOND
_GROWTH, _LEEWAY = 4, 3  # Each search is planned to take so much more, and may overrun so much.
_LAST_LEEWAY = 1.3  # The last may overrun by this factor, and is made only if it grows by as much.
_LONGEST_STEP, _SHORTEST_STEP = 100, 1.1  # What a target is divided by.
_STEEPEST, _FLATTEST = 2.0, 0.05  # The power before it is measured, and the least that is believed.
_ROUGHEST = 10  # Times the Lagrangian's scale, the target that stands for having no bound.


class Ladder:
    """The next `target`, and the `work` that its search may take."""

    def __init__(self, effort: Effort, finest: float, scale: float) -> None:
        self._effort, self.finest, self._roughest = effort, finest, _ROUGHEST * scale
        self.target, self._is_first = finest, True
        self.work = min(max(self._affordable, _LEAST_WORK), _FIRST_WORK)
        if effort.max_cells is not None:  # The caller's own limit is used up.
            self.work = math.inf
        self._last: tuple[float, float] | None = None  # The last target proved, and its work.

    @property
    def _affordable(self) -> float:
        return min(_SHARE * self._effort.left, _MOST_SHARE * self._effort.allowance)

    def step(self, proved: float, spent: float | None) -> bool:
        """Move on after a search, which `spent` so much if it finished. Say if there is a next.

        `proved` is the largest reduced cost that the best bound so far leaves possible.
        """
        proved, affordable = min(proved, self._roughest), self._affordable
        if affordable < _LEAST_WORK or self._effort.expired:
            return False
        if self._is_first:
            target, work = proved / 2, _FIRST_WORK
        elif not spent:
            target, work = math.sqrt(self.target * proved), _LEEWAY * self.work
        else:
            target, work = self._after_success(spent, affordable)
            target = min(target, proved / _SHORTEST_STEP**2) if work > spent else proved
        self.target, self.work = max(target, self.finest), min(work, affordable)
        self._is_first = False
        needed = 0.0 if self._last is None else _LAST_LEEWAY * self._last[1]
        return _SHORTEST_STEP * self.target < proved and affordable > needed

    def _after_success(self, spent: float, affordable: float) -> tuple[float, float]:
        power = _STEEPEST
        if self._last is not None:
            measured = math.log(spent / self._last[1]) / math.log(self._last[0] / self.target)
            power = max(measured, _FLATTEST)
        self._last, most = (self.target, spent), affordable / _LAST_LEEWAY
        planned = max(_GROWTH * spent, _LEAST_WORK)
        closing = spent * (self.target / self.finest) ** min(power, _STEEPEST)
        if closing <= min(_GROWTH * planned, most) and spent > _LEAST_WORK:
            return self.finest, _LEEWAY * closing
        planned = most if _GROWTH * planned > affordable else planned
        step = math.exp(min(math.log(planned / spent) / power, math.log(_LONGEST_STEP)))
        return self.target / step, _LEEWAY * planned
