"""Bound a curve between its points, once each point has been verified.

The objective is maximised, and the swept constraint is `sum <= limit`. Its *level* is the most
that the sum over the codes may be: the limit itself, or for a leakage that is a logarithm, the
number inside it. Between two neighbours, θ runs from 0 at the tighter level to 1 at the looser.

Above. A looser limit allows every channel that a tighter one does, so the looser point's bound
holds throughout. A proof that prices the constraint holds at every level, with price × level in
its bound, and so gives a line.

Below. The tighter point's channel is feasible throughout. A mixture of the two channels spends at
most the mixture of their levels, since costs are convex, and scores on their chord if the rewards
are linear along it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from privfair_cvx._base.records import proofs
from privfair_cvx._base.records import version_2 as saved
from privfair_cvx._base.records.curve import Curve, Mixing
from privfair_cvx._verify.checks import require
from privfair_cvx._verify.findings import Finding
from privfair_cvx._verify.intervals import Interval, exact, joined, rounded_up
from privfair_cvx._verify.program import Program, Weights
from privfair_cvx._verify.terms.roles import Cap, Cone, LevelledCost, Reward
from privfair_cvx._verify.terms.sibson import MaximalLeakage

# A line was drawn in plain floating point, and may be too low by this share of its parts.
_LINE_ROUNDING = 1e-11
# A reward may bend under its chord by this share of its size. The bounds then allow for it.
_BEND = 1e-6

BoundOf = Callable[[Program, saved.Certificate], float]


@dataclass(frozen=True)
class CurveFinding:
    """At every limit, a channel within `slack` of feasible is within `gap` of the optimum."""

    gap: float
    slack: float


@dataclass(frozen=True)
class _End:
    finding: Finding
    certificate: saved.Certificate
    slope: float | None


def check_curve(curve: Curve, findings: list[Finding], bound_of: BoundOf) -> CurveFinding:
    """`findings` are those of the points, and `bound_of` checks a proof on any program."""
    ends = []
    for finding, point, slope in zip(findings, curve.points, curve.slopes, strict=True):
        assert point.result is not None
        assert point.result.certificate is not None
        require(point.result.certificate.feasible, "a point's channel breaks a constraint")
        ends.append(_End(finding, point.result.certificate, slope))
    spans = [
        _Span(ends[k], ends[k + 1]).check(mixing, bound_of)
        for k, mixing in enumerate(curve.mixings)
    ]
    return CurveFinding(max(span.gap for span in spans), max(span.slack for span in spans))


class _Span:
    """The limits between two neighbours."""

    def __init__(self, first: _End, second: _End) -> None:
        pairs = list(zip(*(end.finding.program.budgets for end in (first, second)), strict=True))
        moved = [k for k, (one, other) in enumerate(pairs) if one.limit != other.limit]
        require(len(moved) == 1, "the curve's constraint is not one inequality")
        self.swept = moved[0]
        one, other = pairs[self.swept]
        self.tight, self.loose = (first, second) if one.limit < other.limit else (second, first)
        self.program = self.loose.finding.program

    def check(self, mixing: Mixing | None, bound_of: BoundOf) -> CurveFinding:
        tight, loose = self.tight.finding, self.loose.finding
        above = [self._from_the_looser()]
        if self.tight.slope is not None:
            above.append(self._from_the_tighter(bound_of))
        below, slack = (tight.reached, tight.reached), max(tight.slack, loose.slack)
        if mixing is not None:
            bends = self._bends(mixing)
            loss = _loss(self.program.weights, bends)
            below = _less(tight.reached, loss), _less(loose.reached, loss)
            wanted = [{j: -c for j, c in b.coefficients.items()} for b in self.program.budgets]
            slack = rounded_up(Fraction(slack) + max(_loss(w, bends) for w in wanted))
        return CurveFinding(_widest(above, below), slack)

    def _width(self) -> Interval:
        """How far the level moves. The objective must be a sum over the codes too."""
        budget, terms = self.program.budgets[self.swept], self.program.terms
        limits = [end.finding.program.budgets[self.swept].limit for end in (self.tight, self.loose)]
        require(not self._has_cap(self.program.weights), "the objective is no sum over the codes")
        # Of the caps, only these two limit the same sum whatever the limit is.
        if budget.alone is not None and isinstance(term := terms[budget.alone], MaximalLeakage):
            return (term.level(limits[1]) - term.level(limits[0])).clip(0)
        require(not self._has_cap(budget.coefficients), f"{budget.name} gives only steps")
        return exact(limits[1] - limits[0])

    def _has_cap(self, weights: Weights) -> bool:
        return any(isinstance(self.program.terms[j], Cap) for j in weights)

    def _rise(self, end: _End) -> Interval:
        """How much a point's line rises over the span."""
        proof = end.certificate.proof
        require(isinstance(proof, proofs.Boxes | proofs.DataProcessing), "a line has no price")
        price = proof.duals.prices[self.swept] if isinstance(proof, proofs.Boxes) else 0.0
        require(end.slope == price, f"a line has the slope {end.slope}, but its proof {price}")
        return self._width() * price

    def _from_the_looser(self) -> tuple[float, float]:
        """Whatever else a proof takes from its limit is true at a tighter one too."""
        bound = self.loose.finding.bound
        if self.loose.slope is None:
            return bound, bound
        return float((exact(bound) - self._rise(self.loose)).high), bound

    def _from_the_tighter(self, bound_of: BoundOf) -> tuple[float, float]:
        """The proof is checked again at the looser limit, and so holds everywhere before it."""
        rise, certificate = self._rise(self.tight), self.tight.certificate
        there = bound_of(self.program, certificate)
        here = float((exact(there) - rise).high)
        claimed = certificate.upper_bound if self.program.sign > 0 else -certificate.lower_bound
        size = 1 + abs(claimed) + (self.tight.slope or 0.0) * (1 + abs(self._limit))
        require(here <= claimed + _LINE_ROUNDING * size, "a line is lower than its proof allows")
        return here, there

    @property
    def _limit(self) -> float:
        return float(self.program.budgets[self.swept].limit)

    def _bends(self, mixing: Mixing) -> dict[int, Fraction]:
        """For each reward, how far a mixture may fall under the chord of its values.

        That distance is concave in θ and zero at both ends, so it is at most twice its value at ½.
        """
        self._width()
        program, (one, other) = self.program, (e.finding.witness for e in (self.tight, self.loose))
        assert one is not None
        assert other is not None
        if mixing == "entry_by_entry":
            require(one.channel.shape == other.channel.shape, "two channels differ in their codes")
            middle = (one.channel + other.channel) / 2
        else:
            middle = joined([one.channel.T, other.channel.T]).T / 2
            require(not program.names_codes, "channels with named codes are put side by side")
            require(not program.floor, "channels side by side would break the floor")
            fits = middle.shape[1] <= (program.n_codes or math.inf)
            require(fits, "channels side by side have too many codes")
            caps = [term for term in program.terms if isinstance(term, Cap)]
            known = all(isinstance(cap, Cone | LevelledCost) for cap in caps)
            require(known, "a limit may not hold of channels side by side")
        wanted = {j for j, weight in program.weights.items() if weight > 0}
        wanted |= {j for b in program.budgets for j, c in b.coefficients.items() if c < 0}
        values, bends = program.values(middle), {}
        for j in (j for j in wanted if isinstance(program.terms[j], Reward)):
            bend = float((one.values[j] + other.values[j] - 2 * values[j]).high)
            is_flat = bend <= _BEND * (1 + abs(float(values[j].low)))
            require(is_flat, f"term {j} falls under the chord of two channels that are mixed")
            bends[j] = Fraction(max(bend, 0.0))
        return bends


def _loss(weights: Weights, bends: dict[int, Fraction]) -> Fraction:
    return sum((weights[j] * bends[j] for j in bends if weights.get(j, 0) > 0), Fraction(0))


def _less(value: float, loss: Fraction) -> float:
    return float((exact(value) - exact(loss)).low)


def _widest(above: list[tuple[float, float]], below: tuple[float, float]) -> float:
    """The most by which the lowest of some lines is over another. Each is given by its two ends.

    That distance is concave in θ, so it is greatest at an end or where the lines cross.
    """
    lines = [line for line in above if all(map(math.isfinite, line))]
    if not lines or not all(map(math.isfinite, below)):
        return math.inf
    gaps = [[Fraction(a) - Fraction(b) for a, b in zip(line, below, strict=True)] for line in lines]
    before, after = (gaps[0][end] - gaps[-1][end] for end in (0, 1))
    places = [
        Fraction(0),
        Fraction(1),
        *([before / (before - after)] if before * after < 0 else []),
    ]
    return rounded_up(max(min(a + theta * (b - a) for a, b in gaps) for theta in places))
