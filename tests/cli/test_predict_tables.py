import gzip
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn import metrics

import hotprop
from hotprop.data.files import limits
from hotprop.data.tables import Table

FORMS = {
    "german.csv": lambda frame, path: frame.write_csv(
        path, separator=";", decimal_comma=True, date_format="%d.%m.%Y"
    ),
    "windows.tsv": lambda frame, path: frame.write_csv(
        path, separator="\t", line_terminator="\r\n", include_bom=True, null_value="?"
    ),
    "titled.csv": lambda frame, path: path.write_text("Customers\n\n" + frame.write_csv(), "utf-8"),
    "zipped.csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "table.parquet": pl.DataFrame.write_parquet,
    "table.xlsx": pl.DataFrame.write_excel,
    "table.jsonl": pl.DataFrame.write_ndjson,
}


@pytest.fixture
def table(files):
    return files / "customers.csv"


@pytest.mark.parametrize("name", FORMS)
def test_every_form_trains_and_predicts_the_same(cli, customers, files, table, name):
    FORMS[name](customers, Path(name))
    assert cli("train", name, "--target", "spend", "--drop", "id,churn", "-o", "m").status == 0
    usual = cli("predict", files / "spend", table).table
    assert cli("predict", files / "spend", name).table.equals(usual)
    assert cli("predict", "m", table).table.equals(usual)


def test_columns_are_matched_by_name_or_else_by_position(cli, customers, files, table):
    usual = cli("predict", files / "churn", table).table
    customers.drop("id", "churn").rename(str.upper)[:, ::-1].with_columns(new=1).write_csv("named.csv")
    assert cli("predict", files / "churn", "named.csv").table.equals(usual)
    customers[:1].drop("churn").write_csv("bare.csv", include_header=False)
    assert cli("predict", files / "churn", "bare.csv").table.equals(usual[:1])
    customers.rename({"income": "incomes"}).write_csv("misnamed.csv")
    assert "Did you mean 'incomes'" in cli("predict", files / "churn", "misnamed.csv").error


def test_batches_keep_the_order_and_agree_with_python(cli, customers, files, table, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 9000)
    assert cli("predict", files / "churn", table, table, "--id", "id", "-o", "out.parquet").out == ""
    written, model = pl.read_parquet("out.parquet"), hotprop.load(files / "churn")
    assert written.columns == ["id", "prediction", "probability_no", "probability_yes", "out_of_range"]
    assert written["id"].to_list() == customers["id"].to_list() * 2
    assert written["prediction"].to_list() == model.predict(customers).tolist() * 2
    np.testing.assert_allclose(written[:600, 2:4], model.predict_proba(customers), rtol=1e-6)


def test_intervals_cover_what_they_claim(cli, customers, files, table):
    for options, least, most in (([], 0.85, 0.98), (["--coverage", "0.5"], 0.4, 0.7)):
        out = cli("predict", files / "spend", table, *options).table
        assert least < customers["spend"].is_between(out["lower"], out["upper"]).mean() < most


def test_rows_outside_the_training_data_are_flagged(cli, customers, files):
    customers[:2].with_columns(income=pl.Series([5e4, 5e7])).write_csv("t.csv")
    run = cli("predict", files / "churn", "t.csv")
    assert run.table["out_of_range"].to_list() == [False, True]
    assert "1 of 2 rows lie outside" in run.err


def test_a_threshold_moves_predictions_and_scores_alike(cli, customers, files, table):
    out = cli("predict", files / "churn", table, "--threshold", "0.05").table
    said, truth = out["prediction"] == "yes", customers["churn"] == "yes"
    assert said.to_list() == (out["probability_yes"] > 0.05).to_list()
    scores = cli("evaluate", files / "churn", table, "--threshold", "0.05", "--json").json["test"]
    for name in ("accuracy", "precision", "recall"):
        assert scores[name] == pytest.approx(getattr(metrics, f"{name}_score")(truth, said))
    cli("train", table, "--drop", "id,spend", "--threshold", "0.05", "-o", "m")
    assert cli("predict", "m", table).table.equals(out)


def test_evaluation_takes_other_spellings_names_and_weights(cli, customers, files):
    customers.with_columns(truth=pl.col("churn").str.to_uppercase()).drop("churn").write_csv("t.csv")
    assert "--target" in cli("evaluate", files / "churn", "t.csv").error
    run = cli("evaluate", files / "churn", "t.csv", "--target", "truth", "--weight", "spend", "--json")
    right = hotprop.load(files / "churn").predict(customers) == customers["churn"].to_numpy()
    assert run.json["test"]["accuracy"] == pytest.approx(np.average(right, weights=customers["spend"]))


