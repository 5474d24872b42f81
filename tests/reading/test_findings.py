"""What a fit names in its warning, and what it must not."""

import numpy as np
import pandas as pd
import pytest
from data.encoded import fitted

from hotprop.encoding.findings import in_the_target
from hotprop.encoding.targets import TargetEncoding

ROWS = 600
RANDOM = np.random.default_rng(0)
NOISE, OTHER_NOISE = RANDOM.normal(size=(2, ROWS))
IS_CODED = np.arange(ROWS) % 20 == 7


def of_target(y, is_classification=False):
    target = TargetEncoding.fit(y, is_classification)
    return " ".join(in_the_target(target.y_true(y), target))


@pytest.mark.parametrize(
    ("code", "others"),
    [
        (-999.9, 40 + NOISE),
        (-999.25, 40 + NOISE),
        (-99, 10 + 20 * NOISE),
        (-200, np.exp(6 + NOISE).round()),
        (99, np.arange(ROWS) % 59),
        (9, 1 + np.arange(ROWS) % 5),
        (-1, 1 + np.arange(ROWS) % 5),
        (-1, np.arange(ROWS) % 59),
    ],
)
def test_a_code_for_missing_in_the_target(code, others):
    assert f"is {code} in 5.0% of the rows" in of_target(np.where(IS_CODED, code, others))


def test_a_code_for_missing_among_classes():
    assert "is -9 in" in of_target(np.where(IS_CODED, "-9", np.where(NOISE > 0, "1.0", "0.0")), True)


@pytest.mark.parametrize(
    "values",
    [[-1, 0, 1], [-2, -1, 1, 2], [10, 20, 30, 1000], [200, 404, 500, 503], [9.99, 19.99, 29.99, 99.99]],
)
def test_ordinary_targets_hold_no_code(values):
    assert not of_target(np.array(values * 50, float))


@pytest.mark.parametrize(("groups", "is_above", "sign"), [(2, False, 1), (5, True, 1), (5, False, -1)])
def test_subtotals_with_no_label(groups, is_above, sign):
    parts = sign * (100 + 20 * NOISE[:100]).round(2).reshape(groups, -1)
    amounts = np.insert(parts, 0 if is_above else parts.shape[1], parts.sum(axis=1), axis=1).ravel()
    (finding,) = fitted(pd.DataFrame({"amount": amounts})).findings
    assert finding.startswith(
        f"Row {0 if is_above else 100 // groups} (counting from 0) and {groups - 1} more"
    )


@pytest.mark.parametrize(
    ("labels", "sizes"),
    [
        (list("DACB"), [40, 25, 60, 30]),
        (list("ABCDEF"), [1, 50, 2, 1, 9, 3]),
        (["Q1", "Q2", "Q3", "Q4"] * 3, [3] * 12),
        (range(2015, 2024), [12] * 9),
        (pd.date_range("2024", periods=9), [5] * 9),
    ],
)
def test_merged_cells(labels, sizes):
    column = pd.Series(labels, np.cumsum([0, *sizes[:-1]])).reindex(range(sum(sizes)))
    findings = fitted(pd.DataFrame({"group": column, "x": NOISE[: len(column)]})).findings
    assert any("'group'" in finding and "merged" in finding for finding in findings)


@pytest.mark.parametrize("y", [np.exp(3 * NOISE), np.arange(ROWS) * 7919 % 50])
def test_a_copy_of_the_target_is_a_leak(y):
    assert [name for name, _ in fitted(pd.DataFrame({"copy": y, "x": OTHER_NOISE}), y).leaks] == ["copy"]


@pytest.mark.parametrize("rows", [30, 100, 1000])
def test_an_ordinary_table_has_no_findings(rows):
    for seed in range(20):
        random = np.random.default_rng(seed)
        is_filled = random.random((2, rows)) < random.uniform(0.3, 1)
        X = {
            "children": random.poisson(1.5, rows),
            "visits": np.where(is_filled[0], random.integers(0, 30, rows), np.nan),
            "grade": np.where(is_filled[1], random.choice(list("abc"), rows), None),
            "points": random.integers(0, 3 * rows, rows),
        }
        y = [random.poisson(1, rows), random.normal(20, 9, rows), random.lognormal(0, 2, rows)][
            seed % 3
        ].round()
        assert (fitted(pd.DataFrame(X), y.astype(float)).findings, of_target(y)) == ([], "")
