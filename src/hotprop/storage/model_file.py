"""Networks and models as data: an array for each layer, and a JSON description of everything else."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from hotprop.encoding.blocks import BLOCKS, Block
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.schema import Notation
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.errors import ModelFileError, SettingError, require
from hotprop.files import PathLike
from hotprop.formulas.activations import ACTIVATIONS, find_activation
from hotprop.formulas.architecture import Architecture, Parameters
from hotprop.formulas.embedding import Embedding
from hotprop.formulas.losses import FORGOTTEN
from hotprop.formulas.tasks import Task, find_task
from hotprop.model import Calibration, Model, Record
from hotprop.model.model import Share
from hotprop.model.spread import Spread
from hotprop.model.subject import fitted, model_of, networks_of
from hotprop.network import Network
from hotprop.storage.container import VERSION, Tensors, damaged, read_tensors, write_tensors
from hotprop.storage.labels import build_labels, describe_labels
from hotprop.storage.migrations import MIGRATIONS

# An array of UTF-8 bytes, since the description of a very wide table would overflow a safetensors header.
DESCRIPTION = "description"
STATISTICS, SPREAD = "statistics", "spread."
_ENCODINGS: dict[str, type[TableEncoding | ImageEncoding]] = {"table": TableEncoding, "image": ImageEncoding}
# What building objects from data of the wrong form can raise.
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    msgspec.MsgspecError,
)


@dataclass
class _NetworkDescription:
    widths: tuple[int, ...]
    task: str
    activation: str
    dtype: Literal["float32", "float64"]
    input_scale: float
    input_shift: float
    embedding: Embedding | None
    loss: str | None = None


@dataclass
class _TargetDescription:
    task: str
    names: tuple[str, ...] | None
    is_flat: bool
    classes: list[dict[str, Any]]
    centre: tuple[float, ...]
    scale: tuple[float, ...]
    threshold: float | None
    positive: int
    low: tuple[float, ...]
    high: tuple[float, ...]
    loss: str | None = None


@dataclass
class _ModelDescription:
    input: Literal["table", "image"]
    encoding: dict[str, Any]
    target: _TargetDescription
    calibration: Calibration
    spread: Spread | None
    blend: tuple[Share, ...]
    record: Record
    notes: dict[str, Any]


def save(obj: object, path: PathLike) -> None:
    """Write a Network, a Model or a fitted estimator to one file. A failure leaves the old file whole."""
    subject = fitted(obj)
    tensors = Tensors()
    description = {
        "networks": _describe_networks(networks_of(subject), tensors),
        "model": _describe_model(subject, tensors) if isinstance(subject, Model) else None,
    }
    text = json.dumps(description, default=_as_note, separators=(",", ":"))
    tensors[DESCRIPTION] = np.frombuffer(text.encode(), np.uint8)
    try:
        _build(dict(tensors), VERSION)
    except _MALFORMED as error:
        raise SettingError(
            f"The model is not saved, since it could not be loaded: {_cause(error)}."
        ) from error
    write_tensors(path, tensors)


def load(path: PathLike) -> Network | Model:
    """Read what `save` wrote: a Network that can be trained further, or a Model. No code in it is run."""
    tensors, version = read_tensors(path)
    try:
        return _build(tensors, version)
    except _MALFORMED as error:
        raise damaged(path, f"its parts don't fit together ({_cause(error)})") from error


def find_model(given: object) -> tuple[Model, list[PathLike]]:
    """A fitted estimator's model, a Model, or the one in a file. Also its file, if it has one."""
    if not isinstance(given, str | os.PathLike):
        return model_of(given), []
    if not isinstance(model := load(given), Model):
        raise ModelFileError(
            f"{given} holds a bare Network, which knows nothing of columns, images or labels. "
            "Use it from Python with hotprop.load, or inspect or export it."
        )
    return model, [given]


def _cause(error: Exception) -> str:
    return (f"{error} is missing" if isinstance(error, KeyError) else str(error))[:200].rstrip(".")


def _build(tensors: Tensors, version: int) -> Network | Model:
    description = json.loads(tensors.pop(DESCRIPTION).tobytes())
    for migrate in MIGRATIONS[version - 1 :]:
        migrate(description, tensors)
    networks = _build_networks(description["networks"], tensors)
    subject: Network | Model
    if description["model"] is None:
        (subject,) = networks
    else:
        subject = _build_model(description["model"], tuple(each.frozen() for each in networks), tensors)
    require(not tensors, "some arrays belong to no network")
    return subject


def _describe_networks(networks: Sequence[Network], tensors: Tensors, prefix: str = "") -> Any:
    """Their arrays are added to `tensors`."""
    for member, network in enumerate(networks):
        tensors |= {f"{prefix}{member}.{name}": array for name, array in network.parameters.named.items()}
    return _as_data(list(map(_describe_network, networks)))


def _build_networks(data: Any, tensors: Tensors, prefix: str = "") -> list[Network]:
    described = msgspec.convert(data, list[_NetworkDescription])
    return [_build_network(each, tensors, f"{prefix}{member}") for member, each in enumerate(described)]


def _describe_loss(task: Task) -> str | None:
    """Of a custom loss, only the link is kept."""
    if task.is_classification:
        return None
    return f"custom:{'log' if task.link == 'exp' else 'identity'}" if task.is_custom else task.loss_name


