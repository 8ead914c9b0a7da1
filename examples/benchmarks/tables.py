"""Held-out accuracy and parity difference on Adult, COMPAS and German credit, beside fairlearn.

    PRIVFAIR_DATA=folder python examples/benchmarks/tables.py [--boosted] [--first-seed 0]

Each figure is the mean of five 70/30 splits, stratified on the label. A randomised method is
scored by its exact expectation. Times add up all threads, so set OMP_NUM_THREADS=1 to compare
them. Without PRIVFAIR_DATA the tables are downloaded.
"""

import argparse
import time
import warnings
from functools import partial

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

# A method is fitted on (X, s, z). It returns a function from (X, z) to each row's chance of
# being predicted 1, and the total variation between the groups' codes if it has codes.


def privfair(X, s, z, **settings):
    encoder = pf.PrivFairEncoder(n_codes=8, **settings).fit(X, s, sensitive_features=z)
    # The symbol −1, of an unseen row, selects the average row.
    rows = np.vstack([encoder.channel_, encoder.result_.problem.source.p_y @ encoder.channel_])

    def predict(X, z):
        codes = rows[encoder.quantise(X)]
        distance = np.abs(codes[z == 0].mean(axis=0) - codes[z == 1].mean(axis=0)).sum() / 2
        return codes @ encoder.decode(np.arange(encoder.n_codes_)), distance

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


def unconstrained(X, s, z):
    prepare = numeric(X)
    model = logistic().fit(prepare.transform(X), s)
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


def seeing_z(method):
    """The method, with the sensitive column among its features."""

    def fit(X, s, z):
        predict = method(X.assign(z=z), s, z)
        return lambda X, z: predict(X.assign(z=z), z)

    return fit


def score(method, X, s, z, seeds=range(5)):
    """The means of accuracy, parity difference, total variation and processor seconds to fit."""
    figures = []
    for seed in seeds:
        X_fit, X_test, s_fit, s_test, z_fit, z_test = train_test_split(
            X, s, z, test_size=0.3, random_state=seed, stratify=s
        )
        start = time.process_time()
        predict = method(X_fit, s_fit, z_fit)
        seconds = time.process_time() - start
        chance, distance = predict(X_test, z_test)
        accuracy = np.where(s_test == 1, chance, 1 - chance).mean()
        parity = abs(chance[z_test == 0].mean() - chance[z_test == 1].mean())
        figures.append([accuracy, parity, np.nan if distance is None else distance, seconds])
    return np.mean(figures, axis=0)


def tables():
    """Each table's name, its features, and its label and group as zeros and ones."""

    def arrays(table):
        columns = (table.target, table.sensitive_features)
        return table.data, *(pd.factorize(column, sort=True)[0] for column in columns)

    yield "Adult", *arrays(pf.datasets.fetch_adult())
    X, s, z = arrays(pf.datasets.fetch_compas())
    priors = pd.cut(X["priors_count"], [-1, 0, 3, np.inf], labels=["0", "1-3", "more"])
    yield "COMPAS, priors in three bands", X.assign(priors_count=priors), s, z
    yield "COMPAS, priors as a count", X, s, z
    yield "German credit", *arrays(pf.datasets.fetch_german())


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--boosted", action="store_true", help="add a slow peer: boosted trees")
    parser.add_argument("--first-seed", type=int, default=0, help="of the five splits")
    arguments = parser.parse_args(argv)
    seeds = range(arguments.first_seed, arguments.first_seed + 5)
    methods = [
        ("Logistic regression, no fairness", "no", unconstrained),
        ("ExponentiatedGradient, logistic", "no", exponentiated_gradient),
        ("**PrivFairEncoder**", "no", privfair),
        ("CorrelationRemover, logistic", "yes", correlation_remover),
        ("ThresholdOptimizer, logistic", "yes", threshold_optimizer),
        ("**PrivFairEncoder**, Z a feature", "yes", seeing_z(privfair)),
    ]
    if arguments.boosted:
        slow = partial(exponentiated_gradient, learner=boosted)
        methods.insert(2, ("ExponentiatedGradient, boosted trees", "no", slow))
    warnings.simplefilter("ignore", pf.PrivFairWarning)
    for name, X, s, z in tables():
        print(
            f"\n**{name}** ({len(X):,} rows, largest class {np.bincount(s).max() / len(s):.3f})\n"
        )
        print("| Method | Needs Z | Accuracy | Parity difference | Total variation | Fit, CPU s |")
        print("|---|---|---|---|---|---|")
        for title, needs_z, method in methods:
            accuracy, parity, distance, seconds = score(method, X, s, z, seeds)
            shown = "" if np.isnan(distance) else f"{distance:.4f}"
            cells = [title, needs_z, f"{accuracy:.4f}", f"{parity:.4f}", shown, f"{seconds:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(None)
