"""A table in a file, read in chunks and as often as needed: text, Excel or Parquet."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from privfair_cvx._base.errors import InputError, PrivFairWarning, unknown
from privfair_cvx._base.storage import PathLike
from privfair_cvx._encoder.tables import limits
from privfair_cvx._encoder.tables.columns import Column, as_series
from privfair_cvx._encoder.tables.layout import Layout, find_layout, records
from privfair_cvx._encoder.tables.notation import Notation, decimal_marks
from privfair_cvx._encoder.tables.sheets import SheetGrid, sheet_grids
from privfair_cvx._encoder.tables.text import TextGrid, text_grids
from privfair_cvx._encoder.tables.values import find_name, key_of

Chunk = dict[str, pd.Series]
Grid = TextGrid | SheetGrid


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the user says about a file. Whatever is left out is detected."""

    names: Sequence[str] = ()
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None


class Table(ABC):
    """Named columns that can be read again and again."""

    def __init__(
        self, path: Path, header: Sequence[str], mark: str | None, marks: set[str]
    ) -> None:
        self.path = path
        self.columns = list(dict.fromkeys(name for name in header if name))
        self.categorical: set[str] = set()  # The columns that are declared to hold categories.
        self.arrow_types: dict[str, pa.DataType] = {}  # Those that the file declares.
        self._notations = {n: Notation(n, self._values, mark, marks) for n in self.columns}

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        found = find_name(name, self.columns)
        if found is not None:
            return found
        error = unknown("column", name, self.columns)
        if any(isinstance(key_of(column), float) for column in self.columns):
            raise InputError(f"{error} If {self.path} has no header, name its columns: --names.")
        raise error

    def column(self, chunk: Chunk, name: str) -> Column:
        """One column of a chunk, read in the notation of the whole."""
        column = replace(Column.of(name, chunk[name]), notation=self._notations[name])
        return replace(column, is_declared=name in self.categorical, from_file=True)

    def _values(self, name: str) -> Iterator[Any]:
        for chunk in self.chunks([name]):
            yield from Column.of(name, chunk[name]).values

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """The cells of the named columns, a bounded number of rows at a time."""


class _GridTable(Table):
    def __init__(self, grid: Grid, layout: Layout, decimal: str | None) -> None:
        cells = (cell for row in grid.sample[layout.start :] for cell in row)
        marks = decimal_marks(cell for cell in cells if str(cell).count(".") < 2)
        super().__init__(grid.path, layout.header, decimal, marks)
        self._grid, self._layout = grid, layout
        if not self.columns:
            raise InputError(f"{self.path} is empty, or does not begin with a table.")
        if layout.note:
            warnings.warn(f"{self.path}: {layout.note}", PrivFairWarning, stacklevel=2)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        layout, wanted = self._layout, set(names)
        places = [(at, name) for at, name in enumerate(layout.header) if name in wanted]
        skipped: Counter[str] = Counter()
        blocks = self._grid.blocks(layout, skipped)
        for block, numbers in records(blocks, layout, skipped, str(self.path)):
            chunk: Chunk = {}
            for at, name in places:
                cells = block(at)
                cells = cells if len(cells) == len(numbers) else cells[numbers]
                if chunk.setdefault(name, cells) is not cells and not cells.equals(chunk[name]):
                    raise InputError(
                        f"Columns {layout.header.index(name) + 1} and {at + 1} of {self.path} are "
                        f"both called {name!r} and differ. Rename one, or give all names with "
                        "--names."
                    )
            yield chunk


class _ParquetTable(Table):
    def __init__(self, path: Path, decimal: str | None) -> None:
        self.path = path
        pa.array(pd.array([], "period[D]"))  # Makes pandas teach Arrow its periods and intervals.
        with self._open() as file:
            schema, n_rows = file.schema_arrow, file.metadata.num_rows
            # pandas keeps two things in its notes alone: an index that is a range, and that
            # numbers are categories.
            notes = schema.pandas_metadata or {}
            spans = [span for span in notes.get("index_columns", ()) if isinstance(span, dict)]
            self._ranges = {
                str(span["name"]): numbers
                for span in spans
                if span["name"] not in (None, *schema.names)
                and len(numbers := range(span["start"], span["stop"], span["step"])) == n_rows
            }
            declared = [c for c in notes.get("columns", ()) if c["pandas_type"] == "categorical"]
        limits.check_columns(len(schema), path)
        header = [name for name in schema.names if not name.startswith("__index_level_")]
        super().__init__(path, [*header, *self._ranges], decimal, set())
        self.categorical = {column["name"] for column in declared}
        self.categorical.update(f.name for f in schema if pa.types.is_dictionary(f.type))
        self.arrow_types = {f.name: f.type for f in schema} | dict.fromkeys(
            self._ranges, pa.int64()
        )

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with pa.parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            raise InputError(f"Cannot read the Parquet file {self.path}: {error}") from error

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        stored, start = [name for name in dict.fromkeys(names) if name not in self._ranges], 0
        with self._open() as file:
            for batch in file.iter_batches(limits.chunk_rows(len(stored)), None, stored, False):
                rows, start = slice(start, start + len(batch)), start + len(batch)
                chunk = {name: as_series(batch.column(name)) for name in stored}
                yield chunk | {name: pd.Series(span[rows]) for name, span in self._ranges.items()}


def open_table(
    path: PathLike,
    options: ReadOptions | None = None,
    *,
    expected: Sequence[str] = (),
    usual_names: Sequence[str] = (),
) -> Table:
    """Open a file by its content, whatever its extension.

    The `expected` column names help to find the header. `usual_names` name the columns of a
    file that turns out to have no header and as many columns.
    """
    file, options = Path(path), options or ReadOptions()
    if file.exists() and not file.is_file():
        raise InputError(f"Cannot read {path}: it is a folder or a pipe. Name a file.")
    try:
        with file.open("rb") as opened:
            magic = opened.read(5)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if magic == b"PAR1\x15" or (magic[:4] == b"PAR1" and file.suffix.lower() == ".parquet"):
        return _ParquetTable(file, options.decimal)
    grids: Sequence[Grid]
    if magic.startswith(b"PK\x03\x04"):
        grids = sheet_grids(file, options.sheet, len(options.names or usual_names))
    else:
        grids = text_grids(file, options.separator, options.encoding, bool(options.names))

    def ranked(names: Sequence[str]) -> list[tuple[Grid, Layout]]:
        pairs = [(grid, find_layout(grid.sample, expected, names)) for grid in grids]
        return sorted(pairs, key=lambda pair: pair[0].rank(pair[1]), reverse=True)

    (grid, layout), *others = ranked(options.names)
    if usual_names and not options.names and not layout.n_found:
        named = ranked(usual_names)
        (grid, layout), *others = named if named[0][1].regularity > 0.5 else [(grid, layout)]
    if options.names and grid.sample and layout.regularity == 0:
        found = len(ranked(())[0][1].header)
        raise InputError(f"--names has {len(options.names)} names, and {path} has {found} columns.")
    for other, own in others[:1]:
        if other.title and layout.n_found and other.rank(own) == grid.rank(layout):
            message = f"Read the sheet {grid.title!r} of {path}; {other.title!r} has the same "
            warnings.warn(message + "columns. Choose with --sheet.", PrivFairWarning, stacklevel=2)
    return _GridTable(grid, layout, options.decimal)
