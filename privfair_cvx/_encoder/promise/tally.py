"""Count rows by class, group and symbol, as a model that has been fitted sees them."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._encoder.promise.bounds import Comparison
from privfair_cvx._encoder.quantise.attributes import Attributes, values_of
from privfair_cvx._encoder.quantise.outcomes import Groups, amounts_of
from privfair_cvx._encoder.quantise.quantising import Unseen
from privfair_cvx._encoder.release.model import Model
from privfair_cvx._encoder.tables.batches import Batch, Numbering, RowCount
from privfair_cvx._encoder.tables.limits import MAX_JOINT, check_limit
from privfair_cvx._encoder.tables.people import Runs

# Weights that differ by rounding alone are even.
_EVEN_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Tally:
    """Rows as weights [s, z, y]. The last s is any unknown label, and the last y is no symbol.

    Rows with no label are counted apart, since they bear on parity and on nothing about S.
    """

    weights: np.ndarray
    unlabelled_weights: np.ndarray  # [z, y]
    # These two are [s, z], with one more s for the rows that have no label.
    n_rows: np.ndarray
    squares: np.ndarray  # The sum of the squared weights.
    # [power, y]: weighted sums of a continuous label's first and second power, about its mean in
    # training, so that no digits cancel.
    deviations: np.ndarray
    classes: list[str]  # Those of the model, each with the label's name.
    names: list[str]
    titles: list[str]  # The groups' names with their columns.
    attributes: Attributes
    # What was met on the way, for those who report it.
    rows: RowCount
    labels: Numbering
    unseen: Unseen
    is_in_runs: bool  # Whether the order of the groups shows that the rows are not independent.
    # Checksums of how many rows have each symbol, by class and by group. They know a table again
    # in any order and any format, and no single row can be looked up in them.
    checksums: tuple[int, int]

    def code_weights(self) -> np.ndarray:
        """[z, y]: the weight of all rows, with a label or without."""
        return self.weights.sum(axis=0) + self.unlabelled_weights

    @property
    def size(self) -> float:
        """How many observations all the rows stand for, with a label or without."""
        return float(self.code_weights().sum() if self.rows.are_counts else self.n_rows.sum())

    def compare_as(self, term: Any, classes: Sequence[Any]) -> list[Comparison]:
        """What a total variation compares. `classes` are the model's."""
        given = {}
        for axis, value in term.given.items():
            values = list(classes) if axis == "S" else self._values(axis)[0]
            if value is not None and value not in values:
                error = unknown(f"value of {axis}:", value, map(repr, values))
                raise InputError(f"{term}: {error}")
            given[axis] = None if value is None else values.index(value)
        return self.compare(term.of, given)

    def _values(self, axis: str) -> tuple[list[str], np.ndarray]:
        """The values of Z or of an attribute, and each group's place among them."""
        if axis == "Z":
            return self.names, np.arange(len(self.names))
        return values_of(self.attributes, axis)

    def compare(self, of: Sequence[str], given: Mapping[str, int | None]) -> list[Comparison]:
        """The values of S, Z or single attributes side by side, once for each value of `given`.

        An axis of `given` has the place of the one value to keep, or None for each in turn.
        """
        of_group = {axis: self._values(axis) for axis in (*of, *given) if axis != "S"}
        names = {axis: [f"{axis} = {v}" for v in own] for axis, (own, _) in of_group.items()}
        names |= {"S": self.classes, "Z": self.titles}
        tables = [
            (self.weights, self.unlabelled_weights),
            (self.n_rows[:-1], self.n_rows[-1]),
            (self.squares[:-1], self.squares[-1]),
        ]

        def choices(axes: Mapping[str, int | None]) -> list[dict[str, int]]:
            places = [range(len(names[axis])) if at is None else [at] for axis, at in axes.items()]
            return [dict(zip(axes, own, strict=True)) for own in itertools.product(*places)]

        def groups(choice: dict[str, int]) -> np.ndarray:
            chosen = np.ones(len(self.names), dtype=bool)
            for axis, (_, places) in of_group.items():
                chosen &= places == choice[axis]
            return chosen

        def total(labelled: np.ndarray, others: np.ndarray, choice: dict[str, int]) -> np.ndarray:
            chosen = groups(choice)
            if "S" in choice:
                return labelled[choice["S"], chosen].sum(axis=0)
            return labelled[:, chosen].sum(axis=(0, 1)) + others[chosen].sum(axis=0)

        found = []
        for condition in choices(given):
            samples = [own | condition for own in choices(dict.fromkeys(of))]
            # A group has one value of each attribute, so its other pairings cannot occur.
            samples = [own for own in samples if "Z" not in own or groups(own).any()]
            if not samples:
                continue
            weights, n_rows, squares = (
                np.array([total(*pair, sample) for sample in samples]) for pair in tables
            )
            sizes, even = weights.sum(axis=1), True
            if not self.rows.are_counts:
                sizes = sizes**2 / np.where(squares > 0, squares, 1)
                even = np.allclose(sizes, n_rows, rtol=_EVEN_TOLERANCE)
            titles = [" with ".join(names[a][at] for a, at in own.items()) for own in samples]
            found.append(Comparison(titles, weights, sizes, even))
        return found


