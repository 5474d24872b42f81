"""One or more files that make up one table."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from hotprop.data.chunks import Chunk
from hotprop.data.files.folders import find_files
from hotprop.data.files.input_file import InputFile, OpenFile
from hotprop.data.files.limits import respect_memory_cap
from hotprop.data.files.options import FileLayout, ReadOptions, Request
from hotprop.data.files.reader import NoRowsError
from hotprop.errors import DataError
from hotprop.files import PathLike
from hotprop.wording import listed, warn


class TableFiles:
    """Table files with the same columns, to be read a chunk of rows at a time.

    >>> model = hotprop.Classifier().fit(hotprop.TableFiles("clicks/"), "clicked")  # doctest: +SKIP

    Args:
        paths: a file, a folder, a pipe or "-" for standard input, or several of these. A subfolder named
            like `year=2024` adds a column.
        reading: what a file leaves ambiguous: `header`, `separator`, `decimal`, `day_first`, `encoding`
            and `sheet`.
    """

    def __init__(
        self, paths: PathLike | Iterable[PathLike], options: ReadOptions | None = None, **reading: Any
    ) -> None:
        respect_memory_cap()
        self.options = replace(options or ReadOptions(), **reading)
        self._request = Request(self.options)
        self._given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
        if not self._given:
            raise DataError("No files were given.")
        found = {path: find_files(path) for path in self._given}
        self._candidates = [file for path in self._given for file in found[path][0]]
        self._skipped = [file for _, skipped in found.values() for file in skipped]
        self._warned_of: set[Path] = set()  # shared with the copies that `for_model` makes

    def for_model(self, layout: FileLayout, inputs: Sequence[str]) -> Self:
        """The same files, read for a model that needs `inputs` and was trained on a file with `layout`."""
        files = copy.copy(self)
        files._request = Request(self.options, True, layout, tuple(inputs))
        return files

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self._files]

    @property
    def names(self) -> list[str]:
        return self._first.names

    @property
    def separator(self) -> str | None:
        return self._first.reader.separator

    @property
    def is_pipe(self) -> bool:
        return any(file.is_pipe for file in self._candidates)

    @cached_property
    def estimated_cells(self) -> int:
        """Roughly how many cells there are, without reading them."""
        cells = 0
        for file in self._files:
            with suppress(NoRowsError):
                cells += file.estimated_cells(self._request)
        return cells

    def __iter__(self) -> Iterator[Chunk]:
        first = self._first
        errors = []
        for file in self._files:
            try:
                opened = first if file is first.file else OpenFile(file, self._request)
                if self._request.inputs:
                    yield from opened.chunks(opened.names)
                    continue
                if odd := sorted(set(first.names) ^ set(opened.names)):
                    raise DataError(
                        f"{file.path} has {'no' if odd[0] in first.names else 'a'} column {odd[0]!r}, "
                        f"unlike {first.file.path}. Every file must have the same columns."
                    )
                yield from opened.chunks(first.names)
            except NoRowsError as error:  # a job that writes a file for each worker often leaves some empty
                errors.append(str(error))
        if len(errors) == len(self._files):
            raise self._no_rows(errors)

    def __repr__(self) -> str:
        others = len(self._given) - 1
        return f"TableFiles({str(self._given[0])!r}{f' and {others:,} more' if others else ''})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy opens the files afresh."""
        return {k: v for k, v in vars(self).items() if k not in ("_first", "_files", "estimated_cells")}

    @cached_property
    def _first(self) -> OpenFile:
        return self._open_first(self._files)

    @cached_property
    def _files(self) -> list[InputFile]:
        """The candidates, less the optional ones that turn out not to belong."""
        files = self._candidates
        if optional := [file for file in files if file.is_optional]:
            certain = [file for file in files if not file.is_optional]
            # With no certain table to go by, the largest file is the least likely to be a note.
            pattern = self._open_first(certain + sorted(optional, key=lambda file: -file.path.stat().st_size))
            files = [file for file in files if not file.is_optional or self._belongs(file, pattern)]
        skipped = {*self._skipped, *(file.path for file in {*self._candidates} - {*files})} - self._warned_of
        if skipped:
            self._warned_of |= skipped
            warn(f"Skipped {listed(sorted(map(str, skipped)))}: only tables with the same columns are read.")
        return files

    def _open_first(self, files: list[InputFile]) -> OpenFile:
        """The first that is a table with rows."""
        errors = []
        for file in files:
            try:
                return OpenFile(file, self._request)
            except DataError as error:
                if not (file.is_optional or isinstance(error, NoRowsError)):
                    raise
                errors.append(str(error))
        raise self._no_rows(errors)

    def _belongs(self, file: InputFile, pattern: OpenFile) -> bool:
        try:
            opened = pattern if file is pattern.file else OpenFile(file, self._request)
        except DataError:
            return False
        # A file with no header takes a model's names, so those alone prove nothing.
        if self._request.inputs and (opened.reader.has_header or pattern.reader.has_header):
            return opened.reader.has_header
        return set(opened.names) == set(pattern.names)

    def _no_rows(self, errors: list[str]) -> NoRowsError:
        return NoRowsError(
            errors[0] if len(errors) == 1 else f"There are no rows of data in {self!r}. {errors[0]}"
        )
