"""Whole training runs against PyTorch. The engines share their formulas, so the truth comes from outside."""

import math
from itertools import pairwise

import numpy as np
import pytest
from core.problems import ACTIVATIONS, TASKS, problem
from numpy.testing import assert_allclose

import hotprop

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
F = torch.nn.functional

FUNCTIONS = {"relu": F.relu, "sigmoid": F.sigmoid, "tanh": F.tanh, "identity": lambda z: z, "silu": F.silu}
OPTIMIZERS = {
    "sgd": (lambda **more: hotprop.SGD(0.02, **more), lambda p: torch.optim.SGD(p, 0.02)),
    "momentum": (lambda **more: hotprop.SGD(0.01, 0.9, **more), lambda p: torch.optim.SGD(p, 0.01, 0.9)),
    "adam": (lambda **more: hotprop.Adam(1e-3, **more), lambda p: torch.optim.Adam(p, 1e-3)),
}
# Each of 1, 17 and 33 takes a turn as the inputs, a hidden width, the outputs and the batch.
SIZES = [((1, 17, 33), 17), ((17, 33, 1), 33), ((33, 1, 17, 17), 1)]
EPOCHS = 3


def example_losses(task, z, y, smoothing):
    if task == "multiclass":
        return F.cross_entropy(z, y, reduction="none", label_smoothing=smoothing)
    y = y.reshape(z.shape).float()
    if task == "regression":
        return F.mse_loss(z, y, reduction="none").mean(dim=1)
    return F.binary_cross_entropy_with_logits(z, y * (1 - smoothing) + smoothing / 2, reduction="none").sum(1)


def train_in_torch(net, X, y, make_optimizer, batch, weights=None, smoothing=0.0, decay=0.0, factor=None):
    layers = [torch.nn.Linear(*widths) for widths in pairwise(net.widths)]
    for layer, W, b in zip(layers, net.weights, net.biases, strict=True):
        layer.load_state_dict({"weight": torch.tensor(W), "bias": torch.tensor(b)})
    parameters = [parameter for layer in layers for parameter in layer.parameters()]
    optimizer, starts = make_optimizer(parameters), range(0, len(X), batch)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: factor((step + 0.5) / (EPOCHS * len(starts))) if factor else 1
    )
    weights = torch.ones(len(X)) if weights is None else torch.tensor(weights / weights.mean()).float()
    X, y, totals = torch.tensor(X).float(), torch.tensor(y), np.zeros(EPOCHS)
    for epoch in range(EPOCHS):
        for rows in (slice(start, start + batch) for start in starts):
            h = X[rows]
            for layer in layers[:-1]:
                h = FUNCTIONS[net.architecture.activation.name](layer(h))
            losses = example_losses(net.task, layers[-1](h), y[rows], smoothing) * weights[rows]
            optimizer.zero_grad()
            losses.mean().backward()
            for parameter in parameters:  # torch's SGD has no decoupled decay of its own
                parameter.data *= 1 - scheduler.get_last_lr()[0] * decay
            optimizer.step()
            scheduler.step()
            totals[epoch] += losses.sum().item()
    return torch.nn.utils.parameters_to_vector(parameters).detach().numpy(), totals / len(X)


def assert_both_engines_give(expected, net, X, y, make_optimizer, **options):
    parameters, losses = expected
    assert abs(parameters - net.parameters.flat).max() > 1e-3
    for engine in ("native", "numpy"):
        copy = net.copy()
        history = hotprop.train(
            copy, X, y, optimizer=make_optimizer(), epochs=EPOCHS, shuffle=False, engine=engine, **options
        )
        assert_allclose(copy.parameters.flat, parameters, rtol=0, atol=1e-4, err_msg=engine)
        assert_allclose(history.train_loss, losses, rtol=1e-4, err_msg=engine)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", TASKS)
def test_fifteen_steps(task, activation, optimizer):
    ours, theirs = OPTIMIZERS[optimizer]
    for widths, batch in SIZES:
        net, X, y = problem(task, widths, activation, rows=4 * batch + min(batch, 5))
        expected = train_in_torch(net, X, y, theirs, batch)
        assert_both_engines_give(expected, net, X, y, ours, batch_size=batch)


SCHEDULES = {
    "sgd": ("linear", lambda t: 1 - t),
    "momentum": ("cosine", lambda t: math.cos(math.pi * t / 2) ** 2),
    "adam": (
        hotprop.Schedule("linear", warmup=0.2, hold=0.3, floor=0.1),
        lambda t: np.interp(t, [0, 0.2, 0.5, 1], [0, 1, 1, 0.1]),
    ),
}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("task", TASKS)
def test_weights_decay_smoothing_and_schedule(task, optimizer, isa):
    (ours, theirs), (schedule, factor) = OPTIMIZERS[optimizer], SCHEDULES[optimizer]
    net, X, y = problem(task, (17, 33, 17), "silu", rows=73)
    weights, smoothing = 5 * np.random.default_rng(1).random(73), 0.0 if task == "regression" else 0.2
    expected = train_in_torch(net, X, y, theirs, 17, weights, smoothing, decay=0.5, factor=factor)
    options = {"batch_size": 17, "sample_weight": weights, "label_smoothing": smoothing, "schedule": schedule}
    assert_both_engines_give(expected, net, X, y, lambda: ours(weight_decay=0.5), **options)


def test_adamw_with_other_betas_and_eps():
    net, X, y = problem(rows=73)
    settings = {"betas": (0.7, 0.9), "eps": 1e-3, "weight_decay": 0.3}
    expected = train_in_torch(net, X, y, lambda p: torch.optim.AdamW(p, 0.01, **settings), 17)
    assert_both_engines_give(expected, net, X, y, lambda: hotprop.Adam(0.01, **settings), batch_size=17)


def tweedie(z, y):
    """The negative log likelihood, without the terms in y alone."""
    return 2 * (2 * y * (-z / 2).exp() + 2 * (z / 2).exp())


LOSSES = {
    "absolute_error": lambda z, y: F.l1_loss(z, y, reduction="none"),
    "poisson": lambda z, y: 2 * F.poisson_nll_loss(z, y, reduction="none"),
    "gamma": lambda z, y: -2 * torch.distributions.Gamma(1.0, (-z).exp()).log_prob(y),
    "tweedie": tweedie,
    "pinball:0.8": lambda z, y: 0.8 * F.relu(y - z) + 0.2 * F.relu(z - y),
}


@pytest.mark.parametrize("engine", ["native", "numpy", "torch"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_step_of_each_regression_loss(loss, engine):
    net, X, y = problem("regression", loss=loss)
    y = np.exp(y)
    W1, b1, W2, b2 = parameters = [
        torch.tensor(each, requires_grad=True) for each in net.parameters.named.values()
    ]
    z = F.linear(F.linear(torch.tensor(X).float(), W1, b1).tanh(), W2, b2)
    LOSSES[loss](z, torch.tensor(y).float()).mean().backward()
    expected = net.parameters.flat - 0.1 * torch.cat([each.grad.flatten() for each in parameters]).numpy()
    hotprop.train(net, X, y, optimizer=hotprop.SGD(0.1), epochs=1, batch_size=len(X), engine=engine)
    assert_allclose(net.parameters.flat, expected, atol=2e-6)
