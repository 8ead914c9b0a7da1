"""Values keep their identity and rows their partners, from a table to a model and back."""

import datetime
import json
import subprocess
import sys
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import privfair_cvx as pf
from privfair_cvx._encoder.quantise.census import Census
from privfair_cvx._encoder.quantise.levels import Levels
from privfair_cvx._encoder.tables import limits
from privfair_cvx._encoder.tables.batches import Numbering, label_array
from privfair_cvx._encoder.tables.frames import as_frame
from privfair_cvx._files.labels import label_from_json, label_to_json
from privfair_cvx._present.commands.main import main

N = 120
ROWS = np.arange(N)
SEX = np.array(["f", "m"])[ROWS // 2 % 2]
DAYS = pd.Series(pd.date_range("2019-01-01", periods=N, freq="9D"))
EARLY = np.where(ROWS < N / 2, "yes", "no")
QUICK = {"alpha": 0, "beta": 0.001, "method": "newton", "output": "integer"}


def column_of(cells):
    return as_frame(cells, "x", allow_vector=True).column(0)


def levels_of(cells, n_bins=200, min_count=1, weights=None):
    """The levels of a column, as they come back from a file."""
    census, column = Census("x", 0), column_of(cells)
    weights = np.ones(len(column)) if weights is None else weights
    census.add(column, weights, np.ones(len(column)) if (weights % 1).any() else weights)
    return Levels.from_json(json.loads(json.dumps(census.levels(n_bins, 1, min_count).to_json())))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr()
        return capsys.readouterr()

    return run


def spelled(form):
    return DAYS.dt.strftime(form).tolist()


NANOSECONDS = pd.Series(pd.Timestamp("2024-03-31 23:59:59.99999995") + pd.to_timedelta(ROWS))
RISING = {
    "integers past 2**53": ROWS + 2**60,
    "their text": [str(n + 10**25) for n in range(N)],
    "with a type for gaps": pd.Series(ROWS + 2**60, dtype="Int64"),
    "unsigned": ROWS.astype(np.uint64) + np.uint64(2**63),
    "128 bits": pl.Series([n + 2**100 for n in range(N)], dtype=pl.Int128),
    "decimals": [1 + Decimal(n) / 10**20 for n in range(N)],
    "arrow decimals": pa.array([1 + Decimal(n) / 10**20 for n in range(N)]),
    "half floats": ROWS.astype(np.float16),
    "long floats": 1 + ROWS * np.finfo(np.longdouble).eps,
    "big-endian": ROWS.astype(">i4"),
    "sparse": pd.Series(ROWS, dtype=pd.SparseDtype(float, 0)),
    "nanoseconds": NANOSECONDS,
    "in a zone": NANOSECONDS.dt.tz_localize("Asia/Tokyo"),
    "as text": NANOSECONDS.astype(str),
    "in polars": pl.Series(NANOSECONDS.to_numpy()),
    "seconds": pd.Series(pd.date_range("2023-12-31 23:59", periods=N, freq="s")),
    "as clocks go back": pd.date_range("2023-10-29", periods=N, freq="3min", tz="CET").astype(str),
    "numpy days": list(np.datetime64("1500-01-01") + 3000 * ROWS),
    "dates": pl.Series(DAYS.dt.date.tolist()),
    "months": pd.Series(pd.period_range("2019-01", periods=N, freq="M")),
    "quarters as text": pd.period_range("1995", periods=N, freq="Q").astype(str),
    "durations": pd.Series(pd.to_timedelta(ROWS - 60) + pd.Timedelta(days=900)),
    "negative durations": [datetime.timedelta(hours=n - 60) for n in range(N)],
    "times of day": [datetime.time(n // 6, 0, 0, n % 6) for n in range(N)],
    "finer ones": pa.array(ROWS + 10**12, pa.time64("ns")),
    "a clock of 12 hours": pd.date_range("2020", periods=N, freq="11min").strftime("%I:%M %p"),
}


@pytest.mark.parametrize("kind", RISING)
def test_rising_values_of_any_type_stay_apart_and_in_order(kind):
    levels = levels_of(RISING[kind])
    assert levels.n_bins == N
    assert levels.assign(column_of(RISING[kind])).tolist() == ROWS.tolist()


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series([[1], [2], None]),
        pd.Series([{"a": 1}, {"a": 2}, None]),
        pd.Series([b"\xff", b"\xfe", None]),
        pd.Series([pd.Interval(0, 1), pd.Interval(1, 2), None]),
        pd.Series([True, False, None], dtype="boolean"),
        pd.Series([1.5, 2.5, np.nan], dtype="Sparse[float32]"),
        pd.Series(["a", "b", None], dtype="Sparse[object]"),
        pd.Series(["1E400", "2E400", ""]),
        pd.Categorical([1.5, 2.5, None]),
        pa.array([[1], [2], None]),
        pa.array([{"a": 1}, {"a": 2}, None]),
        pa.array(["a", "b", None]).dictionary_encode(),
        pa.array(np.array([1, 2, np.nan], np.float16)),
        pa.chunked_array([[1], [2, None]], pa.duration("ms")),
        pl.Series(["a", "b", None], dtype=pl.Enum(["a", "b"])),
        pl.Series([[1], [2], None]),
        pl.Series([frozenset("a"), frozenset("b"), None], dtype=pl.Object),
        pl.Series([datetime.time(1), datetime.time(2), None]),
        np.ma.masked_equal([1, 2, 3], 3),
        np.array([b"a", b"b", b""]),
    ],
    ids=lambda cells: f"{type(cells).__name__} of {getattr(cells, 'type', None) or cells.dtype}",
)
def test_any_type_gives_two_values_and_a_gap(cells):
    column = column_of(cells)
    first, second, gap = map(column.key, column.index)
    assert gap is None
    assert len({first, second, gap}) == 3


@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d. %m. %Y", "%Y.%m.%d", "%Y/%m/%d"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%d%b%Y", "%Y年%m月%d日"),
        *("%d/%m/%Y 00:00", "%m/%d/%Y 12:00:00 AM", "%Y-%m-%dT01:00:00+01:00", "%Y-%m-%d %H:%M:%S"),
    ],
)
def test_each_spelling_of_dates_gives_the_bins_of_iso_dates(form):
    for cells in (spelled(form), [text.lstrip("0") for text in spelled(form)]):
        assert levels_of(cells, 7).edges.tolist() == levels_of(DAYS, 7).edges.tolist()


