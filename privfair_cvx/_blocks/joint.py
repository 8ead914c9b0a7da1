"""The convex subproblem, with each reward held at its decoders, as one DCP problem.

A reward lies above its tangents, which are linear in the channel W. Write g(W; c) for a weighted
sum of the terms in which each reward with a positive weight c is replaced so. The block is

    maximise    g(W; the objective's weights)
    subject to  g(W; −coefficients[k]) + limit[k] ≥ 0  for each budget k,
                each column of W lies in each cone,  W ≥ floor,  and each row of W sums to 1.

Its feasible channels are feasible in the program, and score at least as much there. In phase I the
objective is the least slack instead, and a worst-case objective adds the least g of its cases. The
duals of the row sums are λ, those of the budgets are their prices, and those of the cases are their
shares. This is the restricted master problem, and a step of the convex-concave procedure.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from msgspec.structs import replace

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._base.records.proofs import Duals, Joint
from privfair_cvx._blocks.solvers import call, solve_certified
from privfair_cvx._model.language.costs import Costs, budget_level, fixed_part, signed_weights
from privfair_cvx._model.language.feasible import least_mixture, restore_feasibility
from privfair_cvx._model.language.instance import ELASTIC_TOLERANCE, FEW_PARTS, Instance, weigh
from privfair_cvx._model.language.results import BlockCertificate
from privfair_cvx._model.terms.forms import Conic
from privfair_cvx._model.terms.roles import Coupled, Measure

_NOISE = 1e-9  # A smaller price is the solver's way of writing zero.
_ACCURACY = 1e-8  # What a block's bound may lose to a minorant that has no exact formula.
# The solver's error in λ[y] grows as 1/p(y), and raising λ[y] by that much costs little.
_PADDINGS = (1e-10, 1e-9, 1e-8, 1e-7)
# An answer that misses an elastic budget by less is left alone, which saves a second conic solve.
_NEGLIGIBLE_MISS = ELASTIC_TOLERANCE / 100
# CVXPY's memory grows as the square of a Parameter's size, so larger decoders are posed afresh.
_MOST_PARAMETERS = 3_000


@dataclass(frozen=True, eq=False)
class JointAnswer:
    """A feasible channel, the multipliers, the prices to report, and what each code earns."""

    channel: Array
    duals: Duals
    prices: Array
    reduced_costs: Array


def conic_of(measure: Any, channel: Any, *, absorbing: bool, parts: Array | None) -> Conic:
    """A term in CVXPY. Every term but the absorbing one must yield its multipliers."""
    if measure.f_information and not absorbing:
        return measure.f_information.linked_conic(cp, channel)
    return (
        measure.conic(cp, channel) if parts is None else measure.conic_of_parts(cp, channel, parts)
    )


def _shares(duals: Any) -> Array:
    """The duals of a maximum's or a minimum's arguments, without their noise and summing to 1."""
    shares = np.maximum(np.ravel(duals), 1e-300)
    shares[shares < min(10 * _NOISE, shares.max())] = 0.0
    return shares / shares.sum()


class JointBlock:
    """Maximise the decoders' scores less the weighted costs, within the budgets.

    The decoders are Parameters, unless they are given here, which compiles faster for one solve.
    Of a cost with many parts, `solve` poses only those that matter. A `whole` block poses them all.
    H(U) is concave, so a program with it needs `entropy`, which gives an affine stand-in for it.
    """

    def __init__(
        self,
        instance: Instance,
        n_codes: int,
        held: list[Array] | None = None,
        *,
        whole: bool = False,
        entropy: Callable[[Any], Any] | None = None,
    ) -> None:
        sizes = [instance.measures[j].decoder_rows().shape[0] for j in instance.rewards]
        self._reposes = held is None and not whole and sum(sizes) * n_codes > _MOST_PARAMETERS
        if self._reposes:
            held = [np.zeros((size, n_codes)) for size in sizes]
        self.instance, self._held, self._constant_decoders = instance, held, held is not None
        self._slack_block: JointBlock | None = None
        self._anchor: Array | None = None  # The channel of most slack for the present decoders.
        self._deadline = math.inf
        self._working = {} if whole else instance.working_parts
        self._entropy = entropy
        self._build(n_codes)

    def _build(self, n_codes: int) -> None:
        instance = self.instance
        self._parts = {instance.measures[j]: parts for j, parts in self._working.items()}
        self.channel = channel = cp.Variable((len(instance.p), n_codes), name="p_u_given_y")
        self.rows, self.floor = cp.sum(channel, axis=1) == 1, channel >= instance.floor
        self._constraints = [self.rows, self.floor]
        self._parameters: list[Any] = []
        self._conics: dict[Any, Conic] = {}
        self._largest: dict[int, Any] = {}
        self._tangents = {j: self._pose_reward(j, k) for k, j in enumerate(instance.rewards)}
        self._levels = {j: self._pose_cost(j) for j in instance.costs}
        if self._entropy is not None and instance.entropy is not None:
            self._levels[instance.entropy] = self._entropy(channel)
        slack = cp.Variable(name="least_slack")
        self._budgets = [self._pose_budget(k, slack) for k in range(len(instance.budgets))]
        objective = slack if instance.phase_one else instance.constant + self._sum(instance.weights)
        worst = cp.Variable(name="worst_case")
        self._cases = [worst <= case.constant + self._sum(case.weights) for case in instance.cases]
        objective = objective + worst if self._cases else objective
        self.problem = cp.Problem(cp.Maximize(objective), self._constraints + self._cases)

    def _pose_reward(self, j: int, position: int) -> Any:
        rows = self.instance.measures[j].decoder_rows()
        if self._constant_decoders:
            assert self._held is not None
            return cp.sum(cp.multiply(rows.T @ self._held[position], self.channel))
        # A Parameter for the whole matrix of scores would be slow to compile.
        decoders = cp.Parameter((rows.shape[0], self.channel.shape[1]), name="decoders")
        self._parameters.append(decoders)
        return cp.sum(cp.multiply(decoders, rows @ self.channel))

    def _pose(self, measure: Any, *, absorbing: bool = False) -> Conic:
        is_named = isinstance(measure, Measure) and measure.names_codes
        channel = self.instance.gathered(self.channel) if is_named else self.channel
        self._conics[measure] = conic = conic_of(
            measure, channel, absorbing=absorbing, parts=self._parts.get(measure)
        )
        self._constraints += conic.constraints
        return conic

    def _pose_cost(self, j: int) -> Any:
        level = self._pose(self.instance.measures[j], absorbing=j == self.instance.absorbing).level
        if level.size == 1:
            return cp.sum(level)
        largest = cp.Variable(name="largest_part")
        self._largest[j] = level <= largest
        self._constraints.append(self._largest[j])
        return largest

    def _pose_budget(self, k: int, slack: Any) -> Any:
        budget = self.instance.budgets[k]
        if budget.cone is not None:
            return self._pose(budget.cone)
        spent = -self._sum(-budget.coefficients / budget.scale)
        if self.instance.phase_one and budget.elastic:
            spent = spent + slack
        self._constraints.append(spent <= budget_level(self.instance, k)[0] / budget.scale)
        return self._constraints[-1]

    def _sum(self, weights: Array) -> Any:
        """A concave expression under the weighted sum of terms, and equal to it at the decoders."""
        return sum(
            (
                weight * (self._tangents if weight > 0 and j in self._tangents else self._levels)[j]
                for j, weight in enumerate(weights)
                if weight
            ),
            cp.Constant(0.0),
        )

    def load(self, decoders: list[Array]) -> None:
        is_new, self._held, self._anchor = decoders is not self._held, decoders, None
        if self._reposes and is_new:
            self._build(self.channel.shape[1])
        for parameter, value in zip(self._parameters, decoders, strict=False):
            parameter.value = value

    def solve(
        self, solver: str, fallbacks: dict[str, int], **options: Any
    ) -> tuple[JointAnswer, BlockCertificate]:
        """See `solve_certified` for the options."""
        deadline = self._deadline = options.get("deadline", math.inf)
        while self._working and not call(self.problem, solver, {}, deadline) and self._add_parts():
            assert self._held is not None
            self._build(self.channel.shape[1])
            self.load(self._held)
        return solve_certified(self.problem, self.read, solver, fallbacks, **options)

    def _add_parts(self) -> bool:
        """Take in the largest parts that the last answer shows to be missing. Say if any were."""
        added = False
        for j, posed in self._working.items():
            measure = self.instance.measures[j]
            sizes = measure.by_code(self.channel.value).sum(axis=1)
            worst = np.argsort(-sizes)[:FEW_PARTS]
            worst = worst[sizes[worst] > sizes[self._parts[measure]].max()]
            self._working[j], added = np.union1d(posed, worst), added or len(worst) > 0
        return added

    def read(self, solver: str) -> tuple[JointAnswer, BlockCertificate]:
        """The solver's answer made feasible, and its certificate."""
        instance, raw = self.instance, self.channel.value
        dual_bound, reduced_costs, evidence = self._dual_bound(self.duals())
        channel = self._feasible(raw, solver)
        answer = JointAnswer(channel, evidence.duals, self.prices(evidence.duals), reduced_costs)
        values = instance.read(np.maximum(raw, 1e-300)).values
        firm = [b for b in instance.budgets if b.cone is None and not b.elastic]
        excess = [budget.excess(values) for budget in firm]
        return answer, BlockCertificate(
            name="joint",
            solver=solver,
            primal_value=self._primal_value(channel),
            dual_bound=dual_bound,
            primal_residual=float(
                max(np.abs(raw.sum(axis=1) - 1).max(), instance.floor - raw.min(), *excess)
            ),
            dual_residual=float(np.abs(reduced_costs * (instance.p @ channel)).max()),
            _evidence=replace(evidence, point=channel),
        )

    def duals(self) -> Duals:
        """The multipliers of the last solve."""
        instance = self.instance
        pairs = zip(instance.budgets, self._budgets, strict=True)
        prices = np.array([0.0 if b.cone else float(posed.dual_value) for b, posed in pairs])
        prices[prices < _NOISE] = 0.0
        prices /= [budget.scale for budget in instance.budgets]
        cases = _shares([case.dual_value for case in self._cases]) if self._cases else None
        charged, shares = signed_weights(instance, prices, cases)[1], []
        for j, constraint in self._largest.items():
            measure = instance.measures[j]
            parts = np.zeros(measure.n_parts)
            parts[self._parts.get(measure, slice(None))] = _shares(constraint.dual_value)
            shares.append((j, parts))
        floor = np.maximum(self.floor.dual_value, 0.0) if instance.floor else None
        multipliers = self.rows.dual_value / instance.p
        planes = {
            j: measure.plane(self._conics[measure], charged[j])
            for j in instance.costs
            if isinstance(measure := instance.measures[j], Coupled)
        }
        own: Any = None
        if planes:  # One plane lies under each convex term of the whole channel.
            own = sum(p.scores for p in planes.values()), sum(p.constant for p in planes.values())
        atoms = [(j, p.multipliers) for j, p in planes.items() if p.multipliers is not None]
        return Duals(multipliers, prices, shares, floor, own, atoms, cases)

    def prices(self, duals: Duals) -> Array:
        """The gain for each unit by which a budget, as it is stated, is relaxed."""
        instance, prices = self.instance, duals.prices.copy()
        for k, budget in enumerate(instance.budgets):
            alone = None if budget.alone is None else instance.measures[budget.alone]
            conic = self._conics.get(budget.cone or alone)
            if conic is not None and conic.sensitivity and (budget.cone or prices[k]):
                prices[k] = max(conic.sensitivity(), 0.0)
            elif budget.cone is None:
                prices[k] *= budget_level(instance, k)[1]
            else:
                prices[k] = np.inf
        return prices

    def _multipliers(self, costs: Costs) -> Array:
        """The costs' multipliers [row, code], from the duals of their links."""
        n_codes = self.channel.shape[1]
        table = np.zeros((costs.width, n_codes))
        for cost in costs.stored:
            link = self._conics[cost.measure].link
            parts = self._parts.get(cost.measure)
            posed = slice(None) if parts is None else cost.measure.part_rows(parts)
            table[cost.rows][posed] = -np.reshape(link.dual_value, (-1, n_codes))
        return table

    def _dual_bound(self, duals: Duals) -> tuple[float, Array, Joint]:
        """The Lagrangian takes in every constraint but Σ_u p(u) = 1, so its maximum is a constant
        plus the most that any one code can earn."""
        instance, n_codes = self.instance, self.channel.shape[1]
        assert self._held is not None
        rewarded, charged = signed_weights(instance, duals.prices, duals.cases)
        costs = Costs(instance, duals, charged, _ACCURACY)
        table = self._multipliers(costs)
        rewards = instance.reward_scores(self._held, rewarded)
        decoders = list(zip(instance.rewards, self._held, strict=True))
        charges, best = [cost.charge for cost in costs.all], None
        for padding in _PADDINGS:
            padded = replace(
                duals, multipliers=duals.multipliers + padding / len(costs.p) / costs.p
            )
            scores, constant = fixed_part(instance, padded)
            scores = scores if instance.names is None else scores[:, instance.names]
            reduced_costs = costs.bound(
                scores + rewards + np.zeros(n_codes), table, improve="fully"
            )
            bound = constant + float(reduced_costs.max())
            if best is not None and bound >= best[0]:
                break
            evidence = Joint(self.channel.value, decoders, padded, charges, table.copy())
            best = bound, reduced_costs, evidence
            # The next padding would cost more than it can save.
            if reduced_costs.max() <= 9 * padding:
                break
        assert best is not None
        return best

    def _feasible(self, raw: Array, solver: str) -> Array:
        """Restore the answer's feasibility. For an elastic budget, mix towards the most slack."""
        instance, channel = self.instance, restore_feasibility(self.instance, raw)

        def excess(candidate: Array) -> float:
            return instance.miss(instance.read(candidate).values)

        is_met = not instance.broken(instance.read(channel).values)
        if instance.phase_one or (is_met and excess(channel) <= _NEGLIGIBLE_MISS):
            return channel
        try:
            anchor = self._most_slack(solver)
        except SolverError:
            return channel
        if excess(anchor) > -ELASTIC_TOLERANCE:  # There is no room, so mixing would cost too much.
            return channel if excess(channel) <= ELASTIC_TOLERANCE else anchor
        return least_mixture(
            channel,
            anchor,
            lambda mixed: instance.is_strictly_feasible(instance.read(mixed).values),
        )

    def _most_slack(self, solver: str) -> Array:
        """Phase I on the same decoders. It is solved once, however many tries the block takes."""
        if self._anchor is None:
            assert self._held is not None
            phase = self.instance.in_phase_one()
            decoders = dict(zip(self.instance.rewards, self._held, strict=True))
            block = self._slack_block or JointBlock(phase, self.channel.shape[1])
            self._slack_block = block
            block.load([decoders[j] for j in phase.rewards])
            found, _ = block.solve(solver, {}, patient=False, deadline=self._deadline)
            self._anchor = found.channel
        return self._anchor

    def _primal_value(self, channel: Array) -> float:
        """The block's objective, or −∞ at a channel that could not be made feasible."""
        instance = self.instance
        assert self._held is not None
        exact = instance.read(channel).values
        values = exact.copy()
        for j, decoders in zip(instance.rewards, self._held, strict=True):
            values[j] = np.vdot(decoders, instance.measures[j].decoder_rows() @ channel)
        if instance.phase_one:
            return instance.objective(values)

        def held(weights: Array, constant: float) -> float:
            return constant + weigh(weights, np.where(weights > 0, values, exact))

        worst = min((held(*case) for case in instance.cases), default=0.0)
        total = held(instance.weights, instance.constant) + worst
        return -np.inf if instance.broken(exact) or math.isnan(total) else total
