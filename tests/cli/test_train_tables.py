import html
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import hotprop
from hotprop.cli import main
from hotprop.ensemble import executors
from hotprop.workflows import training


@pytest.fixture
def table(files):
    return files / "customers.csv"


def test_scores_are_out_of_fold_and_beside_a_baseline(cli, table):
    run = cli("train", table, "--target", "CHURN", "--drop", "spend", "--json")
    assert "binary classification of 'churn'" in run.err
    assert "out-of-fold" in run.json["scored_on"]
    assert run.json["test_is_held_out"] is True
    assert 'With no --test, "test" holds the scores on out-of-fold rows of the training data' in run.err
    assert run.json["test"]["accuracy"] > 0.85 > run.json["baseline"]["accuracy"]
    assert hotprop.load("model.safetensors").record.scores == run.json["test"]


def test_the_default_name_never_replaces_a_model(cli, table):
    Path("model.safetensors").write_text("precious")
    assert cli("train", table, "--json").json["model"] == "model-2.safetensors"
    assert Path("model.safetensors").read_text() == "precious"


def test_test_scores_agree_with_scikit_learn(cli, customers):
    customers[:450].write_csv("train.csv")
    customers[450:].write_parquet("test.parquet")
    scores = cli("train", "train.csv", "--drop", "spend", "--test", "test.parquet", "-o", "m", "--json").json
    predicted, y_true = cli("predict", "m", "test.parquet").table, customers["churn"][450:]
    assert scores["test"]["accuracy"] == pytest.approx(
        metrics.accuracy_score(y_true, predicted["prediction"])
    )
    loss = metrics.log_loss(y_true == "yes", predicted["probability_yes"])
    assert scores["test"]["log_loss"] == pytest.approx(loss, rel=1e-4)
    assert scores["baseline"]["accuracy"] == pytest.approx((y_true == "no").mean())
    assert cli("evaluate", "m", "test.parquet", "--json").json["test"] == scores["test"]


@pytest.mark.parametrize(
    ("values", "options", "task", "classes"),
    [
        (["10", "2", "1"], [], "multiclass", [1, 2, 10]),
        (["10", "2", "1"], ["--task", "regression"], "regression", None),
        (["01", "02", "10"], [], "multiclass", ["01", "02", "10"]),
        (["Yes", "Yes", "yes", "No"], [], "binary", ["No", "Yes"]),
        (["a", "A"], [], "binary", ["A", "a"]),
        (["NA", "EU"], [], "binary", ["EU", "NA"]),
        (["0.5", "1.5"], [], "regression", None),
        (list(map(str, range(60))), [], "regression", None),
    ],
)
def test_the_task_is_inferred_and_stated(cli, values, options, task, classes):
    rows = (f"{index % len(values) + index / 1000},{values[index % len(values)]}\n" for index in range(120))
    Path("t.csv").write_text("size,answer\n" + "".join(rows))
    assert f"Task: {task}" in cli("train", "t.csv", "-o", "m", *options).err
    assert cli("inspect", "m", "--json").json["classes"] == classes


def test_several_targets_in_a_file_with_no_header(cli):
    X = np.random.default_rng(0).normal(size=(400, 2)).round(3)
    np.savetxt("labels.txt", np.hstack([X, X > 0]), "%g")
    np.savetxt("amounts.txt", np.hstack([X, X * [1, 1000]]), "%g")
    np.save("new.npy", [[2, -2]])
    assert cli("train", "labels.txt", "--target", "3", "--target", "-1", "-o", "m").status == 0
    assert cli("predict", "m", "new.npy").table["prediction_3", "prediction_4"].row(0) == (1, 0)
    assert cli("evaluate", "m", "labels.txt", "--json").json["test"]["exact_match"] > 0.85
    assert cli("train", "amounts.txt", "--target", "[34]", "-o", "m").status == 0
    assert cli("predict", "m", "new.npy").table["prediction_4"][0] < -1000
    assert cli("evaluate", "m", "amounts.txt", "--json").json["test"]["r2"] > 0.9


