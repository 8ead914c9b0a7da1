import csv
import gzip
import io
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from privfair_cvx import InputError, PrivFairWarning
from privfair_cvx._encoder.tables import limits
from privfair_cvx._encoder.tables.reading import ReadOptions, open_table

pytestmark = pytest.mark.filterwarnings("ignore::privfair_cvx.PrivFairWarning")

HEADER = "city,age,mean income"
ROWS = ["Köln,31,1200.5", "Paris,45,980", "Köln,,15000.25", "Rome,62,7.5"]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
KEYS = {
    "city": ["köln", "paris", "köln", "rome"],
    "age": [31, 45, None, 62],
    "mean income": [1200.5, 980, 15000.25, 7.5],
}


def read(path, wanted=tuple(KEYS), **options):
    table = open_table(path, ReadOptions(**options), expected=wanted)
    found = {name: table.find(name) for name in wanted}
    keys = {name: [] for name in wanted}
    for chunk in table.chunks(list(found.values())):
        for name, own in found.items():
            column = table.column(chunk, own)
            keys[name] += [column.key(at) for at in column.index]
    return keys


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def with_row(row, at=2):
    return "\n".join([HEADER, *ROWS[:at], row, *ROWS[at:]]) + "\n"


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("15000.25", '"15,000.25"'),
    "stray spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.upper(),
    "other word separator": CLEAN.replace("mean income", "Mean_Income"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in [HEADER, *ROWS]),
    "blank lines": "\n" + with_row("  ") + "\n\n",
    "bare separators": with_row(",,") + ",,\n",
    "title": "Survey of 2024, by city\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "group names above": "Where,What,\n" + CLEAN,
    "units below": with_row(",years,EUR", 0),
    "one unit below": with_row(",,$", 0),
    "space before a quote": CLEAN.replace(",980", ', "980"'),
    "double spaced": CLEAN.replace("\n", "\r\r\n"),
    "comment": with_row("# checked"),
    "end-of-file mark": CLEAN + "\x1a",
    "some trailing separators": CLEAN.replace("980", "980,,"),
    "header of two rows": "city,age,\n" + CLEAN,
    "repeated header": with_row(HEADER),
    "files joined": with_row("\ufeff" + HEADER.upper()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{i or ''},{row}\n" for i, row in enumerate([HEADER, *ROWS])),
    "total": CLEAN + "Total,138,17188.25\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "column twice": "".join(f"{row},{row.split(',')[1]}\n" for row in [HEADER, *ROWS]),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_of_saving_gives_the_clean_table(saved, form):
    assert read(saved(FORMS[form])) == KEYS


@given(
    st.lists(st.lists(st.text('ab,;"\n\r é'), min_size=3, max_size=3), max_size=6),
    st.sampled_from(",;\t§"),
    st.sampled_from([1, 1000]),
)
def test_quoted_text_comes_back_unchanged_wherever_a_block_ends(tmp_path_factory, rows, mark, size):
    text = io.StringIO()
    rows = [[str(at), *row] for at, row in enumerate(rows)]
    csv.writer(text, delimiter=mark, quoting=csv.QUOTE_ALL).writerows([list("wxyz"), *rows])
    path = tmp_path_factory.mktemp("quoted") / "table.csv"
    path.write_bytes(text.getvalue().encode())
    table = open_table(path, ReadOptions(separator=mark), expected=list("wxyz"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "CHUNK_CELLS", size)
        chunks = list(table.chunks(list("wxyz")))
    assert [list(row) for chunk in chunks for row in zip(*chunk.values(), strict=True)] == rows


@pytest.mark.parametrize("mark", [",", "\t"])
@pytest.mark.parametrize("size", [2, 400_000])
@pytest.mark.parametrize(
    ("opening", "closing", "n_apart"),
    [
        ('"ring back', '"large" order', 60),
        ('"ring back', 'disk of 5"', 60),
        ('"', '"', 1),
        ('"ring back', '"large" order', 1),
    ],
)
def test_a_stray_quote_never_swallows_rows_in_silence(
    saved, monkeypatch, mark, size, opening, closing, n_apart
):
    rows = [[str(n), "fm"[n % 2], "ok"] for n in range(120)]
    rows[10][2], rows[10 + n_apart][2] = opening, closing
    table = open_table(saved("\n".join(map(mark.join, [["id", "sex", "remark"], *rows]))))
    monkeypatch.setattr(limits, "CHUNK_CELLS", max(size, 20))
    with pytest.raises(InputError, match=f"row 12 .* swallow the next {n_apart} row"):
        list(table.chunks(["id"]))


def test_a_stray_quote_is_found_although_other_lines_lie_among_the_rows(saved):
    rows = ['0,"open', *(f"{n},ok" for n in range(9)), "# a comment", '9,5"']
    with pytest.raises(InputError, match=r"row 2 .* stray quote"):
        read(saved("\n".join(["n,remark", *rows])), ["n"])


def test_an_address_that_has_the_shape_of_rows_is_read_with_a_note(saved):
    path = saved('n,home\n1,"Flat 2\nLeeds, UK"\n2,York\n')
    with pytest.warns(PrivFairWarning, match="In row 2 .* could be rows"):
        assert read(path, ["home"]) == {"home": ["flat 2 leeds, uk", "york"]}


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "São Paulo,Conceição,Brasília,não"),
        ("cp1252", "Orléans,employé,Besançon,très"),
        ("cp1253", "Αθήνα,γυναίκα,άνδρας,ναι"),
        ("cp932", "東京,女性,男性,いいえ"),
        ("utf-32", "Köln,Paris,Roma,Wien"),
    ],
)
def test_the_usual_encodings_are_detected(saved, encoding, words):
    cells = words.split(",") * 2000
    path = saved(("home,n\n" + "".join(f"{cell},1\n" for cell in cells)).encode(encoding))
    assert next(open_table(path).chunks(["home"]))["home"].tolist() == cells


