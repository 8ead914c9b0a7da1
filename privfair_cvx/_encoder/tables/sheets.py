"""The sheets of an Excel workbook, as grids of cells."""

from __future__ import annotations

import datetime
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from privfair_cvx._base.errors import InputError, optional_import, unknown
from privfair_cvx._encoder.tables import limits
from privfair_cvx._encoder.tables.layout import SAMPLE_ROWS, Block, Layout, Row, filled


def sheet_grids(path: Path, title: str | None, n_names: int) -> list[SheetGrid]:
    """The named sheet, or all of them."""
    calamine = optional_import("python_calamine", "formats", "Reading an Excel file")
    try:
        _require_xlsx(path)
        with path.open("rb") as file:  # A file, unlike a path, is read whatever its extension.
            book = calamine.CalamineWorkbook.from_filelike(file)
        of_cells = calamine.SheetTypeEnum.WorkSheet
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.typ == of_cells]
        if not titles:
            raise InputError(f"The workbook {path} has no sheet of cells.")
        if title not in (None, *titles):
            raise unknown("sheet", title, titles)
        chosen = titles if title is None else [title]
        sheets = (book.get_sheet_by_name(own, load_merged_cells=True) for own in chosen)
        return [SheetGrid(path, sheet, n_names) for sheet in sheets]
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(
            f"{path} is damaged, too large or not an xlsx workbook: {error}."
        ) from error


def _require_xlsx(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        size, names = sum(part.file_size for part in archive.infolist()), archive.namelist()
    limits.check_limit(size, limits.MAX_WORKBOOK, f"bytes in {path}, unpacked", "Use CSV.")
    if "[Content_Types].xml" not in names or "xl/workbook.bin" in names:
        raise InputError(
            f"{path} is not an xlsx workbook, but another kind of zip file, such as ods or xlsb. "
            "Unpack it, or save it as xlsx or CSV."
        )


def _plain(cell: Any) -> Any:
    """Excel keeps every number as a float, and a date as its midnight."""
    if cell is None or isinstance(cell, str | int | datetime.datetime | datetime.time):
        return cell
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 1e16 else cell
    if isinstance(cell, datetime.date):
        return datetime.datetime.combine(cell, datetime.time())
    return cell if isinstance(cell, datetime.timedelta) else cell.value  # An error, such as #N/A.


class SheetGrid:
    """One sheet."""

    def __init__(self, path: Path, sheet: Any, least_width: int) -> None:
        self.path, self.title, self._sheet = path, sheet.name, sheet
        last_row, last_column = sheet.end or (0, 0)
        if last_row >= limits.SHEET_ROWS or last_column >= limits.SHEET_COLUMNS:
            raise InputError(
                f"A sheet in {path} goes past Excel's limit of {limits.SHEET_ROWS:,} rows and "
                f"{limits.SHEET_COLUMNS:,} columns."
            )
        self._merged = defaultdict(list)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            self._merged[top + 1].append((left, right + 1, bottom + 1))
        rows = list(islice(self._rows(None, SAMPLE_ROWS), SAMPLE_ROWS))
        used = (k + 1 for row in rows for k, cell in enumerate(row) if cell is not None)
        width = max(1, least_width, max(used, default=0))
        rows = rows[: limits.CHUNK_CELLS // width]
        self.sample = [[*row[:width], *[None] * (width - len(row))] for row in rows]

    def rank(self, layout: Layout) -> tuple[float, ...]:
        """The best sheet has the expected names."""
        return layout.n_found, layout.regularity > 0

    def _rows(self, width: int | None, start: int) -> Iterator[Row]:
        """The rows, with a merged cell's value in every row that it covers.

        After `start` it is in every column too. Above, it is a title or a name, which stands once.
        """
        if self._sheet.start is None:
            return
        spans: list[tuple[int, int, int, Any]] = []
        margin = [None] * self._sheet.start[1]
        every = self._sheet.iter_rows(preserve_errors=True, empty_as_none=True)
        for number, cells in enumerate(every, 1):
            row = [*margin, *map(_plain, cells[:width])][:width]
            row += [None] * ((width or 0) - len(row))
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
        rows = self._rows(layout.width, layout.start)
        body = enumerate(islice(rows, layout.start, None), layout.start + 1)
        while chunk := dict(islice(body, limits.chunk_rows(layout.width))):
            full = {n: row for n, row in chunk.items() if row.count(None) < len(row)}
            skipped["empty"] += len(chunk) - len(full)
            frame = pd.DataFrame(full.values(), list(full), range(layout.width), object)
            yield frame.__getitem__
