"""What a model knows of its table: each column's name, its kind, and how it was written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from hotprop.data.chunks import Chunk
from hotprop.data.files import FileLayout, TableFiles
from hotprop.data.names import Name, match_columns
from hotprop.errors import ShapeError, require
from hotprop.grammar import Locale

Kind = Literal[
    "number", "boolean", "date", "time", "category", "text", "id", "unused", "nested", "constant", "empty"
]
QUANTITIES = ("number", "boolean", "date", "time")
CLOCK = ":"  # the unit of a number that may be written as a time of day

ARRAY_TYPE = re.compile(
    r"bool|object|u?int(8|16|32|64)|float(16|32|64|96|128)|[<>]([iu][248]|f(2|4|8|16))|[<>|][SU]\d{1,8}"
    r"|(datetime64|timedelta64|[<>][Mm]8)(\[([1-9]\d{0,5})?([YMWDhms]|[munpfa]s)\])?|StringDType\(.*\)"
)


@dataclass(frozen=True)
class Notation:
    """How a column was written in training."""

    locale: Locale = field(default_factory=Locale)  # which settles 1,234 and 01/02/2024 at prediction
    units: tuple[str, ...] = ("",)  # The first is the usual one, and is dropped. The others are levels.
    has_words: bool = False  # among its numbers or dates, so that a new word is no error
    is_zoned: bool | None = None
    has_short_years: bool = False
    is_text: bool = False  # whether a frame held its numbers as text
    is_plain: bool = True  # whether every cell kept to the plain part of the grammar
    is_declared: bool = False  # as a category, by its dtype or by the user, so that its words are not read


@dataclass(frozen=True)
class Column:
    """`name` is its position if it comes from an array."""

    name: Name
    kind: Kind
    note: str = ""
    notation: Notation = field(default=Notation(), compare=False)

    @property
    def used(self) -> bool:
        return self.kind in QUANTITIES or self.kind in ("category", "text")

    def left_out(self, kind: Kind, reason: str) -> Column:
        return Column(self.name, kind, f"left out: {reason}")


@dataclass(frozen=True)
class Schema:
    """Two tables that hold the same values have equal schemas, however each was stored."""

    columns: tuple[Column, ...]
    dtype: str | None = field(default=None, compare=False)  # of the training array; None for a frame
    file: FileLayout | None = field(default=None, compare=False)

    @cached_property
    def names(self) -> list[Name] | None:
        return [column.name for column in self.columns] if self.dtype is None else None

    @cached_property
    def used(self) -> list[int]:
        return [at for at, column in enumerate(self.columns) if column.used]

    @cached_property
    def has_dates(self) -> bool:
        return any(column.kind in ("date", "time") for column in self.columns)

    def reopen(self, files: TableFiles, targets: Sequence[str] = ()) -> TableFiles:
        """The files, to be read as training's were."""
        names = [str(name) for name in self.names or ()]
        layout = self.file or FileLayout((*names, *targets) if names else (), tuple(targets))
        return files.for_model(layout, [names[at] for at in self.used] if names else [])

    def check(self) -> None:
        """For a loaded schema."""
        require(self.dtype is None or ARRAY_TYPE.fullmatch(self.dtype), "the array's type is unknown")
        require(all(column.notation.units for column in self.columns), "a column has no unit")

    def positions_in(self, chunk: Chunk) -> Sequence[int]:
        """Where each column lies in the chunk: by name if both have names, and otherwise in order.

        A column that was left out may be absent, and is then at -1.
        """
        if self.names is None or chunk.names is None:
            if chunk.width != len(self.columns):
                raise ShapeError(
                    f"X has {chunk.width} features, but hotprop is expecting {len(self.columns)} features as "
                    "input. Pass the columns that the model was trained on, in the same order."
                )
        elif chunk.names != self.names:
            found = match_columns([self.names[at] for at in self.used], chunk.names, known=self.names)
            exact = {name: at for at, name in enumerate(chunk.names)}
            positions = [exact.get(name, -1) for name in self.names]
            for at, position in zip(self.used, found, strict=True):
                positions[at] = position
            return positions
        return range(len(self.columns))
