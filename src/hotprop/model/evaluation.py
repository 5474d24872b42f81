"""Scoring a model on labelled rows, beside the best constant answer. Every score comes from here."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from hotprop.checks import check_weights
from hotprop.encoding.findings import in_the_indexes, warn_of
from hotprop.encoding.targets import TargetEncoding
from hotprop.engines.contract import Inputs
from hotprop.errors import DataError, ShapeError
from hotprop.formulas import Array, Floats
from hotprop.model.record import ScoredRows
from hotprop.model.uncertainty import Calibration
from hotprop.scores import condensed, task_scores
from hotprop.wording import warn


class Predictor(Protocol):
    """What scoring needs of a `Model`."""

    @property
    def target(self) -> TargetEncoding: ...

    @property
    def calibration(self) -> Calibration: ...

    def threshold_or(self, given: float | None) -> float | None: ...

    def encode_with_blanks(self, X: Any) -> tuple[Inputs, Array]: ...

    def batches(self, inputs: Inputs) -> Iterable[tuple[slice, Inputs]]: ...

    def output_of_encoded(self, inputs: Inputs) -> Floats: ...


class Evaluation(NamedTuple):
    scores: dict[str, float]
    baseline: dict[str, float]  # of the constant answer that suited the training rows best
    rows: int


def evaluate(
    model: Predictor, X: Any, y: Any, sample_weight: Any = None, threshold: float | None = None
) -> Evaluation:
    warn_of(list(in_the_indexes(X, y=y, sample_weight=sample_weight)))
    truth = model.target.truth(y)
    weights = None if sample_weight is None else check_weights(sample_weight, len(truth))
    found = score(model, answer(model, X, truth, weights), threshold)
    if blanks := len(truth) - found.rows:
        warn(f"{blanks:,} of {len(truth):,} images are blank, so they are not scored.")
    return found


def answer(model: Predictor, X: Any, truth: Array, weights: Floats | None) -> Iterator[ScoredRows]:
    """The model's outputs beside the truth, a batch at a time. Blank images have none, and are left out."""
    inputs, blank = model.encode_with_blanks(X)
    check_rows(len(blank), truth)
    if blank.all():
        raise DataError("Every image is blank, so there is nothing to score.")
    for some, batch in model.batches(inputs):
        kept = np.flatnonzero(~blank[some])
        rows = some.start + kept
        yield ScoredRows(
            rows,
            truth[rows],
            model.output_of_encoded(batch)[kept],
            None if weights is None else weights[rows],
        )


def score(model: Predictor, batches: Iterable[ScoredRows], threshold: float | None = None) -> Evaluation:
    threshold = model.threshold_or(threshold)
    target = model.target
    task = target.task.name
    constant = target.output(np.broadcast_to(model.calibration.centre, (1, target.outputs)))
    parts = [
        (
            batch.truth,
            np.ones(len(batch.rows)) if batch.weights is None else batch.weights,
            condensed(task, batch.truth, batch.output),
            condensed(task, batch.truth, np.broadcast_to(constant, batch.output.shape)),
        )
        for batch in batches
    ]
    truth, weights, *outputs = map(np.concatenate, zip(*parts, strict=True))
    scores, baseline = (task_scores(task, truth, output, weights, threshold) for output in outputs)
    return Evaluation(scores, baseline, len(truth))


def check_rows(rows: int, truth: Array) -> None:
    if rows != len(truth):
        raise ShapeError(f"Found inconsistent numbers of samples: X has {rows} rows, but y has {len(truth)}.")
