import gzip
import hashlib
import shutil
import struct
import subprocess
import sys
import threading
import urllib.request
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from hotprop.data.download import DATASETS

DIGITS = load_digits()
IMAGES, LABELS = (DIGITS.images * 255 / 16).round().astype(np.uint8), DIGITS.target.astype(np.uint8)
TRAINING = 1400


def idx(values):
    return struct.pack(f">2xBB{values.ndim}I", 8, values.ndim, *values.shape) + values.tobytes()


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    for split, rows in (("train", slice(TRAINING)), ("t10k", slice(TRAINING, None))):
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(IMAGES[rows])))
        (folder / f"{split}-labels.idx1-ubyte").write_bytes(idx(LABELS[rows]))
    return folder


@pytest.fixture(scope="module")
def trained(cli, digits, tmp_path_factory):
    model = tmp_path_factory.mktemp("model") / "digits.safetensors"
    return model, cli("train", digits, "--layers", "64", "--epochs", "25", "-o", model, "--json").json


def test_the_demo_learns_and_leaves_nothing_behind(cli):
    assert cli("demo", "--effort", "fast", "--threads", "1", "--json").json["test"]["accuracy"] > 0.95
    assert "accuracy" in cli("demo", "--effort", "fast", "--threads", "1").out
    assert not list(Path().iterdir())


def test_an_idx_folder_is_scored_on_its_test_pair(cli, digits, trained):
    model, results = trained
    right = cli("predict", model, digits).table["prediction"].to_numpy() == LABELS[TRAINING:]
    assert results["test"]["accuracy"] == pytest.approx(right.mean())
    assert right.mean() > 0.85
    assert cli("evaluate", model, digits, "--json").json["test"] == results["test"]
    assert cli("evaluate", model, digits / "train-images-idx3-ubyte.gz", "--json").json["rows"] == TRAINING


def test_training_on_idx_files_loads_no_library_for_tables():
    Path("train-images-idx3-ubyte").write_bytes(idx(IMAGES[:, 2:6, 2:6]))
    Path("train-labels-idx1-ubyte").write_bytes(idx(LABELS))
    code = "import sys, hotprop.cli; print(hotprop.cli.main(sys.argv[1:]), *sys.modules)"
    command = [sys.executable, "-c", code, "train", ".", "--effort", "fast", "--epochs", "1"]
    status, *modules = subprocess.check_output(command, text=True).splitlines()[-1].split()
    assert status == "0"
    assert not {"polars", "pyarrow", "scipy", "sklearn", "rich", "PIL", "narwhals", "pooch"}.intersection(
        modules
    )


def test_a_photograph_is_read_and_a_blank_page_reported(cli, trained):
    ink = Image.fromarray(255 - IMAGES[0]).resize((160, 160), Image.Resampling.BICUBIC)
    page = Image.new("RGB", (640, 480), "white")
    page.save("blank.png")
    page.paste(ink, (400, 60))
    page.save("zero.jpg")
    run = cli("predict", trained[0], "zero.jpg", "blank.png", "--preview", "seen.png")
    assert run.table["file", "prediction", "blank"].rows() == [
        ("zero.jpg", 0, False),
        ("blank.png", None, True),
    ]
    assert "1 of 2 images are blank" in run.err
    with Image.open("seen.png") as seen:
        assert seen.width == 2 * seen.height
    Path("broken.png").write_bytes(Path("blank.png").read_bytes()[:200])
    assert "broken.png" in cli("predict", trained[0], ".").error


