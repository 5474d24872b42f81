"""Checks the GPU engine against the NumPy one, then times it against PyTorch and JAX on the same device.

    python benchmarks/gpu.py                 # fails if a check fails, or if the speed-up is below 2x
    python benchmarks/gpu.py --device cpu    # a small dry run, whose times mean nothing

The ratios leave out setting up, for every contender. hotprop's, which sends the data and captures the step,
is shown beside them.
"""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from epoch_peers import Workload, jax_epoch, torch_network
from timing import median_ratio, print_heading, print_row, side_by_side

import hotprop
from hotprop.engines import check_device, torch_engines
from hotprop.formulas.embedding import Embedding, Lookup

TOLERANCES = {"float64": 1e-9, "float32": 1e-4}
TASK_OUTPUTS = {"regression": 2, "binary": 1, "multiclass": 3, "multilabel": 3}
# Rows, widths and batch size.
CASES = [
    (60_000, [784, 128, 10], 32),
    (60_000, [784, 512, 256, 10], 256),
    (200_000, [54, 128, 128, 7], 256),
    (50_000, [301, 200, 100, 50, 26], 100),
]
WANTED_SPEED_UP = 2
ROUNDS = 3


def disagreement(task, dtype, device):
    """The largest gap to NumPy's parameters, for three batched members that use every feature."""
    random, outputs = np.random.default_rng(0), TASK_OUTPUTS[task]
    embedding = Embedding(22, (Lookup(5, ordered=True), Lookup(3, ordered=False, width=8)))
    start = hotprop.Network([34, 32, 16, outputs], task, "silu", seed=0, dtype=dtype, embedding=embedding)
    X = random.uniform(0, 3, (200, 24))
    y = random.integers(0, 3, 200) if task == "multiclass" else random.integers(0, 2, (200, outputs))

    def trained(member, engine):
        net = start.copy()
        hotprop.train(
            net,
            X,
            y,
            optimizer=hotprop.Adam(weight_decay=0.1),
            epochs=2 + member,
            seed=member,
            rows=np.arange(200 - 20 * member),
            sample_weight=1 + np.arange(200) % 3,
            validation=(X, y),
            schedule="cosine",
            dropout=0.2,
            distortion=hotprop.Distortion((4, 6, 1), shift=1, rotation=10, elastic=0.5),
            engine=engine,
        )
        return net.parameters.flat

    def batched(member, seat):
        try:
            return trained(member, seat)
        finally:
            seat.leave()

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(batched, range(3), torch_engines(device, 3)))
    return np.abs(np.subtract(results, [trained(member, "numpy") for member in range(3)])).max()


def torch_epoch(X, y, widths, batch, device, compiled=False):
    """The data is on the device, Adam is fused, and nothing waits for the device until the epoch ends."""
    net = torch_network(widths).to(device)
    inputs, labels = torch.from_numpy(X).to(device), torch.from_numpy(y).to(device)
    adam = torch.optim.Adam(net.parameters(), fused=True)

    def loss(x, classes):
        return torch.nn.functional.cross_entropy(net(x), classes)

    batch_loss = torch.compile(loss, mode="reduce-overhead", dynamic=False) if compiled else loss

    def epoch():
        for rows in torch.randperm(len(X), device=device).split(batch):
            if compiled:
                torch.compiler.cudagraph_mark_step_begin()
            adam.zero_grad()
            value = batch_loss(inputs[rows], labels[rows])
            value.backward()
            adam.step()
        value.item()

    return epoch


def time_case(rows, widths, batch, device, epochs):
    """Prints a row of the table, and returns the speed-up over the best peer."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows // batch * batch, widths[0]), np.float32)
    y = X[:, : widths[-1]].argmax(axis=1)
    epoch_ends = []

    def ours():
        net, ends = hotprop.Network(widths, "multiclass", seed=0), [time.perf_counter()]
        options = {"epochs": epochs + 1, "batch_size": batch, "engine": "torch", "device": device}
        hotprop.train(net, X, y, callback=lambda *_: ends.append(time.perf_counter()), **options)
        epoch_ends.append(ends)

    def repeated(epoch):
        return lambda: [epoch() for _ in range(epochs)]

    peers = {
        "PyTorch": repeated(torch_epoch(X, y, widths, batch, device)),
        "torch.compile": repeated(torch_epoch(X, y, widths, batch, device, compiled=True)),
        "JAX": repeated(jax_epoch(Workload(len(X), widths, batch), X, y)),
    }
    seconds = side_by_side({"hotprop": ours} | peers, rounds=ROUNDS)
    start, first, *_, last = np.transpose(epoch_ends[-ROUNDS:])
    ratios = [median_ratio(seconds[name], last - first) for name in peers]
    epoch = np.median(last - first) / epochs
    times = (f"{1000 * value:.1f} ms" for value in (np.median(first - start) - epoch, epoch))
    print_row(f"{len(X):,}", widths, batch, *times, *(f"{ratio:.2f}x" for ratio in ratios))
    return min(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    device = parser.parse_args().device
    try:
        check_device(device)
    except hotprop.SettingError as error:
        sys.exit(str(error))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the GPU's memory
    import jax

    is_real = device == "cuda"
    name = torch.cuda.get_device_name() if is_real else "the CPU (a dry run)"
    print(f"PyTorch {torch.__version__} on {name}; JAX {jax.__version__} on {jax.default_backend()}\n")

    failures = []
    print_heading("task", "dtype", "largest difference from NumPy")
    for task in TASK_OUTPUTS:
        for dtype, tolerance in TOLERANCES.items():
            print_row(task, dtype, f"{(gap := disagreement(task, dtype, device)):.1e}")
            if not gap <= tolerance:
                failures.append(f"{task} in {dtype} differs from NumPy by more than {tolerance}.")

    print("\nEach ratio is that contender's time over hotprop's.\n")
    print_heading(
        "rows", "widths", "batch", "hotprop's setting up", "its epoch", "PyTorch", "torch.compile", "JAX"
    )
    for rows, widths, batch in CASES if is_real else [(256, [20, 16, 4], 32)]:
        speed_up = time_case(rows, widths, batch, device, epochs=4 if is_real else 1)
        if is_real and speed_up < WANTED_SPEED_UP:
            failures.append(f"{widths} is only {speed_up:.2f}x as fast as the best peer.")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
