"""Numbers and arrays between NumPy and strict JSON."""

from __future__ import annotations

import base64
import math
import zlib
from typing import Annotated, Any

import msgspec
import numpy as np

_INFINITIES = ("inf", "-inf")
_MOST_LISTED = 1_000  # A larger array is packed.
MAX_INFLATION = 64  # So a small file cannot fill the memory.


class Real(float):
    """A number that may be infinite, which JSON then holds as `"inf"` or `"-inf"`."""


class _Packed(msgspec.Struct, forbid_unknown_fields=True):
    """Little-endian doubles: every first byte, then every second, and so on, under zlib."""

    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    packed: bytes


def strict_json(value: Any) -> Any:
    """A value that strict JSON can hold. Infinities become the words that `float` reads."""
    if isinstance(value, np.ndarray):
        return value.tolist() if np.isfinite(value).all() else strict_json(value.tolist())
    if isinstance(value, np.generic):
        return strict_json(value.item())
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def to_json(record: msgspec.Struct) -> dict[str, Any]:
    """A record as strict JSON."""
    return strict_json(msgspec.to_builtins(record, enc_hook=_encode))


def from_json(document: Any, schema: Any) -> Any:
    """The record that a document holds, or a `msgspec.ValidationError` that names the field."""
    return msgspec.convert(document, schema, dec_hook=_decode)


def _encode(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value.item() if isinstance(value, np.generic) else float(value)
    if value.size <= _MOST_LISTED and all(value.shape[:-1]):  # A list of no rows has no width.
        is_whole = np.all((np.abs(value) < 2**53) & (value == np.round(value)))
        return value.astype(int).tolist() if is_whole else value.tolist()
    shuffled = np.ascontiguousarray(value, "<f8").reshape(-1, 1).view(np.uint8).T.tobytes()
    for strategy in (zlib.Z_RLE, zlib.Z_HUFFMAN_ONLY):  # The second never shrinks past an eighth.
        packer = zlib.compressobj(strategy=strategy)
        packed = packer.compress(shuffled) + packer.flush()
        if len(shuffled) <= MAX_INFLATION * len(packed):
            break
    return {"shape": value.shape, "packed": base64.b64encode(packed).decode()}


def _decode(wanted: type, value: Any) -> Any:
    if wanted is Real:
        return Real(_number(value))
    if isinstance(value, dict):
        array = _unpack(msgspec.convert(value, _Packed))
    elif not isinstance(value, list):
        raise TypeError(f"Expected an array of numbers, got {value!r:.40}")
    elif (array := np.array(value)).dtype.kind not in "if":
        array = np.vectorize(_number, otypes=[float])(np.array(value, dtype=object))
    if np.isnan(array).any():
        raise ValueError("Expected numbers, got a NaN")
    return array.astype(float, copy=False)


def _number(value: Any) -> float:
    if value in _INFINITIES or (type(value) in (int, float) and abs(value) < 2**1023):
        return float(value)
    raise TypeError(f"Expected a number, got {value!r:.40}")


def _unpack(array: _Packed) -> np.ndarray:
    size = 8 * math.prod(array.shape)
    if size > MAX_INFLATION * len(array.packed):
        raise ValueError(f"An array unpacks to over {MAX_INFLATION} times its size")
    unpacker = zlib.decompressobj()
    try:
        shuffled = unpacker.decompress(array.packed, size + 1)
    except zlib.error as error:
        raise ValueError(f"An array does not unpack: {error}") from error
    if len(shuffled) != size or not unpacker.eof:
        raise ValueError(f"An array does not unpack to the shape {array.shape}")
    doubles = np.frombuffer(shuffled, np.uint8).reshape(8, -1).T.copy().view("<f8")
    return doubles.reshape(array.shape)
