"""From encoded rows and a recipe to a fitted Model. Tables and images share it."""

import time
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hotprop.cores import cores_for
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.labelled import Dataset
from hotprop.encoding.table import TableEncoding
from hotprop.engines.contract import Examples, Inputs
from hotprop.errors import HotpropWarning, SettingError
from hotprop.formulas import Array
from hotprop.model import Model, Record, Residuals, ScoredRows
from hotprop.model.evaluation import score
from hotprop.recipes.ensembles import Workshop
from hotprop.recipes.folds import Folds, cross_folds, fixed_folds, ranks, time_folds
from hotprop.recipes.members import SNAPSHOTS, Job, Member
from hotprop.recipes.options import Options
from hotprop.recipes.problem import Problem
from hotprop.recipes.recipe import Recipe
from hotprop.recipes.verdict import Verdict, judge_members
from hotprop.training.progress import reporting

if TYPE_CHECKING:
    from hotprop.training.checkpoint import Checkpoint

TRAINING_SHARE_OF_TIME = 0.9


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a fit. `model` holds the best weights so far."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model


@dataclass
class Fit:
    encoding: TableEncoding | ImageEncoding
    problem: Problem
    inputs: Inputs
    data: Dataset
    options: Options
    started: float

    def __post_init__(self) -> None:
        data, self.examples = self.data, self.problem.examples(self.inputs)
        if sum(given is not None for given in (data.groups, data.time, data.validation)) > 1:
            raise SettingError(
                "Rows are held out by groups, by time or as a validation set. Give only one of them."
            )
        self.judged, self.judged_examples = self.problem, self.examples
        if data.validation is not None:
            X, y = data.validation
            self.judged = Problem.of(self.problem.target, y, None, self.options.class_weight)
            self.judged_examples = self.judged.examples(
                Model(self.encoding, self.problem.target, ()).encode(X)
            )
        self.cores = cores_for(self.options.n_jobs)
        self.was_interrupted = False

    def model(self, recipe: Recipe, leaks: tuple[tuple[str, str], ...] = ()) -> Model:
        is_refitted = self.data.time is not None
        folds = self.folds(recipe)
        members = self.train(recipe, folds, share_of_time=0.5 if is_refitted else 1)
        verdict = self.judge(members, folds)
        snapshot = verdict.snapshot if verdict else SNAPSHOTS - 1
        members = [member for member in members if member.epochs]
        if not members:
            raise KeyboardInterrupt
        networks = tuple(member.at(snapshot) for member in members)
        if is_refitted and not self.was_interrupted:  # the latest rows matter most, so train on them too
            everything = folds._replace(
                training=[self.problem.rows] * recipe.members, held=[np.arange(0)] * recipe.members
            )
            refitted = self.train(recipe, everything, last_snapshot=snapshot)
            networks = networks if self.was_interrupted else tuple(member.at(snapshot) for member in refitted)
        record = Record(
            len(self.problem.rows),
            folds.method,
            histories=tuple(member.history for member in members),
            leaks=leaks,
        )
        model = Model(self.encoding, self.problem.target, networks, record=record)
        model = self._with_verdict(model, verdict) if verdict else model
        if self.was_interrupted:
            raise Interrupted(model)
        if not model.record.beats_baseline:
            warnings.warn(
                "On held-out rows, this model is no better than a constant answer. The inputs may say "
                "nothing about the target, or there may be too few rows.",
                HotpropWarning,
                stacklevel=4,
            )
        return model

    def folds(self, recipe: Recipe) -> Folds:
        problem, data, count = self.problem, self.data, len(self.problem.truth)
        if data.validation is not None:
            return fixed_folds(problem.rows, self.judged.rows, recipe.members, "the validation rows")
        if data.time is not None:
            return time_folds(problem.rows, ranks(data.time, "time", count), recipe.members)
        groups = None if data.groups is None else ranks(data.groups, "groups", count)
        random = np.random.default_rng(self.options.seed)
        return cross_folds(
            problem.rows, problem.class_indices, groups, recipe.members, recipe.held_share, random
        )

    def jobs(
        self, recipe: Recipe, folds: Folds, share_of_time: float, last_snapshot: int = SNAPSHOTS - 1
    ) -> list[Job]:
        """`share_of_time` is what each may take of the time that is left."""
        seconds, problem = None, self.problem
        if self.options.time_limit:
            left = max(self.started + self.options.time_limit - time.monotonic(), 1e-3)
            seconds = TRAINING_SHARE_OF_TIME * share_of_time * left
        seeds = np.random.SeedSequence(self.options.seed).generate_state(recipe.members).tolist()
        networks = (recipe.new_network(problem.target, problem.constant_logits, seed) for seed in seeds)
        return [
            Job(recipe, network, seed, rows, self._held(held), seconds, last_snapshot)
            for network, seed, rows, held in zip(networks, seeds, folds.training, folds.held, strict=True)
        ]

    def train(
        self, recipe: Recipe, folds: Folds, share_of_time: float = 1, last_snapshot: int = SNAPSHOTS - 1
    ) -> list[Member]:
        workshop = Workshop(self.cores, self.options.device)
        jobs = self.jobs(recipe, folds, share_of_time / workshop.rounds(recipe.members), last_snapshot)
        stores = {}
        if self._checkpoint:
            from hotprop.recipes.member_store import MemberStore

            stores = {number: MemberStore(self._checkpoint, job) for number, job in enumerate(jobs)}
        with reporting(self.options.progress) as report:
            members, self.was_interrupted = workshop.train(jobs, self.examples, report, stores)
        if self._checkpoint:
            self._checkpoint.flush()
        return members

    @cached_property
    def _checkpoint(self) -> "Checkpoint | None":
        if self.options.checkpoint is None and not self.options.resume:
            return None
        from hotprop.recipes.member_store import open_checkpoint

        given, count = {"groups": self.data.groups, "time": self.data.time}, len(self.problem.truth)
        return open_checkpoint(
            self.options,
            data=self.examples,
            validation=self.data.validation and self.judged_examples,
            **{name: None if part is None else ranks(part, name, count) for name, part in given.items()},
        )

    def judge(self, members: list[Member], folds: Folds) -> Verdict | None:
        return judge_members(
            members, folds, self.judged_examples, self.problem.target.task, self.problem.constant_logits
        )

    def _held(self, rows: Array) -> Examples | None:
        if not len(rows):
            return None
        inputs, targets, weights = self.judged_examples
        return Examples(inputs[rows], targets[rows], None if weights is None else weights[rows])

    def _with_verdict(self, model: Model, verdict: Verdict) -> Model:
        target, rows = model.target, verdict.rows
        weights = None if self.judged.weights is None else self.judged.weights[rows]
        held = ScoredRows(rows, self.judged.truth[rows], target.output(verdict.logits), weights)
        model = replace(model, calibration=verdict.calibration)
        scores, baseline, _ = score(model, [held])
        residuals = None if target.classes else Residuals.of((held.output - held.truth) * verdict.error_ratio)
        record = replace(model.record, scores=scores, baseline=baseline, held_out=held)
        return replace(model, residuals=residuals, record=record)
