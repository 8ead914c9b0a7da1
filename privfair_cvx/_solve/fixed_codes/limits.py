"""How much work a tree is likely to need, in the units of `Effort`, and that in words."""

from __future__ import annotations

import math
from dataclasses import dataclass

from privfair_cvx._solve.column_generation.effort import WORK_PER_SECOND
from privfair_cvx._solve.fixed_codes.regions import Regions

WORK_PER_SOLVE = 10_000  # What a relaxation costs outside the solver.
WORK_PER_NONZERO = 2  # Of its matrix, in each iteration of the solver.
_WORK_PER_ENTRY = 400  # What the solver takes for each entry of the channel, as a rule.

GLOBAL_WORK = 900 * WORK_PER_SECOND  # What method="global" adds to the allowance, for a tree.
MOST_CELLS = 1_000_000  # Whatever the caller allows. Their leaves take about 2 GB.

# On random sources a root has about 12 × 2.3^d nodes under it, where d counts the free ratios of
# all the codes. The easiest sources grow by the smaller factor.
_NODES_PER_ROOT, _USUAL_GROWTH, _LEAST_GROWTH = 12, 2.3, 1.6
_MOST_DIMENSIONS = 200  # More would overflow, and change nothing that is said.
_MARGIN = 5  # A forecast is more often low than high, so a suggested limit is this many times it.
_DURATIONS = (("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 1))


def work_per_node(n_entries: int) -> int:
    """What a node usually costs, for a channel with this many entries."""
    return WORK_PER_SOLVE + _WORK_PER_ENTRY * n_entries


@dataclass(frozen=True)
class Size:
    """The size of a finished tree."""

    n_nodes: float
    work: float

    @classmethod
    def guess(cls, regions: Regions, n_codes: int, *, least: bool = False) -> Size:
        """From the program's shape alone: the usual size, or the least that can be hoped for."""
        n_nodes = float(min(regions.n_roots(n_codes), 10**100))
        if regions.boxed:
            dimension = min(regions.unit.boxed.freedom * n_codes, _MOST_DIMENSIONS)
            n_nodes *= _NODES_PER_ROOT * (_LEAST_GROWTH if least else _USUAL_GROWTH) ** dimension
        return cls(n_nodes, n_nodes * work_per_node(len(regions.unit.p) * n_codes))

    def n_cells(self, n_codes: int) -> float:
        """Half of a tree's nodes are leaves, and a leaf has a cell for each code."""
        return self.n_nodes / 2 * n_codes

    def advice(self, n_codes: int, *, was_quick: bool) -> str:
        """What it would take to close the gap."""
        method, nodes = f"Branch and bound over {n_codes} codes", _rough(self.n_nodes)
        if self.n_cells(n_codes) > MOST_CELLS:
            return (
                f"{method} would need about {nodes:.0e} nodes, which is out of reach even for "
                "method='global'. Fewer codes or rewarded values need far fewer."
            )
        seconds = self.work / WORK_PER_SECOND
        unit, length = next((pair for pair in _DURATIONS if seconds >= 2 * pair[1]), _DURATIONS[-1])
        if was_quick and _MARGIN * self.work < GLOBAL_WORK:
            way = "method='global'"
        else:
            cells = min(_rough(_MARGIN * self.n_cells(n_codes)), MOST_CELLS)
            way = f"method=Global(max_cells={cells:_})"
        return (
            f"{method} would close the gap in about {nodes:,} nodes and "
            f"{max(_rough(seconds / length), 2)} {unit}, or more. For that, solve with {way}."
        )


def _rough(number: float) -> int:
    """The number rounded up to one significant figure."""
    step = 10 ** max(math.floor(math.log10(number)), 0)
    return int(math.ceil(number / step) * step)
