"""Shuffling more rows than memory holds, by spreading them over shards on disk.

Of every run of as many rows as there are shards, each shard gets one. So each is a fair sample of the whole
table, however that was sorted or cut into files, and small enough to be shuffled in memory.
"""

import shutil
import tempfile
import zlib
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hotprop.errors import DataError
from hotprop.formulas import Array, Floats
from hotprop.formulas.noise import scramble

_CELL_BYTES = 4


class Shards:
    """Rows of float32 in a file with no name, so that even a killed process leaves nothing behind."""

    def __init__(self, rows: int, width: int, shard_cells: int, seed: int) -> None:
        self.rows, self.width, self.count = rows, width, min(-(-rows * width // shard_cells), rows)
        self.added, self.checksum = 0, 0
        self._key = np.random.SeedSequence(seed).generate_state(1)
        self._capacity = -(-rows // self.count)
        self.sizes = np.full(self.count, self._capacity - 1)
        self.sizes[self.places(np.arange(self.count * (self._capacity - 1), rows))[0]] += 1
        folder = tempfile.gettempdir()
        needed = rows * width * _CELL_BYTES
        if needed > (free := shutil.disk_usage(folder).free):
            raise DataError(
                f"Shuffling {rows:,} rows needs {needed / 1e9:,.1f} GB in {folder}, where only "
                f"{free / 1e9:,.1f} GB are free. Set the environment variable TMPDIR to a larger disk."
            )
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def places(self, rows: Array) -> tuple[Array, Array]:
        """Which shard each of these rows of the table is in, and where in that shard."""
        slots = rows // self.count
        # Each round starts at a random shard, or a pattern that repeats down the table could fill one shard.
        return (rows + scramble(slots.astype(np.uint32) + self._key)) % self.count, slots

    def add(self, records: Floats) -> None:
        """Add the table's next rows."""
        shards, slots = self.places(np.arange(self.added, self.added + len(records)))
        order = np.argsort(shards.astype(np.min_scalar_type(self.count)), kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(shards[order])) + 1):
            self._seek(shards[rows[0]], slots[rows[0]])
            self._file.write(records.take(rows, axis=0).data)
        self.added, self.checksum = self.added + len(records), zlib.crc32(records.data, self.checksum)

    def read(self, number: int) -> Floats:
        records = np.empty((self.sizes[number], self.width), np.float32)
        self._seek(number, 0)
        self._file.readinto(records.data)
        return records

    def close(self) -> None:
        self._file.close()

    def _seek(self, shard: int, slot: int) -> None:
        self._file.seek((int(shard) * self._capacity + int(slot)) * self.width * _CELL_BYTES)


def read_ahead[Item](items: Iterator[Item]) -> Generator[Item]:
    """The same items, with the next one made on another thread while this one is used."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
