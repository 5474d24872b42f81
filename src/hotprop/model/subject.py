"""Finding the network or the model in what a user passes to save, export, plot or serve."""

import math
from typing import Any, Self, cast

import numpy as np

from hotprop.checks import check_inputs
from hotprop.encoding.bounds import UNBOUNDED
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.engines.contract import Inputs
from hotprop.errors import SettingError
from hotprop.formulas import Array
from hotprop.model.model import Model
from hotprop.network import Network


def fitted(obj: object) -> Network | Model:
    """The object itself, or the model inside an estimator."""
    inner = getattr(obj, "model_", obj)
    if isinstance(inner, Network | Model):
        return inner
    name = type(obj).__name__
    if any(base.__module__.startswith("hotprop.estimators") for base in type(obj).__mro__):
        raise SettingError(f"This {name} is not fitted yet. Call fit first.")
    raise SettingError(
        f"Expected a hotprop Network, Model or fitted estimator, but got a {name}. "
        "From a search or a pipeline, pass the hotprop estimator inside it."
    )


def model_of(obj: object) -> Model:
    if not isinstance(model := fitted(obj), Model):
        raise SettingError("A bare Network knows no columns or classes. Pass a fitted estimator or a Model.")
    return model


class BareModel(Model):
    """A `Network` as the plots see it: it reads its rows as they are, and numbers its classes."""

    @classmethod
    def of(cls, network: Network) -> Self:
        task, outputs = network.architecture.task, network.architecture.outputs
        is_flat = task.has_class_indices or outputs == 1
        if not task.is_classification:
            centre, scale, low, high = ((value,) * outputs for value in (0.0, 1.0, -UNBOUNDED, UNBOUNDED))
            target = TargetEncoding(task, None, is_flat, centre=centre, scale=scale, low=low, high=high)
        else:
            classes = (np.arange(outputs),) if task.has_class_indices else (np.arange(2),) * outputs
            target = TargetEncoding(task, None, is_flat, classes)
        return cls(cast(ImageEncoding, None), target, (network.frozen(),))

    def encode_with_blanks(self, X: Any) -> tuple[Inputs, Array]:
        inputs = check_inputs(X, self.networks[0].architecture)
        return inputs, np.zeros(inputs.shape[0], bool)


def image_shape(model: Model) -> tuple[int, int, int]:
    """A bare network's inputs are taken for a square of grey pixels."""
    if not isinstance(model, BareModel):
        return image_encoding(model).shape
    inputs = model.networks[0].widths[0]
    if (side := math.isqrt(inputs)) ** 2 != inputs:
        raise SettingError(f"This plot shows square images, but the network has {inputs} inputs.")
    return side, side, 1


def as_model(obj: object) -> Model:
    return BareModel.of(found) if isinstance(found := fitted(obj), Network) else found


def image_encoding(obj: object) -> ImageEncoding:
    if not isinstance(encoding := model_of(obj).encoding, ImageEncoding):
        raise SettingError("This needs a model of images, but this one was trained on a table.")
    return encoding


def networks_of(subject: Network | Model) -> tuple[Network, ...]:
    networks = subject.networks if isinstance(subject, Model) else (subject,)
    if not all(np.isfinite(network.parameters.flat).all() for network in networks):
        raise SettingError("The network's weights hold NaN or infinity, so it is of no use. Train it anew.")
    return networks
