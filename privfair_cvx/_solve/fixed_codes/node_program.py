"""The convex relaxation of the program on one region, and the bound that its multipliers prove.

Write P[k, u] = p(k, u) for a boxed reward's coordinates, and Q[k, u] for what that would be if the
code told nothing, so that the ratio is x = P/Q. Both are linear in the channel W, and so are the
walls of a box, low·Q ≤ P ≤ high·Q. Between them the reward lies under its secants a·x + b. A
piecewise linear reward is linear once each code has its actions. So a node's program is

    maximise    Σ weight × reward(W) − Σ weight × cost(W) − penalty × s,
    subject to  W ≥ floor,  W·1 = 1,  the program's constraints,
                low·Q − s ≤ P ≤ high·Q + s,  s ≥ 0,

in which each boxed reward is replaced by Σ_{k,u} (a·P + b·Q), in a constraint `reward >= x` too.
The walls may be crossed, by s, so that a region with no channel in it still has multipliers.

The solver's optimum is never believed. Its multipliers go into the Lagrangian of column generation,
in which a wall's multiplier tilts its secant. The bound is then that Lagrangian's constant plus the
largest reduced cost of any code within its own box.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from msgspec import structs

from privfair_cvx._base.checks import Array
from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._blocks.compiled import Compiled
from privfair_cvx._blocks.joint import JointBlock
from privfair_cvx._blocks.solvers import CLARABEL_TRIES
from privfair_cvx._model.language.costs import Costs, fixed_part, signed_weights
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.terms.forms import linked
from privfair_cvx._model.terms.roles import Coupled
from privfair_cvx._solve.column_generation.cells import secant_slopes
from privfair_cvx._solve.column_generation.lagrangian import padding
from privfair_cvx._solve.fixed_codes.limits import WORK_PER_NONZERO, WORK_PER_SOLVE
from privfair_cvx._solve.fixed_codes.regions import Region, Regions

# For each unit of the objective. It is above the slope of an information almost everywhere,
# so that crossing a wall does not pay. A higher one would only cost the solver accuracy.
_PENALTY = 30.0
# Clarabel's settings, in the order in which they are tried. The first does without two safeguards
# that take a quarter of the time, and that few nodes need.
_TRIES = (
    CLARABEL_TRIES[0] | {"iterative_refinement_enable": False, "equilibrate_enable": False},
    *CLARABEL_TRIES,
)
# The solver's residuals reach the bound magnified, so it is asked for this share of the error that
# the bound may have, and for this share again at each further try.
_FINER = 0.02
_FINEST = 1e-12  # Clarabel gets no further in double precision.
# A function outside the listed atoms lies above the solver's plane only if the solver is accurate,
# and no arithmetic can check that. So its programs ask for the first residual, and need the second.
_FOR_UNCHECKED = (1e-10, 1e-8)


@dataclass(frozen=True, eq=False)
class Answer:
    """A bound on a region, with its evidence. Both hold on any part of the region too.

    Attributes:
        bound: On the objective or, if `in_phase_one`, on the least slack of the constraints.
        channel: The relaxation's best channel.
        costs: The costs at the prices in `duals`.
        table: The slopes above the boxed rewards and then the costs' multipliers, as [row, u].
        is_accurate: Whether the bound is as near the relaxation's optimum as was asked.
    """

    bound: float
    in_phase_one: bool
    channel: Array
    duals: Duals
    costs: Costs
    table: Array
    is_accurate: bool = False


def unit_of(instance: Instance) -> float:
    """The size of the objective's rewards or, if it has none, of its smallest term."""
    sizes = instance.term_sizes
    rewarded = sum(float(sizes[j]) for j in instance.rewards if instance.mean_weights[j] > 0)
    return rewarded or min(instance.objective_sizes, default=1.0)


