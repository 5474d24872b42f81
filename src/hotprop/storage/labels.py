"""Class labels as JSON data, so that they come back as the kind of value they were."""

import datetime as dt
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from hotprop.errors import LabelError, require
from hotprop.formulas import Array

MAX_BYTES = 1 << 27  # of all labels together; text of a fixed width can take far more than its file
_DTYPE = re.compile(r"T|\|O|[<>|]([biufSU][1-9]\d*|[Mm]8(\[([1-9]\d*)?[A-Za-z]+\])?)")

# How to write and read what JSON has no form for. A datetime is also a date, so it comes first.
_SPELLINGS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: (bytes.hex, bytes.fromhex),
    dt.datetime: (dt.datetime.isoformat, dt.datetime.fromisoformat),
    dt.date: (dt.date.isoformat, dt.date.fromisoformat),
    dt.time: (dt.time.isoformat, dt.time.fromisoformat),
    dt.timedelta: (
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
}
_READERS = {kind.__name__: read for kind, (_, read) in _SPELLINGS.items()}


def describe_labels(labels: Array) -> dict[str, Any]:
    dtype = labels.dtype
    values = labels.astype(np.int64) if dtype.kind in "Mm" else labels
    return {"dtype": "T" if dtype.kind == "T" else dtype.str, "values": list(map(_write, values.tolist()))}


def build_labels(columns: list[dict[str, Any]]) -> tuple[Array, ...]:
    require(all(_DTYPE.fullmatch(each["dtype"]) for each in columns), "the labels' type is unknown")
    size = sum(np.dtype(each["dtype"]).itemsize * len(each["values"]) for each in columns)
    require(size <= MAX_BYTES, f"the labels take {size:,} bytes, and the limit is {MAX_BYTES:,}")
    with np.errstate(all="raise"):
        return tuple(np.array(list(map(_read, each["values"])), each["dtype"]) for each in columns)


def _write(label: Any) -> Any:
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, str | int | float):
        return label
    for kind, (write, _) in _SPELLINGS.items():
        if isinstance(label, kind):
            return {kind.__name__: write(label)}
    raise LabelError(
        f"The class {label!r} is a {type(label).__name__}, which a model file can't hold. "
        "Fit on labels that are text, numbers, booleans or dates, such as y.astype(str)."
    )


def _read(data: Any) -> Any:
    if isinstance(data, str | int | float):
        return data
    ((kind, spelling),) = data.items()
    return _READERS[kind](spelling)
