"""Generated tables, small fitted models, and ONNX Runtime fed as the manual says."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose

import hotprop

TASKS = ("regression", "binary", "multiclass", "multilabel")
QUICK = {"effort": "fast", "hidden_layers": [8], "epochs": 6, "random_state": 0, "n_jobs": 1}
CITIES = ["Oslo", "Zürich", "New York", "東京", "Lima", "Accra", "Perth", "Quito", "Riga", "Pune", "Cork"]


def frame(rows=300, seed=0):
    """Every kind of column, most of them with gaps."""
    random = np.random.default_rng(seed)
    seconds = random.integers(0, 4 * 365 * 86_400, rows)
    table = pd.DataFrame(
        {
            "size": random.normal(size=rows),
            "offset": 1.7e12 + random.normal(size=rows),
            "count": random.integers(0, 5, rows),
            "member": pd.array(random.random(rows) < 0.5, "boolean"),
            "colour": random.choice(["red", "green", "blue"], rows),
            "city": random.choice(CITIES, rows),
            "grade": pd.Categorical(random.integers(1, 4, rows)),
            "when": pd.Timestamp("2021-01-01") + pd.to_timedelta(seconds, "s"),
            "id": [f"row {seed}-{row}" for row in range(rows)],
            "same": 1.0,
        }
    )
    for name in ("size", "member", "colour", "city", "when"):
        table[name] = table[name].mask(random.random(rows) < 0.1)
    return table


def labels(table, task):
    a = table["size"].fillna(2).to_numpy() + (table["colour"] == "red").to_numpy()
    b = (table["offset"] - 1.7e12).to_numpy() + (table["city"] == "Oslo").to_numpy()
    return {
        "regression": 3e9 + a + b,
        "binary": np.where(a > b, "yes", "no"),
        "multiclass": np.digitize(a + b, [0, 1]) * 10,
        "multilabel": pd.DataFrame({"a": a > 0, "b": b > 0, "both": a + b > 1}),
    }[task]


def fit(X, y, task="binary", **settings):
    kind = hotprop.Regressor if task == "regression" else hotprop.Classifier
    return kind(**QUICK | settings).fit(X, y)


@cache
def on_frame(task):
    return fit(frame(), labels(frame(), task), task, effort="balanced")


def answers(subject, X):
    is_regression = getattr(subject, "model_", subject).task == "regression"
    return subject.predict(X) if is_regression else subject.predict_proba(X)


def exported(subject, folder):
    hotprop.export_onnx(subject, path := folder / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def run(session, X):
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})[0]
    feed, names = {}, {str(name) or "_": name for name in X}
    for given in session.get_inputs():
        name = names[given.name]
        is_text = given.type == "tensor(string)"
        feed[given.name] = (
            X[[name]].to_numpy(object) if is_text else X[[name]].to_numpy(float, na_value=np.nan)
        )
    return session.run(None, feed)[0]


def assert_agrees(session, subject, X, fed=None):
    expected, found = answers(subject, X), run(session, X if fed is None else fed)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if getattr(subject, "model_", subject).task == "regression":  # an offset would hide any error
        spread = expected.std(axis=0) + 1e-4 * abs(expected).min(axis=0).clip(0, 1)
        assert (abs(found - expected) <= 1e-4 * spread + np.spacing(abs(expected))).all()
    else:
        assert_allclose(found, expected, rtol=1e-4)


KEPT = sorted(Path(__file__).with_name("kept").glob("*/*.safetensors"))


def kept_record(path):
    """The rows that were kept beside a model file, and what was predicted for them."""
    record = json.loads(path.with_suffix(".json").read_text())
    return record | {"X": (pd.DataFrame if isinstance(record["X"], dict) else np.array)(record["X"])}
