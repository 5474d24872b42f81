"""The pool of threads that help callers run programs. An idle worker spins briefly, and then sleeps."""

import atexit
import ctypes
import os
import sys
import threading
from array import array
from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from hotprop.cores import usable_cores
from hotprop.engines.native.codegen.compiler import Compiled, compiled
from hotprop.engines.native.codegen.target import Target
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.handover import (
    IDLE,
    NO_PROGRAM,
    RUN_IN_TURN,
    RUN_TOGETHER,
    SERVE,
    Mailbox,
)
from hotprop.engines.native.kernels.replay import REPLAY
from hotprop.formulas import Array

SPINS = 2000  # some tens of microseconds
_PADDING = 256  # bytes, so that no two mailboxes share a cache line
_WORD = ctypes.c_int64


def _python_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((f"PyThread_{name}", ctypes.pythonapi))


class _Worker:
    def __init__(self, code: Compiled, replay: Compiled, spins: int) -> None:
        # Python's own locks are the portable way to sleep, and they work without the interpreter.
        lock = _python_api("allocate_lock", ctypes.c_void_p)()
        acquire = _python_api("acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
        acquire(lock, 1)
        self._mailbox = Mailbox(
            state=IDLE,
            spins=spins,
            lock=lock,
            acquire=address_of(acquire),
            release=address_of(_python_api("release_lock", None)),
            give_way=address_of(give_way()),
            replay=replay.address,
        )
        self.holder: dict[str, int | None] = {}
        ctypes.resize(self._mailbox, _PADDING)
        self.address = ctypes.addressof(self._mailbox)
        self.thread = threading.Thread(target=self._serve, args=(code, replay), name="hotprop", daemon=True)
        self.thread.start()

    def is_taken_by(self, caller: int) -> bool:
        """It is taken, in one atomic step, if it is free. One that Ctrl-C left taken is its taker's again."""
        return self.holder.setdefault("thread", caller) == caller

    def _serve(self, code: Compiled, _replay: Compiled) -> None:
        """Its arguments keep the code alive for as long as it runs."""
        ctypes.CFUNCTYPE(None, _WORD)(code.address)(self.address)
        _python_api("free_lock", None, ctypes.c_void_p)(self._mailbox.lock)


class Pool:
    """A caller takes workers for itself, so several may run programs at once."""

    def __init__(self, target: Target) -> None:
        self._code = {each: compiled(each, target) for each in (SERVE, REPLAY, RUN_TOGETHER, RUN_IN_TURN)}
        self._replay = self._code[REPLAY].address
        self._run_together, self._run_in_turn = (
            ctypes.CFUNCTYPE(None, _WORD, _WORD)(self._code[each].address)
            for each in (RUN_TOGETHER, RUN_IN_TURN)
        )
        self._workers: list[_Worker] = []

    def run(self, programs: Sequence[int], run: Run) -> None:
        """Run the first program here, and each other on a worker. It returns when all have ended.

        A queued run can do with fewer workers, so it adds none past the number of cores.
        """
        workers = self._take(len(programs) - 1, is_optional=bool(run.is_queued))
        try:
            self._hand_over(programs[: len(workers) + 1], workers, run)
        finally:
            _give_back(workers)

    def run_in_turn(self, teams: Sequence[Sequence[int]], runs: Array) -> None:
        """As `run` for each team of programs, round after round. `runs` has a row of addresses a round."""
        workers = self._take(max(map(len, teams)) - 1, is_optional=False)
        try:
            words = [self._team(programs, workers[: len(programs) - 1]) for programs in teams]
            pairs = np.stack(np.broadcast_arrays([each.buffer_info()[0] for each in words], runs), axis=-1)
            self._run_in_turn(pairs.ctypes.data, runs.size)
        finally:
            _give_back(workers)

    def dismiss(self) -> None:
        """End the idle workers. Others start when they are needed."""
        for worker in self._idle(len(self._workers)):
            worker.holder["thread"] = None  # for good
            self._workers.remove(worker)
            self._hand_over([NO_PROGRAM] * 2, [worker], Run())
            worker.thread.join()

    def _hand_over(self, programs: Sequence[int], workers: list[_Worker], run: Run) -> None:
        team = self._team(programs, workers)
        self._run_together(team.buffer_info()[0], ctypes.addressof(run))

    def _team(self, programs: Sequence[int], workers: list[_Worker]) -> array[int]:
        return array("q", [self._replay, len(workers), *programs, *[worker.address for worker in workers]])

    def _take(self, count: int, is_optional: bool) -> list[_Worker]:
        workers = self._idle(count)
        while len(workers) < count:
            has_a_core = len(self._workers) + 1 < usable_cores()
            if is_optional and not has_a_core:
                break
            worker = _Worker(self._code[SERVE], self._code[REPLAY], SPINS * has_a_core)
            worker.is_taken_by(threading.get_ident())
            self._workers.append(worker)
            workers.append(worker)
        return workers

    def _idle(self, most: int) -> list[_Worker]:
        """They are taken in one order, so that each gets the same program again, with its cache warm."""
        caller = threading.get_ident()
        return list(islice((each for each in self._workers[:] if each.is_taken_by(caller)), most))


def _give_back(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.holder.clear()


_pools: dict[int, Pool] = {}  # by process, since a forked child has none of its parent's threads


def pool(target: Target) -> Pool:
    """The process's one pool. Any of the host's targets will do for its own code."""
    return _pools.get(os.getpid()) or _pools.setdefault(os.getpid(), Pool(target))


def run_together(target: Target, programs: Sequence[int], run: Run) -> None:
    pool(target).run(programs, run)


@atexit.register
def dismiss_workers() -> None:
    if own := _pools.get(os.getpid()):
        own.dismiss()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=dismiss_workers)  # Python warns of a fork beside any other thread


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def give_way() -> Any:
    """The system's function that gives the core to another thread."""
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield
