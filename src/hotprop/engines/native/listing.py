"""A planned training step as text, for people who read or change the engine."""

import textwrap
from typing import Any, Protocol

import numpy as np

from hotprop.cores import check_threads
from hotprop.engines import choose_engine
from hotprop.engines.contract import StepConfig
from hotprop.engines.native.arena import Address, Arena, MatrixRef
from hotprop.engines.native.codegen.target import current_target
from hotprop.engines.native.input_layout import InputLayout
from hotprop.engines.native.kernels.records import Record, fields_of
from hotprop.engines.native.program import Call, Program
from hotprop.engines.native.step import StepPlan
from hotprop.engines.native.weights import Weights
from hotprop.errors import SettingError
from hotprop.formulas.architecture import Architecture
from hotprop.formulas.optimizers import Adam, Optimizer
from hotprop.formulas.tracing import Graph

LINE_WIDTH = 100


class HasArchitecture(Protocol):
    """A `Network`, which lies in a layer above the engines."""

    architecture: Architecture


def format_step(
    network: HasArchitecture, batch_size: int, *, optimizer: Optimizer | None = None, threads: int = 1
) -> str:
    """Each thread's kernel calls for one step on dense float32 rows, with Adam unless told otherwise.

    An address is shown as a buffer's name plus an offset in floats, and a matrix as `address/stride`.
    """
    architecture = network.architecture
    choose_engine("native", architecture)  # raises the reason, if the engine can't run this network
    check_threads(threads)
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise SettingError(f"batch_size must be a whole number of at least 1, not {batch_size!r}.")
    config = StepConfig(optimizer or Adam(), batch_size, threads=threads)
    program = Program(current_target(), Arena(architecture.size), threads)
    weights = Weights(architecture, program.target, program.arena, config.optimizer.slots, threads)
    StepPlan(program, weights, config, InputLayout(np.dtype(np.float32)), architecture.task.has_class_indices)
    return format_program(program)


def format_program(program: Program) -> str:
    """All of the program's addresses must be in its own arena, as a training step's are."""
    lines = []
    for thread, calls in enumerate(program.calls):
        lines.append(f"thread {thread}")
        for call in calls:
            lines += ["  barrier"] if call is None else _call_lines(call, program)
    return "\n".join(lines)


def _call_lines(call: Call, program: Program) -> list[str]:
    """The kernel and its options, then its record, with each nested record on lines of its own."""
    options = (f"{name}={_value(value, program)}" for name, value in call.routine.options)
    lines = [" ".join([f"  {call.routine.name}", *options])]
    nested = {name: value for name, value in call.record.values.items() if isinstance(value, Record)}
    paragraphs = [f"{name}: {_fields(record, program)}" for name, record in nested.items()]
    for paragraph in _fields(call.record, program), *paragraphs:
        lines += textwrap.wrap(paragraph, LINE_WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 10)
    return lines


def _fields(record: Record, program: Program) -> str:
    values = ((name, record.values[name]) for name in fields_of(record.kind))
    return " ".join(
        f"{name}={_value(value, program)}" for name, value in values if not isinstance(value, Record)
    )


def _value(value: Any, program: Program) -> str:
    match value:
        case MatrixRef(address, stride):
            return f"{program.arena.name_of(address)}/{stride}"
        case Address():
            return program.arena.name_of(value)
        case range():
            return f"{value.start}:{value.stop}"
        case Graph():
            return f"<{len(value.nodes) - value.inputs} operations>"
        case int():
            return program.routine_names().get(value, str(value))
    return str(value)
