"""Cut the master's channel down to the codes that it needs, and lift it to the floor."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.feasible import lift
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.column_generation.master import takes_steps
from privfair_cvx._solve.incumbent import Incumbent, within_limits
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.blahut_arimoto import BlahutArimoto
from privfair_cvx._solve.local.codes import merge_codes
from privfair_cvx._solve.local.interior_point import InteriorPoint
from privfair_cvx._solve.local.run import Run

# Merging may lose this much before a short local solve wins it back. The boldest that does is kept.
_LOSSES = (1e-6, 1e-8)
HARMLESS = 5e-8  # What the tidy channel may lose against the master's, if the gap allows.
# A polish enters the central path at what it has to win back, within these gaps, and solves to the
# first. It starts so near the answer that it needs few steps.
_POLISH_GAPS, _POLISH_STEPS = (1e-9, 1e-5), 30
_CHEAP_STEPS = (10, 30, 100)  # Blahut-Arimoto takes these, until it has won the loss back.
_POLISH_LOSS = 2e-9  # A polish that loses no more than its own barrier's gap is kept.
_HIGH_FLOORS = 0.5  # If the floors take this much of a row, this channel is no good as a start.


def tidy(best: Incumbent, ideal: Run, state: DualBound) -> None:
    """Offer the master's channel, with as few codes as lose nothing, within the program's limits.

    A solver is more accurate on a few codes, so this can close a gap that the master left open.
    """
    instance, effort, reached = best.instance, state.effort, ideal.history[-1].objective
    if takes_steps(instance) and ideal.channel.shape[1] <= instance.codes_allowed:
        # On hundreds of codes even the lowest floor costs something, and no polish wins that back.
        reached = min(reached, instance.read(within_limits(instance, ideal.channel)).objective)
    closing = state.proof.bound - effort.tolerance
    is_in_reach = closing < reached + effort.tolerance
    wanted = max(reached - HARMLESS, closing if is_in_reach else -np.inf)
    for channel in _candidates(instance, ideal.channel):
        channel = within_limits(instance, channel)
        if not effort.expired:
            channel = _polish(instance, channel, ideal, wanted, effort.deadline)
        is_whole = best.score(channel) >= min(wanted, reached - HARMLESS)
        best.offer(channel, ideal if is_whole else Run(channel, prices=ideal.prices))
        if best.objective >= wanted or effort.expired:
            return


def _candidates(instance: Instance, channel: Array) -> Iterator[Array]:
    """The channel with its codes merged, from boldly to hardly at all."""
    widths = set()
    for loss in _LOSSES:
        merged = merge_codes(instance, channel, max_loss=loss, n_codes=instance.codes_allowed)
        for candidate in (_fewest_columns(instance, merged), merged):
            if candidate.shape[1] not in widths:
                widths.add(candidate.shape[1])
                yield candidate


def _fewest_columns(instance: Instance, channel: Array) -> Array:
    """Where many channels tie, a solver mixes them all. By Carathéodory's theorem, a few of the
    same columns, rescaled, give the same row sums and the same value of every term."""
    if instance.n_named_codes or channel.shape[1] <= len(channel):
        return channel
    from scipy.optimize import nnls

    parts = [instance.measures[j].by_code(channel) for j in {*instance.rewards, *instance.costs}]
    system = np.vstack([channel, *parts])
    try:
        scales = nnls(system, system.sum(axis=1))[0]
    except (ValueError, RuntimeError):
        return channel
    return lift((channel * scales)[:, scales > 0], 0.0)


def _polish(instance: Instance, channel: Array, run: Run, needed: float, deadline: float) -> Array:
    """Merging and the floor leave the channel a hair off stationary."""
    reading = instance.read(channel)
    if takes_steps(instance):
        stepper = BlahutArimoto(instance, channel, run.prices)
        for steps in _CHEAP_STEPS:
            stepper.iterate(Run(channel, deadline=deadline), _POLISH_GAPS[0], steps)
            channel = within_limits(instance, stepper.latest.channel)
            if instance.read(channel).objective >= needed:
                break
        return channel
    if methods.fastest(instance) == "newton":
        if channel.shape[1] * instance.floor >= _HIGH_FLOORS:
            return channel
        polished = Run(channel, deadline=deadline)
        gap = float(np.clip(needed - reading.objective, *_POLISH_GAPS))
        solver = InteriorPoint(instance, channel, gap=gap, prices=run.prices)
        solver.run(polished, tolerance=_POLISH_GAPS[0], max_iterations=_POLISH_STEPS)
        better = instance.read(polished.channel).objective >= reading.objective - _POLISH_LOSS
        return polished.channel if better else channel
    if reading.objective >= needed and not instance.broken(reading.values):
        return channel

    from privfair_cvx._blocks.joint import JointBlock

    block = JointBlock(instance, channel.shape[1], instance.decoders(channel))
    try:
        answer, _ = block.solve("CLARABEL", {}, patient=False, enough=HARMLESS, deadline=deadline)
    except SolverError:
        return channel
    return answer.channel
