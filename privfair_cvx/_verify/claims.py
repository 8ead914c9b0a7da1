"""Compare each figure that a file claims with what the verifier has recomputed.

The theorem rests on none of this. It states the kernel's own figures, and any miss of a constraint.
"""

from __future__ import annotations

import numpy as np

from privfair_cvx._base.records import results as saved
from privfair_cvx._base.records.reading import Claim
from privfair_cvx._verify.kernel.checks import Rejected, require
from privfair_cvx._verify.kernel.conclusion import Finding
from privfair_cvx._verify.kernel.intervals import Interval, exact
from privfair_cvx._verify.kernel.program import Program, Total
from privfair_cvx._verify.kernel.terms import Decisions, Linear, Term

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
# A constraint may be missed by this share of its limit, or of its terms' range if that is wider and
# at most 1. A limit of zero that a constant channel meets can be met far more finely.
_TOLERANCE, _TOLERANCE_AT_ZERO = 1e-9, 1e-12
_MOST_OF_A_LIMIT = 1e-6  # But no limit other than zero may be missed by more than this share of it.
_ROUNDING = 1e-13  # The share of a term's size that plain floating point may lose.


def require_feasible(program: Program, values: list[Interval]) -> None:
    """An interval may be wider than the tolerance, but only by the rounding of its terms."""
    for total in program.constraints:
        excess, allowed, width = -total.at(values), 0.0, 0.0
        if not excess.high <= 0:
            allowed, width = _allowed_miss(program, total, values)
        if not (excess.low <= allowed and excess.high <= allowed + width):
            raise Rejected(f"the channel misses {total.name} by {float(excess.high):.3g}")


def _allowed_miss(program: Program, total: Total, values: list[Interval]) -> tuple[float, float]:
    """The miss that is allowed, and the further width that its interval may have."""
    limit, floor, rounding, width = abs(float(total.constant)), 0.0, 0.0, 0.0
    for j, weight in total.weights.items():
        term, share = program.terms[j], abs(float(weight))
        (spread, magnitude), size = _extent(term), abs(float(values[j].middle))
        floor += share * min(spread, 1.0)
        size = size if size < np.inf else 0.0
        rounding += share * (size if isinstance(term, Linear) else max(size, min(magnitude, 1.0)))
        width += share * magnitude
    allowed = min(_TOLERANCE * max(limit, floor), _MOST_OF_A_LIMIT * limit)
    if limit <= 4 * total.doubt:
        is_firm = all(w < 0 and not program.terms[j].names_codes for j, w in total.weights.items())
        is_firm = is_firm and total.at([term.least() for term in program.terms]).high >= 0
        allowed = (_TOLERANCE_AT_ZERO if is_firm else _TOLERANCE) * floor
    return allowed + _ROUNDING * rounding, _ROUNDING * width


def _extent(term: Term) -> tuple[float, float]:
    """A term's range, and the size of the numbers that its value is computed from."""
    least, greatest = float(term.least().low), float(term.greatest().high)
    largest = max(abs(least), abs(greatest))
    # A gain, a distortion or a user's own function is in the user's units.
    has_units = isinstance(term, Linear | Decisions) or least > 0 or term.least().high < 0
    return greatest - least, largest if has_units and largest < np.inf else 1.0


def _total_weight(program: Program) -> float:
    return float(max(sum(map(abs, aim.weights.values())) for aim in program.aims))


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
    overdraft = _OVERDRAFT if program.constraints else _TIE
    require(not objective.low - bound > overdraft, "the channel itself scores above the bound")
    require(own_side == program.sign * certificate.objective, "its bounds do not agree")
    gap = np.inf if np.isnan(bound - own_side) else bound - own_side
    is_stated = np.isclose(certificate.global_gap, gap, rtol=_FIGURE_TOLERANCE, atol=0)
    require(is_stated, f"the global gap is {gap:.3g}")
    return bool(gap <= certificate.tolerance)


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


def check_shortfall(finding: Finding, claimed: float) -> None:
    """How far any channel must miss a constraint, in that constraint's own units.

    The bound says that Σ price × miss is at least −bound. Take a channel that meets each constraint
    that the uniform constant channel meets. Its largest miss among the others, times the sum of
    their prices, is then at least −bound too.
    """
    require(len(finding.prices), "only a proof with prices can rule every channel out")
    program, bound, prices = finding.program, finding.bound, np.max(finding.prices, axis=0)
    n_codes = (program.n_codes or 1) if program.names_codes else 1
    values = program.values(exact(np.ones((len(program.source.possible), n_codes))) / n_codes)
    totals = zip(prices, program.constraints, strict=True)
    missed = [price for price, total in totals if total.at(values).high < 0]
    # A miss too small for intervals to see leaves only the plainer claim, of all the constraints.
    shortfall = float((-exact(bound) / exact(missed if any(missed) else prices).sum()).low)
    is_proved = claimed <= shortfall * (1 + _PRICE_TOLERANCE)
    require(is_proved, f"the evidence proves a shortfall of only {shortfall:.12g}, not {claimed}")
