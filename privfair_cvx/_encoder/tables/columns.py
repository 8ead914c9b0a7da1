"""A column of any type as its distinct values, each of which is read once."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from privfair_cvx._base.errors import InputError
from privfair_cvx._encoder.tables.notation import Notation, local_date
from privfair_cvx._encoder.tables.values import (
    SURE_DIGITS,
    Key,
    is_missing,
    key_v1,
    read_value,
    written,
)

# The ways to read a column, of which a model keeps one. "text" takes each value as it is written.
# The last three are "values" for a column of dates. Format version 1 had only its own, "v1".
READINGS = ("v1", "text", "values", "dates", "day_first", "month_first")
DATE_READINGS = READINGS[3:]
_FEW = 100  # So few values are read sooner one by one.
_MOMENT = re.compile(r"(19|20)\d\d-\d\d-\d\d[ T]\d\d:\d\d:\d\d(Z|[-+][01]\d:\d\d)?")
_PLAIN_NUMBER = re.compile(r"\s*[-+]?[\d,]*\.?[\d,]*([eE][-+]?\d+)?\s*|[\d.]+,\d+")


class _Keys(NamedTuple):
    numbers: np.ndarray
    others: dict[int, Key]
    reading: str


@dataclass(frozen=True)
class Column:
    """A column as its distinct values and, for each row, the index of its value."""

    name: str
    index: np.ndarray
    values: np.ndarray  # As they were given, but None for a missing one.
    notation: Notation
    is_declared: bool = False  # Whether its type, or the user, says that it holds categories.
    from_file: bool = False  # There, text may stand for a number, and types may vary by chunk.
    asked: str | None = None  # The reading that a model asks for. None: as the values suggest.
    _read: dict[str | None, _Keys] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, name: str, cells: Any) -> Column:
        """Take cells of any type from NumPy, pandas or Arrow."""
        cells = as_series(cells)
        if cells.dtype.kind == "c":
            raise InputError(f"Complex data not supported: the column {name!r} is complex.")
        kind = getattr(cells.dtype, "pyarrow_dtype", pa.null())
        declared = isinstance(cells.dtype, pd.CategoricalDtype) or pa.types.is_dictionary(kind)
        index, values = _distinct(cells, getattr(kind, "value_type", kind) if declared else kind)
        return cls(name, index, values, Notation(name, lambda _: values), declared)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def numbers(self) -> np.ndarray:
        """The float nearest to each value's key if that is a number, otherwise NaN."""
        return self._keys().numbers

    @property
    def others(self) -> dict[int, Key]:
        """The keys that are not floats, by the value's index."""
        return self._keys().others

    @property
    def reading(self) -> str:
        """Which of READINGS gave the keys. It is one of the last three only if there are dates."""
        return self._keys().reading

    def key(self, at: int) -> Key:
        """The key of one distinct value."""
        return self.others[at] if at in self.others else float(self.numbers[at])

    def value(self, at: int) -> Any:
        """One distinct value, with a number in place of a file's text that plainly spells one."""
        value, key = self.values[at], self.key(at)
        is_plain = self.from_file and isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value)
        if not is_plain or not isinstance(key, float | Decimal) or self.reading == "text":
            return value
        return int(key) if key == int(key) else key

    def missing(self) -> np.ndarray:
        """Which rows have no value."""
        return np.isin(self.index, [at for at, key in self.others.items() if key is None])

    def take(self, rows: np.ndarray) -> Column:
        """The chosen rows. Values that no row holds any more stay listed."""
        return replace(self, index=self.index[rows])

    def declared(self) -> Column:
        """The column as categories, exactly as they are written."""
        return replace(self, is_declared=True, _read={})

    def _keys(self) -> _Keys:
        if self.asked not in self._read:
            self._read[self.asked] = self._parse(self.asked)
        return self._read[self.asked]

    def _parse(self, asked: str | None) -> _Keys:
        kind = pd.api.types.infer_dtype(self.values[pd.notna(self.values)])
        has_text = self.from_file or kind.startswith(("string", "bytes", "mixed", "interval"))
        numbers, reading = np.full(len(self.values), np.nan), "values"
        if asked == "text" or (asked is None and self.is_declared and has_text):
            return _Keys(numbers, dict(enumerate(map(written, self.values))), "text")
        mark = self.notation.decimal(self.values)
        if len(self.values) > _FEW:
            if kind in ("floating", "integer") or (kind == "string" and mark == "."):
                numbers = _plain_numbers(self.values, kind)
            if asked != "v1" and kind in ("string", "datetime") and np.isnan(numbers).all():
                numbers = _plain_moments(self.values, kind)
                reading = "values" if np.isnan(numbers).all() else "dates"
        rest = np.flatnonzero(np.isnan(numbers)).tolist()
        if asked == "v1":
            keys, reading = [key_v1(value, mark) for value in self.values[rest]], asked
        else:
            order = "values" if asked == "values" else self._order(self.values[rest], asked)
            read = [read_value(value, mark, order) for value in self.values[rest]]
            keys = [key for key, _ in read]
            if reading == "dates" or any(is_date for _, is_date in read):
                reading = "dates" if asked == "values" else order
        numbers[rest] = [key if isinstance(key, float | Decimal) else np.nan for key in keys]
        others: dict[int, Key] = {}
        others.update(pair for pair in zip(rest, keys, strict=True) if type(pair[1]) is not float)
        return _Keys(numbers, others, reading)

    def _order(self, values: np.ndarray, asked: str | None) -> str:
        """The reading for dates: by the order that the column settles, or else as in training."""
        if (example := next(filter(local_date, values), None)) is None:
            return "dates"
        orders = self.notation.orders or {asked or "dates"} - {"dates"}
        if len(orders) != 1 and asked:
            raise InputError(
                f"The dates in {self.name!r}, such as {example!r}, do not settle which number is "
                "the day and which the month. Write them as YYYY-MM-DD."
            )
        return next(iter(orders)) if len(orders) == 1 else "values"


