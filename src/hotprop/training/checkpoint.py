"""A file that holds a run's progress, so that the run can be killed and resumed.

    checkpoint = Checkpoint(path, resume, seed, data=(X, y), epochs=epochs)
    state = checkpoint.saved            # {} for a fresh run
    ...
    if checkpoint.is_due:
        checkpoint.save({"epoch": epoch, "parameters": [array, ...]})

It is a NumPy .npz archive: data only, with a checksum on every entry.
"""

import json
import math
import tempfile
import threading
import time
import zipfile
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from hotprop.errors import ModelFileError, SettingError
from hotprop.files import PathLike, replacing
from hotprop.formulas import Array
from hotprop.training.fingerprint import fingerprint

# Arrays, numbers, text and None, nested in lists and in dicts with text keys. Tuples come back as lists.
State = dict[str, Any]

SHORTEST_PAUSE = 1.0  # seconds between saves
PAUSE_IN_SAVES = 50  # so that saving takes a fiftieth of the time at most
_FORMAT = "hotprop-checkpoint-"
_INDEX = f"{_FORMAT}2"
_ARRAY = "#array"


class Store(Protocol):
    """Where a piece of work keeps its state."""

    @property
    def saved(self) -> State: ...

    @property
    def is_due(self) -> bool: ...

    def save(self, state: State) -> None: ...


class Checkpoint:
    """`seed` and `identity` are what the result depends on. A run that differs in any of them is refused."""

    def __init__(self, path: PathLike | None, resume: bool, seed: int, **identity: Any) -> None:
        if path is None:
            raise SettingError("`resume` needs a `checkpoint`: give the path of the file to resume from.")
        self.path, self.saved = Path(path), State()
        self.pause, self._written, self._lock = SHORTEST_PAUSE, -math.inf, threading.RLock()
        self._is_behind, self._is_ours = False, check_checkpoint(path, resume)
        self._identity = {"seed": int(seed)} | {name: fingerprint(part) for name, part in identity.items()}
        if self._is_ours:
            identity, self.saved = _read(self.path)
            if changed := [name for name, part in self._identity.items() if identity.get(name) != part]:
                raise SettingError(
                    f"{path} is the checkpoint of another run, which differs in: {', '.join(changed)}. "
                    "Resume with the same data and settings, or give another path."
                )

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._written + self.pause

    def save(self, state: State) -> None:
        with self._lock:
            if not self._is_ours:  # another run may have taken the path since this one began
                check_checkpoint(self.path, resume=False)
            start = time.monotonic()
            _write(self.path, [self._identity, state])
            self.saved, self._is_ours, self._written = state, True, time.monotonic()
            self._is_behind = False
            self.pause = max(SHORTEST_PAUSE, PAUSE_IN_SAVES * (self._written - start))

    def put(self, name: str, state: State) -> None:
        """Change one entry of `saved`, from any thread. It is written when a save is next due."""
        with self._lock:
            self.saved[name], self._is_behind = state, True
            if self.is_due:
                self.flush()

    def flush(self) -> None:
        """Write what `put` has left waiting."""
        if self._is_behind:
            self.save(self.saved)


def check_checkpoint(path: PathLike, resume: bool) -> bool:
    """Whether there is a file to resume from. Refuses a path that is taken, or that can't be written."""
    file = Path(path)
    if file.exists() and not file.is_file():
        raise SettingError(f"The checkpoint must be a file, and {path} is not. Give a file name.")
    if file.exists() and not resume:
        raise SettingError(
            f"{path} already exists. If it is this run's checkpoint, ask to resume. "
            "Otherwise delete it, or give another path."
        )
    try:
        tempfile.TemporaryFile(dir=file.resolve().parent).close()
    except OSError as error:
        raise SettingError(f"Cannot write the checkpoint {path}: {error.strerror}.") from None
    return file.exists()


def _write(path: Path, contents: list[State]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Array | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[str(id(value))] = value  # an array that appears twice is written once
        return {_ARRAY: str(id(value))}

    index = json.dumps(contents, default=set_aside).encode()
    arrays[_INDEX] = np.frombuffer(index, np.uint8)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


class _OtherVersionError(Exception):
    pass


def _read(path: Path) -> list[State]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            assert archive.zip is not None
            if _INDEX not in archive and any(name.startswith(_FORMAT) for name in archive):
                raise _OtherVersionError
            if _INDEX not in archive or archive.zip.testzip():
                raise zipfile.BadZipFile
            identity, state = json.loads(
                archive[_INDEX].tobytes(),
                object_hook=lambda entry: archive[entry[_ARRAY]] if _ARRAY in entry else entry,
            )
    except PermissionError:
        raise
    except _OtherVersionError:
        raise ModelFileError(
            f"{path} is a checkpoint from another version of hotprop, so this one can't resume it. It is "
            "unchanged: finish the run with that version, or give another path to start afresh."
        ) from None
    except zipfile.BadZipFile, OSError, ValueError, KeyError, EOFError, RuntimeError:
        raise ModelFileError(
            f"{path} is damaged, or is not a hotprop checkpoint. Give another path to start afresh."
        ) from None
    return [identity, state]
