import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, mutual_info_score

from privfair_cvx import InputError, PrivFairError, PrivFairWarning
from privfair_cvx._encoder.quantise import census as census_module
from privfair_cvx._encoder.quantise import scores
from privfair_cvx._encoder.quantise.census import Census
from privfair_cvx._encoder.quantise.examples import Examples
from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.quantise.quantising import Quantising, Unseen, quantise
from privfair_cvx._encoder.quantise.trees import grow_forest, rounds_of
from privfair_cvx._encoder.tables import limits
from privfair_cvx._encoder.tables.columns import Column
from privfair_cvx._encoder.tables.frames import as_frame, batch_of
from privfair_cvx._encoder.tables.people import Headcount, as_fitted


def fitted(X, y, z=None, weights=None, n_batches=1, **settings):
    frame = as_frame(X, "X")
    batch = batch_of(None, frame.columns(), frame.n_rows, y, z, weights)
    parts = [batch.take(rows) for rows in np.array_split(np.arange(frame.n_rows), n_batches)]
    return quantise(as_fitted(lambda: parts), Quantising(**settings))


def symbols(table, X):
    frame = as_frame(X, "X")
    columns = [frame.column(column.position) for column in table.quantiser.columns]
    return Unseen().symbols(table.quantiser, columns, frame.n_rows)


def information(table):
    """I(S;Y) in the joint table."""
    return mutual_info_score(None, None, contingency=table.joint.sum(axis=1).round().astype(int))


def binned(values, n_bins, n_batches=1):
    census, values = Census("x", 0), np.array(values, dtype=float)
    for part in np.array_split(values, n_batches):
        census.add(Column.of("x", part), *np.ones((2, len(part))))
    return census.levels(n_bins, 1).assign(Column.of("x", values))


@pytest.mark.parametrize("values", [[0] * 8 + [1, 2], [0] * 9 + [1], [5] * 997 + [7] * 3])
@pytest.mark.parametrize("n_bins", [None, 2])
def test_a_lopsided_column_is_not_binned_into_a_constant(values, n_bins):
    X = np.array(values)[:, None]
    found = symbols(fitted(X, X[:, 0] > min(values), n_bins=n_bins, min_count=1), X)
    assert found[0] != found[-1]


def test_bins_are_equal_and_a_heavy_value_takes_only_one():
    assert np.bincount(binned(range(100), 4)).tolist() == [25] * 4
    assert np.bincount(binned([0] * 900 + list(range(1, 101)), 5)).tolist() == [900, 25, 25, 25, 25]


@given(st.lists(st.integers(0, 30), min_size=2), st.integers(2, 12))
def test_bins_keep_order_and_number_and_never_all_merge(values, n_bins):
    found = binned(sorted(values), n_bins).astype(int)
    assert (np.diff(found) >= 0).all()
    assert min(2, len(set(values))) <= len(set(found)) <= n_bins


def test_a_census_that_has_to_forget_still_finds_the_quantiles(monkeypatch):
    monkeypatch.setattr(census_module, "_MAX_DISTINCT", 2000)
    values = np.random.default_rng(0).normal(size=20_000)
    assert np.bincount(binned(values, 4, n_batches=20)) == pytest.approx([5000] * 4, rel=0.04)


def test_the_joint_table_is_the_count_of_the_rows():
    rng = np.random.default_rng(0)
    x, s, z = rng.choice(["a", "b", "c"], 300), rng.choice([9, 4], 300), rng.choice(["m", "f"], 300)
    table = fitted(x[:, None], s, z, n_batches=7)
    assert (table.classes, table.groups, table.n_rows) == ([4, 9], ["f", "m"], 300)
    assert np.array_equal(table.joint.reshape(4, 3), pd.crosstab([s, z], x))


def test_rare_cells_are_pooled_and_rows_return_to_the_symbol_they_were_counted_in():
    rng = np.random.default_rng(1)
    X, s = rng.integers(4, size=(400, 5)), rng.integers(2, size=400)
    pooled, raw = fitted(X, s, quantiser="cells"), fitted(X, s, quantiser="cells", min_count=1)
    assert information(raw) > 0.5  # Of log 2 = 0.69, though the labels are noise.
    assert information(pooled) < 0.08
    assert np.array_equal(pooled.joint[:, 0], pd.crosstab(s, symbols(pooled, X)))
    assert np.sort(pooled.joint.sum(axis=(0, 1)))[1] >= 10


def test_pooling_gives_up_the_least_informative_columns():
    X = np.random.default_rng(2).integers(4, size=(400, 5))
    table = fitted(X, X[:, 3], quantiser="cells")
    assert information(table) == pytest.approx(mutual_info_score(X[:, 3], X[:, 3]), abs=0.1)


