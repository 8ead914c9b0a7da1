"""demo, solve, verify and frontier, as a user runs them."""

import itertools
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from known import binary_symmetric, mrs_gerber

import privfair_cvx as pf
from privfair_cvx._present.commands.main import main

EXAMPLE = Path(__file__).parents[3] / "examples" / "binary_symmetric.toml"
BEST = 0.1610055107


def privfair(capsys, *words):
    try:
        code = main([str(word) for word in words])
    except SystemExit as stop:
        code = stop.code
    return code, *capsys.readouterr()


def test_the_demo_runs_algorithm_1_swaps_the_divergence_and_verifies(capsys):
    code, out, _ = privfair(capsys, "demo")
    rows = [line.split() for line in out.splitlines() if line.startswith(("Algorithm", "Global"))]
    local, best, swapped = (float(row[2]) for row in rows)
    assert code == 0
    assert [row[-1] for row in rows] == ["converged", "optimal", "optimal"]
    assert (local, best) == (pytest.approx(0.1351687, abs=1e-4), pytest.approx(0.1351687, abs=1e-6))
    assert "divergence=hellinger" in out
    proved = re.search(r"(\S+) nats <= optimum <= (\S+) nats", out)
    assert list(map(float, proved.groups())) == pytest.approx([swapped] * 2, abs=1e-6)
    assert out.splitlines()[-1].startswith("Verified")


