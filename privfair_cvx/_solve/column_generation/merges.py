"""Merged classes: coarser Lagrangians, whose boxes have few coordinates.

For a merge C of the classes, I(S;U) = I(C;U) + I(S;U|C). The last term is convex in a code's
posterior, so it lies under its chord: the linear function with its value at each single symbol. A
search can then branch on C alone, and leave to a finer merge only the cells that the chord keeps
open. This needs the chain rule, so it is for one reward under KL.
"""

from __future__ import annotations

import numpy as np
from scipy.special import entr

from privfair_cvx._base.checks import Array
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian
from privfair_cvx._solve.column_generation.ranges import can_reduce

_SIZES = (6, 12, 24)  # The numbers of merged classes that a search passes through.
_FEWEST = 21  # With fewer classes, range reduction alone is faster.
_LEAST_FACTOR = 1.4  # A merge is worth a stage if it has this many times fewer classes.
_MOST_LOST = 0.3  # It is not if it loses a larger share of I(S;Y): its chord is then too high.
_GROWTH = 1.5  # A box joins a larger one if their hull is at most this many times its size.
_MOST_COMPARED = 5e7  # Classes² × symbols, which take about a second to merge.


def coarser(lagrangian: Lagrangian) -> list[Lagrangian]:
    """The Lagrangians of the merges that are worth a stage, from the coarsest on."""
    if len(lagrangian.rewards) != 1 or lagrangian.n_roots > 1 or not can_reduce(lagrangian):
        return []
    if lagrangian.boxed.conditioned:
        return []
    information, joint = lagrangian.rewards[0][0].f_information, lagrangian.boxed.joint
    sizes = [size for size in _SIZES if _LEAST_FACTOR * size <= len(joint)]
    if information is None or information.f.name != "kl" or len(joint) < _FEWEST:
        return []
    if len(joint) * joint.size > _MOST_COMPARED:
        return []
    whole = information.extremes()[1]
    merges = [lagrangian.merged(classes) for classes in _agglomerate(joint, sizes)]
    return [m for m in merges if m.rewards[0][0].extremes()[1] >= (1 - _MOST_LOST) * whole]


def _agglomerate(joint: Array, sizes: list[int]) -> list[Array]:
    """For each size, the merged class of each class. Each step merges the pair of rows of
    p(s, y) that loses the least information about Y."""

    def spread(rows: Array) -> Array:
        """p(s) H(Y|s), which a merge raises by the information that it loses."""
        return entr(rows).sum(axis=-1) - entr(rows.sum(axis=-1))

    rows, own, n_classes = joint.copy(), spread(joint), len(joint)
    loss = np.full((n_classes, n_classes), np.inf)
    for s in range(1, n_classes):
        loss[s, :s] = spread(rows[:s] + rows[s]) - own[:s] - own[s]
    leader, found = np.arange(n_classes), []
    for count in range(n_classes - 1, min(sizes) - 1, -1):
        kept, gone = divmod(int(loss.argmin()), n_classes)
        rows[kept] += rows[gone]
        own[kept], leader[leader == gone] = spread(rows[kept]), kept
        loss[[kept, gone]] = loss[:, [kept, gone]] = np.inf
        others = np.setdiff1d(leader, kept)
        loss[kept, others] = spread(rows[others] + rows[kept]) - own[others] - own[kept]
        if count in sizes:
            found.append(np.unique(leader, return_inverse=True)[1])
    return found[::-1]


def gather(boxes: Array, prior: Array) -> tuple[Array, Array, Array]:
    """Cover boxes [2, coordinate, box] by fewer, each the hull of a large one and those near it.

    Return the position of each large one, the hulls, and the hull that each box is in.
    """
    low, high = np.sqrt(boxes)  # An information bends evenly in square roots.
    sizes, hull_of = prior @ (high - low) ** 2, np.empty(low.shape[1], int)
    left, hulls = np.argsort(-sizes, kind="stable"), []
    leaders: list[int] = []
    while len(left):
        first = left[:1]
        widths = np.maximum(high[:, left], high[:, first]) - np.minimum(low[:, left], low[:, first])
        is_near = prior @ widths**2 <= _GROWTH * sizes[first]
        members, left = left[is_near], left[~is_near]
        hull_of[members] = len(leaders)
        leaders.append(first[0])
        hulls.append([boxes[0][:, members].min(axis=1), boxes[1][:, members].max(axis=1)])
    return np.array(leaders), np.stack(hulls, axis=-1), hull_of
