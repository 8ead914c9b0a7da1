"""What a table's weights mean, which is decided once and holds for every part of it.

If all are whole they count people. Otherwise they are relative, and each row is one person, even
in a part of the table whose weights happen to be whole.
"""

from __future__ import annotations

import numpy as np

from privfair_cvx._encoder.tables.batches import RowCount


def are_whole(weights: np.ndarray) -> bool:
    """Whether these weights could be counts of people."""
    return bool((weights == np.floor(weights)).all())


def row_count(whole: bool) -> RowCount:
    """A count for some rows of a table whose weights are known to be whole, or relative."""
    rows = RowCount()
    rows.whole = whole
    return rows
