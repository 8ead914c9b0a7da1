"""The sheets of an Excel workbook, as grids of cells."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._encoder.tables import limits
from privfair_cvx._encoder.tables.layout import SAMPLE_ROWS, Block, Layout, Row, filled
from privfair_cvx._encoder.tables.workbook import Workbook, unescaped


def sheet_grids(path: Path, title: str | None, n_names: int) -> list[SheetGrid]:
    """The named sheet, or all of them."""
    workbook = Workbook(path)
    with workbook.opened() as book:
        if not book.worksheets:
            raise InputError(f"The workbook {path} has no sheet of cells.")
        sheets = [sheet for sheet in book.worksheets if title in (None, sheet.title)]
        if not sheets:
            raise unknown("sheet", title, [sheet.title for sheet in book.worksheets])
        return [SheetGrid(workbook, sheet, n_names) for sheet in sheets]


class SheetGrid:
    """One sheet."""

    def __init__(self, workbook: Workbook, sheet: Any, least_width: int) -> None:
        from openpyxl.utils import range_boundaries

        self.path, self.title, self._workbook = workbook.path, sheet.title, workbook
        self._merged = defaultdict(list)
        for left, top, right, bottom in map(range_boundaries, workbook.merged[sheet.title]):
            self._merged[top].append((left - 1, right, bottom))
        # A sheet omits the empty cells at a row's end.
        rows = list(islice(self._rows(sheet, None, SAMPLE_ROWS), SAMPLE_ROWS))
        width = max(1, least_width, *map(len, rows))
        rows = rows[: limits.CHUNK_CELLS // width]
        self.sample = [[*row, *[None] * (width - len(row))] for row in rows]

    def rank(self, layout: Layout) -> tuple[float, ...]:
        """The best sheet has the expected names."""
        return layout.n_found, layout.regularity > 0

    def _rows(self, sheet: Any, width: int | None, start: int) -> Iterator[Row]:
        """The rows, with a merged cell's value in every row that it covers.

        After `start` it is in every column too. Above, it is a title or a name, which stands once.
        """
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table.
        spans: list[tuple[int, int, int, Any]] = []
        for number, cells in enumerate(sheet.iter_rows(max_col=width, values_only=True), 1):
            row = [unescaped(cell) if type(cell) is str else cell for cell in cells]
            spans = [span for span in spans if span[2] >= number]
            spans += [(*m, row[m[0]]) for m in self._merged.get(number, ()) if m[0] < len(row)]
            n_own = filled(row) if spans else 0
            for left, right, _, value in spans if n_own else ():
                is_remark = n_own == len(spans) == 1  # It lies across the table, alone in its row.
                end = left + 1 if is_remark or number <= start else min(right, len(row))
                row[left:end] = [value] * (end - left)
            yield row

    def blocks(self, layout: Layout, skipped: Counter[str]) -> Iterator[Block]:
        """The rows after `layout.start`. Remarks beside the table belong to no column."""
        with self._workbook.opened() as book:
            rows = self._rows(book[self.title], layout.width, layout.start)
            body = enumerate(islice(rows, layout.start, None), layout.start + 1)
            while chunk := dict(islice(body, limits.chunk_rows(layout.width))):
                full = {n: row for n, row in chunk.items() if row.count(None) < len(row)}
                skipped["empty"] += len(chunk) - len(full)
                frame = pd.DataFrame(full.values(), list(full), range(layout.width), object)
                yield frame.__getitem__
