import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import privfair_cvx as pf
from privfair_cvx._encoder.tables.frames import batch_of
from privfair_cvx._encoder.tables.people import dealt

SIMULATION = runpy.run_path(str(Path(__file__).parents[3] / "examples/benchmarks/promise.py"))
X_ALL, JOINT = SIMULATION["population"]((0.4, 0.6))

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


def sample(n, seed=0):
    drawn = np.random.default_rng(seed).choice(JOINT.size, n, p=JOINT.ravel())
    s, z, x = np.unravel_index(drawn, JOINT.shape)
    return X_ALL[x], s, z


def truth(encoder):
    """The audit of the whole population."""
    s, z, x = np.indices(JOINT.shape).reshape(3, -1)
    return encoder.audit(X_ALL[x], s, sensitive_features=z, sample_weight=JOINT.ravel())


def fitted(n, seed=0, **settings):
    X, s, z = sample(n, seed)
    settings = {"utility": "accuracy", "confidence": 0.95} | settings
    return pf.PrivFairEncoder(**settings).fit(X, s, sensitive_features=z)


def split_of(batches, share, seed):
    """The rows that are fitted, and those set aside."""
    return dealt(batches, [share, 1 - share], 0, [seed, 1, 0])


@pytest.mark.parametrize(
    ("quantiser", "case"),
    [("cells", 0), ("cells", 3), pytest.param("scores", 1, marks=pytest.mark.slow)],
)
def test_a_promise_is_kept_where_a_plain_budget_is_often_broken(quantiser, case):
    case, truths = SIMULATION["CASES"][case], SIMULATION["truths"]
    plain, promised = (
        truths(case, range(3), quantiser=quantiser, confidence=c) for c in (None, 0.95)
    )
    assert plain[:, 0].max() > case.limit >= promised[:, 0].max()
    # A constant code would keep the promise too.
    largest_class = SIMULATION["population"](case.shares)[1].sum(axis=(1, 2)).max()
    assert promised[:, 1].mean() > largest_class + 0.01


def test_the_model_records_its_promise_and_its_file_keeps_it(tmp_path):
    within = "total_variation(Z, given={S: 1}) <= 0.15"
    encoder = fitted(20_000, max_total_variation=0.1, subject_to=within, confidence=0.9)
    promise = encoder.promise_
    assert (promise.confidence, promise.strength) == (0.9, 1)
    assert promise.budgets == ("total_variation(Z) <= 0.1", within)
    assert promise.n_rows == pytest.approx(6_000, abs=200)
    assert [check.met for check in truth(encoder).budgets] == [True, True]
    assert np.array_equal(encoder.channel_, encoder.result_.channel)
    pf.save(tmp_path / "model.json", encoder)
    assert pf.load(tmp_path / "model.json").promise_ == promise
    assert fitted(500, confidence=None).promise_ is None


def test_a_promise_within_classes_binds_where_the_plain_gap_does_not():
    encoder = fitted(20_000, subject_to="total_variation(Z, given=S) <= 0.07")
    audit, free = truth(encoder), truth(fitted(20_000, alpha=0, confidence=None))
    assert audit.budgets[0].measured <= 0.07 < free.equalized_odds_difference
    assert audit.accuracy > 0.6


def test_information_can_be_promised_too():
    encoder = fitted(
        6_000, utility="information", max_total_variation=0.1, n_codes=3, method="joint"
    )
    audit = truth(encoder)
    assert audit.total_variation <= 0.1
    assert audit.utility > 0.03


@pytest.mark.parametrize("quantiser", ["cells", pytest.param("scores", marks=pytest.mark.slow)])
def test_the_rows_set_aside_play_no_part_in_the_symbols(quantiser):
    X, s, z = sample(600)
    batch = batch_of(None, [], 600, s, z)
    (aside,) = split_of(lambda: [batch], 0.5, 0)[1]()
    chosen = aside.weights > 0
    other_X, other_s = np.where(chosen[:, None], 7 * X + 3, X), np.where(chosen, 1 - s, s)
    first, second = (
        pf.PrivFairEncoder(
            utility="accuracy", max_total_variation=0.2, confidence=0.95, quantiser=quantiser
        ).fit(rows, labels, sensitive_features=z)
        for rows, labels in [(X, s), (other_X, other_s)]
    )
    assert np.array_equal(first.result_.problem.source.joint, second.result_.problem.source.joint)
    assert np.array_equal(first.quantise(other_X), second.quantise(other_X))


