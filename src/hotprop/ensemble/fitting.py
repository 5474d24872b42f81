"""From encoded rows and a recipe to a fitted Model. Tables and images share it, in memory or streamed."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import numpy as np

from hotprop.cores import cores_for
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.labelled import Dataset
from hotprop.encoding.table import TableEncoding
from hotprop.engines.contract import Examples, Inputs
from hotprop.ensemble.checkpoints import open_checkpoint
from hotprop.ensemble.copies import find_copies
from hotprop.ensemble.executors import EnsembleTrainer
from hotprop.ensemble.folds import NO_ROWS, Folds, cross_folds, fixed_folds, ranks, split_by_time
from hotprop.ensemble.members import SNAPSHOTS, Job
from hotprop.ensemble.options import Options
from hotprop.ensemble.problem import Problem
from hotprop.ensemble.recipe import Recipe
from hotprop.ensemble.selection import select
from hotprop.ensemble.sources import ChunkSource, InMemory
from hotprop.ensemble.trends import with_horizons
from hotprop.errors import SettingError
from hotprop.formulas import Array, Floats
from hotprop.model import Model, Record, Residuals, ScoredRows
from hotprop.model.evaluation import score
from hotprop.training.progress import reporting
from hotprop.wording import warn

TRAINING_SHARE_OF_TIME = 0.9


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a fit. `model` holds the best weights so far."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model


@dataclass
class Fit:
    """With a `source`, the members train on that, and the other fields are of a sample of its rows."""

    encoding: TableEncoding | ImageEncoding
    problem: Problem
    inputs: Inputs
    data: Dataset
    options: Options
    started: float
    source: ChunkSource | None = None

    def __post_init__(self) -> None:
        data = self.data
        count = len(self.problem.y_true)
        if data.validation is not None and (data.groups is not None or data.time is not None):
            raise SettingError("With `validation`, no rows are held out, so leave out `groups` and `time`.")
        self.examples = self.problem.examples(self.inputs)
        self.target = self.problem.target
        if not self.options.init:
            self.target = self.target.with_usual_positive(self.problem.y_true)
        self.times = None if data.time is None else ranks(data.time, "time", count)
        self.groups = None if data.groups is None else ranks(data.groups, "groups", count)
        # The rows from which the validation rows are taken.
        self.scored, self.scored_examples = self.problem, self.examples
        if data.validation is not None:
            X, y = data.validation
            self.scored = Problem.of(self.target, y, None, self.options.class_weight)
            self.scored_examples = self.scored.examples(Model(self.encoding, self.target, ()).encode(X))
        self.cores = cores_for(self.options.n_jobs)
        self._was_interrupted = False

    def model(self, recipe: Recipe, leaks: tuple[tuple[str, str], ...] = ()) -> Model:
        model = self._ensemble(recipe, self.problem.rows) if self.times is None else self._by_time(recipe)
        if model is None:
            raise KeyboardInterrupt
        model = replace(model, record=replace(model.record, rows=len(self.problem.rows), leaks=leaks))
        if self._was_interrupted:
            raise Interrupted(model)
        if not model.record.beats_baseline:
            warn(
                "On held-out rows, this model is no better than a constant answer, beyond what chance "
                f"explains. {self._likely_cause(model)}"
            )
        return model

    @cached_property
    def copies(self) -> Array | None:
        """A key for each row, if some are copies that no groups or validation rows take care of."""
        is_needed = self.groups is None and self.data.validation is None
        return find_copies(self.examples) if is_needed else None

    def folds(self, recipe: Recipe, rows: Array) -> Folds:
        if self.data.validation is not None:
            return fixed_folds(rows, self.scored.rows, recipe.members)
        random = np.random.default_rng(self.options.seed)
        strata = self.problem.class_indices
        return cross_folds(rows, strata, self.groups, self.copies, recipe.members, recipe.held_share, random)

    def jobs(
        self, recipe: Recipe, folds: Folds, seconds: float | None = None, future: Array = NO_ROWS
    ) -> list[Job]:
        seeds = np.random.SeedSequence(self.options.seed).generate_state(recipe.members).tolist()
        networks = (
            cycle(self.options.init.networks)
            if self.options.init
            else (recipe.new_network(self.target, self.problem.constant_logits, seed) for seed in seeds)
        )
        return [
            Job(recipe, network, seed, rows, self._validation(held), held, future, seconds)
            for seed, network, rows, held in zip(
                seeds, networks, folds.training, folds.validation, strict=False
            )
        ]

    def _by_time(self, recipe: Recipe) -> Model | None:
        """The whole fit is rehearsed on the past and scored on the future, and then made on all the rows.

        So the scores and intervals are those of forecasts, while nothing that was chosen for the shorter
        data, such as a snapshot or a temperature, is applied to the final networks.
        """
        assert self.times is not None
        random = np.random.default_rng([self.options.seed, 1])
        past, future = split_by_time(self.problem.rows, self.times, self.groups, random)
        rehearsal = self._ensemble(recipe, past, 0.5, future)
        if rehearsal is None:
            return None
        final = None if self._was_interrupted else self._ensemble(recipe, self.problem.rows)
        method = "the latest rows" + " of unseen groups" * (self.groups is not None)
        logits = rehearsal.logits_of_encoded(self.inputs[future], self.cores)
        return self._with_scores(
            final if final and not self._was_interrupted else rehearsal, method, future, logits
        )

    def _ensemble(
        self, recipe: Recipe, rows: Array, share_of_time: float = 1, future: Array = NO_ROWS
    ) -> Model | None:
        """Trained, stopped, calibrated and scored on these rows. None if Ctrl-C came before any snapshot."""
        folds = self.folds(recipe, rows)
        trainer = self._trainer
        seconds = None
        if self.options.time_limit:
            left = max(self.started + self.options.time_limit - time.monotonic(), 1e-3)
            seconds = TRAINING_SHARE_OF_TIME * share_of_time * left / trainer.rounds(recipe.members)
        with reporting(self.options.progress) as report:
            members, self._was_interrupted = trainer.train(self.jobs(recipe, folds, seconds, future), report)
        chosen = select(members, folds, self.scored_examples, self.target.task, self.problem.constant_logits)
        if not (members := [member for member in members if member.snapshots]):
            return None
        networks = tuple(member.at(chosen.snapshot if chosen else SNAPSHOTS - 1) for member in members)
        record = Record(method=folds.method, histories=tuple(member.history for member in members))
        model = Model(self.encoding, self.target, networks, record=record)
        if not chosen:
            return model
        model = replace(model, calibration=chosen.calibration)
        model = self._with_scores(model, folds.method, chosen.rows, chosen.logits, chosen.error_ratio)
        errors: Floats | float = 1.0
        if not self.target.classes:
            errors = np.sqrt(
                np.mean((chosen.logits - self.scored_examples.targets[chosen.rows]) ** 2, axis=0)
            )
        return with_horizons(model, self.inputs, errors, self.times, bool(self.options.init))

    def _with_scores(
        self, model: Model, method: str, rows: Array, logits: Floats, error_ratio: float = 1
    ) -> Model:
        weights = None if self.scored.weights is None else self.scored.weights[rows]
        held = ScoredRows(rows, self.scored.y_true[rows], self.target.output(logits), weights)
        together = self.copies if self.groups is None else self.groups
        groups = None if together is None else np.unique(together[rows], return_inverse=True)[1]
        found = score(replace(self.target, threshold=None), [held], groups)
        record = replace(
            model.record,
            method=method,
            scores=found.scores,
            baseline=found.baseline,
            beats_baseline=found.beats_baseline,
            is_weighted=found.is_weighted,
            held_out=held,
        )
        residuals = None if self.target.classes else Residuals.of((held.output - held.y_true) * error_ratio)
        return replace(model, residuals=residuals, record=record)

    def _likely_cause(self, model: Model) -> str:
        if any(history.stop_reason == "time_limit" for history in model.record.histories):
            return f"Training was cut short by `time_limit`, {self.options.time_limit:g} seconds. Allow more."
        if self.times is not None:
            return "The latest rows may be unlike the earlier ones, or the inputs may say little."
        return "The inputs may say nothing about the target, or there may be too few rows."

    @cached_property
    def _trainer(self) -> EnsembleTrainer:
        options = self.options
        source = self.source or InMemory(self.examples)
        checkpoint = None
        if options.checkpoint is not None or options.resume:
            validation = self.data.validation and self.scored_examples
            checkpoint = open_checkpoint(
                options, data=source.identity, validation=validation, groups=self.groups, time=self.times
            )
        return EnsembleTrainer(source, self.cores, options.device, checkpoint)

    def _validation(self, rows: Array) -> Examples | None:
        if not len(rows):
            return None
        inputs, targets, weights = self.scored_examples
        return Examples(inputs[rows], targets[rows], None if weights is None else weights[rows])
