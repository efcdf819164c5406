"""Timing several things in turn. Each has its own process, so that none gains from another's settings."""

import math
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from ..progress import progress

_subject: Any = None  # in a worker, the thing that it times


def _be_quiet() -> None:
    """Standard output is for the table."""
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"), _be_quiet)


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])
    import resource  # which Windows lacks

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def megabytes_cell(size: int) -> str:
    return f"{size / 1e6:.0f}"


def _make_subject(make: Callable[[], object]) -> None:
    global _subject
    _subject = make()


def _apply[T](measure: Callable[[Any], T]) -> T:
    return measure(_subject)


def in_rounds[T](take_turns: Callable[[], Sequence[T]], count: int, seconds: float) -> list[list[T]]:
    """For each subject, its measurement in each of `count` rounds, or of as many as began within `seconds`.

    One more round comes first, to warm up. It counts only if there was no time for another.
    """
    end, measured = time.perf_counter() + seconds, []
    for _ in progress(range(count + 1), "Rounds"):
        measured.append(take_turns())
        if time.perf_counter() > end:
            break
    return [list(own) for own in zip(*(measured[1:] or measured), strict=True)]


class Turns[Subject]:
    """Subjects that live in processes of their own, of which one works at a time."""

    def __init__(self, workers: Sequence[ProcessPoolExecutor]) -> None:
        self._workers = workers

    def once[T](self, measure: Callable[[Subject], T]) -> list[T]:
        return [worker.submit(_apply, measure).result() for worker in self._workers]

    def rounds[T](self, measure: Callable[[Subject], T], count: int, seconds: float = math.inf) -> list[list[T]]:
        return in_rounds(partial(self.once, measure), count, seconds)


@contextmanager
def taking_turns[Subject](makers: Sequence[Callable[[], Subject]]) -> Iterator[Turns[Subject]]:
    with ExitStack() as stack:
        workers = [stack.enter_context(own_process()) for _ in makers]
        for worker, make in zip(workers, progress(makers, "Loading"), strict=True):
            worker.submit(_make_subject, make).result()
        yield Turns(workers)


def median_speed(reference: Sequence[float], own: Sequence[float]) -> float:
    """How many times as fast `own` is. The ratio is taken round by round, so that a drifting machine cancels out."""
    return median(theirs / ours for theirs, ours in zip(reference, own, strict=True))
