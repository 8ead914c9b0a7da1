"""`export`: one file for whoever runs a model without this package."""

from __future__ import annotations

import os
import warnings
from typing import Any

from privfair_cvx._base.errors import InputError, PrivFairWarning, unknown
from privfair_cvx._base.storage import PathLike, check_writable, write_text
from privfair_cvx._encoder.export.c import c_header
from privfair_cvx._encoder.export.python import python_module
from privfair_cvx._encoder.export.server import server_file
from privfair_cvx._encoder.export.vectors import vectors_file
from privfair_cvx._encoder.release.draws import BY_ID_ALONE
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._files.model_file import load_model

TARGETS = {"python": python_module, "c": c_header, "server": server_file, "vectors": vectors_file}


def export(path: PathLike, model: Any, *, to: str) -> None:
    """Write what a device or a server needs of a model, as one file with no dependency.

    A model whose codes are less private than its `ldp_epsilon` states is refused.

    Args:
        path: Replaced only once the new file is whole.
        model: A fitted `PrivFairEncoder` or `PrivFairClassifier`, or the path of a model file.
        to: "python" for a module and "c" for a C99 header, which encode rows on a device;
            "server" for JSON with each code's meaning, and nothing that reads a row; or
            "vectors" for JSON with made-up rows and their codes, to test a port.

    Examples:
        >>> import runpy
        >>> import privfair_cvx as pf
        >>> encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0)
        >>> encoder = encoder.fit({"job": ["cook", "pilot"] * 100}, ["no", "yes"] * 100)
        >>> pf.export("model.py", encoder, to="python")
        >>> runpy.run_path("model.py")["encode"]({"job": "pilot"})
        1
    """
    if not isinstance(to, str) or to not in TARGETS:
        raise unknown("target", to, TARGETS)
    check_writable(path)
    checked = _checked(model, path)
    if to != "server":
        checked.check_portable("A device")
    if to == "python" and checked.draw_version == 1:
        warnings.warn(BY_ID_ALONE, PrivFairWarning, stacklevel=2)
    write_text(path, TARGETS[to](checked))


def _checked(given: Any, path: PathLike) -> Model:
    if isinstance(given, str | os.PathLike):
        model = load_model(given, strict=True)
        if os.path.exists(path) and os.path.samefile(path, given):
            raise InputError(f"{path} is the model itself, and would be overwritten.")
        return model

    from privfair_cvx._encoder.classifier import model_in

    model = model_in(
        given,
        f"Cannot export a {type(given).__name__}. The call is export(path, model, to=...), where "
        "model is a fitted PrivFairEncoder or PrivFairClassifier, or the path of a model file.",
    )
    model.check_epsilon("This encoder")
    return model
