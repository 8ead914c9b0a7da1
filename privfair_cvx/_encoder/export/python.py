"""A model as a Python module that needs only the standard library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from privfair_cvx._encoder.export.layout import filled, json_text
from privfair_cvx._encoder.export.source import copied, from_template
from privfair_cvx._encoder.quantise.quantising import quantiser_to_json
from privfair_cvx._encoder.release.draws import thresholds
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.ids import id_text, id_text_of_version_1
from privfair_cvx._encoder.tables.notation import local_date
from privfair_cvx._encoder.tables.values import exact, is_missing, key_v1, read_value, written

_TEMPLATE_IMPORTS = {f"import {name}" for name in ("bisect", "hmac", "json", "math", "os")}
# For a column's reading, the function that gives a value's key, and how the module calls it.
_READERS: dict[str, tuple[Callable[..., Any], str]] = {
    "v1": (key_v1, "key_v1(value)"),
    "text": (written, "written(value)"),
}
_USUAL_READER = read_value, 'read_value(value, ".", "{}")[0]'


def python_module(model: Model) -> str:
    """The module's source. Users' text is only ever inside its one JSON string."""
    data = {
        "fingerprint": model.fingerprint,
        "draw_version": model.draw_version,
        "thresholds": thresholds(model.rows).tolist(),
        "quantiser": quantiser_to_json(model.quantiser),
    }
    readings = sorted({column.reading for column in model.quantiser.columns})
    readers = {reading: _READERS.get(reading, _USUAL_READER) for reading in readings}
    read_id = id_text_of_version_1 if model.draw_version == 1 else id_text
    used = [exact, is_missing, local_date, read_value, read_id]
    imports, definitions = copied([*used, *(function for function, _ in readers.values())])
    calls = (f'"{name}": lambda value: {call.format(name)}' for name, (_, call) in readers.items())
    return from_template(
        "device.py.in",
        imports="\n".join(sorted(imports | _TEMPLATE_IMPORTS, key=lambda s: (s[0] == "f", s))),
        id_text=read_id.__name__,
        definitions="\n\n\n".join(definitions),
        readers=filled(calls),
        # With no apostrophe in it, nothing can end the string that holds it.
        model=json_text(data).replace("'", "\\u0027"),
    )
