"""Weights, splits, and what the held-out rows are used to say."""

import numpy as np
import pandas as pd
import pytest
from estimators.made_up import classifier, noise, numbers, regressor, shop
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.calibration import calibration_curve

from hotprop import DataError, HotpropWarning, LabelError, SettingError
from hotprop.encoding.outliers import tamed

X, y = numbers(1500)
X_NEW, Y_NEW = numbers(5000, seed=1)
NOISY, NOISY_NEW = y + noise(len(y)) / 2, Y_NEW + noise(len(Y_NEW), 2) / 2


def test_rows_of_zero_weight_shape_no_scale_level_or_class():
    frame, target = shop(300)
    labels, weights = np.where(target > 4, "large", "small"), np.arange(300) % 3
    kept, junk = weights > 0, frame.copy()
    junk.loc[~kept, ["price", "colour"]], labels[~kept] = (1e9, "junk"), "junk!"
    model = classifier().fit(junk, labels, weights)
    expected = classifier().fit(frame[kept], labels[kept], weights[kept])
    assert_array_equal(model.predict_proba(junk), expected.predict_proba(junk))
    assert_array_equal(model.oof_predictions_[kept], expected.oof_predictions_)
    assert np.isnan(model.oof_predictions_[~kept]).all() and model.out_of_range(junk[~kept]).all()


def test_sample_weights_move_the_answer_to_the_weighted_mean():
    side = np.arange(len(y)) % 2
    model = regressor().fit(X, y + side, 1 + 3 * side)
    assert np.mean(model.predict(X_NEW) - Y_NEW) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("class_weight", ["balanced", {True: 9}])
def test_calibration_keeps_class_weights(class_weight):
    labels, new = NOISY > 1.4, NOISY_NEW > 1.4  # a tenth are positive
    model = classifier(class_weight=class_weight).fit(X, labels)
    assert metrics.recall_score(new, model.predict(X_NEW)) > 0.8
    assert np.average(model.predict_proba(X_NEW)[:, 1], weights=1 + 8 * new) == pytest.approx(0.5, abs=0.06)
    assert metrics.recall_score(new, classifier().fit(X, labels).predict(X_NEW)) < 0.7


def test_class_weights_hold_even_when_nothing_is_learned():
    with pytest.warns(HotpropWarning, match="constant"):
        model = classifier(class_weight="balanced").fit(X, noise(len(X)) > 1.3)
    assert model.predict_proba(X_NEW)[:, 1].mean() == pytest.approx(0.5, abs=0.05)


def test_a_misspelt_class_weight_is_refused():
    with pytest.raises(LabelError, match="'yse'"):
        classifier(class_weight={"yse": 2}).fit(X, np.where(y > 0, "yes", "no"))


def test_out_of_fold_scores_are_those_of_the_predictions_and_foretell_new_rows():
    labels, new = NOISY > 0, NOISY_NEW > 0
    model = classifier().fit(X, labels)
    held = ~np.isnan(model.oof_predictions_[:, 0])
    probabilities = model.oof_predictions_[held]
    assert model.oof_scores_["log_loss"] == pytest.approx(metrics.log_loss(labels[held], probabilities))
    assert model.oof_scores_["auc"] == pytest.approx(metrics.roc_auc_score(labels[held], probabilities[:, 1]))
    scores = model.evaluate(X_NEW, new)
    assert scores["log_loss"] == pytest.approx(model.oof_scores_["log_loss"], abs=0.05)
    assert scores["calibration_error"] < 0.03
    observed, claimed = calibration_curve(
        new, model.predict_proba(X_NEW)[:, 1], n_bins=10, strategy="uniform"
    )
    assert_allclose(model.reliability_curve(X_NEW, new)[:2], [claimed, observed])


def test_intervals_cover_what_they_claim():
    model = regressor().fit(X, NOISY)
    for coverage in 0.5, 0.9:
        lower, upper = model.predict_interval(X_NEW, coverage)
        assert np.mean(abs(NOISY_NEW - (lower + upper) / 2) <= (upper - lower) / 2) == pytest.approx(
            coverage, abs=0.04
        )
    for coverage in 90, 0.99999:
        with pytest.raises(SettingError, match="coverage"):
            model.predict_interval(X_NEW, coverage)


def test_a_validation_set_is_what_is_scored():
    model = regressor().fit(X[:300], y[:300], validation=(X_NEW[:200], NOISY_NEW[:200]))
    expected = metrics.root_mean_squared_error(NOISY_NEW[:200], model.oof_predictions_)
    assert model.oof_scores_["rmse"] == pytest.approx(expected) == pytest.approx(0.5, abs=0.1)
    with pytest.raises(SettingError, match="a pair"):
        model.fit(X, y, validation=0.1)
    with pytest.raises(SettingError, match="leave out `groups`"):
        model.fit(X, y, validation=(X, y), groups=np.arange(len(X)))


def test_groups_keep_a_memorised_patient_from_flattering_the_score():
    patient = np.arange(600) // 10
    inputs, labels = numbers(60, columns=10)[0][patient], noise(60)[patient] > 0
    inputs = inputs + numbers(600, seed=3, columns=10)[0] / 100  # or they would be found to be copies
    assert classifier().fit(inputs, labels).oof_scores_["accuracy"] > 0.95
    with pytest.warns(HotpropWarning, match="constant"):
        model = classifier().fit(inputs, labels, groups=[f"patient {at}" for at in patient])
    assert model.oof_scores_["accuracy"] < 0.7


DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.random.default_rng(0).permutation(300), unit="D")


@pytest.mark.parametrize("time", [DAYS, DAYS.tz_localize("UTC"), DAYS.strftime("%d/%m/%Y"), DAYS.day_of_year])
def test_time_scores_the_latest_rows_and_then_learns_from_them(time):
    is_late = np.asarray(DAYS.day_of_year > 240)
    inputs, target = np.column_stack([X[:300], is_late]), 3 * y[:300] + 2 * is_late
    model = regressor(epochs=60).fit(inputs, target, time=time)
    assert_array_equal(~np.isnan(model.oof_predictions_), is_late)
    error = metrics.root_mean_squared_error(target[is_late], model.predict(inputs[is_late]))
    assert error < model.oof_scores_["rmse"] / 2


def test_times_with_no_known_order_are_refused():
    with pytest.raises(DataError, match="order is unknown"):
        regressor().fit(X[:300], y[:300], time=["Jan", "Feb", "Mar"] * 100)


@pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")
@pytest.mark.parametrize("rows", [2, 7, 8, 12])
def test_a_handful_of_rows_is_enough_to_fit(rows):
    inputs = np.column_stack([np.arange(rows) % 2, noise(rows)])
    for model in classifier(epochs=60), regressor(epochs=60):
        assert model.fit(inputs, inputs[:, 0]).score(inputs, inputs[:, 0]) > 0.7


def test_numbers_given_to_a_classifier_are_queried():
    with pytest.warns(HotpropWarning, match=r"50 classes in 50 rows.*regressor"):
        classifier(epochs=1).fit(X[:50], np.arange(50))


def test_long_tails_and_rare_large_claims_are_not_wild():
    claims = np.r_[np.zeros(97), 0.5, 1, 900]
    for values in claims, np.exp(2 * noise(5000)), np.ones(100):
        assert_array_equal(tamed(values[:, np.newaxis])[:, 0], values)


def test_a_constant_target_is_predicted():
    with pytest.warns(HotpropWarning, match="constant"):
        assert_allclose(regressor(epochs=2).fit(X, np.full(len(X), 7.5)).predict(X_NEW), 7.5)
