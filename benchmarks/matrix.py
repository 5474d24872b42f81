"""Look for cases that hotprop loses, through every interface: python benchmarks/matrix.py

Limit the cores with `taskset -c 0`, which holds for the peers too, and force AVX2 with HOTPROP_ISA=avx2.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from epoch_peers import Workload, hotprop_epoch, jax_epoch, sklearn_epoch, torch_epoch
from epochs import random_workload
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from timing import geometric_mean, median_ratio, print_heading, print_row, side_by_side

import hotprop

# Rows, columns, hidden layers, epochs and batch size.
SMALL_FITS = [(700, 20, [64], 50, 32), (700, 6, [32, 32], 100, 16), (700, 45, [100], 200, 200)]
EDGES = [
    Workload(100, [4, 8, 3], 16),
    Workload(1_000_000, [8, 32, 1], 1024, "binary"),
    Workload(2000, [20, 64, 1], 1, "regression"),
    Workload(2000, [784, 128, 10], 4),
    Workload(20_000, [100, 128, 14], 64, "multilabel"),
    Workload(20_000, [30, 128, 128, 4], 128, "regression"),
    Workload(5000, [5000, 128, 2], 128),
    Workload(8192, [128, 256, 1000], 256),
    Workload(4096, [256, 2048, 2048, 10], 1024),
    Workload(40_960, [54, 256, 256, 7], 4096),
    Workload(20_000, [784, 256, 10], 128, form="uint8"),
    Workload(10_000, [5000, 128, 20], 128, form="sparse"),
    Workload(10_000, [1000, 128, 1], 128, "binary", form="one-hot"),
]
PEERS = {"jax": jax_epoch, "torch": torch_epoch, "sklearn": sklearn_epoch}
SKLEARN_SCRIPT = """
import sys, pandas
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
X = pandas.read_csv(sys.argv[1])
y = X.pop("label")
columns = make_column_transformer((OneHotEncoder(sparse_output=False), ["kind"]), remainder=StandardScaler())
make_pipeline(columns, MLPClassifier(early_stopping=True)).fit(X, y)
"""


def epochs(options):
    random = np.random.default_rng(options.seed)
    print(f"Milliseconds an epoch. The last {options.random} are drawn with --seed {options.seed}\n")
    print_heading("case", "hotprop", *PEERS, "fastest peer ÷ hotprop")
    ratios = []
    for case in [*EDGES, *(random_workload(random) for _ in range(options.random))]:
        data, makers = case.data(), {"hotprop": hotprop_epoch} | PEERS
        seconds = side_by_side({name: make(case, *data) for name, make in makers.items()}, 3, 0.05)
        ratios.append(min(median_ratio(seconds[name], seconds["hotprop"]) for name in PEERS))
        print_row(
            case, *(f"{1e3 * statistics.median(each):.2f}" for each in seconds.values()), f"{ratios[-1]:.2f}"
        )
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


def scaling(options):
    def ratio(first, second):
        return median_ratio(*side_by_side({"first": first, "second": second}).values())

    for case in Workload(30_000, [784, 128, 10], 128), Workload(30_000, [54, 256, 256, 256, 7], 256):
        one, two = (hotprop_epoch(case, *case.data(), threads=threads) for threads in (1, 2))
        print(f"{case}: two threads are {ratio(one, two):.2f} times as fast as one.")
    for batch in (64, 256):
        cases = [Workload(rows, [50, 128, 128, 5], batch) for rows in (1_000_000, 100_000)]
        large, small = (hotprop_epoch(case, *case.data()) for case in cases)
        print(f"{cases[0]}: {ratio(large, small):.1f} times as long as a tenth of the rows.")
    tracemalloc.start()
    large()
    print(f"That epoch needs {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB beyond the data.")
    tracemalloc.stop()
    random, seconds = np.random.default_rng(options.seed), []
    for _ in range(20):
        case = random_workload(random)._replace(rows=1, task="multiclass")
        epoch, start = hotprop_epoch(case, *case.data()), time.perf_counter()
        epoch()
        seconds.append(time.perf_counter() - start)
    print(f"A first step at new layer sizes takes at most {max(seconds):.3f} s.")


def small_fits(_):
    print("Milliseconds a fit, at equal layers, epochs and batch size (MLPClassifier ÷ hotprop)\n")
    print_heading("rows × columns", "layers", "epochs", "batch", "MLPClassifier", "fast", "balanced")
    for rows, columns, layers, passes, batch in SMALL_FITS:
        X, y = Workload(rows, [columns, 3], 0).data()
        models = {"theirs": MLPClassifier(layers, max_iter=passes, n_iter_no_change=passes, batch_size=batch)}
        for effort in "fast", "balanced":
            models[effort] = hotprop.Classifier(effort, hidden_layers=layers, epochs=passes, batch_size=batch)
        fits = {name: partial(model.fit, X.astype(float), y) for name, model in models.items()}
        theirs, *ours = side_by_side(fits).values()
        cells = (f"{1e3 * statistics.median(each):.0f} ({median_ratio(theirs, each):.1f})" for each in ours)
        print_row(
            f"{rows} × {columns}", layers, passes, batch, f"{1e3 * statistics.median(theirs):.0f}", *cells
        )


def search(_):
    X, y = Workload(1000, [20, 3], 0).data()
    layers = [(width,) * depth for width in range(16, 176, 16) for depth in (1, 2)]
    sizes = [16, 32, 64, 128, 200]
    theirs = (
        MLPClassifier(max_iter=20, n_iter_no_change=20),
        {"hidden_layer_sizes": layers, "batch_size": sizes},
    )
    searches = {"MLPClassifier": theirs} | {
        effort: (hotprop.Classifier(effort, epochs=20), {"hidden_layers": layers, "batch_size": sizes})
        for effort in ("fast", "balanced")
    }
    print("Seconds for a 100-candidate, 3-fold GridSearchCV on 1,000 rows, at 20 epochs\n")
    print_heading("n_jobs", *searches)
    for jobs in (1, 2):
        fits = {
            name: partial(GridSearchCV(*each, cv=3, n_jobs=jobs).fit, X, y) for name, each in searches.items()
        }
        print_row(jobs, *(f"{each[0]:.2f}" for each in side_by_side(fits, rounds=1).values()))


def command_line(_):
    import pandas as pd

    def seconds(*command, **environment):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *command], check=True, capture_output=True, env=os.environ | environment
        )
        return f"{time.perf_counter() - start:.2f}"

    print("Seconds for a whole process that trains on a CSV file with a text column\n")
    print_heading("rows × columns", "fast, cold cache", "fast", "balanced", "scikit-learn pipeline")
    for rows, columns in (100, 4), (10_000, 30), (1000, 5000), (1_000_000, 10):
        X, y = Workload(rows, [columns, 3], 0).data()
        with tempfile.TemporaryDirectory() as folder:
            path, kinds = Path(folder, "table.csv"), np.array(["low", "middle", "high"])
            pd.DataFrame(X.round(3)).assign(kind=kinds[np.digitize(X[:, 0], [-1, 1])], label=y).to_csv(
                path, index=False
            )
            train = (
                "-m",
                "hotprop",
                "train",
                path,
                "--target",
                "label",
                "-o",
                Path(folder, "model.safetensors"),
            )
            ours = [
                seconds(*train, "--effort", effort, HOTPROP_CACHE=folder)
                for effort in ("fast", "fast", "balanced")
            ]
            print_row(f"{rows:,} × {columns:,}", *ours, seconds("-c", SKLEARN_SCRIPT, path))


def main():
    parts = {part.__name__: part for part in (epochs, scaling, small_fits, search, command_line)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    parser.add_argument("--random", type=int, default=4, help="how many cases to draw at random")
    parser.add_argument("--seed", type=int, default=int(time.time()))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"
    for name in options.parts:
        parts[name](options)
        print()


if __name__ == "__main__":
    main()
