"""Minimise a cap, such as `ldp` or `maximal_leakage`, by a search on its limit.

A cap is quasiconvex, so `cap ≤ ε` is a constraint that phase I can take. Phase I's optimum s(ε)
rises with ε, and the least ε is its root. A feasible channel gives the upper end of a bracket, and
a proof of infeasibility the lower end. See Boyd and Vandenberghe, Convex Optimization, 4.2.5.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.records.proofs import Bisection, Boxes, FixedCodes, Rays
from privfair_cvx._model.language.feasible import meets_exactly
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.phase_one import needs_phase_one
from privfair_cvx._solve.column_generation.strict import move_inside
from privfair_cvx._solve.incumbent import within_limits
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.codes import merge_codes
from privfair_cvx._solve.local.run import Run

# Takes a program, the limits on the work and a start, as `phase_one.find_feasible` does.
PhaseOne = Callable[[Instance, Effort, Array | None], tuple[Array | None, DualBound]]

_MOST_PROBES = 60  # Halving alone closes a bracket of 1e6 within as many.
# Past this limit exp(−ε) is under a solver's accuracy, so a search with no upper end stops.
_HIGHEST = 32.0
# A probe keeps this share of the tolerance from the root, where phase I could not tell its sign.
_CLEARANCE = 0.3
_FINER = 50  # The slack is smaller than the distance from the root, so phase I works more finely.
_SUM_ROUNDING = 1e-14  # Of weighting the limit and adding the objective's constant.
_MERGE_LOSSES = (1e-7, 1e-9, 1e-12)  # Of slack, from the boldest merging of codes to the least.


@dataclass
class _Bracket:
    """Limits between which the root lies, and phase I's slack at each, where it is known."""

    low: float
    high: float
    at_low: float = -math.inf
    at_high: float = math.inf

    def probe(self, clearance: float, *, halve: bool) -> float:
        """The next limit to try: by false position, or else by halving, or doubling from below."""
        low, high = self.low, self.high
        if halve or not -math.inf < self.at_low < 0 < self.at_high < math.inf:
            return min((low + high) / 2, low + max(abs(low), 1.0))
        root = low + (high - low) * self.at_low / (self.at_low - self.at_high)
        aside = clearance if high - root > root - low else -clearance
        return min(max(root + aside, low + clearance), high - clearance)


def minimise_cap(
    instance: Instance, effort: Effort, start: Array | None, phase_one: PhaseOne
) -> tuple[Run | None, DualBound]:
    """The best channel, or None if the constraints rule all out, and the bound."""
    state = DualBound.begin(instance, effort)
    free = replace(instance, weights=0 * instance.weights)
    channel: Array | None = np.ones((len(instance.p), 1))
    if needs_phase_one(free):
        channel, refuted = phase_one(free, effort, start)
        if channel is None:
            return None, refuted
    assert channel is not None
    run = Run(_within_limits(free, channel), status="converged")
    run.step(run.channel, instance.read(run.channel))
    try:
        _Search(instance, run, state, phase_one).close()
    except KeyboardInterrupt:
        run.status = "interrupted"
    state.limited = state.stalled = not state.is_closed(run.history[-1].objective, 1.0)
    return run, state


