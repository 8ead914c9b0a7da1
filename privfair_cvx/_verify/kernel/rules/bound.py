"""The choice of rule, and the three rules that need no cells."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from privfair_cvx._base.records import proofs
from privfair_cvx._verify.kernel.checks import Rejected, Unverifiable, require
from privfair_cvx._verify.kernel.intervals import Interval, exact
from privfair_cvx._verify.kernel.lagrangian import Elaborator, Ledger
from privfair_cvx._verify.kernel.program import Program, Total
from privfair_cvx._verify.kernel.rules.boxes import bound_on_boxes
from privfair_cvx._verify.kernel.rules.code_trees import bound_on_trees
from privfair_cvx._verify.kernel.rules.rays import bound_on_rays
from privfair_cvx._verify.kernel.rules.retired import assigned_programs, bound_on_simplices


def proved_bound(program: Program, proof: proofs.Evidence, elaborate: Elaborator) -> float:
    match proof:
        case proofs.DataProcessing():
            dual = elaborate(program, proof)
            return Ledger(program, dual.prices, dual.cases, dual.moved).bound()
        case proofs.Constant():
            return _bound_on_constant_channels(program)
        case proofs.Bisection():
            return _bound_by_bisection(program, proof, elaborate)
        case proofs.Boxes():
            return bound_on_boxes(program, proof, elaborate)
        case proofs.FixedCodes():
            return bound_on_trees(program, proof, elaborate)
        case proofs.Rays():
            return bound_on_rays(program, proof, elaborate)
        case proofs.Simplices():
            return bound_on_simplices(program, proof, elaborate)
        case proofs.Assignments():
            cases = zip(assigned_programs(program, len(proof.proofs)), proof.proofs, strict=True)
            return max(proved_bound(case, own, elaborate) for case, own in cases)
    raise Unverifiable(f"the verifier has no rule for {type(proof).__name__}")


def _bound_on_constant_channels(program: Program) -> float:
    """Where a constraint leaves the code independent of the data, each term is at its least."""
    zeros = [c.alone for c in program.constraints if c.alone is not None and c.constant <= 0]
    blurs = [program.terms[j].blur() for j in zeros if program.terms[j].outcomes.is_data]
    proved = [blur for blur in blurs if blur is not None]
    require(len(proved) and not program.names_codes, "no constraint makes the channel constant")
    # Within the blur, a channel is a constant one with at most this share of another mixed in.
    share, values = (min(proved) / program.p).max().clip(0, 1), []
    for j, term in enumerate(program.terms):
        values.append(term.least())
        if share.high > 0 and any(aim.weights.get(j, 0) > 0 for aim in program.aims):
            values[j] += share * (term.greatest() - term.least()) * Interval(0.0, 1.0)
    return float(np.nan_to_num(program.objective(values).high, nan=np.inf, posinf=np.inf))


def _bound_by_bisection(program: Program, proof: proofs.Bisection, elaborate: Elaborator) -> float:
    """If no feasible channel keeps the one minimised term within a limit, each is above it."""
    aim, limit = program.aims[0], Fraction(proof.limit)
    if len(program.aims) > 1 or aim.alone is None:
        raise Rejected("the objective is not one term, so a limit on it bounds nothing")
    limited = Total({aim.alone: Fraction(-1)}, limit, name="the minimised term's limit")
    bound = proved_bound(program.without_objective(limited), proof.proof, elaborate)
    require(bound < 0, f"the evidence does not rule out every channel within {proof.limit}")
    return float(exact(aim.constant + aim.weights[aim.alone] * limit).high)
