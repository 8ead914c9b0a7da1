"""What encoding, decoding and auditing need. Nothing here imports scikit-learn."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from privfair_cvx._base.errors import InputError
from privfair_cvx._encoder.quantise.outcomes import Edges, Finite, Grouping
from privfair_cvx._encoder.quantise.quantising import learner_of, quantiser_to_json
from privfair_cvx._encoder.release.draws import (
    EPSILON_TOLERANCE,
    cumulative,
    draw,
    drawn_epsilon,
    fingerprint_of,
    keyed_uniforms,
)
from privfair_cvx._encoder.tables.people import evidence_assumption

if TYPE_CHECKING:
    from privfair_cvx._encoder.quantise.quantising import Quantiser
else:
    Quantiser = Any  # msgspec checks a file's fields by these types, and cannot check this one.


@dataclass(frozen=True)
class Names:
    """What the training table's columns were called."""

    features: tuple[str, ...]
    features_are_named: bool  # False for an array, whose columns are matched by position.
    label: str
    sensitive: tuple[str, ...]
    names: tuple[str, ...] = ()  # All columns of a file that had no header.
    categorical: tuple[str, ...] = ()  # The label and groups that are read as they are written.


@dataclass(frozen=True)
class Promise:
    """Budgets on total variation that hold in the population of the training rows.

    Attributes:
        confidence: The chance, over the draw of the training rows, that all of them hold.
        budgets: Each as the text that declares it, such as `total_variation(Z) <= 0.05`.
        n_rows: How many people were set aside to test them, with one row of each.
        strength: The share of releases that depend on the row. Under 1, there were too few people
            to promise more, and the other releases are one fixed code.
        assumption: What it takes on trust, such as that each row is another person.
    """

    confidence: Annotated[float, Meta(gt=0, lt=1)]
    budgets: tuple[str, ...]
    n_rows: Annotated[int, Meta(ge=0)]
    strength: Annotated[float, Meta(ge=0, le=1)]
    assumption: str | None = None

    @property
    def is_weakened(self) -> bool:
        """Whether some releases are one fixed code, for want of rows."""
        return self.strength < 1

    def __str__(self) -> str:
        sentences = [
            f"With {100 * self.confidence:g}% confidence, {' and '.join(self.budgets)} in the "
            f"population, for one code of each person. It was tested on {self.n_rows:,} people.",
            self.assumption or evidence_assumption("none", has_ids=False),
            self.weakening,
        ]
        return " ".join(filter(None, sentences))

    @property
    def weakening(self) -> str:
        """What a reader must know if the model was weakened. Otherwise it is empty."""
        if not self.is_weakened:
            return ""
        return (
            "The model was weakened to keep its promise, because there were too few people: only "
            f"{min(self.strength, 0.999):.1%} of releases depend on the record. The others are one "
            "fixed code, whoever the person is."
        )


@dataclass(frozen=True)
class Amounts:
    """A continuous label. Its classes are bands, and a code decodes to a mean."""

    edges: Edges
    means: tuple[Finite, ...]  # By code.


@dataclass(frozen=True, kw_only=True)
class Model(Names):
    """A quantiser, a channel and its decoder. These are also the fields of a model file."""

    parameters: dict[str, Any]  # The encoder's, as JSON data.
    quantiser: Quantiser
    channel: np.ndarray  # p(u|y), as [y, u].
    code_shares: np.ndarray  # p(u).
    class_given_code: np.ndarray  # p(s|u), as [u, s].
    classes: tuple[bool | int | float | str, ...]
    groups: tuple[str, ...]
    draw_version: Literal[1, 2]  # How a keyed draw is derived. Only models of format 1 have 1.
    promise: Promise | None = None
    decisions: tuple[int, ...] | None = None  # By code. None: each code's most likely class.
    amounts: Amounts | None = None
    grouping: Grouping = field(default_factory=Grouping)
    labels: tuple[Any, ...] = ()  # The classes in their own types, such as dates. Empty: the same.
    checksums: tuple[int, ...] = ()  # Of the training table, as `Tally` has them.
    is_classifier: bool = False  # Whether it was fitted as a `PrivFairClassifier`.

    @property
    def is_weakened(self) -> bool:
        """Whether a promise mixed a constant code into the channel that the solver found."""
        return self.promise is not None and self.promise.is_weakened

    @property
    def weakening(self) -> str:
        """What a reader must know if it did. Otherwise it is empty."""
        return "" if self.promise is None else self.promise.weakening

    @property
    def gains(self) -> np.ndarray | None:
        """The user's own matrix of gains [action, class], if the model was fitted to one."""
        utility = self.parameters.get("utility")
        return np.array(utility, dtype=float) if isinstance(utility, list) else None

    @cached_property
    def rows(self) -> np.ndarray:
        """The channel with p(u) as a last row, which NO_SYMBOL (−1) selects.

        That row says nothing of the person. As a mixture of the others it also keeps any bound
        on their ratios, so local differential privacy covers it.
        """
        return np.vstack([self.channel, self.code_shares])

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return cumulative(self.rows)

    @cached_property
    def fingerprint(self) -> str:
        """Names what the codes mean. Keyed draws follow from it, so its input must never change."""
        tables = self.channel, self.code_shares, self.class_given_code, self.decoder
        means = self.amounts and self.amounts.means
        quantiser = quantiser_to_json(self.quantiser)
        return fingerprint_of([quantiser, *(table.tolist() for table in tables), means])

    @property
    def epsilon(self) -> float:
        """The local differential privacy of one code, as it is really drawn."""
        return drawn_epsilon(self.rows)

    def false_epsilon(self, subject: object) -> str | None:
        """If the codes are less private than the model states, a sentence that says so."""
        stated = self.parameters["ldp_epsilon"]
        if stated is None or self.epsilon <= stated + EPSILON_TOLERANCE:
            return None
        truth = f"its codes are drawn with ε = {self.epsilon:.6g}"
        return f"{subject} states ldp_epsilon={stated:g}, but {truth}."

    def check_epsilon(self, subject: object) -> None:
        """Refuse a model whose codes are less private than it states."""
        if claim := self.false_epsilon(subject):
            raise InputError(f"{claim} Fit it again.")

    def check_portable(self, holder: str) -> None:
        """Refuse a model whose scores come from the user's own classifier."""
        if (learner := learner_of(self.quantiser)) is not None:
            raise InputError(
                f"{holder} cannot hold estimator={type(learner.estimator).__name__}. Pickle the "
                "encoder, which keeps training counts, and export(..., to='server') for the "
                "server. Or fit without estimator, on the features or on your classifier's "
                "out-of-fold scores."
            )

    def keyed_uniforms(self, key: Any, ids: Iterable[Any], symbols: np.ndarray) -> np.ndarray:
        """The numbers from which a keyed release draws these rows' codes."""
        fingerprint = None if self.draw_version == 1 else self.fingerprint
        return keyed_uniforms(key, ids, symbols, fingerprint)

    @property
    def decoder(self) -> np.ndarray:
        """The class that each code decodes to, by its place in `classes`."""
        if self.decisions is None:
            return self.class_given_code.argmax(axis=1)
        return np.array(self.decisions)

    def release(self, symbols: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """One code a symbol."""
        return draw(self._cumulative, symbols, uniforms)
