"""No output replaces an input, a file in an input folder, or a file of another kind."""

import gzip
import io
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from PIL import Image

import hotprop
from hotprop.cli import main
from hotprop.data.tables import writing_table
from hotprop.errors import SettingError
from hotprop.files import Kind, check_outputs, replacing, unused_name
from hotprop.report import write_report

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
QUICK = ["--effort", "fast", "--epochs", "2", "--layers", "4", "--threads", "1"]
FRAME = pl.DataFrame({"x": np.linspace(0, 1, 60), "y": np.sin(np.arange(60))})


def write_table(path):
    with writing_table(path) as append:
        append(FRAME)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    (folder / "parts").mkdir()
    for name in ("t.csv", "t.csv.gz", "t.parquet", "t.xlsx", "parts/a.csv"):
        write_table(folder / name)
    files = {"-o": "m.safetensors", "--report": "r.html", "--checkpoint": "state"}
    options = [word for option, name in files.items() for word in (option, str(folder / name))]
    assert main(["train", str(folder / "t.csv"), *QUICK, *options]) == 0
    hotprop.export_onnx(hotprop.load(folder / "m.safetensors"), folder / "m.onnx")
    shutil.copy(folder / "m.safetensors", folder / "other.safetensors")
    safetensors.numpy.save_file({"w": np.ones(2)}, folder / "foreign.safetensors", {"format": "pt"})
    Image.new("L", (2, 2)).save(folder / "p.png")
    (folder / "notes.txt").write_text("precious")
    (folder / "notes.gz").write_bytes(gzip.compress(b"precious"))
    return folder


@pytest.fixture(autouse=True)
def among_samples(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "samples"))


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def kinds_that_replace(path):
    kinds, before = [], Path(path).read_bytes()
    for kind in get_args(Kind):
        with suppress(SettingError), replacing(path, kind) as scratch:
            scratch.write_bytes(before)
            kinds.append(kind)
    return kinds


@pytest.mark.parametrize("name", ["bare", "x.safetensors", "x.onnx", "x.html", "x.png", "x.csv", "x.xlsx"])
@pytest.mark.parametrize(
    ("sample", "kinds"),
    [
        ("m.safetensors", ["model"]),
        ("m.onnx", ["ONNX"]),
        ("r.html", ["report"]),
        ("p.png", ["picture"]),
        ("t.parquet", ["table"]),
        ("foreign.safetensors", []),
        ("state", []),
        ("notes.gz", []),
    ],
)
def test_first_bytes_outrank_the_name(sample, kinds, name):
    assert kinds_that_replace(shutil.copy(sample, name)) == kinds


@pytest.mark.parametrize(
    ("sample", "name", "kinds"),
    [
        ("notes.txt", "x.safetensors", ["model"]),
        ("notes.txt", "x.onnx", ["ONNX"]),
        ("notes.txt", "x.htm", ["report"]),
        ("notes.txt", "X.PNG", ["picture"]),
        ("notes.txt", "x.jsonl.gz", ["table"]),
        ("notes.txt", "x.csv.txt", []),
        ("notes.txt", "m", []),
        ("t.csv", "x.csv", ["table"]),
        ("t.csv.gz", "x.csv.gz", ["table"]),
        ("t.xlsx", "x.xlsx", ["table"]),
        ("t.xlsx", "x.zip", []),
        ("t.xlsx", "x.safetensors", []),
    ],
)
def test_otherwise_the_name_decides(sample, name, kinds):
    assert kinds_that_replace(shutil.copy(sample, name)) == kinds


def test_anything_replaces_an_empty_file():
    Path("empty.txt").touch()
    assert kinds_that_replace("empty.txt") == list(get_args(Kind))


