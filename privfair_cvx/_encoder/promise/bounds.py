"""Confidence bounds on the largest total variation between groups, in the population.

That distance is reached by one comparison, one pair of groups and one set A of codes, all fixed
before the sample was drawn. It is then a difference of two means of W[y, A]. An upper bound need
cover that one difference only, so it pays for no union over sets, pairs or classifiers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, rel_entr

from privfair_cvx._model.sources.chances import pair_distances

# The part of the risk that is spent on bounding the two groups' variances.
_RISK_ON_VARIANCES = 0.1
# Pinelis (2006), "On normal domination of (super)martingales": a sum of bounded terms has at most
# this many times the tail of the normal distribution in Hoeffding's inequality.
_TAIL_FACTOR = math.factorial(5) * (math.e / 5) ** 5
# Sets of codes × groups × groups. Past this the bound rests on the range alone.
_MOST_DIFFERENCES = 2**20
# A code whose chance varies less than this over all rows is not worth listing in sets.
_INERT = 1e-7
_BISECTIONS = 30


@dataclass(frozen=True)
class Comparison:
    """Samples of some groups whose codes should be alike."""

    names: Sequence[str]
    weights: np.ndarray  # [group, row of the channel]
    sizes: np.ndarray  # How many independent observations each sample is worth. It may be 0.
    even: bool = True  # Whether all observations weigh the same.

    def shares(self, channel: np.ndarray) -> np.ndarray:
        """p(u | group), for the groups that have rows."""
        weights = self.weights[self.sizes > 0]
        return weights @ channel / weights.sum(axis=1, keepdims=True)


def measured(comparisons: Sequence[Comparison], channel: np.ndarray) -> float:
    """The largest distance in the samples."""
    return max(float(pair_distances(c.shares(channel)).max(initial=0)) for c in comparisons)


def span(channel: np.ndarray) -> float:
    """The range of W[y, A]: the mass that the channel's rows do not all share."""
    return max(float(1 - channel.min(axis=0).sum()), 0.0)


def upper_bound(comparisons: Sequence[Comparison], channel: np.ndarray, confidence: float) -> float:
    """With this confidence, no distance in the population is larger."""
    reach = span(channel)
    return min(reach * max(relative_bound(c, channel, confidence) for c in comparisons), reach)


def relative_bound(comparison: Comparison, channel: np.ndarray, confidence: float) -> float:
    """The upper bound as a multiple of the span, which mixing in a constant code leaves alone."""
    sizes, reach = comparison.sizes, span(channel)
    if len(sizes) < 2 or not reach:
        return 0.0
    if not sizes.all():
        return 1.0
    # What is left of each row once the shared mass is gone: on any set, a number in [0, 1].
    scaled = (channel - channel.min(axis=0)) / reach
    shares, risk = comparison.shares(scaled), (1 - confidence) * (1 - _RISK_ON_VARIANCES)
    radii = range_deviations(risk) / 2 * np.sqrt(np.add.outer(1 / sizes, 1 / sizes))
    others = ~np.eye(len(sizes), dtype=bool)
    by_range = float((pair_distances(shares) + radii)[others].max())

    active = scaled.max(axis=0) > _INERT
    n_codes = int(active.sum())
    if not comparison.even or n_codes < 2 or 2**n_codes * len(sizes) ** 2 > _MOST_DIFFERENCES:
        return by_range
    sets = np.arange(2**n_codes)[:, None] >> np.arange(n_codes) & 1
    rates = np.clip(sets @ shares[:, active].T, 0, 1)  # [set, group]
    # Each of the two groups' rates can be misjudged in either direction.
    variances = _largest_variance(rates, sizes, (1 - confidence) * _RISK_ON_VARIANCES / 4) / sizes
    # Bernstein's inequality.
    exponent = -math.log(risk)
    skew = exponent / 3 / np.minimum.outer(sizes, sizes)
    spread = 2 * exponent * (variances[:, :, None] + variances[:, None, :])
    by_variance = np.minimum(skew + np.sqrt(skew**2 + spread), radii)
    bounds = rates[:, :, None] - rates[:, None, :] + by_variance
    return min(float(bounds[:, others].max() + scaled[:, ~active].max(axis=0).sum()), by_range)


def range_deviations(risk: float) -> float:
    """How many of its largest possible standard deviations a bounded mean strays, at this risk."""
    return min(math.sqrt(-2 * math.log(risk)), -float(ndtri(risk / _TAIL_FACTOR)))


def _largest_variance(rates: np.ndarray, sizes: np.ndarray, risk: float) -> np.ndarray:
    """The largest p(1 − p) among the means p that Chernoff's bound leaves open for each rate."""
    seen = np.minimum(rates, 1 - rates)
    low, high = seen, np.full_like(seen, 0.5)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_open = sizes * (rel_entr(seen, middle) + rel_entr(1 - seen, 1 - middle)) <= -np.log(risk)
        low, high = np.where(is_open, middle, low), np.where(is_open, high, middle)
    return high * (1 - high)


def lower_bound(comparisons: Sequence[Comparison], channel: np.ndarray, confidence: float) -> float:
    """With this confidence, some distance in the population is at least as large.

    Here the sample chooses the pair and the set, so Hoeffding's inequality must cover them all.
    """
    n_pairs = sum(math.comb(np.count_nonzero(c.sizes), 2) for c in comparisons)
    ranges = np.ptp(channel, axis=0)
    n_codes = int((ranges > _INERT).sum())
    if not n_pairs or n_codes < 2:
        return 0.0
    exponent = math.log(n_pairs * (2**n_codes - 2)) - math.log(1 - confidence)
    found = 0.0
    for comparison in comparisons:
        inverse = 1 / comparison.sizes[comparison.sizes > 0]
        if len(inverse):
            radii = span(channel) * np.sqrt(exponent / 2 * np.add.outer(inverse, inverse))
            found = max(found, (pair_distances(comparison.shares(channel)) - radii).max())
    return max(float(found - ranges[ranges <= _INERT].sum()), 0.0)
