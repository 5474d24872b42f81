"""Learning batch after batch: the encoding is frozen, the rate constant, and no row held out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hotprop.data.frames import as_chunk
from hotprop.encoding.findings import warn_of
from hotprop.encoding.fitting import fit_encoding
from hotprop.encoding.survey import infer_schema
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.errors import SettingError
from hotprop.formulas.optimizers import Optimizer
from hotprop.model import Model, Record
from hotprop.model.evaluation import check_rows
from hotprop.recipes.options import Options
from hotprop.recipes.problem import Problem
from hotprop.recipes.tables import table_recipe
from hotprop.training import History, train

RATE_SHARE = 0.15  # of the recipe's peak rate, since no schedule winds it down
BATCH_SIZE = 32
BINS = 8
ROWS_EXPECTED = 3000  # the first batch says little about how many will follow
FROZEN = ("effort", "hidden_layers", "activation", "categorical")


@dataclass(frozen=True)
class Learner:
    """A model, the options that made it, and an optimiser a network. Each batch gives a new Learner."""

    model: Model
    options: Options
    optimizers: tuple[Optimizer, ...] = ()

    @classmethod
    def begin(cls, X: Any, y: Any, target: TargetEncoding, options: Options) -> "Learner":
        chunk, truth = as_chunk(X), target.truth(y)
        schema = infer_schema(chunk, options.categorical)
        check_rows(chunk.rows, truth)
        encoding, _, found, _ = fit_encoding(schema, chunk.rows, [(chunk, truth)], BINS, more_to_come=True)
        if len(encoding.schema.used) < len(encoding.columns):
            found.append(
                "The first batch fixes how columns are read, so those left out will never be used. If "
                "that is wrong, start with a larger batch."
            )
        warn_of(found)
        if not target.classes:  # a target that has not varied yet gets its own size as its scale
            has_varied = np.ptp(truth, axis=0) > 0
            scale = np.where(has_varied, target.scale, np.where(target.centre, np.abs(target.centre), 1))
            target = replace(target, scale=tuple(scale.tolist()))
        recipe = table_recipe(encoding, ROWS_EXPECTED, options)
        network = recipe.new_network(target, np.zeros(target.outputs), options.seed)
        return cls(Model(encoding, target, (network,)), options)

    def after(self, X: Any, y: Any, sample_weight: Any, options: Options) -> "Learner":
        """One pass over these rows."""
        self._check(options)
        model = self.model
        problem = Problem.of(model.target, y, sample_weight, options.class_weight)
        inputs, targets, weights = problem.examples(model.encode(X))
        networks, optimizers = [network.copy() for network in model.networks], self._next_optimizers(options)
        histories = []
        for number, (network, optimizer) in enumerate(zip(networks, optimizers, strict=True)):
            history = train(
                network,
                inputs,
                targets,
                sample_weight=weights,
                rows=problem.rows,
                optimizer=optimizer,
                epochs=1,
                batch_size=options.batch_size or BATCH_SIZE,
                seed=options.seed + number,
                threads=1,
                device=options.device,
            )
            earlier = model.record.histories[number] if self.optimizers else History()
            history.train_loss[:0], history.learning_rate[:0] = earlier.train_loss, earlier.learning_rate
            histories.append(history)
        # Scores, calibration and intervals were measured on other weights, so they no longer hold.
        record = Record(model.record.rows + len(problem.rows), histories=tuple(histories))
        frozen = tuple(network.frozen() for network in networks)
        return Learner(Model(model.encoding, model.target, frozen, record=record), options, optimizers)

    def _check(self, options: Options) -> None:
        if options.class_weight == "balanced":
            raise SettingError(
                'class_weight="balanced" needs all the rows at once. Give a dict from class to weight.'
            )
        for name in FROZEN:
            before, now = (np.array(getattr(each, name), object).ravel() for each in (self.options, options))
            if not np.array_equal(before, now):
                raise SettingError(f"{name} can't change once training has begun. Call fit to start again.")

    def _next_optimizers(self, options: Options) -> tuple[Optimizer, ...]:
        """With the present settings, and the earlier memory if the rule is still the same."""
        model = self.model
        assert isinstance(model.encoding, TableEncoding)
        hidden = model.networks[0].widths[1:-1]
        recipe = table_recipe(model.encoding, ROWS_EXPECTED, replace(options, hidden_layers=hidden))
        optimizers = tuple(recipe.new_optimizer() for _ in model.networks)
        for optimizer in optimizers:
            if optimizer.rate_factors and not isinstance(options.optimizer, Optimizer):
                optimizer.learning_rate *= RATE_SHARE
        for optimizer, earlier in zip(optimizers, self.optimizers, strict=False):
            if (type(optimizer), optimizer.slots) == (type(earlier), earlier.slots):
                optimizer.state, optimizer.steps = earlier.state, earlier.steps
        return optimizers
