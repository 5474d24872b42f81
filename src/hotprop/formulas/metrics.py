"""Each task's scores, those of its best constant answers, and whether a model really beats them.

`y_true` is as `Task.targets` gives it. `output` holds probabilities or numbers, with a column an output.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hotprop.formulas import Array, Floats
from hotprop.formulas.losses import FORGOTTEN, SQUARED_ERROR, TINY, Loss, mean_and_spread
from hotprop.scores import area_under_roc, calibration_error

Scores = dict[str, Floats | float]  # one with an entry for each output stands for their mean

SMALLEST_PROBABILITY = 1e-15
SIGNIFICANT = 1.645  # standard errors, which luck gives a useless model one time in twenty


class Decision(NamedTuple):
    """The answer is the class `positive` when its probability is above `threshold`."""

    threshold: float | None = None
    positive: int = 1


class Scored(NamedTuple):
    y_true: Array
    output: Floats  # from `Metrics.condensed`
    weights: Floats

    def mean(self, values: Array) -> Floats:
        return np.asarray(np.average(values, axis=0, weights=self.weights))


class Metrics(ABC):
    def condensed(self, y_true: Array, output: Floats) -> Floats:
        """All that the scores need of an output, so that long data need not keep the rest."""
        return output.astype(np.float64, copy=False)

    @abstractmethod
    def choices(self, output: Floats, decision: Decision) -> Array:
        """The answers, in the form of `y_true`."""

    @abstractmethod
    def losses(self, y_true: Array, output: Floats) -> Floats:
        """In the form of `y_true`."""

    @abstractmethod
    def scores(self, rows: Scored, decision: Decision) -> Scores: ...

    @abstractmethod
    def constant_scores(self, rows: Scored, decision: Decision) -> Scores:
        """Each score of the constant that suits that score best."""

    def constant_losses(self, rows: Scored) -> Floats:
        return self.losses(rows.y_true, rows.mean(rows.y_true))

    def gains(self, rows: Scored) -> Floats:
        """How much lower each loss is than the best constant's."""
        return self.constant_losses(rows) - self.losses(rows.y_true, rows.output)

    def beats_constant(self, rows: Scored, groups: Array | None = None) -> bool:
        """A paired test of the two losses, in which the rows of a group count as one."""
        gains = self.gains(rows).sum(axis=1)
        deviations = rows.weights / rows.weights.sum() * (gains - rows.mean(gains))
        standard_error = np.linalg.norm(deviations if groups is None else np.bincount(groups, deviations))
        return bool(rows.mean(gains) > SIGNIFICANT * standard_error)


@dataclass(frozen=True)
class RegressionMetrics(Metrics):
    """A model is compared with a constant by its own loss, since a quantile may well have a large RMSE."""

    loss: Loss

    def choices(self, output: Floats, decision: Decision) -> Array:
        return output

    def losses(self, y_true: Array, output: Floats) -> Floats:
        return np.asarray((output - y_true) ** 2)

    def scores(self, rows: Scored, decision: Decision) -> Scores:
        squares = rows.mean(self.losses(rows.y_true, rows.output))
        variance = rows.mean(self.constant_losses(rows))
        scores: Scores = {"rmse": np.sqrt(squares), "mae": rows.mean(abs(rows.output - rows.y_true))}
        if variance.all():
            scores["r2"] = 1 - squares / variance
        return scores | self._own_score(rows, rows.output)

    def constant_scores(self, rows: Scored, decision: Decision) -> Scores:
        median = np.quantile(rows.y_true, 0.5, axis=0, weights=rows.weights, method="inverted_cdf")
        variance = rows.mean(self.constant_losses(rows))
        scores: Scores = {"rmse": np.sqrt(variance), "mae": rows.mean(abs(rows.y_true - median)), "r2": 0}
        return scores | self._own_score(rows, None)

    def gains(self, rows: Scored) -> Floats:
        """Each target counts alike, whatever its unit."""
        loss = self.loss if self._suits(rows) else SQUARED_ERROR
        centre, scale = loss.scaling(*mean_and_spread(rows.y_true))
        y, output = (rows.y_true - centre) / scale, (rows.output - centre) / scale
        with np.errstate(over="ignore"):
            constant, model = (
                loss.function(loss.logits(each) + 0 * y, y)
                for each in (loss.best_constant(y, rows.weights), output)
            )
            return np.asarray(((constant - model) / np.maximum(abs(rows.mean(constant)), TINY)).clip(-1e100))

    def _suits(self, rows: Scored) -> bool:
        return self.loss not in FORGOTTEN.values() and not self.loss.refuses(rows.y_true).any()

    def _own_score(self, rows: Scored, output: Floats | None) -> Scores:
        """Of the best constant, if there is no output."""
        loss = self.loss
        if not (loss.score and self._suits(rows)):
            return {}
        output = loss.best_constant(rows.y_true, rows.weights) if output is None else output
        return {loss.score: rows.mean(loss.function(loss.logits(output), rows.y_true))}


