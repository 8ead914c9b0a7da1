"""The joint distribution of the data Y and of whatever the code should tell or hide."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from privfair_cvx._base.checks import (
    MAX_ENTRIES,
    Array,
    as_masses,
    check_size,
    normalised,
    read_only,
)
from privfair_cvx._base.errors import InputError, unknown

DEFAULT_AXES = ("S", "Z", "Y")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Source:
    """A joint distribution with named axes. The device sees the last one, or those in `sees`.

    Args:
        joint: Probabilities or counts, scaled here to sum to 1. Values of zero probability are
            allowed. Whole counts are saved as they are, so that a proof is about them exactly.
            A table of pandas or xarray, such as a crosstab, brings its own axes and labels.
        axes: A name for each axis, or a dict from each name to the values along it. The default
            is the table's own names, or else a label S, a protected attribute Z and the data Y.
        sees: The axis that the device sees, or a list of them. A symbol, and so a row of a channel,
            is then one value of each, with the last axis in the list changing fastest.

    Attributes:
        joint: The probabilities, read-only.
        axes: The names of its axes.
        sees: The names of those that the device sees.

    Examples:
        >>> import privfair_cvx as pf
        >>> pf.Source([[9, 1], [1, 9]], axes=["S", "Y"]).p_y.tolist()
        [0.5, 0.5]
        >>> source = pf.Source([[4, 1], [2, 3]], axes=["A", "B"], sees=["A", "B"])
        >>> source.symbols
        ((0, 0), (0, 1), (1, 0), (1, 1))
    """

    joint: Array
    axes: tuple[str, ...]
    sees: tuple[str, ...]
    _values: tuple[tuple[Any, ...], ...]
    _counts: Array | None

    def __init__(
        self,
        joint: ArrayLike,
        *,
        axes: Sequence[str] | Mapping[str, Sequence[Any]] | None = None,
        sees: str | Sequence[str] | None = None,
    ) -> None:
        check_size(getattr(joint, "shape", ()))
        if _is_labelled(joint):
            joint, axes = _unpacked(joint, axes)
        names = DEFAULT_AXES if axes is None else _axis_names("axes", axes)
        way_out = "To give it other axes, name them in axes=."
        table = as_masses("joint", joint, "szy" if axes is None else names, way_out)
        with np.errstate(over="ignore"):
            total = table.sum()
        if not 0 < total < np.inf:
            raise InputError(f"joint sums to {total}. It needs a positive, finite total.")
        are_counts = 1 < total < 2**53 and bool((table == np.floor(table)).all())
        object.__setattr__(self, "_counts", read_only(table + 0.0) if are_counts else None)
        if abs(total - 1) > 1e-13:
            table /= total
        if axes is None and np.count_nonzero(table.sum(axis=(1, 2))) < 2:
            raise InputError(
                "The label has only one class with any probability, so there is nothing to "
                "predict. It needs at least two."
            )
        object.__setattr__(self, "joint", read_only(table))
        object.__setattr__(self, "axes", names)
        seen = names[-1:] if sees is None else [sees] if isinstance(sees, str) else sees
        object.__setattr__(self, "sees", _axis_names("sees", seen))
        for axis in self.sees:
            position(self, axis)
        name_axes(self, *(axes.values() if isinstance(axes, Mapping) else map(range, table.shape)))

    @classmethod
    def from_conditionals(cls, p_s: ArrayLike, p_z: ArrayLike, p_y_given_sz: ArrayLike) -> Source:
        """The inputs of Jin and Lai's Algorithm 1, in which S and Z are independent.

        Args:
            p_s: The prior of the label.
            p_z: The prior of the protected attribute.
            p_y_given_sz: Axes `[s, z, y]`, summing to 1 over y.

        Returns:
            A source with the axes S, Z and Y.

        Examples:
            >>> import privfair_cvx as pf
            >>> pf.Source.from_conditionals([0.5, 0.5], [1], [[[0.9, 0.1]], [[0.1, 0.9]]])
            Source(2 classes, 1 groups, 2 symbols)
        """
        (label, classes), (group, groups) = _prior("p_s", p_s, "s"), _prior("p_z", p_z, "z")
        given = as_masses("p_y_given_sz", p_y_given_sz, "szy")
        prior = np.outer(label, group)
        if given.shape[:2] != prior.shape:
            raise InputError(
                f"p_y_given_sz has shape {given.shape}, but p_s and p_z call for shape "
                f"({len(label)}, {len(group)}, number of symbols)."
            )
        joint = prior[:, :, None] * normalised("p_y_given_sz", given, unused=prior == 0)
        return name_axes(cls(joint), classes, groups, range(given.shape[2]))

    @classmethod
    def from_samples(
        cls, *, y: ArrayLike, s: ArrayLike, z: ArrayLike, weights: ArrayLike | None = None
    ) -> Source:
        """The empirical distribution of samples. Each axis lists its values in sorted order.

        Samples are paired by position, so pandas Series must have the same index.

        Args:
            y: One discrete value for each sample. `PrivFairEncoder` takes a whole table.
            s: The labels.
            z: The protected attribute.
            weights: A non-negative weight for each sample.

        Returns:
            A source with the axes S, Z and Y.

        Examples:
            >>> import privfair_cvx as pf
            >>> source = pf.Source.from_samples(y=["b", "a", "b"], s=[1, 0, 0], z=["f", "m", "m"])
            >>> source.symbols, source.groups
            (('a', 'b'), ('f', 'm'))
        """
        indexed = [_index("s", s), _index("z", z), _index("y", y)]
        names, indices = [pair[0] for pair in indexed], [pair[1] for pair in indexed]
        lengths = dict(zip("szy", map(len, indices), strict=True))
        mass = None if weights is None else as_masses("weights", weights, "i")
        if mass is not None:
            lengths["weights"] = len(mass)
        if len(set(lengths.values())) > 1:
            raise InputError(f"The samples differ in length: {lengths}.")
        _check_paired(y=y, s=s, z=z, weights=weights)
        shape = tuple(map(len, names))
        check_size(shape)
        counts = np.bincount(np.ravel_multi_index(indices, shape), mass, int(np.prod(shape)))
        return name_axes(cls(counts.reshape(shape)), *names)

    def values(self, axis: str) -> tuple[Any, ...]:
        """The value at each index of an axis.

        Args:
            axis: Its name.

        Returns:
            The values that were given for it, or else 0, 1 and so on.

        Examples:
            >>> import privfair_cvx as pf
            >>> pf.Source([3, 1], axes={"Y": ["no", "yes"]}).values("Y")
            ('no', 'yes')
        """
        return self._values[position(self, axis)]

    def marginal(self, *axes: str) -> Array:
        """The distribution of some of the variables.

        Args:
            *axes: Their names.

        Returns:
            A table with these axes, in this order.

        Examples:
            >>> import privfair_cvx as pf
            >>> pf.Source([[1, 1], [2, 4]], axes=["S", "Y"]).marginal("S").tolist()
            [0.25, 0.75]
        """
        kept = [position(self, axis) for axis in axes]
        if len(set(kept)) < len(kept):
            raise InputError(f"An axis is named twice in {list(axes)}.")
        table = self.joint.sum(axis=tuple(set(range(self.joint.ndim)) - set(kept)))
        return np.transpose(table, [sorted(kept).index(k) for k in kept])

    @property
    def classes(self) -> tuple[Any, ...]:
        """The value of S at each index."""
        return self.values("S")

    @property
    def groups(self) -> tuple[Any, ...]:
        """The value of Z at each index."""
        return self.values("Z")

    @property
    def symbols(self) -> tuple[Any, ...]:
        """What the device sees at each row of a channel: a tuple, if it sees several axes."""
        seen = [self.values(axis) for axis in self.sees]
        return seen[0] if len(seen) == 1 else tuple(itertools.product(*seen))

    @property
    def p_s(self) -> Array:
        """The distribution of the label S."""
        return self.marginal("S")

    @property
    def p_z(self) -> Array:
        """The distribution of the protected attribute Z."""
        return self.marginal("Z")

    @property
    def p_y(self) -> Array:
        """The distribution of the symbols."""
        return self.marginal(*self.sees).ravel()

    def __repr__(self) -> str:
        sees = "" if self.sees == self.axes[-1:] else f"; sees {', '.join(self.sees)}"
        if self.axes == DEFAULT_AXES and not sees:
            return "Source({} classes, {} groups, {} symbols)".format(*self.joint.shape)
        return f"Source({', '.join(map('{}: {}'.format, self.axes, self.joint.shape))}{sees})"


def position(source: Source, axis: str) -> int:
    """Where an axis lies in the source's table."""
    if axis not in source.axes:
        raise unknown("axis", axis, source.axes)
    return source.axes.index(axis)


