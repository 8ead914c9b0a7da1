import argparse
import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import privfair_cvx as pf
from privfair_cvx._encoder.tables import limits
from privfair_cvx._present.commands.main import main
from privfair_cvx._present.commands.table_options import add_table_arguments, source_from_table

FIT = "fit people.csv --label paid --sensitive sex --features job,age --alpha 2"
ADULT = (
    "age,workclass,fnlwgt,education,education_num,marital_status,occupation,relationship,race,"
    "sex,capital_gain,capital_loss,hours_per_week,native_country,income"
)


def people(n=500):
    rng = np.random.default_rng(0)
    male, job = rng.integers(2, size=n), rng.integers(3, size=n)
    return pd.DataFrame(
        {
            "id": [f"{at:05}" for at in range(n)],
            "job": np.array(["clerk", "cook", "pilot"])[job],
            "age": (rng.uniform(20, 50, size=n) + 15 * male).round(1),
            "sex": np.where(male, "m", "f"),
            "paid": (rng.random(n) < 0.05 + 0.35 * job + 0.2 * male).astype(int),
        }
    )


@pytest.fixture(scope="module")
def encoder():
    table = people()
    fitted = pf.PrivFairEncoder(alpha=2)
    return fitted.fit(table[["job", "age"]], table["paid"], sensitive_features=table["sex"])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, encoder):
    """Runs a command in a folder with people.csv and model.json, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    people().to_csv("people.csv", index=False)
    pf.save("model.json", encoder)

    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr()
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_fit_gives_the_librarys_model_from_any_format(run, encoder, monkeypatch, suffix):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 500)
    people().to_csv("people.tsv", sep="\t", decimal=",", index=False, encoding="utf-16")
    people().to_parquet("people.parquet")
    people().to_excel("people.xlsx", index=False)
    figures = json.loads(run(FIT.replace("csv", suffix) + " --json -o new.json").out)
    assert figures["n_rows"] == 500
    for name in ("objective", "utility", "leakage", "unfairness"):
        assert figures[name] == pytest.approx(getattr(encoder.result_, name), abs=1e-12)
    loaded = pf.load("new.json")
    assert loaded.channel_table().equals(encoder.channel_table())
    assert loaded.classes_.tolist() == [0, 1]


def test_by_default_the_features_are_the_other_columns_less_ids(run):
    printed = run("fit people.csv --label PAID --sensitive sex --json -o new.json")
    assert sorted(json.loads(printed.out)["features"]) == ["age", "job"]
    assert "as with an id: 'id'" in printed.err
    printed = run("fit people.csv --label paid --sensitive sex --exclude id,age -o new.json")
    assert "1 features" in printed.out


def test_fit_takes_budgets_and_writes_a_proof(run):
    options = "--max-leakage 0.2 --fairness equalized_odds --certificate proof.json"
    figures = json.loads(run(f"{FIT} {options} --json -o new.json").out)
    assert 0.199 < figures["leakage"] <= 0.2 + 1e-12
    assert figures["prices"]["max_leakage"] > 0
    assert pf.verify("proof.json").ok


def test_a_weight_column_counts_as_repeated_rows(run, encoder):
    counted = people().groupby(["job", "age", "sex", "paid"]).size().reset_index(name="n")
    counted.to_csv("people.csv", index=False)
    figures = json.loads(run(f"{FIT} --sample-weight n --json -o new.json").out)
    assert figures["objective"] == pytest.approx(encoder.result_.objective, abs=1e-9)


def test_the_source_of_a_table_is_the_one_that_fit_solves(run, encoder):
    parser = argparse.ArgumentParser()
    add_table_arguments(parser)
    source = source_from_table("people.csv", parser.parse_args(FIT.split()[2:-2]))
    assert np.array_equal(source.joint, encoder.result_.problem.source.joint)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_transform_keeps_rows_aligned_and_agrees_with_the_library(
    run, encoder, monkeypatch, tmp_path, suffix
):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 500)
    new = people()[["id", "age", "job"]]
    new.loc[7, ["age", "job"]] = None
    new.to_csv("new.csv", index=False)
    (tmp_path / "key").write_text("a key that is for tests only\n")
    printed = run(f"transform model.json new.csv --keep id --id id --key-file key -o out.{suffix}")
    assert "1 row(s) hold values unseen" in printed.err
    read = {"csv": pd.read_csv, "xlsx": pd.read_excel}.get(suffix)
    out = read(f"out.{suffix}", dtype={"id": str}) if read else pd.read_parquet("out.parquet")
    with pytest.warns(pf.PrivFairWarning):
        codes = encoder.transform(
            new, ids=new["id"].astype(int), key="a key that is for tests only"
        )
    assert out.to_dict("list") == {"id": new["id"].tolist(), "code": codes.argmax(1).tolist()}


def test_kept_parquet_columns_keep_their_types_and_gaps(run, tmp_path):
    kept = {
        "n": pd.array([2**60 + 1, None], dtype="Int64"),
        "x": pd.array([None, 0.1], dtype="Float32"),
        "day": pd.to_datetime(["2024-01-31", None]),
    }
    people(2).assign(**kept).to_parquet("new.parquet")
    run("transform model.json new.parquet --keep n,x,day -o out.parquet")
    assert pq.read_table("out.parquet", columns=[*kept]) == pq.read_table(
        "new.parquet", columns=[*kept]
    )
    run("transform model.json new.parquet --keep n,x -o out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert [line.rpartition(",")[0] for line in lines] == ["n,x", f"{2**60 + 1},", ",0.1"]


def test_a_seed_saved_in_a_model_does_not_make_the_command_predictable(run, tmp_path):
    pf.save("seeded.json", pf.load("model.json").set_params(release_seed=3))

    def release(options=""):
        run(f"transform seeded.json people.csv -o out.csv {options}")
        return (tmp_path / "out.csv").read_text()

    assert release() != release()
    assert release("--release-seed 3") == release("--release-seed 3")


def test_a_table_with_no_rows_gives_a_header(run, tmp_path):
    (tmp_path / "none.csv").write_text("job,age\n")
    run("transform model.json none.csv -o out.csv")
    assert (tmp_path / "out.csv").read_text() == "code\n"


@pytest.mark.parametrize(
    "command", ["transform model.json people.csv", f"{FIT} --bins 2 --method newton"]
)
def test_memory_does_not_grow_with_the_file(run, monkeypatch, command):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 2500)
    run(f"{command} -o out")
    peaks = []
    for copies in (16, 192):  # Even the smaller file has enough blocks to fill every buffer.
        pd.concat([people()] * copies).to_csv("people.csv", index=False)
        tracemalloc.start()
        run(f"{command} --encoding utf-8 -o out")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.6 * peaks[0]


def test_audit_takes_its_columns_from_the_model_and_agrees_with_the_library(run, encoder):
    table = people()
    expected = encoder.audit(table, table["paid"], sensitive_features=table["sex"])
    figures = json.loads(run("audit model.json people.csv --json").out)
    assert figures["parity_bound"] == pytest.approx(expected.parity_bound)
    assert [group["name"] for group in figures["groups"]] == ["f", "m"]
    assert run("audit model.json people.csv").out == f"{expected}\n"


def test_a_model_remembers_the_names_of_a_file_with_no_header(run, tmp_path):
    text = people().assign(paid=np.where(people()["paid"], "yes", "no"))
    lines = text.to_csv(header=False, index=False).replace(",", ", ").splitlines()
    (tmp_path / "people.csv").write_text("\n".join(lines))
    (tmp_path / "test.csv").write_text("|a comment\n" + ".\n".join(lines) + ".\n\n")
    run(f"{FIT} --names id,job,age,sex,paid -o new.json")
    dotted = run("audit new.json test.csv")
    assert dotted.out == run("audit new.json people.csv").out
    assert "Audit of 500 rows" in dotted.out
    assert "'yes.' to 'yes'" in dotted.err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit people.csv --label pay --sensitive sex", "Did you mean 'paid'"),
        ("fit people.csv --label id --sensitive sex", "Too many classes"),
        ("fit people.csv --label sex --sensitive sex", "both the label and sensitive"),
        ("fit nowhere.csv --label paid --sensitive sex", "Cannot read nowhere.csv"),
        (f"{FIT} --exclude job,age", "no column left"),
        (f"{FIT} --sample-weight job", "weight must be"),
        (f"{FIT} --beta -1", "beta"),
        (f"{FIT} --seed -1", "seed"),
        (f"{FIT} --method amdm", "Did you mean 'admm'"),
        ("transform model.json cut.csv", "Row 502"),
        ("transform cut.csv people.csv", "not JSON"),
        ("transform model.json people.csv --keep idd", "Did you mean 'id'"),
        ("transform model.json people.csv --id id", "both --id and --key-file"),
        ("transform model.json out.csv", "out.csv"),
    ],
)
def test_bad_input_is_one_line_and_leaves_the_output_alone(run, tmp_path, command, cause):
    (tmp_path / "cut.csv").write_text((tmp_path / "people.csv").read_text() + "00500,cook")
    (tmp_path / "out.csv").write_text("old")
    (line,) = run(f"{command} -o out.csv", status=2).err.splitlines()
    assert cause in line
    assert (tmp_path / "out.csv").read_text() == "old"


def test_compas_is_fitted_and_then_encoded_without_label_or_race(run, real_data):
    features = ["age_cat", "priors_count", "c_charge_degree", "sex"]
    options = f"--label two_year_recid --sensitive race --features {','.join(features)}"
    printed = run(f"fit {real_data}/compas.csv {options} --alpha 2 --beta 0.02 --json -o new.json")
    assert json.loads(printed.out)["n_rows"] == 7214
    assert json.loads(printed.out)["utility"] > 0.01
    pd.read_csv(real_data / "compas.csv")[features].to_csv("new.csv", index=False)
    run("transform new.json new.csv -o codes.csv")
    assert len(pd.read_csv("codes.csv")) == 7214


@pytest.mark.slow
def test_a_model_of_raw_adult_data_audits_raw_adult_test(run, real_data):
    options = f"--names {ADULT} --label income --sensitive sex --exclude fnlwgt"
    run(f"fit {real_data}/adult.data {options} -o new.json")
    printed = run(f"audit new.json {real_data}/adult.test --json")
    figures = json.loads(printed.out)
    assert "'>50K.' to '>50K'" in printed.err
    assert figures["n_rows"] == 16281
    assert figures["accuracy"] > 0.84
    assert figures["parity_difference"] < 0.03
