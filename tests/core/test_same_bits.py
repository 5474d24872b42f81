"""Threads, batching and continuing a run change no bit of a result."""

import copy
import pickle

import numpy as np
import pytest
from core.problems import EMBEDDING, TASKS, problem, trained
from numpy.testing import assert_array_equal
from scipy import sparse

import hotprop
from hotprop.engines.native import blocks, skipping, trainer
from hotprop.engines.native.codegen.target import current_target
from hotprop.engines.native.input_layout import InputLayout
from hotprop.formulas.embedding import Embedding

# (widths, batch size), named for how the threads divide the work.
DIVISIONS = {
    "fewer rows than threads": ((1, 1, 1), 1),
    "rows, and updates by inputs": ((33, 17, 3), 33),
    "rows, and updates by panels": ((5, 70, 200, 33), 210),
    "panels, with own copies of the batch": ((100, 200, 197, 10), 17),
    "more threads than panels": ((90, 64, 60, 3), 9),
    "panels after rows, and rows after panels": ((17, 33, 260, 40, 130), 35),
}
OPTIONS = {"plain": {}, "dropout": {"dropout": 0.3}, "bfloat16": {"precision": "bfloat16"}}


def assert_same_on_any_threads(net, X, y, **options):
    one, *more = (trained(net, X, y, threads=threads, engine="native", **options) for threads in (1, 2, 3, 5))
    assert (one != net.parameters.flat).any()
    for result in more:
        assert_array_equal(result, one)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("division", DIVISIONS)
def test_threads(division, options, isa):
    widths, batch = DIVISIONS[division]
    net, X, y = problem("multilabel", widths, "silu", rows=2 * batch + 3)
    assert_same_on_any_threads(net, X, y, batch_size=batch, **OPTIONS[options])


@pytest.mark.parametrize(
    "optimizer", [hotprop.SGD(0.01, 0.9, weight_decay=0.1), hotprop.Adam(weight_decay=0.1)]
)
def test_threads_with_weight_decay(optimizer, isa):
    net, X, y = problem(widths=(100, 200, 33, 10), rows=50)
    results = [trained(net, X, y, optimizer=copy.deepcopy(optimizer), threads=count) for count in (1, 2, 3)]
    assert_array_equal(results[1:], results[:-1])


@pytest.mark.parametrize("hidden", [9, 200])
@pytest.mark.parametrize("shape", [(9, 8, 1), (4, 6, 3)])
def test_threads_with_distortion(shape, hidden, isa):
    net, X, y = problem(widths=(72, hidden, 3))
    assert_same_on_any_threads(net, X, y, distortion=hotprop.Distortion(shape, 1, 10, 0.1, 0.1, 1))


@pytest.mark.parametrize("hidden", [9, 200])
@pytest.mark.parametrize("embedding", [EMBEDDING, Embedding(50, EMBEDDING.lookups * 9)])
def test_threads_with_an_embedding(embedding, hidden, isa):
    net, X, y = problem(widths=(embedding.outputs, hidden, 3), embedding=embedding)
    assert_same_on_any_threads(net, X + 1, y)


def test_threads_that_share_the_copying_of_a_large_network():
    net, X, y = problem(widths=(700, 800, 3), rows=5)
    assert_same_on_any_threads(net, X, y, epochs=1)


def test_bfloat16_is_used_only_when_asked_and_where_the_cpu_has_it(isa):
    net, X, y = problem(widths=(64, 64, 3))
    differs = (trained(net, X, y, precision="bfloat16") != trained(net, X, y)).any()
    assert differs == current_target().has_bfloat16


@pytest.mark.parametrize("task", TASKS)
def test_a_row_is_predicted_the_same_alone_or_in_any_batch(task, isa):
    net, X, _ = problem(task, (33, 70, 17, 5), "silu", rows=200)
    ask = net.predict if task == "regression" else net.predict_proba
    together = ask(X)
    assert_array_equal(net.frozen().logits(X), net.logits(X))
    for size in (1, 3, 7, 13, 17, 97):
        assert_array_equal(np.concatenate([ask(X[at : at + size]) for at in range(0, 200, size)]), together)
    assert_array_equal(net.forward(X).output.reshape(together.shape), together)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_skipping_zeros(form, isa):
    net, X, y = problem(widths=(300, 150, 3), rows=600)
    X = X.astype(np.float32) * (np.random.default_rng(0).random(X.shape) < 0.02)
    every_number = np.asfortranarray(X)
    assert InputLayout.of(form(X), net.architecture).max_nonzeros
    assert not InputLayout.of(every_number, net.architecture).max_nonzeros
    assert_array_equal(net.logits(form(X)), net.logits(every_number))
    assert_array_equal(trained(net, form(X), y), trained(net, every_number, y))
    assert_same_on_any_threads(net, form(X), y)


