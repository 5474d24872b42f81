"""Test loss and fit time on real tables, beside the peers' defaults: python benchmarks/tables.py LISTING

LISTING is a JSON file that maps each table's name to its "file" (in the folder "tables" beside it), "task"
and "target", and optionally to its "kind", a number of "splits", columns to "drop" and arguments
for "read_csv". Every model gets one thread.

CatBoost takes half an hour of CPU time on the manual's tables. --record FILE keeps each peer's results there,
as {table: {peer: {"losses": [one for each split], "cpu_seconds": seconds}}}, and reuses those that it holds.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits
from timing import geometric_mean, print_heading, print_row

import hotprop

EFFORTS = ["fast", "balanced", "best"]
PEERS = ["catboost", "linear"]


def read_table(listing, table):
    frame = pd.read_csv(listing.parent / "tables" / table["file"], **table.get("read_csv", {}))
    frame = frame.drop(columns=table.get("drop", [])).rename(columns=str)
    return frame.drop(columns=table["target"]), frame[table["target"]]


def is_free_text(column):
    cells = column.dropna().astype(str)
    return cells.nunique() > len(cells) / 4 and cells.str.count(" ").mean() >= 2


def contender(name, X, is_classification):
    """The model, and the table in the form that it takes."""
    if name in EFFORTS:
        return (hotprop.Classifier if is_classification else hotprop.Regressor)(
            name, random_state=0, n_jobs=1
        ), X
    words = list(X.select_dtypes(exclude="number"))
    text = [column for column in words if is_free_text(X[column])]
    categories = [column for column in words if column not in text]
    X = X.fillna(dict.fromkeys(words, "(none)")).astype(dict.fromkeys(words, str))
    if name == "catboost":
        import catboost

        kind = catboost.CatBoostClassifier if is_classification else catboost.CatBoostRegressor
        quiet = {"verbose": 0, "allow_writing_files": False}
        return kind(cat_features=categories, text_features=text or None, thread_count=1, **quiet), X
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), list(X.columns.drop(words))),
        (OneHotEncoder(handle_unknown="ignore"), categories),
        *((TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), column) for column in text),
    )
    if is_classification:
        model = LogisticRegressionCV(Cs=np.logspace(-3, 2, 6), cv=3, scoring="neg_log_loss", max_iter=300)
    else:
        model = RidgeCV(np.logspace(-4, 4, 9), cv=3)
    return make_pipeline(columns, model), X


def measure(name, X, y, is_classification, seed):
    """Loss, CPU seconds, and for hotprop's classifiers the calibration error."""
    model, X = contender(name, X, is_classification)
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.25, random_state=seed, stratify=y if is_classification else None
    )
    start = time.process_time()
    with threadpool_limits(1):
        model.fit(X, y)
    seconds = time.process_time() - start
    if not is_classification:
        return root_mean_squared_error(y_test, model.predict(X_test)), seconds, np.nan
    calibration = model.evaluate(X_test, y_test)["calibration_error"] if name in EFFORTS else np.nan
    return log_loss(y_test, model.predict_proba(X_test), labels=model.classes_), seconds, calibration


def result(name, X, y, table):
    runs = [
        measure(name, X, y, table["task"] != "regression", seed) for seed in range(table.get("splits", 1))
    ]
    losses, seconds, calibration = np.transpose(runs).tolist()
    return {"losses": losses, "cpu_seconds": min(seconds), "calibration_error": np.mean(calibration)}


class Ratios(NamedTuple):
    """hotprop's loss over each peer's, and CatBoost's time over hotprop's."""

    kind: str
    catboost: float
    linear: float
    speed: float


def compare(listing, tables, effort, record):
    recorded = json.loads(record.read_text()) if record and record.exists() else {}
    print(f"\nEffort {effort}\n")
    print_heading("table", "kind", "loss ÷ CatBoost's", "÷ linear", "speed", "calibration error")
    found = []
    for name, table in tables.items():
        X, y = read_table(listing, table)
        peers = recorded.setdefault(name, {})
        for peer in [peer for peer in PEERS if peer not in peers]:
            peers[peer] = result(peer, X, y, table)
            if record:
                record.write_text(json.dumps(recorded))
        ours = result(effort, X, y, table)
        losses = (geometric_mean(np.divide(ours["losses"], peers[peer]["losses"])) for peer in PEERS)
        speed = peers["catboost"]["cpu_seconds"] / ours["cpu_seconds"]
        found.append(Ratios(table.get("kind", "other"), *losses, speed))
        print_row(
            name, found[-1].kind, *(f"{cell:.3f}" for cell in (*found[-1][1:], ours["calibration_error"]))
        )
    print()
    print_heading("kind", "tables", "won", "median", "over 10% behind a peer", "speed")
    for kind in [*sorted({each.kind for each in found}), "all"]:
        catboost, linear, speeds = np.transpose([each[1:] for each in found if kind in (each.kind, "all")])
        behind = np.maximum(catboost, linear) > 1.1
        cells = len(speeds), sum(catboost < 1), f"{np.median(catboost):.3f}", sum(behind)
        print_row(kind, *cells, f"{geometric_mean(speeds):.1f}")


def compare_multilabel(folder):
    """On each NAME-train.csv and NAME-test.csv there, whose labels are the columns of zeros and ones."""
    models = {
        "hotprop": hotprop.Classifier(random_state=0),
        "logistic regression": make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression())),
        "logistic regression, unscaled": OneVsRestClassifier(LogisticRegression()),
        "scikit-learn MLP": make_pipeline(
            StandardScaler(), MLPClassifier(early_stopping=True, random_state=0)
        ),
    }
    print("\nMultilabel: log loss a label\n")
    print_heading("table", *models)
    for path in sorted(folder.glob("*-train.csv")):
        train, test = pd.read_csv(path), pd.read_csv(str(path).replace("-train.", "-test."))
        labels = [name for name in train if train[name].isin([0, 1]).all()]
        (X, y), (X_test, y_test) = (
            (part.drop(columns=labels), part[labels].astype(int)) for part in (train, test)
        )
        losses = [
            log_loss(np.ravel(y_test), model.fit(X, y).predict_proba(X_test).ravel())
            for model in models.values()
        ]
        print_row(path.name.removesuffix("-train.csv"), *(f"{loss:.4f}" for loss in losses))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listing", type=Path)
    parser.add_argument("tables", nargs="*", help="names; by default, all")
    parser.add_argument("--efforts", nargs="+", default=["balanced"], choices=EFFORTS)
    parser.add_argument("--record", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = json.loads(options.listing.read_text())
    for effort in options.efforts:
        compare(
            options.listing, {name: tables[name] for name in options.tables or tables}, effort, options.record
        )
    compare_multilabel(options.listing.parent / "tables")


if __name__ == "__main__":
    main()
