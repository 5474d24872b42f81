"""Rows of a text file or a sheet that are not data: empty ones, repeats of the header, and totals."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from hotprop.data.cells import ArrowText, DecimalText, Typed, as_text
from hotprop.data.chunks import Chunk
from hotprop.data.files.options import Request
from hotprop.errors import DataError
from hotprop.formulas import Array
from hotprop.grammar import parse, tidy

_ROUNDING = 1e-4  # a spreadsheet sums the digits that it hides too
_FEW_ROWS = 10  # up to here, one column may end in its sum by chance
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|summe|gesamt|average|mean)\s*:?\s*")


def without_stray_rows(
    chunks: Iterable[Chunk], header: Sequence[str] | None, request: Request
) -> Iterator[Chunk]:
    """A model gets the empty rows too, unless they pad the end. A closing row of totals is an error."""
    names = list(map(tidy, header or ()))
    can_repeat = len(names) > 1 and not "".join(names).isdigit()  # or a row of data might be the same
    held: list[Chunk] = []  # the last chunk with a filled row, and those after it
    end = 0  # just past that row
    latest: list[Chunk] = []  # the filled rows of the last two chunks that have any
    for chunk in chunks:
        if can_repeat:
            chunk = _without(chunk, _rows_of(chunk, names))
        empty = _rows_of(chunk, [""] * chunk.width)
        filled = _without(chunk, empty)
        if filled.rows:
            yield from held
            held = []
            latest = [*latest[-1:], filled]
            end = int(np.delete(np.arange(chunk.rows), empty)[-1]) + 1 if len(empty) else chunk.rows
        held.append(chunk if request.is_for_model else filled)
    if latest:
        _refuse_totals(latest, request.options.decimal)
    if sum(chunk.rows for chunk in held) > end + 1:
        held = [_without(held[0], np.arange(end, held[0].rows))]
    yield from held


def _array(chunk: Chunk, at: int) -> Any:
    return cast(ArrowText, chunk.cells(at)).array


def _last_cell(chunk: Chunk, at: int) -> str:
    if isinstance(cells := chunk.cells(at), DecimalText):
        return as_text(Typed(cells.numbers[-1:])).spellings[0]
    return tidy(_array(chunk, at)[-1].as_py() or "")


def _without(chunk: Chunk, rows: Array) -> Chunk:
    if not len(rows):
        return chunk
    kept = np.delete(np.arange(chunk.rows), rows)
    place = chunk.place  # so that a place does not keep the cells in memory
    return chunk.take(kept)._replace(place=lambda row: place(int(kept[row])))


def _rows_of(chunk: Chunk, texts: Sequence[str]) -> Array:
    """The rows whose cells are `texts`, but for padding. Their last bytes rule out nearly all others."""
    columns = map(chunk.cells, range(chunk.width))
    for cells, text in zip(columns, texts, strict=True):
        if isinstance(cells, DecimalText) and (text or not np.isnan(cells.numbers).any()):
            return np.arange(0)
    rows = np.arange(chunk.rows)
    for at, text in enumerate(texts):
        if not len(rows):
            break
        array = _array(chunk, at)
        _, offsets, data = array.buffers()
        ends = np.frombuffer(offsets, np.int32)[array.offset :][: chunk.rows + 1]
        starts, ends = (ends[:-1], ends[1:]) if at == 0 else (ends[rows], ends[rows + 1])
        last = np.frombuffer(data or b"\0", np.uint8).take(ends - 1)
        is_padded = (last <= ord(" ")) | (last == 0xA0)  # the latter ends a no-break space
        rows = rows[is_padded | (last == text.encode()[-1] if text else starts == ends)]
    for at, text in enumerate(texts):
        if len(rows):
            cells = chunk.cells(at).take(rows)
            assert isinstance(cells, ArrowText)
            rows = rows[np.array([tidy(spelling) == text for spelling in cells.spellings])[cells.codes]]
    return rows


def _refuse_totals(latest: list[Chunk], decimal: str | None) -> None:
    chunk = latest[-1]
    is_whole = len(latest) == 1
    last = {at: cell for at in range(chunk.width) if (cell := _last_cell(chunk, at))}
    words = {cell: at for at, cell in last.items() if any(map(str.isalpha, cell))}
    problem = None
    # Total is also a fair category, so it must be new to its column and the only text in its row.
    if len(words) == 1 and (chunk.rows > 2 or not is_whole) and _TOTAL.fullmatch(word := next(iter(words))):
        *above, _ = (cell for each in latest for cell in _array(each, words[word]).to_pylist())
        if not any(_TOTAL.fullmatch(cell or "") for cell in set(above)):
            problem = f"starts with {word!r}, so it sums up the table and is not data"
    if not problem and is_whole and _ends_in_sums(chunk, last, decimal):
        problem = "holds the sums of the rows above it, so it is not data"
    if problem:
        raise DataError(f"{chunk.place(chunk.rows - 1).capitalize()} {problem}. Delete it.")


def _ends_in_sums(chunk: Chunk, last: dict[int, str], decimal: str | None) -> bool:
    """Whether the last row has one label at most, and numbers that sum their columns too well for chance."""
    labels = set()
    telling = 0
    for at, cell in last.items():
        if (meaning := parse(cell)).kind != "number":
            labels.add(cell)
            if len(labels) > 1:
                return False
            continue
        mark = decimal or ("," if math.isnan(meaning.first) else ".")
        if isinstance(cells := chunk.cells(at), DecimalText):
            *others, total = cells.numbers.tolist()
        else:
            *others, total = (_number(each, mark) for each in _array(chunk, at).to_pylist() if each)
        above = np.nan_to_num(others, posinf=0, neginf=0)
        if not math.isclose(total, sum(above.tolist()), rel_tol=_ROUNDING):
            return False
        telling += bool(np.count_nonzero(above) > 2 and abs(total) > abs(above).max())
    return telling >= (1 if chunk.rows > _FEW_ROWS else 2)


def _number(cell: str, decimal: str) -> float:
    if decimal == "." or "." not in cell:
        with suppress(ValueError):  # much faster than the grammar
            return float(cell.replace(decimal, "."))
    if (meaning := parse(cell)).kind != "number":
        return math.nan
    likely, other = (meaning.first, meaning.second) if decimal == "." else (meaning.second, meaning.first)
    return other if math.isnan(likely) else likely