def test_folders_of_images_by_class(cli, trained):
    for index in np.flatnonzero(LABELS < 2)[:150]:
        path = Path("set", "test" if index % 4 == 0 else "train", str(LABELS[index]), f"{index}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[index]).save(path)
    results = cli("train", "set", "--epochs", "20", "-o", "m", "--report", "report.html", "--json").json
    assert (results["rows"], results["task"]) == (len(list(Path("set/test").rglob("*.png"))), "binary")
    assert results["test"]["accuracy"] > 0.9
    assert "data:image" in Path("report.html").read_text("utf-8")
    assert cli("evaluate", trained[0], "set/test", "--json").json["test"]["accuracy"] > 0.9
    Image.new("L", (8, 8)).save("set/test/0/blank.png")
    run = cli("evaluate", "m", "set", "--json")
    assert (run.json["test"], "1 of" in run.err) == (results["test"], True)
    Path("set/test/1").rename("set/test/one")
    assert "the label 'one' is not one of" in cli("evaluate", "m", "set").error


def test_a_table_of_pixels_gives_the_same_model_as_idx_files(cli, digits, trained):
    pixels = pl.DataFrame(IMAGES.reshape(-1, 64)).insert_column(0, pl.Series("label", LABELS))
    pixels[:TRAINING].write_csv("train.csv")
    pixels[TRAINING:].write_csv("test.csv")
    pixels[TRAINING:, 1:].write_csv("bare.csv", include_header=False)
    assert "takes 81 pixels" in cli("train", "train.csv", "--image-shape", "9x9").error
    options = ["--image-shape", "8x8", "--layers", "64", "--epochs", "25", "--test", "test.csv", "--json"]
    assert cli("train", "train.csv", "-o", "m", *options).json["test"] == trained[1]["test"]
    usual = cli("predict", trained[0], digits).table.drop("image")
    for model in ("m", trained[0]):
        assert cli("predict", model, "test.csv").table.equals(usual)
        assert cli("predict", model, "bare.csv").table.equals(usual)
    assert cli("evaluate", trained[0], "test.csv", "--json").json["test"] == trained[1]["test"]


def test_carrying_on_finds_pixels_by_name(cli):
    pixels = pl.DataFrame(IMAGES.reshape(-1, 64)).insert_column(0, pl.Series("label", LABELS))
    pixels.write_csv("usual.csv")
    pixels[:, ::-1].with_columns(writer=pl.lit("Ada")).write_csv("other.csv")
    cli("train", "usual.csv", "-o", "first", "--image-shape", "8x8")
    usual, other = (
        cli("train", f"{name}.csv", "--init", "first", "-o", name, "--json").json["test"]
        for name in ("usual", "other")
    )
    assert usual == other


def test_bad_image_data_is_named(cli, digits):
    assert "holds no images" in cli("train", ".").error
    assert "--target is for tables" in cli("train", digits, "--target", "1").error
    Path("train-images-idx3-ubyte").write_bytes(idx(IMAGES)[:5000])
    Path("train-labels-idx1-ubyte").write_bytes(idx(LABELS))
    assert "train-images-idx3-ubyte is truncated" in cli("train", ".").error


def test_draw_serves_its_page_on_loopback(trained):
    command = [sys.executable, "-m", "hotprop", "draw", trained[0], "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            (address,) = [
                word for word in server.stdout.readline().split() if word.startswith("http://127.0.0.1:")
            ]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                address, timeout=30
            ) as page:
                assert b"<canvas" in page.read()
        finally:
            server.terminate()


def test_mnist_is_fetched_by_name_and_then_needs_no_server(cli, monkeypatch):
    Path("served/mnist").mkdir(parents=True)
    for split, rows in (("train", slice(200)), ("t10k", slice(200, 250))):
        for name, values in ((f"{split}-images-idx3-ubyte", IMAGES), (f"{split}-labels-idx1-ubyte", LABELS)):
            Path(f"served/mnist/{name}.gz").write_bytes(gzip.compress(content := idx(values[rows])))
            monkeypatch.setitem(DATASETS["mnist"].checksums, name, hashlib.md5(content).hexdigest())
    monkeypatch.setenv("HOTPROP_CACHE", str(Path("cache").resolve()))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="served")) as server:
        monkeypatch.setenv("HOTPROP_MIRROR", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        run = cli("train", "mnist", "-o", "m", "--json")
        server.shutdown()
    assert (run.err.count("Downloading"), run.json["rows"]) == (4, 50)
    assert cli("evaluate", "m", "mnist", "--json").json["test"] == run.json["test"]
    shutil.rmtree("cache/datasets")
    assert f"put them in {Path('cache/datasets/mnist').resolve()}" in cli("train", "mnist").error
