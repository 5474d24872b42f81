"""Excel workbooks. The format allows no streaming, so the sheet is held whole."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hotprop.data.cells import ArrowText
from hotprop.data.chunks import Chunk
from hotprop.data.files import limits
from hotprop.data.files.layout import HEAD_ROWS, Row, find_layout
from hotprop.data.files.options import Request
from hotprop.data.files.reader import Reader
from hotprop.data.files.stray_rows import without_stray_rows
from hotprop.data.names import folded
from hotprop.errors import DataError

_CELL = rb"([A-Z]{1,3})([0-9]{1,9})"
_EPOCH_DAY = "^(1899-12-3[01]|1904-01-01) "  # where a workbook puts a time of day


class WorkbookReader(Reader):
    decimal = "."

    def __init__(self, path: Path, request: Request) -> None:
        self._request = request
        try:
            with zipfile.ZipFile(path) as archive:
                _check_sizes(archive)
                book = fastexcel.read_excel(path.read_bytes())  # given a path, it would go by the suffix
                name = _choose_sheet(book, request)
                columns, left = _sheet_as_text(book, name)
                merged = _merged_ranges(archive, name)
        except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
            reason = str(error).partition("\n")[0]
            raise DataError(f"It is damaged or not a workbook ({reason}). Save it again as xlsx.") from None
        rows = zip(
            *(_dates_alone(column[:HEAD_ROWS]).fill_null("").to_pylist() for column in columns), strict=True
        )
        head = [Row(number, number, list(cells)) for number, cells in enumerate(rows, 1)]
        self.names, self._header, self._start = find_layout(head, "row", request)
        self.has_header = self._header is not None
        top = self._start - 1
        body = _with_merged_cells_filled(
            [column[top:] for column in columns[: len(self.names)]], merged, top, left
        )
        self._columns = [_clocks_or_dates_alone(column) for column in body]

    def chunks(self) -> Iterator[Chunk]:
        size = limits.chunk_rows(len(self.names))
        chunks = (self._chunk(start, size) for start in range(0, len(self._columns[0]), size))
        return without_stray_rows(chunks, self._header, self._request)

    def _chunk(self, start: int, size: int) -> Chunk:
        cells = [ArrowText(column.slice(start, size)) for column in self._columns]
        first = self._start + start
        return Chunk(
            len(cells[0].array), len(cells), self.names, cells.__getitem__, lambda row: f"row {first + row}"
        )


def _position(letters: bytes, digits: bytes) -> tuple[int, int]:
    """The row and column of a cell such as B7, counted from 0."""
    return int(digits) - 1, sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1


def _check_sizes(archive: zipfile.ZipFile) -> None:
    limits.check_archive(archive)
    for name in archive.namelist():
        with archive.open(name) as member:
            corner = re.search(rb'<dimension ref="\w+:%s"' % _CELL, member.read(4096))
        if corner:
            row, column = _position(corner[1], corner[2])
            if (row + 1) * (column + 1) > limits.MAX_SHEET_CELLS:
                raise DataError(
                    f"A sheet reaches to cell {(corner[1] + corner[2]).decode()}; the limit is "
                    f"{limits.MAX_SHEET_CELLS:,} cells. Delete stray cells, or save it as CSV."
                )


def _choose_sheet(book: fastexcel.ExcelReader, request: Request) -> str:
    names = book.sheet_names
    by_folded = {folded(name): name for name in reversed(names)}
    if (wanted := request.options.sheet) is not None:
        if folded(wanted) not in by_folded:
            raise DataError(f"There is no sheet {wanted!r}. Pass `sheet` with one of {names}.")
        return wanted if wanted in names else by_folded[folded(wanted)]
    if len(names) == 1:
        return names[0]
    sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
    visible = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
    tables = [sheet.name for sheet in [s for s in visible if min(s.width, s.height) > 1] or visible]
    if len(tables) <= 1:
        return (tables or names)[0]
    if trained := by_folded.get(folded(request.trained.options.sheet or "")):
        return trained
    raise DataError(f"Several sheets hold tables. Pass `sheet` with one of {tables}.")


def _sheet_as_text(book: fastexcel.ExcelReader, name: str) -> tuple[list[pa.Array], int]:
    """The columns from row 1 down, and how many empty ones to their left are not among them."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_arrow()
    columns = []
    for text, number in zip(sheet.to_arrow().columns, numbers.columns, strict=True):
        text = text.cast(pa.string())
        shown = pc.if_else(pc.match_substring_regex(text, r"^-?[0-9]+(\.[0-9]+)?$"), text, None)
        was_rounded = pc.not_equal(shown.cast(pa.float64()), number).fill_null(False)  # to nine decimals
        text = pc.if_else(was_rounded, number.cast(pa.string()), text)
        columns.append(pc.if_else(pc.equal(text, ""), None, text))
    return columns, sheet.selected_columns[0].absolute_index if columns else 0


def _dates_alone(column: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(column, r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$", r"\1")


def _clocks_or_dates_alone(column: pa.Array) -> pa.Array:
    """Times without the epoch day, if no cell has another date. Otherwise, dates without midnight."""
    moments = column.filter(pc.match_substring_regex(column, "^[0-9]{4}-[0-9]{2}-[0-9]{2}"))
    if not len(moments):
        return column
    if pc.all(pc.match_substring_regex(moments, _EPOCH_DAY)).as_py():
        return pc.replace_substring_regex(column, _EPOCH_DAY, "")
    return _dates_alone(column)


def _merged_ranges(archive: zipfile.ZipFile, name: str) -> list[tuple[int, ...]]:
    """The top, left, bottom and right of each."""
    try:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        ids = [v for s in sheets if s.get("name") == name for k, v in s.items() if k.endswith("}id")]
        target = {link.get("Id"): link.attrib["Target"] for link in links}[ids[0]]
        xml = archive.read(str(PurePosixPath("/xl", target)).lstrip("/"))
    except LookupError:  # another kind of workbook, such as ods
        return []
    found = re.findall(rb'mergeCell\s+ref="%s:%s"' % (_CELL, _CELL), xml)
    return [(*_position(*corners[:2]), *_position(*corners[2:])) for corners in found]


def _with_merged_cells_filled(
    columns: list[pa.Array], merged: list[tuple[int, ...]], first_row: int, first_column: int
) -> list[pa.Array]:
    """Ranges that start above the body are titles or names, and are left alone."""
    if not merged:
        return columns
    rows = len(columns[0])
    origins = np.arange(len(columns) * rows).reshape(len(columns), rows)
    for top, left, bottom, right in merged:
        if 0 <= top - first_row < rows and 0 <= left - first_column < len(columns):
            block = origins[
                left - first_column : right - first_column + 1, top - first_row : bottom - first_row + 1
            ]
            block[:] = block[:1, :1]
    cells = pa.concat_arrays(columns)
    return [cells.take(each) for each in origins]
