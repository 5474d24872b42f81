"""What the system says of the processor: how many whole cores of its fastest kind there are."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

SIMILAR_CAPACITY = 0.7  # of the fastest core's


@cache
def performance_cores() -> int | None:
    """Hyperthreads and efficiency cores don't count. None if the system doesn't tell."""
    with suppress(OSError, ValueError):
        if sys.platform == "linux":
            return count_in_sysfs(Path("/sys/devices"), os.sched_getaffinity(0))
        if sys.platform == "darwin":
            return _sysctl(b"hw.perflevel0.physicalcpu") or _sysctl(b"hw.physicalcpu")
        if sys.platform == "win32":
            records, size = ctypes.create_string_buffer(2**20), ctypes.c_uint32(2**20)
            if ctypes.windll.kernel32.GetLogicalProcessorInformationEx(0, records, ctypes.byref(size)):
                return count_in_windows_records(records.raw[: size.value])
    return None


def count_in_sysfs(devices: Path, allowed: Iterable[int]) -> int:
    """Intel lists its performance cores apart, while Arm gives each core a capacity."""
    numbers = set(allowed)
    if (listing := devices / "cpu_core/cpus").exists():
        spans = (list(map(int, span.split("-"))) for span in listing.read_text().split(","))
        numbers = numbers & {at for span in spans for at in range(span[0], span[-1] + 1)} or numbers
    cpus = [devices / f"system/cpu/cpu{number}" for number in numbers]
    capacities = {cpu: int(file.read_text()) for cpu in cpus if (file := cpu / "cpu_capacity").exists()}
    enough = SIMILAR_CAPACITY * max(capacities.values(), default=0)
    fast = (cpu for cpu in cpus if capacities.get(cpu, enough) >= enough)
    return len({(cpu / "topology/thread_siblings_list").read_text() for cpu in fast})


def count_in_windows_records(records: bytes) -> int:
    """Each core has a record, with its length and its efficiency class, which is highest for the fastest."""
    classes = []
    while records:
        length, efficiency_class = struct.unpack_from("<4xIxB", records)
        classes.append(efficiency_class)
        records = records[length:]
    return classes.count(max(classes))


def _sysctl(name: bytes) -> int:
    """0 for a name that the system doesn't know."""
    value, size = ctypes.c_int(0), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
    ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.value
