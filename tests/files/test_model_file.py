import copy
import json
import math
import re
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import privfair_cvx as pf
from privfair_cvx._files.model_schema import Parameters

SAMPLES = Path(__file__).parents[1] / "samples"
KEY = "a key that is for tests only"
ROWS = pd.DataFrame(
    {
        "job": ["clerk", "Pilot ", "cook", "cook", "judge", None, "pilot", "clerk"] * 2,
        "age": [25, 58, None, 41, 30, 44, 22, 90, 50, 35, 28, 57, None, 20, 47, 38],
    }
)
# What the release that wrote the samples gave: symbols, keyed codes, and the labels' initials.
RECORDED = {
    "cells": (
        [1, 9, 0, 5, -1, -1, 7, 3, 3, 7, 4, 6, -1, -1, 9, 2],
        [1, 0, 2, 2, 2, 0, 0, 2, 2, 0, 2, 2, 2, 3, 3, 1],
        "nynnnyynnynnnyyn",
    ),
    "scores": (
        [4, 0, 3, 3, 2, 1, 2, 3, 3, 2, 4, 3, 1, 2, 0, 5],
        [0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0],
        "nynnnynnnnnnyyyn",
    ),
}
RECORDED_LATER = {
    ("cells", 2): (
        [1, -1, 0, 4, -1, -1, 5, 2, 2, -1, 3, 4, -1, -1, 6, 1],
        [1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0],
        "yynnnnyyyyyyynnn",
    ),
    ("scores", 2): (
        [0, 1, 2, 3, 0, 3, 5, 4, 4, 5, 0, 3, 2, 0, 1, 0],
        [1, 1, 1, 0, 1, 0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1],
        "nnnynyyyyynynnnn",
    ),
    ("cells", 3): (
        [0, 5, -1, 1, -1, -1, 2, 3, 3, 2, 1, 4, -1, -1, 5, 0],
        [0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 0, 1, 1, 0, 1],
        "yyynyynnynnynnyn",
    ),
    ("scores", 3): (
        [1, 4, 2, 2, 1, 3, 0, 5, 4, 2, 1, 4, 3, 0, 4, 2],
        [0, 1, 0, 0, 1, 1, 0, 1, 1, 0, 0, 1, 0, 0, 1, 0],
        "nynnyynyynnynnyn",
    ),
    ("cells", 4): (
        [0, 8, -1, 4, -1, -1, 2, 6, 6, 5, 1, 7, -1, -1, 8, 3],
        [0, 1, 0, 0, 1, 0, 1, 1, 1, 1, 0, 1, 0, 0, 0, 0],
        "nynnynyyyynynnnn",
    ),
    ("scores", 4): (
        [5, 0, 4, 4, 3, 3, 3, 2, 2, 1, 4, 1, 3, 3, 0, 4],
        [0, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 0, 1, 1],
        "nynynnnyyynynnyy",
    ),
}

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


@pytest.mark.parametrize("quantiser", RECORDED)
def test_a_model_of_format_version_1_encodes_as_it_always_did(quantiser):
    encoder = pf.load(SAMPLES / f"model_{quantiser}_v1.json")
    codes = encoder.transform(ROWS, ids=range(16), key=KEY)[:, 0]
    labels = "".join(label[0] for label in encoder.decode(codes))
    assert (encoder.quantise(ROWS).tolist(), codes.tolist(), labels) == RECORDED[quantiser]


@pytest.mark.parametrize(("quantiser", "version"), RECORDED_LATER)
def test_a_later_model_encodes_as_it_always_did_and_opens_whole(tmp_path, quantiser, version):
    sample = SAMPLES / f"model_{quantiser}_v{version}.json"
    encoder = pf.load(sample)
    codes = encoder.transform(ROWS, ids=range(16), key=KEY)[:, 0]
    labels = "".join(label[0] for label in encoder.decode(codes))
    found = encoder.quantise(ROWS).tolist(), codes.tolist(), labels
    assert found == RECORDED_LATER[quantiser, version]
    pf.save(tmp_path / "again.json", encoder)
    again, before = (json.loads(path.read_text()) for path in (tmp_path / "again.json", sample))
    for promise in filter(None, [again["promise"], before["promise"]]):
        promise.setdefault("assumption", None)
    assert again == {"checksums": [], "is_classifier": False} | before | {"format_version": 4}


