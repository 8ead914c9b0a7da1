"""The best bound so far, and when it is near enough to the best channel."""

from __future__ import annotations

from dataclasses import dataclass

from msgspec.structs import replace

from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._model.language.instance import ELASTIC_TOLERANCE, Instance
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._solve.column_generation.branch_and_bound import Search, stages_of
from privfair_cvx._solve.column_generation.data_processing import proof_by_extremes
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.ladder import Ladder
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian, padding
from privfair_cvx._solve.column_generation.pricing import NewColumns
from privfair_cvx._solve.local.run import Run

# These are shares of the tolerance.
SEARCH_SHARE = 0.7  # For column generation. The rest is for merging codes, and for the floor.
_ACCURACY_SHARE = 1 / 40  # For padding λ, and again for each minorant that has no exact formula.
# For the largest reduced cost. Less would take many cells, and more would leave no room for error.
_TARGET_SHARES = (0.1, 0.5)
_PHASE_ONE_SHARE = 0.01  # The finest target of phase I, whose bound must fall below zero.

TOO_LARGE = (
    "The rewards have too many values for branch and bound, so more time would not help. Merge "
    "some of those values for a closer bound."
)


@dataclass
class DualBound:
    """The best proof so far, updated in place.

    Attributes:
        limited: Whether the proof could be tighter, but for a limit or a stall.
        stalled: Whether column generation's own best channel is short of the bound.
        advice: A sentence on what would narrow the gap, if that is known.
    """

    instance: Instance
    effort: Effort
    proof: Proof
    limited: bool = True
    stalled: bool = True
    advice: str = ""

    @classmethod
    def begin(cls, instance: Instance, effort: Effort) -> DualBound:
        return cls(instance, effort, proof_by_extremes(instance))

    def is_closed(self, objective: float, share: float = SEARCH_SHARE) -> bool:
        """Whether the gap from this objective to the bound is within a share of the tolerance."""
        if self.instance.phase_one:  # The question is only on which side of zero the optimum lies.
            return objective > ELASTIC_TOLERANCE or self.proof.bound < 0
        return self.proof.bound - objective <= share * self.effort.tolerance

    def compare(self, objective: float) -> bool:
        """`is_closed` for the best objective so far, which is also recorded in `stalled`."""
        self.stalled = not self.is_closed(objective)
        self.effort.show(self.instance.statement._sign * objective, self.proof.bound - objective)
        return not self.stalled

    def lagrangian(self, duals: Duals) -> tuple[Lagrangian, Duals]:
        """The Lagrangian that a proof uses for a master's multipliers, and its own multipliers."""
        instance, accuracy = self.instance, _ACCURACY_SHARE * self.effort.tolerance
        raised = padding(instance.p, accuracy)
        floor = duals.floor if instance.n_named_codes else None
        duals = replace(duals, multipliers=duals.multipliers + raised, floor=floor)
        lagrangian = Lagrangian(instance, duals, accuracy)
        if not lagrangian.moved:
            return lagrangian, duals
        # At most a solver's error is left of the rewards, so the prior is the best posterior.
        duals = replace(duals, multipliers=raised - lagrangian.costs.at_prior())
        return Lagrangian(instance, duals, accuracy), duals

    def target(self, lagrangian: Lagrangian, objective: float) -> float:
        """The largest reduced cost at which the gap would be closed."""
        tolerance = self.effort.tolerance
        if self.instance.phase_one:
            return max(-lagrangian.constant / 2, _PHASE_ONE_SHARE * tolerance)
        spare = SEARCH_SHARE * tolerance - (lagrangian.constant - objective)
        return min(max(_TARGET_SHARES[0] * tolerance, spare), _TARGET_SHARES[1] * tolerance)

    def tighten(self, duals: Duals, objective: float, *, hurry: bool) -> NewColumns | None:
        """Branch and bound at these multipliers, and keep the best proof.

        It aims to close the gap. Where that would take too much work, it goes down a `Ladder` of
        targets instead. With `hurry` it stops at a column that is worth adding.

        Return the improving columns, or None if the program is too large to try.
        """
        effort, (lagrangian, duals) = self.effort, self.lagrangian(duals)
        self._keep(proof_by_extremes(self.instance, duals))
        if not effort.allowance:
            return None
        if not (stages := stages_of(lagrangian, effort)):
            self.advice = TOO_LARGE
            return None
        ladder = Ladder(effort, self.target(lagrangian, objective), lagrangian.scale)
        while True:
            search = Search(stages, ladder.target, ladder.work)
            found = search.run(lagrangian, duals, hurry=hurry)
            self._keep(found.proof)
            self.compare(objective)
            self.limited = found.limited or ladder.target > ladder.finest
            if not self.limited or (hurry and found.columns.largest_reduced_cost > ladder.target):
                return found.columns
            proved = self.proof.bound - lagrangian.constant
            if not ladder.step(proved, None if found.limited else search.spent):
                return found.columns

    def _keep(self, proof: Proof | None) -> None:
        if proof is not None and proof.bound < self.proof.bound:
            self.proof = proof


# The best channel, unless none is feasible, and the bound, unless the method is local.
Found = tuple[Run | None, DualBound | None]
