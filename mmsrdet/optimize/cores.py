"""How many cores there are, and sharing them with other processes.

Between operations, torch's OpenMP threads spin for some milliseconds. On an idle machine that saves waking them. On a
busy one, a thread spins away its turn while the thread that it waits for has no core, thousands of times a step.
"""

import ctypes
import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_LOOK_SECONDS = 0.1
_HOLD_LOOKS = 20  # then it looks afresh, as others may only be using the time that our threads sleep
_CROWDING_CORES = 0.3  # how much of our threads' cores others must take


def usable_cores(*, logical: bool = False) -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    limits = [psutil.cpu_count(logical=logical) or os.cpu_count() or 1]
    if sys.platform == "linux":
        limits.append(len(os.sched_getaffinity(0)))
        with suppress(OSError, ValueError):  # there is no such file, or the quota is "max"
            quota, period = map(int, _QUOTA.read_text().split())
            limits.append(math.ceil(quota / period))
    return min(limits)


def _seconds_of_others(cores: set[int]) -> float:
    """The time that other processes have spent on these cores, but for those of low priority, plus a constant."""
    spent = (times.user + times.system for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in cores)
    return sum(spent) - time.process_time()


def _is_crowded(threads: int) -> bool:
    """Watch for a moment whether other processes leave fewer cores than `threads`."""
    cores = os.sched_getaffinity(0)
    start, before = time.monotonic(), _seconds_of_others(cores)
    time.sleep(_LOOK_SECONDS)
    taken = (_seconds_of_others(cores) - before) / (time.monotonic() - start)
    return taken > max(len(cores) - threads, 0) + _CROWDING_CORES


@cache
def _torch_libraries() -> ctypes.CDLL:
    import torch

    return ctypes.CDLL(torch._C.__file__)


def _hold_spinning(threads: int) -> None:
    """Run in a thread of its own, this keeps all of OpenMP's threads from spinning while the cores stay crowded.

    GNU OpenMP reads its settings only as it is loaded, but it hardly spins while it has more threads than there are
    cores. So this starts a team of that many, which does nothing (`free(NULL)`) and sleeps until this thread ends.
    """
    _torch_libraries().GOMP_parallel(_torch_libraries().free, None, len(os.sched_getaffinity(0)) + 1, 0)
    for _ in range(_HOLD_LOOKS):
        if not _is_crowded(threads):
            return


class _Watcher:
    """A thread that lasts as long as someone is computing, and holds the spinning whenever the cores are crowded."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.users = self.threads = 0
        self.was_used = False
        self.thread: threading.Thread | None = None

    @contextmanager
    def in_use(self, threads: int) -> Iterator[None]:
        with self.lock:
            self.users += 1
            self.threads, self.was_used = threads, True
            if self.thread is None:
                self.thread = threading.Thread(target=self._watch, name="mmsrdet-cores", daemon=True)
                self.thread.start()
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1

    def _goes_on(self) -> bool:
        with self.lock:
            needed, self.was_used = self.users > 0 or self.was_used, False
            if not needed:
                self.thread = None
            return needed

    def _watch(self) -> None:
        while self._goes_on():
            if _is_crowded(self.threads):
                holder = threading.Thread(target=_hold_spinning, args=(self.threads,), daemon=True)
                holder.start()
                holder.join()


_watcher = _Watcher()
if sys.platform == "linux":
    os.register_at_fork(after_in_child=_watcher.reset)


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Within the block, torch's threads sleep rather than spin while other processes want their cores.

    The number of threads stays the same, and so do the results. It does nothing but on Linux.
    """
    import torch

    if sys.platform == "linux" and torch.get_num_threads() > 1 and hasattr(_torch_libraries(), "GOMP_parallel"):
        with _watcher.in_use(torch.get_num_threads()):
            yield
    else:
        yield
