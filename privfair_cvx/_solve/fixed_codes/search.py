"""Grow a tree until the gap closes, or until its limits are met or are sure to be."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._solve.column_generation.effort import WORK_PER_SECOND, Effort
from privfair_cvx._solve.fixed_codes.limits import MOST_CELLS, Size
from privfair_cvx._solve.fixed_codes.tree import Tree

_FIRST_LOOK = WORK_PER_SECOND  # The work after which the first forecast is made.
_SAMPLE = 16  # How many nodes of each level a forecast follows down.
_TIE = 0.1  # Bounds within this share of the tolerance differ only by the solver's error.


class Search:
    """One tree, with the limits on it.

    Args:
        allowance: The work that it may take, unless the caller has limited its cells instead.
        bar: A progress bar, which counts nodes.
    """

    def __init__(self, tree: Tree, effort: Effort, allowance: float, bar: Any) -> None:
        self._tree, self._effort, self._allowance, self._bar = tree, effort, allowance, bar
        self._rng = np.random.default_rng(0)

    def run(self) -> Size | None:
        """Return the forecast that it gave up on, if it did."""
        tree, next_forecast = self._tree, _FIRST_LOOK
        for root in tree.every_root():
            if self._effort.expired:
                return None
            tree.bound(root)
            self._bar.update()
        self._prefer_plain_names()
        while (node := tree.highest()) is not None and not self._is_cut_short():
            if self._effort.max_cells is None and tree.work > min(next_forecast, self._allowance):
                size = self._forecast()
                if size.work > self._allowance and tree.highest() is not None:
                    return size
                next_forecast, self._bar.total = 2 * tree.work, round(size.n_nodes)
                continue
            gap = node.bound - tree.incumbent.objective
            self._bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            self._bar.update(len(tree.branch(node)))
        return None

    def _prefer_plain_names(self) -> None:
        """Where assignments tie, begin with the one in which code u stands for action u."""
        tree, highest = self._tree, self._tree.highest()
        if highest is None or tree.regions.boxed:
            return
        for root in tree.every_root():
            is_plain = (root.region.choices == np.arange(root.region.n_codes)).all()
            if is_plain and root.bound >= highest.bound - _TIE * self._effort.tolerance:
                tree.branch(root)

    def _is_cut_short(self) -> bool:
        most, tree = min(self._effort.max_cells or MOST_CELLS, MOST_CELLS), self._tree
        return self._effort.expired or tree.n_cells + max(tree.roots) > most

    def _forecast(self) -> Size:
        """Estimate the finished tree by following a random few of the open nodes down.

        This is Knuth's estimate, from several paths at once. Each open node must be split sooner or
        later, so these splits stay in the tree. A few nodes have most of the descendants, which
        makes the estimate more often low than high.
        """
        tree, level = self._tree, self._tree.open_nodes()
        n_nodes, weight, stop = float(tree.n_nodes), 1.0, 2 * tree.work + _FIRST_LOOK
        stop = min(stop, self._allowance + _FIRST_LOOK)
        while level and tree.work < stop and not self._effort.expired:
            sample = [level[at] for at in self._rng.permutation(len(level))[:_SAMPLE]]
            weight *= len(level) / len(sample)
            halves = []
            for node in sample:
                if tree.work < stop and not self._effort.expired:
                    halves += tree.branch(node)
            self._bar.update(len(halves))
            n_nodes += weight * len(halves)
            level = [half for half in halves if tree.is_open(half)]
        if level:  # The paths were not followed to their ends, so the estimate is only a least one.
            n_nodes = max(n_nodes, Size.guess(tree.regions, max(tree.roots)).n_nodes)
        return Size(n_nodes, n_nodes * tree.work / tree.n_nodes)
