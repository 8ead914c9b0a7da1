"""Bound a curve between its points, once each point has been verified.

The objective is maximised, and the swept constraint is `sum <= limit`. Its *level* is the most
that the sum over the codes may be: the limit itself, or for a leakage that is a logarithm, the
number inside it. Between two neighbours, θ runs from 0 at the tighter level to 1 at the looser.

Above. A looser limit allows every channel that a tighter one does, so the looser point's bound
holds throughout. A proof that prices the constraint holds at every level, with price × level in
its bound, and so gives a line.

Below. The tighter point's channel is feasible throughout. A mixture of the two channels spends at
most the mixture of their levels, since costs are convex. It stays in every cone. And it scores
on their chord if the rewards are linear along it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from privfair_cvx._base.records import proofs
from privfair_cvx._base.records import results as saved
from privfair_cvx._base.records.curve import Curve, Mixing
from privfair_cvx._verify.kernel.caps import Leakage
from privfair_cvx._verify.kernel.checks import Array, require
from privfair_cvx._verify.kernel.conclusion import Finding, bound_and_prices
from privfair_cvx._verify.kernel.intervals import Interval, exact, joined, rounded_up
from privfair_cvx._verify.kernel.lagrangian import Elaborator
from privfair_cvx._verify.kernel.program import Total
from privfair_cvx._verify.kernel.terms import Cap, CodeEntropy, Sum

# A line was drawn in plain floating point, and may be too low by this share of its parts.
_LINE_ROUNDING = 1e-11
# A reward may bend under its chord by this share of its size. The bounds then allow for it.
_BEND = 1e-6


@dataclass(frozen=True)
class Band:
    """At every limit on one constraint, from the first point's to the last's, a channel within
    `slack` of feasible is within `gap` of the optimum."""

    constraint: int
    gap: float
    slack: float


@dataclass(frozen=True)
class _End:
    finding: Finding
    certificate: saved.Certificate
    slope: float | None


def check_curve(curve: Curve, findings: list[Finding], elaborate: Elaborator) -> Band:
    """`findings` are those of the points."""
    ends = []
    for finding, point, slope in zip(findings, curve.points, curve.slopes, strict=True):
        assert point.result is not None
        assert point.result.certificate is not None
        require(point.result.certificate.feasible, "a point's channel breaks a constraint")
        ends.append(_End(finding, point.result.certificate, slope))
    spans = [
        _Span(ends[k], ends[k + 1], curve.constraint).check(mixing, elaborate)
        for k, mixing in enumerate(curve.mixings)
    ]
    gaps, slacks = zip(*spans, strict=True)
    return Band(curve.constraint, max(gaps), max(slacks))


class _Span:
    """The limits between two neighbours."""

    def __init__(self, first: _End, second: _End, swept: int) -> None:
        one, other = (end.finding.program.constraints[swept].constant for end in (first, second))
        self.tight, self.loose = (first, second) if one < other else (second, first)
        self.program, self.swept, self.limits = (
            self.loose.finding.program,
            swept,
            sorted([one, other]),
        )

    def check(self, mixing: Mixing | None, elaborate: Elaborator) -> tuple[float, float]:
        """The gap and the slack, as in `Band`."""
        tight, loose = self.tight.finding.conclusion, self.loose.finding.conclusion
        above = [(loose.bound, loose.bound)]
        if self.loose.slope is not None:
            above = [self._line(self.loose, self.loose.finding.bound, self.loose.finding.prices)]
        if self.tight.slope is not None:
            certificate, sign = self.tight.certificate, self.program.sign
            again = bound_and_prices(self.program, certificate.proof, elaborate)
            above.append(self._line(self.tight, *again))
            claimed = certificate.upper_bound if sign > 0 else -certificate.lower_bound
            size = 1 + abs(claimed) + self.tight.slope * (1 + abs(float(self.limits[1])))
            is_held = above[-1][0] <= claimed + _LINE_ROUNDING * size
            require(is_held, "a line is lower than its proof allows")
        below, slack = (tight.reached, tight.reached), max(tight.slack, loose.slack)
        if mixing is not None:
            bends = self._bends(mixing)
            loss = _loss(self.program.aims, bends)
            below = _less(tight.reached, loss), _less(loose.reached, loss)
            slack = rounded_up(Fraction(slack) + _loss(self.program.constraints, bends))
        return _widest(above, below), slack

    def _width(self) -> Interval:
        """How far the level moves. The objective must be a sum over the codes too."""
        total, (tight, loose) = self.program.constraints[self.swept], self.limits
        require(not self._has_cap(self.program.aims[0]), "the objective is no sum over the codes")
        # Of the caps, only a leakage limits the same sum whatever the limit is.
        if total.alone is not None and isinstance(cap := self.program.terms[total.alone], Leakage):
            return (cap.level(loose) - cap.level(tight)).clip(0)
        require(not self._has_cap(total), f"{total.name} gives only steps")
        return exact(loose - tight)

    def _has_cap(self, total: Total) -> bool:
        return any(isinstance(self.program.terms[j], Cap) for j in total.weights)

    def _line(self, end: _End, bound: float, prices: list[Array]) -> tuple[float, float]:
        """From a point's proof, checked at the looser limit. Whatever else it takes from that limit
        is true at a tighter one too, so it holds throughout, with its price on the level."""
        is_one = isinstance(
            end.certificate.proof, proofs.Boxes | proofs.Rays | proofs.DataProcessing
        )
        require(is_one, "a line has no price")
        price = prices[0][self.swept]
        require(end.slope == price, f"a line has the slope {end.slope}, but its proof {price}")
        return float((exact(bound) - self._width() * price).high), bound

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
        is_concave = any(isinstance(term, CodeEntropy) for term in program.terms)
        require(not is_concave, "a mixture of two channels may have a higher H(U)")
        totals = [*program.aims, *program.constraints]
        wanted = {j for total in totals for j, weight in total.weights.items() if weight > 0}
        values, bends = program.values(middle), {}
        for j in (j for j in wanted if isinstance(program.terms[j], Sum)):
            bend = float((one.values[j] + other.values[j] - 2 * values[j]).high)
            is_flat = bend <= _BEND * (1 + abs(float(values[j].low)))
            require(is_flat, f"term {j} falls under the chord of two channels that are mixed")
            bends[j] = Fraction(max(bend, 0.0))
        return bends


def _loss(totals: list[Total], bends: dict[int, Fraction]) -> Fraction:
    """The most that the bends take from any of these totals."""
    losses = (sum(max(t.weights.get(j, 0), 0) * bend for j, bend in bends.items()) for t in totals)
    return Fraction(max(losses))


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
