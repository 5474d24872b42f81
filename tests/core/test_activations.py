"""Users' own activations, and the native forms of the functions that they may use."""

import numpy as np
import pytest
from core.problems import problem, trained
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erf, expit

import hotprop
from hotprop import Activation, HotpropWarning, SettingError
from hotprop.formulas.activations import sigmoid


def natively(function, x):
    """`function` at each x, as the hidden activation of a network that otherwise changes nothing."""
    harmless = Activation(function, lambda z, h: 1)
    net = hotprop.Network([1, 1, 1], "regression", harmless)
    net.weights = [[[1]], [[1]]]
    return net.predict(x[:, None], engine="native")


def either_sign(x):
    return np.concatenate([-x, x])


@pytest.mark.parametrize(
    ("function", "y_true", "x"),
    [
        (np.exp, np.exp, np.linspace(-87, 88, 20_001)),
        (np.log, np.log, np.concatenate([np.geomspace(2e-38, 3e38, 10_001), np.linspace(0.5, 2, 10_001)])),
        (
            np.tanh,
            np.tanh,
            either_sign(np.concatenate([np.geomspace(1e-30, 1e30, 999), np.linspace(0, 9, 9999)])),
        ),
        (np.log1p, np.log1p, np.geomspace(1e-30, 1e30, 10_001)),
        (np.expm1, np.expm1, either_sign(np.geomspace(1e-30, 80, 10_001))),
        (sigmoid, expit, np.linspace(-80, 80, 20_001)),
    ],
    ids=["exp", "log", "tanh", "log1p", "expm1", "sigmoid"],
)
def test_native_functions_are_within_a_few_units_in_the_last_place(function, y_true, x, isa):
    x = x.astype(np.float32)
    assert_allclose(natively(function, x), y_true(x.astype(np.float64)), rtol=4 * np.finfo(np.float32).eps)


def test_exp_underflows_to_zero_and_overflows_to_an_error(isa):
    assert_array_equal(natively(np.exp, np.array([-89, -1e4, -3e38])), 0)
    for function, x in [(np.exp, 89), (np.exp, 3e38), (np.log, 0), (np.log, -1)]:
        with pytest.raises(hotprop.DataError, match="not finite"):
            natively(function, np.array([x]))


TRACEABLE = {
    "leaky": Activation(lambda z: np.where(z > 0, z, 0.1 * z), lambda z, h: np.where(z > 0, 1, 0.1)),
    "elu": Activation(lambda z: np.where(z > 0, z, np.expm1(z)), lambda z, h: np.minimum(h + 1, 1)),
    "softplus": Activation(lambda z: np.logaddexp(0, z), lambda z, h: 1 - np.exp(-h)),
    "clipped": Activation(lambda z: np.clip(z, -1, 1), lambda z, h: ((z > -1) & (z < 1)).astype(z.dtype)),
    "shrunk": Activation(lambda z: z - np.clip(z, -1, 1), lambda z, h: (z > 1) + (abs(z) > 1)),
    "root": Activation(lambda z: z / np.sqrt(1 + z**2), lambda z, h: np.sqrt(1 - np.square(h)) ** 3),
    "abs": Activation(abs, lambda z, h: np.sign(z)),
    "undefined at 0": Activation(lambda z: np.sqrt(z * z), lambda z, h: z / h),
}
UNTRACEABLE = {
    "erf": Activation(erf, lambda z, h: 2 / np.pi**0.5 * np.exp(-z * z)),
    "sine": Activation(np.sin, lambda z, h: np.cos(z)),
    "rounding": Activation(lambda z: z - z.astype(int).astype(z.dtype), lambda z, h: 1),
    "conversion": Activation(lambda z: np.array(z, dtype=np.float32), lambda z, h: 1),
}


@pytest.mark.parametrize("name", TRACEABLE)
def test_a_custom_activation_is_compiled(name):
    net, X, y = problem(activation=TRACEABLE[name])
    assert_allclose(trained(net, X, y, engine="native"), trained(net, X, y, engine="numpy"), atol=1e-5)
    assert_allclose(net.logits(X, engine="native"), net.logits(X, engine="numpy"), atol=1e-5)


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_an_activation_that_cannot_be_compiled_falls_back_and_says_so(name):
    net, X, y = problem(activation=UNTRACEABLE[name])
    with pytest.warns(HotpropWarning, match="slower NumPy engine"):
        assert_array_equal(trained(net, X, y), trained(net, X, y, engine="numpy"))
    with pytest.raises(SettingError, match="can't be compiled"):
        net.logits(X, engine="native")
