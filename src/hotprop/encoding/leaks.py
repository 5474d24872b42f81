"""Columns that seem to give the target away."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hotprop.data.names import Name
from hotprop.data.rows import shuffled_sample
from hotprop.encoding.identifiers import ranks
from hotprop.encoding.schema import QUANTITIES, Schema
from hotprop.encoding.statistics import PROBE_ROWS, Statistics
from hotprop.formulas import Array, Floats

Leaks = tuple[tuple[str, str], ...]  # (column, reason)

MIN_ROWS = 30
MAX_SPARSE_COLUMNS = 2_000
MAX_TARGETS = 16
MAX_TERMS = 6
# The share of the target's variation that may be left unexplained.
UNEXPLAINED_CLASSES = 0.05
UNEXPLAINED_NUMBER = 0.02
UNEXPLAINED_SUM = 1e-5


def in_table(schema: Schema, statistics: Statistics) -> Leaks:
    if statistics.y_true is None:
        return ()
    quantities = [at for at in schema.used if schema.columns[at].kind in QUANTITIES]
    worded = [at for at in schema.used if at in statistics.spellings and schema.columns[at].kind != "text"]
    numbers = statistics.sample(quantities, statistics.probe)
    keys = np.vstack([np.nan_to_num(numbers, nan=-np.inf), *map(statistics.probed_levels, worded)])
    names = [schema.columns[at].name for at in quantities + worded]
    return _suspects(names, keys, np.nan_to_num(numbers).T, statistics.y_true[statistics.probe])


def in_sparse(matrix: Any, y_true: Array | None) -> Leaks:
    if y_true is None:
        return ()
    rows = shuffled_sample(matrix.shape[0], PROBE_ROWS[0])
    filled = np.bincount(matrix[rows].indices, minlength=matrix.shape[1])
    chosen = np.sort(np.argsort(-filled, kind="stable")[:MAX_SPARSE_COLUMNS])
    numbers = np.nan_to_num(matrix[rows][:, chosen].toarray().astype(float))
    return _suspects(chosen.tolist(), numbers.T, numbers, y_true[rows])


def _suspects(names: Sequence[Name], keys: Floats, numbers: Floats, y_true: Array) -> Leaks:
    """Columns that alone nearly determine the target or, for regression, add up to it, each with the reason.

    The rows are in random order. `keys` has a row for each of `names`, and `numbers` a column for each of the
    first few. `y_true` holds class indices as integers, or else numbers.
    """
    if len(y_true) < MIN_ROWS:
        return ()
    order = np.argsort(keys, axis=1)
    is_classification = y_true.dtype.kind != "f"
    reasons: dict[Name, str] = {}
    for target in y_true.T[:MAX_TARGETS]:
        if target.min() == target.max():
            continue
        for at in np.flatnonzero(_determines(order, target, is_classification)).tolist():
            reasons.setdefault(names[at], "it nearly determines the target on its own")
        added = [] if is_classification else [names[at] for at in sorted(_summands(numbers, target))]
        for name in added:
            reasons.setdefault(
                name, f"the target is the sum or difference of {' and '.join(map(repr, added))}"
            )
    return tuple((str(name), reasons[name]) for name in dict.fromkeys(names) if name in reasons)


def _determines(order: Array, target: Array, is_classification: bool) -> Array:
    """Whether rows that are neighbours in a column agree on the target far more than random rows do.

    This is the idea of Chatterjee's correlation. No row predicts itself, so many levels earn nothing.
    """
    if is_classification:
        counts = np.unique(target, return_counts=True)[1]
        by_chance = (len(target) - 1) * (1 - np.sum((counts / len(target)) ** 2))
        changes = np.count_nonzero(np.diff(target[order]), axis=1)
        inevitable = len(counts) - 2  # beyond the one change between two classes
        return np.asarray(changes - inevitable < UNEXPLAINED_CLASSES * (by_chance - inevitable))
    # In a target with a long tail, even neighbours lie far apart, but their ranks don't.
    steps = [np.diff(_standardised(each)[order]) for each in (target, ranks(target))]
    return np.asarray(np.mean(np.square(steps), axis=2).min(axis=0) < 2 * UNEXPLAINED_NUMBER)


def _standardised(target: Array) -> Floats:
    return np.asarray((target - target.mean(dtype=float)) / target.std(dtype=float))


def _summands(quantities: Floats, target: Array) -> list[int]:
    """A few columns that give the target with weights of equal size, found by forward selection."""
    peak = np.maximum(abs(quantities).max(axis=0), np.finfo(float).tiny)
    centred = quantities / peak
    centred -= centred.mean(axis=0)
    goal = _standardised(target)
    residual = goal.copy()
    basis = np.empty((0, len(goal)))
    chosen = []
    squares = np.einsum("ij,ij->j", centred, centred)
    rest = squares.copy()  # of each column's square, what the chosen ones don't account for
    for _ in range(min(MAX_TERMS, len(rest))):
        best = int(np.argmax(abs(residual @ centred) / np.sqrt(np.maximum(rest, 1e-12 * squares) + 1e-18)))
        chosen.append(best)
        direction = centred[:, best] - (basis @ centred[:, best]) @ basis
        direction /= np.linalg.norm(direction) + 1e-9
        basis = np.vstack([basis, direction])
        residual -= direction * (direction @ residual)
        rest -= (direction @ centred) ** 2
        if np.mean(residual**2) < UNEXPLAINED_SUM:
            weights = np.linalg.lstsq(centred[:, chosen], goal)[0]
            matters = abs(weights) * centred[:, chosen].std(axis=0) > 1e-3
            sizes = abs(weights / peak[chosen])[matters]
            is_sum = len(sizes) > 1 and sizes.max() < 1.02 * sizes.min()
            return np.array(chosen)[matters].tolist() if is_sum else []
    return []
