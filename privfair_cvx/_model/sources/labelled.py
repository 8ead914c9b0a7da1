"""Tables that carry their own labels, from pandas, xarray, Polars or Arrow, as plain arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from privfair_cvx._base.checks import Array, as_masses, check_size
from privfair_cvx._base.errors import InputError

# What pandas, R and spreadsheets call a row or a column of totals, and a column of counts.
_TOTALS = frozenset({"all", "total", "totals", "grand total", "sum", "(all)"})
_COUNTS = frozenset({"freq", "frequency", "count", "counts", "size", "proportion", "unnamed: 0"})
_AS_IT_IS = "To take the numbers as they stand, pass joint.to_numpy()."


@dataclass(frozen=True)
class Labelled:
    """A table. Each axis has a name or None, and its labels or None."""

    table: Array
    names: list[str | None]
    labels: list[list[Any] | None]


def read_labelled(joint: Any, axes: Sequence[str] | None) -> Labelled:
    """The table with its axes in the order of `axes`, wherever its own names say which is which."""
    if hasattr(joint, "dims"):  # An array of xarray.
        labels = [joint.indexes[d].tolist() if d in joint.indexes else None for d in joint.dims]
        found = Labelled(joint.values, [_name(dim) for dim in joint.dims], labels)
    else:
        found = _from_pandas(joint.to_pandas() if hasattr(joint, "to_pandas") else joint, axes)
    if axes is None or len(axes) != len(found.names):
        return found
    own = [_place(name, axes) for name in found.names]
    if all(place in (None, at) for at, place in enumerate(own)):
        return found
    if set(own) != set(range(len(axes))):
        raise InputError(
            f"The table's own axes are {found.names}, which contradicts axes={list(axes)}. List "
            f"the axes in the table's order, or leave out axes=. {_AS_IT_IS}"
        )
    order = [own.index(at) for at in range(len(axes))]
    return Labelled(found.table.transpose(order), list(axes), [found.labels[k] for k in order])


def in_order_of(found: Labelled, axes: Mapping[str, Sequence[Any]]) -> Array:
    """The table with each axis in the order of the values given for it.

    Values that differ from the table's labels rename them, position by position.
    """
    table = found.table
    for at, (labels, (axis, given)) in enumerate(zip(found.labels, axes.items(), strict=True)):
        if labels is None:
            continue
        places = {label: place for place, label in enumerate(labels)}
        order = [places.get(value) for value in given]
        if set(order) == set(places.values()):
            table = np.take(table, [places[value] for value in given], axis=at)
        elif any(place not in (None, position) for position, place in enumerate(order)):
            raise InputError(
                f"The table labels {axis} with {labels!s:.200}, which contradicts the values "
                f"{list(given)!s:.200} in axes=. Give only the axes' names. {_AS_IT_IS}"
            )
    return table


def _name(name: Any) -> str | None:
    return name if isinstance(name, str) and name else None


def _place(name: str | None, axes: Sequence[str]) -> int | None:
    """Where a name is among the axes, as it is written or else in another case."""
    if name is None:
        return None
    if name in axes:
        return axes.index(name)
    folded = [axis.casefold() for axis in axes]
    return folded.index(name.casefold()) if name.casefold() in folded else None


def _from_pandas(joint: pd.Series | pd.DataFrame, axes: Sequence[str] | None) -> Labelled:
    """Each level of an index is an axis, unless `axes` has one name for each whole index."""
    if isinstance(joint, pd.DataFrame):
        _refuse_records(joint, axes or ())
    table = as_masses("joint", joint, ["row", "column"][: joint.ndim])
    table, indexes = _without_totals(table, joint.axes)
    for index in indexes:
        if index.has_duplicates:
            raise InputError(
                f"The table has the label {index[index.duplicated()].tolist()[0]!r} twice. Add "
                f"those entries together, as groupby(...).sum() does. {_AS_IT_IS}"
            )
    if all(index.nlevels == 1 for index in indexes) or len(axes or ()) == joint.ndim:
        labels = [None if _is_unlabelled(index) else index.tolist() for index in indexes]
        return Labelled(table, [_name(index.name) for index in indexes], labels)
    levels: list[pd.Index] = []
    codes = []  # For each axis, the position along it of every entry of the table.
    grids: tuple[Array, ...] = np.indices(table.shape, sparse=True)
    for index, places in zip(indexes, grids, strict=True):
        for level in map(index.get_level_values, range(index.nlevels)):
            positions, values = level.factorize(sort=index.nlevels > 1)
            levels.append(values.rename(level.name))
            codes.append(positions[places])
    if any((own < 0).any() for own in codes):
        raise InputError("A label of the table is missing. Drop those entries, or name them.")
    shape = tuple(map(len, levels))
    check_size(shape)
    unstacked = np.zeros(shape)
    unstacked[tuple(codes)] = table
    labels = [level.tolist() for level in levels]
    return Labelled(unstacked, [_name(level.name) for level in levels], labels)


def _is_unlabelled(index: pd.Index) -> bool:
    return index.name is None and index.equals(pd.RangeIndex(len(index)))


def _refuse_records(frame: pd.DataFrame, axes: Sequence[str]) -> None:
    """Refuse a frame whose rows are samples, or cells with their counts, as in R's long form."""
    has_numbered_rows = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    are_variables = frame.columns.name is None and all(isinstance(c, str) for c in frame.columns)
    if not (has_numbered_rows and are_variables):
        return
    telling = _COUNTS | {axis.casefold() for axis in axes}
    has_text = not all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
    # Where the last column counts the cells, each of the others goes through its values again.
    keys = frame.iloc[:, :-1]
    has_keys = (
        len(frame) > 2 and keys.shape[1] > 0 and (keys.nunique() <= (len(frame) + 1) / 2).all()
    )
    if has_text or has_keys or telling & {column.casefold() for column in frame.columns}:
        names = list(frame.columns)[:8]
        raise InputError(
            f"The columns {names} look like variables, and not like the values of one axis. If "
            "each row is a sample, pass joint.value_counts(). If the last column counts a cell, "
            f"pass joint.groupby({names[:-1]})[{names[-1]!r}].sum(). If the first column labels "
            f"the rows, pass joint.set_index({names[0]!r}). {_AS_IT_IS}"
        )


