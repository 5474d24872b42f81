"""How columns are recognised, and that a value encodes the same however it arrives."""

import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data.encoded import encoding_of
from numpy.testing import assert_array_equal

from hotprop.encoding.blocks.categories import MAX_VECTORS
from hotprop.errors import DataError, ShapeError

ROWS = 600


def noise(rows=ROWS):
    return np.random.default_rng(1).normal(size=rows)


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "row": np.arange(ROWS),
            "price": np.where(rng.random(ROWS) < 0.1, np.nan, rng.lognormal(size=ROWS).round(2)),
            "items": rng.integers(1, 9, ROWS),
            "member": rng.random(ROWS) < 0.3,
            "colour": rng.choice(np.array(["red", "grün", "blue", None]), ROWS),
            "town": rng.choice([f"town {at}" for at in range(30)], ROWS),
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**8, ROWS), unit="s"),
            "same": 7,
        }
    )


@pytest.fixture(scope="module")
def encoding(shop):
    return encoding_of(shop)


def as_written(frame):
    return frame.astype(object).map(lambda cell: "" if pd.isna(cell) else f" {cell} ".upper())


FORMS = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "object array": lambda frame: frame.to_numpy(dtype=object),
    "rows": lambda frame: frame.to_numpy(dtype=object).tolist(),
    "text": as_written,
    "text array": lambda frame: as_written(frame).to_numpy(dtype=str),
    "zoned": lambda frame: frame.assign(when=frame["when"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "nanoseconds": lambda frame: frame.astype({"when": "datetime64[ns]"}),
    "decomposed": lambda frame: frame.replace("grün", "gru\u0308n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_encodes_alike(shop, encoding, form):
    expected = encoding.transform(shop)
    assert_array_equal(encoding.transform(FORMS[form](shop)), expected)
    assert_array_equal(encoding_of(FORMS[form](shop)).transform(shop), expected)
    for row in range(4):
        assert_array_equal(encoding.transform(FORMS[form](shop[row : row + 1])), expected[row : row + 1])


def test_layout(shop, encoding):
    encoded = encoding.transform(shop)
    assert encoded.dtype == np.float32 and encoded.flags.c_contiguous and np.isfinite(encoded).all()
    assert (
        encoded.shape[1]
        == encoding.embedding.values + len(encoding.embedding.lookups)
        == len(encoding.origins)
    )
    kinds = ["id", "number", "number", "boolean", "category", "category", "date", "constant"]
    assert [column.kind for column in encoding.columns] == kinds
    for lookup, positions in zip(
        encoding.embedding.lookups, encoded[:, encoding.embedding.values :].T, strict=True
    ):
        assert positions.min() >= 0 and positions.max() == lookup.size - 1
    for at, name in enumerate(shop):
        changed = encoding.transform(shop.assign(**{name: shop[name].to_numpy()[::-1]})) != encoded
        assert_array_equal(changed.any(axis=0), encoding.origins == at)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("n", np.arange(1, ROWS + 1), "id"),
        ("n", np.random.default_rng(0).permutation(800)[:ROWS], "id"),
        ("CustomerID", np.arange(ROWS) * 977 + 10**9, "id"),
        ("store_id", np.arange(ROWS) % 20, "category"),
        ("code", [f"A{at:05}" for at in range(ROWS)], "id"),
        ("day", np.arange(ROWS), "number"),
        ("area", np.arange(ROWS) + 400, "number"),
        ("paid", np.arange(ROWS) * 37, "number"),
        ("x", np.arange(ROWS) + 1_700_000_000, "number"),
        ("x", np.linspace(0, ROWS, ROWS), "number"),
        ("x", ["?", "", *map(str, noise(ROWS - 2))], "number"),
        ("x", ["unknown", *map(str, noise(ROWS - 1))], "number"),
        ("x", [Decimal(at % 50) / 4 for at in range(ROWS)], "number"),
        ("x", pd.to_timedelta(noise(), unit="h"), "number"),
        ("x", [dt.time(at % 24, 30) for at in range(ROWS)], "time"),
        ("x", ["0", "1", "2", "3+"] * 150, "category"),
        ("x", ["01234", "90210", "10001"] * 200, "category"),
        ("x", pd.Categorical([10, 20, 30] * 200), "category"),
        ("x", ["TRUE", "false", None] * 200, "boolean"),
        ("x", [dt.date(2020, 1, 1 + at % 28) for at in range(ROWS)], "date"),
        ("x", [f"{1 + at % 28} March 2021" for at in range(ROWS)], "date"),
        ("x", [f"the parcel came {at} days late" for at in range(ROWS)], "id"),
        ("x", [f"the parcel came {at % 30} days late to depot {at // 30}" for at in range(ROWS)], "text"),
        ("x", [[at] for at in range(ROWS)], "nested"),
        ("x", ["a"] * ROWS, "constant"),
        ("x", [None] * ROWS, "empty"),
        ("x", ["?", ""] * 300, "empty"),
    ],
)
def test_column_kinds(name, values, kind):
    frame = pd.DataFrame({name: values, "other": noise()})
    encoding = encoding_of(frame)
    assert encoding.columns[0].kind == kind
    assert np.isfinite(encoding.transform(frame).sum())
    if not encoding.columns[0].used:
        assert_array_equal(encoding.transform(frame[["other"]]), encoding.transform(frame))


def test_a_lone_counter_is_the_data():
    assert encoding_of(np.arange(100)[:, None]).columns[0].kind == "number"


@pytest.mark.parametrize("cells", [[1, 2], [1.0, 2.0], ["1", " 2.0"], np.float32([1, 2]), [True, 2]])
def test_a_code_is_one_level_in_any_type(cells):
    encoding = encoding_of(pd.DataFrame({"grade": [1, 1, 1, 2, 2, 3]}), categorical=["Grade"])
    assert_array_equal(encoding.transform(pd.DataFrame({"grade": cells})), [[1, 0, 0], [0, 1, 0]])


def test_declared_dates_are_levels_in_any_unit():
    days = np.array([["2020-01-01"], ["2020-01-02"]], "datetime64[D]")
    encoding = encoding_of(days, categorical=[0])
    assert_array_equal(encoding.transform(days.astype("datetime64[ns]")), np.eye(2))


def test_letter_case_separates_only_short_levels():
    encoding = encoding_of([["Aa"], ["aa"], ["B"], ["Male"], ["MALE"]])
    assert encoding.embedding.values == 4
    assert_array_equal(encoding.transform([["b"], ["male"]]), encoding.transform([["B"], ["Male"]]))
    assert not encoding.transform([["AA"]]).any()


def test_unseen_levels_are_unknown_and_flagged(shop, encoding):
    new = shop[:2].assign(colour=["mauve", "red"], town=["town 1", "Atlantis"])
    encoded = encoding.transform(new)
    assert not encoded[0, encoding.origins == 4].any() and encoded[1, -1] == 0
    assert encoding.out_of_range(new).all() and not encoding.out_of_range(shop).any()


def test_levels_are_capped_and_a_new_one_is_then_no_surprise():
    encoding = encoding_of(pl.DataFrame({"user": [f"u{at // 3}" for at in range(180_000)]}))
    assert encoding.embedding.lookups[0].size == MAX_VECTORS + 1
    assert not encoding.out_of_range(pl.DataFrame({"user": ["new"]})).any()


@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Int8, pl.Boolean, pl.Date, pl.Categorical])
def test_a_null_column_of_any_dtype_is_gaps(shop, encoding, dtype):
    nulls = pl.DataFrame({name: pl.Series([None, None], dtype=dtype) for name in shop})
    assert_array_equal(encoding.transform(nulls), encoding.transform(np.full((2, shop.shape[1]), np.nan)))


