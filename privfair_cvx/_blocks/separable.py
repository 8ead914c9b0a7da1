"""The certificate of a block that is a sum of one concave function for each code."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Marginal, Row
from privfair_cvx._model.language.feasible import project
from privfair_cvx._model.language.results import BlockCertificate

_GRID = np.linspace(0, 1, 33)[:, None]


def concave_maxima(h: Callable[[Array], Array], low: float, size: int) -> Array:
    """An upper bound on the maximum over [low, 1] of each of `size` concave functions.

    Zoom in on the best point of a grid. Beside it, concavity keeps the function under the
    extension of the chord on its other side.
    """
    left, right, codes = np.full(size, low), np.ones(size), np.arange(size)
    for _ in range(10):
        x = left + (right - left) * _GRID
        values = h(x)
        best = np.clip(values.argmax(axis=0), 1, len(x) - 2)
        left, right = x[best - 1, codes], x[best + 1, codes]
        top = values.max(axis=0)
        ends = np.minimum(values[best - 1, codes], values[best + 1, codes])
        bound = np.maximum(top, 2 * values[best, codes] - ends)
        if (bound - top).sum() < 1e-9:
            break
    return bound


def certify_separable(
    h: Callable[[Array], Array],
    answer: Array,
    nu: float,
    mu: Array,
    floor: float,
    *,
    name: str,
    solver: str,
    evidence: Callable[..., Row | Marginal],
) -> tuple[Array, BlockCertificate]:
    """Certify `answer` for: maximise Σ_u h(x)[u] over x ≥ floor with Σ x = 1.

    For any ν the optimum is at most ν + Σ_u max (h_u(x) − ν·x). `mu`, the floor's multiplier,
    enters only the residual of ∇h − ν + μ = 0.
    """
    point = project(answer, floor)
    with np.errstate(all="ignore"):
        bound = nu + concave_maxima(lambda x: h(x) - nu * x, floor, len(point)).sum()
        below, at, above = h(point * np.array([[1 - 1e-4], [1.0], [1 + 1e-4]]))
    return point, BlockCertificate(
        name=name,
        solver=solver,
        primal_value=float(at.sum()),
        dual_bound=float(bound),
        primal_residual=float(max(abs(answer.sum() - 1), floor - answer.min())),
        dual_residual=float(np.abs((above - below) / (2e-4 * point) - nu + mu).max()),
        _evidence=evidence(point=point, nu=nu, floor=floor),
    )
