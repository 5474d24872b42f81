"""Engines run the same formulas: `arrays` to be read, `native` to be fast, and `tensors` on a GPU."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from hotprop.engines import arrays
from hotprop.engines.contract import Engine
from hotprop.errors import HotpropWarning, SettingError
from hotprop.formulas.architecture import Architecture

if TYPE_CHECKING:
    from hotprop.engines.tensors.team import Seat

ENGINES = ("auto", "native", "numpy")
DEVICES = ("cpu", "cuda")


def choose_engine(name: str, form: Architecture) -> Engine:
    if name not in ENGINES:
        raise SettingError(f"Unknown engine {name!r}. Choose from {', '.join(ENGINES)}.")
    if name == "native" and form.dtype != np.float32:
        raise SettingError(
            f'The native engine computes in float32, but this network is {form.dtype}. Use engine="numpy".'
        )
    if name == "numpy" or form.dtype != np.float32:
        return arrays
    from hotprop.engines import native

    reason = native.unsupported_reason(form)
    if reason is None:
        return native
    if name == "native":
        raise SettingError(f'The native engine is unavailable: {reason}. Use engine="numpy".')
    warnings.warn(
        f"Using the slower NumPy engine, not the native one: {reason}.", HotpropWarning, stacklevel=4
    )
    return arrays


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise SettingError(f"Unknown device {device!r}. Choose from {', '.join(DEVICES)}.")
    if device != "cpu":
        from hotprop.engines.tensors import find_device

        find_device(device)


def tensor_engines(device: str, count: int = 1) -> "list[Seat]":
    """An engine for each of `count` networks of one form, which take their steps together on PyTorch."""
    from hotprop.engines.tensors import find_device

    found = find_device(device)
    from hotprop.engines.tensors.team import Seat, Team

    team = Team(count, found)
    return [Seat(team, member) for member in range(count)]
