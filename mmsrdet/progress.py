"""A progress bar for long loops, on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Nothing is shown for work that ends within a second. A log file gets fewer updates, and no cursor moves."""
    position, interval = (None, 1) if sys.stderr.isatty() else (0, 10)
    return tqdm(items, desc=description, total=total, delay=1, mininterval=interval, leave=False, position=position)
