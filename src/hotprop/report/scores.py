"""The scores at the top of the page."""

from typing import NamedTuple

from hotprop.errors import SettingError
from hotprop.model import Record
from hotprop.plots import Predictions
from hotprop.report.tables import percent

SCORES = {
    "accuracy": ("Accuracy", "The share of answers that are right."),
    "exact_match": ("Exact match", "The share of rows with every label right."),
    "auc": ("ROC area", "1 ranks perfectly; 0.5 is a guess."),
    "log_loss": ("Log loss", "Lower is better. Confident mistakes cost most."),
    "calibration_error": ("Calibration error", "The mean gap between probability and frequency."),
    "r2": ("R²", "The share of variance explained."),
    "rmse": ("RMSE", "The typical error, with large ones counting more."),
    "mae": ("MAE", "The mean size of an error."),
}
COVERAGE = 0.9


class Score(NamedTuple):
    name: str
    meaning: str
    value: str
    baseline: str


def interval(predictions: Predictions) -> str | None:
    """How many of the true values a regression model's intervals hold."""
    try:
        share = predictions.coverage(COVERAGE)
    except SettingError:  # a classifier, or too few held-out rows
        return None
    return f"The model's {COVERAGE:.0%} intervals hold {share:.1%} of the true values."


def cards(record: Record) -> list[Score]:
    def spelt(key: str, value: float) -> str:
        if key in ("accuracy", "exact_match", "calibration_error"):
            return percent(value)
        if key in ("rmse", "mae"):
            return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.4g}"
        return f"{value:z.3f}"

    return [
        Score(*words, spelt(key, record.scores[key]), spelt(key, record.baseline[key]))
        for key, words in SCORES.items()
        if key in record.scores
    ]
