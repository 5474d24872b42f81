"""Where an ensemble's members train: each on a thread, as one batch on the GPU, or on a joblib backend."""

import threading
from collections import defaultdict
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from hotprop.cores import partner_cores
from hotprop.engines import torch_engines
from hotprop.ensemble.checkpoints import MemberStore
from hotprop.ensemble.joblib_backend import Backend
from hotprop.ensemble.members import Job, Member, StoppedError, Visit, train_member
from hotprop.ensemble.sources import ChunkSource, InMemory
from hotprop.training.checkpoint import Checkpoint
from hotprop.training.progress import Reporter

if TYPE_CHECKING:
    from hotprop.engines.torch.batched_ensemble import MemberHandle

WAKE_EVERY = 0.05  # seconds. Polars's signal handler restarts a wait with no timeout, which hides Ctrl-C.


@dataclass
class EnsembleTrainer:
    """On the CPU, results don't depend on `cores` or on the backend."""

    source: ChunkSource
    cores: int
    device: str
    checkpoint: Checkpoint | None = None

    @property
    def workers(self) -> int:
        """How many members train at once."""
        return self._backend.workers if self._backend else self.cores

    def train(self, jobs: list[Job], report: Reporter) -> tuple[list[Member], bool]:
        """The members, and whether Ctrl-C cut them short."""
        run = _Run(jobs, self.checkpoint, report)
        try:
            if not (unfinished := [member for member in run.members if not member.is_finished]):
                return run.members, False
            first = min(member.visits for member in unfinished)
            epochs = max(job.recipe.epochs for job in jobs)
            with closing(self.source.visits(first, epochs)) as visits:
                for visit in visits:
                    (self._on_backend if self._backend else self._on_threads)(run, visit)
                    if all(member.is_finished for member in run.members):
                        break
        except KeyboardInterrupt:
            return run.members, True
        finally:
            if self.checkpoint:
                self.checkpoint.flush()
        return run.members, False

    @cached_property
    def _backend(self) -> Backend | None:
        """Shards stay on this machine's disk, so only data in memory can be sent."""
        is_sendable = self.device == "cpu" and isinstance(self.source, InMemory)
        return Backend.chosen(self.cores) if is_sendable else None

    def _on_backend(self, run: _Run, visit: Visit) -> None:
        """Workers may not see this machine's files, so only finished members reach the checkpoint."""
        assert self._backend
        jobs = {number: run.jobs[number] for number in run.waiting_for(visit)}
        for number, member in self._backend.map(_train_afresh, jobs, visit):
            run.keep(number, member)
            run.tell(number, 1.0, "done")

    def _on_threads(self, run: _Run, visit: Visit) -> None:
        batches = defaultdict[Hashable, list[int]](list)
        for number in run.waiting_for(visit):
            batches[None if self.device == "cpu" else _batch_key(run.jobs[number])].append(number)
        for key, waiting in batches.items():
            self._together(run, visit, waiting, torch_engines(self.device, len(waiting)) if key else [])

    def _together(self, run: _Run, visit: Visit, waiting: list[int], handles: list[MemberHandle]) -> None:
        workers = len(handles) or max(min(self.cores, len(waiting)), 1)
        train = partial(run.train, visit, max(min(self.cores, partner_cores()) // workers, 1))
        if len(waiting) == 1:  # starting a thread would cost a small batch more than its training does
            train(waiting[0], *handles)
            return
        futures = []
        with ThreadPoolExecutor(workers) as pool:
            try:
                for number, handle in zip_longest(waiting, handles):
                    futures.append(pool.submit(train, number, handle))
                while wait(futures, WAKE_EVERY).not_done:
                    pass
            except KeyboardInterrupt:
                run.stop.set()
                raise
            finally:
                for handle in handles:  # in case its thread never started
                    handle.leave()
        for future in futures:
            future.result()


class _Run:
    """The members, their joint progress, and the signal that stops them all."""

    def __init__(self, jobs: list[Job], checkpoint: Checkpoint | None, report: Reporter) -> None:
        self.jobs = jobs
        self.stores = [MemberStore(checkpoint, job) for job in jobs] if checkpoint else []
        self.members = [store.member for store in self.stores] or list(map(Member.starting, jobs))
        self.stop = threading.Event()
        self._report = report
        self._done = [float(member.is_finished) for member in self.members]

    def waiting_for(self, visit: Visit) -> list[int]:
        """After a resume, some members are further on than others."""
        members = enumerate(self.members)
        return [number for number, each in members if each.visits == visit.number and not each.is_finished]

    def train(self, visit: Visit, cores: int, number: int, handle: MemberHandle | None = None) -> None:
        member = self.members[number]
        store = self.stores[number] if self.stores else None
        try:
            if not self.stop.is_set():
                train_member(
                    self.jobs[number],
                    member,
                    visit,
                    cores,
                    partial(self.tell, number),
                    handle or "auto",
                    store,
                )
            if member.visits > visit.number:
                self.keep(number, member)
        except BaseException:
            self.stop.set()
            raise
        finally:
            if handle:
                handle.leave()

    def keep(self, number: int, member: Member) -> None:
        self.members[number] = member
        if self.stores:
            self.stores[number].end_visit(member)

    def tell(self, number: int, share: float, note: str) -> None:
        if self.stop.is_set():
            raise StoppedError
        self._done[number] = share
        count = len(self._done)
        self._report(
            sum(self._done) / count, f"network {number + 1} of {count}, {note}" if count > 1 else note
        )


def _batch_key(job: Job) -> Hashable:
    """Members step together on the GPU if they share their form and inputs. A bag stays on the CPU."""
    architecture = job.network.architecture
    if architecture.bag.size:
        return None
    sums, whitening = (job.preparation.sums, job.preparation.whitening) if job.preparation else (None, None)
    return architecture, job.recipe.dropout > 0, id(sums), id(whitening)


def _train_afresh(job: Job, visit: Visit) -> Member:
    return train_member(job, Member.starting(job), visit)
