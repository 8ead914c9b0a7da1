"""What one person's codes reveal of their group when they are taken together.

A budget is about one code. Two groups can get each code equally often, and yet differ in how a
person's codes vary. So a classifier learns the group from some people's shares of the codes, and is
scored on the others. Its score is what can be had at least.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from privfair_cvx._encoder.audit.measuring import mean_auc
from privfair_cvx._encoder.tables.batches import Batch
from privfair_cvx._encoder.tables.columns import distinct_rows

_FEWEST_PEOPLE, _MOST_PEOPLE = 10, 4_000
_TRIALS = 20  # Each draws the codes afresh, and holds out another quarter of the people.


@dataclass(frozen=True)
class Disclosure:
    """How well a person's group is guessed from their codes, on people who were held out.

    Each figure is an AUC: 0.5 if the codes say nothing, and 1 if they give the group away.

    Attributes:
        one_code: From one code, which is what a budget limits.
        all_codes: From a fresh code for each of the person's rows. A better classifier, or one
            that also uses the codes' order, may find more.
        n_codes: How many codes that is, for the median person.

    Examples:
        Each sex sends either code half of the time, but only the men alternate.

        >>> import privfair_cvx as pf
        >>> X = [[0]] * 200 + [[1]] * 200 + [[0], [1]] * 200
        >>> sex, ids = ["f"] * 400 + ["m"] * 400, [row // 20 for row in range(800)]
        >>> encoder = pf.PrivFairEncoder(utility="accuracy")
        >>> found = encoder.fit(X, X, sensitive_features=sex, ids=ids).disclosure_
        >>> found.one_code < 0.55, found.all_codes > 0.95, found.n_codes
        (True, True, 20)
    """

    one_code: float
    all_codes: float
    n_codes: int

    def __str__(self) -> str:
        return (
            f"A new person's group is guessed with an AUC of {self.one_code:.2f} from one code, "
            f"and of {self.all_codes:.2f} from a fresh code for each of their rows (typically "
            f"{self.n_codes:,})."
        )


class Streams:
    """Counts each person's rows by symbol."""

    def __init__(self) -> None:
        self._kinds = np.empty((3, 0), dtype=np.intp)  # A person, a group and a symbol.
        self._n_rows: np.ndarray = np.empty(0)

    def add(self, person: np.ndarray, z: np.ndarray, y: np.ndarray, n_rows: np.ndarray) -> None:
        """Take `n_rows` more rows of each of these kinds. The symbol −1 stands for none."""
        kinds = np.hstack([self._kinds, [person, z, y]])
        index, first = distinct_rows(list(kinds + 1), kinds.shape[1])
        self._kinds = kinds[:, first]
        self._n_rows = np.bincount(index, np.append(self._n_rows, n_rows))

    def add_batch(self, batch: Batch, z: np.ndarray, y: np.ndarray) -> None:
        """Take the rows of a table with ids."""
        assert batch.person is not None
        self.add(batch.person, z, y, np.ones(len(y)))

    def disclosure(self, channel: np.ndarray) -> Disclosure | None:
        """The figures, or None if there are too few people or groups. The draws are seeded."""
        from scipy.spatial import KDTree

        rng, (named, z, y) = np.random.default_rng(0), self._kinds
        everyone = np.unique(named)
        kept = np.isin(named, rng.permutation(everyone)[:_MOST_PEOPLE])
        _, first, person = np.unique(named[kept], return_index=True, return_inverse=True)
        if len(first) < _FEWEST_PEOPLE:
            return None
        members = np.eye(z.max() + 1)[z[kept][first]]  # [person, group], by the first row.
        n_rows, chances = self._n_rows[kept].astype(np.int64), channel[y[kept]]
        chances = chances / chances.sum(axis=1, keepdims=True)
        lengths = np.bincount(person, n_rows)

        def shares(counts: np.ndarray) -> np.ndarray:
            """[person, code], from each kind's counts of the codes."""
            return np.column_stack([np.bincount(person, own) / lengths for own in counts.T])

        expected, areas = shares(n_rows[:, None] * chances), []
        for _ in range(_TRIALS):
            held, known = np.split(rng.permutation(len(first)), [len(first) // 4])
            # From one code, the best guess follows each group's share of it.
            joint = members[known].T @ expected[known] + np.finfo(float).tiny
            one = mean_auc(members[held].T @ expected[held], (joint / joint.sum(axis=0)).T)
            # From many, the guess is a vote of the nearest people in Hellinger's distance.
            points = np.sqrt(shares(rng.multinomial(n_rows, chances)))
            _, nearest = KDTree(points[known]).query(points[held], math.isqrt(len(known)))
            many = mean_auc(members[held].T, members[known][nearest].mean(axis=1))
            if one is not None and many is not None:
                areas.append((one, many))
        if not areas:
            return None
        one_code, all_codes = np.mean(areas, axis=0).tolist()
        return Disclosure(one_code, all_codes, round(np.median(lengths)))
