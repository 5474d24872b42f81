import gzip

import numpy as np
import pandas as pd
import pytest

from hotprop.data.cells import as_text
from hotprop.data.files import FileLayout, TableFiles, count_tables
from hotprop.errors import DataError, HotpropWarning

pytestmark = pytest.mark.filterwarnings("error::hotprop.errors.HotpropWarning")
FRAME = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def column(files, name):
    return [cell for chunk in files for cell in as_text(chunk.cells(chunk.names.index(name))).to_list()]


def test_neither_the_format_nor_the_column_order_matters(tmp_path):
    fill(tmp_path, {"0.csv": "a,b\n1,x\n2,y\n", "1.csv.gz": gzip.compress(b"b,a\nx,1\ny,2\n")})
    FRAME.to_parquet(tmp_path / "2.parquet")
    FRAME.to_excel(tmp_path / "3.xlsx", index=False)
    FRAME.to_json(tmp_path / "4.jsonl", orient="records", lines=True)
    files = TableFiles(tmp_path)
    assert [chunk.names for chunk in files] == [["a", "b"]] * 5
    assert (column(files, "b"), count_tables(tmp_path)) == (["x", "y"] * 5, 5)


def test_a_folder_is_in_natural_order_and_paths_in_the_order_given(tmp_path):
    fill(tmp_path, {f"day {n // 2}/part-{n}.csv": f"n,b\n{n},x\n" for n in range(1, 24)})
    assert column(TableFiles(tmp_path), "n") == list(map(str, range(1, 24)))
    paths = [tmp_path / f"day {n // 2}/part-{n}.csv" for n in (10, 2, 10)]
    assert (TableFiles(paths).paths, column(TableFiles(paths), "n")) == (paths, ["10", "2", "10"])


def test_a_folder_as_spark_leaves_it(tmp_path):
    fill(
        tmp_path,
        {
            "label=0/town=Lima/0.parquet": FRAME[:0].to_parquet(),
            "label=0/town=Lima/1.csv": "other,names\n",
            "label=0/town=San%20Jose/0.parquet": FRAME.to_parquet(),
            "label=1/town=__HIVE_DEFAULT_PARTITION__/0.parquet": FRAME[:1].to_parquet(),
            "_temporary/0.parquet": FRAME.to_parquet(),
        }
        | dict.fromkeys(
            ["README.md", "README.txt", "LICENSE", "_SUCCESS", ".0.crc", "~$t.xlsx"], "Not a table."
        ),
    )
    files = TableFiles(tmp_path)
    assert (files.names, files.estimated_cells // 6) == (["a", "b", "label", "town"], 1)
    assert (column(files, "label"), column(files, "town")) == (["0", "0", "1"], ["San Jose", "San Jose", ""])


def test_a_model_takes_columns_from_the_names_of_folders(tmp_path):
    files = TableFiles(fill(tmp_path, {"town=Oslo/0.csv": "7,8\n"}))
    files = files.for_model(FileLayout(("a", "b", "y", "Town"), ("y",)), ["a", "b", "Town"])
    assert (files.names, column(files, "Town")) == (["a", "b", "Town"], ["Oslo"])


def test_doubtful_files_are_read_if_they_match_and_named_if_not(tmp_path):
    tables = {
        "1.csv": "a,b\n1,x\n",
        "2.txt": "a b\n2 x\n",
        "3": "b,a\nx,3\n",
        "4.json": '[{"a": 4, "b": "x"}]',
    }
    fill(tmp_path, tables | {"0 notes.txt": "Ask Ann\n", "meta.json": '{"rows": 5}', "plot.png": b"\x89PNG"})
    np.savez(tmp_path / "5.npz", a=[5], b=["x"])
    files = TableFiles(tmp_path)
    with pytest.warns(HotpropWarning, match=r"notes\.txt.*meta\.json.*plot\.png") as warned:
        assert column(files, "a") == column(files.for_model(FileLayout(), ["a"]), "a") == list("12345")
    assert (len(warned), len(files.paths)) == (1, 5)


def test_with_only_doubtful_files_the_largest_is_the_table(tmp_path):
    fill(tmp_path, {"about.txt": "Notes\nAsk Ann\n", "iris.data": "1,5,x\n2,7,y\n" * 9})
    with pytest.warns(HotpropWarning, match="about"):
        assert TableFiles(tmp_path).paths == [tmp_path / "iris.data"]


def test_reading_options_apply_to_every_file(tmp_path):
    files = TableFiles(fill(tmp_path, {"0.csv": "p;1,5\n", "1.csv": "q;r\n"}), header=False, decimal=",")
    assert (column(files, "1"), [chunk.locale.decimal for chunk in files]) == (["p", "q"], [",", ","])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("part-2.csv", "a,b\n" + "1,x\n" * 10 + "1\n", "Line 12 has 1 field"),
        ("stray.parquet", FRAME[["a"]].to_parquet(), "no column 'b'"),
        ("stray.parquet", FRAME.assign(c=1).to_parquet(), "a column 'c'"),
        ("part-1.parquet", FRAME.to_parquet()[:-100], ": It is cut short"),
    ],
    ids=["short row", "fewer columns", "more columns", "cut short"],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        list(TableFiles(fill(tmp_path, {"part-0.csv": "a,b\n1,x\n", name: content})))


def test_for_a_model_files_need_share_only_its_inputs(tmp_path):
    files = TableFiles(fill(tmp_path, {"0.csv": "a,b\n1,x\n", "1.csv": "c,A\nx,2\n"}))
    assert [chunk.names for chunk in files.for_model(FileLayout(), ["a"])] == [["a", "b"], ["c", "a"]]
    with pytest.raises(DataError, match=r"1\.csv: Column 'b' is missing"):
        list(files.for_model(FileLayout(), ["a", "b"]))


def test_slips_in_the_call_are_explained(tmp_path):
    with pytest.raises(DataError, match="holds no Parquet"):
        TableFiles(tmp_path)
    with pytest.raises(DataError, match="no file or folder"):
        TableFiles(tmp_path / "absent")
    with pytest.raises(DataError, match="No files"):
        TableFiles([])
    with pytest.raises(DataError, match="no rows of data"):
        list(TableFiles(fill(tmp_path, {"0.csv": "a,b\n", "1.csv": "a,b\n"})))
