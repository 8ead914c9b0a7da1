"""Compare each figure that a file claims with what the verifier has recomputed."""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.records import version_2 as saved
from privfair_cvx._base.records.reading import Claim
from privfair_cvx._verify.checks import require
from privfair_cvx._verify.intervals import Interval, exact
from privfair_cvx._verify.program import Program, weighed

# A file's figures were computed in plain floating point, and may be off by this share.
_FIGURE_TOLERANCE = 1e-11
_SUM_ROUNDING = 1e-15  # What a weighted sum loses to rounding, for each unit of weight.
# A channel that scores no further than this above a bound ties with it.
_TIE = 1e-9
# Constraints hold only to a tolerance, so a channel may score this much above a true bound. It is
# then not optimal. Further above, the file's two bounds contradict each other.
_OVERDRAFT = 1e-6
# A solver makes the prices behind a shortfall sum to 1 only this finely.
_PRICE_TOLERANCE = 1e-6
# Intervals hold an infinite value as [the largest double, ∞]. Probabilities and weights then shrink
# the lower end, though not this far.
_LEAST_INFINITE = 1e200


def _total_weight(program: Program) -> float:
    return float(sum(map(abs, program.weights.values())))


def _scale(program: Program) -> float:
    """Tolerances shrink with an objective whose weights are all small."""
    return min(_total_weight(program), 1.0)


def _agrees(stated: float, value: Interval, scale: float = 1.0, rounding: float = 0.0) -> bool:
    if np.isinf(stated):
        return bool((value.high if stated > 0 else value.low) == stated)
    allowed = rounding + _FIGURE_TOLERANCE * (scale + abs(stated))
    return bool(value.low - allowed <= stated <= value.high + allowed)


def check_figures(program: Program, claim: Claim, values: list[Interval]) -> None:
    """The objective and the terms' values that are stated for a channel."""
    objective = program.sign * program.objective(values)
    rounding = _SUM_ROUNDING * _total_weight(program)
    for holder in (claim, claim.certificate):
        if (stated := getattr(holder, "objective", None)) is not None:
            reason = f"the objective is {float(objective.middle):.12g}, not {stated}"
            require(_agrees(stated, objective, _scale(program), rounding), reason)
    listed = getattr(claim, "values", ())
    require(len(listed) <= len(values), "it states more values than there are terms")
    for j, (stated, value) in enumerate(zip(listed, values, strict=False)):
        require(_agrees(stated, value), f"term {j} is {float(value.middle):.12g}, not {stated}")


def beats_its_bound(program: Program, objective: Interval, bound: float) -> bool:
    return bool(objective.low - bound > _TIE * _scale(program))


def check_gap(program: Program, certificate: saved.Certificate, objective: Interval) -> bool:
    """The channel's own bound and the gap. Return whether it is within the file's tolerance."""
    bounds = certificate.lower_bound, certificate.upper_bound
    own_side, bound = (program.sign * end for end in bounds[:: program.sign])
    if not certificate.feasible:
        claims_nothing = own_side == -np.inf and certificate.global_gap == np.inf
        require(claims_nothing, "it takes a bound from a channel that breaks a constraint")
        return False
    overdraft = _OVERDRAFT if program.budgets else _TIE
    require(not objective.low - bound > overdraft, "the channel itself scores above the bound")
    require(own_side == program.sign * certificate.objective, "its bounds do not agree")
    require(own_side < np.inf or is_infinite(objective), "the objective may well be finite")
    gap = np.inf if np.isnan(bound - own_side) else bound - own_side
    is_stated = np.isclose(certificate.global_gap, gap, rtol=_FIGURE_TOLERANCE, atol=0)
    require(is_stated, f"the global gap is {gap:.3g}")
    return bool(gap <= certificate.tolerance)


def is_infinite(objective: Interval) -> bool:
    return bool(objective.high == np.inf and objective.low > _LEAST_INFINITE)


def check_no_channel(program: Program, claim: Claim, certificate: saved.Certificate) -> None:
    """The figures beside a proof that no channel is feasible."""
    worst = -program.sign * np.inf
    is_empty = certificate.lower_bound == certificate.upper_bound == worst
    is_empty = is_empty and certificate.global_gap == np.inf and not certificate.feasible
    require(is_empty, "it claims a feasible channel, and that there is none")
    if claim.channel is None:
        stated = {certificate.objective, getattr(claim, "objective", worst)}
        has_parts = getattr(claim, "values", None) or getattr(claim, "blocks", None)
        require(stated == {worst} and not has_parts, "it states figures, but no channel")


def check_shortfall(program: Program, prices: list[float], bound: float, claimed: float) -> None:
    """How far any channel must miss a constraint, in that constraint's own units.

    The bound says that Σ price × miss is at least −bound. Take a channel that meets each constraint
    that the uniform constant channel meets. Its largest miss among the others, times the sum of
    their prices, is then at least −bound too.
    """
    n_codes = (program.n_codes or 1) if program.names_codes else 1
    values = program.values(exact(np.ones((len(program.source.possible), n_codes))) / n_codes)
    missed = [
        price
        for price, budget in zip(prices, program.budgets, strict=True)
        if (weighed(budget.coefficients, values) - exact(budget.limit)).low > 0
    ]
    # A miss too small for intervals to see leaves only the plainer claim, of all the constraints.
    shortfall = float((-exact(bound) / exact(missed if any(missed) else prices).sum()).low)
    is_proved = claimed <= shortfall * (1 + _PRICE_TOLERANCE)
    require(is_proved, f"the evidence proves a shortfall of only {shortfall:.12g}, not {claimed}")
