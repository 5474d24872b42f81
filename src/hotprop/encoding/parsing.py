"""The grammar, applied to a whole column of text.

Each distinct spelling is parsed once. A long column of plain numbers or ISO dates skips even that: Arrow's
cast gives what the grammar would, a hundred times sooner.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from hotprop import grammar
from hotprop.data.cells import FEW_ROWS, ArrowText, DecimalText, Text, Typed
from hotprop.data.chunks import Chunk
from hotprop.data.threads import map_ahead
from hotprop.formulas import Array, Floats
from hotprop.grammar.dates import MICROSECONDS_A_DAY
from hotprop.grammar.numbers import AMBIGUOUS, MAX_EXACT

if TYPE_CHECKING:
    import pyarrow as pa

_PROBE_CELLS = 32
_ROWS_WORTH_THREADS = 10_000
_ISO_DATE = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}([T ][0-9:.]+(?P<zone>Z|[-+][0-9:]+)?)?")
_ROUGH_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")
COMPACT_DATES = (1900_01_01, 2100_12_31)


class Cast(NamedTuple):
    cells: Typed
    decimal: Literal[".", ","] | None = None  # the mark that it took for decimal, if any cell has one
    ambiguous_row: int | None = None  # the first with that mark, if it could stand between thousands in all
    was_tidied: bool = False


def meanings(text: Text) -> list[grammar.Meaning]:
    """One for each spelling."""
    if "meanings" not in text.readings:
        text.readings["meanings"] = list(map(grammar.parse, text.spellings))
    return text.readings["meanings"]  # type: ignore[no-any-return]


def cast(text: Text) -> Cast | None:
    """None unless the column is long, and nothing but its spelling is lost."""
    if isinstance(text, DecimalText):
        return Cast(Typed(text.numbers), ".")
    if not isinstance(text, ArrowText) or len(text.array) <= FEW_ROWS:
        return None
    if "cast" not in text.readings:
        text.readings["cast"] = _cast(text.array)
    return text.readings["cast"]  # type: ignore[no-any-return]


def read_in_threads(chunk: Chunk, positions: Iterable[int]) -> None:
    """Do Arrow's part of reading these columns now, on several cores. Each column keeps its result."""
    if chunk.rows >= _ROWS_WORTH_THREADS and chunk.matrix is None:
        texts = [cells for cells in map(chunk.cells, positions) if type(cells) is ArrowText]
        list(map_ahead(lambda text: cast(text) or text.codes, [text for text in texts if not text.readings]))


def compact_dates(numbers: Array) -> Floats:
    """Numbers such as 20240131 as microseconds since 1970. Any other is NaN."""
    is_candidate = (numbers >= COMPACT_DATES[0]) & (numbers <= COMPACT_DATES[1])
    whole = np.where(is_candidate, numbers, COMPACT_DATES[0]).astype(np.int64)
    year = whole // 10_000
    month = whole // 100 % 100
    day = whole % 100
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_date = (whole == numbers) & (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months)
    return np.asarray(np.where(is_date, days.astype(np.int64) * MICROSECONDS_A_DAY, np.nan))


def _cast(array: pa.Array) -> Cast | None:
    import pyarrow as pa
    import pyarrow.compute as pc

    head = [cell for cell in array[:_PROBE_CELLS].to_pylist() if cell is not None]
    probe = [cell.strip(" ") for cell in head if cell.strip(" ") not in grammar.MISSING_WORDS]
    convert = _as_dates if probe and all(map(_ISO_DATE.fullmatch, probe)) else _as_numbers
    if convert is _as_numbers and not all(map(_ROUGH_NUMBER.fullmatch, probe)):
        return None
    if probe == head:
        with suppress(pa.ArrowInvalid):
            return convert(array, probe)
    array = pc.utf8_trim(array, " ")
    array = pc.if_else(pc.is_in(array, pa.array(list(grammar.MISSING_WORDS), array.type)), None, array)
    with suppress(pa.ArrowInvalid):
        probe = array.drop_null()[:_PROBE_CELLS].to_pylist()
        found = (
            convert(array, probe)
            if convert is _as_dates or all(map(_ROUGH_NUMBER.fullmatch, probe))
            else None
        )
        return found and found._replace(was_tidied=True)
    return None


def _as_dates(array: pa.Array, probe: list[str]) -> Cast | None:
    import pyarrow as pa

    is_zoned = any(match["zone"] for match in filter(None, map(_ISO_DATE.fullmatch, probe)))
    moments = array.cast(pa.timestamp("us", "UTC" if is_zoned else None))
    return Cast(Typed(moments.to_numpy(zero_copy_only=False), is_zoned=is_zoned))


def _as_numbers(array: pa.Array, probe: list[str]) -> Cast | None:
    import pyarrow as pa
    import pyarrow.compute as pc

    octets, starts = _bytes_of(array)
    mark: Literal[".", ","] = "," if any("," in cell for cell in probe) else "."
    if not len(octets) or _has_padded_code(octets, starts) or (mark == "," and (octets == ord(".")).any()):
        return None
    pointed = pc.replace_substring(array, ",", ".") if mark == "," else array
    numbers = pointed.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if not max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers)) < MAX_EXACT:
        return None
    ambiguous = AMBIGUOUS.replace("MARK", re.escape(mark))
    if any(mark in cell and not re.fullmatch(ambiguous, cell) for cell in probe):
        return Cast(Typed(numbers), mark)
    if not (marks := np.count_nonzero(octets == ord(mark))):
        return Cast(Typed(numbers))
    is_ambiguous = pc.match_substring_regex(array, f"^{ambiguous}$")
    is_settled = is_ambiguous.true_count < marks
    return Cast(Typed(numbers), mark, None if is_settled else pc.index(is_ambiguous, True).as_py())


def _bytes_of(array: pa.Array) -> tuple[Array, Array]:
    """The cells' bytes end to end, and where each cell starts and the last one ends."""
    import pyarrow as pa

    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int64 if pa.types.is_large_string(array.type) else np.int32)
    starts = starts[array.offset : array.offset + len(array) + 1]
    octets = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    return octets, starts - starts[0] if starts[0] else starts


def _has_padded_code(octets: Array, starts: Array) -> bool:
    """Whether a cell starts with 0 and another digit, as 01234 does."""
    zeros = np.flatnonzero(octets.take(starts[:-1], mode="clip") == ord("0"))
    seconds = starts[zeros] + 1
    return bool((octets[seconds[seconds < starts[zeros + 1]]] - np.uint8(ord("0")) <= 9).any())
