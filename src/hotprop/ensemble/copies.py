"""Finding rows that are copies of each other, as after oversampling, so that they are held out together.

Equal rows are natural in a coarse table, and new rows will repeat them too, so those are left apart.
"""

import numpy as np

from hotprop.checks import is_sparse
from hotprop.engines.contract import Examples, Inputs
from hotprop.formulas import Array
from hotprop.wording import warn

PARTS = 16  # a wide row is cut into this many, which then count as its columns
MAX_CHANCE_REPEATS = 0.05  # how often a row would recur, were its columns independent, for it to be a copy
MIN_AGREEMENT = 0.9  # copies have one target, where rows that are equal by chance often differ
MIN_DISTINCT_ROWS = 30
MAX_MEAN_COPIES = 20  # past this, the table may list a few kinds of row again and again, as new rows will


def find_copies(examples: Examples) -> Array | None:
    """A key for each row, which copies share: their hash. None if there are no copies."""
    inputs = examples.inputs
    count = len(examples.targets)
    hashes = row_hashes(inputs)
    ordered = np.sort(hashes)
    distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    if distinct == count or distinct < MIN_DISTINCT_ROWS:
        return None
    _, first, kinds, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    targets = row_hashes(examples.targets)
    parts = [row_hashes(part) for part in _parts(inputs[first])] + [targets[first]]
    chance = np.prod([_frequencies(part) for part in parts], axis=0)
    is_unlikely = chance * count < MAX_CHANCE_REPEATS
    is_suspect = is_unlikely & (sizes > 1)
    agrees = np.bincount(kinds, targets != targets[first][kinds]) == 0
    if not is_suspect.any() or agrees[is_suspect].mean() < MIN_AGREEMENT:
        return None
    if count > MAX_MEAN_COPIES * distinct and np.ptp(sizes):  # chance never repeats every row equally often
        warn(
            f"These {count:,} rows are repeats of only {distinct:,}, so the held-out scores are for repeats "
            "of them. If new rows will differ, drop the copies, and give their counts as `sample_weight`."
        )
        return None
    return np.where(is_unlikely[kinds], hashes, np.arange(count))


def row_hashes(rows: Inputs) -> Array:
    """Equal rows get equal numbers, and others almost never do."""
    random = np.random.default_rng(0)
    if is_sparse(rows):
        return np.asarray(rows @ random.standard_normal(rows.shape[1])).view(np.int64)
    if rows.strides[1] != rows.itemsize:
        rows = np.ascontiguousarray(rows)
    words = rows.view(np.uint8 if rows.shape[1] * rows.itemsize % 4 else np.uint32)
    factors = random.integers(2**63, size=words.shape[1]) | 1
    return np.asarray(np.einsum("ij,j->i", words, factors, dtype=np.int64))


def _parts(rows: Inputs) -> list[Inputs]:
    count = min(rows.shape[1], PARTS)
    ends = np.linspace(0, rows.shape[1], count + 1).astype(int)
    return [rows[:, ends[at] : ends[at + 1]] for at in range(count)]


def _frequencies(values: Array) -> Array:
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts[kinds] / len(values))
