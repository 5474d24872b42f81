"""A step as one list of kernel calls for each thread, and running those lists."""

import ctypes
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from hotprop.cores import usable_cores
from hotprop.engines.native import workers
from hotprop.engines.native.arena import Arena
from hotprop.engines.native.codegen.compiler import Compiled, Routine, compiled
from hotprop.engines.native.codegen.target import Target
from hotprop.engines.native.kernels import replay
from hotprop.engines.native.kernels.calling import Kernel, Run
from hotprop.engines.native.kernels.records import Record

_Replay = ctypes.CFUNCTYPE(None)  # arguments come ready-made, which is quicker than converting them


class Call(NamedTuple):
    routine: Routine
    record: Record


class Program:
    """Built in stages. A barrier separates two stages, unless each thread has the same rows in both."""

    def __init__(self, target: Target, arena: Arena, threads: int) -> None:
        self.target = target
        self.arena = arena
        self.threads = threads
        self._code: dict[Routine, Compiled] = {}
        self._replay = _Replay(self.address_of(replay.REPLAY))
        header = array("q", [0] * replay.HEADER)
        header[replay.LENGTH] = replay.HEADER
        header[replay.THREADS] = threads
        header[replay.COUNTER] = arena.floats(32, "barrier")
        header[replay.YIELD] = workers.address_of(workers.give_way())
        header[replay.SPINS] = workers.SPINS if 1 < threads <= usable_cores() else 0
        self._words = [header[:] for _ in range(threads)]
        self.calls: list[list[Call | None]] = [[] for _ in range(threads)]  # to print; None is a barrier
        self._was_by_rows: bool | None = None

    def address_of(self, routine: Routine) -> int:
        code = self._code.get(routine)
        if code is None:
            code = self._code[routine] = compiled(routine, self.target)
        return code.address

    def routine_names(self) -> dict[int, str]:
        return {code.address: routine.name for routine, code in self._code.items()}

    def stage(self, by_rows: bool = False) -> range:
        """Start a stage, and return the threads' numbers."""
        if self.threads > 1 and self._was_by_rows is not None and not (by_rows and self._was_by_rows):
            for thread in range(self.threads):
                self._append(thread, replay.BARRIER, [])
                self.calls[thread].append(None)
        self._was_by_rows = by_rows
        return range(self.threads)

    def end(self) -> None:
        """No thread starts the next step, or returns, before all have ended this one."""
        self.stage()

    def row_stage(self, rows: int) -> Iterator[tuple[int, range]]:
        """Start a stage in which each thread takes its own rows of the batch."""
        for thread in self.stage(by_rows=True):
            if mine := self.own_rows(rows, thread):
                yield thread, mine

    def own_rows(self, rows: int, thread: int) -> range:
        return self.share(rows, thread, grain=2)  # bfloat16 pairs neighbouring rows

    def share(self, count: int, thread: int, grain: int = 1) -> range:
        grains = -(-count // grain)
        start, stop = (min(count, grains * part // self.threads * grain) for part in (thread, thread + 1))
        return range(start, stop)

    def call(self, thread: int, kernel: Kernel, /, **arguments: Any) -> None:
        """Add a call, with each of the kernel's fields and options given by name."""
        self.add(thread, Call(*kernel.bind(arguments)))

    def add(self, thread: int, call: Call) -> None:
        self._append(thread, self.address_of(call.routine), call.record.words)
        self.calls[thread].append(call)

    def _append(self, thread: int, address: int, arguments: list[int]) -> None:
        words = self._words[thread]
        words.extend([len(arguments) + 2, address, *arguments])
        words[replay.LENGTH] = len(words)

    def run(self, run: Run) -> None:
        """Take each of the run's steps with all threads together."""
        self.prepared(run)()

    def prepared(self, run: Run) -> Callable[[], object]:
        """A function that does `run`. The program must outlive it, and get no more calls."""
        if self.threads == 1:
            return partial(self._replay, ctypes.c_void_p(self.lists[0]), ctypes.byref(run))
        return partial(workers.run_together, self.target, self.lists, run)

    @property
    def lists(self) -> list[int]:
        """The address of each thread's words, until it gets another call."""
        return [words.buffer_info()[0] for words in self._words]


def from_queue(programs: Sequence[Program], run: Run) -> Callable[[], object]:
    """A function that gives each of the run's steps to whichever of these one-thread programs is free."""
    run.is_queued = 1
    if len(programs) == 1:
        return programs[0].prepared(run)
    return partial(workers.run_together, programs[0].target, [each.lists[0] for each in programs], run)
