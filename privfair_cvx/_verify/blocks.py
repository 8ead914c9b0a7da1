"""Block certificates: the primal value and the dual bound of each concave block as recorded.

A block is one convex step of a local method, and no part of the theorem.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from privfair_cvx._base.records import proofs
from privfair_cvx._base.records import results as saved
from privfair_cvx._base.records.old.results_1 import UTILITY
from privfair_cvx._verify.claims import require_feasible
from privfair_cvx._verify.elaborator.duals import elaborate
from privfair_cvx._verify.kernel.caps import LDP
from privfair_cvx._verify.kernel.catalog import divergence_of, total_variation
from privfair_cvx._verify.kernel.checks import STEPS_PER_CALL, Array, Rejected, require, shaped
from privfair_cvx._verify.kernel.intervals import Interval, exact, exp, sum_above
from privfair_cvx._verify.kernel.lagrangian import Lagrangian
from privfair_cvx._verify.kernel.program import Program, Total
from privfair_cvx._verify.kernel.terms import (
    Boxed,
    Decisions,
    Information,
    Linear,
    NormalForm,
    Term,
)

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
        for j, weight in program.aims[0].weights.items()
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
    room = 0.0
    for term, price in costs.values():
        largest = max(1 / least, float((1 / term.outcomes.share).high.max()))
        f = divergence_of(term.f.record, program.setting.own_f, largest)
        room += 4 * n_codes * price * f.allowance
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
    point = program.channel(block.point, len(program.p))
    n_codes = point.shape[1]
    if is_feasible:
        require_feasible(program, program.values(point))
    decoders = block.decoders if isinstance(block, proofs.Joint) else [(UTILITY, block.scores)]
    for j, decoder in decoders:
        program = _with_decoder(program, j, shaped(decoder, len(decoder), n_codes))
    primal = program.objective(program.values(point)) if is_feasible else -exact(np.inf)
    dual = elaborate(program, block)
    lagrangian = Lagrangian(program, dual)
    (constant,), scores = lagrangian.rows(n_codes)
    scores, table = scores[:, 0], shaped(dual.table, len(dual.table), n_codes)
    if isinstance(block, proofs.FirstJoint):
        more, charged = _caps_of_version_1(program, block)
        constant, scores = sum_above(constant, more.high), sum_above(scores, charged.high)
    batches = lagrangian.batches(n_codes)
    highest = np.max([lagrangian.less_costs(scores[:, b], table[:, b]).max() for b in batches])
    return primal, lagrangian.bound(float(sum_above(constant, highest)))


def _with_decoder(program: Program, j: int, decoder: Array) -> Program:
    """The program with a new linear term in place of term j, wherever that is rewarded."""

    def moved(total: Total) -> Total:
        last = len(program.terms)
        weights = {last if i == j and w > 0 else i: w for i, w in total.weights.items()}
        return replace(total, weights=weights)

    held = copy.copy(program)
    scores = _decoder_scores(program.terms[j], decoder)
    held.terms = [*program.terms, Linear(program.source.outcomes(None), scores)]
    held.aims = list(map(moved, program.aims))
    held.constraints = list(map(moved, program.constraints))
    return held


def _decoder_scores(term: Term, decoder: Array) -> Interval:
    """An accuracy's decoder weighs its actions, and any other reward's its outcomes."""
    if isinstance(term, Decisions):
        return term.outcomes.scores(exact(term.gains.T.reshape(len(term.outcomes), -1)) @ decoder)
    if not isinstance(term, Boxed):
        raise Rejected("a term has decoders, but is not a reward")
    return term.outcomes.scores(shaped(decoder, len(term.outcomes), decoder.shape[1]))


def _caps_of_version_1(program: Program, block: proofs.FirstJoint) -> tuple[Interval, Interval]:
    """A constant and scores for each cap, which no feasible channel makes negative."""
    limits = {type(program.terms[c.alone or 0]): exact(c.constant) for c in program.constraints}
    pushes = exact(shaped(block.ldp_duals, *block.point.shape))
    shrunk = exp(-limits[LDP]) * pushes if LDP in limits else 0.0 * pushes
    constant = -exact(np.minimum(pushes.low, shrunk.low)).sum().clip(-np.inf, 0).sum()
    scores = pushes / program.p[:, None]
    if block.gap_duals.any():
        groups = total_variation(program.setting, "Z")
        gaps = shaped(block.gap_duals, groups.width, block.point.shape[1])
        on_rates = groups.matrix.transposed_times(exact(gaps[None]))
        scores += groups.outcomes.scores(on_rates / groups.outcomes.prior)
        spreads = exact(gaps.max(axis=1)) - gaps.min(axis=1)
        constant += limits.get(NormalForm, 1.0) * spreads.sum()
    return constant, scores
