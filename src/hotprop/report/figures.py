"""Which plots the page has, and how to read each."""

from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from hotprop import plots
from hotprop.model import Model
from hotprop.model.subject import image_encoding
from hotprop.plots import Importance, Predictions, classes, columns, probabilities
from hotprop.report.pictures import plot_url
from hotprop.report.tables import MAX_TARGETS


class Figure(NamedTuple):
    title: str
    caption: str
    url: str


def quality(predictions: Predictions) -> list[Figure]:
    return (
        _regression(predictions) if not predictions.task.is_classification else _classification(predictions)
    )


def importance(found: Importance, is_test: bool) -> Figure:
    shown = min(len(found.names), columns.MAX_SHOWN)
    caption = (
        f"How much worse the model gets when one column is shuffled, on {found.rows:,} "
        f"{'test rows' if is_test else 'rows from the fit, most of which it has seen'}. "
        "Columns that repeat each other share their credit, and none of this shows a cause."
    )
    if found.unmeasured:
        caption += f" Only the {len(found.names)} columns that move the first layer most were tried."
    height = max(1.4, 0.7 + 0.22 * shown)
    return Figure("Permutation importance", caption, plot_url(plots.column_importance, found, height))


def learning(model: Model) -> Figure:
    history, *others = histories = model.record.histories[: model.kinds[0].networks]
    caption = (
        "Validation loss that turns upward is overfitting. The training loss includes noise that is added on "
        "purpose, so it can be the higher of the two."
    )
    if others:
        joint = "The mean of the networks' own losses. The best epoch is judged on their joint answer."
        caption = f"{joint} {caption}"
        history = replace(
            history,
            train_loss=_mean([each.train_loss for each in histories]),
            validation_loss=_mean([each.validation_loss for each in histories]),
        )
    if history.restored_best:
        caption = f"The model keeps the weights of the best epoch. {caption}"
    if model.blend[1:]:
        caption = f"For the kind {model.blend[0].kind!r}. {caption}"
    return Figure("Learning curves", caption, plot_url(plots.learning_curves, history))


def _mean(curves: list[list[float]]) -> list[float]:
    """Over the epochs that all reached, since a time limit can end one sooner."""
    return [fmean(losses) for losses in zip(*filter(None, curves), strict=False)]


def weights(model: Model) -> Figure:
    caption = "What the most influential units of the first layer look for."
    if image_encoding(model).shape[2] != 3:
        caption += " Brightness in a red pixel excites the unit, and in a blue one inhibits it."
    return Figure("First-layer weights", caption, plot_url(plots.first_layer_weights, model))


def _classification(predictions: Predictions) -> list[Figure]:
    def limited(most: int) -> str:
        count = len(predictions.names)
        return f" Shown: the {most} of {count:,} with the most mistakes." if count > most else ""

    confusion = (
        "Each label's four outcomes."
        if predictions.task.is_multilabel
        else "Right answers lie on the diagonal. Every other cell is one kind of mistake."
    )
    if predictions.task.has_class_indices and len(predictions.names) > classes.MAX_CLASSES:
        confusion = "Right answers lie on the diagonal. Its last cell pools the rest, right or wrong."
    if (predictions.weights != 1).any():
        confusion += " Rows count by their weights."
    chosen = {
        "Confusion matrix": (plots.confusion_matrix, confusion + limited(classes.MAX_CLASSES)),
        "Reliability diagram": (
            plots.reliability_diagram,
            "Points on the diagonal are probabilities that can be taken at their word. A point above a "
            "short bar rests on few rows.",
        ),
        "ROC curve": (
            plots.roc_curves,
            "Finds against false alarms, as the threshold falls. An area of 1 is perfect, and 0.5 is a "
            f"guess.{limited(probabilities.MAX_CURVES)}",
        ),
        "Precision and recall": (
            plots.precision_recall_curves,
            "The share of alarms that are right, against the share of cases found. For a rare class, this "
            "says more than the ROC curve.",
        ),
    }
    return [Figure(title, caption, plot_url(plot, predictions)) for title, (plot, caption) in chosen.items()]


def _regression(predictions: Predictions) -> list[Figure]:
    count = len(predictions.names)
    limited = f" Shown: the first {MAX_TARGETS} of {count:,} targets." if count > MAX_TARGETS else ""
    chosen = {
        "Predicted against true": (
            plots.predicted_against_true,
            f"Perfect predictions lie on the diagonal.{limited}",
        ),
        "Residuals": (
            plots.residuals,
            "An even band about zero is good. A curve is a missed pattern, and a funnel means that errors "
            "grow with the prediction.",
        ),
    }
    return [
        Figure(title, caption, plot_url(plot, predictions, target=target))
        for target in range(min(count, MAX_TARGETS))
        for title, (plot, caption) in chosen.items()
    ]
