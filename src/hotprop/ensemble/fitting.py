"""From encoded rows and a portfolio to a fitted Model. Tables and images share it, in memory or streamed."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hotprop.cores import cores_for
from hotprop.encoding.bags import dense_part
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.labelled import Dataset
from hotprop.encoding.table import TableEncoding
from hotprop.engines.contract import Inputs
from hotprop.ensemble.assembly import assembled
from hotprop.ensemble.checkpoints import open_checkpoint
from hotprop.ensemble.copies import find_copies
from hotprop.ensemble.executors import EnsembleTrainer
from hotprop.ensemble.folds import NO_ROWS, Folds, cross_folds, fixed_folds, ranks, split_by_time
from hotprop.ensemble.intervals import conformalised, fit_spread, for_all_members
from hotprop.ensemble.member_inputs import MemberInputs
from hotprop.ensemble.options import Options
from hotprop.ensemble.problem import Problem
from hotprop.ensemble.race import Outcome, Portfolio, Team, run_race
from hotprop.ensemble.sources import ChunkSource, InMemory
from hotprop.ensemble.totals import shifts
from hotprop.ensemble.track import Track
from hotprop.ensemble.trends import with_horizons
from hotprop.errors import DivergenceError, SettingError
from hotprop.formulas import Array, Floats
from hotprop.formulas.embedding import Embedding
from hotprop.formulas.losses import Loss
from hotprop.model import Model, ScoredRows
from hotprop.model.evaluation import score
from hotprop.model.spread import USUAL_COVERAGE, levels_of
from hotprop.training.progress import reporting
from hotprop.wording import warn

TRIAL_ROWS = 1000  # held out, which are enough for a trial to stop at one member


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a fit. `model` holds the best weights so far."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model


@dataclass(eq=False)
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
            self.scored = Problem.of(self.target, y, None, self.options.class_weight, " of `validation`")
            self.scored_examples = self.scored.examples(Model(self.encoding, self.target, ()).encode(X))
        self.cores = cores_for(self.options.n_jobs)
        self._was_interrupted = False

    def with_loss(self, loss: Loss) -> Self:
        if loss == self.target.loss:
            return self
        fit = replace(self, problem=self.problem.with_loss(loss))
        fit.copies = self.copies
        return fit

    def model(self, portfolio: Portfolio, leaks: tuple[tuple[str, str], ...] = ()) -> Model:
        model = (
            self._ensemble(portfolio, self.problem.rows) if self.times is None else self._by_time(portfolio)
        )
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

    def trial(self, portfolio: Portfolio) -> ScoredRows | None:
        """The first kind's held-out answers, from the rows in memory. None if it diverges."""
        trainer = EnsembleTrainer(InMemory(self.examples, self._group_keys), self.cores, "cpu")
        track = self._track(trainer, portfolio, self.problem.rows)
        team = Team(portfolio.candidates[0])
        folds = list(range(1 if track.held_rows[0] >= TRIAL_ROWS else portfolio.members))
        with suppress(DivergenceError):
            track.train([team], folds, 1)
        if track.was_interrupted:
            raise KeyboardInterrupt
        is_whole = team.selection and len(team.members) == len(folds)
        return self._held(team.selection.rows, team.selection.logits) if team.selection and is_whole else None

    @cached_property
    def copies(self) -> Array | None:
        """A key for each row, if some are copies that no groups or validation rows take care of."""
        is_needed = self.groups is None and self.data.validation is None
        return find_copies(self.examples) if is_needed else None

    def _by_time(self, portfolio: Portfolio) -> Model | None:
        """The whole fit is rehearsed on the past and scored on the future, and then made on all the rows.

        So the scores and intervals are those of forecasts, while nothing that was chosen for the shorter
        data, such as a snapshot or a temperature, is applied to the final networks.
        """
        assert self.times is not None
        random = np.random.default_rng([self.options.seed, 1])
        past, future = split_by_time(self.problem.rows, self.times, self.groups, random)
        rehearsal = self._ensemble(portfolio, past, 0.5, future)
        if rehearsal is None:
            return None
        final = None if self._was_interrupted else self._ensemble(portfolio, self.problem.rows)
        model = final if final and not self._was_interrupted else rehearsal
        inputs = self.inputs[future]
        if isinstance(rehearsal.encoding, TableEncoding) and isinstance(self.encoding, TableEncoding):
            inputs = rehearsal.encoding.adapted(inputs, self.encoding)
        held = self._held(future, rehearsal.logits_of_encoded(inputs, self.cores))
        if model.spread:  # a forecast's errors may lean one way by chance, so their signs are not believed
            knots = model.knots(inputs, held.output, self.cores)
            model = replace(
                model, spread=conformalised(replace(model.spread, is_symmetric=True), held, knots)
            )
            held = _with_interval(model, held, knots)
        return self._with_scores(
            model, "the latest rows" + " of unseen groups" * (self.groups is not None), held
        )

    def _ensemble(
        self, portfolio: Portfolio, rows: Array, share_of_time: float = 1, future: Array = NO_ROWS
    ) -> Model | None:
        """Trained, stopped, calibrated and scored on these rows. None if Ctrl-C came before any snapshot."""
        track = self._track(self._trainer, portfolio, rows)
        track.future = future
        if self.source:
            track.rows_scale = self.source.rows / len(self.problem.y_true)
        if self.options.time_limit:
            left = self.started + self.options.time_limit - time.monotonic()
            track.deadline = time.monotonic() + share_of_time * left
        with reporting(self.options.progress) as track.report:
            outcome = run_race(portfolio, track)
        self._was_interrupted = track.was_interrupted
        if outcome is None:
            return None
        try:
            return self._finished(outcome, track, 0 if self._was_interrupted else portfolio.spread_members)
        except KeyboardInterrupt:  # the members are trained, so only a second Ctrl-C throws them away
            if self._was_interrupted:
                raise
            self._was_interrupted = True
            return self._finished(outcome, track, 0)

    def _finished(self, outcome: Outcome, track: Track, spread_members: int) -> Model:
        encoding = track.inputs.final_encoding() if track.inputs else self.encoding
        model = assembled(encoding, self.target, outcome, self._was_interrupted)
        model = replace(model, record=replace(model.record, method=track.folds.method))
        chosen = outcome.teams[0].selection
        if not chosen or outcome.logits is None:
            return model
        shift, logits = shifts(chosen.scorer, outcome.logits)
        model = replace(model, calibration=replace(model.calibration, shift=tuple(shift.tolist())))
        held = self._held(chosen.rows, logits)
        errors: Floats | float = 1.0
        if not self.target.classes:
            noisier = [self.target.output(logits + sign * outcome.noise) for sign in (1, -1)]
            model, held = self._with_spread(model, held, noisier, spread_members)
            # In logits. Under a log link, those are relative errors.
            unit = np.maximum(held.output, held.y_true) if self.target.is_logged else self.target.scale
            errors = np.sqrt(
                np.mean(np.square((held.output - held.y_true) / np.maximum(unit, 1e-300)), axis=0)
            )
        model = self._with_scores(model, track.folds.method, held)
        return with_horizons(model, self.encoding, self.inputs, errors, self.times, bool(self.options.init))

    def _track(self, trainer: EnsembleTrainer, portfolio: Portfolio, rows: Array) -> Track:
        encoding, task = self.encoding, self.target.task
        inputs = None
        if isinstance(encoding, TableEncoding) and portfolio.candidates[0].reading:
            earlier = self.options.init and self.options.init.encoding
            statistics = earlier.statistics if isinstance(earlier, TableEncoding) else None
            inputs = MemberInputs(
                encoding, self.examples, self._group_keys, rows, task, self.target.outputs, statistics
            )
        folds = self._folds(portfolio, rows)
        return Track(
            trainer,
            folds,
            inputs,
            self.scored_examples,
            task,
            self.problem.constant_logits,
            self.options.seed,
        )

    def _folds(self, portfolio: Portfolio, rows: Array) -> Folds:
        if self.data.validation is not None:
            return fixed_folds(rows, self.scored.rows, portfolio.members)
        random = np.random.default_rng(self.options.seed)
        strata = self.problem.class_indices
        return cross_folds(
            rows, strata, self.groups, self.copies, portfolio.members, portfolio.held_share, random
        )

    def _held(self, rows: Array, logits: Floats) -> ScoredRows:
        weights = None if self.scored.weights is None else self.scored.weights[rows]
        return ScoredRows(rows, self.scored.y_true[rows], self.target.output(logits), weights)

    def _together(self, rows: Array) -> Array | None:
        """Numbers for these rows, which those that are not independent of each other share."""
        keys = self.copies if self.groups is None else self.groups
        return None if keys is None else np.unique(keys[rows], return_inverse=True)[1]

    def _with_spread(
        self, model: Model, held: ScoredRows, noisier: list[Floats], members: int
    ) -> tuple[Model, ScoredRows]:
        assert isinstance(self.encoding, TableEncoding)
        embedding = Embedding(0) if self.encoding.is_sparse else self.encoding.of_blocks
        dense = dense_part(self.scored_examples.inputs[held.rows], embedding.dense)
        is_bounded = np.array(self.target.low) >= 0
        spread, knots = fit_spread(
            held,
            dense,
            embedding,
            self._together(held.rows),
            is_bounded,
            members,
            self.options.seed,
            self.cores,
        )
        model = replace(model, spread=for_all_members(spread, held, noisier, knots))
        return model, _with_interval(model, held, knots)

    def _with_scores(self, model: Model, method: str, held: ScoredRows) -> Model:
        found = score(replace(self.target, threshold=None), [held], self._together(held.rows))
        record = replace(
            model.record,
            method=method,
            scores=found.scores,
            baseline=found.baseline,
            beats_baseline=found.beats_baseline,
            is_weighted=found.is_weighted,
            held_out=held,
        )
        return replace(model, record=record)

    def _likely_cause(self, model: Model) -> str:
        if any(history.stop_reason == "time_limit" for history in model.record.histories):
            return f"Training was cut short by `time_limit`, {self.options.time_limit:g} seconds. Allow more."
        if self.times is not None:
            return "The latest rows may be unlike the earlier ones, or the inputs may say little."
        return "The inputs may say nothing about the target, or there may be too few rows."

    @cached_property
    def _group_keys(self) -> Array | None:
        """As a streamed source has them, if they are whole numbers."""
        given = np.asarray(self.data.groups)
        return given if given.dtype == np.int64 else self.groups

    @cached_property
    def _trainer(self) -> EnsembleTrainer:
        options = self.options
        source = self.source or InMemory(self.examples, self._group_keys)
        checkpoint = None
        if options.checkpoint is not None or options.resume:
            validation = self.data.validation and self.scored_examples
            checkpoint = open_checkpoint(
                options, data=source.identity, validation=validation, groups=self.groups, time=self.times
            )
        return EnsembleTrainer(source, self.cores, options.device, checkpoint)


def _with_interval(model: Model, held: ScoredRows, knots: list[Floats]) -> ScoredRows:
    if not model.has_interval:
        return held
    bounds = model.quantiles_at(held.output, knots, levels_of(USUAL_COVERAGE))
    return held._replace(interval=bounds)
