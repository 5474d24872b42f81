import gc
import gzip
import io
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import zipfile
from datetime import date, datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from pyarrow import parquet

from hotprop.data.cells import ArrowText, as_text
from hotprop.data.files import FileLayout, ReadOptions, TableFiles, limits
from hotprop.errors import DataError, SettingError
from hotprop.grammar import Locale, tidy

CLEAN = """\
name,age,income,joined,member
"Smith, Ann",34,52000.5,2024-01-15,true
Zoë,,-15.25,2024-02-03,false
Cy,29,0.0000000000125,2023-12-25,true
"""
NAMES = ["name", "age", "income", "joined", "member"]
CLEAN_ROWS = [
    ("Smith, Ann", "34", "52000.5", "2024-01-15", "true"),
    ("Zoë", "", "-15.25", "2024-02-03", "false"),
    ("Cy", "29", "0.0000000000125", "2023-12-25", "true"),
]
GERMAN = """\
name;age;income;joined;member
Smith, Ann;34;52.000,5;15.01.2024;TRUE
Zoë;?;-15,25;03.02.2024;FALSE
Cy;29;1,25E-11;25.12.2023;TRUE
"""
GERMAN_ROWS = [tuple(line.split(";")) for line in GERMAN.splitlines()[1:]]
FORMS = {
    "clean": CLEAN,
    "german": GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "sep line": "sep=|\n" + GERMAN.replace(";", "|"),
    "aligned": GERMAN.replace("Smith, Ann", '"Smith, Ann"').replace(";", "   "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r").rstrip(),
    "title": "Members of the club\n\n" + CLEAN,
    "padded titles": "Members,,,,\nExported:,2024-05-01,,,\n,,,,\n" + CLEAN,
    "comments": "# made by a script, today\n# source: club\n" + CLEAN,
    "underlined": CLEAN.replace("member\n", "member\n,-,-,,\n"),
    "signs for units": CLEAN.replace("member\n", "member\n,-,$,,\n"),
    "mixed line ends": CLEAN.replace("true\nZoë", "true\rZoë").replace("false\n", "false\r\n\r\n"),
    "fenced": "```csv\n" + CLEAN + "```\n",
    "empty rows": CLEAN.replace("Zoë", "\n  \n,,,,\nZoë") + ",,,,\n\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "spaces": CLEAN.replace(",", " , ").replace("Smith ,  Ann", "Smith, Ann"),
    "spaces before quotes": CLEAN.replace("false", ' "false"').replace("Cy", '  "Cy"'),
    "surplus separators": CLEAN.replace("false", 'false,,""'),
    "late comment": CLEAN.replace("Cy", "# checked to here\nCy"),
    "joined files": CLEAN.replace("Cy", "name,age,income,joined,member\nCy"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table [1].CSV"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 2000)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def rows_of(files):
    rows = []
    for chunk in files:
        assert chunk.rows and chunk.is_file
        columns = [as_text(chunk.cells(at)).to_list() for at in range(chunk.width)]
        assert {len(column) for column in columns} == {chunk.rows}
        rows += zip(*columns, strict=True)
    return rows


def read(path, **reading):
    return rows_of(TableFiles(path, **reading))


def places(files, *rows):
    """Asked for only once the iteration is over."""
    every = [(chunk.place, row) for chunk in files for row in range(chunk.rows)]
    return [every[row][0](every[row][1]).rpartition(", ")[2] for row in rows]


def for_model(path, names=("a", "b"), targets=(), found=None, **given):
    layout = FileLayout(tuple(names), targets, ReadOptions(**given), found)
    return TableFiles(path).for_model(layout, [name for name in names if name not in targets])


def run(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("form", FORMS)
def test_every_text_form_gives_the_same_cells(saved, form):
    for path in (saved(FORMS[form]), saved(gzip.compress(FORMS[form].encode()), "t.gz")):
        files = TableFiles(path)
        rows = [tuple(map(tidy, row)) for row in rows_of(files)] if form == "spaces" else rows_of(files)
        assert (files.names, rows) == (NAMES, GERMAN_ROWS if "TRUE" in FORMS[form] else CLEAN_ROWS)


def test_every_format_gives_the_same_cells(tmp_path):
    columns = {
        "name": ["Smith, Ann", "Zoë", "Cy"],
        "age": [34, None, 29],
        "income": [52000.5, -15.25, 1.25e-11],
        "joined": [date(2024, 1, 15), date(2024, 2, 3), date(2023, 12, 25)],
        "member": [True, False, True],
    }
    parquet.write_table(pa.table(columns), tmp_path / "t[1].parquet")
    frame = pd.DataFrame(columns).astype({"joined": str})
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True, double_precision=15)
    frame.to_json(tmp_path / "array.json", orient="records", double_precision=15)
    data = [["Members"], [], NAMES, *zip(*columns.values(), strict=True)]
    workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=data)
    workbook(tmp_path / "misnamed.xls", data=data)
    np.savez(
        tmp_path / "t.npz", **columns | {"age": frame.age, "joined": np.array(columns["joined"], "M8[D]")}
    )
    for path in tmp_path.iterdir():
        rows = [(*row[:-1], row[-1].lower()) for row in read(path)]
        assert rows == [*CLEAN_ROWS[:2], ("Cy", "29", "1.25e-11", "2023-12-25", "true")]
        assert TableFiles(path).names == NAMES


def test_what_a_chunk_carries(saved, tmp_path):
    path = saved("a;b\n007;NA\n;TRUE\n", "a.csv")
    files = TableFiles(path, decimal=",", day_first=True)
    (chunk,) = files
    assert (chunk.locale, chunk.separator, files.separator) == (Locale(",", True), ";", ";")
    assert isinstance(chunk.cells(0), ArrowText) and chunk.cells(0) is chunk.cells(0)
    assert [chunk.cells(at).array.to_pylist() for at in (0, 1)] == [["007", None], ["NA", "TRUE"]]
    assert (chunk.place(1), files.is_pipe, repr(files)) == (
        f"{path}, line 3",
        False,
        f"TableFiles({str(path)!r})",
    )
    for path, place in [
        (saved('[{"a": 1}, {"a": 2}]', "a.json"), "object 2"),
        (saved('{"a": 1}\n\n{"a": 2}', "a.jsonl"), "line 3"),
        (workbook(tmp_path / "a.xlsx", A=[["a"], [1], [2]]), "row 3"),
    ]:
        (chunk,) = TableFiles(path)
        assert (chunk.locale, chunk.separator, chunk.place(1)) == (Locale("."), None, f"{path}, {place}")


def test_arrays_are_named_by_position_and_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, 2], [3, 4]], dtype=">i4"))
    files = TableFiles(tmp_path / "a.npy")
    assert (files.names, rows_of(files), files.estimated_cells) == (["1", "2"], [("1", "2"), ("3", "4")], 4)
    np.savez(tmp_path / "b.npz", X=np.eye(2), y=[0, 1])
    assert TableFiles(tmp_path / "b.npz").names == ["X_1", "X_2", "y"]
    np.save(tmp_path / "c.npy", np.array([{}], dtype=object))
    with pytest.raises(DataError, match="plain numbers"):
        read(tmp_path / "c.npy")


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("|junk line\n25, Private, 7\n38, ?, 9\n", ["1", "2", "3"], 2),
        ("p,x,s\ne,x,y\np,b,s\n", ["1", "2", "3"], 3),
        ("colour,size\nred,big\nred,small\n", ["colour", "size"], 2),
        (",a,a,a_2\n0,1,5,3\n", ["1", "a", "a_3", "a_2"], 1),
        (",,label\n1,5,x\n2,7,y\n", ["1", "2", "label"], 2),
        ("0,1,2\n0.5,1.5,7\n", ["0", "1", "2"], 1),
        ("land,2021,2022,2023\nPeru,5,3,8\n", ["land", "2021", "2022", "2023"], 1),
        ("full name\nAnn Lee\nBo Yang\n", ["full name"], 2),
        ("a,b\n1,\n2,\n3,\n", ["a", "b"], 3),
        ("#,x\n1,5\n2,7\n", ["#", "x"], 2),
        ("# x y\n1 5\n2 7\n", ["1", "2"], 2),
        ("1,5;2,5\n3,5;4,5\n", ["1", "2"], 2),
        ("Sales,,\nland,Jan 2024,Feb 2024\nPeru,5,3\nChad,1,9\n", ["land", "Jan 2024", "Feb 2024"], 2),
        ("March 2024\n1st,2nd\n5,3\n1,9\n", ["1st", "2nd"], 2),
    ],
)
def test_header_and_names(saved, text, names, rows):
    files = TableFiles(saved(text))
    assert (files.names, len(rows_of(files))) == (names, rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "header on line 1 but no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 fields, not 2"),
        ("a,b,c\n1,2,3\n\n4,5", "Line 4 has 2 fields, not 3"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 has 3 fields, not 2"),
        ("a,b\n" + "1,2\n" * 3000 + "3\n1,2\n", "Line 3002 has 1 field"),
        ("a,b\n" + "1,2\n" * 3000 + "3,4,5\n", "Line 3002 has 3 fields"),
        ("a,b\n" + '"x,\n\ny",2\n\n' * 500 + "3\n", "Line 2002 has 1 field"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 opens a quote"),
        ("a,b\nkg,cm\n1,2\n3,4\n", "Line 2 looks like units"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "Line 4 starts with 'Total'"),
        ("a,b,c\nx,1,5\ny,2,6\nz,4,1\n,7,12\n", "Line 5 holds the sums"),
        ("a;b\n" + "x;1,5\n" * 20 + "合計;30,0\n", "Line 22 holds the sums"),
        ("a,b,c\n-,kg,-\n1,2,3\n3,4,9\n", "Line 2 looks like units"),
        ("a,b\n" + "1,x\n" * 3000 + '2,"y\n' + "3,z\n" * 3000, "Line 3002 opens a quote"),
        ('a,b\n1,"x\n2,y\n', "Line 2 opens a quote"),
        ('a\nx\ny\n"z', "Line 4 opens a quote"),
        ("a,b\n" + "x,1\n" * 3000 + "Total,3\n,\n,\n", "Line 3002 starts with 'Total'"),
        (b'{"a": 1}\n' * 3000 + b'{"a": "\xeb"}', "Line 3001 is not utf-8"),
        ("a,b\r\n" + '"x\r\ny",2\r\n' * 500 + "3\r\n", "Line 1002 has 1 field"),
        ("a,b\n" + '"x,y",2\n' * 3000 + '"x,y"\n', "Line 3002 has 1 field"),
        (b"a,b\n" + b"1,x\n" * 30000 + b"1,Zo\xeb\n", "Line 30002 is not utf-8"),
        ('[{"a": 1},\n{"a": ', "not a whole JSON array.*line 2"),
        (b"a,b\n1,Zo\xeb\n", "Line 2 is not utf-8.*`encoding="),
        (b"\x7fELF\x02\x01\0\0x", "binary"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 99)[:-9], "cut short"),
        (b"PAR1 and no more", "not Parquet"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        ('{"a": 1}\n{"a": ', "Line 2 is not a whole JSON object"),
        ("," * 100_001 + "x\n", "limit is 100,000"),
    ],
    ids=lambda value: repr(value[:20]),
)
@pytest.mark.parametrize("chunk_bytes", [limits.CHUNK_BYTES, 2000])
def test_bad_files_get_the_place_and_the_cause(saved, monkeypatch, content, message, chunk_bytes):
    monkeypatch.setattr(limits, "CHUNK_BYTES", chunk_bytes)
    with pytest.raises(DataError, match=rf"table \[1\].CSV: .*{message}"):
        read(saved(content))


