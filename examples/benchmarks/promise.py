"""How often a promise is broken in known populations, and how many rows it needs.

    python examples/benchmarks/promise.py [--fits 400] [--quantisers cells scores] [--cases 0 1]
    python examples/benchmarks/promise.py --rows

A population has finitely many kinds of people, so each model's true distance is computed exactly.
Every fit is a whole call of `fit` with the default seed, on a fresh sample. To spare CPU, the
sample is passed as a table of counts, and only the first fits are repeated without a promise.
"""

import argparse
import itertools
import re
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn.naive_bayes import GaussianNB

import privfair_cvx as pf

CONFIDENCE = 0.95
N_PLAIN = 20
# A quick classifier gives the quantiser "scores" at a third of the built-in predictors' cost.
QUANTISERS = {
    "cells": {"quantiser": "cells"},
    "scores": {"quantiser": "scores"},
    "estimator": {"estimator": GaussianNB()},
}


class Case(NamedTuple):
    n_rows: int
    shares: tuple  # Of the groups.
    limit: float
    offset: float = 0.0  # Of the label's log odds. A negative one makes the label rare.


# In each, the most accurate rule breaks the limit, so there is something to promise.
CASES = [
    Case(1_000, (0.5, 0.5), 0.15),
    Case(5_000, (0.9, 0.1), 0.08),
    Case(20_000, (0.3, 0.7), 0.02, offset=-4),
    Case(6_000, (0.5, 0.3, 0.2), 0.1),
]


def population(shares, offset=0.0):
    """Every possible row, and p(s, z, row). The groups' rows lean towards different labels."""
    rng = np.random.default_rng(0)
    X = np.array(list(itertools.product([-1, 0, 1], repeat=3)))
    slopes = rng.uniform(0.5, 1.5, 3) * np.sqrt(3)
    leanings = np.outer(np.linspace(-0.2, 0.2, len(shares)), slopes)
    leanings += rng.normal(0, 0.15, leanings.shape)
    p_zx = np.array(shares)[:, None] * softmax(leanings @ X.T, axis=1)
    odds = X @ slopes + offset
    return X, np.stack([p_zx * expit(-odds), p_zx * expit(odds)])


def fit(case, seed, **settings):
    X, joint = population(case.shares, case.offset)
    counts = np.random.default_rng(seed).multinomial(case.n_rows, joint.ravel())
    s, z, x = np.indices(joint.shape).reshape(3, -1)
    encoder = pf.PrivFairEncoder(utility="accuracy", max_total_variation=case.limit, **settings)
    return encoder.fit(X[x], s, sensitive_features=z, counts=counts)


def truths(case, seeds, **settings):
    """[fit, figure]: each model's true distance, accuracy and share of "yes", and its strength."""
    X, joint = population(case.shares, case.offset)
    found = []
    for seed in seeds:
        encoder = fit(case, seed, **settings)
        rows = np.vstack([encoder.channel_, encoder.code_table()["share"]])
        p_szu = joint @ rows[encoder.quantise(X)]
        codes = p_szu.sum(axis=0) / joint.sum(axis=(0, 2))[:, None]
        distance = np.abs(codes[:, None] - codes).sum(axis=2).max() / 2
        every, p_su = np.arange(encoder.n_codes_), p_szu.sum(axis=1)
        decided = encoder.decode(every)
        strength = encoder.promise_.strength if encoder.promise_ else 1
        found.append([distance, p_su[decided, every].sum(), p_su.sum(axis=0) @ decided, strength])
    return np.array(found)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles):
    print_row(*titles)
    print_row(*["---"] * len(titles))


def breaks(quantisers, cases, n_fits):
    """The p-value is of the binomial test that promises break more often than they may."""
    print_header(
        *("Quantiser", "Rows", "Groups", "Budget", "Broken", "p-value", "Strength", "Yes"),
        *("Accuracy", "Guessing", "Plain budget: broken", "Its accuracy"),
    )
    for case, quantiser in itertools.product(cases, quantisers):
        promised = truths(case, range(n_fits), confidence=CONFIDENCE, **QUANTISERS[quantiser])
        plain = truths(case, range(min(n_fits, N_PLAIN)), **QUANTISERS[quantiser])
        broken, plain_broken = (int((own[:, 0] > case.limit).sum()) for own in (promised, plain))
        test = binomtest(broken, n_fits, 1 - CONFIDENCE, alternative="greater")
        _, accuracy, yes, strength = promised.mean(axis=0)
        guessing = population(case.shares, case.offset)[1].sum(axis=(1, 2)).max()
        print_row(
            *(quantiser, f"{case.n_rows:,}", ":".join(f"{100 * p:.0f}" for p in case.shares)),
            *(case.limit, f"{broken} of {n_fits}", f"{test.pvalue:.2f}", f"{strength:.2f}"),
            *(f"{yes:.1%}", f"{accuracy:.3f}", f"{guessing:.3f}"),
            *(f"{plain_broken} of {len(plain)}", f"{plain[:, 1].mean():.3f}"),
        )


def rows_needed(shares, limit, n_fits=5):
    """The number that a fit's warning names, and how many samples of that size reach strength 1."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit(Case(round(1 / limit**2 / min(shares)), shares, limit), 0, confidence=CONFIDENCE)
    (named,) = re.findall(
        r"About ([\d,]+) such people", " ".join(str(own.message) for own in caught)
    )
    case = Case(int(named.replace(",", "")), shares, limit)
    strengths = truths(case, range(1, n_fits + 1), confidence=CONFIDENCE)[:, 3]
    return f"{named} ({(strengths >= 1).sum()} of {n_fits})"


def table_of_rows():
    every = [(0.5, 0.5), (0.7, 0.3), (0.9, 0.1), (1 / 3, 1 / 3, 1 / 3)]
    print_header("Budget", *(":".join(f"{100 * p:.0f}" for p in shares) for shares in every))
    for limit in (0.1, 0.05, 0.02, 0.01):
        print_row(limit, *(rows_needed(shares, limit) for shares in every))


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fits", type=int, default=400, help="for each row of the table")
    parser.add_argument("--quantisers", nargs="+", choices=QUANTISERS, default=["cells", "scores"])
    parser.add_argument("--cases", nargs="+", type=int, default=range(len(CASES)))
    parser.add_argument("--rows", action="store_true", help="print the rows that a promise needs")
    arguments = parser.parse_args(argv)
    warnings.simplefilter("ignore", pf.PrivFairWarning)
    if arguments.rows:
        return table_of_rows()
    return breaks(arguments.quantisers, [CASES[at] for at in arguments.cases], arguments.fits)


if __name__ == "__main__":
    main(None)
