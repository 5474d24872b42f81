"""What the formulas need in order to compute with tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from hotprop.formulas import Value
from hotprop.formulas.noise import UNIFORM_STEPS, draw
from hotprop.formulas.tracing import ARITHMETIC, COMPARISONS, Graph

_OPERATIONS: dict[str, Callable[..., Value]] = {
    **{name: getattr(torch, name) for name in (*ARITHMETIC, *COMPARISONS, "where")},
    "equal": torch.eq,  # torch.equal compares whole tensors
    "row_sum": partial(torch.sum, dim=-1, keepdim=True),
    "row_max": partial(torch.amax, dim=-1, keepdim=True),
}
_LOW_32_BITS = 2**32 - 1


class Backend:
    def __init__(self, device: torch.device, dtype: np.dtype[Any]) -> None:
        self.device, self.dtype = device, getattr(torch, dtype.name)
        # Each constant is made once, in the warm-up, and kept: a captured graph refers to it by address.
        self.constant = cache(partial(torch.full, (), dtype=self.dtype, device=device))
        self._operations = _OPERATIONS | {"constant": self.constant}

    def evaluate(self, formula: Graph, *inputs: Tensor) -> list[Tensor]:
        return formula.evaluate(self._operations, *inputs)

    def numbers(self, values: Any) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), dtype=self.dtype, device=self.device)

    def indices(self, values: Any) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), dtype=torch.int64, device=self.device)

    def uniform(self, keys: Tensor, rows: int, columns: int) -> Tensor:
        """Each member's table of random numbers from 0 to 1: the same as every other engine draws."""
        row, column = (torch.arange(count, device=self.device) for count in (rows, columns))
        drawn: Tensor = draw(_Words(keys), row[:, None], column, columns).bits
        return drawn.to(self.dtype) / UNIFORM_STEPS


def split(place: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
    """`interpolation.split`, given the last index. Even for a NaN, the index is in range."""
    inside = torch.minimum(place.clamp(min=0), last)
    before = torch.minimum(inside.nan_to_num().floor(), last - 1)
    return before.long(), inside - before


@dataclass
class _Words:
    """Unsigned 32-bit integers, held in int64 because PyTorch's uint32 has no arithmetic."""

    bits: Tensor

    def __add__(self, other: Tensor) -> _Words:
        return _Words((self.bits + other) & _LOW_32_BITS)

    def __mul__(self, factor: int) -> _Words:
        signed = factor - 2**32 * (factor >= 2**31)  # the same low bits, with no overflow
        return _Words((self.bits * signed) & _LOW_32_BITS)

    def __xor__(self, other: Self) -> _Words:
        return _Words(self.bits ^ other.bits)

    def __rshift__(self, places: int) -> _Words:
        return _Words(self.bits >> places)
