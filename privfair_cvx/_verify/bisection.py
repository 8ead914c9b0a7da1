"""The bound on a minimised cap: no feasible channel keeps the cap within some limit."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from privfair_cvx._base.records.proofs import Bisection
from privfair_cvx._verify.checks import require
from privfair_cvx._verify.intervals import exact
from privfair_cvx._verify.program import Program


def bound_by_bisection(
    program: Program, evidence: Bisection, bound_of: Callable[[Program, Any], float]
) -> float:
    """`bound_of` checks a proof on a program with no objective, where a feasible channel scores 0.

    If that bound is negative, every feasible channel has a cap above the limit.
    """
    j, limit = program.minimised_cap, Fraction(evidence.limit)
    require(j is not None, "the objective is not one cap, so a limit on it bounds nothing")
    assert j is not None
    bound = bound_of(program.with_limit(j, limit), evidence.proof)
    require(bound < 0, f"the evidence does not rule out every channel within {evidence.limit}")
    return float(exact(program.constant + program.weights[j] * limit).high)