@pytest.mark.parametrize(
    ("content", "message", "reading", "last"),
    [
        ("Bob,,\nAl,3,4\nCy,5,7\n", "title or data", {"header": False}, ""),
        ("x\n1,5\n2,25\n", '`separator=";"`', {"separator": ";"}, "1,5"),
        ("1,2,3\n9,4,7\n", "`header=False`", {"header": False}, "3"),
        ("a,b\n1,é\n".encode("utf-16"), '`encoding="utf-16"`', {"encoding": "utf-16"}, "é"),
    ],
)
def test_ambiguous_files_name_the_option_that_settles_them(saved, content, message, reading, last):
    with pytest.raises(DataError, match=message):
        read(saved(content))
    files = TableFiles(saved(content), **reading)
    assert rows_of(files)[0][-1] == last
    assert rows_of(for_model(saved(content), files.names, **reading)) == rows_of(files)


def test_a_bad_byte_in_another_encoding_gets_its_line(saved):
    with pytest.raises(DataError, match="Line 3002 is not cp1252"):
        read(saved(b"a,b\n" + b"1,\xeb\n" * 3000 + b"1,\x81\n"), encoding="cp1252")


@pytest.mark.parametrize("rows", ["1,x\n1,y\n1,x\n3,y\n", "3,x\n-3,y\n" * 9 + "2,x\n2,y\n", "0,0\n" * 20])
def test_a_row_that_is_a_sum_by_chance_is_data(saved, rows):
    assert len(read(saved("a,b\n" + rows))) == rows.count("\n")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_line_ends_change_nothing_across_chunks(saved, small_blocks, end):
    rows = [(str(n), "a\nb" if n % 700 == 0 else "é", "" if n % 3 else "true") for n in range(3000)]
    text = pd.DataFrame(rows, columns=["n", "note", "flag"]).to_csv(index=False, lineterminator="\n")
    files = TableFiles(saved(text.replace("\n", end)))
    assert rows_of(files) == rows_of(files) == rows
    assert places(files, 2999) == ["line 3006"]


