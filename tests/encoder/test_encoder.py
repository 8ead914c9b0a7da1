import math
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GridSearchCV, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import privfair_cvx as pf

FIGURES = ("objective", "utility", "leakage", "unfairness")


def people(n=600, seed=0):
    rng = np.random.default_rng(seed)
    z, skill = rng.integers(2, size=n), rng.integers(3, size=n)
    X = pd.DataFrame(
        {
            "skill": np.array(["low", "mid", "high"])[skill],
            "area": np.where(rng.random(n) < 0.1, np.nan, z ^ (rng.random(n) < 0.2)),
        }
    )
    return X, (rng.random(n) < 0.05 + 0.35 * skill + 0.2 * z).astype(int), z


def figures(encoder):
    return [getattr(encoder.result_, name) for name in FIGURES]


@pytest.fixture(scope="module")
def encoder():
    X, s, z = people()
    return pf.PrivFairEncoder(alpha=2).fit(X, s, sensitive_features=z)


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
def test_the_coding_of_labels_changes_no_figure(quantiser):
    X, s, z = people(150)
    found = []
    for classes in ([0, 1], [1, 2], ["yes", "no"]):
        labels = np.array(classes)[s]
        fitted = pf.PrivFairEncoder(quantiser=quantiser).fit(X, labels, sensitive_features=z)
        audit = fitted.audit(X, labels, sensitive_features=z)
        found.append([*figures(fitted), audit.accuracy, audit.parity_difference])
        assert fitted.classes_.tolist() == sorted(classes)
    assert found[0][1] > 0.03
    assert np.allclose(found, found[0], atol=1e-5)


@pytest.mark.parametrize("copies", [1, 100])
def test_four_classes_that_are_the_feature_keep_log_4(copies):
    s = np.tile(np.arange(4), copies)
    fitted = pf.PrivFairEncoder(n_codes=4, alpha=0, beta=0.1, min_count=1).fit(s[:, None], s)
    assert fitted.result_.utility == pytest.approx(math.log(4), abs=1e-6)
    assert fitted.decode(fitted.transform(s[:, None])).tolist() == s.tolist()


def test_twenty_classes_each_get_a_code():
    s = np.arange(400) % 20
    fitted = pf.PrivFairEncoder().fit(s[:, None], s, sensitive_features=np.arange(400) // 200)
    assert fitted.result_.utility == pytest.approx(math.log(20), abs=1e-5)


@pytest.mark.parametrize(
    ("n_classes", "method", "status"),
    [(5, "auto", "optimal"), (6, "auto", "converged"), (13, "global", "optimal")],
)
def test_a_proof_for_many_classes_must_be_asked_for(n_classes, method, status):
    x, z = np.arange(520) % 3, np.arange(520) // 260
    s = (x + np.random.default_rng(0).binomial(n_classes, 0.1 + 0.4 * x)) % n_classes
    fitted = pf.PrivFairEncoder(method=method).fit(x[:, None], s, sensitive_features=z)
    assert (len(fitted.classes_), fitted.result_.status) == (n_classes, status)


def test_of_two_independent_bits_the_label_is_kept_and_the_group_dropped():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1))
    fitted = pf.PrivFairEncoder(alpha=1, beta=0.1, output="integer")
    codes = fitted.fit_transform(X, X[:, 0], sensitive_features=X[:, 1])[:, 0]
    assert mutual_info_score(codes, X[:, 0]) == pytest.approx(math.log(2), abs=1e-9)
    assert mutual_info_score(codes, X[:, 1]) == pytest.approx(0, abs=1e-9)


def test_a_missing_value_is_the_same_alone_as_in_a_batch(encoder):
    X = people()[0]
    row = X.index[X["area"].isna() & (X["skill"] == "low")][0]
    symbol = encoder.quantise(X)[row]
    assert encoder.channel_table().loc[symbol, ["skill", "area"]].tolist() == ["low", "(missing)"]
    for missing in (None, np.nan, pd.NA, "", "?"):
        assert encoder.quantise(pd.DataFrame({"skill": ["low"], "area": [missing]})) == [symbol]
    assert encoder.quantise(pl.DataFrame({"skill": ["low"], "area": [None]})) == [symbol]


def test_one_and_one_point_zero_are_one_category(encoder):
    found = [encoder.quantise([["mid", area]])[0] for area in (1, 1.0, "1", "1.0", 0)]
    assert found[0] == found[1] == found[2] == found[3] != found[4]