@pytest.mark.parametrize("top", ["", "|a comment\n", HEADER + "\n", "town,years,pay\n"])
def test_names_stand_in_for_a_header(saved, top):
    path = saved(top + "\n".join(ROWS))
    table = open_table(path, ReadOptions(names=list(KEYS)))
    assert next(table.chunks(["age"]))["age"].tolist() == ["31", "45", "", "62"]


def test_without_a_header_a_sparse_first_record_is_kept_and_a_title_is_reported(saved):
    with pytest.warns(PrivFairWarning, match="Skipped row 1 as a title"):
        keys = read(saved("Survey\n1,,,,2\n" + "3,3,3,3,3\n" * 3), ["a"], names=list("abcde"))
    assert keys == {"a": [1, 3, 3, 3]}


def test_runs_of_spaces_separate_and_single_columns_keep_theirs(saved):
    assert read(saved("a  b\n 1  x \n22 y\n"), ["a", "b"]) == {"a": [1, 22], "b": ["x", "y"]}
    assert read(saved('home\nNew York\n""\nSan Jose\n'), ["home"]) == {
        "home": ["new york", None, "san jose"]
    }


def test_rows_that_only_resemble_clutter_are_records(saved):
    text = 'kind,n,note\nTotal,1,\n#tag,2,"two\nlines"\n,3,5" disk\nTotal,4,\n'
    assert read(saved(text), ["n", "note"]) == {
        "n": [1, 2, 3, 4],
        "note": [None, "two lines", '5" disk', None],
    }


def test_skipped_rows_and_a_guessed_encoding_are_reported(saved):
    with pytest.warns(PrivFairWarning, match=r"1 empty row\(s\) and 1 total row"):
        read(saved(with_row(",,") + "Total,138,\n"))
    with pytest.warns(PrivFairWarning, match=r"read as cp1252.*--encoding"):
        read(saved(CLEAN.encode("cp1252")))


@pytest.mark.filterwarnings("error")
def test_plain_ascii_needs_no_guess(saved):
    assert read(saved("a,b\n1,x\n2,y\n"), ("a", "b")) == {"a": [1, 2], "b": ["x", "y"]}


def test_cyrillic_is_detected_and_any_encoding_can_be_named(saved):
    words = ["это большой город на реке", "маленькая деревня у моря", "столица нашей области"]
    text = "место,n\n" + "".join(f"{word},1\n" for word in words)
    assert read(saved(text.encode("cp1251")), ["место"]) == {"место": words}
    assert read(saved(text.encode("koi8-r")), ["место"], encoding="koi8-r") == {"место": words}


def test_an_accent_after_the_first_megabyte_is_read(saved):
    text = "city,n\n" + ("x" * 999 + ",1\n") * 1100 + "Köln,2\n"
    assert read(saved(text.encode("cp1252")), ["city"])["city"][-1] == "köln"


def test_chunks_join_to_the_whole_table(saved, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 100)
    path = saved("n,m\n" + "".join(f"{n},0\n" for n in range(1000)))
    assert len(list(open_table(path).chunks(["n"]))) >= 5
    assert read(path, ["n"]) == {"n": list(range(1000))}


