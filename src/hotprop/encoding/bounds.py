"""The limits that a numeric target keeps to, such as 0 for a price, or 1 and 5 for a rating."""

import numpy as np

from hotprop.formulas import Floats

UNBOUNDED = float(np.finfo(float).max)  # JSON has no infinity
MIN_PILED_ROWS, MIN_PILED_SHARE = (
    10,
    0.005,
)  # at an extreme, for it to be a limit and not just the furthest seen
CEILINGS = (1.0, 100.0)  # of shares and percentages
NEAR = 0.95  # of a ceiling


def bounds_of(y: Floats) -> tuple[Floats, Floats]:
    """Each column's lower and upper bound."""
    return 0.0 - _upper(-y), _upper(y)


def _upper(y: Floats) -> Floats:
    highest = y.max(axis=0)
    bound = np.where(highest <= 0, 0, UNBOUNDED)
    for ceiling in CEILINGS:
        bound[(y.min(axis=0) >= 0) & (highest > NEAR * ceiling) & (highest <= ceiling)] = ceiling
    is_piled = (y == highest).sum(axis=0) >= max(MIN_PILED_ROWS, MIN_PILED_SHARE * len(y))
    return np.where(is_piled, highest, bound)
