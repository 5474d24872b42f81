"""Loops, branches and variables of generated code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from llvmlite import ir

from hotprop.engines.native.codegen.values import (
    BOOL,
    INT,
    VOID,
    Value,
    builder,
    constant,
    integer,
    intrinsic,
    target,
)


class Variable:
    """A value that changes inside a loop. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        with builder().goto_entry_block():
            self._slot = builder().alloca(initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(builder().load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        builder().store(new.raw, self._slot)


@contextmanager
def while_below(counter: Variable, stop: Value | int) -> Iterator[Value]:
    """Repeat the block, which must advance `counter`, until that reaches `stop`."""
    write = builder()
    body, done = write.append_basic_block(), write.append_basic_block()
    write.cbranch((counter.value < stop).raw, body, done)
    write.position_at_end(body)
    yield counter.value
    write.cbranch((counter.value < stop).raw, body, done)
    write.position_at_end(done)


@contextmanager
def loop(start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
    """`for index in range(start, stop, step)`, with a positive step."""
    counter = Variable(integer(start))
    with while_below(counter, stop) as index:
        yield index
        counter.value = index + step


@contextmanager
def each_bit(word: Value) -> Iterator[Value]:
    """Loop over the places of the bits that are set, from the lowest."""
    write, left = builder(), Variable(word)
    body, done = write.append_basic_block(), write.append_basic_block()
    write.cbranch(word.equals(0).raw, done, body)
    write.position_at_end(body)
    yield intrinsic("cttz", INT, left.value, constant(1, BOOL))
    left.value &= left.value - 1
    write.cbranch(left.value.equals(0).raw, done, body)
    write.position_at_end(done)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with builder().if_then(condition.raw):
        yield


def either(condition: Value) -> Iterator[bool]:
    """`for holds in either(condition)` writes the loop's body twice, once for each branch."""
    with builder().if_else(condition.raw) as branches:
        for holds, branch in zip((True, False), branches, strict=True):
            with branch:
                yield holds


def cases(value: Value, choices: Iterable[int]) -> Iterator[int]:
    """`for choice in cases(value, choices)` writes the loop's body once for each, behind one jump."""
    write = builder()
    done = write.append_basic_block()
    switch = write.switch(value.raw, done)
    for choice in choices:
        write.position_at_end(write.append_basic_block())
        switch.add_case(choice, write.block)
        yield choice
        write.branch(done)
    write.position_at_end(done)


def call(address: Value, *arguments: Value) -> None:
    """Call native code that takes 64-bit integers."""
    signature = ir.FunctionType(VOID, [INT] * len(arguments))
    function = builder().inttoptr(address.raw, signature.as_pointer())
    builder().call(function, [argument.raw for argument in arguments])


def computed_now(vector: Value) -> Value:
    """The same vector, which the compiler may not put off computing. It costs nothing at run time."""
    return instruction("", "=v,0" if target().is_x86 else "=w,0", vector)


def instruction(text: str, constraints: str, *operands: Value) -> Value:
    """Inline assembly, which stays where it is written. Its result has the type of its last operand."""
    signature = ir.FunctionType(operands[-1].raw.type, [each.raw.type for each in operands])
    raw = [each.raw for each in operands]
    return Value(builder().asm(signature, text, constraints, raw, side_effect=True))
