"""Checks on the arguments of `train`."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotprop.checks import check_examples, check_weights
from hotprop.engines import check_device, torch_engines
from hotprop.engines.contract import Examples, Trainers
from hotprop.errors import HotpropError, SettingError, ShapeError
from hotprop.formulas import Array
from hotprop.formulas.architecture import Architecture
from hotprop.formulas.distortion import Distortion
from hotprop.formulas.optimizers import Optimizer
from hotprop.formulas.schedules import Schedule
from hotprop.network import Network
from hotprop.training.scheduler import Curve

PRECISIONS = ("float32", "bfloat16")


def check_rows(rows: Any, examples: Examples) -> tuple[Array, Examples]:
    """The rows to train on, and the examples with their weights scaled to a mean of 1 over those rows."""
    count = len(examples.targets)
    if rows is None:
        return np.arange(count, dtype=np.int64), examples
    chosen = np.asarray(rows)
    is_list = chosen.ndim == 1 and chosen.dtype.kind in "iu" and chosen.size
    if not (is_list and chosen.min() >= 0 and chosen.max() < count):
        raise ShapeError(f"rows must be a list of one or more row numbers from 0 to {count - 1}.")
    if examples.weights is not None:
        weights = np.zeros_like(examples.weights)
        weights[chosen] = check_weights(examples.weights[chosen], len(chosen))
        examples = examples._replace(weights=weights)
    return chosen.astype(np.int64), examples


def check_validation(validation: Sequence[Any] | None, architecture: Architecture) -> Examples | None:
    if validation is None:
        return None
    if not (isinstance(validation, tuple | list) and len(validation) in (2, 3)):
        raise SettingError("validation must be (X, y) or (X, y, sample_weight).")
    X, y, sample_weight = [*validation, None][:3]
    try:
        return check_examples(X, y, sample_weight, architecture)
    except HotpropError as error:
        raise type(error)(f"In the validation data: {error}") from None


def check_engine(engine: str | Trainers, device: str) -> str | Trainers:
    if device == "cpu" and engine != "torch":
        return engine
    if device == "cuda" and engine not in ("auto", "torch"):
        raise SettingError(f'The {engine} engine runs on the CPU. With device="cuda", leave engine out.')
    check_device(device)
    return torch_engines(device)[0]


def check_optimizer(optimizer: Optimizer) -> None:
    if not isinstance(optimizer, Optimizer):
        raise SettingError(f"optimizer must be an object such as hotprop.Adam(1e-3), not {optimizer!r}.")
    optimizer.check()


def check_curve(curve: str | Curve | None, name: str) -> Curve | None:
    if isinstance(curve, str):
        return Schedule(curve)
    if curve is not None and not callable(curve):
        raise SettingError(f"{name} must be a name, a hotprop.Schedule or a function, not {curve!r}.")
    return curve


def check_time_limit(seconds: float | None) -> float:
    if seconds is not None and math.isnan(seconds):
        raise SettingError("time_limit must be a number of seconds or None, not NaN.")
    return math.inf if seconds is None else seconds


def check_counts(least: int, **counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, numbers.Integral) or count < least:
            raise SettingError(f"{name} must be a whole number of at least {least}, not {count!r}.")


def check_shares(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share < 1:
            raise SettingError(f"{name} must be at least 0 and below 1, not {share!r}.")


def check_combination(
    net: Network,
    validation: Sequence[Any] | None,
    patience: int | None,
    label_smoothing: float,
    distortion: Distortion | None,
    precision: str,
) -> None:
    architecture = net.architecture
    if not net.parameters.flat.flags.writeable:
        raise SettingError("This network is read-only. Train net.copy() instead.")
    if patience and validation is None:
        raise SettingError("patience watches the validation loss, so it needs validation=(X, y).")
    if label_smoothing and not architecture.task.is_classification:
        raise SettingError("label_smoothing is for classification; this is a regression network.")
    if distortion and math.prod(distortion.shape) != architecture.inputs:
        raise ShapeError(
            f"The distortion is for images of shape {distortion.shape}, "
            f"but X has {architecture.inputs} columns."
        )
    if precision not in PRECISIONS:
        raise SettingError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