def test_solve_then_verify_then_forge(capsys, tmp_path):
    proof = tmp_path / "proof.json"
    code, out, _ = privfair(
        capsys, "solve", EXAMPLE, "--method", "newton", "--certificate", proof, "--json"
    )
    assert code == 0
    assert json.loads(out)["objective"] == pytest.approx(BEST, abs=1e-7)
    assert json.loads(out)["status"] == "optimal"
    code, out, _ = privfair(capsys, "verify", proof)
    assert (code, "Verified" in out) == (0, True)

    document = json.loads(proof.read_text())
    document["certificate"]["upper_bound"] -= 0.01
    proof.write_text(json.dumps(document))
    code, out, _ = privfair(capsys, "verify", proof)
    assert (code, "'bound'" in out) == (1, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json_problem_with_method_settings(capsys, tmp_path, encoding):
    declared = {
        "source": {"joint": binary_symmetric().joint.tolist()},
        "beta": 0.3,
        "method": {"name": "joint", "solver": "scs"},
    }
    path = tmp_path / "problem.json"
    path.write_text(json.dumps(declared), encoding=encoding)
    assert privfair(capsys, "solve", path, "-o", tmp_path / "result.json")[0] == 0
    result = pf.load(tmp_path / "result.json")
    assert (result.method, result.objective) == ("joint", pytest.approx(BEST, abs=1e-5))


def test_a_budget_flag_replaces_the_files_weight(capsys):
    _, out, _ = privfair(capsys, "solve", EXAMPLE, "--max-leakage", 0.2, "--json")
    assert json.loads(out)["utility"] == pytest.approx(mrs_gerber(0.2), abs=1e-6)


@pytest.mark.parametrize(
    ("edit", "flags", "cause"),
    [
        (("alpha", "alhpa"), [], "Did you mean 'alpha'"),
        (("0.9, 0.1], [0.9", "0.8, 0.1], [0.9"), [], "sums to 0.9"),
        (("[0.5, 0.5]", "[nan, 0.5]"), [], "NaN"),
        (("0.9]],\n]", ""), [], "truncated"),
        (("[source]", "[source]\nfloor = 0"), [], "Move it above"),
        (("beta = 0.3", 'method = {name = "admm", roh = 1}'), [], "Did you mean 'rho'"),
        (("", ""), ["--alpha", "-1"], "negative"),
        (("", ""), ["--alpha", "x"], "invalid float"),
        (("", ""), ["--method", "amdm"], "Did you mean 'admm'"),
        (("", ""), ["--certificate", "nowhere/proof.json"], "does not exist"),
    ],
)
def test_bad_input_is_one_line_and_leaves_the_output_alone(capsys, tmp_path, edit, flags, cause):
    problem, output = tmp_path / "problem.toml", tmp_path / "result.json"
    problem.write_text(EXAMPLE.read_text().replace(*edit))
    output.write_text("precious")
    code, out, err = privfair(capsys, "solve", problem, "-o", output, *flags)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert output.read_text() == "precious"


def test_an_output_never_replaces_the_input(capsys, tmp_path):
    problem = tmp_path / "problem.toml"
    problem.write_text(EXAMPLE.read_text())
    assert privfair(capsys, "solve", problem, "-o", problem)[0] == 2
    assert problem.read_text() == EXAMPLE.read_text()


def test_a_frontier_of_a_declared_problem(capsys, tmp_path):
    flags = ["--beta", "0.3,0.7", "--critical-beta", "--json", "-o", tmp_path / "front.csv"]
    code, out, _ = privfair(capsys, "frontier", EXAMPLE, *flags)
    assert code == 0
    assert json.loads(out)["critical_beta"] == pytest.approx(0.64, abs=0.002)
    assert list(pd.read_csv(tmp_path / "front.csv").objective) == pytest.approx([BEST, 0], abs=1e-6)


def test_a_frontier_of_a_table(capsys, tmp_path):
    rows = [(y, y ^ (k < 10), k % 2) for y in (0, 1) for k in range(100)]
    pd.DataFrame(rows, columns=["y", "s", "z"]).to_csv(tmp_path / "table.csv", index=False)
    flags = ["--label", "s", "--sensitive", "z", "--beta", "0.3", "--min-count", 1, "--json"]
    _, out, _ = privfair(capsys, "frontier", tmp_path / "table.csv", *flags)
    assert json.loads(out)["points"][0]["objective"] == pytest.approx(BEST, abs=1e-6)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "privfair_cvx", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "frontier" in done.stdout
    assert "argparse" in loaded
    assert not loaded & {"numpy", "scipy", "pandas", "sklearn", "cvxpy", "matplotlib", "joblib"}


@pytest.mark.parametrize(
    ("method", "stage"),
    [
        ("global", "privfair_cvx._solve.local.run.Run.step"),
        ("newton", "privfair_cvx._solve.local.run.Run.step"),
        ("newton", "privfair_cvx._solve.certifying.certify"),
        ("global", "privfair_cvx._files.saving.write_document"),
    ],
)
def test_ctrl_c_at_any_stage_still_writes_both_files(capsys, tmp_path, monkeypatch, method, stage):
    original, calls = pkgutil.resolve_name(stage), itertools.count(1)

    def interrupted(*arguments):
        if next(calls) == (2 if stage.endswith("step") else 1):
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(stage, interrupted)
    proof, output = tmp_path / "proof.json", tmp_path / "result.json"
    flags = ["--method", method, "--certificate", proof, "-o", output]
    code, _, err = privfair(capsys, "solve", EXAMPLE, *flags)
    assert (code, pf.load(proof).status, pf.load(output).status) == (130, *["interrupted"] * 2)
    assert pf.verify(proof).ok
    assert ("no proof of a bound" in err) == (pf.load(proof).certificate is None)


def test_the_solver_flag_joins_a_files_method_and_a_missing_cone_is_named(capsys, tmp_path):
    pytest.importorskip("ecos")
    path = tmp_path / "problem.toml"
    path.write_text('method = {name = "joint", max_iterations = 1}\n' + EXAMPLE.read_text())
    flags = ["--solver", "ecos", "--privacy", "power:1.37", "--codes", 2, "--json"]
    code, out, _ = privfair(capsys, "solve", path, *flags)
    assert (code, json.loads(out)["fallbacks"]) == (0, {"ECOS has no power cone; used CLARABEL": 1})


@pytest.mark.parametrize("command", ["solve", "frontier"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [(["SCS"], "Add --method admm or joint"), (["SCZ", "--method", "admm"], "Did you mean 'SCS'")],
)
def test_a_solver_that_would_not_be_used_is_refused(capsys, command, flags, message):
    code, _, err = privfair(capsys, command, EXAMPLE, "--beta", 0.3, "--solver", *flags)
    assert code == 2
    assert message in err
