"""Changed columns are named, and ordinary rows are left alone."""

import numpy as np
import pandas as pd
import pytest
from predicting.quick import fit, warnings_of
from scipy import sparse

import hotprop

pytestmark = pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    when = pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 10**8, 400), "s")
    X = pd.DataFrame(
        {
            "height": random.normal(170, 10, 400),
            "paid": random.random(400) < 0.5,
            "city": random.choice(["Oslo", "Rome"], 400),
            "when": when.strftime("%Y-%m-%dT%H:%M+02:00"),
            "clock": when.time,
            "dose": np.where(random.random(400) < 0.1, "<5", random.integers(5, 99, 400).astype(str)),
        }
    )
    return X, fit(X, X["height"])


def test_an_empty_column_of_any_kind_is_named(table):
    X, model = table
    for name in X:
        assert f"Column {name!r} is empty" in warnings_of(model.predict, X[:20].assign(**{name: None}))


@pytest.mark.parametrize(("factor", "word"), [(100, "larger"), (0.01, "smaller"), (-1, "outside")])
def test_a_changed_scale_is_named_even_in_a_few_rows(table, factor, word):
    X, model = table
    rows = X[: 8 if word == "outside" else 3]
    said = warnings_of(model.predict, rows.assign(height=rows["height"] * factor))
    assert said.count("Column") == 1
    assert "'height'" in said
    assert word in said


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_changed_scale_in_a_sparse_matrix(random, factor):
    X = random.uniform(1, 9, (300, 6)) * (random.random((300, 6)) < 0.2)
    model = fit(sparse.csr_array(X), X[:, 0])
    X[:, 4] *= factor
    said = warnings_of(model.predict, sparse.csr_array(X))
    assert said.startswith("Column 4 is far")
    assert said.count("Column") == 1


def test_one_row_that_lost_its_zone_warns_at_the_callers_line(table):
    X, model = table
    with pytest.warns(hotprop.HotpropWarning, match="'when' had a time zone") as caught:
        assert model.out_of_range(X[:1].assign(when="2021-01-01T10:00")).all()
    assert caught[0].filename == __file__


def with_missing(X, random, share):
    return np.where(random.random(X.shape) < share, np.nan, X)


TABLES = {
    "heavy tails": (300, lambda random, rows: random.standard_cauchy((rows, 300))),
    "seldom missing": (
        300,
        lambda random, rows: with_missing(random.normal(size=(rows, 300)), random, 0.002),
    ),
    "seldom filled": (60, lambda random, rows: with_missing(random.normal(size=(rows, 300)), random, 0.97)),
    "rare levels": (2000, lambda random, rows: np.char.add("L", random.zipf(3, (rows, 60)).astype(str))),
    "sparse": (300, lambda random, rows: sparse.random_array((rows, 2000), rng=random).tocsr()),
}


@pytest.mark.parametrize("name", TABLES)
def test_ordinary_rows_are_left_alone(random, name):
    rows, make = TABLES[name]
    X = make(random, rows + 2000)
    model = fit(X[:rows], random.normal(size=rows))
    assert model.out_of_range(X[rows:]).mean() < 0.02
    assert not warnings_of(model.predict, X[rows:])
    assert not warnings_of(model.predict, X[rows : rows + 4])


def test_a_time_of_day_that_loses_its_zone_is_named():
    X = pd.DataFrame({"at": [f"{row % 24:02}:{row % 60:02}:00+02:00" for row in range(200)]})
    model = fit(X, np.arange(200) % 24)
    assert not warnings_of(model.predict, X)
    assert "'at' had a time zone" in warnings_of(model.predict, X.assign(at=X["at"].str[:8]))