@pytest.mark.parametrize(
    ("widths", "batch"), [((100, 200, 130, 57, 3), 130), ((57, 97, 1001, 60), 97), ((49, 300, 49, 2), 200)]
)
def test_skipping_the_zeros_of_relu(widths, batch, isa, monkeypatch):
    net, X, y = problem("multilabel", widths, "relu", rows=2 * batch + 5)
    options = {"batch_size": batch, "dropout": 0.1}
    assert_same_on_any_threads(net, X, y, **options)
    skipped = trained(net, X, y, **options), net.frozen().logits(X)
    monkeypatch.setattr(skipping, "MIN_ROWS", 10**9)
    monkeypatch.setattr(trainer, "_idle_workspaces", {})
    assert_array_equal(trained(net, X, y, **options), skipped[0])
    assert_array_equal(net.forward(X).logits, skipped[1])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("task", TASKS)
def test_many_epochs_in_one_call_equal_one_at_a_time(task, threads, isa):
    net, X, y = problem(task, (6, 9, 3), rows=50)
    options = {"epochs": 30, "batch_size": 7, "dropout": 0.2, "schedule": "cosine", "threads": threads}
    options |= {"validation": (X[:23], y[:23], 1 + np.arange(23)), "sample_weight": 1 + np.arange(50) % 2}
    together, apart = net.copy(), net.copy()
    history = hotprop.train(together, X, y, **options)
    assert history == hotprop.train(apart, X, y, callback=lambda _: False, **options)
    assert_array_equal(together.parameters.flat, apart.parameters.flat)


def test_one_row_sees_weights_that_have_just_changed():
    net, X, _ = problem()
    net.logits(X[:1])
    net.weights[0][:] *= 2
    assert_array_equal(net.logits(X[:1]), net.frozen().logits(X)[:1])


@pytest.mark.parametrize("rows", [1, 3, 8, 15, 40])
def test_few_rows_of_a_large_network_on_any_threads(rows, isa):
    net, X, _ = problem(widths=(1001, 1500, 70, 3), rows=rows)
    alone = net.logits(X, threads=1)
    for each in (net, net.frozen()):
        for threads in (2, 3):
            assert_array_equal(each.logits(X, threads=threads), alone)


def test_prediction_on_any_threads_and_in_several_calls(monkeypatch):
    net, X, _ = problem(widths=(100, 300, 10), rows=2001)
    alone = net.logits(X, threads=1)
    monkeypatch.setattr(blocks, "PRODUCTS_PER_CALL", 10**7)
    for threads in (1, 2, 3):
        assert_array_equal(net.logits(X, threads=threads), alone)


@pytest.mark.parametrize(
    "optimizer", [hotprop.SGD(0.01), hotprop.SGD(0.01, 0.9), hotprop.Adam(weight_decay=0.1)]
)
def test_fifty_continuations_equal_one_run(optimizer, engine):
    net, X, y = problem()
    options = {
        "batch_size": 17,
        "dropout": 0.2,
        "distortion": hotprop.Distortion((2, 3, 1), 1),
        "engine": engine,
    }
    whole = trained(net, X, y, optimizer=copy.deepcopy(optimizer), epochs=50, **options)
    for _ in range(50):
        net, optimizer = pickle.loads(pickle.dumps((net, optimizer)))
        hotprop.train(net, X, y, optimizer=optimizer, epochs=1, **options)
    assert_array_equal(net.parameters.flat, whole)
    assert optimizer.steps == 150


def test_the_seed_decides_the_order(engine):
    net, X, y = problem()
    first, again, other = (trained(net, X, y, seed=seed, engine=engine) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()
