"""Columns that name rows instead of describing them: row numbers and codes, as against text."""

import heapq
import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from hotprop.data.names import Name
from hotprop.encoding.tokens import DIGIT, SPACE, characters, checksum
from hotprop.formulas import Array, Floats

MIN_COUNTER_ROWS = 30  # fewer whole numbers are too often distinct by chance
MAX_COUNTER = 1e8  # beyond this lie Unix times
YEARS = (1700, 2200)
SORTED_SHARE = 0.95
DISTINCT_SHARE = 0.95  # a few rows may have been copied, or have lost their number
WORDS_IN_A_SENTENCE = 4
MAX_DIGIT_SHARE = 0.4  # of the characters of words; an address has fewer, and a UUID more
JUDGED_CELLS = 1000
MIN_COMMON_ROWS, MIN_COMMON_SHARE = 5, 0.1  # levels that are worth keeping, however many others are unique
_ID_WORDS = {"id", "uid", "uuid", "guid", "rowid", "nbr"}
_COUNTER_WORDS = {"no", "nr", "sno", "index", "idx", "key", "code", "row", "rownames", "serial", "unnamed"}
_COUNT_WORDS = {"num", "number"}  # as in "order number", but not "number of rooms"
_QUANTITY_WORDS = re.compile(
    r"(t|age|rank|time|timestamp|date|year|month|week|day|hour|minute|second|step|duration|temp|temperature"
    r"|pressure|weight|mass|height|length|width|depth|distance|altitude|elevation|area|size|volume|speed|angle"
    r"|dose|price|cost|amount|income|salary|score|quantity|frequency|voltage|power|mileage)s?"
)


def is_named_id(name: Name) -> bool:
    words = words_of(name)
    return bool(words) and (words[0] == "id" or words[-1] in _ID_WORDS)


def may_be_row_number(low: Floats, high: Floats, rows: int) -> Array:
    """A test on ranges alone: whether so many whole numbers would seldom all differ by chance."""
    span = high - low + 1
    are_years = (low >= YEARS[0]) & (high <= YEARS[1])
    is_dense = span <= 2 * rows
    is_tight = is_dense | ((span <= rows**2 / 14) & (high <= MAX_COUNTER))
    is_possible = (span >= DISTINCT_SHARE * rows) & (low >= 0) & (low % 1 == 0) & (rows >= MIN_COUNTER_ROWS)
    return np.asarray(is_possible & is_tight & ~are_years)


def is_row_number(name: Name, values: Floats, rows: int, y_true: Array | None) -> bool:
    """Whether a sample of a column holds distinct whole numbers that count rows, and measure nothing.

    A measurement may be distinct too, but the target follows it smoothly or with some noise. It follows a
    row number in uneven steps, if the table was sorted by the target, or else not at all.
    """
    words = words_of(name)
    filled = np.flatnonzero(~np.isnan(values))
    ordered, firsts = np.unique(values[filled], return_index=True)
    if not len(ordered) or (ordered % 1).any():
        return False
    span = ordered[-1] - ordered[0] + 1
    is_dense = span <= 2 * rows  # a counter still looks like one when half its rows are a test set
    # In a sample of a long table, values would seldom repeat even by chance.
    may_repeat = is_dense and len(values) == rows
    if len(ordered) < (DISTINCT_SHARE if may_repeat else 1) * len(values):
        return False
    if any(map(_QUANTITY_WORDS.fullmatch, words)):
        return False
    targets = [] if y_true is None else list(y_true[filled[firsts]].T)
    if any(_is_sorted(target) and not _is_smooth(target, ordered) for target in targets):
        return True
    if not is_dense:
        return False
    if not _COUNTER_WORDS.isdisjoint(words) or not _COUNT_WORDS.isdisjoint(words[-1:]):
        return True
    starts_low = ordered[0] <= 10 * span / len(ordered)
    return bool(starts_low) and not any(map(_follows, targets))


def is_mostly_unique(rows_by_level: Counter[str], kept: list[str], rows: int) -> bool:
    """Whether the levels that are `kept` say too little of a column's rows for it to be a category."""
    unique = 1 - sum(rows_by_level[level] for level in kept) / rows
    common = sum(count for level in kept if level and (count := rows_by_level[level]) >= MIN_COMMON_ROWS)
    if unique <= 0.25 or common >= MIN_COMMON_SHARE * rows:
        return False
    return unique > 0.5 or mean_words(rows_by_level) >= WORDS_IN_A_SENTENCE


def is_wordy(name: Name, cells: Collection[str]) -> bool:
    """Whether distinct cells are made of words, and are not codes."""
    if is_named_id(name) and mean_words(cells) < WORDS_IN_A_SENTENCE:
        return False
    classes = characters(_some(cells))[1]
    return bool(np.count_nonzero(classes == DIGIT) < MAX_DIGIT_SHARE * np.count_nonzero(classes != SPACE))


def mean_words(cells: Collection[str]) -> float:
    classes = characters(some := _some(cells))[1]
    return np.count_nonzero((classes[1:] != SPACE) & (classes[:-1] == SPACE)) / max(len(some), 1)


def _some(cells: Collection[str]) -> list[str]:
    """The same ones, whatever the order of the rows."""
    return [cell[:1000] for cell in heapq.nsmallest(JUDGED_CELLS, filter(None, cells), key=checksum)]


def ranks(values: Array) -> Floats:
    """Equal values share the middle of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[inverse])


def _is_sorted(target: Array) -> bool:
    """Whether it nearly always moves one way or, for classes, stands in runs."""
    steps = np.diff(target)
    changes = np.count_nonzero(steps)
    if not changes:
        return False
    counts = np.unique(target, return_counts=True)[1]
    by_chance = len(steps) * (1 - np.sum((counts / len(target)) ** 2))
    if changes < len(counts) <= by_chance / 3 or changes < (1 - SORTED_SHARE) * by_chance / 2:
        return True
    rises = np.count_nonzero(steps > 0)
    return bool(changes >= 10 and max(rises, changes - rises) >= SORTED_SHARE * changes)


def _is_smooth(target: Array, values: Floats) -> bool:
    """Whether its slope changes little from step to step. Sorted numbers change theirs by its whole size."""
    slopes = np.diff(target) / np.diff(values)
    return bool(np.median(abs(np.diff(slopes))) < 0.4 * np.median(abs(slopes)))


def _follows(target: Array) -> bool:
    """Whether its ranks differ between the quarters of the rows by more than one time in a thousand would."""
    ranked = ranks(target)
    between = sum(len(part) * (part.mean() - ranked.mean()) ** 2 for part in np.array_split(ranked, 4))
    return bool(between > 16.3 * ranked.var())  # Kruskal and Wallis's test


def words_of(name: Name) -> list[str]:
    """The words of snake_case, camelCase or spaced names, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])", str(name))]
