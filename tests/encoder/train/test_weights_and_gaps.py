"""Weights, rows with no label, and columns that are mostly empty."""

import warnings

import numpy as np
import pandas as pd
import pytest

import privfair_cvx as pf

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    z, skill = rng.integers(2, size=n), rng.integers(3, size=n)
    X = pd.DataFrame({"skill": np.array(["low", "mid", "high"])[skill], "area": z})
    return X, (rng.random(n) < 0.1 + 0.25 * skill + 0.3 * z).astype(int), z


def promising(limit=0.2, **settings):
    settings = {"utility": "accuracy", "max_total_variation": limit, "confidence": 0.95} | settings
    return pf.PrivFairEncoder(**settings)


@pytest.mark.parametrize("row", range(4))  # Some of these rows are set aside, and some are not.
@pytest.mark.parametrize("labelled", [True, False])
def test_one_fractional_weight_makes_every_row_one_person(tmp_path, row, labelled):
    X, s, z = people(300)
    X.loc[10:15, "skill"] = [f"lone {letter}" for letter in "abcdef"]
    weights = np.where(np.arange(300) == row, 1000.5, 1000)
    s = np.where(labelled | (np.arange(300) != row), s, None)
    encoder = promising(1 - 1e-3).fit(X, s, sensitive_features=z, sample_weight=weights)
    assert 60 < encoder.promise_.n_rows < 120
    pf.save(tmp_path / "model.json", encoder)
    assert "lone" not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("count", [1e19, 1.5])
def test_counts_that_count_nothing_are_refused(count):
    X, s, z = people(100)
    with pytest.raises(pf.InputError, match="Counts must be whole"):
        promising().fit(X, s, sensitive_features=z, counts=np.full(100, count))


@pytest.mark.parametrize(
    ("weight", "words"), [(1, "whatever its weight"), (0.5, "far larger weight")]
)
def test_a_promise_on_weighted_rows_states_its_assumption_though_they_look_even(
    tmp_path, weight, words
):
    X, s, z = people(300)
    encoder = promising().fit(X, s, sensitive_features=z, sample_weight=np.full(300, weight))
    assert words in encoder.promise_.assumption
    pf.save(tmp_path / "model.json", encoder)
    assert pf.load(tmp_path / "model.json").promise_ == encoder.promise_
    assert "weight" not in promising().fit(X, s, sensitive_features=z).promise_.assumption


@pytest.mark.parametrize("n_groups", [2, 3])
def test_a_promise_covers_the_people_who_have_no_label(n_groups):
    # The feature is the label. Group 0 is 80% "1" and the others 50%, but among the labelled
    # rows every group is at 50%.
    rng = np.random.default_rng(0)
    z, rates = rng.integers(n_groups, size=30_000), np.array([0.8, 0.5, 0.5])
    x = (rng.random(30_000) < rates[z]).astype(int)
    s = np.where((z == 0) & (x == 1) & (rng.random(30_000) < 0.75), np.nan, x)
    encoder = promising(0.1).fit(x[:, None], s, sensitive_features=z)
    zero, one = encoder.channel_[encoder.quantise([[0], [1]])]
    assert 0.05 < 0.3 * np.abs(one - zero).sum() / 2 <= 0.1
    assert not encoder.promise_.is_weakened


@pytest.mark.parametrize("utility", ["accuracy", "information"])
def test_a_promise_that_leaves_little_is_recorded_as_weakened_and_blames_no_data(utility):
    # With two symbols, any chance gap between the groups makes the fairest channel constant.
    rng = np.random.default_rng(0)
    z, x = rng.integers(3, size=2000), rng.integers(2, size=2000)
    with warnings.catch_warnings(record=True, action="always") as caught:
        encoder = promising(0.01, utility=utility).fit(x[:, None], x, sensitive_features=z)
    assert encoder.promise_.is_weakened
    assert np.ptp(encoder.channel_, axis=0).max() > 0.005
    assert "Too few people" in str(caught[0].message)
    assert all("promise" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
@pytest.mark.parametrize("name", ["complaint", "claim_id"])
def test_whether_a_column_of_unique_values_is_filled_is_a_feature(quantiser, name):
    filled = np.random.default_rng(0).random(300) < 0.2
    values = [f"note {at}" if name == "complaint" else at for at in range(300)]
    X = pd.DataFrame({name: pd.Series(values).where(filled), "noise": np.arange(300) % 2})
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0, quantiser=quantiser)
    with pytest.warns(pf.PrivFairWarning, match=f"whether there is a value.*{name}"):
        encoder.fit(X, filled)
    new = pd.DataFrame({name: ["never seen", 7e9, None], "noise": 0})
    assert encoder.decode(encoder.transform(new)).tolist() == [True, True, False]
    assert encoder.count_unseen(new) == 0


def test_a_common_value_among_unique_ones_is_a_feature_too():
    s = np.arange(300) % 5 < 2
    X = np.where(s, "none", [f"note {at}" for at in range(300)])[:, None]
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0).fit(X, s)
    assert encoder.decode(encoder.transform([["None"], ["new"]])).tolist() == [True, False]


def test_the_channels_table_shows_probabilities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0, min_count=2)
    encoder.fit(X, X.sum(axis=1) > 0, sensitive_features=X[:, 0] > 0)
    assert encoder._model.quantiser.centres.min() < 0
    table = encoder.channel_table()
    assert table.min(axis=None) >= 0
    for words in ("label=", "group="):
        assert table.filter(like=words).sum(axis=1).to_numpy() == pytest.approx(1)


def test_more_combinations_than_a_float_can_count():
    X = np.random.default_rng(0).choice(list("abcdefgh"), (40, 400))
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0, min_count=1)
    assert encoder.fit(X, np.arange(40) % 2).quantiser_ == "cells"
