"""What only a whole column can settle: its decimal mark, and whether its days or months lead."""

from __future__ import annotations

import datetime
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._encoder.tables.times import FIRST_YEAR, LOCAL_DATE
from privfair_cvx._encoder.tables.values import fold, key_of, readings

# One mark, with three digits after it, may as well separate thousands.
_TWO_WAYS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![\d.,])")


def decimal_marks(values: Iterable[Any]) -> set[str]:
    """The decimal marks of the values that can be read in one way only."""
    marks: set[str] = set()
    for value in values:
        if isinstance(value, str) and ("," in value or ("." in value and "." not in marks)):
            found = readings(fold(value))
            marks.update(found if len(found) == 1 else ())
    return marks


def local_date(value: Any) -> re.Match[str] | None:
    """The parts of a date such as 01/02/2024, if the value is one."""
    return LOCAL_DATE.fullmatch(fold(value).removesuffix(".")) if isinstance(value, str) else None


@dataclass
class Notation:
    """How one column is written."""

    name: str
    everything: Callable[[str], Iterable[Any]]  # The named column's values, in every chunk.
    mark: str | None = "."  # The decimal mark, once it is known.
    marks_of_file: set[str] = field(default_factory=set)

    def decimal(self, values: Iterable[Any]) -> str:
        """Settle 1,234 by the user's word, the column's other values, or the file's."""
        marks = {self.mark} if self.mark else decimal_marks(values)
        if len(marks) == 1:
            self.mark = marks.pop()
            return self.mark
        if not marks and len(self.marks_of_file) == 1:
            return next(iter(self.marks_of_file))
        for value in values:
            doubtful = isinstance(value, str) and _TWO_WAYS.search(value) and readings(fold(value))
            if doubtful and (marks or self.marks_of_file or "," in value):
                raise InputError(
                    f"The value {value.strip()!r} in the column {self.name!r} can mean "
                    f"{key_of(value, '.'):g} or {key_of(value, ','):g}. "
                    "Name the decimal mark with --decimal . or --decimal ,"
                )
        return "."

    @cached_property
    def orders(self) -> set[str]:
        """Which of day_first and month_first the column's dates call for: one, neither or both."""
        firsts, seconds, years, stored_days = set(), set(), set(), set()
        for value in self.everything(self.name):
            if match := local_date(value):
                firsts.add(int(match["d"]))
                seconds.add(int(match["m"]))
                years.add(match["y"])
            elif isinstance(value, datetime.date):
                stored_days.add(value.day)
        leads = {"day_first": max(firsts), "month_first": max(seconds)}
        orders = {order for order, most in leads.items() if most > 12}
        if short := [int(year) for year in years if len(year) == 2]:
            if orders == {"day_first"} and max(short) <= 31 and len(short) > len(firsts):
                return set(leads)  # As in 24/01/31, the last number may well be the day.
            remark = f"years of two digits are read as {FIRST_YEAR} to {FIRST_YEAR + 99}"
            warnings.warn(f"In {self.name!r}, {remark}.", PrivFairWarning, stacklevel=2)
        if len(stored_days) > 1 and max(stored_days) <= 12 < min(max(firsts, seconds, key=max)):
            raise InputError(
                f"In {self.name!r}, only days up to the 12th are stored as dates, and the rest as "
                "text: a spreadsheet has swapped their day and month. Import the dates again."
            )
        return orders
