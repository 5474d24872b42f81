"""The choice of a regression's loss, its bounds, and each row's quantiles."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from core.test_losses import HUBER
from estimators.made_up import noise, numbers, regressor, shop
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance

import hotprop
from hotprop.report import write_report

X, SIGNAL = numbers(9000)
TRAIN, TEST = slice(3000), slice(3000, None)
PRICES = np.exp(11 + 1.5 * SIGNAL + 0.2 * noise(9000))
MEANS = np.exp(0.3 + 0.8 * SIGNAL)
COUNTS = np.random.default_rng(2).poisson(MEANS)


def fitted(y, **settings):
    return hotprop.Regressor(random_state=0, n_jobs=1, **settings).fit(X[TRAIN], y[TRAIN])


@pytest.fixture(scope="module")
def of_prices():
    return fitted(PRICES)


def test_prices_get_a_log_link_and_their_total_adds_up(of_prices):
    predicted = of_prices.predict(X[TEST])
    assert "Loss: gamma" in of_prices.summary()
    assert predicted.min() > 0 and np.median(abs(predicted / PRICES[TEST] - 1)) < 0.16
    assert predicted.sum() == pytest.approx(PRICES[TEST].sum(), rel=0.05)


def test_counts_come_close_to_their_true_means():
    model = fitted(COUNTS)
    own, best = (mean_poisson_deviance(COUNTS[TEST], each) for each in (model.predict(X[TEST]), MEANS[TEST]))
    assert own < 1.02 * best and model.model_.target.is_logged
    assert model.predict_interval(X[TEST]).lower.min() == 0


def test_a_target_of_either_sign_keeps_the_squared_error():
    assert "Loss: squared_error" in regressor().fit(X[TRAIN], PRICES[TRAIN] - 1e4).summary()


def test_intervals_hold_for_every_size_and_lean_upwards(of_prices):
    predicted, (lower, upper) = of_prices.predict(X[TEST]), of_prices.predict_interval(X[TEST])
    is_inside = (lower <= PRICES[TEST]) & (PRICES[TEST] <= upper)
    assert 0.88 < is_inside.mean() < 0.93 and lower.min() > 0
    assert min(is_inside[rows].mean() for rows in np.array_split(np.argsort(predicted), 5)) > 0.83
    assert np.median((upper - predicted) / (predicted - lower)) > 1.1


def test_quantiles_follow_noise_that_a_column_sets():
    truth = stats.norm(SIGNAL, np.exp(0.7 * X[:, 3]))
    y = truth.rvs(random_state=0)
    levels = [0.9, 0.02, 0.5, 0.25]
    model = fitted(y)
    found = model.predict_quantiles(X[TEST], levels)
    for level, own in zip(levels, found.T, strict=True):
        losses = [mean_pinball_loss(y[TEST], each, alpha=level) for each in (own, truth.ppf(level)[TEST])]
        assert losses[0] < (1.05 if level > 0.1 else 1.1) * losses[1]
    with pytest.warns(hotprop.HotpropWarning, match="far larger"):
        wild = model.predict_quantiles(100 * X, np.linspace(0.01, 0.99, 99))
    assert (np.diff(wild) >= 0).all()
    assert_array_equal(model.predict_interval(X, 0.5), model.predict_quantiles(X, [0.25, 0.75]).T)


@pytest.mark.parametrize(
    ("y", "low", "high"),
    [
        (np.maximum(SIGNAL + noise(9000) / 3, 0), 0, np.inf),
        (-np.exp(SIGNAL), -np.inf, 0),
        (np.clip(np.round(3 + 2 * SIGNAL + noise(9000)), 1, 5), 1, 5),
        (100 / (1 + np.exp(-4 * SIGNAL - noise(9000))), 0, 100),
    ],
)
def test_no_answer_passes_the_targets_bounds(y, low, high):
    model = regressor(loss="squared_error").fit(X[TRAIN], y[TRAIN])
    for found in (model.predict(1.5 * X), model.predict_quantiles(1.5 * X, [0.001, 0.999])):
        assert low <= found.min() and found.max() <= high


def test_a_target_that_merely_ends_near_a_round_number_or_thins_out_has_no_ceiling():
    days = np.arange(300.0)[:, np.newaxis]
    model = regressor().fit(days, 10 + 0.29 * days[:, 0] + 0.3 * noise(300))
    assert "y is never predicted below 0." in model.summary()
    counts = np.repeat([0, 1, 2], [390, 98, 12])
    assert "y is never predicted below 0." in regressor(epochs=1).fit(X[:500], counts).summary()


@pytest.mark.parametrize("lowest", [0, -1])
def test_the_chosen_loss_suits_the_validation_rows_too(lowest):
    y = np.exp(SIGNAL + noise(9000) / 3)
    validation = X[500:600], np.r_[lowest, y[501:600]]
    assert regressor().fit(X[:500], y[:500], validation=validation).score(*validation) > 0.3
    with pytest.raises(hotprop.HotpropError, match="at row 0 of `validation`"):
        regressor(loss="gamma").fit(X[:500], y[:500], validation=validation)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_single_event_keeps_its_total():
    y = np.arange(400) == 5
    assert regressor().fit(X[:400], 1.0 * y).predict(X).mean() == pytest.approx(y.mean(), rel=0.5)


def test_later_rows_lift_a_bound_that_they_pass():
    model = regressor().partial_fit(X[TRAIN], abs(SIGNAL[TRAIN]))
    assert model.partial_fit(X[TEST], -3 - abs(SIGNAL[TEST])).predict(X).mean() < -2


@pytest.mark.parametrize(("loss", "share"), [("absolute_error", 0.5), ("pinball:0.9", 0.9)])
def test_a_quantile_loss_predicts_that_quantile_and_beats_its_constant(loss, share):
    y = SIGNAL + np.exp(noise(9000))
    model = fitted(y, loss=loss, effort="fast")
    assert np.mean(y[TEST] < model.predict(X[TEST])) == pytest.approx(share, abs=0.035)
    assert model.model_.record.beats_baseline


def test_weights_are_exposure():
    years = np.random.default_rng(3).uniform(0.05, 3, 9000)
    claims = np.random.default_rng(4).poisson(MEANS * years)
    model = hotprop.Regressor("fast", loss="poisson", random_state=0).fit(
        X, claims / years, sample_weight=years
    )
    assert model.predict(X) @ years == pytest.approx(claims.sum(), rel=0.03)
    assert np.median(abs(model.predict(X) / MEANS - 1)) < 0.08


def test_a_custom_loss_fits_is_saved_and_is_needed_to_carry_on(tmp_path):
    y = SIGNAL + 30 * (noise(9000) > 2)
    model = regressor(loss=HUBER).fit(X[TRAIN], y[TRAIN])
    model.save(tmp_path / "m")
    assert_array_equal(hotprop.load(tmp_path / "m").predict(X), model.predict(X))
    assert np.median(abs(model.predict(X) - SIGNAL)) < 0.3
    with pytest.raises(hotprop.SettingError, match="custom loss"):
        regressor().fit(X[TRAIN], y[TRAIN], init=tmp_path / "m")
    assert np.median(abs(regressor(loss=HUBER).fit(X, y, init=tmp_path / "m").predict(X) - SIGNAL)) < 0.3


def test_slips_are_named(of_prices):
    with pytest.raises(hotprop.LabelError, match=r"is 0 at row \d+.*above 0.*tweedie"):
        regressor(loss="gamma").fit(X, COUNTS)
    with pytest.raises(hotprop.LabelError, match="Fit afresh"):
        hotprop.Regressor().fit(X, SIGNAL, init=of_prices)
    with pytest.raises(hotprop.SettingError, match="another link"):
        hotprop.Regressor(loss="squared_error").fit(X, PRICES, init=of_prices)
    for levels in ([0, 0.5], [10, 90], [], "median", [[0.5]]):
        with pytest.raises(hotprop.SettingError, match="between 0 and 1"):
            of_prices.predict_quantiles(X, levels)
    with pytest.raises(hotprop.SettingError, match="vouch for"):
        of_prices.predict_quantiles(X, [1e-5])


@pytest.mark.parametrize("targets", [1, 2])
def test_a_file_and_a_graph_give_the_same_quantiles(targets, tmp_path):
    frame, target = shop(1500)
    y = np.exp(target / 2 + noise(1500) / 4)
    y = y if targets == 1 else pd.DataFrame({"price": y, "score": target + noise(1500)})
    model = hotprop.Regressor("fast", random_state=0).fit(frame, y)
    levels = [0.05, 0.5, 0.9]
    expected = model.predict_quantiles(frame, levels)
    assert expected.shape == (*y.shape, 3)
    model.save(tmp_path / "m")
    assert_array_equal(hotprop.load(tmp_path / "m").predict_quantiles(frame, levels), expected)
    hotprop.export_onnx(model, tmp_path / "m.onnx", quantiles=levels)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    types = {"tensor(double)": float, "tensor(string)": object}
    feed = {each.name: frame[[each.name]].to_numpy(types[each.type]) for each in session.get_inputs()}
    predicted, quantiles = session.run(None, feed)
    assert_allclose(predicted, model.predict(frame), rtol=1e-4, atol=1e-4)
    assert_allclose(quantiles, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rows", [(), (X[TEST], PRICES[TEST])], ids=["held out", "test"])
def test_the_report_gives_coverage_by_size_and_percent_errors(of_prices, rows, tmp_path):
    write_report(tmp_path / "r.html", of_prices, *rows)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    for words in (
        "by size of prediction",
        "Coverage",
        "Median % error",
        "Percent error",
        "The loss is gamma",
    ):
        assert words in page
