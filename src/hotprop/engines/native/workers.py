"""The pool of threads that help callers run programs. An idle worker spins briefly, and then sleeps."""

import atexit
import ctypes
import os
import sys
import threading
from array import array
from collections.abc import Sequence
from functools import cache
from typing import Any

from hotprop.cores import usable_cores
from hotprop.engines.native.codegen.compiler import Compiled, compiled
from hotprop.engines.native.codegen.target import Target
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.handover import IDLE, RUN_TOGETHER, SERVE, Mailbox
from hotprop.engines.native.kernels.replay import REPLAY

SPINS = 2000  # some tens of microseconds
_PADDING = 256  # bytes, so that no two mailboxes share a cache line
_WORD = ctypes.c_int64


class _Worker:
    def __init__(self, code: Compiled, replay: Compiled, spins: int) -> None:
        # Python's own locks are the portable way to sleep, and they work without the interpreter.
        api = ctypes.pythonapi
        lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", api))()
        ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", api))(
            lock, 1
        )
        functions = map(address_of, (api.PyThread_acquire_lock, api.PyThread_release_lock, give_way()))
        self._mailbox = Mailbox(IDLE, 0, 0, spins, lock, *functions, replay.address)
        ctypes.resize(self._mailbox, _PADDING)
        self.address = ctypes.addressof(self._mailbox)
        self.thread = threading.Thread(target=self._serve, args=(code, replay), name="hotprop", daemon=True)
        self.thread.start()

    def _serve(self, code: Compiled, _replay: Compiled) -> None:
        """Its arguments keep the code alive for as long as it runs."""
        ctypes.CFUNCTYPE(None, _WORD)(code.address)(self.address)
        ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))(self._mailbox.lock)


class Pool:
    """A caller takes workers for itself, so several may run programs at once."""

    def __init__(self, target: Target) -> None:
        self._serve, self._replay, self._call = (
            compiled(each, target) for each in (SERVE, REPLAY, RUN_TOGETHER)
        )
        self._run_together = ctypes.CFUNCTYPE(None, _WORD, _WORD, _WORD)(self._call.address)
        self._idle: list[_Worker] = []
        self._size = 0

    def run(self, programs: Sequence[int], run: Run) -> bool:
        """Run the first program here, and each other on a worker. It returns when all have ended.

        A queued run can do with fewer workers, so it adds none past the number of cores. It is False, and
        nothing has run, if there were none.
        """
        workers: list[_Worker] = []
        try:
            while len(workers) < len(programs) - 1 and (worker := self._take(bool(run.is_queued))):
                workers.append(worker)
            if workers:
                self._hand_over(programs[: len(workers) + 1], workers, run)
        finally:
            self._idle += reversed(workers)  # each gets the same program next time, with its cache still warm
        return bool(workers)

    def dismiss(self) -> None:
        """End the idle workers. Others start when they are needed."""
        while worker := self._take_idle():
            self._size -= 1
            self._hand_over([0, 0], [worker], Run())
            worker.thread.join()

    def _hand_over(self, programs: Sequence[int], workers: list[_Worker], run: Run) -> None:
        team = array("q", [*programs, *[worker.address for worker in workers]])
        self._run_together(team.buffer_info()[0], len(workers), ctypes.addressof(run))

    def _take(self, is_optional: bool) -> _Worker | None:
        if worker := self._take_idle():
            return worker
        has_a_core = self._size + 1 < usable_cores()
        if has_a_core or not is_optional:
            worker = _Worker(self._serve, self._replay, SPINS * has_a_core)
            self._size += 1
        return worker

    def _take_idle(self) -> _Worker | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None


_pools: dict[int, Pool] = {}  # by process, since a forked child has none of its parent's threads


def run_together(target: Target, programs: Sequence[int], run: Run) -> bool:
    """`Pool.run` on the process's one pool. Any of the host's targets will do for the pool's own code."""
    pool = _pools.get(os.getpid()) or _pools.setdefault(os.getpid(), Pool(target))
    return pool.run(programs, run)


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
