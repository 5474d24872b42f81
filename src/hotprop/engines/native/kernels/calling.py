"""The one calling convention that every kernel shares, and the @kernel decorator."""

import ctypes
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, get_type_hints

from hotprop.engines.native.codegen.compiler import Routine
from hotprop.engines.native.codegen.control import loop, when
from hotprop.engines.native.codegen.memory import Pointer, any_lane, words
from hotprop.engines.native.codegen.values import INT, U32, Value, at_most, integer, select


class Run(ctypes.Structure):
    """What one native call works on: addresses (0 where there is none) and counts."""

    keep_alive: object  # keeps the memory behind the addresses alive

    _fields_ = [
        (name, ctypes.c_int64)
        for name in (
            *("inputs", "row_stride", "column_stride"),  # strides are in bytes
            *("csr_indices", "csr_indptr"),
            *("targets", "weights"),
            *("order", "count", "batch_size"),  # without an order, examples come as they lie
            *("keys", "settings", "settings_stride"),
            "results",
            "steps",
            *("is_queued", "next_step", "steps_done"),  # a queued step goes to whichever thread is free
            "not_finite",  # set by kernels
            "abandoned",  # set by Python, to release threads that wait for one that never started
        )
    ]


class Setting:
    """The columns of a step's row of settings."""

    INPUT_SCALE, INPUT_SHIFT, SMOOTHING, DROPOUT, DISTORTION, UPDATES = range(6)


class Step:
    """A kernel's view of the run, and of the current batch."""

    def __init__(self, run: Value, index: Value) -> None:
        self.run = run
        self.index = index
        self.first = index * self["batch_size"]
        self.size = at_most(self["count"] - self.first, self["batch_size"])

    def field(self, name: str) -> Pointer:
        return words(self.run + getattr(Run, name).offset)

    def __getitem__(self, name: str) -> Value:
        return self.field(name)[0]

    def pointer(self, name: str) -> Pointer:
        return Pointer.at_address(self[name])

    def example_finder(self) -> Callable[[Value], Value]:
        """From a row of the batch to the number of its example."""
        order = self["order"]
        # Without an order, the look-up reads a harmless word of the run instead of branching.
        places = words(select(order > 0, order, self.run))
        spacing = (order > 0).to(INT, signed=False)
        return lambda row: select(order > 0, places[(self.first + row) * spacing], self.first + row)

    @property
    def settings(self) -> Pointer:
        return self.pointer("settings") + self.index * self["settings_stride"]

    def setting(self, column: int) -> Value:
        return self.settings[column].broadcast()

    @property
    def key(self) -> Value:
        return self.pointer("keys").of(U32)[self.index]

    def flag_non_finite(self, nan_probe: Value) -> None:
        """`nan_probe` is a sum of x × 0, which is NaN exactly when some x was NaN or infinite."""
        with when(any_lane(~nan_probe.equals(0))):
            self.field("not_finite").store(integer(1))


class Span(NamedTuple):
    start: Value
    stop: Value

    def each(self, step: int = 1) -> AbstractContextManager[Value]:
        return loop(self.start, self.stop, step)


class BatchRows(Span):
    """Rows of the batch. A kernel gets them cut short where the batch is short."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function that writes a kernel's body.

    After the `Step`, its positional parameters are read from a call's words at run time, as their annotations
    say. Its keyword parameters are fixed when it is compiled.
    """

    body: Callable[..., None]

    @cached_property
    def kinds(self) -> list[type]:
        parameters = list(inspect.signature(self.body, eval_str=True).parameters.values())[1:]
        return [parameter.annotation for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY]

    @cached_property
    def word_count(self) -> int:
        return sum(map(_word_count, self.kinds))

    def routine(self, options: dict[str, Any]) -> Routine:
        return Routine(f"{self.body.__module__}.{self.body.__name__}", self._write, 3, tuple(options.items()))

    def _write(self, arguments: Value, run: Value, index: Value, **options: Any) -> None:
        step = Step(run, index)
        supply = (words(arguments)[position] for position in count())
        self.body(step, *(_read(kind, supply, step) for kind in self.kinds), **options)


kernel = Kernel


def _word_count(kind: type) -> int:
    return 1 if kind in (Value, Pointer) else sum(map(_word_count, _parts(kind)))


def _read(kind: type, supply: Iterator[Value], step: Step) -> Any:
    if kind is Value:
        return next(supply)
    if kind is Pointer:
        return Pointer.at_address(next(supply))
    if kind is BatchRows:
        return BatchRows(next(supply), at_most(next(supply), step.size))
    return kind(*(_read(part, supply, step) for part in _parts(kind)))


def _parts(kind: type) -> list[type]:
    return list(get_type_hints(kind).values())
