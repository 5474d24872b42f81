"""LLVM values with Python's operators. Using one writes an instruction into the function being built."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from llvmlite import ir

from hotprop.engines.native.codegen.target import Target

BOOL, BYTE, U32, INT = (ir.IntType(bits) for bits in (1, 8, 32, 64))
FLOAT = ir.FloatType()
ADDRESS = ir.PointerType()
VOID = ir.VoidType()


class _BFloatType(ir.Type):  # type: ignore[misc]
    """llvmlite has no name for LLVM's bfloat."""

    def _to_string(self) -> str:
        return "bfloat"


BFLOAT = _BFloatType()


class Writing(NamedTuple):
    builder: ir.IRBuilder
    target: Target


WRITING: ContextVar[Writing] = ContextVar("writing")


def builder() -> ir.IRBuilder:
    return WRITING.get().builder


def target() -> Target:
    return WRITING.get().target


def lanes() -> int:
    return target().lanes


class Value:
    """A scalar or a vector of float32, of signed 64-bit integers, or of unsigned 32-bit integers.

    Python numbers and scalars are converted and broadcast to match the other operand.
    """

    def __init__(self, raw: ir.Value) -> None:
        self.raw = raw

    @property
    def count(self) -> int:
        """The number of lanes, or 0 for a scalar."""
        return int(self.raw.type.count) if isinstance(self.raw.type, ir.VectorType) else 0

    @property
    def element(self) -> ir.Type:
        return self.raw.type.element if self.count else self.raw.type

    def shaped(self, element: ir.Type) -> ir.Type:
        return ir.VectorType(element, self.count) if self.count else element

    def broadcast(self, count: int | None = None) -> Value:
        count = lanes() if count is None else count
        if self.count or not count:
            return self
        return constant(None, self.element, count).with_lane(0, self).shuffled([0] * count)

    def lane(self, index: int) -> Value:
        return Value(builder().extract_element(self.raw, U32(index)))

    def with_lane(self, index: int, scalar: Value) -> Value:
        return Value(builder().insert_element(self.raw, scalar.raw, U32(index)))

    def shuffled(self, order: Sequence[int], second: Value | None = None) -> Value:
        mask = ir.Constant(ir.VectorType(U32, len(order)), list(order))
        return Value(builder().shuffle_vector(self.raw, (self if second is None else second).raw, mask))

    def to(self, element: ir.Type, signed: bool = True) -> Value:
        """The same number as another type. Floats round towards zero."""
        write = builder()
        source = self.element
        if source == element:
            return self
        if isinstance(source, ir.IntType) and isinstance(element, ir.IntType):
            convert = write.trunc if element.width < source.width else write.sext if signed else write.zext
        elif isinstance(source, ir.IntType):
            convert = write.sitofp if signed else write.uitofp
        else:
            convert = write.fptosi if isinstance(element, ir.IntType) else write.fptrunc
        return Value(convert(self.raw, self.shaped(element)))

    def bits_as(self, element: ir.Type) -> Value:
        return Value(builder().bitcast(self.raw, self.shaped(element)))

    def reinterpreted(self, element: ir.Type, count: int) -> Value:
        return Value(builder().bitcast(self.raw, ir.VectorType(element, count)))

    def _arithmetic(self, other: Operand, on_integers: str, on_floats: str = "", swap: bool = False) -> Value:
        left, right = matched(other, self) if swap else matched(self, other)
        if self.element == FLOAT:  # "contract" allows fused multiply-adds, and nothing else
            return Value(getattr(builder(), on_floats)(left.raw, right.raw, flags=["contract"]))
        return Value(getattr(builder(), on_integers)(left.raw, right.raw))

    def compare(self, relation: str, other: Operand) -> Value:
        """False where either side is NaN."""
        left, right = matched(self, other)
        compare = builder().fcmp_ordered if self.element == FLOAT else builder().icmp_signed
        return Value(compare(relation, left.raw, right.raw))

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic(other, "add", "fadd")

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic(other, "sub", "fsub")

    def __rsub__(self, other: Operand) -> Value:
        return self._arithmetic(other, "sub", "fsub", swap=True)

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic(other, "mul", "fmul")

    def __truediv__(self, other: Operand) -> Value:
        return self._arithmetic(other, "", "fdiv")

    def __rtruediv__(self, other: Operand) -> Value:
        return self._arithmetic(other, "", "fdiv", swap=True)

    def __floordiv__(self, other: Operand) -> Value:
        return self._arithmetic(other, "udiv")

    def exactly_divided(self, divisor: int) -> Value:
        """Unlike `//`, this is right for negative numbers too."""
        return self._arithmetic(divisor, "sdiv")

    def __and__(self, other: Operand) -> Value:
        return self._arithmetic(other, "and_")

    def __or__(self, other: Operand) -> Value:
        return self._arithmetic(other, "or_")

    def __xor__(self, other: Operand) -> Value:
        return self._arithmetic(other, "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self._arithmetic(other, "shl")

    def __rshift__(self, other: Operand) -> Value:
        return self._arithmetic(other, "lshr")

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return Value(builder().fneg(self.raw)) if self.element == FLOAT else 0 - self

    def __lt__(self, other: Operand) -> Value:
        return self.compare("<", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("<=", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare(">", other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare(">=", other)

    def equals(self, other: Operand) -> Value:
        return self.compare("==", other)

    def __bool__(self) -> bool:
        raise TypeError("A generated value isn't known until the kernel runs: use `when` or `select`.")

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Value | int | float


def constant(number: Any, element: ir.Type = FLOAT, count: int = 0) -> Value:
    if number is not None and element == FLOAT:
        number = float(number)
    if not count:
        return Value(ir.Constant(element, number))
    return Value(ir.Constant(ir.VectorType(element, count), None if number is None else [number] * count))


def full(number: float) -> Value:
    return constant(number, FLOAT, lanes())


def integer(number: Value | int) -> Value:
    return number if isinstance(number, Value) else constant(number, INT)


def lane_numbers(count: int | None = None) -> Value:
    count = count or lanes()
    return Value(ir.Constant(ir.VectorType(U32, count), list(range(count))))


def vector_of(scalars: Sequence[Value]) -> Value:
    vector = constant(None, scalars[0].element, len(scalars))
    for index, scalar in enumerate(scalars):
        vector = vector.with_lane(index, scalar)
    return vector


def matched(*operands: Operand, count: int = 0) -> list[Value]:
    values = [operand for operand in operands if isinstance(operand, Value)]
    element = values[0].element if values else FLOAT
    count = max([count, *(value.count for value in values)])
    return [x.broadcast(count) if isinstance(x, Value) else constant(x, element, count) for x in operands]


def select(condition: Value, yes: Operand, no: Operand) -> Value:
    return Value(builder().select(condition.raw, *(x.raw for x in matched(yes, no, count=condition.count))))


def at_most(x: Value, limit: Operand) -> Value:
    """NaN stays NaN."""
    return select(x > limit, limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    """NaN stays NaN."""
    return select(x < limit, limit, x)


def intrinsic(name: str, result: ir.Type, *arguments: Value) -> Value:
    """Call one of LLVM's built-in functions. LLVM works out the overload from the arguments' types."""
    signature = ir.FunctionType(result, [argument.raw.type for argument in arguments])
    module = builder().module
    overload = "".join(filter(str.isalnum, str(signature)))
    if name == "cttz":  # LLVM 20 aborts if it has to work this one out
        overload = str(result)
    unique = f"llvm.{name}" if name.startswith(("x86.", "aarch64.")) else f"llvm.{name}.{overload}"
    function = module.globals.get(unique) or ir.Function(module, signature, unique)
    return Value(builder().call(function, [argument.raw for argument in arguments]))
