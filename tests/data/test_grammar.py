"""What a cell means, and that Arrow's short cut for long columns means the same."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from data.encoded import encoding_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hotprop.data.cells import FEW_ROWS
from hotprop.data.frames import as_chunk
from hotprop.encoding.survey import infer_schema
from hotprop.encoding.values import Values
from hotprop.errors import DataError
from hotprop.grammar import parse, tidy


def read(*cells):
    """A column's kind, and its values if it has any."""
    chunk = as_chunk(np.array([cells], object).T)
    schema = infer_schema(chunk)
    kind = schema.columns[0].kind
    return kind, None if kind == "category" else Values(schema, chunk).quantity(0).values


def days(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp() / 86_400


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" 1.5", "?", "", "n/a", "None", "-", "#DIV/0!", "2e3"], [1.5, *[np.nan] * 6, 2000]),
        (["1,5", "1,234", "-2,5E-1"], [1.5, 1.234, -0.25]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["0,125"], [0.125]),
        (["1.234"], [1.234]),
        (["1.5", "2,5"], [1.5, 2.5]),
        (["−3", "(4.5)", "6-", "１２", "+7", "12.5%"], [-3, -4.5, -6, 12, 7, 0.125]),
        (["$5", "-$1,000.25", "($2)", "$-3"], [5, -1000.25, -2, -3]),
        (["3 €", "1.200,5€"], [3, 1200.5]),
        (["74 bhp", "103.5 BHP", "90bhp"], [74, 103.5, 90]),
        (["1,200 sq ft", "850.5 sq ft"], [1200, 850.5]),
        (["-3°C", "21 °C"], [-3, 21]),
        (["0 days 01:00:00", "2 days 00:00:01.5", "-1 days +23:00:00"], [3600, 172_801.5, -3600]),
    ],
)
def test_numbers(cells, expected):
    kind, values = read(*cells)
    assert kind == "number"
    assert_array_equal(values, expected)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *[
            (cell, (2024, 1, 31))
            for cell in [
                *(
                    "2024-01-31",
                    "2024/1/31",
                    "31/01/2024",
                    "1/31/24",
                    "31.01.2024",
                    "31 Jan 2024",
                    "2024.01.31.",
                ),
                *("20240131", "31JAN2024", "2024-Jan-31", "20240131T000000", "2024年1月31日", "31. 1. 2024"),
            ]
        ],
        *[
            (cell, (2024, 4, 1))
            for cell in ["2024-04", "Apr 2024", "4/2024", "2024Q2", "Q2 2024", "2024-W14"]
        ],
        ("Wednesday, January 31st, 2024", (2024, 1, 31)),
        ("2-Sep-99", (1999, 9, 2)),
        ("2024-01-31 08:30:15.25", (2024, 1, 31, 8, 30, 15, 250000)),
        ("2024-01-31T08:30:00-03:30", (2024, 1, 31, 12)),
        ("2024-01-31T08:30Z", (2024, 1, 31, 8, 30)),
        ("1/31/2024 12:05 AM", (2024, 1, 31, 0, 5)),
        ("1/31/2024 1:05:09 PM", (2024, 1, 31, 13, 5, 9)),
        ("31JAN2024:08:30:00", (2024, 1, 31, 8, 30)),
    ],
)
def test_dates(cell, expected):
    kind, values = read(cell, "")
    assert kind == "date"
    assert values == pytest.approx([days(*expected), np.nan], abs=1e-10, nan_ok=True)


@pytest.mark.parametrize(
    "cell", ["20:30", "20:30:00", "8:30 pm", "8.30 P.M.", "20h30", "1899-12-31 20:30:00", "1904-01-01T20:30"]
)
def test_times_of_day(cell):
    assert read(cell) == ("time", [73_800])


@pytest.mark.parametrize(
    "cell", ["1.2.10", "1,2,3", "2024-02-30", "10-20", "$", "e5", "None", "555 12 34 5", "V58", "<0.4", "2:1"]
)
def test_lookalikes_stay_text(cell):
    assert read(cell)[0] == "category"


def test_booleans_in_any_case():
    kind, values = read("TRUE", "false", "NA")
    assert kind == "boolean"
    assert_array_equal(values, [1, 0, np.nan])


def test_text_is_stripped_and_composed_but_keeps_its_words():
    assert list(map(tidy, [" Zu\u0308rich\0", "NA", " "])) == ["Zürich", "NA", ""]


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        (["7", "1,234"], "decimal mark"),
        (["03/03/2024", "01/02/2024"], "day or with the month"),
        (["13/01/2024", "01/02/2024", "01/13/2024"], "day or with the month"),
    ],
)
def test_an_ambiguous_cell_is_named(cells, doubt):
    with pytest.raises(DataError, match=rf"Row 1 .*'{cells[1]}' may .*{doubt}"):
        read(*cells)


def test_a_column_settles_its_own_spelling():
    assert read("01/02/2024", "01/13/2024")[1][0] == days(2024, 1, 2)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.text("0123456789.,:-+/ eE%$()TZjan", max_size=14) | st.text(max_size=80))
def test_any_text_has_a_meaning(cell):
    meaning = parse(cell)
    assert meaning.kind in ("word", "missing") or not np.isnan([meaning.first, meaning.second]).all()


ODD_CELLS = [
    "",
    "?",
    " 7",
    "007",
    "1.234",
    "1,234",
    "1,5",
    "2.5",
    "+3",
    "1e3",
    "nan",
    "None",
    "x",
    "9" * 17,
    "1_0",
]
USUAL_CELLS = [
    [str(at) for at in range(40)],
    [f"{at}.25" for at in range(40)],
    [f"{at},5" for at in range(40)],
    [f"{at + 1}.{at:03}" for at in range(40)],
    [f"2024-03-{at + 1:02}" for at in range(28)],
    [f"2024-03-09T{at:02}:30:00+01:00" for at in range(24)],
    [f"202403{at + 1:02}" for at in range(28)],
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(USUAL_CELLS), st.lists(st.sampled_from(ODD_CELLS), max_size=2), st.booleans())
def test_arrows_cast_gives_what_the_grammar_does(usual, odd, come_first):
    usual = usual * (FEW_ROWS // len(usual) + 1)
    cells = odd * 2 + usual if come_first else usual + odd * 2
    outcomes = []
    for frame in (pa.table({"x": cells}), pd.DataFrame({"x": cells}, dtype=object)):
        try:
            encoding = encoding_of(frame)
            outcomes.append((encoding.schema, encoding.transform(frame).tolist()))
        except DataError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]
