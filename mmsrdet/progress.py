"""A progress bar for long loops, on standard error, or in a notebook on standard output."""

import sys
import threading
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_LINE_SECONDS = 30
_LINE = "{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"


class Bar(tqdm):
    """With a lock for threads only.

    tqdm's own is multiprocessing's. Making one fixes the start method, and under forkserver starts a helper process.
    """

    _lock = threading.RLock()


class _Lines:
    """Makes a whole line of each state of a bar."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


def _style() -> dict[str, Any]:
    """A terminal or a notebook shows a bar after a second. A file gets a plain line now and then."""
    bar = dict(delay=1, mininterval=1, leave=False, dynamic_ncols=True)
    if sys.stderr.isatty():
        return bar
    if "ipykernel" in sys.modules:  # it would put standard error in red boxes between the lines
        return dict(bar, position=0, file=sys.stdout)
    seconds = dict.fromkeys(["delay", "mininterval", "maxinterval"], _LINE_SECONDS)
    return dict(seconds, file=_Lines(), bar_format=_LINE, leave=False, position=0, miniters=1)


def progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return Bar(items, desc=description, total=total, **_style())


def progress_bar(description: str, total: int, *, initial: int = 0, unit: str = "it") -> Bar:
    """For work that is no loop of the caller's own. The caller updates and closes it."""
    return Bar(desc=description, total=total, initial=initial, unit=unit, smoothing=0.02, **_style())
