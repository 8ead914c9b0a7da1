"""A fit under `ldp_epsilon`, beside a plain classifier whose decision gets randomised response.

Each figure is an exact expected accuracy on held-out rows, and the mean of five splits. The room is
made up: its sensors drift from day to day, and the later days are the ones held out.
"""

import warnings

import numpy as np
import pandas as pd
from common import print_table
from scipy.signal import lfilter
from sklearn.model_selection import train_test_split
from tables import boosted, expected_accuracy, logistic, privfair, tables, unconstrained

import privfair_cvx as pf

EPSILONS, SEEDS = (0.5, 2.0), range(5)
MINUTES, DAYS, TRAINING_DAYS = 1_440, 16, 6


def room(seed):
    """A reading for each minute, and whether anyone is in."""
    rng = np.random.default_rng(seed)
    day, minute = np.divmod(np.arange(DAYS * MINUTES), MINUTES)
    arrives, leaves = rng.normal(500, 30, DAYS)[day], rng.normal(1_060, 40, DAYS)[day]
    stepped_out = (rng.random(len(day) // 20) < 0.05).repeat(20)
    is_lit = (arrives < minute) & (minute < leaves) & (day % 7 < 5)
    occupied = is_lit & ~stepped_out
    sun = rng.gamma(4, 35, DAYS)[day] * np.sin(np.pi * (minute - 420) / 660).clip(0)
    breath = lfilter([0.02], [1, -0.98], occupied)

    def drift(size):
        return size * rng.normal(size=len(day)).cumsum() / np.sqrt(MINUTES)

    readings = {
        "light": 400 * is_lit + sun + rng.normal(0, 10, len(day)).clip(0),
        "co2": 450 + 600 * breath + drift(60),
        "temperature": 20 + 1.5 * breath + sun / 200 + drift(0.4),
        "humidity": 26 + 2 * breath + drift(3),
    }
    X, s, cut = pd.DataFrame(readings), occupied.astype(int), TRAINING_DAYS * MINUTES
    return X[:cut], X[cut:], s[:cut], s[cut:]


def splits():
    for name, X, s, *_ in tables(["adult", "compas", "german"]):
        options = {"test_size": 0.3, "stratify": s}
        yield name, [train_test_split(X, s, random_state=seed, **options) for seed in SEEDS]
    yield "A made-up room", [room(seed) for seed in SEEDS]


def accuracy(predict, X, s):
    chance, _ = predict(X, None)
    return expected_accuracy(chance, s)


def figures(X_fit, X_test, s_fit, s_test):
    """As [ε, method]."""
    plain = np.array(
        [
            accuracy(unconstrained(X_fit, s_fit, None, learner), X_test, s_test)
            for learner in (logistic, boosted)
        ]
    )
    for epsilon in EPSILONS:
        ours = privfair(X_fit, s_fit, None, utility="accuracy", ldp_epsilon=epsilon)
        flip = 1 / (1 + np.exp(epsilon))
        yield [accuracy(ours, X_test, s_test), *(plain * (1 - flip) + (1 - plain) * flip)]


def main():
    warnings.simplefilter("ignore", pf.PrivFairWarning)
    rows = []
    for name, every in splits():
        means = np.mean([list(figures(*split)) for split in every], axis=0)
        for epsilon, own in zip(EPSILONS, means, strict=True):
            rows.append([name, epsilon, *(f"{figure:.4f}" for figure in own)])
    print_table(["Table", "ε", "The encoder", "Logistic regression", "Boosted trees"], rows)
