"""The columns that `predict` writes."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hotprop.cli.console import say
from hotprop.cli.thresholds import threshold_of
from hotprop.data.images import ImageEncoding
from hotprop.errors import SettingError
from hotprop.files import replacing
from hotprop.formulas import Array, Floats
from hotprop.model import Model

USUAL_COVERAGE = 0.9
MOST_PREVIEWED = 100


class Predictor:
    """Answers batch after batch, and sums up at the end."""

    def __init__(
        self, model: Model, threshold: float | None, coverage: float | None, preview: Path | None
    ) -> None:
        self._model, self._threshold, self._preview = model, threshold_of(model, threshold) or 0.5, preview
        if preview and not isinstance(model.encoding, ImageEncoding):
            raise SettingError("--preview shows images, but the model was trained on a table.")
        if coverage and model.target.classes:
            raise SettingError(f"--coverage is for regression, but this task is {model.task}.")
        self._coverage = coverage or _usual_coverage(model)
        self._seen: list[Array] = []
        self.rows = self._flagged = 0

    def columns(self, X: Any) -> list[pl.Series]:
        model = self._model
        if isinstance(model.encoding, ImageEncoding):
            inputs, blank = model.encoding.transform(X)
            self._seen.extend(inputs[: MOST_PREVIEWED - len(self._seen)])
            flag = pl.Series("blank", blank)
            answers = self._answers(model.output_of_encoded(inputs))
            answers = [column.set(flag, None) for column in answers] if flag.any() else answers
        else:
            flag = pl.Series("out_of_range", model.out_of_range(X))
            answers = self._answers(model.output(X))
        self.rows, self._flagged = self.rows + len(flag), self._flagged + int(flag.sum())
        return [*answers, flag]

    def finish(self) -> None:
        encoding, share = self._model.encoding, f"{self._flagged:,} of {self.rows:,}"
        if not isinstance(encoding, ImageEncoding):
            if self._flagged:
                say(f"Warning: {share} rows lie outside the training data. See the column out_of_range.")
            return
        if self._flagged:
            say(f"Warning: {share} images are blank, so they have no prediction.")
        if self._preview:
            with replacing(self._preview, "picture") as scratch:
                encoding.preview(np.array(self._seen)).save(scratch, "PNG")
            say(f"Wrote {self._preview}: the first {len(self._seen)} image(s) as the network saw them.")

    def _answers(self, output: Floats) -> list[pl.Series]:
        target = self._model.target
        if len(target.classes) == 1:
            chosen = target.decide(output, self._threshold)
            probabilities = target.probabilities(output).astype(np.float32).T
            names = [f"probability_{label}" for label in target.classes[0].tolist()]
            return [_labels("prediction", chosen), *map(pl.Series, names, probabilities)]
        if target.classes:
            parts = {
                "prediction": target.decide(output, self._threshold),
                "probability": output.astype(np.float32),
            }
        else:
            parts = {"prediction": output}
            if self._coverage:
                parts |= self._model.interval(output, self._coverage)._asdict()
        targets = target.names or range(1, target.columns + 1)
        suffixes = [f"_{name}" for name in targets] if target.columns > 1 else [""]
        return [
            _labels(part + suffix, column)
            for part, values in parts.items()
            for suffix, column in zip(suffixes, values.reshape(len(output), -1).T, strict=True)
        ]


def _labels(name: str, values: Array) -> pl.Series:
    return pl.Series(name, values if values.dtype.kind in "biuf" else list(map(str, values.tolist())))


def _usual_coverage(model: Model) -> float | None:
    """None where too few rows were held out to vouch for it."""
    errors = len(model.residuals.sizes) if model.residuals else 0
    return USUAL_COVERAGE if errors / (errors + 1) >= USUAL_COVERAGE else None
