"""Gathering what the page says, and filling in its template."""

from collections import Counter
from typing import Any

import jinja2

import hotprop
from hotprop.encoding.table import TableEncoding
from hotprop.model import Model, Record
from hotprop.plots import Importance, Predictions
from hotprop.plots.axes import shortened
from hotprop.report import figures, scores, tables

FEW_ROWS = 100


def render(title: str, model: Model, predictions: Predictions | None, is_test: bool) -> str:
    record = model.record
    if predictions and (is_test or model.threshold):
        found = predictions.evaluate()
        beats_baseline = found.beats_baseline if is_test else record.beats_baseline
        record = Record(0, "", found.scores, found.baseline, beats_baseline, found.is_weighted)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hotprop.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": tables.percent, "shortened": shortened, "count": "{:,}".format}
    content = _table_content if isinstance(model.encoding, TableEncoding) else _image_content
    return environment.get_template("page.html").render(
        title=title,
        version=hotprop.__version__,
        task=model.target.task.title,
        model=model,
        record=record,
        predictions=predictions,
        is_test=is_test,
        is_few=predictions and len(predictions.rows) < FEW_ROWS,
        scores=scores.cards(record) + (scores.percent_errors(predictions) if predictions else []),
        interval=scores.interval(predictions) if predictions and is_test else None,
        quality=predictions and figures.quality(predictions),
        classes=predictions and model.target.classes and tables.classes(predictions),
        sizes=tables.by_size(predictions) if predictions and not model.target.classes else [],
        blend=tables.blend(model) if model.blend[1:] else None,
        parameters=sum(network.architecture.size for network in model.networks),
        learning=model.record.histories and figures.learning(model),
        endings=Counter(history.explain() for history in model.record.histories),
        layers=tables.layers(model.networks[0]),
        **content(model, predictions, is_test),
    )


def _table_content(model: Model, predictions: Predictions | None, is_test: bool) -> dict[str, Any]:
    encoding = model.encoding
    assert isinstance(encoding, TableEncoding)
    found = Importance.of(predictions) if predictions and predictions.X is not None else None
    identifiers = [at for at, column in enumerate(encoding.columns) if column.kind == "id"][:1]
    shown = identifiers + (found.columns if found else [])
    return {
        "unit": "row",
        "importance": found and figures.importance(found, is_test),
        "mistakes": predictions and tables.mistakes(predictions, shown),
        "columns": tables.columns(encoding),
    }


def _image_content(model: Model, predictions: Predictions | None, is_test: bool) -> dict[str, Any]:
    has_images = predictions and predictions.X is not None
    return {
        "unit": "image",
        "weights": figures.weights(model),
        "gallery": tables.gallery(predictions) if predictions and has_images else [],
        "mistakes": predictions and tables.mistakes(predictions, []),
    }
