"""Scores, thresholds and baselines, against scikit-learn's metrics."""

import numpy as np
import pytest
from estimators.made_up import classifier, noise, numbers, regressor
from numpy.testing import assert_array_equal
from sklearn import metrics
from sklearn.dummy import DummyClassifier

import hotprop
from hotprop.model.evaluation import evaluate

X, y = numbers(300)


@pytest.mark.parametrize("labels", [y > 0.5, X[:, :2] > 0.5], ids=["binary", "multilabel"])
def test_a_model_files_threshold_moves_answers_and_scores_alike(labels, tmp_path):
    model = classifier(epochs=2).fit(X, labels).model_
    model.with_threshold(0.1).save(tmp_path / "model")
    eager, weights = hotprop.load(tmp_path / "model"), abs(noise(len(X)))
    answers = eager.predict(X)
    assert_array_equal(answers, model.output(X).reshape(labels.shape) > 0.1)
    assert answers.sum() > model.predict(X).sum()

    scores, average = eager.evaluate(X, labels, weights), "binary" if labels.ndim == 1 else "micro"
    expected = metrics.precision_recall_fscore_support(
        labels, answers, average=average, sample_weight=weights
    )
    assert (scores["precision"], scores["recall"]) == pytest.approx(expected[:2])
    whole_rows = scores.get("exact_match", scores["accuracy"])
    assert whole_rows == pytest.approx(metrics.accuracy_score(labels, answers, sample_weight=weights))


def test_each_baseline_is_the_best_constant_for_its_score():
    weights, labels, skewed = abs(noise(len(X))), np.digitize(y, [0, 1]), np.exp(y)
    found = evaluate(classifier().partial_fit(X, labels).model_, X, labels, weights)
    for strategy, name, score in (
        ("prior", "log_loss", "neg_log_loss"),
        ("most_frequent", "accuracy", "accuracy"),
    ):
        constant = DummyClassifier(strategy=strategy).fit(X, labels, weights)
        expected = metrics.get_scorer(score)(constant, X, labels, sample_weight=weights)
        assert found.baseline[name] == pytest.approx(abs(expected))
    baseline = evaluate(regressor(epochs=2, loss="squared_error").fit(X, skewed).model_, X, skewed).baseline
    assert baseline == pytest.approx(
        {"rmse": skewed.std(), "mae": abs(skewed - np.median(skewed)).mean(), "r2": 0}
    )


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("churned", "stayed", "churned"),
        ("no", "yes", "yes"),
        (0, 1, 1),
        (1, 2, 1),
        ("not spam", "spam", "spam"),
    ],
)
def test_a_threshold_belongs_to_the_class_that_says_yes_or_else_the_rarer(rare, common, positive, tmp_path):
    labels = np.where(y + noise(len(y)) > 1, rare, common)
    model = classifier(threshold=0.2).fit(X, labels)
    for named in None, rare, common:
        model.set_params(pos_label=named).save(tmp_path / "model")
        label, loaded = positive if named is None else named, hotprop.load(tmp_path / "model")
        is_likely = model.predict_proba(X)[:, model.classes_.tolist().index(label)] > 0.2
        assert (loaded.threshold, loaded.pos_label) == (0.2, label) and repr(label) in loaded.summary()
        assert_array_equal(model.predict(X) == label, is_likely)
        assert_array_equal(loaded.predict(X), model.predict(X))
        recall = metrics.recall_score(labels, model.predict(X), pos_label=label)
        assert model.evaluate(X, labels)["recall"] == pytest.approx(recall)
    assert model.set_params(threshold=None, pos_label=None).model_.threshold is None


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"pos_label": "maybe"}, y > 0, "classes are False and True"),
        ({"threshold": 20}, y > 0, "between 0 and 1"),
        ({"threshold": 0.2}, np.digitize(y, [0, 1]), "yes-or-no"),
    ],
)
def test_a_threshold_that_cannot_apply_is_refused(settings, labels, message):
    with pytest.raises(hotprop.SettingError, match=message):
        classifier(epochs=2, **settings).fit(X, labels)
