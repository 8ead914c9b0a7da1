import dataclasses
import json
import re

import numpy as np
import pandas as pd
import pytest

import privfair_cvx as pf
from privfair_cvx._present.commands.main import main
from privfair_cvx._solve.program import Solvable

FIT = ["fit", "train.csv", "--label", "paid", "--sensitive", "sex", "-o", "model.json"]
FAIR = ["--utility", "accuracy", "--max-total-variation", "0.1"]


def people(n, seed, lean=0.15):
    rng = np.random.default_rng(seed)
    is_male = rng.random(n) < 0.5
    grade = rng.binomial(5, 0.4 + lean * is_male)
    paid = np.where(rng.random(n) < grade / 5, "yes", "no")
    return pd.DataFrame({"grade": grade, "sex": np.where(is_male, "m", "f"), "paid": paid})


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people(6_000, 0).to_csv("train.csv", index=False)
    return tmp_path


def test_the_command_makes_the_librarys_promise(capsys):
    within = "total_variation(Z, given={S: yes}) <= 0.2"
    flags = ["--subject-to", within, "--confidence", "0.9", "--min-group-size", "50"]
    assert main([*FIT, "--utility", "[[1, 0], [0, 2]]", *FAIR[2:], *flags]) == 0
    assert re.search(r"Promise: With 90% confidence.* on 1,\d+ people", capsys.readouterr().out)
    table = pd.read_csv("train.csv")
    encoder = pf.PrivFairEncoder(
        utility=[[1, 0], [0, 2]], max_total_variation=0.1, subject_to=within, confidence=0.9
    ).fit(table[["grade"]], table["paid"], sensitive_features=table["sex"])
    saved = pf.load("model.json")
    assert (saved.promise_, saved.fingerprint_) == (encoder.promise_, encoder.fingerprint_)


def test_a_weakened_model_has_a_certificate_of_its_own(capsys):
    flags = ["--confidence", "0.95", "--certificate", "proof.json", "--json"]
    assert main([*FIT, *FAIR[:3], "0.02", *flags]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["status"], printed["n_rows"]) == ("weakened", 6_000)
    assert np.array_equal(pf.load("proof.json").channel, pf.load("model.json").channel_)
    assert pf.verify("proof.json").global_gap == pytest.approx(printed["global_gap"], abs=1e-6)


@pytest.mark.parametrize(
    ("n", "lean", "status", "verdict"),
    [(20_000, 0.05, 0, None), (200, 0.15, 3, "unconfirmed"), (20_000, 0.4, 1, "refuted")],
)
def test_a_check_guards_a_deployment(capsys, n, lean, status, verdict):
    assert main([*FIT, *FAIR]) == 0
    people(n, 1, lean).to_csv("new.csv", index=False)
    assert main(["audit", "model.json", "new.csv"]) == 0
    capsys.readouterr()
    assert main(["audit", "model.json", "new.csv", "--check", "--json"]) == status
    printed = capsys.readouterr()
    assert json.loads(printed.out)["budgets"][0]["verdict"] == (verdict or "confirmed")
    assert (f"total_variation(Z) <= 0.1: {verdict}" in printed.err) == bool(status)


def test_a_check_needs_a_budget_and_takes_one_of_your_own(capsys):
    assert main([*FIT, "--utility", "accuracy"]) == 0
    check = ["audit", "model.json", "train.csv", "--check"]
    assert main(check) == 2
    assert "no budget" in capsys.readouterr().err
    assert main([*check, "--subject-to", "total_variation(Z) <= 0.2"]) == 3  # The training file.
    people(6_000, 1).to_csv("train.csv", index=False)
    assert main([*check, "--subject-to", "total_variation(Z) <= 0.2"]) == 0
    assert main([*check, "--subject-to", "accuracy(S) >= 0.9"]) == 1
    assert main([*check, "--subject-to", "ldp() <= 1", "--json"]) == 1


@pytest.mark.parametrize("utility", ["[[1, 0], [0", "[1, 2]", "gains"])
def test_a_bad_utility_is_one_line(capsys, utility):
    assert main([*FIT, "--utility", utility]) == 2
    assert re.fullmatch(r"privfair: error: .*utility.*\n", capsys.readouterr().err)


def test_an_infinite_price_is_written_as_such(capsys):
    assert main([*FIT, "--max-unfairness", "0", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["prices"]["max_unfairness"] == "inf"


def test_an_interrupted_solve_leaves_the_old_model(here, monkeypatch):
    assert main([*FIT, *FAIR]) == 0
    before, table = (here / "model.json").read_bytes(), pd.read_csv("train.csv")
    encoder = pf.load("model.json").set_params(utility="information", method="joint")
    fingerprint, solve = encoder.fingerprint_, Solvable._solve

    def interrupted(*arguments, **options):
        return dataclasses.replace(solve(*arguments, **options), status="interrupted")

    monkeypatch.setattr(Solvable, "_solve", interrupted)
    assert main([*FIT, "--method", "joint", "--report", "page.html"]) == 130
    assert sorted(path.name for path in here.iterdir()) == ["model.json", "train.csv"]
    assert (here / "model.json").read_bytes() == before
    with pytest.raises(KeyboardInterrupt):
        encoder.fit(table[["grade"]], table["paid"], sensitive_features=table["sex"])
    assert encoder.fingerprint_ == fingerprint


def test_a_file_states_the_settings_that_were_fitted():
    table = pd.read_csv("train.csv")
    encoder = pf.PrivFairEncoder(utility="accuracy", max_total_variation=0.1)
    encoder.fit(table[["grade"]], table["paid"], sensitive_features=table["sex"])
    pf.save("model.json", encoder.set_params(ldp_epsilon=0.1, confidence=0.99, output="integer"))
    saved = pf.load("model.json")
    assert (saved.ldp_epsilon, saved.confidence, saved.output) == (None, None, "integer")
