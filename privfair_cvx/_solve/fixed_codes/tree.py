"""Branch and bound over channels with a fixed number of codes.

1. Take the node with the highest bound. Its relaxation's answer is a channel, which may improve
   the incumbent.
2. Split its region where the secants are worst, and bound each half by its own relaxation.
3. Stop when no node's bound is further above the incumbent than the tolerance.

The leaves then cover every channel, and the highest of their bounds is the proof.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._model.language.costs import signed_weights
from privfair_cvx._model.language.instance import ELASTIC_TOLERANCE, Instance
from privfair_cvx._solve.column_generation.dual_bound import DualBound
from privfair_cvx._solve.fixed_codes.limits import work_per_node
from privfair_cvx._solve.fixed_codes.node_program import Answer, NodeProgram, unit_of
from privfair_cvx._solve.fixed_codes.regions import Region, Regions, Split
from privfair_cvx._solve.incumbent import Incumbent
from privfair_cvx._solve.local import methods

# Shares of the tolerance.
_GAP_SHARE = 0.9  # What the gap may be. The rest is for the verifier's rounding of the channel.
_MINORANT_SHARE = 0.025  # What the padding of λ, and each minorant with no formula, may lose.
_SOLVER_SHARE = 0.05  # What a node's bound may always be above its relaxation's optimum.
_HOPELESS_SHARE = 0.01  # A node with a smaller secant gap is open only by the solver's error.
# A node far above the incumbent will be split anyway, so its bound may be off by this share of the
# distance, up to this share of the objective's unit.
_ROUGH_SHARE, _ROUGHEST = 0.03, 1e-3
# What a broken floor is charged, at least, in units of the objective over the constraint's scale.
_LEAST_PRICE = 0.1
_WORTHWHILE = 0.05  # The share of the tolerance that a node's channel must promise to gain.
_CAUTION = 2.0  # A channel that breaks a constraint is charged this many times its price.
_PATIENCE = 4  # After a local solve that gains nothing, wait for this many times the offers.
_WORK_PER_STEP = {"newton": 1, "joint": 5}  # A step of each costs as much as so many nodes.


@dataclass(eq=False)
class Node:
    """A region with the best evidence on it, which is its parent's if its own is no better.

    Attributes:
        bound: −∞ if no channel in the region is feasible, and ∞ if there is no evidence.
        is_rough: Whether the bound was not asked to be as accurate as it can be.
        branch: The split and its two halves, unless this is a leaf.
    """

    region: Region
    bound: float = np.inf
    answer: Answer | None = None
    is_rough: bool = False
    branch: tuple[Split, Node, Node] | None = None


class Tree:
    """The nodes so far. It is whole at every moment, so that Ctrl-C loses nothing.

    Args:
        instance: The program as it is relaxed, which may lack a floor that is too low to matter.
        widths: The numbers of codes that are searched, each from roots of its own.
        known: The bound for any number of codes. An incumbent that reaches it ends the search.

    Attributes:
        n_nodes, n_cells: How many regions were bounded, and how many boxes the leaves have.
    """

    def __init__(
        self,
        instance: Instance,
        regions: Regions,
        widths: range,
        incumbent: Incumbent,
        known: DualBound,
    ) -> None:
        self.instance, self.regions, self.incumbent = instance, regions, incumbent
        self._tolerance, self.n_nodes = known.effort.tolerance, 0
        self._unit = unit_of(instance)
        self._known = known.proof.bound
        self.roots = {n: [Node(region) for region in regions.roots(n)] for n in widths}
        self.n_cells = sum(n * len(roots) for n, roots in self.roots.items())
        self._programs: dict[tuple[int, bool], NodeProgram] = {}
        self._queue: list[tuple[float, int, Node]] = []
        self._arrivals = itertools.count()  # Of two equal bounds, the earlier goes first.
        self._stuck = -np.inf  # The highest bound that no split can lower.
        self._deadline = known.effort.deadline
        self._local_work = self._n_offers = self._next_solve = 0

    @property
    def work(self) -> int:
        return self._local_work + sum(program.work for program in self._programs.values())

    @property
    def enough(self) -> float:
        """The bound at which a node is pruned."""
        best = self.incumbent.objective
        if not self.instance.phase_one:
            if self._known - best <= self._tolerance:
                return np.inf
            return max(best + _GAP_SHARE * self._tolerance, self._stuck)
        # Phase I asks only whether the least slack can reach zero.
        return np.inf if best >= -ELASTIC_TOLERANCE else max(best / 2, self._stuck)

    def is_open(self, node: Node) -> bool:
        return node.branch is None and node.bound > self.enough

    def open_nodes(self) -> list[Node]:
        return [node for _, _, node in self._queue if self.is_open(node)]

    def highest(self) -> Node | None:
        """The open node with the highest bound, if any is left."""
        while self._queue and not self.is_open(self._queue[0][2]):
            heapq.heappop(self._queue)
        return self._queue[0][2] if self._queue else None

    def every_root(self) -> Iterator[Node]:
        return itertools.chain.from_iterable(self.roots.values())

    def bound(self, node: Node) -> None:
        """Solve a node's relaxation, or its phase I if that seems to have no feasible point."""
        self.n_nodes += 1
        region, enough, in_phase_one = node.region, self.enough, self.instance.phase_one
        error = least_error = _SOLVER_SHARE * self._tolerance
        if self.regions.boxed and np.isfinite(node.bound - enough):
            error = max(error, min(_ROUGH_SHARE * (node.bound - enough), _ROUGHEST * self._unit))
        answer = self._program(region.n_codes, in_phase_one).relax(region, error, enough)
        if answer is not None and answer.bound < node.bound:
            node.answer, node.bound = answer, answer.bound
        elif answer is not None and node.answer is not None:  # It still says where to split.
            node.answer = replace(node.answer, channel=answer.channel)
        node.is_rough = error > least_error and answer is not None and answer.is_accurate
        may_be_empty = not in_phase_one and any(budget.elastic for budget in self.instance.budgets)
        if may_be_empty and (answer is None or not answer.is_accurate):
            answer = self._program(region.n_codes, True).relax(region, least_error, -least_error)
            if answer is not None and answer.bound < 0:
                node.answer, node.bound = answer, -np.inf
        heapq.heappush(self._queue, (-node.bound, next(self._arrivals), node))

    def _program(self, n_codes: int, in_phase_one: bool) -> NodeProgram:
        if (n_codes, in_phase_one) not in self._programs:
            instance = self.instance.in_phase_one() if in_phase_one else self.instance
            accuracy = _MINORANT_SHARE * self._tolerance
            found = NodeProgram(instance, self.regions, n_codes, accuracy)
            self._programs[n_codes, in_phase_one] = found
        return self._programs[n_codes, in_phase_one]

    def branch(self, node: Node) -> list[Node]:
        """Steps 1 and 2 for an open node. Return its halves, unless it needs or allows no split."""
        region, answer = node.region, node.answer
        if answer is None:  # No solver could bound this root.
            self._stuck = node.bound
            return []
        values = self.instance.read(answer.channel).values
        prices = self._prices(answer, values)
        self._offer(answer.channel, values, prices)
        if self.is_open(node) and self.regions.boxed:
            weights = signed_weights(self.instance, prices)[0]
            split, secant_gap = self.regions.best_split(region, answer.channel, weights)
            if secant_gap > _HOPELESS_SHARE * self._tolerance or node.is_rough:
                lower, upper = (
                    Node(half, node.bound, answer) for half in self.regions.halves(region, split)
                )
                self.bound(lower)
                self.bound(upper)
                node.branch = split, lower, upper
                node.answer, self.n_cells = None, self.n_cells + region.n_codes
                return [lower, upper]
        if self.is_open(node):  # This is the last chance for the channel that holds the bound up.
            self._solve_from(answer.channel)
        if self.is_open(node):
            self._stuck = node.bound
        return []

    def _offer(self, channel: Array, values: Array, prices: Array) -> None:
        """Solve locally from a relaxation's answer, if that promises a better channel."""
        instance = self.instance
        self._n_offers += 1
        if self._n_offers < self._next_solve:
            return
        merit = instance.objective(values)
        for price, budget in zip(prices, instance.budgets, strict=True):
            if price and not (instance.phase_one and budget.elastic):
                merit -= _CAUTION * price * max(budget.excess(values), 0.0)
        wanted = self.incumbent.objective + _WORTHWHILE * self._tolerance
        if merit > wanted:
            self._solve_from(channel)
            if not self.incumbent.objective > wanted:
                self._next_solve = _PATIENCE * self._n_offers

    def _solve_from(self, start: Array) -> None:
        steps = self.incumbent.solve_from(start, self._deadline)
        each = _WORK_PER_STEP[methods.fastest(self.instance)] * work_per_node(start.size)
        self._local_work += steps * each

    def _prices(self, answer: Answer, values: Array) -> Array:
        """The relaxation's prices, for judging its channel, whose terms have these values.

        A floor on a reward has no price where the secants meet it with room to spare. If the
        channel itself breaks it, it is given one, so that the reward's boxes are split too.
        """
        prices = answer.duals.prices.copy()
        for k, budget in enumerate(self.instance.budgets):
            has_reward = (budget.coefficients[self.instance.rewards] < 0).any()
            if has_reward and budget.excess(values) > budget.tolerance:
                prices[k] = max(prices[k], _LEAST_PRICE * self._unit / budget.scale)
        return prices
