"""From files to a table of predictions, a batch at a time."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hotprop.data.cells import ArrowText, Cells, as_text
from hotprop.data.files import ReadOptions, TableFiles, writing_table
from hotprop.data.idx import find_idx_pairs, read_idx
from hotprop.data.images import find_images
from hotprop.data.names import find_columns
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.images.encoding import as_images
from hotprop.encoding.roles import References, naming_inputs
from hotprop.encoding.values import read_new
from hotprop.engines.contract import Inputs
from hotprop.errors import SettingError
from hotprop.files import PathLike, check_outputs, replacing
from hotprop.formulas import Array
from hotprop.model import Model
from hotprop.model.spread import USUAL_COVERAGE, check_levels, levels_of
from hotprop.storage.model_file import find_model
from hotprop.wording import printable, warn
from hotprop.workflows.inputs import (
    Data,
    Log,
    Paths,
    check_reads,
    find_data,
    silent,
    take_settings,
)

MAX_PREVIEWED = 100
IMAGES_AT_ONCE = 256

Columns = dict[str, Any]


class _Encoded(NamedTuple):
    inputs: Inputs
    flagged: Array  # rows that are out of range, or blank images
    ids: Columns


def predict(
    model: Any,
    data: Paths,
    output: PathLike | None = None,
    *,
    ids: References = (),
    threshold: float | None = None,
    pos_label: Any = None,
    coverage: float | None = None,
    quantiles: Sequence[float] | None = None,
    preview: PathLike | None = None,
    log: Log = silent,
    **reading: Any,
) -> None:
    """Write a row for each row or image, as CSV on standard output if there is no `output`.

    `model` may be a file's name, and `reading` is as for `TableFiles`.
    """
    options = take_settings(reading, ReadOptions, is_last=True)
    model, model_files = find_model(model)
    encoding = model.encoding
    is_images = isinstance(encoding, ImageEncoding)
    found = find_data(data, log)
    check_reads(model, found)
    model = model.with_threshold(threshold, pos_label)
    if preview and not is_images:
        raise SettingError("`preview` shows images, but the model was trained on a table.")
    levels = _named_levels(model, coverage, quantiles)
    check_outputs([(output, "table"), (preview, "picture")], [*model_files, *found.paths])
    if rule := model.target.threshold_in_words():
        log(rule)

    if found.kind == "tables":
        chunks = _encoded_tables(model, found, options, ids)
    else:
        chunks = _encoded_images(model, found, ids)
    is_shown = output is None and sys.stdout.isatty()
    rows = flagged = 0
    seen: list[Array] = []
    with writing_table(output) as write:
        for encoded in chunks:
            for columns in _predicted(model, encoded, levels):
                write(_for_a_terminal(columns) if is_shown else columns)
            rows += len(encoded.flagged)
            flagged += int(encoded.flagged.sum())
            if preview:
                seen.extend(encoded.inputs[: MAX_PREVIEWED - len(seen)])
    if flagged and is_images:
        warn(f"{flagged:,} of {rows:,} images are blank, so they have no prediction.")
    elif flagged:
        warn(f"{flagged:,} of {rows:,} rows lie outside the training data. See the column out_of_range.")
    if preview and isinstance(encoding, ImageEncoding):
        with replacing(preview, "picture") as scratch:
            encoding.preview(np.array(seen)).save(scratch, "PNG")
        log(f"Wrote {preview}: the first {len(seen)} image(s) as the network saw them.")
    if output:
        log(f"Wrote {rows:,} predictions to {output}.")


def _predicted(model: Model, encoded: _Encoded, levels: dict[str, float]) -> Iterator[Columns]:
    for rows, inputs in model.batches(encoded.inputs):
        answers = _answers(model, inputs, levels)
        flags = encoded.flagged[rows]
        if not isinstance(model.encoding, ImageEncoding):
            answers["out_of_range"] = flags
        else:
            if flags.any():
                answers = {name: np.ma.array(column, mask=flags) for name, column in answers.items()}
            answers["blank"] = flags
        ids = {
            f"{name}_input" if name in answers else name: cells[rows] for name, cells in encoded.ids.items()
        }
        yield ids | answers


def _for_a_terminal(columns: Columns) -> Columns:
    """Names, labels and carried cells are others' text, which a terminal must show and not obey."""

    def shown(column: Any) -> Any:
        if isinstance(column, np.ndarray) and column.dtype != object:
            return column
        cells = column if isinstance(column, list) else column.tolist()
        return [printable(cell) if cell else None for cell in cells]

    return {printable(name): shown(column) for name, column in columns.items()}


