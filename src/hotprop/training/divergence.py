"""Reading the losses for signs of a learning rate that is too large or too small.

A surge is a stretch in which many examples have several times the loss of an untrained network.
A huge surge stops training at once. A smaller one is forgiven if the network goes on to learn something.
"""

from functools import cached_property
from typing import Any

import numpy as np

from hotprop.engines.contract import Examples
from hotprop.errors import DataError
from hotprop.formulas import Array, Floats
from hotprop.formulas.architecture import Architecture
from hotprop.network import Network
from hotprop.wording import warn

# Multiples of the untrained loss. They are squared for regression, as its mistakes are.
EXPLOSION, SURGE = 40.0, 4.5
# One wild example is no surge: it takes this share of a window, and no fewer examples than this.
WINDOW, SURGE_SHARE, MIN_EXAMPLES = 128, 0.1, 6
ENDING = 1024  # the most examples that show how a run ended
STEPS_TO_RECOVER = 32  # a shorter run may just have ended too soon after a surge
LEARNED = 0.9  # of a constant answer's loss
# Shares of the first epoch's loss: a rise that is too much, a fall that is too little, and mere rounding.
RELAPSE, CRAWL, ROUNDING = 0.25, 0.2, 1e-6
SAMPLED_ROWS, SAMPLED_NETWORKS = 256, 3


