"""hotprop predict"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hotprop.cli.console import say
from hotprop.cli.models import check_reads, load_model
from hotprop.cli.predictions import Predictor
from hotprop.cli.settings import settings_from
from hotprop.cli.sources import Source, find_source
from hotprop.cli.table_inputs import TableInputs
from hotprop.data.idx import find_idx_pairs, read_idx
from hotprop.data.images import find_images
from hotprop.data.tables import ReadOptions, writing_table
from hotprop.errors import SettingError
from hotprop.files import check_outputs
from hotprop.model import Model

Batch = tuple[Any, list[pl.Series]]  # the model's input, and the columns that name its rows

_IMAGES_AT_ONCE = 256


def run(args: Namespace) -> None:
    model, source = load_model(args.model), find_source(args.data)
    check_reads(model, source)
    predictor = Predictor(model, args.threshold, args.coverage, args.preview)
    check_outputs([(args.output, "table"), (args.preview, "picture")], [args.model, *source.paths])
    with writing_table(args.output) as write:
        for X, ids in _batches(model, source, args):
            write(_side_by_side(ids, predictor.columns(X)))
    predictor.finish()
    if args.output:
        say(f"Wrote {predictor.rows:,} predictions to {args.output}.")


def _batches(model: Model, source: Source, args: Namespace) -> Iterator[Batch]:
    if source.kind == "tables":
        inputs, reading = TableInputs.of(model), settings_from(args, ReadOptions)
        for path in source.paths:
            yield from inputs.batches(path, reading, args.id)
    elif args.id:
        raise SettingError(f"--id names a column of a table, but {source} holds {source.kind}.")
    elif source.kind == "images":
        files = [file for path in source.paths for file in (find_images(path) if path.is_dir() else [path])]
        for start in range(0, len(files), _IMAGES_AT_ONCE):
            some = files[start : start + _IMAGES_AT_ONCE]
            yield some, [pl.Series("file", [str(file).encode(errors="replace").decode() for file in some])]
    else:
        for path in source.paths:
            images = read_idx(_images_file(path))
            yield images, [pl.Series("image", np.arange(len(images)))]


def _images_file(path: Path) -> Path:
    """Of a folder, the test images if it has them."""
    if not path.is_dir():
        return path
    pairs = find_idx_pairs(path)
    return (pairs.get("test") or pairs["train"]).images


def _side_by_side(ids: list[pl.Series], answers: list[pl.Series]) -> pl.DataFrame:
    taken = {column.name for column in answers}
    return pl.DataFrame([*(c.alias(f"{c.name}_input") if c.name in taken else c for c in ids), *answers])
