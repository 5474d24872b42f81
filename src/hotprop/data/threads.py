"""Using several cores for work that Arrow does without the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

MAX_THREADS = 8  # each holds a block in memory


def map_ahead[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but a few items ahead on threads of its own, which a fork therefore never inherits."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    import pyarrow as pa

    threads = min(pa.cpu_count(), MAX_THREADS)
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in chain(first, items):
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
