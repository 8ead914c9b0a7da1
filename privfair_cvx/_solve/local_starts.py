"""The channels from which a local method starts."""

from __future__ import annotations

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.language.feasible import lift, random_channel
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._solve.column_generation.starts import Starts
from privfair_cvx._solve.local.codes import merge_codes, pad_codes
from privfair_cvx._solve.local.settings import Settings

_USUAL_CODES = 16  # If the program sets no limit.
# Where "auto" picks a local method, it takes several starts if a channel has so few entries that
# each takes about a second. A pair of rewarded values costs a step as much as a hundred symbols.
_AUTO_RESTARTS, _FEW_ENTRIES, _SYMBOLS_PER_PAIR = 4, {"newton": 500_000, "joint": 20_000}, 100


def local_width(instance: Instance, start: Array | None) -> int:
    """How many codes a local method works with."""
    n_codes, room = instance.statement.n_codes, instance.codes_allowed
    if start is None:
        return n_codes or min(len(instance.p) + 2, _USUAL_CODES, room)
    if start.shape[1] > room:
        raise InputError(
            f"start has {start.shape[1]} codes, but n_codes and floor allow only {room}."
        )
    return n_codes or start.shape[1]


def local_starts(
    instance: Instance, settings: Settings, start: Array | None, starts: Starts, *, several: bool
) -> list[Array]:
    """The given start, if there is one, and then random ones."""
    width, channels = local_width(instance, None), []
    if start is not None:
        width = instance.statement.n_codes or min(start.shape[1], instance.codes_allowed)
        start = merge_codes(instance, start, n_codes=width) if start.shape[1] > width else start
        full = start.shape[1] == width
        channels = [lift(start, instance.floor) if full else pad_codes(instance, start, width)]
    rewarded = sum(len(instance.measures[j].outcomes) for j in instance.rewards)
    entries = width * max(len(instance.p), _SYMBOLS_PER_PAIR * rewarded**2)
    few = several and entries <= _FEW_ENTRIES.get(settings.name, 0)
    count = starts.restarts or (_AUTO_RESTARTS if few else 1)
    return channels + [
        random_channel(instance, width, starts.rng) for _ in range(count - len(channels))
    ]
