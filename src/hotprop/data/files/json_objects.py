"""JSON objects, one on each line or all in an array. An absent key is a missing cell."""

import io
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from hotprop.data.cells import from_objects
from hotprop.data.chunks import Chunk
from hotprop.data.files import limits
from hotprop.data.files.naming import names_from_header
from hotprop.data.files.options import Request
from hotprop.data.files.reader import Reader
from hotprop.data.files.text_file import TextFile
from hotprop.errors import DataError

Numbered = tuple[int, dict[str, Any]]

_OBJECT_COST = 10  # a cell takes this many times more memory as a Python object
_EXAMPLE = '{"age": 31, "city": "Oslo"}'
_decode = json.JSONDecoder(strict=False).decode


class JsonReader(Reader):
    decimal = "."

    def __init__(self, file: TextFile, request: Request) -> None:
        self._file = file
        self._is_for_model = request.is_for_model
        self._array = self._whole_array() if b"".join(file.head).lstrip().startswith(b"[") else None
        keys: dict[str, object] = {}
        for _, record in self._records():  # a key may first appear on the last line
            keys.update(record)
            limits.check_width(len(keys))
        if not keys and not (request.inputs and any(self._records())):
            raise DataError("It is empty.")
        self._keys = list(keys or request.inputs)
        self.names = names_from_header(self._keys, request)

    def chunks(self) -> Iterator[Chunk]:
        records = self._without_padding() if self._is_for_model else (r for r in self._records() if r[1])
        while some := list(islice(records, limits.chunk_rows(_OBJECT_COST * len(self._keys)))):
            yield self._chunk(some)

    def _chunk(self, records: list[Numbered]) -> Chunk:
        unit = "line" if self._array is None else "object"
        numbers = np.array([number for number, _ in records])
        cells = [from_objects([record.get(key) for _, record in records]) for key in self._keys]
        return Chunk(
            len(numbers), len(cells), self.names, cells.__getitem__, lambda row: f"{unit} {numbers[row]}"
        )

    def _without_padding(self) -> Iterator[Numbered]:
        """Two or more empty objects at the very end are not rows."""
        held = []
        for record in self._records():
            held.append(record)
            if record[1]:
                yield from held
                held.clear()
        if len(held) == 1:
            yield held[0]

    def _records(self) -> Iterator[Numbered]:
        if self._array is not None:
            yield from enumerate(self._array, 1)
            return
        for number, line in enumerate((line for text in self._texts() for line in io.StringIO(text)), 1):
            try:
                record = _decode(line)
            except ValueError, RecursionError:
                record = None
            if isinstance(record, dict):
                yield number, record
            elif not line.isspace():
                raise DataError(
                    f"Line {number} is not a whole JSON object: {line.strip()[:40]!r}. "
                    f"JSON Lines has one on each line, like {_EXAMPLE}."
                )

    def _texts(self) -> Iterator[str]:
        offset = 0
        for block in self._file.blocks():
            yield self._file.decode(block, offset)
            offset += len(block)

    def _whole_array(self) -> list[dict[str, Any]]:
        text = "".join(self._texts())
        try:
            records = _decode(text)
        except (ValueError, RecursionError) as error:
            raise DataError(f"It is not a whole JSON array: {error}.") from None
        if not all(isinstance(record, dict) for record in records):
            raise DataError(f"Its array must hold an object for each row, like {_EXAMPLE}.")
        return list(records)