def with_symbols(source: Source, axes: Sequence[str]) -> Array:
    """p(axes..., y), whose last axis is the symbol, even if some of these axes are seen."""
    if len(set(axes)) < len(axes):
        raise InputError(f"An axis is named twice in {list(axes)}.")
    sizes = {axis: source.joint.shape[position(source, axis)] for axis in (*axes, *source.sees)}
    seen, unseen = [sizes[axis] for axis in source.sees], [a for a in axes if a not in source.sees]
    if (size := math.prod([*(sizes[axis] for axis in axes), *seen])) > MAX_ENTRIES:
        raise InputError(
            f"It needs a table of {size:,} entries, past the limit of {MAX_ENTRIES:,}."
        )
    table = source.marginal(*unseen, *source.sees).reshape(*(sizes[a] for a in unseen), -1)
    shown = dict(zip(source.sees, np.indices(seen).reshape(len(seen), -1), strict=True))
    for place, axis in enumerate(axes):
        if axis in shown:
            values = np.arange(sizes[axis]).reshape(-1, *[1] * (table.ndim - place))
            table = np.expand_dims(table, place) * (values == shown[axis])
    return table


def name_axes(source: Source, *values: Any) -> Source:
    """Give a source under construction the values along each axis."""
    for axis, given, size in zip(source.axes, values, source.joint.shape, strict=True):
        _check_values(axis, given, size)
    object.__setattr__(source, "_values", tuple(map(tuple, values)))
    return source