def test_years_of_two_digits_are_read_with_a_note_unless_they_may_lead():
    with pytest.warns(pf.PrivFairWarning, match="1930 to 2029"):
        assert levels_of(spelled("%d/%m/%y")).edges.tolist() == levels_of(DAYS).edges.tolist()
    assert levels_of(spelled("%y/%m/%d")).edges is None


def test_a_model_remembers_which_comes_first_and_a_clear_column_overrules_it():
    day_first = levels_of(spelled("%d/%m/%Y"))
    march = day_first.assign(column_of(["2020-03-04"]))[0]
    assert day_first.assign(column_of(["04/03/2020"]))[0] == march
    assert day_first.assign(column_of(["03/04/2020", "03/24/2020"]))[0] == march


@pytest.mark.parametrize(
    ("fitted", "cells", "cause"),
    [
        (DAYS, ["04/03/2020"], "'04/03/2020', do not settle"),
        (spelled("%d/%m/%Y"), ["24/03/2020", "03/24/2020"], "do not settle"),
        (DAYS, [43_900], "held dates in training.*43900"),
        (ROWS + 43_900, ["2020-03-04"], "now holds dates"),
        (DAYS, ["24/03/2020", datetime.date(2020, 4, 3), datetime.date(2020, 5, 4)], "swapped"),
    ],
)
def test_dates_that_would_be_misread_are_refused(fitted, cells, cause):
    with pytest.raises(pf.InputError, match=cause):
        levels_of(fitted).assign(column_of(cells))


