"""What `train` does with each of its arguments, and what it leaves behind."""

import numpy as np
import pytest
from core.problems import problem, trained
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotprop
from hotprop import SGD, Adam, DivergenceError, Network, SettingError, train
from hotprop.training import scheduler


def test_a_step_is_the_rate_times_the_gradient(engine):
    net, X, y = problem()
    expected = net.parameters.flat - 0.3 * net.gradients(X, y).flat
    result = trained(net, X, y, optimizer=SGD(0.3), epochs=1, batch_size=1000, engine=engine)
    assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize("steps_at_once", [2, 100])
def test_an_epoch_visits_every_example_once(steps_at_once, engine, monkeypatch):
    """Each example has a weight of its own, which a visit moves by 2 × rate / (its batch's size)."""
    monkeypatch.setattr(scheduler, "MAX_STEPS_AT_ONCE", steps_at_once)
    net = Network([23, 1], "regression")
    net.weights[0][:] = 0
    optimizer = SGD(0.5, rate_factors={"biases": 0})
    train(net, np.eye(23), np.ones(23), optimizer=optimizer, epochs=1, batch_size=5, engine=engine)
    assert_allclose(np.sort(net.weights[0][0]), [1 / 5] * 20 + [1 / 3] * 3, rtol=1e-6)
    assert optimizer.steps == 5


def test_learns_the_digits():
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    net = Network([64, 64, 10], "multiclass", seed=0, input_scale=1 / 16)
    history = train(net, X[::2].astype(np.uint8), y[::2], optimizer=Adam(0.01), epochs=15)
    assert (net.predict(X[1::2]) == y[1::2]).mean() > 0.94
    assert (history.epochs, history.stop_reason) == (15, "epochs")


def test_early_stopping_restores_the_best_weights(engine):
    net, X, y = problem(widths=(6, 40, 3), rows=80)
    options = {"optimizer": Adam(0.02), "validation": (X[40:], y[40:], np.arange(40)), "engine": engine}
    start = net.copy()
    history = train(net, X[:40], y[:40], epochs=200, patience=4, **options)
    assert history.stop_reason == "early_stopping"
    assert history.best_epoch == np.argmin(history.validation_loss) == history.epochs - 5
    assert net.loss(*options["validation"]) == pytest.approx(min(history.validation_loss), rel=1e-5)
    at_best = trained(
        start, X[:40], y[:40], **options | {"optimizer": Adam(0.02)}, epochs=history.best_epoch + 1
    )
    assert_array_equal(net.parameters.flat, at_best)


def test_the_callback_sees_the_current_network_and_can_stop(engine):
    net, X, y = problem()
    seen = []

    def callback(history):
        seen.append(net.loss(X, y))
        return history.epochs == 3

    history = train(net, X, y, validation=(X, y), callback=callback, engine=engine)
    assert (history.epochs, history.stop_reason) == (3, "callback")
    assert_allclose(seen, history.validation_loss, rtol=1e-5)


def test_a_callback_that_raises_leaves_the_network_as_it_was():
    net, X, y = problem()
    before, optimizer = net.parameters.flat.copy(), Adam()
    with pytest.raises(ZeroDivisionError):
        train(net, X, y, optimizer=optimizer, callback=lambda history: 1 / 0)
    assert_array_equal(net.parameters.flat, before)
    assert (optimizer.steps, optimizer.state) == (0, None)


def test_a_time_limit_stops_training():
    history = train(*problem(), epochs=10**9, time_limit=0)
    assert (history.epochs, history.stop_reason) == (1, "time_limit")


