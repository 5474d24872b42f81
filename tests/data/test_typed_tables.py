"""Files as typed frames, new rows read as training's were, and finding a column."""

import gzip
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from data.test_table_reading import FORMS, workbook
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from hotprop import Regressor, TableFiles
from hotprop.data.files import limits
from hotprop.data.names import find_column, find_columns
from hotprop.data.tables import Table
from hotprop.errors import DataError

FRAME = pl.DataFrame(
    {
        "name": ["Smith, Ann", "Zoë", "Cy"],
        "age": [34.0, None, 29.0],
        "income": [52000.5, -15.25, 1.25e-11],
        "joined": [datetime(2024, 1, 15), datetime(2024, 2, 3), datetime(2023, 12, 25)],
        "member": [True, False, True],
    }
)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("form", FORMS)
def test_every_text_form_gives_the_same_frame(saved, form):
    for path in (saved(FORMS[form]), saved(gzip.compress(FORMS[form].encode()), "t.gz")):
        assert_frame_equal(Table(path).read(), FRAME, check_exact=True)
    assert_frame_equal(pl.concat(Table(path).batches()), FRAME, check_exact=True)


def test_every_format_gives_the_same_frame(tmp_path):
    typed = FRAME.cast({"age": pl.Int32, "joined": pl.Date})
    typed.write_parquet(tmp_path / "t[1].parquet")
    typed.write_ndjson(tmp_path / "t.jsonl")
    typed.write_json(tmp_path / "array.json")
    workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=[["Members"], [], typed.columns, *typed.rows()])
    arrays = {column.name: column.to_numpy() for column in typed}
    np.savez(tmp_path / "t.npz", **arrays | {"name": arrays["name"].astype(str)})
    for path in tmp_path.iterdir():
        assert_frame_equal(Table(path).read(), FRAME, check_exact=True)


def test_an_infinite_cell_gets_its_place(saved):
    with pytest.raises(DataError, match=r"'b' has -?inf in .*t\.csv, line 3"):
        Table(saved("a,b\n1,2\n3,-inf\n")).read()


@pytest.mark.parametrize(
    ("content", "message", "reading", "last"),
    [
        ("a,d\n1,01/02/2024\n", "line 2.*`day_first=True`", {"day_first": True}, datetime(2024, 2, 1)),
        ('a,b\nx,"1,234"\n', "line 2.*`decimal=", {"decimal": "."}, 1234),
        ("a;b\nx;1.234\n", "`decimal=", {"decimal": ","}, 1234),
        ("x\n1,5\n2,25\n", "`separator=", {"separator": ";"}, 1.5),
    ],
)
def test_ambiguous_cells_name_the_option_that_settles_them(saved, content, message, reading, last):
    with pytest.raises(DataError, match=message):
        Table(saved(content)).read()
    assert Table(saved(content), **reading).read()[0, -1] == last


def test_verbatim_columns_keep_their_spelling(saved):
    frame = Table(saved("id,x,y\n007,1,NA\n010,2,TRUE\n011,3, \n")).read(verbatim=["ID", -1])
    assert frame.rows() == [("007", 1, "NA"), ("010", 2, "TRUE"), ("011", 3, None)]


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "?", 1, None),
        ("1", "−2", 1, -2),
        ("1", "V7", "1", "V7"),
        ("01", "?", "01", None),  # a padded code
        ("01", "V7", "01", "V7"),
    ],
)
def test_a_late_odd_cell_is_read_right(saved, monkeypatch, early, late, first, last):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 4000)
    table = Table(saved("a,b\n" + f"{early},2\n" * 3000 + f"{late},2\n"))
    for column in (table.read()["a"], pl.concat(table.batches())["a"]):
        assert (column[0], column[-1], len(column)) == (first, last, 3001)


def test_a_late_date_of_another_form_is_not_guessed(saved):
    early = "day,n\n" + "2024-03-15,2\n" * 3000
    assert Table(saved(early + "01/13/2024,2\n")).read()[-1, 0] == datetime(2024, 1, 13)
    for late in ("01/02/2024", "10-01-05"):
        with pytest.raises(DataError, match=r"line 3002.*`day_first="):
            Table(saved(f"{early}{late},2\n")).read()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("german") / "t.csv"
    days = (datetime(2024, 1, 1) + timedelta(n) for n in range(90))
    rows = (f"{n % 7};0{6 + n % 3};1.{200 + n},5;{day:%d/%m/%Y}\n" for n, day in enumerate(days))
    path.write_text("Label;Code;Size;Day\n" + "".join(rows))
    return (
        Regressor(effort="fast", hidden_layers=[8], epochs=2, n_jobs=1).fit(TableFiles(path), "Label").model_
    )


@pytest.mark.filterwarnings("ignore:.*no better than a constant")
@pytest.mark.parametrize(
    "text",
    [
        "07;1.234;01/02/2024",
        "3;07;1.234;01/02/2024",
        "day,extra,size,code\n2024-02-01,x,1234.0,07",
        "code,size,day\n07,1234,45323",
        '{"Code": "07", "Size": 1234, "Day": "01/02/2024"}',
    ],
)
def test_one_row_is_read_as_in_training(saved, model, text):
    row = pl.DataFrame({"Code": "07", "Size": 1234.0, "Day": datetime(2024, 2, 1)})
    assert_array_equal(model.encoding.transform(TableFiles(saved(text))), model.encoding.transform(row))


def test_column_references():
    names = ["Age", "Income", "1"]
    assert [find_column(each, names) for each in ("age", "2", "-1", "1", 0, 1, -3)] == [0, 1, 2, 2, 0, 1, 0]
    assert find_columns(["inc*", "age,1", 0], names) == [1, 0, 2]
    for reference, message in [
        ("incom", "Did you mean 'Income'"),
        ("0", "from 1 to 3"),
        (3, "from 0 to 2"),
        ("zzz", "columns are"),
    ]:
        with pytest.raises(DataError, match=message):
            find_column(reference, names)
