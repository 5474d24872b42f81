"""Sampling and picking rows from any kind of table or set of images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hotprop.data.chunks import Chunk
from hotprop.formulas import Array


def shuffled_sample(count: int, most: int) -> Array:
    """At most `most` distinct positions below `count`, in random order and the same on every call."""
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def sample(count: int, most: int) -> Array:
    """The same positions, in order."""
    return np.arange(count) if count <= most else np.sort(shuffled_sample(count, most))


def take(X: Any, rows: Array) -> Any:
    """Those rows, in the same kind of container."""
    if isinstance(X, Sequence) and not isinstance(X, Chunk):
        return [X[row] for row in rows]
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # a chunk, pandas or Arrow
        return X.take(rows)
    if hasattr(X, "get_columns"):  # a Polars frame would wait on threads that a forked process lacks
        return type(X)([column[rows] for column in X.get_columns()])
    return X[rows]
