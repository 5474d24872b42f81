"""A kernel's arguments as 64-bit words: how the planner writes them, and how the kernel reads them back.

Both sides follow one definition, a `NamedTuple`, whose annotations say what each field takes:

    the kernel reads       the planner gives       words
    Value                  a whole number          1
    Pointer                an Address              1
    Matrix                 a MatrixRef             2
    Span, BatchRows        a range                 2
    another NamedTuple     a Record of that type   those of its fields
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from hotprop.engines.native.arena import Address, MatrixRef
from hotprop.engines.native.codegen.control import loop
from hotprop.engines.native.codegen.memory import Matrix, Pointer
from hotprop.engines.native.codegen.values import Value, at_most


class Span(NamedTuple):
    start: Value
    stop: Value

    def each(self, step: int = 1) -> AbstractContextManager[Value]:
        return loop(self.start, self.stop, step)


class BatchRows(Span):
    """Rows of the batch. A kernel gets them cut short where the batch is short."""


_INTEGERS = int, np.integer, np.bool_
_EXPECTED: dict[type, str] = {
    Value: "a whole number",
    Pointer: "an Address",
    Matrix: "a MatrixRef",
    Span: "a range",
    BatchRows: "a range",
}


class Record:
    """Values for the fields of `kind`. They are checked here, since machine code would trust any word."""

    __slots__ = "kind", "values", "words"

    def __init__(self, kind: type, /, **values: Any) -> None:
        fields = fields_of(kind)
        if values.keys() != fields.keys():
            missing = [f"{name} is missing" for name in fields if name not in values]
            unknown = [f"{name} is unknown" for name in values if name not in fields]
            raise TypeError(f"{kind.__name__} takes {', '.join(fields)}: {', '.join(missing + unknown)}.")
        words: list[int] = []
        for name, field in fields.items():
            value = values[name]
            given = type(value)
            if field is Value and given is not Address and isinstance(value, _INTEGERS):
                words.append(int(value))
            elif field is Pointer and given is Address:
                words.append(value)
            elif field is Matrix and given is MatrixRef:
                words += value.address, value.stride
            elif (field is Span or field is BatchRows) and given is range:
                words += value.start, value.stop
            elif given is Record and value.kind is field:
                words += value.words
            else:
                expected = _EXPECTED.get(field, f"a Record of {field.__name__}")
                got = f"Record of {value.kind.__name__}" if given is Record else given.__name__
                raise TypeError(f"{kind.__name__} takes {expected} for {name}, but got {got}.")
        self.kind = kind
        self.values = values
        self.words = words


@cache
def fields_of(kind: type) -> dict[str, type]:
    return get_type_hints(kind)


def read_record(kind: type, words: Iterator[Value], batch_size: Value) -> Any:
    """Write the instructions that load a `kind` from the next words."""
    if kind is Value:
        return next(words)
    if kind is Pointer:
        return Pointer.at_address(next(words))
    if kind is BatchRows:
        return BatchRows(next(words), at_most(next(words), batch_size))
    return kind(*(read_record(field, words, batch_size) for field in fields_of(kind).values()))
