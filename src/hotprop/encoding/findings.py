"""What a person who looked through the training table would remark on. A fit says it all in one warning."""

import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hotprop.data.cells import Text
from hotprop.data.names import Name
from hotprop.encoding.blocks.categories import Levels
from hotprop.encoding.schema import QUANTITIES, Schema
from hotprop.encoding.statistics import Statistics
from hotprop.encoding.targets import TargetEncoding
from hotprop.encoding.values import Values
from hotprop.formulas import Array, Floats
from hotprop.grammar import parse
from hotprop.grammar.dates import SECONDS_A_DAY
from hotprop.wording import listed, warn

SEARCHED_ROWS = 5000  # for subtotals and merged cells
SEARCHED_COLUMNS = 20
MIN_SUBTOTAL_TERMS = 8  # beyond the first of each sum, so that small whole numbers don't add up by chance
MAX_MISSING_CODES = 3
MIN_VARIED_TARGETS = 10
MIN_NEGATIVE_CODE_ROWS = 5
MAX_NAMED_LEAKS = 6
_USUAL_CODE = re.compile(r"-?(9+[5-9]|9|77+|88+)(\.9+)?")
_TOTAL = re.compile(
    r"(?i)\W*(?:(?P<before>.*?)[\s:-]+)?(?:(?P<strong>sub-? ?|grand |sous-|zwischen|gesamt)?"
    r"(?:total(?:s|e|en)?|totaal|summe|ergebnis|合計|小計|итого))(?:[\s:-]+(?:for |of )?(?P<after>.*?))?\W*"
)


def warn_of(findings: Sequence[str]) -> None:
    if findings:
        warn("\n".join(findings))


def in_the_columns(
    schema: Schema, statistics: Statistics, levels: dict[int, Levels], leaks: Sequence[tuple[str, str]]
) -> Iterator[str]:
    left_out = defaultdict[str, list[Name]](list)
    for column in schema.columns:
        if not column.used:
            left_out[column.note].append(column.name)
    for note, names in left_out.items():
        subject = f"Column {names[0]!r} was" if len(names) == 1 else f"Columns {listed(names)} were"
        yield f"{subject} {note}."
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
        if column.kind in QUANTITIES and (rare := levels[at].rare_rows):
            yield (
                f"Column {column.name!r} has {rare:,} cell(s) that are no {column.kind}, and too rare to "
                "be levels. They are read as missing."
            )
        if column.kind != "text" and (totals := _named_totals(levels[at])):
            yield f"Column {column.name!r} holds {listed(totals)}. If those rows are totals, delete them."


def of_leaks(leaks: Sequence[tuple[str, str]]) -> list[str]:
    found = [
        f"Column {name!r} may give the target away: {reason}. If so, leave it out." for name, reason in leaks
    ]
    others = [name for name, _ in leaks[MAX_NAMED_LEAKS:]]
    return found[:MAX_NAMED_LEAKS] + [f"So may {listed(others)}."] * bool(others)


def in_the_order_of_rows(values: Values, y_true: Array | None) -> Iterator[str]:
    """Subtotals and merged cells, which spreadsheets leave behind."""
    columns = values.schema.columns
    ordered = [at for at, column in enumerate(columns) if column.kind in ("number", "date")][
        :SEARCHED_COLUMNS
    ]
    heads = dict(zip(ordered, values.take(ordered, slice(SEARCHED_ROWS)).T if ordered else (), strict=True))
    amounts = [head for at, head in heads.items() if columns[at].kind == "number"]
    if y_true is not None and y_true.dtype.kind == "f":
        amounts += list(y_true[:SEARCHED_ROWS, :SEARCHED_COLUMNS].T)
    if rows := next(filter(None, map(_subtotal_rows, amounts)), None):
        yield (
            f"{values.chunk.place(rows[0])} and {len(rows) - 1:,} more hold the sums of groups of rows. "
            "If they are subtotals, delete them."
        )
    for at, column in enumerate(columns):
        if column.kind == "category":
            is_merged = _are_merged_levels(values.levels(at))
        else:
            is_merged = at in heads and _are_merged_numbers(heads[at])
        if is_merged:
            yield (
                f"Column {column.name!r} has empty cells below its values, as merged cells leave a column. "
                "If so, fill each value down."
            )