def _axis_names(argument: str, axes: Any) -> tuple[str, ...]:
    names = tuple(axes) if isinstance(axes, list | tuple | Mapping) else ()
    if not names or not all(isinstance(name, str) and name for name in names):
        raise InputError(f"{argument} must be a list of names, such as ['S', 'Y'], not {axes!r}.")
    if len(set(names)) < len(names):
        raise InputError(f"An axis is named twice in {list(names)}.")
    return names


def _check_values(axis: str, given: Any, size: int) -> None:
    if (
        isinstance(given, str | set | frozenset)
        or not hasattr(given, "__len__")
        or len(given) != size
    ):
        raise InputError(f"The axis {axis} has {size} values, so it needs a list of {size}.")


def _is_labelled(table: Any) -> bool:
    """Whether it comes from pandas, xarray, Polars or Arrow. Asking imports none of them."""
    return hasattr(table, "to_frame") or hasattr(table, "to_pandas") or hasattr(table, "iloc")


def _unpacked(joint: Any, axes: Any) -> tuple[Array, Any]:
    """A labelled table as an array, and its axes with their values."""
    from privfair_cvx._model.sources.labelled import in_order_of, read_labelled

    names = None if axes is None else _axis_names("axes", axes)
    found = read_labelled(joint, names)
    if names is None:
        are_named = all(found.names) and len(set(found.names)) == len(found.names)
        names = tuple(map(str, found.names)) if are_named else DEFAULT_AXES
        if sorted(names) == sorted(DEFAULT_AXES):
            names, found = DEFAULT_AXES, read_labelled(joint, DEFAULT_AXES)
    shape = found.table.shape
    if len(names) != len(shape):
        return found.table, axes  # It is refused for its shape, like any other table.
    if isinstance(axes, Mapping):
        for (axis, given), size in zip(axes.items(), shape, strict=True):
            _check_values(axis, given, size)
        return in_order_of(found, axes), axes
    values = [own or range(size) for own, size in zip(found.labels, shape, strict=True)]
    return found.table, dict(zip(names, values, strict=True))


def _prior(name: str, given: Any, axis: str) -> tuple[Array, Sequence[Any]]:
    """A distribution and its values. Those of a pandas Series are its labels."""
    prior = normalised(name, as_masses(name, given, axis))
    if not hasattr(given, "iloc"):
        return prior, range(len(prior))
    if not given.index.is_monotonic_increasing:
        raise InputError(
            f"The labels of {name} are not sorted, so their order may not be that of "
            f"p_y_given_sz. Pass {name}.sort_index(), or {name}.to_numpy() if the order is right."
        )
    return prior, given.index.tolist()


def _check_paired(**samples: Any) -> None:
    """Refuse pandas Series whose indexes disagree, since samples are paired by position."""
    indexes = [(name, own.index) for name, own in samples.items() if hasattr(own, "iloc")]
    for (first, expected), (name, index) in itertools.pairwise(indexes):
        if not index.equals(expected):
            raise InputError(
                f"The index of {name} differs from that of {first}. If the index names the "
                f"samples, pass {name}.loc[{first}.index]. If they are in the same order, pass "
                "each as .to_numpy()."
            )


def _index(name: str, samples: Any) -> tuple[list[Any], Array]:
    """The distinct values of one variable, and each sample's position among them."""
    import pandas as pd

    # An object array keeps NumPy from turning a NaN among strings into the word "nan".
    values = np.asarray(samples, dtype=None if hasattr(samples, "dtype") else object)
    if values.ndim != 1 or len(values) == 0:
        raise InputError(
            f"{name} must hold one value for each sample, but its shape is {values.shape}. "
            "PrivFairEncoder takes a table of several columns."
        )
    try:
        positions, distinct = pd.factorize(values, sort=True)
    except TypeError as error:
        raise InputError(f"{name} must hold numbers or strings: {error}.") from error
    if np.ma.is_masked(samples):
        positions[samples.mask] = -1
    if (positions < 0).any():
        raise InputError(
            f"{name}[{np.argmin(positions)}] is missing. Drop the sample or give it a value."
        )
    return [v.item() if isinstance(v, np.generic) else v for v in distinct], positions
