"""A column keeps its information, in the forms that people bring."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from data.encoded import encoding_of, kinds_of
from numpy.testing import assert_allclose, assert_array_equal

from hotprop.data.frames import as_chunk
from hotprop.data.tables import Table
from hotprop.encoding.survey import infer_schema
from hotprop.encoding.values import Values
from hotprop.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")

ROWS = 600
RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.uniform(40, 200, ROWS).round(1)
NOISE = RANDOM.normal(size=ROWS)
SECONDS = 60 * RANDOM.integers(0, 1440, ROWS)
MOMENTS = pd.to_datetime(86_400 * RANDOM.integers(19_000, 20_000, ROWS) + SECONDS, unit="s")
COUNTER = np.arange(ROWS)
SORTED_CLASSES = COUNTER // 250


def read(cells):
    chunk = as_chunk(pd.DataFrame({"c": cells}))
    schema = infer_schema(chunk)
    return schema.columns[0].kind, Values(schema, chunk).quantity(0).values


@pytest.mark.parametrize(
    "form",
    [
        *("{} kg", "{}°C", "{} m²", "{} l/100km", "{} x10^9/L", "{} mL/min/1.73m2", "{} miles per gallon"),
        *("{}‰", "{} (kg)", "{} out of 200", "SEK {}", "Rp {}", "${}/month", "€{}M", "{} €/m²", '{}"'),
    ],
)
def test_a_shared_unit_is_dropped(form):
    kind, values = read([form.format(each) for each in AMOUNTS])
    assert kind == "number"
    assert_array_equal(values, AMOUNTS)


@pytest.mark.parametrize("form", ["{}/80", "{}x480", "{}h 30m", "{}-{}", "CSE {}", "{} {} Road"])
def test_what_follows_a_number_is_not_always_a_unit(form):
    names = [f"{a}{b}" for a in "bcdfghjklmnpqrstvwxz" for b in "bcdfghjklm"]
    cells = [
        form.format(40 + at % 200, names[at % 200]) if "Road" in form else form.format(40 + at % 200, 9)
        for at in COUNTER
    ]
    assert kinds_of(pd.DataFrame({"c": cells})) == ["category"]


def test_a_word_among_numbers_is_found_however_it_is_spaced():
    encoding = encoding_of(pd.DataFrame({"c": np.where(AMOUNTS < 60, "<60", AMOUNTS.astype(str))}))
    tight, spaced, blank = encoding.transform(pd.DataFrame({"c": ["<60", "< 60", ""]})).tolist()
    assert tight == spaced != blank


@pytest.mark.parametrize(
    ("form", "shift"),
    [
        *((form, 0) for form in ["%I:%M %p", "%H:%M Uhr", "%H:%M hrs", "1/0/1900 %H:%M", "0001-01-01T%H:%M"]),
        ("%H:%M:%S+01:00", -3600),
        ("%H:%M EST", 18_000),
    ],
)
def test_times_of_day(form, shift):
    kind, values = read(MOMENTS.strftime(form))
    assert kind == "time"
    assert_array_equal(values, (SECONDS + shift) % 86_400)


@pytest.mark.parametrize(
    ("form", "hours"),
    [
        ("%a %b %d %H:%M:%S %Y", 0),
        ("%a %b %d %H:%M:%S +0200 %Y", -2),
        ("%Y%m%d_%H%M%S", 0),
        ("%Y%m%dT%H%M%SZ", 0),
        ("%Y_%m_%d %H:%M", 0),
        ("%Y-%m-%d-%H.%M.%S", 0),
        ("%Y:%m:%d %H:%M:%S", 0),
        ("%Y-%m-%d %H:%M:%S CET", -1),
    ],
)
def test_timestamps(form, hours):
    kind, values = read(MOMENTS.strftime(form))
    assert kind == "date"
    assert_allclose(values, read(MOMENTS)[1] + hours / 24, rtol=0, atol=1e-9)


@pytest.mark.parametrize("frequency", ["Y", "Q-MAR", "M", "W"])
def test_a_period_is_its_first_day(frequency):
    frame = pd.DataFrame({"c": MOMENTS.to_period(frequency), "x": NOISE})
    starts = frame.assign(c=frame.c.dt.start_time)
    expected = encoding_of(starts).transform(starts)
    for X in (frame, pa.table(frame)):
        assert_array_equal(encoding_of(X).transform(X), expected)
    assert_array_equal(encoding_of(frame).transform(frame[:1]), expected[:1])


def test_a_small_file_with_dates_in_the_other_order_is_not_outvoted(tmp_path):
    pd.DataFrame({"day": MOMENTS.strftime("%d/%m/%Y"), "x": NOISE}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"day": [f"03/{day}/2024" for day in range(10, 18)], "x": 1}).to_csv(
        tmp_path / "b.csv", index=False
    )
    with pytest.raises(DataError, match="day or with the month"):
        Table(tmp_path).read()


@pytest.mark.parametrize("levels", [["3.1", "3.10", "3.9"], ["Aaa", "AAA", "Baa"], ["038", "38", "0038"]])
@pytest.mark.parametrize("rows", [60, ROWS])
def test_levels_that_differ_in_training_stay_apart(levels, rows):
    table = pa.table({"c": levels * (rows // 3)})
    encoding = encoding_of(table)
    assert encoding.columns[0].note == "3 levels"
    assert len(np.unique(encoding.transform(table), axis=0)) == 3


def test_measurements_stay_numbers_with_or_without_trailing_zeros():
    assert read([f"{each:.{1 + at % 2}f}" for at, each in enumerate(AMOUNTS)])[0] == "number"
    assert read(["1", "1.0", "2.5", "2.5"] * 20)[0] == "number"


def test_a_slip_of_letter_case_is_the_usual_level():
    encoding = encoding_of([["Oslo"]] * 20 + [["Lima"]] * 20 + [["OSLO"]] * 3)
    assert_array_equal(encoding.transform([["OSLO"], ["Ｏｓｌｏ"]]), encoding.transform([["Oslo"]] * 2))


@pytest.mark.parametrize("y", [SORTED_CLASSES, np.sort(NOISE)[::-1]])
@pytest.mark.parametrize(
    "counter",
    [
        COUNTER * 10 + 10,
        COUNTER + 10**9,
        np.where(COUNTER == 5, np.nan, COUNTER),
        np.where(COUNTER == 5, 4, COUNTER),
        [f"{at:04}" for at in COUNTER],
    ],
)
def test_a_row_number_is_left_out_of_a_sorted_table(counter, y):
    assert kinds_of(pd.DataFrame({"c": counter, "x": NOISE}), y)[0] == "id"


@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("c", 0.5 * COUNTER),
        ("c", np.log1p(COUNTER)),
        ("c", COUNTER / 100 + NOISE),
        ("Depth (m)", SORTED_CLASSES),
    ],
)
def test_a_distinct_measurement_is_kept(name, y):
    assert kinds_of(pd.DataFrame({name: COUNTER, "x": NOISE}), y)[0] == "number"


def test_an_option_holds_in_a_folder_of_several_formats(tmp_path):
    frame = pd.DataFrame({"day": ["01/02/2024", "03/02/2024"], "x": [1, 5]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    assert Table(tmp_path, day_first=True).read()["day"].dt.month().to_list() == [2] * 4