def _build_task(name: str, loss: str | None) -> Task:
    return find_task(name, FORGOTTEN.get((loss or "").removeprefix("custom:"), loss))


def _describe_network(network: Network) -> _NetworkDescription:
    architecture = network.architecture
    if architecture.activation.name not in ACTIVATIONS:
        raise SettingError(
            "A custom activation is code, and a model file holds only data. "
            f"Use hotprop.export_onnx, or train with one of {', '.join(ACTIVATIONS)}."
        )
    return _NetworkDescription(
        architecture.widths,
        architecture.task.name,
        architecture.activation.name,
        "float64" if architecture.dtype == np.float64 else "float32",
        architecture.input_scale,
        architecture.input_shift,
        architecture.embedding,
        _describe_loss(architecture.task),
    )


def _build_network(data: _NetworkDescription, tensors: Tensors, member: str) -> Network:
    """Takes its arrays out of `tensors`. No size is believed until the arrays bear it out."""
    embedding = data.embedding
    if embedding is not None:
        # In Python's integers: native code follows these sizes, whose sum could wrap round in 64 bits.
        cells = sum(lookup.size * lookup.width for lookup in embedding.lookups)
        require(cells == tensors[f"{member}.tables"].size, "the look-ups don't match their tables")
        require(embedding.values == tensors[f"{member}.scales"].size, "the inputs don't match their scales")
    architecture = Architecture(
        data.widths,
        _build_task(data.task, data.loss),
        find_activation(data.activation),
        np.dtype(data.dtype),
        data.input_scale,
        data.input_shift,
        embedding,
    )
    arrays = {name: tensors.pop(f"{member}.{name}") for name in architecture.shapes}
    for name, array in arrays.items():
        require(
            (array.shape, array.dtype) == (architecture.shapes[name], architecture.dtype),
            f"{name} has another shape",
        )
        require(np.isfinite(array).all(), f"{name} holds NaN or infinity")
    return Network.from_parameters(Parameters(architecture, np.concatenate(list(arrays.values()), axis=None)))


def _describe_model(model: Model, tensors: Tensors) -> Any:
    y = model.target
    stored = model.encoding
    if isinstance(stored, TableEncoding) and stored.statistics:
        tensors[STATISTICS] = stored.statistics.features.astype(np.float32)
        stored = replace(stored, statistics=stored.statistics.with_features(np.zeros(0)))
    encoding = _as_data(stored)
    usual = _as_data(Notation())
    for column in (encoding.get("schema") or encoding.get("table") or {"columns": ()})["columns"]:
        if column.get("notation") == usual:  # which keeps a very wide table's file small
            del column["notation"]
    classes = list(map(describe_labels, y.classes))
    description = _ModelDescription(
        "table" if isinstance(model.encoding, TableEncoding) else "image",
        {},
        _TargetDescription(
            model.task,
            y.names,
            y.is_flat,
            classes,
            y.centre,
            y.scale,
            y.threshold,
            y.positive,
            y.low,
            y.high,
            _describe_loss(y.task),
        ),
        model.calibration,
        model.spread and replace(model.spread, networks=()),
        model.blend,
        replace(model.record, held_out=None),
        {},
    )
    data = _as_data(description) | {"encoding": encoding, "notes": model.notes}
    if model.spread:
        data["spread"]["networks"] = _describe_networks(model.spread.networks, tensors, SPREAD)
    return data


def _build_model(data: dict[str, Any], networks: tuple[Network, ...], tensors: Tensors) -> Model:
    data["record"]["held_out"] = None
    described = data["spread"].pop("networks", []) if data["spread"] else []
    parts = msgspec.convert(data, _ModelDescription, dec_hook=_from_data)
    spread = parts.spread and replace(
        parts.spread, networks=tuple(each.frozen() for each in _build_networks(described, tensors, SPREAD))
    )
    encoding = msgspec.convert(parts.encoding, _ENCODINGS[parts.input], dec_hook=_from_data)
    if isinstance(encoding, TableEncoding) and encoding.statistics:
        encoding = replace(encoding, statistics=encoding.statistics.with_features(tensors.pop(STATISTICS)))
    y = parts.target
    target = TargetEncoding(
        _build_task(y.task, y.loss),
        y.names,
        y.is_flat,
        build_labels(y.classes),
        y.centre,
        y.scale,
        y.threshold,
        y.positive,
        y.low,
        y.high,
    )
    model = Model(
        encoding, target, networks, parts.calibration, spread, parts.record, parts.notes, parts.blend
    )
    model.check()
    return model


def _as_data(record: object) -> Any:
    return msgspec.to_builtins(
        record, enc_hook=lambda value: float(value) if isinstance(value, np.floating) else value.tolist()
    )


def _from_data(kind: type, data: Any) -> object:
    """The two types that msgspec doesn't know: blocks, and their arrays."""
    if kind is Block:
        return msgspec.convert(data, BLOCKS[data["kind"]], dec_hook=_from_data)
    return np.array(msgspec.convert(data, list[float]))


def _as_note(value: object) -> object:
    if isinstance(value, np.floating | np.integer | np.bool_):
        return float(value) if isinstance(value, np.floating) else value.item()
    raise SettingError(
        f"A model file can't hold a {type(value).__name__}. Keep only JSON data in the model's notes."
    )