@pytest.mark.parametrize(
    ("write", "name", "message"),
    [
        (hotprop.save, "t.csv", "a table, not a model"),
        (hotprop.save, "state", "a checkpoint or other arrays, not a model"),
        (hotprop.export_onnx, "m.safetensors", "a model, not an ONNX graph"),
        (lambda model, path: write_report(path, model), "notes.txt", "something else, not a report"),
        (lambda _, path: write_table(path), "model.csv", "a model, not a table"),
    ],
)
def test_python_keeps_a_file_of_another_kind(write, name, message):
    model, _ = hotprop.load("m.safetensors"), shutil.copy("m.safetensors", "model.csv")
    before = everything()
    with pytest.raises(SettingError, match=f"Cannot write {name}: it holds {message}"):
        write(model, name)
    assert everything() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict m.safetensors parts -o parts/a.csv", "also an input, as a file in parts"),
        ("predict m.safetensors t.csv -o parts/../t.csv", "also an input"),
        ("predict m.safetensors - -o t.csv", "also an input"),
        ("train t.csv -o parts/a.csv", "a table, not a model"),
        ("train t.csv -o t.csv", "also an input"),
        ("train t.csv -o state", "not a model"),
        ("train t.csv --test parts -o new --report parts/a.csv", "also an input"),
        ("train t.csv -o new --report m.safetensors", "a model, not a report"),
        ("train t.csv -o new --checkpoint new", "another output"),
        ("evaluate m.safetensors t.csv --report notes.txt", "not a report"),
        ("export m.safetensors other.safetensors", "a model, not an ONNX graph"),
        ("demo -o foreign.safetensors", "another program's weights"),
    ],
)
def test_a_command_refuses_before_it_writes_anything(command, message, capsys, monkeypatch):
    before = everything()
    with Path("t.csv").open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert everything() == before


def test_a_command_replaces_its_own_kind():
    before = everything()
    assert main(["export", "m.safetensors", "m.onnx"]) == 0
    assert main(["predict", "m.safetensors", "parts", "-o", "t.xlsx"]) == 0
    assert main(["train", "parts", *QUICK, "--epochs", "3", "-o", "other.safetensors"]) == 0
    assert all(Path(name).read_bytes() != before[Path(name)] for name in ("t.xlsx", "other.safetensors"))


@posix_only
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_the_same_file(link):
    link("t.csv", "link.csv")
    with pytest.raises(SettingError, match="also an input"):
        check_outputs([("link.csv", "table")], ["t.csv"])
    with pytest.raises(SettingError, match="another output"):
        check_outputs([("t.csv", "table"), ("link.csv", "table")])


@posix_only
def test_a_link_has_the_kind_of_its_target():
    Path("latest.safetensors").symlink_to("notes.txt")
    assert kinds_that_replace("latest.safetensors") == []


@posix_only
def test_links_in_an_input_folder_are_followed():
    Path("data/deep").mkdir(parents=True)
    for name, target in {"loop": "..", "lost": "nowhere", "t": "../../t.csv", "more": "../../parts"}.items():
        Path("data/deep", name).symlink_to(target)
    for name in ("t.csv", "parts/a.csv", "data/deep/more/a.csv"):
        with pytest.raises(SettingError, match="also an input, as a file in data"):
            check_outputs([(name, "table")], ["data"])
    check_outputs([("t.parquet", "table")], ["data"])


def test_an_input_folder_may_gain_a_file_and_hold_a_checkpoint():
    check_outputs(
        [("parts/new.csv", "table"), (shutil.copy("state", "parts"), None), (None, "report")], ["parts"]
    )
    assert not Path("parts/new.csv").exists()


@posix_only
def test_devices_and_pipes_are_written_to(monkeypatch):
    os.mkfifo("pipe")
    with Path(os.devnull).open() as device:
        for stdin in (device, io.StringIO(), None):
            monkeypatch.setattr("sys.stdin", stdin)
            check_outputs([(os.devnull, "table"), ("pipe", "model")], ["-"])


def test_an_unused_name_gains_a_number():
    Path("t-2.csv").touch()
    assert [unused_name(Path(name)).name for name in ("new.csv", "t.csv")] == ["new.csv", "t-3.csv"]
