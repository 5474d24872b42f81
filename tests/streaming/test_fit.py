import tracemalloc

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, recall_score
from streaming.tables import bits, fit, options, table, write

import hotprop
from hotprop.encoding.labelled import Dataset
from hotprop.recipes.streaming import CELLS_WORTH_STREAMING, Limits, is_worth_streaming
from hotprop.recipes.tables import fit_table

TEST = table(20_000, seed=1)


def test_sorted_files_train_as_well_as_in_memory_with_honest_scores(tmp_path):
    frame = table(20_000)
    streamed = fit(write(frame, tmp_path), limits=Limits(sample_rows=8000, shard_cells=10_000))
    in_memory = fit_table(Dataset(frame.drop("label"), frame["label"]), True, options())
    ours, theirs = (log_loss(TEST["label"], model.predict_proba(TEST)) for model in (streamed, in_memory))
    assert ours < 1.02 * theirs
    assert streamed.record.scores["log_loss"] == pytest.approx(ours, rel=0.06)
    held = streamed.record.held_out
    assert np.array_equal(held.y_true[:, 0], frame["label"][held.rows])
    hotprop.save(streamed, tmp_path / "model.safetensors")
    assert np.array_equal(hotprop.load(tmp_path / "model.safetensors").logits(TEST), streamed.logits(TEST))


def test_held_out_rows_are_never_trained_on():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((900, 30)), random.integers(2, size=900)
    with pytest.warns(hotprop.HotpropWarning, match="no better than a constant"):
        model = fit(X, y, hidden_layers=[64], epochs=25, limits=Limits(sample_rows=600, shard_cells=30_000))
    for history in model.record.histories:
        assert history.train_loss[-1] < 0.4 < np.log(2) < history.validation_loss[-1]


def test_what_the_sample_misses_is_still_known(tmp_path):
    frame = table(20_000).with_row_index("row").with_columns(flag=0)
    frame[12_345, "label"], frame[17_000, "flag"], frame[3, "a"] = 7, 1, 500.0
    model = fit(write(frame, tmp_path), epochs=1, limits=Limits(sample_rows=300))
    columns = {column.name: column for column in model.encoding.columns}
    assert model.classes_.tolist() == [0, 1, 7]
    assert columns["flag"].used
    assert columns["a"].note.endswith("to 500")
    assert columns["row"].note == "left out: a row counter"  # in sorted files, it gives the label away


def test_regression_has_intervals_and_survives_a_wild_target(tmp_path):
    frame = table(6000).drop("label").with_columns(price=100 + 10 * pl.col("a") + 5 * pl.col("b")).drop("b")
    frame[4321, "price"] = 1e12
    with pytest.warns(hotprop.HotpropWarning, match=r"'price' holds 1e\+12"):
        model = fit(write(frame, tmp_path), "price", False)
    y_true = (100 + 10 * TEST["a"] + 5 * TEST["b"]).to_numpy()
    lower, upper = model.predict_interval(TEST, 0.9)
    assert np.mean((lower < y_true) & (y_true < upper)) == pytest.approx(0.9, abs=0.04)
    assert model.evaluate(TEST, y_true)["rmse"] < 5.5


def test_several_targets(tmp_path):
    model = fit(write(table().with_columns(high=pl.col("b") > 0), tmp_path), ["label", "high"])
    assert model.task == "multilabel"
    assert np.mean(model.predict(TEST)[:, 1] == (TEST["b"] > 0).to_numpy()) > 0.95


def test_weights_of_rows_and_of_classes(tmp_path):
    frame = table(8000)
    frame = frame.filter((pl.col("label") == 0) | (pl.int_range(pl.len()) % 10 == 0))
    by_class = fit(write(frame, tmp_path / "classes"), class_weight="balanced")
    weighted = frame.with_columns(w=1 + 8 * pl.col("label"))
    wrong = weighted.with_columns(label=1 - pl.col("label"), w=0 * pl.col("w"))
    by_row = fit(write(pl.concat([wrong, weighted]), tmp_path / "rows"), weight="w")
    unweighted = fit(tmp_path / "classes")
    recalls = [recall_score(TEST["label"], model.predict(TEST)) for model in (unweighted, by_class, by_row)]
    assert recalls[0] < 0.5 < 0.6 < min(recalls[1:])
    assert by_row.record.rows == len(frame)


