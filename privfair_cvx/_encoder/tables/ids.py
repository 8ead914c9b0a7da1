"""Which record ids are one person. Keyed draws follow from these texts, so they never change.

The Python export copies these functions, so they use only the standard library.
"""

from __future__ import annotations

import math
import re
import unicodedata
from decimal import Decimal, InvalidOperation

from privfair_cvx._encoder.tables.values import MISSING_WORDS, fold

# Taken as ids, these would make one person of everyone who has none.
_NO_ID = MISSING_WORDS | {"."}
_WHOLE_ID = re.compile(r"(-?)([0-9]+)(\.0*)?")


def id_text(record_id: object) -> str:
    """An id without case, surrounding spaces or leading zeros, or "" if it is missing.

    7, 7.0 and "007" are one id, so that the way a file is read changes no one's code.
    """
    if isinstance(record_id, float) and record_id.is_integer():
        record_id = int(record_id)
    text = record_id.hex() if isinstance(record_id, bytes) else str(record_id)
    if text.isdigit() and text.isascii():
        return text.lstrip("0") or "0"
    text = unicodedata.normalize("NFC", text.strip().casefold())
    if whole := _WHOLE_ID.fullmatch(text):
        return whole[1] + digits if (digits := whole[2].lstrip("0")) else "0"
    return "" if record_id is None or text in _NO_ID else text


def id_text_of_version_1(record_id: object) -> str:
    """An id read as a number wherever it spells one, so that 1E3 is 1000, or "" if missing."""
    text = fold(record_id.hex() if isinstance(record_id, bytes) else str(record_id))
    if text.isdigit() and text.isascii():
        return text.lstrip("0") or "0"
    if record_id is None or text in _NO_ID:
        return ""
    try:
        number, exact = float(text), Decimal(text)  # A float alone would merge long ids.
    except (ValueError, InvalidOperation):
        return text
    if "_" in text or math.isinf(number):
        return text
    if math.isnan(number):
        return ""
    return str(int(exact)) if exact == int(exact) else str(number + 0.0)
