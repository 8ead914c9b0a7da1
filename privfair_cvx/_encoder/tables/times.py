"""Dates, times of day and durations, typed or spelled, as exact numbers that sort as they do."""

from __future__ import annotations

import datetime
import re
from decimal import Decimal

# A year of two digits lies in the hundred years from this one, as in Excel.
FIRST_YEAR = 1930

_MONTHS = (
    *("january januar janvier enero", "february februar février febrero"),
    *("march märz mrz mars marzo", "april avril abril", "may mai mayo", "june juni juin junio"),
    *("july juli juillet julio", "august août agosto", "september septembre septiembre"),
    *("october oktober octobre octubre", "november novembre noviembre"),
    "december dezember décembre diciembre",
)
_MONTH_OF = {
    name[:length]: month
    for month, names in enumerate(_MONTHS, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
}
_CLOCK = r"(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:[.,]\d{1,9})?))? ?(?:([ap])\.?m)?"
_DURATION = re.compile(rf"(?:(-?\d{{1,6}}) days?,? ?\+?)?(?:{_CLOCK})?")
_TIME = rf"(?:(?:[t,: ]|, | at ){_CLOCK} ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?)?"
_WEEKDAY = r"(?:[^\W\d]+\.?, |(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* )?"
_DAY, _NAME = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[^\W\d]{3,10})"
_YEAR, _RECENT = r"(?P<y>\d{4}|\d\d)", r"(?P<y>(?:19|20)\d\d)"
# Either of the first two numbers may be the day. 1.2.10 is likelier a version than a date.
LOCAL_DATE = re.compile(
    rf"{_WEEKDAY}(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)"
    rf"(?P<d>\d\d?)(?:[-/]|\. ?)(?P<m>\d\d?)(?:[-/]|\. ?){_YEAR}{_TIME}"
)
_DATES = [
    re.compile(_WEEKDAY + day + _TIME)
    for day in (
        r"(?P<y>\d{4})[-/.年] ?(?P<m>\d\d?|[^\W\d]{3,10})[-/.月] ?(?P<d>\d\d?)日?",
        rf"{_DAY}[-/. ]*(?:de |of )?{_NAME}[-/., ]*(?:de )?{_YEAR}",
        rf"{_NAME}[-/. ]+{_DAY}[-/, ]+{_YEAR}",
        rf"(?P<m>\d\d|[^\W\d]{{3,10}})[-/ ]{_RECENT}",
        rf"{_RECENT}(?:[-/](?P<m>\d\d)|[- ]?q(?P<q>[1-4]))",
    )
]


def moment_number(day: datetime.date, nanoseconds: int = 0) -> Decimal:
    """A date, or a moment in UTC, as YYYYMMDD.hhmmss and nine more digits."""
    digits = f"{day.year * 10_000 + day.month * 100 + day.day}."
    if isinstance(day, datetime.datetime):
        day = day.astimezone(datetime.UTC) if day.tzinfo and 1 < day.year < 9999 else day
        nanoseconds += day.microsecond * 1000 + getattr(day, "nanosecond", 0)
        digits = f"{day.year}{day.month:02}{day.day:02}.{day:%H%M%S}{nanoseconds:09}"
    return Decimal(digits)


def _seconds(hours: str, minutes: str, seconds: str, half: str) -> Decimal:
    hour = int(hours or 0) % 12 + 12 * (half == "p") if half else int(hours or 0)
    return hour * 3600 + int(minutes or 0) * 60 + Decimal(seconds.replace(",", ".") or 0)


def duration_number(folded: str) -> Decimal | None:
    """The seconds in a duration, or since midnight, if the text spells either."""
    if not folded or not (match := _DURATION.fullmatch(folded)):
        return None
    days, *clock = match.groups("")
    return int(days or 0) * 86_400 + _seconds(*clock)


def date_number(folded: str, order: str) -> Decimal | None:
    """The date that text spells, if any. 01/02/2024 needs the `order` day_first or month_first."""
    local = LOCAL_DATE.fullmatch(folded) if order in ("day_first", "month_first") else None
    match = local or next(filter(None, (form.fullmatch(folded) for form in _DATES)), None)
    if match is None:
        return None
    parts, (*clock, sign, hours, minutes) = match.groupdict(), match.groups("")[-7:]
    year, month, day = int(parts["y"]), parts["m"] or 3 * int(parts["q"]) - 2, parts.get("d", 1)
    if len(parts["y"]) == 2:
        year = FIRST_YEAR + (year - FIRST_YEAR) % 100
    if local and order == "month_first":
        month, day = day, month
    seconds, part = divmod(_seconds(*clock), 1)
    seconds -= _seconds(hours, minutes, "", "") * (-1 if sign == "-" else 1)
    try:
        start = datetime.datetime(year, _MONTH_OF.get(str(month)) or int(month), int(day))
        return moment_number(start + datetime.timedelta(seconds=int(seconds)), int(part * 10**9))
    except (ValueError, OverflowError):
        return None
