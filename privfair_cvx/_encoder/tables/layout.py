"""Finding the table in a grid of cells: its header, its records, and the rows that are neither."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._encoder.tables.columns import as_series
from privfair_cvx._encoder.tables.notation import local_date
from privfair_cvx._encoder.tables.values import fold, fold_name, key_of

Row = Sequence[Any]
# Some rows of a grid. It gives the column at a position, indexed by the rows' numbers.
Block = Callable[[int], pd.Series]

SAMPLE_ROWS = 500
_HEADER_ROWS = 100
_TOTALS = frozenset({"total", "totals", "total:", "grand total", "sum"})


@dataclass(frozen=True)
class Layout:
    """Where a grid's records start, and what its columns are called."""

    header: list[str]  # An empty name marks a column that is not read.
    start: int
    n_found: int  # How many of the expected names the header has.
    regularity: float  # The share of sampled rows that are as wide as the header.
    note: str = ""
    headings: Sequence[Row] = ()  # The titles, names and units above the first record.

    @property
    def width(self) -> int:
        """How many fields a record needs."""
        return _needed(self.header)


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def filled(row: Row) -> int:
    """How many of the cells hold anything."""
    return sum(1 for cell in row if _text(cell))


def _is_number(cell: Any) -> bool:
    return not isinstance(key_of(cell), str | None) or bool(local_date(cell))


def _fits(row: Row, least: int, most: int) -> bool:
    return len(row) >= least and not filled(row[most:])


def _needed(header: Sequence[str]) -> int:
    """The width of a header without the nameless columns at its end."""
    return max((at + 1 for at, name in enumerate(header) if name), default=0)


def find_layout(sample: Sequence[Row], expected: Sequence[str], names: Sequence[str]) -> Layout:
    """Lay out a grid from its first rows, by the `names` given or the names `expected` in it."""
    wanted = {fold_name(name) for name in expected}
    top = [(at, row) for at, row in enumerate(sample) if filled(row)][:_HEADER_ROWS]
    if not top:
        return Layout(list(names), 0, 0, 0.0)

    def n_found(row: Row) -> int:
        return len(wanted & {fold_name(cell) for cell in row if _text(cell)})

    usual = Counter(filled(row) for _, row in top).most_common(1)[0][0]
    skipped: list[int] = []
    if names:
        header = list(names)
        n = len(names)
        wide = (at for at, row in top if _fits(row, n, n) and filled(row) >= min(usual, 2))
        start = next(wide, top[0][0])
        # With no header to mark the start, a damaged record could pass for a title.
        skipped = [at for at, _ in top if at < start]
    else:
        at, row = max(top, key=lambda item: (n_found(item[1]), 2 * filled(item[1]) > usual))
        for below in sample[at + 1 : at + 2]:
            if n_found(below) == n_found(row) > 1:  # A header of two rows, with merged cells.
                at, row = at + 1, max(row, below, key=filled)
        header, start = [_text(cell).lstrip("\ufeff") for cell in row], at + 1
    body = [row for row in sample[start:] if filled(row)]
    if not names and _has_row_names(body, len(header)):
        header = ["", *header]
    regular = sum(_fits(row, _needed(header), len(header)) for row in body)
    if len(body) > 2 and _is_heading(body[0], _without_repeats(body, header, names), names):
        start = sample.index(body[0], start) + 1
        skipped.append(start - 1)
    numbers = ", ".join(str(at + 1) for at in skipped)
    note = f"Skipped row {numbers} as a title, names or units." if skipped else ""
    regularity, headings = regular / len(body) if body else 1.0, [r for at, r in top if at < start]
    return Layout(header, start, n_found(header), regularity, note, headings)


def _has_row_names(body: Sequence[Row], n_names: int) -> bool:
    """Whether each row starts with a name of its own that the header omits, as R writes them.

    A separator at the end of each row also adds a field, but that one is always empty. Under one
    name, the separator may only be a space within a value.
    """
    is_one_longer = all(len(row) == n_names + 1 for row in body)
    if len(body) < 2 or n_names < 2 or not is_one_longer or not any(_text(row[-1]) for row in body):
        return False
    return len({_text(row[0]) for row in body} - {""}) == len(body)


def _without_repeats(body: Sequence[Row], header: Sequence[str], names: Sequence[str]) -> list[Row]:
    """The rows after the first, less the headings that a second file joined to this would bring."""
    return [
        row
        for above, row in pairwise(body)
        if list(map(_text, row)) != header
        and not (row == body[0] and (names or list(map(_text, above)) == header))
    ]


