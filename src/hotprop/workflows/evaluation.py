"""Scoring a model on labelled files, with a report if one is wanted."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hotprop.data.files import ReadOptions, TableFiles
from hotprop.data.names import Name
from hotprop.encoding.labelled import Dataset, read_examples
from hotprop.encoding.roles import References
from hotprop.errors import SettingError
from hotprop.files import PathLike, check_outputs
from hotprop.model import Model, evaluation
from hotprop.model.evaluation import Evaluation
from hotprop.storage.model_file import find_model
from hotprop.workflows.inputs import (
    LabelledImages,
    Log,
    Paths,
    check_reads,
    find_data,
    silent,
    take_settings,
)


class Results(NamedTuple):
    model: Model
    evaluation: Evaluation
    scored_on: str
    is_held_out: bool = False  # the rows are from the training data, for want of test data


def evaluate(
    model: Any,
    data: Paths,
    *,
    target: References = (),
    weight: Name | None = None,
    threshold: float | None = None,
    pos_label: Any = None,
    report: PathLike | None = None,
    log: Log = silent,
    **reading: Any,
) -> Results:
    """Score a model, or the one in a file, on tables or labelled images. `reading` is as for `TableFiles`."""
    options = take_settings(reading, ReadOptions, is_last=True)
    model, model_files = find_model(model)
    found = find_data(data, log)
    check_reads(model, found)
    check_report(report, [], [*model_files, *found.paths])
    model = model.with_threshold(threshold, pos_label)
    if found.kind == "tables":
        files = TableFiles(found.paths, options)
        name = str(found)
        examples = read_examples(files, model.encoding.schema, model.target, target, weight)
    elif target or weight:
        raise SettingError(f"`target` and `weight` are for tables, but {found} holds {found.kind}.")
    else:
        images = LabelledImages(found)
        name = images.name("test")
        examples = images.read("test", model.target)
    title = " on ".join([*(Path(file).name for file in model_files), str(found)])
    results = results_on(model, examples, name)
    write_report(report, model, title, examples, None, log)
    return results


def results_on(model: Model, test: Dataset | None, name: str) -> Results:
    """With no `test`, on the rows that were held out in training."""
    if test:
        return Results(model, evaluation.evaluate(model, test.X, test.y, test.sample_weight), name)
    record = model.record
    found = evaluation.score(model.target, [record.held_out]) if record.held_out else Evaluation({}, {}, 0)
    return Results(model, found, record.method, is_held_out=True)


def check_report(report: PathLike | None, others: Sequence[Any], inputs: Sequence[PathLike]) -> None:
    """Fail now if the report, or one of the other outputs, couldn't be written after the long work."""
    check_outputs([*others, (report, "report")], inputs)
    if report is not None:
        from hotprop.report import require_libraries

        require_libraries()


def write_report(
    path: PathLike | None,
    model: Model,
    title: str,
    test: Dataset | None,
    training: Dataset | None,
    log: Log,
) -> None:
    if path is None:
        return
    from hotprop.report import write_report as write

    X, y, weights = (test.X, test.y, test.sample_weight) if test else (None, None, None)
    trained_on = (training.X, training.y) if training else None
    write(path, model, X, y, title=title, sample_weight=weights, training=trained_on)
    log(f"Wrote {path}.")
