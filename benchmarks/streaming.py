"""Streaming against fitting in memory: peak memory, rows a second, and the loss on rows sorted by label.

    python benchmarks/streaming.py [--rows 20000000]

It writes about 3 GB to the temporary folder. The memory cap, RLIMIT_DATA, needs Linux.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from timing import print_heading, print_row

from hotprop import TableFiles
from hotprop.encoding.labelled import Dataset
from hotprop.encoding.roles import Roles
from hotprop.ensemble.options import Options
from hotprop.recipes.streaming import Limits, fit_stream, open_training_files
from hotprop.recipes.tables import fit_table

CAP = 1_500_000_000
FILES, FILES_IN_MEMORY = 20, 4
NUMBERS, SHOPS = 12, 200
SORTED_ROWS, SEEDS = 100_000, 3
# The sorted table then gets as little room, for its size, as a very large one gets by default.
TIGHT = Limits(sample_rows=10_000, shard_cells=100_000)
# A small network and one epoch give reading and shuffling the least training to hide behind.
QUICK = {"effort": "fast", "hidden_layers": (64, 64)}


def table(rows, seed):
    """Numbers, a category, and one of three labels, sorted by label."""
    random = np.random.default_rng(seed)
    x, shop = random.standard_normal((NUMBERS, rows), np.float32), random.integers(SHOPS, size=rows)
    logits = np.array([2 * x[0] * x[1], 2 * np.sin(2 * x[2]) + x[3], abs(x[4]) + np.cos(shop)])
    label = (logits + random.gumbel(size=logits.shape)).argmax(axis=0)
    frame = pl.DataFrame({f"x{at}": column for at, column in enumerate(x)} | {"shop": shop, "label": label})
    return frame.with_columns(pl.format("shop {}", "shop").alias("shop")).sort("label")


def fit_in_memory(paths, options):
    frame = pl.read_parquet(paths)
    return fit_table(Dataset(frame.drop("label"), frame["label"]), True, options)


def fit_streaming(paths, options, limits=None):
    files = TableFiles(paths)
    labelled, started = open_training_files(
        files, Roles.of(files.names, "label"), True, options, is_whole=False
    )
    return fit_stream(labelled, options, started, limits)


def measure(fit, paths, cap):
    """Rows trained on a second, over the whole fit and while training, and the peak resident bytes."""
    if cap:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    moments, start = [], time.perf_counter()

    def note_training(done, note):
        if "epoch" in note:
            moments.append(time.perf_counter())

    model = fit(paths, Options(epochs=1, progress=note_training, **QUICK))
    seconds, members = time.perf_counter() - start, len(model.networks)
    trained = members * model.record.rows - min(members, 2) * len(model.record.held_out.rows)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return (
        model.record.rows,
        trained / seconds,
        trained / (moments[-1] - moments[0]),
        1024 * int(peak.split()[1]),
    )


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def compare_speed(folder, rows):
    paths = [folder / f"part-{number:02}.parquet" for number in range(FILES)]
    for number, path in enumerate(paths):
        table(rows // FILES, number).write_parquet(path, compression="lz4")
    results = {
        "in memory": in_new_process(fit_in_memory, paths[:FILES_IN_MEMORY], None),
        f"streaming, capped at {CAP / 1e9} GB": in_new_process(fit_streaming, paths, CAP),
    }
    print_heading("fit", "rows", "rows/s, whole fit", "rows/s, training", "peak memory")
    for name, (count, whole, training, peak) in results.items():
        print_row(name, f"{count:,}", f"{whole:,.0f}", f"{training:,.0f}", f"{peak / 1e9:.2f} GB")
    theirs, ours = results.values()
    print_row("streaming / in memory", "", f"{ours[1] / theirs[1]:.0%}", f"{ours[2] / theirs[2]:.0%}", "")


def compare_loss(folder):
    paths, test = [], table(SORTED_ROWS, FILES + 1)
    for (label,), part in table(SORTED_ROWS, FILES).group_by("label", maintain_order=True):
        paths.append(folder / f"label-{label}.parquet")
        part.write_parquet(paths[-1])
    settings = [Options(epochs=8, seed=seed, **QUICK) for seed in range(SEEDS)]
    theirs, ours = (
        statistics.fmean(model.evaluate(test, test["label"])["log_loss"] for model in models)
        for models in (
            [fit_in_memory(paths, options) for options in settings],
            [fit_streaming(paths, options, TIGHT) for options in settings],
        )
    )
    print_heading("test log loss, a file for each label", "in memory", "streaming", "difference")
    print_row(
        f"{SORTED_ROWS:,} rows, {SEEDS} seeds", f"{theirs:.4f}", f"{ours:.4f}", f"{ours / theirs - 1:+.2%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        compare_loss(Path(scratch))  # first, so that both timed fits find their code compiled
        print()
        compare_speed(Path(scratch), rows)
