"""The file itself: named arrays in the safetensors format, with a version and a checksum."""

import hashlib
import json
import operator
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hotprop.errors import ModelFileError, SettingError
from hotprop.files import PathLike, replacing
from hotprop.formulas import Array

VERSION = 2
MAX_HEADER_BYTES = 4_000_000  # room for 20,000 layers; safetensors itself would take seconds over 100 MB
Tensors = dict[str, Array]

# All the metadata is one entry, since safetensors writes several in an order that varies from run to run.
_STAMP = "hotprop"
_DTYPES = {"U8", "F32", "F64"}


def write_tensors(path: PathLike, tensors: Tensors, version: int = VERSION) -> None:
    stamp = json.dumps({"version": version, "sha256": _checksum(tensors, version)})
    contents = save(tensors, {_STAMP: stamp})  # it needs contiguous arrays, which parameters are
    if not _has_header(contents):
        raise SettingError(f"A model file has no room for {len(tensors):,} arrays. Use fewer layers.")
    with replacing(path, "model") as scratch:
        scratch.write_bytes(contents)


def read_tensors(path: PathLike) -> tuple[Tensors, int]:
    """The arrays, and the version of the format that they are in."""
    with Path(path).open("rb") as raw:
        if not _has_header(raw.read(9)):
            raise ModelFileError(
                f"{path} is not a hotprop model file, or its start is damaged. "
                "Give a file that `save` or `hotprop train` wrote: not a pickle, an ONNX file or a table."
            )
    try:
        with safe_open(path, "numpy") as file:
            version, checksum = _read_stamp(path, file.metadata() or {})
            names = file.keys()
            if any(file.get_slice(name).get_dtype() not in _DTYPES for name in names):
                raise damaged(path, "it holds an array of an unexpected type")
            tensors = {name: file.get_tensor(name) for name in names}
    except ModelFileError:
        raise
    except (SafetensorError, ValueError) as error:  # the second from NumPy, for an impossible shape
        raise ModelFileError(
            f"{path} is cut short or damaged ({str(error)[:200]}). Copy the file again."
        ) from None
    if _checksum(tensors, version) != checksum:
        raise damaged(path, "its checksum doesn't match its contents")
    return tensors, version


def damaged(path: PathLike, cause: str) -> ModelFileError:
    return ModelFileError(f"{path} is damaged: {cause}. Copy the file again, or save the model anew.")


def _has_header(start: bytes) -> bool:
    """A safetensors file starts with its header's length, in 8 bytes, and then the header's brace."""
    return start[8:9] == b"{" and int.from_bytes(start[:8], "little") <= MAX_HEADER_BYTES


def _read_stamp(path: PathLike, metadata: dict[str, str]) -> tuple[int, object]:
    if _STAMP not in metadata:
        raise ModelFileError(f"{path} is a safetensors file, but not a hotprop model file. Check the path.")
    try:
        stamp = json.loads(metadata[_STAMP])
        version = stamp["version"]
        is_newer = operator.index(stamp["version"]) > VERSION
    except ValueError, TypeError, KeyError, RecursionError:
        raise damaged(path, "its version can't be read") from None
    if is_newer:
        raise ModelFileError(
            f"{path} comes from a newer hotprop: its format version is {version}, and this one reads up to "
            f"{VERSION}. Upgrade hotprop."
        )
    if version < 1:
        raise damaged(path, f"there is no format version {version}")
    return version, stamp.get("sha256")


def _checksum(tensors: Tensors, version: int) -> str:
    names = sorted(tensors)
    layout = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    digest = hashlib.sha256(json.dumps([version, layout]).encode())
    for name in names:
        digest.update(tensors[name].data)
    return digest.hexdigest()
