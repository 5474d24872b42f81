"""An .npy array, or an .npz archive of arrays that stand side by side. Nothing is unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hotprop.data.cells import from_numpy
from hotprop.data.chunks import Chunk
from hotprop.data.files import limits
from hotprop.data.files.naming import names_by_position, names_from_header
from hotprop.data.files.options import Request
from hotprop.data.files.reader import Reader, reporting_damage
from hotprop.errors import DataError
from hotprop.formulas import Array

_FORMAT = "an array of plain numbers or text"


class ArrayReader(Reader):
    rows: int

    def __init__(self, path: Path, request: Request) -> None:
        with reporting_damage(_FORMAT, zipfile.BadZipFile, zlib.error):
            arrays = _load(path)
        shapes = {name: array.shape for name, array in arrays.items()}
        if len({shape[:1] for shape in shapes.values()}) != 1 or any(
            len(s) not in (1, 2) for s in shapes.values()
        ):
            raise DataError(
                f"A table needs arrays of one or two axes and equal length, but it holds {shapes}."
            )
        limits.check_width(sum(shape[1] if len(shape) == 2 else 1 for shape in shapes.values()))
        self._columns = [column for array in arrays.values() for column in np.atleast_2d(array.T)]
        if not self._columns:
            raise DataError("It is empty.")
        self.rows = len(self._columns[0])
        self.has_header = len(arrays) > 1
        if self.has_header:
            self.names = names_from_header(
                [n for item in shapes.items() for n in _column_names(*item)], request
            )
        else:
            self.names = names_by_position(len(self._columns), request)
        for name, column in zip(self.names, self._columns, strict=True):
            if column.dtype.kind in "cV":
                raise DataError(f"Column {name!r} holds {column.dtype} values. Use real numbers or text.")

    def chunks(self) -> Iterator[Chunk]:
        size = limits.chunk_rows(len(self.names))
        return (self._chunk(start, min(start + size, self.rows)) for start in range(0, self.rows, size))

    def _chunk(self, start: int, stop: int) -> Chunk:
        with reporting_damage(_FORMAT):
            cells = [
                from_numpy(np.array(each[start:stop], each.dtype.newbyteorder("="))) for each in self._columns
            ]
        return Chunk(
            stop - start, len(cells), self.names, cells.__getitem__, lambda row: f"row {start + row + 1}"
        )


def _load(path: Path) -> dict[str, Array]:
    if zipfile.is_zipfile(path):
        with np.load(path, allow_pickle=False) as archive:
            limits.check_archive(archive.zip)
            arrays = {name: np.asarray(archive[name]) for name in archive}
    else:
        arrays = {path.stem: np.load(path, mmap_mode="r", allow_pickle=False)}
    fields = {field: array[field] for array in arrays.values() for field in array.dtype.names or ()}
    return fields | {name: array for name, array in arrays.items() if not array.dtype.names}


def _column_names(name: str, shape: tuple[int, ...]) -> list[str]:
    return [name] if shape[1:] in ((), (1,)) else [f"{name}_{n}" for n in range(1, shape[1] + 1)]