def test_pandas_polars_and_numpy_give_one_model(encoder):
    X, s, z = people()
    for table, labels, groups in [
        (pl.DataFrame(X.to_dict("list")), pl.Series(s), pl.Series(z)),
        (X.to_numpy(), list(s), z[:, None]),
    ]:
        other = pf.PrivFairEncoder(alpha=2).fit(table, labels, sensitive_features=groups)
        assert np.array_equal(other.channel_, encoder.channel_)


def test_columns_are_found_by_name(encoder):
    X = people()[0]
    shuffled = X.assign(extra=1)[["extra", "area", "skill"]].rename(columns=str.upper)
    assert np.array_equal(encoder.quantise(shuffled), encoder.quantise(X))
    with pytest.raises(pf.InputError, match=r"'skill'\. Did you mean 'skills'"):
        encoder.transform(X.rename(columns={"skill": "skills"}))


def test_several_sensitive_columns_form_intersections():
    X, s, z = people()
    sensitive = pd.DataFrame({"sex": np.where(z, "m", "f"), "age": ["old", None] * 300})
    fitted = pf.PrivFairEncoder().fit(X, s, sensitive_features=sensitive)
    assert fitted.groups_.tolist() == ["f & old", "f & (missing)", "m & old", "m & (missing)"]
    assert fitted.feature_names_in_.tolist() == ["skill", "area"]


def test_unseen_values_and_combinations_are_counted_and_get_the_average_row():
    X = np.array([["a", "x"], ["b", "y"], ["b", "y"], ["b", "y"]] * 25)
    fitted = pf.PrivFairEncoder(alpha=0, output="integer", release_seed=0).fit(X, X[:, 0])
    new = np.array([["a", "x"], ["a", "y"], ["c", "x"], [None, "x"]] * 1000)
    assert fitted.quantise(new[:4]).tolist() == [0, -1, -1, -1]
    assert fitted.count_unseen(new) == 3000
    with pytest.warns(pf.PrivFairWarning, match=r"3,000 row.*2,000 in 'x0', 1,000 as a comb"):
        labels = fitted.decode(fitted.transform(new)).reshape(-1, 4)
    assert (labels[:, 0] == "a").all()
    assert (labels[:, 1:] == "a").mean() == pytest.approx(0.25, abs=0.03)


def test_under_scores_an_unseen_value_leaves_the_other_columns_their_say():
    X, s, z = people(300)
    fitted = pf.PrivFairEncoder(alpha=0, quantiser="scores").fit(X, s, sensitive_features=z)
    new = pd.DataFrame({"skill": ["low", "high"], "area": ["Mars", 7]})
    with pytest.warns(pf.PrivFairWarning, match="2 in 'area'"):
        assert fitted.decode(fitted.transform(new)).tolist() == [0, 1]


def test_fit_transform_does_not_show_what_the_trees_memorised():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 12))
    s = (np.abs(X[:, :3]).sum(axis=1) + rng.normal(size=2300) / 2 > 2.4).astype(int)
    fitted = pf.PrivFairEncoder(alpha=0, release_seed=0)
    with pytest.warns(pf.PrivFairWarning, match=r"Left out 3 row\(s\) with no label"):
        codes = fitted.fit_transform(X[:300], [None] * 3 + list(s[3:300]))
    cross_fitted = (fitted.decode(codes) == s[:300]).mean()
    right = fitted.decode(fitted.transform(X)) == s
    assert cross_fitted == pytest.approx(right[300:].mean(), abs=0.05)
    assert right[:300].mean() > cross_fitted + 0.1


def test_the_output_is_one_hot_of_the_asked_width_or_integers():
    X, s, z = people()
    fitted = pf.PrivFairEncoder(n_codes=12, release_seed=1).set_output(transform="pandas")
    one_hot = fitted.fit(X, s, sensitive_features=z).transform(X[5:])
    assert one_hot.columns.tolist() == [f"code_{code}" for code in range(12)]
    assert one_hot.index.equals(X.index[5:])
    fitted.set_params(output="integer").set_output(transform="polars")
    integers = fitted.fit(X, s, sensitive_features=z).transform(X[5:])
    assert integers["code"].to_list() == one_hot.to_numpy().argmax(axis=1).tolist()
    assert np.array_equal(fitted.decode(integers), fitted.decode(one_hot))
    assert np.array_equal(fitted.decode(integers["code"].to_list()), fitted.decode(one_hot))


@pytest.mark.parametrize("codes", [[-1], [99], [0.5], [np.nan], ["a"], np.zeros((2, 40))])
def test_decode_refuses_what_is_no_code(encoder, codes):
    with pytest.raises(pf.InputError, match="Codes must be"):
        encoder.decode(codes)


