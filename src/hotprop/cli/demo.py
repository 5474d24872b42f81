"""hotprop demo: the 8x8 digits that come with scikit-learn."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hotprop.cli.console import say, show_results
from hotprop.encoding.labelled import Dataset
from hotprop.ensemble.options import Options
from hotprop.formulas import Array
from hotprop.model import Model
from hotprop.recipes.images import fit_images
from hotprop.workflows.evaluation import check_report, results_on, write_report
from hotprop.workflows.training import fit_and_save

TEST_SHARE = 0.25
SHOWN_DIGITS = 4
_SHADES = " .:-=+*#@"  # for ink from 0 to 16, two levels each


def run_demo(output: Path | None, report: Path | None, json: bool, **settings: Any) -> None:
    options = Options(**settings)
    check_report(report, [(output, "model")], [])
    examples, test = _digits()
    say(f"Learning to read {len(examples.y):,} handwritten digits of 8 x 8 pixels.")
    model = fit_and_save(partial(fit_images, examples, options), output, say)
    write_report(report, model, "Handwritten digits", test, examples, say)
    if not json:
        _show_readings(model, test.X[:SHOWN_DIGITS])
    show_results(results_on(model, test, "digits that it has not seen"), json)
    say("\nNow try a table of your own: hotprop train FILE --target COLUMN --report report.html")


def _digits() -> tuple[Dataset, Dataset]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    test, training = np.split(order, [int(TEST_SHARE * len(order))])
    images, labels = digits.images, digits.target
    return Dataset(images[training], labels[training]), Dataset(images[test], labels[test])


def _show_readings(model: Model, images: Array) -> None:
    for lines in images.astype(int).swapaxes(0, 1):
        print("  ".join("".join(_SHADES[ink // 2] * 2 for ink in line) for line in lines).rstrip())
    readings = zip(model.predict(images), model.predict_proba(images).max(axis=1), strict=True)
    print("  ".join(f"{digit} ({chance:.1%})".center(16) for digit, chance in readings).rstrip(), end="\n\n")
