"""Both exports against the library, which they must follow row for row."""

import ast
import hmac
import json
import math
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare
from sklearn.model_selection import train_test_split

import privfair_cvx as pf

SAMPLES = Path(__file__).parents[2] / "samples"
KEY = "a key that is for tests only"
HOSTILE = "*/ \"; \n '''"
NAMES = [HOSTILE, "??/ \\", "@model@ größe \u202e"]
JOBS = [
    "clerk",
    "Straße",
    "Chef d’équipe",
    "１級",
    HOSTILE,
    '"""\\',
    "??/",
    "@readers@",
    "a" * 5000,
]

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


def fit(X, s, z=None, **settings):
    settings = {"n_codes": 4, "alpha": 1, "method": "newton", "output": "integer"} | settings
    return pf.PrivFairEncoder(**settings).fit(X, s, sensitive_features=z)


def people(n, seed):
    """Text, numbers with remarks and gaps among them, and a few numbers that are categories."""
    rng = np.random.default_rng(seed)
    job, amount, grade = (
        rng.integers(len(JOBS), size=n),
        rng.normal(size=n),
        rng.integers(4, size=n),
    )
    remark = rng.choice(np.array([None, "unknown", math.inf]), n)
    columns = [
        np.array(JOBS, dtype=object)[job],
        np.where(rng.random(n) < 0.15, remark, amount.round(2)),
        grade / 2,
    ]
    return job % 2, amount, grade, rng, pd.DataFrame(dict(zip(NAMES, columns, strict=True)))


@pytest.fixture(scope="module", params=["cells", "additive", "interacting"])
def encoder(request):
    """Under "scores", the shape of the label decides between a linear model and trees."""
    odd, amount, grade, rng, X = people(1500, 0)
    noise = rng.logistic(size=len(X))
    if request.param == "interacting":
        s = np.where(odd == (amount > 0), 3, -3) + noise > 0
    else:
        s = np.digitize(odd + amount + noise, [0, 1.5])
    settings = (
        {"quantiser": "cells", "n_bins": 3} if request.param == "cells" else {"n_symbols": 12}
    )
    fitted = fit(X, s, grade + noise[::-1] > 1, beta=0.15, min_count=5, **settings)
    if request.param != "cells":
        kind = type(fitted._model.quantiser.predictors[0]).__name__
        assert kind == {"additive": "LinearModel", "interacting": "Forest"}[request.param]
    return fitted


@pytest.fixture(scope="module")
def in_python(encoder, python_device):
    return python_device(encoder)


@pytest.fixture(scope="module")
def in_c(encoder, c_device):
    return c_device(encoder)


def with_gaps(X):
    """The rows, and again with one value missing or unseen in each."""
    cells, rng = X.astype(object).where(X.notna(), None).to_numpy(), np.random.default_rng(0)
    spoiled = cells.copy()
    odd = rng.choice(np.array([None, "never seen", -4321.5, 1e12], dtype=object), len(X))
    spoiled[np.arange(len(X)), rng.integers(X.shape[1], size=len(X))] = odd
    return pd.DataFrame(np.vstack([cells, spoiled]), columns=X.columns, dtype=object)


def records(X):
    return [dict(zip(X.columns, row, strict=True)) for row in X.to_numpy().tolist()]


def assert_python_follows(encoder, device, X):
    rows = records(X)
    assert [device.symbol(row) for row in rows] == encoder.quantise(X).tolist()
    keyed = [device.encode(row, key=KEY, id=at) for at, row in enumerate(rows)]
    assert keyed == encoder.transform(X, ids=range(len(X)), key=KEY)[:, 0].tolist()


