"""How well 90% intervals hold, on real and on generated regressions: python benchmarks/intervals.py LISTING

LISTING is as for tables.py. The interval score is an interval's width plus 20 times any miss, so lower is
better. It is divided by that of the best single width about the same predictions, which is chosen on the test
rows. The peer is CatBoost's 5% and 95% quantiles, conformalised on a quarter of the training rows (Romano,
Patterson and Candès, 2019).
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from sklearn.model_selection import train_test_split
from tables import contender, read_table
from timing import geometric_mean, print_heading, print_row

import hotprop

MISS = 0.1
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def interval_score(y, lower, upper):
    return np.mean(upper - lower + 2 / MISS * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0)))


def catboost_interval(X, y, seed):
    model, X = contender("catboost", X, False)
    model.set_params(loss_function=f"MultiQuantile:alpha={MISS / 2},{1 - MISS / 2}")
    X, X_test, y, _ = train_test_split(X, y, test_size=0.25, random_state=seed)
    X, X_held, y, y_held = train_test_split(X, y, test_size=0.25, random_state=seed)
    lower, upper = model.fit(X, y).predict(X_held).T
    level = min((1 - MISS) * (1 + 1 / len(y_held)), 1)
    margin = np.quantile(np.maximum(lower - y_held, y_held - upper), level, method="higher")
    lower, upper = model.predict(X_test).T
    return np.maximum(lower - margin, 0 if y.min() >= 0 else -np.inf), upper + margin


def measure(X, y, seed, effort, has_peer):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
    y_test = y_test.to_numpy()
    model = hotprop.Regressor(effort, random_state=seed).fit(X_train, y_train)
    predicted = model.predict(X_test)
    lower, upper = model.predict_interval(X_test, 1 - MISS)
    is_inside = (lower <= y_test) & (y_test <= upper)
    fifths = [is_inside[rows].mean() for rows in np.array_split(np.argsort(predicted), 5)]
    width = np.quantile(abs(predicted - y_test), 1 - MISS)
    single = interval_score(y_test, predicted - width, predicted + width)
    peer = interval_score(y_test, *catboost_interval(X, y, seed)) if has_peer else np.nan
    total_error = np.std(y_test - predicted) / np.sqrt(len(y_test)) / y_test.mean()
    return (
        *(is_inside.mean(), min(fifths), lower.min()),
        *(interval_score(y_test, lower, upper) / single, peer / single),
        *(predicted.sum() / y_test.sum() - 1, total_error),
    )


def compare(listing, effort, has_peer):
    columns = (
        "test rows",
        "coverage",
        "worst fifth",
        "lowest end",
        "score",
        "CatBoost's",
        "error of the total",
    )
    print_heading("table", *columns)
    skewed = []
    for name, table in json.loads(listing.read_text()).items():
        if table["task"] == "regression":
            X, y = read_table(listing, table)
            found = np.array(
                [measure(X, y, seed, effort, has_peer) for seed in range(table.get("splits", 1))]
            )
            covered, worst, _, score, peer, total, error = found.mean(axis=0)
            skewed += [(score, peer)] if table.get("kind") == "skewed" else []
            shares = (
                f"{covered:.1%}",
                f"{worst:.1%}",
                f"{found[:, 2].min():.3g}",
                f"{score:.3f}",
                f"{peer:.3f}",
            )
            print_row(name, f"{len(y) // 4:,}", *shares, f"{total:+.1%} ± {error:.1%}")
    if skewed:
        print_row(
            "skewed tables",
            *[""] * 4,
            *(f"{geometric_mean(each):.3f}" for each in zip(*skewed, strict=True)),
            "",
        )


def compare_with_truth(effort, seeds=range(3), rows=6000):
    print(f"\nOn {rows:,} generated rows: loss ÷ that of the true distribution\n")
    print_heading("seed", "counts: Poisson deviance", "counts: pinball loss", "changing noise: pinball loss")
    for seed in seeds:
        random = np.random.default_rng(seed)
        X = random.normal(size=(rows + 20_000, 6))
        counts = stats.poisson(np.exp(0.5 + 0.6 * X[:, 0] - 0.4 * X[:, 1] + 0.5 * np.sin(2 * X[:, 2])))
        noisy = stats.norm(X[:, 0] + np.sin(2 * X[:, 1]), 0.5 * np.exp(0.6 * X[:, 2]) + 0.3 * (X[:, 3] > 0))
        cells = []
        for truth in (counts, noisy):
            y = truth.rvs(random_state=random)
            model = hotprop.Regressor(effort, random_state=seed).fit(X[:rows], y[:rows])
            if truth is counts:
                means = np.maximum(model.predict(X[rows:]), 1e-9), truth.mean()[rows:]
                cells.append(np.divide(*(mean_poisson_deviance(y[rows:], each) for each in means)))
            found = model.predict_quantiles(X[rows:], LEVELS).T
            true = [truth.ppf(level)[rows:] for level in LEVELS]
            losses = (
                sum(
                    mean_pinball_loss(y[rows:], one, alpha=level)
                    for one, level in zip(each, LEVELS, strict=True)
                )
                for each in (found, true)
            )
            cells.append(np.divide(*losses))
        print_row(seed, *(f"{cell:.3f}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listing", type=Path)
    parser.add_argument("--effort", default="balanced")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    compare(options.listing, options.effort, not options.no_peer)
    compare_with_truth(options.effort)


if __name__ == "__main__":
    main()
