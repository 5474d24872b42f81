"""The page's tables, as text."""

import os
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hotprop.data.cells import Typed, as_text
from hotprop.encoding.table import TableEncoding
from hotprop.formulas import Floats
from hotprop.model import Model
from hotprop.model.spread import USUAL_COVERAGE
from hotprop.model.subject import image_encoding
from hotprop.network import Network
from hotprop.plots import Predictions
from hotprop.plots.axes import shortened
from hotprop.plots.columns import column_title
from hotprop.report.pictures import picture_url

MAX_CLASSES = 20
MAX_COLUMNS = 100
MAX_TARGETS, SIZE_GROUPS = 3, 5
MAX_MISTAKES, MAX_PICTURES = 10, 24
MAX_CELLS = 8  # of a mistaken row
LONGEST_CELL = 40


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    numeric: range  # the columns to align to the right
    note: str = ""


def percent(share: float) -> str:
    """Never rounded up to certainty."""
    return ">99.99%" if 0.9999 < share < 1 else f"{share:.2%}"


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:z.4g}"


def weighted_median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def by_size(predictions: Predictions) -> list[TextTable]:
    """For each of a regression's first targets: its errors and coverage, from small predictions to large."""
    has_bounds = predictions.model.has_interval and (
        predictions.interval is not None or predictions.X is not None
    )
    known = replace(predictions, interval=predictions.bounds()) if has_bounds else predictions
    return [_by_size(known, target) for target in range(min(len(known.names), MAX_TARGETS))]


def _by_size(predictions: Predictions, target: int) -> TextTable:
    is_positive = predictions.y_true[:, target].min() > 0
    order = np.argsort(predictions.output[:, target], kind="stable")
    rows = []
    for part in map(predictions.part, np.array_split(order, min(SIZE_GROUPS, len(order)))):
        true, predicted = part.y_true[:, target], part.output[:, target]
        mean = partial(np.average, weights=part.weights)
        cells = {
            "Predicted": f"{amount(predicted[0])} to {amount(predicted[-1])}",
            "Rows": f"{len(true):,}",
            "Mean predicted": amount(mean(predicted)),
            "Mean true": amount(mean(true)),
            "MAE": amount(mean(abs(predicted - true))),
        }
        if is_positive:
            cells["Median % error"] = f"{weighted_median(abs(predicted / true - 1), part.weights):.1%}"
        if part.interval is not None:
            cells["Interval width"] = amount(mean(np.ptp(part.interval[:, target], axis=1)))
            cells["Coverage"] = f"{mean(part.is_covered()[:, target]):.1%}"
        rows.append(list(cells.values()))
    name = shortened(predictions.names[target], LONGEST_CELL)
    note = f"The rows of {name}, in equal groups by their prediction."
    if predictions.interval is not None:
        note += f" Coverage is the share of true values inside the {USUAL_COVERAGE:.0%} intervals."
    return TextTable(list(cells), rows, range(1, len(cells)), note)


def blend(model: Model) -> TextTable:
    rows = [[share.kind, size, f"{share.weight:.0%}"] for share, size in model.sizes()]
    return TextTable(["Kind", "Networks", "Weight"], rows, range(2, 3))


def classes(predictions: Predictions) -> TextTable:
    shown = predictions.most_confused(MAX_CLASSES)
    count = len(predictions.names)
    rows = [
        [
            shortened(predictions.names[at], LONGEST_CELL),
            f"{hits + misses:,.0f}" if hits + misses >= 10 else f"{hits + misses:.2g}",
            *(percent(hits / (hits + wrong)) if hits + wrong else "–" for wrong in (misses, alarms)),
        ]
        for at, (hits, misses, alarms, _) in zip(shown, predictions.tallies()[shown], strict=True)
    ]
    note = "Recall is the share of its rows that were found. Precision is how often choosing it was right."
    if count > len(shown):
        note += f" Shown: the {len(shown)} of {count:,} with the most mistakes."
    kind = "Label" if predictions.task.is_multilabel else "Class"
    size = "Rows" if (predictions.weights == 1).all() else "Weight"
    return TextTable([kind, size, "Recall", "Precision"], rows, range(1, 4), note)


