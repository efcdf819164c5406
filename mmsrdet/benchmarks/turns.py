"""Timing several things in turn. Each has its own process, so that none gains from another's settings."""

import os
import resource
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from ..progress import progress

T = TypeVar("T")

_running: list[Iterator[Any]] = []


def _be_quiet() -> None:
    """Standard output is for the table."""
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"), _be_quiet)


def peak_bytes() -> int:
    """The most memory that this process has held."""
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss starts from the parent's
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _next(start: Callable[[], Iterator[T]]) -> T:
    if not _running:
        _running.append(start())
    return next(_running[0])


def take_turns(starts: Sequence[Callable[[], Iterator[T]]], rounds: int) -> list[list[T]]:
    """What each iterator gave in each round. A first round warms up, and is left out."""
    with ExitStack() as stack:
        workers = [stack.enter_context(own_process()) for _ in starts]
        given = [
            [worker.submit(_next, start).result() for worker, start in zip(workers, starts, strict=True)]
            for _ in progress(range(rounds + 1), "Rounds")
        ]
    return [list(own) for own in zip(*given[1:], strict=True)]
