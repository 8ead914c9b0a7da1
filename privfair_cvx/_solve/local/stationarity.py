"""The stationarity gap: a bound on the gain left among the codes in use, with decoders held.

With g the objective's gradient over p(y), it is Σ p(y) (max_v g[y, v] − g[y, u]) (W[y, u] − floor),
which is the Frank-Wolfe gap. Under constraints or at a kink, it is the dual bound of the convex
subproblem less the channel's objective.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._model.language.costs import fixed_part
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.interior_point import InteriorPoint
from privfair_cvx._solve.local.run import Run

_EMPTY = 1e-8  # A code less likely than this has no posterior worth the name.
_MOST_CODES = 100  # Past this, the subproblem costs more than the gap is worth.
# The interior-point method starts at this gap on the central path, and ends as `Newton` does.
_FIRST_GAP, _LAST_GAP, _MOST_STEPS = 1e-4, 1e-9, 200
_MOST_FLOORED = 0.999  # The share of a row that the floor may take, so that there is an interior.


@dataclass(frozen=True, eq=False)
class Stationarity:
    """The gap, and the multipliers that show it, if any were found."""

    gap: float
    duals: Duals | None


def by_gradient(instance: Instance, channel: Array) -> Stationarity | None:
    """Where the objective has a gradient and there is no budget, no solver is needed."""
    used = channel[:, instance.p @ channel > _EMPTY]
    if instance.budgets or methods.fastest(instance) != "newton" or not (used > 0).all():
        return None
    with np.errstate(all="ignore"):
        gradient = instance.gradient(used)
    if not np.isfinite(gradient).all():
        return None
    gap = max(instance.linear_gap(used, gradient), 0.0)
    return Stationarity(gap, Duals(gradient.max(axis=1), np.empty(0)))


def stationarity(instance: Instance, channel: Array) -> Stationarity:
    """By the gradient where there is one, and else by the dual of the subproblem."""
    if found := by_gradient(instance, channel):
        return found
    objective = instance.read(channel).objective
    if np.isinf(objective):
        return Stationarity(np.inf, None)
    if not instance.n_named_codes:
        channel = channel[:, instance.p @ channel > 0]
    decoders, method = instance.decoders(channel), methods.fastest(instance)
    if channel.shape[1] > _MOST_CODES or methods.refusal(method, instance, channel.shape[1]):
        return Stationarity(np.inf, None)
    if method == "newton":
        best, duals = _by_newton(instance, channel, decoders)
    else:
        from privfair_cvx._blocks.joint import JointBlock

        try:
            answer, block = JointBlock(instance, channel.shape[1], decoders).solve("CLARABEL", {})
        except SolverError:  # These decoders cannot meet a floor on a reward.
            return Stationarity(np.inf, None)
        best, duals = block.dual_bound, answer.duals
    return Stationarity(max(best - objective, 0.0), duals)


def _by_newton(instance: Instance, channel: Array, decoders: list[Array]) -> tuple[float, Duals]:
    if instance.forces_constant:
        nothing = Duals(np.zeros(len(channel)), np.zeros(len(instance.budgets)))
        return instance.constant, nothing
    run = Run(channel)
    instance = replace(instance, floor=min(instance.floor, _MOST_FLOORED / channel.shape[1]))
    solver = InteriorPoint(instance, channel, gap=_FIRST_GAP)
    solver.run(run, tolerance=_LAST_GAP, max_iterations=_MOST_STEPS, decoders=decoders)
    assert run.duals is not None
    # The Lagrangian is homogeneous in each code, so its dual value needs only λ and the prices.
    return fixed_part(instance, run.duals)[1] - solver.floor_value, run.duals
