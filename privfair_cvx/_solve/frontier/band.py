"""The bounds on a curve between two limits at which it was solved.

Here the objective is maximised, and the swept constraint is `sum <= limit`. Its *level* is the most
that the sum over the codes may be: the limit itself, or for `maximal_leakage` and `sibson` the
number inside the logarithm. Between two neighbours, θ runs from 0 at the tighter level to 1 at the
looser.

A proof's bound is a constant plus price × level, so it gives a line above the optimum. A mixture of
two channels gives a chord below it. Where either is missing, the optimum still never falls as the
limit loosens, and that side of the band is a step.

References:
    Rote, "The convergence rate of the sandwich algorithm for approximating convex functions",
    Computing 48 (1992).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.curve import Mixing
from privfair_cvx._base.records.proofs import Boxes, DataProcessing
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.language.results import Result
from privfair_cvx._model.language.statement import Statement
from privfair_cvx._model.terms.roles import Cap, LevelledCost, Measure

# Each side of the band moves out by this share of its height, which covers its own rounding.
_ROUNDING = 1e-12
# A reward that bends under its chord by less than this share of its size is linear along it.
_BEND = 1e-9


@dataclass(frozen=True, eq=False)
class Swept:
    """One constraint of a program, whose limit varies."""

    program: Statement
    position: int

    @cached_property
    def sense(self) -> int:
        """1 if a higher limit is a looser one, and otherwise -1."""
        return 1 if self.program.subject_to[self.position].sense == "<=" else -1

    @cached_property
    def _measures(self) -> list[Measure]:
        measures = dict(zip(self.program._terms, self.program._measures, strict=True))
        parts = self.program.subject_to[self.position].term._sum().parts
        return [measures[term] for term, weight in parts if weight]

    @cached_property
    def has_level(self) -> bool:
        """Whether the limit is on one fixed sum over the codes, and the objective is one too."""
        measures = dict(zip(self.program._terms, self.program._measures, strict=True))
        aims = [measures[term] for term, weight in self.program._gain.parts if weight]
        is_plain = not any(isinstance(measure, Cap | LevelledCost) for measure in aims)
        return is_plain and not any(isinstance(measure, Cap) for measure in self._measures)

    def level(self, limit: float) -> float:
        if self.has_level and self._measures and isinstance(self._measures[0], LevelledCost):
            return self._measures[0].level(limit)[0]
        return self.sense * limit


@dataclass(frozen=True, eq=False)
class Knot:
    """A limit at which the program was solved.

    Attributes:
        slope: That of its line against the level, or None if its proof gives no line.
    """

    swept: Swept
    limit: float
    result: Result
    slope: float | None

    @classmethod
    def of(cls, swept: Swept, result: Result) -> Knot:
        assert result.certificate is not None
        proof, slope = result.certificate._proof, None
        if swept.has_level and isinstance(proof.evidence, DataProcessing):
            prices = proof.evidence.prices
            slope = 0.0 if prices is None else float(prices[swept.position])
        elif swept.has_level and isinstance(boxes := proof.evidence, Boxes):
            # A limit of zero may be held code by code, and then it has no finite price.
            cones = [charge.constraint for charge in boxes.charges]
            if swept.position not in cones:
                slope = float(boxes.duals.prices[swept.position])
        return cls(swept, result.problem.subject_to[swept.position].limit, result, slope)

    @cached_property
    def level(self) -> float:
        return self.swept.level(self.limit)

    @property
    def bound(self) -> float:
        assert self.result.certificate is not None
        return self.result.certificate._proof.bound

    @cached_property
    def reached(self) -> float:
        """The channel's objective, less what it may gain by missing the limit within tolerance."""
        program, position = self.result.problem, self.swept.position
        values = dict(zip(program._terms, self.result.values.values(), strict=True))
        total = program.subject_to[position].term._sum()
        spent = total.constant + sum(w * values[term] for term, w in total.parts if w)
        excess = max(self.swept.level(spent) - self.level, 0.0)
        return program._sign * self.result.objective - (self.slope or 0.0) * excess


def mixture(one: Array, other: Array, theta: float, mixing: Mixing) -> Array:
    """The channel that uses `other` with chance θ. Side by side, the code tells which was used."""
    parts = (1 - theta) * one, theta * other
    return np.hstack(parts) if mixing == "side_by_side" else parts[0] + parts[1]


