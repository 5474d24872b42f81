"""The whole graph: encoding, networks, calibration and output."""

import json
from functools import reduce
from operator import add

import numpy as np
from onnx import ModelProto

from hotprop.encoding.table import TableEncoding
from hotprop.errors import SettingError
from hotprop.formulas import Value
from hotprop.formulas.tasks import Task
from hotprop.model import Model
from hotprop.model.subject import networks_of
from hotprop.network import Network
from hotprop.storage.export.graph import Builder, replay
from hotprop.storage.export.images import encode_images
from hotprop.storage.export.networks import logits
from hotprop.storage.export.tables import encode_table

MAX_BYTES = 2_000_000_000  # of weights; a protobuf message holds less than 2 GiB


def as_onnx(subject: Network | Model) -> ModelProto:
    size = sum(network.parameters.flat.nbytes for network in networks_of(subject))
    if size > MAX_BYTES:
        raise SettingError(
            f"The weights take {size:,} bytes, and an ONNX file holds {MAX_BYTES:,}. Use narrower layers."
        )
    return _of_network(subject) if isinstance(subject, Network) else _of_model(subject)


def _of_network(network: Network) -> ModelProto:
    architecture = network.architecture
    x = Builder().input("X", architecture.dtype, [architecture.inputs])
    output = replay(architecture.task.output_graph, logits(network.parameters, x))
    is_flat = architecture.outputs == 1 and not architecture.task.is_multilabel
    return _finish(output, architecture.task, None if is_flat else architecture.outputs, {})


def _of_model(model: Model) -> ModelProto:
    target = model.target
    builder = Builder()
    if isinstance(model.encoding, TableEncoding):
        x, refusal = encode_table(builder, model.encoding)
    else:
        x = encode_images(builder, model.encoding)
        refusal = 0.0
    total = reduce(add, (logits(network.parameters, x).astype(np.float64) for network in model.networks))
    z = model.calibration.apply(total / len(model.networks))
    output = replay(target.task.output_graph, z) + refusal

    facts = {"targets": json.dumps(target.names)} if target.names else {}
    if not target.classes:
        output = output * np.array(target.scale) + np.array(target.centre)
        return _finish(output, target.task, None if target.is_flat else target.outputs, facts)
    facts["classes"] = json.dumps(model.classes_.tolist(), default=str)
    if target.threshold:
        facts["threshold"] = json.dumps(target.threshold)
        facts["pos_label"] = json.dumps(target.pos_label, default=str)
    return _finish(target.probabilities(output), target.task, len(model.classes_), facts)


def _finish(output: Value, task: Task, columns: int | None, facts: dict[str, str]) -> ModelProto:
    name = "probabilities" if task.is_classification else "prediction"
    output, shape = (output.columns(0), []) if columns is None else (output, [columns])
    builder: Builder = output.builder
    return builder.finish(output, name, shape, {"task": task.name} | facts)
