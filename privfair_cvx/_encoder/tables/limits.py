"""How large a table may be. Each limit is checked before the work that it guards."""

from __future__ import annotations

from privfair_cvx._base.errors import InputError

MAX_FEATURES = 5_000
MAX_CLASSES = 256
MAX_GROUPS = 256
MAX_SYMBOLS = 100_000
MAX_CODES = 4_096
MAX_BINS = 200
# Distinct combinations that exact cells count before they pool the rare ones.
MAX_COMBINATIONS = 500_000
# Classes × groups × symbols: the entries of the joint table.
MAX_JOINT = 20_000_000
# Classes × groups under equalized odds, where the scores predict the pair.
MAX_PAIRS = 1_024
MAX_COLUMNS = 100_000
MAX_LINE = 4_000_000  # In characters.
MAX_DETECTED = 32_000_000  # The bytes of a text file from which its encoding is found.
MAX_WORKBOOK = 2_000_000_000  # In bytes, unpacked.
SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384  # Excel's own.
CHUNK_CELLS = 400_000  # About this many cells of a file are in memory at once.


def check_limit(count: int, limit: int, what: str, way_out: str) -> None:
    """Refuse a count above its limit."""
    if count > limit:
        raise InputError(f"Too many {what}: found {count:,}, and the limit is {limit:,}. {way_out}")


def check_features(count: int) -> None:
    """Refuse a table with too many features."""
    check_limit(count, MAX_FEATURES, "features", "Choose fewer columns.")


def check_columns(count: int, path: object) -> None:
    """Refuse a file with too many columns."""
    check_limit(count, MAX_COLUMNS, f"columns in {path}", "Save only those that are needed.")


def chunk_rows(n_columns: int) -> int:
    """How many rows make a chunk."""
    return max(CHUNK_CELLS // max(n_columns, 4), 200)
