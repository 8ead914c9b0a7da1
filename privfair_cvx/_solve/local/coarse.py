"""A small stand-in for a source with very many symbols, to find a start on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.sources.source import Source, name_axes

_WORTHWHILE = 4_000  # With more symbols than this, a start from pooled ones saves time.
_HALVINGS = 9  # The 512 pools that these make cost little more to solve than a handful.


def applies(instance: Instance) -> bool:
    """Whether the symbols are many, and are the source's last axis, which is what gets pooled."""
    source = instance.statement.source
    return len(instance.p) > _WORTHWHILE and source.sees == source.axes[-1:]


def coarsen(instance: Instance, channel: Array) -> tuple[Instance, Array, Array]:
    """Pool symbols that say nearly the same of the other variables, which is all that the
    informations see of them.

    Returns the pooled instance, the channel averaged over each pool, and each symbol's pool.
    """
    seen = [measure.outcomes for measure in instance.measures if not measure.outcomes.is_data]
    features = np.vstack([instance.p, *(outcomes.given_y for outcomes in seen)])
    pools = [np.arange(len(instance.p))]
    for _ in range(_HALVINGS):
        halves = []
        for members in pools:
            values = features[:, members]
            order = np.argsort(values[values.var(axis=1).argmax()], kind="stable")
            halves += np.array_split(members[order], 2)
        pools = halves
    pool = np.empty(len(instance.p), int)
    for k, members in enumerate(pools):
        pool[members] = k
    adding = csr_array((np.ones(len(pool)), (np.arange(len(pool)), pool)))
    source = instance.statement.source
    table = source.joint[..., instance.support].reshape(-1, len(pool)) @ adding
    small = Source(table.reshape(*source.joint.shape[:-1], -1), axes=source.axes)
    name_axes(small, *map(source.values, source.axes[:-1]), small.symbols)
    pooled = Instance.of(replace(instance.statement, source=small, floor=instance.floor))
    return pooled, adding.T @ (instance.p[:, None] * channel) / pooled.p[:, None], pool
