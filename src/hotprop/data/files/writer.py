"""Writing batches of rows to standard output, or atomically to a file whose suffix names the format."""

import io
import math
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from hotprop.data.files.text_output import Frame, as_arrow, is_formula, text_writer
from hotprop.errors import DataError, SettingError
from hotprop.files import PathLike, replacing

Write = Callable[[Frame], None]

MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 16_384
MAX_SHEET_TEXT = 32_767
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}


@contextmanager
def writing_table(path: PathLike | None) -> Iterator[Write]:
    """Yield a function that appends a frame. With no path, CSV goes to standard output.

    A frame is a dict of arrays, masked arrays or lists, or anything that Arrow can take as a table.
    Entering checks the suffix and that the path is writable, so enter before any long work. The file
    appears only if the block succeeds.
    """
    if path is None:
        sys.stdout.flush()
        yield text_writer(sys.stdout.buffer.write, ",")
        sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    gzipped = name.endswith(".gz")
    suffix = Path(name.removesuffix(".gz")).suffix or (
        ".csv" if gzipped or Path(path).is_char_device() else ""
    )
    if suffix not in _SEPARATORS and (gzipped or suffix not in (".parquet", ".xlsx")):
        raise SettingError(
            f"Cannot tell what format to write {path} in. End its name in .csv, .tsv or .jsonl "
            "(with .gz to compress), or in .parquet or .xlsx."
        )
    with replacing(path, "table") as scratch, scratch.open("wb") as file:
        if gzipped:  # after a full disk, a GzipFile would fail once more as it is collected
            packer = zlib.compressobj(wbits=_GZIP_FORMAT)
            yield text_writer(lambda lines: file.write(packer.compress(lines)), _SEPARATORS[suffix])
            file.write(packer.flush())
        elif suffix in _SEPARATORS:
            yield text_writer(file.write, _SEPARATORS[suffix])
        else:
            with (_parquet_writer if suffix == ".parquet" else _workbook_writer)(file) as write:
                yield write


@contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[Write]:
    import pyarrow as pa
    from pyarrow import parquet

    writer: Any = None

    def write(frame: Frame) -> None:
        nonlocal writer
        table = as_arrow(frame)
        if writer is None:
            # A column with nothing in it so far has no type, but any later value can be written as text.
            fields = [f.with_type(pa.large_string()) if f.type == pa.null() else f for f in table.schema]
            writer = parquet.ParquetWriter(file, pa.schema(fields), compression="zstd")
        writer.write_table(table.cast(writer.schema))

    try:
        yield write
        if writer is None:
            write({})
        writer.close()
    finally:
        if writer is not None and writer.is_open:  # or it would fail again when it is collected
            with suppress(OSError, pa.ArrowException):
                writer.close()
            writer.is_open = False


@contextmanager
def _workbook_writer(file: IO[bytes]) -> Iterator[Write]:
    import xlsxwriter

    row = 0

    def write_row(values: tuple[object, ...]) -> None:
        nonlocal row
        for column, value in enumerate(values):
            if isinstance(value, float) and not math.isfinite(value):
                value = None if math.isnan(value) else str(value)
            if not isinstance(value, str):
                sheet.write(row, column, value)
            elif len(value) > MAX_SHEET_TEXT:
                raise DataError(f"Row {row + 1} has text too long for a sheet's cell. Write CSV instead.")
            else:
                sheet.write_string(row, column, value, as_text if is_formula(value) else None)
        row += 1

    def write(frame: Frame) -> None:
        table = as_arrow(frame)
        if max(row, 1) + table.num_rows > MAX_SHEET_ROWS or table.num_columns > MAX_SHEET_COLUMNS:
            raise DataError(
                f"A sheet holds {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_COLUMNS:,} columns at most. "
                "Write CSV or Parquet instead."
            )
        if row == 0:
            write_row(tuple(table.column_names))
        for values in zip(*(column.to_pylist() for column in table.columns), strict=True):
            write_row(values)

    packed = _NeverClosed()
    with tempfile.TemporaryDirectory(prefix="hotprop-") as folder:
        settings = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True}
        book = xlsxwriter.Workbook(packed, settings | {"default_date_format": "yyyy-mm-dd hh:mm:ss"})
        sheet = book.add_worksheet()
        as_text = book.add_format({"quote_prefix": True})  # stays text even when the cell is edited
        try:
            yield write
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            for stream in (sheet.row_data_fh, sheet.fh):
                with suppress(OSError):
                    stream.close()
    file.write(packed.getbuffer())


class _NeverClosed(io.BytesIO):
    """After a failure XlsxWriter leaves its archive open, and that writes here whenever it is collected."""

    def close(self) -> None:
        pass