def _is_heading(row: Row, below: Sequence[Row], names: Sequence[str]) -> bool:
    """Whether the first row is one of units or, under given names, the file's own header."""
    if sum(fold_name(a) == fold_name(b) for a, b in zip(row, names, strict=False)) > len(row) / 2:
        return True
    if any(_is_number(cell) for cell in row):
        return False
    above_numbers = 0
    for at, cell in enumerate(row):
        if not _text(cell):
            continue
        cells = [c for other in below[:50] for c in other[at : at + 1] if key_of(c) is not None]
        if key_of(cell) is None or key_of(cell) in map(key_of, cells):
            return False
        if cells and all(map(_is_number, cells)):
            above_numbers += 1
        elif not names:
            return False
    return above_numbers >= (1 if names or len(row) > 2 else 2)


def _trimmed(cells: pd.Series) -> pd.Series:
    texts = pa.array(cells.astype("string[pyarrow]")).fill_null("")
    return as_series(pc.utf8_lower(pc.utf8_trim(texts, "\ufeff \t\r\n\xa0"))).set_axis(cells.index)


def _as_names(cells: pd.Series) -> pd.Series:
    """Trimmed cells without the separators of words, which two files may write differently."""
    return as_series(pc.replace_substring_regex(pa.array(cells), "[ _.-]+", "")).set_axis(
        cells.index
    )


def _spelled(row: Row) -> tuple[str, ...]:
    return tuple(_as_names(_trimmed(pd.Series(list(row), dtype=object))))


def _headings(layout: Layout, first: int) -> set[tuple[str, ...]]:
    """The rows that come again where files were joined. One of numbers alone may be a record."""
    rows = ([*row, *[""] * layout.width] for row in (layout.header, *layout.headings))
    cut = (row[first : layout.width] for row in rows)
    return {_spelled(row) for row in cut if not all(_is_number(c) for c in row if _text(c))}


def _matching(block: Block, lead: pd.Series, first: int, allowed: Sequence[set[str]]) -> pd.Index:
    """The numbers of the rows in which each cell, from the `first` column on, is one allowed."""
    numbers = lead.index[lead.isin(allowed[0])]
    for at, own in enumerate(allowed[1:], first + 1):
        if not len(numbers):
            break
        numbers = numbers[_as_names(_trimmed(block(at)[numbers])).isin(own)]
    return numbers


def _refuse_other_order(
    block: Block, lead: pd.Series, first: int, layout: Layout, where: str
) -> None:
    """Refuse a second header with the columns in another order, whose rows would be misread."""
    header = layout.header[first : layout.width]
    if any(map(_is_number, header)):
        return
    names = _spelled(header)
    numbers = _matching(block, lead, first, [set(names)] * len(names))
    # Where the names are also the table's usual values, such a row shows nothing.
    if lead.isin(set(names) - {""}).sum() > len(numbers) or len(numbers) > len(lead) / 2:
        return
    for number in numbers[:_HEADER_ROWS]:
        found = _spelled([block(at)[number] for at in range(first, layout.width)])
        if found != names and sorted(found) == sorted(names):
            raise InputError(
                f"Row {number:,} of {where} repeats the header with the columns in another order. "
                "Put the columns of both parts in one order before joining them."
            )


def records(
    blocks: Iterable[Block], layout: Layout, skipped: Counter[str], where: str
) -> Iterator[tuple[Block, pd.Index]]:
    """Each block with the numbers of its records: no empty row, repeated header or last total."""
    first = next(at for at, name in enumerate(layout.header) if name)
    headings = _headings(layout, first)
    held: list[tuple[Block, pd.Index]] = []  # Only the next block shows which record is the last.
    totals: list[int] = []

    def row(block: Block, number: int) -> list[str]:
        return [_text(block(at)[number]) for at in range(first, layout.width)]

    for block in blocks:
        lead = _trimmed(block(first))  # One look at the first cell clears nearly every row.
        empty = lead.index[(lead == "") & (len(layout.header) > 1)]
        for at in range(layout.width):
            empty = empty[_trimmed(block(at)[empty]) == ""] if len(empty) else empty
        names = _as_names(lead)
        alike = [n for own in headings for n in _matching(block, names, first, [{c} for c in own])]
        _refuse_other_order(block, names, first, layout, where)
        candidates = lead.index[lead.isin(_TOTALS)]
        totals += [number for number in candidates[:2] if _is_total(row(block, number))]
        totals += [number for number in candidates[2:][-1:] if _is_total(row(block, number))]
        skipped.update({"empty": len(empty), "repeated header": len(alike)})
        if len(kept := lead.index.drop([*empty, *alike])):
            yield from held
            held = [(block, kept)]
    for block, kept in held:
        skipped["total"] = int(totals == [kept[-1]])  # Among other such rows, it is a record.
        yield block, kept[: len(kept) - skipped["total"]]
    if said := [f"{count:,} {kind} row(s)" for kind, count in skipped.items() if count]:
        warnings.warn(f"Skipped {' and '.join(said)} of {where}.", PrivFairWarning, stacklevel=2)


def _is_total(row: Sequence[str]) -> bool:
    rest = [cell for cell in row if cell and fold(cell) not in _TOTALS]
    return bool(rest) and all(map(_is_number, rest))
