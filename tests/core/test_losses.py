"""Regression's losses, against finite differences and scikit-learn, on every engine and through files."""

import pickle

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.neural_network import MLPRegressor

import hotprop
from hotprop.formulas.losses import find_loss

SCORES = {
    "squared_error": metrics.mean_squared_error,
    "absolute_error": metrics.mean_absolute_error,
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": lambda *pair, **weights: metrics.mean_tweedie_deviance(*pair, power=1.5, **weights),
    "tweedie:1.2": lambda *pair, **weights: metrics.mean_tweedie_deviance(*pair, power=1.2, **weights),
    "pinball:0.9": lambda *pair, **weights: metrics.mean_pinball_loss(*pair, alpha=0.9, **weights),
}
HUBER = hotprop.Loss(
    lambda z, y: np.where(abs(z - y) < 1, (z - y) ** 2 / 2, abs(z - y) - 0.5),
    lambda z, y: np.clip(z - y, -1, 1),
)


def problem(loss, outputs=1, dtype="float64"):
    random = np.random.default_rng(0)
    X = random.normal(size=(70, 3))
    y = random.poisson(1.5, (70, outputs)) + 0.3 * (loss == "gamma")
    net = hotprop.Network([3, 5, outputs], "regression", "tanh", loss=loss, seed=0, dtype=dtype)
    return net, X, y, random.random(70)


@pytest.mark.parametrize("loss", SCORES)
def test_a_loss_is_scikit_learns(loss):
    net, X, y, weights = problem(loss)
    assert net.loss(X, y, weights) == pytest.approx(
        SCORES[loss](y[:, 0], net.predict(X), sample_weight=weights)
    )


@pytest.mark.parametrize("loss", [*SCORES, HUBER], ids=[*SCORES, "custom"])
def test_gradients_match_finite_differences_on_both_engines(loss):
    net, X, y, weights = problem(loss, outputs=2)
    expected = []
    for at in range(net.architecture.size):
        ends = []
        for step in (1e-6, -2e-6):
            net.parameters.flat[at] += step
            ends.append(net.loss(X, y, weights))
        net.parameters.flat[at] += 1e-6
        expected.append((ends[0] - ends[1]) / 2e-6)
    assert_allclose(net.gradients(X, y, weights).flat, expected, atol=1e-7)
    single = problem(loss, outputs=2, dtype="float32")[0]
    single.parameters.flat[:] = net.parameters.flat
    assert_allclose(single.gradients(X, y, weights, engine="native").flat, expected, atol=2e-5)
    still = hotprop.train(
        single, X, y, optimizer=hotprop.SGD(0), epochs=1, sample_weight=weights, engine="native"
    )
    assert still.train_loss[0] == pytest.approx(net.loss(X, y, weights), rel=1e-4)


@pytest.mark.parametrize("loss", SCORES)
def test_the_best_constant_has_the_lowest_loss(loss):
    y, weights = np.random.default_rng(0).gamma(2, size=(2, 301, 1))
    best = find_loss(loss).best_constant(y, weights[:, 0])[0]
    lower, own, higher = (
        SCORES[loss](y, np.full_like(y, best * factor), sample_weight=weights[:, 0])
        for factor in (0.99, 1, 1.01)
    )
    assert own <= min(lower, higher)


@pytest.mark.parametrize("loss", SCORES)
def test_a_network_keeps_its_loss_in_files_and_pickles(loss, tmp_path):
    net, X, y, _ = problem(loss, dtype="float32")
    net.save(tmp_path / "net")
    for copy in (hotprop.load(tmp_path / "net"), pickle.loads(pickle.dumps(net))):
        assert copy.loss(X, y) == net.loss(X, y) and repr(copy) == repr(net)
    hotprop.export_onnx(net, tmp_path / "net.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"X": X.astype("f4")})
    assert_allclose(found, net.predict(X), rtol=1e-5, atol=1e-6)


def test_a_custom_loss_is_not_saved_but_its_network_still_predicts(tmp_path):
    relative = hotprop.Loss(
        lambda z, y: (np.exp(z) - y) ** 2, lambda z, y: 2 * (np.exp(z) - y) * np.exp(z), "log"
    )
    net, X, y, _ = problem(relative, dtype="float32")
    net.save(tmp_path / "net")
    loaded = hotprop.load(tmp_path / "net")
    assert_array_equal(loaded.predict(X), net.predict(X))
    with pytest.raises(hotprop.SettingError, match="custom loss"):
        hotprop.train(loaded, X, y)
    assert loaded.copy(loss=relative).loss(X, y) == net.loss(X, y)


def test_a_loss_that_cannot_be_compiled_runs_on_numpy():
    arctan = hotprop.Loss(
        lambda z, y: np.arctan(z - y) ** 2, lambda z, y: 2 * np.arctan(z - y) / (1 + (z - y) ** 2)
    )
    net, X, y, _ = problem(arctan, dtype="float32")
    with pytest.warns(hotprop.HotpropWarning, match="the loss can't be compiled"):
        losses = hotprop.train(net, X, y, optimizer=hotprop.Adam(0.05)).train_loss
    assert losses[-1] < losses[0]


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.skipif("loss" not in MLPRegressor().get_params(), reason="this scikit-learn has no Poisson MLP")
def test_a_poisson_mlp_carries_over():
    _, X, y, _ = problem("poisson")
    mlp = MLPRegressor(loss="poisson", hidden_layer_sizes=[4], max_iter=5, random_state=0).fit(X, y[:, 0])
    assert_allclose(hotprop.Network.from_sklearn(mlp).predict(X), mlp.predict(X))


@pytest.mark.parametrize(
    ("task", "loss", "y", "message"),
    [
        ("regression", "poisson", -1, "row 0.*0 or more"),
        ("regression", "gamma", 0, "row 0.*above 0"),
        ("regression", "huber", 1, "Unknown loss 'huber'"),
        ("regression", "tweedie:2", 1, "between 1 and 2"),
        ("regression", "pinball:nan", 1, "between 0 and 1"),
        ("binary", "poisson", 1, "for regression"),
    ],
)
def test_slips_are_named(task, loss, y, message):
    with pytest.raises(hotprop.HotpropError, match=message):
        hotprop.Network([1, 1], task, loss=loss).loss([[0.0]], [y])


@pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")
@pytest.mark.parametrize("rows", [3, 40])
def test_a_custom_loss_may_weigh_its_outputs(rows):
    factors = np.array([1, 10, 100], np.float32)
    loss = hotprop.Loss(lambda z, y: factors * (z - y) ** 2, lambda z, y: 2 * factors * (z - y))
    X, y = np.random.default_rng(0).normal(size=(2, rows, 3))
    net = hotprop.Network([3, 3], "regression", loss=loss, seed=0)
    assert_allclose(net.loss(X, y), np.mean(factors * (net.predict(X) - y) ** 2), rtol=1e-5)
    assert hotprop.Regressor("fast", loss=loss, epochs=2).fit(X, y).predict(X).shape == y.shape
