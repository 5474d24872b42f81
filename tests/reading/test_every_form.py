"""A table gives one schema and one model, however it is stored and whichever way it comes in."""

import datetime
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import parquet
from streaming import tables as streamed

import hotprop
from hotprop import Regressor, TableFiles
from hotprop.cli import main
from hotprop.data.cells import FEW_ROWS, DecimalText
from hotprop.recipes.streaming import Limits

pytestmark = pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")

SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%S"]
KINDS = {
    "row": "id",
    "weight": "number",
    "children": "number",
    "visits": "number",
    "account": "category",
    "member": "boolean",
    "consent": "boolean",
    "zip": "category",
    "town": "category",
    "lead": "number",
    "power": "number",
    "joined": "date",
    "written": "date",
    "at": "time",
    "site": "constant",
}


def mixed_table(seed, rows, spelling):
    """Lists of Python values, with None for a missing cell."""
    random = np.random.default_rng(seed)

    def gapped(values):
        return [None if random.random() < 0.1 else value for value in values]

    def days():
        return [
            datetime.datetime(2021, 1, 1) + datetime.timedelta(n)
            for n in random.integers(0, 900, rows).tolist()
        ]

    seconds = random.integers(0, 86400, rows).tolist()
    lead = random.lognormal(0, 1, rows).round(2)
    columns = {
        "row": list(range(1, rows + 1)),
        "weight": gapped(random.normal(70, 10, rows).round(6).tolist()),
        "children": random.integers(0, 5, rows).tolist(),
        "visits": gapped(random.integers(0, 40, rows).tolist()),
        "account": gapped((2**60 + random.integers(0, 6, rows)).tolist()),
        "member": (random.random(rows) < 0.5).tolist(),
        "consent": gapped((random.random(rows) < 0.5).tolist()),
        "zip": random.choice(["01234", "00501", "10001", "94110"], rows).tolist(),
        "town": gapped(random.choice(["Oslo", "São Paulo", "Paris, TX"], rows).tolist()),
        "lead": ["<0.4" if value < 0.4 else str(value) for value in lead.tolist()],
        "power": gapped(f"{value:.1f} bhp" for value in random.uniform(40, 200, rows)),
        "joined": gapped(day.date() for day in days()),
        "written": [day.strftime(spelling) for day in days()],
        "at": gapped(datetime.time(n // 3600, n // 60 % 60, n % 60) for n in seconds),
        "site": ["main"] * rows,
    }
    return columns | {"y": (np.log(lead) + columns["children"] + random.normal(size=rows)).round(4).tolist()}


def frames(columns):
    nullable = pd.DataFrame({name: pd.array(cells) for name, cells in columns.items()})
    return {
        "arrow": pa.table(columns),
        "polars": pl.DataFrame(columns),
        "pandas": pd.DataFrame(columns).assign(account=nullable.account),
        "pandas objects": pd.DataFrame(columns, dtype=object),
        "pandas nullable": nullable,
        "pandas on Arrow": pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    }


def write_workbook(columns, path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        formats = {"joined": "yyyy-mm-dd", "at": "hh:mm:ss"}
        for at, (name, cells) in enumerate(columns.items()):
            if name == "account":  # a sheet's numbers are floats
                cells = [cell and str(cell) for cell in cells]
            sheet.write(0, at, name)
            sheet.write_column(1, at, cells, book.add_format({"num_format": formats.get(name, "General")}))


def files(columns):
    frame = frames(columns)["pandas nullable"]
    frame.to_csv("pandas.csv", index=False)
    pl.DataFrame(columns).write_csv("polars.tsv", separator="\t")
    pl.DataFrame(columns).write_ndjson("t.jsonl")
    parquet.write_table(pa.table(columns), "t.parquet")
    write_workbook(columns, "t.xlsx")
    Path("parts").mkdir()
    cut = len(frame) - 20
    frame[:3].to_csv("parts/part-1.csv", index=False)
    frame[3:cut].iloc[:, ::-1].to_csv("parts/part-2.csv", index=False)
    parquet.write_table(pa.table(columns)[cut:], "parts/part-10.parquet")
    return ["pandas.csv", "polars.tsv", "t.jsonl", "t.parquet", "t.xlsx", "parts"]


def fit(X, y):
    return Regressor(effort="fast", hidden_layers=[8], epochs=2, random_state=0, n_jobs=1).fit(X, y).model_


def fit_frame(columns, form="arrow"):
    return fit(frames({name: cells for name, cells in columns.items() if name != "y"})[form], columns["y"])


def seeded(examples):
    def decorate(test):
        sizes = st.sampled_from([120, FEW_ROWS, FEW_ROWS + 1, 700])
        tables = given(seed=st.integers(0, 2**32), rows=sizes, spelling=st.sampled_from(SPELLINGS))
        return settings(
            max_examples=examples,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.explicit, Phase.generate],
            suppress_health_check=list(HealthCheck),
        )(tables(test))

    return decorate


@seeded(4)
@example(seed=1, rows=2600, spelling="%d/%m/%Y")
def test_every_form_gives_one_model(tmp_path_factory, seed, rows, spelling):
    columns = mixed_table(seed, rows, spelling)
    model = fit_frame(columns)
    assert {column.name: column.kind for column in model.encoding.columns} == KINDS
    expected = model.predict(pa.table(columns))

    def check(other, X, form):
        assert other.encoding.schema == model.encoding.schema, form
        assert_array_equal(other.predict(X), expected, err_msg=form)
        assert_array_equal(model.predict(X), expected, err_msg=form)

    for form, frame in frames(columns).items():
        check(fit_frame(columns, form), frame, form)
    with chdir(tmp_path_factory.mktemp("forms")):
        for path in files(columns):
            check(fit(TableFiles(path), "y"), TableFiles(path), path)
        if rows > 2000:  # the parser then takes decimals straight to floats
            assert isinstance(next(iter(TableFiles("pandas.csv"))).cells(1), DecimalText)


@seeded(2)
def test_the_command_line_gives_the_same_model(tmp_path_factory, seed, rows, spelling):
    columns = mixed_table(seed, rows, spelling)
    model = fit_frame(columns)
    expected = model.predict(pa.table(columns))
    quick = ["--effort=fast", "--layers=8", "--epochs=2", "--seed=0", "--threads=1", "--target=y"]
    with chdir(tmp_path_factory.mktemp("commands")):
        for number, path in enumerate(files(columns)):
            assert main(["train", path, *quick, "-o", "m.safetensors", *["--stream"] * (number % 2)]) == 0
            assert hotprop.load("m.safetensors").encoding.schema == model.encoding.schema, path
            assert main(["predict", "m.safetensors", path, "-o", f"{number}.out.parquet"]) == 0
            assert_array_equal(pl.read_parquet(f"{number}.out.parquet")[:, 0], expected, err_msg=path)


@seeded(2)
@example(seed=2, rows=2600, spelling="%Y%m%d")
def test_a_streamed_fit_encodes_alike(tmp_path_factory, seed, rows, spelling):
    columns = mixed_table(seed, rows, spelling)
    encoding = fit_frame(columns).encoding
    expected = encoding.transform(pa.table(columns))
    with chdir(tmp_path_factory.mktemp("streams")):
        for path in files(columns):
            other = streamed.fit(path, "y", False, limits=Limits(100, shard_cells=10_000), epochs=1).encoding
            assert other.schema == encoding.schema, path
            assert_array_equal(other.transform(TableFiles(path)), expected, err_msg=path)


@seeded(6)
def test_the_order_of_rows_and_columns_changes_no_column(seed, rows, spelling):
    table = pa.table(mixed_table(seed, rows, spelling))
    random = np.random.default_rng(seed)
    shuffled = table.take(random.permutation(rows)).select(random.permutation(table.column_names).tolist())
    orders = [table, shuffled, *(table.sort_by([(name, "descending")]) for name in ("zip", "lead", "y"))]
    found = [set(fit_frame(each.to_pydict()).encoding.columns) for each in orders]
    assert found == found[:1] * len(orders)


@pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")
def test_a_few_rows_of_a_frame_are_encoded_as_among_many():
    random = np.random.default_rng(0)
    words = [" ".join(random.choice(["na", "good", "bad", "so", "very", "not"], 7)) for _ in range(1000)]
    cells = [None if at % 5 == 0 else each for at, each in enumerate(words)]
    y = [each.count("good") for each in words]
    plain = pd.DataFrame({"text": pd.array(cells, pd.ArrowDtype(pa.string())), "count": np.arange(1000) % 7})
    for X in plain, plain.assign(count=(plain["count"] / 10).astype(np.float16)):
        model = Regressor("fast", epochs=3, categorical=["count"], random_state=0).fit(X, y).model_
        assert model.encoding.vocabularies
        for rows in (1, 2, 16, 100):
            assert_array_equal(model.encode(X[5:][:rows]).toarray(), model.encode(X)[5:][:rows].toarray())