def test_a_time_limit_ends_training_and_progress_is_told(tmp_path):
    shares = []
    model = fit(
        write(table(), tmp_path), epochs=10**7, time_limit=1, progress=lambda done, _: shares.append(done)
    )
    assert {history.stop_reason for history in model.record.histories} == {"time_limit"}
    assert shares[0] == 0 < shares[-1] <= 1


def test_a_mapped_array_is_never_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("hotprop.encoding.labelled.CHUNK_CELLS", 20_000)
    monkeypatch.setattr("hotprop.encoding.statistics.SAMPLE_CELLS", 20_000)
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float64, (150_000, 10))
    X[:] = np.random.default_rng(0).standard_normal(X.shape)
    y, limits = X[:, 0] > 0, Limits(sample_rows=1000, shard_cells=100_000)
    fit(X[:5000], y[:5000], epochs=1, batch_size=512)  # so that compiling is not counted
    tracemalloc.start()
    model = fit(X, y, epochs=1, batch_size=512, limits=limits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert np.mean(model.predict(X[:1000]) == y[:1000]) > 0.97


def test_an_array_gives_the_same_bits_as_a_file_of_it(tmp_path):
    frame = table().drop("town")
    X, y = frame.drop("label").to_numpy(), frame["label"].to_numpy()
    assert bits(fit(X, y)) == bits(fit(write(frame, tmp_path)))
    X[3210, 1] = np.inf
    with pytest.raises(hotprop.DataError, match="Column 1 has inf in row 3210"):
        fit(X, y)
    with pytest.raises(hotprop.ShapeError, match="4000 rows"):
        fit(X, y[1:])


def test_only_large_mapped_arrays_are_streamed(tmp_path):
    mapped = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(CELLS_WORTH_STREAMING // 10, 20))
    assert all(map(is_worth_streaming, [mapped, np.asarray(mapped)[:, 1:]]))
    assert not any(map(is_worth_streaming, [mapped[:1000], np.broadcast_to(0, mapped.shape), table(), [[1]]]))


def test_estimators_take_files(tmp_path):
    files = hotprop.TableFiles(write(table(), tmp_path))
    classifier = hotprop.Classifier("fast", hidden_layers=[16], epochs=3, n_jobs=1).fit(files, "label")
    assert classifier.feature_names_in_.tolist() == ["a", "b", "town"]
    assert classifier.score(TEST.drop("label"), TEST["label"]) > 0.7


@pytest.mark.torch
def test_the_gpu_engine_learns_from_a_stream(tmp_path, monkeypatch):
    import torch

    monkeypatch.setattr("hotprop.engines.torch.find_device", lambda name: torch.device("cpu"))
    folder = write(table(), tmp_path)
    tensors, native = (fit(folder, device=device, epochs=2) for device in ("cuda", "cpu"))
    assert bits(tensors) != bits(native)
    assert tensors.record.scores["log_loss"] == pytest.approx(native.record.scores["log_loss"], rel=0.01)


@pytest.mark.parametrize("shard_cells", [20_000, 10**7], ids=["shards", "one shard"])
def test_text_levels_and_a_log_link_are_streamed(shard_cells, tmp_path):
    random = np.random.default_rng(0)
    words = random.choice(
        [f"w{chr(97 + at % 26)}{chr(97 + at // 26)}" for at in range(99)] + ["sea"] * 9, (6000, 6)
    )
    town = random.integers(0, 150, 6000)
    means = np.exp((words == "sea").any(axis=1) + 0.7 * random.normal(size=150)[town])
    frame = pl.DataFrame({"note": list(map(" ".join, words)), "town": [f"t{at}" for at in town]})
    files = write(frame.with_columns(price=means * random.gamma(30, 1 / 30, 6000))[:5000], tmp_path)
    limits = Limits(sample_rows=3000, shard_cells=shard_cells)
    model = fit(
        files, "price", False, limits=limits, loss="gamma", effort="balanced", hidden_layers=None, epochs=None
    )
    assert model.target.is_logged and model.encoding.vocabularies
    assert np.median(abs(model.predict(frame[5000:]) / means[5000:] - 1)) < 0.12


def test_a_target_that_the_loss_refuses_is_named_though_the_sample_misses_it(tmp_path):
    frame = table(6000).with_columns(label=pl.col("a").exp())
    frame[4321, "label"] = -0.5
    with pytest.raises(hotprop.LabelError, match=r"-0.5 in .*part-2.*0 or more"):
        fit(write(frame, tmp_path), "label", False, loss="poisson", limits=Limits(sample_rows=100))