@pytest.mark.parametrize(
    ("quantiser", "classes", "named"),
    [
        ("cells", [False, True], True),
        ("cells", [0.5, 2.0], False),
        ("scores", ["ja", "nein", "größer"], True),
    ],
)
def test_a_loaded_model_encodes_identically(tmp_path, quantiser, classes, named):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "kind": rng.choice(["a", "b", None], 200)})
    s, z = np.array(classes)[(X["x"].abs() * 2).astype(int) % len(classes)], X["kind"] == "a"
    X = X if named else X.to_numpy()
    settings = {"n_codes": np.int64(5), "alpha": 1, "method": "newton", "release_seed": 4}
    fitted = pf.PrivFairEncoder(quantiser=quantiser, **settings).fit(X, s, sensitive_features=z)
    pf.save(tmp_path / "model.json", fitted)
    loaded = pf.load(tmp_path / "model.json")
    assert loaded.get_params() == fitted.get_params()
    assert np.array_equal(loaded.transform(X), fitted.transform(X))
    assert loaded.classes_.dtype == fitted.classes_.dtype
    after, before = (vars(own.audit(X, s, sensitive_features=z)) for own in (loaded, fitted))
    figures = {name: value for name, value in before.items() if isinstance(value, float)}
    assert len(figures) > 10
    assert {name: after[name] for name in figures} == pytest.approx(figures)
    assert hasattr(loaded, "feature_names_in_") == named
    assert (loaded.result_, loaded.certificate_) == (None, None)
    pf.save(tmp_path / "again.json", loaded)
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()


def test_a_model_does_not_tell_how_many_rows_it_was_fitted_on(tmp_path):
    X, s = np.array([[0], [0], [1], [1]]), [0, 1, 1, 1]
    for name, weight in [("few", 1), ("many", 64)]:
        fitted = pf.PrivFairEncoder(min_count=1).fit(X, s, sample_weight=[weight] * 4)
        pf.save(tmp_path / name, fitted)
    assert (tmp_path / "few").read_text() == (tmp_path / "many").read_text()


def test_an_unfitted_encoder_is_not_saved(tmp_path):
    with pytest.raises(pf.PrivFairError, match="not fitted"):
        pf.save(tmp_path / "model.json", pf.PrivFairEncoder())


def places(node, path=()):
    """The path of every field, and of the first and last items of every list."""
    yield path
    if isinstance(node, dict | list) and node:
        for step in node if isinstance(node, dict) else {0, len(node) - 1}:
            yield from places(node[step], (*path, step))


@pytest.mark.parametrize("version", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("quantiser", RECORDED)
def test_a_damaged_model_is_refused_on_loading_or_still_encodes(tmp_path, quantiser, version):
    intact = json.loads((SAMPLES / f"model_{quantiser}_v{version}.json").read_text())
    refused = set()
    for *parents, last in list(places(intact))[1:]:
        for junk in (None, -7, "x", []) if len(parents) < 7 else (None,):
            node = damaged = copy.deepcopy(intact)
            for step in parents:
                node = node[step]
            node[last] = junk
            (tmp_path / "model.json").write_text(json.dumps(damaged))
            try:
                encoder = pf.load(tmp_path / "model.json")
            except pf.InputError:
                refused.add((*parents, last)[0])
                continue
            codes = encoder.set_params(output="integer", release_seed=0).transform(ROWS)
            assert len(encoder.decode(codes)) == len(ROWS)
            pf.export(tmp_path / "server.json", encoder, to="server")
    assert {"channel", "code_shares", "class_given_code", "classes", "quantiser"} <= refused


def rewritten(folder, version, sample="cells", **fields):
    """A sample in a format version, with some fields replaced. `a__b` is the field b within a."""
    path = folder / "model.json"
    path.write_text((SAMPLES / f"model_{sample}_v1.json").read_text())
    if version == 2:
        pf.save(path, pf.load(path))
    document = json.loads(path.read_text())
    document["format_version"] = version
    for place, value in fields.items():
        *parents, last = (int(step) if step.isdigit() else step for step in place.split("__"))
        reduce(getitem, parents, document)[last] = value
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize("quantiser", RECORDED)
def test_a_version_1_model_keeps_its_draws_when_saved_again_and_warns(tmp_path, quantiser):
    encoder = pf.load(rewritten(tmp_path, 2, quantiser))
    with pytest.warns(pf.PrivFairWarning, match="id alone"):
        codes = encoder.transform(ROWS, ids=range(16), key=KEY)
    assert codes[:, 0].tolist() == RECORDED[quantiser][1]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("place", "value", "named"),
    [
        ("groups", "x", "$.groups"),
        ("features_are_named", "no", "$.features_are_named"),
        ("classes__0", [], "$.classes[0]"),
        ("channel__1__0", float("nan"), "$.channel"),
        ("channel__1", [1.0], "$.channel"),
        ("channel", [[1.0]], "channel should have the shape"),
        ("parameters__ldp_epsilon", "1", "$.parameters.ldp_epsilon"),
        ("parameters__privacy", [], "$.parameters.privacy"),
        ("parameters__colour", 1, "colour"),
        ("quantiser__kind", "forest", "$.quantiser.kind"),
        ("quantiser__columns__1__edges__0", "36", "$.quantiser.columns[1].edges[0]"),
        ("quantiser__patterns__1__0", 0.5, "$.quantiser.patterns[1][0]"),
    ],
)
def test_a_field_of_the_wrong_type_is_refused_by_name(tmp_path, version, place, value, named):
    with pytest.raises(pf.InputError, match=rf"model\.json is damaged: .*{re.escape(named)}"):
        pf.load(rewritten(tmp_path, version, **{place: value}))


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("decisions", [0, 1], "decisions does not give"),
        ("decisions", [0, 1, 2, 0], "decisions does not give"),
        ("amounts", {"edges": [1], "means": [1]}, "amounts does not give"),
        ("labels", ["no"], "labels does not give"),
        ("grouping__kept", [["f", "old"]], "grouping does not match"),
        ("parameters__utility", [[1, 0], [1]], "utility does not give"),
        ("promise", [], r"\$\.promise"),
        ("draw_version", 3, r"\$\.draw_version"),
    ],
)
def test_fields_of_version_2_that_do_not_fit_are_refused(tmp_path, place, value, cause):
    with pytest.raises(pf.InputError, match=cause):
        pf.load(rewritten(tmp_path, 2, **{place: value}))


