"""What the reader of every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from hotprop.data.chunks import Chunk
from hotprop.errors import DataError


class NoRowsError(DataError):
    """A table has columns, but no rows."""


class Reader(ABC):
    """One file. Making a reader finds its columns, from its head alone if the format allows."""

    names: list[str]
    has_header = True
    separator: str | None = None
    decimal: Literal["."] | None = None  # if the format itself settles it
    rows: int | None = None  # if the format says

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """The rows in order, with places such as "line 7"."""


@contextmanager
def reporting_damage(format: str, *errors: type[Exception]) -> Iterator[None]:
    """`errors` are those of the format's library, beyond Python's usual ones."""
    errors += (ValueError, TypeError, OSError, EOFError, MemoryError)
    try:
        yield
    except DataError:
        raise
    except errors as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"It is cut short, damaged or not {format} ({reason}).") from None
