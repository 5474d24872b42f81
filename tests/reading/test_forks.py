"""A forked worker has none of the threads that Polars and Arrow started in its parent."""

import multiprocessing
import os

import numpy as np
import polars as pl
import pytest
from pyarrow import parquet

from hotprop import Classifier, Regressor, TableFiles

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork", "ignore::hotprop.HotpropWarning"),
]

QUICK = {"effort": "fast", "hidden_layers": [4], "epochs": 1, "n_jobs": 1}
WHOLE = [pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Boolean, pl.Date, pl.Time, pl.Decimal(10, 2)]
WHOLE += [pl.Datetime("ms"), pl.Datetime("us", "Europe/Oslo"), pl.Duration("ms")]
WORDED = [pl.String, pl.Binary, pl.Categorical, pl.Enum(list("abc"))]


def in_a_fork(work):
    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0


def in_two_chunks(frame):
    return pl.concat([frame[:9], frame[9:]], rechunk=False)


@pytest.mark.parametrize("rows", [90, 600])
def test_polars_frames_of_every_dtype(rows):
    numbers = pl.Series([1, 0, None, 7, 3, 2] * (rows // 6))
    words = pl.Series(["a", "b", None] * (rows // 3))
    columns = [*map(numbers.cast, WHOLE), *map(words.cast, WORDED), [[1], None] * (rows // 2), [None] * rows]
    X = in_two_chunks(pl.DataFrame({f"c{at}": column for at, column in enumerate(columns)}))
    other = {"y": np.linspace(0, 1, rows), "weight": np.arange(rows) % 7, "label": words.fill_null("c")}
    other = in_two_chunks(pl.DataFrame(other).with_row_index("group"))
    targets = other.select("y", "weight")
    other.group_by("label").len()

    def work():
        model = Classifier(**QUICK).fit(
            X, other["label"], sample_weight=other["weight"], groups=other["group"]
        )
        assert len(model.predict(X)) == len(model.out_of_range(X)) == rows
        assert Regressor(**QUICK).fit(X, targets, sample_weight=other["weight"]).predict(X).shape == (rows, 2)

    in_a_fork(work)


def test_table_files(tmp_path):
    frame = pl.DataFrame({"x": np.linspace(0, 1, 12_000), "c": ["a", "b"] * 6000, "y": np.arange(12_000) % 7})
    frame.write_csv(tmp_path / "a.csv")
    frame.write_parquet(tmp_path / "b.parquet")
    frame[:50].write_excel(tmp_path / "c.xlsx")
    parquet.read_table(tmp_path / "b.parquet").group_by("c").aggregate([])

    def work():
        assert len(Regressor(**QUICK).fit(TableFiles(tmp_path), "y").predict(TableFiles(tmp_path))) == 24_050

    work()
    in_a_fork(work)
