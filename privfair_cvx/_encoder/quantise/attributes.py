"""The single sensitive columns, whose intersections are the groups Z."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._encoder.tables.limits import MAX_JOINT, check_limit
from privfair_cvx._model.sources.source import DEFAULT_AXES, Source

# For each sensitive column, the value that each group has in it. A pool of groups has None.
Attributes = Mapping[str, Sequence[str | None]]


def values_of(attributes: Attributes, name: str) -> tuple[list[str], np.ndarray]:
    """The values of one attribute, and each group's place among them."""
    if name not in attributes:
        raise unknown("sensitive column", name, attributes)
    by_group = [value for value in attributes[name] if value is not None]
    if len(by_group) < len(attributes[name]):
        raise InputError(
            f"A budget names {name!r}, but min_group_size pooled groups of several columns, and "
            "the pool has no one value of it. Leave out min_group_size, or set the budget on Z."
        )
    values = list(dict.fromkeys(by_group))
    return values, np.array([values.index(value) for value in by_group], dtype=int)


def with_attributes(source: Source, attributes: Attributes, axes: Sequence[str]) -> Source:
    """A source of S, Z and Y, with an axis before Y for each attribute among `axes`."""
    wanted = [axis for axis in dict.fromkeys(axes) if axis not in DEFAULT_AXES]
    if not wanted:
        return source
    values, places = zip(*(values_of(attributes, name) for name in wanted), strict=True)
    n_classes, n_groups, n_symbols = source.joint.shape
    shape = (n_classes, n_groups, *map(len, values), n_symbols)
    what = "classes × groups × values of the attributes × symbols"
    check_limit(int(np.prod(shape, dtype=object)), MAX_JOINT, what, "Merge rare values.")
    joint = np.zeros(shape)
    where: tuple[slice | np.ndarray, ...] = (slice(None), np.arange(n_groups), *places)
    joint[where] = source.joint
    named = dict(zip(wanted, values, strict=True))
    return Source(
        joint, axes={"S": source.classes, "Z": source.groups, **named, "Y": source.symbols}
    )
