"""Which rows each member of an ensemble trains on, and which it holds out.

Rows are dealt into blocks, and each member holds out two neighbouring blocks. So a held-out row is predicted
by two members, which shows how much averaging changes errors and confidence. One or two members hold
out a block each.
"""

from typing import Any, NamedTuple

import numpy as np

from hotprop.data.frames import as_chunk
from hotprop.encoding.roles import read_times
from hotprop.encoding.survey import infer_schema
from hotprop.encoding.target_columns import refuse_gaps
from hotprop.errors import DataError, ShapeError
from hotprop.formulas import Array
from hotprop.wording import warn

NEVER = -1  # the block of a row that every member trains on
MIN_ROWS = 8  # below this, nothing is held out
CROSS_CHECK_BLOCKS = 5
MANY_CLASSES = 20
LATEST_SHARE = 0.2
MAX_PAST_LOST = 1 / 3  # to keep the groups of the latest rows out of training
NO_ROWS = np.arange(0)
MAX_HELD_LOGITS = 1_000_000  # for one member, which keeps them at every snapshot


class Folds(NamedTuple):
    blocks: Array  # of each row that may be held out
    training: list[Array]  # each member's rows
    validation: list[Array]
    method: str


def cross_folds(
    rows: Array,
    strata: Array | None,
    groups: Array | None,
    copies: Array | None,
    members: int,
    share: float,
    random: np.random.Generator,
) -> Folds:
    """`rows` are those that count. `strata`, `groups` and `copies` have an entry for every row."""
    if strata is not None:
        classes = int(strata.max()) + 1
        share = min(share, MAX_HELD_LOGITS / (len(rows) * classes))
        if classes > max(len(rows) / 2, MANY_CLASSES):
            warn(
                f"y has {classes:,} classes in {len(rows):,} rows, too few to check the model on. "
                "To predict numbers, use a regressor."
            )
    overlap = members > 2
    count = max(round((2 if overlap else 1) / share), members, 2)
    blocks = np.full(rows.max() + 1, NEVER)
    together = copies if groups is None else groups
    if len(rows) >= MIN_ROWS:
        # A group may hold several classes, but copies have one.
        classes_of_rows = None if strata is None or groups is not None else strata[rows]
        blocks[rows] = (
            _deal(len(rows), classes_of_rows, count, random)
            if together is None
            else _deal_groups(together[rows], classes_of_rows, count, random)
        )
    pairs = [(member, (member + overlap) % members) for member in range(members)]
    is_held = [(blocks[rows] == first) | (blocks[rows] == second) for first, second in pairs]
    if any(mask.all() for mask in is_held):
        raise DataError(
            "There are too few groups to hold some out and train on the rest. At least 3 are needed."
        )
    if not overlap:  # their few blocks are cut up, so that parts can check each other
        held = rows[np.any(is_held, axis=0)]
        units = (
            np.arange(len(held)) if together is None else np.unique(together[held], return_inverse=True)[1]
        )
        blocks[held] = units % CROSS_CHECK_BLOCKS
    method = "out-of-fold rows" if groups is None else "out-of-fold groups"
    return Folds(blocks, [rows[~mask] for mask in is_held], [rows[mask] for mask in is_held], method)


def fixed_folds(training: Array, held: Array, members: int) -> Folds:
    """Every member trains on the same rows, and is scored on the same others."""
    blocks = np.full(held.max() + 1, NEVER)
    blocks[held] = np.arange(len(held)) % CROSS_CHECK_BLOCKS
    return Folds(blocks, [training] * members, [held] * members, "the validation rows")


def split_by_time(
    rows: Array, time: Array, groups: Array | None, random: np.random.Generator
) -> tuple[Array, Array]:
    """The past and the future. Rows of one moment stay together, and no group is in both."""
    ordered = np.sort(time[rows])
    cut = ordered[int(len(rows) * (1 - LATEST_SHARE))]
    is_late = time[rows] >= cut if cut > ordered[0] else time[rows] > cut
    if not is_late.any():
        raise DataError("Every row has the same time, so there are no later rows to hold out.")
    past = rows[~is_late]
    future = rows[is_late]
    if groups is None:
        return past, future
    # Groups that begin late cost the past nothing. Of those that span both, we take what it can spare.
    past_rows = np.bincount(groups[past], minlength=groups.max() + 1)
    late = random.permutation(np.unique(groups[future]))
    late = late[np.argsort(past_rows[late] > 0, kind="stable")]
    unseen = late[: max(np.count_nonzero(past_rows[late].cumsum() <= MAX_PAST_LOST * len(past)), 1)]
    past = past[~np.isin(groups[past], unseen)]
    if not len(past):
        raise DataError("There are too few groups to hold some out and train on the rest.")
    return past, future[np.isin(groups[future], unseen)]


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


def _deal_groups(groups: Array, strata: Array | None, count: int, random: np.random.Generator) -> Array:
    """Largest first within each stratum, so that blocks come out about equal."""
    _, first, groups, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    order = random.permutation(len(sizes))
    kinds = np.zeros(len(sizes), np.intp) if strata is None else strata[first]
    blocks = np.empty(len(sizes), np.int64)
    blocks[order[np.lexsort((-sizes[order], kinds[order]))]] = np.arange(len(sizes)) % count
    if strata is not None:
        blocks[np.bincount(kinds)[kinds] == 1] = NEVER
    return blocks[groups]
