import threading
from contextlib import closing

import numpy as np
import pytest

from hotprop import DataError
from hotprop.data.shards import Shards, read_ahead


def shards_of(values, shards, batches=1):
    records = np.column_stack([np.arange(len(values)), values]).astype(np.float32)
    with closing(Shards(*records.shape, shard_cells=-(-records.size // shards), seed=0)) as shards:
        for batch in np.array_split(records, batches):
            shards.add(batch)
        return shards, [shards.read(number) for number in range(shards.count)]


@pytest.mark.parametrize(("rows", "shards", "batches"), [(1, 1, 1), (7, 7, 7), (1001, 13, 5), (5000, 300, 9)])
def test_every_row_is_dealt_once_to_the_place_it_is_said_to_be(rows, shards, batches):
    shards, dealt = shards_of(np.zeros(rows), shards, batches)
    assert sorted(np.concatenate(dealt)[:, 0]) == list(range(rows))
    places = zip(*shards.places(np.arange(rows)), strict=True)
    assert [dealt[shard][slot, 0] for shard, slot in places] == list(range(rows))


@pytest.mark.parametrize(
    "labels", [np.arange(20_000) // 10_000, np.arange(20_000) % 2], ids=["sorted", "in turn"]
)
def test_each_shard_is_a_fair_sample(labels):
    assert [shard[:, 1].mean() for shard in shards_of(labels, 10, 4)[1]] == pytest.approx(
        [0.5] * 10, abs=0.04
    )


def test_a_table_too_large_for_the_disk_is_refused_before_any_is_written():
    with pytest.raises(DataError, match="TMPDIR"):
        Shards(10**15, 1000, 10**17, 0)


def test_the_next_item_is_read_while_this_one_is_used():
    is_read = threading.Event()

    def items():
        yield 1
        is_read.set()
        yield 2

    reader = read_ahead(items())
    assert next(reader) == 1
    assert is_read.wait(30)
    assert list(reader) == [2]
