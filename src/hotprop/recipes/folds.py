"""Which rows each member of an ensemble trains on, and which it holds out.

Rows are dealt into blocks, and each member holds out two neighbouring blocks. So a held-out row is predicted
by two members, which shows how much averaging changes errors and confidence. One or two members hold
out a block each.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np

from hotprop.data.frames import as_chunk
from hotprop.encoding.roles import read_times
from hotprop.encoding.survey import infer_schema
from hotprop.encoding.targets import refuse_gaps
from hotprop.errors import DataError, HotpropWarning, ShapeError
from hotprop.formulas import Array

NEVER = -1  # the block of a row that every member trains on
FEWEST_ROWS = 8  # below this, nothing is held out
CROSS_CHECK_BLOCKS = 5
MANY_CLASSES = 20
LATEST_SHARE = 0.2
MOST_HELD_LOGITS = 1_000_000  # for one member, which keeps them at every snapshot


class Folds(NamedTuple):
    blocks: Array  # of each row that may be held out
    training: list[Array]  # each member's rows
    held: list[Array]
    method: str


def cross_folds(
    rows: Array,
    strata: Array | None,
    groups: Array | None,
    members: int,
    share: float,
    random: np.random.Generator,
) -> Folds:
    """`rows` are those that count. `strata` and `groups` have an entry for every row of the data."""
    if strata is not None:
        classes = int(strata.max()) + 1
        share = min(share, MOST_HELD_LOGITS / (len(rows) * classes))
        if classes > max(len(rows) / 2, MANY_CLASSES):
            warnings.warn(
                f"y has {classes:,} classes in {len(rows):,} rows, too few to check the model on. "
                "To predict numbers, use a regressor.",
                HotpropWarning,
                stacklevel=2,
            )
    overlap = members > 2
    count = max(round((2 if overlap else 1) / share), members, 2)
    blocks = np.full(rows.max() + 1, NEVER)
    if len(rows) >= FEWEST_ROWS:
        blocks[rows] = (
            _deal(len(rows), None if strata is None else strata[rows], count, random)
            if groups is None
            else _deal_groups(groups[rows], count, random)
        )
    pairs = [(member, (member + overlap) % members) for member in range(members)]
    is_held = [(blocks[rows] == first) | (blocks[rows] == second) for first, second in pairs]
    if any(mask.all() for mask in is_held):
        raise DataError(
            "There are too few groups to hold some out and train on the rest. At least 3 are needed."
        )
    if not overlap:  # their few blocks are cut up, so that parts can check each other
        held = rows[np.any(is_held, axis=0)]
        blocks[held] = np.arange(len(held)) % CROSS_CHECK_BLOCKS
    method = "out-of-fold rows" if groups is None else "out-of-fold groups"
    return Folds(blocks, [rows[~mask] for mask in is_held], [rows[mask] for mask in is_held], method)


def fixed_folds(training: Array, held: Array, members: int, method: str) -> Folds:
    """Every member trains on the same rows, and is scored on the same others."""
    blocks = np.full(held.max() + 1, NEVER)
    blocks[held] = np.arange(len(held)) % CROSS_CHECK_BLOCKS
    return Folds(blocks, [training] * members, [held] * members, method)


def time_folds(rows: Array, time: Array, members: int) -> Folds:
    """Train on the past and score on the future. Rows of one moment stay together."""
    ordered = np.sort(time[rows])
    cut = ordered[int(len(rows) * (1 - LATEST_SHARE))]
    is_late = time[rows] >= cut if cut > ordered[0] else time[rows] > cut
    if not is_late.any():
        raise DataError("Every row has the same time, so there are no later rows to hold out.")
    return fixed_folds(rows[~is_late], rows[is_late], members, "the latest rows")


def ranks(values: Any, name: str, count: int) -> Array:
    """Groups or times as whole numbers in the same order."""
    array = np.asarray(values)
    if array.shape != (count,):
        raise ShapeError(f"{name} has shape {array.shape}, but needs ({count},): an entry a row.")
    refuse_gaps(array, name)
    if name == "time" and isinstance(array[0], str):
        chunk = as_chunk(array[:, np.newaxis])._replace(names=["time"])
        array = read_times(chunk, 0, infer_schema(chunk).columns[0])
    try:
        return np.asarray(np.unique(array, return_inverse=True)[1])
    except TypeError:
        raise DataError(f"{name} mixes kinds of value, such as text and numbers.") from None


def _deal(rows: int, strata: Array | None, count: int, random: np.random.Generator) -> Array:
    """Like cards, stratum after stratum, so that each block gets its share of each."""
    order = random.permutation(rows)
    blocks = np.empty(rows, np.int64)
    if strata is None:
        blocks[order] = np.arange(rows) % count
        return blocks
    blocks[order[np.argsort(strata[order], kind="stable")]] = np.arange(rows) % count
    blocks[np.bincount(strata)[strata] == 1] = NEVER  # a class's only row is too precious to hold out
    return blocks


def _deal_groups(groups: Array, count: int, random: np.random.Generator) -> Array:
    """Largest first, so that blocks come out about equal."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = random.permutation(len(sizes))
    blocks = np.empty(len(sizes), np.int64)
    blocks[order[np.argsort(-sizes[order], kind="stable")]] = np.arange(len(sizes)) % count
    return blocks[groups]
