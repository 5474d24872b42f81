"""From files to a saved and scored model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hotprop.data.files import ReadOptions, TableFiles
from hotprop.data.images.pictures import load
from hotprop.data.names import Name, match_columns
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.images.encoding import as_images, pixel_schema
from hotprop.encoding.labelled import Dataset, read_examples
from hotprop.encoding.labels import whole_number
from hotprop.encoding.roles import References, Roles, named_as_target
from hotprop.encoding.schema import Schema
from hotprop.encoding.targets import TargetEncoding
from hotprop.encoding.values import Values
from hotprop.ensemble.fitting import Interrupted
from hotprop.ensemble.options import Options
from hotprop.errors import DataError, SettingError
from hotprop.files import PathLike, unused_name
from hotprop.model import Model
from hotprop.recipes.images import fit_images
from hotprop.recipes.streaming import fit_stream, open_training_files
from hotprop.recipes.tables import fit_table
from hotprop.storage.model_file import find_model
from hotprop.wording import listed, warn
from hotprop.workflows.evaluation import Results, check_report, results_on, write_report
from hotprop.workflows.inputs import (
    Data,
    LabelledImages,
    Log,
    Paths,
    check_reads,
    find_data,
    silent,
    take_settings,
)

TASKS = ("classification", "regression", "binary", "multiclass", "multilabel")
MAX_CELLS_IN_MEMORY = 25_000_000  # about 1 GB at the peak of a fit; fixed, so every machine gives one model


@dataclass(frozen=True)
class TableSettings:
    target: References = ()
    drop: References = ()
    categorical: References = ()
    weight: Name | None = None
    group: Name | None = None
    time: Name | None = None
    image_shape: tuple[int, ...] | None = None
    stream: bool | None = None


class Prepared(NamedTuple):
    """A fit whose data has been checked, ready to run."""

    fit: Callable[[], Model]
    target: TargetEncoding
    schema: Schema  # of a table of test rows
    examples: Dataset | None  # None if they are streamed
    description: str
    reads_images: bool = True


def train(
    data: Paths,
    output: PathLike | None = None,
    *,
    test: Paths | None = None,
    task: str | None = None,
    threshold: float | None = None,
    pos_label: Any = None,
    init: Any = None,
    report: PathLike | None = None,
    log: Log = silent,
    **settings: Any,
) -> Results:
    """Train on tables or labelled images, save the model as `output`, and score it.

    The `settings` are the command line's options: the fields of `TableSettings`, `ReadOptions` and `Options`.
    """
    if task not in (None, *TASKS):
        raise SettingError(f"`task` is one of {', '.join(TASKS)}; got {task!r}.")
    table = take_settings(settings, TableSettings)
    reading = take_settings(settings, ReadOptions)
    options = take_settings(settings, Options, is_last=True)
    found = find_data(data, log)
    tested = None if test is None else find_data(test, log)
    inputs = [*found.paths, *(tested.paths if tested else ())]
    if init is not None:
        start, start_files = find_model(init)
        check_reads(start, found)
        options, inputs = replace(options, init=start), [*inputs, *start_files]
    check_report(report, [(output, "model"), (options.checkpoint, None)], inputs)
    if found.kind == "tables":
        prepared = _prepare_tables(TableFiles(found.paths, reading), table, task, options, log)
    else:
        prepared = _prepare_images(found, table, task, options)
        tested = tested or (found if len(LabelledImages(found).splits) > 1 else None)
    prepared.target.with_threshold(threshold, pos_label)  # a slip shows before the long work
    log(_task_in_words(prepared, task))

    name, examples = _test_examples(tested, prepared, reading, table.weight) if tested else ("", None)
    model = fit_and_save(prepared.fit, output, log, threshold, pos_label)
    if faulty := [history for history in model.record.histories if history.rate_verdict]:
        warn(faulty[0].explain())
    results = results_on(model, examples, name)
    write_report(report, model, str(found), examples, prepared.examples, log)
    return results


def fit_and_save(
    fit: Callable[[], Model],
    output: PathLike | None,
    log: Log,
    threshold: float | None = None,
    pos_label: Any = None,
) -> Model:
    """The model, saved before anything else can fail."""
    try:
        model = fit().with_threshold(threshold, pos_label)
    except Interrupted as interruption:
        if output:
            unfinished = unused_name(Path(output).with_stem(f"{Path(output).stem}-interrupted"))
            interruption.model.with_threshold(threshold, pos_label).save(unfinished)
            log(f"Saved the best weights so far as {unfinished}.")
        raise
    if output:
        model.save(output)
        log(f"Saved {output}.")
    return model


def _prepare_tables(
    files: TableFiles, table: TableSettings, task: str | None, options: Options, log: Log
) -> Prepared:
    if init := options.init:
        files, table = _as_in_training(init, files, table)
    roles = Roles.of(
        files.names, table.target, table.drop, table.categorical, table.weight, table.group, table.time
    )
    if shape := table.image_shape:
        if init and (names := init.encoding.schema.names):  # pixels are found by name, as they are to predict
            roles = replace(roles, inputs=match_columns(names, files.names))
        _check_pixel_columns(files, roles, table, math.prod(shape))
    if table.target in ((), []):
        log(f"With no `target`, the target is {files.names[roles.targets[0]]!r}.")
    is_classification = None if task is None else task != "regression"
    if task is None and options.loss not in (None, "auto"):  # so small counts are not taken for classes
        is_classification = False
    is_streamed = _is_streamed(files, table)
    labelled, started = open_training_files(
        files,
        roles,
        True if shape else is_classification,
        options,
        is_whole=not is_streamed,
        keep_spelling=True,
    )
    target, schema = labelled.target, labelled.schema
    if is_streamed:
        fit = partial(fit_stream, labelled, options, started)
        return Prepared(
            fit, target, schema, None, f"streaming {len(files.paths):,} file(s)", reads_images=False
        )
    examples = labelled.whole()
    fit = partial(fit_table, examples, bool(target.classes), options)
    if shape:
        examples = replace(examples, X=as_images(Values(schema, examples.X), shape))
        fit = partial(fit_images, examples, options)
    return Prepared(
        fit, target, schema, examples, f"{labelled.rows:,} rows of {len(roles.inputs):,} columns", bool(shape)
    )


def _as_in_training(init: Model, files: TableFiles, table: TableSettings) -> tuple[TableFiles, TableSettings]:
    """Whatever is not given is as it was for the model that training carries on from."""
    names = init.target.names or ()
    files = init.encoding.schema.reopen(files, names)
    if not table.target and set(names) <= set(files.names):
        table = replace(table, target=list(names))
    if isinstance(init.encoding, ImageEncoding):
        table = replace(table, image_shape=table.image_shape or init.encoding.source_shape)
    return files, table


def _check_pixel_columns(files: TableFiles, roles: Roles, table: TableSettings, pixels: int) -> None:
    if table.target in ((), []) and not named_as_target(files.names, roles.targets):
        raise SettingError(
            'Name the column of labels: `target="1"` is the first, and `target="-1"` the last.'
        )
    if len(roles.inputs) != pixels:
        raise SettingError(
            f"`image_shape` takes {pixels} pixels, but the table has {len(roles.inputs)} columns beside the "
            "target. Check the shape, or leave some out with `drop`."
        )


def _is_streamed(files: TableFiles, table: TableSettings) -> bool:
    needs_all_rows = table.image_shape is not None
    if table.stream and needs_all_rows:
        raise SettingError("`image_shape` needs every row in memory. Leave out `stream`.")
    if table.stream and files.is_pipe:
        raise SettingError("`stream` reads its data more than once, so it needs a file and not a pipe.")
    if table.stream is not None or needs_all_rows or files.is_pipe:
        return bool(table.stream)
    return len(files.paths) > 1 or files.estimated_cells > MAX_CELLS_IN_MEMORY


def _prepare_images(data: Data, table: TableSettings, task: str | None, options: Options) -> Prepared:
    for field in fields(table):
        if getattr(table, field.name):
            raise SettingError(f"`{field.name}` is for tables, but {data} holds {data.kind}.")
    if task in ("regression", "multilabel"):
        raise SettingError(f"An image has one class, so `task` can't be {task}.")
    examples = LabelledImages(data).read("train", options.init.target if options.init else None)
    assert examples.target
    pixels = pixel_schema(math.prod(load(examples.X, 0).shape))
    return Prepared(
        partial(fit_images, examples, options),
        examples.target,
        pixels,
        examples,
        f"{len(examples.y):,} images",
    )


def _test_examples(
    data: Data, prepared: Prepared, reading: ReadOptions, weight: Name | None
) -> tuple[str, Dataset]:
    """Read before training, so that a slip in them costs no time."""
    if data.kind != "tables":
        if not prepared.reads_images:
            raise DataError(f"The model is trained on a table, so it can't read {data.kind} ({data}).")
        images = LabelledImages(data)
        return images.name("test"), images.read("test", prepared.target)
    return str(data), read_examples(
        TableFiles(data.paths, reading), prepared.schema, prepared.target, (), weight
    )


def _task_in_words(prepared: Prepared, asked: str | None) -> str:
    target = prepared.target
    task = target.task.name
    names = listed(target.names or ())
    if asked not in (None, "classification", task):
        raise SettingError(f"`task` is {asked}, but the values of {names or 'the labels'} make it {task}.")
    message = f"Task: {task} classification" if target.classes else f"Task: {task}"
    if names:
        message += f" of {names}"
    message += f", from {prepared.description}."
    if len(target.classes) == 1:
        classes = target.classes[0].tolist()
        message += f" Classes: {listed(classes)}."
        if names and not asked and task == "multiclass" and None not in map(whole_number, classes):
            message += ' If those are amounts, pass `task="regression"`.'
    return message