def test_the_schema_lists_every_parameter():
    # No file can hold a user's classifier, and a progress bar is no part of a model.
    saved = set(pf.PrivFairEncoder().get_params()) - {"estimator", "progress"}
    assert set(Parameters.__struct_fields__) == saved


def test_a_model_that_was_changed_no_longer_matches_its_fingerprint(tmp_path):
    with pytest.raises(pf.InputError, match="fingerprint does not match"):
        pf.load(rewritten(tmp_path, 2, quantiser__columns__1__edges__0=37.0))
    # Another program may write 36.0 as 36.
    same = pf.load(rewritten(tmp_path, 2, quantiser__columns__1__edges__0=36))
    assert same.fingerprint_ == pf.load(SAMPLES / "model_cells_v1.json").fingerprint_


def test_the_file_states_the_settings_that_were_fitted(tmp_path):
    X = np.arange(200)[:, None] % 2
    encoder = pf.PrivFairEncoder(alpha=0).fit(X, X[:, 0])
    encoder.set_params(ldp_epsilon=0.1, privacy="js", output="integer")
    pf.save(tmp_path / "model.json", encoder)
    saved = json.loads((tmp_path / "model.json").read_text())["parameters"]
    assert (saved["ldp_epsilon"], saved["privacy"], saved["output"]) == (None, "kl", "integer")
    with pytest.raises(pf.InputError, match=r"Cannot save .*release_seed"):
        pf.save(tmp_path / "model.json", encoder.set_params(release_seed="seven"))


# The ratios of these six rows are at most 3, so ε is log 3 = 1.09861.
PRIVATE = {"channel": [[0.75, 0.25], [0.25, 0.75]] * 3, "code_shares": [0.5, 0.5]}


@pytest.mark.parametrize(
    ("fields", "truth"),
    [
        ({"parameters__ldp_epsilon": 1.098}, math.log(3)),
        ({"parameters__ldp_epsilon": 1.1, "code_shares": [0.95, 0.05]}, math.log(15)),
        ({"parameters__ldp_epsilon": 1.1, "code_shares": [1, 0]}, None),
    ],
)
def test_a_false_epsilon_is_refused_and_in_version_1_corrected(tmp_path, fields, truth):
    cause = rf"states ldp_epsilon=1\.\d+, but .* ε = {truth or math.inf:.6g}"
    with pytest.raises(pf.InputError, match=cause):
        pf.load(rewritten(tmp_path, 2, "scores", **PRIVATE | fields))
    old = rewritten(tmp_path, 1, "scores", **PRIVATE | fields)
    with pytest.raises(pf.InputError, match=cause):
        pf.export(tmp_path / "model.h", old, to="c")
    with pytest.warns(pf.PrivFairWarning, match=cause):
        assert pf.load(old).ldp_epsilon == pytest.approx(truth)


def test_a_true_epsilon_loads_as_it_is_and_is_checked_again_on_export(tmp_path):
    encoder = pf.load(rewritten(tmp_path, 1, "scores", **PRIVATE, parameters__ldp_epsilon=1.1))
    assert encoder.ldp_epsilon == 1.1
    encoder._model = replace(encoder._model, code_shares=np.array([0.95, 0.05]))
    with pytest.raises(pf.InputError, match="states ldp_epsilon"):
        pf.export(tmp_path / "model.h", encoder, to="c")
    with pytest.raises(pf.InputError, match="states ldp_epsilon"):
        pf.save(tmp_path / "model.json", encoder)
