"""What the user, and a model's training file, can tell a reader."""

import io
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hotprop.errors import SettingError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """Answers for what a file leaves ambiguous. None means that the file decides."""

    header: bool | None = None
    separator: str | None = None  # one character, "tab", or "space" for any run of white space
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    encoding: str | None = None  # None is UTF-8
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator.encode()) != 1 or separator in '"\r\n':
                raise SettingError(f"`separator` must be one character, tab or space, not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"`decimal` must be a point or a comma, not {self.decimal!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise SettingError(f"`encoding` {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None


@dataclass(frozen=True)
class FileLayout:
    """What a model's training file was like."""

    names: tuple[str, ...] = ()  # all its columns, in order
    targets: tuple[str, ...] = ()
    options: ReadOptions = ReadOptions()  # those that the user gave
    separator: str | None = None  # the one that was found


class Request(NamedTuple):
    """How a file is to be read: for training or, if `is_for_model`, for a model that needs `inputs`."""

    options: ReadOptions
    is_for_model: bool = False
    trained: FileLayout = FileLayout()
    inputs: tuple[str, ...] = ()
    supplied: tuple[str, ...] = ()  # columns that the names of the file's folders give

    @property
    def known_names(self) -> list[str]:
        return list(dict.fromkeys([*self.trained.names, *self.inputs, *self.trained.targets]))

    def column_orders(self) -> list[list[str]]:
        """The columns that a file with no header may hold: all, all but the targets, or those needed."""
        names = [name for name in self.known_names if name not in self.supplied]
        inputs = set(self.inputs)
        return [
            names,
            [name for name in names if name not in self.trained.targets],
            [name for name in names if name in inputs],
        ]
