"""Engines run the same formulas: `reference` to be read, `native` to be fast, and `torch` on a GPU."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hotprop.engines import reference
from hotprop.engines.contract import Engine, Predictor
from hotprop.errors import HotpropWarning, SettingError
from hotprop.formulas import Floats
from hotprop.formulas.architecture import Architecture, Parameters

if TYPE_CHECKING:
    from hotprop.engines.torch.batched_ensemble import MemberHandle

ENGINES = ("auto", "native", "numpy")
DEVICES = ("cpu", "cuda")


def choose_engine(name: str, architecture: Architecture) -> Engine:
    if name not in ENGINES:
        raise SettingError(f"Unknown engine {name!r}. Choose from {', '.join(ENGINES)}.")
    if name == "native" and architecture.dtype != np.float32:
        raise SettingError(
            f"The native engine computes in float32, but this network is {architecture.dtype}. "
            'Use engine="numpy".'
        )
    if name == "numpy" or architecture.dtype != np.float32:
        return reference
    from hotprop.engines import native

    reason = native.unsupported_reason(architecture)
    if reason is None:
        return native
    if name == "native":
        raise SettingError(f'The native engine is unavailable: {reason}. Use engine="numpy".')
    warnings.warn(
        f"Using the slower NumPy engine, not the native one: {reason}.", HotpropWarning, stacklevel=4
    )
    return reference


def joint_predictor(parameters: Sequence[Parameters], shares: Floats) -> Predictor | None:
    """One that gives a weighted sum of the networks' logits in a single pass, if the native engine can."""
    from hotprop.engines import native

    architectures = [each.architecture for each in parameters]
    forms = {
        (each.dtype, each.input_scale, each.input_shift, each.inputs, each.outputs) for each in architectures
    }
    if (
        len(forms) > 1
        or architectures[0].dtype != np.float32
        or any(map(native.unsupported_reason, architectures))
    ):
        return None
    return native.Predictor(*parameters, shares=shares)


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise SettingError(f"Unknown device {device!r}. Choose from {', '.join(DEVICES)}.")
    if device != "cpu":
        from hotprop.engines.torch import find_device

        find_device(device)


def torch_engines(device: str, count: int = 1) -> list[MemberHandle]:
    """An engine for each of `count` networks of one architecture, which step together on PyTorch."""
    from hotprop.engines.torch import find_device

    found = find_device(device)
    from hotprop.engines.torch.batched_ensemble import BatchedEnsemble, MemberHandle

    ensemble = BatchedEnsemble(count, found)
    return [MemberHandle(ensemble, member) for member in range(count)]
