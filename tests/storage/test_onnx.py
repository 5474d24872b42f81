"""ONNX Runtime against hotprop's own predictions."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from scipy import sparse
from sklearn.datasets import load_digits
from storage.subjects import QUICK, TASKS, assert_agrees, exported, fit, frame, labels, on_frame, run

import hotprop
from hotprop import Activation, HotpropWarning, Network, SettingError
from hotprop.encoding.images.glyphs import GlyphForm
from hotprop.formulas.activations import ACTIVATIONS
from hotprop.formulas.embedding import Embedding, Lookup
from hotprop.formulas.tracing import ARITHMETIC, COMPARISONS
from hotprop.model import Calibration

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than a constant")
X = np.random.default_rng(0).normal(size=(200, 5))
Y = X[:, 0] + X[:, 1] > 0


def network(task, activation="relu", outputs=3, inputs=5, **settings):
    net = Network([inputs, 9, 7, 1 if task == "binary" else outputs], task, activation, seed=0, **settings)
    net.parameters.flat += np.random.default_rng(1).normal(0, 0.2, net.architecture.size)
    return net


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", TASKS)
def test_a_network(tmp_path, task, activation, dtype):
    net = network(task, activation, dtype=dtype, input_scale=0.5, input_shift=-0.25)
    assert_agrees(exported(net, tmp_path), net, X.astype(dtype))


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_a_network_with_one_output_keeps_its_shape(tmp_path, task):
    net = network(task, outputs=1)
    assert_agrees(exported(net, tmp_path), net, X.astype("float32"))


@pytest.mark.parametrize("values", [0, 2])
def test_a_network_with_look_ups_clamps_its_positions(tmp_path, values):
    embedding = Embedding(values, (Lookup(5, ordered=True), Lookup(3, ordered=False, width=8)))
    net = network("multiclass", inputs=embedding.outputs, embedding=embedding)
    assert_agrees(exported(net, tmp_path), net, 3 * X[:, : values + 2].astype("float32"))


@pytest.mark.parametrize(
    "function",
    [
        lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0))),
        lambda z: 0.5 * z * (1 + np.tanh(0.8 * (z + 0.045 * z**3))),
        lambda z: z * (z > 0) + np.clip(z, -1, 1) + np.logaddexp(0, z) * np.sign(z),
    ],
)
def test_a_custom_activation(tmp_path, function):
    net = network("multiclass", Activation(function, lambda z, h: np.cos(z)), dtype="float64")
    assert_agrees(exported(net, tmp_path), net, X)


@pytest.mark.parametrize("name", sorted(ARITHMETIC | COMPARISONS))
def test_every_operation_that_a_formula_may_use(tmp_path, name):
    ufunc = getattr(np, name)
    activation = Activation(lambda z: z * ufunc(*(np.tanh(z) + 1.5, 1.25)[: ufunc.nin]) + z, lambda z, h: 1)
    net = network("regression", activation, dtype="float64")
    assert_agrees(exported(net, tmp_path), net, X)


def test_what_cannot_be_exported_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model.onnx").write_text("old")
    diverged = network("binary")
    diverged.weights[0][0, 0] = np.nan
    for subject, cause in [
        (network("binary", Activation(np.arcsinh, lambda z, h: 1)), "arcsinh"),
        (diverged, "NaN"),
        (hotprop.Classifier(), "not fitted"),
    ]:
        with pytest.raises(SettingError, match=cause):
            hotprop.export_onnx(subject, path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("task", TASKS)
def test_a_frame_with_every_kind_of_column(tmp_path, task):
    model = on_frame(task).model_
    model = replace(model, calibration=Calibration(1.7, tuple(np.linspace(-1, 2, model.target.outputs))))
    assert len(model.networks) > 1
    session, rows = exported(model, tmp_path), frame(seed=1)
    rows.loc[:2, "city"] = ["Atlantis", "  OSLO ", "new york"]
    rows.loc[3:5, "colour"] = ["mauve", "?", "Red"]
    rows.loc[6:8, "size"] = [1e300, -999_999, 0]
    rows["count"] = rows["count"].mask(rows.index == 9)  # it had no gap in training
    assert [given.name for given in session.get_inputs()] == list(rows.drop(columns=["id", "same"]))
    for some in (rows, rows[:1]):
        assert_agrees(session, model, some)
    assert len(run(session, rows[:0])) == 0


def test_the_graph_means_the_same_to_the_reference_implementation(tmp_path):
    model, rows = fit(X, Y), X[:20]
    exported(model, tmp_path)
    (found,) = ReferenceEvaluator(str(tmp_path / "model.onnx")).run(None, {"X": rows})
    assert_allclose(found, model.predict_proba(rows), rtol=1e-4)


def test_the_file_names_its_classes_and_is_the_same_from_a_loaded_model(tmp_path):
    facts = exported(on_frame("binary"), tmp_path).get_modelmeta().custom_metadata_map
    assert (facts["task"], json.loads(facts["classes"])) == ("binary", ["no", "yes"])
    on_frame("binary").save(tmp_path / "saved")
    hotprop.export_onnx(hotprop.load(tmp_path / "saved"), tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == (tmp_path / "model.onnx").read_bytes()
    assert onnx.load(tmp_path / "again.onnx").ir_version == 9


def test_a_row_that_predict_refuses_is_nan_and_spares_the_others(tmp_path):
    model, rows = on_frame("multiclass"), frame(8, seed=2).astype({"when": object})
    rows.loc[1, "size"] = np.inf
    rows.loc[2:5, "when"] = ["soon", "2023-02-29", "2023-13-01", "01/02/2023"]
    found = run(exported(model, tmp_path), rows)
    assert np.isnan(found[1:6]).all()
    assert_allclose(found[[0, 6, 7]], model.predict_proba(rows.loc[[0, 6, 7]]), rtol=1e-4)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", " ", "NaN", "N/A"])
def test_every_way_to_feed_a_missing_text(tmp_path, gap):
    model, rows = on_frame("binary"), frame(5, seed=3).assign(city=None, colour=None, when=pd.NaT)
    assert_agrees(exported(model, tmp_path), model, rows, rows.assign(city=gap, colour=gap, when=gap))


def test_every_way_to_feed_a_date(tmp_path):
    model, rows = on_frame("regression"), frame(200, seed=4)
    session, when = exported(model, tmp_path), rows["when"]
    for spelt in (
        when.to_numpy("datetime64[ns]").astype(str),
        when.dt.strftime("%Y/%m/%dT%H:%M:%SZ"),
        when.dt.tz_localize("UTC").dt.tz_convert("America/St_Johns"),
        when.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"),
    ):
        assert_agrees(session, model, rows, rows.assign(when=spelt))
    rows["when"] = pd.date_range("1899-12-01", "2101-03-01", len(rows)).normalize()
    assert_agrees(session, model, rows, rows.assign(when=rows["when"].dt.date))


@pytest.mark.parametrize("spelling", ["%d.%m.%Y", "%m/%d/%Y %H:%M"])
def test_dates_spelt_as_in_training(tmp_path, spelling):
    rows = pd.DataFrame({"day": frame()["when"].dt.strftime(spelling)})
    model = fit(rows, frame()["when"].dt.day_of_week.fillna(9), "regression")
    assert_agrees(exported(model, tmp_path), model, rows)


def test_numbers_among_words_are_fed_as_text(tmp_path):
    rows = pd.DataFrame({"dose": X[:, 0].astype(str)})
    rows.loc[::20, "dose"] = "unknown"
    model = fit(rows, Y)
    rows.loc[1:2, "dose"] = ["UNKNOWN", "pending"]
    with pytest.warns(HotpropWarning, match="pending"):
        assert_agrees(exported(model, tmp_path), model, rows)


def test_awkward_names_and_categories_alone(tmp_path):
    rows = frame()[["colour", "city", "grade", "count", "when"]].set_axis(
        ["", "probabilities", "c0", 7, "a b"], axis=1
    )
    rows[7], rows["a b"] = rows[7] / 2, rows["a b"].dt.to_period("Y").dt.to_timestamp()
    model = fit(rows, labels(frame(), "binary"), categorical=[7, "a b"])
    session = exported(model, tmp_path)
    assert [given.name for given in session.get_inputs()] == ["_", "probabilities", "c0", "7", "a b"]
    assert_agrees(session, model, rows)
    assert_agrees(session, model, rows, rows.astype({"c0": float}))


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "float16", "int64", "int32", "uint8", "uint64", "bool"]
)
def test_an_array_keeps_its_dtype(tmp_path, dtype):
    rows = np.column_stack([abs(X) * 20 * (X > -0.5), np.ones(len(X)), np.arange(len(X)) % 12 * 1.1]).astype(
        dtype
    )
    if rows.dtype.kind == "f":
        rows[::7, [1, -1]] = np.nan
    model = fit(rows, Y, categorical=[6])
    rows[1, -1] = 99
    assert_agrees(exported(model, tmp_path), model, rows)


@pytest.mark.parametrize("shape", [(200,), (200, 1), (200, 3)])
def test_regression_targets_keep_their_shape_and_scale(tmp_path, shape):
    y = (X[:, :3] * [1e-4, 1, 1e5] + [0, 1e10, 0])[:, : np.prod(shape[1:], dtype=int)].reshape(shape)
    model = fit(X * 1e-3 + 1e9, y, "regression")
    assert_agrees(exported(model, tmp_path), model, X * 1e-3 + 1e9)


@pytest.mark.parametrize("dtype", [object, str])
def test_an_array_of_mixed_cells(tmp_path, dtype):
    rows = frame().assign(comma=lambda table: table["size"].map("{:.2f}".format).str.replace(".", ","))
    rows = rows.drop(columns="member").assign(flag=rows["count"] > 2).to_numpy(object).astype(dtype)
    rows[::11, 2] = "?"
    model = fit(rows, labels(frame(), "binary"))
    session = exported(model, tmp_path)
    assert_agrees(session, model, rows)
    rows[0, 0] = "12 kg"
    assert_array_equal(np.isnan(run(session, rows[:2])[:, 0]), [True, False])


def test_a_sparse_model_takes_dense_rows(tmp_path):
    rows = np.column_stack([X * (abs(X) > 1), np.zeros(len(X))]).astype("float32")
    rows[::9, 2] = np.nan
    model = fit(sparse.csr_array(rows), Y)
    assert_agrees(exported(model, tmp_path), model, sparse.csr_array(rows), rows)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((9, 7), "uint8"),
        ((6, 8, 3), "uint8"),
        ((9, 7), "float32"),
        ((50, 60, 3), "float32"),
        ((150, 200), "uint8"),
        ((9, 7, 1), "float64"),
        ((9, 7), "int64"),
    ],
)
def test_images(tmp_path, shape, dtype):
    images = (np.random.default_rng(0).random((60, *shape)) * 255).astype(dtype)
    model = hotprop.ImageClassifier(**QUICK).fit(images, np.arange(60) % 3)
    assert_agrees(exported(model, tmp_path), model, images)


def test_digits_that_it_never_saw_and_shifted_ones(tmp_path):
    digits = load_digits()
    images = digits.images[:400]
    model = hotprop.ImageClassifier(**QUICK).fit(images, digits.target[:400]).model_
    session, shifted = exported(model, tmp_path), np.pad(images[:40], [(0, 0), (1, 0), (1, 0)])[:, :8, :8]
    assert_agrees(session, model, np.vstack([digits.images, shifted]))

    photographic = replace(
        model, encoding=replace(model.encoding, source_shape=(64, 64, 3), glyphs=GlyphForm())
    )
    with pytest.warns(HotpropWarning, match="redraws"):
        assert exported(photographic, tmp_path).get_inputs()[0].shape == ["rows", 8, 8]
