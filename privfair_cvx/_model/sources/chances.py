"""What a channel's distributions come to: codes in use, beliefs, guesses and distances."""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.checks import Array

IN_USE = 1e-6  # A rarer code is one that the floor alone keeps alive.


def codes_in_use(p_u: Array) -> Array:
    """The codes that are worth showing."""
    return np.flatnonzero(p_u > IN_USE)


def beliefs(p_sy: Array, channel: Array) -> Array:
    """p(s|u), as [u, s]. An unused code gets the prior."""
    p_us = (p_sy @ channel).T
    p_us = np.where(p_us.any(axis=1, keepdims=True), p_us, p_sy.sum(axis=1))
    return p_us / p_us.sum(axis=1, keepdims=True)


def best_guess(joint: Array) -> float:
    """The best chance of guessing a table's row from its column."""
    return float(joint.max(axis=0).sum())


def pair_distances(rows: Array) -> Array:
    """The total variation between each two distributions, as a square table."""
    return np.array([np.abs(rows - row).sum(axis=1) / 2 for row in rows])


def ldp_epsilon(channel: Array) -> float:
    """The least ε with W[y,u] ≤ exp(ε)·W[v,u] for all y, v and u."""
    used = channel[:, channel.max(axis=0) > 0]
    with np.errstate(divide="ignore"):
        return float((np.log(used.max(axis=0)) - np.log(used.min(axis=0))).max())
