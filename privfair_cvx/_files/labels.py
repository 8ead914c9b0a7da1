"""A label's own value in a model file, where JSON has no type for it."""

from __future__ import annotations

import datetime
import uuid
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from privfair_cvx._encoder.tables.batches import plain

# Each kind's type, and how to read its text. A subclass comes before its base.
_KINDS: dict[str, tuple[type, Any]] = {
    "moment": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
    "float32": (np.float32, np.float32),
}


def label_to_json(label: Any) -> Any:
    """A label as plain data. One of a type that is not known here becomes its text."""
    if isinstance(label, pd.Interval):
        return ["interval", label_to_json(label.left), label_to_json(label.right), label.closed]
    if isinstance(label, pd.Period):
        return ["period", str(label.start_time), label.freqstr]
    if isinstance(label, bytes):
        return ["bytes", label.hex()]
    kinds = [kind for kind, (own, _) in _KINDS.items() if isinstance(label, own)]
    return [kinds[0], str(label)] if kinds else plain(label)


def label_from_json(data: Any) -> Any:
    """The label that plain data stands for, or a ValueError."""
    match data:
        case str() | int() | float():
            return data
        case ["interval", left, right, closed]:
            return pd.Interval(label_from_json(left), label_from_json(right), closed)
        case ["period", str(start), str(frequency)]:
            return pd.Period(start, frequency)
        case ["bytes", str(digits)]:
            return bytes.fromhex(digits)
        case [str(kind), str(text)] if kind in _KINDS:
            try:
                return _KINDS[kind][1](text)
            except ArithmeticError:
                pass
    raise ValueError(f"{data!r} is not a label.")
