"""Several programs that take turns for many rounds, all in one native call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hotprop.engines.native import workers
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.program import Program
from hotprop.formulas import Array

_RUN = np.dtype(Run)


class Turns:
    """A program's run in each round: a copy of `run`, but for the `fields`, which have an entry a round."""

    def __init__(self, programs: Sequence[Program], run: Run, rounds: int, **fields: Any) -> None:
        """Several programs share a queue."""
        self.programs = programs
        self.runs = np.frombuffer(bytearray(run) * rounds, _RUN)
        for name, values in fields.items():
            self.runs[name] = values


def addresses(array: Array) -> Array:
    """Of its entries along the first axis."""
    return np.asarray(array.ctypes.data + array.strides[0] * np.arange(len(array)))


def run_in_rounds(all_turns: Sequence[Turns]) -> None:
    teams = [[words for each in turns.programs for words in each.lists] for turns in all_turns]
    runs = np.column_stack([addresses(turns.runs) for turns in all_turns])
    workers.pool(all_turns[0].programs[0].target).run_in_turn(teams, runs)
