"""What a fit says about itself holds on new rows: under trends, copies, groups and time limits."""

import warnings

import numpy as np
import pandas as pd
import pytest
from estimators.made_up import classifier, noise, numbers, regressor
from sklearn import metrics

import hotprop
from hotprop import HotpropWarning
from hotprop.engines.contract import Examples
from hotprop.ensemble.copies import find_copies
from hotprop.ensemble.folds import split_by_time

FAST = {"effort": "fast", "random_state": 0}


def days(count, seed=0):
    dates = pd.date_range("2021-01-01", periods=count)
    return (
        pd.DataFrame({"date": dates, "x": noise(count, seed + 5)}),
        np.arange(count),
        3 * noise(count, seed),
    )


def said_by(fit):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit()
    return " ".join(str(each.message) for each in caught)


@pytest.mark.filterwarnings("ignore:On held-out rows")
@pytest.mark.parametrize("change", [lambda t: 0.5 * t, lambda t: 40 * (t > 1200), lambda t: -90 * (t > 1400)])
def test_a_fit_by_time_learns_its_latest_rows(change):
    X, t, errors = days(1500)
    y = 100 + 10 * X.x + change(t) + errors
    predicted = hotprop.Regressor(**FAST).fit(X, y, time=X.date).predict(X)
    assert np.std(predicted - y) < 6 and abs(predicted - y)[-50:].mean() < 5


@pytest.mark.filterwarnings("ignore:On held-out rows")
def test_a_classifier_by_time_learns_a_late_reversal_and_scores_the_forecast():
    X, t, _ = days(2000)
    y = (X.x > 0) ^ (t > 1650)
    model = hotprop.Classifier(**FAST).fit(X, y, time=X.date)
    assert model.predict_proba(X[-200:])[np.arange(200), y[-200:].astype(int)].mean() > 0.85
    assert model.oof_scores_["accuracy"] < 0.4