def test_chunks_keep_order_and_places_across_quoted_line_breaks(saved, small_blocks):
    files = TableFiles(
        saved("n,note\n" + "".join(f'{n},"a,\nb"\n' for n in range(1500)) + '\n1500,5" wide\n')
    )
    assert len(list(files)) > 5
    assert rows_of(files) == [*((str(n), "a,\nb") for n in range(1500)), ("1500", '5" wide')]
    assert places(files, 0, 700, 1500) == ["line 2", "line 1402", "line 3003"]


@pytest.mark.parametrize("separator", [",", "\t", "  "])
def test_where_blocks_are_cut_changes_nothing(saved, monkeypatch, separator):
    lines = ["n|note", '1|"a\n\n# b"', "", "# note"[::2], "n|note", '2|"say ""hi"", \n"|', " ", '3|5"', "4|x"]
    path = saved("\r\n".join(lines).replace("|", separator))
    for size in range(3, 70):
        monkeypatch.setattr(limits, "CHUNK_BYTES", size)
        files = TableFiles(path, separator=separator[0])
        assert rows_of(files) == [("1", "a\n\n# b"), ("2", 'say "hi", \n'), ("3", '5"'), ("4", "x")]
        assert places(files, 0, 1, 2, 3) == ["line 2", "line 8", "line 11", "line 12"]