def as_read_by(model: Model, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Batches of the training table, with only the features that the quantiser reads."""
    for batch in batches:
        features = [batch.features[column.position] for column in model.quantiser.columns]
        yield replace(batch, features=features)


def tally_rows(
    model: Model,
    batches: Iterable[Batch],
    groups: Groups,
    watch: Callable[[Batch, np.ndarray, np.ndarray], None] | None = None,
) -> Tally:
    """Count batches whose features are the columns that the model's quantiser reads.

    A group that `groups` already knows is listed even if it has no rows here. `watch` is shown
    each batch, with its rows' groups and symbols.
    """
    rows, labels, unseen, runs = RowCount(), Numbering.of_classes(), Unseen(), Runs()
    # After the model's classes come the unknown labels, and then the missing ones.
    n_classes, n_symbols = len(model.classes) + 2, len(model.rows)
    weights, heads = np.zeros((2, n_classes, len(groups), n_symbols))
    moments = np.zeros((n_classes, len(groups), 2))
    deviations = np.zeros((2, n_symbols))
    for given in batches:
        labelled, batch = rows.keep(given), given.take(given.weights > 0)
        n, has_label = len(batch.weights), batch.usable()
        y = unseen.symbols(model.quantiser, batch.features, n)
        z = groups.add(batch.sensitive, n)
        s = np.full(n, n_classes - 1)
        if model.amounts is None:
            own = labels.add([labelled.label], len(labelled.weights))
            places = np.array(labels.among(model.classes), dtype=int)[own]
            s[has_label] = np.where(places < 0, len(model.classes), places)
        else:
            amounts = amounts_of(labelled.label)
            s[has_label] = np.searchsorted(model.amounts.edges, amounts)
            centred = amounts - model.code_shares @ model.amounts.means
            np.add.at(deviations.T, y[has_label], (labelled.weights * [centred, centred**2]).T)
        if new := len(groups) - weights.shape[1]:
            size = len(model.classes) * len(groups) * len(model.channel)
            check_limit(size, MAX_JOINT, "classes × groups × symbols", "Merge small groups.")
            weights, heads, moments = (
                np.pad(own, [(0, 0), (0, new), (0, 0)]) for own in (weights, heads, moments)
            )
        if watch is not None:
            watch(batch, z, y)
        if batch.weighting != "counts" and batch.person is None:
            runs.add(z)
        np.add.at(heads, (s, z, y), batch.heads)
        np.add.at(weights, (s, z, y), batch.weights)
        np.add.at(moments, (s, z), np.column_stack([np.ones(n), batch.weights**2]))
    order, names, titles = groups.order(), groups.names(), groups.names(with_columns=True)
    return Tally(
        weights[:-1, order],
        weights[-1, order],
        moments[:, order, 0],
        moments[:, order, 1],
        deviations,
        [str(own) if model.amounts else f"{model.label} = {own}" for own in model.classes],
        [names[at] for at in order],
        [titles[at] for at in order],
        groups.attributes(),
        rows,
        labels,
        unseen,
        runs.are_many_and_long,
        (_checksum(heads.sum(axis=1)), _checksum(heads.sum(axis=0)[order])),
    )


def _checksum(counts: np.ndarray) -> int:
    return zlib.crc32(counts.astype("<f8").tobytes())
