"""Stop at a feature that names people. A model would hold each name, and give away its group."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from privfair_cvx._base.errors import InputError
from privfair_cvx._encoder.quantise.census import ID_NAME
from privfair_cvx._encoder.tables.columns import Column, distinct_rows

_MOST_VALUES = 500  # The first so many values of a column are evidence enough.
# A column with fewer values than this beyond one a group may just spell the groups in another way.
_SPARE_VALUES = 4
_BY_CHANCE = 1e-9


class Suspect:
    """A feature, watched for as long as one sensitive column never varies within its values."""

    def __init__(self, feature: Column, attribute: str) -> None:
        self._name, self._attribute = feature.name, attribute
        self._is_amount = not (feature.is_declared or ID_NAME.fullmatch(feature.name))
        self._is_cleared = False
        self._group: dict[Any, int] = {}  # Of each value.
        self._n_rows: dict[Any, int] = {}

    def add(self, column: Column, groups: np.ndarray) -> None:
        """Take some more rows. A negative group is a missing one."""
        if self._is_cleared:
            return
        known = (groups >= 0) & ~column.missing()
        values, groups = column.index[known], groups[known]
        # A column of floats may list one number several times.
        numbers, is_number = column.numbers, np.ones(len(column.values), dtype=bool)
        is_number[list(column.others)] = False
        own = np.where(is_number, pd.factorize(numbers)[0], len(numbers) + np.arange(len(numbers)))
        index, first = distinct_rows([own[values]], len(values))
        if (groups != groups[first][index]).any():
            self._is_cleared = True
            return
        values, groups, n_rows = values[first], groups[first], np.bincount(index)
        watched = [key for key in self._group if isinstance(key, float)]
        may_count = ~is_number[values] | np.isin(numbers[values], watched)
        may_count[: _MOST_VALUES - len(self._group)] = True
        for at in np.flatnonzero(may_count):
            key = column.key(values[at])
            if key in self._group or len(self._group) < _MOST_VALUES:
                self._is_cleared |= self._group.setdefault(key, groups[at]) != groups[at]
                self._n_rows[key] = self._n_rows.get(key, 0) + n_rows[at]

    def check(self) -> None:
        """Refuse the feature if its values repeat, and keep their group far beyond chance."""
        groups, n_rows = (np.array([*own.values()], int) for own in (self._group, self._n_rows))
        n_groups = len(np.unique(groups))
        if self._is_cleared or len(groups) < n_groups + _SPARE_VALUES or n_rows.mean() < 2:
            return
        # The chance that each further row of a value has the group of its first.
        shares = np.bincount(groups, n_rows)[groups] / n_rows.sum()
        if (n_rows - 1) @ np.log(shares) > np.log(_BY_CHANCE):
            return
        if self._is_amount and not any(isinstance(key, str) for key in self._group):
            in_order = [self._group[key] for key in sorted(self._group)]
            if np.count_nonzero(np.diff(in_order)) <= n_groups:
                return  # Thresholds alone separate the groups, as age does the young and the old.
        raise InputError(
            f"{self._name!r} seems to name people: its values repeat, and {self._attribute!r} "
            "never varies within one. A model would store those values and give away their "
            "groups. If it is an id, pass it as ids= or --id. Otherwise leave it out of X or use "
            "--exclude, or list it in ordinary_features= or --ordinary-features."
        )
