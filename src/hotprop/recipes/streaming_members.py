"""Training an ensemble from shuffled shards: every member learns from one shard while the next is read."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from hotprop.data.shards import Shards, read_ahead
from hotprop.engines import tensor_engines
from hotprop.engines.contract import Examples
from hotprop.formulas import Array, Floats
from hotprop.recipes.ensembles import Tally
from hotprop.recipes.fitting import Fit
from hotprop.recipes.folds import Folds
from hotprop.recipes.member_store import open_checkpoint
from hotprop.recipes.members import SNAPSHOTS, Job, Member, StoppedError
from hotprop.recipes.recipe import Recipe
from hotprop.training import History
from hotprop.training.checkpoint import Checkpoint, State
from hotprop.training.progress import Reporter, reporting

if TYPE_CHECKING:
    from hotprop.engines.tensors.team import Seat


class Player:
    """One member in training. A turn is one pass over one shard."""

    def __init__(self, job: Job, shards: Shards, held_rows: Array) -> None:
        self.job, self.shard_count, self.turns = job, shards.count, shards.count * job.recipe.epochs
        self.held_shards, self.held_slots = shards.places(held_rows)
        self.member, self.optimizer = Member(job.network.copy()), job.recipe.new_optimizer()
        self.turn, self.seconds = 0, 0.0

    @property
    def is_done(self) -> bool:
        return len(self.member.epochs) == SNAPSHOTS

    def play(
        self, shard: int, examples: Examples, threads: int, report: Reporter, seat: "Seat | None"
    ) -> None:
        job, recipe, network, start = self.job, self.job.recipe, self.member.network, time.monotonic()

        def overall(progress: Array) -> Array:
            spent = (self.seconds + time.monotonic() - start) / job.seconds if job.seconds else 0
            return np.asarray(np.clip((self.turn + progress) / self.turns, min(spent, 1), 1))

        rows = self._rows(shard, examples)
        epoch, played = divmod(self.turn, self.shard_count)
        history = self.member.history
        if not played:
            history.train_loss.append(0.0)
            history.learning_rate.append(0.0)
        if len(rows):
            result = recipe.train(
                network,
                examples,
                threads,
                pace=overall,
                rows=rows,
                optimizer=self.optimizer,
                epochs=1,
                seed=job.seed,
                time_limit=job.seconds and job.seconds - self.seconds,
                engine=seat or "auto",
                progress=lambda done, note: report(
                    float(overall(np.array(done))), f"epoch {epoch + 1},{note.partition(',')[2]}"
                ),
            )
            history.train_loss[-1] += (result.train_loss[0] - history.train_loss[-1]) / (played + 1)
            history.learning_rate[-1] = max(history.learning_rate[-1], result.learning_rate[0])
        self._take_stock(int(SNAPSHOTS * overall(np.array(1))), threads)
        self.turn, self.seconds = self.turn + 1, self.seconds + time.monotonic() - start

    def _rows(self, shard: int, examples: Examples) -> Array:
        is_used = np.ones(len(examples.targets), bool) if examples.weights is None else examples.weights > 0
        is_used[self.held_slots[self.held_shards == shard]] = False
        rows, batch_size = np.flatnonzero(is_used), self.job.recipe.batch_size
        # A last batch of a few rows would jolt the weights after every shard, so a random few sit it out.
        spare = len(rows) % batch_size
        if self.shard_count == 1 or spare == len(rows) or spare >= batch_size / 2:
            return rows
        random = np.random.default_rng([self.job.seed, self.turn])
        return np.delete(rows, random.choice(len(rows), spare, replace=False))

    def _take_stock(self, reached: int, threads: int) -> None:
        member, held, history = self.member, self.job.held, self.member.history
        logits = None
        if held and (reached > len(member.epochs) or (self.turn + 1) % self.shard_count == 0):
            logits = member.network.logits(held.inputs, threads=threads)
            history.validation_loss[history.epochs - 1 :] = [member.loss(logits, held)]
        member.take_snapshots(reached, logits)
        if self.is_done:
            history.stop_reason = "epochs" if self.turn + 1 == self.turns else "time_limit"

    def state(self) -> State:
        member, optimizer = self.member, self.optimizer
        return {
            "progress": [self.turn, self.seconds],
            "network": member.network.parameters.flat,
            "optimizer": [optimizer.state, optimizer.steps],
            "history": asdict(member.history),
            "member": [member.epochs, member.parameters, member.logits],
        }

    def restore(self, state: State) -> None:
        network = self.member.network
        network.parameters.flat[:] = state["network"]
        self.member = Member(network, History(**state["history"]), *state["member"])
        (self.turn, self.seconds), (self.optimizer.state, self.optimizer.steps) = (
            state["progress"],
            state["optimizer"],
        )


@dataclass
class StreamFit(Fit):
    """A fit on the sample, except that the members train on the shards, less their held-out rows."""

    shards: Shards
    sample_rows: Array  # their numbers in the table

    def train(
        self, recipe: Recipe, folds: Folds, share_of_time: float = 1, last_snapshot: int = SNAPSHOTS - 1
    ) -> list[Member]:
        options, shards = self.options, self.shards
        jobs = self.jobs(recipe, folds, share_of_time / -(-recipe.members // self._workers(recipe.members)))
        players = [
            Player(job, shards, self.sample_rows[held]) for job, held in zip(jobs, folds.held, strict=True)
        ]
        checkpoint = None
        if options.checkpoint is not None or options.resume:
            checkpoint = open_checkpoint(
                options, data=(shards.rows, shards.count, shards.checksum, folds.held), recipe=recipe
            )
            for player, state in zip(players, checkpoint.saved.get("players", ()), strict=False):
                player.restore(state)
        with reporting(options.progress) as report:
            try:
                self._play(players, checkpoint, Tally(report, len(players), {}))
            except KeyboardInterrupt:
                self.was_interrupted = True
        return [player.member for player in players]

    def _play(self, players: list[Player], checkpoint: Checkpoint | None, tally: Tally) -> None:
        device, workers = self.options.device, self._workers(len(players))

        def play(number: int, shard: int, examples: Examples, seat: "Seat | None") -> None:
            try:
                with suppress(StoppedError):
                    players[number].play(
                        shard, examples, max(self.cores // workers, 1), partial(tally.tell, number), seat
                    )
            finally:
                if seat:
                    seat.leave()

        turns = range(max(player.turn for player in players), players[0].turns)
        loaded = read_ahead(
            (shard, self._examples(self.shards.read(shard))) for shard in map(self._shard_at, turns)
        )
        seats: list[Seat] = []
        with closing(loaded), ThreadPoolExecutor(workers) as pool:
            try:
                for shard, examples in loaded:
                    if not (
                        playing := [number for number, player in enumerate(players) if not player.is_done]
                    ):
                        break
                    seats = [] if device == "cpu" else tensor_engines(device, len(playing))
                    pairs = zip_longest(playing, seats)
                    for future in [
                        pool.submit(play, number, shard, examples, seat) for number, seat in pairs
                    ]:
                        future.result()
                    if checkpoint and (checkpoint.is_due or all(player.is_done for player in players)):
                        checkpoint.save({"players": [player.state() for player in players]})
            finally:
                tally.stop.set()
                for seat in seats:  # in case its thread never started
                    seat.leave()

    def _workers(self, members: int) -> int:
        """On a GPU all the members step together."""
        return min(self.cores, members) if self.options.device == "cpu" else members

    def _shard_at(self, turn: int) -> int:
        epoch, played = divmod(turn, self.shards.count)
        return int(
            np.random.default_rng([self.options.seed, 3, epoch]).permutation(self.shards.count)[played]
        )

    def _examples(self, records: Floats) -> Examples:
        width, columns = self.inputs.shape[1], self.problem.target.columns
        inputs, targets, rest = np.split(records, [width, width + columns], axis=1)
        weights = rest[:, 0].astype(np.float64) if rest.size else None
        if isinstance(by_class := self.options.class_weight, dict):
            factors = np.array([*by_class.values()])[targets[:, 0].astype(np.intp)]
            weights = factors if weights is None else factors * weights
        return Examples(inputs, np.ascontiguousarray(targets), weights)
