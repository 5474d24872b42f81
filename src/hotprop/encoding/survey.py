"""One pass over a table, which decides each column's kind and how its ambiguous cells are read."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hotprop.data.chunks import NO_LOCALE, Chunk
from hotprop.data.names import Name, find_columns
from hotprop.encoding.identifiers import is_named_id
from hotprop.encoding.parsing import COMPACT_DATES, read_in_threads
from hotprop.encoding.schema import Column, Kind, Notation, Schema
from hotprop.encoding.tally import Tally
from hotprop.errors import DataError, SettingError, ShapeError
from hotprop.grammar import Locale

DISSENT_SHARE = 0.05  # with fewer of its telling cells against it, a column's usual reading stands
MAX_DISSENTING_DATES = 3  # more are no slips, but a source that writes dates in the other order
_DOUBTS = {
    "number": ("may hold a decimal mark or a thousands separator", '`decimal="."` or `decimal=","`'),
    "date": ("may start with the day or with the month", "`day_first=True` or `day_first=False`"),
}
_READINGS = {"number": (Locale("."), Locale(",")), "date": (Locale(None, False), Locale(None, True))}
_UNUSUAL_MARKS = {",": ",", ";": "."}  # for each separator


class Survey:
    """The chunks must have the same columns."""

    def __init__(self, chunks: Iterable[Chunk] = ()) -> None:
        self.rows = 0
        self._tallies = defaultdict[int, Tally](Tally)
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: Chunk) -> None:
        if not self.rows:
            self.names: Sequence[Name] = chunk.names or range(chunk.width)
            self._dtype = None if chunk.names is not None else str(chunk.dtype)
            self._is_file = chunk.is_file
            self._given = chunk.locale
            self._separator = chunk.separator
        self._given = self._given.shared_with(chunk.locale)
        self.rows += chunk.rows
        read_in_threads(chunk, range(chunk.width))
        for at in self._worth_a_look(chunk):
            self._tallies[at].add(chunk.cells(at), chunk.place)

    def schema(self, categorical: Iterable[Name] = (), positions: Iterable[int] | None = None) -> Schema:
        """Of all the columns, or of those at `positions`."""
        declared = _declared_positions(categorical, self.names)
        chosen = range(len(self.names)) if positions is None else positions
        columns = {at: self.column(at, self._kind(at, declared)) for at in chosen}
        for at in declared & columns.keys():
            columns[at] = replace(columns[at], notation=replace(columns[at].notation, is_declared=True))
        return Schema(tuple(columns.values()), self._dtype)

    def spelt_kind(self, at: int) -> Kind:
        """By its cells alone."""
        return self._tallies[at].kind(self.rows) if at in self._tallies else "number"

    def column(self, at: int, kind: Kind, fallback: Locale = NO_LOCALE) -> Column:
        """`fallback` settles what neither the table nor the user's options do."""
        name = self.names[at]
        if kind == "nested":
            return Column(name, kind).left_out(kind, "its cells hold lists or mappings")
        if (tally := self._tallies.get(at)) is None:
            return Column(name, kind)
        if kind == "category":
            return Column(
                name,
                kind,
                notation=Notation(
                    is_zoned=tally.is_zoned and not tally.is_text, is_declared=tally.declared == "category"
                ),
            )
        notation = Notation(
            locale=self.locale(at, kind, self._shown.otherwise(fallback)),
            units=tally.kept_units() if kind == "number" else ("",),
            has_words=tally.has_words(self.rows),
            is_zoned=tally.is_zoned if kind in ("date", "time") else None,
            has_short_years=tally.has_short_years,
            is_text=tally.is_text and not self._is_file,
            is_plain=tally.is_plain,
        )
        return Column(name, kind, notation=notation)

    def locale(self, at: int, kind: Kind, fallback: Locale) -> Locale:
        """What the column's own cells show, or else the user's options, or else `fallback`."""
        if kind not in _READINGS:
            return NO_LOCALE
        tally = self._tallies[at]
        example = tally.ambiguous.get(kind)
        votes = tally.votes[kind]
        is_divided = min(votes) > DISSENT_SHARE * sum(votes)
        is_divided |= kind == "date" and min(votes) > MAX_DISSENTING_DATES
        shown = NO_LOCALE if is_divided else self._shown_by(at, kind)
        found = shown.otherwise(self._given).otherwise(NO_LOCALE if is_divided else fallback)
        found = Locale(found.decimal) if kind == "number" else Locale(None, found.day_first)
        if not example or found != NO_LOCALE:
            return found
        if kind == "number" and not (is_divided or "," in example.cell or self._separator == ";"):
            return Locale(".")
        doubt, options = _DOUBTS[kind]
        repair = f"Pass {options} to say which." if self._is_file else f"Give the column a {kind} dtype."
        raise DataError(
            f"{example.place()}: in column {self.names[at]!r}, {example.cell!r} {doubt}. {repair}"
        )

    def locale_after(self, at: int, schema: Schema, surveyed: Sequence[int]) -> Locale:
        """For new rows, in which the schema's column `at` is one of those `surveyed`.

        Training's locale holds, unless other columns, or the separator, show that it has changed.
        """
        columns = [schema.columns[each] for each in surveyed]
        shown = [self._shown_by(place, column.kind) for place, column in enumerate(columns)]
        changed = _agreed(new for new, old in zip(shown, columns, strict=True) if new != old.notation.locale)
        trained = schema.columns[at].notation.locale
        has_moved = self._separator != (schema.file and schema.file.separator)
        if has_moved and trained.decimal == _UNUSUAL_MARKS.get(self._separator or ""):
            trained = Locale(None, trained.day_first)
        return self.locale(surveyed.index(at), schema.columns[at].kind, changed.otherwise(trained))

    def _kind(self, at: int, declared: Collection[int]) -> Kind:
        kind = self.spelt_kind(at)
        is_code = kind == "number" and at in self._named_ids and not self._tallies[at].has_fractions
        return "category" if at in declared or is_code else kind

    def _shown_by(self, at: int, kind: Kind) -> Locale:
        first, second = self._tallies[at].votes.get(kind, (0, 0))
        return _READINGS[kind][second > first] if first or second else NO_LOCALE

    @cached_property
    def _shown(self) -> Locale:
        """By all the columns."""
        voters = [at for at, tally in self._tallies.items() if any(map(any, tally.votes.values()))]
        return _agreed([self._shown_by(at, self.spelt_kind(at)) for at in voters])

    @cached_property
    def _named_ids(self) -> set[int]:
        return {at for at, name in enumerate(self.names) if isinstance(name, str) and is_named_id(name)}

    def _worth_a_look(self, chunk: Chunk) -> Iterable[int]:
        """In a matrix of numbers, which may be very wide, few columns can be anything else."""
        if chunk.is_sparse:
            return ()
        if chunk.matrix is None or chunk.matrix.dtype == bool:
            return range(chunk.width)
        highest = np.fmax.reduce(chunk.matrix).astype(float)
        return sorted({*np.flatnonzero(~(abs(highest) < COMPACT_DATES[0])).tolist(), *self._named_ids})


