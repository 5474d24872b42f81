import gzip

import numpy as np
import polars as pl
import pytest
from streaming.tables import bits, fit, table, write

import hotprop
from hotprop import DataError, LabelError, SettingError, TableFiles
from hotprop.data.chunks import concatenate
from hotprop.encoding.survey import Survey
from hotprop.encoding.values import read_new


def test_neither_the_format_nor_the_cuts_nor_the_column_order_changes_a_bit(tmp_path):
    frame = table()
    csv = write(frame, tmp_path / "csv", 5, "csv")
    pl.read_csv(csv / "part-2.csv").select("label", "town", "b", "a").write_csv(csv / "part-2.csv")
    (csv / "part-4.csv.gz").write_bytes(gzip.compress((csv / "part-4.csv").read_bytes()))
    (csv / "part-4.csv").unlink()
    expected = bits(fit(write(frame, tmp_path / "parquet", 1)))
    assert bits(fit(csv, n_jobs=2)) == expected
    assert bits(fit(csv, seed=1)) != expected


def test_a_folder_as_spark_leaves_it(tmp_path):
    frame = table()
    for (label, town), part in frame.group_by("label", "town"):
        write(part.drop("label", "town"), tmp_path / f"label={label}" / f"town={town}", 1)
    frame.drop("label", "town").clear().write_parquet(tmp_path / "label=0" / "town=Lima" / "empty.parquet")
    write(frame, tmp_path / "_temporary")
    (tmp_path / "README.md").write_text("Not a table.")
    model = fit(tmp_path)
    assert (model.record.rows, model.encoding.names) == (len(frame), ["a", "b", "town"])
    assert model.evaluate(frame, frame["label"])["accuracy"] > 0.7


@pytest.mark.parametrize(
    "classes", [[0, 1], [False, True], ["None", "Some"], ["01", "1"], ["1", "many"]], ids=str
)
def test_classes_keep_their_type_and_spelling(tmp_path, classes):
    frame = table().with_columns(pl.col("label").replace_strict([0, 1], classes))
    found = fit(write(frame, tmp_path, suffix="csv")).classes_.tolist()
    assert (found, list(map(type, found))) == (classes, list(map(type, classes)))


def test_a_column_may_start_empty_and_a_categorical_one_as_numbers(tmp_path):
    frame = (
        table()
        .with_row_index()
        .with_columns(
            code=pl.when(pl.col("index") < 3000).then(pl.lit("7")).otherwise("town"),
            town=pl.when(pl.col("index") > 2000).then("town"),
        )
    )
    model = fit(write(frame, tmp_path, suffix="csv"), categorical=["code"], drop=["index"])
    assert [column.kind for column in model.encoding.columns] == ["number", "number", "category", "category"]


def test_reading_options_apply_to_every_file(tmp_path):
    for number, part in enumerate(table().iter_slices(2000)):
        part.write_csv(tmp_path / f"{number}.csv", separator=";", decimal_comma=True, include_header=False)
    files = TableFiles(tmp_path, header=False, decimal=",")
    (values,) = read_new(Survey(files).schema(), [concatenate(list(files))])
    assert np.array_equal(values.quantity(0).values, table()["a"])


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("1,2,Oslo,1", DataError, "Line 12 has 4 fields"),
        ("1,inf,Oslo,1,1", DataError, "line 12. Replace it with a number"),
        ("1,2,Oslo,,1", LabelError, "line 12: the target 'label' is missing"),
        ("1,2,Oslo,NA,1", LabelError, "line 12: the target 'label' is missing"),
        ("1,2,Oslo,1,-1", DataError, "line 12: the weight 'w' is '-1'"),
    ],
)
@pytest.mark.parametrize("classify", [True, False])
def test_a_bad_row_is_named_by_file_and_line(tmp_path, line, error, message, classify):
    path = write(table(600).with_columns(w=1), tmp_path, suffix="csv") / "part-2.csv"
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:11], line, *lines[11:]]))
    with pytest.raises(error, match=rf"part-2\.csv[:,] {message}"):
        fit(tmp_path, "label", classify, weight="w")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop("b"), "no column 'b'"),
        (lambda frame: frame.with_columns(c=1), "a column 'c'"),
    ],
)
def test_a_file_with_other_columns_is_named(tmp_path, change, message):
    change(table(50)).write_parquet(write(table(600), tmp_path) / "stray.parquet")
    with pytest.raises(DataError, match=rf"stray\.parquet.*{message}"):
        fit(tmp_path)


def test_a_file_cut_short_is_named(tmp_path):
    path = write(table(600), tmp_path) / "part-1.parquet"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match=r"part-1\.parquet: It is cut short"):
        fit(tmp_path)


@pytest.mark.parametrize("rows", [100, 1900])
def test_a_file_that_changes_between_the_passes_is_an_error(tmp_path, rows):
    def rewrite(done, note):
        if note.startswith("reading, 1,800"):
            table(rows).write_parquet(tmp_path / "part-1.parquet")

    with pytest.raises(DataError, match="changed while it was being read"):
        fit(write(table(1800), tmp_path), progress=rewrite)


def test_slips_in_the_call_are_explained(tmp_path):
    with pytest.raises(DataError, match="holds no"):
        TableFiles(tmp_path)
    with pytest.raises(DataError, match="no file or folder"):
        TableFiles(tmp_path / "absent")
    write(table(600), tmp_path)
    with pytest.raises(DataError, match="Did you mean 'label'"):
        fit(tmp_path, "lable")
    with pytest.raises(SettingError, match="y must be the name of a column"):
        hotprop.Classifier().fit(TableFiles(tmp_path), np.zeros(600))
    with pytest.raises(LabelError, match=r"part-0\.parquet, row 1: the target 'town' is '\w+', not a number"):
        fit(tmp_path, "town", False)
    with pytest.raises(LabelError, match="use a regressor"):
        fit(tmp_path, "a")
