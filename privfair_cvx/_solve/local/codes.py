"""Merging, dropping and choosing codes."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.costs import signed_weights
from privfair_cvx._model.language.instance import Instance

_FINITE = 1e100  # An infinite reward counts as this while pairs are ranked, so that none is ∞ − ∞.
_TINY = 1e-300  # Keeps the posterior of an empty code from being 0/0.
_ALL_PAIRS = 200_000  # Outcomes × pairs of codes up to which every pair's loss is computed.
_NEIGHBOURS = 4  # Past that, each code is at first compared with so many others.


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

    def losses(u: Array, v: Array) -> Array:
        return own[u] + own[v] - worth(rates[:, u] + rates[:, v])

    channel, own, size = channel.copy(), worth(rates), channel.shape[1]
    kept, loss = np.ones(size, bool), np.full((size, size), np.inf)
    if len(rates) * size**2 <= _ALL_PAIRS:
        loss[np.triu_indices(size, 1)] = losses(*np.triu_indices(size, 1))
    else:
        for neighbours in _nearest(instance, channel):
            loss[np.arange(size), neighbours] = losses(np.arange(size), neighbours)
    for count in range(size, 1, -1):
        u, v = divmod(int(loss.argmin()), size)
        max_loss -= max(loss[u, v], 0.0)
        if max_loss < 0 and count <= (n_codes or count):
            break
        channel[:, u] += channel[:, v]
        rates[:, u] += rates[:, v]
        own[u], kept[v] = worth(rates[:, [u]])[0], False
        others = np.flatnonzero(kept)
        loss[u, others] = loss[others, u] = losses(others, np.array([u]))
        loss[v] = loss[:, v] = loss[u, u] = np.inf
    return channel[:, kept]


def pad_codes(instance: Instance, channel: Array, n_codes: int) -> Array:
    """Add empty codes, and lift every entry to the floor, by mixing with a constant."""
    padded = np.zeros((len(channel), n_codes))
    padded[:, : channel.shape[1]] = channel
    return instance.floor + (1 - n_codes * instance.floor) * padded


def _distances(instance: Instance, columns: Array, others: Array) -> Array:
    """The squared Hellinger distances between codes' posteriors of the rewarded variables."""

    def roots(columns: Array) -> Array:
        outcomes = [instance.measures[j].outcomes for j in instance.rewards]
        joints = np.vstack([o.prior[:, None] * o.rates(columns) for o in outcomes])
        return np.sqrt(joints / (instance.p @ columns + _TINY))

    first = roots(columns)
    second = first if others is columns else roots(others)
    return (first**2).sum(axis=0)[:, None] + (second**2).sum(axis=0) - 2 * first.T @ second


def _nearest(instance: Instance, channel: Array) -> Array:
    """For each code, the others that it should lose least by joining, as [neighbour, code]."""
    shares = instance.p @ channel + _TINY
    ward = _distances(instance, channel, channel) / (1 / shares[:, None] + 1 / shares)
    np.fill_diagonal(ward, np.inf)
    return np.argsort(ward, axis=0)[: min(_NEIGHBOURS, len(shares) - 1)]


def spread_out(instance: Instance, candidates: Array, present: Array, most: int) -> list[int]:
    """Pick from candidate columns, best first, skipping any whose posteriors of the rewarded
    variables are nearer to one already picked than to those present."""
    to_present = _distances(instance, candidates, present).min(axis=1)
    apart = _distances(instance, candidates, candidates)
    available = np.ones(len(to_present), bool)
    picked: list[int] = []
    while available.any() and len(picked) < most:
        k = int(available.argmax())
        picked.append(k)
        available &= apart[k] > to_present
        available[k] = False
    return picked
