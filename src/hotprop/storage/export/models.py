"""The whole graph: encoding, networks, calibration and output."""

import json
from collections.abc import Sequence
from functools import reduce
from operator import add, mul

import numpy as np
from onnx import ModelProto

from hotprop.encoding.table import TableEncoding
from hotprop.errors import SettingError
from hotprop.formulas import Value
from hotprop.formulas.tasks import Task
from hotprop.model import Model
from hotprop.model.committee import Committee
from hotprop.model.spread import check_levels
from hotprop.model.subject import model_of, networks_of
from hotprop.network import Network
from hotprop.storage.export.graph import Builder, replay
from hotprop.storage.export.images import encode_images
from hotprop.storage.export.networks import logits
from hotprop.storage.export.tables import encode_table

MAX_BYTES = 2_000_000_000  # of weights; a protobuf message holds less than 2 GiB


def as_onnx(subject: Network | Model, quantiles: Sequence[float] | None = None) -> ModelProto:
    size = sum(network.parameters.flat.nbytes for network in networks_of(subject))
    if size > MAX_BYTES:
        raise SettingError(
            f"The weights take {size:,} bytes, and an ONNX file holds {MAX_BYTES:,}. Use narrower layers."
        )
    if isinstance(subject, Network) and quantiles is None:
        return _of_network(subject)
    return _of_model(model_of(subject), [] if quantiles is None else check_levels(quantiles))


def _of_network(network: Network) -> ModelProto:
    architecture = network.architecture
    task = architecture.task
    builder = Builder()
    x = builder.input("X", architecture.dtype, [architecture.inputs])
    output = replay(task.output_graph, logits(network.parameters, x))
    is_flat = architecture.outputs == 1 and not task.is_multilabel
    return builder.finish(
        _result(output, task, None if is_flat else architecture.outputs), {"task": task.name}
    )


def _of_model(model: Model, levels: list[float]) -> ModelProto:
    target = model.target
    builder = Builder()
    if isinstance(model.encoding, TableEncoding):
        x, refusal = encode_table(builder, model.encoding)
    else:
        x = encode_images(builder, model.encoding)
        refusal = 0.0
    z = model.calibration.apply(_mean_logits(model.committee, x))
    output = replay(target.task.output_graph, z)
    facts = {"task": model.task} | ({"targets": json.dumps(target.names)} if target.names else {})
    if target.classes:
        facts["classes"] = json.dumps(model.classes_.tolist(), default=str)
        if target.threshold:
            facts["threshold"] = json.dumps(target.threshold)
            facts["pos_label"] = json.dumps(target.pos_label, default=str)
        results = _result(target.probabilities(output + refusal), target.task, len(model.classes_))
    else:
        # Whether a bound keeps a NaN is up to the runtime, so it is added back.
        refusal = refusal + np.where(np.isnan(output), np.nan, 0.0)
        output = target.in_own_units(output)
        results = _result(output + refusal, target.task, None if target.is_flat else target.outputs)
    if levels:
        shape = [len(levels)] if target.is_flat else [target.outputs, len(levels)]
        each = [(part + refusal).each_as(target.outputs, 1) for part in _quantiles(model, x, output, levels)]
        results["quantiles"] = each[0].apply("Concat", *each[1:], axis=2).each_as(*shape), shape
        facts["quantiles"] = json.dumps(levels)
    return builder.finish(results, facts)


def _mean_logits(committee: Committee, x: Value) -> Value:
    each = (logits(network.parameters, x).astype(np.float64) for network in committee.networks)
    return reduce(add, map(mul, each, committee.weights.tolist(), strict=True))


def _quantiles(model: Model, x: Value, output: Value, levels: list[float]) -> list[Value]:
    spread = model.required_spread()
    return list(
        map(model.target.bounded, spread.quantiles(output, spread.knots(x, output, _mean_logits), levels))
    )


def _result(output: Value, task: Task, columns: int | None) -> dict[str, tuple[Value, Sequence[int]]]:
    name = "probabilities" if task.is_classification else "prediction"
    return {name: (output.columns(0), []) if columns is None else (output, [columns])}
