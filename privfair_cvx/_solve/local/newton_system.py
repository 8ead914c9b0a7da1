"""The Newton step of the interior-point method, in time linear in the number of symbols.

With each row divided by p(y), the Hessian of the negated barrier function is D + X S Xᵀ diag(p).
D is a positive diagonal. The columns of X are a few vectors for each code, which we call
*features*, and S holds their signs. The step Δ and the row sums' multipliers λ solve

    (D + X S Xᵀ diag(p)) Δ + λ = r,      Σ_u Δ[y, u] = 0,

where r is the gradient. Eliminating λ against D leaves the operator

    (P v)[y, u] = (v[y, u] − Σ_u′ share[y, u′] v[y, u′]) / D[y, u],

in which `share` is 1/D scaled to sum to 1 in each row. With w = S Xᵀ diag(p) Δ, Woodbury's identity
gives Δ = P (r − X w) and one small dense system,

    (S⁻¹ + Xᵀ diag(p) P X) w = Xᵀ diag(p) P r.

A linear equation on the step is a feature with a zero in S⁻¹, and its violation on the right.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from privfair_cvx._base.checks import Array

_CHUNK = 2048  # Symbols in one pass, so that the work stays in the cache.
# One entry of a row can dwarf the rest, and 1 − share would then be rounding error. Above this
# share, the rest are added up instead.
_DOMINANT = 0.75
# The equations of one code follow from the others'. This share of their diagonal entry, or of the
# least, makes the system solvable.
_REGULARISATION, _LEAST_ENTRY = 1e-12, 1e-6
_SMALL = 48  # Up to this size, eigenvalues cost too little for Cholesky to be worth a try.


@dataclass(frozen=True, eq=False)
class Curvature:
    """The Hessian's parts.

    Attributes:
        diagonal: Positive, as [y, u].
        features: As [j, u, y]. The first `n_concave` are those of the rewards, with sign −1.
        signs: +1 or −1 for each j, or 0 for a linear equation that the step must satisfy.
        dense: Vectors [y, u] with sign +1 that span all codes, one for each budget.
    """

    diagonal: Array
    features: Array
    signs: Array
    n_concave: int
    dense: list[Array]


def newton_step(
    p: Array, curvature: Curvature, residual: Array, violation: Array, damping: float
) -> tuple[Array, Array]:
    """An ascent direction [y, u] whose rows sum to zero, and the features' multipliers [j, u].

    `violation[j, u]` is what the step must remove from each equation.
    """
    features, dense = curvature.features, curvature.dense
    n_features, n_codes, n_symbols = features.shape
    size = n_features * n_codes
    inverse = 1 / curvature.diagonal
    total = inverse.sum(axis=1, keepdims=True)
    share = inverse / total
    dominant = share > _DOMINANT
    rest = np.where(dominant, (share * ~dominant).sum(axis=1, keepdims=True), 1 - share)

    def apply(vector: Array) -> Array:
        """P v."""
        vector = vector - (vector * dominant).sum(axis=1, keepdims=True)
        return inverse * (vector - (share * vector).sum(axis=1, keepdims=True))

    def inner(image: Array) -> Array:
        """Xᵀ diag(p) v."""
        weighted = image.T * p
        local = np.einsum("juy,uy->ju", features, weighted).ravel()
        return np.concatenate([local, [np.vdot(vector.T, weighted) for vector in dense]])

    gram = np.zeros((size + len(dense),) * 2)
    across, within = (inverse * np.sqrt(p[:, None] / total)).T, (inverse * rest).T * p
    blocks = np.zeros((n_codes, n_features, n_features))
    for start in range(0, n_symbols, _CHUNK):
        part = slice(start, start + _CHUNK)
        chunk = features[:, :, part]
        scaled = (chunk * across[:, part]).reshape(size, chunk.shape[2])
        gram[:size, :size] -= scaled @ scaled.T
        blocks += (chunk * within[:, part]).transpose(1, 0, 2) @ chunk.transpose(1, 2, 0)
    index = np.arange(size).reshape(n_features, n_codes).T
    gram[index[:, :, None], index[:, None, :]] = blocks
    for k, vector in enumerate(dense):
        gram[size + k] = gram[:, size + k] = inner(apply(vector))

    right = inner(apply(residual))
    right[:size] += violation.ravel()
    signs = np.concatenate([curvature.signs.repeat(n_codes), np.ones(len(dense))])
    diagonal = gram.reshape(-1)[:: len(gram) + 1]  # This is a view.
    diagonal += np.where(signs == 0, _REGULARISATION * (diagonal + _LEAST_ENTRY), signs)
    weights = _solve(gram, right, curvature.n_concave * n_codes, damping)

    local = weights[:size].reshape(n_features, n_codes)
    correction = np.einsum("juy,ju->uy", features, local).T
    for weight, vector in zip(weights[size:], dense, strict=True):
        correction += weight * vector
    return apply(residual - correction), local


def _solve(matrix: Array, right: Array, n: int, damping: float) -> Array:
    """Solve, with the curvature of the first n unknowns mirrored wherever it has the wrong sign.

    The other unknowns make up the convex subproblem. The Schur complement on the first n is
    negative definite exactly when the objective is locally concave. Taking absolute eigenvalues
    keeps Newton's step along the good directions and walks away from a saddle along the others.

    Reference: Dauphin and others, "Identifying and attacking the saddle point problem in
    high-dimensional non-convex optimization", NeurIPS (2014).
    """
    solved = np.linalg.solve(matrix[n:, n:], np.column_stack([right[n:], matrix[n:, :n]]))
    if n == 0:
        return solved[:, 0]
    reduced = matrix[:n, n:] @ solved
    schur, pull = reduced[:, 1:] - matrix[:n, :n], reduced[:, 0] - right[:n]
    indefinite = True
    if n > _SMALL:
        _, head, indefinite = dposv(schur + damping / 2 * np.eye(n), pull)
    if indefinite:
        values, vectors = np.linalg.eigh(schur)
        head = vectors @ (pull @ vectors / (np.abs(values) + damping))
    return np.concatenate([head, solved[:, 0] - solved[:, 1:] @ head])
