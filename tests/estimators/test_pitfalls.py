"""Data, labels and training on which other tools fail, mostly in silence. All with the default settings."""

import os
import signal
from functools import cache

import numpy as np
import pandas as pd
import pytest
from estimators.made_up import classifier, noise, numbers, regressor, shop
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV

import hotprop
from hotprop import DataError, DivergenceError, HotpropWarning, LabelError

ROWS = 300
X, y = numbers(ROWS + 1000)
TRAIN, TEST = slice(ROWS), slice(ROWS, None)


def fitted(estimator, inputs, target, **arguments):
    return estimator(random_state=0, n_jobs=1).fit(inputs[TRAIN], target[TRAIN], **arguments)


@cache
def clean_regressor():
    return fitted(hotprop.Regressor, X, y)


def assert_as_good_as_clean(model, inputs, target=y):
    scores = r2_score(target[TEST], model.predict(inputs[TEST]), multioutput="raw_values")
    assert scores.min() > max(clean_regressor().score(X[TEST], y[TEST]) - 0.02, 0.97)


def test_features_of_any_size_and_timestamps_that_differ_in_low_digits():
    unix_time = 1.7e9 + 3e7 * noise(len(X))
    inputs = np.column_stack([X[:, 0] * 1e9, X[:, 1] * 1e-9, 1.7e12 + X[:, 2], unix_time])
    assert len(np.unique(inputs[:, 2].astype(np.float32))) == 1
    assert_as_good_as_clean(fitted(hotprop.Regressor, inputs, y), inputs)


def test_targets_of_any_size():
    targets = np.column_stack([3e5 + 5e4 * y, 1e-4 * y, 3e5 + 1e-2 * y])
    assert_as_good_as_clean(fitted(hotprop.Regressor, X, targets), X, targets)


def test_a_wild_cell_or_target_in_training_has_bounded_influence():
    inputs, target = X.copy(), y.copy()
    inputs[5, 0] = target[9] = 999_999
    with pytest.warns(HotpropWarning, match="999999 at row 9"):
        model = fitted(hotprop.Regressor, inputs, target)
    assert_as_good_as_clean(model, X)


def test_a_wild_cell_at_prediction_has_bounded_influence_and_is_flagged():
    wild = X[TEST][:4] + 999_999 * np.eye(4)
    assert abs(clean_regressor().predict(wild)).max() < 3 * abs(y).max()
    assert clean_regressor().out_of_range(wild).all()


def test_rows_far_outside_the_training_range_are_flagged():
    assert clean_regressor().out_of_range(100 * X[TEST]).all()
    assert not clean_regressor().out_of_range(X[TEST]).any()


@pytest.fixture(scope="module")
def messy():
    frame, target = shop(len(X))
    codes = np.random.default_rng(5).integers(0, 10, len(X))
    written = X[:, 0].round(3).astype(str).astype(object)
    written[::50], written[1::50], written[7] = "?", "", "twelve"
    frame = frame.assign(
        code=pd.Categorical(codes), written=written, id=np.arange(len(X)), constant=3, empty=np.nan
    )
    target = target + 2 * (codes % 2) + X[:, 0]
    return fitted(hotprop.Regressor, frame, target), frame[TEST], target[TEST]


def test_gaps_text_dates_codes_and_written_numbers_just_work(messy):
    model, frame, target = messy
    assert model.score(frame, target) > 0.9  # the least of the columns explains a tenth
    kinds = {column.name: column.kind for column in model.model_.encoding.columns}
    assert (kinds["code"], kinds["written"], kinds["when"]) == ("category", "number", "date")


def test_id_constant_and_empty_columns_are_neutralised_and_reported(messy):
    model, frame, _ = messy
    assert_array_equal(model.predict(frame.assign(id=0, constant=9, empty=1)), model.predict(frame))
    left_out = [line.split()[0] for line in model.summary().splitlines() if "left out" in line]
    assert left_out == ["id", "constant", "empty"]


def test_a_new_category_is_unknown(messy):
    model, frame, target = messy
    one, other = (model.predict(frame.assign(colour=new, town=new)) for new in ("mauve", "Atlantis"))
    assert_array_equal(one, other)
    assert r2_score(target, one) > 0.5


def test_columns_are_matched_by_name(messy):
    model, frame, _ = messy
    assert_array_equal(model.predict(frame[frame.columns[::-1]].assign(extra=1)), model.predict(frame))
    with pytest.raises(DataError, match="'town' is missing"):
        model.predict(frame.drop(columns="town"))
    numbered = pd.DataFrame(X[TRAIN])
    model = regressor().fit(numbered, y[TRAIN])
    assert_array_equal(model.predict(numbered[[3, 1, 0, 2]]), model.predict(numbered))


def test_inf_and_a_missing_target_are_placed():
    frame, target = pd.DataFrame(X.copy(), columns=list("abcd")), y.copy()
    target[23] = np.nan
    with pytest.raises(LabelError, match="nan at row 23"):
        hotprop.Regressor().fit(frame, target)
    frame.loc[17, "c"] = np.inf
    with pytest.raises(DataError, match="'c' has inf in row 17"):
        hotprop.Regressor().fit(frame, y)


