"""Finding the network or the model in what a user passes to save, export, plot or serve."""

import numpy as np

from hotprop.encoding.images import ImageEncoding
from hotprop.errors import SettingError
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


def image_encoding(obj: object) -> ImageEncoding:
    if not isinstance(encoding := model_of(obj).encoding, ImageEncoding):
        raise SettingError("This needs a model of images, but this one was trained on a table.")
    return encoding


def networks_of(subject: Network | Model) -> tuple[Network, ...]:
    networks = subject.networks if isinstance(subject, Model) else (subject,)
    if not all(np.isfinite(network.parameters.flat).all() for network in networks):
        raise SettingError("The network's weights hold NaN or infinity, so it is of no use. Train it anew.")
    return networks
