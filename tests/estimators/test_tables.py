"""The kinds of X and y that the estimators take, and those they refuse."""

import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data.encoded import encoding_of
from estimators.made_up import classifier, noise, numbers, regressor, shop
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hotprop
from hotprop import DataError, HotpropWarning, LabelError, ShapeError

X, y = numbers(300)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_frames_of_any_library_give_the_same_model(convert):
    frame, target = shop(200)
    labels, weights = pd.DataFrame({"size": np.where(target > 4, "large", "small")}), np.arange(200) % 3
    expected = classifier().fit(frame, labels["size"], weights)
    model = classifier().fit(convert(frame), convert(labels)["size"], weights)
    assert_array_equal(model.predict_proba(convert(frame)), expected.predict_proba(frame))
    assert_array_equal(model.predict(frame), expected.predict(frame))


def test_a_lazy_frame_takes_weights():
    weights, frame = np.arange(300) % 2, pl.DataFrame(X)
    assert_array_equal(*(regressor().fit(each, y, weights).predict(X) for each in (frame, frame.lazy())))


def test_a_row_gets_the_same_answer_alone_as_in_a_batch():
    frame, target = shop(60)
    turn = np.arange(60) % 3
    frame = frame.assign(
        long=pd.Categorical(2**60 + turn),
        store_id=2**60 + turn,
        single=np.float32([0.1, 0.2, 0.3])[turn],
        nullable=pd.array([1, None, 7] * 20, "Int8"),
        zoned=frame["when"].dt.tz_localize("Asia/Tokyo").where(turn > 0),
        wait=pd.to_timedelta(noise(60).round(3), unit="h"),
        written=frame["when"].dt.strftime("%d/%m/%Y"),
    )
    model = regressor(categorical=["single"]).fit(frame, target + turn)
    expected = model.predict(frame)
    assert_allclose(model.predict(frame[:9]), expected[:9], rtol=1e-12)
    for table in frame, pl.from_pandas(frame.astype({"long": "int64"})):
        assert_allclose([model.predict(table[at : at + 1])[0] for at in range(9)], expected[:9], rtol=1e-12)


@pytest.mark.parametrize(
    ("values", "dirt"),
    [
        (noise(300).round(2), ["oops"]),
        (noise(300).round(2), ["007"]),
        (noise(300).round(2), [f"{at} kg" for at in range(12)]),
        (np.arange(300) % 5, ["five"]),
        (np.arange(40) % 2, ["x"]),
    ],
)
def test_a_few_dirty_cells_leave_a_column_numeric(values, dirt):
    for column in [*dirt, *values.tolist()], [*map(str, values), *dirt]:
        assert encoding_of(pd.DataFrame({"x": column})).columns[0].kind == "number"


def test_new_dirt_is_a_gap_only_in_a_column_that_was_dirty_in_training():
    frame = pd.DataFrame({"dirty": ["oops", *X[1:, 0]], "clean": X[:, 1]})
    encoding = encoding_of(frame)
    with pytest.warns(HotpropWarning, match="'dirty' has 'eh' in row 0"):
        assert_array_equal(encoding.transform(frame[:1].assign(dirty="eh")), encoding.transform(frame[:1]))
    with pytest.warns(HotpropWarning, match="'dirty' is empty in most or all"):
        assert encoding.out_of_range(frame[:100].assign(dirty="eh")).all()
    with pytest.raises(DataError, match="'clean' held numbers"):
        encoding.transform(frame[:1].assign(clean="eh"))


@pytest.mark.parametrize("categorical", [[1], 1, [-1], ["b"], "b", [False, True], np.array([False, True])])
def test_ways_to_name_a_categorical_column(categorical):
    frame = pd.DataFrame({"a": [1, 2, 3, 1], "b": [1, 2, 2, 1]})
    columns = encoding_of(frame, categorical=categorical).columns
    assert [column.kind for column in columns] == ["number", "category"]