def test_dates_that_nothing_settles_are_text_with_a_note():
    X = pd.DataFrame({"hired": [f"0{n % 3 + 1}/04/2020" for n in ROWS]})
    with pytest.warns(pf.PrivFairWarning, match="Dates are text.*'hired'"):
        encoder = pf.PrivFairEncoder(**QUICK).fit(X, ROWS % 3)
    assert encoder.channel_table()["hired"].tolist() == sorted(set(X["hired"]))


def test_a_later_chunk_settles_the_dates_of_the_first(run, monkeypatch):
    days = pd.Series(pd.date_range("2019-01-01", periods=N, freq="6h"))
    table = pd.DataFrame({"hired": days.dt.strftime("%m/%d/%Y %H:%M"), "sex": SEX, "paid": EARLY})
    table.to_csv("a.csv", index=False)
    monkeypatch.setattr(limits, "CHUNK_CELLS", 50)
    run("fit a.csv --label paid --sensitive sex --bins 2 --alpha 0 -o m.json")
    table.assign(hired=days).to_parquet("a.parquet")
    assert json.loads(run("audit m.json a.parquet --json").out)["accuracy"] > 0.999


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        ([2**53, 2**53 + 1, "1E3"], [2**53, 2**53, 1000]),
        (["31/01/2024", "31 Jan 2024", "10:30"], ["31/01/2024", "31 jan 2024", "10:30"]),
        (["2024-01-31 12:00:00.5", pd.Timedelta("90s")], [20240131.5, 90]),
        (pd.Categorical(["1.10", "NA", "A"]), [1.1, None, "a"]),
        (pl.Series([datetime.time(10, 30)]), ["10:30:00"]),
    ],
)
def test_a_column_of_a_version_1_model_reads_values_as_that_release_did(cells, keys):
    listed = list(dict.fromkeys(keys))
    saved = {"name": "x", "position": 0, "edges": None, "categories": listed, "has_other": False}
    found = Levels.from_json(saved).assign(column_of(cells))
    assert found.tolist() == [listed.index(key) for key in keys]


POSTCODES = 10_000 + 37 * (np.arange(1200) % 40)


@pytest.mark.parametrize(
    ("X", "categorical"),
    [
        (pd.DataFrame({"zip": pd.Categorical(POSTCODES)}), None),
        (pd.DataFrame({"zip": pd.Categorical(POSTCODES.astype(str))}), None),
        (pl.DataFrame({"zip": pl.Series(POSTCODES.astype(str), dtype=pl.Categorical)}), None),
        (pd.DataFrame({"zip": POSTCODES}), "zip"),
        (POSTCODES[:, None], [0]),
    ],
)
def test_postcodes_that_are_declared_categories_are_not_binned(X, categorical):
    y = POSTCODES % 2
    encoder = pf.PrivFairEncoder(categorical=categorical, **QUICK).fit(X, y)
    plain = POSTCODES[:, None] if categorical == [0] else pd.DataFrame({"zip": POSTCODES})
    assert encoder.audit(plain, y, sensitive_features=np.arange(1200) < 600).accuracy > 0.999


def test_a_parquet_file_declares_categories_and_an_index_that_is_a_range(run):
    table = pd.DataFrame({"zip": pd.Categorical(POSTCODES), "paid": POSTCODES % 2})
    table = table.assign(grade=pd.Categorical(np.repeat(["1.1", "1.10", "NA"], 400)))
    table.set_axis(pd.RangeIndex(5, 2405, 2, name="id")).to_parquet("a.parquet")
    run("fit a.parquet --label paid --sensitive grade --alpha 0 -o m.json")
    figures = json.loads(run("audit m.json a.parquet --json").out)
    assert figures["accuracy"] > 0.999
    assert [group["name"] for group in figures["groups"]] == ["1.1", "1.10", "NA"]
    run("transform m.json a.parquet --keep id -o codes.csv")
    assert pd.read_csv("codes.csv")["id"].tolist() == list(range(5, 2405, 2))


