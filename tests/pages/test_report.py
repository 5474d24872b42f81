"""The report, as a browser shows it."""

import base64
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image
from sklearn import metrics
from sklearn.datasets import load_digits

import hotprop
from hotprop.report import require_libraries, write_report

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "ticket": [f"T{number:05}" for number in range(400)],
        "size": RANDOM.normal(size=400).round(3),
        "colour": RANDOM.choice(["red", "green", None], 400),
        "noise": RANDOM.normal(size=400),
    },
    index=RANDOM.permutation(400),
)
SIGNAL = 2 * TABLE["size"].to_numpy() + (TABLE["colour"] == "red").to_numpy() + RANDOM.normal(size=400)
TARGETS = {
    "binary": np.where(SIGNAL > 0, "yes", "no"),
    "multiclass": np.digitize(SIGNAL, [-1, 1]),
    "multilabel": np.column_stack([SIGNAL > 0, SIGNAL > 1]),
    "regression": SIGNAL,
}
SMALL = {"hidden_layers": (16,), "epochs": 20, "n_jobs": 1, "random_state": 0}


@pytest.fixture(scope="module")
def models():
    kinds = dict.fromkeys(TARGETS, hotprop.Classifier) | {"regression": hotprop.Regressor}
    return {task: kinds[task](**SMALL).fit(TABLE[:250], y[:250]) for task, y in TARGETS.items()}


@pytest.fixture
def report(tmp_path, open_page):
    """Writes a report and opens it at a phone's width, where it must fit and load every picture."""

    def opened(*arguments, **options):
        write_report(tmp_path / "report.html", *arguments, **options)
        assert (tmp_path / "report.html").stat().st_size < 600_000
        page = open_page((tmp_path / "report.html").as_uri(), width=360, offline=True)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        links = page.evaluate("[...document.querySelectorAll('[src],[href]')].map(it => it.src || it.href)")
        assert all(link.startswith(("data:", f"{page.url}#")) for link in links)
        assert page.locator("script").count() == 0
        return page

    return opened


def cells(page, selector):
    return [row.split("\t") for row in page.locator(f"{selector} tbody tr").all_inner_texts()]


def score(page, name):
    return (
        page.locator(".scores .card").filter(has=page.get_by_text(name, exact=True)).locator("b").inner_text()
    )


