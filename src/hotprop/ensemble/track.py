"""The track that a race is run on: it makes members' jobs, trains them within the time, and judges them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hotprop.engines.contract import Examples
from hotprop.ensemble.executors import EnsembleTrainer
from hotprop.ensemble.folds import NO_ROWS, Folds
from hotprop.ensemble.member_inputs import MemberInputs
from hotprop.ensemble.members import SNAPSHOTS, Job
from hotprop.ensemble.race import Team
from hotprop.ensemble.selection import select
from hotprop.errors import DivergenceError
from hotprop.formulas import Array, Floats
from hotprop.formulas.tasks import Task
from hotprop.training.progress import Reporter

TRAINING_SHARE_OF_TIME = 0.85
PRODUCTS_A_ROW = 3000  # what gathering a row and its loss cost, beside the layers
PRODUCTS_A_SECOND = 5e9  # of the forward pass, on one core; a guess until some member has been timed
MAX_SNAPSHOT_CELLS = 4_000_000  # of one member's weights, in all its snapshots
MIN_SNAPSHOTS = 4
RARE_VARIANCE = 0.1  # of the labels; below it, a class is so rare that its few rows decide a race


@dataclass
class Track:
    trainer: EnsembleTrainer
    folds: Folds
    inputs: MemberInputs | None
    scored: Examples  # the rows that the folds' validation rows are among
    task: Task
    centre: Floats
    seed: int
    report: Reporter = lambda done, note: None
    deadline: float = math.inf
    future: Array = field(default_factory=lambda: NO_ROWS)
    rows_scale: float = 1.0  # the rows that are trained on, for each of the folds', if those are a sample
    was_interrupted: bool = False

    def __post_init__(self) -> None:
        self.held_rows = list(map(len, self.folds.validation))
        self._done = 0.0
        self._timed = [0.0, 0.0]  # work, and the seconds that it took
        self._error: DivergenceError | None = None
        self.teams: list[Team] = []

    @property
    def row_worth(self) -> float:
        if not self.task.is_classification:
            return 1.0
        shares = self.task.output(self.centre[np.newaxis])
        return min(float(np.sum(shares * (1 - shares))) / RARE_VARIANCE, 1.0)

    def enter(self, teams: list[Team], spares: list[Team], folds: list[int], share_of_time: float) -> None:
        if self.deadline == math.inf:
            self.train(teams, folds, share_of_time)
            return
        waiting = teams + spares
        reserve = self._seconds_left * (1 - share_of_time)
        # A few at a time, since each wave shows better how fast this machine is.
        while waiting and not self.was_interrupted:
            seconds = self._seconds_left - reserve
            count = max(self._affordable(waiting, len(folds), seconds / 2), 1)
            if self.teams and not self._affordable(waiting, len(folds), seconds):
                break
            self.train(waiting[:count], folds, max(seconds, 0) / self._seconds_left)
            waiting = waiting[count:]

    def can_afford(self, team: Team) -> bool:
        return (
            self.deadline == math.inf or self._affordable([team], len(self.held_rows), self._seconds_left) > 0
        )

    def train(self, teams: list[Team], folds: list[int], share_of_time: float) -> None:
        wanted = [(team, fold) for fold in folds for team in teams if fold not in team.members]
        if self.was_interrupted or (self.teams and self.deadline < time.monotonic()):
            return
        jobs = self._timed_jobs([self._job(team, fold) for team, fold in wanted], share_of_time)
        started = time.monotonic()
        members, self.was_interrupted = self.trainer.train(jobs, self._reporter(share_of_time))
        self._timed[0] += sum(map(self._work, jobs))
        self._timed[1] += time.monotonic() - started
        for (team, fold), member in zip(wanted, members, strict=True):
            self._error = self._error or member.error
            if member.snapshots and not member.error:
                team.members[fold] = member
                self.teams += [team] * (team not in self.teams)
        if self._error and not self.teams:
            raise self._error
        for team in teams:
            held = [self.folds.validation[fold] for fold in team.members]
            members = list(team.members.values())
            team.selection = select(members, held, self.folds.blocks, self.scored, self.task, self.centre)

    def _affordable(self, teams: list[Team], folds: int, seconds: float) -> int:
        """How many of the first can train in that time."""
        work, spent = self._timed
        room = seconds * (work / spent if spent else PRODUCTS_A_SECOND * self.trainer.workers)
        for count, team in enumerate(teams):
            if (room := room - folds * self._work(self._job(team, 0))) < 0:
                return count
        return len(teams)

    def _job(self, team: Team, fold: int) -> Job:
        if fold not in team.jobs:
            candidate = team.candidate
            rows, held = self.folds.training[fold], self.folds.validation[fold]
            validation = self.scored.of(held) if len(held) else None
            embedding = preparation = None
            if self.inputs and candidate.reading:
                embedding, preparation = self.inputs.for_member(candidate.reading, fold, rows)
                validation = validation and validation._replace(
                    inputs=preparation.held_out_inputs(validation.inputs)
                )
            recipe = candidate.recipe(embedding)
            seed = self._seeds[fold]
            if candidate.networks:
                network = candidate.networks[len(team.jobs)]
            else:
                network = recipe.new_network(self.task, self.centre, seed)
                if self.inputs and candidate.reading:
                    self.inputs.start_curves(network, candidate.reading, rows, seed)
            snapshots = int(
                np.clip(MAX_SNAPSHOT_CELLS // network.architecture.size, MIN_SNAPSHOTS, SNAPSHOTS)
            )
            team.jobs[fold] = Job(
                recipe, network, seed, rows, validation, held, self.future, None, snapshots, None, preparation
            )
        return team.jobs[fold]

    def _timed_jobs(self, jobs: list[Job], share_of_time: float) -> list[Job]:
        """Each gets time in proportion to its work."""
        if self.deadline == math.inf or not jobs:
            return jobs
        works = list(map(self._work, jobs))
        rounds = -(-len(jobs) // self.trainer.workers)
        seconds = self._seconds_left * share_of_time
        each = seconds / rounds / np.mean(works)
        return [
            replace(job, seconds=min(each * work, seconds)) for job, work in zip(jobs, works, strict=True)
        ]

    def _work(self, job: Job) -> float:
        products = job.network.architecture.products + PRODUCTS_A_ROW
        return products * job.recipe.epochs * len(job.rows) * self.rows_scale

    def _reporter(self, share: float) -> Callable[[float, str], None]:
        """How many rounds will follow is not known, so each takes its share of what is left of the bar."""
        start = self._done
        self._done += (1 - start) * share
        return lambda done, note: self.report(start + (1 - start) * share * done, note)

    @property
    def _seconds_left(self) -> float:
        return TRAINING_SHARE_OF_TIME * max(self.deadline - time.monotonic(), 1e-3)

    @cached_property
    def _seeds(self) -> list[int]:
        return list(np.random.SeedSequence(self.seed).generate_state(len(self.held_rows)).tolist())
