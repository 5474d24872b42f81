"""What is saved comes back the same, and anything else is refused with its cause."""

import datetime as dt
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from storage.fuzz import campaign, rewrite
from storage.subjects import KEPT, QUICK, TASKS, answers, fit, frame, kept_record, on_frame

import hotprop
from hotprop import LabelError, ModelFileError, Network, SettingError
from hotprop.model import Calibration
from hotprop.storage.container import VERSION

X = np.random.default_rng(0).normal(size=(80, 3))
NEWEST = {path.stem: path for path in KEPT if path.parent.name == f"v{VERSION}"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modèle 1.safetensors"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_network_comes_back_and_trains_on(path, dtype):
    net = Network([3, 5, 1], "regression", "silu", seed=0, dtype=dtype, input_scale=1 / 255, input_shift=-0.1)
    net.save(str(path))
    loaded = hotprop.load(path)
    assert loaded.architecture == net.architecture
    assert_array_equal(safetensors.numpy.load_file(path)["0.weights.0"], net.weights[0])
    for each in (net, loaded):
        hotprop.train(each, X, X[:, 0], optimizer=hotprop.SGD(0.1), epochs=2, seed=0)
    assert_array_equal(loaded.parameters.flat, net.parameters.flat)


@pytest.mark.parametrize("task", TASKS)
def test_an_estimator_comes_back_bit_for_bit(path, task):
    estimator, rows = on_frame(task), frame(seed=1)
    estimator.save(path)
    loaded, model, written = hotprop.load(path), estimator.model_, path.read_bytes()
    assert_array_equal(answers(loaded, rows), answers(estimator, rows))
    assert_array_equal(loaded.predict(rows), estimator.predict(rows), strict=True)
    assert_array_equal(loaded.out_of_range(rows), estimator.out_of_range(rows))
    assert (loaded.record, loaded.blend, loaded.summary()) == (model.record, model.blend, model.summary())
    if task == "regression":
        assert_array_equal(loaded.predict_interval(rows), estimator.predict_interval(rows))
    assert loaded.record.held_out is None
    loaded.save(path)
    assert path.read_bytes() == written


def test_an_image_model_still_redraws(path):
    digits = load_digits()
    estimator = hotprop.ImageClassifier(**QUICK).fit(digits.images[:400], digits.target[:400])
    estimator.save(path)
    loaded, inverted = hotprop.load(path), 16 - digits.images[:10]
    assert loaded.encoding == estimator.model_.encoding and loaded.encoding.glyphs
    assert_array_equal(loaded.predict_proba(inverted), estimator.predict_proba(inverted))


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([3, 2**64 - 1], "uint64"),
        np.array([1, 2], "float32"),
        np.array(["né", '"\n']),
        np.array(["a", "b"], "T"),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01T00:00:00.000000001"], "datetime64[ns]"),
        np.array([1, 2], "timedelta64[D]"),
        *(np.array([kind(*first), kind(*second)], object) for kind, first, second in [
            (str, ["1"], ["2"]), (Decimal, ["1.50"], ["2"]), (dt.date, [2020, 1, 1], [2021, 1, 1]),
            (dt.time, [1], [2]), (dt.timedelta, [1], [2, 3, 4]), (UUID, ["0" * 32], ["1" * 32]),
        ]),
    ],
)  # fmt: skip
def test_labels_keep_their_type(path, classes):
    estimator = fit(X, classes[(X[:, 0] > 0).astype(int)], epochs=20)
    estimator.save(path)
    assert_array_equal(hotprop.load(path).predict(X), estimator.predict(X), strict=True)


@pytest.mark.parametrize(
    "dtype", ["float16", ">f8", "longdouble", "int8", "bool", "O", "U", "S", "T", "M8[s]", "m8[h]"]
)
def test_a_model_of_any_array(path, dtype):
    rows = (X * 40).astype(int).clip(0, 100).astype(dtype)
    estimator = fit(rows, X[:, 0] > 0, epochs=20)
    estimator.save(path)
    assert_array_equal(hotprop.load(path).predict_proba(rows), estimator.predict_proba(rows))


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_kept_files_predict_as_they_did(kept):
    subject, record = hotprop.load(kept), kept_record(kept)
    found, expected = answers(subject, record["X"]), np.array(record["answers"])
    assert (abs(found - expected) <= 1e-4 * expected.std(axis=0) + 1e-6).all()
    if subject.task != "regression":
        assert_array_equal(subject.predict(record["X"]), record["predictions"])


def test_each_kind_is_kept_for_this_version():
    assert set(NEWEST) == {"network", "array", "sparse", "images", "text", *TASKS}