def test_the_split_ignores_batches_and_divides_a_row_of_many_people():
    weights = np.arange(1.0, 101)
    batch = batch_of(None, [], 100, np.arange(100) % 2, counts=weights)
    whole = split_of(lambda: [batch], 0.3, 1)
    parts = split_of(lambda: map(batch.take, np.array_split(np.arange(100), 7)), 0.3, 1)
    (aside,), (rest,) = whole[1](), whole[0]()
    assert np.array_equal(np.concatenate([part.weights for part in parts[1]()]), aside.weights)
    assert np.array_equal(aside.weights + rest.weights, weights)
    assert aside.weights[50:] / weights[50:] == pytest.approx(0.3, abs=0.2)


def test_too_few_rows_are_said_to_be_so_and_the_number_named_is_enough():
    with pytest.warns(pf.PrivFairWarning, match="Too few people for a useful promise") as caught:
        weak = fitted(1_000, max_total_variation=0.05)
    (needed,) = re.findall(r"About ([\d,]+) such people", " ".join(str(w.message) for w in caught))
    assert 0 < weak.promise_.strength < 0.5
    assert truth(weak).total_variation <= 0.05
    assert weak.certificate_.global_gap > 0.05
    needed = int(needed.replace(",", ""))
    assert fitted(needed, max_total_variation=0.05).promise_.strength == 1
    assert fitted(needed // 8, max_total_variation=0.05).promise_.strength < 1


def test_one_stray_person_spoils_a_promise_until_small_groups_are_pooled():
    X, s, z = sample(6_000)
    groups = pd.Series(np.array(["f", "m"])[z], name="sex").mask(np.arange(6_000) == 5, "x")
    encoder = pf.PrivFairEncoder(utility="accuracy", max_total_variation=0.1, confidence=0.95)
    with pytest.warns(pf.PrivFairWarning, match=r"sex = x \(about [01]\)"):
        assert encoder.fit(X, s, sensitive_features=groups).promise_.strength <= 0.11
    encoder.set_params(min_group_size=100).fit(X, s, sensitive_features=groups)
    assert encoder.promise_.strength == 1


@pytest.mark.slow
def test_fit_transform_encodes_the_rows_set_aside_as_well():
    X, s, z = sample(3_000)
    encoder = pf.PrivFairEncoder(
        utility="accuracy", max_total_variation=0.3, confidence=0.95, n_symbols=8
    )
    codes = encoder.fit_transform(X, s, sensitive_features=z)
    assert (encoder.decode(codes) == s).mean() == pytest.approx(truth(encoder).accuracy, abs=0.03)


@pytest.mark.parametrize(
    ("n", "settings", "cause"),
    [
        (100, {}, "there is none"),
        (100, {"max_total_variation": 0.1, "confidence": 95}, "such as 0.95"),
        (100, {"max_total_variation": 0.1, "confidence": "high"}, "such as 0.95"),
        (100, {"max_total_variation": 0}, "No number of people"),
        (100, {"max_total_variation": 5}, "0.05 for 5%"),
        (100, {"subject_to": "2 * total_variation(Z) <= 0.1"}, "must stand alone"),
        (100, {"max_total_variation": 0.1, "subject_to": "accuracy(S) >= 0.7"}, "could break"),
        (30, {"max_total_variation": 0.1}, r"30 people are too few.*about [\d,]+"),
    ],
)
def test_what_cannot_be_promised_is_refused(n, settings, cause):
    with pytest.raises(pf.InputError, match=cause):
        fitted(n, **settings)


def test_a_promise_needs_groups():
    with pytest.raises(pf.InputError, match="no gap to make a promise about"):
        pf.PrivFairEncoder(max_total_variation=0.1, confidence=0.95).fit(*sample(200)[:2])


def test_the_rows_named_do_not_depend_on_the_samples_luck():
    named = []
    for n_rows in range(1_000, 1_800, 100):
        with pytest.warns(pf.PrivFairWarning, match="Too few people") as caught:
            fitted(n_rows, max_total_variation=0.02)
        (needed,) = re.findall(
            r"About ([\d,]+) such people", " ".join(str(w.message) for w in caught)
        )
        named.append(int(needed.replace(",", "")))
    assert max(named) < 1.3 * min(named)