class ClassMetrics(Metrics):
    def constant_scores(self, rows: Scored, decision: Decision) -> Scores:
        commonest = [np.bincount(labels.astype(np.intp), rows.weights).max() for labels in rows.y_true.T]
        return {
            "accuracy": np.array(commonest) / rows.weights.sum(),
            "log_loss": rows.mean(self.constant_losses(rows)),
            "calibration_error": 0,
        }


class MulticlassMetrics(ClassMetrics):
    def condensed(self, y_true: Array, output: Floats) -> Floats:
        """The choice, its probability and the loss."""
        output = super().condensed(y_true, output)
        chosen = self.choices(output, Decision())
        return np.hstack([chosen, output.max(axis=1, keepdims=True), self.losses(y_true, output)])

    def choices(self, output: Floats, decision: Decision) -> Array:
        return np.asarray(output.argmax(axis=1, keepdims=True))

    def losses(self, y_true: Array, output: Floats) -> Floats:
        return _log_loss(np.take_along_axis(output, y_true.astype(np.intp), axis=1))

    def scores(self, rows: Scored, decision: Decision) -> Scores:
        chosen, claimed, losses = np.hsplit(rows.output, 3)
        return {
            "accuracy": rows.mean(chosen == rows.y_true),
            "log_loss": rows.mean(losses),
            "calibration_error": calibration_error(chosen == rows.y_true, claimed, weights=rows.weights),
        }

    def constant_losses(self, rows: Scored) -> Floats:
        frequencies = np.bincount(rows.y_true[:, 0], rows.weights) / rows.weights.sum()
        return _log_loss(frequencies[rows.y_true])

    def gains(self, rows: Scored) -> Floats:
        return self.constant_losses(rows) - rows.output[:, 2:]


class YesOrNoMetrics(ClassMetrics):
    """A threshold adds precision and recall, which are what it trades."""

    def choices(self, output: Floats, decision: Decision) -> Array:
        if decision.threshold and not decision.positive:
            return (1 - output <= decision.threshold).astype(np.intp)
        return (output > (decision.threshold or 0.5)).astype(np.intp)

    def losses(self, y_true: Array, output: Floats) -> Floats:
        return _log_loss(np.where(y_true == 1, output, 1 - output))

    def scores(self, rows: Scored, decision: Decision) -> Scores:
        y_true, output, weights = rows
        chosen = self.choices(output, decision)
        scores: Scores = {
            "accuracy": rows.mean(chosen == y_true),
            "log_loss": rows.mean(self.losses(y_true, output)),
            "calibration_error": calibration_error(y_true, output, weights=weights),
            **self._own_scores(rows, chosen),
        }
        if decision.threshold:
            wholes = {"precision": chosen == decision.positive, "recall": y_true == decision.positive}
            hits = rows.mean(wholes["precision"] & wholes["recall"]).sum()
            scores |= {
                name: float(hits / total)
                for name, whole in wholes.items()
                if (total := rows.mean(whole).sum())
            }
        return scores

    def constant_scores(self, rows: Scored, decision: Decision) -> Scores:
        always_yes: Scores = {"precision": rows.mean(rows.y_true == decision.positive), "recall": 1.0}
        return {**super().constant_scores(rows, decision), **always_yes, "auc": 0.5}

    @abstractmethod
    def _own_scores(self, rows: Scored, chosen: Array) -> Scores: ...


class BinaryMetrics(YesOrNoMetrics):
    def _own_scores(self, rows: Scored, chosen: Array) -> Scores:
        if np.unique(rows.y_true[rows.weights > 0]).size < 2:
            return {}
        return {"auc": area_under_roc(rows.y_true[:, 0], rows.output[:, 0], rows.weights)}


class MultilabelMetrics(YesOrNoMetrics):
    def constant_scores(self, rows: Scored, decision: Decision) -> Scores:
        patterns = np.unique(np.packbits(rows.y_true == 1, axis=1), axis=0, return_inverse=True)[1]
        commonest = np.bincount(patterns.ravel(), rows.weights).max() / rows.weights.sum()
        return super().constant_scores(rows, decision) | {"exact_match": commonest}

    def _own_scores(self, rows: Scored, chosen: Array) -> Scores:
        return {"exact_match": rows.mean((chosen == rows.y_true).all(axis=1))}


def _log_loss(given: Floats) -> Floats:
    """From the probability that was given to what came true."""
    return np.asarray(-np.log(np.maximum(given, SMALLEST_PROBABILITY)))
