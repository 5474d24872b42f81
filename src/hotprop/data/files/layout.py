"""Finding the table in a text file or a sheet: below any titles, with or without a header."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from hotprop.data.files.limits import check_width
from hotprop.data.files.naming import names_by_position, names_from_header
from hotprop.data.files.options import Request
from hotprop.data.files.reader import NoRowsError
from hotprop.data.names import folded
from hotprop.errors import DataError
from hotprop.grammar import parse
from hotprop.grammar.numbers import is_currency

HEAD_ROWS = 200  # the layout is judged from this many rows
_MAX_TITLE_ROWS = 50
_JUDGED_ROWS = 30
_JUDGED_COLUMNS = 200  # half from each end of a wider table
_YEARS = range(1900, 2101)
_SIGNS = re.compile(r"[-=%‰°$€£¥\s]+")


class Row(NamedTuple):
    first: int  # the number of its line, or of its row in a sheet
    last: int  # a quoted cell may run over several lines
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    @property
    def is_comment(self) -> bool:
        return bool(self.cells) and self.cells[0].lstrip().startswith(("#", "```", "//"))


class Layout(NamedTuple):
    names: list[str]
    header: list[str] | None  # as the file spells it
    start: int  # the line or row where the body starts


class _Comparison(NamedTuple):
    """A row's cells that stand above columns of numbers, dates and the like, by whether they are so too."""

    like: list[str]
    unlike: list[str]
    missing: list[str]


def find_layout(head: Sequence[Row], unit: str, request: Request) -> Layout:
    """`head` has the first rows, the empty ones included. `unit` is "line" or "row"."""
    rows = [row for row in head if row.filled]
    if not rows:
        if head and request.inputs and len(head[0].cells) in map(len, request.column_orders()):
            return Layout(names_by_position(len(head[0].cells), request), None, head[0].first)
        raise DataError("It is empty.")
    check_width(max(len(row.cells) for row in rows))
    has_header = request.options.header
    titles = _count_titles(rows, has_header)
    first, *rest = rows = rows[titles:]
    if has_header is None:
        has_header = _is_header(first, rest, unit, request)
    width = _used_width(rows)
    if not has_header:
        if len(first.cells) in map(len, request.column_orders()):
            width = len(first.cells)
        start = first.first if titles or unit == "row" else head[0].first
        return Layout(names_by_position(width, request), None, start)
    start = first.last + 1
    if rest and all(map(_SIGNS.fullmatch, rest[0].filled)) and len(first.cells) > 1:
        start = rest.pop(0).last + 1  # an underline, or a row of units that has only signs
    if not rest and not (request.is_for_model and head[-1].first >= start) and len(head) < HEAD_ROWS:
        raise NoRowsError(f"It has a header on {unit} {first.first} but no rows of data.")
    if rest:
        _refuse_second_header(rest, unit)
    return Layout(names_from_header(first.cells[:width], request), first.cells[:width], start)


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of fields above one, and how many rows have it. A tie goes to the wider."""
    counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1) or {1: 0}
    return max(counts.items(), key=lambda item: (item[1], item[0]))


@lru_cache(maxsize=1 << 12)
def _kind(cell: str) -> str:
    """What `parse` says, except that 1st and 3D, being likely names, are words."""
    meaning = parse(cell)
    return "word" if meaning.unit and not is_currency(meaning.unit) else meaning.kind


def _count_values(cells: Sequence[str]) -> int:
    return sum(_kind(cell) not in ("word", "missing") for cell in cells)


def _used_width(rows: Sequence[Row]) -> int:
    """The first row's width, less the columns at the end that hold nothing."""
    width = len(rows[0].cells)
    while width > 1 and not any(len(row.cells) >= width and row.cells[width - 1].strip() for row in rows):
        width -= 1
    return width


