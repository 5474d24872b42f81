"""What a student needs: accuracy by epoch, soft targets, and named causes when training goes wrong."""

import pickle
import warnings

import numpy as np
import pytest
from core.problems import problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import load_digits

import hotprop

X, Y = load_digits(return_X_y=True)
X = X / 16


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_each_epoch_has_its_accuracy(task, engine):
    net, X, y = problem(task)
    weights, expected = 1 + np.arange(len(y)) % 3, []

    def note(_):
        each = np.repeat(weights, y.size // len(y))
        expected.append(metrics.accuracy_score(y.ravel(), net.predict(X).ravel(), sample_weight=each))

    history = hotprop.train(net, X, y, validation=(X, y, weights), epochs=4, callback=note, engine=engine)
    assert_allclose(history.validation_accuracy, expected)


def test_regression_has_no_accuracy():
    net, X, y = problem("regression")
    assert hotprop.train(net, X, y, validation=(X, y)).validation_accuracy == []


def test_soft_targets_are_the_mean_of_the_hard_ones(engine, isa):
    net, X, _ = problem("multiclass", (6, 9, 3))
    soft = np.random.default_rng(0).dirichlet(np.ones(3), len(X))
    repeated = np.repeat(X, 3, axis=0), np.tile(np.arange(3), len(X)), soft.ravel()
    assert_allclose(net.loss(X, soft), net.loss(*repeated), rtol=1e-5)
    gradients = net.gradients(X, soft, engine=engine), net.gradients(*repeated, engine=engine)
    assert_allclose(*(each.flat for each in gradients), atol=1e-6)


@pytest.mark.parametrize(("task", "outputs"), [("multiclass", 4), ("binary", 1), ("multilabel", 3)])
def test_a_student_learns_its_teachers_probabilities(task, outputs):
    teacher, student = (hotprop.Network([64, outputs], task, seed=seed) for seed in (0, 1))
    soft = teacher.predict_proba(X)
    hotprop.train(student, X, teacher.predict(X), epochs=1)  # hard targets first, as the plans are reused
    hotprop.train(student, X, soft, optimizer=hotprop.Adam(0.02), epochs=30, schedule="cosine")
    assert abs(student.predict_proba(X) - soft).mean() < 0.005


@pytest.mark.parametrize("row", [[0.5, 0.4, 0.0], [1.5, -0.5, 0.0], [1, 1, 0]])
def test_rows_that_are_no_probabilities_are_refused(row):
    with pytest.raises(hotprop.LabelError, match=r"[Rr]ow 1"):
        hotprop.Network([2, 3], "multiclass").loss(np.eye(2), [[0.33, 0.33, 0.33], row])


def test_a_run_that_diverges_shows_the_epochs_before(engine):
    net, X, y = problem("regression")
    with pytest.raises(hotprop.DivergenceError) as caught:
        schedule = lambda progress: np.where(progress < 0.3, 1, 1e6)  # noqa: E731
        hotprop.train(net, X, y, optimizer=hotprop.SGD(0.01), schedule=schedule, engine=engine)
    history = pickle.loads(pickle.dumps(caught.value)).history
    assert history.epochs == 3
    assert "because it diverged" in history.explain()


def with_weights(value):
    net = hotprop.Network([64, 20, 20, 10], "multiclass", "tanh")
    net.parameters.flat[:] = value
    return net


def with_dead_units():
    net = hotprop.Network([64, 20, 20, 10], "multiclass", seed=0)
    net.biases[1][:] = -50
    return net


def deep_and_faint():
    net = hotprop.Network([64, *[20] * 8, 10], "multiclass", "sigmoid", seed=0)
    for weights in net.weights:
        weights[:] = np.random.default_rng(0).normal(0, 0.1, weights.shape)
    return net


@pytest.mark.parametrize(
    ("net", "cause"),
    [
        (with_weights(0), "layer 1 have equal weights"),
        (with_weights(0.01), "layer 1 have equal weights"),
        (with_dead_units(), "20 of the 20 ReLUs in layer 2 are dead"),
        (deep_and_faint(), "vanishes on its way back through 9 layers"),
    ],
)
def test_a_stuck_network_gets_its_cause(net, cause, engine):
    with pytest.warns(hotprop.HotpropWarning, match=cause):
        history = hotprop.train(net.copy(), X, Y, optimizer=hotprop.SGD(0.1), epochs=3, engine=engine)
    assert cause in history.explain()
    assert "too small" not in history.explain()


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh"])
@pytest.mark.parametrize("rate", [1e-7, 1e-3])
def test_a_sound_network_is_not_called_stuck_even_on_noise(activation, rate):
    for y in Y, np.random.default_rng(0).permutation(Y):
        net = hotprop.Network([64, 20, 20, 10], "multiclass", activation, seed=0)
        with warnings.catch_warnings(action="error"):
            assert hotprop.train(net, X, y, optimizer=hotprop.Adam(rate), epochs=3).stuck is None


@pytest.mark.torch
@pytest.mark.parametrize("activation", ["relu", "silu", "tanh", "sigmoid", "identity"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_network_goes_to_pytorch_and_back(activation, dtype):
    torch = pytest.importorskip("torch")
    net, X, _ = problem("multiclass", (6, 9, 5, 3), activation, dtype=dtype, input_scale=0.5, input_shift=1)
    module = net.to_torch()
    assert_allclose(module(torch.tensor(X.astype(dtype))).detach(), net.logits(X), atol=1e-5)
    back = hotprop.Network.from_torch(module, "multiclass")
    assert back.architecture.dtype == dtype
    assert_allclose(back.predict_proba(X), net.predict_proba(X), atol=1e-5)
    back.weights[1][:] = 0
    assert_array_equal(module[2].weight.detach(), net.weights[1])


@pytest.mark.torch
def test_a_module_is_read_only_if_a_network_can_equal_it():
    torch = pytest.importorskip("torch")
    nn = torch.nn
    first, last = nn.Linear(4, 5, bias=False), nn.Linear(5, 3)
    module = nn.Sequential(nn.Flatten(), nn.Sequential(first, nn.Tanh()), nn.Dropout(), last, nn.Softmax(1))
    probabilities = hotprop.Network.from_torch(module, "multiclass").predict_proba(np.eye(4))
    assert_allclose(probabilities, module.eval()(torch.eye(4)).detach(), atol=1e-6)
    refused = {
        "ends in Softmax": module,
        "BatchNorm1d and ReLU between": nn.Sequential(first, nn.BatchNorm1d(5), nn.ReLU(), last),
        "must start with a Linear": nn.Sequential(nn.ReLU(), first),
        "What a Mine computes": type("Mine", (nn.Sequential,), {})(first),
    }
    for message, each in refused.items():
        with pytest.raises(hotprop.SettingError, match=message):
            hotprop.Network.from_torch(each, "regression")


@pytest.mark.torch
def test_soft_targets_on_the_torch_engine():
    pytest.importorskip("torch")
    net, X, _ = problem("multiclass", (6, 9, 3))
    soft, other = np.random.default_rng(0).dirichlet(np.ones(3), len(X)), net.copy()
    for each, engine in (net, "torch"), (other, "numpy"):
        hotprop.train(each, X, soft, epochs=2, engine=engine)
    assert_allclose(net.parameters.flat, other.parameters.flat, atol=1e-5)
