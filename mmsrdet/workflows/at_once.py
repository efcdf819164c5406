"""Training several small runs at once. A step on a small batch gains little from a second thread; a second run does."""

import os
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import hide_libraries_warnings
from ..optimize.cores import usable_cores
from ..progress import Bar, progress_bar
from ..runs.folder import RunFolder
from ..runs.history import History, figures_line, watched_figures
from .train_run import train_run

_LOOK_SECONDS = 1


class Job(NamedTuple):
    config: Path
    run: RunFolder
    options: Mapping[str, Any]
    after: RunFolder | None = None  # the run of another job, which must finish first


def _end_with(lifeline: Connection) -> None:
    with suppress(EOFError):
        lifeline.recv()
    os._exit(1)


def _start_worker(lifeline: Connection, threads: int) -> None:
    """A worker ends when the other end of `lifeline` closes, however that comes about. A run is safe to kill."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()
    os.environ["OMP_NUM_THREADS"] = str(threads)  # torch is not loaded yet
    hide_libraries_warnings()


@contextmanager
def _pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    context = get_context("spawn")
    theirs, ours = context.Pipe(duplex=False)
    with ProcessPoolExecutor(workers, context, _start_worker, (theirs, usable_cores() // workers)) as pool, ours:
        yield pool


def _train(job: Job) -> None:
    """Silently. The stage's log file has what the terminal would show."""
    with open(os.devnull, "w", encoding="utf-8") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        train_run(job.config, job.run.path, resume=True, options=job.options)


def _percent_done(run: RunFolder) -> int:
    history = History.read(RunFolder(run.path / "train"))
    return 100 * history.losses[-1].step // history.steps if history and history.losses else 0


def train_at_once(jobs: Sequence[Job]) -> None:
    """Start or resume jobs of one stage each, in their order and one to a core, and print a line as each finishes.

    The first failure stops them all.
    """
    waiting, workers = list(jobs), min(usable_cores(), len(jobs))
    running: dict[Future[None], Job] = {}
    width = max(len(job.run.path.name) for job in jobs)
    with _pool(workers) as pool, progress_bar("Training", 100, unit="%") as bar:
        while waiting or running:
            for job in list(waiting):
                is_blocked = job.after in [other.run for other in (*waiting, *running.values())]
                if len(running) < workers and not is_blocked:
                    waiting.remove(job)
                    running[pool.submit(_train, job)] = job
            bar.set_postfix_str(", ".join(job.run.path.name for job in running.values()), refresh=False)
            for future in wait(running, _LOOK_SECONDS, FIRST_COMPLETED).done:
                future.result()
                run = running.pop(future).run
                Bar.write(f"{run.path.name:<{width}}  {figures_line(watched_figures(run.metrics()))}")
            bar.update(sum(_percent_done(job.run) for job in jobs) // len(jobs) - bar.n)
