"""What files cost: a million-row CSV read and written beside Polars, and whole runs of the command line.

python benchmarks/files.py [--rows N]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import median_ratio, print_heading, print_row, side_by_side

from hotprop.data.tables import Table, writing_table


def tables(rows):
    """Each kind of table, and how it is saved."""
    random = np.random.default_rng(0)
    numbers = pl.DataFrame({f"x{index}": random.normal(100, 30, rows).round(4) for index in range(10)})
    mixed = numbers[:, :4].with_columns(
        count=random.integers(0, 1000, rows),
        city=pl.Series(["Oslo", "Lima", "Zürich", "Accra"])[random.integers(0, 4, rows)],
        day=np.datetime64("2020-01-01") + random.integers(0, 1500, rows).astype("timedelta64[D]"),
        member=random.random(rows) < 0.5,
        gappy=pl.Series(random.normal(size=rows).round(3)).scatter(np.arange(0, rows, 10), None),
    )
    return {
        "numbers": (numbers, {}),
        "mixed": (mixed, {}),
        "mixed, quoted, from Windows": (mixed, {"quote_style": "non_numeric", "line_terminator": "\r\n"}),
    }


def read_table(path):
    return Table(path).read()


def write_table(frame, path):
    with writing_table(path) as write:
        write(frame)


def compare(job, table, ours, theirs):
    seconds = side_by_side({"hotprop": ours, "polars": theirs})
    medians = (f"{statistics.median(each):.3f} s" for each in seconds.values())
    print_row(job, table, *medians, f"{median_ratio(seconds['hotprop'], seconds['polars']):.2f}x")


def time_tables(folder, rows):
    print_heading("job", f"table of {rows:,} rows", "hotprop", "Polars", "ratio")
    path, copy = folder / "table.csv", folder / "copy.csv"
    for name, (frame, form) in tables(rows).items():
        frame.write_csv(path, **form)
        compare("read", name, partial(read_table, path), partial(pl.read_csv, path, try_parse_dates=True))
        if not form:
            compare("write", name, partial(write_table, frame, copy), partial(frame.write_csv, copy))


def time_commands(folder):
    def hotprop(*arguments):
        subprocess.run(
            [sys.executable, "-m", "hotprop", *arguments], cwd=folder, check=True, capture_output=True
        )

    frame = tables(2000)["mixed"][0]
    frame.write_csv(folder / "train.csv")
    frame.head(100).write_csv(folder / "new.csv")
    hotprop("train", "train.csv", "--target", "x0", "-o", "model.safetensors")
    commands = {"--help": ["--help"], "predict, 100 rows": ["predict", "model.safetensors", "new.csv"]}
    print_heading("command", "whole process")
    for name, seconds in side_by_side(
        {name: partial(hotprop, *each) for name, each in commands.items()}
    ).items():
        print_row(name, f"{statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        time_tables(Path(name), rows)
        print()
        time_commands(Path(name))
