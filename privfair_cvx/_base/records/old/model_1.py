"""A model of format 1 in the fields of today. Later formats only added optional fields."""

from __future__ import annotations

from typing import Any


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """The same model. It keeps its way of reading values, and its draws."""
    quantiser = dict(document["quantiser"])
    quantiser["columns"] = [column | {"reading": "v1"} for column in quantiser["columns"]]
    if quantiser["kind"] == "scores":
        quantiser["predictors"] = [own | {"kind": "trees"} for own in quantiser.pop("forests")]
    return document | {"draw_version": 1, "quantiser": quantiser}