@pytest.mark.parametrize(
    ("values", "note"), [(["1.1", "1.10", "2"], "'1.1' = '1.10'"), (["AS", "EU", "NA"], "'NA'")]
)
@pytest.mark.parametrize("role", ["--label kind --sensitive sex", "--label sex --sensitive kind"])
def test_merged_labels_and_groups_are_named_with_the_way_out(run, values, note, role):
    pd.DataFrame({"x": ROWS % 3, "kind": values * 40, "sex": SEX}).to_csv("a.csv", index=False)
    notes = run(f"fit a.csv {role} --alpha 0 -o m.json").err.splitlines()
    assert any(note in line and "--categorical" in line for line in notes)
    printed = run(f"fit a.csv {role} --alpha 0 --categorical kind -o m.json")
    assert "--categorical" not in printed.err
    figures = json.loads(run("audit m.json a.csv --json").out)  # The model remembers.
    assert values in (figures["classes"], [group["name"] for group in figures["groups"]])
    assert figures["accuracy"] > 0.999 or role.startswith("--label sex")


@pytest.mark.parametrize("name", ["zap", 1, False])
def test_an_unknown_categorical_column_is_refused(name):
    with pytest.raises(pf.InputError, match=f"Unknown categorical column {name!r}"):
        pf.PrivFairEncoder(categorical=[name]).fit({"zip": ROWS}, ROWS % 2)


