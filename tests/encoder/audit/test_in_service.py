"""Drift, second draws, proxies, and the command on files with no labels."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import privfair_cvx as pf
from privfair_cvx._encoder.audit import proxies
from privfair_cvx._present.commands.main import main

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


def people(n, share):
    """Exactly this share of each group has the feature, which is the label."""
    x = (np.arange(n) < share * n).astype(int)
    return pd.DataFrame({"x": x, "sex": ["f", "m"] * (n // 2), "paid": np.where(x, "yes", "no")})


def fit(table, features=("x",), **settings):
    encoder = pf.PrivFairEncoder(**{"utility": "accuracy"} | settings)
    return encoder.fit(table[list(features)], table["paid"], sensitive_features=table["sex"])


@pytest.fixture(scope="module")
def encoder():
    return fit(people(400, 0.25), max_total_variation=0.1)


def test_drift_needs_neither_labels_nor_groups(encoder):
    audit = encoder.audit(people(200, 0.97)[["x"]], max_drift=0.1)
    assert audit.drift == pytest.approx(0.72)
    assert [check.verdict for check in audit.budgets] == ["not checked", "refuted"]
    assert (audit.accuracy, audit.total_variation, audit.groups) == (None, None, ())
    assert audit.to_frame().empty
    assert "drift        0.7200" in str(audit)


@pytest.mark.parametrize("limit", [-0.1, 10, float("nan"), "0.1"])
def test_a_limit_on_drift_is_a_share(encoder, limit):
    with pytest.raises(pf.InputError, match="share under 1"):
        encoder.audit(people(10, 0.5), max_drift=limit)


def test_a_second_draw_under_randomised_response():
    table = people(400, 0.5)
    audit = fit(table, ldp_epsilon=np.log(3)).audit(table)
    assert audit.second_draw_disagreement == pytest.approx(2 * 0.75 * 0.25, abs=1e-5)


def test_the_decisions_of_a_matrix_that_is_not_square_are_its_actions():
    table = people(400, 0.5).assign(x=[0] * 100 + [1] * 200 + [2] * 100)
    encoder = fit(table, utility=[[0, 0], [-3, 1], [-0.2, 0.4]], alpha=0)  # Refuse, lend, review.
    audit = encoder.audit(table, table["paid"], sensitive_features=table["sex"], pos_label=2)
    assert audit.groups[0].selection_rate == pytest.approx(0.5)
    assert audit.groups[0].false_positive_rate is None
    assert (audit.gain, audit.baseline_gain) == pytest.approx((0.25 + 0.5 * 0.1, 0.1))
    with pytest.raises(pf.InputError, match="Unknown positive label 'yes'"):
        encoder.audit(table, pos_label="yes")


@pytest.fixture(scope="module")
def with_proxy():
    rng = np.random.default_rng(0)
    is_male, skill = rng.random(3000) < 0.5, rng.normal(size=3000)
    table = pd.DataFrame({"skill": skill, "height": rng.normal(1.5 * is_male)})
    table["sex"], table["paid"] = np.where(is_male, "m", "f"), skill > 0
    return fit(table, ["skill", "height"], quantiser="cells", n_bins=3), table


def test_a_proxy_is_found_although_the_codes_hide_the_group(with_proxy):
    encoder, table = with_proxy
    audit = encoder.audit(table, sensitive_features=table["sex"])
    assert audit.total_variation < 0.05
    assert audit.proxy_column == "height"
    best = norm.cdf(1.5 / np.sqrt(2))
    assert (audit.proxy_auc, audit.proxy_column_auc) == pytest.approx((best, best), abs=0.02)
    assert audit.proxy_accuracy == pytest.approx(norm.cdf(0.75), abs=0.02)
    shuffled = table.sample(frac=1, random_state=0)
    again = encoder.audit(shuffled, sensitive_features=shuffled["sex"])
    assert again.proxy_auc == pytest.approx(audit.proxy_auc)


@pytest.mark.parametrize("weight", [None, 0.5])
def test_features_that_say_nothing_of_the_group_score_a_half(with_proxy, monkeypatch, weight):
    monkeypatch.setattr(proxies, "_MOST_ROWS", 2000)
    encoder, table = with_proxy
    weights = weight and np.full(3000, weight)
    audit = encoder.audit(table, sensitive_features=np.arange(3000) % 3, sample_weight=weights)
    assert audit.proxy_auc == pytest.approx(0.5, abs=0.04)


def test_two_columns_that_reveal_the_group_only_together_are_found():
    table = people(800, 0.5).assign(b=np.arange(800) % 2)
    table["sex"] = table["x"] ^ table["b"]
    audit = fit(table, ["x", "b"]).audit(table, sensitive_features=table["sex"])
    assert audit.proxy_auc == pytest.approx(1)
    assert audit.proxy_column_auc == pytest.approx(0.5, abs=0.1)


@pytest.fixture
def audit_file(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pf.save("model.json", encoder)

    def run(table, *flags):
        table.to_csv("new.csv", index=False)
        return main(["audit", "model.json", "new.csv", *flags])

    return run


@pytest.mark.parametrize(
    ("share", "dropped", "flags", "status"),
    [
        (0.25, ["paid"], [], 0),
        (0.97, ["paid"], [], 1),
        (0.97, ["paid", "sex"], [], 1),
        (0.25, ["paid", "sex"], [], 3),  # The model's budget needs the groups.
        (0.25, ["paid", "sex"], ["--drift-only"], 0),
        (0.25, ["paid"], ["--label", "paid"], 2),
    ],
)
def test_a_check_exits_by_drift_too(audit_file, share, dropped, flags, status):
    table = people(2000, share).drop(columns=dropped)
    assert audit_file(table, "--check", "--max-drift", "0.1", *flags) == status


@pytest.mark.parametrize("empty", [True, False])
def test_a_file_with_no_labels_gives_every_figure_that_needs_none(audit_file, capsys, empty):
    table = people(200, 0.5)
    assert audit_file(table, "--json") == 0
    whole = json.loads(capsys.readouterr().out)
    assert audit_file(table.assign(paid=None) if empty else table[["x", "sex"]], "--json") == 0
    bare = json.loads(capsys.readouterr().out)
    figures = {name: value for name, value in bare.items() if isinstance(value, float)}
    assert figures == pytest.approx({name: whole[name] for name in figures})
    assert figures.keys() >= {"drift", "parity_bound", "four_fifths_ratio", "proxy_auc", "leakage"}
    assert (bare["accuracy"], bare["equalized_odds_bound"], bare["n_labelled"]) == (None, None, 0)
