"""One seed gives one random network, data layout and set of options, on which the engines must agree."""

import copy
from dataclasses import replace

import numpy as np
from core.guarded import guard_the_engine, guarded
from core.problems import ACTIVATIONS, TASKS, labels_for, outputs_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hotprop
from hotprop.engines.native import blocks, input_layout, prediction, skipping, update
from hotprop.formulas.architecture import Parameters
from hotprop.formulas.embedding import Bag, Embedding, Lookup, Selection
from hotprop.model.committee import Committee

DTYPES = ["f4", "f4", "f4", "f8", "f8", "u1", "u1", "?", "i1", "i2", "u2", "i4", "u4", "i8", "u8"]


class Case:
    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.at_end, task, rows = self.chance(0.7), self.pick(TASKS), self.size(130)
        self.precision = "bfloat16" if self.chance(0.2) else "float32"
        # The engine has ways of its own for float32 that needs no converting, and for rows of mostly zeros.
        self.kind = self.pick(["any", "any", "any", "ready", "mostly zeros"])
        columns, embedding, distortion = self.size(150), None, None
        if self.chance(0.25):
            lookups = [
                Lookup(self.size(9) + 1, self.chance(0.5), self.pick([4, 4, 8]))
                for _ in range(random.integers(0, 6))
            ]
            embedding = Embedding(0 if lookups and self.chance(0.2) else self.size(40), tuple(lookups))
            embedding = self.with_selection_and_bag(embedding, np.random.default_rng([seed, 1]))
            columns = embedding.inputs
        elif self.chance(0.25):
            shape = self.size(9) + 1, self.size(9) + 1, self.pick([1, 1, 2, 3])
            distortion, columns = (
                hotprop.Distortion(shape, 2, 15, 0.1, 0.1, self.pick([0, 1])),
                np.prod(shape),
            )
        hidden = [self.size(200) for _ in range(random.integers(0, 4))]
        widths = [embedding.outputs if embedding else columns, *hidden, outputs_for(task, self.size(70))]
        if embedding and embedding.bag.size and self.kind != "ready":
            self.kind = "unscaled"
        self.net = hotprop.Network(
            widths,
            task,
            self.pick(ACTIVATIONS),
            seed=seed,
            embedding=embedding,
            input_scale=1 if self.kind in ("ready", "unscaled") else self.pick([0.5, -0.3, 1]),
            input_shift=self.pick([0, 0.25]) if self.kind == "any" else 0,
        )
        self.net.parameters.flat += 0.02 * random.standard_normal(self.net.architecture.size, np.float32)
        self.X = self.inputs(rows, columns)
        self.y = guarded(labels_for(task, rows, widths[-1], random).astype(np.float32), self.at_end)
        self.weights = guarded(random.random(rows) + 0.1, self.at_end) if self.chance(0.4) else None
        # Adam with a tiny eps turns a rounding error in a zero gradient into a whole step.
        self.optimizer = self.pick(
            [hotprop.SGD(2e-3), hotprop.SGD(5e-4, 0.8, weight_decay=1), hotprop.Adam(1e-4, eps=1e-2)]
        )
        self.options = {
            "epochs": self.pick([1, 2]),
            "batch_size": max(self.size(140), rows // 6),
            "shuffle": self.chance(0.7),
            "seed": seed,
            "sample_weight": self.weights,
            "rows": random.integers(0, rows, rows) if self.chance(0.2) else None,
            "validation": (self.X, self.y) if self.chance(0.3) else None,
            "schedule": self.pick([None, "cosine"]),
            "fade": self.pick([None, "linear"]),
            "dropout": self.pick([0, 0, 0.25]),
            "label_smoothing": 0 if task == "regression" else self.pick([0, 0.1]),
            "distortion": distortion,
        }

    def with_selection_and_bag(self, embedding, random):
        if random.random() < 0.5:
            among = int(random.integers(1, 50))
            columns = tuple(random.integers(among, size=embedding.inputs).tolist())
            embedding = replace(embedding, selection=Selection(among, columns, not embedding.lookups))
        if random.random() < 0.5:
            bag = Bag(int(random.integers(1, 40)), int(random.choice([0, 1, 4, 7, 16, 17, 33])))
            embedding = replace(embedding, bag=bag)
        return embedding

    def chance(self, share):
        return bool(self.random.random() < share)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def size(self, most):
        """Often at the edge of a vector or a tile."""
        edges = [size for size in (1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65) if size <= most]
        return self.pick(edges) if self.chance(0.5) else int(self.random.integers(1, most + 1))

    def inputs(self, rows, columns):
        dtype = np.dtype("f4" if self.kind == "ready" else self.pick(DTYPES))
        numbers = 2 * self.random.standard_normal((rows, columns))
        X = (abs(numbers) if dtype.kind == "u" else numbers > 0 if dtype.kind == "b" else numbers).astype(
            dtype
        )
        filled = 0.03 if self.kind == "mostly zeros" else self.pick([1, 1, 0.3, 0.02])
        X *= self.random.random(X.shape) < filled
        if self.chance(0.5):
            X[-1] = 1  # the longest list that a row can make
        if self.chance(0.3):
            return self.compressed(X)
        steps = [self.pick([1, 1, 1, -1, 2, -3]) for _ in range(2)]
        if self.chance(0.1):  # one row or one column, repeated by a stride of 0
            X = self.pick([X[:1], X[:, :1]])
        return np.broadcast_to(guarded(X, self.at_end, steps, self.pick("CCF")), (rows, columns))

    def compressed(self, dense):
        X, index = sparse.csr_array(dense), self.pick(["i4", "i8"])
        assert X.has_canonical_format  # SciPy remembers this, even once it is no longer true
        if dense.dtype.kind == "f" and self.chance(0.3):  # each entry twice, and the rows' entries reversed
            X.data, X.indices = X.data[::-1].repeat(2) / 2, X.indices[::-1].repeat(2)
            X.indptr = 2 * (X.indptr[-1] - X.indptr[::-1])
        parts = X.data, X.indices.astype(index), X.indptr.astype(index)
        X.data, X.indices, X.indptr = (guarded(part, self.at_end) for part in parts)
        return X

    def network(self):
        flat = guarded(self.net.parameters.flat, self.at_end)
        return hotprop.Network.from_parameters(Parameters(self.net.architecture, flat))

    def train(self, **options):
        net, optimizer = self.network(), copy.deepcopy(self.optimizer)
        for _ in range(2):  # the second call reads the optimiser's state back in
            history = hotprop.train(net, self.X, self.y, optimizer=optimizer, **self.options, **options)
            optimizer.state = guarded(optimizer.state, self.at_end)
        return net.parameters.flat - self.net.parameters.flat, history.train_loss + history.validation_loss


def assert_near(actual, expected, share, floor=0.0):
    """Within a share of the largest expected number."""
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=0, atol=share * abs(expected).max() + floor, equal_nan=False)


