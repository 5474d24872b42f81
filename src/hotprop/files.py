"""Writing a file so that neither a failure nor a slip in its name damages one that is already there."""

import errno
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Literal

from hotprop.errors import SettingError

PathLike = str | os.PathLike[str]
Kind = Literal["model", "ONNX", "report", "picture", "table"]
_Identity = tuple[int, int] | Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_START_BYTES = 512
_NOUNS: dict[Kind, str] = {
    "model": "a model",
    "ONNX": "an ONNX graph",
    "report": "a report",
    "picture": "a picture",
    "table": "a table",
}
_TABLE = r"\.(csv|tsv|jsonl|ndjson|parquet|xlsx)"
# What a file holds, with patterns for its first bytes and for the end of its name. The first match decides.
_SIGNS = (
    (_NOUNS["model"], rb'.{8}\{"__metadata__":\{"hotprop":', ""),
    ("another program's weights", rb".{4}\0{4}\{", ""),
    (_NOUNS["ONNX"], rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]", ""),  # its version, then another field
    (_NOUNS["report"], rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>])", ""),
    (_NOUNS["picture"], rb"\x89PNG", ""),
    (_NOUNS["table"], rb"PAR1", ""),
    ("a checkpoint or other arrays", rb"PK\x03\x04.{26}[^\0]*\.npy", ""),
    (_NOUNS["table"], rb"PK\x03\x04", r"\.xlsx"),
    (_NOUNS["table"], rb"\x1f\x8b", _TABLE + r"\.gz"),
    ("compressed data", rb"PK\x03\x04|\x1f\x8b", ""),
    (_NOUNS["model"], b"", r"\.safetensors"),
    (_NOUNS["ONNX"], b"", r"\.onnx"),
    (_NOUNS["report"], b"", r"\.html?"),
    (_NOUNS["picture"], b"", r"\.png"),
    (_NOUNS["table"], b"", _TABLE + r"(\.gz)?"),
    ("something else", b"", ""),
)


class _OnlyChecking(Exception):
    pass


def check_outputs(
    outputs: Iterable[tuple[PathLike | None, Kind | None]], inputs: Iterable[PathLike] = ()
) -> None:
    """Make sure, before any long work, that its results can be written and will destroy nothing.

    An input of "-" is standard input. An output of no kind is a checkpoint, which has a guard of its own and
    may be resumed from an input folder.
    """
    wanted = [(path, kind) for path, kind in outputs if path is not None]
    sources = [Path(path) for path in inputs]
    taken = {_standard_input() if str(path) == "-" else _identity(path): "an input" for path in sources}
    for path, kind in wanted:
        if role := taken.get(_identity(path)):
            raise SettingError(f"Cannot write {path}: it is also {role}. Choose another name.")
        taken[_identity(path)] = "another output"
        if kind and Path(path).is_file() and (folder := _folder_holding(Path(path), sources)):
            raise SettingError(
                f"Cannot write {path}: it is also an input, as a file in {folder}. Choose another name."
            )
    for path, kind in wanted:
        with suppress(_OnlyChecking), replacing(path, kind):
            raise _OnlyChecking


def unused_name(path: Path) -> Path:
    """`path`, with a number added if a file has that name."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(name for name in numbered if not name.exists()) if path.exists() else path


@contextmanager
def replacing(path: PathLike, kind: Kind | None = None) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block succeeds.

    The scratch file is created at once, so entering the block early proves that `path` is writable. Given
    the `kind` of file to be written, it refuses to replace one of another kind.
    """
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Give a file name.")
    if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
        yield target
        return
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it is read-only.")
    target = target.resolve()  # write through a link, not over it
    if kind and target.exists() and target.stat().st_size and (held := _contents(target)) != _NOUNS[kind]:
        raise SettingError(
            f"Cannot write {path}: it holds {held}, not {_NOUNS[kind]}. "
            "Choose another name, or delete it first."
        )
    # Only a killed process leaves this behind, so the name says whose it is.
    scratch = target.with_name(f".hotprop-{uuid.uuid4().hex}{target.suffix}")
    try:
        scratch.touch(exist_ok=False)
    except OSError as error:
        raise _naming(path, error) from None
    try:
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        if error.errno in _NO_ROOM and error.strerror:
            raise _naming(path, error) from None
        raise
    finally:
        scratch.unlink(missing_ok=True)


def _naming(path: PathLike, error: OSError) -> OSError:
    """The same error, about the user's file and not the scratch file."""
    renamed = type(error)(f"Cannot write {path}: {error.strerror}.")
    renamed.errno = error.errno
    return renamed


def _contents(file: Path) -> str:
    """In words, what a regular file holds."""
    start = b""
    with suppress(PermissionError), file.open("rb") as opened:  # if it is unreadable, its name decides
        start = opened.read(_START_BYTES)
    return next(
        contents
        for contents, first_bytes, suffix in _SIGNS
        if re.match(first_bytes, start, re.DOTALL) and re.search(suffix + "$", file.name.lower())
    )


def _identity(path: PathLike) -> _Identity:
    """What `os.path.samefile` compares or, for a file that isn't there yet, the place it will have."""
    try:
        status = Path(path).stat()
    except OSError:
        return Path(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _standard_input() -> _Identity | None:
    """None unless it is redirected from a file, since a terminal may be standard output too."""
    with suppress(AttributeError, OSError, ValueError):  # it may be absent, closed or no real file
        status = os.fstat(sys.stdin.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _folder_holding(file: Path, sources: list[Path]) -> Path | None:
    """The first of `sources` that is a folder from which `file` can be reached."""
    target = file.resolve()
    places = set(map(_identity, (target, *target.parents)))
    folders = (source for source in sources if str(source) != "-" and source.is_dir())
    return next((folder for folder in folders if not places.isdisjoint(_reached_from(folder, set()))), None)


def _reached_from(path: PathLike, seen: set[_Identity]) -> Iterator[_Identity]:
    """A path, and the folders and the targets of links under it. Plain files cost no system call."""
    if (identity := _identity(path)) in seen:  # links may form a loop
        return
    seen.add(identity)
    yield identity
    with suppress(OSError), os.scandir(path) as entries:  # a link may lead to a file, or nowhere
        for entry in entries:
            if entry.is_symlink() or entry.is_dir():
                yield from _reached_from(entry, seen)
