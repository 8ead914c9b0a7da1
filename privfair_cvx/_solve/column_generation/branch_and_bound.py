"""Exact pricing, by spatial branch and bound. Its leaves are the proof.

The pricing problem is to maximise the reduced cost over all codes. Only the rewards keep it from
being concave, and on a box of their coordinates they lie under their secants. So each box has a
concave relaxation, whose dual bounds it. A box whose bound is too high is cut in two. The secant
gap falls to zero with a box's width, so the search ends for any positive target. It falls as the
square of the width where the reward is smooth, and more slowly beside a ratio of zero.

Reference: Falk and Soland, "An algorithm for separable nonconvex programming problems", Management
Science 15 (1969), 550–569.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from privfair_cvx._base.records.proofs import Duals
from privfair_cvx._model.language.proofs import Proof
from privfair_cvx._solve.column_generation.cell_solver import CellSolver
from privfair_cvx._solve.column_generation.cells import CellBatch
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.column_generation.lagrangian import Lagrangian
from privfair_cvx._solve.column_generation.pricing import NewColumns, ascend
from privfair_cvx._solve.column_generation.tree import CHUNK, Nodes, Tree

MAX_BOXED = 64  # With more coordinates, no number of boxes beats the bound from the extremes.
_MOST_ROOTS = 10_000  # Unless the caller allows more cells.
_MOST_CONIC_SPLITS = 512  # In one round. The limits on work are checked between rounds.

# These are in the units of `Effort`.
_SMALL_BATCH = 2_500  # A smaller batch costs the same as this one, so it is split again first.
_LAST_WORK = 1e6  # What the final proof may still spend once the allowance is gone.
_HURRIED_WORK = 60_000  # What a hurried search spends on more columns once it has one.
_FIRST_ASCENT = 6e5  # By now, a heuristic from the best open cells costs little in comparison.
_HURRIED_CELLS = 40  # The fewest cells that it spends on them, however costly a cell is.

_GROWTH = 4  # The heuristic and the forecast are repeated each time the search grows this much.
_ASCENT_STARTS = {"batched": 48, "conic": 4}  # Each costs about as much as one start would.
_FEW_DIMENSIONS = 2  # Up to here, the search itself meets an improving column as soon.
_FIRST_FORECAST = 1 / 16  # The share of the cells allowed at which the tree's size is estimated.
_SAMPLE = 256  # The cells that a forecast follows at each depth.
_WIDE = 1_500  # With fewer open cells, a forecast costs nearly as much as the search.

# To find a ratio's range within the cones, it gets a weight that dwarfs the costs. The range is
# found roughly, and so the cut keeps a margin from it.
_PROBE_WEIGHT, _PROBE_PRECISION, _PROBE_MARGIN = 100, 1e-4, 0.03


@dataclass(frozen=True, eq=False)
class Pricing:
    """A proof, the improving columns that were met on the way, and whether a limit cut it short."""

    proof: Proof
    columns: NewColumns
    limited: bool


def can_branch(lagrangian: Lagrangian, effort: Effort) -> bool:
    """Whether the tree is small enough to begin, and the rewards are finite on its first box."""
    if lagrangian.n_boxed > MAX_BOXED or lagrangian.n_roots > (effort.max_cells or _MOST_ROOTS):
        return False
    return bool(np.isfinite(lagrangian.ends(*lagrangian.first_box())).all())


def branch_and_bound(
    lagrangian: Lagrangian, duals: Duals, effort: Effort, target: float, *, hurry: bool = False
) -> Pricing:
    """Prove that no reduced cost is above `target`, or else find a good share of the largest.

    With `hurry`, stop soon after the first improving column, at the price of a looser bound.
    """
    solver = CellSolver(lagrangian, effort, boxed=True)
    tree, began = Tree(solver, target), effort.work
    allowed = effort.max_cells or int(min(max(effort.left / solver.work_per_cell / 2, 100), 1e6))
    # A caller's own limit on cells is used up, even if it will not be enough.
    next_forecast = _FIRST_FORECAST * allowed if effort.max_cells is None else np.inf
    next_ascent = _FIRST_ASCENT if lagrangian.boxed.freedom > _FEW_DIMENSIONS else np.inf

    nodes = _bound(tree, _tighten_roots(tree, allowed), allowed)
    while len(nodes) and tree.n_leaves < allowed and not effort.expired:
        spent = effort.work - began
        if spent > _LAST_WORK and effort.is_spent:
            break
        if spent > next_ascent and tree.incumbent <= target:
            tree.note(_ascend_from_the_best(tree, nodes))
            next_ascent = _GROWTH * spent
        if hurry and tree.incumbent > target:
            more = int(_HURRIED_WORK / solver.work_per_cell) + _HURRIED_CELLS
            allowed = min(allowed, tree.n_leaves + more)
        elif len(nodes) > _WIDE and tree.n_leaves >= next_forecast:
            next_forecast = _GROWTH * tree.n_leaves
            if _forecast(tree, nodes, allowed) > allowed:
                break
        order = np.argsort(-nodes.upper, kind="stable")  # The highest bounds go first.
        room = min(allowed - tree.n_leaves, 8 * CHUNK if solver.batched else _MOST_CONIC_SPLITS)
        halves = tree.split_twice(nodes.take(order[:room]), allowed)
        nodes = Nodes.join([nodes.take(order[room:]), _bound(tree, halves, allowed)])
    return Pricing(tree.proof(duals), NewColumns.join(tree.found).best(target), len(nodes) > 0)


def _bound(tree: Tree, nodes: Nodes, allowed: int) -> Nodes:
    """Bound the cells, having first split them into enough to fill a batch."""
    solver = tree.solver
    if solver.batched and tree.lagrangian.n_boxed and not solver.effort.expired:
        enough = _SMALL_BATCH / solver.work_per_cell
        while len(nodes) < enough and tree.n_leaves + len(nodes) <= allowed:
            nodes = tree.split(nodes)
    return tree.bound(nodes)


def _tighten_roots(tree: Tree, allowed: int) -> Nodes:
    """Bound tightening: cut off the ends of the first box that the cones seem to rule out.

    Those ends are leaves like any other, so a wrong guess costs time and nothing else.
    """
    lagrangian, nodes, n = tree.lagrangian, tree.roots(), tree.lagrangian.n_boxed
    has_cone = any(cost.price.amount == np.inf for cost in lagrangian.costs.stored)
    if not has_cone or n <= _FEW_DIMENSIONS or len(nodes) * (2 * n + 1) > allowed:
        return nodes
    directions = _PROBE_WEIGHT * lagrangian.boxed.given_k.T / lagrangian.p[:, None]
    scores = np.hstack([-directions, directions])
    probes = CellBatch.of(lagrangian, scores, np.ones_like(scores))
    CellSolver(lagrangian, tree.solver.effort, boxed=False).solve(probes, -np.inf, _PROBE_PRECISION)
    reached, ends, size = lagrangian.ratios(probes.t)[0], [], len(nodes)
    least, most = (1 - _PROBE_MARGIN) * reached.min(1), (1 + _PROBE_MARGIN) * reached.max(1)
    for k in range(n):
        for is_top, ratio in ((False, least[k]), (True, most[k])):
            if nodes.box[0, k].max() < ratio < nodes.box[1, k].min():
                halves = tree.cut(nodes, np.full(size, k), np.full(size, ratio))
                lower, upper = halves.take(slice(size)), halves.take(slice(size, None))
                nodes = lower if is_top else upper
                ends.append(upper if is_top else lower)
    return Nodes.join([nodes, *ends])


def _ascend_from_the_best(tree: Tree, nodes: Nodes) -> NewColumns:
    """Try to meet an improving column before the tree has grown in vain."""
    count = _ASCENT_STARTS["batched" if tree.solver.batched else "conic"]
    best = nodes.take(np.argsort(-nodes.reduced_cost)[:count])
    solver = CellSolver(tree.lagrangian, tree.solver.effort, boxed=False)
    return ascend(solver, best.t, best.root, tree.target)


def _forecast(tree: Tree, nodes: Nodes, too_many: float) -> float:
    """Estimate how many leaves the tree will have, by following a random few of its cells down.

    A few cells have most of the descendants, so the estimate is more often low than high.

    Reference: Knuth, "Estimating the efficiency of backtrack programs", Mathematics of Computation
    29 (1975).
    """
    rng, trial = np.random.default_rng(0), Tree(tree.solver, tree.target)
    total, weight = float(tree.n_leaves), 1.0
    while len(nodes) and total <= too_many and not tree.solver.effort.expired:
        sample = nodes.take(rng.permutation(len(nodes))[:_SAMPLE])
        weight *= len(nodes) / len(sample)
        total += weight * len(sample)
        nodes = trial.bound(trial.split(sample))
    tree.note(NewColumns.join(trial.found))
    return total
