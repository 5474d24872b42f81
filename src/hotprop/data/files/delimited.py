"""CSV, TSV and text in aligned columns, which Arrow splits a block of lines at a time."""

import io
import re
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv

from hotprop.data.cells import ArrowText, DecimalText
from hotprop.data.chunks import Chunk
from hotprop.data.files import limits
from hotprop.data.files.layout import Row, find_layout, usual_width
from hotprop.data.files.options import Request
from hotprop.data.files.reader import Reader
from hotprop.data.files.separators import find_separator, head_rows, split_rows
from hotprop.data.files.stray_rows import without_stray_rows
from hotprop.data.files.text_file import TextFile, with_line_feeds
from hotprop.data.threads import map_ahead
from hotprop.errors import DataError
from hotprop.grammar import plain
from hotprop.grammar.numbers import AMBIGUOUS

# The first cell of a row added to each block. It comes back as such unless the block ends inside quotes.
# It is a number, since that column may be parsed as such.
_SENTINEL = "-7.3105864219e-271"
_JUDGED_ROWS = 40
_FEW_BYTES = 1 << 18
_PLAIN_NUMBER = re.compile(plain.NUMBER.replace("MARK", "."))
_AMBIGUOUS_NUMBER = re.compile(AMBIGUOUS.replace("MARK", "[.]"))
_QUOTED = rb'("[^"]*(?:""[^"]*)*"?)'


class DelimitedReader(Reader):
    separator: str

    def __init__(self, file: TextFile, request: Request) -> None:
        self._file = file
        self._request = request
        lines = list(io.StringIO(file.decode(b"".join(file.head), 0))) or [""]
        if re.search(r"[\0-\x08]", lines[0].rstrip("\0\n") or lines[0]):
            raise DataError(
                'Line 1 holds binary data, not a table. If it is UTF-16 text, pass `encoding="utf-16-le"`.'
            )
        if declared := re.fullmatch(r'(?i)"?sep=([ -~\t])"?[,;\s]*', lines[0]):
            lines[0] = "\n"
        self.separator = request.options.separator or (
            declared[1] if declared else find_separator(lines, request)
        )
        head = head_rows(lines, self.separator)[bool(declared) :]
        end = head[-1].last if head else bool(declared)
        if sum(bool(row.filled) for row in head) < 2 and any('"' in line for line in lines[end:]):
            raise _unclosed_quote(end + 1)
        self.names, self._header, start = find_layout(head, "line", request)
        self.has_header = self._header is not None
        self._start = sum(map(len, file.head[: start - 1]))
        self._fields = max(len(self.names), usual_width([row for row in head if row.first >= start])[0])
        body = [row.cells for row in head if row.first >= start and len(row.cells) >= len(self.names)]
        columns = zip(*body[:_JUDGED_ROWS], strict=False)
        self._decimals = {at for at, cells in enumerate(columns) if _holds_decimals(set(cells))}

    def chunks(self) -> Iterator[Chunk]:
        return without_stray_rows(self._blocks(), self._header, self._request)

    def _blocks(self) -> Iterator[Chunk]:
        offset = self._start
        rest = b""  # a row whose quote is still open
        for data, cells in map_ahead(lambda data: (data, self._cells(data)), self._file.blocks(offset)):
            if rest or cells is None:
                data = rest + data
                tidied, size = self._tidied(data, offset)
                data, rest = data[:size], data[size:]
                columns = self._parse(tidied, len(self.names))
                cells = columns and list(map(ArrowText, columns))
            if not cells:
                raise DataError(
                    f"The lines from line {self._file.line_at(offset)} on can't be split into cells."
                )
            rows = len(cells[0].numbers if isinstance(cells[0], DecimalText) else cells[0].array)
            yield Chunk(rows, len(cells), self.names, cells.__getitem__, partial(self._place, offset))
            offset += len(data)
            if len(rest) > limits.MAX_LINE_BYTES:
                break
        if rest:
            raise _unclosed_quote(self._file.line_at(offset))

    def _cells(self, data: bytes) -> list[ArrowText] | None:
        texts = cache(partial(self._parse, data, self._fields))
        decimals = self._decimals.copy() if len(data) > _FEW_BYTES else set()
        if not (decimals and (columns := self._parse(data, self._fields, decimals))):
            self._decimals -= decimals  # a word among the numbers is seldom the last
            return (columns := texts()) and list(map(ArrowText, columns))

        def text_of(at: int) -> pa.Array:
            return (texts() or [])[at]

        return [
            DecimalText(column.to_numpy(zero_copy_only=False), partial(text_of, at))
            if at in decimals
            else ArrowText(column)
            for at, column in enumerate(columns)
        ]

    def _parse(self, data: bytes, fields: int, decimals: Collection[int] = ()) -> list[pa.Array] | None:
        """None unless it is UTF-8, in whole rows that have `fields` cells and nothing past the named ones."""
        width = len(self.names)
        names = list(map(str, range(fields)))
        ending = "" if data[-1:] in b"\r\n" else "\n"
        try:
            buffer = _arrow_buffer(
                self._unspaced(data), f"{ending}{_SENTINEL}{self.separator * (fields - 1)}\n"
            )
            # As one block, so quotes may hold line ends without `newlines_in_values`, which only cuts blocks.
            table = csv.read_csv(
                buffer,
                csv.ReadOptions(column_names=names, use_threads=False, block_size=buffer.size + 1),
                csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=width > 1),
                csv.ConvertOptions(
                    column_types={
                        name: pa.float64() if int(name) in decimals else pa.string() for name in names
                    },
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except ValueError:
            return None
        columns = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns]
        if columns[0][-1].as_py() not in (_SENTINEL, float(_SENTINEL)) or any(
            each.null_count < len(each) for each in columns[width:]
        ):
            return None
        if b'"' in data and b"\r" in data:
            columns = list(map(_with_line_feeds_in_cells, columns))
        return [column[:-1] for column in columns[:width]]

    def _unspaced(self, data: bytes) -> bytes:
        """Without the spaces that align columns or stand before a quote, which Arrow would take for text."""
        has_quotes = b'"' in data
        if self.separator == " ":
            pieces = re.split(rb"(?<!\S)" + _QUOTED, data) if has_quotes else [data]
            lines = b"\xff".join(pieces[::2]).splitlines()  # UTF-8 never has that byte
            ending = b"\n" if data[-1:] in b"\r\n" else b""
            squeezed = b"\n".join([b" ".join(line.split()) for line in lines]) + ending
            pieces[::2] = squeezed.split(b"\xff")
            return b"".join(pieces)
        if not has_quotes:
            return data
        separator = re.escape(self.separator.encode())
        if _has_space_before_quote(data) and re.search(rb'[%s\r\n] +"' % separator, b"\n" + data):
            return b"".join(re.split(rb"(?<![^%s\r\n]) *%s" % (separator, _QUOTED), data))
        return data

    def _tidied(self, data: bytes, offset: int) -> tuple[bytes, int]:
        """The whole rows without comments and surplus separators, and how many bytes of `data` they took."""
        lines = data.splitlines(keepends=True)
        separator = self.separator.encode()
        width = len(self.names)
        kept = []
        end = 0
        for row in split_rows(list(io.StringIO(self._file.decode(data, offset))), self.separator):
            end = row.last
            if not self._is_row(row):
                continue
            text = b"".join(lines[row.first - 1 : end])
            if (surplus := len(row.cells) - width) == 0:
                kept.append(text)
            elif not row.filled:
                kept.append(b'""' + separator * (width - 1) + b"\n")
            elif surplus > 0 and not "".join(row.cells[width:]).strip():
                kept.append(text.rsplit(separator.strip(b" ") or None, surplus)[0] + b"\n")
            else:
                repair = f"Put quotes around any value that holds {self.separator!r}, or pass `separator`."
                raise DataError(
                    f"Line {self._file.line_at(offset) + row.first - 1} has {len(row.cells)} "
                    f"field{'s' * (len(row.cells) > 1)}, not {width}. "
                    + (repair if surplus > 0 else "Is a separator missing, or the file cut short?")
                )
        return b"".join(kept), sum(map(len, lines[:end]))

    def _is_row(self, row: Row) -> bool:
        """False for a blank line or a comment, unless there is only one column."""
        return len(row.cells) > 1 or len(self.names) == 1 or not (row.is_comment or not row.filled)

    def _place(self, offset: int, index: int) -> str:
        """Of the row with that index among those from byte `offset` on."""
        lines: list[str] = []
        for block in self._file.blocks(offset):
            lines += io.StringIO(with_line_feeds(block).decode(errors="replace"))
            for row in islice(filter(self._is_row, split_rows(lines, self.separator)), index, None):
                return f"line {self._file.line_at(offset) + row.first - 1}"
        raise DataError("It changed while it was being read.")