def infer_schema(chunk: Chunk, categorical: Iterable[Name] = ()) -> Schema:
    """Of a table that is one chunk."""
    check_size(chunk, fewest_rows=1)
    schema = Survey([chunk]).schema(categorical)
    if chunk.is_sparse and any(column.kind == "category" for column in schema.columns):
        raise SettingError("A sparse matrix holds only numbers. One-hot encode its categorical columns.")
    return schema


def check_size(chunk: Chunk, fewest_rows: int) -> None:
    if not chunk.width or chunk.rows < fewest_rows:
        lacking = "feature" if chunk.rows else "sample"
        raise ShapeError(
            f"X has 0 {lacking}(s) (shape=({chunk.rows}, {chunk.width})) while a minimum of 1 is required."
        )


def _agreed(locales: Iterable[Locale]) -> Locale:
    distinct = set(locales)
    decimals = {locale.decimal for locale in distinct} - {None}
    orders = {locale.day_first for locale in distinct} - {None}
    return Locale(decimals.pop() if len(decimals) == 1 else None, orders.pop() if len(orders) == 1 else None)


def _declared_positions(categorical: Name | Iterable[Name], names: Sequence[Name]) -> set[int]:
    """A boolean for each column is a mask."""
    references = [categorical] if isinstance(categorical, str | int) else list(categorical)
    if len(references) == len(names) and all(isinstance(each, bool | np.bool_) for each in references):
        return set(np.flatnonzero(references).tolist())
    return set(find_columns(references, names))
