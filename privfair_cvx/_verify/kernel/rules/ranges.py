"""Range reduction and merged classes: two ways to give a cell a smaller box.

Both set aside the codes that earn no more than a *target* τ for each unit of their probability, so
the highest score of a proof that uses them counts as at least τ.

Range reduction. Let I(Y;U) be the last cost, at the price β > 0, and let g be a cell's scores
before it. A code of that cell with the posterior q earns at most g·q − β KL(q ‖ p). Each of its
ratios is a·q for some row a. For any t > 0, the Donsker-Varadhan inequality says that

    g·q/β + t a·q − KL(q ‖ p) ≤ log Σ_y p(y) exp(g[y]/β + t a[y]).

So if the code earns more than τ, then t a·q is at most the right side less τ/β. The same holds for
the row −a, and for the rows of any other variable. Under `given`, a ratio is r/(s r + rest), where
r is its outcome's rate, s is that outcome's share of its context, and r and rest are such rows.

Merged classes. If C is a function of S, then I(S;U) = I(C;U) + I(S;U|C). One code's part in the
last term is convex and homogeneous in its column, so it is at most the sum of its values at single
symbols. That is linear, and leaves only I(C;U) to be bounded on boxes.
"""

from __future__ import annotations

import copy

import numpy as np

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.kernel.checks import Array, Rejected, require, shaped, whole
from privfair_cvx._verify.kernel.intervals import Interval, exact, exp, joined, log
from privfair_cvx._verify.kernel.lagrangian import Lagrangian
from privfair_cvx._verify.kernel.program import Program
from privfair_cvx._verify.kernel.rules.cells import Cells
from privfair_cvx._verify.kernel.source import Outcomes
from privfair_cvx._verify.kernel.terms import Information, Term

_LEAST_WIDTH = 1e-3  # Each tilt is divided by its row's range, or by this. Any t > 0 would do.
_TINY = 1e-200  # An upper end is raised to this, so that no quotient is 0/0.
_LEAST_LOGIT = -300.0  # Raising a smaller one keeps the products clear of underflow.


def _is_kl(term: Term) -> bool:
    return isinstance(term, Information) and term.f.record == saved.Divergence("kl")


class Ranges:
    """The ranges of the sides of some cells' boxes, for the codes that may beat the target."""

    def __init__(self, lagrangian: Lagrangian, cells: Cells, target: float, tilts: Array) -> None:
        costs, self.target, p = lagrangian.dual.costs, target, lagrangian.program.p
        last = lagrangian.terms[costs[-1].term] if costs else None
        if last is None or not (_is_kl(last) and last.outcomes.is_data and costs[-1].price > 0):
            raise Rejected("ranges are reduced, but I(Y;U) is not the last cost")
        require(tilts.size and (shaped(tilts, tilts.size) > 0).all(), "a tilt is not positive")
        sides = [term.coordinates for _, term, _ in cells.boxed]
        require(len(sides) and cells.mass is None, "ranges are reduced, but not of ratios")
        self._are_quotients = any(outcomes.variable.kept for outcomes in sides)
        self._shares = joined([outcomes.share for outcomes in sides])
        size = (4 if self._are_quotients else 2) * tilts.size * cells.n_sides * len(p)
        lagrangian.program.work.plan("the tilts", steps=50 * size, entries=size)
        self.beta, self.steps = costs[-1].price, size / 10 + 10 * size / len(p)
        rates = [outcomes.given_k / p for outcomes in sides]
        if self._are_quotients:
            rates += [o.mean(r) - o.share * r for o, r in zip(sides, rates, strict=True)]
        rows = joined([*(-r for r in rates), *rates])
        self._top = rows.high.max(axis=1, keepdims=True)
        widths = np.maximum(np.ptp(rows.high, axis=1, keepdims=True), _LEAST_WIDTH)
        self._tilts = tilts[:, None, None] / widths
        require((self._tilts > 0) & (self._tilts < np.inf), "a tilt is out of range")
        self._weights = (p * exp(self._tilts * (rows - self._top))).high.reshape(-1, len(p))

    def narrowed(self, scores: Array, box: Array) -> Array:
        """What is left of boxes [2, side, cell], given the cells' scores before the last cost."""
        highest = scores.max(axis=0)
        logits = ((exact(scores) - highest) / self.beta).high.clip(_LEAST_LOGIT)
        sums = (exact(self._weights) @ exp(exact(logits)).high).high
        sums = sums.reshape(*self._tilts.shape[:2], -1)
        lead = (exact(highest) - self.target) / self.beta
        best = ((np.log(sums) + lead.high) / self._tilts).argmin(axis=0)[None]  # Any would do.
        chosen, tilt = (np.take_along_axis(x, best, axis=0)[0] for x in (sums, self._tilts))
        minus_low, high = np.split((self._top + (log(exact(chosen)) + lead) / tilt).high, 2)
        low = -minus_low
        if self._are_quotients:  # A code that a context never gets keeps its whole range.
            (r_low, rest_low), (r_high, rest_high) = (np.split(end, 2) for end in (low, high))
            low = (1 / (self._shares + exact(rest_high.clip(_TINY)) / r_low.clip(0))).low
            high = (1 / (self._shares + exact(rest_low.clip(0)) / r_high.clip(_TINY))).high
        return np.array([np.fmax(box[0], low), np.fmin(box[1], high)])


def merged(program: Program, j: int, classes: Array) -> tuple[Program, Interval]:
    """The program with term j's values merged, and scores [y, 1] that lie above the difference."""
    term = program.terms[j]
    if not (isinstance(term, Information) and _is_kl(term)) or term.outcomes.variable.kept:
        raise Rejected("classes are merged, but the reward is not a mutual information")
    fine, p = term.outcomes, program.p
    program.work.plan("a merge", steps=(200 + len(fine)) * len(fine) * len(p))
    labels = np.unique(whole(classes, len(fine)), return_inverse=True)[1]
    table = np.eye(labels.max() + 1)[labels].T @ (fine.given_k * fine.prior)
    contexts, possible = np.zeros(len(table), int), np.ones(len(table), bool)
    coarse = Information(
        Outcomes(program.source, table.clip(0), contexts, possible, fine.variable), term.f
    )
    chord = term.by_code(fine.given_k / p) - coarse.by_code(coarse.outcomes.given_k / p)
    program = copy.copy(program)
    program.terms = [coarse if k == j else other for k, other in enumerate(program.terms)]
    return program, chord.T
