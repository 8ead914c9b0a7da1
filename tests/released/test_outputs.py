"""What the released manual tells programs to read: statuses, and the keys of --json."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known import slides

import privfair_cvx as pf
from privfair_cvx._present.commands.main import main

PROBLEM = Path(__file__).parents[2] / "examples" / "binary_symmetric.toml"
FIGURES = {"objective", "utility", "leakage", "unfairness"}

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


@pytest.mark.parametrize(
    ("status", "method", "start"),
    [
        ("optimal", "global", None),
        ("converged", "newton", None),
        ("iteration_limit", pf.Newton(max_iterations=1), None),
        ("oscillating", pf.Gradient(step=100, max_iterations=100), None),
        ("worse_than_constant", pf.Gradient(step=1e-9, max_iterations=1), np.eye(4)[[0, 1, 2] * 3]),
    ],
)
def test_each_status_keeps_its_name(status, method, start):
    assert slides(n_codes=4).solve(method, start=start).status == status


@pytest.fixture
def printed(capsys):
    def run(*words):
        capsys.readouterr()
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_the_keys_of_solve_frontier_and_verify(printed, tmp_path):
    proof = tmp_path / "proof.json"
    solved = printed("solve", PROBLEM, "--max-leakage", 0.1, "--certificate", proof)
    assert solved.keys() >= FIGURES | {"method", "status", "collapsed", "message", "prices"}
    assert solved.keys() >= {"upper_bound", "global_gap"}
    assert list(solved["prices"]) == ["max_leakage"]
    assert printed("verify", proof).keys() >= {
        *("ok", "optimal", "global_gap", "passed", "failed", "message")
    }
    saved = json.loads(proof.read_text())
    assert len(saved["channel"]) == 2
    assert saved["certificate"]["upper_bound"] == solved["upper_bound"]

    swept = printed("frontier", PROBLEM, "--beta", "0.1,0.3")
    assert swept.keys() >= {"points", "critical_beta"}
    assert swept["points"][0].keys() >= FIGURES | {
        *("beta", "total_variation", "global_gap", "n_codes", "status", "collapsed"),
        *("pareto", "error"),
    }


def test_the_keys_of_fit_and_audit(printed, tmp_path):
    rng = np.random.default_rng(0)
    job = rng.choice(["clerk", "cook", "pilot"], 600)
    paid = (job == "pilot") ^ (rng.random(600) < 0.2)
    table, model = tmp_path / "people.csv", tmp_path / "model.json"
    pd.DataFrame({"job": job, "sex": rng.choice(["f", "m"], 600), "paid": paid}).to_csv(
        table, index=False
    )
    fitted = printed("fit", table, "--label", "paid", "--sensitive", "sex", "-o", model)
    assert fitted.keys() >= FIGURES | {
        *("status", "collapsed", "global_gap", "prices", "n_rows", "n_symbols", "n_codes"),
        *("quantiser", "features", "classes", "groups"),
    }
    audited = printed("audit", model, table)
    assert audited.keys() >= {
        *("accuracy", "baseline_accuracy", "classes", "equalized_odds_difference", "fairness"),
        *("groups", "label", "leakage", "n_rows", "n_unseen", "parity_bound", "parity_difference"),
        *("privacy", "sensitive", "sensitive_accuracy", "sensitive_baseline", "total_variation"),
        *("unfairness", "utility"),
    }
    assert audited["groups"][0].keys() >= {
        *("accuracy", "code_shares", "label_rates", "n_rows", "name", "prediction_rates"),
        *("recalls", "share"),
    }
