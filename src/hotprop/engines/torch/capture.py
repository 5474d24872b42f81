"""All that is particular to CUDA: recording a step's kernels once, to launch them again in one call."""

import gc
import threading
from collections.abc import Callable

import torch

WARM_UP_STEPS = 3
# A process may capture one graph at a time, and must not wait for the device meanwhile.
DEVICE_LOCK = threading.RLock()


def captured(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """A function that does what `step` does. It may call `step` a few times first.

    `step` must not read a tensor's value in Python, nor copy between host and device. Whatever changes from
    call to call must be in tensors that are written in place, and that outlive the function.
    """
    if device.type != "cuda":
        return step
    with torch.cuda.device(device):
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call, unused-ignore]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_STEPS):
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