def test_loading_and_predicting_import_nothing_heavy():
    code = (
        "import sys, hotprop; assert 'numpy' not in sys.modules\n"
        "print(hotprop.load(sys.argv[1]).predict([[0.0] * 4])[0, 0])\n"
        "assert not {'sklearn', 'scipy', 'pandas', 'polars', 'onnx', 'PIL'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, NEWEST["array"]])
    assert_allclose(float(printed), hotprop.load(NEWEST["array"]).predict([[0.0] * 4])[0, 0])


def test_what_cannot_be_saved_leaves_the_old_file(path):
    path.write_text("old")
    model, diverged = on_frame("binary").model_, Network([2, 1], "binary")
    diverged.biases[0][:] = np.inf
    odd_labels = replace(model.target, classes=(np.array([range(1), range(2), None], object)[:2],))
    for subject, kind, cause in [
        (hotprop.Regressor(), SettingError, "not fitted"),
        (make_pipeline(on_frame("binary")), SettingError, "Pipeline"),
        (Network([2, 2, 1], "binary", hotprop.Activation(np.sin, lambda z, h: 1)), SettingError, "is code"),
        (diverged, SettingError, "infinity"),
        (replace(model, notes={"tags": {1}}), SettingError, "set"),
        (replace(model, target=odd_labels), LabelError, "range"),
        (replace(model, calibration=Calibration(0.0)), SettingError, "could not be loaded"),
    ]:
        with pytest.raises(kind, match=cause):
            hotprop.save(subject, path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


def with_header(header, data=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def stamped(shape, size, dtype="F32", version=VERSION):
    stamp = {"hotprop": json.dumps({"version": version, "sha256": ""})}
    return with_header(
        {"__metadata__": stamp, "a": {"dtype": dtype, "shape": shape, "data_offsets": [0, size]}}
    )


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "not a hotprop model file"),
        (b"name,price\nx,1\n", "not a hotprop model file"),
        (pickle.dumps({"weights": X}), "not a pickle"),
        (safetensors.numpy.save({"weights": X}), "a safetensors file, but not a hotprop"),
        ((2**63).to_bytes(8, "little") + b"{}", "start is damaged"),
        ((99_000_000).to_bytes(8, "little") + b"{}", "start is damaged"),
        (stamped([10**6, 10**6], 4 * 10**12), "cut short"),
        (stamped([2**63, 2**63], 0), "damaged"),
        (stamped([0, 2**63], 0), "damaged"),
        (stamped([0] * 100, 0), "damaged"),
        (stamped([0], 0, "BF16"), "unexpected type"),
        (stamped([0], 0, "BF16", version=VERSION + 1), "newer hotprop.*Upgrade"),
        (stamped([0], 0, version="1"), "version can't be read"),
        (stamped([0], 0), "checksum"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_by_name(path, contents, cause):
    path.write_bytes(contents)
    with pytest.raises(ModelFileError, match=f"modèle 1.*{cause}"):
        hotprop.load(path)


def test_a_missing_file_is_the_usual_error(path):
    with pytest.raises(FileNotFoundError, match="modèle"):
        hotprop.load(path)


def test_every_changed_byte_and_every_cut_is_noticed(path):
    whole = NEWEST["network"].read_bytes()
    for at in range(len(whole)):
        for contents in (
            whole[:at],
            whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
            whole + whole[at:],
        ):
            path.write_bytes(contents)
            with pytest.raises(ModelFileError):
                hotprop.load(path)
            path.unlink()  # overwriting would make some file systems wait for the disk


def wrap_round(description, tensors):
    """Four sizes that still add up to the table's in 64 bits."""
    for lookup in description["networks"][0]["embedding"]["lookups"][:4]:
        lookup["size"] += 2**62


def claim_a_huge_empty_layer(description, tensors):
    embedding = description["networks"][0]["embedding"]
    embedding["lookups"][0]["width"] = 2**40
    width = embedding["values"] + sum(lookup["width"] for lookup in embedding["lookups"])
    description["networks"][0]["widths"][0] = width
    tensors["0.weights.0"] = np.empty((0, width), "f4")


def setting(*keys, to):
    def change(description, tensors):
        for key in keys[:-1]:
            description = description[key]
        description[keys[-1]] = to

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (wrap_round, "look-ups"),
        (claim_a_huge_empty_layer, "look-ups"),
        (setting("networks", 0, "widths", 1, to=10**12), "limit"),
        (setting("networks", 0, "widths", 1, to=9), "another shape"),
        (setting("networks", 0, "activation", to="os.system"), "Unknown activation"),
        (setting("model", "encoding", "blocks", 0, "columns", 0, to=-1), "misread"),
        (setting("model", "encoding", "blocks", 0, "columns", 0, to=1), "other columns"),
        (setting("model", "encoding", "blocks", 0, "binned", 0, to=99), "out of range"),
        (setting("model", "encoding", "blocks", 0, "kind", to="os.system"), "missing"),
        (
            setting("model", "encoding", "blocks", 2, "categories", 1, "codes", "Oslo", to=10**6),
            "out of range",
        ),
        (
            setting("model", "encoding", "blocks", 2, "categories", 0, "levels", to=10**12),
            "out of range",
        ),
        (setting("model", "target", "classes", 0, "dtype", to="<U99999999"), "limit"),
        (setting("model", "target", "classes", 0, "values", to=["a", "b", "c"]), "other values"),
        (setting("model", "calibration", "temperature", to="1"), "Expected `float`"),
        (lambda description, tensors: tensors.pop("0.biases.0"), "missing"),
        (lambda description, tensors: tensors["0.tables"].fill(np.nan), "NaN"),
    ],
)
def test_a_right_checksum_does_not_excuse_wrong_parts(path, change, cause):
    rewrite(NEWEST["binary"], path, change)
    with pytest.raises(ModelFileError, match=cause):
        hotprop.load(path)


def test_random_damage(tmp_path):
    outcomes, _ = campaign(300, seed=0, folder=tmp_path)
    assert outcomes["refused"] > 150 and outcomes["loaded"] > 10
