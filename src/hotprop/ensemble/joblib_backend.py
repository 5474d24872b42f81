"""Sending work to the joblib backend that the user has chosen, such as Dask."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any


@dataclass
class Backend:
    backend: Any
    n_jobs: int

    @classmethod
    def chosen(cls, cores: int) -> Backend | None:
        """None unless `joblib.parallel_config` names one that leaves this process."""
        if "joblib" not in sys.modules or _is_dask_worker():
            return None
        from joblib.parallel import get_active_backend

        backend, n_jobs = get_active_backend(prefer="threads")
        return None if getattr(backend, "uses_threads", False) else cls(backend, n_jobs or cores)

    @property
    def workers(self) -> int:
        return max(int(self.backend.effective_n_jobs(self.n_jobs)), 1)

    def map[Task, Shared, Result](
        self, work: Callable[[Task, Shared], Result], tasks: Mapping[int, Task], shared: Shared
    ) -> Iterator[tuple[int, Result]]:
        """Each task's number and result, as they are finished."""
        import joblib

        parcels = cycle(self._send(_Parcel(shared), len(tasks)))
        parallel = joblib.Parallel(
            self.n_jobs,
            batch_size=1,
            pre_dispatch="all",
            return_as="generator_unordered" if self.backend.supports_return_generator else "list",
        )
        yield from parallel(joblib.delayed(_do)(work, *item, next(parcels)) for item in tasks.items())

    def _send(self, parcel: _Parcel, tasks: int) -> list[Any]:
        """Under Dask, the data becomes a task's result: it is sent once, and outlives any worker.

        joblib would either send it with every task, or scatter it to a worker whose death would lose it.
        """
        if type(self.backend).__name__ != "DaskDistributedBackend":
            return [parcel]
        client = self.backend.client
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            sent = client.submit(_Parcel.result, parcel, pure=False)
        # Tasks go where their data is, so workers pass it on to each other: a future for each thread.
        threads = sorted((turn, name) for name, count in client.nthreads().items() for turn in range(count))
        return [
            client.submit(_Parcel.result, sent, pure=False, workers=[name], allow_other_workers=True)
            for _, name in threads[:tasks]
        ] or [sent]


class _Parcel:
    """Opaque to Dask, which would take a tuple apart, and would keep tasks beside data that looks large."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    def result(self) -> _Parcel:
        return self


def _do[Task, Result](
    work: Callable[[Task, Any], Result], number: int, task: Task, parcel: Any
) -> tuple[int, Result]:
    # Dask swaps a future for its result, but with only one worker joblib runs the tasks here instead.
    return number, work(task, parcel.result().contents)


def _is_dask_worker() -> bool:
    """A search has then spread its fits already, and each keeps its members beside its data."""
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True
