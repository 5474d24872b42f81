"""What each column of a file is for, and reading targets, weights, groups and times."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hotprop.data.cells import Text, as_text
from hotprop.data.chunks import Chunk
from hotprop.data.names import Name, find_column, find_columns
from hotprop.encoding.labels import class_indices
from hotprop.encoding.levels import SpellingCounts
from hotprop.encoding.schema import QUANTITIES, Column, Schema
from hotprop.encoding.values import read_quantity
from hotprop.errors import DataError, HotpropError, LabelError, SettingError
from hotprop.formulas import Array, Floats
from hotprop.grammar import MISSING_WORDS, tidy
from hotprop.grammar.words import missing_words_among
from hotprop.wording import listed

References = Name | Iterable[Name]

_TARGET_NAMES = ("target", "label", "class", "y")


@dataclass(frozen=True)
class Roles:
    """Positions among the table's columns. The time is an input too, unless it is dropped."""

    targets: list[int]
    inputs: list[int]
    categorical: list[int]
    weight: int | None = None
    group: int | None = None
    time: int | None = None

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        target: References = (),
        drop: References = (),
        categorical: References = (),
        weight: Name | None = None,
        group: Name | None = None,
        time: Name | None = None,
    ) -> Self:
        """With no `target`, it is the column that is named like one, or else the last."""
        weight, group, time = (
            None if name is None else find_column(name, names) for name in (weight, group, time)
        )
        taken = {*find_columns(drop, names), weight, group}
        free = [at for at in range(len(names)) if at not in taken]
        candidates = [at for at in free if at != time]
        targets = find_columns(target, names) or named_as_target(names, candidates) or candidates[-1:]
        if clashing := [at for at in targets if at in taken or at == time]:
            raise SettingError(
                f"{names[clashing[0]]!r} is the target, so it can't be dropped or have another role."
            )
        if not (inputs := sorted({*free} - {*targets})):
            raise SettingError(f"No column is left to predict from. The table has {listed(names)}.")
        return cls(targets, inputs, find_columns(categorical, names), weight, group, time)


def named_as_target(names: Sequence[Name], positions: Iterable[int]) -> list[int]:
    """The column with a name that targets usually have, if there is one. Beside an x, y is a coordinate."""
    folded = {str(names[at]).casefold(): at for at in positions}
    usual = _TARGET_NAMES[:-1] if "x" in folded else _TARGET_NAMES
    return [folded[name] for name in usual if name in folded][:1]


def naming_inputs(schema: Schema, names: Sequence[str], others: Sequence[int]) -> Schema:
    """A model of an array reads a file's columns in order, less the `others` and a likely target."""
    if schema.names is not None:
        return schema
    free = [at for at in range(len(names)) if at not in others]
    labels = named_as_target(names, free)
    for columns in (free, [at for at in free if at not in labels], range(len(names))):
        if len(columns) == len(schema.columns):
            return Schema(
                tuple(replace(each, name=names[at]) for each, at in zip(schema.columns, columns, strict=True))
            )
    raise DataError(
        f"The table has {len(free)} columns of inputs, but the model takes {len(schema.columns)}. "
        "Name any others with `ids` to predict, or with `target` to evaluate."
    )


def read_numbers(chunk: Chunk, at: int, column: Column, role: str) -> Floats:
    """A column in which every cell must be a number, in one unit."""
    strict = replace(column, notation=replace(column.notation, units=column.notation.units[:1]))
    numbers = read_quantity(chunk.cells(at), strict, lambda: column.notation.locale).values.astype(float)
    _refuse(chunk, at, ~np.isfinite(numbers), f"the {role} {column.name!r}", f"not a {column.kind}")
    if role == "weight":
        _refuse(chunk, at, numbers < 0, f"the weight {column.name!r}", "but weights are 0 or more")
    return numbers


def read_times(chunk: Chunk, at: int, column: Column) -> Floats:
    """Values that sort in the order of time, which text such as 01/02/2024 would not."""
    if column.kind not in QUANTITIES:
        raise DataError(
            f"`time` needs dates or numbers, but {column.name!r} holds text, whose order is unknown."
        )
    return read_numbers(chunk, at, column, "time")


def read_labels(chunk: Chunk, at: int, classes: Array) -> Array:
    """Each row's index among `classes`."""
    text = _filled(chunk, at, "target", [str(label) for label in classes.tolist()])
    return class_indices(text, classes, lambda row: f"{chunk.place(row)}: the label")


def read_groups(chunk: Chunk, at: int) -> Array:
    """A key for each row's group, which is the same in every chunk. Two groups may rarely share one."""
    text = _filled(chunk, at, "group")
    counts = SpellingCounts()
    counts.add(text)
    levels = counts.levels(are_labels=True)
    names = (levels.get(spelling, "").casefold().encode(errors="replace") for spelling in text.spellings)
    return np.asarray(np.fromiter(map(zlib.crc32, names), np.int64)[text.codes])


def _filled(chunk: Chunk, at: int, role: str, known: list[str] | None = None) -> Text:
    text = as_text(chunk.cells(at))
    spellings = list(map(tidy, text.spellings))
    missing = missing_words_among(known or spellings).difference(known or ())
    is_missing = np.array([spelling in missing for spelling in spellings])[text.codes]
    _refuse(chunk, at, is_missing, f"the {role} {(chunk.names or range(chunk.width))[at]!r}", "")
    return text


def _refuse(chunk: Chunk, at: int, is_wrong: Array, subject: str, fault: str) -> None:
    if not is_wrong.any():
        return
    row = int(is_wrong.argmax())
    others = int(is_wrong.sum()) - 1
    (cell,) = as_text(chunk.cells(at).take(slice(row, row + 1))).to_list()
    is_missing = tidy(cell) in MISSING_WORDS
    problem = "missing. Fill it in" if is_missing else f"{cell[:80]!r}, {fault}. Correct it"
    error: type[HotpropError] = LabelError if subject.startswith("the target") else DataError
    more = f" (and {others:,} more like it)" if others else ""
    raise error(f"{chunk.place(row)}: {subject} is {problem}, or delete the row{more}.")