class _Search:
    """It improves the run's channel and the proof in place, so that Ctrl-C loses nothing."""

    def __init__(self, instance: Instance, run: Run, state: DualBound, phase_one: PhaseOne) -> None:
        assert instance.minimised_cap is not None
        self.instance, self.run, self.state, self.phase_one = instance, run, state, phase_one
        self.j = j = instance.minimised_cap
        self.weight = -float(instance.weights[j])
        self.tolerance = state.effort.tolerance / max(self.weight, 1.0)
        self.effort = replace(state.effort, tolerance=self.tolerance / _FINER)
        self.least = self.proved = float(instance.extremes[0, j])
        self.bracket = _Bracket(self.least, self._value(run.channel))

    def _value(self, channel: Array) -> float:
        values = self.instance.read(channel).values
        return math.inf if self.instance.broken(values) else float(values[self.j])

    def close(self) -> None:
        bracket, clearance, widths = self.bracket, _CLEARANCE * self.tolerance, [math.inf] * 2
        if bracket.high > self.least + clearance:
            self._try(self.least)
        for _ in range(_MOST_PROBES):
            width = bracket.high - bracket.low
            is_endless = bracket.high == math.inf and bracket.low >= _HIGHEST
            if width <= 2.5 * clearance or is_endless or self.effort.expired:
                break
            self._try(bracket.probe(clearance, halve=width > widths[-2] / 2))
            widths.append(width)
        # Where phase I could not decide near the root, step back until it can.
        distance = 3 * clearance
        while self.proved < min(bracket.high - distance, bracket.low) and not self.effort.expired:
            self._try(min(bracket.high - distance, bracket.low))
            distance *= 10
            if bracket.high == math.inf:
                break
        if bracket.high < math.inf:
            self._finish(self.instance.with_limit(self.j, bracket.high + clearance / 4))

    def _try(self, limit: float) -> None:
        capped, bracket = self.instance.with_limit(self.j, limit), self.bracket
        try:
            channel, state = self.phase_one(capped, self.effort, self.run.channel)
        except SolverError:
            bracket.low, bracket.at_low = max(bracket.low, limit), -math.inf
            return
        if channel is None:
            assert isinstance(state.proof.evidence, Boxes | Rays | FixedCodes)
            self._keep(Bisection(limit, state.proof.evidence))
            slack = state.proof.bound
        else:
            channel = _within_limits(capped, channel)
            slack = -capped.miss(capped.read(channel).values)
            if meets_exactly(capped, channel):
                self.run.step(channel, self.instance.read(channel))
                bracket.high, bracket.at_high = min(self._value(channel), limit), slack
                return
        if limit >= bracket.low:
            bracket.low, bracket.at_low = limit, slack

    def _keep(self, evidence: Bisection) -> None:
        constant, cost = self.instance.constant, self.weight * evidence.limit
        bound = constant - cost + _SUM_ROUNDING * (abs(constant) + abs(cost))
        if bound < self.state.proof.bound:
            self.proved = evidence.limit
            self.state.proof = Proof(bound, evidence)

    def _finish(self, capped: Instance) -> None:
        """Merge codes, move strictly inside, and price the constraints."""
        run, phase = self.run, capped.in_phase_one()
        channel = move_inside(capped, run.channel, None, -math.inf, self.effort.deadline)
        for loss in _MERGE_LOSSES:
            merged = _within_limits(capped, merge_codes(phase, channel, max_loss=loss))
            if capped.is_strictly_feasible(capped.read(merged).values):
                channel = merged
                break
        run.step(channel, self.instance.read(channel))
        if self.bracket.high > self.least + self.tolerance:
            run.prices = self.weight * _prices(phase, channel, self.effort.deadline)


def _within_limits(instance: Instance, channel: Array) -> Array:
    """The channel with no more codes than are allowed, and above the floor."""
    if channel.shape[1] <= instance.codes_allowed and not instance.floor:
        return channel
    return within_limits(instance.in_phase_one(), channel)


def _prices(phase: Instance, channel: Array, deadline: float) -> Array:
    """How fast the least ε falls with each limit. At the root, the slack that a looser limit adds
    is what a lower ε takes away, so this is the ratio of their prices in phase I."""
    from privfair_cvx._blocks.joint import JointBlock

    with suppress(SolverError):
        if not methods.refusal("joint", phase, channel.shape[1]):
            block = JointBlock(phase, channel.shape[1], phase.decoders(channel))
            prices = block.solve("CLARABEL", {}, patient=False, deadline=deadline)[0].prices
            if 0 < prices[-1] < math.inf:
                return prices[:-1] / prices[-1]
    return np.full(len(phase.budgets) - 1, math.inf)
