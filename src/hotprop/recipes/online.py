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
from hotprop.engines.contract import Examples
from hotprop.ensemble.executors import EnsembleTrainer
from hotprop.ensemble.member_inputs import MemberInputs, Reading
from hotprop.ensemble.members import Job
from hotprop.ensemble.options import Options
from hotprop.ensemble.problem import Problem, class_factors
from hotprop.ensemble.recipe import Recipe
from hotprop.ensemble.sources import InMemory
from hotprop.ensemble.warm_start import carried_on, with_target
from hotprop.errors import SettingError
from hotprop.formulas.losses import find_loss
from hotprop.formulas.optimizers import Optimizer
from hotprop.formulas.schedules import Schedule
from hotprop.model import Model, Record
from hotprop.model.evaluation import check_rows
from hotprop.network import Network
from hotprop.recipes.portfolio import TableRecipes
from hotprop.wording import warn

RATE_SHARE = 0.15  # of the recipe's peak rate, since no schedule winds it down
BATCH_SIZE = 32
BINS = 8
HIDDEN = (160, 160)
ROWS_EXPECTED = 3000  # the first batch says little about how many will follow
FROZEN = ("effort", "hidden_layers", "activation", "n_networks", "categorical")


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
    def begin(cls, X: Any, y: Any, target: TargetEncoding, options: Options) -> Learner:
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
            if options.loss not in (None, "auto"):
                target = target.with_loss(find_loss(options.loss))
        recipes = TableRecipes(encoding, ROWS_EXPECTED, target.outputs, options)
        recipe = recipes.recipe(replace(recipes.only_kind, hidden=HIDDEN))
        seeds = range(options.seed, options.seed + (options.n_networks or 1))
        networks = tuple(recipe.new_network(target.task, np.zeros(target.outputs), seed) for seed in seeds)
        return cls(Model(encoding, target.with_usual_positive(y_true), networks), options)

    def after(self, X: Any, y: Any, sample_weight: Any, options: Options) -> Learner:
        """One pass over these rows."""
        self._check(options)
        target = self.model.target
        model = with_target(self.model, carried_on(target, target.y_true(y), options.loss))
        problem = Problem.of(model.target, y, sample_weight, options.class_weight)
        examples, rows = _examples(model, problem, X), problem.rows
        weight = _total_weight(problem, sample_weight, options)
        total_weight = self.total_weight + weight
        weighed_rows = self.weighed_rows + len(rows)
        source = InMemory(examples, None, weight / len(rows) / (total_weight / weighed_rows))
        names = [share.kind for share in model.kinds for _ in range(share.networks)]
        jobs = []
        for number, (name, network) in enumerate(zip(names, model.networks, strict=True)):
            recipe = self._recipe(name, network, options)
            optimizer = self._optimizer(recipe, number)
            jobs.append(Job(recipe, network, options.seed + number, rows, snapshots=1, optimizer=optimizer))
        trainer = EnsembleTrainer(source, cores_for(options.n_jobs) if len(jobs) > 1 else 1, options.device)
        members, was_interrupted = trainer.train(jobs, lambda done, note: None)
        if was_interrupted:
            raise KeyboardInterrupt
        if error := next((member.error for member in members if member.error), None):
            raise error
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
        learned = Model(model.encoding, model.target, networks, record=record, blend=model.blend)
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

    def _recipe(self, kind: str, network: Network, options: Options) -> Recipe:
        """The usual one for that network, for a single pass at a constant rate."""
        encoding, target = self.model.encoding, self.model.target
        assert isinstance(encoding, TableEncoding)
        recipe = TableRecipes(encoding, ROWS_EXPECTED, target.outputs, options).recipe_like(
            kind, network.architecture
        )
        optimizer = recipe.new_optimizer()
        if options.optimizer in (None, "adam") and not options.learning_rate:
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


def _examples(model: Model, problem: Problem, X: Any) -> Examples:
    """A batch may hold rows that the target statistics were fitted on, and must not see their targets."""
    encoding, target = model.encoding, model.target
    assert isinstance(encoding, TableEncoding)
    if not (statistics := encoding.statistics):
        return problem.examples(encoding.transform(X))
    plain = replace(encoding, statistics=None)
    examples = problem.examples(plain.transform(X))
    inputs = MemberInputs(plain, examples, None, problem.rows, target.task, target.outputs, statistics)
    _, preparation = inputs.for_member(Reading(bag_width=bool(plain.vocabularies)), 0, problem.rows)
    return examples._replace(inputs=preparation.training_inputs(examples.inputs, None))


def _total_weight(problem: Problem, sample_weight: Any, options: Options) -> float:
    """In the user's own units, which `problem` has scaled away."""
    weights = np.ones(len(problem.y_true)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    if options.class_weight is not None:
        weights = (
            weights
            * class_factors(options.class_weight, problem.target, problem.y_true, None)[problem.y_true[:, 0]]
        )
    return float(weights[problem.rows].sum())
