"""What is particular to CUDA: which kernels can run, and recording them to launch them again in one call."""

import gc
import shutil
import threading
from collections.abc import Callable
from importlib.util import find_spec

import torch

MIN_CAPABILITY = (8, 0)  # the first whose tensor cores take float32
# A process may capture one graph at a time, and must not wait for the device meanwhile.
DEVICE_LOCK = threading.RLock()


def has_triton(device: torch.device) -> bool:
    """Whether Triton's kernels can run. It comes with PyTorch on Linux, and builds its launcher with C."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < MIN_CAPABILITY:
        return False
    return bool(find_spec("triton")) and any(map(shutil.which, ("gcc", "clang")))


def captured(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """A function that does what `step` does. It may call `step` once first.

    `step` must not read a tensor's value in Python, nor copy between host and device. Whatever changes from
    call to call must be in tensors that are written in place, and that outlive the function.
    """
    if device.type != "cuda":
        return step
    with torch.cuda.device(device):
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call, unused-ignore]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            step()
        torch.cuda.current_stream().wait_stream(side)
        was_collecting = gc.isenabled()
        gc.disable()  # destroying an older graph would spoil the capture
        try:
            with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                step()
        finally:
            if was_collecting:
                gc.enable()
    replay: Callable[[], None] = graph.replay  # typed even where PyTorch is absent
    return replay
