"""Delimited text, parsed by Arrow a block at a time."""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._encoder.tables import limits
from privfair_cvx._encoder.tables.layout import SAMPLE_ROWS, Block, Layout, Row, filled
from privfair_cvx._encoder.tables.other_formats import refuse_other_format

# With the Central European and Turkish code pages among these, most Western text is misread.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "koi8-r", "cp1253", "cp1255", "cp1256"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_LINE_END = re.compile("\r\n?|\n")
# By chance, a few lines of a quoted address or remark can have as many separators as rows do.
_MOST_ROWS_IN_A_FIELD = 4
_START = 1 << 16  # Enough to see past the comments that open an ARFF file.
_QUOTED = "\ud800"  # Stands in for a quoted field. No decoded text has this character.


@contextmanager
def _open(path: Path, encoding: str | None = None) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
        text = {"encoding": encoding, "newline": ""} if encoding else {}
        with opener(path, "rt" if encoding else "rb", **text) as file:
            yield file
    except UnicodeError as error:
        way_out = "Name its encoding with --encoding."
        raise InputError(f"Cannot decode {path}: {error}. {way_out}") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a truncated or damaged gzip file: {error}.") from error


def _lines(file: IO[Any], size: int, path: Path) -> Any:
    """The next `size` characters, and the rest of their last line."""
    start, rest = file.read(size), file.readline(limits.MAX_LINE + 1)
    if len(rest) > limits.MAX_LINE:
        raise InputError(f"{path} has a line past the limit of {limits.MAX_LINE:,} characters.")
    return start + rest


def _encoding(path: Path) -> str:
    with _open(path) as file:
        content = file.read(limits.MAX_DETECTED)
    options: dict[str, Any] = {"include_encodings": _ENCODINGS, "compat_names": False}
    encoding = chardet.detect(content, max_bytes=limits.MAX_DETECTED, **options)["encoding"]
    if encoding in ("ascii", None):  # It names none for text that has control characters.
        return "utf-8"
    if not encoding.startswith("utf"):
        message = f"{path} is not UTF-8 and was read as {encoding}. If that is wrong, pass "
        warnings.warn(message + "--encoding.", PrivFairWarning, stacklevel=2)
    return encoding


def text_grids(
    path: Path, separator: str | None, encoding: str | None, has_names: bool
) -> list[TextGrid]:
    """The file under each separator that it may have. `has_names` says that it needs no header."""
    with _open(path) as file:
        refuse_other_format(file.read(_START), path)
    try:
        encoding = codecs.lookup(encoding or _encoding(path)).name
        "".encode(encoding)  # Refuses codecs such as hex, which are not for text.
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8 or cp1252.") from error
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"The separator must be one character, tab or space: {separator!r}.")
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    if not has_names:
        with _open(path, encoding) as file:
            refuse_other_format(file.read(_START), path)
    return [TextGrid(path, encoding, candidate) for candidate in separator or ",;\t| "]