def test_groups_and_weights_are_routed_through_pipelines_and_searches():
    X, s, z = people()
    with config_context(enable_metadata_routing=True):
        coder = pf.PrivFairEncoder(release_seed=0).set_fit_request(sample_weight=True)
        server = LogisticRegression().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(coder, server.set_score_request(sample_weight=True))
        params = {"sensitive_features": z, "sample_weight": 1 + 2 * z}
        scores = cross_validate(pipeline, X, s, cv=2, params=params, return_estimator=True)
        grid = {"privfairencoder__beta": [0.01, 0.9]}
        with pytest.warns(pf.PrivFairWarning, match="beta"):
            search = GridSearchCV(pipeline, grid, cv=2).fit(X, s, **params)
    assert scores["test_score"].min() > 0.65
    assert scores["estimator"][0][0].result_.problem.source.p_z[1] == pytest.approx(0.75, abs=0.06)
    assert search.best_params_ == {"privfairencoder__beta": 0.01}


def test_forgetting_the_groups_is_not_silent():
    with pytest.warns(pf.PrivFairWarning, match=r"not passed, so nothing makes the codes fair"):
        pf.PrivFairEncoder().fit(*people()[:2])


@pytest.mark.parametrize(
    ("settings", "alpha", "beta"),
    [
        ({}, 20, 0.005),
        ({"alpha": 0, "beta": 0}, 0, 0),
        ({"max_unfairness": 0.001, "max_leakage": 0.3}, None, None),
        ({"max_total_variation": 0.05, "ldp_epsilon": 2}, None, None),
        ({"max_total_variation": 0.05, "fairness": "equalized_odds"}, 20, 0.005),
    ],
)
def test_only_a_term_with_no_weight_and_no_budget_gets_a_default(settings, alpha, beta):
    from privfair_cvx._encoder.train.goals import problem_arguments

    arguments = problem_arguments(pf.PrivFairEncoder(**settings).get_params())
    assert (arguments["alpha"], arguments["beta"]) == (alpha, beta)


@pytest.mark.parametrize(
    ("budget", "figure", "limit"),
    [
        ("max_leakage", "leakage", 0.2),
        ("max_unfairness", "unfairness", 0.001),
        ("max_total_variation", "total_variation", 0.02),
    ],
)
def test_a_budget_holds_on_the_training_rows_although_cells_were_pooled(budget, figure, limit):
    X, s, z = people(400)
    fitted = pf.PrivFairEncoder(min_count=30, **{budget: limit}).fit(X, s, sensitive_features=z)
    assert (fitted.channel_table() == "(rest)").any(axis=None)
    found = getattr(fitted.audit(X, s, sensitive_features=z), figure)
    assert 0.99 * limit <= found <= limit + 1e-12


def test_local_privacy_covers_the_row_of_unseen_values():
    X, s, z = people()
    fitted = pf.PrivFairEncoder(ldp_epsilon=1, release_seed=0).fit(X, s, sensitive_features=z)
    with pytest.warns(pf.PrivFairWarning, match="unseen"):
        unseen = fitted.transform(np.full((100_000, 2), 7)).mean(axis=0)
    assert (fitted.channel_.max(axis=0) <= math.e * fitted.channel_.min(axis=0) + 1e-12).all()
    assert (fitted.channel_.min(axis=0) - 0.005 <= unseen).all()
    assert (unseen <= fitted.channel_.max(axis=0) + 0.005).all()


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
def test_equalized_odds_lets_the_codes_follow_base_rates(quantiser):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=800)
    s = (rng.random(800) < 0.2 + 0.6 * z).astype(int)
    X = np.column_stack([s ^ (rng.random(800) < 0.1), z ^ (rng.random(800) < 0.1)])
    fitted = pf.PrivFairEncoder(fairness="equalized_odds", quantiser=quantiser)
    audit = fitted.fit(X, s, sensitive_features=z).audit(X, s, sensitive_features=z)
    assert audit.equalized_odds_difference < 0.05
    assert audit.parity_difference > 0.4
    assert audit.accuracy > 0.85


def test_a_local_method_gets_its_certificate_on_demand(encoder):
    X, s, z = people()
    fitted = pf.PrivFairEncoder(alpha=2, method="newton").fit(X, s, sensitive_features=z)
    assert fitted.certificate_.upper_bound >= encoder.result_.objective - 1e-9
    assert encoder.certificate_.global_gap < 1e-5


