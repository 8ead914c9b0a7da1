"""Many small symmetric linear systems at once."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from privfair_cvx._base.checks import Array

# LAPACK pays an overhead for each system, and the elimination below one for each row. They cost
# the same at about this many systems.
_MANY = 150


def solve_each(systems: Array, right: Array) -> Array:
    """Solve systems[:, :, c] · x[:, c] = right[:, c] for each c. Both arrays may be overwritten.

    Each system must have an LDLᵀ factorisation with no pivoting, as it does if a positive definite
    block comes first and its Schur complement is negative definite. A singular system gives NaN or
    infinity, and leaves the others unharmed.
    """
    size, count = right.shape
    if count < _MANY:
        with suppress(np.linalg.LinAlgError):
            solved = np.linalg.solve(systems.transpose(2, 0, 1), right.T[:, :, None])
            return np.ascontiguousarray(solved[:, :, 0].T)
    # Row j of the upper triangle becomes that of D·Lᵀ, and `right` becomes L⁻¹·right.
    inverse_pivots = np.empty_like(right)
    for j in range(size):
        factors = systems[:j, j] * inverse_pivots[:j]
        systems[j, j:] -= np.einsum("ic,ikc->kc", factors, systems[:j, j:])
        right[j] -= np.einsum("ic,ic->c", factors, right[:j])
        inverse_pivots[j] = 1 / systems[j, j]
    for j in reversed(range(size)):
        right[j] -= np.einsum("kc,kc->c", systems[j, j + 1 :], right[j + 1 :])
        right[j] *= inverse_pivots[j]
    return right
