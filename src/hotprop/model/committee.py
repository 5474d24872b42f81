"""A weighted sum of several networks' logits."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from hotprop.checks import check_inputs
from hotprop.cores import check_threads
from hotprop.engines import joint_predictor
from hotprop.engines.contract import Inputs, NotFiniteError, Predictor
from hotprop.formulas import Floats
from hotprop.network import Network


class Committee:
    """The networks read the same columns."""

    def __init__(self, networks: Sequence[Network], weights: Floats) -> None:
        self.networks = networks
        self.weights = weights
        self._most_demanding = max((each.architecture for each in networks), key=lambda each: each.bag.width)

    def logits(self, inputs: Inputs, threads: int | None) -> Floats:
        if self._predictor:
            if threads is not None:
                check_threads(threads)
            with suppress(NotFiniteError):  # a network alone names the cause
                return self._predictor.logits(check_inputs(inputs, self._most_demanding), threads).astype(
                    np.float64
                )
        pairs = zip(self.networks, self.weights, strict=True)
        return np.asarray(sum(weight * network.logits(inputs, threads=threads) for network, weight in pairs))

    @cached_property
    def _predictor(self) -> Predictor | None:
        return joint_predictor([each.parameters for each in self.networks], self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return Committee, (self.networks, self.weights)
