"""Scores, thresholds and baselines, against scikit-learn's metrics."""

from dataclasses import replace

import numpy as np
import pytest
from estimators.made_up import classifier, noise, numbers
from numpy.testing import assert_array_equal
from sklearn import metrics

import hotprop
from hotprop.model.evaluation import evaluate

X, y = numbers(300)


@pytest.mark.parametrize("labels", [y > 0.5, X[:, :2] > 0.5], ids=["binary", "multilabel"])
def test_a_model_files_threshold_moves_answers_and_scores_alike(labels, tmp_path):
    model = classifier(epochs=2).fit(X, labels).model_
    replace(model, notes={"threshold": 0.1}).save(tmp_path / "model")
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


def test_the_baseline_is_the_classes_frequencies_or_else_an_even_guess():
    labels = np.digitize(y, [0, 1])
    frequencies = np.tile(np.bincount(labels) / len(labels), (len(labels), 1))
    fitted, uncalibrated = classifier(epochs=1).fit(X, labels), classifier().partial_fit(X, labels)
    for estimator, loss in ((fitted, metrics.log_loss(labels, frequencies)), (uncalibrated, np.log(3))):
        model = estimator.model_
        scores, baseline, _ = evaluate(model, X, labels)
        assert scores["log_loss"] == pytest.approx(metrics.log_loss(labels, model.predict_proba(X)))
        assert baseline["log_loss"] == pytest.approx(loss, rel=1e-3)
