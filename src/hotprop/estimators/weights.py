"""Rows of zero weight are taken out before a fit, so that they shape no scale, level, class or fold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import indexable

from hotprop.checks import check_weights
from hotprop.data.chunks import Chunk
from hotprop.data.frames import as_chunk
from hotprop.data.rows import take
from hotprop.encoding.labelled import Dataset
from hotprop.errors import LabelError, ShapeError
from hotprop.formulas import Array


def shape_of(y: Any) -> tuple[int, ...]:
    return tuple(y.shape if hasattr(y, "shape") else np.asarray(y, object).shape)


def row_count(y: Any) -> int:
    return (*shape_of(y), 0)[0]


@contextmanager
def weighted_part(data: Dataset, is_table: bool) -> Iterator[tuple[Dataset, Array | None]]:
    """The rows that have weight, and their places in `data`, or None if all rows have."""
    if data.sample_weight is None or data.y is None:
        yield data, None
        return
    weights = check_weights(data.sample_weight, row_count(data.y))
    if weights.all():
        yield data, None
        return
    kept = np.flatnonzero(weights)
    X = as_chunk(data.X) if is_table else data.X
    parts = (X, data.y, data.sample_weight, data.groups, data.time)
    counts = [
        part.rows if isinstance(part, Chunk) else row_count(part)
        for part in parts[1 - is_table :]
        if part is not None
    ]
    if len(set(counts)) > 1 or (not is_table and len(X) != len(weights)):
        raise ShapeError(
            f"X, y, sample_weight, groups and time each need an entry a row, but they have {counts}."
        )
    X, y, given, groups, time = (
        None if part is None else take(indexable(part)[0] if part is not X else X, kept) for part in parts
    )
    try:
        yield replace(data, X=X, y=y, sample_weight=given, groups=groups, time=time), kept
    except LabelError as error:
        raise LabelError(f"{error} (Rows of zero weight are not counted.)") from None
