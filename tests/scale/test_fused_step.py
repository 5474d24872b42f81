"""Triton's kernels against the NumPy engine: on a GPU, or in Triton's interpreter if there is none."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from core.problems import ACTIVATIONS, TASKS, problem, trained
from numpy.testing import assert_allclose

import hotprop
from hotprop.engines import torch_engines

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
os.environ["TRITON_INTERPRET"] = str(int(DEVICE == "cpu"))
pytest.importorskip("triton")

from hotprop.engines.torch import fused_step, steps  # noqa: E402


@pytest.fixture(autouse=True)
def fused(monkeypatch):
    """Fails a test that has run no kernel."""
    if DEVICE == "cpu":
        monkeypatch.setattr(steps, "has_triton", lambda device: True)
    calls, step = [], fused_step.FusedStep.__call__
    monkeypatch.setattr(fused_step.FusedStep, "__call__", lambda *given: calls.append(step(*given)))
    with np.errstate(all="ignore"):  # the interpreter computes a tile's unused cells with NumPy
        yield
    assert calls


def assert_agrees(net, X, y, optimizer=hotprop.Adam, **options):
    results = []
    for engine, device in [("torch", DEVICE), ("numpy", "cpu")]:
        copy, rule = net.copy(), optimizer()
        settings = {"epochs": 1, "batch_size": 17, "engine": engine, "device": device} | options
        history = hotprop.train(copy, X, y, optimizer=rule, **settings)
        results.append([copy.parameters.flat, rule.state, history.train_loss])
    assert not np.allclose(results[0][0], net.parameters.flat)
    for ours, reference in zip(*results, strict=True):
        assert_allclose(ours, reference, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("task", TASKS)
def test_each_task_agrees(task):
    assert_agrees(*problem(task, (6, 9, 3)))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_agrees(activation):
    assert_agrees(*problem("multiclass", (6, 9, 3), activation))


@pytest.mark.parametrize("widths", [(5, 3), (140, 18, 3), (7, 130, 17, 20)])
def test_layers_that_end_inside_a_tile_agree(widths):
    assert_agrees(*problem("multiclass", widths), lambda: hotprop.SGD(0.1), batch_size=35)


def test_dropout_distortion_weights_and_factors_agree():
    def optimizer():
        return hotprop.SGD(
            0.1, 0.9, weight_decay=0.1, rate_factors={"weights.1": 3}, decay_factors={"biases": 0}
        )

    net, X, y = problem("multiclass", (24, 9, 7, 3))
    distortion = hotprop.Distortion((3, 4, 2), shift=1, rotation=10)
    options = {"dropout": 0.3, "label_smoothing": 0.1, "schedule": "cosine", "distortion": distortion}
    assert_agrees(net, X, y, optimizer, sample_weight=np.arange(len(X)) % 3, epochs=2, **options)


def test_batched_members_equal_members_trained_alone(monkeypatch):
    monkeypatch.setattr(steps, "MAX_BLOCK_STEPS", 2)
    monkeypatch.setattr(steps, "MAX_QUEUED_STEPS", 2)
    net, X, y = problem("multiclass", (6, 9, 5, 3))
    members = [
        {"rows": np.arange(count), "seed": count, "epochs": epochs, "batch_size": 8, "dropout": 0.2}
        for count, epochs in [(20, 1), (5, 2)]
    ]

    def work(seat, member):
        try:
            return trained(net, X, y, engine=seat, **member)
        finally:
            seat.leave()

    with ThreadPoolExecutor(len(members)) as pool:
        batched = list(pool.map(work, torch_engines(DEVICE, len(members)), members))
    for parameters, member in zip(batched, members, strict=True):
        assert_allclose(parameters, trained(net, X, y, engine="numpy", **member), atol=2e-5)
