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
from hotprop.formulas.metrics import Scored
from hotprop.model.record import ScoredRows
from hotprop.wording import warn


class Predictor(Protocol):
    """What scoring needs of a `Model`."""

    @property
    def target(self) -> TargetEncoding: ...

    def encode_with_blanks(self, X: Any) -> tuple[Inputs, Array]: ...

    def batches(self, inputs: Inputs) -> Iterable[tuple[slice, Inputs]]: ...

    def output_of_encoded(self, inputs: Inputs) -> Floats: ...


class Evaluation(NamedTuple):
    scores: dict[str, float]
    baseline: dict[str, float]  # for each score, that of the constant answer which suits it best
    rows: int
    beats_baseline: bool = True  # by more than chance would explain
    is_weighted: bool = False


def evaluate(model: Predictor, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
    warn_of(list(in_the_indexes(X, y=y, sample_weight=sample_weight)))
    y_true = model.target.y_true(y)
    weights = None if sample_weight is None else check_weights(sample_weight, len(y_true))
    found = score(model.target, answer(model, X, y_true, weights))
    if blanks := len(y_true) - found.rows:
        warn(f"{blanks:,} of {len(y_true):,} images are blank, so they are not scored.")
    return found


def answer(model: Predictor, X: Any, y_true: Array, weights: Floats | None) -> Iterator[ScoredRows]:
    """The model's outputs beside the truth, a batch at a time. Blank images have none, and are left out."""
    inputs, blank = model.encode_with_blanks(X)
    check_rows(len(blank), y_true)
    if blank.all():
        raise DataError("Every image is blank, so there is nothing to score.")
    for some, batch in model.batches(inputs):
        kept = np.flatnonzero(~blank[some])
        rows = some.start + kept
        yield ScoredRows(
            rows,
            y_true[rows],
            model.output_of_encoded(batch)[kept],
            None if weights is None else weights[rows],
        )


def score(target: TargetEncoding, batches: Iterable[ScoredRows], groups: Array | None = None) -> Evaluation:
    """`groups` number the rows that are not independent of each other."""
    metrics = target.task.metrics
    parts = [
        (
            batch.y_true,
            metrics.condensed(batch.y_true, batch.output),
            np.ones(len(batch.rows)) if batch.weights is None else batch.weights,
        )
        for batch in batches
    ]
    rows = Scored(*map(np.concatenate, zip(*parts, strict=True)))
    scores = metrics.scores(rows, target.decision)
    constants = metrics.constant_scores(rows, target.decision)
    return Evaluation(
        {name: float(np.mean(each)) for name, each in scores.items()},
        {name: float(np.mean(constants[name])) for name in scores},
        len(rows.y_true),
        metrics.beats_constant(rows, groups),
        is_weighted=bool(np.ptp(rows.weights[rows.weights > 0])),
    )


def check_rows(rows: int, y_true: Array) -> None:
    if rows != len(y_true):
        raise ShapeError(
            f"Found inconsistent numbers of samples: X has {rows} rows, but y has {len(y_true)}."
        )
