"""What is known about how a model was fitted."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hotprop.formulas import Array, Floats
from hotprop.training import History


class ScoredRows(NamedTuple):
    """A model's answers beside the truth."""

    rows: Array
    truth: Array  # from `TargetEncoding.truth`
    output: Floats  # from `TargetEncoding.output`
    weights: Floats | None


@dataclass(frozen=True)
class Record:
    rows: int = 0
    method: str = ""  # how rows were held out, in words
    scores: dict[str, float] = field(default_factory=dict)  # on the held-out rows
    baseline: dict[str, float] = field(default_factory=dict)  # of the best constant answer, on the same rows
    histories: tuple[History, ...] = ()  # one a network
    leaks: tuple[tuple[str, str], ...] = ()  # (column, reason) for those that seem to give the target away
    # Predictions from networks that never trained on these rows, calibrated and stopped without them too. The
    # rows are those of the training data, or of the validation data if that was given.
    held_out: ScoredRows | None = field(default=None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, object]:
        """The held-out rows hold the user's own targets, so neither a pickle nor a model file gets them."""
        return vars(self) | {"held_out": None}

    @property
    def beats_baseline(self) -> bool:
        loss = "rmse" if "rmse" in self.scores else "log_loss"
        return not self.scores or self.scores[loss] < 0.99 * self.baseline[loss]