def test_a_sparse_matrix_is_never_made_dense():
    rows, columns, labels = 30_000, 3000, np.arange(30_000) % 2
    words = sparse.random_array((rows, columns), density=2e-4, rng=np.random.default_rng(0))
    matrix = sparse.hstack([words, sparse.coo_array(labels[:, np.newaxis])], format="coo")
    tracemalloc.start()
    model = classifier(hidden_layers=(4,), epochs=1, batch_size=256).fit(matrix, labels, np.arange(rows))
    accuracy, _ = model.score(matrix, labels), model.out_of_range(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy > 0.9 and peak < 4 * rows * columns / 4


@pytest.mark.parametrize(
    "classes",
    [[False, True], ["no", "yes"], [-1, 1], [2.0, 7.0], [dt.date(2020, 1, 1), dt.date(2021, 1, 1)]],
    ids=str,
)
def test_labels_come_back_as_they_were_given(classes):
    labels = [classes[side] for side in (y > 0).tolist()]
    for given in labels, pd.Series(labels, dtype="category"), pl.Series(labels):
        model = classifier(epochs=10).fit(X, given)
        assert model.classes_.tolist() == classes
        assert np.mean(model.predict(X) == np.array(labels)) > 0.9


def test_multilabel_and_several_targets():
    labels = np.column_stack([X[:, 0] > 0, X[:, 1] > 1, np.zeros(len(X))]).astype(int)
    for given in labels, sparse.csr_array(labels), pd.DataFrame(labels):
        model = classifier().fit(X, given)
        assert model.predict_proba(X).shape == model.oof_predictions_.shape == labels.shape
        assert np.mean(model.predict(X) == labels) > 0.95
    lower, upper = regressor().fit(X, X[:, :2] * [1, 1000]).predict_interval(X)
    assert lower.shape == (300, 2) and 100 < np.divide(*(upper - lower)[0, ::-1]) < 10_000


def test_logits_features_and_histories():
    model = classifier(hidden_layers=(6, 5), activation="relu").fit(X, y > 0)
    networks = model.model_.networks
    assert_allclose(1 / (1 + np.exp(-model.decision_function(X))), model.predict_proba(X)[:, 1])
    assert model.hidden_features(X, 0).shape == (300, 6 * len(networks))
    last = np.split(model.hidden_features(X), len(networks), axis=1)
    logits = [h @ net.weights[-1].T + net.biases[-1] for h, net in zip(last, networks, strict=True)]
    assert_allclose(
        model.model_.calibration.apply(np.mean(logits, axis=0))[:, 0], model.decision_function(X), atol=1e-4
    )
    assert [len(history.train_loss) for history in model.histories_] == [25] * len(networks)
    assert all(history.validation_loss[-1] < history.validation_loss[0] for history in model.histories_)


def test_the_summary_points_out_a_leak():
    frame = pd.DataFrame({"honest": X[:, 0], "refund": np.where(y > 0, "paid", "none")})
    assert (
        classifier(epochs=3).fit(frame, y > 0).summary().splitlines()[-1].startswith("Possible leak: refund")
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.arange(10_001), "limit is 10,000 classes.*regressor"),
        (sparse.eye_array(10**6), "limit is 10,000"),
        (y, "continuous.*regressor"),
        ([["a"], ["a", "b"]], "MultiLabelBinarizer"),
        (pd.Series([{"a"}, {"b"}]), "MultiLabelBinarizer"),
        (np.arange(6).reshape(3, 2), "a classifier for each column"),
        (pd.Series(["a", 1]), "mixes kinds"),
        (["a", None, "b"], "None at row 1"),
        (np.ma.masked_equal([1, 2, 9], 9), "at row 2"),
        ("target", "Pass the column itself"),
    ],
)
def test_unusable_labels_are_refused_with_the_remedy(labels, message):
    with pytest.raises(LabelError, match=message):
        hotprop.Classifier().fit(X, labels)


@pytest.mark.parametrize(
    "settings",
    [
        {"effort": "most"},
        {"epochs": 0},
        {"optimizer": "lbfgs"},
        {"activation": "relux"},
        {"hidden_layers": (100_000, 100_000)},
        {"hidden_layers": (2.5,)},
        {"device": "tpu"},
        {"random_state": -1},
        {"class_weight": "even"},
        {"categorical": [7]},
    ],
    ids=str,
)
def test_unusable_settings_are_refused(settings):
    with pytest.raises(hotprop.HotpropError):
        hotprop.Classifier(**settings).fit(X, y > 0)


@pytest.mark.parametrize("weights", [None, np.arange(299)])
def test_lengths_must_agree(weights):
    with pytest.raises(ShapeError, match=r"300.*299"):
        regressor().fit(X, y[1:], weights)


def test_files_are_trained_on_by_column_name(tmp_path):
    frame, target = shop(600)
    frame.assign(large=target > 4, weight=2.0).to_csv(tmp_path / "shop.csv", index=False)
    files = hotprop.TableFiles(tmp_path / "shop.csv")
    model = classifier().fit(files, "large", "weight")
    assert model.feature_names_in_.tolist() == frame.columns.tolist()
    assert model.score(frame, target > 4) > 0.85 and model.oof_scores_["accuracy"] > 0.8
    assert model.score(files, "large") == model.score(frame, target > 4)
    assert "out-of-fold groups" in model.fit(files, "large", groups="town").summary()
    assert "the validation rows" in model.fit(files, "large", validation=(files, "large")).summary()
    with pytest.raises(DataError, match="TableFiles"):
        model.fit(tmp_path / "shop.csv", target > 4)


def test_a_checkpoint_is_resumed_without_a_seed_being_given(tmp_path):
    first = regressor(random_state=None).fit(X, y, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").exists()
    again = regressor(random_state=None).fit(X, y, checkpoint=tmp_path / "run", resume=True)
    assert_array_equal(again.predict(X), first.predict(X))
