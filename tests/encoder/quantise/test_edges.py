"""Tiny changes to numbers move no row."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import privfair_cvx as pf
from privfair_cvx._encoder.quantise.census import Census
from privfair_cvx._encoder.quantise.edges import edge_between
from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.tables.columns import Column

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")

RNG = np.random.default_rng(0)
COLUMNS = {
    "few": RNG.choice([0, 0.1, 0.2, 0.7], 2000),
    "tenths": RNG.normal(0, 2, 2000).round(1),
    "whole": RNG.integers(-40, 40, 2000) * 1.0,
    "fine": RNG.normal(5, 1, 2000),
    "small": RNG.choice([1e-12, 3e-12, 7e-11], 2000),
}
CHANGES = [
    lambda x: x.astype(np.float32).astype(float),
    lambda x: np.nextafter(x, np.inf),
    lambda x: np.nextafter(x, -np.inf),
    lambda x: x * (1 + 1e-9),
    lambda x: x * (1 - 1e-7),
]


def levels_of(values, n_bins=200):
    census = Census("x", 0)
    census.add(Column.of("x", np.array(values)), *np.ones((2, len(values))))
    return census.levels(n_bins, 1)


def assign(levels, values):
    return levels.assign(Column.of("x", np.array(values))).tolist()


@pytest.mark.parametrize("n_bins", [3, 200])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_tiny_change_moves_no_row_whichever_side_it_is_on(name, n_bins):
    values = COLUMNS[name]
    for change in CHANGES:
        for seen, later in [(values, change(values)), (change(values), values)]:
            levels = levels_of(seen, n_bins)
            assert levels.n_used > 1
            assert assign(levels, later) == assign(levels, seen)


def test_spellings_of_one_value_share_a_level():
    values = [0.3, 0.1 + 0.2, float(np.float32(0.3)), 0.7]
    assert levels_of(values).categories == (0.3, 0.7)
    assert assign(levels_of(values), values) == [0, 0, 0, 1]


def test_an_edge_avoids_the_grid_on_which_later_values_will_lie():
    assert levels_of([10.0, 20.0, 30.0], 2).edges.tolist() in ([15.5], [25.5])
    assert edge_between(0.1, 0.2, Decimal("0.1")) == Decimal("0.15")
    assert edge_between(0.1, 0.5, Decimal("0.1")) == Decimal("0.35")
    assert edge_between(41_217.3, 58_903.9, None) == 50_000


def test_other_codes_are_still_unseen_and_close_values_still_differ():
    codes = levels_of([10_000_001.0, 10_000_005.0])
    assert assign(codes, [10_000_001, 10_000_002, 10_000_005]) == [0, codes.other, 1]
    assert assign(levels_of([1e9 + 0.1, 1e9 + 0.2]), [1e9 + 0.1, 1e9 + 0.2]) == [0, 1]
    assert assign(levels_of([0.0, 1.0]), [1e-12, 1e-3, -1e-12]) == [0, 2, 0]
    assert levels_of(1e9 + np.arange(1000) / 1e4, 10).n_bins == 10


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2), st.integers(2, 20))
def test_any_floats_keep_their_order_and_their_levels_survive_a_file(values, n_bins):
    levels = levels_of(sorted(values), n_bins)
    again = Levels.from_json(json.loads(json.dumps(levels.to_json(), allow_nan=False)))
    found = assign(again, sorted(values))
    assert found == sorted(found)
    assert set(found) == set(range(levels.other))


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
def test_single_precision_changes_no_symbol_of_a_model(quantiser):
    X = pd.DataFrame({name: COLUMNS[name][:300] for name in ("few", "tenths")})
    s = X["few"] + X["tenths"] / 4 > 0.2
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0, quantiser=quantiser).fit(X, s)
    widened = X.astype(np.float32).astype(float)
    assert np.array_equal(encoder.quantise(widened), encoder.quantise(X))
    assert encoder.count_unseen(widened) == 0
