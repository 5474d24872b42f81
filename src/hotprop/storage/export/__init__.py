"""A network or a model as an ONNX graph, from raw inputs to predictions."""

from collections.abc import Sequence

from hotprop.extras import require_library
from hotprop.files import PathLike, replacing
from hotprop.model.subject import fitted


def export_onnx(subject: object, path: PathLike, quantiles: Sequence[float] | None = None) -> None:
    """Write a Network, a Model or a fitted estimator as one ONNX file. A failure leaves the old file whole.

    A model of an array has one input, "X", of that array's dtype. A model of a frame has an input of shape
    (n, 1) for each column: double for numbers and booleans, and string for the rest. The output is what
    `predict_proba` gives or, for regression, `predict`. With `quantiles`, a second output is what
    `predict_quantiles` gives for them.
    """
    require_library("onnx", "onnx", "Exporting")
    from hotprop.storage.export.models import as_onnx

    with replacing(path, "ONNX") as scratch:
        scratch.write_bytes(as_onnx(fitted(subject), quantiles).SerializeToString())
