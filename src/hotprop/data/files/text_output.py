"""Rows as CSV, TSV or JSON Lines."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from hotprop.data.threads import map_ahead

if TYPE_CHECKING:
    import pyarrow as pa

Frame = Any  # a dict of arrays, masked arrays or lists, or anything with __arrow_c_stream__

_SLICE_CELLS = 200_000  # for each task of a thread
_FORMULA = r"^\s*[-+=@]"
_NUMBER = r"^\s*[-+][0-9.,]*(?:[0-9.][eE][-+]?[0-9]+)?%?$"  # a bare sign, a common label, is harmless too


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run it."""
    return bool(re.match(_FORMULA, text)) and not re.fullmatch(_NUMBER, text)


def as_arrow(frame: Frame) -> pa.Table:
    """With categories and string views, which few kernels take, as plain values."""
    import pyarrow as pa

    table = pa.table(dict(frame) if isinstance(frame, Mapping) else frame)
    for at, field in enumerate(table.schema):
        column = table.column(at)
        if pa.types.is_dictionary(field.type):
            parts = [(as_arrow({"": part.dictionary}).column(0), part.indices) for part in column.chunks]
            chunks = [chunk for levels, codes in parts for chunk in levels.take(codes).chunks]
            table = table.set_column(at, field.name, pa.chunked_array(chunks or [[]]))
        elif pa.types.is_string_view(field.type):
            table = table.set_column(at, field.name, column.cast(pa.large_string()))
    return table


def text_writer(put: Callable[[bytes], object], separator: str | None) -> Callable[[Frame], None]:
    """JSON Lines if there is no separator."""
    spell = partial(_delimited_lines, separator=separator) if separator else _json_lines
    needs_header = bool(separator)

    def write(frame: Frame) -> None:
        nonlocal needs_header
        table = as_arrow(frame)
        if needs_header:
            put(spell(as_arrow({name: [name] for name in table.column_names})))
            needs_header = False
        size = max(1, _SLICE_CELLS // max(1, table.num_columns))
        for lines in map_ahead(spell, (table.slice(start, size) for start in range(0, table.num_rows, size))):
            put(lines)

    return write


def _delimited_lines(table: pa.Table, separator: str) -> Any:
    import pyarrow as pa
    from pyarrow import csv

    columns = table.columns
    needs_quotes = False
    for at, column in enumerate(columns):
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            columns[at], is_awkward = _escaped(column, separator)
            needs_quotes |= is_awkward
    lines = pa.BufferOutputStream()
    options = csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if needs_quotes else "none"
    )
    csv.write_csv(pa.table(columns, table.column_names), lines, options)
    return lines.getvalue()


def _escaped(texts: pa.ChunkedArray, separator: str) -> tuple[pa.ChunkedArray, bool]:
    """With an apostrophe before what a spreadsheet would run, and whether any text needs quotes."""
    import pyarrow as pa
    import pyarrow.compute as pc

    awkward = f'["\r\n{re.escape(separator)}]'
    odd = texts.filter(pc.match_substring_regex(texts, rf"^[\s\pZ\pC]*[-+=@]|{awkward}")).unique().to_pylist()
    if formulas := list(filter(is_formula, odd)):
        marked = pc.utf8_replace_slice(texts, 0, 0, "'")
        texts = pc.if_else(pc.is_in(texts, pa.array(formulas, texts.type)), marked, texts)
    return texts, any(re.search(awkward, text) for text in odd)


def _json_lines(table: pa.Table) -> bytes:
    import pyarrow as pa

    # By way of text, since float32's 0.1 would otherwise gain digits.
    columns = [c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c for c in table.columns]
    return msgspec.json.Encoder(decimal_format="number").encode_lines(
        pa.table(columns, table.column_names).to_pylist()
    )
