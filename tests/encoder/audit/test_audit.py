import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, mutual_info_score, recall_score

import privfair_cvx as pf


def sample(n, seed, n_groups=2):
    rng = np.random.default_rng(seed)
    z = rng.integers(n_groups, size=n)
    x = rng.binomial(3, 0.3 + 0.2 * z)
    return x[:, None], np.where(rng.random(n) < 0.1 + 0.25 * x, "yes", "no"), z


@pytest.fixture(scope="module")
def encoder():
    X, s, z = sample(2000, 0, 3)
    return pf.PrivFairEncoder(alpha=0.2, beta=0.15).fit(X, s, sensitive_features=z)


@pytest.fixture(scope="module")
def outcomes(encoder):
    """The audit, and every pair of a held-out row and a code, weighted by its chance."""
    X, s, z = sample(500, 1, 3)
    chances = encoder.channel_[encoder.quantise(X)]
    rows, codes = np.indices(chances.shape).reshape(2, -1)
    audit = encoder.audit(X, s, sensitive_features=z)
    return audit, X[rows, 0], s[rows], z[rows], codes, chances.ravel()


def table(a, b, weights):
    a, b = (np.unique(values, return_inverse=True)[1] for values in (a, b))
    counts = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(counts, (a, b), weights)
    return counts


def test_accuracy_and_the_three_terms_agree_with_scikit_learn(encoder, outcomes):
    audit, x, s, z, codes, weights = outcomes
    guesses = encoder.decode(codes)
    assert audit.accuracy == pytest.approx(accuracy_score(s, guesses, sample_weight=weights))
    for term, values in [("utility", s), ("leakage", x), ("unfairness", z)]:
        counts = (table(values, codes, weights) * 1e6).round().astype(int)
        expected = mutual_info_score(None, None, contingency=counts)
        assert getattr(audit, term) == pytest.approx(expected, abs=1e-6)
    assert audit.sensitive_accuracy == pytest.approx(table(z, codes, weights).max(0).sum() / 500)
    for at, group in enumerate(audit.groups):
        own = z == at
        recalls = recall_score(s[own], guesses[own], average=None, sample_weight=weights[own])
        assert group.recalls == pytest.approx(recalls)
        assert group.n_rows == round(weights[own].sum())
    assert audit.to_frame()["predicted yes"].tolist() == pytest.approx(
        [g.prediction_rates[1] for g in audit.groups]
    )


def test_the_differences_agree_with_fairlearn(encoder, outcomes):
    metrics = pytest.importorskip("fairlearn.metrics")
    audit, _, s, z, codes, weights = outcomes
    pair = (s == "yes").astype(int), (encoder.decode(codes) == "yes").astype(int)
    options = {"sensitive_features": z, "sample_weight": weights}
    parity = metrics.demographic_parity_difference(*pair, **options)
    odds = metrics.equalized_odds_difference(*pair, **options)
    assert (audit.parity_difference, audit.equalized_odds_difference) == pytest.approx(
        (parity, odds)
    )
    assert min(parity, odds) > 0.05


@pytest.mark.parametrize("pos_label", [None, "no"])
def test_what_a_reviewer_asks_agrees_with_fairlearn(encoder, outcomes, pos_label):
    metrics = pytest.importorskip("fairlearn.metrics")
    _, _, s, z, codes, weights = outcomes
    X, labels, groups = sample(500, 1, 3)
    audit = encoder.audit(X, labels, sensitive_features=groups, pos_label=pos_label)
    assert audit.pos_label == (pos_label or "yes")
    pair = (
        (s == audit.pos_label).astype(int),
        (encoder.decode(codes) == audit.pos_label).astype(int),
    )
    for name in ("selection_rate", "false_positive_rate", "false_negative_rate"):
        metric = getattr(metrics, name)
        expected = [
            metric(*(v[z == at] for v in pair), sample_weight=weights[z == at]) for at in range(3)
        ]
        assert audit.to_frame()[name].tolist() == pytest.approx(expected)
    ratio = metrics.demographic_parity_ratio(*pair, sensitive_features=z, sample_weight=weights)
    assert audit.four_fifths_ratio == pytest.approx(ratio)


def test_total_variation_is_the_parity_difference_of_the_worst_classifier(encoder, outcomes):
    audit, _, _, z, codes, weights = outcomes
    shares = table(z, codes, weights)
    shares /= shares.sum(axis=1, keepdims=True)
    classifiers = np.arange(2**encoder.n_codes_) >> np.arange(encoder.n_codes_)[:, None] & 1
    assert audit.total_variation == pytest.approx(np.ptp(shares @ classifiers, axis=0).max())
    assert audit.total_variation < audit.parity_bound < audit.total_variation + 0.15


