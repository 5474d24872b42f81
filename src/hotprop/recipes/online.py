"""Learning batch after batch: the encoding is frozen, the rate constant, and no row held out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hotprop.cores import cores_for
from hotprop.data.frames import as_chunk
from hotprop.encoding.findings import warn_of
from hotprop.encoding.fitting import fit_encoding
from hotprop.encoding.survey import infer_schema
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.ensemble.executors import EnsembleTrainer
from hotprop.ensemble.members import Job
from hotprop.ensemble.options import Options
from hotprop.ensemble.problem import Problem, class_factors
from hotprop.ensemble.recipe import Recipe
from hotprop.ensemble.sources import InMemory
from hotprop.errors import SettingError
from hotprop.formulas.optimizers import Optimizer
from hotprop.formulas.schedules import Schedule
from hotprop.model import Model, Record
from hotprop.model.evaluation import check_rows
from hotprop.recipes.tables import table_recipe
from hotprop.wording import warn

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
    # Of the batches so far, since a batch's weights count beside those of the others.
    total_weight: float = 0.0
    weighed_rows: int = 0

    @classmethod
    def begin(cls, X: Any, y: Any, target: TargetEncoding, options: Options) -> "Learner":
        chunk = as_chunk(X)
        y_true = target.y_true(y)
        schema = infer_schema(chunk, options.categorical)
        check_rows(chunk.rows, y_true)
        encoding, _, found, _ = fit_encoding(schema, chunk.rows, [(chunk, y_true)], BINS, more_to_come=True)
        if len(encoding.schema.used) < len(encoding.columns):
            found.append(
                "The first batch fixes how columns are read, so those left out will never be used. If "
                "that is wrong, start with a larger batch."
            )
        warn_of(found)
        if not target.classes:  # a target that has not varied yet gets its own size as its scale
            has_varied = np.ptp(y_true, axis=0) > 0
            scale = np.where(has_varied, target.scale, np.where(target.centre, np.abs(target.centre), 1))
            target = replace(target, scale=tuple(scale.tolist()))
        recipe = table_recipe(encoding, ROWS_EXPECTED, options)
        network = recipe.new_network(target, np.zeros(target.outputs), options.seed)
        return cls(Model(encoding, target.with_usual_positive(y_true), (network,)), options)

    def after(self, X: Any, y: Any, sample_weight: Any, options: Options) -> "Learner":
        """One pass over these rows."""
        self._check(options)
        model = self.model
        problem = Problem.of(model.target, y, sample_weight, options.class_weight)
        examples = problem.examples(model.encode(X))
        rows = problem.rows
        weight = _total_weight(problem, sample_weight, options)
        total_weight = self.total_weight + weight
        weighed_rows = self.weighed_rows + len(rows)
        source = InMemory(examples, weight / len(rows) / (total_weight / weighed_rows))
        recipe = self._recipe(options)
        jobs = [
            Job(
                recipe,
                network,
                options.seed + number,
                rows,
                snapshots=1,
                optimizer=self._optimizer(recipe, number),
            )
            for number, network in enumerate(model.networks)
        ]
        trainer = EnsembleTrainer(source, cores_for(options.n_jobs) if len(jobs) > 1 else 1, options.device)
        members, was_interrupted = trainer.train(jobs, lambda done, note: None)
        if was_interrupted:
            raise KeyboardInterrupt
        for member, earlier in zip(members, model.record.histories if self.optimizers else (), strict=False):
            member.history.train_loss[:0] = earlier.train_loss
            member.history.learning_rate[:0] = earlier.learning_rate
        if model.record.scores:
            warn(
                "partial_fit drops the calibration, intervals and held-out scores from fit, since they were "
                "measured on other weights. To train further and keep them, use fit(X, y, init=model)."
            )
        record = Record(model.record.rows + len(rows), histories=tuple(member.history for member in members))
        networks = tuple(member.network.frozen() for member in members)
        optimizers = tuple(member.optimizer for member in members)
        learned = Model(model.encoding, model.target, networks, record=record)
        return Learner(learned, options, optimizers, total_weight, weighed_rows)

    def _check(self, options: Options) -> None:
        if options.class_weight == "balanced":
            raise SettingError(
                'class_weight="balanced" needs all the rows at once. Give a dict from class to weight.'
            )
        for name in FROZEN:
            before, now = (np.array(getattr(each, name), object).ravel() for each in (self.options, options))
            if not np.array_equal(before, now):
                raise SettingError(f"{name} can't change once training has begun. Call fit to start again.")

    def _recipe(self, options: Options) -> Recipe:
        """The table's usual one, for a single pass at a constant rate."""
        model = self.model
        assert isinstance(model.encoding, TableEncoding)
        hidden = model.networks[0].widths[1:-1]
        recipe = table_recipe(model.encoding, ROWS_EXPECTED, replace(options, hidden_layers=hidden))
        optimizer = recipe.new_optimizer()
        if optimizer.rate_factors and not isinstance(options.optimizer, Optimizer):
            optimizer.learning_rate *= RATE_SHARE
        batch_size = options.batch_size or BATCH_SIZE
        constant = Schedule("constant")
        return replace(
            recipe, optimizer=optimizer, epochs=1, batch_size=batch_size, schedule=constant, fade=constant
        )

    def _optimizer(self, recipe: Recipe, member: int) -> Optimizer:
        """With the present settings, and the earlier memory if the rule is still the same."""
        optimizer = recipe.new_optimizer()
        for earlier in self.optimizers[member : member + 1]:
            if (type(optimizer), optimizer.slots) == (type(earlier), earlier.slots):
                optimizer.state, optimizer.steps = earlier.state, earlier.steps
        return optimizer


def _total_weight(problem: Problem, sample_weight: Any, options: Options) -> float:
    """In the user's own units, which `problem` has scaled away."""
    weights = np.ones(len(problem.y_true)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    if options.class_weight is not None:
        weights = (
            weights
            * class_factors(options.class_weight, problem.target, problem.y_true, None)[problem.y_true[:, 0]]
        )
    return float(weights[problem.rows].sum())
