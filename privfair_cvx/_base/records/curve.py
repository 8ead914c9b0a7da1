"""A whole curve, which format version 3 added."""

from __future__ import annotations

from itertools import pairwise
from typing import Literal

import msgspec

from privfair_cvx._base.records.results import Frontier, Point
from privfair_cvx._base.records.statements import Amount, Finite, Index, Program
from privfair_cvx._base.records.values import from_json

MAX_POINTS = 10_000

Mixing = Literal["side_by_side", "entry_by_entry"]


class Curve(Frontier, frozen=True, kw_only=True):
    """One `program`, solved at rising limits on one constraint. Each point's setting is "limit".

    Attributes:
        constraint: That constraint's position.
        slopes: For each point, the slope of a line through its bound that is a bound up to the
            next point on each side. It is the gain for each unit by which the constraint's sum
            over the codes is relaxed. It is null where the proof holds only at tighter limits.
        mixings: For each pair of neighbours, how their channels mix into one that scores on the
            chord between them. It is null where the tighter one's channel serves instead.
    """

    constraint: Index
    slopes: list[Amount | None]
    mixings: list[Mixing | None]

    def __post_init__(self) -> None:
        if self.program is None or self.problem is not None:
            raise ValueError("A curve states one program")
        if self.constraint >= len(self.program.subject_to):
            raise ValueError("The curve's constraint is not one of its program's")
        if not 2 <= len(self.points) <= MAX_POINTS:
            raise ValueError(f"A curve has from 2 to {MAX_POINTS:,} points")
        if not len(self.points) == len(self.slopes) == len(self.mixings) + 1:
            raise ValueError("A curve has a slope for each point, and a mixing between each two")
        for point in self.points:
            result = point.result
            if result is None or result.channel is None or result.certificate is None:
                raise ValueError("Each point of a curve has a channel and a certificate")
            if result.statement is not None or list(point.settings) != ["limit"]:
                raise ValueError("A point of a curve states its limit, and nothing else")
        if not all(low < high for low, high in pairwise(map(self.limit_at, self.points))):
            raise ValueError("The limits of a curve must rise")

    @staticmethod
    def limit_at(point: Point) -> float:
        return from_json(point.settings["limit"], Finite)

    def statement_at(self, point: Point) -> Program:
        assert self.program is not None
        constraints = list(self.program.subject_to)
        swept = constraints[self.constraint]
        constraints[self.constraint] = msgspec.structs.replace(swept, limit=self.limit_at(point))
        return msgspec.structs.replace(self.program, subject_to=constraints)
