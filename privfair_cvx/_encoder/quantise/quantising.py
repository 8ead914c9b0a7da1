"""From a labelled table to a quantiser and the joint counts of class, group and symbol."""

from __future__ import annotations

import math
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from privfair_cvx._base.checks import check_count
from privfair_cvx._base.errors import InputError, PrivFairWarning, unknown
from privfair_cvx._encoder.quantise.attributes import Attributes
from privfair_cvx._encoder.quantise.census import Census
from privfair_cvx._encoder.quantise.columns import Given
from privfair_cvx._encoder.quantise.combinations import (
    NO_SYMBOL,
    CellQuantiser,
    Counts,
    count_cells,
    fit_cells,
)
from privfair_cvx._encoder.quantise.examples import Values
from privfair_cvx._encoder.quantise.hidden_ids import Suspect
from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.quantise.outcomes import (
    Groups,
    OutcomeReader,
    amounts_of,
    find_outcomes,
    warn_of_small_groups,
)
from privfair_cvx._encoder.quantise.scores import Scores, fit_scores
from privfair_cvx._encoder.quantise.supplied import Learner
from privfair_cvx._encoder.tables import limits
from privfair_cvx._encoder.tables.batches import Batches, Numbering, RowCount
from privfair_cvx._encoder.tables.columns import Column
from privfair_cvx._encoder.tables.few_people import naming
from privfair_cvx._encoder.tables.limits import check_limit
from privfair_cvx._encoder.tables.people import Headcount
from privfair_cvx._model.sources.source import Source, name_axes

Quantiser = CellQuantiser | Scores

# With this many numeric columns, a linear model takes them as numbers. Bins and trees would take
# minutes, and learn less from the many weak columns of an embedding.
WIDE = 100
_MAX_NUMBERS = 250_000_000  # A gigabyte, in single precision.

QUANTISERS = ("auto", "cells", "scores")
# Exact cells are chosen only if numeric columns can have at least the first number of bins,
# and as many as there are classes.
_CELL_BINS = range(5, 33)
# Folds of fewer rows than this teach trees nothing.
_FEWEST_SCORED = 50
# With fewer symbols than this, fairness can often be had only by saying nothing.
_FEWEST_SYMBOLS = 12
_ROWS_A_SYMBOL, _MOST_SYMBOLS = 40, 64
# The rows that exact cells need on average, for information and for decisions. A decision follows
# the noise in each cell's counts all the way, where scores borrow from the neighbouring cells.
_ROWS_A_CELL, _ROWS_A_DECIDING_CELL = 20, 200
# To count a level's people in bounded memory, they share this many slots for each one needed.
_SLOTS_A_PERSON = 16


@dataclass(frozen=True, kw_only=True)
class Quantising:
    """The settings. Each None is chosen from the size of the table."""

    quantiser: str = "auto"
    n_bins: int | None = None
    n_symbols: int | None = None
    min_count: int | None = None
    ordinary_features: Any = None  # The features that are known not to name people.
    jointly: bool = False  # Keep apart the rows that differ in p(s,z|x), as equalized odds needs.
    decides: bool = False  # Whether each code is to be a decision.
    is_fair: bool = True  # Whether a weight or a budget limits unfairness.
    seed: int = 0
    share: float = 1.0  # Of the table's rows, if the others were set aside.
    learner: Learner | None = None  # The user's own classifier, in place of ours.
    step: Callable[[str], object] = lambda _: None  # Told of each piece of work that is done.

    def __post_init__(self) -> None:
        if self.quantiser not in QUANTISERS:
            raise unknown("quantiser", self.quantiser, QUANTISERS)
        check_count("n_bins", self.n_bins, 2, limits.MAX_BINS)
        check_count("n_symbols", self.n_symbols, 2, limits.MAX_SYMBOLS)
        check_count("min_count", self.min_count, 1)
        check_count("The seed", self.seed, 0)
        if self.quantiser == "cells" and self.n_symbols is not None:
            raise InputError("n_symbols sets the quantiser 'scores'. For 'cells', use n_bins.")
        if self.learner is not None and (self.quantiser == "cells" or self.n_bins is not None):
            raise InputError(
                "estimator reads the columns as they are, and gives the quantiser 'scores'. Leave "
                "out quantiser and n_bins, or else estimator."
            )


