"""The mathematics of the network, against NumPy, SciPy, scikit-learn and finite differences."""

import copy
import pickle

import numpy as np
import pytest
from core.problems import ACTIVATIONS, EMBEDDING, TASKS, problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import hotprop
from hotprop import Network, SettingError
from hotprop.formulas.architecture import Parameters

FUNCTIONS = {
    "relu": lambda z: z.clip(0),
    "sigmoid": expit,
    "tanh": np.tanh,
    "identity": lambda z: z,
    "silu": lambda z: z * expit(z),
}
OUTPUTS = {
    "regression": lambda z: z,
    "binary": expit,
    "multilabel": expit,
    "multiclass": lambda z: softmax(z, 1),
}
XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", TASKS)
def test_forward_keeps_every_layer_and_changes_nothing(task, activation, engine):
    net, X, _ = problem(task, (5, 17, 33, 3), activation, input_scale=0.5, input_shift=1)
    before, trace = net.parameters.flat.copy(), net.forward(X, engine=engine)
    h = X * 0.5 + 1
    assert_allclose(trace.activations[0], h, atol=1e-6)
    for layer, function in enumerate([FUNCTIONS[activation]] * 2 + [OUTPUTS[task]]):
        z = h @ net.weights[layer].T + net.biases[layer]
        h = function(z)
        assert_allclose(trace.preactivations[layer], z, atol=1e-5)
        assert_allclose(trace.activations[layer + 1], h, atol=1e-5)
    assert_allclose(trace.output, h, atol=1e-5)
    assert_array_equal(net.parameters.flat, before)


@pytest.mark.parametrize("task", TASKS)
def test_each_task_has_its_loss_and_its_predictions(task, engine):
    net, X, y = problem(task)
    output, weights = OUTPUTS[task](net.logits(X).astype(float)), np.arange(len(X))
    if task == "regression":
        losses, predictions = ((output - y) ** 2).mean(axis=1), output
    elif task == "multiclass":
        losses, predictions = -np.log(output[np.arange(len(y)), y]), output.argmax(axis=1)
    else:
        losses = -np.log(np.where(y.reshape(output.shape), output, 1 - output)).sum(axis=1)
        predictions = (output > 0.5).reshape(y.shape)
    assert net.loss(X, y, engine=engine) == pytest.approx(losses.mean(), rel=1e-5)
    assert net.loss(X, y, weights, engine=engine) == pytest.approx(np.average(losses, weights=weights), 1e-5)
    assert net.predict(X, engine=engine).shape == y.shape
    assert_allclose(net.predict(X, engine=engine), predictions, atol=1e-5)
    if task != "regression":
        assert_allclose(net.predict_proba(X, engine=engine), output.squeeze(), atol=1e-6)


def test_one_hot_rows_mean_the_same_as_class_indices():
    net, X, y = problem()
    assert_array_equal(net.gradients(X, np.eye(3)[y]).flat, net.gradients(X, y).flat)


def finite_differences(net, X, y, weights):
    slopes, flat = [], net.parameters.flat
    for index, value in enumerate(flat.copy()):
        losses = []
        for step in (1e-6, -1e-6):
            flat[index] = value + step
            losses.append(net.loss(X, y, weights))
        flat[index] = value
        slopes.append((losses[0] - losses[1]) / 2e-6)
    return slopes


