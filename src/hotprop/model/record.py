"""What is known about how a model was fitted."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hotprop.formulas import Array, Floats
from hotprop.training import History


class ScoredRows(NamedTuple):
    """A model's answers beside the truth."""

    rows: Array
    y_true: Array  # from `TargetEncoding.y_true`
    output: Floats  # from `TargetEncoding.output`
    weights: Floats | None
    interval: Floats | None = None  # (rows, targets, 2), at the usual coverage


@dataclass(frozen=True)
class Record:
    rows: int = 0
    method: str = ""  # how rows were held out, in words
    scores: dict[str, float] = field(default_factory=dict)  # on the held-out rows
    baseline: dict[str, float] = field(default_factory=dict)  # of the best constant answers, on the same rows
    beats_baseline: bool = True  # by more than chance would explain
    is_weighted: bool = False  # whether some rows count for more than others in the scores
    histories: tuple[History, ...] = ()  # one a network
    leaks: tuple[tuple[str, str], ...] = ()  # (column, reason) for those that seem to give the target away
    # Predictions from networks that never trained on these rows, calibrated and stopped without them too. The
    # rows are those of the training data, or of the validation data if that was given.
    held_out: ScoredRows | None = field(default=None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, object]:
        """The held-out rows hold the user's own targets, so neither a pickle nor a model file gets them."""
        return vars(self) | {"held_out": None}