def test_counts_are_repeated_rows_and_weights_widen_the_bound(encoder):
    X, s, z = sample(300, 2, 3)
    times = np.arange(300) % 4
    weighted = encoder.audit(X, s, sensitive_features=z, counts=times)
    repeated = encoder.audit(
        X.repeat(times, 0), s.repeat(times), sensitive_features=z.repeat(times)
    )
    for name, value in dataclasses.asdict(repeated).items():
        assert not isinstance(value, float) or getattr(weighted, name) == pytest.approx(value)
    relative = encoder.audit(X, s, sensitive_features=z, sample_weight=times * 1000)
    assert relative.total_variation == pytest.approx(weighted.total_variation)
    assert relative.parity_bound > weighted.parity_bound


def test_labels_in_another_spelling_are_matched_and_another_coding_is_refused(encoder):
    X, s, z = sample(300, 3, 3)
    with pytest.warns(pf.PrivFairWarning, match=r"Matched the labels .*'yes\.' to 'yes'"):
        dotted = encoder.audit(X, s + ".", sensitive_features=z)
    plain = encoder.audit(X, s, sensitive_features=z)
    pd.testing.assert_frame_equal(dotted.to_frame(), plain.to_frame())
    with pytest.raises(pf.InputError, match=r"does not know.*classes are 'no', 'yes'"):
        encoder.audit(X, s == "yes", sensitive_features=z)


def test_a_rare_new_class_counts_as_an_error(encoder):
    X, s, z = sample(300, 4, 3)
    known = encoder.audit(X[3:], s[3:], sensitive_features=z[3:])
    with pytest.warns(pf.PrivFairWarning, match="'maybe'.*count as errors"):
        audit = encoder.audit(X, ["maybe"] * 3 + list(s[3:]), sensitive_features=z)
    assert audit.accuracy == pytest.approx(known.accuracy * 0.99)


def test_absent_groups_are_named_and_one_group_is_refused(encoder):
    X, s, z = sample(300, 5, 2)
    with pytest.warns(pf.PrivFairWarning, match="No audited row is in '2'"):
        encoder.audit(X, s, sensitive_features=z)
    with pytest.raises(pf.InputError, match="compares groups"):
        encoder.audit(X, s, sensitive_features=0 * z)


def test_the_bound_within_classes_is_the_largest_of_each_classs_own(encoder):
    X, s, z = sample(6000, 6, 3)
    audit = encoder.audit(X, s, sensitive_features=z)
    budgets = [f"total_variation(Z, given={{S: {label}}}) <= 1" for label in ("no", "yes")]
    each = encoder.audit(X, s, sensitive_features=z, subject_to=budgets).budgets
    assert audit.equalized_odds_bound == pytest.approx(max(check.upper_bound for check in each))
    for check, label in zip(each, ("no", "yes"), strict=True):
        codes = encoder.channel_[encoder.quantise(X)]
        shares = np.array([codes[(s == label) & (z == at)].mean(axis=0) for at in range(3)])
        assert check.measured == pytest.approx(np.abs(shares[:, None] - shares).sum(2).max() / 2)
    assert audit.equalized_odds_difference < audit.equalized_odds_bound < 1


@pytest.mark.parametrize(
    ("margin", "verdict"),
    [(0.2, "confirmed"), (0.01, "unconfirmed"), (-0.01, "unconfirmed"), (-0.2, "refuted")],
)
def test_a_gap_is_confirmed_or_refuted_only_beyond_the_luck_of_the_sample(encoder, margin, verdict):
    X, s, z = sample(1500, 7, 3)
    limit = encoder.audit(X, s, sensitive_features=z).total_variation + margin
    audit = encoder.audit(X, s, sensitive_features=z, subject_to=f"total_variation(Z) <= {limit}")
    (check,) = audit.budgets
    assert (check.verdict, check.met, check.scope) == (verdict, margin > 0, "the population")
    assert f"{verdict} for the population" in str(audit)


@pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")
def test_no_gap_is_confirmed_while_a_group_is_absent(encoder):
    X, s, z = sample(3000, 8, 2)
    audit = encoder.audit(X, s, sensitive_features=z, subject_to="total_variation(Z) <= 0.6")
    assert audit.parity_bound < 0.6
    assert audit.budgets[0].verdict == "unconfirmed"


def test_each_budget_that_was_fitted_stands_beside_its_figure():
    X, s, z = sample(2000, 0, 3)
    fitted = pf.PrivFairEncoder(utility="accuracy", max_leakage=0.2, max_unfairness=0.01)
    fitted.fit(X, s, sensitive_features=z).set_params(max_leakage=5, privacy="tv")
    X[z == 0] = 0
    audit = fitted.audit(X, s, sensitive_features=z)
    assert [(c.budget, c.scope, c.verdict) for c in audit.budgets][1] == (
        *("information(Z) <= 0.01", "these rows", "refuted"),
    )
    assert audit.budgets[0].budget == "information(Y) <= 0.2"
    assert [c.measured for c in audit.budgets] == pytest.approx([audit.leakage, audit.unfairness])
