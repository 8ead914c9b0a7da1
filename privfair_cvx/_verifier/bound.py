"""The global bound. For any λ, F ≤ λ·p + the most that any one code earns beyond λ·q."""

from __future__ import annotations

from typing import Any

import numpy as np

from privfair_cvx._verifier.formulas import ALLOWANCE, Array, Statement, array, require, xlog


def rebuild_cells(problem: Statement, proof: dict[str, Any]) -> Array:
    """The vertices [cell, vertex, s]. Halving a cell at a time keeps the simplex covered."""
    n_classes, splits = len(problem.p_sy), proof["splits"]
    for field in ("planes", "sigma", "nu"):
        require(
            len(proof[field]) == len(splits) + 1,
            f"{len(splits) + 1} cells cover the simplex, but {field} has {len(proof[field])}",
        )
    cells = np.empty((len(splits) + 1, n_classes, n_classes))
    cells[0] = np.eye(n_classes)
    for count, (cell, i, j) in enumerate(splits, start=1):
        if not (0 <= cell < count and 0 <= i < j < n_classes):
            require(False, f"split {count - 1} names no edge of any cell")
        cells[count] = cells[cell]
        cells[cell, i] = cells[count, j] = (cells[cell, i] + cells[cell, j]) / 2
    require(cells * 2.0**52 % 1 == 0, "a cell is too small for its midpoints to be exact")
    return cells


def bound_by_cells(problem: Statement, proof: dict[str, Any], cells: Array) -> Array:
    """The bound on the objective that each cell allows."""
    multipliers = array(proof["multipliers"], len(problem.p))
    planes = array(proof["planes"], *cells.shape[:2])
    # KL(q_S‖p_S) is convex, so a plane that is above it at the vertices is above it on the cell.
    heights = xlog(cells, problem.p_sy.sum(axis=1)).sum(axis=2)
    largest = abs(planes).max(axis=1)  # Before the shift, which could cancel and so hide it.
    planes += (heights - np.einsum("cvs,cs->cv", cells, planes)).max(axis=1, keepdims=True)
    step = max(1, 2_000_000 // len(problem.p))
    earned = []
    for start in range(0, len(cells), step):
        rows = slice(start, start + step)
        scores = planes[rows] @ (problem.p_sy / problem.p) - multipliers
        earned.append(problem.earnings(scores, proof, rows))
    rounding = ALLOWANCE * (largest + abs(planes).max(axis=1) + abs(multipliers) @ problem.p)
    return multipliers @ problem.p + problem.budget_value(proof) + np.concatenate(earned) + rounding


def bound_by_data_processing(problem: Statement) -> float:
    """The objective is at most I(S;U), which is at most I(S;Y)."""
    independent = np.outer(problem.p_sy.sum(axis=1), problem.p)
    return float(xlog(problem.p_sy, independent).sum()) + ALLOWANCE