def _encoded_tables(model: Model, data: Data, options: ReadOptions, ids: References) -> Iterator[_Encoded]:
    encoding = model.encoding
    schema = model.encoding.schema
    files = schema.reopen(TableFiles(data.paths, options))
    read = read_new(naming_inputs(schema, files.names, find_columns(ids, files.names)), files)
    for values in read if isinstance(encoding, ImageEncoding) else encoding.watch(read):
        chunk = values.chunk
        names = chunk.names or ()
        carried = {str(names[at]): _spelt(chunk.cells(at)) for at in find_columns(ids, names)}
        if isinstance(encoding, ImageEncoding):
            yield _Encoded(*encoding.transform(as_images(values, encoding.source_shape)), carried)
        else:
            yield _Encoded(encoding.encode(values), encoding.unfamiliar(values), carried)


def _spelt(cells: Cells) -> Any:
    if isinstance(cells, ArrowText):
        return cells.array
    return [cell or None for cell in as_text(cells).to_list()]


def _encoded_images(model: Model, data: Data, ids: References) -> Iterator[_Encoded]:
    if ids:
        raise SettingError(f"`ids` names a column of a table, but {data} holds {data.kind}.")
    if data.kind == "images":
        files = [file for path in data.paths for file in (find_images(path) if path.is_dir() else [path])]
        for start in range(0, len(files), IMAGES_AT_ONCE):
            some = files[start : start + IMAGES_AT_ONCE]
            yield _Encoded(
                *model.encode_with_blanks(some),
                {"file": [str(file).encode(errors="replace").decode() for file in some]},
            )
        return
    for images in map(read_idx, map(_images_file, data.paths)):
        yield _Encoded(*model.encode_with_blanks(images), {"image": np.arange(len(images))})


def _images_file(path: Path) -> Path:
    """Of a folder, the test images if it has them."""
    if not path.is_dir():
        return path
    pairs = find_idx_pairs(path)
    return (pairs.get("test") or pairs["train"]).images


def _answers(model: Model, inputs: Inputs, levels: dict[str, float]) -> Columns:
    output = model.output_of_encoded(inputs)
    target = model.target
    if len(target.classes) == 1:
        probabilities = np.ascontiguousarray(target.probabilities(output).T, np.float32)
        names = [f"probability_{label}" for label in target.classes[0].tolist()]
        return {
            "prediction": _writable(target.decide(output)),
            **dict(zip(names, probabilities, strict=True)),
        }
    parts = {"prediction": target.decide(output)}
    if target.classes:
        parts["probability"] = output.astype(np.float32)
    elif levels:
        found = model.quantiles_of_encoded(inputs, list(levels.values()), output)
        parts |= dict(zip(levels, np.moveaxis(found, -1, 0), strict=True))
    suffixes = [""]
    if target.columns > 1:
        suffixes = [f"_{name}" for name in target.names or range(1, target.columns + 1)]
    return {
        part + suffix: _writable(column)
        for part, values in parts.items()
        for suffix, column in zip(suffixes, values.reshape(len(output), -1).T, strict=True)
    }


def _writable(values: Array) -> Array:
    return values if values.dtype.kind in "biuf" else np.array(list(map(str, values.tolist())), object)


def _named_levels(
    model: Model, coverage: float | None, quantiles: Sequence[float] | None
) -> dict[str, float]:
    """The quantiles to write, by their columns' names."""
    for name, given in {"coverage": coverage, "quantiles": quantiles}.items():
        if given is not None and model.target.classes:
            raise SettingError(f"`{name}` is for regression, but this task is {model.task}.")
    levels = {}
    if coverage is not None or model.has_interval:
        ends = levels_of(USUAL_COVERAGE if coverage is None else coverage)
        levels = dict(zip(("lower", "upper"), ends, strict=True))
    return levels | {
        f"quantile_{level}": level for level in ([] if quantiles is None else check_levels(quantiles))
    }
