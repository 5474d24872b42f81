"""What a person who looked through the training table would remark on. A fit says it all in one warning."""

import re
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hotprop.data.names import Name
from hotprop.encoding.blocks.categories import Levels
from hotprop.encoding.schema import Schema
from hotprop.encoding.statistics import Statistics
from hotprop.encoding.targets import TargetEncoding
from hotprop.encoding.values import Values
from hotprop.errors import HotpropWarning
from hotprop.formulas import Array, Floats
from hotprop.grammar.dates import SECONDS_A_DAY
from hotprop.wording import listed

SEARCHED_ROWS = 5000  # for subtotals and merged cells
SEARCHED_COLUMNS = 20
MIN_SUBTOTALS = 3
MAX_MISSING_CODES = 3
MAX_NAMED_LEAKS = 6
_TOTAL = re.compile(
    r"(?i)\W*(?:(?P<before>.*?)[\s:-]+)?(?:(?P<strong>sub-? ?|grand |sous-|zwischen|gesamt)?"
    r"(?:total(?:s|e|en)?|totaal|summe|ergebnis|合計|小計|итого))(?:[\s:-]+(?:for |of )?(?P<after>.*?))?\W*"
)


def warn_of(findings: Sequence[str]) -> None:
    if findings:
        warnings.warn("\n".join(findings), HotpropWarning, stacklevel=2)


def in_the_columns(
    schema: Schema, statistics: Statistics, levels: dict[int, Levels], leaks: Sequence[tuple[str, str]]
) -> Iterator[str]:
    left_out = defaultdict[str, list[Name]](list)
    for column in schema.columns:
        if not column.used:
            left_out[column.note].append(column.name)
    for note, names in left_out.items():
        yield (
            f"Column {names[0]!r} was {note}." if len(names) == 1 else f"Columns {listed(names)} were {note}."
        )
    yield from of_leaks(leaks)
    for at, column in enumerate(schema.columns):
        if column.notation.has_short_years and statistics.high[at] * SECONDS_A_DAY > time.time():
            year = np.datetime64(int(statistics.high[at]), "D").astype("datetime64[Y]")
            yield (
                f"Column {column.name!r} has two-digit years, some of which are read as lying in the "
                f"future, up to {year}. If they belong to the century before, write the years in full."
            )
        if at not in levels:
            continue
        if column.used and column.kind != "category" and (rare := levels[at].rare_rows):
            yield (
                f"Column {column.name!r} has {rare:,} cell(s) that are no {column.kind}, and too rare to "
                "be levels. They are read as missing."
            )
        if totals := _named_totals(levels[at]):
            yield f"Column {column.name!r} holds {listed(totals)}. If those rows are totals, delete them."


def of_leaks(leaks: Sequence[tuple[str, str]]) -> list[str]:
    found = [
        f"Column {name!r} may give the target away: {reason}. If so, leave it out." for name, reason in leaks
    ]
    others = [name for name, _ in leaks[MAX_NAMED_LEAKS:]]
    return found[:MAX_NAMED_LEAKS] + [f"So may {listed(others)}."] * bool(others)


def in_the_order_of_rows(values: Values, y_true: Array | None) -> Iterator[str]:
    """Subtotals and merged cells, which spreadsheets leave behind."""
    columns, head = values.schema.columns, slice(SEARCHED_ROWS)
    numbers = [at for at, column in enumerate(columns) if column.kind == "number"][:SEARCHED_COLUMNS]
    series = [*(values.take(numbers, head).T if numbers else ())]
    series += [] if y_true is None or y_true.dtype.kind != "f" else [*y_true[head].T[:SEARCHED_COLUMNS]]
    if rows := next(filter(None, map(_subtotal_rows, series)), None):
        yield (
            f"{values.chunk.place(rows[0])} and {len(rows) - 1:,} more hold the sums of the rows above them. "
            "If they are subtotals, delete them."
        )
    for at, column in enumerate(columns):
        if column.kind == "category" and _looks_merged(values, at):
            yield (
                f"Column {column.name!r} has each value once, with empty cells below it, as merged cells "
                "leave a column. If so, fill each value down."
            )