def assert_c_follows(encoder, device, X):
    """Given the bits that the manual describes, C gives the keyed code too."""
    symbols = encoder.quantise(X)
    messages = (f"{encoder.fingerprint_}:{symbol}:{at}" for at, symbol in enumerate(symbols))
    bits = [int.from_bytes(hmac.digest(KEY.encode(), m.encode(), "sha256")[:8]) for m in messages]
    keyed = encoder.transform(X, ids=range(len(X)), key=KEY)[:, 0]
    assert np.array_equal(device.encode(X.to_numpy().tolist(), bits), [symbols, keyed])


def test_python_gives_the_librarys_symbol_and_keyed_code(encoder, in_python):
    assert_python_follows(encoder, in_python, with_gaps(people(400, 1)[-1]))


def test_single_precision_changes_no_symbol_on_a_device(encoder, in_python, in_c):
    X = people(300, 0)[-1]
    X[NAMES[2]] += 1e-9
    X[NAMES[1]] = [float(np.float32(x)) if isinstance(x, float) else x for x in X[NAMES[1]]]
    expected = encoder.quantise(people(300, 0)[-1]).tolist()
    assert [in_python.symbol(row) for row in records(X)] == expected
    assert in_c.encode(X.to_numpy().tolist())[0].tolist() == expected


def test_c_gives_the_librarys_symbol_and_keyed_code(encoder, in_c):
    assert_c_follows(encoder, in_c, with_gaps(people(400, 1)[-1]))


@pytest.mark.slow
@pytest.mark.parametrize("quantiser", ["cells", "scores"])
@pytest.mark.parametrize("name", ["adult", "compas", "german"])
def test_every_held_out_row_of_the_real_tables(name, quantiser, real_data, python_device, c_device):
    table = getattr(pf.datasets, f"fetch_{name}")(data_home=real_data)
    X, held_out, s, _, z, _ = train_test_split(
        table.data, table.target, table.sensitive_features, test_size=0.3, random_state=0
    )
    encoder, rows = fit(X, s, z, quantiser=quantiser), with_gaps(held_out)
    assert len(set(encoder.quantise(rows))) > 5
    assert_python_follows(encoder, python_device(encoder), rows)
    assert_c_follows(encoder, c_device(encoder), rows)


def spelled(spellings):
    """Each spelling in each column, among several settings of the others."""
    bases = people(6, 2)[-1].astype(object).to_numpy().tolist()
    rows = [
        [*base[:at], spelling, *base[at + 1 :]]
        for base in bases
        for at in range(len(NAMES))
        for spelling in spellings
    ]
    return pd.DataFrame(rows, columns=NAMES, dtype=object)


IN_C = [" CLERK. ", "clerk..", "STRASSE", "chef\u00a0 d'Équipe", "1級", "Unknown", "a" * 5001]
IN_C += [
    "",
    " ",
    ".",
    "?",
    "N/A",
    "NaN",
    "#REF!",
    "TRUE",
    "false",
    "inf",
    -math.inf,
    math.nan,
    -0.0,
]
IN_C += ["1", "+1.50", "-.25", "1.", "0.123456789", "-", "1.2.3", "\xff", "1 1"]
IN_PYTHON = ["$1.50", "50%", "(1)", "5e-1", "1,5", "e\u0301", True, 1, np.float32(0.5), "Infinity"]


def test_python_reads_every_spelling_as_the_library_does(encoder, in_python):
    assert_python_follows(encoder, in_python, spelled(IN_C + IN_PYTHON))


def test_c_reads_the_spellings_that_it_lists_and_takes_the_others_as_unseen(encoder, in_c):
    assert_c_follows(encoder, in_c, spelled(IN_C))
    others = spelled(["$1.50", "5e-1", "0.1234567890123456"]).to_numpy().tolist()
    assert np.array_equal(in_c.encode(others)[0], encoder.quantise(spelled(["never seen"] * 3)))


