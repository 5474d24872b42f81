"""Small tables, and limits so tight that they are streamed as large ones are."""

import numpy as np
import polars as pl

from hotprop import TableFiles
from hotprop.encoding.labelled import LabelledArray
from hotprop.encoding.roles import Roles
from hotprop.ensemble.options import Options
from hotprop.recipes.streaming import Limits, fit_stream, open_training_files

TIGHT = Limits(sample_rows=1000, shard_cells=10_000)


def options(**given):
    return Options(**{"effort": "fast", "hidden_layers": [16], "epochs": 3, "n_jobs": 1} | given)


def fit(source, target="label", classify=True, *, weight=None, drop=(), limits=TIGHT, held=None, **given):
    """`held` may give `group`, `time` or `validation`."""
    held = dict(held or {})
    validation = held.pop("validation", None)
    chosen = options(**given)
    if isinstance(source, np.ndarray):
        return fit_stream(LabelledArray(source, target, weight, classify, ()), chosen, limits=limits)
    files = TableFiles(source)
    roles = Roles.of(files.names, target, drop, chosen.categorical, weight, **held)
    table, started = open_training_files(files, roles, classify, chosen, is_whole=False)
    return fit_stream(table, chosen, started, limits, validation)


def table(rows=4000, seed=0):
    """Sorted by label."""
    random = np.random.default_rng(seed)
    a, b, noise = random.standard_normal((3, rows))
    town = random.choice(["Oslo", "Lima", "Pune"], rows)
    label = (a + a * b + (town == "Lima") + noise > 0).astype(int)
    return pl.DataFrame({"a": a, "b": b, "town": town, "label": label}).sort("label", maintain_order=True)


def write(frame, folder, files=3, suffix="parquet"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, part in enumerate(frame.iter_slices(-(-len(frame) // files))):
        getattr(part, f"write_{suffix}")(folder / f"part-{number}.{suffix}")
    return folder


def bits(model):
    return [network.parameters.flat.tobytes() for network in model.networks], model.record.scores
