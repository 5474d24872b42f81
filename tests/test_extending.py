"""A new activation or optimiser is a few formulas, which every engine then runs."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hotprop
from hotprop.formulas.activations import sigmoid
from hotprop.formulas.optimizers import Optimizer

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

SOFTPLUS = hotprop.Activation(lambda z: np.logaddexp(z, 0), lambda z, h: sigmoid(z))


@dataclass(eq=False)
class RMSprop(Optimizer):
    slots = 1

    def coefficients(self, rate, step):
        return [rate]

    @staticmethod
    def change(gradient, state, rate):
        square = 0.99 * state[0] + 0.01 * gradient * gradient
        return rate * gradient / (np.sqrt(square) + 1e-8), square


@pytest.mark.parametrize("engine", ["numpy", "native", "torch"])
def test_new_formulas_train_as_pytorchs_own_do(engine):
    X = np.random.default_rng(0).normal(size=(64, 5)).astype(np.float32)
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    net = hotprop.Network([5, 8, 3], task="multiclass", activation=SOFTPLUS, seed=0)
    W1, W2, b1, b2 = arrays = [torch.tensor(each, requires_grad=True) for each in (*net.weights, *net.biases)]
    optimizer, F = torch.optim.RMSprop(arrays, 0.01), torch.nn.functional
    for _ in range(10):
        optimizer.zero_grad()
        F.cross_entropy(F.softplus(torch.tensor(X) @ W1.T + b1) @ W2.T + b2, torch.tensor(y)).backward()
        optimizer.step()

    hotprop.train(net, X, y, optimizer=RMSprop(0.01), epochs=10, batch_size=64, engine=engine)
    for ours, theirs in zip((*net.weights, *net.biases), arrays, strict=True):
        assert_allclose(ours, theirs.detach(), atol=1e-5)
