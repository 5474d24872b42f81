"""From raw rows or images to predictions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from hotprop.data.files import TableFiles
from hotprop.encoding.bags import dense_part
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.labelled import read_examples
from hotprop.encoding.table import USUAL_COLUMNS, TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.engines.contract import Inputs
from hotprop.errors import SettingError, require
from hotprop.formulas import Array, Floats
from hotprop.model.calibration import Calibration
from hotprop.model.committee import Committee
from hotprop.model.evaluation import evaluate
from hotprop.model.record import Record
from hotprop.model.spread import USUAL_COVERAGE, Spread, check_levels, levels_of
from hotprop.network import Network
from hotprop.saving import Saveable
from hotprop.wording import Summary, printable

TRACED_ROWS = 4096  # at once, since a trace holds every layer
BATCH_OUTPUTS = 1 << 21  # at once, since thousands of classes take far more room than the rows they answer


class Interval(NamedTuple):
    lower: Array
    upper: Array


class Share(NamedTuple):
    """The next `networks` of a model are of one kind, and their mean has this weight in its logits."""

    kind: str
    networks: int
    weight: float


@dataclass(frozen=True, eq=False, repr=False)
class Model(Saveable):
    """X → encoding → a weighted mean of the networks' logits → calibration → labels or numbers."""

    encoding: TableEncoding | ImageEncoding
    target: TargetEncoding
    networks: tuple[Network, ...]
    calibration: Calibration = field(default_factory=Calibration)
    spread: Spread | None = None
    record: Record = field(default_factory=Record)
    notes: dict[str, Any] = field(default_factory=dict)  # JSON data to be stored with the model
    blend: tuple[Share, ...] = ()  # with none, the networks count equally

    @property
    def kinds(self) -> tuple[Share, ...]:
        return self.blend or (Share("standard", len(self.networks), 1.0),)

    @cached_property
    def committee(self) -> Committee:
        weights = [share.weight / share.networks for share in self.kinds for _ in range(share.networks)]
        return Committee(self.networks, np.array(weights))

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
    def feature_names_in_(self) -> Array:
        """As in scikit-learn, it is there only if every column had a string for a name."""
        names = self.encoding.names if isinstance(self.encoding, TableEncoding) else None
        if not (names and all(isinstance(name, str) for name in names)):
            raise AttributeError("This model was not trained on columns with names.")
        return np.array(names, object)

    @property
    def threshold(self) -> float | None:
        """The probability of `pos_label` above which it is the answer, if one was given."""
        return self.target.threshold

    @property
    def pos_label(self) -> Any:
        """Of two classes, the one that a threshold, precision and recall belong to."""
        return self.target.pos_label

    def with_threshold(self, threshold: float | None = None, pos_label: Any = None) -> Model:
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
        return np.asarray(self.calibration.apply(self.committee.logits(inputs, threads)))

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

    def predict_quantiles(self, X: Any, quantiles: Any, threads: int | None = None) -> Floats:
        """For each row, the values that those shares of rows like it fall below. They never cross.

        The shape is (rows, quantiles), or (rows, targets, quantiles) if y had two axes.
        """
        levels = check_levels(quantiles)
        self.required_spread()
        found = np.concatenate(
            [self.quantiles_of_encoded(batch, levels, None, threads) for batch in self._encoded_batches(X)]
        )
        return found[:, 0] if self.target.is_flat else found

    def predict_interval(
        self, X: Any, coverage: float = USUAL_COVERAGE, threads: int | None = None
    ) -> Interval:
        """Two quantiles, which hold the true value for about `coverage` of rows like the training rows."""
        return Interval(*np.moveaxis(self.predict_quantiles(X, levels_of(coverage), threads), -1, 0).copy())

    @property
    def has_interval(self) -> bool:
        """Whether enough rows were held out to vouch for the usual coverage."""
        return bool(self.spread and all(map(self.spread.vouches_for, levels_of(USUAL_COVERAGE))))

    def quantiles_of_encoded(
        self,
        inputs: Inputs,
        levels: Sequence[float],
        output: Floats | None = None,
        threads: int | None = None,
    ) -> Floats:
        """(rows, targets, levels). `output` is the model's own for these inputs, if it is at hand."""
        output = self.output_of_encoded(inputs, threads) if output is None else output
        return self.quantiles_at(output, self.knots(inputs, output, threads), levels)

    def knots(self, inputs: Inputs, output: Floats, threads: int | None = None) -> list[Floats]:
        """Four quantiles of each row's error."""
        spread = self.required_spread()
        dense = dense_part(inputs, spread.columns)
        return spread.knots(dense, output, lambda committee, own: committee.logits(own, threads))

    def quantiles_at(self, output: Floats, knots: list[Floats], levels: Sequence[float]) -> Floats:
        with np.errstate(over="ignore"):
            found = self.required_spread().quantiles(output, knots, levels)
        return np.stack(list(map(self.target.bounded, found)), axis=-1)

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
        """A hidden layer's activations, with the units of the networks that have it side by side."""
        inputs = self.encode(X)
        depths = [len(network.widths) - 2 for network in self.networks]
        deep = [
            net for net, depth in zip(self.networks, depths, strict=True) if layer in range(-depth, depth)
        ]
        if not deep:
            raise SettingError(f"There is no hidden layer {layer}: the networks have {max(depths)}.")
        starts = range(0, max(inputs.shape[0], 1), TRACED_ROWS)
        pieces = (inputs[start : start + TRACED_ROWS] for start in starts)
        return np.block([[net.forward(piece).activations[1:-1][layer] for net in deep] for piece in pieces])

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

    def summary(self, max_columns: int | None = USUAL_COLUMNS) -> str:
        """The networks, the held-out scores, how each column was read, and any suspected leaks."""
        record = self.record
        lines = [repr(self)]
        if not self.target.classes:
            lines.append(f"Loss: {self.target.loss.name}")
            lines += self.target.bounds_in_words()
        if self.blend[1:]:
            lines.append("Blend:")
            lines += [f"  {share.weight:4.0%}  {share.kind:<18} {size}" for share, size in self.sizes()]
        if record.scores:
            scores = "Weighted scores" if record.is_weighted else "Scores"
            lines.append(f"{scores} on {record.method} (a constant answer's in brackets):")
            lines += [
                f"  {name:<18} {score:.4g} ({record.baseline[name]:.4g})"
                for name, score in record.scores.items()
            ]
        lines += filter(None, [self.target.threshold_in_words()])
        encoding = self.encoding
        lines += encoding.summary(max_columns) if isinstance(encoding, TableEncoding) else encoding.summary()
        lines += [f"Possible leak: {column}: {reason}" for column, reason in record.leaks]
        return Summary(printable("\n".join(lines)))

    def sizes(self) -> list[tuple[Share, str]]:
        """Each kind, with its number of networks and the first one's widths."""
        firsts = accumulate((share.networks for share in self.kinds), initial=0)
        return [
            (share, f"{share.networks} × {'-'.join(map(str, self.networks[first].widths))}")
            for share, first in zip(self.kinds, firsts, strict=False)
        ]

    def check(self) -> None:
        """That a loaded model's parts agree. A checksum only shows that a file is as it was written."""
        reads = self.encoding.check()
        target = self.target
        target.check()
        require(self.networks, "there is no network")
        for network in self.networks:
            layers = network.architecture
            require(layers.inputs == reads.inputs, "a network doesn't match the inputs")
            require(
                (layers.task, layers.outputs) == (target.task, target.outputs), "a network has other outputs"
            )
        require(
            sum(share.networks for share in self.kinds) == len(self.networks)
            and all(share.networks > 0 and 0 <= share.weight <= 1 for share in self.kinds),
            "the blend doesn't match the networks",
        )
        self.calibration.check(target.outputs)
        if self.spread:
            require(not target.classes, "a classifier has a spread")
            self.spread.check(target.outputs, reads.dense)
        require(self.record.scores.keys() <= self.record.baseline.keys(), "a score has no baseline")

    def _answers(self, X: Any, answer: Callable[[Floats], Array], threads: int | None) -> Array:
        parts = [answer(self.logits_of_encoded(batch, threads)) for batch in self._encoded_batches(X)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _encoded_batches(self, X: Any) -> Iterator[Inputs]:
        encoding = self.encoding
        is_table = isinstance(encoding, TableEncoding)
        for inputs in map(encoding.encode, encoding.read(X)) if is_table else [self.encode(X)]:  # type: ignore[union-attr]
            for _, batch in self.batches(inputs):
                yield batch

    def required_spread(self) -> Spread:
        if self.spread is None:
            raise SettingError(
                "Intervals and quantiles come from the held-out errors of a regression fit, and this model "
                "has none."
            )
        return self.spread

    def __repr__(self) -> str:
        return f"<{self.task} model: {', '.join(size for _, size in self.sizes())}>"
