"""A weighted mean of several networks' logits."""

from collections.abc import Sequence

import numpy as np

from hotprop.engines.contract import Inputs
from hotprop.formulas import Floats
from hotprop.network import Network


class Committee:
    def __init__(self, networks: Sequence[Network], weights: Floats) -> None:
        self.networks = networks
        self.weights = weights

    def logits(self, inputs: Inputs, threads: int | None) -> Floats:
        total = np.zeros(())
        for network, weight in zip(self.networks, self.weights, strict=True):
            total = total + weight * network.logits(inputs, threads=threads)
        return total