def _holds_decimals(cells: set[str]) -> bool:
    """Whether the head shows varied numbers with a decimal point, whose spelling is seldom needed."""
    cells.discard("")
    if len(cells) < 20 or not all(map(_PLAIN_NUMBER.fullmatch, cells)):
        return False
    return any(float(cell) % 1 and "." in cell and not _AMBIGUOUS_NUMBER.fullmatch(cell) for cell in cells)


def _arrow_buffer(data: bytes, ending: str) -> pa.Buffer:
    """A copy in Arrow's own memory, which its threads can let go of without the interpreter."""
    stream = pa.FixedSizeBufferWriter(buffer := pa.allocate_buffer(len(data) + len(ending)))
    stream.write(data)
    stream.write(ending.encode())
    return buffer


def _with_line_feeds_in_cells(column: pa.Array) -> pa.Array:
    """So that a file's line ends change nothing."""
    if column.type != pa.string() or b"\r" not in column.buffers()[2].to_pybytes():
        return column
    import pyarrow.compute as pc

    return pc.replace_substring_regex(column, "\r\n?", "\n")


def _has_space_before_quote(data: bytes) -> bool:
    """Several times faster than a search for the two bytes, as pieces of this size stay in the cache."""
    octets = np.frombuffer(data if b" " in data else b"", np.uint8)
    pieces = (octets[start : start + (1 << 18) + 1] for start in range(0, len(octets), 1 << 18))
    return any(((piece[:-1] == ord(" ")) & (piece[1:] == ord('"'))).any() for piece in pieces)


def _unclosed_quote(line: int) -> DataError:
    return DataError(f"Line {line} opens a quote that is never closed. Is the file cut short?")
