"""The server's file, the command, and the example that joins a device to a server."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import privfair_cvx as pf
from privfair_cvx._present.commands.main import main

EXAMPLE = Path(__file__).parents[3] / "examples" / "loopback"
SAMPLES = Path(__file__).parents[2] / "samples"

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


def people(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"job": rng.choice(["clerk", "cook", "pilot"], 1500)})
    paid = np.where((X["job"] == "pilot") ^ (rng.random(1500) < 0.1), "yes", "no")
    return (
        X,
        pd.Series(paid, name="paid"),
        pd.Series(rng.choice(["women", "men"], 1500), name="sex"),
    )


def fit(seed=0, **settings):
    X, s, z = people(seed)
    return pf.PrivFairEncoder(ldp_epsilon=2, **settings).fit(X, s, sensitive_features=z)


@pytest.fixture(scope="module")
def encoder():
    return fit()


def served(encoder, folder):
    pf.export(folder / "server.json", encoder, to="server")
    return json.loads((folder / "server.json").read_text())


def test_the_server_gets_each_codes_meaning_and_nothing_of_rows_or_groups(encoder, tmp_path):
    file = served(encoder, tmp_path)
    decisions = [code["decision"] for code in file["codes"]]
    assert decisions == encoder.decode(np.arange(encoder.n_codes_)).tolist()
    p_sy = encoder.result_.problem.source.joint.sum(axis=1)
    p_us = (p_sy @ encoder.channel_).T
    for code, masses in zip(file["codes"], p_us, strict=True):
        assert np.multiply(code["probabilities"], masses.sum()) == pytest.approx(masses, abs=1e-6)
    assert (file["label"], file["classes"], file["ldp_epsilon"]) == ("paid", ["no", "yes"], 2)
    assert file["fingerprint"] == encoder.fingerprint_ != fit(seed=1).fingerprint_
    for private in ("sex", "women", "job", "pilot", "channel", "quantiser"):
        assert private not in json.dumps(file)


def test_the_server_gets_the_promise(tmp_path):
    promise = served(SAMPLES / "model_cells_v2.json", tmp_path)["promise"]
    assert "each row for another person" in promise.pop("text")
    assert promise == {
        "assumption": None,
        "confidence": 0.9,
        "budgets": ["total_variation(Z) <= 0.3"],
        "n_rows": 182,
        "strength": 1,
    }


def test_the_decision_on_a_continuous_label_is_the_codes_mean(tmp_path):
    kind = np.arange(600) % 2
    amount = 100 * kind + np.random.default_rng(0).normal(size=600)
    encoder = pf.PrivFairEncoder(alpha=0, n_codes=2, method="newton").fit(kind[:, None], amount)
    decisions = sorted(code["decision"] for code in served(encoder, tmp_path)["codes"])
    assert decisions == pytest.approx([0, 100], abs=0.3)


def test_a_matrix_of_gains_gives_each_code_its_best_action(tmp_path):
    pf.save(tmp_path / "model.json", pf.load(SAMPLES / "model_scores_v1.json"))
    document = json.loads((tmp_path / "model.json").read_text())
    # The two codes give "yes" the chances 0.39 and 0.90. Action 2 hedges.
    document["parameters"]["utility"] = [[1, 0], [0, 1], [0.7, 0.7]]
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert [code["action"] for code in served(tmp_path / "model.json", tmp_path)["codes"]] == [2, 1]


@pytest.mark.parametrize("to", ["python", "c", "server", "vectors"])
def test_the_command_writes_what_the_library_does(encoder, to, tmp_path):
    pf.save(tmp_path / "model.json", encoder)
    pf.export(tmp_path / "direct", encoder, to=to)
    words = ["export", tmp_path / "model.json", "--to", to, "-o", tmp_path / "out"]
    assert main(list(map(str, words))) == 0
    assert (tmp_path / "out").read_bytes() == (tmp_path / "direct").read_bytes()


def test_a_bad_export_is_refused_and_nothing_is_lost(encoder, tmp_path):
    model, out = tmp_path / "model.json", tmp_path / "out"
    pf.save(model, encoder)
    pf.save(tmp_path / "result.json", encoder.result_)
    for path, given, to, cause in [
        (out, encoder, "pyton", "Did you mean 'python'"),
        (out, pf.PrivFairEncoder(), "c", "not fitted"),
        (out, encoder.result_, "c", "Cannot export a Result"),
        (out, tmp_path / "result.json", "c", "not a model"),
        (out, tmp_path / "absent.json", "c", "Cannot read"),
        (encoder, out, "c", "must be a file's path"),
        (model, model, "server", "would be overwritten"),
    ]:
        with pytest.raises(pf.PrivFairError, match=cause):
            pf.export(path, given, to=to)
    assert not out.exists()
    assert pf.load(model).fingerprint_ == encoder.fingerprint_


def test_the_command_imports_neither_scikit_learn_nor_a_solver(encoder, tmp_path):
    pf.save(tmp_path / "model.json", encoder)
    call = "main(['export', sys.argv[1], '--to', 'c', '-o', sys.argv[2]]) or print(*sys.modules)"
    script = f"import sys; from privfair_cvx._present.commands.main import main; {call}"
    words = [sys.executable, "-c", script, tmp_path / "model.json", tmp_path / "model.h"]
    modules = set(subprocess.check_output(words, text=True).split())
    assert "privfair_cvx._encoder.export.c" in modules
    assert not modules & {"sklearn", "cvxpy"}


def test_a_device_and_a_server_on_loopback_reach_the_audits_accuracy(encoder, tmp_path):
    X, s, z = people(2)
    decisions = runpy.run_path(str(EXAMPLE / "run.py"))["decisions"](encoder, X, tmp_path)
    audit = encoder.audit(X, s, sensitive_features=z)
    assert audit.accuracy > audit.baseline_accuracy + 0.1
    # Six standard deviations of 1,500 draws.
    assert (s == decisions).mean() == pytest.approx(audit.accuracy, abs=0.05)


@pytest.mark.slow
def test_the_example_on_adult(real_data):
    environment = os.environ | {"PRIVFAIR_DATA": str(real_data)}
    subprocess.run([sys.executable, EXAMPLE / "run.py"], env=environment, check=True)
