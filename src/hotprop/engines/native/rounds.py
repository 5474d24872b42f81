"""Several one-thread programs that take turns for many rounds, all in one native call."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotprop.engines.native.kernels import replay
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.program import Program
from hotprop.formulas import Array

_RUN = np.dtype(Run)
_InTurn = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)


class Turns:
    """A program's run in each round: a copy of `run`, but for the `fields`, which have an entry a round."""

    def __init__(self, program: Program, run: Run, rounds: int, **fields: Any) -> None:
        self.program = program
        self.runs = np.frombuffer(bytearray(run) * rounds, _RUN)
        for name, values in fields.items():
            self.runs[name] = values


def addresses(array: Array) -> Array:
    """Of its entries along the first axis."""
    return np.asarray(array.ctypes.data + array.strides[0] * np.arange(len(array)))


def run_in_rounds(all_turns: Sequence[Turns]) -> None:
    first = all_turns[0]
    pairs = np.empty((len(first.runs), len(all_turns), 2), np.int64)
    for place, turns in enumerate(all_turns):
        pairs[:, place, 0], pairs[:, place, 1] = turns.program.words_of(0), addresses(turns.runs)
    each, in_turn = map(first.program.address_of, (replay.REPLAY, replay.REPLAY_IN_TURN))
    _InTurn(in_turn)(each, pairs.ctypes.data, pairs.size // 2)
