import csv
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from privfair_cvx import InputError
from privfair_cvx._encoder.tables.columns import as_series
from privfair_cvx._encoder.tables.reading import open_table
from privfair_cvx._encoder.tables.writing import write_table

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t1", "\r=1"]
PLAIN = ["007", "-5", "+1.5e3", "a,b", 'say "x"', "two\nlines", "a\rb", "Köln", "#N/A"]


def write(path, texts):
    chunks = [[np.array([text], dtype=object), np.array([at])] for at, text in enumerate(texts)]
    write_table(path, ["=name", "code"], chunks, {"code": "int64"})


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.TSV", "\t")])
def test_text_files_disarm_formulas_and_change_nothing_else(tmp_path, name, separator):
    write(tmp_path / name, FORMULAS + PLAIN)
    with (tmp_path / name).open(newline="", encoding="utf-8") as file:
        cells = [row[0] for row in csv.reader(file, delimiter=separator)]
    assert cells == ["'=name", *("'" + text for text in FORMULAS), *PLAIN]


def test_a_sheet_holds_formulas_as_text(tmp_path):
    texts = [text for text in FORMULAS + PLAIN if "\r" not in text]
    write(tmp_path / "out.xlsx", [*texts, 12345678901234567])
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["=name", *texts, "12345678901234567"]
    assert {cell.data_type for cell in cells} == {"s"}


def test_parquet_holds_text_as_it_is(tmp_path):
    write(tmp_path / "out.parquet", FORMULAS + PLAIN)
    frame = pd.read_parquet(tmp_path / "out.parquet")
    assert frame["=name"].tolist() == FORMULAS + PLAIN
    assert frame["code"].tolist() == list(range(len(frame)))


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"])
def test_a_failure_halfway_leaves_the_old_file(tmp_path, name):
    def chunks():
        yield [np.array([1])]
        raise InputError("a bad row")

    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="a bad row"):
        write_table(tmp_path / name, ["code"], chunks())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
@pytest.mark.parametrize(
    ("cells", "text"),
    [
        (pa.array([2**63 + 1, None], pa.uint64()), "9223372036854775809"),
        (pa.array([Decimal("0.10000000000000000001"), None]), "0.10000000000000000001"),
        (pa.array([1, None], pa.timestamp("ns")), "1970-01-01 00:00:00.000000001"),
        (pa.array([0, None], pa.timestamp("s", "UTC")), "1970-01-01 00:00:00+00:00"),
        (pa.array(["007", None]).dictionary_encode(), "007"),
        (pa.array([True, None]), "True"),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_a_typed_value_is_written_whole(tmp_path, name, cells, text):
    write_table(tmp_path / name, ["x", "code"], [[as_series(cells), np.arange(2)]])
    table = open_table(tmp_path / name)
    written = next(table.chunks(["x"]))["x"]
    assert [str(cell) if cell else "" for cell in written] == [text, ""]