def test_a_number_that_reads_both_ways_follows_its_neighbours_or_the_option(saved):
    assert read(saved("a;b\n1,234;1\n2,5;2\n"), ["a"]) == {"a": [1.234, 2.5]}
    assert read(saved("a;b\n1.234;1,5\n20;2\n"), ["a"]) == {"a": [1234, 20]}
    assert read(saved("a,b\n1.234,1\n20,2\n"), ["a"]) == {"a": [1.234, 20]}
    path = saved("a;b\n1,234;1\n20;2\n")
    with pytest.raises(InputError, match=r"'1,234'.*1234 or 1\.234.*--decimal"):
        read(path, ["a"])
    assert read(path, ["a"], decimal=".") == {"a": [1234, 20]}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "is empty"),
        (CLEAN + "Oslo,3", {}, r"Row 6 .* has 2 field"),
        (with_row("Oslo, Norway,3,4"), {}, r"Row 4 .* has 4 field"),
        (with_row('Oslo,3,"4'), {}, "row 4 .* quote is never closed"),
        (CLEAN.replace("age", "ages"), {}, "Did you mean 'ages'"),
        ("\n".join(ROWS), {}, "no header.*--names"),
        ("city,age,age,mean income\na,1,2,3\n", {}, "both called 'age' and differ"),
        (CLEAN, {"encoding": "klingon"}, "Unknown encoding"),
        (CLEAN, {"encoding": "ascii"}, "Cannot decode"),
        (CLEAN, {"separator": "::"}, "one character"),
        (FORMS["gzip"][:-12], {}, "truncated"),
        (b"PK\x03\x04 cut short", {}, "not an xlsx"),
        (b"PAR1\x15 cut short", {}, "Parquet file"),
        (b"\xd0\xcf\x11\xe0", {}, "Save it as xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_an_unreadable_file_names_its_cause(saved, content, options, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(content), **options)


def test_a_wrong_number_of_names_is_refused(saved):
    with pytest.raises(InputError, match=r"2 names.* 3 columns"):
        open_table(saved("\n".join(ROWS)), ReadOptions(names=["a", "b"]))


def test_parquet_gives_the_clean_table(saved, tmp_path):
    frame = pd.read_csv(saved(CLEAN)).set_axis([7, 3, 5, 1])
    frame.to_parquet(tmp_path / "table.bin")
    assert read(tmp_path / "table.bin") == KEYS
    assert open_table(tmp_path / "table.bin").columns == list(KEYS)


def test_the_table_is_found_on_a_later_sheet_under_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "about the survey"])
    sheet = book.create_sheet("data")
    for row in [
        ["Survey"],
        [],
        [None, *KEYS],
        *([None, *r] for r in zip(*KEYS.values(), strict=True)),
    ]:
        sheet.append(row)
    sheet["G6"] = "a remark"
    book.save(tmp_path / "table.xlsx")
    assert read(tmp_path / "table.xlsx") == KEYS
    with pytest.raises(InputError, match="Did you mean 'data'"):
        read(tmp_path / "table.xlsx", sheet="dat")


def test_a_merged_cell_holds_its_value_wherever_it_reaches(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Survey"],
        ["sex", "Answers", None],
        [None, "before", "after"],
        ["f", 1, 2],
        [None, 3, None],
        ["m", None, 4],
        [None, 5, 6],
        ["Total", None, 15],
    ]:
        book.active.append(row)
    for cells in ("A1:C1", "A2:A3", "B2:C2", "A4:A5", "B5:C5", "A6:A7", "A8:B8"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "table.xlsx")
    assert read(tmp_path / "table.xlsx", ["sex", "before", "after"]) == {
        "sex": ["f", "f", "m", "m"],
        "before": [1, 3, None, 5],
        "after": [2, 3, 4, 6],
    }


def with_last_row(xml):
    """A workbook whose sheet ends in this XML."""
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(list(KEYS))
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", xml + b"</sheetData>"))
    return changed.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gzip.compress(b"," * 5_000_000), "line past the limit of 4,000,000"),
        (lambda: CLEAN + "x" * 9_000_000, "line past the limit"),
        (lambda: "a," * 200_000, "Too many columns.* limit is 100,000"),
        (lambda: with_row('a,1,"' + "x\n" * 5_000_000), "row 4 .* never closed"),
        (lambda: with_last_row(b'<row r="2000000000"><c/></row>'), "too large"),
        (
            lambda: with_last_row(b"<row>" + b"<c><v>1</v></c>" * 20_000 + b"</row>"),
            "16,384|too large",
        ),
        (lambda: with_last_row(b"<row><c t='s'><v>99</v></c></row>"), "damaged"),
    ],
)
def test_a_file_past_a_limit_is_refused(saved, make, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(make()))