def assert_gradients_are_slopes(task, widths, activation, **options):
    exact, X, y = problem(task, widths, activation, rows=9, dtype="float64", **options)
    X, weights = X + 0.5, np.arange(9)
    slopes = finite_differences(exact, X, y, weights)
    assert_allclose(exact.gradients(X, y, weights).flat, slopes, atol=1e-7)
    single = Network(exact.widths, task, activation, **options)
    single.parameters.flat[:] = exact.parameters.flat
    assert_allclose(single.gradients(X, y, weights, engine="native").flat, slopes, atol=1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", TASKS)
def test_gradients_match_finite_differences(task, activation):
    assert_gradients_are_slopes(task, (3, 4, 3, 2), activation)


@pytest.mark.parametrize("hidden", [(), (4,)])
def test_embedding_gradients_match_finite_differences(hidden):
    assert_gradients_are_slopes("regression", (EMBEDDING.outputs, *hidden, 2), "tanh", embedding=EMBEDDING)


def test_gradients_of_many_rows_are_the_mean_of_their_parts(engine):
    net, X, y = problem(rows=1200)
    parts = [net.gradients(X[start::3], y[start::3], engine=engine).flat for start in range(3)]
    assert_allclose(net.gradients(X, y, engine=engine).flat, np.mean(parts, axis=0), atol=1e-6)


def test_relu_has_slope_zero_at_zero(engine):
    net = Network([2, 3, 1], "regression", seed=0)
    gradients = net.gradients(np.zeros((1, 2)), [1.0], engine=engine)
    assert not gradients.biases[0].any()
    assert gradients.biases[1] == -2


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.parametrize("size", [200, 1e37])
def test_huge_logits_give_finite_outputs_losses_and_gradients(task, size, engine):
    net = Network([1, 2], task)
    net.weights, net.biases = [np.zeros((2, 1))], [np.array([size, -size])]
    X, y = [[1.0]], [[0, 1]]
    assert_allclose(net.predict_proba(X, engine=engine), [[1, 0]], atol=1e-30)
    assert net.loss(X, y, engine=engine) == pytest.approx(2 * size)
    assert_allclose(net.gradients(X, y, engine=engine).biases[0], [1, -1])


@pytest.mark.parametrize(("activation", "variance"), [("relu", 2), ("silu", 2), ("tanh", 1), ("identity", 1)])
def test_weights_start_scaled_for_the_activation_and_biases_at_zero(activation, variance):
    net, same, other = (Network([200, 300, 2], "multiclass", activation, seed=seed) for seed in (0, 0, 1))
    assert [W.shape for W in net.weights] + [b.shape for b in net.biases] == [
        (300, 200),
        (2, 300),
        (300,),
        (2,),
    ]
    assert net.weights[0].var() * 200 == pytest.approx(variance, rel=0.03)
    assert not any(b.any() for b in net.biases)
    assert_array_equal(net.weights[0], same.weights[0])
    assert (net.weights[0] != other.weights[0]).any()


def test_writing_into_the_weights_changes_the_next_prediction(engine):
    net = Network([2, 1], "regression")
    net.predict([[1, 1]], engine=engine)
    net.weights[0][:] = 2, 3
    net.biases[0] = [10]
    assert net.predict([[1, 1]], engine=engine) == [15]


@pytest.mark.parametrize("embedding", [None, EMBEDDING])
@pytest.mark.parametrize("hidden", [(), (7,), (2, 9, 4)])
def test_identity_layers_collapse_into_one(hidden, embedding):
    widths = (EMBEDDING.outputs, *hidden, 3)
    net, X, _ = problem("multiclass", widths, "identity", embedding=embedding, input_scale=0.5, input_shift=1)
    single = net.collapse()
    assert single.widths == [widths[0], 3]
    assert_allclose(single.logits(X), net.logits(X), atol=1e-5)
    assert not np.shares_memory(single.parameters.flat, net.parameters.flat)


def test_other_layers_refuse_to_collapse():
    with pytest.raises(SettingError, match="these are tanh"):
        problem()[0].collapse()


def test_xor_needs_a_nonlinear_activation():
    linear, curved = (Network([2, 8, 8, 1], "binary", name, seed=0) for name in ("identity", "tanh"))
    for net in (linear, curved):
        hotprop.train(net, *XOR, optimizer=hotprop.Adam(0.02), epochs=150)
    assert linear.loss(*XOR) == pytest.approx(np.log(2), abs=1e-3)
    assert_array_equal(curved.predict(XOR[0]), XOR[1])


def test_width_brings_any_curve_closer_unless_the_activation_is_a_polynomial():
    x = np.linspace(-1, 1, 200)[:, None]
    square = hotprop.Activation(lambda z: z**2, lambda z, h: 2 * z)

    def error(activation, width):
        """With the output layer fitted exactly."""
        net = Network([1, width, 1], "regression", activation, seed=0, dtype="float64")
        net.biases[0] = np.linspace(-1, 1, width) * net.weights[0][:, 0]
        h = np.hstack([net.forward(x).activations[1], np.ones_like(x)])
        return np.linalg.norm(h @ np.linalg.lstsq(h, np.sin(6 * x))[0] - np.sin(6 * x))

    assert error("relu", 100) < error("relu", 10) / 20
    best_parabola = np.polyval(np.polyfit(x[:, 0], np.sin(6 * x[:, 0]), 2), x)
    assert error(square, 100) == pytest.approx(np.linalg.norm(best_parabola - np.sin(6 * x)))


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net)), Network.copy]
)
def test_a_duplicate_predicts_the_same_and_has_its_own_weights(duplicate):
    net, X, y = problem(widths=(EMBEDDING.outputs, 5, 3), embedding=EMBEDDING)
    before = net.logits(X)
    twin = duplicate(net)
    assert repr(twin) == repr(net)
    assert_array_equal(twin.logits(X), before)
    twin.weights[1][:] = 0
    assert_array_equal(twin.logits(X)[0], twin.biases[1])
    hotprop.train(twin, X, y, epochs=1)
    assert_array_equal(net.logits(X), before)


def test_a_frozen_network_stays_frozen():
    net, X, y = problem()
    frozen = pickle.loads(pickle.dumps(net.frozen()))
    assert_array_equal(frozen.logits(X), net.logits(X))
    with pytest.raises(ValueError, match="read-only"):
        frozen.weights[0][0] = 1
    with pytest.raises(SettingError, match="read-only"):
        hotprop.train(frozen, X, y)


def test_parameters_that_native_code_would_misread_are_refused():
    architecture = problem()[0].architecture
    for flat in (
        np.zeros(architecture.size),
        np.zeros(2 * architecture.size, "f4")[::2],
        np.zeros(architecture.size - 1, "f4"),
    ):
        with pytest.raises(hotprop.ShapeError, match="one contiguous array"):
            Parameters(architecture, flat)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("activation", ["relu", "logistic", "tanh", "identity"])
@pytest.mark.parametrize("task", TASKS)
def test_from_sklearn(task, activation):
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    _, X, y = problem(task)
    X = X.astype(np.float32 if activation == "relu" else np.float64)
    kind = MLPRegressor if task == "regression" else MLPClassifier
    mlp = kind(hidden_layer_sizes=(7, 5), activation=activation, max_iter=3, random_state=0).fit(X, y)
    net = Network.from_sklearn(mlp)
    assert net.task == task
    assert_allclose(net.predict(X), mlp.predict(X), atol=1e-5)
    if task != "regression":
        expected = mlp.predict_proba(X)
        assert_allclose(net.predict_proba(X), expected[:, 1] if task == "binary" else expected, atol=1e-6)
    with pytest.raises(SettingError, match="fitted"):
        Network.from_sklearn(kind())


def test_summary_counts_the_parameters_and_lists_the_layers():
    lines = Network([784, 128, 10], "multiclass").summary().splitlines()
    assert "101,770 parameters" in lines[0]
    assert lines[1].split() == ["layer", "1", "W", "(128,", "784)", "b", "(128,)", "relu"]
