"""A recipe: every choice that turns encoded rows into an ensemble of trained networks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hotprop.cores import partners_for
from hotprop.engines.contract import StepConfig
from hotprop.ensemble.options import Options
from hotprop.formulas import Array, Floats
from hotprop.formulas.activations import Activation, find_activation
from hotprop.formulas.architecture import Architecture
from hotprop.formulas.distortion import Distortion
from hotprop.formulas.embedding import Embedding
from hotprop.formulas.optimizers import SGD, Adam, Optimizer
from hotprop.formulas.schedules import Schedule
from hotprop.formulas.tasks import Task
from hotprop.network import Network
from hotprop.training.scheduler import Scheduler
from hotprop.training.snapshots import Pace

SGD_RATE = 0.02
RATE, USUAL_INPUTS = 0.005, 121  # the peak rate of a layer that has that many inputs
DECAY = 0.22
BETAS = (0.9, 0.95)
ROWS_A_CURVE = 100  # with fewer rows for each embedded number, the tables learn more slowly
CATEGORY_SPREAD = 0.2
PATCH_SPREAD, PATCH_MARGIN, PATCH_NORM = 0.09, 0.14, 2.0  # the first two are shares of an image's side


@dataclass(frozen=True)
class Recipe:
    inputs: int
    hidden: tuple[int, ...]
    activation: str | Activation
    optimizer: Optimizer
    epochs: int
    batch_size: int
    schedule: Schedule
    fade: Schedule
    dropout: float = 0.0
    label_smoothing: float = 0.0
    distortion: Distortion | None = None
    embedding: Embedding | None = None
    input_scale: float = 1.0
    input_shift: float = 0.0
    bias_spread: float = 0.0
    weight_gain: float = 1.0
    image_shape: tuple[int, int, int] | None = None

    def overridden_by(self, options: Options) -> Recipe:
        hidden = options.hidden_layers
        given: dict[str, Any] = {
            "hidden": None if hidden is None else tuple(np.atleast_1d(hidden).tolist()),
            "activation": options.activation,
            "epochs": options.epochs,
            "batch_size": options.batch_size,
            "dropout": options.dropout,
        }
        return replace(self, **{name: value for name, value in given.items() if value is not None})

    def with_optimizer_of(self, options: Options) -> Recipe:
        """An Adam with no factors of its own gets the recipe's, without which the embedding hardly learns."""
        own = self.optimizer
        optimizer = options.optimizer if isinstance(options.optimizer, Optimizer) else own
        if options.optimizer == "sgd":
            optimizer = SGD(SGD_RATE, momentum=0.9)
        if isinstance(optimizer, Adam) and not (optimizer.rate_factors or optimizer.decay_factors):
            optimizer = replace(optimizer, rate_factors=own.rate_factors, decay_factors=own.decay_factors)
        given = {"learning_rate": options.learning_rate, "weight_decay": options.weight_decay}
        optimizer = replace(optimizer, **{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
        optimizer.check()
        return replace(self, optimizer=optimizer)

    def steps(
        self,
        network: Network,
        optimizer: Optimizer,
        rows: Array,
        epochs: int,
        seed: int,
        pace: Pace,
        cores: int,
    ) -> tuple[StepConfig, Scheduler]:
        """What the training loop needs to take these rows through `epochs` passes."""
        architecture = network.architecture
        batch_size = min(self.batch_size, len(rows))
        threads = partners_for(architecture.products, batch_size, cores)
        config = StepConfig(
            optimizer,
            batch_size,
            self.dropout > 0,
            self.label_smoothing,
            self.distortion,
            "bfloat16",
            threads,
        )
        return config, Scheduler(
            architecture,
            optimizer,
            rows,
            batch_size,
            epochs,
            shuffle=True,
            seed=seed,
            dropout=self.dropout,
            schedule=lambda progress: self.schedule(pace(progress)),
            fade=lambda progress: self.fade(pace(progress)),
        )

    def new_optimizer(self) -> Optimizer:
        return replace(self.optimizer)  # with no memory of earlier steps

    def new_network(self, task: Task, constant_logits: Floats, seed: int) -> Network:
        """It starts out giving the best constant answer."""
        architecture = Architecture(
            (self.inputs, *self.hidden, len(constant_logits)),
            task,
            find_activation(self.activation),
            np.dtype(np.float32),
            self.input_scale,
            self.input_shift,
            self.embedding,
        )
        network = Network.untrained(architecture, seed)
        random = np.random.default_rng([seed, 1])
        for weights, biases in zip(network.weights[:-1], network.biases[:-1], strict=True):
            weights *= self.weight_gain
            biases[:] = self.bias_spread * random.standard_normal(len(biases))
        if self.image_shape and self.hidden:
            network.weights[0] = _patches(network.weights[0], self.image_shape, random)
        network.weights[-1][:], network.biases[-1] = 0, constant_logits
        if self.embedding:
            for _, start, size, ordered in zip(*self.embedding.tables, strict=True):
                rows = network.parameters.named["tables"][start + 1 : start + size]  # 0 is for new levels
                rows[:] = 0 if ordered else CATEGORY_SPREAD * random.standard_normal(rows.shape)
        if self.embedding and self.embedding.bag.width and not self.hidden:
            # Rows that start at 0 would learn nothing through weights that start at 0 too.
            width = self.embedding.bag.width
            network.weights[0][:, -width:] = (
                random.standard_normal((len(constant_logits), width)) / width**0.5
            )
        return network


def layerwise_adam(
    embedding: Embedding | None,
    inputs: int,
    hidden: tuple[int, ...],
    rows: int,
    rate: float = 1,
    decay: float = 1,
    scale_rate: float = 1,
    scale_decay: float = 3,
    table_rate: float = 1,
    table_decay: float = 1,
    bag_rate: float = 1,
) -> Adam:
    """A layer's rate falls with its number of inputs, so that one setting suits every width."""
    widths = enumerate((inputs, *hidden))
    rates = {f"weights.{layer}": (USUAL_INPUTS / width) ** 0.5 for layer, width in widths}
    rates[f"weights.{len(hidden)}"] /= 2
    rates["biases"] = 1.1
    decays = {"biases": 0.0}
    if embedding:
        curves = sum(lookup.ordered for lookup in embedding.lookups)
        rates["scales"] = 44 * scale_rate
        rates["tables"] = 2.75 * table_rate * rows / max(ROWS_A_CURVE * curves, rows)
        decays |= {"scales": scale_decay, "tables": table_decay}
        if embedding.bag.width:
            rates["bag"], decays["bag"] = 2 * bag_rate, 0
    return Adam(RATE * rate, BETAS, weight_decay=DECAY * decay, rate_factors=rates, decay_factors=decays)


def _patches(weights: Floats, shape: tuple[int, int, int], random: np.random.Generator) -> Floats:
    """Smooth each unit's weights and fade them away from a random spot, as near pixels belong together."""
    pictures = weights.reshape(-1, *shape)
    for axis, side in enumerate(shape[:2], start=1):
        places = np.arange(side, dtype=np.float32)
        blur = np.exp(-((places - places[:, np.newaxis]) ** 2) / 2)
        centres = (side - 1) * random.uniform(PATCH_MARGIN, 1 - PATCH_MARGIN, (len(weights), 1, 1, 1))
        window = np.exp(-(((places - centres) / max(PATCH_SPREAD * side, 1.5)) ** 2) / 2)
        pictures = np.moveaxis(np.moveaxis(pictures, axis, -1) @ blur * window, -1, axis)
    rows = pictures.reshape(weights.shape)
    return np.asarray(PATCH_NORM * rows / np.linalg.norm(rows, axis=1, keepdims=True))