def test_calendar_parts_match_the_calendar(shop, encoding):
    (dates,) = (block for block in encoding.blocks if block.kind == "date")
    assert dates.parts == ["", "time of day", "weekday", "time of year"]
    _, clock, weekday, season = encoding.transform(shop)[:, encoding.origins == 6][:, :4].T
    when = shop["when"].dt
    assert pd.Series(weekday).corr(when.day_of_week, method="spearman") == pytest.approx(1)
    assert pd.Series(clock).corr(when.hour, method="spearman") > 0.99
    assert pd.Series(season).corr(when.day_of_year, method="spearman") > 0.97


def test_training_text_settles_ambiguous_cells():
    encoding = encoding_of([["25/01/2020", "1,5"], ["13/03/2020", "2,25"], ["01/02/2020", "1,234"]])
    typed = encoding.transform([[dt.date(2020, 2, 1), 1.234]])
    assert_array_equal(encoding.transform([["01/02/2020", "1,234"]]), typed)
    with pytest.raises(DataError, match="day or with the month"):
        encoding_of([["01/02/2020"], ["03/04/2020"]])


def test_columns_are_matched_by_name(shop, encoding):
    shuffled = shop[shop.columns[::-1]].assign(extra=np.inf).rename(columns={"price": " Price"})
    assert_array_equal(encoding.transform(shuffled), encoding.transform(shop))
    with pytest.raises(DataError, match=r"'price' is missing\. Did you mean 'prize'"):
        encoding.transform(shop.rename(columns={"price": "prize"}))
    with pytest.raises(DataError, match="'PRICE' or 'Price'"):
        encoding.transform(shop.rename(columns={"price": "PRICE"}).assign(Price=1))


