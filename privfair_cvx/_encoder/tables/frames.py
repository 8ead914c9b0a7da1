"""Tables in memory, from pandas, Polars, Arrow, SciPy, NumPy, dicts or lists, as named columns."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from privfair_cvx._base.errors import InputError, PrivFairWarning, unknown
from privfair_cvx._encoder.tables.batches import Batch, weighting_of, weights_of
from privfair_cvx._encoder.tables.columns import Column, as_numpy
from privfair_cvx._encoder.tables.ids import id_text
from privfair_cvx._encoder.tables.people import Ids
from privfair_cvx._encoder.tables.values import find_name


@dataclass(frozen=True)
class Frame:
    """Columns by position, converted only when they are asked for."""

    names: list[str]
    is_named: bool  # False if the names are only stand-ins for positions.
    n_rows: int
    get: Callable[[int], Any]

    def column(self, at: int) -> Column:
        """The column at a position."""
        return Column.of(self.names[at], _cells(self.get(at), self.names[at]))

    def columns(self) -> list[Column]:
        """Every column."""
        return [self.column(at) for at in range(len(self.names))]

    def cells(self, at: int) -> np.ndarray:
        """The values at a position, row by row."""
        return as_numpy(_cells(self.get(at), self.names[at]))

    def select(self, fitted: Sequence[str], are_given: bool, wanted: Sequence[int]) -> list[Column]:
        """Some of the columns that a model was fitted on: by name if both sides have names."""
        if self.is_named and are_given:
            found = {fitted[at]: find_name(fitted[at], self.names) for at in wanted}
            if absent := [name for name, own in found.items() if own is None]:
                raise InputError(f"X lacks a feature. {unknown('column', absent[0], self.names)}")
            return [self.column(self.names.index(str(own))) for own in found.values()]
        if len(self.names) != len(fitted):
            raise InputError(
                f"X has {len(self.names)} features, but PrivFairEncoder is expecting "
                f"{len(fitted)} features as input."
            )
        if are_given:
            order = f"Its columns are taken to be {', '.join(fitted[:20])}, in that order."
            message = f"X does not have valid feature names, but the model has. {order}"
            warnings.warn(message, PrivFairWarning, stacklevel=4)
        return [self.column(at) for at in wanted]


def _cells(data: Any, what: str) -> Any:
    """An array of NumPy, pandas or Arrow in which no value has changed its meaning."""
    if hasattr(data, "to_arrow"):  # A Polars series.
        is_foreign = str(data.dtype) in ("Object", "Int128", "UInt128")
        return np.fromiter(data.to_list(), object, len(data)) if is_foreign else data.to_arrow()
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data.astype(object))
    if isinstance(data, list | tuple):
        if len({len(row) for row in data if isinstance(row, list | tuple | np.ndarray)}) > 1:
            raise InputError(f"The rows of {what} differ in length.")
        return np.array(data, dtype=object)
    own = pd.Series | pd.Index | pd.api.extensions.ExtensionArray | pa.Array | pa.ChunkedArray
    return data if isinstance(data, own) else np.asarray(data)


def as_frame(data: Any, what: str, *, allow_vector: bool = False) -> Frame:
    """A table, or with `allow_vector` also a single column. `what` names it in errors."""
    if hasattr(type(data), "tocsc") and data.ndim == 2:  # A sparse matrix of SciPy.
        data = data.tocsc()
        labels = range(data.shape[1])
        return _named(labels, data.shape[0], lambda at: data[:, [at]].toarray()[:, 0], what)
    if hasattr(type(data), "collect"):  # A Polars LazyFrame.
        data = data.collect()
    if isinstance(data, Mapping) and not any(map(pd.api.types.is_list_like, data.values())):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        data = pd.DataFrame(list(data), dtype=object)
    if isinstance(data, Mapping):
        lists = {k: pd.array(v, object) for k, v in data.items() if isinstance(v, list | tuple)}
        try:
            data = pd.DataFrame({**data, **lists})
        except ValueError as error:
            raise InputError(f"The columns of {what} do not form a table: {error}.") from error
    if isinstance(data, pd.DataFrame):
        return _named(list(data.columns), len(data), lambda at: data.iloc[:, at], what)
    if hasattr(type(data), "column_names") or hasattr(type(data), "get_column"):  # Arrow, Polars.
        names = list(data.column_names if hasattr(data, "column_names") else data.columns)
        return _named(names, len(data), lambda at: data[names[at]], what)
    array = _cells(data, what)
    n_dimensions = getattr(array, "ndim", 1)
    if n_dimensions == 1 and allow_vector:
        name = getattr(data, "name", None)
        named = isinstance(name, str) and bool(name)
        return Frame([str(name) if named else what], named, len(array), lambda at: array)
    if n_dimensions != 2:
        raise InputError(
            f"{what} must be a table of rows and columns, and has {n_dimensions} dimension(s). "
            "Reshape your data: reshape(-1, 1) for one column, reshape(1, -1) for one row."
        )
    return _named(range(array.shape[1]), len(array), lambda at: array[:, at], what)


def _named(labels: Sequence[Any], n_rows: int, get: Callable[[int], Any], what: str) -> Frame:
    named = any(isinstance(label, str) for label in labels)
    names = [str(label) if named else f"x{at}" for at, label in enumerate(labels)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{what} has several columns called {twice[0]!r}. Rename or drop one.")
    return Frame(names, named, n_rows, get)


def check_aligned(**inputs: Any) -> None:
    """Warn of inputs whose indexes disagree, since rows are paired by position."""
    indexed = [(k, v.index) for k, v in inputs.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name, index in indexed[1:]:
        first, own = indexed[0]
        if len(index) == len(own) and not index.equals(own) and list(index) != list(own):
            warnings.warn(
                f"The index of {name} differs from that of {first}, and rows are paired by "
                f"position. If the index names the rows, pass {name}.loc[{first}.index]; if the "
                "order is right, reset both indexes.",
                PrivFairWarning,
                stacklevel=3,
            )


def beside(data: Any, what: str, n_rows: int, *, single: bool = True) -> Frame:
    """One column, or several, that must have a value for each row of X."""
    frame = as_frame(data, what, allow_vector=True)
    if frame.n_rows != n_rows:
        raise InputError(f"{what} has {frame.n_rows} rows, and X has {n_rows}.")
    if not frame.names or (single and len(frame.names) > 1):
        raise InputError(f"{what} must be one column, and has {len(frame.names)}.")
    return frame


def batch_of(
    X: Any,
    features: Sequence[Column],
    n_rows: int,
    y: Any,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    ids: Any = None,
) -> Batch:
    """scikit-learn's arguments as one batch. `features` are the columns to take of X."""
    weights_given = {"sample_weight": sample_weight, "counts": counts}
    check_aligned(X=X, y=y, sensitive_features=sensitive_features, ids=ids, **weights_given)
    if y is None:
        raise InputError("PrivFairEncoder requires y to be passed, but the target y is None.")
    sensitive: list[Column] = []
    if sensitive_features is not None:
        sensitive = beside(sensitive_features, "sensitive_features", n_rows, single=False).columns()
    weighting, weights, person = weighting_of(sample_weight, counts, ids), np.ones(n_rows), None
    for name, given in weights_given.items():
        if given is not None:
            weights = weights_of(beside(given, name, n_rows).column(0), weighting)
    if ids is not None:
        named = beside(ids, "ids", n_rows).column(0)
        person = Ids().people(named)
        for column in features:
            if len(named.values) > 1 and _is_same(column, named):
                raise InputError(f"{column.name!r} holds the ids. Leave it out of X.")
    return Batch(features, beside(y, "y", n_rows).column(0), sensitive, weights, weighting, person)


def _is_same(first: Column, second: Column) -> bool:
    pairs = zip(first.values[first.index], second.values[second.index], strict=True)
    return all(id_text(one) == id_text(other) for one, other in pairs)
