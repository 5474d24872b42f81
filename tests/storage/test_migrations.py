"""Version 1 files give the answers that were kept beside them, by every way of asking."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from storage.subjects import kept_record

import hotprop
from hotprop.workflows.prediction import predict

KEPT = Path(__file__).with_name("kept") / "v1"

pytestmark = pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")


def test_dates_among_numbers_keep_their_intervals_and_flags_when_saved_again(tmp_path):
    record = kept_record(KEPT / "dates.safetensors")
    hotprop.load(KEPT / "dates.safetensors").save(tmp_path / "again")
    model = hotprop.load(tmp_path / "again")
    assert_allclose(model.predict_interval(record["X"]), record["interval"], rtol=1e-5)
    assert model.out_of_range(record["X"]).tolist() == record["out_of_range"]


def test_dates_among_numbers_are_exported(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    record = kept_record(KEPT / "dates.safetensors")
    hotprop.export_onnx(hotprop.load(KEPT / "dates.safetensors"), tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    types = {"tensor(double)": float, "tensor(string)": object}
    feed = {each.name: record["X"][[each.name]].to_numpy(types[each.type]) for each in session.get_inputs()}
    assert_allclose(session.run(None, feed)[0], record["answers"], rtol=1e-4)


def test_a_file_with_no_header_decimal_commas_and_a_threshold(tmp_path):
    record = kept_record(KEPT / "file.safetensors")
    (tmp_path / "new.csv").write_text(record["file"])
    predict(KEPT / "file.safetensors", tmp_path / "new.csv", tmp_path / "out.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out.csv"), pd.DataFrame(record["written"]), rtol=1e-5
    )
