"""Workbooks as other programs write them, joined files, other formats, and full disks."""

import gzip
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

from privfair_cvx import InputError
from privfair_cvx._encoder.tables.reading import ReadOptions, open_table
from privfair_cvx._encoder.tables.writing import write_table

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")


def rows_of(path, **options):
    table = open_table(path, ReadOptions(**options))
    chunks = [pd.DataFrame(chunk) for chunk in table.chunks(table.columns)]
    return [table.columns, *pd.concat(chunks).to_numpy().tolist()]


NAMESPACES = {
    "usual": (
        "http://schemas.openxmlformats.org/spreadsheetml/2006/main",
        "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
    ),
    "strict": (
        "http://purl.oclc.org/ooxml/spreadsheetml/main",
        "http://purl.oclc.org/ooxml/officeDocument/relationships",
    ),
}


def save_as_excel(path, texts, dialect="usual", merged=""):
    """A workbook with its text in shared strings, as Excel has it, beside a column of numbers."""
    main, links = NAMESPACES[dialect]
    package = "http://schemas.openxmlformats.org/package/2006"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml"
    rows = "".join(
        f'<row r="{n}"><c r="A{n}" t="s"><v>{n - 1}</v></c><c r="B{n}"><v>{n}</v></c></row>'
        for n in range(1, len(texts) + 1)
    )
    strings = "".join(f"<si><t>{text}</t></si>" for text in texts)
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{package}/content-types">'
        f'<Override PartName="/xl/workbook.xml" ContentType="{kind}.sheet.main+xml"/>'
        f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}.sharedStrings+xml"/>'
        "</Types>",
        "_rels/.rels": f'<Relationships xmlns="{package}/relationships"><Relationship Id="a" '
        f'Type="{links}/officeDocument" Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns="{main}" xmlns:r="{links}">'
        '<sheets><sheet name="People" sheetId="1" r:id="a"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f'<Relationships xmlns="{package}/relationships">'
        f'<Relationship Id="a" Type="{links}/worksheet" Target="own/1.xml"/></Relationships>',
        "xl/sharedStrings.xml": f'<sst xmlns="{main}">{strings}</sst>',
        "xl/own/1.xml": f'<worksheet xmlns="{main}">'
        f"<sheetData>{rows}</sheetData>{merged}</worksheet>",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path


@pytest.mark.parametrize("dialect", NAMESPACES)
def test_a_workbooks_escapes_are_undone_once(tmp_path, dialect):
    stored = ["paid_x000D_", "yes_x000D_", "a_x005F_x000D_", "_xD83D__xDE00_", "max_x_y"]
    rows = rows_of(save_as_excel(tmp_path / "t.xlsx", stored, dialect))
    assert [row[0] for row in rows] == ["paid", "yes\r", "a_x000D_", "😀", "max_x_y"]


@pytest.mark.parametrize("dialect", NAMESPACES)
def test_merged_cells_are_found_wherever_the_sheet_is_stored(tmp_path, dialect):
    merged = '<mergeCells><mergeCell ref="A2:A3"/></mergeCells>'
    path = save_as_excel(tmp_path / "t.xlsx", ["job", "cook", "", "clerk"], dialect, merged)
    assert rows_of(path)[1:] == [["cook", 2], ["cook", 3], ["clerk", 4]]


def test_text_that_looks_like_an_escape_survives_a_workbook(tmp_path):
    texts = ["a_x000D_", "_x005F_", "a\rb", "_x0041__x0042_"]
    write_table(tmp_path / "t.xlsx", ["id", "code"], [[np.array(texts, object), np.arange(4)]])
    assert [row[0] for row in rows_of(tmp_path / "t.xlsx")[1:]] == texts


PART = '"job title","age","paid"\r\n"cook",31,"yes"\r\n"clerk",45,"no"\r\n"cook",52,"no"\r\n'
RECORDS = [["cook", "31", "yes"], ["clerk", "45", "no"], ["cook", "52", "no"]]
WITH_UNITS = PART.replace("\r\n", '\r\n"","years",""\r\n', 1).replace('"paid"', "paid")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        (PART, PART, {}),
        (PART, PART.replace("job title", "Job_Title"), {}),
        (PART.replace("\r\n", "\r"), PART.replace("\r\n", "\r"), {}),
        (WITH_UNITS, WITH_UNITS, {}),
        ("Survey,,\n" + PART, "Survey,,\n" + PART, {}),
        (PART, PART, {"names": ["a", "b", "c"]}),
        (PART.partition("\n")[2], PART.partition("\n")[2], {"names": ["a", "b", "c"]}),
    ],
    ids=["alike", "respelled", "cr", "units", "titles", "renamed", "no header"],
)
def test_files_joined_end_to_end_give_their_records(tmp_path, encoding, first, second, options):
    (tmp_path / "t.csv").write_bytes(first.encode(encoding) + second.encode(encoding))
    assert rows_of(tmp_path / "t.csv", **options)[1:] == RECORDS * 2


def test_joined_files_with_their_columns_in_two_orders_are_refused(tmp_path):
    (tmp_path / "t.csv").write_text(PART + "paid,age,job title\nyes,20,cook\n", newline="")
    with pytest.raises(InputError, match=r"Row 5 .* in another order"):
        rows_of(tmp_path / "t.csv")


@pytest.mark.parametrize("text", ["0,1\n0,1\n1,0\n1,1\n0,1\n", "a,b\nb,a\nb,c\nc,c\nc,a\n"])
def test_a_record_is_not_a_header_because_its_values_are_names(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert rows_of(tmp_path / "t.csv") == [line.split(",") for line in text.split()]


ARFF = b"% Credit\n%\n\n@RELATION credit\n@attribute age numeric\n@data\n31\n45\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ARFF, "an ARFF file"),
        (gzip.compress(ARFF, mtime=0), "an ARFF file"),
        (ARFF.decode().encode("utf-16"), "an ARFF file"),
        (b'[\n  {"age": 31}\n]', "JSON"),
        (b'{"age": 31}\n{"age": 45}\n', "JSON"),
        (b"<html><table></table></html>", "HTML or XML"),
        (b"SQLite format 3\0\x10", "SQLite"),
        (b"ARROW1\0\0\xff", "Feather"),
        (b"\xfd7zXZ\0", "Unpack it"),
        (pickle.dumps([1]), "pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named(tmp_path, content, cause):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_table(tmp_path / "table")


def test_a_zipped_table_is_not_called_a_damaged_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", PART)
    with pytest.raises(InputError, match="another kind of zip file"):
        open_table(tmp_path / "t.zip")


# A limit on the size of files fails a write as a full disk does.
ON_A_FULL_DISK = """
import gc, resource, sys
import numpy as np, openpyxl
from privfair_cvx._base.errors import InputError
from privfair_cvx._encoder.tables.writing import write_table

for name in ["t.xlsx", "t.csv", "t.csv.gz", "t.parquet"]:
    for n_rows, limit in [(3000, 2000), (50, 20), (1, 2000 if name == "t.xlsx" else 2)]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        try:
            write_table(name, ["code"], [[np.arange(n_rows)]])
        except (InputError, OSError) as error:
            print(name, getattr(error, "filename", None) or error)
        gc.collect()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
def test_a_full_disk_gives_one_error_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    words = [sys.executable, "-B", "-c", ON_A_FULL_DISK]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stderr == ""
    errors = [line.split(" ", 1) for line in done.stdout.splitlines()]
    assert len(errors) == 12
    assert all(said == name or "temporary folder" in said for name, said in errors)
    assert not list(tmp_path.iterdir())
