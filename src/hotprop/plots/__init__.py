"""Each function draws on a matplotlib `ax`, or on a new figure if given none, and returns the axes."""

from hotprop.model.predictions import Predictions
from hotprop.plots.classes import confusion_matrix
from hotprop.plots.columns import Importance, column_importance
from hotprop.plots.images import confident_mistakes, first_layer_weights
from hotprop.plots.probabilities import precision_recall_curves, reliability_diagram, roc_curves
from hotprop.plots.regression import predicted_against_true, residuals
from hotprop.plots.training import accuracy_curve, learning_curves, range_test

__all__ = [
    "Importance",
    "Predictions",
    "accuracy_curve",
    "column_importance",
    "confident_mistakes",
    "confusion_matrix",
    "first_layer_weights",
    "learning_curves",
    "precision_recall_curves",
    "predicted_against_true",
    "range_test",
    "reliability_diagram",
    "residuals",
    "roc_curves",
]
