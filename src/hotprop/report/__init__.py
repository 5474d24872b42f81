"""One self-contained HTML page about a fitted model: how good it is, where it fails, and how it was made."""

from typing import Any

from hotprop.errors import SettingError
from hotprop.extras import require_library
from hotprop.files import PathLike, replacing
from hotprop.model.subject import model_of
from hotprop.plots import Predictions

__all__ = ["require_libraries", "write_report"]


def require_libraries() -> None:
    """Fail now if a report couldn't be written later, such as after a long fit."""
    for library in ("matplotlib", "jinja2"):
        require_library(library, "plot", "A report")


def write_report(
    path: PathLike,
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    title: str = "Model report",
    sample_weight: Any = None,
    training: tuple[Any, Any] | None = None,
    threshold: float | None = None,
    pos_label: Any = None,
) -> None:
    """Write the page for a Model or fitted estimator.

    Args:
        X, y, sample_weight: test rows. Without them, the page is about the rows held out during the fit.
        training: the fit's own `(X, y)`, from which to show those rows and to measure importance.
        threshold, pos_label: the answer is that class above that probability, if not as the model has it.
    """
    require_libraries()
    if (X is None) != (y is None) or (X is None and sample_weight is not None):
        raise SettingError("Give both X and y of the test rows, or neither and no sample_weight.")
    from hotprop.report.page import render

    model = model_of(model).with_threshold(threshold, pos_label)
    predictions = None
    with replacing(path, "report") as scratch:
        if X is not None:
            predictions = Predictions.of(model, X, y, sample_weight)
        elif model.record.held_out is not None:
            predictions = Predictions.held_out(model, training)
        # A file name that isn't valid Unicode must not cost the whole page.
        scratch.write_text(render(title, model, predictions, X is not None), "utf-8", errors="replace")
