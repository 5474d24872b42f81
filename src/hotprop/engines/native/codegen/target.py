"""The instruction set to generate code for, and the tile sizes that follow from it."""

import os
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from hotprop.errors import SettingError

MAX_TILE_ROWS = 8  # each row needs an address register, and x86 has 16


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    cpu: str
    features: str
    lanes: int  # float32 numbers in a vector register
    registers: int
    has_bfloat16: bool = False  # and gains by it

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def tile_vectors(self) -> int:
        """The width of the widest tile of sums."""
        return self.registers // 8

    @property
    def panel_width(self) -> int:
        return self.tile_vectors * self.lanes

    def tile_rows(self, vectors: int) -> int:
        """As many rows of sums as fit beside a row of the right operand, a broadcast and a temporary."""
        return min(MAX_TILE_ROWS, (self.registers - vectors - 2) // vectors)

    def padded(self, count: int) -> int:
        return -(-count // self.lanes) * self.lanes


NEON = Target("neon", "aarch64-unknown-linux-gnu", "generic", "+neon", lanes=4, registers=32)


def current_target() -> Target:
    """The host's widest instruction set, unless HOTPROP_ISA names a narrower one."""
    wanted = os.environ.get("HOTPROP_ISA", "").lower()
    targets = host_targets()
    if wanted and wanted not in targets:
        raise SettingError(f"HOTPROP_ISA is {wanted!r}, but this CPU runs only: {', '.join(targets)}.")
    return targets[wanted] if wanted else next(iter(targets.values()))


@cache
def host_targets() -> dict[str, Target]:
    """What this CPU can run, widest first. Empty if it is neither x86-64 nor AArch64."""
    triple = llvm.get_process_triple()
    cpu = llvm.get_host_cpu_name()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM can't list them on every system; the baseline is always there
        features = llvm.FeatureMap()
    if triple.startswith(("aarch64", "arm64")):
        return {"neon": Target("neon", triple, cpu, features.flatten(), NEON.lanes, NEON.registers)}
    if not triple.startswith("x86_64"):
        return {}
    targets = []
    if all(features.get(f"avx512{part}") for part in ("f", "bw", "dq", "vl")):
        wide = features.flatten() + ",-prefer-256-bit"
        # Only AMD's cores have SSE4a. On Intel's, a product in bfloat16 is slower than one in float32.
        has_bfloat16 = bool(features.get("avx512bf16") and features.get("sse4a"))
        targets.append(Target("avx512", triple, cpu, wide, 16, 32, has_bfloat16))
    if features.get("avx2") and features.get("fma"):
        bits = ",+bmi,+bmi2" if features.get("bmi") and features.get("bmi2") else ""
        targets.append(Target("avx2", triple, "x86-64", f"+avx2,+fma,+prfchw{bits}", lanes=8, registers=16))
    targets.append(Target("sse", triple, "x86-64", "", lanes=4, registers=16))
    return {target.name: target for target in targets}