@dataclass(frozen=True)
class Quantised:
    """A quantiser with the table that it was fitted on."""

    quantiser: Quantiser
    joint: np.ndarray  # [class, group, symbol], in people.
    classes: list[Any]  # As plain values.
    labels: list[Any]  # The same, of the types that they were given in.
    groups: list[str]
    attributes: Attributes
    numbering: Groups  # It can go on to number other rows of the same table.
    totals: np.ndarray  # By symbol: the sum of a continuous label.
    n_rows: int
    scale: float  # Turns a weight into the units of `joint`.
    # The usable rows, and their symbols. Under "scores" those are cross-fitted, and under "cells"
    # equal rows are merged.
    rows: Counts
    symbols: np.ndarray

    @property
    def source(self) -> Source:
        """The counts as a distribution, with the names of the classes and the groups."""
        return _source(self.joint, self.classes, self.groups)


def _source(joint: np.ndarray, classes: Sequence[Any], groups: Sequence[str]) -> Source:
    return name_axes(Source(joint), classes, groups, range(joint.shape[2]))


def quantise(
    batches: Batches,
    settings: Quantising,
    outcomes: OutcomeReader | None = None,
    rule: Callable[[Source, Attributes], np.ndarray | None] | None = None,
) -> Quantised:
    """Fit a quantiser in two passes: one to choose each column's levels, one to count.

    `rule` gives each symbol's chance of the second of two decisions that are best for a source.
    """
    outcomes = outcomes or find_outcomes(batches)
    rows, classes, groups, censuses = _survey(batches, outcomes, settings)
    min_count = settings.min_count or int(np.clip(math.sqrt(rows.size) / 2, 1, 20))
    if rows.has_ids and settings.min_count is None:
        min_count = max(min_count, 2)
    if settings.learner is None:
        kind, columns = _columns(censuses, settings, rows, len(classes), min_count)
        if rows.has_ids:
            columns = _held_by_enough(columns, batches, min_count)
    else:
        kind, columns = "scores", [Levels(c.name, c.position, None, (), True) for c in censuses]

    def parts() -> Iterator[Counts]:
        for whole in batches():
            batch = whole.take(whole.usable())
            read = [batch.features[column.position] for column in columns]
            n = len(batch.weights)
            # Single precision halves the memory and the time of training.
            levels, values = read_rows(columns, read, n, settings.learner, np.float32)
            amounts = amounts_of(batch.label) if outcomes.label_edges else 0
            settings.step("Reading rows")
            yield Counts(
                levels,
                classes.add([outcomes.classes_of(batch.label)], n).astype(np.int16),
                groups.add(batch.sensitive, n).astype(np.int16),
                batch.weights * rows.scale,
                Headcount(batch.heads, batch.person),
                batch.weights * rows.scale * amounts,
                values,
            )

    # Classes and groups are numbered by first appearance until the end, so that no figure
    # depends on what they are called.
    class_order, group_order = classes.order(), groups.order()
    class_names = [outcomes.class_name(classes.spelling(number)[0]) for number in class_order]
    group_names = np.array(groups.names(), dtype=object)[group_order].tolist()
    attributes = groups.attributes()

    def rule_by_number(joint: np.ndarray) -> np.ndarray | None:
        assert rule is not None
        source = _source(joint[class_order][:, group_order], class_names, group_names)
        return rule(source, attributes)

    quantiser: Quantiser
    if kind == "cells":
        if settings.min_count is None and 20 <= rows.size < _n_cells(columns):
            min_count = max(min_count, 5)  # Among so many cells, a few rows agree by chance.
        counts = count_cells(parts())
        quantiser, symbols = fit_cells(columns, counts, min_count)
    else:
        if settings.jointly:
            way_out = "Merge classes or groups, or use demographic parity."
            pairs = len(classes) * len(groups)
            check_limit(pairs, limits.MAX_PAIRS, "pairs of a class and a group", way_out)
        counts = Counts.join(list(parts()))
        usual = _usual_symbols(
            int(rows.size) if rows.has_ids else rows.n_rows, len(classes), len(groups)
        )
        quantiser, symbols = fit_scores(
            columns,
            counts,
            n_symbols=settings.n_symbols or usual,
            min_count=min_count,
            jointly=settings.jointly,
            seed=settings.seed,
            is_fair=settings.is_fair,
            rule=rule_by_number if rule and settings.n_symbols is None else None,
            learner=settings.learner,
            step=lambda: settings.step("Learning scores"),
        )
        quantiser = quantiser.relabelled(class_order, group_order)

    shape = (len(classes), len(groups), quantiser.n_symbols)
    way_out = "Use fewer features or bins, or a higher min_count."
    check_limit(quantiser.n_symbols, limits.MAX_SYMBOLS, "symbols", way_out)
    check_limit(math.prod(shape), limits.MAX_JOINT, "classes × groups × symbols", way_out)
    places = np.ravel_multi_index((counts.s, counts.z, symbols), shape)
    joint = np.bincount(places, counts.weights, math.prod(shape)).reshape(shape)
    warn_of_small_groups(
        groups.names(with_columns=True), counts.people.by(counts.z), settings.share
    )
    _warn_of_rare_classes(class_names, counts.people.by(counts.s)[class_order], min_count)
    return Quantised(
        quantiser,
        joint[class_order][:, group_order],
        class_names,
        [outcomes.class_name(classes.label(number)) for number in class_order],
        group_names,
        attributes,
        groups,
        np.bincount(symbols, counts.totals, quantiser.n_symbols),
        rows.n_rows,
        rows.scale,
        counts,
        symbols,
    )


