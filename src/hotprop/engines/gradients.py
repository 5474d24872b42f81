"""Reading gradients out of an engine, which only ever hands them to an optimiser."""

import numpy as np

from hotprop.engines.contract import Engine, Examples, NotFiniteError, StepConfig, Steps
from hotprop.formulas.architecture import Parameters
from hotprop.formulas.optimizers import GradientSum

BATCH_SIZE = 512


def mean_gradients(engine: Engine, parameters: Parameters, examples: Examples) -> Parameters:
    """Train for one epoch with a rule that adds up each batch's gradient, times its share of the rows."""
    architecture = parameters.architecture
    adder = GradientSum()
    count = len(examples.targets)
    sizes = np.diff([*range(0, count, BATCH_SIZE), count])
    shares = np.tile(sizes[:, np.newaxis] / count, len(architecture.shapes))
    zeros = np.zeros(len(sizes))
    updates = adder.rows(rate=shares, decay=np.zeros_like(shares), step=np.ones_like(shares))
    total = np.zeros((1, architecture.size), architecture.dtype)
    trainer = engine.Trainer(parameters, total, StepConfig(adder, int(sizes[0])))
    trainer.run(examples, Steps(np.arange(count), zeros.astype(np.uint32), zeros, zeros, updates))
    trainer.export(np.empty_like(total[0]), total)
    if not np.isfinite(total).all():
        raise NotFiniteError
    return Parameters(architecture, total[0])
