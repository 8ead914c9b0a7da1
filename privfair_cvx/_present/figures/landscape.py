"""The heights in a picture of a certificate.

At the proof's multipliers λ, a code with posterior q scores φ(q) − λ·(q − p), and a channel's
objective is the mean score of its codes. The proof shows that no code scores above the bound.
Scores here are of what is maximised, so those of a minimised objective are negated.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.results import Certificate
from privfair_cvx._model.sources.chances import codes_in_use
from privfair_cvx._model.terms.f_information import Information
from privfair_cvx._solve.column_generation.cell_solver import CellSolver
from privfair_cvx._solve.column_generation.cells import CellBatch
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian

_MANY_SCORES = 2_000  # With more symbols times roots, each height is slow to find.


class Landscape:
    """The scores of a certificate that has multipliers.

    A *belief* is p(k|u) over the outcomes of the rewarded informations, side by side. Outcomes of
    zero probability are left out. A *root* is a named code, or a choice of actions.

    Attributes:
        bound: What no code scores above.
        rewarded: The rewarded informations, as terms.
        slow: Whether a picture should make do with few heights.
        shares, beliefs, roots, scores: For each code in use: p(u), its belief as [u, k], its best
            root, and its score.
    """

    def __init__(self, certificate: Certificate) -> None:
        proof, instance = certificate._proof, Instance.of(certificate.problem.program)
        assert proof.duals is not None
        self.bound = proof.bound
        self._precision = 1e-4 * max(abs(proof.bound), 1e-3)  # Well under a pixel.
        self.lagrangian = lagrangian = Lagrangian(
            instance.in_phase_one() if proof.in_phase_one else instance,
            proof.duals,
            self._precision,
            move=False,
        )
        terms = instance.statement._terms
        self.rewarded = [
            terms[charge.term] for charge in lagrangian.charges if charge.role == "reward"
        ]
        self._solver = CellSolver(lagrangian, Effort(self._precision, None, math.inf), boxed=False)
        size = len(instance.p) * lagrangian.n_roots * (1 if self._solver.batched else 30)
        self.slow = size > _MANY_SCORES

        channel = np.empty((len(instance.p), 0))
        if certificate.channel is not None:
            channel = certificate.channel[instance.support]
        codes = codes_in_use(instance.p @ channel)
        self.shares = instance.p @ channel[:, codes]
        t = channel[:, codes] / self.shares  # q / p
        self.beliefs = (lagrangian.boxed.joint @ t).T
        linear = (instance.p[:, None] * lagrangian.roots).T @ t
        if instance.n_named_codes:
            linear[lagrangian.root_codes[:, None] != codes] = -np.inf
        self.roots = linear.argmax(axis=0)
        self.scores = lagrangian.constant + lagrangian.reduced_cost(
            t, lagrangian.roots[:, self.roots]
        )

    @property
    def has_heights(self) -> bool:
        """Whether each reward on a box is an f-information, whose tangent follows from a belief."""
        return all(measure.f_information is not None for measure, _, _ in self.lagrangian.rewards)

    def best(self, beliefs: Array) -> Array:
        """The best score of a code that the server reads as each positive belief `[i, k]`."""
        rates = beliefs.T / self.lagrangian.boxed.prior[:, None]
        scores = np.zeros((len(self.lagrangian.p), len(beliefs)))
        for measure, weight, rows in self.lagrangian.rewards:
            # The same information, on a source whose symbols are its outcomes, takes their rates.
            direct = replace(measure.outcomes, p=measure.outcomes.prior, table=None)
            decoders = Information(direct, measure.f_information.f).tangent(rates[rows])
            scores += weight * measure.decoder_scores(decoders)
        roots = self.lagrangian.roots.T
        return np.max([self._highest(scores + root[:, None]) for root in roots], axis=0)

    def best_by_root(self, roots: Array) -> Array:
        """The best score of a code with each root, where no information is rewarded."""
        return self._highest(self.lagrangian.roots[:, roots])

    def _highest(self, scores: Array) -> Array:
        cells = CellBatch.of(self.lagrangian, scores, np.ones(scores.shape))
        self._solver.solve(cells, -np.inf, self._precision / 10)
        return self.lagrangian.constant + cells.upper