@pytest.mark.parametrize("cell", ["?", "−2", "V7"])
def test_a_late_odd_cell_is_read_right(saved, small_blocks, cell):
    assert read(saved("a,b\n" + "01,2\n" * 3000 + f"{cell},2\n")) == [("01", "2")] * 3000 + [(cell, "2")]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_like_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[GERMAN.encode()], daemon=True).start()
    files = TableFiles(pipe)
    assert files.is_pipe and rows_of(files) == rows_of(files.for_model(FileLayout(), ["age"])) == GERMAN_ROWS
    (chunk,) = files
    del files
    gc.collect()
    assert chunk.place(2) == f"{pipe}, line 4"


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert read("-") == CLEAN_ROWS


def test_sheets(tmp_path):
    path = workbook(tmp_path / "t.xlsx", A=[["x", "y"], [1, 2]], B=[[], ["x", "y"], ["007", 4], [], [1, 5]])
    with pytest.raises(DataError, match=r"`sheet` with one of \['A', 'B'\]"):
        read(path)
    files = TableFiles(path, sheet="b")
    assert (rows_of(files), places(files, 1)) == ([("007", "4"), ("1", "5")], ["row 5"])
    assert rows_of(for_model(path, "xy", sheet="b")) == [("007", "4"), ("", ""), ("1", "5")]
    assert rows_of(for_model(workbook(path, A=[["x", "y"], [1, 2]], B=[["Notes"]]), "xy", sheet="B")) == [
        ("1", "2")
    ]


@pytest.mark.parametrize("is_1904", [False, True])
def test_times_of_day_and_exact_numbers_in_a_sheet(tmp_path, is_1904):
    book = openpyxl.Workbook()
    if is_1904:
        book.epoch = CALENDAR_MAC_1904
    for row in [
        ["at", "mixed", "x"],
        [time(8, 30), time(8, 30), 1 / 3],
        [time(0), datetime(2024, 1, 2), 1e-20],
    ]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    at, mixed, x = zip(*read(tmp_path / "t.xlsx"), strict=True)
    assert (at, list(map(float, x))) == (("08:30:00", "00:00:00"), [1 / 3, 1e-20])
    assert mixed == (f"{'1904-01-01' if is_1904 else '1899-12-31'} 08:30:00", "2024-01-02")


