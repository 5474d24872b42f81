"""How native threads wait for each other: they spin briefly, then give the core away."""

from collections.abc import Callable

from hotprop.engines.native.codegen.control import Variable, call, either, while_below
from hotprop.engines.native.codegen.memory import Pointer
from hotprop.engines.native.codegen.values import (
    INT,
    VOID,
    Value,
    builder,
    integer,
    intrinsic,
    select,
    target,
)

FOR_EVER = 2**62


def wait(has_come: Callable[[], Value], spins: Value, give_way: Value, turns: int = FOR_EVER) -> None:
    """Until the condition holds, or until the system's function `give_way` was called `turns` times."""
    tries = Variable(select(has_come(), integer(turns), 0 - spins))
    with while_below(tries, turns) as tried:
        for should_spin in either(tried < 0):
            if not should_spin:
                call(give_way)
            elif target().is_x86:
                intrinsic("x86.sse2.pause", VOID)
        tries.value = select(has_come(), turns, tried + 1)


def shared(word: Pointer) -> Value:
    """Reading it also shows what its writer wrote before it."""
    return Value(builder().load_atomic(word.raw, "acquire", 8, typ=INT))


def fetch_and_increment(word: Pointer) -> Value:
    return Value(builder().atomic_rmw("add", word.raw, integer(1).raw, "acq_rel"))


def exchange(word: Pointer, new: int) -> Value:
    return Value(builder().atomic_rmw("xchg", word.raw, integer(new).raw, "acq_rel"))


def change(word: Pointer, old: int, new: int) -> Value:
    """Whether the word held `old`, in which case it now holds `new`."""
    result = builder().cmpxchg(word.raw, integer(old).raw, integer(new).raw, "acq_rel", "acquire")
    return Value(builder().extract_value(result, 1))