def test_formulas_are_escaped_only_for_spreadsheets(cli, customers, files):
    customers[:2].with_columns(id=pl.Series(["=1+1", "-1"])).write_csv("t.csv")
    for name, ids in (("out.csv", ["'=1+1", "-1"]), ("out.jsonl", ["=1+1", "-1"])):
        cli("predict", files / "spend", "t.csv", "--id", "1", "-o", name)
        assert Table(name).read(["id"])["id"].to_list() == ids


def test_a_late_bad_row_leaves_the_old_output(cli, files, table, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 9000)
    Path("t.csv").write_bytes(table.read_bytes() + b"9,Lima,2024-01-01,old,1,true,1,no\n")
    Path("out.csv").write_text("precious")
    assert "t.csv, line 602: column 'age'" in cli("predict", files / "churn", "t.csv", "-o", "out.csv").error
    assert Path("out.csv").read_text() == "precious"


def test_models_from_python_are_used_too(cli, customers, table):
    settings = {"epochs": 3, "hidden_layers": [8], "n_jobs": 1, "random_state": 0}
    framed = hotprop.Classifier("fast", **settings).fit(customers["city", "income"], customers["churn"])
    framed.save("framed")
    assert cli("predict", "framed", table).table["prediction"].to_list() == framed.predict(customers).tolist()
    accuracy = framed.score(customers, customers["churn"])
    assert cli("evaluate", "framed", table, "--json").json["test"]["accuracy"] == pytest.approx(accuracy)

    X, y = customers["age", "income"].to_numpy(), customers["spend"].to_numpy()
    plain = hotprop.Regressor("fast", **settings).fit(X, y)
    plain.save("plain")
    customers["age", "income", "spend"].write_csv("t.csv")
    assert "--id" in cli("predict", "plain", "t.csv").error
    np.testing.assert_allclose(
        cli("predict", "plain", "t.csv", "--id", "3").table["prediction"], plain.predict(X)
    )
    scores = cli("evaluate", "plain", "t.csv", "--target", "-1", "--json").json["test"]
    assert scores["r2"] == pytest.approx(plain.score(X, y))


def test_a_bare_network_is_inspected_and_exported_only(cli, table):
    network = hotprop.Network([3, 4, 1], "regression", seed=0)
    network.save("net")
    assert cli("inspect", "net", "--json").json["parameters"] == 21
    assert "bare Network" in cli("predict", "net", table).error
    assert cli("export", "net", "net.onnx").status == 0
    session, X = onnxruntime.InferenceSession("net.onnx"), np.eye(3, dtype=np.float32)
    exported = session.run(None, {session.get_inputs()[0].name: X})[0]
    np.testing.assert_allclose(exported, network.predict(X), rtol=1e-4)


def test_inspect_says_how_each_column_was_read(cli, files):
    text = cli("inspect", files / "churn").out
    assert all(word in text for word in ("joined", "date", "'no', 'yes'", "600 rows"))


def test_what_does_not_suit_the_model_is_refused(cli, files, table):
    Path("photo.png").touch()
    assert "trained on a table" in cli("predict", files / "churn", "photo.png").error
    assert "one kind of data" in cli("predict", files / "churn", table, "photo.png").error
    assert "--preview" in cli("predict", files / "churn", table, "--preview", "p.png").error
    assert "--coverage" in cli("predict", files / "churn", table, "--coverage", "0.8").error
    assert "End its name in" in cli("predict", files / "churn", table, "-o", "out.doc").error
    assert "also an input" in cli("export", files / "churn", files / "churn").error
    assert "customers.csv" in cli("predict", table, files / "churn").error
    assert "image" in cli("draw", files / "churn", "--no-browser").error
    assert cli("predict", files / "churn", table, "--threshold", "50").status == 2


def test_a_loss_and_quantiles(cli):
    random = np.random.default_rng(0)
    x = random.normal(size=900)
    pl.DataFrame({"x": x, "visits": random.poisson(np.exp(x / 2))}).write_csv("visits.csv")
    options = "--loss", "poisson", "--n-networks", "3", "--dropout", "0", "--weight-decay", "0.1"
    assert "poisson_deviance" in cli("train", "visits.csv", "-o", "m", "--json", *options).json["test"]
    facts = cli("inspect", "m", "--json").json
    assert (facts["loss"], facts["networks"]) == ("poisson", 3)
    found = cli("predict", "m", "visits.csv", "--quantiles", "0.05,0.5").table
    assert found["lower"].to_numpy() == pytest.approx(found["quantile_0.05"].to_numpy())
    assert (found["quantile_0.5"] <= found["upper"]).all() and found["lower"].min() >= 0
    assert cli("export", "m", "m.onnx", "--quantiles", "0.1").status == 0
    assert cli("predict", "m", "visits.csv", "--quantiles", "10,90").status == 2
    assert "Unknown loss" in cli("train", "visits.csv", "--loss", "poison").error
