"""The types of the parts of a model file that are kept or rebuilt from plain data.

docs/reference/model-file.md says what they mean. A field with a default is absent from older files.
"""

from __future__ import annotations

import sys
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from privfair_cvx._encoder.quantise.outcomes import Finite

Weight = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Index = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Whole = Annotated[int, Meta(ge=0)]
Key = Finite | str | None


class Parameters(Struct, kw_only=True, forbid_unknown_fields=True):
    n_codes: Whole | None
    alpha: Weight | None
    beta: Weight | None
    privacy: str
    fairness: str
    max_leakage: Weight | None
    max_unfairness: Weight | None
    max_total_variation: Weight | None
    ldp_epsilon: Weight | None
    method: str
    quantiser: str
    n_bins: Whole | None
    n_symbols: Whole | None
    min_count: Whole | None
    output: str
    random_state: Whole | None
    release_seed: Whole | None
    utility: str | list[list[Finite]] = "information"
    subject_to: str | list[str] | None = None
    confidence: Weight | None = None
    min_group_size: Whole | None = None
    categorical: str | int | list[str | int] | None = None
    ordinary_features: str | int | list[str | int] | None = None
    independent_rows: bool = False


class Exact(Struct):
    exact: str


class Feature(Struct):
    name: str
    position: Index
    edges: list[Finite | Exact] | None
    categories: list[Key | Exact]
    has_other: bool
    reading: Literal["v1", "text", "values", "dates", "day_first", "month_first"]
    spans: list[tuple[Finite, Finite]] = []
    scale: tuple[Finite, Finite, Finite, Finite] | None = None


class Split(Struct, array_like=True, forbid_unknown_fields=True):
    column: Index
    threshold: Index
    left: Finite | Split
    right: Finite | Split


class Trees(Struct, tag_field="kind", tag="trees"):
    ranks: list[list[Index]]
    baseline: list[Finite]
    outcomes: list[Index]
    rounds: list[list[Finite | Split]]


class LinearModel(Struct, tag_field="kind", tag="linear"):
    baseline: list[Finite]
    effects: list[list[list[Finite]]]
    slopes: list[list[Finite]] = []


class CellQuantiser(Struct, tag_field="kind", tag="cells"):
    columns: list[Feature]
    patterns: list[list[Index]]


class Scores(Struct, tag_field="kind", tag="scores"):
    columns: list[Feature]
    centres: list[list[Finite]]
    predictors: list[Trees | LinearModel]


class PlainData(Struct):
    parameters: Parameters
    quantiser: CellQuantiser | Scores
    labels: list[bool | int | float | str | list[Any]] = []