def test_whole_weights_are_repeated_rows_and_other_weights_are_relative():
    rng = np.random.default_rng(3)
    X, s, times = rng.normal(size=(300, 1)), rng.integers(2, size=300), rng.integers(4, size=300)
    repeated = fitted(X.repeat(times, axis=0), s.repeat(times))
    assert np.array_equal(fitted(X, s, weights=times).joint, repeated.joint)
    assert np.allclose(fitted(X, s, weights=np.full(300, 1 / 300)).joint, fitted(X, s).joint)
    with pytest.warns(PrivFairWarning, match="survey weights"):
        fitted(X, s, weights=times * 1000)


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("row", np.arange(200)),
        ("who", [f"p{n}" for n in range(200)]),
        ("customer_id", np.arange(200) ** 3),
    ],
)
def test_an_id_does_not_become_the_signal_even_in_a_file_sorted_by_label(quantiser, name, ids):
    X = pd.DataFrame({name: ids, "noise": np.random.default_rng(4).integers(2, size=200)})
    with pytest.warns(PrivFairWarning, match=f"as with an id: '{name}'"):
        table = fitted(X, np.arange(200) >= 100, quantiser=quantiser)
    assert information(table) < 0.02


def test_distinct_measurements_are_not_taken_for_ids():
    rng = np.random.default_rng(5)
    X = pd.DataFrame({"paid": rng.choice(10**6, 200, replace=False), "x": rng.normal(size=200)})
    assert len(fitted(X, X["paid"] > 500_000).quantiser.columns) == 2


def test_cross_fitting_finds_the_signal_in_a_wide_table_and_none_in_noise():
    rng = np.random.default_rng(6)
    X = rng.integers(2, size=(200, 30))
    assert information(fitted(X, rng.integers(2, size=200))) < 0.03
    table = fitted(X, X[:, 7])
    assert table.quantiser.kind == "scores"
    assert information(table) == pytest.approx(mutual_info_score(X[:, 7], X[:, 7]), abs=1e-9)


def test_rows_past_the_training_sample_are_still_counted(monkeypatch):
    monkeypatch.setattr(scores, "_MAX_TRAINING_ROWS", 100)
    X = np.random.default_rng(7).integers(2, size=(500, 8))
    table = fitted(X, X[:, 0], n_batches=3)
    assert table.joint.sum() == 500
    assert information(table) > 0.68


@pytest.mark.parametrize("jointly", [False, True])
def test_scores_are_listed_under_the_right_class_and_group(jointly):
    X = np.random.default_rng(8).integers(2, size=(160, 3))
    X[0] = 1  # The first class and group to appear are the last in sorted order.
    table = fitted(X, X[:, 0], X[:, 1], quantiser="scores", jointly=jointly)
    described = table.quantiser.describe(["no", "yes"], ["f", "m"])
    row = described.iloc[symbols(table, [[1, 0, 0]])[0]]
    assert row["p(yes, f)" if jointly else "p(label=yes)"] > 0.9
    assert jointly or row["p(group=f)"] > 0.9


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_copied_trees_predict_what_scikit_learn_does(n_classes):
    rng = np.random.default_rng(9)
    levels = rng.integers(20, size=(5000, 4)).astype(np.uint8)
    target = (levels[:, 0] // 3 + levels[:, 1] // 7 + rng.integers(2, size=5000)) % n_classes
    columns = [Levels(f"x{at}", at, np.arange(19.0), (), False) for at in range(4)]
    ones = np.ones(5000)
    forest = grow_forest(Examples(columns, levels, target, ones, Headcount(ones), n_classes, 20), 8)
    original = HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=8, max_leaf_nodes=16, l2_regularization=1, early_stopping=False
    )
    expected = original.fit(levels, target).predict_proba(levels)
    assert np.allclose(forest.predict(levels), expected, atol=2e-5)
    loss = forest.losses(levels, target, np.ones(5000))[-1]
    assert loss == pytest.approx(log_loss(target, expected, normalize=False), rel=1e-5)


def test_the_private_trees_of_scikit_learn_are_where_we_read_them():
    x = np.arange(100)[:, None] // 50
    booster = HistGradientBoostingClassifier(max_iter=1, learning_rate=1).fit(x, x[:, 0])
    # One Newton step from a logit of 0 has the size 0.5 / 0.25.
    (([column, threshold, *leaves],),) = rounds_of(booster)
    assert (column, threshold, leaves) == (0, 0, pytest.approx([-2, 2], abs=1e-3))
    with pytest.raises(PrivFairError, match="cannot read"):
        rounds_of(HistGradientBoostingClassifier())


@pytest.mark.parametrize(
    ("y", "z", "settings", "cause"),
    [
        (np.zeros(300), None, {}, "only one class"),
        (np.arange(300), None, {}, "Too many classes.*limit is 256"),
        ([*np.arange(299) / 7, "ill"], None, {}, "continuous, but holds 'ill'"),
        ([None] * 300, None, {}, "label is missing"),
        (np.arange(300) % 2, np.arange(300), {}, "Too many groups"),
        (np.arange(300) % 2, None, {"quantiser": "cell"}, "Did you mean 'cells'"),
        (np.arange(300) % 2, None, {"n_bins": 1}, "n_bins must be"),
        (np.arange(300) % 2, None, {"min_count": 2.5}, "min_count must be"),
        (np.arange(300) % 40, np.arange(300) % 31, {"jointly": True, "n_symbols": 4}, "pairs"),
    ],
)
def test_what_cannot_be_quantised_is_refused(y, z, settings, cause):
    with pytest.raises(InputError, match=cause):
        fitted(np.arange(300)[:, None] % 3, y, z, **settings)


def test_a_joint_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_JOINT", 5)
    with pytest.raises(InputError, match="found 6, and the limit is 5"):
        fitted(np.arange(300)[:, None] % 3, np.arange(300) % 2)
