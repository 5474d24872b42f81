"""Streaming has what a fit in memory has: groups, time, validation, copies, init and the rate's diagnosis."""

import numpy as np
import polars as pl
import pytest
from streaming.tables import bits, fit, options, table, write

from hotprop.encoding.labelled import Dataset
from hotprop.recipes.streaming import Limits
from hotprop.recipes.tables import fit_table

RANDOM = np.random.default_rng(0)
MEMORISE = {"hidden_layers": [64, 64], "epochs": 12}


def patients(jitter):
    """Labels that can only be remembered."""
    patient = RANDOM.permutation(4000) % 200
    X = RANDOM.normal(size=(200, 8))[patient] + jitter * RANDOM.normal(size=(4000, 8))
    return pl.DataFrame(X).with_columns(who=patient, label=RANDOM.integers(0, 2, 200)[patient])


def test_one_shard_gives_the_bits_of_a_fit_in_memory():
    frame = table(1500)
    X, y = frame["a", "b"].to_numpy(), frame["label"].to_numpy()
    assert bits(fit(X, y, limits=Limits())) == bits(fit_table(Dataset(X, y), True, options()))


@pytest.mark.filterwarnings("ignore:On held-out rows")
def test_groups_are_held_out_of_every_shard(tmp_path):
    folder = write(patients(0.01), tmp_path)
    assert fit(folder, drop=["who"], **MEMORISE).record.scores["accuracy"] > 0.9
    assert fit(folder, held={"group": "who"}, **MEMORISE).record.scores["accuracy"] < 0.65


@pytest.mark.filterwarnings("ignore:On held-out rows")
def test_copies_are_held_out_of_every_shard(tmp_path):
    assert fit(write(patients(0), tmp_path), drop=["who"], **MEMORISE).record.scores["accuracy"] < 0.65


@pytest.mark.filterwarnings("ignore:On held-out rows")
def test_the_latest_rows_are_forecast_and_then_learned(tmp_path):
    day, x = RANDOM.permutation(4000) // 4, RANDOM.normal(size=4000)
    frame = pl.DataFrame({"day": day, "x": x, "label": x + 5 * (day > 820)})
    model = fit(write(frame, tmp_path), classify=False, held={"time": "day"}, epochs=10)
    late = frame.filter(day > 850)
    assert model.record.scores["rmse"] > 4 and model.evaluate(late, late["label"])["rmse"] < 0.5


def test_validation_rows_are_what_is_scored(tmp_path):
    other = table(300, seed=1)
    model = fit(write(table(), tmp_path), held={"validation": (other, other["label"])})
    assert len(model.record.held_out.rows) == 300
    assert model.record.scores["auc"] == pytest.approx(model.evaluate(other, other["label"])["auc"], abs=0.01)


def test_a_model_is_carried_on_from(tmp_path):
    folder = write(table(), tmp_path)
    first = fit(folder)
    assert fit(folder, init=first, epochs=1, learning_rate=1e-7).record.scores["accuracy"] > 0.75


@pytest.mark.filterwarnings("ignore:On held-out rows")
@pytest.mark.parametrize("rows", [300, 1500])
def test_the_new_rows_may_have_one_class(tmp_path, rows):
    first = fit(write(table(), tmp_path / "all"))
    model = fit(write(table().head(rows), tmp_path / "new"), init=first)
    assert model.classes_.tolist() == [0, 1] and model.record.rows == rows


@pytest.mark.filterwarnings("ignore:On held-out rows")
@pytest.mark.parametrize(("rate", "verdict"), [(1e-9, "too small"), (None, None), (0.25, "too large")])
def test_the_rate_is_diagnosed(rate, verdict):
    X = np.random.default_rng(0).normal(size=(4096, 8))
    model = fit(X, X[:, 0] + X[:, 1] * X[:, 2] > 0, epochs=10, learning_rate=rate)
    assert model.record.histories[0].rate_verdict == verdict
