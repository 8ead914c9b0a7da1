"""Fit under a promise: set rows aside, and find the channel that they vouch for."""

from __future__ import annotations

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._encoder.promise.prices import MOST_TESTED, Rule, choose_rule
from privfair_cvx._encoder.promise.tally import Tally, as_read_by, tally_rows
from privfair_cvx._encoder.promise.walk import (
    Choice,
    PromisedBudget,
    too_few_to_split,
    walk,
    warn_of_too_few,
)
from privfair_cvx._encoder.quantise.outcomes import Grouping, Groups
from privfair_cvx._encoder.quantise.quantising import Quantised
from privfair_cvx._encoder.release.decoding import best_actions, gains_of
from privfair_cvx._encoder.release.model import Model, Promise
from privfair_cvx._encoder.tables.batches import Batch, Batches, RowCount
from privfair_cvx._encoder.tables.people import (
    IN_RUNS,
    Runs,
    dealt,
    evenly,
    evidence_assumption,
    one_row_each,
)
from privfair_cvx._encoder.tables.values import Key
from privfair_cvx._encoder.train.goals import Goal
from privfair_cvx._model.language.results import Result
from privfair_cvx._model.terms.catalog.distortion import distortion
from privfair_cvx._solve.program import Program

# How many channels lie on a promise's path after the fairest. A convex program is solved quickly.
_STEPS, _STEPS_IF_CONVEX = 8, 25
# The share of the people to set aside. Those who choose the rule as well as test it deserve more.
_SHARE_ASIDE, _SHARE_IF_CHOOSING = 0.3, 0.5
# With fewer people, one of the two parts could hold a single class, or nothing.
_FEWEST_PEOPLE = 40
_FEW_VALUES = 20  # More than the ways in which a table spells two values.
# A tenth more people than the least, since the split and the groups' sizes vary.
_SPARE_PEOPLE = 1.1


@dataclass(frozen=True)
class Split:
    """A table in two parts."""

    fitted: Batches  # It holds every row, with no weight on those set aside.
    aside: Batches  # It holds one row of each person.
    share: float  # Each person's chance of being set aside.
    rows: RowCount  # Of the whole table.


def split_for(goal: Goal, batches: Batches, seed: int) -> Split:
    """Set aside half the people if they are to choose the rule, and otherwise three in ten."""
    assert goal.confidence is not None
    rows, checksum, share = RowCount(), 0, _SHARE_ASIDE
    # These only tell two values from more, so they stop growing soon after.
    values: dict[str, set[Key]] = defaultdict(set)
    for batch in batches():
        labelled = rows.keep(batch)
        checksum = zlib.crc32(batch.weights.astype("<f8").tobytes(), checksum)
        for axis, column in [("S", labelled.label), *((c.name, c) for c in labelled.sensitive)]:
            values[axis].update(map(column.key, np.unique(column.index)[:_FEW_VALUES].tolist()))
    if goal.has_one_gap and rows.are_counts and rows.size <= MOST_TESTED:
        term, sizes = goal.gaps[0].term, {axis: len(own) for axis, own in values.items()}
        sizes["Z"] = math.prod(size for axis, size in sizes.items() if axis != "S")
        n_actions = sizes.get("S") if isinstance(goal.utility, str) else len(goal.utility)
        is_pair = math.prod(sizes.get(axis, 0) for axis in term.of) == 2
        if n_actions == 2 and is_pair and None not in term.given.values():
            share = _SHARE_IF_CHOOSING
    if 0 < rows.size < _FEWEST_PEOPLE:
        raise too_few_to_split(rows.size, share, goal.confidence, min(g.limit for g in goal.gaps))
    # The stream is apart from the quantiser's. Without the checksum, one seed would divide a row
    # of a table of counts with the same luck in every sample.
    stream = [seed, 1, checksum if rows.size > rows.n_rows else 0]
    fitted, aside = dealt(batches, [share, 1 - share], 0, stream)
    return Split(evenly(fitted), one_row_each(aside, seed), share, rows)


def check_independent(batches: Batches, grouping: Grouping) -> None:
    """Refuse a promise from rows whose order shows that they are not different people."""
    runs, groups = Runs(), Groups(grouping)
    for batch in batches():
        if batch.weighting == "counts" or batch.person is not None:
            return
        runs.add(groups.add(batch.sensitive, len(batch.weights)))
    if runs.are_many_and_long:
        raise InputError(f"No promise can be made. {IN_RUNS}")


def with_unlabelled(table: Quantised, blank: Model, split: Split) -> Quantised:
    """The table with the fitted rows that have no label, which count for parity.

    Each is shared among the classes as the labelled rows of its symbol are.
    """
    if not split.rows.n_unlabelled:
        return table

    def unlabelled() -> Iterator[Batch]:
        for batch in as_read_by(blank, split.fitted()):
            yield batch.take(batch.label.missing())

    tally = tally_rows(blank, unlabelled(), table.numbering)
    known = np.array(table.numbering.order()) < len(table.groups)
    p_zy = tally.unlabelled_weights[known, :-1] * table.scale
    counts = table.joint.sum(axis=1, keepdims=True)
    growth = p_zy / np.maximum(counts.sum(axis=0), np.finfo(float).tiny)
    totals = table.totals * (1 + growth.sum(axis=0))
    return replace(table, joint=table.joint + counts * growth, totals=totals)


