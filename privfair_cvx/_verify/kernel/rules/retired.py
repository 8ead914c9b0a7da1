"""Two rules that only files of formats 1 and 2 use."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterator

import numpy as np

from privfair_cvx._base.records import proofs
from privfair_cvx._base.records.old import results_1
from privfair_cvx._base.records.values import from_json
from privfair_cvx._verify.kernel.checks import (
    STEPS_PER_CALL,
    Array,
    checking_the_cover,
    require,
    shaped,
    whole,
)
from privfair_cvx._verify.kernel.intervals import exact, log, sum_above
from privfair_cvx._verify.kernel.lagrangian import Elaborator, Lagrangian
from privfair_cvx._verify.kernel.program import Program
from privfair_cvx._verify.kernel.terms import Decisions, Linear


def assigned_programs(program: Program, count: int) -> Iterator[Program]:
    """The programs in which the rewarded accuracy has an action fixed for each named code.

    A channel scores the same in one of them as it does here, so their best is the optimum.
    """
    rewards = [j for j, weight in program.aims[0].weights.items() if weight > 0]
    found = [(j, term) for j in rewards if isinstance(term := program.terms[j], Decisions)]
    require(program.names_codes and len(found) == 1, "it has no one accuracy on named codes")
    (j, accuracy), n_codes = found[0], program.n_codes or 0
    actions = accuracy.actions()
    choices = [range(scores.shape[1]) for scores in actions]
    is_complete = math.prod(map(len, choices)) ** n_codes == count
    require(is_complete, "there is not one proof for each assignment")
    steps = 100 * STEPS_PER_CALL * count * len(program.terms)
    program.work.plan(f"{count:,} assignments", steps=steps)
    for assignment in itertools.product(itertools.product(*choices), repeat=n_codes):
        taken = zip(actions, zip(*assignment, strict=True), strict=True)
        scores = sum((table[:, list(picks)] for table, picks in taken), exact(0.0))
        assigned = copy.copy(program)
        assigned.terms = list(program.terms)
        assigned.terms[j] = Linear(program.source.outcomes(None), scores)
        yield assigned


def bound_on_simplices(program: Program, proof: proofs.Simplices, elaborate: Elaborator) -> float:
    """Each cell is a simplex of beliefs about the label. A `Problem`'s first term is I(S;U), which
    is convex, so a plane above it at the vertices is above it on the cell."""
    record, label = from_json(proof.record, results_1.Simplices), program.terms[0].outcomes
    with checking_the_cover():
        simplices = _simplices(program, record, len(label))
    lagrangian = Lagrangian(program, dual := elaborate(program, record))
    require([j for j, _ in dual.rewards] == [0], "the simplices bound only the utility")
    (constant, named), highest = lagrangian.shared_rows(), []
    planes = shaped(record.planes, *simplices.shape[:2])
    table = shaped(dual.table, len(dual.table), len(planes))
    for batch in lagrangian.batches(len(planes)):
        beliefs = exact(simplices[batch])
        heights = dual.rewards[0][1] * log(beliefs / label.prior.T) - planes[batch, None]
        lifted = planes[batch].T + exact((beliefs * heights).sum(2).high.max(axis=1))
        scores = sum_above(named, label.scores(lifted).high)
        highest.append(lagrangian.less_costs(scores, table[:, batch]).max())
    return lagrangian.bound(float(sum_above(constant, np.max(highest))))


def _simplices(program: Program, record: results_1.Simplices, n_classes: int) -> Array:
    """Halving a cell at a time keeps the simplex covered. Vertices are [cell, vertex, s]."""
    splits = whole(record.splits, len(record.splits), 3)
    n_cells = len(splits) + 1
    count, size = len(record.planes), n_cells * n_classes**2
    require(count == n_cells, f"{n_cells} cells cover the simplex, but {count} have planes")
    program.work.plan(
        f"a cover of {n_cells:,} simplices of {n_classes:,} classes",
        steps=20 * size + n_cells * STEPS_PER_CALL / 10,
        entries=size,
    )
    cell, i, j = splits.T
    fits = (cell < np.arange(1, n_cells)) & (i < j) & (j < n_classes)
    require(fits, "a split names no edge of any cell")
    cells = np.empty((n_cells, n_classes, n_classes))
    cells[0] = np.eye(n_classes)
    for count, (cell, i, j) in enumerate(splits.tolist(), start=1):
        cells[count] = cells[cell]
        middle = (cells[cell, i] + cells[cell, j]) / 2
        cells[cell, i] = cells[count, j] = middle
    require(cells * 2.0**52 % 1 == 0, "a cell is too small for its midpoints to be exact")
    return cells
