"""A target such as 999999 among ordinary ones, which squared error would let ruin a whole fit."""

from functools import cached_property

import numpy as np

from hotprop.formulas import Floats
from hotprop.wording import warn

MIN_ROWS = 30
MIN_VARYING = 15  # a target that is nearly always 0 has not shown its range
MAX_WILD = 3  # at each end. Any more are a tail, and tails are left alone.
WILD_DISTANCE = 100  # in lengths of the other values' range
TAIL = 200


def tamed(values: Floats) -> Floats:
    """`values`, with each column's few wild ones moved to the nearest end of the others' range."""
    if len(values) < MIN_ROWS:
        return values
    few = min(max(len(values) // 100, 1), MAX_WILD)
    ends = [few, len(values) - 1 - few]
    low, high = np.partition(values, ends, axis=0)[ends]
    varying = np.minimum((values > low).sum(axis=0), (values < high).sum(axis=0))
    with np.errstate(over="ignore"):
        reach = np.where((varying >= MIN_VARYING) & (high > low), WILD_DISTANCE * (high - low), np.inf)
        is_wild = (values < low - reach) | (values > high + reach)
    return np.where(is_wild, values.clip(low, high), values)


class Tails:
    """The lowest and highest values of each target, batch by batch. They are all that `tamed` looks at."""

    def __init__(self, titles: list[str]) -> None:
        self._titles = titles
        self._seen = np.empty((0, len(titles)))

    def add(self, y_true: Floats) -> None:
        self._seen = np.vstack([self._seen, y_true])
        if len(self._seen) > 2 * TAIL:
            parted = np.partition(self._seen, [TAIL - 1, -TAIL], axis=0)
            self._seen = np.vstack([parted[:TAIL], parted[-TAIL:]])

    @cached_property
    def ends(self) -> Floats:
        """Each column's lowest and highest value that is not wild."""
        tame = tamed(self._seen)
        for row, at in np.argwhere(tame != self._seen)[:1]:
            warn_of_wild(f"{self._titles[at]} holds {self._seen[row, at]:g}")
        return np.array([tame.min(axis=0), tame.max(axis=0)])

    @property
    def has_wild(self) -> bool:
        return bool((self._seen.clip(*self.ends) != self._seen).any())


def warn_of_wild(subject: str) -> None:
    warn(
        f"{subject}, far beyond the other rows, so such rows get no weight. If it is a code for a missing "
        "value, drop them."
    )