def test_merged_cells_are_filled_in_the_body_alone(tmp_path):
    rows = [["Sales"], ["town", "a", "b"], ["Oslo", 1, 2], [None, 3], [None, 5, 6], ["Rome", 7, 9]]
    path = workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=[[], *([None, *row] for row in rows)])
    book = openpyxl.load_workbook(path)
    for cells in ("B2:D2", "B4:B6", "C5:D5"):
        book["data"].merge_cells(cells)
    book.save(path)
    assert read(path) == [("Oslo", "1", "2"), ("Oslo", "3", "3"), ("Oslo", "5", "6"), ("Rome", "7", "9")]


def test_json_keys_may_come_late_and_hold_anything(saved, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 40)
    files = TableFiles(saved('{"a": 1}\n{"a": "few"}\n{}\n{"a": 12345678901234567891, "b": [1]}\n'))
    assert rows_of(files) == [("1", ""), ("few", ""), ("12345678901234567891", "[1]")]


def test_parquet_from_pandas(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 30)
    frequencies = ["Y", "Y-MAR", "Q", "Q-FEB", "M", "2M", "W", "W-WED", "D", "h", "min", "s"]
    frame = pd.DataFrame(
        {f: pd.period_range("2020-05-06", periods=4, freq=f) for f in frequencies}, [9, 4, 7, 1]
    )
    frame.iloc[1] = pd.NaT
    frame.to_parquet(path := tmp_path / "t.parquet")
    starts = [
        [str(p.start_time).removesuffix(" 00:00:00") if p is not pd.NaT else "" for p in row]
        for row in frame.to_numpy()
    ]
    files = TableFiles(path)
    assert (files.names, list(map(list, rows_of(files))), places(files, 3)) == (
        frequencies,
        starts,
        ["row 4"],
    )
    without_pandas = f"""if True:
        from hotprop.data.cells import as_text
        from hotprop.data.files import TableFiles
        (chunk,) = TableFiles({str(path)!r})
        print([as_text(chunk.cells(at)).to_list()[0] for at in range(chunk.width)])"""
    assert run(without_pandas).strip() == str(starts[0])


def test_bombs_are_refused(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 100_000)
    with pytest.raises(DataError, match="expands"):
        read(saved(gzip.compress(b"0,0\n" * 500_000)))
    with zipfile.ZipFile(tmp_path / "t.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(2_000_000))
    with pytest.raises(DataError, match="expands"):
        read(tmp_path / "t.npz")
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match="XFD1048576"):
        read(tmp_path / "t.xlsx")


