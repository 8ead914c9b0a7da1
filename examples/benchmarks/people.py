"""Promises and cross-fitted accuracy where each person gives many rows, in a known population.

    python examples/benchmarks/people.py [FITS]

A person has a group, a label, a usual reading and a voice, which says nothing of the others. Seven
in ten of their rows show the usual reading. There are finitely many kinds of rows, so each model's
true gap and accuracy are computed exactly.
"""

import sys
import warnings

import numpy as np
from common import print_table
from joblib import Parallel, delayed
from promise import CONFIDENCE, population
from scipy.stats import binomtest

import privfair_cvx as pf

# The people, the fewest and the most rows of each, and the budget.
CASES = [(100, 200, 200, 0.2), (300, 1, 200, 0.15), (1_000, 1, 20, 0.1), (2_000, 1, 100, 0.1)]
N_VOICES, USUAL, N_PLAIN = 20, 0.7, 25
READINGS, JOINT = population((0.5, 0.5))  # Every reading, and p(s, z, reading).
EVERY_ROW = np.column_stack(
    [READINGS.repeat(N_VOICES, axis=0), np.tile(np.arange(N_VOICES), len(READINGS))]
)


def sample(n_people, fewest, most, seed):
    """The features, label, group and person of each row."""
    rng = np.random.default_rng(seed)
    s, z, usual = np.unravel_index(rng.choice(JOINT.size, n_people, p=JOINT.ravel()), JOINT.shape)
    voice = rng.integers(N_VOICES, size=n_people)
    who = np.arange(n_people).repeat(rng.integers(fewest, most + 1, n_people))
    cumulative = (JOINT / JOINT.sum(axis=2, keepdims=True)).cumsum(axis=2)[s[who], z[who], :-1]
    fresh = (rng.random((len(who), 1)) > cumulative).sum(axis=1)
    reading = np.where(rng.random(len(who)) < USUAL, usual[who], fresh)
    return EVERY_ROW[reading * N_VOICES + voice[who]], s[who], z[who], who


def truth(case, seed, with_ids, confidence):
    """One model's true gap, its true accuracy, and the accuracy that its fit stated."""
    warnings.simplefilter("ignore", pf.PrivFairWarning)
    X, s, z, who = sample(*case[:3], seed)
    encoder = pf.PrivFairEncoder(
        utility="accuracy",
        max_total_variation=case[3],
        confidence=confidence,
        quantiser="scores",
        independent_rows=not with_ids,
    ).fit(X, s, sensitive_features=z, ids=who if with_ids else None)
    rows = np.vstack([encoder.channel_, encoder.code_table()["share"]])[encoder.quantise(EVERY_ROW)]
    p_szu = JOINT @ rows.reshape(len(READINGS), N_VOICES, -1).mean(axis=1)
    by_group, codes = p_szu.sum(axis=0) / 0.5, np.arange(encoder.n_codes_)
    accuracy = p_szu.sum(axis=1)[encoder.decode(codes), codes].sum()
    return np.abs(by_group[0] - by_group[1]).sum() / 2, accuracy, encoder.result_.objective


def truths(case, n_fits, *settings):
    jobs = (delayed(truth)(case, seed, *settings) for seed in range(n_fits))
    return np.transpose(Parallel(n_jobs=2)(jobs))


def main(n_fits=100):
    rows = []
    for case in CASES:
        rows.append([f"{case[0]:,}", " to ".join(map(str, dict.fromkeys(case[1:3]))), case[3]])
        for with_ids, count in [(True, n_fits), (False, min(n_fits, N_PLAIN))]:
            broken = int((truths(case, count, with_ids, CONFIDENCE)[0] > case[3]).sum())
            test = binomtest(broken, count, 1 - CONFIDENCE, alternative="greater")
            _, real, stated = truths(case, min(n_fits, N_PLAIN), with_ids, None)
            rows[-1] += [f"{broken} of {count}", f"{test.pvalue:.2g}"]
            rows[-1] += [f"{np.mean(stated - real):+.3f}"]
    figures = ["broken", "p-value", "stated less true accuracy"]
    titles = [f"{how}: {figure}" for how in ("With ids", "Without") for figure in figures]
    print_table(["People", "Rows each", "Budget", *titles], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