@pytest.mark.parametrize("groups", [np.arange(1000) % 50, np.arange(1000) // 30], ids=["lasting", "brief"])
def test_with_groups_the_future_is_later_and_of_other_groups(groups):
    rows = np.arange(1000)
    past, future = split_by_time(rows, rows, groups, np.random.default_rng(0))
    assert past.max() < future.min() and not set(groups[past]) & set(groups[future])
    assert len(past) > 500 and len(future) > 50
    X, y = numbers(1000)
    model = regressor().fit(X, y, groups=groups, time=rows)
    assert "unseen groups" in model.summary() and model.oof_scores_["r2"] > 0.9


@pytest.mark.parametrize("clock", ["date", "day", "classes"])
def test_rows_past_a_trend_are_flagged(clock):
    X, t, errors = days(1460)
    X = X.assign(date=t).rename(columns={"date": "day"}) if clock == "day" else X
    y = 0.1 * t + 5 * X.x + errors
    model = hotprop.Classifier(**FAST) if clock == "classes" else hotprop.Regressor(**FAST)
    model.fit(X[:1095], (y + 60 * X.x > 60 if clock == "classes" else y)[:1095])
    assert model.out_of_range(X[1300:]).all() and model.out_of_range(X[:1095]).mean() < 0.02


@pytest.mark.filterwarnings("ignore:On held-out rows", "ignore:Column .* outside")
@pytest.mark.parametrize("sign", ["name", "oldest first", "newest first", "time"])
def test_a_clock_is_known_by_its_name_or_its_order(sign):
    X, t, errors = days(1460)
    y = 0.1 * t + 5 * X.x + errors
    X = X[["x"]].assign(**{"ts" if sign == "name" else "when": 1.6e9 + 86400 * t + 999 * errors})
    orders = {"oldest first": t[:1095], "newest first": t[:1095][::-1]}
    rows = orders.get(sign, np.random.default_rng(0).permutation(1095))
    model = hotprop.Regressor(**FAST).fit(X.iloc[rows], y[rows], time=rows if sign == "time" else None)
    assert model.out_of_range(X[1150:]).all() and model.out_of_range(X[:1095]).mean() < 0.02


@pytest.mark.parametrize("new", [slice(0, 1500), slice(1000, 1500), slice(1490, 1500)])
@pytest.mark.filterwarnings("ignore:On held-out rows")
def test_carrying_on_moves_the_flag_of_a_trend_to_the_new_dates(new):
    X, t, errors = days(2000)
    y = 0.1 * t + 5 * X.x + errors
    first = hotprop.Regressor(**FAST).fit(X[:1000], y[:1000])
    model = hotprop.Regressor(**FAST).fit(X[new], y[new], init=first)
    assert not model.out_of_range(X[new]).any() and model.out_of_range(X[1600:]).all()


@pytest.mark.parametrize("season", [0, 20])
def test_future_dates_are_ordinary_where_there_is_no_trend(season):
    X, t, errors = days(3000)
    y = 5 * X.x + season * np.sin(2 * np.pi * t / 365.25) + errors
    model = hotprop.Regressor(**FAST).fit(X[:1095], y[:1095])
    assert model.out_of_range(X[1095:]).mean() < 0.02
    assert model.out_of_range(X[:3].assign(date=pd.Timestamp("2204-01-01"))).all()


def test_oversampling_does_not_flatter_the_score():
    X = numbers(3600, columns=10)[0]
    y = X[:, 0] + 1.5 * noise(3600) > 2
    others = np.flatnonzero(~y[:600])
    rows = np.r_[others, np.resize(np.flatnonzero(y[:600]), len(others))]
    model = hotprop.Classifier(random_state=0).fit(X[rows], y[rows])
    assert model.oof_scores_["auc"] == pytest.approx(model.evaluate(X[600:], y[600:])["auc"], abs=0.1)


def test_very_many_copies_are_held_out_together_or_named():
    X, y = numbers(100, columns=8)[0], noise(100) > 0
    with pytest.warns(HotpropWarning, match="constant"):
        assert classifier().fit(np.tile(X, (30, 1)), np.tile(y, 30)).oof_scores_["accuracy"] < 0.7
    drawn = np.random.default_rng(0).integers(0, 100, 3000)
    with pytest.warns(HotpropWarning, match="3,000 rows are repeats of only 100"):
        classifier().fit(X[drawn], y[drawn])


def test_copies_are_found_in_dense_sparse_and_pixel_rows():
    from scipy import sparse

    X, y = numbers(200, columns=30)
    for rows in X.astype(np.float32), sparse.csr_array(X * (X > 1)), (X > 0).astype(np.uint8):
        order = np.tile(np.arange(200), 2)
        keys = find_copies(Examples(rows[order], (y[order, None] > 0).astype(np.float32), None))
        assert (keys[:200] == keys[200:]).mean() > 0.95 and len(set(keys)) >= 200


@pytest.mark.parametrize("levels", [2, 4, 9])
def test_equal_rows_of_a_coarse_table_stay_apart_and_score_truly(levels):
    X = np.random.default_rng(0).integers(0, levels, (6000, 3))
    cells = noise(levels**3)[np.ravel_multi_index(X.T, (levels,) * 3)]
    y = cells + noise(6000, 2) / 2 > 0
    X = np.column_stack([X, X[:, 0] * 2, X[:, 1] ** 2])  # columns that repeat others make rows look rarer
    model = hotprop.Classifier(**FAST).fit(X[:3000], y[:3000])
    assert model.oof_scores_["accuracy"] == pytest.approx(model.score(X[3000:], y[3000:]), abs=0.04)


@pytest.mark.parametrize(("name", "spelt"), [("patient_id", int), ("Subject", "S{}".format), ("userID", str)])
def test_a_repeated_id_is_named_unless_it_is_the_groups(name, spelt):
    X, y = numbers(400)
    ids = [spelt(5000 + 7 * (row // 4)) for row in range(400)]
    frame = pd.DataFrame(X).rename(columns=str).assign(**{name: ids})
    assert f"value of {name!r}" in said_by(lambda: regressor(epochs=3).fit(frame, y))
    assert "groups" not in said_by(lambda: regressor(epochs=3).fit(frame, y, groups=ids))


def test_a_weak_signal_is_told_from_none():
    X = numbers(30_000)[0]
    weak = regressor(epochs=3, batch_size=256)
    assert not said_by(lambda: weak.fit(X, 0.1 * X[:, 0] + noise(30_000)))
    assert weak.oof_scores_["rmse"] > 0.99 * weak.baseline_scores_["rmse"]
    warned = ["constant" in said_by(lambda n=n: regressor().fit(X[:100], noise(100, n))) for n in range(10)]
    assert sum(warned) >= 9


def test_a_fit_cut_short_blames_the_time_limit():
    X, y = numbers(20_000)
    with pytest.warns(HotpropWarning, match="constant.*time_limit") as caught:
        regressor(time_limit=1e-3, epochs=500).fit(X, noise(len(y)))
    assert "inputs may" not in str(caught[0].message)


def test_weighted_scores_say_so():
    X, y = numbers(300)
    assert "Weighted scores on" in regressor().fit(X, y, 1 + np.arange(300) % 2).summary()
    assert "Weighted scores on" in classifier(class_weight="balanced").fit(X, y > 0.5).summary()
    assert "Weighted" not in regressor().fit(X, y, np.full(300, 2)).summary()


@pytest.mark.parametrize("patience", [None, 30])
def test_the_history_claims_only_an_epoch_that_was_restored(patience):
    X, y = numbers(280)
    y = y + noise(280) > 0
    net = hotprop.Network([4, 64, 1], task="binary", seed=0)
    settings = {"optimizer": hotprop.Adam(1e-2), "epochs": 200, "patience": patience}
    history = hotprop.train(net, X[:80], y[:80], validation=(X[80:], y[80:]), **settings)
    kept = history.validation_loss[history.best_epoch if patience else -1]
    assert metrics.log_loss(y[80:], net.predict_proba(X[80:])) == pytest.approx(kept, rel=0.05)
    assert ("chose epoch" in history.explain()) == bool(patience)
    assert ("last epoch's weights" in history.explain()) != bool(patience)
