"""Whole jobs called from Python, what their files hold, and what they show."""

import io
import pickle
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from predicting.quick import fit

import hotprop
from hotprop.cli import main
from hotprop.cli.console import say
from hotprop.workflows.evaluation import evaluate
from hotprop.workflows.prediction import predict
from hotprop.workflows.training import train

pytestmark = pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")
QUICK = {"effort": "fast", "epochs": 1, "n_jobs": 1}


@pytest.mark.parametrize(
    ("reading", "writing"),
    [
        ({"encoding": "utf-16-le"}, {"encoding": "utf-16-le"}),
        ({"separator": "^"}, {"sep": "^"}),
        ({"decimal": ","}, {"decimal": ","}),
        ({"header": False}, {"header": False}),
    ],
)
def test_file_options_are_remembered(random, reading, writing):
    days = pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 12, 200), "D")
    X = pd.DataFrame(
        {"x": random.uniform(1, 9, 200).round(3), "day": days, "é": random.choice(["é", "b"], 200)}
    )
    writing |= {"index": False, "date_format": "%d/%m/%Y"}
    X.assign(y=random.normal(size=200)).to_csv("old.csv", **writing)
    X[:2].to_csv("new.csv", **writing)
    model = train("old.csv", "m.safetensors", target=None, day_first=True, **reading, **QUICK).model
    expected = model.predict(X[:2].set_axis(model.encoding.names, axis=1))
    predict("m.safetensors", "new.csv", "out.csv")
    assert_allclose(pd.read_csv("out.csv")["prediction"], expected, rtol=1e-5)
    assert_allclose(model.predict(hotprop.TableFiles("new.csv")), expected, rtol=1e-5)
    assert evaluate(model, ["old.csv"]).evaluation.scores == model.evaluate(hotprop.TableFiles("old.csv"))


def test_a_job_checks_what_argparse_would(random):
    frame = pd.DataFrame({"x": random.normal(size=100), "y": random.random(100) < 0.5})
    frame.to_csv("t.csv", index=False)
    assert train("t.csv", threshold=np.float32(0.25), **QUICK).model.threshold == 0.25
    with pytest.raises(hotprop.DataError, match="not a DataFrame"):
        train(frame)
    with pytest.raises(hotprop.SettingError, match="`task` is one of"):
        train("t.csv", task="ranking")
    with pytest.raises(hotprop.SettingError, match="coverage"):
        predict(train("t.csv", target="x", **QUICK).model, "t.csv", "out.csv", coverage=0)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_no_lone_number_or_target_is_stored(random, method):
    private = [987654.321, 123456.789, 555555.25]
    X = pd.DataFrame({"x": random.normal(size=200), "same": private[0], "gappy": [private[1], None] * 100})
    X.loc[5, "once"] = private[2]
    y = random.normal(size=200)
    estimator = getattr(hotprop.Regressor(**QUICK), method)(X, y)
    estimator.predict(X)
    estimator.save("m.safetensors")
    hotprop.export_onnx(estimator, "m.onnx")
    stored = pickle.dumps(estimator) + Path("m.safetensors").read_bytes() + Path("m.onnx").read_bytes()
    for value in (*private, *y.tolist()):
        forms = [np.array(value, order + "f8").tobytes() for order in "<>"] + [repr(value).encode()]
        assert not any(form in stored for form in forms)
    assert estimator.out_of_range(X[:2].assign(gappy=[private[1], 200_000])).tolist() == [False, True]


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


def test_predictions_cannot_steer_a_terminal(random, monkeypatch):
    frame = pd.DataFrame({"x": random.normal(size=100), "id\x1b[1m": "\x1b[0m"})
    frame.to_csv("t.csv", index=False)
    model = fit(frame[["x"]], np.where(frame["x"] > 0, "\x1b[2J", "b"), hotprop.Classifier)
    monkeypatch.setattr(sys, "stdout", terminal := Terminal(io.BytesIO()))
    predict(model, "t.csv", ids=[1])
    terminal.flush()
    shown = terminal.buffer.getvalue()
    assert b"\x1b" not in shown
    assert rb"\x1b[0m,\x1b[2J" in shown


def test_messages_name_flags_and_hold_no_escapes(capsys):
    say('`n_jobs` `device="cpu"` `augment=False` `separator=";"` `learning_rate` `save`')
    assert (
        capsys.readouterr().err
        == "--threads --device cpu --no-augment --separator ';' --learning-rate `save`\n"
    )
    with pytest.raises(SystemExit):
        main(["inspect", "a", "\x1b[2J"])
    assert "\x1b" not in capsys.readouterr().err


def test_many_classes_take_bounded_memory(random):
    X = random.normal(size=(20_000, 3))
    y = np.arange(20_000) % 2000
    model = fit(X[:8000], y[:8000], hotprop.Classifier)
    tracemalloc.start()
    model.predict(X)
    model.evaluate(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20_000 * 2000 * 8 / 2
