"""Reductions: `apply` gives a related program, and `invert` carries its channel and proof back.

A Lagrangian relaxation moves constraints into the objective at fixed prices. Its bound holds for
the stated program, whatever the prices are. A rescaling divides the objective by a number.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import Struct, structs

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Boxes, DataProcessing, Rays
from privfair_cvx._model.language.instance import Case, Instance, Reading
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._solve.column_generation.dual_bound import DualBound, Found
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.local.run import Run

# The solvers' tolerances are absolute, and suit weights within this factor of 1.
_USUAL_WEIGHTS = 1e3
_FINEST_TOLERANCE = 1e-8  # A proof closes no further than this share of the objective's scale.
_SUM_ROUNDING = 1e-14  # Of adding the objective's constant to a bound.


@dataclass(frozen=True, eq=False)
class Relaxation:
    """Maximise objective − Σ price × excess, without the budgets that `prices` names."""

    stated: Instance
    prices: dict[int, float]

    @property
    def _kept(self) -> list[int]:
        return [k for k in range(len(self.stated.budgets)) if k not in self.prices]

    def apply(self) -> Instance:
        stated = self.stated
        priced = [(price, stated.budgets[k]) for k, price in self.prices.items()]
        return replace(
            stated,
            weights=stated.weights - sum(price * budget.coefficients for price, budget in priced),
            constant=stated.constant + sum(price * budget.limit for price, budget in priced),
            budgets=tuple(stated.budgets[k] for k in self._kept),
        )

    def invert(self, run: Run | None, state: DualBound | None) -> Found:
        """Restate, in place, what was found for the relaxation."""
        if run is not None:
            _reread(self.stated, run)
            run.prices = None if run.prices is None else self._all_prices(run.prices)
        if state is not None:
            state.instance = replace(self.stated, floor=state.instance.floor)
            state.proof = self._priced(_portable(state.proof))
        return run, state

    def _all_prices(self, kept: Array) -> Array:
        prices = np.zeros(len(self.stated.budgets))
        prices[self._kept], prices[list(self.prices)] = kept, list(self.prices.values())
        return prices

    def _priced(self, proof: Proof) -> Proof:
        if isinstance(boxes := proof.evidence, DataProcessing):
            kept = np.zeros(len(self._kept)) if boxes.prices is None else boxes.prices
            return replace(proof, evidence=structs.replace(boxes, prices=self._all_prices(kept)))
        if not isinstance(boxes, Boxes | Rays):
            holds = proof.bound == math.inf or not any(self.prices.values())
            assert holds, "A proof with no prices cannot stand for a relaxation."
            return proof
        duals = structs.replace(boxes.duals, prices=self._all_prices(boxes.duals.prices))
        if isinstance(boxes, Rays):
            return replace(proof, evidence=Rays(duals, self._kept[boxes.constraint]))
        charges = [
            c if c.constraint is None else structs.replace(c, constraint=self._kept[c.constraint])
            for c in boxes.charges
        ]
        return replace(proof, evidence=structs.replace(boxes, duals=duals, charges=charges))


@dataclass(frozen=True, eq=False)
class Rescaling:
    """The objective, less its constant, divided by `unit`: a power of two, so that it is exact."""

    stated: Instance
    unit: float

    @classmethod
    def if_needed(cls, instance: Instance) -> Rescaling | None:
        """A rescaling, where the objective's terms are all very small or all very large."""
        sizes = instance.objective_sizes
        if not sizes or (max(sizes) >= 1 / _USUAL_WEIGHTS and min(sizes) <= _USUAL_WEIGHTS):
            return None
        nearest = max(sizes) if max(sizes) < 1 else min(sizes)
        return cls(instance, 2.0 ** round(math.log2(nearest)))

    def apply(self) -> Instance:
        stated, unit = self.stated, self.unit
        cases = tuple(Case(case.weights / unit, case.constant / unit) for case in stated.cases)
        return replace(stated, weights=stated.weights / unit, constant=0.0, cases=cases)

    def effort(self, effort: Effort) -> Effort:
        finer = max(effort.tolerance / max(self.unit, 1), min(_FINEST_TOLERANCE, effort.tolerance))
        return replace(effort, tolerance=finer)

    def invert(self, run: Run | None, state: DualBound | None) -> Found:
        """Restate, in place, what was found on the other scale."""
        if run is not None:
            _reread(self.stated, run)
            run.prices = None if run.prices is None else self.unit * run.prices
        if state is not None and not state.proof.in_phase_one:
            state.instance = replace(self.stated, floor=state.instance.floor)
            state.proof = self._scaled(_portable(state.proof))
        return run, state

    def _scaled(self, proof: Proof) -> Proof:
        """Every multiplier is a rate of change of the objective, and so scales with it."""
        unit, constant, boxes = self.unit, self.stated.constant, proof.evidence
        bound = unit * proof.bound + constant + _SUM_ROUNDING * abs(constant)
        if isinstance(boxes, DataProcessing) and boxes.prices is not None:
            boxes = structs.replace(boxes, prices=unit * boxes.prices)
        if not isinstance(boxes, Boxes | Rays):
            return replace(proof, bound=bound, evidence=boxes)
        duals = boxes.duals
        duals = structs.replace(
            duals,
            multipliers=unit * duals.multipliers,
            prices=unit * duals.prices,
            floor=None if duals.floor is None else unit * duals.floor,
            own=None if duals.own is None else (unit * duals.own[0], unit * duals.own[1]),
            atoms=[(j, unit * multipliers) for j, multipliers in duals.atoms],
        )
        boxes = structs.replace(boxes, duals=duals)
        if isinstance(boxes, Boxes):
            boxes = self._times_unit(boxes)
        return replace(proof, bound=bound, evidence=boxes)

    def _times_unit(self, record: Any) -> Any:
        """Scale each table of multipliers in a cover, and the target of its range reduction."""
        if isinstance(record, list):
            return [self._times_unit(part) for part in record]
        if not isinstance(record, Struct):
            return None if record is None else self.unit * record
        names = {"table", "target", "reduction", "narrowings", "merged"}
        scaled = {n: self._times_unit(getattr(record, n)) for n in names if hasattr(record, n)}
        return structs.replace(record, **scaled)


def _portable(proof: Proof) -> Proof:
    if proof.argument not in ("boxes", "sets", "rays", "data_processing", "constant"):
        raise TypeError(f"A proof by {proof.argument} cannot be carried to another program.")
    return proof


def _reread(instance: Instance, run: Run) -> None:
    """The blocks and multipliers of another program say nothing of this one."""
    run.history = [Reading(instance.objective(step.values), step.values) for step in run.history]
    run.blocks, run.duals = (), None
