"""Time prediction beside ONNX Runtime, scikit-learn and CatBoost: python benchmarks/prediction.py"""

import argparse
import statistics
import time
import warnings
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
from epoch_peers import Workload
from epochs import random_workload
from onnx import TensorProto, helper, numpy_helper
from sklearn.neural_network import MLPClassifier
from timing import geometric_mean, median_ratio, print_heading, print_row, side_by_side

import hotprop
from hotprop.cores import usable_cores

NETWORKS = [[784, 128, 10], [16, 64, 64, 3], [54, 256, 256, 256, 7]]
ROWS = [1, 8, 32, 100, 300, 1000, 10_000]


def onnx_predictor(net, threads):
    """The leanest graph, which ONNX Runtime fuses fully. hotprop's own export has checks besides."""
    nodes, constants, h = [], [], "X"
    for layer, (weights, biases) in enumerate(zip(net.weights, net.biases, strict=True), start=1):
        constants += [
            numpy_helper.from_array(weights, f"W{layer}"),
            numpy_helper.from_array(biases, f"b{layer}"),
        ]
        nodes.append(helper.make_node("Gemm", [h, f"W{layer}", f"b{layer}"], [f"z{layer}"], transB=1))
        h, function = f"h{layer}", "Softmax" if layer == len(net.weights) else "Relu"
        nodes.append(helper.make_node(function, [f"z{layer}"], [h]))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, net.widths[end]])]
        for name, end in (("X", 0), (h, -1))
    ]
    graph = helper.make_graph(nodes, "network", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda X: session.run([h], {"X": X})[0]


def predictors(widths):
    net, (X, y) = hotprop.Network(widths, "multiclass", seed=0), Workload(2000, widths, 0).data()
    mlp = MLPClassifier(widths[1:-1]).partial_fit(X, y, classes=np.arange(widths[-1]))
    runtimes = {
        f"onnx, {threads} thr.": onnx_predictor(net, threads) for threads in sorted({1, usable_cores()})
    }
    for predict in runtimes.values():
        np.testing.assert_allclose(predict(X), net.predict_proba(X), atol=1e-5)
    return {"hotprop": net.predict_proba, **runtimes, "sklearn": mlp.predict_proba}


def compare(networks, counts):
    ratios = []
    for number, widths in enumerate(networks):
        contenders = predictors(widths)
        if not number:
            print_heading("widths", "rows", *contenders, "fastest peer ÷ hotprop")
        for rows in counts:
            X, _ = Workload(rows, widths, 0).data()
            seconds = side_by_side(
                {name: partial(predict, X) for name, predict in contenders.items()}, 3, 0.06
            )
            ratios.append(min(median_ratio(seconds[name], seconds["hotprop"]) for name in list(seconds)[1:]))
            cells = (f"{1e6 * statistics.median(times):,.1f}" for times in seconds.values())
            print_row("-".join(map(str, widths)), f"{rows:,}", *cells, f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}\n")


def time_an_estimator():
    X, y = Workload(5000, [12, 3], 0).data()
    frame = pd.DataFrame(X).rename(columns=str).assign(kind=np.array(list("abcdefghijkl"))[X.argmax(axis=1)])
    print("A default Classifier, 12 numbers (and in frames, a category)\n")
    print_heading("input", "1 row", "5,000 rows")
    for name, table in {"array": X, "pandas": frame, "Polars": pl.from_pandas(frame)}.items():
        model = hotprop.Classifier(random_state=0).fit(table, y)
        seconds = side_by_side({rows: partial(model.predict_proba, table[:rows]) for rows in (1, 5000)}, 3)
        print_row(name, *(f"{1e6 * statistics.median(times):,.0f}" for times in seconds.values()))


def generated_table(rows, numbers, categories):
    X, y = Workload(rows, [numbers + categories, 2], 0).data()
    frame = pd.DataFrame(X.astype(float)).rename(columns=str)
    names = list(frame)[numbers:]
    levels = {name: "level " + (2 * frame[name]).round().astype(str) for name in names}
    is_high = y + np.sin(3 * X[:, 0]) * X[:, 1] + np.random.default_rng(1).normal(0, 0.4, rows) > 0.5
    return frame.assign(**levels), is_high, names


def beside_catboost():
    from catboost import CatBoostClassifier

    counts, ratios = (1, 100, 100_000), []
    print("\nMilliseconds for a default model's predict on a pandas frame (CatBoost ÷ hotprop)\n")
    print_heading("numbers", "categories", "networks", *(f"{rows:,} rows" for rows in counts))
    for numbers, categories in (10, 0), (6, 3), (12, 8):
        frame, y, names = generated_table(max(counts), numbers, categories)
        ours = hotprop.Classifier(random_state=0).fit(frame[:3000], y[:3000])
        theirs = CatBoostClassifier(cat_features=names, verbose=0, allow_writing_files=False)
        theirs.fit(frame[:3000], y[:3000])
        cells = []
        for rows in counts:
            calls = [partial(model.predict, frame[-rows:]) for model in (theirs, ours)]
            peer, own = side_by_side(dict(enumerate(calls)), 3).values()
            ratios.append(median_ratio(peer, own))
            cells.append(f"{1e3 * statistics.median(own):.2f} ({ratios[-1]:.2f})")
        print_row(numbers, categories, len(ours.model_.networks), *cells)
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=4, help="how many networks to draw at random")
    parser.add_argument("--seed", type=int, default=int(time.time()))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("Microseconds a call of predict_proba\n")
    compare(NETWORKS, ROWS)
    if options.random:
        random = np.random.default_rng(options.seed)
        print(f"Drawn at random, with --seed {options.seed}\n")
        compare([random_workload(random).widths for _ in range(options.random)], ROWS)
    time_an_estimator()
    beside_catboost()


if __name__ == "__main__":
    main()