def promised(
    goal: Goal, table: Quantised, split: Split, blank: Model, seed: int
) -> tuple[Result, np.ndarray, Promise]:
    """The most useful channel that the rows set aside can vouch for.

    `blank` is a model with the quantiser that ships, and no channel yet.
    """
    assert goal.confidence is not None
    source, aside = table.source, as_read_by(blank, split.aside())
    tally = tally_rows(blank, aside, table.numbering)
    budgets = [
        PromisedBudget(str(gap), gap.limit, tally.compare_as(gap.term, table.classes))
        for gap in goal.gaps
    ]

    def rows_of(channel: np.ndarray) -> np.ndarray:
        return np.vstack([channel, source.p_y @ channel])

    def solve(share: float) -> Result:
        return goal.solve(source, table.attributes, seed, share)

    steps = _STEPS_IF_CONVEX if goal.decides else _STEPS
    choice = _by_price(goal, table, tally, budgets[0], split.rows.size, seed) or walk(
        solve, steps, budgets, goal.confidence, rows_of, split.rows.size
    )
    channel = choice.kept * choice.result.channel
    channel[:, _fallback_code(goal, table, choice.result)] += 1 - choice.kept
    assumption = evidence_assumption(split.rows.weighting, split.rows.has_ids)
    bands = blank.grouping.caveat(blank.sensitive)
    promise = Promise(
        confidence=goal.confidence,
        budgets=tuple(budget.text for budget in budgets),
        n_rows=round(tally.size),
        strength=choice.strength,
        assumption=f"{assumption} {bands}".strip(),
    )
    return choice.result, channel, promise


def _by_price(
    goal: Goal, table: Quantised, tally: Tally, budget: PromisedBudget, n_people: float, seed: int
) -> Choice | None:
    """The rule that the rows set aside choose, or None unless two groups meet two actions."""
    assert goal.confidence is not None
    source, (aside, *others) = table.source, budget.comparisons
    gains = gains_of(goal.utility, source.p_s, table.classes)
    if not goal.has_one_gap or gains is None or len(gains) != 2 or others or len(aside.sizes) != 2:
        return None
    if not tally.rows.are_counts or tally.size > MOST_TESTED:
        return None
    if len(tally.names) > len(table.groups):
        return None
    weights = np.pad(source.joint, [(0, 1), (0, 0), (0, 1)])
    on_fitted = replace(tally, weights=weights, unlabelled_weights=0 * tally.unlabelled_weights)
    (fitted,) = on_fitted.compare_as(goal.gaps[0].term, table.classes)
    if not (aside.sizes.all() and fitted.sizes.all()):
        return None

    earned = source.marginal("Y", "S") @ gains.T  # [symbol, action]
    g = earned[:, 1] - earned[:, 0]
    rule = choose_rule(g, fitted, source.p_y, aside, budget.limit, goal.confidence, seed)
    given_a, given_b = fitted.weights[:, :-1] / fitted.sizes[:, None]
    result = _proved(goal, table, rule, earned, given_a - given_b, seed)
    strength = 1.0 if np.ptp(rule.chances) == 0 else rule.strength
    if strength < 1:
        usual = rule.strength_by_size if rule.strength_by_size < 1 else strength
        needed = _SPARE_PEOPLE * n_people / usual**2
        warn_of_too_few(budget, goal.confidence, strength, n_people, needed)
    return Choice(result, strength, strength)


def _proved(
    goal: Goal, table: Quantised, rule: Rule, earned: np.ndarray, h: np.ndarray, seed: int
) -> Result:
    """The rule as the answer to a program on the fitted rows, with its certificate.

    That program is the user's, with the limit that the promise chose. A rule past the fairest one
    is the best only among those that lean its way, so its program says that too.
    """
    source, share = table.source, abs(rule.gap) / goal.gaps[0].limit
    if rule.is_past_zero:
        own = goal.program(source, table.attributes, max(share, 1)).program
        p_y = np.where(source.p_y > 0, source.p_y, 1)[:, None]
        leaning = distortion(np.sign(rule.gap) * np.outer(h, [0, 1]) / p_y) >= abs(rule.gap)
        limits = [*own.subject_to, leaning]
        result = Program(own.source, maximize=distortion(earned / p_y), subject_to=limits).solve()
    else:
        result = goal.solve(source, table.attributes, seed, max(share, rule.is_best))
    # The solver's channel may break ties otherwise, and only the rule itself was tested.
    channel = np.column_stack([1 - rule.chances, rule.chances])
    figures, certificate = result.problem.evaluate(channel), result.problem.certify(channel)
    if result.status == "interrupted":
        raise KeyboardInterrupt
    return replace(
        result,
        channel=channel,
        objective=figures.objective,
        values=figures.values,
        certificate=certificate,
        status="optimal" if certificate.optimal else "converged",
        message=result.message if certificate.optimal and result.collapsed else certificate.message,
    )


def _fallback_code(goal: Goal, table: Quantised, result: Result) -> int:
    """The code to send in place of a row's own: the one that loses least by it."""
    gains = gains_of(goal.utility, table.source.p_s, table.classes)
    gains = np.eye(len(table.classes)) if gains is None else gains
    blind = (gains @ table.source.p_s)[best_actions(gains, result.p_s_given_u)]
    return int(np.lexsort((result.p_u, blind))[-1])
