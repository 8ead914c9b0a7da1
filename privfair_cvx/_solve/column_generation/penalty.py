"""Constraints that leave no room, such as I(S;U) ≥ I(S;Y) or I(X;Y|U) ≤ 0.

No channel meets such a constraint strictly, so its price may be infinite, and a master problem
that holds it has no multipliers. Instead we solve

    maximise  objective − price × excess

for a rising price. Each solve gives a valid bound, and a channel that misses by less. This is the
penalty method of Nocedal and Wright, Numerical Optimization, chapter 17.
"""

from __future__ import annotations

import math
from dataclasses import replace

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.feasible import meets_exactly, roundings
from privfair_cvx._model.language.instance import NEAR_MISS, Instance
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.method import solve_globally
from privfair_cvx._solve.column_generation.reductions import Relaxation
from privfair_cvx._solve.column_generation.starts import Starts
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Global

# In units of the objective's scale over the budget's. Each solve starts from the last one's
# channel, and at the highest price the allowance for rounding takes up the usual tolerance.
_PRICES = (3e1, 3e2, 3e3, 3e4, 3e5)
# Where the bound gains less than this share of the objective's scale, a higher price is not worth
# its cells. A channel that is exactly feasible is preferred if it scores within as much.
_WORTHWHILE = 1e-3
# While no feasible channel is within the first share of the bound, the gap will not close, so a
# proof need only be as fine as the second. That saves most of its cells.
_OUT_OF_REACH, _ROUGH = 1e-2, 2e-5
_WORK_SHARE = 0.4  # Of what is left of the allowance, for each price.


def solve_by_penalty(
    instance: Instance,
    tight: list[int],
    settings: Global,
    effort: Effort,
    feasible: Array,
    starts: Starts,
) -> tuple[Run, DualBound]:
    """Relax the `tight` budgets. `feasible` is phase I's channel."""
    best, run = DualBound.begin(replace(instance, floor=0.0), effort), Run(feasible)
    scale = max(instance.objective_sizes, default=1.0)
    channels = [feasible] if feasible.shape[1] <= instance.codes_allowed else []
    tolerance = effort.tolerance
    for price in _PRICES:
        relaxation = Relaxation(
            instance, {k: price * scale / instance.budgets[k].scale for k in tight}
        )
        relaxed, before = relaxation.apply(), best.proof.bound
        own = replace(effort, tolerance=tolerance)
        if effort.allowance < math.inf:
            own.allowance = effort.work + _WORK_SHARE * effort.left
        state = DualBound.begin(replace(relaxed, floor=0.0), own)
        try:
            run = solve_globally(relaxed, settings, state, run.channel, starts)
        except SolverError:
            if not channels:
                raise
            break
        relaxation.invert(run, state)
        best = min(best, state, key=lambda found: found.proof.bound)
        channels += [run.channel, *roundings(instance, run.channel)]
        exact = [instance.read(c).objective for c in channels if meets_exactly(instance, c)]
        is_near = instance.miss(instance.read(run.channel).values) < NEAR_MISS / 10
        gap = best.proof.bound - max(exact, default=-math.inf)
        is_closed = gap <= effort.tolerance
        is_hopeless = price > _PRICES[0] and gap > _OUT_OF_REACH * scale
        tolerance = max(effort.tolerance, _ROUGH * scale if is_hopeless else 0.0)
        if effort.left < _WORK_SHARE * effort.allowance < math.inf:  # Only the channel gains now.
            is_near = not instance.broken(instance.read(run.channel).values)
        has_settled = is_near and before - best.proof.bound < _WORTHWHILE * scale
        if is_closed or has_settled or run.status == "interrupted" or effort.expired:
            break
    # No feasible channel beats the last relaxation's optimum, whether or not that was proved.
    highest = min(best.proof.bound, instance.read(run.channel).objective)
    run.channel = _choose(instance, channels, highest - _WORTHWHILE * scale)
    run.history.append(instance.read(run.channel))
    if run.prices is not None:
        run.prices[tight] = math.inf
    best.effort = effort
    best.stalled = not best.is_closed(run.history[-1].objective, 1.0)
    return run, best


def _choose(instance: Instance, channels: list[Array], good: float) -> Array:
    """A channel whose objective is `good`, as nearly feasible as can be. Failing that, the best
    feasible one."""

    def merit(channel: Array) -> tuple[bool, bool, float]:
        objective, values = instance.read(channel)
        is_exact, miss = meets_exactly(instance, channel), instance.miss(values)
        is_good = objective >= good and instance.is_nearly_feasible(values)
        return is_good, is_exact, objective if is_exact else -miss

    return max(channels, key=merit)