def test_columns_take_their_roles(cli, customers):
    customers.with_columns(shop=pl.int_range(600) // 10, counts=pl.int_range(600) % 2).write_csv("t.csv")
    common = ["train", "t.csv", "--target", "churn", "-o", "m", "--json"]
    assert (
        "groups"
        in cli(*common, "--group", "shop", "--weight", "counts", "--categorical", "age").json["scored_on"]
    )
    facts = cli("inspect", "m", "--json").json
    kinds = {column["name"]: column["kind"] for column in facts["columns"]}
    assert (facts["rows"], kinds["age"], kinds.keys() & {"shop", "counts"}) == (300, "category", set())
    assert "latest" in cli(*common, "--time", "joined").json["scored_on"]


def test_the_recipe_can_be_overridden(cli, table):
    overrides = ["--layers", "7,5", "--activation", "tanh", "--optimizer", "sgd", "--learning-rate", "0.03"]
    assert cli("train", table, *overrides, "--epochs", "3", "--batch-size", "16", "-o", "m").status == 0
    facts, history = cli("inspect", "m", "--json").json, hotprop.load("m").record.histories[0]
    assert (facts["widths"][1:], facts["activation"], history.epochs) == ([7, 5, 1], "tanh", 3)
    assert 0 < max(history.learning_rate) <= 0.03


def test_a_seed_gives_the_same_predictions(cli, table):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli("train", table, "--seed", seed, "-o", name)
    a, b, c = (cli("predict", name, table).out for name in "abc")
    assert a == b != c


def test_a_partitioned_folder_is_streamed_and_predicted_from(cli, customers):
    customers.drop("id", "spend").write_parquet("parts", partition_by="churn")
    Path("parts/_SUCCESS").touch()
    run = cli("train", "parts", "--target", "churn", "-o", "m", "--json")
    assert "streaming 2 file(s)" in run.err
    assert run.json["test"]["accuracy"] > 0.85
    evaluated = cli("evaluate", "m", "parts", "--json").json
    assert evaluated["test"]["accuracy"] > 0.85
    assert evaluated["test_is_held_out"] is False
    assert cli("predict", "m", "parts").table.height == 600
    assert "600 rows" in cli("train", "parts", "--target", "churn", "--no-stream").err


def test_a_large_file_is_streamed(cli, table, monkeypatch):
    assert "streaming" in cli("train", table, "--stream").err
    monkeypatch.setattr(training, "MAX_CELLS_IN_MEMORY", 1000)
    run = cli("train", table, "--target", "spend", "--drop", "churn", "-o", "m", "--json")
    assert "streaming" in run.err
    assert cli("evaluate", "m", table, "--json").json["test"]["r2"] > 0.8


def test_resuming_gives_the_uninterrupted_model_and_trains_only_what_is_left(cli, table, monkeypatch):
    cli("train", table, "-o", "plain", "--threads", "1")
    trained, train_member = [], executors.train_member

    def interrupt_the_second(job, *rest):
        trained.append(job.seed)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return train_member(job, *rest)

    monkeypatch.setattr(executors, "train_member", interrupt_the_second)
    options = "--threads", "1", "--checkpoint", "state"
    assert cli("train", table, "-o", "first", *options).status == 130
    assert cli("train", table, "-o", "resumed", *options, "--resume").status == 0
    assert trained.count(trained[0]) == 1 and trained.count(trained[1]) == 2
    assert cli("predict", "resumed", table).table.equals(cli("predict", "plain", table).table)


def test_the_default_recipe_runs_and_can_be_carried_on_from(customers, table, capsys):
    assert main(["train", str(table), "--drop", "id,spend", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["test"]["accuracy"] > 0.85
    customers.head(100).write_csv("more.csv")
    assert (
        main(
            ["train", "more.csv", "--init", "model.safetensors", "-o", "next", "--test", str(table), "--json"]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["test"]["accuracy"] > 0.85
    assert len(hotprop.load("next").networks) == len(hotprop.load("model.safetensors").networks) >= 10
    assert main(["train", "more.csv", "--init", "next", "-o", "next"]) == 1


def test_every_output_names_the_class_of_a_threshold(cli, table):
    rule = "The answer is 'no' when its probability is above 0.2."
    assert rule in cli("train", table, "-o", "m", "--threshold", "0.2", "--positive", "no").out
    assert rule in cli("inspect", "m").out and rule in cli("predict", "m", table).err
    assert cli("evaluate", "m", table, "--json", "--report", "r.html").json["pos_label"] == "no"
    assert rule in html.unescape(Path("r.html").read_text("utf-8"))
    assert "The answer is 'yes'" in cli("evaluate", "m", table, "--positive", "yes").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "chrun"], "Did you mean 'churn'"),
        (["--target", "age"], "line 7: the target 'age' is missing"),
        (
            ["--target", "city", "--task", "regression"],
            "line 2: the target 'city' is 'New York, NY', not a number",
        ),
        (["--target", "joined"], "neither classes nor numbers"),
        (["--target", "churn", "--drop", "churn"], "is the target"),
        (["--target", "city", "--task", "binary"], "make it multiclass"),
        (["--target", "spend", "--threshold", "0.3"], "yes-or-no"),
        (["--drop", "[!c]*,city"], "No column is left"),
        (["--weight", "age"], "line 7: the weight 'age' is missing"),
        (["--time", "city"], "dates or numbers"),
        (["--positive", "maybe"], "--positive is 'maybe', but the classes are 'no' and 'yes'"),
        (["--effort", "huge"], "Choose from fast"),
        (["--learning-rate", "1e6", "--optimizer", "sgd"], "rate"),
        (["--test", "absent.csv"], "no file or folder absent.csv"),
        (["--report", "absent/report.html"], "Cannot write absent/report.html"),
        (["--report", "m.safetensors"], "another output"),
        (["--resume"], "checkpoint"),
        (["--device", "abacus"], "abacus"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_is_named_and_damages_nothing(cli, table, options, message):
    Path("m.safetensors").write_text("precious")
    assert message in cli("train", table, "-o", "m.safetensors", *options).error
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("m.safetensors", "precious")]


def test_a_slip_among_numbers_is_named_not_made_a_class(cli):
    Path("t.csv").write_text("size,price\n" + "".join(f"{n},{n}.5\n" for n in range(50)) + "3,12.5O\n")
    assert "line 52: the target 'price' is '12.5O'" in cli("train", "t.csv").error


def test_bad_outputs_and_test_labels_are_caught_before_training(cli, customers, table, monkeypatch):
    monkeypatch.setattr(training, "fit_table", lambda *_: pytest.fail("it trained"))
    assert "Cannot write absent/m" in cli("train", table, "-o", "absent/m").error
    assert "also an input" in cli("train", table, "-o", table).error
    stopped = customers.with_columns(pl.col("churn") + ".").write_csv(include_header=False)
    Path("test.data").write_text("|junk line\n" + stopped, "utf-8")
    error = cli("train", table, "--test", "test.data").error
    assert f"test.data, line 2: the label '{customers['churn'][0]}.' is not one" in error


def test_the_report_is_written_with_and_without_test_data(cli, files, table):
    assert cli("train", table, "--report", "a.html").status == 0
    assert cli("evaluate", files / "spend", table, "--report", "b.html").status == 0
    assert cli("train", table, "--stream", "--report", "c.html").status == 0
    assert all("income" in Path(f"{name}.html").read_text("utf-8") for name in "abc")


def test_a_missing_report_library_is_named_before_training(cli, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "matplotlib" in cli("train", table, "-o", "m", "--report", "r.html").error
    assert not Path("m").exists()


def test_the_report_decides_at_the_threshold(cli, table, files):
    run = cli("evaluate", files / "churn", table, "--threshold", "0.999", "--report", "r.html", "--json")
    page = Path("r.html").read_text("utf-8")
    assert run.json["test"]["accuracy"] < 0.85
    assert "0.999" in page


@pytest.mark.parametrize("name", ["'last vote'", "Last_Vote", "\uff4cast vote"])
def test_a_name_is_found_however_it_is_written(cli, name):
    Path("votes.tsv").write_text(f"age\t{name}\n" + "".join(f"{n}\t{n % 2}\n" for n in range(40)), "utf-8")
    assert "binary" in cli("train", "votes.tsv", "--target", "last vote").err
