"""Projected gradient ascent, the baseline of the slides.

A step is W ← project(W + t·∇objective), row by row onto the distributions above the floor. The
length t is halved until the step meets Armijo's rule along the projection arc. See Bertsekas,
Nonlinear Programming, on the gradient projection method.
"""

from __future__ import annotations

import numpy as np

from privfair_cvx._model.language.feasible import project, restore_feasibility
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.local.settings import Gradient

_LEAST_ENTRY = 1e-12  # The gradient is infinite at zero.
_ARMIJO = 1e-4  # The share of its first-order gain that a step must keep. This is the usual value.
# A shorter step moves no digit of the channel, and a longer one only reaches the same vertex.
_SHORTEST, _LONGEST = 1e-20, 1e12


def solve(instance: Instance, settings: Gradient, run: Run) -> None:
    floor = max(instance.floor, _LEAST_ENTRY)
    channel = project(restore_feasibility(instance, run.channel), floor)
    run.step(channel, instance.read(channel))
    step = settings.step or 1.0
    for _ in range(settings.max_iterations):
        scaled = instance.gradient(channel)
        if instance.linear_gap(channel, scaled) <= settings.tolerance:
            run.status = "converged"
            return
        gradient = instance.p[:, None] * scaled
        while True:
            trial = project(channel + step * gradient, floor)
            reading = instance.read(trial)
            promised = max(float(np.vdot(gradient, trial - channel)), 0.0)
            if settings.step or reading.objective >= run.history[-1].objective + _ARMIJO * promised:
                break
            step /= 2
            if step < _SHORTEST:  # Stalled, at a kink or against the floor, and not converged.
                return
        channel = trial
        run.step(channel, reading)
        step = settings.step or min(2 * step, _LONGEST)
