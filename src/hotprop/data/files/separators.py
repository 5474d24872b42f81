"""Splitting ragged lines with the csv module, to find a file's separator, its layout and a row's line."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from hotprop.data.files.layout import HEAD_ROWS, Row, usual_width
from hotprop.data.files.limits import MAX_LINE_BYTES
from hotprop.data.files.options import Request
from hotprop.data.names import folded
from hotprop.errors import DataError

_SEPARATORS = "\t;,|"  # a tie goes to the earlier: 1,5;2,5 holds decimal commas
_NUMBER_BETWEEN_SPACES = re.compile(r"(?<!\S)[-+]?[0-9.]+(e[-+]?[0-9]+)?(?!\S)")


def split_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Rows with lines counted from 1. It stops before a row whose quote is still open at the end."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    spaced = (line.strip().replace("\t", " ") for line in lines) if separator == " " else lines
    reader = csv.reader(chain(spaced, [""]), delimiter=separator, skipinitialspace=True)
    last = 0
    with suppress(csv.Error):  # a field past the size limit
        for cells in reader:
            if reader.line_num <= len(lines):
                yield Row(last + 1, last := reader.line_num, cells)


def head_rows(lines: Sequence[str], separator: str) -> list[Row]:
    rows = (row for row in split_rows(lines, separator) if not "".join(row.cells[:1]).startswith("```"))
    head: list[Row] = []
    for _ in range(HEAD_ROWS):  # empty rows come along, but don't count
        for row in rows:
            head.append(row)
            if any(map(str.strip, row.cells)):
                break
    return head


def find_separator(lines: Sequence[str], request: Request) -> str:
    """Training's if it fits, or else the one that splits the most rows into the same number of fields."""
    trained = request.trained.options.separator or request.trained.separator
    top, *below = [line.strip() for line in lines if line.strip()] or [""]
    is_doubtful = "," not in top and all(re.fullmatch("-?[0-9]+(,[0-9]+)?", line) for line in below)
    if is_doubtful and any("," in line for line in below):
        if trained and (trained != "," or request.trained.options.separator):
            return trained
        raise DataError(
            "It could be one column with decimal commas, or two under a title. "
            'Pass `separator=";"` for one column, or `separator=","` for two.'
        )
    if trained and _fits_model(lines, trained, request):
        return trained
    present = [each for each in (*_SEPARATORS, trained) if each and any(each in line for line in lines)]
    shares = {each: _agreement(lines, each)[1] for each in present if each != " "}
    best = max(shares, key=shares.__getitem__, default=",")
    if shares.get(best, 0) > 0.9 or _agreement(lines, " ")[1] <= max(0.5, shares.get(best, 0)):
        return best
    # Spaces also part the words of a lone text column, so they count only between fields with numbers.
    return " " if any(map(_NUMBER_BETWEEN_SPACES.search, lines)) else best


def _agreement(lines: Sequence[str], separator: str) -> tuple[int, float]:
    """The usual number of fields, and the share of rows that have it."""
    rows = [row for row in head_rows(lines, separator) if any(map(str.strip, row.cells))]
    rows = [row for row in rows if not row.is_comment] or rows
    width, count = usual_width(rows)
    return width, count / max(1, len(rows))


def _fits_model(lines: Sequence[str], separator: str, request: Request) -> bool:
    """Whether it gives a header with the model's inputs, or as many columns as the model takes."""
    orders = request.column_orders()
    needed = set(map(folded, orders[-1]))
    if needed and any(
        needed <= set(map(folded, row.cells)) for row in islice(split_rows(lines, separator), 10)
    ):
        return True
    width, share = _agreement(lines, separator)
    return share > 0.9 and (not orders[0] or width in map(len, orders))
