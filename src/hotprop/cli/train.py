"""hotprop train"""

import sys
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hotprop.cli.console import listed, say
from hotprop.cli.evaluate import examples_for
from hotprop.cli.examples import Training
from hotprop.cli.image_data import ImageSet
from hotprop.cli.results import Results, report_writer
from hotprop.cli.settings import settings_from
from hotprop.cli.sources import Source, find_source
from hotprop.cli.thresholds import check_threshold
from hotprop.data.columns import TableEncoding
from hotprop.errors import SettingError
from hotprop.files import check_outputs, unused_name
from hotprop.model import Model
from hotprop.recipes.fitting import Interrupted
from hotprop.recipes.images import fit_images
from hotprop.recipes.options import Dataset, Options

_TABLE_OPTIONS = ("target", "drop", "categorical", "weight", "group", "time", "image_shape", "stream")


def run(args: Namespace) -> None:
    options = options_from(args)
    source, test = find_source(args.data), args.test and find_source(args.test)
    output = args.output or unused_name(Path("model.safetensors"))
    check_outputs(
        [(output, "model"), (args.report, "report"), (args.checkpoint, None)],
        [*source.paths, *(test.paths if test else ())],
    )
    write_report = report_writer(args.report, args.threshold)
    if source.kind == "tables":
        from hotprop.cli.table_training import prepare_tables  # Polars is slow to import

        training = prepare_tables(source, args, options, test)
    else:
        training = _prepare_images(source, args, options, test)
    if args.threshold:
        training = replace(training, notes=training.notes | {"threshold": args.threshold})

    model = fitted(training, output)
    _remark_on(model)
    examples = training.test or (test and examples_for(model, test, args))
    results = Results.on(model, examples) if examples else Results.held_out(model)
    write_report(model, str(source), examples, training.examples)
    results.show(args.json, model=str(output))


def options_from(args: Namespace) -> Options:
    return settings_from(args, Options, progress=sys.stderr.isatty())


def fitted(training: Training, output: Path | None) -> Model:
    """The model, saved before anything else can fail."""
    try:
        model = training.fit()
    except Interrupted as interruption:
        if output:
            unfinished = unused_name(output.with_stem(f"{output.stem}-interrupted"))
            replace(interruption.model, notes=training.notes).save(unfinished)
            say(f"Saved the best weights so far as {unfinished}.")
        raise
    model = replace(model, notes=model.notes | training.notes)
    if output:
        model.save(output)
        say(f"Saved {output}.")
    return model


def _prepare_images(source: Source, args: Namespace, options: Options, test: Source | None) -> Training:
    for name in _TABLE_OPTIONS:
        if getattr(args, name):
            raise SettingError(f"--{name.replace('_', '-')} is for tables, but {source} holds {source.kind}.")
    if args.task in ("regression", "multilabel"):
        raise SettingError(f"An image has one class, so --task can't be {args.task}.")
    images = ImageSet(source)
    examples = images.read("train").for_training()
    classes = np.unique(examples.y)
    check_threshold(args.threshold, "binary" if len(classes) == 2 else "multiclass")
    say(f"Task: classification of {len(examples.y):,} images into {len(classes):,} classes.")
    fit = partial(fit_images, Dataset(examples.X, examples.y), options)
    if test:
        test_images = None if test.kind == "tables" else ImageSet(test)
    else:
        test_images = images if len(images.splits) > 1 else None
    return Training(fit, examples, test_images.read("test").among(classes) if test_images else None)


def _remark_on(model: Model) -> None:
    for column in model.encoding.columns if isinstance(model.encoding, TableEncoding) else ():
        if not column.used:
            say(f"Column {column.name!r} was {column.note}.")
        elif column.gap_words:
            say(f"Warning: in column {column.name!r}, these were read as gaps: {listed(column.gap_words)}.")
    for name, reason in model.record.leaks:
        say(f"Warning: {name!r} may give the target away: {reason}. If so, leave it out with --drop.")
    for history in [history for history in model.record.histories if history.rate_verdict][:1]:
        say(f"Warning: {history.explain()}")
