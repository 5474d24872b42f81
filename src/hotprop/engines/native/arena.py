"""The engine's own memory: zeroed, aligned, and padded so that kernels need no edge cases."""

import ctypes
from typing import NamedTuple

import numpy as np

from hotprop.engines.native.codegen.memory import CACHE_LINE_FLOATS
from hotprop.formulas import Array, Floats

FLOAT_BYTES = 4
HUGE_PAGE_FLOATS = 2**19


class Address(int):
    """Passed to a kernel, it arrives as a `Pointer`. Its own type keeps it from being mistaken for a size."""

    __slots__ = ()


class MatrixRef(NamedTuple):
    """Where a matrix lies. Passed to a kernel, it arrives as a `Matrix`."""

    address: Address
    stride: int

    def at(self, row: int, column: int = 0) -> MatrixRef:
        return MatrixRef(Address(self.address + FLOAT_BYTES * (row * self.stride + column)), self.stride)

    def view(self, rows: int, columns: int) -> Floats:
        """Valid for as long as the arena is."""
        memory = (ctypes.c_float * (rows * self.stride)).from_address(self.address)
        return np.ctypeslib.as_array(memory).reshape(rows, self.stride)[:, :columns]


def matrix_ref(array: Array) -> MatrixRef:
    return MatrixRef(Address(array.ctypes.data), array.shape[-1])


def whole_lines(floats: int) -> int:
    return -(-floats // CACHE_LINE_FLOATS) * CACHE_LINE_FLOATS


def odd_lines(floats: int) -> int:
    """Rows an odd number of cache lines apart spread over every set of the cache."""
    return whole_lines(floats) | CACHE_LINE_FLOATS


class Arena:
    def __init__(self, expected_floats: int) -> None:
        # NumPy asks for huge pages from 4 MB up. They spare TLB misses and uneven use of the L2 cache.
        is_large = expected_floats > HUGE_PAGE_FLOATS // 4
        self._alignment = HUGE_PAGE_FLOATS if is_large else CACHE_LINE_FLOATS
        self._slab_floats = max(expected_floats, self._alignment)
        self._slabs: list[Floats] = []
        self._names: dict[Address, str] = {}
        self._next = self._end = 0

    def floats(self, count: int, name: str) -> Address:
        """The address of `count` zeros, which start a cache line."""
        address = self._allocate(count)
        self._names[address] = name
        return address

    def matrix(self, rows: int, columns: int, name: str) -> MatrixRef:
        stride = odd_lines(columns)
        return MatrixRef(self.floats(rows * stride, name), stride)

    def copy_of(self, array: Array, name: str) -> Address:
        address = self.floats(array.nbytes // FLOAT_BYTES, name)
        ctypes.memmove(address, array.tobytes(), array.nbytes)
        return address

    def name_of(self, address: Address) -> str:
        """For people: the allocation that holds one of this arena's addresses, and how many floats in."""
        start = max(start for start in self._names if start <= address)
        offset = (address - start) // FLOAT_BYTES
        return f"{self._names[start]}+{offset}" if offset else self._names[start]

    def _allocate(self, count: int) -> Address:
        count = whole_lines(max(count, 1))
        if self._next + count * FLOAT_BYTES > self._end:
            slab = np.zeros(max(count, self._slab_floats) + self._alignment, np.float32)
            self._slabs.append(slab)
            start = slab.ctypes.data
            self._next = start + -start % (self._alignment * FLOAT_BYTES)
            self._end = start + slab.nbytes
        address = Address(self._next)
        self._next += count * FLOAT_BYTES
        return address


class SharedArena(Arena):
    """For networks that run in turn. They share matrices of one name and size, to spare the cache."""

    def __init__(self, expected_floats: int) -> None:
        super().__init__(expected_floats)
        self._matrices: dict[tuple[int, int, str], MatrixRef] = {}

    def matrix(self, rows: int, columns: int, name: str) -> MatrixRef:
        if (rows, columns, name) not in self._matrices:
            self._matrices[rows, columns, name] = super().matrix(rows, columns, name)
        return self._matrices[rows, columns, name]