def _warn_of_rare_classes(names: Sequence[Any], sizes: np.ndarray, min_count: int) -> None:
    if rare := [repr(name) for name, size in zip(names, sizes, strict=True) if size < min_count]:
        fact = (
            f"{len(rare):,} class(es) have under {min_count} people, and the model file names "
            "them and shows which codes they get"
        )
        advice = "Merge or drop them."
        message, anonymous = f"{fact}: {', '.join(rare[:5])}. {advice}", f"{fact}. {advice}"
        warnings.warn(naming(sizes.min(), message, anonymous), stacklevel=2)


def _usual_symbols(n_rows: int, n_classes: int, n_groups: int) -> int:
    """More symbols follow the scores more closely, but the counts of each are noisier."""
    wanted = max(n_rows // _ROWS_A_SYMBOL, _FEWEST_SYMBOLS, 2 * n_classes * n_groups)
    return min(wanted, max(_MOST_SYMBOLS, 4 * n_classes))


def _survey(
    batches: Batches, outcomes: OutcomeReader, settings: Quantising
) -> tuple[RowCount, Numbering, Groups, list[Census]]:
    rows, classes = RowCount(), Numbering.of_classes()
    groups, attributes = Groups(outcomes.grouping), Groups(outcomes.grouping)
    censuses: list[Census] = []
    suspects: dict[tuple[int, int], Suspect] = {}
    for batch in map(rows.keep, batches()):
        width = len(batch.features)
        censuses = censuses or [Census(c.name, at, width) for at, c in enumerate(batch.features)]
        classes.add([outcomes.classes_of(batch.label)], len(batch.weights))
        groups.add(batch.sensitive, len(batch.weights))
        for census, column in zip(censuses, batch.features, strict=True):
            if settings.learner is None:
                census.add(column, batch.weights, batch.heads)
                settings.step("Surveying columns")
        ordinary = batch.named(settings.ordinary_features, "ordinary feature")
        for z, values in enumerate(attributes.by_column(batch.sensitive, len(batch.weights))):
            for at, column in enumerate(batch.features):
                if batch.person is None and column.name not in ordinary:
                    suspect = Suspect(column, batch.sensitive[z].name)
                    suspects.setdefault((at, z), suspect).add(column, values)
    for suspect in suspects.values():
        suspect.check()
    if settings.share < 1:
        rows.finish(unlabelled="They count only in the promise about parity.")
    else:
        rows.finish()
    if len(classes) < 2:
        raise InputError(
            f"The label has only one class, {classes.names()[0]!r}, so there is nothing to infer."
        )
    if rows.has_ids and rows.size < 2:
        raise InputError("The ids name only one person, so no one is left to test a model on.")
    classes.report_merges("label")
    groups.report_merges()
    return rows, classes, groups, censuses


def _columns(
    censuses: Sequence[Census], settings: Quantising, rows: RowCount, n_classes: int, min_count: int
) -> tuple[str, list[Levels]]:
    """The kind of quantiser, and the levels of the columns that it reads."""
    frequent = max(min_count, 2) * rows.unit
    informative, fixed = _informative(censuses, frequent, min_count)
    numeric = [census for census in informative if census.can_scale]
    if len(numeric) >= WIDE and settings.quantiser != "cells" and not settings.n_bins:
        way_out = "Fit on a sample of the rows."
        check_limit(rows.n_rows * len(numeric), _MAX_NUMBERS, "numbers in a wide table", way_out)
        informative = [census for census in informative if not census.can_scale]
        fixed += [census.scaled(frequent, min_count) for census in numeric]
        settings = replace(settings, quantiser="scores")

    def levels(n_bins: int) -> list[Levels]:
        found = [own.levels(settings.n_bins or n_bins, frequent, min_count) for own in informative]
        return [own for own in (*found, *fixed) if own.is_informative]

    return _choose(levels, settings, rows, n_classes)


def _held_by_enough(columns: Sequence[Levels], batches: Batches, min_count: int) -> list[Levels]:
    """The columns without the levels that have enough rows, but of too few people.

    People who share a slot count once, so no count is too high.
    """
    n_slots = _SLOTS_A_PERSON * min_count
    members = [np.zeros((own.other + 1, n_slots), dtype=bool) for own in columns]
    for whole in batches():
        batch = whole.take(whole.usable())
        assert batch.person is not None
        for own, marks in zip(columns, members, strict=True):
            marks[own.assign(batch.features[own.position]), batch.person % n_slots] = True
    held = (own.held_by(marks, min_count) for own, marks in zip(columns, members, strict=True))
    return [own for own in held if own.is_informative]


def _informative(
    censuses: Sequence[Census], frequent: float, min_count: int
) -> tuple[list[Census], list[Levels]]:
    """The columns that describe rows, and what is left of those like ids. It warns of the rest."""
    ids = [c for c in censuses if c.is_identifier(len(censuses) == 1, frequent)]
    remains = {census: census.recurring(min_count) for census in ids}
    empty = [c for c in censuses if c.is_empty]
    remarks = {
        "Ignored, since nearly every row has its own value, as with an id": [
            c for c in ids if not remains[c].categories
        ],
        "Most values occur once, as with an id, so only the common ones and whether there is a "
        "value are used in": [c for c in ids if remains[c].categories],
        "Ignored, since every value is missing": empty,
        "Dates are text, and not ordered, where nothing tells the day from the month or the "
        "spelling is unknown. Write them as YYYY-MM-DD in": [
            c for c in censuses if c.has_local_dates
        ],
    }
    for remark, concerned in remarks.items():
        if concerned:
            names = ", ".join(repr(census.name) for census in concerned[:20])
            warnings.warn(f"{remark}: {names}.", PrivFairWarning, stacklevel=2)
    return [c for c in censuses if c not in remains and not c.is_empty], list(remains.values())


def _n_cells(columns: Sequence[Levels]) -> int:
    """The number of combinations, up to a limit that a float can hold and no table reaches."""
    return min(math.prod(column.n_used for column in columns), sys.maxsize)


def _choose(
    levels: Callable[[int], list[Levels]], settings: Quantising, rows: RowCount, n_classes: int
) -> tuple[str, list[Levels]]:
    """The kind of quantiser and its columns. `levels` gives them for a number of bins."""
    fewest = int(np.clip(n_classes, _CELL_BINS[0], limits.MAX_BINS))
    coarsest = levels(fewest)
    kind, size = settings.quantiser, rows.size
    if kind == "auto":
        rows_a_cell = _ROWS_A_DECIDING_CELL if settings.decides else _ROWS_A_CELL
        few = _n_cells(coarsest) <= np.clip(size / rows_a_cell, 32, 512)
        if settings.decides and any(column.n_bins for column in coarsest):
            few = False  # Coarse bins could not follow the boundary between decisions.
        few = few or len(coarsest) < 2 or max(size, rows.n_rows) < _FEWEST_SCORED
        kind = "cells" if few and settings.n_symbols is None else "scores"
    if kind == "scores":
        # Sorted, so that the order of the table's columns changes nothing.
        return kind, sorted(levels(limits.MAX_BINS), key=lambda column: column.name.casefold())
    columns = coarsest
    for n_bins in range(fewest + 1, _CELL_BINS.stop):
        finer = levels(n_bins)
        if _n_cells(finer) > min(size / 100, 256):
            break
        columns = finer
    return kind, columns


def assign_levels(levels: Sequence[Levels], columns: Sequence[Column], n_rows: int) -> np.ndarray:
    """[row, column]: the level of each cell."""
    table = np.empty((len(levels), n_rows), dtype=np.uint8)
    for at, (own, column) in enumerate(zip(levels, columns, strict=True)):
        table[at] = own.assign(column)
    return np.ascontiguousarray(table.T)


def read_rows(
    own: Sequence[Levels],
    columns: Sequence[Column],
    n_rows: int,
    learner: Learner | None,
    precision: type = np.float64,
) -> tuple[np.ndarray, Values]:
    """The rows' levels, and whatever else the predictors read of them."""
    if learner is not None:
        given = [c.cells for c in columns if isinstance(c, Given) and c.cells is not None]
        cells = {
            c.name: series.reset_index(drop=True) for c, series in zip(own, given, strict=True)
        }
        return np.empty((n_rows, 0), np.uint8), pd.DataFrame(cells)
    scaled = [(c, column) for c, column in zip(own, columns, strict=True) if c.scale is not None]
    numbers: np.ndarray = np.empty((len(scaled), n_rows), precision)
    for row, (levels, column) in zip(numbers, scaled, strict=True):
        row[:] = levels.scaled(column)
    return assign_levels(own, columns, n_rows), np.ascontiguousarray(numbers.T) if scaled else None


class Unseen:
    """Counts the rows that hold something which the quantiser does not list."""

    def __init__(self) -> None:
        self.n_rows = 0
        self._causes: Counter[str] = Counter()

    def symbols(self, quantiser: Quantiser, columns: Sequence[Column], n_rows: int) -> np.ndarray:
        """Each row's symbol or NO_SYMBOL, from the columns that the quantiser reads."""
        if isinstance(quantiser, CellQuantiser):
            levels = assign_levels(quantiser.columns, columns, n_rows)
            symbols = quantiser.symbols(levels)
        else:
            levels, values = read_rows(quantiser.columns, columns, n_rows, quantiser.learner)
            symbols = quantiser.symbols(levels, values)
            if quantiser.learner is not None:
                return symbols  # Only the user's classifier knows what it has seen.
        unlisted = levels == [-1 if own.is_presence else own.other for own in quantiser.columns]
        new_value = unlisted.any(axis=1)
        new_combination = (symbols == NO_SYMBOL) & ~new_value
        for column, count in zip(quantiser.columns, unlisted.sum(axis=0).tolist(), strict=True):
            self._causes[f"in {column.name!r}"] += count
        self._causes["as a combination"] += int(new_combination.sum())
        self.n_rows += int(new_value.sum() + new_combination.sum())
        return symbols

    def report(self, quantiser: Quantiser) -> None:
        """Warn, if there were any, with their number and their treatment."""
        if not self.n_rows:
            return
        causes = ", ".join(f"{n:,} {cause}" for cause, n in (+self._causes).most_common(5))
        treatment = (
            "Each such value is scored as a rare or typical one."
            if isinstance(quantiser, Scores)
            else "They are encoded with the rare rows if there were any, or else as an average row."
        )
        warnings.warn(
            f"{self.n_rows:,} row(s) hold values unseen or too rare in training ({causes}). "
            + treatment,
            PrivFairWarning,
            stacklevel=4,
        )


def learner_of(quantiser: Quantiser) -> Learner | None:
    """The user's own classifier, if it gives the quantiser's scores."""
    return quantiser.learner if isinstance(quantiser, Scores) else None


def quantiser_to_json(quantiser: Quantiser) -> dict[str, Any]:
    """A quantiser as plain data."""
    columns = [column.to_json() for column in quantiser.columns]
    return {"kind": quantiser.kind, "columns": columns, **quantiser.to_json()}


def quantiser_from_json(data: dict[str, Any]) -> Quantiser:
    """Rebuild a quantiser, or raise ValueError."""
    kinds: dict[str, type[CellQuantiser] | type[Scores]] = {
        CellQuantiser.kind: CellQuantiser,
        Scores.kind: Scores,
    }
    if data["kind"] not in kinds:
        raise unknown("quantiser", data["kind"], kinds)
    return kinds[data["kind"]].from_json(tuple(map(Levels.from_json, data["columns"])), data)