def mixing_of(one: Knot, other: Knot) -> Mixing | None:
    """A way to mix two channels that the program allows, and that keeps each reward on its chord.

    A reward is convex along a mixture, so if it meets its chord halfway it does so throughout.
    """
    if not one.swept.has_level:
        return None
    channels, instance = (one.result.channel, other.result.channel), Instance.of(one.result.problem)
    if instance.entropy is not None:  # H(U) is concave, so a mixture may be above its chord.
        return None
    widths = [channel.shape[1] for channel in channels]
    allowed: dict[Mixing, bool] = {
        "entry_by_entry": widths[0] == widths[1],
        "side_by_side": not (instance.n_named_codes or instance.floor)
        and sum(widths) <= instance.codes_allowed,
    }
    ends = zip(one.result.values.values(), other.result.values.values(), strict=True)
    chord = [(first + second) / 2 for first, second in ends]
    if not all(math.isfinite(chord[j]) for j in instance.rewards):
        return None
    for mixing in (mixing for mixing in allowed if allowed[mixing]):
        middle = mixture(*channels, 0.5, mixing)[instance.support]
        bends = [(chord[j] - instance.value(j, middle), abs(chord[j])) for j in instance.rewards]
        if all(bend <= _BEND * size + _ROUNDING for bend, size in bends):
            return mixing
    return None


@dataclass(frozen=True, eq=False)
class Span:
    """The limits between two neighbouring knots."""

    tight: Knot
    loose: Knot
    mixing: Mixing | None

    @classmethod
    def of(cls, one: Knot, other: Knot, mixing: Mixing | None) -> Span:
        is_tighter = one.swept.sense * (other.limit - one.limit) > 0
        return cls(one, other, mixing) if is_tighter else cls(other, one, mixing)

    def theta(self, limit: float) -> float:
        width = self.loose.level - self.tight.level
        gone = self.tight.swept.level(limit) - self.tight.level
        return min(max(gone / width, 0.0), 1.0) if width > 0 else 0.0

    @cached_property
    def _lines(self) -> list[tuple[float, float]]:
        """Each line above the optimum, by its heights at θ = 0 and 1."""
        tight, loose, width = self.tight, self.loose, self.loose.level - self.tight.level
        lines = [(loose.bound - (loose.slope or 0.0) * width, loose.bound)]
        if tight.slope is not None:
            lines.append((tight.bound, tight.bound + tight.slope * width))
        return [line for line in lines if np.isfinite(line).all()]

    def heights(self, theta: float) -> tuple[float, float]:
        """The lower and the upper bound. On a step, θ = 1 is just short of the looser end."""
        upper = min((a + theta * (b - a) for a, b in self._lines), default=np.inf)
        lower = self.tight.reached
        if self.mixing is not None:
            lower += theta * (self.loose.reached - lower)
        return padded(lower, upper, is_chord=self.mixing == "entry_by_entry")

    @cached_property
    def widest(self) -> float:
        """The θ at which the bounds are farthest apart: an end, or where the two lines cross."""
        places = [0.0, 1.0]
        if len(self._lines) == 2:
            before, after = np.subtract(self._lines[0], self._lines[1]).tolist()
            places += [before / (before - after)] if before * after < 0 else []
        return max(places, key=self._gap_at)

    @cached_property
    def gap(self) -> float:
        return self._gap_at(self.widest)

    def _gap_at(self, theta: float) -> float:
        lower, upper = self.heights(theta)
        return upper - lower

    def channel(self, limit: float) -> Array:
        if self.mixing is None:
            return self.tight.result.channel
        channels = self.tight.result.channel, self.loose.result.channel
        return mixture(*channels, self.theta(limit), self.mixing)


def padded(lower: float, upper: float, *, is_chord: bool = False) -> tuple[float, float]:
    """Two bounds, moved apart to cover rounding, and the bend of a reward along a chord."""
    lower = min(lower, upper)
    below = _ROUNDING * (1 + abs(lower)) + is_chord * 2 * _BEND * abs(lower)
    return lower - below, upper + _ROUNDING * (1 + abs(upper))
