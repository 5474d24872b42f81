"""The fast engine: SIMD machine code, generated from Python, that takes many steps in one call."""

from hotprop.engines.native.codegen.compiler import can_execute
from hotprop.engines.native.codegen.target import host_targets
from hotprop.engines.native.prediction import Predictor
from hotprop.engines.native.trainer import Trainer
from hotprop.formulas.architecture import Architecture
from hotprop.formulas.tracing import UntraceableError

__all__ = ["Predictor", "Trainer", "unsupported_reason"]


def unsupported_reason(architecture: Architecture) -> str | None:
    """Why this engine can't run a float32 network here, if it can't."""
    if not host_targets():
        return "it generates code only for x86-64 and AArch64"
    if not can_execute():
        return "this system refuses executable memory"
    try:
        _ = architecture.activation.graph
    except UntraceableError as error:
        return f"the activation can't be compiled ({error})"
    try:
        if architecture.task.is_custom and not architecture.task.is_forgotten:
            _ = architecture.task.score_graph
    except UntraceableError as error:
        return f"the loss can't be compiled ({error})"
    return None
