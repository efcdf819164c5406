"""What the readers share: choosing a split, and reading lines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import InputError
from ...files import PathLike, read_text
from ..records import Labels, Record
from .roles import role_of
from .tidying import tidy

MALFORMED = (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError)


def why_malformed(error: Exception) -> str:
    return f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"


def numbered_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return ((number, line.strip()) for number, line in lines if line.strip())


def numbered_classes(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, 1)}


class TwoDataSets(InputError):
    """A folder holds more than one data set."""


def two_data_sets(folder: Path, first: PathLike, second: PathLike) -> TwoDataSets:
    return TwoDataSets(f"{folder}: holds two data sets, {first} and {second}; name the one to use")


def set_image(record: Record, matches: Sequence[str], expected: str) -> None:
    """Give `record` the one match, or else the path at which its image was `expected`."""
    record.path = matches[0] if len(matches) == 1 else expected
    if len(matches) > 1:
        record.no_image = f"{record.label_file}: its image could be {' or '.join(matches[:4])}; --images DIR can choose"


class Reader:
    """A data set as it lies on disk. `splits` is empty if it is all of one piece."""

    format: str
    splits: Sequence[str] = ()
    empty_splits: Sequence[str] = ()  # those that the labelling tool names although it exported no images for them

    def __init__(self, path: Path) -> None:
        self.path = path

    def read_split(self, split: str | None, images: Path | None, find_images: bool) -> Labels:
        """The labels as the files state them. `split` is one of `splits`, or None if there are none."""
        raise NotImplementedError

    def with_role(self, role: str) -> str | None:
        """The split whose name says that it is for "train", "val", "trainval" or "test"."""
        names = [name for name in self.splits if role_of(name) == role]
        if len(names) > 1:
            names = [name for name in names if name.lower() == role] or names
        if len(names) > 1:
            raise InputError(
                f"{self.path}: both {names[0]!r} and {names[1]!r} could be the {role} split; "
                "name the label file or the split to use"
            )
        return names[0] if names else None

    def _unassigned(self) -> str | None:
        """CVAT's subset for the images that were put in none, if all the others are for scoring."""
        return "default" if [name for name in self.splits if not role_of(name)] == ["default"] else None

    def usual_split(self, role: str) -> str | None:
        """The split that serves for "train", "val" or "test", or None. The order of the splits never counts."""
        if role == "train":
            only = self.splits[0] if len(self.splits) == 1 else None
            return self.with_role("train") or self.with_role("trainval") or only or self._unassigned()
        if role == "val":
            inside_training = role_of(self.usual_split("train") or "") == "trainval"
            own = None if inside_training else self.with_role("val")
            return own or self.with_role("test")
        return self.with_role(role)

    def split_named(self, split: str | None) -> str | None:
        """The split that a config or an option means: by its name in any letter case, or else by its role."""
        if split in (None, "train") and not self.splits:
            return None
        name = split or "train"
        for exact in (name, f"{name}2017"):  # the COCO configs mean 2017, also in a folder that has 2014 too
            if exact in self.splits:
                return exact
        alike = [known for known in self.splits if known.lower() == name.lower()]
        role = role_of(name, exact=True) if name.isalpha() else None
        if found := alike[0] if len(alike) == 1 else role and self.usual_split(role):
            return found
        known = f"it has {', '.join(self.splits)}" if self.splits else "it has none, and new_config can make them"
        raise InputError(f"{self.path}: has no split {name!r}; {known}")

    def read(self, split: str | None = None, images: Path | None = None, *, find_images: bool = True) -> Labels:
        """One split; with None, the whole of a data set that has no splits, or else its training split.

        Args:
            images: the folder of the images, if they are not with the labels.
            find_images: if false, a record's path may be left as its labels state it.
        """
        if images is not None and not images.is_dir():
            raise InputError(f"{images}: no such folder of images")
        labels = self.read_split(self.split_named(split), images, find_images)
        labels.format = self.format
        tidy(labels)
        return labels
