"""From raw rows or images to predictions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hotprop.data.files import TableFiles
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.labelled import read_examples
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.engines.contract import Inputs
from hotprop.errors import SettingError, require
from hotprop.formulas import Array, Floats
from hotprop.formulas.embedding import Embedding
from hotprop.model.evaluation import evaluate
from hotprop.model.record import Record
from hotprop.model.uncertainty import Calibration, Residuals
from hotprop.network import Network
from hotprop.saving import Saveable
from hotprop.wording import printable

TRACED_ROWS = 4096  # at once, since a trace holds every layer
BATCH_OUTPUTS = 1 << 21  # at once, since thousands of classes take far more room than the rows they answer


class Interval(NamedTuple):
    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False, repr=False)
class Model(Saveable):
    """X → encoding → the networks' mean logits → calibration → the task's output → labels or numbers."""

    encoding: TableEncoding | ImageEncoding
    target: TargetEncoding
    networks: tuple[Network, ...]
    calibration: Calibration = field(default_factory=Calibration)
    residuals: Residuals | None = None
    record: Record = field(default_factory=Record)
    notes: dict[str, Any] = field(default_factory=dict)  # JSON data to be stored with the model

    @property
    def task(self) -> str:
        return self.target.task.name

    @property
    def classes_(self) -> Array:
        """What the columns of `predict_proba` stand for. For a multilabel task, the labels' positions."""
        if not self.target.classes:
            raise AttributeError("A regression model has no classes.")
        return np.arange(self.target.columns) if self.target.task.is_multilabel else self.target.classes[0]

    @property
    def threshold(self) -> float | None:
        """The probability of `pos_label` above which it is the answer, if one was given."""
        return self.target.threshold

    @property
    def pos_label(self) -> Any:
        """Of two classes, the one that a threshold, precision and recall belong to."""
        return self.target.pos_label

    def with_threshold(self, threshold: float | None = None, pos_label: Any = None) -> "Model":
        """The same networks with another rule for answering. Whichever is None stays as it is."""
        if threshold is None and pos_label is None:
            return self
        return replace(self, target=self.target.with_threshold(threshold, pos_label))

    def encode(self, X: Any) -> Inputs:
        """What the networks read. A blank image is an error, since any answer for it would be made up."""
        if isinstance(self.encoding, TableEncoding):
            return self.encoding.transform(X)
        return self.encoding.transform(X, refuse_blanks=True).rows

    def encode_with_blanks(self, X: Any) -> tuple[Inputs, Array]:
        """What the networks read, and which rows are the blank images that `encode` would refuse."""
        if isinstance(self.encoding, ImageEncoding):
            return self.encoding.transform(X)
        inputs = self.encoding.transform(X)
        return inputs, np.zeros(inputs.shape[0], bool)

    def logits_of_encoded(self, inputs: Inputs, threads: int | None = None) -> Floats:
        return np.asarray(self.calibration.apply(mean_logits(self.networks, inputs, threads)))

    def output_of_encoded(self, inputs: Inputs, threads: int | None = None) -> Floats:
        return self.target.output(self.logits_of_encoded(inputs, threads))

    def batches(self, inputs: Inputs) -> Iterable[tuple[slice, Inputs]]:
        """Encoded rows, as many at a time as have outputs of a bounded size."""
        step = max(BATCH_OUTPUTS // self.target.outputs, 1)
        rows = inputs.shape[0]
        if rows <= step:
            return [(slice(0, rows), inputs)]
        return ((slice(first, first + step), inputs[first : first + step]) for first in range(0, rows, step))

    def logits(self, X: Any, threads: int | None = None) -> Floats:
        """Calibrated logits, with a column an output."""
        return self._answers(X, lambda logits: logits, threads)

    def output(self, X: Any, threads: int | None = None) -> Floats:
        """Probabilities or numbers, with a column an output."""
        return self._answers(X, self.target.output, threads)

    def predict(self, X: Any, threads: int | None = None) -> Array:
        return self._answers(X, lambda logits: self.target.decide(self.target.output(logits)), threads)

    def predict_proba(self, X: Any, threads: int | None = None) -> Floats:
        if not self.target.classes:
            raise SettingError("A regression model gives numbers, not probabilities. See predict_interval.")
        return self.target.probabilities(self.output(X, threads))

    def predict_interval(self, X: Any, coverage: float = 0.9, threads: int | None = None) -> Interval:
        """Bounds that hold the true value for about `coverage` of rows like the training rows."""
        return self.interval(self.output(X, threads), coverage)

    def interval(self, output: Floats, coverage: float) -> Interval:
        if self.residuals is None:
            raise SettingError(
                "Intervals come from the held-out errors of a regression fit, and this model has none."
            )
        half_width = self.residuals.half_width(coverage)
        return Interval(self.target.decide(output - half_width), self.target.decide(output + half_width))

    def out_of_range(self, X: Any) -> Array:
        """Which rows are unlike the training data in some column, so that their answers are guesses."""
        if not isinstance(self.encoding, TableEncoding):
            raise SettingError("Only a model of a table knows its columns' ranges. See is_blank.")
        return self.encoding.out_of_range(X)

    def is_blank(self, images: Any) -> Array:
        if not isinstance(self.encoding, ImageEncoding):
            raise SettingError("Only a model of images can tell a blank one. See out_of_range.")
        return self.encoding.transform(images).blank

    def hidden_features(self, X: Any, layer: int = -1) -> Floats:
        """A hidden layer's activations, with the networks' units side by side."""
        inputs = self.encode(X)
        depth = len(self.networks[0].widths) - 2
        if layer not in range(-depth, depth):
            raise SettingError(f"There is no hidden layer {layer}: the networks have {depth}.")
        starts = range(0, max(inputs.shape[0], 1), TRACED_ROWS)
        pieces = (inputs[start : start + TRACED_ROWS] for start in starts)
        return np.block(
            [[net.forward(piece).activations[1:-1][layer] for net in self.networks] for piece in pieces]
        )

    def evaluate(self, X: Any, y: Any = (), sample_weight: Any = None) -> dict[str, float]:
        """Accuracy, log loss and calibration error, or RMSE, MAE and R².

        With `TableFiles`, `y` and `sample_weight` name columns, and `y` is training's unless it is given.
        """
        return evaluate(self, *self.labelled(X, y, sample_weight)).scores

    def labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """The same three, read from the files if X is `TableFiles`."""
        if not isinstance(X, TableFiles):
            return X, y, sample_weight
        if hasattr(y, "shape") or hasattr(sample_weight, "shape"):
            raise SettingError("With TableFiles, y and sample_weight must be the names of columns.")
        data = read_examples(X, self.encoding.schema, self.target, y, sample_weight)
        return data.X, data.y, data.sample_weight

    def summary(self) -> str:
        """The networks, the held-out scores, how each column was read, and any suspected leaks."""
        record = self.record
        lines = [repr(self)]
        if record.scores:
            scores = "Weighted scores" if record.is_weighted else "Scores"
            lines.append(f"{scores} on {record.method} (a constant answer's in brackets):")
            lines += [
                f"  {name:<18} {score:.4g} ({record.baseline[name]:.4g})"
                for name, score in record.scores.items()
            ]
        lines += filter(None, [self.target.threshold_in_words()])
        lines += self.encoding.summary()
        lines += [f"Possible leak: {column}: {reason}" for column, reason in record.leaks]
        return printable("\n".join(lines))

    def check(self) -> None:
        """That a loaded model's parts agree. A checksum only shows that a file is as it was written."""
        reads = self.encoding.check()
        target = self.target
        calibration = self.calibration
        target.check()
        require(self.networks, "there is no network")
        for network in self.networks:
            layers = network.architecture
            require(
                (layers.embedding or Embedding(layers.inputs)) == reads, "a network doesn't match the inputs"
            )
            require(
                (layers.task, layers.outputs) == (target.task, target.outputs), "a network has other outputs"
            )
        require(
            len(calibration.centre) in (1, target.outputs)
            and np.isfinite(calibration.centre).all()
            and 0 < calibration.temperature < np.inf,
            "the calibration is impossible",
        )
        if self.residuals:
            sizes = np.array(self.residuals.sizes)
            require(
                sizes.shape[1:] == (target.outputs,) and (sizes >= 0).all(), "the residuals are impossible"
            )
        require(self.record.scores.keys() <= self.record.baseline.keys(), "a score has no baseline")

    def _answers(self, X: Any, answer: Callable[[Floats], Array], threads: int | None) -> Array:
        encoding = self.encoding
        parts = []
        for inputs in (
            map(encoding.encode, encoding.read(X))
            if isinstance(encoding, TableEncoding)
            else [self.encode(X)]
        ):
            for _, batch in self.batches(inputs):
                parts.append(answer(self.logits_of_encoded(batch, threads)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def __repr__(self) -> str:
        return f"<{self.task} model: {len(self.networks)} × {'-'.join(map(str, self.networks[0].widths))}>"


def mean_logits(networks: Sequence[Network], inputs: Inputs, threads: int | None) -> Floats:
    total = networks[0].logits(inputs, threads=threads)
    for network in networks[1:]:
        total += network.logits(inputs, threads=threads)
    return total.astype(np.float64) / len(networks)
