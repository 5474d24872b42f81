"""Why a network does not learn, where its weights or its activations show the cause."""

from hotprop.engines import reference
from hotprop.engines.contract import Examples
from hotprop.engines.gradients import mean_gradients
from hotprop.formulas import Array, Floats
from hotprop.network import Network

SAMPLED_ROWS = 256
ROUNDING = 1e-4  # by which equal units drift apart
DEAD_SHARE = 0.9  # of a layer's units
VANISHED = 1e-3  # the first layer's gradient, over the last one's


def equal_units(net: Network) -> str | None:
    """Such a network may learn a little, as one with a single unit would."""
    for layer, weights in enumerate(list(net.weights)[:-1], start=1):
        if len(weights) > 1 and _are_alike(weights[-1], weights[0]) and _are_alike(weights, weights[0]):
            return (
                f"All the units of layer {layer} have equal weights, so they get equal gradients and act as "
                "one unit. Start from random weights, as `Network` does."
            )
    return None


def silent_layers(net: Network, examples: Examples, rows: Array) -> str | None:
    """For a network that has ended no better than a constant answer on those rows."""
    sample = examples.of(rows[:: -(-len(rows) // SAMPLED_ROWS)])
    activations = net.forward(sample.inputs, engine="numpy").activations[1:-1]
    for layer, h in enumerate(activations if net.architecture.activation.name == "relu" else (), start=1):
        if (dead := int((h.max(axis=0) == 0).sum())) >= DEAD_SHARE * h.shape[1]:
            return (
                f"{dead} of the {h.shape[1]} ReLUs in layer {layer} are dead: they give 0 for every example, "
                "and so get no gradient. Use a smaller learning rate, and inputs of a size near 1."
            )
    gradients = mean_gradients(reference, net.parameters, sample).biases
    first, last = (float(abs(gradients[layer]).max()) for layer in (0, -1))
    if first < VANISHED * last:
        return (
            f"The gradient vanishes on its way back through {len(gradients)} layers: the first one's is "
            f"{first / last:.0e} of the last one's. Use ReLU or SiLU, fewer layers, and inputs of a size "
            "near 1."
        )
    return None


def _are_alike(weights: Floats, first: Floats) -> bool:
    return bool(abs(weights - first).max() <= ROUNDING * abs(first).max())
