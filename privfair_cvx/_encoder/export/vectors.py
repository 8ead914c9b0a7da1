"""Test vectors: rows made up from a model's own edges and categories, and what they encode to."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from privfair_cvx._encoder.export.layout import document_text
from privfair_cvx._encoder.quantise.combinations import CellQuantiser
from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.quantise.quantising import Unseen
from privfair_cvx._encoder.release.draws import DRAW_BITS, thresholds
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.columns import Column

PUBLIC_KEY = "a key for test vectors only"

_UNSEEN = ("(an unseen value)", -123456.789)
_ROWS = 200  # Of each sort: enough to meet most symbols, and still a small file.


def vectors_file(model: Model) -> str:
    """JSON with rows, their symbols, and their codes under given random bits and under a key."""
    columns, rng = model.quantiser.columns, np.random.default_rng(0)
    rows = list(_rows(model, rng))
    cells = np.array(rows, dtype=object).reshape(len(rows), len(columns))
    read = [Column.of(column.name, own) for column, own in zip(columns, cells.T, strict=True)]
    symbols = Unseen().symbols(model.quantiser, read, len(rows))
    draws = _draws(thresholds(model.rows)[symbols], rng)
    codes = model.release(symbols, draws * 2.0**-DRAW_BITS)
    ids = [f"person-{at}" for at in range(len(rows))]
    keyed_codes = model.release(symbols, model.keyed_uniforms(PUBLIC_KEY, ids, symbols))
    vectors = [
        {
            "row": {column.name: value for column, value in zip(columns, row, strict=True)},
            "symbol": int(symbols[at]),
            "draw": int(draws[at]),
            "code": int(codes[at]),
            "id": ids[at],
            "keyed_code": int(keyed_codes[at]),
        }
        for at, row in enumerate(rows)
    ]
    body = {"fingerprint": model.fingerprint, "key": PUBLIC_KEY, "vectors": vectors}
    return document_text("vectors", body)


def _values(column: Levels) -> list[list[Any]]:
    """For each level but the last, the values at its two ends, or its category and its span."""
    bins: list[list[Any]] = []
    if column.edges is not None:
        edges = [float(edge) for edge in column.edges]
        lows = [[], *([math.nextafter(edge, math.inf)] for edge in edges)]
        highs = [*([edge] for edge in edges), []]
        bins = [low + high or [0.0] for low, high in zip(lows, highs, strict=True)]
    if column.scale is not None:
        low, high, centre, spread = column.scale
        bins = [[centre, centre - spread, centre + spread, low - spread, high + spread]]
    keys = (str(key) if isinstance(key, Decimal) else key for key in column.categories)
    categories: list[list[Any]] = [[key] for key in keys]
    for values, (low, high) in zip(categories, column.spans, strict=False):
        values += [low, high, math.nextafter(low, -math.inf), math.nextafter(high, math.inf)]
    return bins + categories


def _rows(model: Model, rng: np.random.Generator) -> Iterator[list[Any]]:
    """Every edge and category in some row; then the patterns; then missing and unseen values."""
    values = [_values(column) for column in model.quantiser.columns]

    def row_of(levels: Sequence[int] = ()) -> list[Any]:
        rest = [rng.integers(len(own)) if own else 0 for own in values[len(levels) :]]
        chosen = zip(values, [*levels, *rest], strict=True)
        return [own[level][0] if level < len(own) else _UNSEEN[0] for own, level in chosen]

    listed = [[value for level in own for value in level] or [None] for own in values]
    n_rows = max([_ROWS, *map(len, listed)])
    orders = [rng.permutation(n_rows) for _ in listed]
    for at in range(n_rows):
        yield [own[order[at] % len(own)] for own, order in zip(listed, orders, strict=True)]
    if isinstance(model.quantiser, CellQuantiser):
        patterns = model.quantiser.patterns
        yield from map(row_of, patterns[:: math.ceil(len(patterns) / _ROWS)])
    for at in range(min(len(values), _ROWS // 3)):
        for odd in (None, *_UNSEEN):
            row = row_of()
            row[at] = odd
            yield row


def _draws(own_thresholds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row one of its thresholds or the draw below it, where a wrong rule would show."""
    n_rows = len(own_thresholds)
    ends = np.pad(own_thresholds, [(0, 0), (1, 1)], constant_values=(0, 2**DRAW_BITS))
    chosen = ends[np.arange(n_rows), rng.integers(ends.shape[1], size=n_rows)]
    return np.clip(chosen - rng.integers(2, size=n_rows), 0, 2**DRAW_BITS - 1)
