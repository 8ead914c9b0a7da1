"""Held-out accuracy and fairness on real tables, beside fairlearn, OxonFair and error-parity.

    PRIVFAIR_DATA=folder python examples/benchmarks/tables.py [--boosted] [--first-seed 0]
        [--tables adult compas german acs] [--methods PATTERN]

Each figure is the mean of five 70/30 splits, stratified on the label; ACS income has one split,
and needs acs_income.parquet in the folder. A randomised method is scored by its exact expectation.
Times add up all threads, so set OMP_NUM_THREADS=1 to compare them. Without PRIVFAIR_DATA the
tables are downloaded. OxonFair and error-parity run if they are installed.
"""

import argparse
import importlib.util
import os
import re
import resource
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.preprocessing import CorrelationRemover
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import privfair_cvx as pf
from privfair_cvx._encoder.promise.bounds import Comparison, measured, upper_bound

BUDGET = 0.005

# A method is fitted on (X, s, z). It returns a function from (X, z) to each row's chance of
# being predicted 1, and to each row's chances of the codes if it has more than that decision.


def privfair(X, s, z, **settings):
    encoder = pf.PrivFairEncoder(**settings).fit(X, s, sensitive_features=z)
    # The symbol −1, of an unseen row, selects the average row.
    rows = np.vstack([encoder.channel_, encoder.code_table()["share"]])

    def predict(X, z):
        codes = rows[encoder.quantise(X)]
        return codes @ encoder.decode(np.arange(encoder.n_codes_)), codes

    return predict


def numeric(X):
    """The peers take numbers only: one-hot categories and standardised measurements."""
    return make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ).fit(X)


def logistic():
    return LogisticRegression(max_iter=1000)


def boosted():
    return HistGradientBoostingClassifier(random_state=0)


def unconstrained(X, s, z, learner=logistic):
    prepare = numeric(X)
    model = learner().fit(prepare.transform(X), s)
    return lambda X, z: (model.predict(prepare.transform(X)), None)


def exponentiated_gradient(X, s, z, learner=logistic):
    prepare = numeric(X)
    model = ExponentiatedGradient(learner(), DemographicParity(difference_bound=0.01))
    model.fit(prepare.transform(X), s, sensitive_features=z)

    def predict(X, z):
        numbers = prepare.transform(X)
        used = model.weights_[model.weights_ > 0]
        return sum(w * model.predictors_[at].predict(numbers) for at, w in used.items()), None

    return predict


def correlation_remover(X, s, z):
    prepare = numeric(X)
    model = make_pipeline(CorrelationRemover(sensitive_feature_ids=[0]), logistic())
    model.fit(np.column_stack([z, prepare.transform(X)]), s)
    return lambda X, z: (model.predict(np.column_stack([z, prepare.transform(X)])), None)


def threshold_optimizer(X, s, z):
    prepare = numeric(X)
    model = ThresholdOptimizer(estimator=logistic(), constraints="demographic_parity")
    model.fit(prepare.transform(X), s, sensitive_features=z)
    # Its public method only samples from these chances.
    return lambda X, z: (model._pmf_predict(prepare.transform(X), sensitive_features=z)[:, 1], None)


def oxonfair(X, s, z, infer_groups):
    """Thresholds on boosted trees, chosen on 30% of the rows as its manual advises."""
    from oxonfair import DataDict, FairPredictor
    from oxonfair import group_metrics as metrics

    prepare = numeric(X)
    X_fit, X_tune, s_fit, s_tune, z_fit, z_tune = train_test_split(
        prepare.transform(X), s, z, test_size=0.3, random_state=0, stratify=s
    )
    groups = boosted().fit(X_fit, z_fit) if infer_groups else False
    model = FairPredictor(
        boosted().fit(X_fit, s_fit), DataDict(s_tune, X_tune, z_tune), inferred_groups=groups
    )
    model.fit(metrics.accuracy, metrics.demographic_parity, BUDGET)

    def predict(X, z):
        # It is handed the groups either way, and reads them only if it does not infer them.
        return np.asarray(model.predict(DataDict(0 * z, prepare.transform(X), z)), float), None

    return predict


def error_parity(X, s, z):
    """Randomised thresholds on boosted trees, chosen on 30% of the rows."""
    from error_parity import RelaxedThresholdOptimizer

    prepare = numeric(X)
    X_fit, X_tune, s_fit, s_tune, _, z_tune = train_test_split(
        prepare.transform(X), s, z, test_size=0.3, random_state=0, stratify=s
    )
    trees = boosted().fit(X_fit, s_fit)
    model = RelaxedThresholdOptimizer(
        predictor=lambda scores: scores, constraint="demographic_parity", tolerance=BUDGET
    )
    model.fit(trees.predict_proba(X_tune)[:, 1], s_tune, group=z_tune)

    def predict(X, z):
        # It only offers draws, so their mean stands for the expectation.
        scores = trees.predict_proba(prepare.transform(X))[:, 1]
        return np.mean([model(scores, group=z) for _ in range(100)], axis=0), None

    return predict


def seeing_z(method):
    """The method, with the sensitive column among its features."""

    def fit(X, s, z):
        predict = method(X.assign(z=z), s, z)
        return lambda X, z: predict(X.assign(z=z), z)

    return fit


