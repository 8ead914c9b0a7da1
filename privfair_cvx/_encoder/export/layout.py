"""Data laid out in lines that a person can read."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from privfair_cvx._base.storage import enveloped

WIDTH = 100
INDENT = "    "


def filled(items: Iterable[str], indent: str = INDENT) -> str:
    """Items with commas between them, as many on a line as fit. No item is split."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + len(", ,") <= WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(indent + item)
    return ",\n".join(lines)


def json_text(value: Any, indent: str = "") -> str:
    """Strict JSON in ASCII, with each long list or object opened over several lines."""
    flat, inner = json.dumps(value, allow_nan=False), indent + INDENT
    if len(inner) + len(flat) <= WIDTH or not isinstance(value, dict | list | tuple):
        return flat
    if isinstance(value, dict):
        fields = (f"{inner}{json.dumps(key)}: {json_text(v, inner)}" for key, v in value.items())
        return "{\n" + ",\n".join(fields) + f"\n{indent}}}"
    if '"' not in flat and not isinstance(value[0], list | tuple):
        # Numbers, or a tree, which would take a line for each node.
        return filled(flat.split(", "), inner).lstrip()
    return "[\n" + filled((json_text(item, inner) for item in value), inner) + f"\n{indent}]"


def document_text(kind: str, body: dict[str, Any]) -> str:
    """A JSON file under the envelope that all of ours share."""
    return json_text(enveloped(kind, body)) + "\n"