def as_series(cells: Any) -> pd.Series:
    """Cells from NumPy or Arrow in pandas, unchanged: no gap makes a float of an integer."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        is_own = isinstance(cells.type, pa.ExtensionType)  # pandas' periods and intervals.
        return cells.to_pandas() if is_own else pd.Series(pd.arrays.ArrowExtensionArray(cells))
    if isinstance(cells, np.ndarray) and cells.dtype.kind not in "biufcmM":
        return pd.Series(cells.astype(object), dtype=object)
    if isinstance(cells, np.ndarray):
        cells = cells.astype(cells.dtype.newbyteorder("="), copy=False)
    return cells if isinstance(cells, pd.Series) else pd.Series(cells)


def as_numpy(cells: Any) -> np.ndarray:
    """Cells in NumPy, unchanged."""
    cells = as_series(cells)
    if isinstance(cells.dtype, np.dtype):
        return cells.to_numpy()
    column = Column.of("", cells)
    return column.values[column.index]


def _distinct(cells: pd.Series, kind: pa.DataType) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index, and the values as objects. `kind` is their type, if Arrow holds them."""
    if kind == pa.time64("ns") and pc.any(pc.nanosecond(pa.array(cells)).cast("bool")).as_py():
        kind = pa.string()  # Python's time of day has no nanoseconds.
    if kind != getattr(cells.dtype, "pyarrow_dtype", kind):
        cells = as_series(pa.array(cells).cast(kind))
    if cells.dtype.kind == "f" and getattr(cells.dtype, "itemsize", 8) not in (4, 8):
        texts = cells.to_numpy().astype(str)  # pandas would round these.
        cells = pd.Series(list(map(float if cells.dtype.itemsize < 4 else Decimal, texts)))
    try:
        index, found = cells.array.factorize()
    except (TypeError, NotImplementedError):  # Lists and dicts have no hash; their text does.
        texts = [None if is_missing(cell) else str(cell) for cell in cells.astype(object)]
        index, found = pd.Series(texts, dtype=object).array.factorize()
    if len(found) and isinstance(found[0], np.datetime64 | np.timedelta64):
        found = pd.Index(list(found))
    own = getattr(found.dtype, "categories", found).dtype
    values = np.full(len(found) + (index < 0).any(), None)
    if own.kind == "f":  # A float32 must stay one, or 0.1 would become 0.10000000149.
        found = np.asarray(found, getattr(own, "numpy_dtype", getattr(own, "subtype", own)))
        found = found if found.itemsize == 8 else np.fromiter(found, object)
    values[: len(found)] = np.asarray(found if own.kind in "fOU" else found.astype(object), object)
    return np.where(index < 0, len(found), index), values


def _plain_numbers(values: np.ndarray, kind: str) -> np.ndarray:
    """All at once, the values that are plainly floats, and NaN for the others."""
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return np.full(len(values), np.nan)
    if kind != "string" and cells.type != pa.float32():
        numbers = cells.to_numpy(zero_copy_only=False).astype(float)
        return np.where(abs(numbers) < 2**53, numbers + 0.0, np.nan)
    texts = cells.cast(pa.string())
    is_plain = pc.match_substring_regex(texts, rf"^-?\d{{1,{SURE_DIGITS}}}(\.\d+)?$")
    numbers = pc.if_else(is_plain, texts, None).cast(pa.float64())
    is_short = pc.less_equal(pc.binary_length(texts), SURE_DIGITS)
    is_sure = pc.or_(is_short, pc.equal(numbers.cast(pa.string()), texts))
    return pc.if_else(is_sure, numbers, None).to_numpy(zero_copy_only=False) + 0.0


def _plain_moments(values: np.ndarray, kind: str) -> np.ndarray:
    """All at once, the keys of moments in whole seconds, and NaN for the other values."""
    given = (
        [v if v and _MOMENT.fullmatch(v) else None for v in values] if kind == "string" else values
    )
    t = pd.to_datetime(given, errors="coerce", utc=True, format="ISO8601")
    day, clock = t.year * 1e4 + t.month * 1e2 + t.day, t.hour * 1e4 + t.minute * 1e2 + t.second
    return np.where(t.microsecond + t.nanosecond == 0, (day * 1e6 + clock) / 1e6, np.nan)


def distinct_rows(columns: Sequence[np.ndarray], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of non-negative integer columns in order of first appearance.

    Returns each row's number, and the first row that has each number.
    """
    index = np.zeros(n_rows, dtype=np.int64)
    for column in columns:
        base = int(column.max(initial=0)) + 1
        if (int(index.max(initial=0)) + 1) * base >= 2**63:
            index = pd.factorize(index)[0]
        index = index * base + column
    index = pd.factorize(index)[0]
    return index, np.flatnonzero(np.diff(np.maximum.accumulate(index), prepend=-1))
