"""What happened in a training run."""

from dataclasses import dataclass, field

SYMPTOMS = {
    "too large": "the training loss jumped upwards.",
    "too small": "the training loss hardly fell, and is little better than a constant answer's, if at all.",
}


@dataclass
class History:
    """The lists have an entry an epoch, and `best_epoch` is an index into them.

    `train_loss` is the mean over the epoch's batches as they were trained on: with dropout, distortion and
    label smoothing. `validation_loss` is the task's plain loss at the epoch's end.
    `stop_reason` is "epochs", "early_stopping", "callback", "time_limit" or "divergence".
    """

    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    learning_rate: list[float] = field(default_factory=list)
    best_epoch: int | None = None
    stop_reason: str = ""
    # "too large" or "too small", where the losses suggest it.
    rate_verdict: str | None = None
    restored_best: bool = False  # whether the network was left with the weights of `best_epoch`
    validation_accuracy: list[float] = field(default_factory=list)  # of a classifier
    stuck: str | None = None  # why the network could not learn, where that shows

    @property
    def epochs(self) -> int:
        return len(self.train_loss)

    def explain(self) -> str:
        """Why training ended, in a sentence or two."""
        reasons = {
            "epochs": "as planned",
            "early_stopping": "because the validation loss had stopped improving",
            "callback": "because the callback asked",
            "divergence": "because it diverged",
            "time_limit": "because the time was up",
        }
        epochs = "1 epoch" if self.epochs == 1 else f"{self.epochs} epochs"
        text = f"Training ended after {epochs}, {reasons.get(self.stop_reason, 'unfinished')}."
        if self.best_epoch is not None and self.restored_best:
            text += f" The validation rows chose epoch {self.best_epoch + 1}."
        elif self.best_epoch is not None and self.best_epoch + 1 < self.epochs:
            text += (
                f" The validation loss was lowest at epoch {self.best_epoch + 1}, but the network has the "
                "last epoch's weights. To keep the best, give `patience`."
            )
        if self.rate_verdict:
            text += f" The learning rate, {max(self.learning_rate):g}, looks {self.rate_verdict}: "
            text += SYMPTOMS[self.rate_verdict]
        return f"{text} {self.stuck}" if self.stuck else text
