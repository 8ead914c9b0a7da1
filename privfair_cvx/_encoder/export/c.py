"""A model as a C99 header. Users' text is only ever inside escaped string literals."""

from __future__ import annotations

import math
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._encoder.export.layout import INDENT, filled
from privfair_cvx._encoder.export.source import from_template
from privfair_cvx._encoder.export.spellings import (
    MISSING_SPELLINGS,
    characters_of,
    decomposed,
    spellings,
)
from privfair_cvx._encoder.quantise.combinations import CellQuantiser
from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.quantise.linear import LinearModel
from privfair_cvx._encoder.quantise.scores import Scores
from privfair_cvx._encoder.quantise.trees import Forest, Tree
from privfair_cvx._encoder.release.draws import DRAW_BITS, thresholds
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.values import Key, exact, written

_LONGEST_LITERAL = 4095  # The bytes of a string literal that C99 guarantees.
_SHORTEST_BUFFER = 32  # Room for the longest number and mark of a missing value.
_ANY = 255  # Pads a pattern. No column has that many levels.


class _Tables:
    """Collects the header's macros and arrays."""

    def __init__(self) -> None:
        self.parts: list[str] = []

    def define(self, **macros: object) -> None:
        lines = (f"#define PRIVFAIR_{name} {value}" for name, value in macros.items())
        self.parts.append("\n".join(lines))

    def remark(self, text: str) -> None:
        self.parts.append(f"/* {text} */")

    def array(self, item_type: str, name: str, items: Iterable[object], width: str = "") -> str:
        """Declare an array and return its name, or NULL in place of an empty one."""
        body = filled(map(str, items))
        if not body:
            return "NULL"
        self.parts.append(f"static const {item_type} privfair_{name}[]{width} = {{\n{body}\n}};")
        return f"privfair_{name}"


def c_header(model: Model) -> str:
    """The header's source."""
    quantiser, tables = model.quantiser, _Tables()
    if names := ", ".join(repr(column.name) for column in quantiser.columns if column.is_exact):
        warnings.warn(
            f"The numbers or times in {names} have more digits than a double holds, so C may "
            "take two of them for one. Round them before fitting, or export to Python.",
            PrivFairWarning,
            stacklevel=3,
        )
    tables.define(
        FINGERPRINT=f'"{model.fingerprint}"',
        N_FEATURES=len(model.features),
        N_CODES=len(model.code_shares),
        N_SYMBOLS=quantiser.n_symbols,
        N_COLUMNS=len(quantiser.columns),
    )
    tables.array("char *const", "features", map(_string, model.features))
    tables.remark("The features that the model reads, with their bins and categories.")
    _add_columns(tables, quantiser.columns)
    tables.remark("The marks of a missing value, and other ways to write the categories' letters.")
    _add_spellings(tables, quantiser.columns)
    tables.remark("From levels to a symbol.")
    if isinstance(quantiser, CellQuantiser):
        _add_cells(tables, quantiser)
    else:
        _add_scores(tables, quantiser)
    tables.remark("For each symbol, the running sums of the codes' chances, in units of 2^-53.")
    rows = ([*row, 2**DRAW_BITS] for row in thresholds(model.rows).tolist())
    tables.array("uint64_t", "thresholds", map(_braced, rows), "[PRIVFAIR_N_CODES]")
    return from_template(
        "device.h.in",
        model="\n\n".join(tables.parts),
        quantiser=from_template(f"{quantiser.kind}.h.in").rstrip(),
    )


def _braced(items: Iterable[object]) -> str:
    return "{" + filled(map(str, items), 2 * INDENT).lstrip() + "}"


def _fields(**fields: object) -> str:
    return _braced(f".{name} = {value}" for name, value in fields.items())


def _string(text: str) -> str:
    """A C expression for the text's UTF-8, or NULL if it holds the byte that ends a C string."""
    encoded = text.encode("utf-8", "surrogatepass")
    if 0 in encoded:
        return "NULL"
    if len(encoded) > _LONGEST_LITERAL:
        return "(const char[])" + _braced([*(f"'\\{byte:03o}'" for byte in encoded), 0])
    # An octal escape ends after three digits, unlike a hexadecimal one. Two ? begin a trigraph.
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in encoded)
    return '"' + "".join(plain) + '"'


def _add_columns(tables: _Tables, columns: Sequence[Levels]) -> None:
    described, first_level = [], 0
    for at, column in enumerate(columns):
        levels = {key: level for level, key in enumerate(column.categories, column.n_bins)}
        listed = [
            _listed(key, text, level)
            for key, level in levels.items()
            for text in _texts(column, key)
        ]
        has_numbers = any(isinstance(key, float | Decimal) for key in levels)
        edges = [] if column.edges is None else map(_double_up_to, column.edges.tolist())
        fields = _fields(
            feature=column.position,
            as_written=int(column.reading == "text"),
            has_numbers=int(has_numbers or column.n_bins > 0),
            n_bins=column.n_bins,
            n_listed=len(listed),
            n_spans=len(column.spans),
            missing=levels.get(None, column.other),
            other=column.other,
            n_used=column.n_used,
            first_level=first_level,
            edges=tables.array("double", f"edges_{at}", edges),
            spans=tables.array("double", f"spans_{at}", np.ravel(column.spans).tolist()),
            scale=tables.array("double", f"scale_{at}", column.scale or ()),
            listed=tables.array("privfair_listed", f"listed_{at}", listed),
        )
        described.append(fields)
        first_level += column.other + 1
    tables.array("privfair_column", "columns", described or ["{0}"])