def test_hostile_names_and_categories_stay_text(encoder, in_python, in_c):
    assert sorted(in_python.FEATURES) == sorted(NAMES)
    assert in_c.features([*NAMES, "absent"]) == [0, 1, 2, -1]
    # Each is told from an unseen category, so it reached the devices whole.
    rows = spelled([HOSTILE])
    assert encoder.count_unseen(rows.iloc[::3].fillna(0)) == 0
    assert not np.array_equal(encoder.quantise(rows), encoder.quantise(spelled(["never seen"])))
    assert_python_follows(encoder, in_python, rows)
    assert_c_follows(encoder, in_c, rows)


def test_the_draws_follow_the_channel(encoder, in_python, in_c):
    X, n = people(200, 3)[-1], 5000
    named = records(X)[encoder.channel_[encoder.quantise(X)].max(axis=1).argmin()]
    row = list(named.values())
    chances = encoder.channel_[in_python.symbol(named)]
    bits = np.random.default_rng(0).integers(2**64, size=n, dtype=np.uint64)
    for codes in (in_c.encode([row] * n, bits)[1], [in_python.encode(named) for _ in range(n)]):
        counts, likely = np.bincount(codes, minlength=len(chances)), chances > 0.005
        assert likely.sum() > 1
        expected = chances[likely] / chances[likely].sum() * counts[likely].sum()
        assert chisquare(counts[likely], expected).pvalue > 1e-9
        assert counts[likely].sum() / n == pytest.approx(chances[likely].sum(), abs=0.01)


def assert_vectors_pass(model, in_python, in_c, features, folder):
    pf.export(folder / "vectors.json", model, to="vectors")
    file = json.loads((folder / "vectors.json").read_text())
    vectors = pd.DataFrame(file["vectors"])
    assert file["fingerprint"] == in_python.FINGERPRINT
    assert [in_python.symbol(row) for row in vectors["row"]] == vectors["symbol"].tolist()
    keyed = [in_python.encode(v["row"], key=file["key"], id=v["id"]) for v in file["vectors"]]
    assert keyed == vectors["keyed_code"].tolist()
    rows = [[row.get(name) for name in features] for row in vectors["row"]]
    for low_bits in (0, 2**11 - 1):
        found = in_c.encode(rows, [draw << 11 | low_bits for draw in vectors["draw"].tolist()])
        assert np.array_equal(found, [vectors["symbol"], vectors["code"]])


def test_both_exports_pass_the_test_vectors(encoder, in_python, in_c, tmp_path):
    assert_vectors_pass(encoder, in_python, in_c, NAMES, tmp_path)


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
def test_version_1_models_are_exported_with_their_draws(
    quantiser, python_device, c_device, tmp_path
):
    path = SAMPLES / f"model_{quantiser}_v1.json"
    with pytest.warns(pf.PrivFairWarning, match="id alone"):
        device = python_device(path)
    assert_vectors_pass(path, device, c_device(path), ["job", "age"], tmp_path)
    ids, row = [f"{n}E3" for n in range(60)], {"job": "pilot", "age": 40}
    expected = pf.load(path).transform(pd.DataFrame([row] * 60), ids=ids, key=KEY)[:, 0]
    assert [device.encode(row, key=KEY, id=own) for own in ids] == expected.tolist()


@pytest.mark.parametrize("quantiser", ["cells", "scores"])
def test_a_model_that_reads_nothing_and_has_one_code(quantiser, python_device, c_device, tmp_path):
    encoder = fit(np.ones((60, 2)), [0, 1] * 30, quantiser=quantiser, n_codes=1, alpha=0)
    assert_vectors_pass(encoder, python_device(encoder), c_device(encoder), "ab", tmp_path)


def test_python_runs_with_no_package_installed(encoder, tmp_path):
    pf.export(tmp_path / "model.py", encoder, to="python")
    call = "import model; print(model.symbol(dict.fromkeys(model.FEATURES)))"
    words = [sys.executable, "-I", "-S", "-W", "error", "-c"]
    output = subprocess.check_output([*words, f"import sys; sys.path += '.'; {call}"], cwd=tmp_path)
    assert [int(output)] == encoder.quantise(pd.DataFrame([dict.fromkeys(NAMES)])).tolist()


