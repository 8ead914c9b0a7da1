"""Writing a table in chunks, atomically, in the format that its extension names."""

from __future__ import annotations

import datetime
import gzip
import io
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from privfair_cvx._base.errors import InputError, optional_import
from privfair_cvx._base.storage import PathLike, atomic_path
from privfair_cvx._encoder.tables.columns import Column, as_series
from privfair_cvx._encoder.tables.limits import SHEET_ROWS

Chunks = Iterable[Sequence[Any]]

_FORMULA = r"^([\s\pZ\x0b\x1c-\x1f\x85]*[=+\-@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*$"
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A workbook spells a character as _x000D_, so text of that shape needs its underscore spelled too.
_NEEDS_ESCAPE = re.compile("\r|_(?=x[0-9A-Fa-f]{4}_)")


def write_table(
    path: PathLike, names: Sequence[str], chunks: Chunks, types: Mapping[str, Any] | None = None
) -> None:
    """Write chunks of columns. In Parquet, a column that has no Arrow type in `types` is text."""
    name = Path(path).name.lower()
    if name.endswith((".xls", ".xlsm", ".ods", ".json")):
        raise InputError(f"Cannot write {path}: use the extension .csv, .tsv, .parquet or .xlsx.")
    with_header = chain([[np.array([own], object) for own in names]], chunks)
    with atomic_path(path) as scratch:
        if name.endswith(".parquet"):
            _write_parquet(scratch, names, chunks, types or {})
        elif name.endswith(".xlsx"):
            _write_sheet(scratch, with_header)
        else:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            with gzip.open(scratch, "wb") if name.endswith(".gz") else scratch.open("wb") as file:
                for chunk in with_header:
                    fields = [_field(cells, separator) for cells in chunk]
                    lines = pc.binary_join_element_wise(*fields, separator).to_pylist()
                    file.write("\n".join([*lines, ""]).encode())


def _values(cells: Any) -> np.ndarray:
    """Python's own values, with None for a missing one."""
    column = Column.of("", cells)
    values = (float(str(v)) if isinstance(v, np.floating) else v for v in column.values)
    return np.fromiter((v if v == v else None for v in values), object)[column.index]


def _texts(cells: Any) -> pa.Array:
    cells = as_series(cells)
    if cells.dtype.kind in "iuU":
        return pa.array(cells).cast(pa.string())
    # Cells of several types go one by one, since True would count as a repeat of 1.
    values = cells if cells.dtype == object else _values(cells)
    return pa.array([value if value is None else str(value) for value in values], pa.string())


def _field(cells: Any, separator: str) -> pa.Array:
    """Cells as text that no spreadsheet runs as a formula, quoted where they have to be."""
    texts, matches = _texts(cells).fill_null(""), pc.match_substring_regex
    if pc.all(pc.ascii_is_alnum(texts)).as_py():  # As codes and most ids are.
        return texts
    runs = pc.and_not(matches(texts, _FORMULA), matches(texts, _SIGNED_NUMBER))
    texts = pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(matches(texts, f'["\r\n{separator}]'), quoted, texts)


def _write_parquet(
    path: Path, names: Sequence[str], chunks: Chunks, types: Mapping[str, Any]
) -> None:
    schema = pa.schema([(name, types.get(name, pa.string())) for name in names])
    with pa.parquet.ParquetWriter(path, schema) as writer:
        for chunk in chunks:
            pairs = zip(names, chunk, strict=True)
            columns = [pa.array(cells) if name in types else _texts(cells) for name, cells in pairs]
            writer.write_table(pa.table(columns, schema=schema))


def _write_sheet(path: Path, chunks: Chunks) -> None:
    openpyxl = optional_import("openpyxl", "formats", "Writing an Excel file")
    book = openpyxl.Workbook(write_only=True)
    sheet, n_rows = book.create_sheet("codes"), 0

    def cell_of(value: Any) -> Any:
        # Excel keeps 15 digits of a number, and of a time no zone and three decimals.
        if value is None or (isinstance(value, int | float) and abs(value) < 1e15):
            return value
        finer = getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0)
        if isinstance(value, datetime.date) and not (finer or getattr(value, "tzinfo", None)):
            return value
        text = _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
        cell = openpyxl.cell.WriteOnlyCell(sheet, _NOT_IN_XML.sub("\ufffd", text))
        cell.data_type = "s"
        return cell

    # The archive is made in memory, since openpyxl cannot close one on a disk that is full.
    archive = io.BytesIO()
    try:
        for chunk in chunks:
            if (n_rows := n_rows + len(chunk[0])) > SHEET_ROWS:
                raise InputError(f"A sheet holds {SHEET_ROWS:,} rows. Write .csv or .parquet.")
            rows = zip(*(c if c.dtype == object else _values(c) for c in chunk), strict=True)
            with _in_temporary_folder():
                for row in rows:
                    sheet.append([cell_of(value) for value in row])
        with _in_temporary_folder():
            book.save(archive)
    except BaseException:
        with suppress(Exception):  # Only saving removes openpyxl's temporary file.
            book.save(io.BytesIO())
        raise
    path.write_bytes(archive.getbuffer())


@contextmanager
def _in_temporary_folder() -> Iterator[None]:
    """Say which disk failed: openpyxl first writes the rows to a temporary file."""
    try:
        yield
    except Exception as error:
        # Where lxml is installed, openpyxl writes through it, and its errors are its own.
        if not isinstance(error, OSError) and type(error).__name__ != "SerialisationError":
            raise
        raise InputError(
            f"Cannot write the workbook's rows to the temporary folder {tempfile.gettempdir()}: "
            f"{getattr(error, 'strerror', error)}. Make room there, set TMPDIR, or write .csv."
        ) from error
