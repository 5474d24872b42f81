"""A network's parameters to and from a `torch.nn.Sequential`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hotprop.errors import SettingError
from hotprop.extras import require_library
from hotprop.formulas import Floats
from hotprop.formulas.architecture import Parameters

MODULE_NAMES = {"relu": "ReLU", "silu": "SiLU", "tanh": "Tanh", "sigmoid": "Sigmoid", "identity": "Identity"}
OUTPUT_NAMES = {"multiclass": ("Softmax", "LogSoftmax"), "binary": ("Sigmoid",), "multilabel": ("Sigmoid",)}
IDLE_NAMES = ("Dropout", "Flatten", "Identity")  # which change nothing in a prediction for flat rows


def to_module(parameters: Parameters) -> Any:
    architecture = parameters.architecture
    name = MODULE_NAMES.get(architecture.activation.name)
    if architecture.embedding or name is None:
        part = "an embedding" if architecture.embedding else "an activation of its own"
        raise SettingError(f"This network has {part}, for which PyTorch has no module. Export it to ONNX.")
    require_library("torch", "cuda", "to_torch")
    import torch

    layers = []
    for layer, (weights, biases) in enumerate(zip(parameters.weights, parameters.biases, strict=True)):
        if layer == 0:
            biases = biases + architecture.input_shift * weights.sum(axis=1)
            weights = architecture.input_scale * weights
        linear = torch.nn.Linear(
            weights.shape[1], len(weights), device="meta"
        )  # which draws nothing at random
        linear.weight, linear.bias = (torch.nn.Parameter(torch.tensor(each)) for each in (weights, biases))
        layers += [linear, getattr(torch.nn, name)()]
    return torch.nn.Sequential(*layers[:-1])


def read_module(module: Any, task: str) -> tuple[list[Floats], list[Floats], str]:
    """The weights, the biases and the activation's name."""
    weights: list[Floats] = []
    biases: list[Floats] = []
    after: list[list[str]] = [[]]  # the functions before the first layer, and after each
    for name, part in _parts(module):
        if name == "Linear":
            weights.append(_numbers(part.weight))
            biases.append(np.zeros(len(part.weight)) if part.bias is None else _numbers(part.bias))
            after.append([])
        elif name not in IDLE_NAMES:
            after[-1].append(name)
    if not weights or after[0]:
        raise SettingError(f"The module must start with a Linear layer, not {(after[0] or ['nothing'])[0]}.")
    between = {" and ".join(names) or "Identity" for names in after[1:-1]} or {"ReLU"}
    known = {module_name: name for name, module_name in MODULE_NAMES.items()}
    if len(between) > 1 or not between <= known.keys():
        raise SettingError(
            f"The module has {', '.join(sorted(between))} between its layers, but a Network has the same "
            f"one of these after every hidden layer: {', '.join(known)}."
        )
    if after[-1] and " and ".join(after[-1]) not in OUTPUT_NAMES.get(task, ()):
        raise SettingError(f"The module ends in {' and '.join(after[-1])}, which a {task} network does not.")
    return weights, biases, known[between.pop()]


def _parts(module: Any) -> Iterator[tuple[str, Any]]:
    """Only PyTorch's own classes are trusted, since a subclass's `forward` may do anything."""
    kind = type(module)
    if not kind.__module__.startswith("torch.nn.modules."):
        raise SettingError(
            f"What a {kind.__name__} computes can't be read. Pass a torch.nn.Sequential of its layers."
        )
    if kind.__name__ == "Sequential":
        for part in module:
            yield from _parts(part)
    else:
        yield kind.__name__, module


def _numbers(tensor: Any) -> Floats:
    on_cpu = tensor.detach().cpu()
    return np.asarray((on_cpu if on_cpu.element_size() >= 4 else on_cpu.float()).numpy())
