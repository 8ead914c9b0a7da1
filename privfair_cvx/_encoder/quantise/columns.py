"""Columns of a table in memory, for the models that read more of them than levels."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from privfair_cvx._encoder.tables.columns import Column
from privfair_cvx._encoder.tables.frames import Frame
from privfair_cvx._encoder.tables.notation import Notation
from privfair_cvx._encoder.tables.values import Key

# The names that NumPy, pandas, Polars and Arrow give to floats.
_FLOATS = ("float16", "float32", "float64", "float", "double")


@dataclass(frozen=True)
class Given(Column):
    """A column that can keep its cells as they were given, for a user's own classifier."""

    cells: pd.Series | None = None

    def take(self, rows: np.ndarray) -> Given:
        """The chosen rows."""
        cells = None if self.cells is None else self.cells.iloc[rows]
        return replace(self, index=self.index[rows], cells=cells)


@dataclass(frozen=True)
class _Floats(Given):
    """Floats that are their own keys. Reading millions of them one by one would take minutes."""

    missing_at: tuple[int, ...] = ()  # The value that all missing rows point to, if there are any.

    @property
    def _is_plain(self) -> bool:
        return self.asked in (None, "values")

    @property
    def numbers(self) -> np.ndarray:
        """Each value, in double precision."""
        return self.values if self._is_plain else self._boxed().numbers

    @property
    def others(self) -> dict[int, Key]:
        """The key of the missing value."""
        return dict.fromkeys(self.missing_at) if self._is_plain else self._boxed().others

    @property
    def reading(self) -> str:
        """Which reading gave the keys."""
        return "values" if self._is_plain else self._boxed().reading

    def _boxed(self) -> Column:
        values = np.where(np.isnan(self.values), np.array(None), self.values)
        return Column(
            self.name, self.index, values, self.notation, asked=self.asked, _read=self._read
        )


@dataclass(frozen=True)
class QuickFrame(Frame):
    """A table whose columns of floats are taken as they are."""

    keeps_cells: bool = False

    @classmethod
    def of(cls, frame: Frame, *, keeps_cells: bool) -> QuickFrame:
        """The same table. With `keeps_cells`, each column is a `Given` with its cells."""
        return cls(frame.names, frame.is_named, frame.n_rows, frame.get, keeps_cells)

    def column(self, at: int) -> Column:
        """The column at a position."""
        name, given, cells = self.names[at], self.get(at), None
        if self.keeps_cells:
            cells = (
                given if isinstance(given, pd.Series) else pd.Series(self.cells(at)).infer_objects()
            )
        if str(getattr(given, "dtype", getattr(given, "type", ""))).lower() in _FLOATS:
            values = (
                np.asarray(self.cells(at) if np.ma.isMaskedArray(given) else given, float) + 0.0
            )
            if not np.isinf(values).any():
                index, missing = np.arange(len(values)), np.flatnonzero(np.isnan(values))
                index[missing] = missing[:1]
                notation, first = Notation(name, lambda _: ()), tuple(missing[:1].tolist())
                return _Floats(name, index, values, notation, cells=cells, missing_at=first)
        read = super().column(at)
        return Given(name, read.index, read.values, read.notation, read.is_declared, cells=cells)
