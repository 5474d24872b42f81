"""Data sets that can be asked for by name, kept in a per-user cache."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hotprop.cache import cache_folder
from hotprop.data.idx import find_idx_pairs, idx_files, open_unzipped, parse_name
from hotprop.errors import DataError
from hotprop.files import PathLike, replacing
from hotprop.formulas import Array
from hotprop.wording import listed

_TIMEOUT_SECONDS = 20


class Dataset(NamedTuple):
    url: str
    checksums: dict[str, str]  # each file's MD5 once unzipped, which re-zipping doesn't change


DATASETS = {
    "mnist": Dataset(
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        {
            "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
            "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
            "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
            "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
        },
    ),
    "fashion-mnist": Dataset(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        {
            "train-images-idx3-ubyte": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
            "train-labels-idx1-ubyte": "9018921c3c673c538a1fc5bad174d6f9",
            "t10k-images-idx3-ubyte": "8181f5470baa50b63fa0f6fddb340f0a",
            "t10k-labels-idx1-ubyte": "15d484375f8d13e6eb1aabb0c3f46965",
        },
    ),
}


def load_mnist(source: PathLike = "mnist") -> tuple[Array, Array, Array, Array]:
    """`X_train, y_train, X_test, y_test` of "mnist", of "fashion-mnist", or of a folder of IDX files.

    Each image is a flat row of bytes, from 0 to 255. A set is downloaded once, and then kept in the cache.
    """
    folder = find_dataset(source)
    pairs = find_idx_pairs(folder)
    if missing := [split for split in ("train", "test") if split not in pairs]:
        raise DataError(
            f"There are no IDX files of {missing[0]} images in {folder}. Give a folder that holds them, "
            f"or one of these names: {listed(list(DATASETS))}."
        )
    (X_train, y_train), (X_test, y_test) = (pairs[split].read() for split in ("train", "test"))
    return (
        X_train.reshape(len(X_train), -1),
        y_train.astype(int),
        X_test.reshape(len(X_test), -1),
        y_test.astype(int),
    )


def find_dataset(source: PathLike, announce: Callable[[str], object] = lambda url: None) -> Path:
    """A path that exists wins over a data set of the same name."""
    is_named = isinstance(source, str) and source in DATASETS and not Path(source).exists()
    return fetch_dataset(str(source), announce) if is_named else Path(source)


def fetch_dataset(name: str, announce: Callable[[str], object] = lambda url: None) -> Path:
    """The folder with the checked IDX files of one of `DATASETS`. `announce` hears of each download."""
    dataset = DATASETS[name]
    folder = cache_folder("datasets") / name
    mirror = os.environ.get("HOTPROP_MIRROR")
    source = f"{mirror.rstrip('/')}/{name}" if mirror else dataset.url

    present = {found: file for found, file in idx_files(folder).items() if not found.prefix}
    missing = []
    for file_name, checksum in dataset.checksums.items():
        wanted = parse_name(Path(file_name))
        if wanted not in present:
            missing.append(file_name)
        elif _checksum(present[wanted]) != checksum:  # the user may have put it there, so it isn't replaced
            raise DataError(
                f"{present[wanted]} is not {name}'s {file_name}: its checksum differs. Delete it."
            )

    for done, file_name in enumerate(missing):
        url = f"{source}/{file_name}.gz"
        announce(url)
        try:
            _download(url, folder / file_name, dataset.checksums[file_name])
        except (OSError, DataError) as error:
            files = ", ".join(f"{file_name}.gz" for file_name in missing[done:])
            raise DataError(
                f"Cannot download {url}. Get {files} another way and put them in {folder}, "
                f"or set HOTPROP_MIRROR to a server that has them. The cause: {error}"
            ) from None
    return folder


def _checksum(path: Path) -> str:
    with open_unzipped(path) as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _download(url: str, target: Path, checksum: str) -> None:
    """Store the file unzipped, which makes every later run faster.

    pooch only fetches it: its checks are of the zipped bytes, and its unzipping is not atomic and fails on a
    file that the server has already unzipped.
    """
    import pooch

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch_folder, replacing(target) as scratch:
        received = Path(scratch_folder) / target.name
        pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, str(received), None)
        if _checksum(received) != checksum:
            raise DataError("the server sent a file with the wrong checksum.")
        with open_unzipped(received) as stream, scratch.open("wb") as unzipped:
            shutil.copyfileobj(stream, unzipped)
