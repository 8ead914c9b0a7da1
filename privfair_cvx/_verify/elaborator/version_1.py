"""The multipliers of format version 1, as later versions hold them."""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.records.old.results_1 import LEAKAGE, UNFAIRNESS, Simplices
from privfair_cvx._base.records.proofs import Charge, Duals, FirstJoint
from privfair_cvx._verify.kernel.checks import Array, shaped
from privfair_cvx._verify.kernel.program import Program
from privfair_cvx._verify.kernel.source import Outcomes
from privfair_cvx._verify.kernel.terms import Information


def in_todays_form(
    program: Program, evidence: Simplices | FirstJoint
) -> tuple[Duals, list[Charge], Array]:
    """The duals, the charges and their table. α and β are the weights, or the budgets' prices."""
    limited = {total.alone: k for k, total in enumerate(program.constraints)}
    prices, leakage = np.zeros(len(program.constraints)), program.terms[LEAKAGE]
    for j, rate in ((LEAKAGE, evidence.beta), (UNFAIRNESS, evidence.alpha)):
        if j in limited and rate < np.inf:
            prices[limited[j]] = rate
    groups, n_cells = program.terms[UNFAIRNESS].outcomes, evidence.nu.size
    sigma = shaped(evidence.sigma, n_cells, len(groups)).T
    if evidence.alpha == np.inf:
        charges = [Charge("cone", UNFAIRNESS, limited[UNFAIRNESS])]
    else:
        charges = [Charge("cost", UNFAIRNESS)]
        sigma = _shifted(groups, sigma, evidence.alpha) if evidence.alpha else 0 * sigma
    duals = Duals(evidence.multipliers, prices, floor=getattr(evidence, "floor_duals", None))
    if not evidence.beta:
        return duals, charges, sigma
    assert isinstance(leakage, Information)
    # Version 1 took the conjugate of f itself, with no tilt.
    level = shaped(evidence.nu, n_cells) + evidence.beta * leakage.f.tilt
    charges.append(Charge("absorbed", LEAKAGE, tangent_points=evidence.tangent_points))
    return duals, charges, np.vstack([sigma, level])


def _shifted(outcomes: Outcomes, sigma: Array, alpha: float) -> Array:
    """The best shift under KL, which version 1 left to the reader. Any would be sound."""
    first, share = np.cumsum(outcomes.sizes) - outcomes.sizes, outcomes.share.middle
    sigma = sigma - np.maximum.reduceat(sigma, first)[outcomes.context]
    means = np.add.reduceat(share * np.exp(sigma / alpha), first)
    return sigma - alpha * np.log(means)[outcomes.context]
