"""What the rows of a proof's table mean, as slopes and weights for the kernel's minorants.

A file holds a cost's multipliers with its price included. The kernel takes slopes for a unit price.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from privfair_cvx._base.records.proofs import Charge
from privfair_cvx._verify.kernel.atoms import MAXIMUM
from privfair_cvx._verify.kernel.caps import LDP, Leakage, Lift, MetricLDP, PerCode
from privfair_cvx._verify.kernel.checks import Array
from privfair_cvx._verify.kernel.divergences import Hints
from privfair_cvx._verify.kernel.intervals import ULP
from privfair_cvx._verify.kernel.terms import Cap, NormalForm, Term

Duals = Callable[[Array], tuple[Array, Array]]

_STEEPEST = 1e100  # A slope is kept within this, so that its products stay finite.
_ROUNDING = 1 + 8 * ULP  # An absorbed slope is raised by this, to outweigh the kernel's rounding.


def hints_of(charge: Charge) -> Hints:
    return Hints(charge.band, charge.tangent_points, charge.domain)


def slopes_of(term: Term, rows: Array, weights: Array) -> Array:
    """From a cost's rows [row, cell], and its weights [part, cell]."""
    total = (term.sum or term) if isinstance(term, Cap) else term
    if not isinstance(total, NormalForm):
        return _per_unit(rows, weights)
    rows = rows.reshape(*total.matrix.shape[::-1], rows.shape[1]).swapaxes(0, 1)
    if isinstance(term, Leakage):  # The kernel scales slopes down to the edge of the dual set.
        return _per_unit(rows.clip(0), rows.max(axis=0)) + (rows.max(axis=0) <= 0)
    return rows if total.atom is MAXIMUM else _per_unit(rows, weights)


def _per_unit(rows: Array, weights: Array | float) -> Array:
    return np.where(weights > 0, np.divide(rows, weights), 0.0).clip(-_STEEPEST, _STEEPEST)


def absorbed_slopes(scores: Array, level: Array, price: float) -> Array:
    """The slopes of an information on the data that bring every score down to about one level."""
    slopes = ((scores - level) / price).clip(-_STEEPEST, _STEEPEST)
    return np.maximum(slopes * _ROUNDING, slopes / _ROUNDING)


def cone_of(term: Term, charge: Charge) -> tuple[int, Hints, Duals]:
    """How many rows a cone has, its hints, and the way from those rows to weights and slopes."""
    hints, size = hints_of(charge), len(term.outcomes)
    if isinstance(term, LDP):
        return size, hints, _ldp_duals
    if isinstance(term, Lift):
        return 2 * size, hints, _lift_duals
    if isinstance(term, MetricLDP):
        pairs = _direct_pairs(term)
        return len(pairs), hints._replace(pairs=pairs), lambda r: (r, np.ones_like(r)[None])
    if isinstance(term, PerCode) and charge.band is None:
        width = term.inner_sum.width

        def duals(rows: Array) -> tuple[Array, Array]:
            return rows[width:], slopes_of(term.inner, rows[:width], rows[width:])

        return width + term.inner_sum.n_parts, hints, duals
    return size, hints, lambda rows: (np.ones((1, rows.shape[1])), rows)


def _ldp_duals(rows: Array) -> tuple[Array, Array]:
    """A positive multiplier marks a largest rate, and a negative one a smallest."""
    slopes = np.stack([rows.clip(0), (-rows).clip(0)], axis=1)
    return slopes[:, 1].sum(axis=0)[None], slopes


def _lift_duals(rows: Array) -> tuple[Array, Array]:
    slopes = np.stack(np.split(rows.clip(0), 2), axis=1)
    return slopes.sum(axis=0), slopes


def _direct_pairs(term: MetricLDP) -> Array:
    """A proof holds multipliers only for the pairs that two steps do not join as closely."""
    steps = np.full((len(term.outcomes),) * 2, np.inf)
    steps[term.first, term.second] = term.distance[:, 0]
    by_two = np.array([(row[:, None] + steps).min(axis=0) for row in steps])
    return np.flatnonzero(by_two[term.first, term.second] > term.distance[:, 0])
