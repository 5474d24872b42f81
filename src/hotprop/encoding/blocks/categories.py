"""Categories, and the words among numbers: one-hot when levels are few, and otherwise codes for a table."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Self

import numpy as np

from hotprop.data.cells import Typed
from hotprop.encoding.blocks.block import (
    MISSING_OBJECTS,
    Block,
    GraphValues,
    allowed_false_alarms,
    are_most,
    gone_empty,
)
from hotprop.encoding.levels import UNSEEN, Matcher, SpellingCounts, value_of
from hotprop.encoding.schema import Schema
from hotprop.encoding.statistics import Statistics
from hotprop.encoding.values import Values
from hotprop.errors import DataError, require
from hotprop.formulas import Array, Floats, Value
from hotprop.formulas.embedding import Lookup
from hotprop.grammar.words import MISSING_WORDS, letter_cases
from hotprop.wording import listed

MAX_ONE_HOT = 8
MAX_LEVELS = 50_000
MAX_VECTORS = 4096  # the levels beyond these, which are the rarest, share one
# Rarer levels share the unknown code, which is how that code gets trained, and are not stored.
MIN_LEVEL_ROWS = 2
MIN_WORD_ROWS = 5  # among numbers, where a word is more often a slip or a remark
MAX_TINY_ROWS = 20  # in a table this small, a few levels count however rare they are
LUCKY_ROWS = 2
LOOKUP_WIDTH = 8
SCATTERED_ROWS = 2048


class Levels:
    """A column's levels in training: those that are kept, commonest first, and the rows of each."""

    def __init__(self, counts: SpellingCounts, rows: int, are_words: bool) -> None:
        self.of_spelling = counts.levels()
        self.rows: Counter[str] = counts.rows_by(self.of_spelling)
        fewest = min(MIN_WORD_ROWS, max(MIN_LEVEL_ROWS, rows // 50)) if are_words else MIN_LEVEL_ROWS
        if rows <= MAX_TINY_ROWS and len(self.rows) <= MAX_ONE_HOT and not are_words:
            fewest = 1
        frequent = [level for level, count in self.rows.items() if count >= fewest]
        frequent.sort(key=lambda level: (-self.rows[level], level.casefold(), level))
        self.kept = frequent[:MAX_LEVELS]
        self.rare_rows = rows - sum(self.rows[level] for level in self.kept)


@dataclass(frozen=True)
class Category:
    """The levels of one column, coded from 1 to `levels`. Code 0 is for rare and unknown ones."""

    column: int
    levels: int
    codes: dict[str, int]  # by their spellings in training; a missing cell is ""
    missing_share: float
    unknown_share: float
    flags_unknown: bool = False
    flags_missing: bool = False

    @classmethod
    def fit(cls, column: int, levels: Levels, rows: int) -> Self:
        code_of = {level: code for code, level in enumerate(levels.kept, start=1)}
        codes = {
            spelling: code_of[level] for spelling, level in levels.of_spelling.items() if level in code_of
        }
        # A rare way to write a kept level is stored too, since an exported graph knows only what is stored.
        rare = [spelling for spelling in levels.of_spelling if spelling not in codes]
        codes |= {s: code for s, code in zip(rare, Matcher(codes).find(rare), strict=True) if code != UNSEEN}
        return cls(
            column, len(code_of), dict(sorted(codes.items())), levels.rows[""] / rows, levels.rare_rows / rows
        )

    @property
    def one_hot(self) -> bool:
        return self.levels <= MAX_ONE_HOT

    def encode(self, values: Values) -> Array:
        """Each row's code, or `UNSEEN`."""
        self._refuse_rounded_codes(values)
        text = values.levels(self.column)
        return np.array(self._matcher.find(text.spellings), np.int32).take(text.codes)

    def change(self, values: Values, rows: Array) -> str | None:
        column = values.schema.columns[self.column]
        text = values.levels(self.column)
        if len(text.spellings) <= MAX_VECTORS and all(each and each in self.codes for each in text.spellings):
            return None
        is_missing, is_unknown = self.strangers(values, rows)
        counts = np.count_nonzero([is_missing, is_unknown], axis=1)
        is_empty, is_new = are_most(counts, len(rows), np.array([self.missing_share, self.unknown_share]))
        if column.kind == "category":
            new = f"Column {column.name!r} holds levels that training never saw in most of these rows."
            return gone_empty(column.name) if is_empty else new if is_new else None
        if not is_unknown.any():
            return None
        row = rows[is_unknown.argmax()]
        return (
            f"Column {column.name!r} has {text.spellings[text.codes[row]][:80]!r} in {values.place(row)}. "
            f"It is no {column.kind}, so it is read as missing."
        )

    def strangers(self, values: Values, rows: Array | slice) -> tuple[Array, Array]:
        """Which of these rows are missing, and which hold a level that training did not keep."""
        text = values.levels(self.column)
        codes = text.codes[rows]
        spellings = text.spellings
        if len(spellings) > len(codes):
            spellings, codes = [spellings[code] for code in codes.tolist()], np.arange(len(codes))
        found = np.array(self._matcher.find(spellings))
        is_word = np.array([spelling.strip() in MISSING_WORDS for spelling in spellings], bool)
        is_missing = is_word & ((found == UNSEEN) | (found == self._matcher.find([""])[0]))
        return is_missing[codes], ((found == UNSEEN) & ~is_word)[codes]

    def likely_spellings(self) -> dict[str, int]:
        """The code of every likely way to write its levels, or a missing cell."""
        twins = [*self.codes, *map(str.strip, self.codes), *MISSING_WORDS, "true", "false", "0", "1"]
        durations = {}  # as Python spells them, which under a day would pass for a time of day
        for spelling in self.codes:
            whole = spelling.removesuffix(".0")
            twins += [whole, f"{spelling}.0"]
            with suppress(ValueError), np.errstate(over="ignore"):
                twins += [str(float(spelling)), str(float(np.float32(spelling)))]
            if whole.isdecimal() and len(whole) < 10 and int(whole) % 60 == 0:  # maybe a duration
                days, minutes = divmod(int(whole) // 60, 24 * 60)
                twins.append(f"{days} days {minutes // 60:02}:{minutes % 60:02}:00")  # as pandas spells it
                durations[str(timedelta(seconds=int(whole)))] = self.codes[spelling]
        spellings = sorted(letter_cases(twins))
        found = dict(zip(spellings, self._matcher.find(spellings), strict=True))
        found = durations | found
        for spelling, code in self.codes.items():
            if spelling.startswith(("b'", 'b"')):  # bytes, which pandas decodes to make them text
                with suppress(ValueError):
                    text = spelling[2:-1].encode().decode("unicode_escape").encode("latin-1").decode()
                    found[text] = self.codes.get(text, code)
        if self.missing_share:  # even if too seldom for a code of its own
            missing = max(found[""], 0)
            found |= {each: missing for each in ("", *MISSING_OBJECTS) if each not in self.codes}
        return {spelling: code for spelling, code in found.items() if code != UNSEEN}

    def _refuse_rounded_codes(self, values: Values) -> None:
        if not self._has_long_codes or not isinstance(cells := values.cells(self.column), Typed):
            return
        if cells.values.dtype.kind == "f" and (is_long := abs(cells.values) >= 2.0**53).any():
            raise DataError(
                f"{values.chunk.place(int(is_long.argmax()))}: column "
                f"{values.schema.columns[self.column].name!r} "
                "holds long codes as floats, which have lost their last digits. Read it as text or as Int64."
            )

    @cached_property
    def _has_long_codes(self) -> bool:
        long = [value_of(spelling) for spelling in self.codes if 15 < len(spelling) < 300]
        return any(isinstance(code, int) and float(code) != code for code in long)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.codes)


@dataclass(frozen=True, eq=False)
class CategoryBlock(Block):
    categories: list[Category]
    kind: str = "category"

    @classmethod
    def fit(cls, levels: dict[int, Levels], rows: int) -> Self:
        """New levels and missing cells flag rows only so far as that leaves most ordinary rows alone.

        A row with a rare level would be flagged, had it been left out of training. So columns flag new
        levels in the order of their rare rows, until those add up to the share of false alarms.
        """
        allowed = allowed_false_alarms(rows)
        rare = np.array([each.rare_rows for each in levels.values()])

        def false_alarms(limit: int) -> int:
            chosen = rare[(rare > 0) & (rare <= max(limit, 1))]
            # Of many columns, those with the fewest rare rows were partly just lucky.
            return int(chosen.sum()) + (LUCKY_ROWS * (len(chosen) - 1) if limit else 0)

        most_rare = max(
            (limit for limit in {0, *rare.tolist()} if false_alarms(limit) <= allowed), default=-1
        )
        flags_missing = sum(each.rows[""] == 1 for each in levels.values()) <= allowed
        return cls(
            [
                replace(
                    Category.fit(at, each, rows),
                    flags_unknown=each.rare_rows <= most_rare,
                    flags_missing=flags_missing and not each.rows[""],
                )
                for at, each in levels.items()
            ]
        )

    @property
    def columns(self) -> list[int]:  # type: ignore[override]
        return [each.column for each in self.categories]

    @property
    def width(self) -> int:
        return sum(each.levels for each in self.categories if each.one_hot)

    @property
    def lookups(self) -> list[Lookup]:
        return [
            Lookup(min(each.levels, MAX_VECTORS) + 1, False, LOOKUP_WIDTH)
            for each in self.categories
            if not each.one_hot
        ]

    def origins(self) -> tuple[list[int], list[int]]:
        one_hot = [each.column for each in self.categories if each.one_hot for _ in range(each.levels)]
        return one_hot, [each.column for each in self.categories if not each.one_hot]

    def transform(self, values: Values, inputs: Floats, positions: Floats) -> None:
        codes = np.array([category.encode(values) for category in self.categories])
        one_hot, coded, before_levels = self._layout
        for first in range(0, values.rows, SCATTERED_ROWS):
            rows = slice(first, first + SCATTERED_ROWS)
            if len(coded):
                positions[rows] = np.maximum(codes[coded, rows], 0).T
            if len(one_hot):
                levels = codes[one_hot, rows]
                # An unknown level writes its 0 over the first level's.
                inputs[rows][np.arange(levels.shape[1]), before_levels + np.maximum(levels, 1)] = levels > 0

    def graph(self, values: GraphValues) -> tuple[list[Value], list[Value]]:
        coded = [(each, values.codes(each.column, each.likely_spellings())) for each in self.categories]
        inputs = [codes == np.arange(1, each.levels + 1) for each, codes in coded if each.one_hot]
        return inputs, [codes for each, codes in coded if not each.one_hot]

    def unfamiliar(self, values: Values) -> Array:
        flagged = np.zeros(values.rows, bool)
        for category in self.categories:
            is_missing, is_unknown = category.strangers(values, slice(None))
            flagged |= (is_missing & category.flags_missing) | (is_unknown & category.flags_unknown)
        return flagged

    def changes(self, values: Values, rows: Array) -> list[str]:
        return list(filter(None, (each.change(values, rows) for each in self.categories)))

    def notes(self, statistics: Statistics) -> dict[int, str]:
        notes = {}
        for each in self.categories:
            if statistics.schema.columns[each.column].kind == "category":
                missing = round(each.missing_share * statistics.rows)
                note = f"{each.levels} levels" + ", and rare ones read as unknown" * (each.unknown_share > 0)
                notes[each.column] = note + f"; {missing:,} missing" * bool(missing)
            elif words := {code: spelling for spelling, code in each.codes.items() if spelling}:
                notes[each.column] = f"also the levels {listed([words[code] for code in sorted(words)])}"
        return notes

    def check(self, schema: Schema) -> None:
        require(self.categories, "a block has no column")
        for each in self.categories:
            require(
                each.levels > 0 and each.column >= 0 and schema.columns[each.column].used,
                "a category has no levels",
            )
            require(
                all(0 <= code <= each.levels for code in each.codes.values()),
                "a category's code is out of range",
            )

    @cached_property
    def _layout(self) -> tuple[Array, Array, Array]:
        """The one-hot categories, the others, and for each of the first the input before its first level."""
        is_one_hot = np.array([each.one_hot for each in self.categories])
        levels = np.array([each.levels for each in self.categories if each.one_hot], np.intp)
        before_levels = np.cumsum(levels) - levels - 1
        return np.flatnonzero(is_one_hot), np.flatnonzero(~is_one_hot), before_levels[:, None]
