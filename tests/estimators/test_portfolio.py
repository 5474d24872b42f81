"""The race between kinds of member, and the kinds of table that it is for."""

import json
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from estimators.made_up import classifier, noise, numbers
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.datasets import make_regression
from sklearn.metrics import log_loss, roc_auc_score
from storage.subjects import assert_agrees, exported

import hotprop
from hotprop.ensemble import curve_starts
from hotprop.ensemble.blending import Blend
from hotprop.ensemble.calibration import Scorer
from hotprop.formulas.tasks import find_task

pytestmark = pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")


def default(kind=hotprop.Classifier, **settings):
    return kind(random_state=0, n_jobs=1, **settings)


def kinds_of(model):
    return {share.kind.removeprefix("long "): share.weight for share in model.model_.blend[::-1]}


def reviews(rows, fillers, good, bad, space=" "):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, rows)
    texts = [
        space.join(random.permutation([*random.choice(fillers, 8), random.choice([bad, good][at])]))
        for at in y
    ]
    return pd.DataFrame({"review": texts}), y


ENGLISH = (
    [f"filler{chr(97 + at % 26)}{chr(97 + at // 26)}" for at in range(300)],
    ["fine", "lovely"],
    ["poor", "broken"],
)


@pytest.mark.parametrize(
    "words",
    [
        ENGLISH,
        ([chr(0x4E00 + at) for at in range(300)], ["良い", "最高"], ["悪い", "残念"], ""),
        ([f"слово{chr(0x430 + at % 30)}{chr(0x430 + at // 30)}" for at in range(300)], ["хорошо"], ["плохо"]),
    ],
    ids=["English", "Japanese", "Russian"],
)
def test_text_alone_is_learned_in_any_script(words):
    X, y = reviews(1500, *words)
    model = default().fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.97
    assert_array_equal(model.predict_proba(X.review.str.upper().to_frame()), model.predict_proba(X))
    assert_array_equal(model.predict_proba(X[7:8]), model.predict_proba(X)[7:8])
    assert np.isfinite(
        model.predict_proba(pd.DataFrame({"review": ["", None, "\0\ud800", "unheard"]}, dtype=object))
    ).all()


def test_text_is_read_beside_numbers_and_no_word_is_stored(tmp_path):
    X, says_good = reviews(2500, *ENGLISH)
    X["size"] = noise(2500)
    y = 2 * says_good * X["size"]
    model = default(hotprop.Regressor).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.9
    model.save(tmp_path / "m")
    assert_array_equal(hotprop.load(tmp_path / "m").predict_interval(X), model.predict_interval(X))
    assert not any(word in (tmp_path / "m").read_bytes() for word in (b"filler", b"lovely"))
    with pytest.raises(hotprop.SettingError, match="'review' can't be exported"):
        hotprop.export_onnx(model, tmp_path / "m.onnx")


def test_parts_of_words_carry_over_to_new_names():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 1200)
    names = ["".join(random.choice(list("bdgklmnprst"), 6)) + ["son", "dottir"][at] for at in y]
    assert (
        default()
        .fit(pd.DataFrame({"name": names[:900]}), y[:900])
        .score(pd.DataFrame({"name": names[900:]}), y[900:])
        > 0.97
    )


def test_text_that_does_not_help_is_left_out_and_named(tmp_path):
    X, _ = reviews(1000, *ENGLISH)
    X["size"] = noise(1000)
    with pytest.warns(hotprop.HotpropWarning, match="words in 'review' did not help"):
        model = default().fit(X, X["size"] + noise(1000, 2) > 0)
    assert_agrees(exported(model, tmp_path), model, X[["size"]])


def test_a_counter_in_text_does_not_give_away_a_sorted_target():
    X = pd.DataFrame(
        {"label": [f"{['north', 'south', 'east', 'west'][at % 4]} depot {at}" for at in range(1000)]}
    )
    assert default().fit(X.assign(x=noise(1000)), np.arange(1000) >= 500).oof_scores_["auc"] < 0.57


def visits(rows, shops=600):
    """The answer depends on the shop, and on a pair of categories of which neither says anything alone."""
    random = np.random.default_rng(0)
    shop, a, b = (random.integers(0, levels, rows) for levels in (shops, 40, 40))
    odds = random.normal(size=shops)[shop] + 1.5 * random.normal(size=(40, 40))[a, b]
    frame = pd.DataFrame({"shop": shop, "a": a, "b": b}).map("c{}".format)
    return frame, (odds + random.logistic(size=rows) > 0).astype(int), odds


def test_levels_and_their_pairs_are_learned_with_an_honest_score(tmp_path):
    X, y, odds = visits(20_000)
    model = default(effort="fast").fit(X[:12_000], y[:12_000])
    found = model.evaluate(X[12_000:], y[12_000:])["auc"]
    assert found > roc_auc_score(y, odds) - 0.1 and model.oof_scores_["auc"] == pytest.approx(
        found, abs=0.025
    )
    assert_agrees(exported(model, tmp_path), model, X[12_000:13_000])
    model.save(tmp_path / "m")
    assert_array_equal(hotprop.load(tmp_path / "m").predict_proba(X), model.predict_proba(X))
    arrays = safetensors.numpy.load_file(tmp_path / "m")
    tables = json.loads(arrays["description"].tobytes())["model"]["encoding"]["statistics"]["tables"]
    assert sum(first != second for first, second, _ in tables) == 1
    rows_of_levels = np.expm1(2 * (arrays["statistics"].reshape(-1, 2)[1:, 0] + 1))
    assert rows_of_levels.min() == pytest.approx(2, abs=1e-3)