class TextGrid:
    """A text file under one separator."""

    def __init__(self, path: Path, encoding: str, separator: str) -> None:
        self.path, self.title, self._encoding = path, "", encoding
        self._separator = separator
        self._delimiter = separator if separator.isascii() else "\x1f"  # Arrow takes only ASCII.
        marks = " \t" if separator == " " else re.escape(separator)
        self._boundary = f"[{marks}\r\n]"
        self._quoted = re.compile(f'(?<={self._boundary}) *+("[^"]*+(?:""[^"]*+)*+"?)')
        with _open(path, encoding) as file:
            text = _lines(file, limits.CHUNK_CELLS, path)
        lines = io.StringIO(self._tidy(self._split(text))[0][1:], newline="")
        self.sample: list[Row] = []
        with suppress(csv.Error):  # A bad row is reported when the rows are read in earnest.
            self.sample.extend(islice(csv.reader(lines, delimiter=self._delimiter), SAMPLE_ROWS))
        limits.check_columns(max(map(len, self.sample), default=0), path)

    def rank(self, layout: Layout) -> tuple[float, ...]:
        """The best separator shows the expected names and even rows."""
        # Spaces also separate words, so they must do better than the others, not as well.
        least = 0.95 if self._separator == " " else 0.5
        is_table = len(layout.header) > 1 and layout.regularity > least
        return layout.n_found, is_table, layout.regularity

    def _split(self, text: str) -> list[str]:
        """A line end and whole lines, as the text between quoted fields and those, by turns."""
        text = f"\n{text}" if text.endswith(("\r", "\n")) else f"\n{text}\n"
        # Where files were joined end to end, each brings its own byte-order mark.
        text = text.replace("\n\ufeff", "\n").replace("\r\ufeff", "\r")
        return self._quoted.split(text) if '"' in text else [text]

    def _tidy(self, parts: list[str]) -> tuple[str, np.ndarray]:
        """The text with no spaces before a field, and whether each row is more than a line end."""
        text, mark = _QUOTED.join(parts[::2]), self._delimiter
        text = (_LINE_END.sub("\n", text) if "\r" in text else text).replace(self._separator, mark)
        if mark == " ":
            text = re.sub("[ \t]+", " ", text).replace(" \n", "\n")
        for start in (mark, "\n") if " " in text else ():
            text = start.join(re.split(re.escape(start) + "  *", text))
        ends = np.flatnonzero(np.frombuffer(text.encode("ascii", "replace"), np.uint8) == ord("\n"))
        pairs = zip(text.split(_QUOTED), [*parts[1::2], ""], strict=True)
        return "".join(filter(None, chain.from_iterable(pairs))), np.diff(ends) > 1

    def _check_quotes(self, parts: list[str], n_before: int, width: int) -> None:
        """Refuse a stray quote that would make one field of several rows."""
        mark, fields = self._separator, parts[1::2]
        spanning = [at for at, field in enumerate(fields) if "\n" in field or "\r" in field]
        outside, noted = "".join(parts[::2]) if spanning else "", False
        for at in spanning:
            field, after = fields[at], parts[2 * at + 2]
            counts = [line.count(mark) for line in re.split("[\r\n]+", field)]
            n_ends = len(counts) - 1
            # Lines fit the table if all of them do, with the two ends joined, or else if most do.
            is_most = counts.count(width - 1) > max(n_ends / 2, _MOST_ROWS_IN_A_FIELD)
            fits = is_most or sum(counts) == n_ends * (width - 1)
            is_closed = re.match(f"[ \t]*{self._boundary}", after)
            if is_closed and not fits:
                continue
            known = (f"{mark}{cell}{mark}" in outside for cell in field.split(mark)[1:-1] if cell)
            is_stray = not is_closed or n_ends > _MOST_ROWS_IN_A_FIELD or any(known)
            if is_stray or not noted:
                before = '""'.join(parts[: 2 * at + 1 : 2])
                where = f"row {n_before + len(_LINE_END.findall(before)):,} of {self.path}"
            if not after:
                raise InputError(f"Cannot read {where}: a quote is never closed.")
            if is_stray:
                raise InputError(
                    f"Cannot read {where}: a stray quote there would swallow the next {n_ends:,} "
                    "row(s). Remove it, or quote the whole field and double the quotes inside."
                )
            message, noted = f"In {where}, a quoted field spans lines that could be rows.", True
            warnings.warn(message, PrivFairWarning, stacklevel=2)

    def blocks(self, layout: Layout, skipped: Counter[str]) -> Iterator[Block]:
        """The rows after `layout.start`, less blank lines and comments."""
        # Arrow parses the rows of the usual width, which separators at the end can raise.
        lengths = Counter(len(row) for row in self.sample[layout.start :])
        widths = range(layout.width, 2 * len(layout.header))
        width, n_before = max(widths, key=lengths.__getitem__), 0
        with _open(self.path, self._encoding) as file:
            while text := _lines(file, 10 * limits.CHUNK_CELLS, self.path):
                parts, end = self._split(text), len(text) + limits.MAX_LINE
                # A block must not end inside a quoted field.
                while not parts[-1] and (size := min(len(parts[-2]), end - len(text))) > 0:
                    more = _lines(file, size, self.path)
                    text, end = text + more, end if more else 0
                    parts = self._split(text)
                self._check_quotes(parts, n_before, width)
                text, is_row = self._tidy(parts)
                numbers, n_before = n_before + 1 + np.flatnonzero(is_row), n_before + len(is_row)
                if width == 1:  # Here a blank line may have been meant as a missing value.
                    skipped["empty"] += int((~is_row).sum())
                if len(numbers):
                    yield self._parse(text, numbers, width, layout, skipped)

    def _parse(
        self, text: str, numbers: np.ndarray, width: int, layout: Layout, skipped: Counter[str]
    ) -> Block:
        """The rows that have these numbers. Arrow hands back those of another width."""
        odd: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            odd[numbers[row.number - 1]] = row.text
            return "skip"

        names = [str(at) for at in range(width)]
        schema = pa.schema([(name, pa.string()) for name in names])
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 30, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
        )
        numbers = numbers[~np.isin(numbers, list(odd))]
        mended = {}
        for number, line in odd.items():
            row = self._record(line, number, layout, skipped) if number > layout.start else None
            if row is not None:
                mended[number] = dict(zip(names, [*row, *[""] * width], strict=False))
        if mended:
            numbers = np.append(numbers, list(mended))
            table = pa.concat_tables([table, pa.Table.from_pylist(list(mended.values()), schema)])
            table, numbers = table.take(numbers.argsort()), np.sort(numbers)
        table, numbers = table[(numbers <= layout.start).sum() :], numbers[numbers > layout.start]
        for surplus in table.columns[len(layout.header) :]:
            if len(bad := numbers[np.asarray(pc.utf8_trim_whitespace(surplus)) != ""]):
                raise self._ragged(bad[0], width, layout)
        index = pd.Index(numbers)
        return lambda at: pd.Series(pd.arrays.ArrowExtensionArray(table[at]), index)

    def _record(self, line: str, number: int, layout: Layout, skipped: Counter[str]) -> Row | None:
        """A row of an unusual width, if it is a record."""
        if not line.strip(f"{self._delimiter} \t\xa0\x1a"):
            skipped["empty"] += self._delimiter in line
            return None
        limits.check_columns(line.count(self._delimiter), f"row {number:,} of {self.path}")
        try:
            row = next(csv.reader([line], delimiter=self._delimiter))
        except csv.Error as error:
            raise InputError(f"Cannot read row {number:,} of {self.path}: {error}.") from error
        is_short = len(row) < layout.width
        if is_short and (row[0].startswith(("#", "```")) or not filled(row)):
            return None
        if is_short or filled(row[len(layout.header) :]):
            raise self._ragged(number, len(row), layout)
        return row

    def _ragged(self, number: int, n_fields: int, layout: Layout) -> InputError:
        return InputError(
            f"Row {number:,} of {self.path} has {n_fields:,} field(s), and the table has "
            f"{len(layout.header)} columns. Look there for a cut-off line, a note, or a separator "
            "in an unquoted value."
        )
