"""Memory beside pages that can't be touched, so that one byte too many is a crash."""

import ctypes
import mmap
from functools import partial
from types import SimpleNamespace

import numpy as np

from hotprop.engines.native import arena, blocks, prediction, trainer

PAGE = mmap.PAGESIZE
NO_ACCESS = 0


def guarded_bytes(count, at_end=True):
    inside = -(-count // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * PAGE), np.uint8)
    for offset in (0, PAGE + inside):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(PAGE), NO_ACCESS) == 0
    start = PAGE + inside - count if at_end else PAGE
    return memory[start : start + count]


def guarded(array, at_end=True, steps=None, order="C"):
    """A copy whose last (or first) byte touches a guard. `steps` spreads or reverses each axis."""
    steps = steps or [1] * array.ndim
    shape = [
        (length - 1) * abs(step) + 1 if length else 0 for length, step in zip(array.shape, steps, strict=True)
    ]
    whole = guarded_bytes(int(np.prod(shape)) * array.itemsize, at_end).view(array.dtype)
    copy = whole.reshape(shape, order=order)[tuple(slice(None, None, step) for step in steps)]
    copy[...] = array
    return copy


def guard_the_engine(monkeypatch, at_end):
    """Put the native engine's own blocks, its results and its lists of steps against guards too."""

    def allocate(self, count):
        self._slabs.append(guarded_bytes(arena.whole_lines(max(count, 1)) * arena.FLOAT_BYTES, at_end))
        return arena.Address(self._slabs[-1].ctypes.data)

    def guarded_run(run, self, examples, steps, *more):
        if examples.weights is not None:
            examples = examples._replace(weights=guarded(examples.weights, at_end))
        order, keys = guarded(steps.order, at_end), guarded(steps.keys, at_end)
        return run(self, examples, steps._replace(order=order, keys=keys), *more)

    def empty(shape, dtype):
        return guarded(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 1, dtype), at_end)

    monkeypatch.setattr(arena.Arena, "_allocate", allocate)
    for name in ("run", "run_epochs"):
        run = partial(guarded_run, getattr(trainer.Trainer, name))
        monkeypatch.setattr(trainer.Trainer, name, lambda *given, run=run: run(*given))
    for module in (blocks, prediction, trainer):
        monkeypatch.setattr(module, "np", SimpleNamespace(**vars(np) | {"empty": empty}))
