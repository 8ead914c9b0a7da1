"""A bound, with the evidence for it."""

from __future__ import annotations

from dataclasses import dataclass

from privfair_cvx._base.records.proofs import Duals, Evidence


@dataclass(frozen=True, eq=False)
class Proof:
    """A bound on the objective, negated if that is minimised.

    Attributes:
        in_phase_one: Whether the objective is left out. A negative bound then shows that no channel
            meets the constraints.
    """

    bound: float
    evidence: Evidence
    in_phase_one: bool = False

    @property
    def argument(self) -> str:
        """The kind of evidence, as a file names it."""
        return str(self.evidence.__struct_config__.tag)

    @property
    def duals(self) -> Duals | None:
        """The multipliers, if the whole proof has one set of them."""
        return getattr(self.evidence, "duals", None)

    @property
    def n_cells(self) -> int:
        return self.evidence.n_cells
