"""Merging, dropping and choosing codes."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.costs import signed_weights
from privfair_cvx._model.language.instance import Instance

_FINITE = 1e100  # An infinite reward counts as this while pairs are ranked, so that none is ∞ − ∞.
_TINY = 1e-300  # Keeps the posterior of an empty code from being 0/0.


def merge_codes(
    instance: Instance, channel: Array, *, max_loss: float = 0.0, n_codes: int | None = None
) -> Array:
    """Merge the cheapest pairs while at most `max_loss` of the rewards goes, and down to `n_codes`.

    Merging is post-processing, so it raises no cost. Codes that a term names are left alone.

    Reference: Slonim and Tishby, "Agglomerative information bottleneck", NIPS (1999).
    """
    if instance.n_named_codes:
        return channel
    prices = np.array([1 / budget.scale for budget in instance.budgets])  # No real ones are known.
    weights = signed_weights(instance, prices)[0]
    rewards: list[Any] = [instance.measures[j] for j in instance.rewards]
    rates = np.vstack(
        [np.empty((0, channel.shape[1])), *(m.outcomes.rates(channel) for m in rewards)]
    )
    ends = np.cumsum([0, *(len(measure.outcomes) for measure in rewards)])

    def worth(columns: Array) -> Array:
        total = np.zeros(columns.shape[1])
        for j, measure, start, end in zip(instance.rewards, rewards, ends, ends[1:], strict=False):
            total += weights[j] * np.minimum(measure.worth(columns[start:end]), _FINITE)
        return total

    channel, own, size = channel.copy(), worth(rates), channel.shape[1]
    together = (rates[:, :, None] + rates[:, None, :]).reshape(len(rates), size * size)
    loss = own[:, None] + own - worth(together).reshape(size, size)
    np.fill_diagonal(loss, np.inf)
    kept = np.ones(size, bool)
    for count in range(size, 1, -1):
        u, v = divmod(int(loss.argmin()), size)
        max_loss -= max(loss[u, v], 0.0)
        if max_loss < 0 and count <= (n_codes or count):
            break
        channel[:, u] += channel[:, v]
        rates[:, u] += rates[:, v]
        own[u], kept[v] = worth(rates[:, [u]])[0], False
        loss[u] = loss[:, u] = np.where(kept, own + own[u] - worth(rates + rates[:, [u]]), np.inf)
        loss[v] = loss[:, v] = loss[u, u] = np.inf
    return channel[:, kept]


def pad_codes(instance: Instance, channel: Array, n_codes: int) -> Array:
    """Add empty codes, and lift every entry to the floor, by mixing with a constant."""
    padded = np.zeros((len(channel), n_codes))
    padded[:, : channel.shape[1]] = channel
    return instance.floor + (1 - n_codes * instance.floor) * padded


def spread_out(instance: Instance, candidates: Array, present: Array, most: int) -> list[int]:
    """Pick from candidate columns, best first, skipping any whose posteriors of the rewarded
    variables are nearer to one already picked than to those present."""

    def roots(columns: Array) -> Array:
        outcomes = [instance.measures[j].outcomes for j in instance.rewards]
        joints = np.vstack([o.prior[:, None] * o.rates(columns) for o in outcomes])
        return np.sqrt(joints / (instance.p @ columns + _TINY))

    points = roots(candidates)
    to_present = ((points[:, :, None] - roots(present)[:, None]) ** 2).sum(axis=0).min(axis=1)
    available = np.ones(len(to_present), bool)
    picked: list[int] = []
    while available.any() and len(picked) < most:
        k = int(available.argmax())
        picked.append(k)
        available &= ((points - points[:, [k]]) ** 2).sum(axis=0) > to_present
    return picked