def test_a_users_own_divergence_fits_saves_and_loads(tmp_path):
    X, s, z = people()
    mine = pf.FDivergence(lambda t: cp.square(t - 1))
    fitted = pf.PrivFairEncoder(n_codes=2, privacy=mine, method=pf.Joint())
    pf.save(tmp_path / "model.json", fitted.fit(X, s, sensitive_features=z))
    loaded = pf.load(tmp_path / "model.json")
    before, after = (own.audit(X, s, sensitive_features=z) for own in (fitted, loaded))
    assert (before.privacy, after.privacy) == ("custom", "custom")
    assert before.leakage == pytest.approx(after.leakage)
    assert before.accuracy == after.accuracy > 0.6


def test_a_pickled_encoder_is_the_same(encoder):
    assert pickle.loads(pickle.dumps(encoder)).channel_table().equals(encoder.channel_table())


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({"alpha": -1}, {}, "alpha"),
        ({"alpha": 1, "max_unfairness": 0.1}, {}, "max_unfairness"),
        ({"privacy": "helinger"}, {}, "Did you mean 'hellinger'"),
        ({"method": "amdm"}, {}, "Did you mean 'admm'"),
        ({"output": "onehot"}, {}, "Did you mean 'one_hot'"),
        ({"n_codes": 10**6}, {}, "n_codes must be"),
        ({"release_seed": -1}, {}, "release_seed must be"),
        ({}, {"sensitive_features": [0, 1]}, "2 rows, and X has 600"),
        ({}, {"sample_weight": -np.ones(600)}, "has -1"),
        ({}, {"sample_weight": np.full(600, np.nan)}, "finite number"),
        ({}, {"X": np.zeros((600, 5001))}, "Too many features"),
    ],
)
def test_bad_input_names_its_cause(settings, arguments, cause):
    X, s, z = people()
    with pytest.raises(pf.InputError, match=cause):
        pf.PrivFairEncoder(**settings).fit(**{"X": X, "y": s, "sensitive_features": z} | arguments)


@pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")
@estimator_checks.parametrize_with_checks([pf.PrivFairEncoder(release_seed=0)])
def test_scikit_learn_accepts_the_encoder(estimator, check):
    check(estimator)


class Distributions(pf.PrivFairEncoder):
    """The encoder with each row's distribution of codes in place of a draw from it."""

    def transform(self, X):
        return self.channel_[self.quantise(X)]


@pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")
@pytest.mark.parametrize("name", ["sample_order_invariance", "subset_invariance"])
def test_checks_that_compare_two_releases_hold_for_a_noisy_channels_distributions(name):
    check = getattr(estimator_checks, f"check_methods_{name}")
    check("Distributions", Distributions(ldp_epsilon=0.5))


def mean_audit(table, X, n_splits=5):
    """The default encoder's mean figures on 70/30 splits."""
    audits = []
    for seed in range(n_splits):
        X_fit, X_test, s, s_test, z, z_test = train_test_split(
            *(X, table.target, table.sensitive_features),
            test_size=0.3,
            random_state=seed,
            stratify=table.target,
        )
        fitted = pf.PrivFairEncoder(n_codes=8).fit(X_fit, s, sensitive_features=z)
        audits.append(vars(fitted.audit(X_test, s_test, sensitive_features=z_test)))
    return pd.DataFrame(audits).mean(numeric_only=True)


@pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")
@pytest.mark.parametrize(
    ("with_race", "accuracy", "parity"), [(False, 0.56, 0.04), (True, 0.635, 0.03)]
)
def test_the_defaults_on_compas(real_data, with_race, accuracy, parity):
    table = pf.datasets.fetch_compas(data_home=real_data)
    found = mean_audit(table, table.frame[table.feature_names + ["race"] * with_race])
    assert found.accuracy >= accuracy
    assert found.parity_difference <= parity


@pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")
def test_the_defaults_on_german_credit(real_data):
    table = pf.datasets.fetch_german(data_home=real_data)
    found = mean_audit(table, table.data, n_splits=1)
    assert found.accuracy > found.baseline_accuracy + 0.01
    assert found.parity_difference < 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")
def test_the_defaults_on_adult(real_data):
    table = pf.datasets.fetch_adult(data_home=real_data)
    found = mean_audit(table, table.data)
    assert found.accuracy >= 0.848
    assert found.parity_difference <= 0.015
    assert found.total_variation <= 0.03


def test_the_result_and_the_audit_carry_the_users_names_as_text():
    X, labels, groups = [["a"], ["b"]] * 30, ["no", "yes"] * 30, ["<f>"] * 30 + ["m"] * 30
    encoder = pf.PrivFairEncoder().fit(X, labels, sensitive_features=groups)
    source = encoder.result_.problem.source
    assert (source.classes, source.groups) == (("no", "yes"), ("<f>", "m"))
    assert "&lt;f&gt;" in encoder.audit(X, labels, sensitive_features=groups)._repr_html_()
