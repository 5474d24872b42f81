"""The limits that a numeric target keeps to, such as 0 for a price, or 1 and 5 for a rating."""

import numpy as np

from hotprop.formulas import Floats

UNBOUNDED = float(np.finfo(float).max)  # JSON has no infinity
MIN_PILED_ROWS, MIN_PILED_SHARE = 10, 0.005  # at an extreme, for it to be a limit and not the furthest seen
MIN_MISSING_ROWS = 5  # that would lie beyond it, if the values thinned out as they do before it
CEILINGS = (1.0, 100.0)  # of shares and percentages
NEAR = 0.95  # of a ceiling
NEAREST_ROWS = 8  # the gap to a ceiling is no wider than these span


def bounds_of(y: Floats) -> tuple[Floats, Floats]:
    """Each column's lower and upper bound."""
    return 0.0 - _upper(-y), _upper(y)


def _upper(y: Floats) -> Floats:
    highest = y.max(axis=0)
    bound = np.where(highest <= 0, 0, UNBOUNDED)
    span = highest - np.sort(y, axis=0)[max(len(y) - NEAREST_ROWS, 0)]
    for ceiling in CEILINGS:
        gap = ceiling - highest
        bound[(y.min(axis=0) >= 0) & (gap >= 0) & (gap <= np.minimum(span, (1 - NEAR) * ceiling))] = ceiling
    piled = (y == highest).sum(axis=0)
    before = (y == np.where(y < highest, y, -np.inf).max(axis=0)).sum(axis=0)
    is_piled = (piled >= max(MIN_PILED_ROWS, MIN_PILED_SHARE * len(y))) & (
        piled**2 >= MIN_MISSING_ROWS * before
    )
    return np.where(is_piled, highest, bound)
