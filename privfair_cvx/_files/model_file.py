"""A fitted model as a JSON file, and back. The file's fields are those of `Model`.

Reading a model imports no scikit-learn.
"""

from __future__ import annotations

import math
import warnings
from dataclasses import fields, replace
from typing import Any

import msgspec
import numpy as np

from privfair_cvx._base.errors import InputError, PrivFairWarning
from privfair_cvx._base.records.old import model_1
from privfair_cvx._base.records.values import from_json
from privfair_cvx._base.storage import PathLike, read_document, reading, write_document
from privfair_cvx._encoder.quantise.quantising import quantiser_from_json, quantiser_to_json
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._files.labels import label_from_json, label_to_json
from privfair_cvx._files.model_schema import PlainData

# Far above rounding, and far below a digit that was lost or mistyped.
_SUM_TOLERANCE = 1e-6


def save_model(path: PathLike, model: Model) -> None:
    """Write a model, with the settings that it was fitted under."""
    model.check_portable("A model file")
    body = {field.name: getattr(model, field.name) for field in fields(model)}
    body["labels"] = list(map(label_to_json, model.labels))
    body["quantiser"] = quantiser_to_json(model.quantiser)
    body = msgspec.to_builtins(body, enc_hook=lambda array: array.tolist())
    try:
        msgspec.convert(body, PlainData)
    except msgspec.ValidationError as error:
        raise InputError(f"Cannot save this encoder, as it would not load: {error}") from error
    model.check_epsilon("This encoder")
    write_document(path, "model", {"fingerprint": model.fingerprint, **body})


def load_model(path: PathLike, *, strict: bool = False) -> Model:
    """The model in a file. `strict` refuses a version 1 file whose ε is false, like any other."""
    return model_from_document(read_document(path), path, strict=strict)


def model_from_document(document: dict[str, Any], path: PathLike, *, strict: bool = False) -> Model:
    """The model that a file's document describes."""
    if document.get("kind") != "model":
        raise InputError(f"{path} is not a model. Make one with `privfair fit`.")
    is_version_1 = document["format_version"] == 1
    with reading(path):
        document = model_1.upgraded(document) if is_version_1 else document
        plain = msgspec.convert(document, PlainData)
        rebuilt = {
            "quantiser": quantiser_from_json(document["quantiser"]),
            "labels": list(map(label_from_json, plain.labels)),
        }
        model: Model = from_json(document | rebuilt, Model)
        _check_parts(model)
    if is_version_1 and not strict:
        return _with_true_epsilon(model, path)
    model.check_epsilon(path)
    with reading(path):
        if not is_version_1 and document["fingerprint"] != model.fingerprint:
            raise ValueError("its fingerprint does not match what it holds.")
    return model


def _with_true_epsilon(model: Model, path: PathLike) -> Model:
    """Release 0.1 saved settings that were changed after fitting. Such a file must still open."""
    if (claim := model.false_epsilon(path)) is None:
        return model
    warnings.warn(f"{claim} It is loaded with the true value.", PrivFairWarning, stacklevel=2)
    stated = model.epsilon if math.isfinite(model.epsilon) else None
    return replace(model, parameters={**model.parameters, "ldp_epsilon": stated})


def _check_parts(model: Model) -> None:
    """Raise ValueError unless the fields, each of the right type, fit together."""
    for column in model.quantiser.columns:
        if model.features[column.position : column.position + 1] != (column.name,):
            raise ValueError(f"the quantiser's column {column.name!r} is not among the features.")
    n_codes, n_classes = model.code_shares.size, len(model.classes)
    shapes = {
        "channel": (model.quantiser.n_symbols, n_codes),
        "code_shares": (n_codes,),
        "class_given_code": (n_codes, n_classes),
    }
    for name, shape in shapes.items():
        table = getattr(model, name)
        if table.shape != shape:
            raise ValueError(f"{name} should have the shape {shape}.")
        if (table < 0).any() or not np.allclose(table.sum(axis=-1), 1, rtol=0, atol=_SUM_TOLERANCE):
            raise ValueError(f"{name} does not hold probabilities that sum to 1.")
    decisions, amounts, grouping = model.decisions, model.amounts, model.grouping
    if decisions is not None and (len(decisions) != n_codes or {*decisions} - {*range(n_classes)}):
        raise ValueError("decisions does not give one of the classes for each code.")
    if amounts and (len(amounts.edges), len(amounts.means)) != (n_classes - 1, n_codes):
        raise ValueError("amounts does not give a band for each class and a mean for each code.")
    if len(model.labels) not in (0, n_classes):
        raise ValueError("labels does not give a value for each class.")
    gains = model.parameters.get("utility")
    if isinstance(gains, list) and {len(row) for row in gains} != {n_classes}:
        raise ValueError("utility does not give a gain for each class.")
    widths = {len(keys) for keys in grouping.kept or ()} | {len(grouping.edges)}
    if widths - {0, len(model.sensitive)}:
        raise ValueError("grouping does not match the sensitive columns.")
