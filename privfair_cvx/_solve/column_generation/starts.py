"""The channels from which column generation starts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.feasible import random_channel
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.master import MAX_CODES, most_codes, takes_steps
from privfair_cvx._solve.local.codes import merge_codes
from privfair_cvx._solve.local.surrogate import has_rate

# The first master problem is cheapest on few codes, and pricing adds those that are missing.
_RANDOM_CODES, _GIVEN_CODES = 12, 64
_BLUR = 0.1  # The share of the prior in a symbol's own code, so that others can join it.


@dataclass(frozen=True)
class Starts:
    """How a solve draws and shares its starts, and whether it shows progress.

    Attributes:
        branch: Whether "auto" may take seconds to close a gap that the limit on codes leaves.
    """

    rng: np.random.Generator
    restarts: int | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    branch: bool = True


def first_channel(instance: Instance, start: Array | None, rng: np.random.Generator) -> Array:
    """The given start on few codes, or else a code for each symbol, or a random channel."""
    if start is not None:
        return narrowed(instance, start, MAX_CODES if takes_steps(instance) else _GIVEN_CODES)
    if _wants_many_codes(instance):
        return (1 - _BLUR) * np.eye(len(instance.p)) + _BLUR * instance.p
    width = min(len(instance.p) + 2, _RANDOM_CODES, most_codes(instance))
    return random_channel(
        replace(instance, floor=0.0), max(instance.n_named_codes or width, 1), rng
    )


def _wants_many_codes(instance: Instance) -> bool:
    """Whether the rewards have so many dimensions that most symbols may keep codes of their own."""
    fits = len(instance.p) <= min(2 * instance.reward_dimension, most_codes(instance))
    return fits and takes_steps(instance) and has_rate(instance) and not instance.budgets


def narrowed(instance: Instance, channel: Array, n_codes: int) -> Array:
    """The channel merged down to `n_codes`, with room left in the master problem for as many."""
    n_codes = max(min(n_codes, most_codes(instance) // 2), 1)
    if instance.n_named_codes or channel.shape[1] <= n_codes:
        return channel
    if channel.shape[1] > MAX_CODES:  # Merging is quadratic, so first fold neighbours together.
        order = np.argsort(np.vstack([*instance.decoders(channel), instance.p @ channel])[0])
        parts = np.array_split(order, _GIVEN_CODES)
        channel = np.column_stack([channel[:, part].sum(1) for part in parts])
    return merge_codes(instance, channel, n_codes=n_codes)
