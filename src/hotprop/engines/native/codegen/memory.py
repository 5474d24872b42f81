"""Typed addresses: how generated code reads and writes."""

from typing import NamedTuple

from llvmlite import ir

from hotprop.engines.native.codegen.control import either
from hotprop.engines.native.codegen.values import (
    ADDRESS,
    BOOL,
    FLOAT,
    INT,
    U32,
    VOID,
    Value,
    at_least,
    at_most,
    builder,
    constant,
    integer,
    intrinsic,
    lane_numbers,
    lanes,
    vector_of,
)

CACHE_LINE, CACHE_LINE_FLOATS = 64, 16
_ANY_ALIGNMENT = 1  # a user's array may start anywhere


class Pointer:
    """Adding to a pointer moves it by whole elements."""

    def __init__(self, raw: ir.Value, element: ir.Type = FLOAT) -> None:
        self.raw, self.element = raw, element

    @classmethod
    def at_address(cls, address: Value, element: ir.Type = FLOAT) -> Pointer:
        return cls(builder().inttoptr(address.raw, ADDRESS), element)

    @classmethod
    def on_stack(cls, element: ir.Type, count: int) -> Pointer:
        with builder().goto_entry_block():
            memory = builder().alloca(element, count)
        memory.align = 64
        memory.type = ADDRESS
        return cls(memory, element)

    @property
    def address(self) -> Value:
        return Value(builder().ptrtoint(self.raw, INT))

    def of(self, element: ir.Type) -> Pointer:
        return Pointer(self.raw, element)

    def __add__(self, offset: Value | int) -> Pointer:
        return Pointer(
            builder().gep(self.raw, [integer(offset).raw], source_etype=self.element), self.element
        )

    def __getitem__(self, offset: Value | int) -> Value:
        return Value(builder().load((self + offset).raw, typ=self.element, align=_ANY_ALIGNMENT))

    def __setitem__(self, offset: Value | int, value: Value) -> None:
        (self + offset).store(value)

    def store(self, value: Value) -> None:
        builder().store(value.raw, self.raw, align=_ANY_ALIGNMENT)

    def vector(self, count: int | None = None) -> Value:
        kind = ir.VectorType(self.element, count or lanes())
        return Value(builder().load(self.raw, typ=kind, align=_ANY_ALIGNMENT))

    def partial_vector(self, count: Value) -> Value:
        """The first `count` lanes, then zeros. Memory past them is not touched."""
        zeros = constant(0, self.element, lanes())
        return intrinsic(
            "masked.load", zeros.raw.type, Value(self.raw), _alignment(), first_lanes(count), zeros
        )

    def store_partial(self, value: Value, count: Value) -> None:
        """A masked store is slow without AVX-512, so a whole vector doesn't take one."""
        for is_whole in either(count >= lanes()):
            if is_whole:
                self.store(value)
            else:
                intrinsic("masked.store", VOID, value, Value(self.raw), _alignment(), first_lanes(count))

    def gather(self, offsets: list[Value]) -> Value:
        return vector_of([self[offset] for offset in offsets])

    def gather_pairs(self, offsets: list[Value]) -> list[Value]:
        """The floats at `offsets`, and those just after them."""
        count = len(offsets)
        pairs = [(self + offset).of(INT)[0] for offset in offsets]
        low, high = (
            vector_of(half).reinterpreted(FLOAT, count) for half in (pairs[: count // 2], pairs[count // 2 :])
        )
        return [low.shuffled(range(side, 2 * count, 2), high) for side in (0, 1)]

    def prefetch(self, to_write: bool = False) -> None:
        """Start bringing this line into cache. Any address will do: a prefetch never faults."""
        purpose, keep_close, data = (constant(flag, U32) for flag in (int(to_write), 3, 1))
        intrinsic("prefetch", VOID, Value(self.raw), purpose, keep_close, data)


class Matrix(NamedTuple):
    """Float32 rows, `stride` floats apart."""

    start: Pointer
    stride: Value

    def at(self, row: Value | int, column: Value | int = 0) -> Pointer:
        return self.start + (self.stride * row + column)


def first_lanes(count: Value) -> Value:
    return lane_numbers() < at_least(at_most(count, lanes()), 0).to(U32)


def any_lane(condition: Value) -> Value:
    return intrinsic("vector.reduce.or", BOOL, condition)


def words(address: Value) -> Pointer:
    return Pointer.at_address(address, INT)


def _alignment() -> Value:
    return constant(_ANY_ALIGNMENT, U32)
