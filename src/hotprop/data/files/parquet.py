"""Parquet files, whose columns come typed."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from hotprop.data.cells import Cells, from_arrow, from_numpy
from hotprop.data.chunks import Chunk, remembered
from hotprop.data.files import limits
from hotprop.data.files.naming import names_from_header
from hotprop.data.files.options import Request
from hotprop.data.files.reader import NoRowsError, Reader, reporting_damage

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_NUMPY_UNITS = {"min": "m", "T": "m", "H": "h", "S": "s", "L": "ms", "U": "us", "N": "ns", "ME": "M"}


class ParquetReader(Reader):
    def __init__(self, path: Path, request: Request) -> None:
        self._path = path
        with reporting_damage("Parquet", pa.ArrowException), parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            self.rows = file.metadata.num_rows
        self._kept = [at for at, name in enumerate(names) if not _PANDAS_INDEX.fullmatch(name)]
        self.names = names_from_header([names[at] for at in self._kept], request)
        if not self.rows:
            raise NoRowsError("It has no rows of data.")

    def chunks(self) -> Iterator[Chunk]:
        start = 0
        # Reading ahead would hold the whole file in memory.
        with (
            reporting_damage("Parquet", pa.ArrowException),
            parquet.ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 16) as file,
        ):
            for batch in file.iter_batches(limits.chunk_rows(len(self.names))):
                yield self._chunk(batch.select(self._kept), start)
                start += len(batch)

    def _chunk(self, batch: pa.RecordBatch, start: int) -> Chunk:
        cells = remembered(lambda at: _cells(batch.column(at), batch.field(at)))
        return Chunk(len(batch), len(self.names), self.names, cells, lambda row: f"row {start + row + 1}")


def _cells(column: pa.Array, field: pa.Field) -> Cells:
    metadata = field.metadata or {}
    if getattr(field.type, "extension_name", None) == "pandas.period":  # once pandas has registered the type
        column, frequency = column.storage, field.type.freq
    elif metadata.get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return from_arrow(column)
    starts = _period_starts(column.fill_null(0).to_numpy(), frequency).astype("datetime64[us]")
    starts[column.is_null().to_numpy(zero_copy_only=False)] = np.datetime64("NaT", "us")
    return from_numpy(starts)


def _period_starts(ordinals: Any, frequency: str) -> Any:
    """pandas counts periods from 1970. A frequency such as Q-MAR or W-SUN says where years or weeks end."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if months := {"Y": 12, "A": 12, "Q": 3}.get(unit[0]):
        return (months * ordinals + _MONTHS.index(end or "DEC") - 11).astype("datetime64[M]")
    if unit == "W":
        return (7 * ordinals + _WEEKDAYS.index(end or "SUN") - 10).astype("datetime64[D]")
    if unit == "B":
        return np.busday_offset(np.datetime64(0, "D"), ordinals)
    return ordinals.astype(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]")
