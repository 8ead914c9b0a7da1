"""Where to put the centres that turn scores into symbols."""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.threads import ignoring, one_blas_thread
from privfair_cvx._encoder.quantise.linear import regress
from privfair_cvx._encoder.tables.people import Headcount

_MAX_CLUSTERED_ROWS = 50_000
_BLOCK_CELLS = 1 << 16
# Centres that differ only by rounding are one.
_CENTRE_DIGITS = 9

# Slabs have their centres at these multiples of a step from the boundary, so they are thin beside
# it and wide far from it. The two innermost hold this share of the rows.
_SLABS, _INNERMOST = np.array([-9, -3, -1, 1, 3, 9]), 0.06
# The rows nearest to the boundary, by share, that say how to divide it along its length.
_NEAR = 0.25
# The degrees of confidence that a ray tells apart: a guess, a fair chance and near certainty.
_DISTANCES = 3
# A rule has a boundary if at most this share of the rows is far from both of its extremes.
_UNDECIDED = 0.1
# A rule whose chances vary less than this is constant, but for a solver's noise.
_CONSTANT = 1e-4


def nearest(scores: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The centre that is nearest to each row."""
    # SciPy's vq is no faster, and importing it would take a tenth of a long transform.
    middle = centres.mean(axis=0)
    shifted, found = centres - middle, np.empty(len(scores), dtype=np.intp)
    halves, size = (shifted**2).sum(axis=1) / 2, max(_BLOCK_CELLS // len(centres), 1)
    for start in range(0, len(scores), size):
        rows = slice(start, start + size)
        found[rows] = (halves - (scores[rows] - middle) @ shifted.T).argmin(axis=1)
    return found


def k_means(
    scores: np.ndarray, weights: np.ndarray, n_centres: int, rng: np.random.Generator
) -> np.ndarray:
    """At most so many distinct centres."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    some = rng.permutation(len(scores))[:_MAX_CLUSTERED_ROWS]
    means = KMeans(min(n_centres, len(some)), n_init=1, random_state=int(rng.integers(2**31)))
    # Its warning is about fewer distinct scores than clusters. Threads would reorder its sums.
    with ignoring(ConvergenceWarning), one_blas_thread():
        centres = means.fit(scores[some], sample_weight=weights[some]).cluster_centers_
    return np.unique(centres.round(_CENTRE_DIGITS), axis=0)


def without_thin(
    centres: np.ndarray, scores: np.ndarray, people: Headcount, min_count: int
) -> np.ndarray:
    """The centres, less the lightest until each is the nearest to `min_count` people."""
    centres = np.unique(centres.round(_CENTRE_DIGITS), axis=0)
    while len(centres) > 1:
        mass = people.by(nearest(scores, centres), len(centres))
        thin = np.flatnonzero(mass < min_count)
        if not len(thin):
            break
        lightest = thin[np.argsort(mass[thin], kind="stable")][: max(len(thin) // 2, 1)]
        centres = np.delete(centres, lightest, axis=0)
    return centres


def clusters(
    scores: np.ndarray,
    weights: np.ndarray,
    people: Headcount,
    n_centres: int,
    min_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Centres by k-means that are each the mean of `min_count` people, and nearest to as many."""
    centres = without_thin(k_means(scores, weights, n_centres, rng), scores, people, min_count)
    # A centre that took over its thin neighbours' rows may itself be one person's scores.
    own = nearest(scores, centres)
    sums = np.column_stack([np.bincount(own, people.each * score) for score in scores.T])
    means = sums / np.bincount(own, people.each)[:, None]
    return without_thin(means, scores, people, min_count)


def boundary(
    centres: np.ndarray, mass: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """The plane between a rule's two decisions, as a unit normal and an offset, if it has one.

    `chances` holds the rule's chance of the second decision at each centre.
    """
    if np.ptp(chances) < _CONSTANT:
        return None
    side, share = (chances - chances.min()) / np.ptp(chances), mass / mass.sum()
    if share[(side > 0.05) & (side < 0.95)].sum() > _UNDECIDED:
        return None
    sides = np.repeat([0, 1], len(centres))
    weights = np.concatenate([share * (1 - side), share * side])
    plane = regress(np.tile(centres, (2, 1)), sides, weights, penalty=1e-4, max_steps=1_000)
    length = np.linalg.norm(plane.coef_)
    return (plane.coef_[0] / length, float(plane.intercept_[0] / length)) if length else None


def along(
    plane: tuple[np.ndarray, float],
    scores: np.ndarray,
    people: Headcount,
    n_pieces: int,
    min_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Centres whose symbols are slabs parallel to a boundary, each cut into pieces along it.

    Round clusters straddle the boundary, and it takes so many of them to follow it that the
    solver fits the noise in their counts. A few slabs follow it exactly, and their pieces leave the
    solver room to shift and tilt it until the budgets hold on the true counts.
    """
    normal, offset = plane
    margins = scores @ normal + offset
    innermost, near = np.quantile(np.abs(margins), [_INNERMOST, _NEAR])
    chosen = np.abs(margins) <= near
    on_plane = scores[chosen] - np.outer(margins[chosen], normal)
    pieces = clusters(on_plane, people.each[chosen], people[chosen], n_pieces, min_count, rng)
    grid = pieces[:, None] + np.outer(_SLABS * innermost / 2, normal)
    return without_thin(grid.reshape(-1, len(normal)), scores, people, min_count)


def rays(
    scores: np.ndarray,
    n_classes: int,
    people: Headcount,
    n_pieces: int,
    min_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Centres whose symbols never mix rows of different likeliest classes.

    They lie on the rays from the uniform distribution to each class, at the same few distances on
    every ray. Each is then cut into pieces by the scores of the group, which follow the classes'.
    """
    highest = scores[:, :n_classes].max(axis=1, keepdims=True)
    chances = clusters(highest, people.each, people, _DISTANCES, min_count, rng)[:, :, None]
    on_rays = np.where(np.eye(n_classes), chances, (1 - chances) / (n_classes - 1))
    pieces = clusters(scores[:, n_classes:], people.each, people, n_pieces, min_count, rng)
    grid = [[*own, *piece] for own in on_rays.reshape(-1, n_classes) for piece in pieces]
    return without_thin(np.array(grid), scores, people, min_count)
