"""An exported graph reads text as the grammar does, or the export is refused."""

import datetime as dt
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from predicting.quick import fit

import hotprop
from hotprop import grammar
from hotprop.data.cells import Text
from hotprop.encoding.schema import Column, Notation
from hotprop.encoding.values import read_quantity
from hotprop.storage.export import text
from hotprop.storage.export.graph import STRING, Builder

onnxruntime = pytest.importorskip("onnxruntime")

ROWS = 240
MOMENTS = pd.Timestamp("2020") + pd.to_timedelta(np.arange(ROWS) ** 2 * 1_237, "s")
AMOUNTS = np.linspace(-3000, 52_000, ROWS)


def cells_of(*parts):
    return ["".join(each) for each in product(*parts)]


DIGITS = ["7", "0.5", ".5", "12.", "3,5", "1,234", "1.234", "1,234,567.8", "1.234,5", "12 345", "1\xa0234,5"]
DIGITS += ["1'234", "12,34,567", "0,123", "1.5e-3", "2,5E3", "45000", "20240131", "20241331"]
CLOCKS = ["0:05", "09:30:15.25", "12:00 AM", "12:30pm", "1:05:09 PM", "45:10", "3pm", "12 AM"]
ZONES = ["", "Z", " UTC", "+01", "-0330", " +05:45", " GMT+0100"]
DAYS = ["2024-02-29", "2024/3/9", "03/04/2021", "25.12.99", "12-25-05", "9 Mar 2024", "09-OCT-68"]
DAYS += ["Sept 5, 2021", "march 31 70", "2021-May-06", "Tue, 05 Aug 2025", "1899-12-30", "2023-02-29"]
CELLS = [
    *cells_of(["", "-", "+", "−", "$", "-$", "$-", "USD ", "R$ "], DIGITS, ["", "\xa0"]),
    *cells_of(
        ["", "-"], DIGITS, ["%", " %", " kg", "KG", " kg.", " m²", "m", "M", " €", " USD", "°C", " lb"]
    ),
    *cells_of(["(", "($"], DIGITS, [")", " kg)", "%)"]),
    *cells_of(CLOCKS, ZONES),
    *DAYS,
    *cells_of(DAYS, [" ", "T", ", "], CLOCKS, ZONES[::2]),
    *["2024-03", "2024/11", "3/2024", "Mar 2024", "2024 OCTOBER", "2024Q3", "2024-Q1", "0000-00-00"],
    *["", "n/a", "-", "TRUE", "soon", "<0.4", "V58", "1-2", "3+", " 12 "],
]


@pytest.mark.parametrize("is_second", [False, True])
@pytest.mark.parametrize(
    ("kind", "units", "reader"),
    [
        ("number", ("kg", "$", "m2", "m", "usd", "r$", "°c", "€"), text.numbers),
        ("number", ("",), text.numbers),
        ("date", ("",), text.days),
        ("time", ("",), text.seconds),
    ],
)
def test_every_plain_cell_is_read_alike(kind, units, reader, is_second):
    locale = grammar.Locale(",", True) if is_second else grammar.Locale(".", False)
    column = Column("c", kind, notation=Notation(locale, units, has_words=True))
    cells = np.array([cell for cell in CELLS if grammar.is_plain(cell, grammar.parse(cell))], object)
    assert len(cells) > 1500
    builder = Builder()
    graph = builder.finish({"read": (reader(builder.input("c", STRING, [1]), column), [1])}, {})
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"c": cells[:, None]})[0][:, 0]
    expected = read_quantity(Text(list(cells), np.arange(len(cells))), column, lambda: locale).values
    # Of the currencies that training never saw, it reads only the usual signs, and refuses the other rows.
    is_foreign = np.array([units == ("",) and ("USD" in cell or "R$" in cell) for cell in cells])
    is_refused = is_foreign & (kind == "number") & np.isinf(found)
    assert not list(cells[~np.isclose(found, expected, rtol=1e-13, atol=0, equal_nan=True) & ~is_refused])


def cycled(*levels):
    return pd.Series(levels * (ROWS // len(levels)), dtype=object)


COLUMNS = {
    "currency": [f"${amount:,.2f}" for amount in AMOUNTS],
    "two units": [f"{at} {('kmpl', 'km/kg')[at % 3 == 0]}" for at in range(ROWS)],
    "codes and words": [
        ("<0.4", "V58", "1-2")[at % 3] if at % 5 == 0 else str(at % 41) for at in range(ROWS)
    ],
    "months": MOMENTS.to_period("M"),
    "years": MOMENTS.to_period("Y"),
    "weeks": MOMENTS.to_period("W"),
    "years as levels": pd.Categorical(MOMENTS.to_period("Y")),
    "quarters": MOMENTS.to_period("Q"),
    "twelve hours": MOMENTS.strftime("%b %d, %Y %I:%M %p"),
    "zoned levels": pd.Categorical(MOMENTS[np.arange(ROWS) % 4].tz_localize("Asia/Tokyo")),
    "durations as levels": pd.Categorical(cycled(dt.timedelta(hours=1), dt.timedelta(days=2))),
    "NA beside missing": pd.Categorical(cycled("NA", "EU", None)),
    "none beside missing": cycled("none", "some", None),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_the_training_frame_gets_the_same_answers(name):
    X = pd.DataFrame({"c": COLUMNS[name]})
    model = fit(X, AMOUNTS)
    hotprop.export_onnx(model, "m.onnx")
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, {"c": X.to_numpy(object)})
    assert_allclose(found, model.predict(X), rtol=1e-4)


def test_durations_that_decide_the_answer_are_told_apart():
    X = pd.DataFrame({"c": COLUMNS["durations as levels"]})
    model = fit(X, 100.0 * X.c.cat.codes)
    hotprop.export_onnx(model, "m.onnx")
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, {"c": X.to_numpy(object)})
    assert np.ptp(found) > 10
    assert_allclose(found, model.predict(X), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "cells",
    [
        pd.Categorical(cycled("nan", "a", None)),
        [None, *cycled("None", "a")[1:]],  # too seldom missing for a code of its own
        MOMENTS.strftime("%G-W%V"),
    ],
)
def test_what_cannot_agree_is_refused(cells):
    with pytest.raises(hotprop.SettingError, match="Column 'c' can't be exported"):
        hotprop.export_onnx(fit(pd.DataFrame({"c": cells}), AMOUNTS), "m.onnx")


@pytest.mark.parametrize("frequency", ["Q-MAR", "Y-JUN"])
def test_fiscal_periods_are_dates_that_cannot_be_exported(frequency):
    periods = pd.period_range("2000", periods=ROWS // 4, freq=frequency).repeat(4)
    model = fit(pd.DataFrame({"c": periods}), AMOUNTS)
    starts = pd.DataFrame({"c": periods.start_time})
    assert_allclose(model.predict(starts), model.predict(pd.DataFrame({"c": periods})))
    with pytest.raises(hotprop.SettingError, match="Column 'c' can't be exported"):
        hotprop.export_onnx(model, "m.onnx")


@pytest.mark.parametrize("spelt", [str, bytes.decode])
def test_levels_that_are_bytes_are_read_however_they_are_made_text(spelt):
    X = pd.DataFrame({"c": ["é".encode(), b"a", b"it's"] * (ROWS // 3)})
    model = fit(X, np.arange(ROWS) % 3)
    hotprop.export_onnx(model, "m.onnx")
    feed = {"c": np.array([[spelt(cell)] for cell in X["c"]], object)}
    assert_allclose(onnxruntime.InferenceSession("m.onnx").run(None, feed)[0], model.predict(X), atol=1e-5)