class NodeProgram(JointBlock):
    """The program above for one number of codes. It is compiled once, for all regions.

    Attributes:
        work: What its solves have cost so far, in the units of `Effort`.
    """

    def __init__(self, instance: Instance, regions: Regions, n_codes: int, accuracy: float) -> None:
        self._regions, self._accuracy, self.work = regions, accuracy, 0
        self._crossing = cp.Variable(name="crossing")
        self._places: list[tuple[Any, Any]] = []
        self._walls: dict[int, tuple[Any, Any]] = {}
        self._decoders = {j: instance.measures[j].every_decoder() for j in regions.piecewise}
        super().__init__(instance, n_codes, whole=True)
        self._unit = unit_of(instance)
        coupled = [m for j in instance.costs if isinstance(m := instance.measures[j], Coupled)]
        is_checked = all(measure.expression is not None for measure in coupled)
        self._asked, self._needed = (np.inf, np.inf) if is_checked else _FOR_UNCHECKED
        penalty = _PENALTY * self._unit
        objective = cp.Maximize(self.problem.objective.expr - penalty * self._crossing)
        problem = cp.Problem(objective, [*self.problem.constraints, self._crossing >= 0])
        self._compiled = Compiled(problem, self._places, self._unit)

    def _pose_reward(self, j: int, position: int) -> Any:
        """The reward's linear stand-in, with a 1 for each coefficient that a region supplies."""
        measure, level = self.instance.measures[j], cp.Variable(name="reward")
        if j in self._decoders:
            gains, link = linked(cp, measure.decoder_rows() @ self.channel, "gains")
            line = level == cp.sum(gains)
            self._constraints += [link, line]
            self._places.append((line, gains))
            return level
        averaging = measure.coordinates.averaging
        p, p_link = linked(cp, measure.coordinates.joint @ self.channel, "P")
        q, q_link = linked(cp, (averaging.T @ (averaging > 0)) @ p, "Q")
        lower, upper = self._walls[j] = q - p <= self._crossing, p - q <= self._crossing
        line = level == cp.sum(p + q)
        self._constraints += [p_link, q_link, lower, upper, line]
        self._places += [(lower, q), (upper, q), (line, p), (line, q)]
        return level

    def relax(self, region: Region, error: float, enough: float) -> Answer | None:
        """Bound a region to within `error`, or by `enough`. None says that no answer was found."""
        ends = self._regions.unit.ends(region.low, region.high)
        coefficients, best, tolerance = self._coefficients(region, ends), None, error / self._unit
        for options in _TRIES:
            tolerance = max(min(_FINER * tolerance, self._asked), _FINEST)
            optimum, residual, iterations = self._compiled.solve(
                coefficients, tolerance, np.inf, options
            )
            self.work += WORK_PER_SOLVE + WORK_PER_NONZERO * self._compiled.size * iterations
            if optimum == -np.inf:
                break
            if residual > self._needed:
                continue
            answer = self._answer(region, ends.copy())
            if answer.bound < (np.inf if best is None else best.bound):
                best = answer
                if best.bound <= enough or abs(best.bound - optimum) <= error:
                    return replace(best, is_accurate=True)
        return best

    def _coefficients(self, region: Region, ends: Array) -> list[Array]:
        """What the region puts in each place that `_pose_reward` left for it."""
        slopes, actions = secant_slopes(ends), self._regions.actions(region)
        of_boxes = region.low, region.high, slopes, ends[2] - slopes * region.low
        coefficients = []
        for j in self.instance.rewards:
            if j in actions:
                coefficients.append(self._decoders[j][:, actions[j]])
            else:
                coefficients += [table[self._regions.boxed[j]] for table in of_boxes]
        return coefficients

    def _answer(self, region: Region, ends: Array) -> Answer:
        """The Lagrangian bound at the solver's multipliers.

        A term that is both rewarded and charged keeps its two weights apart, as the program does.
        """
        instance, regions, duals = self.instance, self._regions, self.duals()
        duals = structs.replace(
            duals, multipliers=duals.multipliers + padding(instance.p, self._accuracy)
        )
        rewarded, charged = signed_weights(instance, duals.prices, duals.cases)
        scores, constant = fixed_part(instance, duals)
        for j, actions in regions.actions(region).items():
            decoders = self._decoders[j][:, actions]
            scores = scores + rewarded[j] * instance.measures[j].decoder_scores(decoders)
        ends[2:] *= regions.row_weights(rewarded)
        slopes = secant_slopes(ends)
        for j, (lower, upper) in self._walls.items():  # Phase I lacks the objective's rewards.
            slopes[regions.boxed[j]] += lower.dual_value - upper.dual_value
        lines = (
            regions.unit.line_scores(ends, slopes) if regions.boxed else np.zeros(region.n_codes)
        )
        costs = Costs(instance, duals, charged, self._accuracy)
        multipliers = self._multipliers(costs)
        reduced_costs = costs.bound(scores + lines, multipliers, improve="fully")
        # The bound holds too for a channel that meets the constraints only to their tolerance.
        constant += float(duals.prices @ [budget.tolerance for budget in instance.budgets])
        return Answer(
            bound=constant + float(reduced_costs.max()),
            in_phase_one=instance.phase_one,
            channel=np.maximum(self.channel.value, 0.0),
            duals=duals,
            costs=costs,
            table=np.vstack([slopes, multipliers]),
        )
