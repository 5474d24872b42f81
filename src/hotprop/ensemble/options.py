"""What the user may say about a fit, and the data that comes with X and y."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hotprop.engines import check_device
from hotprop.errors import SettingError
from hotprop.formulas.activations import Activation
from hotprop.formulas.losses import Loss, find_loss
from hotprop.formulas.optimizers import OPTIMIZERS, Optimizer
from hotprop.model import Model
from hotprop.training.progress import Reporter

EFFORTS = ("fast", "balanced", "best")
MAX_NETWORKS = 1000


@dataclass(frozen=True)
class Options:
    """None leaves the choice to the recipe."""

    effort: str = "balanced"
    hidden_layers: Sequence[int] | None = None
    activation: str | Activation | None = None
    optimizer: str | Optimizer | None = None
    learning_rate: float | None = None
    dropout: float | None = None
    weight_decay: float | None = None
    n_networks: int | None = None
    loss: str | Loss | None = None
    epochs: int | None = None
    batch_size: int | None = None
    time_limit: float | None = None
    class_weight: str | Mapping[Any, float] | None = None
    categorical: Sequence[Any] = ()
    augment: bool = True
    seed: int = 0
    n_jobs: int | None = None
    progress: bool | Reporter = False
    device: str = "cpu"
    init: Model | None = None
    checkpoint: str | os.PathLike[str] | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        if self.effort not in EFFORTS:
            raise SettingError(f"Unknown effort {self.effort!r}. Choose from {', '.join(EFFORTS)}.")
        if not isinstance(self.optimizer, Optimizer | None) and self.optimizer not in OPTIMIZERS:
            raise SettingError(f"Unknown optimizer {self.optimizer!r}. Choose from {', '.join(OPTIMIZERS)}.")
        kinds = {"learning_rate": numbers.Real, "time_limit": numbers.Real} | dict.fromkeys(
            ("epochs", "batch_size", "n_networks"), numbers.Integral
        )
        for name, kind in kinds.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, kind) and float(value) > 0):
                whole = "whole " * (kind is numbers.Integral)
                raise SettingError(f"`{name}` must be a {whole}number above 0, not {value!r}.")
        for name, limit in {"dropout": 1, "weight_decay": math.inf}.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < limit):
                raise SettingError(f"`{name}` must be 0 or more, and below {limit}; got {value!r}.")
        if (self.n_networks or 0) > MAX_NETWORKS:
            raise SettingError(f"`n_networks` is {self.n_networks:,}; the limit is {MAX_NETWORKS:,}.")
        if self.loss not in (None, "auto"):
            find_loss(self.loss)
        widths = np.atleast_1d(() if self.hidden_layers is None else self.hidden_layers)
        if widths.size and not (widths.ndim == 1 and widths.dtype.kind in "iu" and widths.min() > 0):
            raise SettingError(
                f"`hidden_layers` must be widths of 1 or more, such as (128, 64); got {self.hidden_layers!r}."
            )
        if self.n_jobs == 0 or not isinstance(self.n_jobs, numbers.Integral | None):
            raise SettingError(
                f"`n_jobs` must be a number of cores, or -1 or None for all; got {self.n_jobs!r}."
            )
        check_device(self.device)
