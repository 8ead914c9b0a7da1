"""Block certificates: the primal value and the dual bound of each concave block as recorded."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from privfair_cvx._base.records import proofs
from privfair_cvx._base.records import version_2 as saved
from privfair_cvx._base.records.version_1 import UTILITY
from privfair_cvx._verify import version_1
from privfair_cvx._verify.checks import STEPS_PER_CALL, Array, Rejected, require, shaped
from privfair_cvx._verify.intervals import Interval, exact
from privfair_cvx._verify.lagrangian import Lagrangian
from privfair_cvx._verify.program import Program
from privfair_cvx._verify.terms.information import Information
from privfair_cvx._verify.terms.roles import Reward

_SLACK = 2e-9  # A block's figures come from a search of their own, which ends at 1e-9.
_GRID = np.linspace(0, 1, 33)[:, None]
_ZOOMS = 10


def check_block(program: Program, block: saved.Block) -> None:
    evidence, name = block.evidence, block.name
    if isinstance(evidence, proofs.Row | proofs.Marginal):
        primal, dual = _separable(program, evidence)
    else:
        primal, dual = _joint(program, evidence, is_feasible=block.primal_value > -np.inf)
    slack = _SLACK * (1 + min(abs(block.primal_value), abs(block.dual_bound)))
    agrees = primal.low - slack <= block.primal_value <= primal.high + slack
    require(agrees, f"{name} has the value {float(primal.middle)}")
    require(dual <= block.dual_bound + slack, f"{name} is bounded only by {dual}")


def _separable(program: Program, block: proofs.Row | proofs.Marginal) -> tuple[Interval, float]:
    """A row or P_U: one concave function for each code, tied together by Σ x = 1 alone."""
    n_codes, p = block.point.size, program.p
    point, linear = shaped(block.point, n_codes), shaped(block.linear, n_codes)
    require(block.curvature >= 0 and block.floor > 0, "a block is not concave")
    is_feasible = abs(point.sum() - 1) <= 1e-9 and point.min() >= block.floor
    require(is_feasible, "a block's point is infeasible")
    costs = {
        j: (term, float(-weight))
        for j, weight in program.weights.items()
        if weight < 0 and isinstance(term := program.terms[j], Information)
    }
    leakages = [cost for cost in costs.values() if cost[0].outcomes.is_data]
    rests = [(*costs[j], rest) for j, rest in getattr(block, "rests", ())]
    heights = [len(p) if isinstance(block, proofs.Marginal) else 1] * len(leakages)
    size = _GRID.size * n_codes * (1 + sum(heights) + sum(term.width for term, *_ in rests))
    steps = _ZOOMS * (size + STEPS_PER_CALL) * sum(4 * term.steps for term, _ in costs.values())
    program.work.plan("a block", steps=steps, entries=size)

    def gain(x: Array) -> Interval:
        """For each row of values for the codes."""
        total = (linear - block.curvature / 2 * exact(x)) * x
        if isinstance(block, proofs.Marginal):
            ratios = shaped(block.channel, len(p), n_codes)[:, None] / exact(x)
            for term, price in leakages:
                total -= price * exact(x) * (p[:, None, None] * term.f.value(ratios)).sum()
            return total
        p_u = exact(shaped(block.p_u, n_codes))
        for term, price in leakages:
            total -= price * p[block.y] * p_u * term.f.value(x / p_u)
        for term, price, rest in rests:
            outcomes, others = term.outcomes, np.tile(shaped(rest, term.width, n_codes), len(x))
            require(outcomes.table is not None, "a block holds the rest of a cost on the data")
            assert outcomes.table is not None
            rates = (others + outcomes.table[:, [block.y]] * x.ravel()) / outcomes.prior
            total -= price * term.by_code(rates).map(lambda end: end.reshape(x.shape))
        return total

    maxima = _maxima(lambda x: gain(x) - block.nu * exact(x), block.floor, n_codes)
    # The search took each function to be concave, and compares three of its values at a time.
    least = min(block.floor, np.min(getattr(block, "p_u", 1.0)))
    require(least > 0, "a block's p(u) is not positive")
    room = sum(
        4 * n_codes * price * term.allowance_up_to(1 / least) for term, price in costs.values()
    )
    return gain(point[None]).sum(None), float((block.nu + exact(maxima).sum() + room).high)


def _maxima(h: Callable[[Array], Interval], floor: float, size: int) -> Array:
    """Zoom in on a grid over [floor, 1]. Beside a point, a concave function is under the extension
    of the chord on its other side."""
    left, right, codes = np.full(size, floor), np.ones(size), np.arange(size)
    for _ in range(_ZOOMS):
        x = left + (right - left) * _GRID
        values = h(x).high
        best, top = values.argmax(axis=0).clip(1, len(x) - 2), values.max(axis=0)
        left, right = x[best - 1, codes], x[best + 1, codes]
        beside = np.minimum(values[best - 1, codes], values[best + 1, codes])
        bound = np.maximum(top, 2 * values[best, codes] - beside)
        if (bound - top).sum() < _SLACK / 2:
            break
    return bound


def _joint(
    program: Program, block: proofs.Joint | proofs.FirstJoint, *, is_feasible: bool
) -> tuple[Interval, float]:
    """The whole subproblem, in which each reward is replaced by its decoders."""
    require(block.point.ndim == 2, "a block's point is not a channel")
    n_codes = block.point.shape[1]
    point = program.channel(shaped(block.point, len(program.p), n_codes))
    values = program.values(point)
    if is_feasible:
        program.require_feasible(values)
    decoders = block.decoders if isinstance(block, proofs.Joint) else [(UTILITY, block.scores)]
    held = {}
    for j, decoder in dict(decoders).items():
        term = program.terms[j]
        if not isinstance(term, Reward):
            raise Rejected(f"term {j} has decoders, but is not a reward")
        held[j] = term.decoder_scores(shaped(decoder, len(decoder), n_codes))
        if program.weights.get(j, 0) > 0:
            values[j] = (program.p[:, None] * held[j] * point).sum(None)
    primal = program.objective(values) if is_feasible else Interval(-np.inf, -np.inf)
    if isinstance(block, proofs.FirstJoint):
        return primal, version_1.joint_dual(program, block, n_codes)

    lagrangian = Lagrangian(program, block.duals)
    scores = lagrangian.scores + np.zeros(n_codes)
    for j, tangents in held.items():  # Here a term's gains are not netted against its charges.
        lagrangian.weights[j] -= lagrangian.rewarded[j]
        scores += exact(lagrangian.rewarded[j]) * tangents
    for charge in block.charges:
        lagrangian.take_cost(charge)
    table = shaped(block.table, lagrangian.width, n_codes)
    reduced_costs = [
        lagrangian.reduced_costs(scores[:, batch], table[:, batch]).max()
        for batch in lagrangian.batches(n_codes)
    ]
    return primal, lagrangian.bound(np.max(reduced_costs))
