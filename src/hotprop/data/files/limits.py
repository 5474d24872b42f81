"""The sizes that every format keeps to."""

import os
import sys
import zipfile
from collections.abc import Iterable, Iterator

from hotprop.data.chunks import Chunk
from hotprop.errors import DataError

MAX_COLUMNS = 100_000
MAX_CELLS = 2_000_000_000  # to hold in memory at once
MAX_LINE_BYTES = 16_000_000
MAX_SHEET_CELLS = 100_000_000  # its reader allocates the whole rectangle, filled or not
MAX_EXPANSION = 500  # real tables compress 3 to 100 times; bombs reach deflate's limit of 1,000
SMALL_BYTES = 64_000_000  # up to here any expansion is harmless
CHUNK_BYTES = 8_000_000
CHUNK_CELLS = 2_000_000


def chunk_rows(width: int) -> int:
    return max(1, CHUNK_CELLS // max(1, width))


def within_limit(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """For a caller that holds them all."""
    cells = 0
    for chunk in chunks:
        if (cells := cells + chunk.rows * chunk.width) > MAX_CELLS:
            raise DataError(
                f"The table has over {MAX_CELLS:,} cells, too many to hold at once. Use a sample of the rows."
            )
        yield chunk


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"It has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Are rows and columns swapped?"
        )


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(SMALL_BYTES, MAX_EXPANSION * packed):
        raise DataError(
            f"It expands to over {MAX_EXPANSION} times its size. If you trust it, unpack it first."
        )


def check_archive(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    check_expansion(sum(m.compress_size for m in members), sum(m.file_size for m in members))


def respect_memory_cap() -> None:
    """Arrow's usual allocator reserves a gigabyte at once, all of which counts against `ulimit -d`."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_DATA)[0] != resource.RLIM_INFINITY:
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # read when Arrow is imported