def _count_titles(rows: Sequence[Row], has_header: bool | None) -> int:
    """How many rows stand above the table.

    A sparse row may be a title or data with missing cells. It is a title if a header follows, or if it is
    a lone text or a comment without the table's separators.
    """
    plain = [row for row in rows if not row.is_comment] or rows
    width = 1 if sum(len(row.cells) == 1 for row in plain[-5:]) > 3 else usual_width(plain)[0]
    fullest = max(len(row.filled) for row in plain if len(row.cells) == width)
    titles = 0
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        is_alone = len(row.cells) == 1 and _kind(row.cells[0]) != "number"
        if len(row.cells) != width and (is_alone or row.is_comment):
            titles += titles == index
        elif len(row.filled) > max(fullest / 2, min(2, fullest - 1)):
            if index and has_header is not False and _could_name(row, rows[index + 1 :]):
                return index
            break
    return min(titles, len(rows) - 1)


def _could_name(row: Row, below: Sequence[Row]) -> bool:
    if _counts_from(row) in _YEARS or not _count_values(row.filled):
        return True
    like, unlike, _ = _compare_with_columns(row, below)
    return bool(unlike) and not like  # such as months above numbers


def _compare_with_columns(row: Row, below: Sequence[Row]) -> _Comparison:
    every = range(len(row.cells))
    others = [other.cells for other in below[:_JUDGED_ROWS] if other.cells != row.cells]
    like, unlike, missing = found = _Comparison([], [], [])
    for at in sorted({*every[: _JUDGED_COLUMNS // 2], *every[-_JUDGED_COLUMNS // 2 :]}):
        kinds = Counter(_kind(cells[at]) for cells in others if at < len(cells))
        words = kinds.pop("word", 0)
        del kinds["missing"]
        if kinds.total() > 3 * words:
            top = _kind(row.cells[at])
            (missing if top == "missing" else like if top in kinds else unlike).append(row.cells[at].strip())
    return found


def _is_header(first: Row, rest: Sequence[Row], unit: str, request: Request) -> bool:
    trained = request.trained.options.header

    def settled(doubt: str = "a header or data. Pass `header=True` or `header=False`.") -> bool:
        if trained is None:
            raise DataError(f"{unit.title()} {first.first} could be {doubt}")
        return trained

    known = {folded(name) for name in request.known_names if not name.isdigit()}
    recognised = sum(folded(cell) in known for cell in first.filled) if known else 0
    if 2 * recognised > len(first.filled) or (trained and first.cells in request.column_orders()):
        return True
    start = _counts_from(first)
    if start is not None and not (rest and _counts_from(rest[0]) is not None):
        if start == 0 or start in _YEARS:  # as pandas names columns, or one column for each year
            return trained is not False
        if start == 1:
            return settled()
    like, unlike, _ = _compare_with_columns(first, rest)
    if unlike:
        return settled() if len(like) > len(unlike) and _recurs(first, rest) else True
    if like or (not rest and _count_values(first.cells)):
        return False
    if request.inputs:
        return recognised > 0
    if len(first.cells) > 2 and first.filled == first.cells[:1]:
        return settled("a title or data. Delete it, or pass `header=False`.")
    return not _recurs(first, rest) if trained is None else trained


def _recurs(first: Row, rest: Sequence[Row]) -> bool:
    """Whether a cell of the first row comes again in its column, as values do and names don't."""
    others = (row for row in rest if row.cells != first.cells)
    return any(a == b and a.strip() for row in others for a, b in zip(first.cells, row.cells, strict=False))


def _counts_from(row: Row) -> int | None:
    """Where the row's numbers start, if they count up like column names: 0, 1, 2 or 2021, 2022, 2023."""
    texts = [cell.strip() for cell in row.filled]
    numbers = [int(text) for text in texts if text.isdecimal() and len(text) < 7]
    counts = len(numbers) >= 3 and all(b == a + 1 for a, b in pairwise(numbers))
    return numbers[0] if counts and _count_values(texts) == len(numbers) else None


def _refuse_second_header(body: Sequence[Row], unit: str) -> None:
    like, unlike, missing = _compare_with_columns(body[0], body[1:])
    # One word alone, above the only column of numbers, is more likely an odd cell.
    if unlike and not like and len(unlike) + len(missing) > 1:
        raise DataError(
            f"{unit.title()} {body[0].first} looks like units or a second header: it has {unlike[0]!r} "
            "above a column of numbers or dates. Keep one header row."
        )
