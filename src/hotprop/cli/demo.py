"""hotprop demo: the 8x8 digits that come with scikit-learn."""

from argparse import Namespace
from functools import partial

import numpy as np

from hotprop.cli.console import say
from hotprop.cli.examples import Examples, Training
from hotprop.cli.results import Results, report_writer
from hotprop.cli.train import fitted, options_from
from hotprop.files import check_outputs
from hotprop.formulas import Array
from hotprop.model import Model
from hotprop.recipes.images import fit_images
from hotprop.recipes.options import Dataset

TEST_SHARE = 0.25
SHOWN_DIGITS = 4
_SHADES = " .:-=+*#@"  # for ink from 0 to 16, two levels each


def run(args: Namespace) -> None:
    options = options_from(args)
    check_outputs([(args.output, "model"), (args.report, "report")])
    write_report = report_writer(args.report, None)
    examples, test = _digits()
    say(f"Learning to read {len(examples.y):,} handwritten digits of 8 x 8 pixels.")
    model = fitted(
        Training(partial(fit_images, Dataset(examples.X, examples.y), options), examples), args.output
    )
    write_report(model, "Handwritten digits", test, examples)
    if not args.json:
        _show_readings(model, test.X[:SHOWN_DIGITS])
    Results.on(model, test).show(args.json)
    say("\nNow try a table of your own: hotprop train FILE --target COLUMN --report report.html")


def _digits() -> tuple[Examples, Examples]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    test, training = np.split(order, [int(TEST_SHARE * len(order))])
    return (
        Examples(digits.images[training], digits.target[training], "digits"),
        Examples(digits.images[test], digits.target[test], "digits that it has not seen"),
    )


def _show_readings(model: Model, images: Array) -> None:
    for lines in images.astype(int).swapaxes(0, 1):
        print("  ".join("".join(_SHADES[ink // 2] * 2 for ink in line) for line in lines).rstrip())
    readings = zip(model.predict(images), model.predict_proba(images).max(axis=1), strict=True)
    print("  ".join(f"{digit} ({chance:.1%})".center(16) for digit, chance in readings).rstrip(), end="\n\n")
