"""The evidence of format version 1, put in the form that the checks of version 2 take."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._base.records.proofs import Charge, Duals, FirstJoint
from privfair_cvx._base.records.version_1 import LEAKAGE, UNFAIRNESS, UTILITY, Simplices
from privfair_cvx._verify.checks import STEPS_PER_CALL, Array, require, shaped, whole
from privfair_cvx._verify.intervals import Interval, exact, exp, log
from privfair_cvx._verify.lagrangian import Lagrangian
from privfair_cvx._verify.program import Program
from privfair_cvx._verify.terms.information import Information
from privfair_cvx._verify.terms.ldp import LDP
from privfair_cvx._verify.terms.roles import Setting
from privfair_cvx._verify.terms.total_variation import TotalVariation


def _lagrangian(
    program: Program, evidence: Simplices | FirstJoint, floor: Array | None = None
) -> tuple[Lagrangian, Array]:
    """With the costs taken up, and their multipliers as a table [row, cell].

    The evidence has its own α and β: each is the price of a budget, or at most the weight.
    """
    prices, rates = (
        [0.0] * len(program.budgets),
        {LEAKAGE: evidence.beta, UNFAIRNESS: evidence.alpha},
    )
    budgets = {budget.alone: k for k, budget in enumerate(program.budgets)}
    for j, rate in rates.items():
        highest = np.inf if j in budgets else -program.weights.get(j, 0)
        require(0 <= rate <= highest, "the proof's alpha or beta is not the problem's")
        if j in budgets and rate < np.inf:
            prices[budgets[j]] = rate
    lagrangian = Lagrangian(program, Duals(evidence.multipliers, np.array(prices), floor=floor))
    unfairness, n_cells = lagrangian.information(UNFAIRNESS), evidence.nu.size
    sigma = shaped(evidence.sigma, n_cells, unfairness.width).T
    if evidence.alpha == np.inf:
        lagrangian.take_cost(Charge("cone", UNFAIRNESS, budgets[UNFAIRNESS]))
    else:
        lagrangian.take_cost(Charge("cost", UNFAIRNESS), evidence.alpha)
        sigma = _shifted(unfairness, sigma, evidence.alpha) if evidence.alpha else sigma
    absorbed = Charge("absorbed", LEAKAGE, tangent_points=evidence.tangent_points)
    lagrangian.take_cost(absorbed, evidence.beta)
    # Version 1 took the conjugate of f itself, with no tilt.
    nu = shaped(evidence.nu, n_cells) + evidence.beta * lagrangian.information(LEAKAGE).f.tilt
    return lagrangian, np.vstack([sigma, nu])


def _shifted(unfairness: Information, sigma: Array, alpha: float) -> Array:
    """The best shift under KL, which version 1 left to the reader. Any would be sound."""
    outcomes = unfairness.outcomes
    first, share = np.cumsum(outcomes.sizes) - outcomes.sizes, outcomes.share.middle
    sigma = sigma - np.maximum.reduceat(sigma, first)[outcomes.context]
    means = np.add.reduceat(share * np.exp(sigma / alpha), first)
    return sigma - alpha * np.log(means)[outcomes.context]


class SimplexCover:
    """Each cell is a simplex of beliefs about the label, with a plane above the utility on it."""

    def __init__(self, program: Program, proof: Simplices) -> None:
        self.program, self.proof = program, proof

    def replay(self) -> None:
        """Halving a cell at a time keeps the simplex covered. Vertices are [cell, vertex, s]."""
        n_classes, proof = self.program.terms[UTILITY].width, self.proof
        splits = whole(proof.splits, len(proof.splits), 3)
        n_cells = len(splits) + 1
        for name in ("planes", "sigma", "nu"):
            count = len(getattr(proof, name))
            require(count == n_cells, f"{n_cells} cells cover the simplex, but {name} has {count}")
        size = n_cells * n_classes**2
        self.program.work.plan(
            f"a cover of {n_cells:,} simplices of {n_classes:,} classes",
            steps=20 * size + n_cells * STEPS_PER_CALL / 10,
            entries=size,
        )
        cell, i, j = splits.T
        fits = (cell < np.arange(1, n_cells)) & (i < j) & (j < n_classes)
        require(fits, "a split names no edge of any cell")
        self.cells = cells = np.empty((n_cells, n_classes, n_classes))
        cells[0] = np.eye(n_classes)
        for count, (cell, i, j) in enumerate(splits.tolist(), start=1):
            cells[count] = cells[cell]
            middle = (cells[cell, i] + cells[cell, j]) / 2
            cells[cell, i] = cells[count, j] = middle
        require(cells * 2.0**52 % 1 == 0, "a cell is too small for its midpoints to be exact")

    def bound(self) -> float:
        lagrangian, table = _lagrangian(self.program, self.proof)
        weight, label = lagrangian.take_reward(UTILITY), self.program.terms[UTILITY].outcomes
        planes, reduced_costs = shaped(self.proof.planes, *self.cells.shape[:2]), []
        for batch in lagrangian.batches(len(planes)):
            # The utility is convex, so a plane above it at the vertices is above it on the cell.
            beliefs = exact(self.cells[batch])
            heights = weight * log(beliefs / label.prior.T) - planes[batch, None]
            lifted = planes[batch].T + exact((beliefs * heights).sum(2).high.max(axis=1))
            scores = lagrangian.scores + label.scores(lifted)
            reduced_costs.append(lagrangian.reduced_costs(scores, table[:, batch]).max())
        return lagrangian.bound(np.max(reduced_costs))


def joint_dual(program: Program, evidence: FirstJoint, n_codes: int) -> float:
    """Each cap adds a term that no feasible channel makes negative."""
    shape, label = (len(program.p), n_codes), program.terms[UTILITY].outcomes
    lagrangian, table = _lagrangian(program, evidence, shaped(evidence.floor_duals, *shape))
    decoders = lagrangian.take_reward(UTILITY) * exact(shaped(evidence.scores, len(label), n_codes))
    scores = lagrangian.scores + label.scores(decoders)
    limits: dict[Any, Interval] = {
        type(program.terms[budget.alone or 0]): exact(budget.limit) for budget in program.budgets
    }
    if evidence.gap_duals.any():
        groups = TotalVariation(Setting(program.source, n_codes), "Z")
        gaps = shaped(evidence.gap_duals, groups.width, n_codes)
        scores += groups.scores(gaps)
        spreads = exact(gaps.max(axis=1)) - gaps.min(axis=1)
        lagrangian.constant += limits.get(TotalVariation, 1.0) * spreads.sum()
    pushes = exact(shaped(evidence.ldp_duals, *shape))
    shrunk = exp(-limits[LDP]) * pushes if LDP in limits else 0.0 * pushes
    lagrangian.constant -= exact(np.minimum(pushes.low, shrunk.low)).sum().clip(-np.inf, 0).sum()
    scores += pushes / program.p[:, None]
    return lagrangian.bound(lagrangian.reduced_costs(scores, table).max())
