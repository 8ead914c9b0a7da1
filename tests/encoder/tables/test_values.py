import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from privfair_cvx import InputError
from privfair_cvx._encoder.tables.columns import Column, distinct_rows
from privfair_cvx._encoder.tables.frames import as_frame
from privfair_cvx._encoder.tables.values import key_of

SAME = {
    1.0: [1, 1.0, "1", " 1.0 ", "1e0", "１", True, "TRUE", np.int8(1), Decimal("1.00"), b"1"],
    0.1: [0.1, np.float32(0.1), "0,1", ".1", "10%"],
    -3.0: ["-3", "−3", "(3)", "3-", "-$3"],
    1234.5: ["1,234.5", "1.234,5", "1\xa0234,5", "1'234.5", "$1,234.50", "1234,5 €"],
    20240131.0: [
        "2024-01-31",
        "2024/01/31",
        datetime.date(2024, 1, 31),
        pd.Timestamp("2024-01-31"),
    ],
    "café noir": ["Café noir", " CAFE\u0301  NOIR ", "café\xa0noir.", "café noir\0"],
    "25 - 45": ["25 - 45", "25 – 45"],
    "inf": [np.inf, "Infinity"],
    None: [
        None,
        np.nan,
        pd.NA,
        pd.NaT,
        "",
        " ",
        "?",
        "N/A",
        "NaN",
        "#DIV/0!",
        np.datetime64("NaT", "s"),
    ],
}


@pytest.mark.parametrize(("key", "forms"), SAME.items(), ids=ascii)
def test_every_way_of_writing_a_value_has_one_key(key, forms):
    assert [key_of(form) for form in forms] == [key] * len(forms)


@pytest.mark.parametrize(
    "text", ["none", "1_000", "1.2.3", "1,2,3", "-", "3 4", "a1", "2024-13-45"]
)
def test_text_that_is_no_number_stays_text(text):
    assert key_of(text) == text


def test_the_decimal_mark_settles_only_what_reads_both_ways():
    assert [key_of(text, ",") for text in ("1,234", "1.234", "1.5")] == [1.234, 1234, 1.5]
    assert [key_of(text, ".") for text in ("1,234", "1.234", "1,5")] == [1234, 1.234, 1.5]


@given(st.text(alphabet="0123456789.,'-+e()%$ aT:/"))
def test_a_key_is_a_finite_number_or_text_or_missing(text):
    key = key_of(text)
    assert key is None or isinstance(key, str) or np.isfinite(key)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_and_its_text_agree(number):
    assert key_of(repr(number)) == number == Column.of("x", np.array([number])).key(0)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 255)), min_size=1))
def test_distinct_rows_are_numbered_by_first_appearance(rows):
    first_column, second = np.array(rows, dtype=np.uint8).T
    index, first = distinct_rows([first_column, *[second] * 20], len(rows))  # Past 64 bits.
    distinct = list(dict.fromkeys(rows))
    assert index.tolist() == [distinct.index(row) for row in rows]
    assert first.tolist() == [rows.index(row) for row in distinct]


DATA = {"n": [1, None, 3], "text": ["a", "b", None], "x": [0.1, 0.2, None]}


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(DATA),
        pd.DataFrame(DATA).convert_dtypes(),
        pd.DataFrame(DATA).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(DATA).astype({"n": "category", "text": "category", "x": "float32"}),
        pd.DataFrame(DATA).astype({"x": "Float32"}),
        pd.DataFrame(DATA).astype({"x": "float32[pyarrow]"}),
        pd.DataFrame(DATA).astype({"x": "float32"}).astype("category"),
        pa.table(DATA | {"x": pa.array(DATA["x"], pa.float32())}),
        pd.DataFrame(DATA).to_numpy(),
        pl.DataFrame(DATA),
        pl.DataFrame(DATA, schema={"n": pl.Int8, "text": pl.Categorical, "x": pl.Float32}),
        pa.table(DATA),
        DATA,
        [list(row) for row in zip(*DATA.values(), strict=True)],
    ],
)
def test_every_kind_of_table_gives_the_same_keys(table):
    keys = [[column.key(at) for at in column.index] for column in as_frame(table, "X").columns()]
    assert keys == list(DATA.values())


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (np.zeros(3), "Reshape"),
        ([[1, 2], [3]], "differ in length"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns called 'a'"),
    ],
)
def test_what_is_no_table_is_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        as_frame(table, "X")