def words_in(page, title):
    svg = base64.b64decode(page.get_by_alt_text(title).first.get_attribute("src").split(",")[1])
    return [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


@pytest.mark.parametrize("task", TARGETS)
def test_every_task_has_every_part(report, models, task):
    X, y = TABLE[250:], TARGETS[task][250:]
    page, predicted = report(models[task], X, y), models[task].predict(X)
    titles = {"Permutation importance", "Learning curves"}
    if task == "regression":
        titles |= {"Predicted against true", "Residuals"}
        assert score(page, "R²") == f"{metrics.r2_score(y, predicted):.3f}"
        lower, upper = models[task].predict_interval(X)
        assert f"hold {np.mean((lower <= y) & (y <= upper)):.1%}" in page.inner_text("#scores")
    else:
        titles |= {"Confusion matrix", "ROC curve", "Precision and recall", "Reliability diagram"}
        assert score(page, "Accuracy") == f"{np.mean(predicted == y):.2%}"
        precision, recall, *_ = metrics.precision_recall_fscore_support(y, predicted, average=None)
        assert [row[2:] for row in cells(page, "#classes")] == [
            [f"{share:.2%}" for share in pair] for pair in zip(recall, precision, strict=True)
        ]
    assert set(page.locator("figure h3").all_inner_texts()) == titles
    assert [row[:2] for row in cells(page, "#columns")][:3] == [
        ["ticket", "id"],
        ["size", "number"],
        ["colour", "category"],
    ]
    assert "Training ended after 20 epochs" in page.inner_text("#ending")
    assert "→ 16" in page.inner_text("#network")


@pytest.mark.parametrize("form", [lambda X: X[X.columns[::-1]], pl.from_pandas, pa.Table.from_pandas])
def test_the_worst_mistakes_show_their_own_cells(report, models, form):
    X, y = TABLE[250:].reset_index(drop=True), SIGNAL[250:]
    worst = np.argsort(-abs(models["regression"].predict(X) - y))[:10]
    shown = cells(report(models["regression"], form(X), y), "#mistakes")
    assert [(int(row[0]), row[3], float(row[4])) for row in shown] == [
        (at + 1, X["ticket"][at], X["size"][at]) for at in worst
    ]


def test_without_test_rows_the_held_out_ones_are_used(report, models):
    model, y = models["binary"], TARGETS["binary"]
    page = report(model, training=(TABLE[:250], y[:250]))
    assert score(page, "Accuracy") == f"{model.oof_scores_['accuracy']:.2%}"
    assert "size" in words_in(page, "Permutation importance")
    shown = cells(page, "#mistakes")
    assert shown and all(true == y[int(ticket[1:])] != said for _, true, said, _, ticket, *_ in shown)


def test_validation_rows_are_not_mixed_up_with_training_rows(report):
    y = TARGETS["binary"]
    model = hotprop.Classifier(**SMALL).fit(TABLE[:250], y[:250], validation=(TABLE[250:], y[250:]))
    shown = report(model, training=(TABLE[:250], y[:250])).inner_text("#mistakes")
    assert "Confidence" in shown and "ticket" not in shown


def test_a_loaded_model_shows_what_its_file_holds(report, models, tmp_path):
    models["regression"].save(tmp_path / "model.safetensors")
    page = report(hotprop.load(tmp_path / "model.safetensors"))
    assert score(page, "R²") == f"{models['regression'].oof_scores_['r2']:.3f}"
    assert page.locator("figure h3").all_inner_texts() == ["Learning curves"]


def test_a_threshold_changes_the_answers(report, models):
    X, y = TABLE[250:], TARGETS["binary"][250:]
    right = (models["binary"].predict_proba(X)[:, 1] > 0.9) == (y == "yes")
    assert score(report(models["binary"], X, y, threshold=0.9), "Accuracy") == f"{right.mean():.2%}"


def test_text_stays_text(report):
    script, names = "<script>alert(1)</script>", ["$x$", r"_$\nope$", "<b>日本語&amp;"]
    X = TABLE.rename(columns={"size": "$a$ <i>", "colour": "nul\0"}).replace("red", script)
    y = pd.Series(np.array(names)[TARGETS["multiclass"]], name="</title>{{ 1 }}")
    page = report(hotprop.Classifier(**SMALL).fit(X, y), X, y, title=script)
    assert page.title() == page.inner_text("h1") == script
    assert y.name in page.inner_text(".lead") and script in page.inner_text("#mistakes")
    assert (
        {row[0] for row in cells(page, "#classes")} == set(names) <= set(words_in(page, "Confusion matrix"))
    )
    assert {word.partition(" for ")[2] for word in words_in(page, "ROC curve")} >= set(names)
    assert "$a$ <i>" in words_in(page, "Permutation importance")


@pytest.mark.filterwarnings("ignore::hotprop.HotpropWarning")
def test_a_large_problem_gives_a_small_page(report, monkeypatch):
    monkeypatch.setattr("hotprop.model.predictions.MAX_VALUES", 2_000_000)
    monkeypatch.setattr("hotprop.model.predictions.MIN_SAMPLED_ROWS", 100)
    monkeypatch.setattr("hotprop.plots.columns.MAX_ROWS", 100)
    X, y = np.random.default_rng(0).normal(size=(4000, 150)), np.arange(4000) % 1000
    model = hotprop.Classifier("fast", **SMALL | {"epochs": 1}).fit(X[:2000], y[:2000])
    page = report(model, X[1000:], y[1000:])
    assert "2,000 test rows, drawn at random from 3,000" in page.inner_text("#scores")
    assert "(988 more)" in words_in(page, "Confusion matrix")
    assert "Shown: 100 of 150 columns" in page.inner_text("#columns")


def test_images_show_their_confident_mistakes(report, digit_model, tmp_path):
    digits = load_digits()
    paths, y = [tmp_path / f"<{number}>.png" for number in range(41)], digits.target[:41].copy()
    for path, digit in zip(paths, [*digits.images[:40], np.zeros((8, 8))], strict=True):
        Image.fromarray((15.9 * digit).astype(np.uint8)).save(path)
    y[[10, 26]] = 7
    page = report(digit_model, paths, y)
    assert "Blank images left out: 1." in page.inner_text("#scores")
    worst = page.locator(".gallery figcaption").all_inner_texts()[:2]
    found = {re.search(r"is (.)\s+read as (.).*<(\d+)>", text, re.S).groups() for text in worst}
    assert found == {("7", "0", "10"), ("7", "6", "26")}
    assert page.get_by_alt_text("First-layer weights").is_visible()


def test_bad_input_leaves_the_old_report(models, tmp_path):
    (path := tmp_path / "report.html").write_text("old")
    model, y = models["binary"], TARGETS["binary"]
    for arguments, cause in [
        ((model, TABLE, y[1:]), "400 rows, but y has 399"),
        ((model, TABLE), "both X and y"),
        ((model, TABLE, np.char.add(y, "!")), "not one of the model's classes, 'no', 'yes'"),
        ((hotprop.Classifier(),), "not fitted"),
        ((hotprop.Network([2, 1], "binary"),), "Network"),
    ]:
        with pytest.raises(hotprop.HotpropError, match=cause):
            write_report(path, *arguments)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("library", ["matplotlib", "jinja2"])
def test_a_missing_library_is_named(monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(hotprop.HotpropError, match=rf"needs {library}.*hotprop\[plot\]"):
        require_libraries()
