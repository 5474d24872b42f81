"""A short name for some data or settings, which is the same in every process."""

import hashlib
import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from hotprop.checks import is_sparse
from hotprop.formulas.activations import Activation
from hotprop.formulas.losses import Loss
from hotprop.formulas.tasks import Task

BYTES_AT_ONCE = 2**22  # so that a memory-mapped or strided array is never copied whole
PROBES = np.linspace(-8, 8, 65)
PROGRESS = np.linspace(0.001, 0.999, 250)


def fingerprint(value: Any) -> str:
    """Takes arrays, sparse matrices, numbers, text, schedules, and dataclasses and collections of those."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(f"{piece!r},".encode() if isinstance(piece, str) else piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield f"{value.dtype}{value.shape}"
        rows = max(BYTES_AT_ONCE // max(value[:1].nbytes, 1), 1)
        for start in range(0, len(value), rows):
            yield np.ascontiguousarray(value[start : start + rows])
    elif isinstance(value, numbers.Real | np.bool_):
        yield str(float(value))
    elif (parts := _parts(value)) is None:
        yield str(value)
    else:
        yield "("
        for part in parts:
            yield from _pieces(part)
        yield ")"


def _parts(value: Any) -> Iterable[Any] | None:
    if is_sparse(value):
        rows = value.tocsr()
        return rows.shape, rows.data, rows.indices, rows.indptr
    if isinstance(value, Task):
        return [value.name, getattr(value, "formula", None)]
    if isinstance(value, Loss):
        return value.link, np.round(1.0 * value.slope(PROBES, PROGRESS[: len(PROBES)]), 6)
    if isinstance(value, Activation):  # a function is known by its values
        with np.errstate(all="ignore"):
            h = value.function(PROBES)
            return np.round(h, 6), np.round(1.0 * value.slope(PROBES, h), 6)
    if is_dataclass(value):
        return type(value).__name__, *(getattr(value, field.name) for field in fields(value))
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: str(item[0]))
    if callable(value):  # a schedule
        return [np.round(1.0 * value(PROGRESS), 9)]
    return value if isinstance(value, Iterable) and not isinstance(value, str | np.generic) else None
