"""The mathematics, written once, in plain NumPy. Every engine runs these same functions.

Legend: examples are rows. `z` is a layer's weighted sum, `h = φ(z)` its activation, `y` the targets.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
# What a formula computes with: an array, or a stand-in that records the operations for a compiler.
type Value = Any
