"""A progress bar for long loops, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Nothing is shown for work that ends within a second."""
    return tqdm(items, desc=description, total=total, delay=1, mininterval=1, leave=False)