def in_the_target(y_true: Array, target: TargetEncoding) -> Iterator[str]:
    """A whole number that repeats far from all the others, or is the only negative one, may be a code."""
    for at, title in enumerate(target.titles[:SEARCHED_COLUMNS]):
        column = target.classes[at][y_true[:, at]] if target.classes else y_true[:, at]
        if column.dtype.kind not in "iuf":
            continue
        distinct, counts = np.unique(column.astype(float), return_counts=True)
        codes = [*_isolated(distinct, counts), *(-code for code in _isolated(-distinct[::-1], counts[::-1]))]
        is_lone_negative = len(distinct) > 10 and distinct[0] <= -1 and distinct[1] >= 0 and counts[0] > 1
        if (
            not codes
            and is_lone_negative
            and re.fullmatch("-(1|9+)", f"{distinct[0]:.0f}")
            and not distinct[0] % 1
        ):
            codes = [distinct[0]]
        if codes:
            share = np.isin(column, codes).mean()
            yield (
                f"{title} is {' or '.join(f'{code:z.0f}' for code in codes)} in {share:.1%} of the rows, "
                "apart from all its other values. If that is a code for missing, drop those rows."
            )


def in_the_indexes(X: Any, **others: Any) -> Iterator[str]:
    """pandas would pair rows by their labels, but a model pairs them by position."""
    pandas = sys.modules.get("pandas")
    if not pandas or not isinstance(X, pandas.DataFrame):
        return
    for name, other in others.items():
        if not isinstance(other, pandas.DataFrame | pandas.Series) or len(other) != len(X):
            continue
        if (
            not X.index.equals(other.index)
            and X.index.isin(other.index).all()
            and other.index.isin(X.index).all()
        ):
            yield (
                f"X and {name} have the same index in different orders, but their rows are paired by "
                f"position. To pair them by index, pass {name}.loc[X.index]."
            )


def _isolated(distinct: Floats, counts: Array) -> list[float]:
    """The lowest few values, if they are repeated whole numbers that lie far below the others."""
    for few in range(1, min(MAX_MISSING_CODES, len(distinct) - 2) + 1):
        others = distinct[few:]
        is_far = others[0] - distinct[few - 1] > (others[-1] - others[0]) * (1 + 20 / len(others))
        if is_far and counts[:few].sum() > 1 and not (distinct[:few] % 1).any():
            return distinct[:few].tolist()  # type: ignore[no-any-return]
    return []


def _named_totals(levels: Levels) -> list[str]:
    """Levels such as "Subtotal", or "North Total" beside "North". "Total loss" is a level like any other."""
    found = []
    likely = [level for level in levels.rows if len(level) < 80] if len(levels.rows) <= SEARCHED_ROWS else []
    hints = re.compile("(?i)tota|summe|ergebnis|計|итого")
    for match in filter(None, map(_TOTAL.fullmatch, filter(hints.search, likely))):
        rest = match["before"] or match["after"]
        if match["strong"] or not rest or rest in levels.rows:
            found.append(match[0])
    return found if len(found) < len(levels.rows) else []


def _subtotal_rows(numbers: Floats) -> list[int]:
    """Rows that each hold the sum of those since the last, if such rows go on to the end."""
    rows: list[int] = []
    start = 0
    numbers = np.nan_to_num(numbers, posinf=0, neginf=0).clip(-1e100, 1e100)
    while True:
        rest = numbers[start:]
        above = np.cumsum(rest)[:-1]
        is_sum = (abs(rest[1:] - above) <= 1e-4 * abs(above)) & (np.cumsum(rest[:-1] > 0) >= 2) & (above > 0)
        if not is_sum.any():
            break
        rows.append(start + 1 + int(is_sum.argmax()))
        start = rows[-1] + 1
    longest = np.diff([-1, *rows]).max(initial=0)
    is_throughout = len(numbers) - start <= (longest if len(numbers) == SEARCHED_ROWS else 1)
    return rows if len(rows) >= MIN_SUBTOTALS and is_throughout else []


def _looks_merged(values: Values, at: int) -> bool:
    text = values.levels(at)
    if "" not in text.spellings:
        return False
    codes = text.codes[:SEARCHED_ROWS]
    filled = np.flatnonzero(codes != text.spellings.index(""))
    is_sparse = 1 < len(filled) <= len(codes) / 2 and filled[0] == 0
    return bool(is_sparse and np.diff(filled).min() > 1 and len(set(codes[filled].tolist())) == len(filled))
