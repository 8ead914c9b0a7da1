"""What programs read from release 0.1: statuses, the keys of --json, and the sample files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known import binary_symmetric, slides

import privfair_cvx as pf
from privfair_cvx._present.commands.main import main

SAMPLES = Path(__file__).parents[1] / "samples"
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


def test_the_result_of_format_version_1_loads_whole():
    result = pf.load(SAMPLES / "result-v1.json")
    problem, certificate = result.problem, result.certificate
    np.testing.assert_allclose(problem.source.joint, binary_symmetric().joint, atol=1e-16)
    assert (problem.alpha, problem.beta, problem.n_codes, problem.floor) == (3, 0.3, 2, 1e-9)
    assert (problem.privacy, problem.fairness) == ("kl", "demographic_parity")
    assert result.channel[0].tolist() == [0.9969345641100519, 0.0030654358899481486]
    assert (result.objective, result.utility) == (0.1610055082563643, 0.36271350540793934)
    assert (result.leakage, result.unfairness) == (0.6723599905052501, 0)
    assert (result.method, result.status, result.collapsed) == ("admm", "converged", False)
    assert (len(result.history), result.history[0].leakage) == (5, 0.368064207168497)
    assert [block.name for block in result.blocks] == ["row 0", "row 1", "marginal"]
    assert result.blocks[0].dual_bound == 0.09601905454868273
    assert (certificate.upper_bound, certificate.tolerance) == (0.16205148705864986, 1e-4)
    assert certificate.stationarity_gap == 1.9306997477319424e-06
    assert (certificate.optimal, certificate.limited, certificate.n_cells) == (False, True, 32)


def test_the_certificate_and_frontier_of_format_version_1_load_whole():
    certificate = pf.load(SAMPLES / "certificate-v1.json")
    assert (certificate.objective, certificate.feasible) == (0.16100551073156852, True)
    assert certificate.global_gap == 0.0010459763270831979
    front = pf.load(SAMPLES / "frontier-v1.json")
    assert [point.settings for point in front] == [{"beta": 0.3}, {"beta": 0.7}]
    assert [point.result.problem.beta for point in front] == [0.3, 0.7]
    assert (front[0].result.utility, front[0].result.method) == (0.3627256689051972, "joint")


@pytest.mark.parametrize(
    ("kind", "gap", "checks"),
    [
        ("result", 0.0010459788022853522, ["blocks", "cover", "bound", "verdict"]),
        ("certificate", 0.0010459763270832811, ["cover", "bound", "verdict"]),
        ("frontier", None, ["blocks", "verdict"]),
    ],
)
def test_format_version_1_verifies_as_it_did_and_after_saving_again(kind, gap, checks, tmp_path):
    sample, again = SAMPLES / f"{kind}-v1.json", tmp_path / "again.json"
    pf.save(again, pf.load(sample))
    for found in map(pf.verify, (sample, again)):
        assert (found.ok, found.optimal, found.failed) == (True, False, None)
        assert found.global_gap == pytest.approx(gap, abs=1e-13)
        assert set(found.passed) >= {"numbers", "source", "feasibility", "terms", *checks}