def _without_totals(table: Array, indexes: list[pd.Index]) -> tuple[Array, list[pd.Index]]:
    """Drop each row and column that is called a total, once its numbers show that it is one."""
    named = [np.array([_is_total(label) for label in index]) for index in indexes]
    ends = {index[-1] if index.nlevels == 1 else index[-1][0] for index in indexes}
    # pandas gives both margins one name, which may be any text.
    if table.ndim == 2 and min(table.shape) > 2 and len(ends) == 1 and not any(map(any, named)):
        has_sums = all(
            np.allclose(side[:-1].sum(axis=0), side[-1], atol=0) for side in (table, table.T)
        )
        if has_sums and isinstance(end := ends.pop(), str):
            raise InputError(
                f"The last row and column, {end!r}, are the sums of the others. If they are "
                f"margins, pass joint.iloc[:-1, :-1]. {_AS_IT_IS}"
            )
    for axis, (index, is_total) in enumerate(zip(indexes, named, strict=True)):
        totals, rest = table.compress(is_total, axis), table.compress(~is_total, axis)
        if not np.allclose(totals, rest.sum(axis, keepdims=True), rtol=1e-9, atol=0):
            raise InputError(
                f"{index[is_total][0]!r} looks like a margin of the table, but it is not the sum "
                f"of the other entries. If it is a margin, drop it. {_AS_IT_IS}"
            )
        table = rest
    return table, [index[~is_total] for index, is_total in zip(indexes, named, strict=True)]


def _is_total(label: Any) -> bool:
    parts = label if isinstance(label, tuple) else (label,)
    return any(isinstance(part, str) and part.strip().casefold() in _TOTALS for part in parts)
