"""The scores at the top of the page."""

from typing import NamedTuple

import numpy as np

from hotprop.model import Record
from hotprop.model.spread import USUAL_COVERAGE
from hotprop.plots import Predictions
from hotprop.report.tables import amount, percent, weighted_median

SCORES = {
    "accuracy": ("Accuracy", "The share of answers that are right."),
    "exact_match": ("Exact match", "The share of rows with every label right."),
    "auc": ("ROC area", "1 ranks perfectly; 0.5 is a guess."),
    "log_loss": ("Log loss", "Lower is better. Confident mistakes cost most."),
    "calibration_error": ("Calibration error", "The mean gap between probability and frequency."),
    "r2": ("R²", "The share of variance explained."),
    "rmse": ("RMSE", "The typical error, with large ones counting more."),
    "mae": ("MAE", "The mean size of an error."),
    "pinball_loss": ("Pinball loss", "The loss of the quantile that it predicts. Lower is better."),
}


class Score(NamedTuple):
    name: str
    meaning: str
    value: str
    baseline: str


def interval(predictions: Predictions) -> str | None:
    """How many of the true values a regression model's intervals hold."""
    if not predictions.model.has_interval:
        return None
    share = predictions.coverage(USUAL_COVERAGE)
    return f"The model's {USUAL_COVERAGE:.0%} intervals hold {share:.1%} of the true values."


def percent_errors(predictions: Predictions) -> list[Score]:
    """For targets that are all above 0."""
    if predictions.task.is_classification or predictions.y_true.min() <= 0:
        return []
    y_true, weights = predictions.y_true, predictions.weights
    errors = abs(predictions.output - y_true) / y_true
    # The best constant for the mean is a median in which each row counts for 1 / y.
    best = [weighted_median(column, weights / column) for column in y_true.T]
    means = (np.average(each.mean(axis=1), weights=weights) for each in (errors, abs(best - y_true) / y_true))
    meaning = "The mean size of an error, as a share of the true value. The median is {}."
    median = percent(weighted_median(errors.ravel(), weights.repeat(errors.shape[1])))
    return [Score("Percent error", meaning.format(median), *map(percent, means))]


def cards(record: Record) -> list[Score]:
    def spelt(key: str, value: float) -> str:
        if key in ("accuracy", "exact_match", "calibration_error"):
            return percent(value)
        if key in ("rmse", "mae", "pinball_loss"):
            return amount(value)
        return f"{value:z.3f}"

    return [
        Score(*words, spelt(key, record.scores[key]), spelt(key, record.baseline[key]))
        for key, words in SCORES.items()
        if key in record.scores
    ]