def test_rows_sorted_by_label_and_a_class_with_one_row():
    order = np.argsort(y[TRAIN])
    inputs, labels = X[order], np.digitize(y[order], [-0.5, 0.5])
    inputs[-1], labels[-1] = (0, 0, 0, 12), 3
    model = fitted(hotprop.Classifier, inputs, labels)
    assert model.score(X[TEST], np.digitize(y[TEST], [-0.5, 0.5])) > 0.9
    assert model.predict(inputs[-1:]) == [3]
    held = labels[~np.isnan(model.oof_predictions_[:, 0])]
    assert_allclose(np.bincount(held, minlength=4) / len(held), np.bincount(labels) / ROWS, atol=0.02)


def test_one_class_is_refused():
    with pytest.raises(LabelError, match="only one class, 'a'"):
        hotprop.Classifier().fit(X, ["a"] * len(X))


def test_rare_positives_are_learned():
    labels = y > np.quantile(y, 0.93)
    model = fitted(hotprop.Classifier, X, labels)
    assert roc_auc_score(labels[TEST], model.predict_proba(X[TEST])[:, 1]) > 0.98  # from 16 positives


def test_noisy_labels_give_modest_confidence():
    labels = (y > 0) ^ (noise(len(y)) > 0.6)
    model = fitted(hotprop.Classifier, X, labels)
    confidence = model.predict_proba(X[TEST]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[TEST], labels[TEST]), abs=0.06)


@pytest.mark.parametrize(
    ("estimator", "loss"), [(hotprop.Classifier, "log_loss"), (hotprop.Regressor, "rmse")]
)
def test_pure_noise_scores_as_the_baseline_and_says_so(estimator, loss):
    with pytest.warns(HotpropWarning, match="no better than a constant"):
        model = fitted(estimator, X, np.sign(noise(len(X))))
    assert model.oof_scores_[loss] == pytest.approx(model.baseline_scores_[loss], rel=0.02)


def test_whole_batches_of_zero_weight_have_no_effect():
    weights = np.r_[np.zeros(200), np.ones(100)]
    model = regressor().fit(X[TRAIN], y[TRAIN], weights)
    assert_array_equal(model.predict(X), regressor().fit(X[200:ROWS], y[200:ROWS]).predict(X))


def test_negative_weights_are_refused():
    with pytest.raises(DataError, match=r"-1\.0 at row 2"):
        hotprop.Regressor().fit(X[:4], y[:4], [1, 0, -1, 1])


@pytest.mark.parametrize("estimator", [hotprop.Classifier, hotprop.Regressor])
@pytest.mark.parametrize("optimizer", [hotprop.Adam(10), hotprop.SGD(10, momentum=0.9)], ids=["adam", "sgd"])
def test_a_rate_of_ten_is_named(estimator, optimizer):
    with pytest.raises(DivergenceError, match=r"rate.* 10\b"):
        estimator(optimizer=optimizer, random_state=0, n_jobs=1).fit(X[TRAIN], y[TRAIN] > 0)


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = classifier().fit(X[TRAIN], y[TRAIN] > 0)
    before = model.predict_proba(X)
    with pytest.raises(DivergenceError):
        model.set_params(optimizer=hotprop.SGD(1e6)).fit(X[:, :3], np.digitize(y, [-1, 1]))
    assert_array_equal(model.predict_proba(X), before)
    assert (model.n_features_in_, model.classes_.tolist()) == (4, [False, True])


def test_fifty_continuations_equal_one_run():
    whole, pieces = (hotprop.Network([4, 8, 1], "regression", seed=0) for _ in range(2))
    hotprop.train(whole, X[TRAIN], y[TRAIN], optimizer=hotprop.Adam(), epochs=50)
    optimizer = hotprop.Adam()
    for _ in range(50):
        hotprop.train(pieces, X[TRAIN], y[TRAIN], optimizer=optimizer, epochs=1)
    assert_array_equal(pieces.parameters.flat, whole.parameters.flat)


class Impatient(hotprop.Adam):
    """Presses Ctrl-C once, after some steps."""

    presses = 0

    def coefficients(self, rate, step):
        if np.max(step) > 2000 and not Impatient.presses:
            Impatient.presses += 1
            os.kill(os.getpid(), signal.SIGINT)
        return super().coefficients(rate, step)


@pytest.mark.skipif(os.name == "nt", reason="Windows can't send itself SIGINT")
def test_ctrl_c_keeps_the_best_weights_and_stops_a_search(monkeypatch):
    import polars  # noqa: F401  Its signal handler restarts any wait that has no timeout.

    model = regressor(optimizer=Impatient(0.01), epochs=1000)
    monkeypatch.setattr(Impatient, "presses", 0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[TRAIN], y[TRAIN])
    assert model.score(X[TEST], y[TEST]) > 0.9
    assert sum(history.epochs for history in model.histories_) < 2000
    Impatient.presses = 0
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(model, {"activation": ["relu", "tanh"]}).fit(X[TRAIN], y[TRAIN])


def test_a_saved_model_is_data_and_an_export_keeps_its_shape(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    inputs = X + np.array([0, 0, 1.7e12, 0])
    model = regressor().fit(inputs[TRAIN], np.column_stack([y, -y, 5 * y])[TRAIN])
    model.save(tmp_path / "model.safetensors")
    assert_array_equal(hotprop.load(tmp_path / "model.safetensors").predict(inputs), model.predict(inputs))
    hotprop.export_onnx(model, tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    exported = session.run(None, {session.get_inputs()[0].name: inputs[:100]})[0]
    assert_allclose(exported, model.predict(inputs[:100]), atol=1e-4, strict=False)
