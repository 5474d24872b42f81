"""Carrying on from a saved model, and learning batch after batch."""

import numpy as np
import pytest
from estimators.made_up import classifier, noise, numbers, regressor, shop
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

import hotprop
from hotprop import HotpropWarning, LabelError, SettingError

X, y = numbers(2000)


def test_a_table_model_carries_on_and_is_calibrated_afresh(tmp_path):
    frame, target = shop(2000)
    first = regressor().fit(frame[:1500], target[:1500])
    first.save(tmp_path / "first")
    before = first.predict(frame)
    new = frame[1500:1600].iloc[:, ::-1], target[1500:1600] + noise(100) / 3
    model = regressor(epochs=2).fit(*new, init=tmp_path / "first")
    assert model.score(frame[1600:], target[1600:]) > 0.95
    assert model.model_.encoding.columns == first.model_.encoding.columns
    assert model.model_.spread.scores != first.model_.spread.scores and model.oof_scores_ != first.oof_scores_
    assert_array_equal(regressor(epochs=2).fit(*new, init=first).predict(frame), model.predict(frame))
    assert_array_equal(first.predict(frame), before)


def test_an_image_model_carries_on_with_some_of_its_classes():
    digits = load_digits()
    images, labels = digits.images, digits.target
    first = hotprop.ImageClassifier("fast", random_state=0).fit(images[:1200], labels[:1200])
    some = 1200 + np.flatnonzero(labels[1200:1400] < 8)
    model = hotprop.ImageClassifier("fast", epochs=1, random_state=0).fit(
        images[some], labels[some], init=first
    )
    assert len(model.classes_) == 10 and model.score(images[1400:], labels[1400:]) > 0.8


def test_a_model_that_does_not_suit_is_refused():
    first = classifier(epochs=2).fit(X, y > 0)
    for model, target, error, message in (
        (regressor(), y, SettingError, "must be a regression"),
        (classifier(hidden_layers=[8]), y > 0, SettingError, "hidden layers"),
        (classifier(), np.digitize(y, [0, 1]), LabelError, "classes"),
        (hotprop.ImageClassifier(), y > 0, SettingError, "trained on a table"),
    ):
        with pytest.raises(error, match=message):
            model.fit(X, target, init=first)


def test_partial_fit_weighs_one_batch_against_another():
    model = regressor().partial_fit(X[:200], y[:200], np.full(200, 9.0))
    for _ in range(3):
        for rows in np.split(np.arange(2000), 62 + np.arange(0, 1900, 64)):
            model.partial_fit(X[rows], y[rows], np.full(len(rows), 9.0))
            model.partial_fit(X[rows], y[rows] + 2, np.ones(len(rows)))
    assert np.mean(model.predict(X) - y) == pytest.approx(0.2, abs=0.15)


def test_partial_fit_says_once_that_it_drops_a_calibration():
    model = classifier(epochs=3).fit(X, y > 0)
    with pytest.warns(HotpropWarning, match="drops the calibration") as caught:
        model.partial_fit(X, y > 0).partial_fit(X, y > 0)
    assert len(caught) == 1 and not model.oof_scores_
