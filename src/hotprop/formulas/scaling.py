"""Robust scaling with smooth clipping, as in RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024)."""

import numpy as np

from hotprop.formulas import Value
from hotprop.formulas.tracing import trace

LIMIT = 3.0  # no scaled value goes beyond this
RELAXED_LIMIT = 10.0
SATURATED = 1e6  # as good as infinite, yet safe to square


def scaled(x: Value, centre: Value, scale: Value) -> Value:
    """z / sqrt(1 + z²/9), where z = (x - centre) / scale: close to z near the centre, and never past ±3."""
    z = np.minimum(np.maximum((x - centre) / scale, -SATURATED), SATURATED)
    return z / np.sqrt(1 + z * z * (1 / LIMIT**2))


def relaxed(x: Value) -> Value:
    """What `scaled` would have given with a limit of 10, which leaves a straight line nearly straight."""
    room = 1 - x * x * (1 / LIMIT**2 - 1 / RELAXED_LIMIT**2)
    return x / np.sqrt(np.maximum(room, (LIMIT / RELAXED_LIMIT) ** 2))


RELAXED = trace(lambda x: [relaxed(x)], inputs=1)