def expected_accuracy(chance, s):
    """`chance` is each row's probability of the decision 1."""
    return np.where(s == 1, chance, 1 - chance).mean()


def score(method, X, s, z, seeds=range(5)):
    """The means of accuracy, parity difference, total variation, its bound and seconds to fit."""
    figures = []
    for seed in seeds:
        X_fit, X_test, s_fit, s_test, z_fit, z_test = train_test_split(
            X, s, z, test_size=0.3, random_state=seed, stratify=s
        )
        start = time.process_time()
        predict = method(X_fit, s_fit, z_fit)
        seconds = time.process_time() - start
        chance, codes = predict(X_test, z_test)
        accuracy = expected_accuracy(chance, s_test)
        parity = abs(chance[z_test == 0].mean() - chance[z_test == 1].mean())
        codes = np.column_stack([1 - chance, chance]) if codes is None else codes
        members = np.array([z_test == 0, z_test == 1], dtype=float)
        groups = [Comparison(["0", "1"], members, members.sum(axis=1))]
        bound = upper_bound(groups, codes, 0.95)
        figures.append([accuracy, parity, measured(groups, codes), bound, seconds])
    return np.mean(figures, axis=0)


def tables(wanted):
    """Each table's name, its features, its label and group as zeros and ones, and its splits."""

    def arrays(X, *columns):
        return X, *(pd.factorize(column, sort=True)[0] for column in columns)

    for key, name in [("adult", "Adult"), ("compas", "COMPAS"), ("german", "German credit")]:
        if key in wanted:
            table = getattr(pf.datasets, f"fetch_{key}")()
            yield name, *arrays(table.data, table.target, table.sensitive_features), 5
    if "acs" in wanted:
        frame = pd.read_parquet(Path(os.environ["PRIVFAIR_DATA"], "acs_income.parquet"))
        frame = frame.astype(dict.fromkeys(["RAC1P", "RELP", "COW", "MAR"], "category"))
        X = frame.drop(columns=["PINCP", "SEX"])
        yield "ACS income", *arrays(X, frame["PINCP"], frame["SEX"]), 1


def methods(with_boosted):
    """Each method's title, whether it needs Z when it predicts, and the method."""
    best = partial(privfair, utility="accuracy", max_total_variation=BUDGET)
    free = partial(privfair, utility="accuracy", alpha=0)
    yield "**Encoder**, no fairness", "no", free
    yield "Boosted trees, no fairness", "no", partial(unconstrained, learner=boosted)
    yield "Logistic regression, no fairness", "no", unconstrained
    yield "ExponentiatedGradient, logistic", "no", exponentiated_gradient
    if with_boosted:
        slow = partial(exponentiated_gradient, learner=boosted)
        yield "ExponentiatedGradient, boosted trees", "no", slow
    if importlib.util.find_spec("oxonfair"):
        yield "OxonFair, inferred groups", "no", partial(oxonfair, infer_groups=True)
    yield "**Encoder**, information", "no", partial(privfair, n_codes=8)
    yield "**Encoder**, accuracy", "no", best
    yield "**Encoder**, budget of 0.015", "no", partial(best, max_total_variation=0.015)
    for limit in (0.02, 0.05):
        promise = partial(best, max_total_variation=limit, confidence=0.95)
        yield f"**Encoder**, promise of {limit}", "no", promise
    yield "CorrelationRemover, logistic", "yes", correlation_remover
    yield "ThresholdOptimizer, logistic", "yes", threshold_optimizer
    if importlib.util.find_spec("oxonfair"):
        yield "OxonFair", "yes", seeing_z(partial(oxonfair, infer_groups=False))
    if importlib.util.find_spec("error_parity"):
        yield "error-parity", "yes", seeing_z(error_parity)
    yield "**Encoder**, information", "yes", seeing_z(partial(privfair, n_codes=8))
    yield "**Encoder**, no fairness", "yes", seeing_z(free)
    yield "**Encoder**, accuracy", "yes", seeing_z(best)
    promise = partial(best, max_total_variation=0.05, confidence=0.95)
    yield "**Encoder**, promise of 0.05", "yes", seeing_z(promise)


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--boosted", action="store_true", help="add a slow peer: boosted trees")
    parser.add_argument("--first-seed", type=int, default=0, help="of the five splits")
    names = ["adult", "compas", "german", "acs"]
    parser.add_argument("--tables", nargs="+", choices=names, default=names[:3])
    parser.add_argument("--methods", default="", help="a pattern for 'title, yes' or 'title, no'")
    arguments = parser.parse_args(argv)
    warnings.simplefilter("ignore", pf.PrivFairWarning)
    for name, X, s, z, n_splits in tables(arguments.tables):
        seeds = range(arguments.first_seed, arguments.first_seed + n_splits)
        print(
            f"\n**{name}** ({len(X):,} rows, largest class {np.bincount(s).max() / len(s):.3f})\n"
        )
        print("| Method | Needs Z | Accuracy | Parity | Total variation | Bound | Fit, CPU s |")
        print("|---|---|---|---|---|---|---|")
        for title, needs_z, method in methods(arguments.boosted):
            if re.search(arguments.methods, f"{title}, {needs_z}"):
                *figures, seconds = score(method, X, s, z, seeds)
                cells = [title, needs_z, *(f"{own:.4f}" for own in figures), f"{seconds:.1f}"]
                print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    main(None)