def _double_up_to(edge: float | Decimal) -> float:
    """The last double that falls in the bin below this edge."""
    nearest = float(edge)
    return nearest if exact(nearest) <= exact(edge) else math.nextafter(nearest, -math.inf)


def _texts(column: Levels, key: Key) -> list[str]:
    """The texts under which C finds a category."""
    if key is None:
        return []
    return [str(key)] if column.reading == "text" else spellings(str(key))


def _listed(key: Key, text: str, level: int) -> str:
    """A category. Text that is exactly how a number is written, such as 1000, has that number."""
    if isinstance(key, float):
        return _braced([key, "NULL", level])
    number = f"PRIVFAIR_TEXT({level})"
    with suppress(ValueError):
        if written(float(str(key))) == key:
            number = str(float(text)).replace("inf", "HUGE_VAL")
    return _braced([number, _string(text), level])


def _add_spellings(tables: _Tables, columns: Sequence[Levels]) -> None:
    """What C needs to fold text: of Unicode's tables, the part that can spell these categories."""
    texts = []
    for column in (column for column in columns if column.reading != "text"):
        own = [str(key) for key in column.categories if isinstance(key, str | Decimal)]
        if len(set(map(decomposed, own))) < len(own):
            raise InputError(
                f"Two categories of {column.name!r} differ only in how their accents are stored, "
                "so C would take them for one. Spell them alike and fit again, or export to Python."
            )
        texts += [text for key in own for text in spellings(key)]
    longest = max((len(text.encode("utf-8", "surrogatepass")) for text in texts), default=0)
    tables.define(LONGEST_TEXT=longest + _SHORTEST_BUFFER)
    tables.array("char *const", "missing", map(_string, MISSING_SPELLINGS))
    characters = (_braced(map(_string, pair)) for pair in characters_of(texts).items())
    tables.array("privfair_character", "characters", characters)
    marks = sorted(filter(unicodedata.combining, set("".join(texts))))
    listed = (_braced([_string(mark), unicodedata.combining(mark)]) for mark in marks)
    tables.array("privfair_mark", "marks", [*listed, "{NULL, 0}"])


def _add_cells(tables: _Tables, cells: CellQuantiser) -> None:
    width = len(cells.columns) + 1
    padded = {(*p, *[_ANY] * (width - len(p))): at for at, p in enumerate(cells.patterns)}
    patterns = sorted(padded)
    tables.define(ANY=_ANY, N_PATTERNS=len(patterns))
    tables.array("uint8_t", "patterns", map(_braced, patterns), "[PRIVFAIR_N_COLUMNS + 1]")
    tables.array("int", "pattern_symbols", (padded[pattern] for pattern in patterns))


def _add_scores(tables: _Tables, scores: Scores) -> None:
    described = []
    for at, predictor in enumerate(scores.predictors):
        fields: dict[str, object] = {
            "n_outcomes": len(predictor.baseline),
            "baseline": tables.array("double", f"baseline_{at}", predictor.baseline.tolist()),
        }
        if isinstance(predictor, LinearModel):
            fields["effects"] = tables.array("double", f"effects_{at}", _flat(predictor.effects))
            if predictor.slopes is not None:
                fields["slopes"] = tables.array("double", f"slopes_{at}", _flat([predictor.slopes]))
        else:
            assert isinstance(predictor, Forest)
            fields |= _add_forest(tables, predictor, at)
        described.append(_fields(**fields))
    tables.array("privfair_predictor", "predictors", described)
    tables.define(N_SCORES=scores.centres.shape[1])
    tables.array("double", "centres", map(_braced, scores.centres.tolist()), "[PRIVFAIR_N_SCORES]")


def _flat(arrays: Iterable[np.ndarray]) -> list[Any]:
    return [number for array in arrays for number in array.ravel().tolist()]


def _add_forest(tables: _Tables, forest: Forest, at: int) -> dict[str, object]:
    splits: list[str] = []
    leaves: list[float] = []

    def node(tree: Tree) -> int:
        if not isinstance(tree, list):
            leaves.append(float(tree))
            return -len(leaves)
        column, threshold, left, right = tree
        splits.append(_braced([column, threshold, node(left), node(right)]))
        return len(splits) - 1

    trees = [
        _braced([outcome, node(tree)])
        for own in forest.rounds
        for outcome, tree in zip(forest.outcomes, own, strict=True)
    ]
    return {
        "n_trees": len(trees),
        "ranks": tables.array("uint16_t", f"ranks_{at}", _flat(forest.ranks)),
        "trees": tables.array("privfair_tree", f"trees_{at}", trees),
        "splits": tables.array("privfair_split", f"splits_{at}", splits),
        "leaves": tables.array("double", f"leaves_{at}", leaves),
    }
