"""Learning batch after batch."""

import pickle

import numpy as np
import pytest
from estimators.made_up import classifier, numbers, regressor, shop
from numpy.testing import assert_array_equal
from scipy import sparse

import hotprop
from hotprop import DivergenceError, HotpropWarning, LabelError, SettingError

X, y = numbers(3000)
BATCHES = np.split(np.arange(3000), 30)


def test_batches_add_up_with_the_default_settings():
    model, labels = hotprop.Classifier(random_state=0), np.digitize(y, [-0.5, 0.5])
    model.partial_fit(X[labels == 0][:50], [0] * 50, classes=[0, 1, 2])
    encoding = model.model_.encoding
    for rows in BATCHES:
        model.partial_fit(X[rows], labels[rows])
    assert model.score(X, labels) > 0.85 and model.model_.encoding is encoding
    (history,) = model.histories_
    assert history.epochs == 31 and len(set(history.learning_rate)) == 1


def test_one_row_at_a_time():
    model = regressor()
    for row in range(400):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_column_that_first_varies_in_a_later_batch_is_learned(form):
    model = regressor().partial_fit(form(X[:100] * [0, 1, 1, 1]), y[:100])
    for rows in BATCHES * 2:
        model.partial_fit(form(X[rows]), y[rows])
    assert model.score(form(X), y) > 0.9


def test_a_column_lost_to_the_first_batch_is_named():
    frame, target = shop(100)
    with pytest.warns(HotpropWarning, match="'price' was left out: empty"):
        regressor().partial_fit(frame.assign(price=np.nan), target)


def test_pickling_zero_weights_and_failures_between_batches_change_nothing():
    model, disturbed = (regressor().partial_fit(X[:100], y[:100]) for _ in range(2))
    disturbed = pickle.loads(pickle.dumps(disturbed)).partial_fit(X[:9], 100 + y[:9], np.zeros(9))
    with pytest.raises(DivergenceError):
        disturbed.set_params(optimizer=hotprop.Adam(1e6)).partial_fit(X, y)
    disturbed.set_params(optimizer=None).partial_fit(X[:300], y[:300], np.arange(300) >= 100)
    assert_array_equal(disturbed.predict(X), model.partial_fit(X[100:300], y[100:300]).predict(X))


def test_it_carries_on_from_fit_and_drops_the_scores_that_no_longer_hold():
    model = regressor().fit(X[:300], y[:300])
    for rows in BATCHES:
        model.partial_fit(X[rows], y[rows] + 1)
    assert model.score(X, y + 1) > 0.9
    assert not model.oof_scores_ and not hasattr(model, "oof_predictions_")


def test_a_changed_optimizer_is_applied():
    model = regressor().partial_fit(X[:100], y[:100])
    before = model.predict(X)
    for still in hotprop.Adam(0), hotprop.SGD(0):
        assert_array_equal(model.set_params(optimizer=still).partial_fit(X, y).predict(X), before)
    assert model.set_params(optimizer="sgd").partial_fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    "change",
    [
        {"hidden_layers": (9,)},
        {"activation": "tanh"},
        {"categorical": [0]},
        {"effort": "best"},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
def test_other_changes_are_refused(change):
    model = classifier().partial_fit(X[:100], y[:100] > 0)
    with pytest.raises(SettingError, match=next(iter(change))):
        model.set_params(**change).partial_fit(X, y > 0)


def test_the_classes_are_fixed():
    model = classifier().partial_fit(X[:2], ["a", "b"])
    for arguments in (["a", "c"],), (["a", "b"], ["a", "b", "c"]):
        with pytest.raises(LabelError, match="'c'"):
            model.partial_fit(X[:2], *arguments)
