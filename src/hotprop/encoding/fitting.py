"""From a schema and the training rows to a table's encoding, with what the user should know about them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hotprop.data.chunks import Chunk
from hotprop.encoding import findings, identifiers, leaks
from hotprop.encoding.bags import MAX_TOKENS, Vocabulary
from hotprop.encoding.blocks import Block, CategoryBlock, DateBlock, NumberBlock, SparseBlock, TimeBlock
from hotprop.encoding.blocks.categories import Levels
from hotprop.encoding.schema import Column, Schema
from hotprop.encoding.statistics import Statistics
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.values import Values
from hotprop.errors import DataError
from hotprop.formulas import Array

MIN_MESSY_LEVELS, MIN_MESSY_SHARE = 50, 0.01  # the share is of rows whose level is too rare to keep


class FittedEncoding(NamedTuple):
    encoding: TableEncoding
    leaks: tuple[tuple[str, str], ...]  # (column, reason)
    findings: list[str]  # a sentence for each thing that the user may not expect
    y_true: Array | None = None  # of a sample of the rows


def fit_encoding(
    schema: Schema,
    rows: int,
    batches: Iterable[tuple[Chunk, Array | None]],
    bins: int = 16,
    more_to_come: bool = False,
) -> FittedEncoding:
    """`batches` are the training rows, with their `y_true`: class indices as integers, or else numbers.

    With `more_to_come`, they are only the first rows, so a column that has not varied yet is kept.
    """
    found: list[str] = []

    def read() -> Iterator[tuple[Values, Array | None]]:
        for number, (chunk, y_true) in enumerate(batches):
            values = Values(schema, chunk)
            if not number and not chunk.is_sparse:
                found.extend(findings.in_the_order_of_rows(values, y_true))
            yield values, y_true

    if isinstance(batches, list) and batches[0][0].is_sparse:
        return _fit_sparse(*next(read()), more_to_come)
    statistics = Statistics(schema, rows, read())
    levels = {
        at: Levels(counts, rows, schema.columns[at].kind != "category")
        for at, counts in statistics.spellings.items()
    }
    columns = _with_useless_left_out(statistics, levels, more_to_come)
    vocabularies = _vocabularies(columns, statistics, levels)
    blocks: list[Block] = []
    for kind in (NumberBlock, DateBlock, TimeBlock):
        if chosen := [at for at, column in enumerate(columns) if column.kind in kind.KINDS]:
            blocks.append(kind.fit(statistics, chosen, bins))
    if kept := {
        at: each
        for at, each in levels.items()
        if columns[at].used and columns[at].kind != "text" and each.kept
    }:
        blocks.append(CategoryBlock.fit(kept, rows))
    for notes in [
        *(block.notes(statistics) for block in blocks),
        {each.column: each.note for each in vocabularies},
    ]:
        for at, note in notes.items():
            columns[at] = replace(columns[at], note="; ".join(filter(None, [columns[at].note, note])))
    encoding = _encoding(replace(schema, columns=tuple(columns)), blocks, rows)
    encoding = replace(encoding, vocabularies=tuple(vocabularies))
    suspects = leaks.in_table(encoding.schema, statistics)
    found = [*findings.in_the_columns(encoding.schema, statistics, levels, suspects), *found]
    return FittedEncoding(encoding, suspects, found, statistics.y_true)


def _with_useless_left_out(
    statistics: Statistics, levels: dict[int, Levels], keep_constants: bool
) -> list[Column]:
    columns = list(statistics.schema.columns)
    rows = statistics.rows
    for at, column in enumerate(columns):
        if column.kind == "category":
            columns[at] = _unless_useless(column, levels[at], rows, keep_constants)
    is_constant = (statistics.low == statistics.high) & (statistics.missing == 0) & (not keep_constants)
    for at in statistics.quantities:
        if np.isnan(statistics.low[at]):
            columns[at] = columns[at].left_out("empty", "empty")
        elif is_constant[at]:
            columns[at] = columns[at].left_out("constant", "the same in every row")
    candidates = np.flatnonzero(identifiers.may_be_row_number(statistics.low, statistics.high, rows))
    counters = [
        at
        for at in candidates.tolist()
        if columns[at].kind == "number"
        and identifiers.is_row_number(columns[at].name, statistics.sample([at])[0], rows, statistics.y_true)
    ]
    # With nothing else to go on, they are the data.
    if len(counters) < sum(column.used for column in columns):
        for at in counters:
            columns[at] = columns[at].left_out("id", "a row counter")
    return columns


def _unless_useless(column: Column, levels: Levels, rows: int, keep_constants: bool) -> Column:
    if not any(levels.rows):
        return column.left_out("empty", "empty")
    if len(levels.rows) == 1 and not keep_constants:
        return column.left_out("constant", "the same in every row")
    if levels.kept and not identifiers.is_mostly_unique(levels.rows, levels.kept, rows):
        return column
    return Column(column.name, "text") if _has_words(column, levels) else _as_codes(column)


def _has_words(column: Column, levels: Levels) -> bool:
    return not column.notation.is_declared and identifiers.is_wordy(column.name, levels.rows)


def _as_codes(column: Column) -> Column:
    return column.left_out("id", "names or codes, most of which are too rare to learn from")


def _vocabularies(
    columns: list[Column], statistics: Statistics, levels: dict[int, Levels]
) -> list[Vocabulary]:
    """Of text, and of categories whose many rare levels are phrases. Text with no useful word is left out."""
    chosen = [
        at
        for at, each in levels.items()
        if columns[at].kind == "text"
        or (columns[at].kind == "category" and _is_messy(columns[at], each, statistics.rows))
    ]
    found = []
    for at in chosen:
        cells = [level for level in levels[at].rows if level]
        vocabulary = Vocabulary.fit(
            at, cells, statistics.rows, levels[at].rows[""], MAX_TOKENS // len(chosen)
        )
        if vocabulary:
            found.append(vocabulary)
        elif columns[at].kind == "text":
            columns[at] = _as_codes(columns[at])
    return found


def _is_messy(column: Column, levels: Levels, rows: int) -> bool:
    is_open = len(levels.rows) >= MIN_MESSY_LEVELS and levels.rare_rows >= MIN_MESSY_SHARE * rows
    return is_open and identifiers.mean_words(levels.rows) >= 2 and _has_words(column, levels)


def _fit_sparse(values: Values, y_true: Array | None, keep_constants: bool) -> FittedEncoding:
    block = SparseBlock.of(values, keep_constants)
    used = set(block.columns)
    columns = tuple(
        Column(at, "number", "sparse") if at in used else Column(at, "constant", "left out: always 0")
        for at in range(values.chunk.width)
    )
    encoding = _encoding(replace(values.schema, columns=columns), [block], values.rows)
    suspects = leaks.in_sparse(values.chunk.matrix, y_true)
    return FittedEncoding(encoding, suspects, findings.of_leaks(suspects), y_true)


def _encoding(schema: Schema, blocks: list[Block], rows: int) -> TableEncoding:
    if not schema.used:
        reasons = "; ".join(f"{column.name!r} is {column.note}" for column in schema.columns[:5])
        raise DataError(
            f"No column can be learned from in {rows} sample(s): {reasons}. "
            "Give rows that differ in a number, a date or a category."
        )
    return TableEncoding(schema, tuple(blocks))
