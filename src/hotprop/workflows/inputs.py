"""What a job is given: its data, told by names and first bytes, its model, and its settings."""

import os
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from hotprop.data.cells import Text
from hotprop.data.download import find_dataset
from hotprop.data.files import count_tables
from hotprop.data.idx import IdxPair, find_idx_pairs, is_idx, pair_with_labels
from hotprop.data.images import ImageFiles, find_image_classes, find_images, is_image
from hotprop.encoding.labelled import Dataset
from hotprop.encoding.labels import class_indices, classes_in_file
from hotprop.encoding.levels import SpellingCounts
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.errors import DataError, SettingError
from hotprop.files import PathLike
from hotprop.model import Model

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Paths = PathLike | Sequence[PathLike]
Log = Callable[[str], object]  # hears what is being done, a sentence at a time


def silent(message: str) -> None:
    """A `Log` that keeps it to itself."""


class Data(NamedTuple):
    kind: Literal["tables", "IDX data", "images"]
    paths: list[Path]

    def __str__(self) -> str:
        others = len(self.paths) - 1
        return f"{self.paths[0]}{f' and {others:,} more' if others else ''}"


def find_data(given: Paths, log: Log) -> Data:
    references = [given] if isinstance(given, str | os.PathLike) else given
    if not isinstance(references, Sequence) or not all(isinstance(r, str | os.PathLike) for r in references):
        raise DataError(
            f"The data must be a file or a folder, or a list of them, not a {type(given).__name__}. "
            "Give a table in memory, or TableFiles, to an estimator or a model."
        )
    if not references:
        raise DataError("No files were given.")
    first, *others = (_find(os.fspath(reference), log) for reference in references)
    for other in others:
        if other.kind != first.kind:
            raise DataError(
                f"Give one kind of data at a time, not {first.kind} ({first}) and {other.kind} ({other})."
            )
    return Data(first.kind, [path for data in (first, *others) for path in data.paths])


def check_reads(model: Model, data: Data) -> None:
    if isinstance(model.encoding, TableEncoding) and data.kind != "tables":
        raise DataError(f"The model was trained on a table, so it can't read {data.kind} ({data}).")


def take_settings[Settings: DataclassInstance](
    settings: dict[str, Any], kind: type[Settings], is_last: bool = False
) -> Settings:
    """A dataclass of the settings that are named as its fields. They are taken out of `settings`.

    None stands for a field's default.
    """
    taken = {field.name: settings.pop(field.name) for field in fields(kind) if field.name in settings}
    found = kind(**{name: value for name, value in taken.items() if value is not None})
    if is_last and settings:
        raise SettingError(f"There is no setting {next(iter(settings))!r}.")
    return found


class LabelledImages:
    """IDX files, or folders named by class. Its splits are "train", "test" or both."""

    def __init__(self, data: Data) -> None:
        self._path = path = data.paths[0]
        if len(data.paths) > 1 or (data.kind == "images" and not path.is_dir()):
            raise DataError(
                "Labelled images come as one folder, with a subfolder for each class, or as one IDX set. "
                f"Give that in place of {data}."
            )
        self.splits: dict[str, IdxPair] | dict[str, ImageFiles]
        if data.kind == "images":
            self.splits = find_image_classes(path)
        else:
            self.splits = find_idx_pairs(path) if path.is_dir() else {"train": pair_with_labels(path)}

    def name(self, preferred: str) -> str:
        return f"{self._path} ({preferred})" if len(self.splits) > 1 else str(self._path)

    def read(self, preferred: str, target: TargetEncoding | None = None) -> Dataset:
        """The preferred split, or else the only one. With no `target`, its labels make one."""
        files = self.splits[preferred if preferred in self.splits else next(iter(self.splits))]
        images, labels = files if isinstance(files, ImageFiles) else files.read()
        distinct, codes = np.unique(labels, return_inverse=True)
        text = Text(distinct.astype(str).tolist(), codes)
        if target is None:
            counts = SpellingCounts()
            counts.add(text)
            target = TargetEncoding.of_classes(
                [classes_in_file(counts, keep_spelling=True)], None, True, len(codes)
            )

        def subject(row: int) -> str:
            place = files.paths[row] if isinstance(files, ImageFiles) else f"{files.labels}, image {row}"
            return f"{place}: the label"

        return Dataset(
            images, target.classes[0][class_indices(text, target.classes[0], subject)], target=target
        )


def _find(reference: str, log: Log) -> Data:
    path = find_dataset(reference, lambda url: log(f"Downloading {url}"))
    if reference != "-" and not path.exists():
        raise DataError(f"There is no file or folder {reference}.")
    if not path.is_dir():
        return Data("IDX data" if is_idx(path) else "images" if is_image(path) else "tables", [path])
    if find_idx_pairs(path):
        return Data("IDX data", [path])
    if not any(entry.is_file() for entry in path.rglob("[!.]*")):
        raise DataError(f"{path} holds no images, IDX files or tables.")
    return Data("images" if len(find_images(path)) > count_tables(path) else "tables", [path])
