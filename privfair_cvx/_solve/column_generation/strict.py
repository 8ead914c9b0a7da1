"""Move a channel strictly inside the elastic budgets, where a verifier can prove it feasible."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.feasible import least_mixture, meets_exactly, roundings
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.local import methods


def move_inside(
    instance: Instance, channel: Array, interior: Array | None, worst: float, deadline: float
) -> Array:
    """A nearby channel that is strictly feasible, or else exactly so, and scores at least `worst`.

    `interior` is phase I's channel, if there is one. Where neither can be had, the channel stays.
    """

    def is_inside(candidate: Array) -> bool:
        return instance.is_strictly_feasible(instance.read(candidate).values)

    if not any(budget.elastic for budget in instance.budgets) or is_inside(channel):
        return channel
    for padded, anchor in _anchors(instance, channel, interior, deadline):
        if is_inside(anchor):
            mixed = least_mixture(padded, anchor, is_inside)
            if instance.read(mixed).objective >= worst:
                return mixed
    for rounded in [] if meets_exactly(instance, channel) else roundings(instance, channel):
        if meets_exactly(instance, rounded) and instance.read(rounded).objective >= worst:
            return rounded
    return channel


def _anchors(
    instance: Instance, channel: Array, interior: Array | None, deadline: float
) -> Iterator[tuple[Array, Array]]:
    """The channel, and another on the same codes that is worth mixing into it.

    Mixing entry by entry can lower a reward, but never below its tangents. So the first anchor has
    the most slack under the channel's own decoders. The second stands beside it, on new codes.
    """
    from privfair_cvx._blocks.joint import JointBlock

    phase, width = instance.in_phase_one(), channel.shape[1]
    if not methods.refusal("joint", phase, width):
        with suppress(SolverError):
            block = JointBlock(phase, width, phase.decoders(channel))
            yield channel, block.solve("CLARABEL", {}, patient=False, deadline=deadline)[0].channel
    if interior is None or instance.n_named_codes or instance.floor:
        return
    if width + interior.shape[1] <= instance.codes_allowed:
        yield np.hstack([channel, 0 * interior]), np.hstack([0 * channel, interior])
