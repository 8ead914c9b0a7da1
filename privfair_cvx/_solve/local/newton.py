"""The `newton` method: find a good start, then follow the central path."""

from __future__ import annotations

import numpy as np

from privfair_cvx._model.language.feasible import lift, restore_feasibility
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local import coarse, surrogate
from privfair_cvx._solve.local.blahut_arimoto import BlahutArimoto
from privfair_cvx._solve.local.codes import merge_codes
from privfair_cvx._solve.local.interior_point import InteriorPoint
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Newton

_NO_ROOM = 1e-9  # If the floor leaves less of each row free, all channels tie.

_MANY_CODES = 16  # With more, Blahut-Arimoto is the cheap way to find which of them are needed.
_LOW_FLOOR = 1e-8  # Its steps ignore the floor, which must not matter.
_STAGES = ((20, 1e-4), (60, 3e-5))  # Each has so many steps, and may then lose so much by merging.
_BURST = 3  # Newton steps after Blahut-Arimoto's, between looks for codes that have died.
_DEAD = 1e-5  # A rarer code is on its way out, and would only slow the others down.
_SETTLED_GAP, _SETTLED_DAMPING = 1e-9, 1e-3  # That start is so good that little of either is due.

_LEAST_ENTRY = 1e-12  # A start's gradient is taken no nearer to zero, where it may be infinite.
_GOOD_GAPS = (1e-8, 1e-3)  # A start with a smaller gap than the second enters there, or the first.
_LEAST_SCALE = 1e-6  # The scale of a program whose rewards can add nothing.
_WARM_UP_STEPS = 30  # It usually takes about six.
_KEPT = 0.1  # The share of a poor start that is kept. The rest is the uniform channel.
_FIRST_GAP, _LARGEST_GAP = 0.3, 0.5  # The first is a share of the scale. A gap is a mixing weight.
_WARM_GAP = 1 / 30  # At this share of the scale, the codes are far enough apart to stay so.
# On pooled symbols a solve is cheap, so it goes to the first share of the scale. Pooling loses
# about the second, and so the source itself enters there.
_POOLED_GAP, _UNPOOLED_GAP, _POOLED_STEPS = 1e-5, 1e-4, 200


def solve(instance: Instance, settings: Newton, run: Run) -> None:
    n_codes = run.channel.shape[1]
    run.step(run.channel, instance.read(run.channel))
    if n_codes == 1 or n_codes * instance.floor > 1 - _NO_ROOM or instance.forces_constant:
        run.status, run.channel = "converged", restore_feasibility(instance, run.channel)
        return
    is_wide = n_codes > _MANY_CODES and instance.floor < _LOW_FLOOR
    if is_wide and not instance.budgets and surrogate.has_rate(instance):
        _solve_bottleneck(instance, settings, run)
        return
    solver = warm_up(instance, run, settings.max_iterations)
    left = settings.max_iterations - (len(run.history) - 1)
    solver.run(run, tolerance=settings.tolerance, max_iterations=left)


def _solve_bottleneck(instance: Instance, settings: Newton, run: Run) -> None:
    """Finish what Blahut-Arimoto began, in short bursts, dropping the codes that die in each."""
    channel, n_codes, solver = run.channel, run.channel.shape[1], None
    for steps, loss in _STAGES:
        stepper = BlahutArimoto(instance, channel)
        stepper.iterate(run, settings.tolerance, steps)
        channel = merge_codes(instance, stepper.latest.channel, max_loss=loss)
    while run.status != "converged" and (left := settings.max_iterations + 1 - len(run.history)):
        alive, before = instance.p @ channel > _DEAD, len(run.history)
        if solver is None or not alive.all():
            start = lift(channel[:, alive], instance.floor)
            solver = InteriorPoint(instance, start, gap=_SETTLED_GAP)
            solver.damping = _SETTLED_DAMPING
        solver.run(run, tolerance=settings.tolerance, max_iterations=min(left, _BURST))
        channel = run.channel
        if len(run.history) == before:
            break
    run.channel = lift(np.pad(channel, ((0, 0), (0, n_codes - channel.shape[1]))), instance.floor)


def warm_up(
    instance: Instance, run: Run, max_iterations: int = _WARM_UP_STEPS, *, eager: bool = False
) -> InteriorPoint:
    """An interior point near the central path, from any start.

    A good start keeps its place. From a poor one, a heavy barrier would make all codes alike and
    a light one would jam against the floor. So we hold the start's decoders, which keeps the
    codes apart, and follow the convex subproblem's path in from the centre.
    """
    start = np.maximum(run.channel, _LEAST_ENTRY)
    with np.errstate(all="ignore"):
        gap = instance.linear_gap(start, instance.gradient(start))
    if gap <= _GOOD_GAPS[1] and not instance.budgets:
        return InteriorPoint(instance, run.channel, gap=max(gap, _GOOD_GAPS[0]))
    scale = instance.headroom + _LEAST_SCALE
    if coarse.applies(instance):
        pooled, start, pool = coarse.coarsen(instance, start)
        rough = Run(start, deadline=run.deadline)
        solver = warm_up(pooled, rough)
        solver.run(rough, tolerance=_POOLED_GAP * scale, max_iterations=_POOLED_STEPS)
        gap = _UNPOOLED_GAP * scale
        return InteriorPoint(instance, rough.channel[pool], gap=gap, prices=rough.prices)
    centre, gap = _KEPT * start + (1 - _KEPT) / start.shape[1], _FIRST_GAP * scale
    solver = InteriorPoint(instance, centre, gap=min(gap, _LARGEST_GAP), prices=run.prices)
    solver.eager = eager
    solver.run(
        run,
        tolerance=_WARM_GAP * scale,
        max_iterations=min(max_iterations, _WARM_UP_STEPS),
        decoders=instance.decoders(start),
    )
    return solver
