"""Writing batches of rows to standard output, or atomically to a file whose suffix names the format."""

import gzip
import io
import math
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import polars as pl

from hotprop.errors import DataError, SettingError
from hotprop.files import PathLike, replacing

Write = Callable[[pl.DataFrame], None]

MOST_SHEET_ROWS, MOST_SHEET_COLUMNS, MOST_SHEET_TEXT = 1_048_576, 16_384, 32_767
_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_FORMULA = r"^\s*[-+=@]"
_NUMBER = r"^\s*[-+][0-9.,]*(?:[0-9.][eE][-+]?[0-9]+)?%?$"  # a bare sign, a common label, is harmless too


@contextmanager
def writing_table(path: PathLike | None) -> Iterator[Write]:
    """Yield a function that appends a frame. With no path, CSV goes to standard output.

    Entering checks the suffix and that the path is writable, so enter before any long work. The file
    appears only if the block succeeds.
    """
    if path is None:
        sys.stdout.flush()
        yield _text_writer(sys.stdout.buffer, ".csv")
        sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    gzipped = name.endswith(".gz")
    suffix = Path(name.removesuffix(".gz")).suffix or (
        ".csv" if gzipped or Path(path).is_char_device() else ""
    )
    if suffix not in _TEXT_SUFFIXES and (gzipped or suffix not in (".parquet", ".xlsx")):
        raise SettingError(
            f"Cannot tell what format to write {path} in. End its name in .csv, .tsv or .jsonl "
            "(with .gz to compress), or in .parquet or .xlsx."
        )
    with replacing(path, "table") as scratch, ExitStack() as stack:
        if suffix == ".parquet":
            yield stack.enter_context(_parquet_writer(scratch))
        elif suffix == ".xlsx":
            yield stack.enter_context(_workbook_writer(scratch))
        else:
            file: IO[bytes] = stack.enter_context(scratch.open("wb"))
            if gzipped:
                file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
            yield _text_writer(file, suffix, scratch.is_file() and not gzipped)


def _escaped(texts: pl.Series) -> pl.Series:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    risky = texts.str.contains(_FORMULA)
    if not risky.any():
        return texts
    return ("'" + texts).zip_with((risky & ~texts.str.contains(_NUMBER)).fill_null(False), texts)


def _text_writer(file: IO[bytes], suffix: str, is_plain_file: bool = False) -> Write:
    separator = "\t" if suffix == ".tsv" else ","
    started = False

    def write_delimited(frame: pl.DataFrame, buffer: IO[bytes]) -> None:
        nonlocal started
        if not started:
            header = pl.DataFrame([_escaped(pl.Series(frame.columns)).to_list()], orient="row")
            header.write_csv(buffer, include_header=False, separator=separator)
            started = True
        columns = {
            c.name: _escaped(c.cast(pl.String)) if c.dtype in (pl.String, pl.Categorical, pl.Enum) else c
            for c in frame
        }
        pl.DataFrame(columns).write_csv(buffer, include_header=False, separator=separator)

    write_to = write_delimited if suffix in (".csv", ".tsv") else pl.DataFrame.write_ndjson

    def write(frame: pl.DataFrame) -> None:
        if is_plain_file:
            write_to(frame, file)
            return
        buffer = io.BytesIO()  # Polars would write past a gzip wrapper, and hide a closed pipe's error
        write_to(frame, buffer)
        file.write(buffer.getbuffer())

    return write


@contextmanager
def _parquet_writer(path: Path) -> Iterator[Write]:
    """Polars can't append to Parquet, so batches wait on disk and are joined at the end."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        parts: list[Path] = []

        def write(frame: pl.DataFrame) -> None:
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            frame.write_parquet(parts[-1], compression="uncompressed")

        yield write
        with path.open("wb") as file:
            (pl.scan_parquet(parts, glob=False) if parts else pl.LazyFrame()).sink_parquet(file)


@contextmanager
def _workbook_writer(path: Path) -> Iterator[Write]:
    import xlsxwriter

    settings = {
        "constant_memory": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
        "remove_timezone": True,
    }
    with xlsxwriter.Workbook(path, settings) as book:
        sheet = book.add_worksheet()
        as_text = book.add_format({"quote_prefix": True})  # stays text even when the cell is edited
        row = 0

        def write_row(values: tuple[object, ...]) -> None:
            nonlocal row
            for column, value in enumerate(values):
                if isinstance(value, float) and not math.isfinite(value):
                    value = None if math.isnan(value) else str(value)
                if not isinstance(value, str):
                    sheet.write(row, column, value)
                elif len(value) > MOST_SHEET_TEXT:
                    raise DataError(f"Row {row + 1} has text too long for a sheet's cell. Write CSV instead.")
                else:
                    is_risky = re.search(_FORMULA, value) and not re.search(_NUMBER, value)
                    sheet.write_string(row, column, value, as_text if is_risky else None)
            row += 1

        def write(frame: pl.DataFrame) -> None:
            if max(row, 1) + frame.height > MOST_SHEET_ROWS or frame.width > MOST_SHEET_COLUMNS:
                raise DataError(
                    f"A sheet holds {MOST_SHEET_ROWS:,} rows and {MOST_SHEET_COLUMNS:,} columns at most. "
                    "Write CSV or Parquet instead."
                )
            if row == 0:
                write_row(tuple(frame.columns))
            for values in frame.iter_rows():
                write_row(values)

        yield write
