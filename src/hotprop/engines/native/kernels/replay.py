"""The native loop: for each step, make a list of kernel calls, with barriers between its stages."""

from collections.abc import Iterator
from contextlib import contextmanager

from hotprop.engines.native.codegen.compiler import Routine
from hotprop.engines.native.codegen.control import Variable, call, either, while_below
from hotprop.engines.native.codegen.memory import Pointer, words
from hotprop.engines.native.codegen.values import (
    INT,
    U32,
    VOID,
    Value,
    integer,
    intrinsic,
    select,
    target,
)
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.waiting import fetch_and_increment, shared, wait

# A program is 64-bit words: this header, then calls. A call is its length, its kernel's address (or BARRIER),
# and its arguments.
LENGTH, THREADS, COUNTER, SPINS, YIELD, HEADER = range(6)
BARRIER = 0


def _replay(program_address: Value, run: Value) -> None:
    program = words(program_address)
    is_queued, steps = (words(run + field.offset)[0] for field in (Run.is_queued, Run.steps))
    own = Pointer.on_stack(INT, 1)
    own[0] = integer(0)
    next_step = words(select(is_queued > 0, run + Run.next_step.offset, own.address))
    claimed = Variable(fetch_and_increment(next_step))
    with _flushing_subnormals(), while_below(claimed, steps) as step:
        position = Variable(integer(HEADER))
        with while_below(position, program[LENGTH]) as here:
            kernel = program[here + 1]
            for is_barrier in either(kernel.equals(BARRIER)):
                if is_barrier:
                    _barrier(program)
                else:
                    call(kernel, (program + here + 2).address, run, step)
            position.value = here + program[here]
        claimed.value = fetch_and_increment(next_step)


REPLAY = Routine("replay", _replay, arity=2)


def _barrier(program: Pointer) -> None:
    """Wait for every thread."""
    counter = words(program[COUNTER])
    threads = program[THREADS]
    goal = (fetch_and_increment(counter) // threads + 1) * threads
    wait(lambda: shared(counter) >= goal, program[SPINS], program[YIELD])


@contextmanager
def _flushing_subnormals() -> Iterator[None]:
    """Adam's moments decay into subnormal numbers, which are slow. The caller's flags are put back."""
    if target().is_x86:
        flush_results, flush_operands = 1 << 15, 1 << 6
        flags = Pointer.on_stack(U32, 2)
        intrinsic("x86.sse.stmxcsr", VOID, Value(flags.raw))
        flags[1] = flags[0] | (flush_results | flush_operands)
        intrinsic("x86.sse.ldmxcsr", VOID, Value((flags + 1).raw))
        yield
        intrinsic("x86.sse.ldmxcsr", VOID, Value(flags.raw))
    else:
        flush = 1 << 24
        saved = intrinsic("aarch64.get.fpcr", INT)
        intrinsic("aarch64.set.fpcr", VOID, saved | flush)
        yield
        intrinsic("aarch64.set.fpcr", VOID, saved)
