"""A text file, gzipped or not, as blocks of whole lines in UTF-8."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hotprop.data.files import limits
from hotprop.data.files.options import Request
from hotprop.errors import DataError

_HEAD_BYTES = 1_000_000
_HEAD_LINES = 1000
_SMALL_READ = 1 << 16
_ENCODING_REPAIR = (
    'If this is a table, save it as UTF-8 or name its encoding: `encoding="cp1252"` for Excel\'s CSV, '
    '`encoding="utf-16"` for its Unicode text.'
)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


class TextFile:
    """Blocks are not checked until `decode`, since decoding would cost nearly as much as parsing."""

    def __init__(self, path: Path, request: Request) -> None:
        self._path = path
        self._encoding = request.options.encoding or "utf-8"
        trained = request.trained.options.encoding
        if trained and not request.options.encoding and not self._is_utf8_unlike(trained):
            self._encoding = trained
        self.head = self._head()  # the first lines, with their ends

    def blocks(self, start: int = 0, size: int | None = None) -> Iterator[bytes]:
        """From byte `start` of the UTF-8 text."""
        rest = b""
        for data in self._utf8(size or limits.CHUNK_BYTES):
            skipped = min(start, len(data))
            start -= skipped
            # A last carriage return may yet be followed by its line feed.
            if end := data.rfind(b"\n", skipped) + 1 or data.rfind(b"\r", skipped, -1) + 1:
                yield b"".join([rest, memoryview(data)[skipped:end]])
                rest = b""
            rest += data[end or skipped :]
            if len(rest) >= limits.MAX_LINE_BYTES:
                raise DataError(
                    f"It has a line of over {limits.MAX_LINE_BYTES:,} bytes, so it is not a table."
                )
        if rest:
            yield rest

    def line_at(self, offset: int) -> int:
        """The number of the line that starts at that byte. It reads the file again."""
        line = 1
        for block in self.blocks():
            line += with_line_feeds(block[:offset]).count(b"\n")
            if (offset := offset - len(block)) <= 0:
                break
        return line

    def decode(self, data: bytes, offset: int) -> str:
        """The data, which starts at that byte, with line feeds whatever the file uses."""
        try:
            return with_line_feeds(data).decode()
        except UnicodeDecodeError as error:
            line = self.line_at(offset) + error.object.count(b"\n", 0, error.start)
            raise DataError(f"Line {line} is not {self._encoding} text. {_ENCODING_REPAIR}") from None

    def _head(self) -> list[bytes]:
        lines: list[bytes] = []
        for block in self.blocks(size=_SMALL_READ):
            lines += block.splitlines(keepends=True)
            if len(lines) >= _HEAD_LINES or (len(lines) > 3 and sum(map(len, lines)) > _HEAD_BYTES):
                break
        return lines[:_HEAD_LINES]

    def _is_utf8_unlike(self, encoding: str) -> bool:
        """Whether the file starts with plain UTF-8 that `encoding` would read differently."""
        start = next(self._unpacked(_HEAD_BYTES), b"")
        with suppress(UnicodeError):
            text = codecs.getincrementaldecoder("utf-8")().decode(start)
            return "\0" not in text and text != start.decode(encoding, "replace")
        return False

    def _utf8(self, size: int) -> Iterator[bytes]:
        blocks = self._unpacked(size)
        if codecs.lookup(self._encoding).name != "utf-8":
            # Bytes that don't decode become invalid UTF-8, so that `decode` finds their line.
            texts = codecs.iterdecode(blocks, self._encoding, "surrogateescape")
            blocks = (text.encode(errors="surrogatepass") for text in texts)
        try:
            yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
            yield from blocks
        except UnicodeError:
            raise DataError(f"It is not {self._encoding} text. {_ENCODING_REPAIR}") from None

    def _unpacked(self, size: int) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if is_gzipped(self._path) else file
            try:
                while data := stream.read(size):
                    limits.check_expansion(file.tell(), stream.tell())
                    yield data
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise DataError(
                    f"The gzip data is cut short or damaged ({error}). Copy the file again."
                ) from None
