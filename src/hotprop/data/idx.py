"""IDX files, the format of MNIST: reading one, and pairing images with labels in a folder.

A file is two zero bytes, a type code, the number of axes, their lengths, then the values, all big-endian.
"""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotprop.errors import DataError
from hotprop.files import PathLike

MAX_BYTES = 8 << 30
MAX_AXES = 8

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BEST_GZIP_RATIO = 1032  # deflate cannot compress further
_CHUNK_BYTES = 1 << 18  # gzip copies what it is asked for, so ask for little
_NAME = re.compile(
    r"(?P<prefix>.*?)(?P<split>train|t10k|test)?[-_.]?(?P<role>images|labels)"
    r"([-_.]idx\d?([-_.][a-z]+?)?|[-_.]ubyte)?(\.gz)?",
    re.IGNORECASE,
)
_REPAIR = "Download or copy it again."


@contextmanager
def open_unzipped(path: PathLike) -> Iterator[BufferedIOBase]:
    """Open a file's bytes, through gzip if need be: browsers unzip downloads but keep their names."""
    try:
        with Path(path).open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path} is a truncated or damaged gzip file ({error}). {_REPAIR}") from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None


def is_idx(path: PathLike) -> bool:
    """Whether `path` is a file that starts as an IDX file does."""
    if not Path(path).is_file():  # looking into a pipe would consume it
        return False
    try:
        with open_unzipped(path) as stream:
            return _is_magic(stream.read(4))
    except DataError:
        return False


def read_idx(path: PathLike) -> NDArray[Any]:
    """The array in a raw or gzipped IDX file, in the machine's byte order."""
    with open_unzipped(path) as stream:
        dtype, shape = _read_header(stream, path)
        values = np.empty(shape, dtype)
        space = values.reshape(-1).view(np.uint8).data
        filled = 0
        while filled < len(space) and (count := stream.readinto(space[filled : filled + _CHUNK_BYTES])):
            filled += count
        if filled < len(space):
            raise _truncated(path, shape)
        if stream.read(1):  # reaching the end also checks gzip's CRC
            raise DataError(f"{path} goes on after the {_sizes(shape)} values in its header. {_REPAIR}")
    return values if dtype.isnative else values.byteswap(inplace=True).view(dtype.newbyteorder())


def _is_magic(start: bytes) -> bool:
    return len(start) == 4 and start[:2] == b"\0\0" and start[2] in _DTYPES and 1 <= start[3] <= MAX_AXES


def _read_header(stream: BufferedIOBase, path: PathLike) -> tuple[np.dtype[Any], tuple[int, ...]]:
    magic = stream.read(4)
    if not _is_magic(magic):
        raise DataError(f"{path} is not an IDX file: it starts with {magic!r}. {_REPAIR}")
    dtype = np.dtype(_DTYPES[magic[2]])
    axes = magic[3]
    lengths = stream.read(4 * axes)
    if len(lengths) < 4 * axes:
        raise DataError(f"{path} is truncated inside its header. {_REPAIR}")
    shape = struct.unpack(f">{axes}I", lengths)
    claimed = math.prod(shape) * dtype.itemsize
    if claimed == 0:
        raise DataError(f"{path} is empty: its header gives {_sizes(shape)} values. {_REPAIR}")
    if claimed > Path(path).stat().st_size * (_BEST_GZIP_RATIO if isinstance(stream, gzip.GzipFile) else 1):
        raise _truncated(path, shape)
    if claimed > MAX_BYTES:
        raise DataError(
            f"{path} holds {_sizes(shape)} values, over the limit of {MAX_BYTES >> 30} GiB. Split it."
        )
    return dtype, shape


def _sizes(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _truncated(path: PathLike, shape: tuple[int, ...]) -> DataError:
    return DataError(
        f"{path} is truncated: it ends before the {_sizes(shape)} values in its header. {_REPAIR}"
    )


class IdxPair(NamedTuple):
    """An images file and the file of its labels."""

    images: Path
    labels: Path

    def read(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Images of shape (n, height, width[, channels]) and labels of shape (n,)."""
        images, labels = read_idx(self.images), read_idx(self.labels)
        if images.ndim not in (3, 4):
            raise DataError(f"{self.images} holds {_sizes(images.shape)} values, not images. Is it misnamed?")
        if labels.ndim != 1:
            raise DataError(f"{self.labels} holds {_sizes(labels.shape)} values, not labels. Is it misnamed?")
        if len(images) != len(labels):
            raise DataError(
                f"{self.images} holds {len(images):,} images, but {self.labels} has {len(labels):,} labels. "
                "Use files from the same set."
            )
        return images, labels


class IdxName(NamedTuple):
    """What a file's name says about it."""

    prefix: str
    split: str
    role: str


def idx_files(folder: PathLike) -> dict[IdxName, Path]:
    """The files directly in `folder` that are named as IDX data. A raw copy wins over a gzipped one."""
    found: dict[IdxName, Path] = {}
    for entry in sorted(Path(folder).glob("[!.]*"), key=lambda entry: entry.suffix.lower() == ".gz"):
        if name := parse_name(entry):
            # Kaggle wraps each file in a folder of nearly the same name.
            for file in sorted(entry.iterdir()) if entry.is_dir() else [entry]:
                if parse_name(file) == name and file.is_file():
                    found.setdefault(name, file)
    return found


def parse_name(path: Path) -> IdxName | None:
    if not (match := _NAME.fullmatch(path.name.lower())):
        return None
    return IdxName(match["prefix"], "test" if match["split"] in ("t10k", "test") else "train", match["role"])


def find_idx_pairs(folder: PathLike) -> dict[str, IdxPair]:
    """The pairs in `folder` under the keys "train" and "test"; a key is absent if its images are."""
    root = Path(folder)
    for place in (root, root / "raw", *sorted(root.glob("*/raw"))):  # torchvision keeps MNIST/raw/
        images = {name: file for name, file in idx_files(place).items() if name.role == "images"}
        if not images:
            continue
        rivals = sorted(root.glob("*/raw")) if place.parent != root and place != root else []
        if len(rivals) > 1 or len({name.prefix for name in images}) > 1:
            choices = rivals if len(rivals) > 1 else sorted(images.values())
            raise DataError(f"{folder} holds several data sets. Name one of: {', '.join(map(str, choices))}.")
        return {name.split: pair_with_labels(file) for name, file in images.items()}
    return {}


def pair_with_labels(images: PathLike) -> IdxPair:
    """An images file with the labels file that is named to match it."""
    file = Path(images)
    name = parse_name(file)
    if name is None or name.role != "images":
        raise DataError(
            f"Cannot find labels for {file}: give an images file named like train-images-idx3-ubyte, "
            "with train-labels-idx1-ubyte beside it."
        )
    for folder in [file.parent, file.parent.parent] if parse_name(file.parent) == name else [file.parent]:
        if labels := idx_files(folder).get(name._replace(role="labels")):
            return IdxPair(file, labels)
    expected = file.name.lower().replace("images", "labels").replace("idx3", "idx1")
    raise DataError(f"{file} has no labels. Put {expected} beside it.")