def test_progress_goes_to_stderr_or_to_a_function(capsys):
    shares = []
    train(*problem(), epochs=4, progress=lambda done, note: shares.append(done))
    assert shares == [0.25, 0.5, 0.75, 1]
    assert capsys.readouterr() == ("", "")
    train(*problem(), epochs=4, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "epoch 4, loss" in err
    assert "100%" in err


def test_rows_train_as_a_copy_of_those_rows_would(engine):
    net, X, y = problem()
    rows, weights = np.arange(39, 9, -2), np.arange(40.0) ** 2
    X[0] = np.nan
    expected = trained(net, X[rows], y[rows], optimizer=SGD(0.1), sample_weight=weights[rows], engine=engine)
    result = trained(net, X, y, optimizer=SGD(0.1), sample_weight=weights, rows=rows, engine=engine)
    assert_allclose(result, expected, atol=1e-6)


def test_rows_of_zero_weight_have_no_effect_even_as_a_whole_batch(engine):
    net, X, y = problem()
    options = {"sample_weight": np.arange(40) >= 16, "batch_size": 8, "shuffle": False, "engine": engine}
    expected = trained(net, X, y, **options)
    X[:16], y[:16] = 100, 0
    assert_array_equal(trained(net, X, y, **options), expected)


def test_dropout_silences_its_share_of_units_and_keeps_the_mean(engine):
    net = Network([1, 4000, 1], "regression", "identity")
    net.weights = [np.ones((4000, 1)), np.zeros((1, 4000))]
    train(net, [[1]], [1], optimizer=SGD(0.5), epochs=1, dropout=0.25, engine=engine)
    assert_allclose(
        np.unique(net.weights[1]), [0, 1 / 0.75], rtol=1e-6
    )  # each weight became its unit's value
    assert (net.weights[1] == 0).mean() == pytest.approx(0.25, abs=0.02)


def test_distortion_reads_images_as_scipy_does():
    random, distortion = np.random.default_rng(0), hotprop.Distortion((7, 5, 2), shift=3)
    image, mix = random.random((7, 5, 2)), np.zeros((1, len(distortion.fields)))
    mix[0, :2] = 0.5, -0.2
    expected = ndimage.shift(image, (-1.5, 0.6, 0), order=1, mode="nearest")
    assert_allclose(distortion.apply(image.reshape(1, -1), mix), expected.reshape(1, -1), atol=1e-6)


def test_a_fade_of_zero_switches_off_dropout_decay_and_distortion(engine):
    net, X, y = problem()
    options = {
        "optimizer": Adam(weight_decay=5),
        "dropout": 0.5,
        "distortion": hotprop.Distortion((2, 3, 1), 1),
    }
    faded = trained(net, X, y, fade=np.zeros_like, engine=engine, **options)
    assert_allclose(faded, trained(net, X, y, engine=engine), atol=1e-6)


def test_a_setting_changed_between_continuations_is_applied_or_refused(engine):
    net, X, y = problem()
    optimizer = SGD(0.1)
    train(net, X, y, optimizer=optimizer, engine=engine)
    optimizer.learning_rate = 0
    assert_array_equal(trained(net, X, y, optimizer=optimizer, engine=engine), net.parameters.flat)
    optimizer.momentum = 0.9
    with pytest.raises(SettingError, match="momentum has been switched"):
        train(net, X, y, optimizer=optimizer, engine=engine)
    optimizer.learning_rate = -1
    with pytest.raises(SettingError, match="learning_rate"):
        train(net, X, y, optimizer=optimizer, engine=engine)


@pytest.mark.parametrize("kind", [SGD, Adam])
@pytest.mark.parametrize("rate", [10, 1e30])
def test_divergence_names_the_rate_and_changes_nothing(kind, rate, engine):
    net, X, y = problem("regression", (6, 50, 50, 1), "relu", rows=300)
    optimizer = kind(1e-3)
    train(net, X, y, optimizer=optimizer, epochs=1, engine=engine)
    before, state, epochs = net.parameters.flat.copy(), optimizer.state.copy(), []
    optimizer.learning_rate = rate
    with pytest.raises(DivergenceError) as error:
        train(net, X, y, optimizer=optimizer, epochs=100, callback=epochs.append, engine=engine)
    assert f"learning rate, {rate:g}," in str(error.value)
    assert not epochs
    assert_array_equal(net.parameters.flat, before)
    assert_array_equal(optimizer.state, state)
    assert optimizer.steps == 10


def test_divergence_is_not_blamed_on_a_row_that_was_left_out(engine):
    net, X, y = problem("regression", activation="relu")
    X[0] = np.nan
    with pytest.raises(DivergenceError, match="learning rate"):
        train(net, X, y, optimizer=SGD(1e9), rows=range(1, 40), engine=engine)


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh", "silu"])
def test_a_nan_weight_is_not_swallowed(activation, engine):
    net, X, y = problem(activation=activation)
    net.weights[0][2, 1] = np.nan
    for use in (lambda: net.predict(X, engine=engine), lambda: net.gradients(X, y, engine=engine)):
        with pytest.raises(hotprop.DataError, match="own weights"):
            use()
    with pytest.raises(DivergenceError, match="own weights"):
        train(net, X, y, engine=engine)


def test_a_rate_that_is_too_small_is_named():
    net, X, _ = problem("regression", (6, 9, 1), rows=200)
    assert train(net, X, 5 * X[:, 0] + 5, optimizer=SGD(1e-6)).rate_verdict == "too small"
