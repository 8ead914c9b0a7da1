"""What a cell means: one key for all the ways of writing the same value."""

from __future__ import annotations

import datetime
import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from privfair_cvx._encoder.tables.times import date_number, duration_number, moment_number

# A finite number, which is a Decimal only if no float stands for it; text; or None if missing.
Key = float | Decimal | str | None

SURE_DIGITS = 15  # A float gives back any number of this many digits.
MISSING_WORDS = frozenset(
    {"", "?", "na", "n/a", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_TRUTH = {"true": 1.0, "false": 0.0}
_PLAIN_MARKS = str.maketrans(
    dict.fromkeys("‐‑‒–—−", "-")
    | dict.fromkeys("‘’", "'")
    | dict.fromkeys("“”", '"')
    | dict.fromkeys("\0\u200b\ufeff\u00ad", "")
)
_ISO_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d([ t]\d\d:\d\d.*)?")
_DIGIT = re.compile(r"\d")
_AMOUNT = re.compile(r"([-+]?)[$€£¥]? ?([-+]?)([\d.,][\d.,' ]*?)(e[-+]?\d+)? ?([$€£¥%]?)(-?)")
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}


def fold(text: str) -> str:
    """Text without the differences of case, spacing and typography."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
    return " ".join(text.casefold().split())


def fold_name(name: object) -> str:
    """A column's name without case and word separators: `Age Cat` matches `age_cat`."""
    return re.sub(r"[ _.-]+", "", fold(str(name)))


def find_name(name: str, known: Sequence[str]) -> str | None:
    """The known name that `name` means: itself, or the only one that differs in form alone."""
    if name in known:
        return name
    alike = [other for other in known if fold_name(other) == fold_name(name)]
    return alike[0] if len(alike) == 1 else None


def readings(folded: str) -> dict[str, str]:
    """The number that folded text spells under each decimal mark that fits it, written plainly."""
    bracketed = folded.startswith("(") and folded.endswith(")")
    match = _AMOUNT.fullmatch(folded[1:-1] if bracketed else folded)
    if match is None:
        return {}
    sign, inner_sign, digits, exponent, unit, last_sign = match.groups(default="")
    negative = bracketed or "-" in (sign, inner_sign, last_sign)
    found = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(digits) and digits != mark:
            plain = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
            found[mark] = f"{'-' if negative else ''}{plain}{exponent}{'%' if unit == '%' else ''}"
    return found


def exact(number: float | Decimal) -> Decimal:
    """The number that a key stands for. For the float 0.1 that is a tenth."""
    return Decimal(str(number)) if -(2**53) < number < 2**53 else Decimal(number)


def _exact_key(number: Decimal) -> float | Decimal:
    nearest = float(number) + 0.0  # Adding zero turns −0.0 into 0.0.
    return nearest if exact(nearest) == number else number


def _number_key(plain: str, rounded: bool) -> Key:
    """The key of a plainly written number. Raises ValueError or ArithmeticError for other text."""
    is_share = plain.endswith("%")
    nearest = (float(plain[:-1]) / 100 if is_share else float(plain)) + 0.0
    if not math.isfinite(nearest):
        if _DIGIT.search(plain) and not rounded:
            return fold(plain)  # A code such as 1E400.
        return None if math.isnan(nearest) else str(nearest)
    if rounded or is_share or (len(plain) <= SURE_DIGITS and "e" not in plain.lower()):
        return nearest
    # Many programs write a float with more digits than it needs, as in 0.10000000000000001.
    number = Decimal(plain)
    is_float = nearest and Decimal(f"{nearest:.{len(number.as_tuple().digits) - 1}e}") == number
    return nearest if is_float and not plain.strip(" +-").isdigit() else _exact_key(number)


def _plain_key(text: str, decimal: str, rounded: bool) -> Key:
    """The key of text, with no regard for times."""
    if decimal == "." and "_" not in text and "%" not in text:
        try:
            return _number_key(text, rounded)
        except (ValueError, ArithmeticError):
            pass
    folded = fold(text)
    if folded in MISSING_WORDS:
        return None
    folded = folded.removesuffix(".")
    if numbers := readings(folded):
        try:
            return _number_key(numbers.get(decimal, next(iter(numbers.values()))), rounded)
        except (ValueError, ArithmeticError):
            pass
    return _TRUTH.get(folded, folded or None)


def is_missing(value: Any) -> bool:
    """Whether a value is None, or equals nothing, as NaN and the gaps of pandas and NumPy do."""
    try:
        return value is None or not value == value  # noqa: SIM201
    except (TypeError, ArithmeticError):  # pandas' NA and a signalling NaN refuse to be compared.
        return True
    except ValueError:  # An array in a cell.
        return False


def written(value: Any) -> str | None:
    """A value as text, exactly, or None if there is none. The float 7.0 is written 7."""
    if is_missing(value):
        return None
    if isinstance(value, float):
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        value = value.decode("utf-8", "backslashreplace")
    return str(value) or None


def _time_key(number: Decimal) -> float | Decimal:
    """Part of a second is never a float, which might equal a neighbouring moment."""
    return float(number) if number * 10**6 % 1 == 0 else number


def read_value(value: Any, decimal: str = ".", order: str = "values") -> tuple[Key, bool]:
    """A value's key, and whether it is a date.

    `decimal` settles only numbers that read both ways, such as 1,234, and `order` only dates.
    """
    value = getattr(value, "start_time", value)  # A pandas period.
    if isinstance(value, datetime.date) and value == value:  # pandas' missing date equals nothing.
        return _time_key(moment_number(value)), True
    if isinstance(value, Decimal) and math.isfinite(value):
        return _exact_key(value), False
    # Through its text, a float32 0.1 is the same as 0.1, and True the same as "true".
    key = _plain_key(written(value) or "", decimal if isinstance(value, str) else ".", False)
    if isinstance(key, str) and _DIGIT.search(key):
        if (number := date_number(key, order)) is not None:
            return _time_key(number), True
        if (number := duration_number(key)) is not None:
            return _exact_key(number), False
    return key, False


def key_of(value: Any, decimal: str = ".") -> Key:
    """The key of a value that stands alone."""
    return read_value(value, decimal)[0]


def key_v1(value: Any, decimal: str = ".") -> Key:
    """The key under which a model of format version 1 knows a value. Its numbers are all floats."""
    if is_missing(value):
        return None
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if not isinstance(value, datetime.date):
        text = value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
        mark = decimal if isinstance(value, str | bytes) else "."
        key = _plain_key(text, mark, True)
        if not (isinstance(key, str) and _ISO_DATE.fullmatch(key)):
            return key
        try:
            value = datetime.datetime.fromisoformat(key.upper().replace("/", "-"))
        except ValueError:
            return key
    day, clock = divmod(int(moment_number(value) * 10**6), 10**6)
    return day + (clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100) / 86_400


def key_order(key: Key) -> tuple[int, Any]:
    """Sort numbers first, then text, then the missing value."""
    return (2, 0) if key is None else (1, key) if isinstance(key, str) else (0, exact(key))


def show(key: Key) -> str:
    """A key as a reader would write it."""
    if isinstance(key, float):
        return written(float(key)) or "" if abs(key) < 1e20 else str(key)
    return "(missing)" if key is None else str(key)
