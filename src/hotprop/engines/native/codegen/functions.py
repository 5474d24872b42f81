"""Vector forms of the operations that formulas use. Each is within a few units in the last place."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce

from llvmlite import ir

from hotprop.engines.native.codegen.control import computed_now, instruction
from hotprop.engines.native.codegen.values import (
    FLOAT,
    INT,
    U32,
    Value,
    at_least,
    at_most,
    builder,
    full,
    intrinsic,
    lanes,
    select,
    target,
)
from hotprop.formulas.tracing import Graph

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
LN2_HIGH = 0.693359375
LN2_LOW = math.log(2) - 0.693359375
ROUNDER = 1.5 * 2**23  # adding this leaves a float32 no bits for a fraction
EXPONENT_BIAS, FRACTION_BITS = 127, 23


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Coefficients come lowest power first."""
    return reduce(lambda total, c: total * x + c, reversed(coefficients[:-1]), full(coefficients[-1]))


def exp(x: Value) -> Value:
    """eˣ = 2ⁿ eʳ, where n is whole and |r| ≤ ½ ln 2. It is 0 below about −87.7 and infinite above 88.4."""
    x = at_most(at_least(x, -88.0), 89.0)
    rounded = x * math.log2(math.e) + (ROUNDER + EXPONENT_BIAS)
    n = rounded - (ROUNDER + EXPONENT_BIAS)
    r = x - n * LN2_HIGH - n * LN2_LOW
    two_to_n = (rounded.bits_as(U32) << FRACTION_BITS).bits_as(FLOAT)
    return polynomial(r, [1 / math.factorial(power) for power in range(7)]) * two_to_n


def log(x: Value) -> Value:
    """With x = 2ⁿ m and m near 1, log x = n ln 2 + 2 artanh((m − 1) / (m + 1))."""
    root_half = 0x3F3504F3
    fraction = 2**FRACTION_BITS - 1
    bits = x.bits_as(U32) + ((EXPONENT_BIAS << FRACTION_BITS) - root_half)
    n = (bits >> FRACTION_BITS).to(FLOAT) - EXPONENT_BIAS
    m = ((bits & fraction) + root_half).bits_as(FLOAT)
    s = (m - 1) / (m + 1)
    result = n * math.log(2) + s * polynomial(s * s, [2 / odd for odd in (1, 3, 5, 7, 9)])
    special = select(x.equals(0), -math.inf, select(x > 0, x, math.nan))
    return select((x > 0) & (x < math.inf), result, special)


def tanh(x: Value) -> Value:
    decayed = exp(absolute(x) * -2)
    far = intrinsic("copysign", x.raw.type, (1 - decayed) / (1 + decayed), x)
    near = x * polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])  # where 1 − decayed cancels
    return select(absolute(x) < 0.25, near, far)


def absolute(x: Value) -> Value:
    return intrinsic("fabs", x.raw.type, x)


def _extreme(name: str, against_constant: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """NaN on either side gives NaN, as in NumPy. Against a constant, that takes one instruction."""

    def extreme(a: Value, b: Value) -> Value:
        a, b = (b, a) if isinstance(a.raw, ir.Constant) else (a, b)
        return against_constant(a, b) if isinstance(b.raw, ir.Constant) else intrinsic(name, a.raw.type, a, b)

    return extreme


def multiply_add(a: Value, b: Value, total: Value) -> Value:
    """Fused wherever the CPU can, so that every tile rounds alike."""
    return intrinsic("fmuladd", total.raw.type, a, b, total)


def accumulate(a: Value, b: Value, total: Value) -> Value:
    """`multiply_add`, at once and in `total`'s own register.

    Left to itself, LLVM loads all of a tile's operands first, or moves its sums about, and so spills them.
    """
    if target().name == "avx2":
        return instruction("vfmadd231ps $2, $1, $0", "=x,x,x,0", a, b, total)
    return computed_now(multiply_add(a, b, total))


OPERATIONS: dict[str, Callable[..., Value]] = {
    "constant": full,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": absolute,
    "maximum": _extreme("maximum", at_least),
    "minimum": _extreme("minimum", at_most),
    "sqrt": lambda x: intrinsic("sqrt", x.raw.type, x),
    "exp": exp,
    "log": log,
    "tanh": tanh,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Value.equals,
    "where": select,
}


def apply(formula: Graph, *inputs: Value) -> list[Value]:
    return formula.evaluate(OPERATIONS, *inputs)


def transposed(rows: list[Value]) -> list[Value]:
    """A square of lanes × lanes numbers, transposed by interleaving its halves log₂(lanes) times."""
    size = lanes()
    half = lanes() // 2
    if target().name == "avx2":  # which has no one-instruction interleave across a register's halves
        return _transposed_in_halves(rows)
    orders = [[start + lane // 2 + size * (lane % 2) for lane in range(size)] for start in (0, half)]
    for _ in range(size.bit_length() - 1):
        rows = [rows[row].shuffled(order, rows[row + half]) for row in range(half) for order in orders]
    return rows


def _transposed_in_halves(rows: list[Value]) -> list[Value]:
    low, high = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
    for _ in range(2):
        rows = [rows[row].shuffled(order, rows[row + 2]) for row in (0, 1, 4, 5) for order in (low, high)]
    halves = [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]]
    return [rows[row].shuffled(order, rows[row + 4]) for order in halves for row in range(4)]


def nonzero_bits(numbers: Value) -> Value:
    """A word with a bit for each lane that is not zero."""
    return Value(builder().bitcast((~numbers.equals(0)).raw, ir.IntType(lanes()))).to(INT, signed=False)


def merge_nans(zeros: Value, more: Value) -> Value:
    """Both hold 0 or NaN. This is their sum, without an addition's latency."""
    return (zeros.bits_as(U32) | more.bits_as(U32)).bits_as(FLOAT)


def split(place: Value, size: Value, whole: ir.Type) -> tuple[Value, Value]:
    """The index from 0 to size − 2 at or before `place`, and the distance past it. NaN counts as 0."""
    place = at_most(select(place > 0, place, 0), (size - 1).to(FLOAT))
    before = at_most(place.to(whole), (size - 2).to(whole))
    return before, place - before.to(FLOAT)