def test_no_copied_definition_hides_another(encoder, tmp_path):
    pf.export(tmp_path / "model.py", encoder, to="python")
    body = ast.parse((tmp_path / "model.py").read_bytes()).body
    targets = [
        node for own in body if isinstance(own, ast.Assign) for node in ast.walk(own.targets[0])
    ]
    names = [own.name for own in body if isinstance(own, ast.FunctionDef)]
    names += [node.id for node in targets if isinstance(node, ast.Name)]
    assert len(set(names)) == len(names) > 20


@pytest.mark.parametrize(
    ("row", "arguments", "cause"),
    [
        ({HOSTILE: "clerk"}, {}, "lacks"),
        (None, {"key": KEY}, "both key and id"),
        (None, {"id": 7}, "both key and id"),
        (None, {"key": "hunter2", "id": 7}, "at least 16 bytes"),
        (None, {"key": KEY, "id": " "}, "id is missing"),
    ],
)
def test_python_refuses_what_the_library_refuses(in_python, row, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        in_python.encode(row or dict.fromkeys(NAMES), **arguments)


def kinds_of_column(n, seed):
    """For each way of reading a column, its values and a label that follows from them."""
    rng = np.random.default_rng(seed)
    step = rng.integers(40, size=n)
    days = pd.Timestamp("2023-12-20") + pd.to_timedelta(step, "D")
    codes = np.array(["1.1", "1.10", "NA", "Ab", "ab", "1000", "inf", " x"])
    columns = {
        "declared": pd.Categorical(codes[step % 8]),
        "dates": days + pd.to_timedelta(step, "h"),
        "day_first": days.strftime("%d/%m/%Y"),
        "durations": pd.to_timedelta(step, "min"),
        "long_categories": 2**53 + step % 4,
        "long_amounts": 2**53 + step,
    }
    return pd.DataFrame(columns), step % 8 < 3


@pytest.mark.parametrize("name", kinds_of_column(1, 0)[0].columns)
def test_every_way_of_reading_a_column(name, python_device, c_device, tmp_path):
    X, s = kinds_of_column(800, 0)
    encoder = fit(X[[name]], s, quantiser="cells", n_bins=13, min_count=5, alpha=0, beta=0.1)
    assert len(encoder.channel_) > 3
    device, rows = python_device(encoder), kinds_of_column(200, 1)[0][[name]].astype(object)
    assert_python_follows(encoder, device, rows)
    with warnings.catch_warnings(record=True, action="always") as notes:
        in_c = c_device(encoder)
    assert ["more digits" in str(note.message) for note in notes] == [True] * ("long" in name)
    assert_vectors_pass(encoder, device, in_c, [name], tmp_path)
    if name == "declared":
        assert_c_follows(encoder, in_c, pd.concat([rows, pd.DataFrame({name: [1000, 1.1, "AB"]})]))


def test_a_wide_model_runs_on_both_devices(python_device, c_device, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(3, 2, (300, 100))).add_prefix("e")
    X["job"], X.loc[::5, "e1"] = rng.choice(["cook", "clerk"], 300), np.nan
    s = X.iloc[:, 2:30].sum(axis=1) + 9 * (X["job"] == "cook") + 9 * X["e1"].isna() > 90
    encoder = fit(X, s, X["e0"] > 3, utility="accuracy", method="auto", n_codes=None)
    in_python, rows = python_device(encoder), with_gaps(X[:60])
    assert len(set(encoder.quantise(rows))) > 4
    assert_python_follows(encoder, in_python, rows)
    assert_c_follows(encoder, c_device(encoder), rows)
    pf.export(tmp_path / "vectors.json", encoder, to="vectors")
    vectors = json.loads((tmp_path / "vectors.json").read_text())["vectors"][::10]
    assert [in_python.symbol(own["row"]) for own in vectors] == [own["symbol"] for own in vectors]