def in_the_target(y_true: Array, target: TargetEncoding) -> Iterator[str]:
    """A few repeated values that stand apart from all the others may be codes for missing."""
    for at, title in enumerate(target.titles[:SEARCHED_COLUMNS]):
        column = y_true[:, at]
        if target.classes:
            classes = [parse(str(label)) for label in target.classes[at].tolist()]
            if any(each.kind != "number" for each in classes):
                continue
            column = np.array([each.value for each in classes])[column]
        distinct, counts = np.unique(column, return_counts=True)
        if codes := [*_codes_at_start(distinct, counts), *_codes_at_start(distinct[::-1], counts[::-1])]:
            share = np.isin(column, codes).mean()
            yield (
                f"{title} is {' or '.join(f'{code:z.12g}' for code in codes)} in {share:.1%} of the rows, "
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
        if X.index.equals(other.index):
            continue
        if X.index.isin(other.index).all() and other.index.isin(X.index).all():
            yield (
                f"X and {name} have the same index in different orders, but their rows are paired by "
                f"position. To pair them by index, pass {name}.loc[X.index]."
            )


def _codes_at_start(distinct: Floats, counts: Array) -> list[float]:
    """The values are in rising or falling order."""
    for few in range(1, min(MAX_MISSING_CODES, len(distinct) - 2) + 1):
        rows = counts[:few].sum()
        if counts[few - 1] > 1 and _are_codes(distinct[:few], distinct[few:], rows, rows / counts.sum()):
            return distinct[:few].tolist()  # type: ignore[no-any-return]
    return []


def _are_codes(codes: Floats, others: Floats, rows: int, share: float) -> bool:
    """The more they look like codes, the less far from the `others` they need to lie."""
    gap = abs(others[0] - codes[-1])
    span = abs(others[-1] - others[0])
    is_varied = len(others) >= MIN_VARIED_TARGETS
    if is_varied and gap > span * (1 + 20 / len(others)):
        return True
    if all(_USUAL_CODE.fullmatch(f"{code:.7g}") for code in codes):
        are_prices = np.mean([f"{other:.7g}".endswith("9") for other in others[:20]]) > 0.5
        least_gap = 2 * span if share < 0.01 else span / 5 if is_varied else span / 3
        if not are_prices and gap > max(least_gap, 2):
            return True
    if (
        codes.max() > -1
        or others.min() < 0
        or (codes % 1).any()
        or rows < MIN_NEGATIVE_CODE_ROWS * len(codes)
    ):
        return False
    # They are the only negative values. A scale such as -2 to 2 has no gap, and as many values on each side.
    return (gap > 1 and len(others) > len(codes) + 1) or (is_varied and codes.tolist() == [-1])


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
    """Rows that each sum up a group of rows, above or below them, from one end of the table to the other."""
    numbers = np.nan_to_num(numbers, posinf=0, neginf=0).clip(-1e100, 1e100)
    numbers = numbers if numbers.sum() > 0 else -numbers
    if (rows := _closing_sums(numbers)) or len(numbers) == SEARCHED_ROWS:
        return rows
    return [len(numbers) - 1 - row for row in reversed(_closing_sums(numbers[::-1]))]


def _closing_sums(numbers: Floats) -> list[int]:
    """Rows that each hold the sum of those since the last, if such rows go on to the end."""
    rows: list[int] = []
    start = 0
    while True:
        rest = numbers[start:]
        above = np.cumsum(rest)[:-1]
        is_sum = (abs(rest[1:] - above) <= 1e-4 * above) & (np.cumsum(rest[:-1] > 0) >= 2) & (above > 0)
        if not is_sum.any():
            break
        rows.append(start + 1 + int(is_sum.argmax()))
        start = rows[-1] + 1
    longest = np.diff([-1, *rows]).max(initial=0)
    is_throughout = len(numbers) - start <= (longest if len(numbers) == SEARCHED_ROWS else 1)
    terms = np.count_nonzero(numbers[:start] > 0) - 2 * len(rows)
    is_telling = len(rows) > 1 and terms >= MIN_SUBTOTAL_TERMS and numbers[:start].min() >= -numbers.max() / 4
    return rows if is_throughout and is_telling else []


def _group_starts(is_filled: Array) -> Array:
    """The filled rows, if they could be the first of each merged range. Otherwise none."""
    starts = np.flatnonzero(is_filled)
    return starts if is_filled[0] and 1 < len(starts) <= len(is_filled) / 2 else starts[:0]


def _are_merged_numbers(numbers: Floats) -> bool:
    """Such as years, which stand in order. A measurement that is taken now and then does not."""
    steps = np.diff(numbers[_group_starts(~np.isnan(numbers))])
    return len(steps) >= 4 and bool((steps > 0).all() or (steps < 0).all())


def _are_merged_levels(text: Text) -> bool:
    """Whether they stand in order, or more evenly than the occasional remark would."""
    if "" not in text.spellings:
        return False
    codes = text.codes[:SEARCHED_ROWS]
    starts = _group_starts(codes != text.spellings.index(""))
    if not len(starts):
        return False
    levels = [text.spellings[code] for code in codes[starts].tolist()]
    sizes = np.diff([*starts, len(codes)])
    unevenness = sizes.std() / np.sqrt(sizes.mean() * (sizes.mean() - 1))  # 1 for rows filled at random
    if len(set(levels)) < len(levels):  # an inner group's levels come again in each outer one
        return len(levels) >= 8 and len(set(levels)) > 1 and bool(unevenness < 0.45)
    if len(levels) < 4:
        return bool(unevenness < 0.35)
    return bool(unevenness < 0.7) or levels == sorted(levels)
