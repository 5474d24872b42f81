"""A table means the same whether it is streamed or held in memory."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hotprop


def write_parts(*targets):
    """A file for each list of targets, so that no batch holds them all."""
    Path("parts").mkdir()
    for number, target in enumerate(targets):
        x = np.random.default_rng(number).normal(number, 0.3, len(target))
        pl.DataFrame({"x": x, "target": target}).write_csv(f"parts/{number}.csv")


@pytest.mark.parametrize(
    ("targets", "classes"),
    [
        ((["no"] * 30, ["Yes"] * 10, ["yes"] * 30), ["no", "yes"]),
        ((["FALSE"] * 30, ["TRUE"] * 30, ["1"] * 5), ["FALSE", "TRUE"]),
        ((["0"] * 30, ["1.0"] * 5, ["1"] * 30), [0, 1]),
        ((["a"] * 30, ["A"] * 30), ["A", "a"]),
        ((["01"] * 30, ["1"] * 30), ["01", "1"]),
        ((["NA"] * 30, ["EU"] * 30), ["EU", "NA"]),
        (([0.5] * 2 + [1.5] * 30, [0.5] * 30), None),
        (([0] * 60, [*range(1, 61)]), None),
    ],
    ids=["case", "booleans", "numbers", "letters", "padded", "codes", "fractions", "sorted counts"],
)
@pytest.mark.parametrize("how", ["--stream", "--no-stream"])
def test_the_task_and_the_classes_come_from_every_row(cli, targets, classes, how):
    write_parts(*targets)
    run = cli("train", "parts", how, "--epochs", "1", "-o", "m", "--json")
    assert run.json["task"] == ("binary" if classes else "regression")
    assert [each.tolist() for each in hotprop.load("m").target.classes] == ([classes] if classes else [])


@pytest.mark.parametrize("how", ["--stream", "--no-stream"])
def test_a_gap_among_labels_is_no_class(cli, how):
    write_parts(["no"] * 30, ["yes", "?", "yes"])
    assert "1.csv, line 3: the target 'target' is missing" in cli("train", "parts", how).error


def test_a_streamed_model_reads_a_folder_as_it_read_its_training_files(cli):
    codes = ["007", "1e3", "x1"] * 40
    table = pl.DataFrame({"code": codes, "target": ["a", "b", "c"] * 40})
    table.write_csv("codes.csv")
    cli("train", "codes.csv", "--stream", "-o", "m")
    assert [column.kind for column in hotprop.load("m").encoding.columns] == ["category"]
    Path("new").mkdir()
    table.head(2).write_csv("new/numbers.csv")  # alone, these would pass for 7 and 1000
    assert cli("predict", "m", "new").table.equals(cli("predict", "m", "codes.csv").table.head(2))
