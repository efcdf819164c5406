"""Keeping decoded images, so that a step which takes a small crop does not pay for a whole decode."""

import shutil
import tempfile
from collections.abc import Callable, Hashable
from typing import IO, NamedTuple

import numpy as np

_DISK_SHARE = 0.25  # of the temporary folder's free space


class _Spilled(NamedTuple):
    offset: int
    shape: tuple[int, ...]


class ImageCache:
    """Fills up to `megabytes` and then stays as it is, which beats eviction when every epoch reads everything.

    Callers get copies, so a transform that draws on its image changes nothing here.
    """

    def __init__(self, megabytes: float) -> None:
        self.megabytes, self.workers = megabytes, 1
        self.free = megabytes * 2**20
        self.entries: dict[Hashable, np.ndarray | _Spilled] = {}
        self.file: IO[bytes] | None = None  # nameless, so that it goes with the process
        self.free_on_disk = 0.0

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return ImageCache, (self.megabytes,)

    def for_worker(self, workers: int) -> ImageCache:
        """For one of a loader's `workers`: the images that are in memory, and its share of the space that is left.

        A fork shares those images with its parent, but must not write to its parent's temporary file.
        """
        own = ImageCache(self.megabytes)
        own.workers, own.free = workers, self.free / workers
        own.entries = {key: entry for key, entry in self.entries.items() if not isinstance(entry, _Spilled)}
        return own

    def get(
        self, key: Hashable, decode: Callable[[], np.ndarray], window: tuple[slice, slice] | None = None
    ) -> np.ndarray:
        """A copy of what `decode` gives, or of a window of it.

        An image that is asked for by windows would be decoded many times an epoch, so once memory is full it is
        kept in a temporary file.
        """
        entry = self.entries.get(key)
        if entry is None:
            entry = decode()
            if entry.nbytes <= self.free:
                self.free -= entry.nbytes
                self.entries[key] = entry
            elif window and self.megabytes:
                self._spill(key, entry)
        if isinstance(entry, _Spilled):
            assert self.file is not None
            entry = np.memmap(self.file, np.uint8, "r", entry.offset, entry.shape)
        return np.array(entry[window or ...], order="C")

    def _spill(self, key: Hashable, pixels: np.ndarray) -> None:
        if self.file is None:
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
            self.free_on_disk = _DISK_SHARE * shutil.disk_usage(tempfile.gettempdir()).free / self.workers
        if pixels.nbytes <= self.free_on_disk:
            self.free_on_disk -= pixels.nbytes
            offset = self.file.seek(0, 2)
            self.file.write(np.ascontiguousarray(pixels).data)
            self.file.flush()
            self.entries[key] = _Spilled(offset, pixels.shape)
