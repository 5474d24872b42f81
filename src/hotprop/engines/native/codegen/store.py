"""Compiled code on disk. Whatever is wrong with the cache, the only cost is a compile."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from hotprop.cache import cache_folder
from hotprop.files import replacing

MAX_FILES = 512
DIGEST_BYTES = hashlib.sha256().digest_size
_NO_CACHE = OSError, RuntimeError  # platformdirs raises the second for a user with no home


def read_code(key: str) -> bytes | None:
    with suppress(*_NO_CACHE):
        stored = (_private_folder() / key).read_bytes()
        digest = stored[:DIGEST_BYTES]
        code = stored[DIGEST_BYTES:]
        if digest == _digest(key, code):
            return code
    return None


def write_code(key: str, code: bytes) -> None:
    with suppress(*_NO_CACHE):
        folder = _private_folder()
        with replacing(folder / key) as scratch:
            scratch.write_bytes(_digest(key, code) + code)
        files = list(folder.iterdir())
        if len(files) > MAX_FILES:
            for old in sorted(files, key=lambda file: file.stat().st_mtime)[: MAX_FILES // 2]:
                old.unlink()


def _private_folder() -> Path:
    """The files are run as code, so nobody else may be able to write them."""
    folder = cache_folder("kernels")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"{folder} is not private")
    return folder


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
