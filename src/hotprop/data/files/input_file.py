"""One file or pipe, whatever its format."""

import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

import numpy as np

from hotprop.data.cells import Cells, Text
from hotprop.data.chunks import Chunk, remembered
from hotprop.data.files.naming import names_from_header
from hotprop.data.files.options import Request
from hotprop.data.files.reader import NoRowsError, Reader
from hotprop.data.files.text_file import TextFile, is_gzipped
from hotprop.data.names import match_columns
from hotprop.errors import DataError
from hotprop.grammar import Locale

_USUAL_CELL_BYTES = 6
_USUAL_PACKING = 4
_JSON_START = re.compile(rb'\s*(\[?\s*\{\s*("|\}\s*(,|\]|[\r\n]|$))|\[[ \t]*([\r\n]|$))')


class InputFile:
    def __init__(
        self, path: Path, partition: dict[str, str] | None = None, is_optional: bool = False
    ) -> None:
        self.path = path
        self.partition = partition or {}  # the columns that its folders' names give
        self.is_optional = is_optional  # a folder's file whose suffix leaves open whether it is a table
        self.is_pipe = str(path) == "-" or path.is_fifo()

    @cached_property
    def stored(self) -> Path:
        """A pipe's bytes go to a file that lasts as long as this object, since parts are read twice."""
        if not self.is_pipe:
            return self.path
        folder = tempfile.mkdtemp(prefix="hotprop-")
        weakref.finalize(self, _remove, folder, os.getpid())
        copy = Path(folder, self.path.name)
        pipe = nullcontext(sys.stdin.buffer) if str(self.path) == "-" else self.path.open("rb")
        with pipe as stream, copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
        return copy

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise type(error)(f"{self.path}: {error}") from None
        except OSError as error:
            raise DataError(f"Cannot read {self.path}: {error.strerror or error}.") from None

    def estimated_cells(self, request: Request) -> int:
        with self.named_in_errors():
            if _binary_format(self.stored) not in ("parquet", "arrays"):
                packing = _USUAL_PACKING if is_gzipped(self.stored) else 1
                return self.stored.stat().st_size * packing // _USUAL_CELL_BYTES
        reader = OpenFile(self, request).reader
        return (reader.rows or 0) * len(reader.names)


class OpenFile:
    """A file whose format and columns are known."""

    def __init__(self, file: InputFile, request: Request) -> None:
        self.file = file
        with file.named_in_errors():
            partition = dict(
                zip(names_from_header(list(file.partition), request), file.partition.values(), strict=True)
            )
            self.reader = _reader(file.stored, request._replace(supplied=tuple(partition)))
            self._added = {name: value for name, value in partition.items() if name not in self.reader.names}
            self.names = [*self.reader.names, *self._added]
            match_columns(request.inputs, self.names, request.known_names)
        self._locale = Locale(request.options.decimal or self.reader.decimal, request.options.day_first)

    def chunks(self, names: list[str]) -> Iterator[Chunk]:
        """With the columns in the order of `names`."""
        positions = {name: at for at, name in enumerate(self.reader.names)}
        rows = 0
        with self.file.named_in_errors():
            for chunk in self.reader.chunks():
                rows += chunk.rows
                if chunk.rows:
                    yield self._completed(chunk, names, positions)
            if not rows:
                raise NoRowsError("It has no rows of data.")

    def _completed(self, chunk: Chunk, names: list[str], positions: dict[str, int]) -> Chunk:
        file, locate = self.file, chunk.place  # so that `place` does not keep the chunk itself alive

        def cells(at: int) -> Cells:
            if names[at] in positions:
                return chunk.cells(positions[names[at]])
            return Text([self._added[names[at]]], np.zeros(chunk.rows, np.intp))

        def place(row: int) -> str:
            with file.named_in_errors():
                return f"{file.path}, {locate(row)}"

        return Chunk(
            chunk.rows, len(names), names, remembered(cells), place,
            is_file=True, locale=self._locale, separator=self.reader.separator,
        )  # fmt: skip


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(folder, ignore_errors=True)


def _binary_format(path: Path) -> str | None:
    """Told by content, since files are often misnamed."""
    if path.exists() and not path.is_file():
        raise DataError("It is a folder or a device. Give a table file.")
    with path.open("rb") as file:
        magic = file.read(6)
    if magic.startswith(b"PAR1"):
        return "parquet"
    if magic == b"\x93NUMPY" or (magic.startswith(b"PK\x03\x04") and path.suffix.lower() == ".npz"):
        return "arrays"
    return "workbook" if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else None


def _reader(path: Path, request: Request) -> Reader:
    """Each is imported only when needed, as their libraries are slow to load."""
    format = _binary_format(path)
    if format == "parquet":
        from hotprop.data.files.parquet import ParquetReader

        return ParquetReader(path, request)
    if format == "arrays":
        from hotprop.data.files.arrays import ArrayReader

        return ArrayReader(path, request)
    if format == "workbook":
        from hotprop.data.files.workbook import WorkbookReader

        return WorkbookReader(path, request)
    text = TextFile(path, request)
    if _JSON_START.match(b"".join(text.head)) or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        from hotprop.data.files.json_objects import JsonReader

        return JsonReader(text, request)
    from hotprop.data.files.delimited import DelimitedReader

    return DelimitedReader(text, request)
