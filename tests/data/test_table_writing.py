import csv
import json
import os
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hotprop.data.files import writing_table
from hotprop.errors import DataError, SettingError

READERS = {
    "out.csv": pd.read_csv,
    "out.TSV": lambda path: pd.read_csv(path, sep="\t"),
    "out.csv.gz": pd.read_csv,
    "out.parquet": pd.read_parquet,
    "out.xlsx": pd.read_excel,
    "out.jsonl": lambda path: pd.read_json(path, lines=True),
    "out.jsonl.gz": lambda path: pd.read_json(path, lines=True),
}
FORMULAS = ["=1+1", "+cmd", "@x", "-2+3", "\t=A1"]
HARMLESS = ["-1", "+2.5", "-1e-3", "-", "a=b"]


def write(path, *frames):
    with writing_table(path) as append:
        for frame in frames:
            append(frame)
    return path


@pytest.mark.parametrize("name", READERS)
def test_batches_are_joined_in_order(tmp_path, name):
    frame = pl.DataFrame(
        {"label": ["é", 'a,"b"', "c\nd"], "p": [-1.5, 0.25, 3.0], "far": [True, False, True]}
    )
    path = write(tmp_path / name, frame[:2], frame[2:])
    assert READERS[name](path).to_dict("list") == frame.to_dict(as_series=False)
    assert list(tmp_path.iterdir()) == [path]


def test_standard_output_gets_csv(capfd):
    write(None, pl.DataFrame({"a": [1]}), pl.DataFrame({"a": [2]}))
    assert capfd.readouterr().out == "a\n1\n2\n"


def test_formulas_stay_text(tmp_path):
    frame = pl.DataFrame({"=name": FORMULAS + HARMLESS})
    with write(tmp_path / "t.csv", frame).open() as file:
        assert [cell for (cell,) in csv.reader(file)] == [f"'{t}" for t in ["=name", *FORMULAS]] + HARMLESS
    sheet = openpyxl.load_workbook(write(tmp_path / "t.xlsx", frame)).active
    cells = [(cell.value, cell.data_type, bool(cell.quotePrefix)) for (cell,) in sheet.rows]
    assert cells == [(text, "s", text not in HARMLESS) for text in ["=name", *FORMULAS, *HARMLESS]]
    assert pl.read_parquet(write(tmp_path / "t.parquet", frame)).equals(frame)
    assert pl.read_ndjson(write(tmp_path / "t.jsonl", frame)).equals(frame)


@pytest.mark.parametrize("name", READERS)
def test_a_failure_keeps_the_old_file(tmp_path, name):
    path = tmp_path / name
    path.write_text("old")
    with pytest.raises(KeyError), writing_table(path) as append:
        append(pl.DataFrame({"a": [1]}))
        raise KeyError
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize(
    ("name", "error"), [("out.doc", SettingError), ("absent/out.csv", FileNotFoundError)]
)
def test_a_bad_path_is_refused_on_entry(tmp_path, name, error):
    with pytest.raises(error, match=name):
        write(tmp_path / name)


def test_too_many_rows_for_a_sheet(tmp_path):
    with pytest.raises(DataError, match="1,048,576 rows"):
        write(tmp_path / "t.xlsx", pl.DataFrame({"a": range(1_048_576)}))


def test_awkward_cells_come_back_as_they_were(tmp_path):
    frame = {
        "a,b": np.array([3.0, 1e-7, 1e-5, 2.5e-6, 123456789012.0, 1e16, np.nan, -np.inf]),
        "single": np.ma.masked_equal(np.array([0.1, -0.0, 1e-5, 7, 9, 1e-30, 0.5, 2], np.float32), 9),
        "n": np.ma.masked_equal(np.arange(8), 1),
        "far": np.arange(8) > 6,
        "text": ["", None, " a", 'say "hi"', "x\ry", "\u00a0=1", "-1", "a\\b\tc"],
    }
    with write(tmp_path / "t.csv", frame).open(encoding="utf-8", newline="") as file:
        columns = {name: list(cells) for name, *cells in zip(*csv.reader(file), strict=True)}
    np.testing.assert_array_equal(list(map(float, columns["a,b"])), frame["a,b"])
    assert columns["single"] == ["0.1", "-0", "0.00001", "7", "", "1e-30", "0.5", "2"]
    assert columns["n"][:3] == ["0", "", "2"]
    assert columns["far"][-2:] == ["false", "true"]
    assert columns["text"] == ["", "", " a", 'say "hi"', "x\ry", "'\u00a0=1", "-1", "a\\b\tc"]
    records = list(map(json.loads, write(tmp_path / "t.jsonl", frame).read_bytes().splitlines()))
    assert [record["text"] for record in records] == frame["text"]
    assert [record["a,b"] for record in records] == [*frame["a,b"][:6], None, None]


def test_a_large_frame_comes_back_exactly(tmp_path):
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "x": random.normal(size=150_000) * 10.0 ** random.integers(-20, 20, 150_000),
            "town": pl.Series(random.choice(["Oslo", "Rome, Italy"], 150_000), dtype=pl.Categorical),
            "day": (np.arange(150_000) % 999).astype("M8[D]"),
        }
    )
    assert pl.read_csv(write(tmp_path / "t.csv", frame), schema=frame.schema).equals(frame)
    assert pl.read_parquet(write(tmp_path / "t.parquet", frame))["town"].to_list() == frame["town"].to_list()


@pytest.mark.parametrize("name", READERS)
def test_every_kind_of_frame(tmp_path, name):
    frames = {"n": np.ma.masked_all(1, int), "s": [None]}, pa.table({"n": [2], "s": ["x"]})
    found = READERS[name](write(tmp_path / name, *frames, pl.DataFrame({"n": [3], "s": ["y"]})))
    assert (len(found), found.dropna().to_dict("list")) == (3, {"n": [2, 3], "s": ["x", "y"]})


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(
    ("name", "rows"), [*((name, 20_000) for name in READERS), ("out.xlsx", 1), ("out.parquet", 300)]
)
def test_a_full_disk_is_a_plain_error(tmp_path, name, rows):
    code = f"""if True:
        import resource, sys
        import numpy as np
        from hotprop.data.files import writing_table
        resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))
        try:
            with writing_table({name!r}) as write:
                write({{"x": np.random.default_rng(0).random({rows})}})
        except OSError as error:
            sys.exit(str(error))"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-Bc", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.stderr, list(tmp_path.iterdir())) == (f"Cannot write {name}: File too large.\n", [])
