"""Which spellings are one level of a category, or one class of a target."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np

from hotprop import grammar
from hotprop.data.cells import Text
from hotprop.grammar.words import letter_cases, missing_words_among

UNSEEN = -1
MAX_COUNTED = 500_000  # distinct spellings of one column; beyond that, the rarest are forgotten
MIN_ROWS_OF_A_CASE = 10  # with this many, "Aaa" is no slip for "AAA"
_CASE_MATTERS_UP_TO = 2  # "Aa" and "aa", or "mW" and "MW", are different levels


class SpellingCounts:
    """How many rows have each spelling, gathered chunk by chunk."""

    def __init__(self) -> None:
        self.rows = Counter[str]()
        self.is_declared = False

    def add(self, text: Text) -> None:
        self.is_declared |= text.declared == "category"
        if len(self.rows) > MAX_COUNTED:
            self.rows = Counter(dict(self.rows.most_common(MAX_COUNTED // 2)))
        rows = self.rows
        for spelling, count in zip(text.spellings, text.counts().tolist(), strict=True):
            if count:
                rows[spelling] = rows.get(spelling, 0) + count

    def levels(self, are_labels: bool = False) -> dict[str, str]:
        """Each spelling's level, which is named by its commonest spelling. Missing cells are the level "".

        Spellings that differ stay apart, but for padding, Unicode form, and a word's letter case where that
        is too rare to learn from. A categorical dtype has named its levels, so there any letter case counts.
        Among labels, none does, and only a blank is missing.
        """
        levels = {spelling: grammar.tidy(spelling) for spelling in self.rows}
        if self.is_declared:
            return levels
        missing = {""} if are_labels else missing_words_among(levels.values())
        groups = defaultdict[str, list[str]](list)
        for spelling, level in levels.items():
            if level in missing:
                levels[spelling] = ""
            elif len(level) > _CASE_MATTERS_UP_TO:
                groups[level.casefold()].append(spelling)
        for folded, group in groups.items():
            # Two odd cases, as in aBc and AbC, are no typist's.
            if len(group) > 1 and len({levels[each] for each in group} - letter_cases([folded])) < 2:
                rows = Counter[str]()
                for spelling in group:
                    rows[levels[spelling]] += self.rows[spelling]
                usual = min(rows, key=lambda level: (-rows[level], level))
                slips = [each for each in group if are_labels or rows[levels[each]] < MIN_ROWS_OF_A_CASE]
                levels.update(dict.fromkeys(slips, usual))
        return levels

    def rows_by(self, levels: Mapping[str, str]) -> Counter[str]:
        totals = Counter[str]()
        for spelling, count in self.rows.items():
            level = levels[spelling]
            totals[level] = totals.get(level, 0) + count
        return totals


class Matcher:
    """Finds a spelling's code: exactly, or else by the closest likeness that leaves one candidate."""

    def __init__(self, codes: Mapping[str, int]) -> None:
        self._codes = codes

    def find(self, spellings: list[str]) -> list[int]:
        """`UNSEEN` where there is none."""
        codes = [self._codes.get(spelling, UNSEEN) for spelling in spellings]
        if UNSEEN in codes:
            codes = [
                self._like(s) if code == UNSEEN else code for s, code in zip(spellings, codes, strict=True)
            ]
        return codes

    def _like(self, spelling: str) -> int:
        for key, codes in self._likenesses:
            if (code := codes.get(key(spelling))) is not None:
                return code
        return UNSEEN

    @cached_property
    def _likenesses(self) -> list[tuple[Callable[[str], Hashable], dict[Hashable, int]]]:
        found: list[tuple[Callable[[str], Hashable], dict[Hashable, int]]] = []
        for key in (grammar.tidy, _folded, value_of, _unspaced):
            codes: dict[Hashable, int] = {}
            for spelling, code in self._codes.items():
                like = key(spelling)
                codes[like] = code if codes.get(like, code) == code else UNSEEN
            found.append((key, codes))
        return found


def _folded(spelling: str) -> str:
    return unicodedata.normalize("NFKC", grammar.tidy(spelling)).casefold()


def _unspaced(spelling: str) -> str:
    return "".join(_folded(spelling).split())


def value_of(spelling: str) -> Hashable:
    """What 1, 01, 1.0 and TRUE have in common, or two ways to write one date. A word is itself."""
    spelling = grammar.tidy(spelling)
    if spelling in grammar.MISSING_WORDS:
        return ""
    if spelling.removesuffix(".0").lstrip("+-").isdigit():
        with suppress(ValueError):
            return int(spelling.removesuffix(".0"))  # a long code would lose digits as a float
    meaning = grammar.parse(spelling)
    kind, value = meaning.kind, meaning.value
    is_ambiguous_date = kind == "date" and abs(meaning.first - meaning.second) > 0
    if kind in ("word", "missing") or meaning.unit or is_ambiguous_date:
        return spelling
    if kind in ("date", "time"):
        return kind, value
    return value if value.is_integer() or abs(value) > 1e30 else float(np.float32(value))  # in any precision