def treat_small_as_large(monkeypatch):
    """So that small cases skip zeros, copy operands, and share their predictions among threads and calls."""
    monkeypatch.setattr(input_layout, "MIN_SPARSE_COLUMNS", 1)
    monkeypatch.setattr(input_layout, "MIN_ROWS_TO_SAMPLE", input_layout.ROWS_SAMPLED)
    monkeypatch.setattr(input_layout, "SPARSE_PACKING_COST", 0)
    for module, names in (
        (skipping, ["MIN_ROWS", "MIN_DEPTH"]),
        (update, ["MIN_SKIPPING_BATCH", "MIN_TURNED_UNITS"]),
    ):
        for name in names:
            monkeypatch.setattr(module, name, 1)
    monkeypatch.setattr(update, "MIN_TURNED_CELLS", 300)
    monkeypatch.setattr(blocks, "PRODUCTS_OF_A_WAKING", 1)
    monkeypatch.setattr(blocks, "PRODUCTS_OF_A_PLAN", 1)
    monkeypatch.setattr(prediction, "PRODUCTS_PER_PARTNER", 1)
    monkeypatch.setattr(blocks, "PRODUCTS_PER_CALL", 10**5)


def check_case(seed, monkeypatch):
    case = Case(seed)
    guard_the_engine(monkeypatch, case.at_end)
    treat_small_as_large(monkeypatch)
    net, X = case.network(), case.X

    native, reference = (net.forward(X, engine=engine) for engine in ("native", "numpy"))
    for actual, expected in zip(*([*z, *h] for z, h in (native, reference)), strict=True):
        assert_near(actual, expected, 2e-5, floor=2e-6)
    for each, threads in ((net, 1), (net.frozen(), 3)):
        assert_array_equal(each.logits(X, engine="native", threads=threads), native.logits)
        for few in (1, 2 + seed % 16):
            assert_array_equal(each.logits(X[-few:], engine="native"), native.logits[-few:])
    together = Committee([net.frozen(), net.frozen()], np.array([0.25, 0.5])).logits(X, 2)
    assert_near(together, 0.75 * native.logits, 1e-6, floor=1e-6)
    gradients = (net.gradients(X, case.y, case.weights, engine=engine).flat for engine in ("native", "numpy"))
    assert_near(*gradients, 1e-4, floor=1e-6)

    expected_change, expected_losses = case.train(engine="numpy")
    change, losses = case.train(engine="native", threads=1, precision=case.precision)
    # Rounding can put a ReLU's input on the other side of 0, which changes that unit's whole gradient.
    is_exact, has_kink = case.precision == "float32", net.architecture.activation.name == "relu"
    error, size = np.linalg.norm(change - expected_change), np.linalg.norm(expected_change)
    assert error <= (0.2 if has_kink else 0.05, 0.01 if has_kink else 1e-3)[is_exact] * size + 1e-5
    assert_allclose(losses, expected_losses, rtol=1e-3 if is_exact else 0.05, atol=1e-5)

    threaded = case.train(engine="native", threads=case.pick([2, 3, 5]), precision=case.precision)
    assert_array_equal(threaded[0], change)
    assert threaded[1] == losses
