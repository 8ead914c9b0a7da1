"""Nothing in a model file rests on fewer than min_count rows."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import privfair_cvx as pf
from privfair_cvx._encoder.quantise.centres import clusters, nearest
from privfair_cvx._encoder.quantise.combinations import Counts, fit_cells
from privfair_cvx._encoder.quantise.crossfit import cross_fit
from privfair_cvx._encoder.quantise.examples import Examples
from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.quantise.linear import fit_linear
from privfair_cvx._encoder.quantise.trees import grow_forest
from privfair_cvx._encoder.tables.people import Headcount

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")

COLUMNS = [Levels(f"x{at}", at, None, (0.0, 1.0, 2.0, 3.0), True) for at in range(3)]


def examples(target, levels, min_count=20):
    ones = np.ones(len(target))
    n_outcomes = target.max() + 1
    return Examples(
        COLUMNS, levels.astype(np.uint8), target, ones, Headcount(ones), n_outcomes, min_count
    )


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
@pytest.mark.parametrize("weight", [1, 500.5])
def test_a_lone_value_is_not_stored_and_gets_no_symbol_however_heavy(tmp_path, quantiser, weight):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ill": rng.choice(["flu", "none"], 600), "mass": rng.normal(70, 9, 600)})
    s, z, X = (
        (X["ill"] == "flu") ^ (rng.random(600) < 0.2),
        rng.integers(2, size=600),
        X.astype(str),
    )
    X.loc[0, "ill"], X.loc[1, "mass"] = "rare disease", "ask Ann"
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0, quantiser=quantiser, min_count=20)
    encoder.fit(X, s, sensitive_features=z, sample_weight=[weight] * 2 + [1] * 598)
    pf.save(tmp_path / "model.json", encoder)
    text = (tmp_path / "model.json").read_text().casefold()
    assert "flu" in text
    assert "disease" not in text
    assert "ask ann" not in text
    symbols = encoder.quantise(X)
    assert np.bincount(symbols)[symbols[:2]].min() >= (20 if quantiser == "cells" else 5)


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(40, 300))
def test_every_cell_and_every_cluster_holds_min_count_rows(seed, min_count, n):
    rng, ones = np.random.default_rng(seed), np.ones(n)
    levels = rng.choice(5, (n, 3), p=rng.dirichlet(np.full(5, 0.4))).astype(np.uint8)
    s = rng.integers(2, size=n)
    cells, symbols = fit_cells(
        COLUMNS, Counts(levels, s, 0 * s, ones, Headcount(ones), ones), min_count
    )
    assert np.bincount(symbols, minlength=cells.n_symbols).min() >= min_count
    scores = rng.standard_cauchy((n, 2))
    centres = clusters(scores, ones, Headcount(ones), 12, min_count, rng)
    assert np.bincount(nearest(scores, centres), minlength=len(centres)).min() >= min_count
    assert min_count < 2 or np.abs(centres[:, None] - scores).sum(axis=2).min() > 1e-8


def test_the_place_and_the_effect_of_a_rare_level_do_not_follow_its_label():
    rng = np.random.default_rng(0)
    levels = rng.integers(4, size=(400, 3))
    target = (rng.random(400) < (levels[:, 0] + 1) / 5).astype(int)
    levels[:3, 0] = 4
    found = []
    for label in (0, 1):
        target[:3] = label
        own = examples(target, levels)
        found.append((grow_forest(own, 3).ranks[0].tolist(), fit_linear(own, 1).effects[0][4]))
    assert found[0][0] == found[1][0]
    assert not np.any([found[0][1], found[1][1]])


def test_every_leaf_holds_min_count_rows():
    rng = np.random.default_rng(1)
    levels = rng.integers(5, size=(300, 3))
    forest = grow_forest(examples(rng.integers(2, size=300), levels, 45), 20)

    def sizes(tree, rows):
        if not isinstance(tree, list):
            return [len(rows)]
        column, threshold, left, right = tree
        goes_left = forest.ranks[column][rows[:, column]] <= threshold
        return sizes(left, rows[goes_left]) + sizes(right, rows[~goes_left])

    leaves = [size for (tree,) in forest.rounds for size in sizes(tree, levels)]
    assert len(leaves) > 60
    assert min(leaves) >= 45


def test_no_score_points_at_a_group_of_one():
    levels = np.random.default_rng(2).integers(4, size=(300, 3))
    target = np.where(np.arange(300) == 0, 2, levels[:, 0] // 2)
    predictor, *_ = cross_fit(examples(target, levels), np.arange(len(target)) % 5)
    chances = predictor.predict(levels)
    assert chances[:, 2].max() < 1e-6
    assert (chances.argmax(axis=1) == target)[1:].all()


def test_a_rare_class_is_said_to_be_named():
    with pytest.warns(pf.PrivFairWarning, match="model file names them.*'gout'"):
        pf.PrivFairEncoder(alpha=0).fit([[0], [1]] * 50, ["gout", *["flu", "none"] * 50][:100])


@pytest.mark.parametrize(("shape", "kind"), [(np.sum, "linear"), (np.prod, "trees")])
def test_the_file_holds_whichever_predictor_loses_less(tmp_path, shape, kind):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(500, 2 if kind == "trees" else 8))
    s = shape(X, axis=1) + rng.logistic(size=500) / 9 > 0
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0, quantiser="scores").fit(X, s)
    pf.save(tmp_path / "model.json", encoder)
    saved = json.loads((tmp_path / "model.json").read_text())
    assert saved["quantiser"]["predictors"][0]["kind"] == kind
    assert np.array_equal(pf.load(tmp_path / "model.json").quantise(X), encoder.quantise(X))