def mistakes(predictions: Predictions, columns: list[int]) -> TextTable:
    """The worst rows, with their cells in `columns`, which are positions among the training columns."""
    worst = predictions.worst(MAX_MISTAKES)
    answers = [worst.answer(place) for place in range(len(worst.rows))]
    fields = [("Row", [f"{row + 1:,}" for row in worst.rows])]
    if worst.model.target.columns > 1:
        fields.append(("Output", [str(answer.output) for answer in answers]))
    fields.append(("True", [answer.true for answer in answers]))
    fields.append(("Predicted", [answer.predicted for answer in answers]))
    if worst.task.is_classification:
        fields.append(("Confidence", [percent(answer.confidence or 0) for answer in answers]))
    if answers and columns and worst.X is not None:
        fields += _cells(worst, columns)
    lines = zip(*([name, *cells] for name, cells in fields), strict=True)
    header, *rows = ([shortened(cell, LONGEST_CELL) for cell in line] for line in lines)
    return TextTable(header, rows, range(0))


def _cells(worst: Predictions, columns: list[int]) -> list[tuple[str, list[str]]]:
    schema = worst.model.encoding.schema
    chunk = worst.examples()
    positions = schema.positions_in(chunk)
    fields = []
    for at in columns[:MAX_CELLS]:
        if positions[at] < 0:
            continue
        name = schema.columns[at].name
        cells = chunk.cells(positions[at])
        is_float = isinstance(cells, Typed) and cells.values.dtype.kind == "f"
        spellings = as_text(cells).to_list()
        fields.append(
            (column_title(name), [f"{float(s):.6g}" if is_float and "." in s else s for s in spellings])
        )
    return fields


def gallery(predictions: Predictions) -> list[dict[str, Any]]:
    worst = predictions.worst(MAX_PICTURES)
    encoding = image_encoding(predictions.model)
    if not len(worst.rows):
        return []
    pictures = encoding.pictures(worst.inputs())
    images = worst.examples()
    names = map(_image_name, images if isinstance(images, list) else worst.rows, worst.rows, strict=True)
    return [
        {"url": picture_url(picture), "answer": worst.answer(place), "name": name}
        for place, (picture, name) in enumerate(zip(pictures, names, strict=True))
    ]


def _image_name(image: Any, row: int) -> str:
    if isinstance(image, str | os.PathLike):
        return str(Path(*Path(image).parts[-2:]))  # its folder is often its class
    return f"image {row + 1:,}"


def columns(encoding: TableEncoding) -> TextTable:
    shown = list(encoding.columns)
    note = ""
    if len(shown) > MAX_COLUMNS:
        kinds, counts = np.unique([column.kind for column in shown], return_counts=True)
        tally = ", ".join(f"{count:,} {kind}" for kind, count in zip(kinds, counts, strict=True))
        note = f"Shown: {MAX_COLUMNS} of {len(shown):,} columns ({tally}), with those left out first."
        shown = sorted(shown, key=lambda column: column.used)[:MAX_COLUMNS]
    rows = [
        [shortened(column_title(column.name), 60), column.kind, shortened(column.note, 200)]
        for column in shown
    ]
    return TextTable(["Column", "Read as", "Note"], rows, range(0), note)


def layers(network: Network) -> TextTable:
    architecture = network.architecture
    rows = []
    if architecture.embedding:
        learned = sum(network.parameters.named[name].size for name in architecture.embedding.shapes)
        rows.append(
            ["embedding", f"{architecture.inputs:,} → {architecture.widths[0]:,}", "look-up", f"{learned:,}"]
        )
    for layer, (inputs, units) in enumerate(pairwise(architecture.widths), start=1):
        function = architecture.task.link if layer == len(network.weights) else architecture.activation.name
        rows.append([str(layer), f"{inputs:,} → {units:,}", function, f"{units * (inputs + 1):,}"])
    return TextTable(["Layer", "Shape", "Function", "Parameters"], rows, range(3, 4))
