"""Evidence is counted in people, and a default fit does not trust their repeated rows."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import privfair_cvx as pf
from privfair_cvx._encoder.quantise import scores
from privfair_cvx._encoder.tables import limits
from privfair_cvx._encoder.tables.frames import batch_of
from privfair_cvx._encoder.tables.people import dealt, one_row_each
from privfair_cvx._present.commands.main import main

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")

FAIR = {"utility": "accuracy", "max_total_variation": 0.2}
FIT = ["fit", "old.csv", "--label", "ill", "--sensitive", "sex", "-o", "model.json"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def patients(n_people=42, n_rows=30, seed=0):
    """`voice` tells the patients apart and says nothing else. `tremor` says a little of `ill`."""
    rng = np.random.default_rng(seed)
    who = np.arange(n_people).repeat(n_rows)
    sex, ill, voice = (
        rng.choice(["f", "m"], n_people),
        rng.integers(2, size=n_people),
        rng.random(n_people),
    )
    return pd.DataFrame(
        {
            "patient": who + 1,
            "voice": voice[who] + rng.normal(0, 0.001, len(who)),
            "tremor": (ill[who] + rng.normal(0, 2, len(who))).round(),
            "sex": sex[who],
            "ill": ill[who],
        }
    )


def fitted(table, features=("tremor",), ids="patient", **settings):
    return pf.PrivFairEncoder(**settings).fit(
        table[list(features)], table["ill"], sensitive_features=table["sex"], ids=table.get(ids)
    )


def audited(encoder, table, **options):
    return encoder.audit(table, table["ill"], sensitive_features=table["sex"], **options)


def stated_accuracy(encoder):
    codes = encoder.code_table()
    return codes["share"] @ codes[["p(0)", "p(1)"]].max(axis=1)


@pytest.mark.parametrize("most_rows", [200_000, 300])
def test_cross_fitting_holds_out_whole_people(monkeypatch, most_rows):
    monkeypatch.setattr(scores, "_MAX_TRAINING_ROWS", most_rows)
    settings = {"utility": "accuracy", "alpha": 0, "estimator": KNeighborsClassifier(3)}
    table = patients(80, 20)
    by_row = fitted(table.sample(frac=1, random_state=0), ["voice"], None, **settings)
    by_person = fitted(table, ["voice"], **settings)
    # No rule does better than a coin on new people.
    assert stated_accuracy(by_person) < 0.65 < 0.8 < stated_accuracy(by_row)


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
def test_nothing_stored_rests_on_fewer_people_than_min_count(quantiser):
    table = patients(30, 40)
    table["town"] = np.where(table["patient"] <= 2, "hamlet", table["patient"].mod(2).map(str))
    encoder = fitted(table, ["voice", "town"], quantiser=quantiser, min_count=4, n_bins=30)
    pf.save("model.json", encoder)
    assert "hamlet" not in Path("model.json").read_text()
    quantiser = json.loads(Path("model.json").read_text())["quantiser"]
    (voice,) = (column for column in quantiser["columns"] if column["name"] == "voice")
    bins = np.searchsorted(voice["edges"], table["voice"])
    assert table.groupby(bins)["patient"].nunique().min() >= 4
    if quantiser["kind"] == "cells":
        assert table.groupby(encoder.quantise(table))["patient"].nunique().min() >= 4


def test_a_class_that_is_rare_in_every_person_is_still_learned():
    table = patients(20, 100)
    table["ill"] = (np.arange(2000) % 50 == 0).astype(int)
    table["tremor"] += 40 * table["ill"]
    encoder = fitted(table, ["tremor", "voice"], utility="accuracy", alpha=0)
    assert audited(encoder, table).balanced_accuracy > 0.95


def test_each_person_weighs_the_same_and_gives_one_row_of_evidence():
    encoder, few = fitted(patients(), **FAIR), patients(100, 1, seed=1)
    many = few.loc[few.index.repeat(np.arange(100) % 7 + 1)]
    once, often = audited(encoder, few), audited(encoder, many, ids=many["patient"])
    for name in ("accuracy", "total_variation", "parity_bound", "equalized_odds_bound"):
        assert getattr(often, name) == pytest.approx(getattr(once, name))
    assert (often.n_rows, often.n_people) == (len(many), 100)
    assert "each id for another person" in often.budgets[0].note


def test_people_are_dealt_whole_and_drawn_evenly_whatever_the_batches():
    ids = np.tile(np.arange(3000), 3)
    batch = batch_of(None, [], 9000, np.arange(9000) // 3000, ids=ids)
    found = []
    for n_batches in (1, 7):
        parts = [batch.take(rows) for rows in np.array_split(np.arange(9000), n_batches)]
        _, aside = dealt(lambda parts=parts: parts, [0.3, 0.7], 0, [0])
        weights = np.concatenate([part.weights for part in aside()]).reshape(3, -1)
        assert (weights == weights[0]).all()
        found.append(np.concatenate([part.label.index for part in one_row_each(aside)()]))
    assert np.array_equal(*found)
    assert len(found[0]) == 900
    assert np.bincount(found[0]) == pytest.approx(300, abs=50)


def test_a_promise_is_tested_on_people():
    promise = fitted(patients(200, 10), **FAIR, confidence=0.95).promise_
    assert promise.n_rows == 100
    assert "one code of each person" in str(promise)
    assert "each id for another person" in str(promise)
    with pytest.raises(pf.InputError, match="30 people are too few"):
        fitted(patients(30), **FAIR, confidence=0.95)


def test_ids_are_routed_through_searches_and_pipelines_and_the_frontier():
    table = patients(60, 10)
    X, y, given = (
        table[["tremor"]],
        table["ill"],
        {"sensitive_features": table["sex"], "ids": table["patient"]},
    )
    with sklearn.config_context(enable_metadata_routing=True):
        params = given | {"groups": table["patient"]}
        found = cross_validate(
            pf.PrivFairClassifier(), X, y, cv=GroupKFold(2), params=params, return_estimator=True
        )
        pipeline = make_pipeline(pf.PrivFairEncoder(), LogisticRegression()).fit(X, y, **given)
    assert found["estimator"][0].encoder_.disclosure_.n_codes == 10
    assert pipeline[0].disclosure_.n_codes == 10
    front = pf.PrivFairEncoder(**FAIR).frontier(X, y, **given, max_total_variation=[0.1])
    assert [(own.n_people, own.n_rows) for own in front._points[0].audits] == [(20, 200)] * 3


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"ids": [None, *range(59)]}, "An id is missing"),
        ({"ids": ["7", "007", 7.0] * 20}, "only one person"),
        ({"ids": range(60), "counts": [2] * 60}, "neither sample weights nor ids"),
        ({"ids": np.arange(60) // 2 + 1}, "'patient' holds the ids"),
    ],
)
def test_ids_that_cannot_be_used_are_refused(given, cause):
    table = patients(30, 2)
    with pytest.raises(pf.InputError, match=cause):
        pf.PrivFairEncoder(alpha=0).fit(table[["tremor", "patient"]], table["ill"], **given)


@pytest.mark.parametrize("spelled", [int, float, "P{}".format])
@pytest.mark.parametrize("settings", [{}, {"estimator": LogisticRegression()}])
def test_a_feature_that_names_people_stops_the_fit(spelled, settings):
    table = patients().sample(frac=1, random_state=0)
    table["patient"] = table["patient"].map(spelled)
    table.loc[:3, "sex"] = table.loc[:3, "sex"].where(table["tremor"] < 4)
    with pytest.raises(pf.InputError, match=r"'patient' seems to name.*--id.*--exclude.*ordinary"):
        fitted(table, ["tremor", "patient"], None, **settings)


def test_each_way_out_of_that_stop_works(capsys, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 1_000)
    patients().drop(columns="voice").to_csv("old.csv", index=False)
    assert main(FIT) == 2
    for flag, features in [
        ("--id", "tremor"),
        ("--exclude", "tremor"),
        ("--ordinary-features", "patient, tremor"),
    ]:
        assert main([*FIT, flag, "patient", "--quantiser", "cells"]) == 0
        assert f"Features: {features}." in capsys.readouterr().out


def test_a_feature_that_thresholds_or_a_few_values_tie_to_the_group_fits_unasked():
    rng = np.random.default_rng(0)
    age, ill = rng.integers(18, 70, 800), rng.integers(2, size=800)
    X = pd.DataFrame(
        {"age": age, "title": np.where(age > 25, rng.choice(["Mr", "Dr"], 800), "Kid")}
    )
    for groups in (age > 25, (age > 25) & (age < 60), age):
        encoder = pf.PrivFairEncoder(quantiser="cells").fit(X, ill, sensitive_features=groups)
        assert len(encoder._model.quantiser.columns) == 2


def test_groups_in_long_runs_get_no_promise_and_no_verdict():
    table, promising = patients(100, 3), FAIR | {"confidence": 0.95}
    with pytest.raises(pf.InputError, match=r"No promise.*--id.*--independent-rows"):
        fitted(patients(100, 10), ids=None, **promising)
    encoder = fitted(patients(100, 10), ids=None, **promising, independent_rows=True)
    assert "each row for another person" in str(encoder.promise_)
    assert fitted(table.sort_values(["ill", "sex"]), ids=None, **promising).promise_
    new, loose = patients(100, 10, seed=1), "total_variation(Z) <= 0.9"
    audit = audited(encoder, new, subject_to=loose)
    assert (audit.budgets[0].verdict, audit.parity_bound) == ("unconfirmed", None)
    assert "long runs" in str(audit)
    for way_out in ({"ids": new["patient"]}, {"independent_rows": True}):
        assert audited(encoder, new, subject_to=loose, **way_out).budgets[0].verdict == "confirmed"


def test_many_codes_reveal_a_group_that_one_code_hides(capsys):
    """Each woman always sends the same code, and each man sends either."""
    rng, who = np.random.default_rng(0), np.arange(200).repeat(50)
    x = np.where(who % 2, rng.integers(2, size=len(who)), who % 4 // 2)
    table = pd.DataFrame({"patient": who, "tremor": x, "ill": x, "sex": who % 2})
    table[:5000].to_csv("old.csv", index=False)
    table[5000:].to_csv("new.csv", index=False)
    for words in ([*FIT, "--utility", "accuracy"], ["audit", "model.json", "new.csv"]):
        assert main([*words, "--id", "patient", "--json"]) == 0
        found = json.loads(capsys.readouterr().out)["disclosure"]
        assert found == pytest.approx({"one_code": 0.5, "all_codes": 1, "n_codes": 50}, abs=0.06)
    unrelated = fitted(table.assign(sex=rng.integers(2, size=200)[who]), utility="accuracy")
    assert unrelated.disclosure_.all_codes == pytest.approx(0.5, abs=0.1)
    pf.export("server.json", "model.json", to="server")
    assert "about one code of a person" in json.loads(Path("server.json").read_text())["scope"]


def test_whole_survey_weights_are_no_evidence_unless_they_are_counts():
    encoder, new = fitted(patients(), **FAIR), patients(60, 1, seed=1)
    weights = np.full(60, 1000)
    plain, weighed = audited(encoder, new), audited(encoder, new, sample_weight=weights)
    assert weighed.parity_bound == pytest.approx(plain.parity_bound)
    assert audited(encoder, new, counts=weights).parity_bound < plain.total_variation + 0.02
    promising = pf.PrivFairEncoder(**FAIR, confidence=0.95)
    for given, n_people in [("sample_weight", 18), ("counts", 30_000)]:
        promising.fit(
            new[["tremor"]], new["ill"], sensitive_features=new["sex"], **{given: weights}
        )
        assert promising.promise_.n_rows == pytest.approx(n_people, rel=0.5)


@pytest.mark.parametrize("settings", [{}, {"quantiser": "scores", "confidence": 0.9}])
def test_the_training_table_is_known_in_any_order_and_format(settings):
    table = patients(600, 1)
    pf.save("model.json", fitted(table, ["tremor", "voice"], None, **FAIR, **settings))
    check = [
        "audit",
        "model.json",
        "t.parquet",
        "--check",
        "--subject-to",
        "total_variation(Z)<=0.9",
    ]
    for rows, code in [(table[::-1], 3), (table.drop(columns="ill"), 3), (patients(600, 1, 1), 0)]:
        rows.to_parquet("t.parquet")
        assert main(check) == code


def test_the_four_fifths_ratio_is_the_worse_one_unless_a_decision_is_named():
    y = ["approved"] * 6 + ["denied"] * 94 + ["approved"] * 12 + ["denied"] * 88
    X, z = [[label] for label in y], ["f"] * 100 + ["m"] * 100
    encoder = pf.PrivFairEncoder(utility="accuracy", alpha=0).fit(X, y)
    for named, label, ratio in [(None, "approved", 6 / 12), ("denied", "denied", 88 / 94)]:
        audit = encoder.audit(X, y, sensitive_features=z, pos_label=named)
        assert audit.four_fifths_ratio == pytest.approx(ratio, abs=1e-4)
        assert f"lowest rate of '{label}'" in str(audit)


def test_a_claim_about_bands_says_so():
    table = patients(1000, 1).assign(sex=np.random.default_rng(0).uniform(20, 80, 1000))
    encoder = fitted(table[:600], ids=None, **FAIR, confidence=0.9)
    assert "about the bands of 'sex'" in str(encoder.promise_)
    assert "about the bands of 'sex'" in audited(encoder, table[600:]).budgets[0].note


def test_a_fit_for_privacy_alone_needs_no_groups(capsys):
    patients(300, 1)[["tremor", "ill"]].to_csv("old.csv", index=False)
    words = ["fit", "old.csv", "--label", "ill", "-o", "model.json"]
    assert main([*words, "--ldp-epsilon", "2", "--report", "page.html"]) == 0
    assert "fair" not in "".join(capsys.readouterr()).replace("privfair", "")
    assert main(words) == main([*words, "--beta", "0.1", "--max-total-variation", "0.1"]) == 2


def test_a_fit_prints_no_constraint_that_the_user_did_not_write(capsys):
    for seed in range(4):
        patients(3000, 1, seed)[["tremor", "sex", "ill"]].to_csv("old.csv", index=False)
        flags = ["--utility", "accuracy", "--subject-to", "total_variation(Z) <= 0.06"]
        assert main([*FIT, *flags, "--confidence", "0.9"]) == 0
        limited = [line for line in capsys.readouterr().out.splitlines() if "=" in line]
        assert limited
        assert all("total_variation(Z) <= 0.06" in line for line in limited)


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_a_table_with_rs_row_names_is_read(separator, capsys):
    table = patients(300, 1)[["tremor", "sex", "ill"]]
    table.to_csv("old.csv", index=False)
    assert main([*FIT, "--json"]) == 0
    table.rename(index=str).to_csv("old.csv", sep=separator, index_label=False, quoting=2)
    assert main([*FIT, "--json"]) == 0
    usual, from_r = map(json.loads, capsys.readouterr().out.splitlines())
    assert from_r == usual


def test_a_classifier_is_saved_and_loaded_as_one():
    table = patients(300, 1)
    X, y = table[["tremor"]], table["ill"].map({0: "10", 1: "9"})
    model = pf.PrivFairClassifier(utility=[[1.0, 0.0], [-1.0, 2.0]], ldp_epsilon=1.0).fit(X, y)
    pf.save("model.json", model)
    loaded, keyed = pf.load("model.json"), {"ids": table["patient"], "key": "a key for tests only"}
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict(X, **keyed), model.predict(X, **keyed))
    pf.export("model.py", model, to="python")
    assert runpy.run_path("model.py")["FINGERPRINT"] == loaded.encoder_.fingerprint_


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
def test_skops_saves_a_fitted_encoder(quantiser):
    table = patients(100, 3)
    encoder = fitted(table, ["tremor", "voice"], quantiser=quantiser)
    keyed = {"ids": table["patient"], "key": "a key for tests only"}
    codes, saved = encoder.transform(table, **keyed), skops.io.dumps(encoder)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert np.array_equal(loaded.transform(table, **keyed), codes)
