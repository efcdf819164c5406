"""Reading or drawing in a thread while the detector runs."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat


def prefetch[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Future[Result]]:
    """`function` of each item, run in a thread one item before it is asked for. Closing waits for it."""
    with ThreadPoolExecutor(1) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 1:
                yield waiting.popleft()
        yield from waiting


def read_ahead[Item](items: Iterator[Item]) -> Generator[Item]:
    """The same items, each made in a thread while the one before is used. None of them may be None."""
    with closing(prefetch(lambda source: next(source, None), repeat(items))) as futures:
        for future in futures:
            if (item := future.result()) is None:
                return
            yield item
