"""The one calling convention that every kernel shares, and the @kernel decorator."""

import ctypes
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, cast, get_type_hints

from hotprop.engines.native.codegen.compiler import Routine
from hotprop.engines.native.codegen.control import when
from hotprop.engines.native.codegen.memory import Matrix, Pointer, any_lane, words
from hotprop.engines.native.codegen.values import INT, U32, Value, at_most, integer, lanes, select
from hotprop.engines.native.kernels.records import Record, read_record


class Run(ctypes.Structure):
    """What one native call works on: addresses (0 where there is none) and counts."""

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
            *("is_queued", "next_step"),  # a queued step goes to whichever thread is free
            "not_finite",  # set by kernels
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

    @property
    def padded_size(self) -> Value:
        return (self.size + (lanes() - 1)) & -lanes()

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
    def inputs(self) -> Matrix:
        """The batch's rows, if they are float32 and come as they lie."""
        stride = self["row_stride"].exactly_divided(4)
        return Matrix(self.pointer("inputs") + self.first * stride, stride)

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


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function that writes a kernel's body.

    After the `Step`, its positional parameters are the fields of its record, which it reads at run time. Its
    keyword parameters are its options, which are fixed when it is compiled.
    """

    body: Callable[..., None]

    @cached_property
    def name(self) -> str:
        return f"{self.body.__module__.rpartition('.')[2]}.{self.body.__name__}"

    @cached_property
    def record_type(self) -> type:
        _, *names = inspect.getfullargspec(self.body).args
        kinds = get_type_hints(self.body)
        fields = [(name, kinds[name]) for name in names]
        return cast(Callable[..., type], NamedTuple)(self.body.__name__, fields)

    @cached_property
    def option_names(self) -> list[str]:
        return inspect.getfullargspec(self.body).kwonlyargs

    def bind(self, arguments: dict[str, Any]) -> tuple[Routine, Record]:
        """The code that a call with these arguments runs, and the record that it reads."""
        fields = arguments.copy()
        try:
            options = {name: fields.pop(name) for name in self.option_names}
        except KeyError as error:
            raise TypeError(f"{self.body.__name__} needs the option {error}.") from None
        return self.routine(options), Record(self.record_type, **fields)

    def routine(self, options: dict[str, Any]) -> Routine:
        return Routine(self.name, self._write, 3, tuple(options.items()))

    def _write(self, arguments: Value, run: Value, index: Value, **options: Any) -> None:
        step = Step(run, index)
        loads = (words(arguments)[position] for position in count())
        self.body(step, *read_record(self.record_type, loads, step.size), **options)


kernel = Kernel