def test_integer_names_are_names():
    frame = pd.DataFrame(noise().reshape(-1, 3))
    encoding = encoding_of(frame)
    assert encoding.names == [0, 1, 2]
    assert_array_equal(encoding.transform(frame[[2, 0, 1]]), encoding.transform(frame))


@pytest.mark.parametrize(
    ("name", "cell"),
    [("price", "cheap"), ("price", np.inf), ("price", "-inf"), ("when", "soon"), ("when", 5)],
)
def test_a_bad_cell_is_named(shop, encoding, name, cell):
    broken = shop.astype(object)
    broken.loc[17, name] = cell
    with pytest.raises(DataError, match=f"'{name}'.*row 17|Row 17.*'{name}'"):
        encoding.transform(broken)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (np.ones((0, 2)), r"0 sample\(s\)"),
        (np.ones((2, 0)), r"0 feature\(s\) \(shape=\(2, 0\)\) while a minimum of 1 is required"),
        ([[1, 2], [3]], "differ in length"),
        (np.ones((1, 2)), "1 sample"),
        ([[0.5, 1], [1.5, np.inf]], "Column 1 has inf in row 1"),
        ([[{}, 1], [2, 3]], "argument must be a string.* number"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), "More than one column is named 'a'"),
    ],
)
def test_unusable_tables(X, message):
    with pytest.raises((DataError, ShapeError), match=message):
        encoding_of(X)


def test_an_array_needs_every_column(encoding):
    with pytest.raises(ShapeError, match=r"X has 3 features, but \w+ is expecting 8 features as input"):
        encoding.transform(np.ones((2, 3)))


def test_round_trips(shop, encoding):
    copy = pickle.loads(pickle.dumps(encoding))
    assert copy.schema == encoding.schema
    assert_array_equal(copy.transform(shop), encoding.transform(shop))


@pytest.mark.parametrize(
    ("absent", "table"),
    [
        ("polars pandas pyarrow narwhals scipy", "import numpy; X = numpy.eye(3)"),
        ("pyarrow", "import pandas; X = pandas.DataFrame({'a': ['x', 'y'] * 400, 'b': ['1', '2'] * 400})"),
        ("pandas", "import pyarrow; X = pyarrow.table({'a': ['x', 'y'], 'b': [1, None]})"),
    ],
)
def test_libraries_that_an_input_does_not_need(absent, table):
    script = f"""
import sys
class Absent:
    def find_spec(name, path, target=None):
        if name in {absent.split()}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
{table}
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from data.encoded import encoding_of
assert encoding_of(X).transform(X).any()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
