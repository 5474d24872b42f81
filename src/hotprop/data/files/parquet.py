"""Parquet files, whose columns come typed."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from hotprop.data.cells import Cells, Typed, from_arrow
from hotprop.data.chunks import Chunk, remembered
from hotprop.data.files import limits
from hotprop.data.files.naming import names_from_header
from hotprop.data.files.options import Request
from hotprop.data.files.reader import NoRowsError, Reader, reporting_damage
from hotprop.data.periods import PERIOD, period_starts

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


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
    # Until pandas has registered the type, only the metadata names it.
    if pa.types.is_integer(field.type) and metadata.get(b"ARROW:extension:name") == PERIOD.encode():
        return Typed(period_starts(column, json.loads(metadata[b"ARROW:extension:metadata"])["freq"]))
    return from_arrow(column)