class DivergenceMonitor:
    """A healthy run costs two passes over the losses. The rest is worked out only when they look wrong."""

    def __init__(self, architecture: Architecture, examples: Examples, batch_size: int) -> None:
        self.references = _ReferenceLosses(architecture, examples)
        self.batch_size = batch_size
        self.power = 1 if architecture.task.is_classification else 2
        self.first_loss: float | None = None
        self.has_surged, self.seen, self.worst = False, 0, 0.0
        self.recent: Floats = np.empty(0, architecture.dtype)

    def state(self) -> dict[str, Any]:
        """What it has seen, for a checkpoint or for the next chunk of the data."""
        return {name: getattr(self, name) for name in ("first_loss", "has_surged", "seen", "worst", "recent")}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def has_exploded(self, losses: Floats) -> bool:
        """`losses` has an entry an example, in the order of training."""
        if not self._note(losses):
            return True
        if not self._surges(losses, SURGE):
            return False
        self.has_surged = True
        return self._surges(losses, EXPLOSION)

    def epochs_before_explosion(self, losses: Floats) -> int:
        """As `has_exploded` for each row of `losses`, which is an epoch's."""
        self._note_first(losses[0])
        n_high = np.count_nonzero(~(losses <= self._first_limit(SURGE)), axis=1)
        if n_high.max() < MIN_EXAMPLES and self._note(losses.ravel()):
            return len(losses)
        return next((epoch for epoch, each in enumerate(losses) if self.has_exploded(each)), len(losses))

    def has_ended_badly(self) -> bool:
        """Dead or saturated units leave a calm loss after the surge, but no better than a constant's."""
        if not self.has_surged or self._has_learned():
            return False
        return self.seen >= STEPS_TO_RECOVER * self.batch_size or self._surges(self._ending, SURGE)

    def has_stalled(self) -> bool:
        """Whether a run that was long enough to learn has ended no better than a constant answer."""
        return self.seen >= STEPS_TO_RECOVER * self.batch_size and not self._has_learned()

    def rate_verdict(self, epoch_losses: list[float]) -> str | None:
        """Either "too large", "too small" or None. Warns if too large a rate has left a useless network."""
        losses = np.array(epoch_losses)
        one_example = self.worst * len(losses) / self.seen  # the most that any adds to an epoch's loss
        rise = (losses - np.minimum.accumulate(losses)).max() - one_example
        has_relapsed = rise > RELAPSE * losses[0] and rise > RELAPSE * self.references.constant
        if not (self.has_surged or has_relapsed):
            return "too small" if one_example < losses[-1] / 2 and self._has_crawled(losses) else None
        if not self._has_learned():
            warn(
                "The loss rose during training, and ended no better than a constant answer's. "
                "Try a learning rate ten times smaller."
            )
        return "too large"

    def _note_first(self, losses: Floats) -> None:
        if self.first_loss is None:
            self.first_loss = float(losses[: self.batch_size].mean(dtype=np.float64))

    def _note(self, losses: Floats) -> bool:
        """False if any is not finite."""
        self._note_first(losses)
        worst = float(losses.max())
        if not np.isfinite(worst):
            return False
        self.recent = np.concatenate([self.recent, losses[-ENDING:]])[-ENDING:]
        self.seen, self.worst = self.seen + len(losses), max(self.worst, worst)
        return True

    def _first_limit(self, factor: float) -> float:
        """A cheap one, which the true limit of a surge is never below."""
        return float(factor**self.power * max(self.first_loss or 0.0, self.references.sampled_blank))

    def _surges(self, losses: Floats, factor: float) -> bool:
        limit, factor, references = self._first_limit(factor), factor**self.power, self.references
        if not _is_crowded(losses > limit):
            return False
        limit = max(limit, factor * float(references.blanks.mean()), factor * references.untrained)
        is_high = losses > limit
        # Sorting can put the rows with far-out targets or heavy weights side by side.
        return _is_crowded(is_high) and bool(is_high.sum() > (references.blanks > limit / 2).sum())

    @property
    def _ending(self) -> Floats:
        return self.recent[-max(self.seen // 4, MIN_EXAMPLES) :]

    def _has_learned(self) -> bool:
        return bool(self._ending.mean(dtype=np.float64) < LEARNED * self.references.constant)

    def _has_crawled(self, losses: Floats) -> bool:
        """A loss that levels off has found a floor. One that falls slowly but evenly needs a larger rate."""
        first, middle, last = losses[[0, len(losses) // 2, -1]]
        return bool(
            len(losses) >= 3
            and first - last < CRAWL * first
            and np.diff(losses).max() <= ROUNDING * first
            and middle - last >= (first - middle) / 2 - ROUNDING * first
            and last > LEARNED * self.references.constant
        )


class _ReferenceLosses:
    """What the loss is on these examples without any training."""

    def __init__(self, architecture: Architecture, examples: Examples) -> None:
        self.architecture = architecture
        self.task = architecture.task
        self.examples = examples
        self.sample = slice(None, None, -(-len(examples.targets) // SAMPLED_ROWS))
        self.zero_logits = np.zeros((1, architecture.outputs))

    @cached_property
    def blanks(self) -> Floats:
        """Each example's weighted loss when every logit is 0."""
        _, targets, weights = self.examples
        rows = slice(1 if self.task.is_classification else None)  # such logits suit every label alike
        losses = self.task.losses(self.zero_logits, targets[rows])
        return losses if weights is None else losses * weights

    @cached_property
    def sampled_blank(self) -> float:
        """A quick estimate of the mean of `blanks`."""
        return self.task.mean_loss(self.zero_logits, self.examples.targets[self.sample])

    @cached_property
    def constant(self) -> float:
        """The loss of the best answer that ignores the inputs."""
        task, (_, targets, weights) = self.task, self.examples
        mean = task.best_constant(targets, self.architecture.outputs, weights)[np.newaxis]
        logits = task.constant_logits(mean)
        if task.is_classification:  # cross-entropy is linear in the targets
            return float(task.loss(logits, mean, self.architecture.outputs)[0, 0])
        return task.mean_loss(logits, targets, weights)

    @cached_property
    def untrained(self) -> float:
        """Unscaled inputs start with large losses, which a small or sorted first batch may not show."""
        return max(map(self._upper_quartile_loss, range(SAMPLED_NETWORKS)))

    def _upper_quartile_loss(self, seed: int) -> float:
        architecture, (inputs, targets, _) = self.architecture, self.examples
        net = Network.untrained(architecture, seed)
        try:
            logits = net.logits(inputs[self.sample], engine="numpy").astype(np.float64)
        except DataError:  # training names such a row, if it ever uses it
            return 0.0
        return float(np.quantile(self.task.losses(logits, targets[self.sample]), 0.75))


def _is_crowded(is_high: Array) -> bool:
    """Whether the marked examples make up a large share of some window."""
    needed = max(round(SURGE_SHARE * min(WINDOW, len(is_high))), MIN_EXAMPLES)
    places = np.flatnonzero(is_high)
    return len(places) >= needed and bool((places[needed - 1 :] - places[: 1 - needed] < WINDOW).any())