def test_an_endless_line_is_refused(saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    with pytest.raises(DataError, match="line of over 1,000 bytes"):
        read(saved("a" * 2000))


TRAINED = {"names": ["Label", "Code", "Size", "Day"], "targets": ("Label",), "found": ";"}


@pytest.mark.parametrize(
    ("text", "size", "day"),
    [
        ("07;1.234;01/02/2024", "1.234", "01/02/2024"),
        ("yes;07;1.234;01/02/2024", "1.234", "01/02/2024"),
        ("day,extra,size,code\n2024-02-01,x,1234.0,07", "1234.0", "2024-02-01"),
        ("code,size,day\n07,1234,45323", "1234", "45323"),
        ('{"Code": "07", "Size": 1234, "Day": "01/02/2024"}', "1234", "01/02/2024"),
    ],
)
def test_one_row_is_named_as_in_training(saved, text, size, day):
    files = for_model(saved(text), **TRAINED)
    (row,) = rows_of(files)
    assert [row[files.names.index(name)] for name in ("Code", "Size", "Day")] == ["07", size, day]


@pytest.mark.parametrize(
    ("text", "message"),
    [("Code,Sizes,Day\na,1,", "Did you mean 'Sizes'"), ("a,1\n", "no header and 2 columns")],
)
def test_a_column_that_the_model_needs_is_named(saved, text, message):
    with pytest.raises(DataError, match=rf"\.CSV: .*{message}"):
        rows_of(for_model(saved(text), **TRAINED))


def test_a_model_of_an_array_takes_the_files_own_names(saved):
    assert [for_model(saved(text), ()).names for text in ("p,q\n1,2\n", "5,7\n")] == [["p", "q"], ["1", "2"]]


@pytest.mark.parametrize(
    ("content", "trained", "row"),
    [
        ("1,5|2,5\n", {"found": "|"}, ("1,5", "2,5")),
        ("a:b\n1:2\n", {"separator": ":"}, ("1", "2")),
        ("a;b\n1,5;2\n", {"separator": ","}, ("1,5", "2")),
        ("a,b\nx y,2\n", {"found": " "}, ("x y", "2")),
        ("a,b\n1,2\n", {"header": False}, ("1", "2")),
        ("1,2\n", {"header": True}, ("1", "2")),
        ("a,b\n1,é\n".encode("cp1252"), {"encoding": "cp1252"}, ("1", "é")),
        ("a,b\n1,é\n", {"encoding": "cp1252"}, ("1", "é")),
        ("a,b\n1,x\n", {"encoding": "utf-16"}, ("1", "x")),
        ("a,b\n1,x\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, ("1", "x")),
    ],
)
def test_trainings_options_answer_only_doubts(saved, content, trained, row):
    files = for_model(saved(content), decimal=",", day_first=True, **trained)
    assert (rows_of(files), next(iter(files)).locale) == ([row], Locale())


def test_present_options_win_over_trainings(saved):
    layout = FileLayout(("a", "b"), options=ReadOptions(separator="|", encoding="utf-8"))
    files = TableFiles(saved("é|1,2|3\n".encode("cp1252")), separator=",", encoding="cp1252")
    assert rows_of(files.for_model(layout, ["a", "b"])) == [("é|1", "2|3")]


@pytest.mark.parametrize(
    ("text", "firsts"),
    [
        ("a,b\n,\n1,2\n\n# note\na,b\n,\n,\n3,4\n,\n\n", ["", "1", "", "", "3", ""]),
        ("a,b\n1,2\n,\n\n,\n", ["1"]),
        (",\n1,2\n", ["", "1"]),
        ('a\n""\n1\n\n2\n""\n', ["", "1", "", "2", ""]),
        ("a\n1\n\n\n", ["1"]),
        ('{}\n{"a": 1, "b": 2}\n\n{}\n', ["", "1", ""]),
        ('[{}, {"a": 1, "b": 2}, {}, {}]', ["", "1"]),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [limits.CHUNK_BYTES, 3])
def test_empty_rows_keep_their_place_for_a_model_alone(saved, monkeypatch, text, firsts, chunk_bytes):
    monkeypatch.setattr(limits, "CHUNK_BYTES", chunk_bytes)
    path = saved(text)
    assert [row[0] for row in rows_of(for_model(path, "ab" if "," in text else "a"))] == firsts
    assert [row[0] for row in read(path)] == [cell for cell in firsts if cell]


@pytest.mark.parametrize("text", ["a,b\n,\n", ",\n", "{}\n"])
def test_a_model_reads_a_lone_empty_row(saved, text):
    assert rows_of(for_model(saved(text))) == [("", "")]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_files_can_be_pickled_and_read_after_a_fork(saved, small_blocks):
    files = pickle.loads(pickle.dumps(for_model(saved("a,b\n" + "1,2\n" * 3000))))
    assert len(rows_of(files)) == len(rows_of(pickle.loads(pickle.dumps(files)))) == 3000
    worker = multiprocessing.get_context("fork").Process(target=rows_of, args=(files,), daemon=True)
    worker.start()
    worker.join(30)
    assert worker.exitcode == 0


def test_a_short_run_imports_little(saved):
    code = f"""if True:
        import sys
        from hotprop.data.files import TableFiles
        print("pyarrow" in sys.modules)
        (chunk,) = TableFiles({str(saved(CLEAN))!r})
        chunk.cells(0).to_list()
        print({{"pyarrow.compute", "pandas", "polars"}} & set(sys.modules))"""
    assert run(code).split() == ["False", "set()"]


@pytest.mark.parametrize("option", [{"separator": "::"}, {"decimal": ";"}, {"encoding": "utf-9"}])
def test_bad_options(option):
    with pytest.raises(SettingError, match=f"`{next(iter(option))}`"):
        ReadOptions(**option)
