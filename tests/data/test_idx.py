import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hotprop
from hotprop.data.idx import find_idx_pairs, is_idx, pair_with_labels, read_idx
from hotprop.errors import DataError

CODES = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}
IMAGES = np.arange(60, dtype="u1").reshape(5, 4, 3)
LABELS = np.arange(5, dtype="u1")


def header(shape, code=8):
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)


def idx_bytes(array):
    kind = array.dtype.str[1:]
    return header(array.shape, CODES[kind]) + array.astype(f">{kind}").tobytes()


def write(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(idx_bytes(array)) if path.suffix.lower() == ".gz" else idx_bytes(array))
    return path


@pytest.mark.parametrize("name", ["values", "values.gz"])
@pytest.mark.parametrize("dtype", CODES)
def test_reads_every_type(tmp_path, dtype, name):
    path = write(tmp_path / name, IMAGES.astype(dtype))
    assert is_idx(path)
    np.testing.assert_array_equal(read_idx(path), IMAGES.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an IDX"),
        (b"a,b\n1,2\n", "not an IDX"),
        (idx_bytes(IMAGES)[:9], "truncated"),
        (idx_bytes(IMAGES)[:-1], "truncated"),
        (idx_bytes(IMAGES) + b"\0", "goes on after"),
        (gzip.compress(idx_bytes(IMAGES), mtime=0)[:-12], "damaged gzip"),
        (gzip.compress(idx_bytes(IMAGES), mtime=0)[:-8] + bytes(8), "damaged gzip"),
        (header([2**32 - 1] * 3), "truncated"),
        (gzip.compress(header([2**31, 28, 28]), mtime=0), "truncated"),
        (header([0, 2**32 - 1, 2**32 - 1]), "empty"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(DataError, match=f"bad .*{cause}"):
        read_idx(tmp_path / "bad")


def test_other_things_are_not_idx(tmp_path):
    (tmp_path / "table.gz").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    assert not any(map(is_idx, [tmp_path, tmp_path / "absent", tmp_path / "table.gz"]))


def test_reading_makes_no_second_copy(tmp_path):
    path = write(tmp_path / "large.gz", np.ones((4000, 1000), "i4"))
    tracemalloc.start()
    size = read_idx(path).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * size


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.booleans(), st.dictionaries(st.integers(0, 75), st.integers(0, 255), max_size=3), st.integers(0, 300)
)
def test_a_mutated_file_is_read_whole_or_refused(tmp_path_factory, zipped, changes, length):
    content = bytearray(gzip.compress(idx_bytes(IMAGES), mtime=0) if zipped else idx_bytes(IMAGES))
    for position, byte in changes.items():
        content[position] = byte
    path = tmp_path_factory.getbasetemp() / "mutated"
    path.write_bytes(content[:length])
    try:
        values = read_idx(path)
    except DataError as error:
        assert str(path) in str(error)
    else:
        assert idx_bytes(values) == (idx_bytes(IMAGES) if zipped else content[:length])


@pytest.mark.parametrize("test", ["t10k", "test"])
@pytest.mark.parametrize(
    "spelling",
    [
        "{0}-{1}-idx{2}-ubyte",
        "{0}-{1}.idx{2}-ubyte",
        "{0}_{1}_IDX{2}_UBYTE.GZ",
        "emnist-digits-{0}-{1}-idx{2}-ubyte.gz",
        "{0}-{1}-idx{2}-ubyte/{0}-{1}.idx{2}-ubyte",
        "raw/{0}-{1}-idx{2}-ubyte",
        "MNIST/raw/{0}-{1}-idx{2}-ubyte.gz",
    ],
)
def test_finds_pairs_under_the_usual_spellings(tmp_path, spelling, test):
    for split, count in [("train", 5), (test, 2)]:
        write(tmp_path / spelling.format(split, "images", 3), IMAGES[:count])
        write(tmp_path / spelling.format(split, "labels", 1), LABELS[:count])
    pairs = find_idx_pairs(tmp_path)
    assert {split: len(pair.read()[1]) for split, pair in pairs.items()} == {"train": 5, "test": 2}


def test_a_folder_of_other_things_has_no_pairs(tmp_path):
    (tmp_path / "train_images").mkdir()
    (tmp_path / "train_labels.csv").write_text("label\n")
    assert find_idx_pairs(tmp_path) == {}


def test_files_that_do_not_pair_up_are_refused(tmp_path):
    images = write(tmp_path / "a-train-images-idx3-ubyte", IMAGES)
    with pytest.raises(DataError, match="Put a-train-labels-idx1-ubyte beside"):
        find_idx_pairs(tmp_path)
    write(tmp_path / "a-train-labels-idx1-ubyte.gz", LABELS[:4])
    with pytest.raises(DataError, match=r"5 images, but .* 4 labels"):
        pair_with_labels(images).read()
    write(tmp_path / "b-train-images-idx3-ubyte", IMAGES)
    with pytest.raises(DataError, match="several data sets"):
        find_idx_pairs(tmp_path)


def test_load_mnist_gives_flat_rows_of_a_folder(tmp_path):
    images = np.arange(5 * 6, dtype=np.uint8).reshape(5, 2, 3)
    for split, rows in ("train", slice(3)), ("t10k", slice(3, None)):
        with pytest.raises(DataError, match=r"no IDX files of (train|test) images.*'fashion-mnist'"):
            hotprop.load_mnist(tmp_path)
        write(tmp_path / f"{split}-images-idx3-ubyte", images[rows])
        write(tmp_path / f"{split}-labels-idx1-ubyte", np.arange(5, dtype=np.uint8)[rows])
    X_train, y_train, X_test, y_test = hotprop.load_mnist(tmp_path)
    assert np.vstack([X_train, X_test]).tolist() == images.reshape(5, 6).tolist()
    assert (y_train.tolist(), y_test.tolist()) == ([0, 1, 2], [3, 4])