def test_carrying_on_with_the_same_rows_sees_none_of_their_targets():
    X = pd.DataFrame({"shop": np.random.default_rng(0).integers(0, 250, 1500)}).map("c{}".format)
    y = noise(1500) > 0
    first = default(effort="fast").fit(X, y)
    assert default(effort="fast").fit(X, y, init=first).oof_scores_["auc"] < 0.56


def test_carrying_on_with_a_few_rows_keeps_what_was_known_of_each_level():
    X, y, _ = visits(12_000)
    first = default(effort="fast").fit(X[:11_900], y[:11_900])
    later = default(effort="fast").fit(X[11_900:], y[11_900:], init=first)
    before, after = (each.model_.encoding.statistics.rows for each in (first, later))
    assert_allclose(after[:, 0], before[:, 0], atol=0.15)
    assert np.mean(abs(after[:, 1] - before[:, 1]) < 1e-5) > 0.7


def test_a_short_time_limit_still_reads_the_text():
    X, y = reviews(600, ["the", "a", "film", "was", "and"], ["superb"], ["dreadful"])
    X = X.assign(length=noise(600))
    default(effort="fast").fit(X, y)
    assert any("text" in kind for kind in kinds_of(default(time_limit=0.05).fit(X, y)))


@pytest.mark.parametrize("stage", ["_shares", "_outcome", "fit_spread"])
def test_ctrl_c_between_or_after_the_rounds_keeps_the_model(stage):
    def interrupt(frame, event, argument):
        if event == "call" and frame.f_code.co_name == stage:
            raise KeyboardInterrupt  # which also ends this profiling

    X, y = numbers(500)
    model = default(hotprop.Regressor)
    sys.setprofile(interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    sys.setprofile(None)
    assert model.score(X, y) > 0.9 and model.predict_interval(X)[0].shape == (500,)


@pytest.mark.parametrize("held_by", ["groups", "time"])
def test_statistics_of_a_level_stay_out_of_its_own_group_and_future(held_by):
    random = np.random.default_rng(0)
    patient = np.arange(3000) // 10
    X = pd.DataFrame({"who": [f"p{at}" for at in patient], "x": noise(3000)})
    model = default().fit(X, random.integers(0, 2, 300)[patient], **{held_by: patient})
    assert model.oof_scores_["log_loss"] > 0.97 * model.baseline_scores_["log_loss"]


@pytest.mark.parametrize("kind", ["text", "ids", "wide"])
def test_noise_gets_the_baselines_score(kind):
    random = np.random.default_rng(5)
    X = {
        "text": lambda: reviews(600, *ENGLISH)[0],
        "ids": lambda: visits(600, shops=200)[0],
        "wide": lambda: random.normal(size=(600, 5000)),
    }[kind]()
    y = random.integers(0, 2, 600)
    model = default().fit(X, y)
    assert model.oof_scores_["log_loss"] == pytest.approx(model.baseline_scores_["log_loss"], rel=0.012)
    assert not model.model_.record.beats_baseline


def test_a_linear_target_in_many_columns_goes_to_the_linear_kind():
    X, y = make_regression(1200, 150, n_informative=100, noise=20, random_state=0)
    model = default(hotprop.Regressor).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.97 and kinds_of(model)["linear"] > 0.8
    assert len(model.hidden_features(X)) == 1200


@pytest.mark.parametrize("columns", [190, 400])
def test_screening_finds_columns_that_act_together(columns):
    X = numbers(2500, columns=columns)[0]
    y = X[:, 70] * X[:, 120] + X[:, 70] / 3 > 0
    assert default().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.88


def test_whitening_finds_a_small_difference_between_collinear_columns(tmp_path):
    X = 30 * noise(900)[:, None] + numbers(900, columns=40)[0]
    y = X[:, :20].mean(axis=1) - X[:, 20:].mean(axis=1)
    model = default(hotprop.Regressor).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95
    assert_agrees(exported(model, tmp_path), model, X)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_small_distinct_class_is_learned(classes):
    recalls = []
    for seed in range(3):
        X = numbers(1000, seed)[0]
        y = (X[:, 0] > 0) * (classes - 2)
        y[:8], X[:8, 1] = 9, X[:8, 1] + 7
        recalls.append(np.mean(default().fit(X, y).predict(numbers(300, 9)[0] + [0, 7, 0, 0]) == 9))
    assert np.mean(recalls) > 0.8


def test_a_wide_sparse_matrix_is_read_as_a_bag():
    random = np.random.default_rng(0)
    columns = random.integers(100, 50_000, (3000, 30))
    columns[:, 0] = random.integers(0, 100, 3000)
    X = sparse.csr_array((np.ones(90_000), columns.ravel(), 30 * np.arange(3001)), (3000, 50_000))
    y = columns[:, 0] % 2
    model = default().fit(X[:2500], y[:2500])
    assert model.score(X[2500:], y[2500:]) > 0.95
    assert max(network.architecture.size for network in model.model_.networks) < 500_000


def test_the_summary_names_the_blend_and_its_networks_read_the_encoded_rows():
    X, y, _ = visits(2000, shops=30)
    model = default().fit(X.assign(x=noise(2000)), y).model_
    assert len(model.blend) > 1 and all(share.kind in model.summary() for share in model.blend)
    inputs = model.encode(X.assign(x=noise(2000)))
    each = [network.logits(inputs) for network in model.networks]
    expected = model.calibration.apply(np.average(each, axis=0, weights=model.committee.weights))
    assert_allclose(model.logits_of_encoded(inputs), expected, atol=1e-5)


def test_a_blend_finds_the_weights_that_a_general_solver_does():
    parts = [noise(20_000, seed)[:, None] for seed in range(3)]
    y = (
        0.7 * parts[0] + 0.4 * parts[1] - 0.3 * parts[2] > np.random.default_rng(0).logistic(size=(20_000, 1))
    ) * 1.0
    blend = Blend(Scorer(find_task("binary"), y, None, np.arange(20_000) % 10, np.zeros(1)), parts)

    def loss(weights):
        return log_loss(y, 1 / (1 + np.exp(-np.hstack(parts) @ weights)))

    assert_allclose(blend.weights(), optimize.minimize(loss, np.ones(3), bounds=[(0, None)] * 3).x, atol=0.01)


def test_plain_settings_reach_every_network():
    X, y = numbers(600)
    model = default(n_networks=3, learning_rate=0.004, dropout=0.2, weight_decay=0.1).fit(X, y > 0)
    assert len(model.model_.networks) == 3 and len(model.model_.blend) == 1
    assert all(max(each.learning_rate) == pytest.approx(0.004, rel=0.01) for each in model.histories_)
    given = default(hidden_layers=[7, 5]).fit(X, y > 0).model_
    assert {tuple(network.widths[1:]) for network in given.networks} == {(7, 5, 1)}
    usual = classifier().fit(X, y > 0).predict_proba(X)
    for name in ("dropout", "weight_decay"):
        assert (classifier(**{name: 0}).fit(X, y > 0).predict_proba(X) != usual).any()
    for wrong in ({"dropout": 1}, {"weight_decay": -1}, {"n_networks": 0}, {"n_networks": 10**6}):
        with pytest.raises(hotprop.SettingError, match=next(iter(wrong))):
            default(**wrong).fit(X, y > 0)


def test_a_blend_is_carried_on_whole():
    X, y, _ = visits(3000, shops=30)
    first = default().fit(X[:2000], y[:2000])
    later = default().fit(X[2000:], y[2000:], init=first)
    assert sorted(share[:2] for share in later.model_.blend) == sorted(
        share[:2] for share in first.model_.blend
    )
    with warnings.catch_warnings(action="ignore"):
        assert first.partial_fit(X[2000:], y[2000:]).model_.blend


@pytest.mark.parametrize("settings", [{"effort": "fast"}, {"hidden_layers": [32]}])
@pytest.mark.parametrize("has_second_column", [False, True])
def test_a_category_that_decides_the_whole_row_is_learned(settings, has_second_column):
    random = np.random.default_rng(0)
    means, levels = random.normal(size=200), random.integers(200, size=5000)
    X = pd.DataFrame({"shop": [f"s{level}" for level in levels]})
    if has_second_column:
        X["town"] = [f"t{level % 20}" for level in levels]
    y = means[levels] + 0.3 * random.normal(size=5000)
    model = hotprop.Regressor(random_state=0, **settings).fit(X[:4000], y[:4000])
    assert np.std(model.predict(X[4000:]) - y[4000:]) < 0.4


def test_a_stepped_curve_starts_at_the_thresholds_that_decide_the_target():
    random = np.random.default_rng(0)
    positions = random.uniform(0, 39, (3000, 3)).round()
    y = (positions[:, :1] > 30) & (positions[:, 1:2] <= 7)
    first, second, idle = curve_starts.steps(positions, [40, 40, 40], y.astype(float))
    assert (first[:, 0].argmax(), second[:, 0].argmax()) == (31, 8)
    assert idle.max() < 0.1 * min(first.max(), second.max())


def test_curves_of_a_constant_target_start_flat():
    (rises,) = curve_starts.steps(np.arange(40.0)[:, None] % 3, [3], np.ones((40, 1)))
    assert_array_equal(rises, np.zeros((3, 4)))


def test_a_rare_class_that_follows_thresholds_is_learned_by_the_stepped_kind():
    X = np.random.default_rng(0).lognormal(size=(6000, 6))
    y = (X[:, 0] > 2.5) & (X[:, 1] < 0.7)
    model = hotprop.Classifier(random_state=0).fit(X[:2000], y[:2000])
    assert any("stepped" in kind for kind, _, _ in model.model_.blend)
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < 0.012
