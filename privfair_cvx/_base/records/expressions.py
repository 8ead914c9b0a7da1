"""A user's convex function of a vector, as layers of listed atoms. Format version 3 added it."""

from __future__ import annotations

from typing import Annotated

import msgspec
import numpy as np

_Count = Annotated[int, msgspec.Meta(ge=1, le=2**31)]


class Layer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`count` uses of an atom, each with `arity` arguments. `number` is its exponent, say."""

    atom: str
    number: float
    arity: _Count
    count: _Count


class Expression(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each argument of each layer is a row, and the last row is the function itself.

    A row is a weighted sum of the `size` inputs, of the constant 1, and of the earlier layers'
    outputs. `entries` lists the weights as three rows: the row, the position in that order, and
    the weight.
    """

    size: _Count
    layers: list[Layer]
    entries: np.ndarray
