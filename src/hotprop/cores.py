"""How many threads to use."""

import math
import os
from functools import cache
from numbers import Integral

from hotprop.errors import SettingError
from hotprop.processor import performance_cores

MAX_THREADS = 256
PRODUCTS_OF_AN_EXCHANGE = 200_000  # in a batch's forward pass
UPDATE_IN_ROWS = 8  # the optimiser's update costs about as much as this many more examples


def usable_cores() -> int:
    """Respects affinity, a container's quota, and the limit that joblib sets in its workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = _cores_of(os.getpid())
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


def cores_for(n_jobs: int | None) -> int:
    """As in joblib, -1 is all of them and -2 is all but one. None is all too."""
    cores = usable_cores()
    jobs = n_jobs or -1
    return min(jobs if jobs > 0 else max(cores + 1 + jobs, 1), cores, MAX_THREADS)


def threads_for(work: int, work_for_each: int, most: int | None = None) -> int:
    """As many threads as have enough to do."""
    useful = work // work_for_each
    return 1 if useful < 2 else min(useful, most or usable_cores())


def partner_cores() -> int:
    """For threads that share each step equally, and so always wait for the slowest of them."""
    return min(usable_cores(), performance_cores() or MAX_THREADS)


def partners_for(products: int, batch_size: int, most: int | None = None) -> int:
    """The threads that pay for a training step.

    Each one's work falls with their number, while the cost of passing activations between them rises with
    it. The sum is least at the square root of the work.
    """
    useful = math.isqrt(products * (batch_size + UPDATE_IN_ROWS) // PRODUCTS_OF_AN_EXCHANGE)
    return 1 if useful < 2 else min(useful, most or MAX_THREADS, partner_cores())


def check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MAX_THREADS):
        raise SettingError(
            f"threads must be None or a whole number from 1 to {MAX_THREADS}, not {threads!r}."
        )


@cache
def _cores_of(_process: int) -> int:
    import joblib  # it takes longer to import than a small job, which never asks, takes to run

    return int(joblib.cpu_count())
