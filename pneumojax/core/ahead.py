"""Working a little ahead of a consumer, in other threads."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int, depth: int
) -> Iterator[Result]:
    """`map`, with up to `depth` results in the making. `Executor.map` has such a limit only
    from Python 3.14, and `scripts/gpu-check` may meet an older one."""
    with ThreadPoolExecutor(threads) as pool:
        started = collections.deque[Future[Result]]()
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > depth:
                yield started.popleft().result()
        yield from (future.result() for future in started)
