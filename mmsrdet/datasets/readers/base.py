"""What the readers share: choosing a split, and finding files as people really name them."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import InputError
from ...files import read_text
from ..images import SUFFIXES
from ..records import Labels

MALFORMED = (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError)


def why_malformed(error: Exception) -> str:
    return f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and label files hold the two as one."""
    return unicodedata.normalize("NFC", name)


def child(folder: Path, name: str) -> Path:
    """`folder / name`, in whichever letter case it exists."""
    if (folder / name).exists() or not folder.is_dir():
        return folder / name
    return folder / next((other for other in os.listdir(folder) if other.lower() == name.lower()), name)


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """In name order, without hidden files such as macOS's `._*`."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return [folder / name for name in names if name.lower().endswith(suffixes) and not name.startswith(".")]


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return ((number, line.strip()) for number, line in lines if line.strip())


class FileIndex:
    """Finds files by stem, whatever the case of their extension. Each folder is listed once."""

    def __init__(self, suffixes: tuple[str, ...] = SUFFIXES) -> None:
        self.suffixes = suffixes
        self.folders: dict[str, dict[str, list[str]]] = {}

    def stems(self, folder: str) -> dict[str, list[str]]:
        if folder not in self.folders:
            self.folders[folder] = defaultdict(list)
            for path in files_in(Path(folder), self.suffixes):
                self.folders[folder][composed(path.stem)].append(str(path))
        return self.folders[folder]

    def with_stem(self, folder: str, stem: str) -> list[str]:
        return self.stems(folder).get(composed(stem), [])

    def locate(self, path: str) -> str:
        """The file that `path` means, or `path` if there is none."""
        folder, name = os.path.split(path)
        stem, suffix = os.path.splitext(name)
        found = [one for one in self.with_stem(folder, stem) if one.lower().endswith(suffix.lower())]
        return found[0] if len(found) == 1 else path


class Reader:
    """A data set as it lies on disk. `splits` is empty if it is all of one piece."""

    format: str
    splits: Sequence[str] = ()

    def __init__(self, path: Path) -> None:
        self.path = path

    def _read(self, split: str | None, images: Path | None) -> Labels:
        raise NotImplementedError

    def usual_split(self, role: str) -> str | None:
        """The split for "train" or "val", or None if the data set has no such split."""
        if role == "train":
            names = ["train", "train2017", "trainval"]
        else:  # without `train`, training uses `trainval`, which includes `val`
            inside_training = "trainval" in self.splits and "train" not in self.splits
            names = ["test"] if inside_training else ["val", "val2017", "valid", "validation", "test"]
        return next((name for name in names if name in self.splits), None)

    def read(self, split: str | None = None, images: Path | None = None) -> Labels:
        """One split; with None, the whole of a data set that has no splits, or else its training split."""
        if split is None and not self.splits:
            return self._read(None, images)
        name = split or "train"
        if name not in self.splits and name in ("train", "val"):
            name = self.usual_split(name) or name
        if name not in self.splits:
            known = f"it has {', '.join(self.splits)}" if self.splits else "it has none, and new_config can make them"
            raise InputError(f"{self.path}: has no split {name!r}; {known}")
        return self._read(name, images)