PAIRS = {
    "intervals": pd.cut(pd.Series([1.0, 7.0]), [0, 2.5, 10]),
    "moments": NANOSECONDS[:2],
    "in a zone": DAYS[:2].dt.tz_localize("CET"),
    "dates": DAYS[:2].dt.date,
    "months": DAYS[::60].dt.to_period("M"),
    "durations": pd.Series(pd.to_timedelta([1, 2])),
    "decimals": pd.Series([Decimal("0.1"), Decimal("0.10000000000000001")]),
    "integers": pd.Series([2**53, 2**53 + 1]),
    "float32": pd.Series([0.1, 0.2], dtype="float32"),
    "bytes": pd.Series([b"\xfe", b"\xff"]),
    "times": pd.Series([datetime.time(1), datetime.time(2)]),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_labels_keep_their_own_values_through_a_file(kind):
    classes = Numbering.of_classes()
    classes.add([column_of(PAIRS[kind])], 2)
    saved = json.dumps([label_to_json(classes.label(number)) for number in classes.order()])
    assert (PAIRS[kind] == label_array(list(map(label_from_json, json.loads(saved))))).all()


@pytest.mark.parametrize("kind", ["intervals", "moments", "integers"])
def test_decode_gives_the_labels_own_values(tmp_path, kind):
    X, y = {"x": ROWS % 2}, PAIRS[kind].iloc[ROWS % 2].reset_index(drop=True)
    fitted = pf.PrivFairEncoder(release_seed=0, **QUICK).fit(X, y)
    pf.save(tmp_path / "m.json", fitted)
    for encoder in (fitted, pf.load(tmp_path / "m.json")):
        assert (y == encoder.decode(encoder.transform(X))).all()
        assert encoder.audit(X, y, sensitive_features=SEX).accuracy > 0.999


PEOPLE = pd.DataFrame({"age": ROWS % 3, "job": np.array(["clerk", "cook"])[ROWS % 2]})


@pytest.fixture(scope="module")
def encoder():
    return pf.PrivFairEncoder(**QUICK).fit(PEOPLE, ROWS % 2)


def test_records_lazy_frames_and_sparse_columns_are_tables(encoder):
    expected = encoder.quantise(PEOPLE).tolist()
    for X in (
        PEOPLE.to_dict("records"),
        pl.DataFrame(PEOPLE.to_dict("list")).lazy(),
        PEOPLE.astype({"age": pd.SparseDtype(int, 0)}),
    ):
        assert encoder.quantise(X).tolist() == expected
    assert encoder.quantise({"job": "cook", "age": 1}).tolist() == expected[1:2]
    columns = as_frame(scipy.sparse.csr_array(np.eye(2)), "X").columns()
    assert [[column.key(at) for at in column.index] for column in columns] == [[1, 0], [0, 1]]


def test_a_model_of_names_warns_of_a_bare_array(encoder):
    with pytest.warns(pf.PrivFairWarning, match="taken to be age, job"):
        encoder.transform(PEOPLE.to_numpy())


def test_indexes_that_disagree_are_named(encoder):
    X, sex = PEOPLE.sample(frac=1, random_state=0), pd.Series(SEX)
    y, key = X["age"] * 0 + X.index % 2, "a key that is for tests only"
    for name, call in {
        "sensitive_features": lambda own: encoder.audit(X, y, sensitive_features=own),
        "y": lambda own: pf.PrivFairEncoder(**QUICK).fit(X, own + X["job"].loc[own.index]),
        "ids": lambda own: encoder.transform(X, ids=own, key=key),
    }.items():
        with pytest.warns(pf.PrivFairWarning) as caught:
            call(sex)
        assert any(f"index of {name} differs from that of X" in str(w.message) for w in caught)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call(sex.loc[X.index])
        assert not any("index" in str(w.message) for w in caught)


def test_no_category_or_bin_rests_on_too_few_rows():
    assert levels_of(["flu"] * 20 + ["rare disease"] * 19, min_count=20).categories == ("flu",)
    cells = [*[0] * 100, *np.random.default_rng(0).uniform(1, 99, 70), "ask her doctor", None]
    levels = levels_of(cells, min_count=20)
    assert (levels.categories, levels.has_other) == ((), True)
    assert np.bincount(levels.assign(column_of(cells))).tolist() == [100, 20, 20, 30, 2]
    assert not set(levels.edges[1:]) & set(cells)  # No edge is one person's value.


def test_one_heavy_row_is_one_row_unless_weights_are_counts():
    cells = ["a"] * 20 + ["b"]
    assert levels_of(cells, 2, 20, np.array([1] * 20 + [50])).categories == ("a", "b")
    assert levels_of(cells, 2, 20, np.array([1] * 20 + [50.5])).categories == ("a",)


def test_transform_and_audit_do_not_import_scikit_learn(encoder, tmp_path):
    pf.save(tmp_path / "m.json", encoder)
    PEOPLE.assign(y=ROWS % 2, sex=SEX).to_csv(tmp_path / "a.csv", index=False)
    script = (
        "import sys; from privfair_cvx._present.commands.main import main;"
        "m, a, out = sys.argv[1:];"
        "assert main(['transform', m, a, '-o', out]) == 0;"
        "assert main(['audit', m, a, '--sensitive', 'sex']) == 0;"
        "assert 'sklearn' not in sys.modules"
    )
    paths = [tmp_path / name for name in ("m.json", "a.csv", "out.csv")]
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "column",
    [2**60 + 1 + 2 * (ROWS // 6), DAYS[0] + pd.to_timedelta(ROWS // 6 * 1_000_003, unit="ns")],
    ids=["past 2**53", "nanoseconds"],
)
def test_scores_follow_numbers_that_no_float_stands_for(column):
    def symbols(values):
        table, encoder = pd.DataFrame({"at": values}), pf.PrivFairEncoder(**QUICK)
        encoder.set_params(quantiser="scores").fit(table, EARLY, sensitive_features=SEX)
        return encoder.quantise(table).tolist()

    plain = symbols(ROWS // 6)
    assert len(set(plain)) > 1
    assert symbols(column) == plain
