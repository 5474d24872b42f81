"""Records, notebooks, and the libraries that estimators are handed to."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_array_equal

import hotprop

pytestmark = pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, 600), "D")
    cells = {"age": random.integers(18, 80, 600), "city": random.choice(["Oslo", "Rome", None], 600)}
    return pd.DataFrame(cells | {"joined": days, "score": random.normal(size=600)})


@pytest.fixture(scope="module")
def model(frame):
    y = frame.age + 9 * (frame.city == "Oslo") + frame.joined.dt.month + frame.score
    return hotprop.Regressor("fast", random_state=0).fit(frame, y)


def test_records_and_dicts_are_predicted_as_a_frame_is(model, frame):
    some = frame[:30]
    records, expected = some.to_dict("records"), model.predict(some)
    with_gaps = [{name: cell for name, cell in reversed(each.items()) if pd.notna(cell)} for each in records]
    columns = some.to_dict("list"), dict(some.items()), pl.from_pandas(some).to_dict()
    for X in records, with_gaps, *columns, {name: column.to_numpy() for name, column in some.items()}:
        assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(records[3]), expected[3:4])
    assert model.evaluate(records, expected)["rmse"] == 0


def test_records_and_dicts_are_fitted_as_a_frame_is(frame):
    y, weights = frame.age > 40, np.arange(600) % 3
    forms = frame, frame.to_dict("records"), frame.to_dict("list")
    fits = (hotprop.Classifier("fast", epochs=2, random_state=0).fit(X, y, weights) for X in forms)
    expected, *others = (each.predict_proba(frame) for each in fits)
    assert_array_equal(others, [expected] * 2)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"age": [1, 2], "city": "Oslo"}, "'city' and 'age' differ in length"),
        ({"age": [1, 2], "city": ["Oslo"]}, "'city' and 'age' differ in length"),
        ([{"age": 1}, [2]], "Row 1 of X is a list"),
        ({"age": 1, "city": "Oslo", "joined": "2024-02-03"}, "score"),
        ({"age": [1], "city": ["Oslo"], "joined": ["2024-02-03"], "score": [[1, 2]]}, "score"),
    ],
)
def test_a_wrong_record_is_named(model, X, message):
    with pytest.raises(hotprop.HotpropError, match=message):
        model.predict(X)


def test_a_summary_shows_its_lines_in_a_notebook(model):
    for summary in model.summary(), model.model_.networks[0].summary():
        assert repr(summary) == summary
        assert "\n" in summary


def test_a_wide_tables_summary_is_short_but_names_what_was_left_out():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 300))).add_prefix("x").assign(same=1)
    model = hotprop.Regressor("fast", epochs=1).fit(X, X.x0)
    summary = model.summary()
    assert len(summary.splitlines()) < 60
    assert "same" in summary
    assert "and 261 more (261 number)" in summary
    assert "x299" in model.summary(max_columns=None)


def test_a_loaded_model_has_its_columns_names(model, frame, tmp_path):
    model.save(tmp_path / "model")
    assert hotprop.load(tmp_path / "model").feature_names_in_.tolist() == list(frame)
    unnamed = hotprop.Regressor("fast", epochs=1).fit(frame[["age", "score"]].to_numpy(), frame.age)
    assert not hasattr(unnamed.model_, "feature_names_in_")


@pytest.mark.parametrize("loss", ["auto", "tweedie:1.3", "pinball:0.8"])
def test_skops_saves_an_estimator_that_has_predicted(loss, frame, tmp_path):
    def answers(model):
        found = model.predict(frame[:1]), model.predict(frame), *model.predict_interval(frame)
        return np.concatenate([*found, model.hidden_features(frame).ravel()])

    model = hotprop.Regressor("fast", loss=loss).fit(frame, frame.age + frame.score)
    expected, saved = answers(model), skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert_array_equal(answers(loaded), expected)
    loaded.save(tmp_path / "model")
    assert_array_equal(answers(hotprop.load(tmp_path / "model")), expected)


def test_plots_need_no_import_of_their_own():
    subprocess.run([sys.executable, "-c", "import hotprop; hotprop.plots.learning_curves"], check=True)
