"""Finding the files that labels name. Letter case and the way an accent is stored make no difference."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from ...errors import InputError
from ...outputs import RUN_FILES
from ..images import SUFFIXES
from .roles import role_of, roles_differ, split_folder

MAX_FILES = 3_000_000
LABEL_FOLDER = re.compile(r"annotations?|labels?|label_2|labeltxt.*", re.IGNORECASE)
IMAGE_FOLDERS = ("jpegimages", "images", "image_2")
_NOT_DATA = (".", "@eaDir", "__MACOSX", "work_dirs")
_LONGEST_ENDING = 6
# What Label Studio puts before the name of an uploaded file. Eight digits that read as a date are the user's own.
_UPLOAD_PREFIX = re.compile(r"(?<![^/\\])(?!20\d\d[01]\d[0-3]\d)[0-9a-f]{8}(?:-|__)(?=[^/\\]+$)")


def _is_a_runs_file(folder: str, name: str) -> bool:
    """A run may be kept among its data."""
    return name in RUN_FILES and Path(folder, "recipe.py").is_file()


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and label files hold the two as one."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    return composed(name).casefold()


def parts_of(path: str) -> list[str]:
    """The names in a path of any operating system."""
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]


def stem_of(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def child(folder: Path, *names: str) -> Path:
    """`folder` joined with `names`, in whichever letter case they exist."""
    for name in names:
        if not (folder / name).exists() and folder.is_dir():
            name = next((other for other in os.listdir(folder) if folded(other) == folded(name)), name)
        folder = folder / name
    return folder


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """In name order, without hidden files such as macOS's `._*`."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return [folder / name for name in names if name.lower().endswith(suffixes) and not name.startswith(".")]


def data_folder(folder: Path) -> Path:
    """The folder that also holds the images: `folder`, unless it is one such as `annotations` or `labels/train`."""
    if any(child(folder, name).is_dir() for name in (*IMAGE_FOLDERS, "annotations", "labels")):
        return folder
    if LABEL_FOLDER.fullmatch(folder.name):
        return folder.parent
    home = folder.parent.parent
    if LABEL_FOLDER.fullmatch(folder.parent.name) and any(child(home, name).is_dir() for name in IMAGE_FOLDERS):
        return home
    return folder


def folders_up_to(folder: Path, root: Path) -> list[Path]:
    """`folder` and those around it, from the inside out, as far as `root`."""
    return [one for one in (folder, *folder.parents) if one.is_relative_to(root)]


def _holds_predictions(folder: str) -> bool:
    """`predict` writes a JSON list, and beside it pictures that have the names of its images."""
    with open(os.path.join(folder, "results.json"), "rb") as file:
        return file.read(1) == b"["


class Tree:
    """The files under a folder, without what we drew. It is walked once, when they are first asked for."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def _walk(self) -> Iterator[tuple[str, list[str]]]:
        count = 0
        for folder, subfolders, names in os.walk(self.root, followlinks=True):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith(_NOT_DATA))
            if "results.json" in names and _holds_predictions(folder):
                subfolders[:] = [name for name in subfolders if name != "pictures"]
            names = [name for name in names if not _is_a_runs_file(folder, name)]
            if os.path.islink(folder) and self._links_to_a_parent(Path(folder)):
                subfolders.clear()
                continue
            count += len(names)
            if count > MAX_FILES:
                raise InputError(f"{self.root}: holds more than {MAX_FILES:,} files; name the data set's own folder")
            yield folder, sorted(name for name in names if not name.startswith("."))

    def _links_to_a_parent(self, link: Path) -> bool:
        return link != self.root and any(link.samefile(parent) for parent in link.parents)

    @cached_property
    def folders(self) -> dict[str, list[str]]:
        """Each folder, with the names of its files."""
        return dict(self._walk())

    def files(self, *suffixes: str) -> list[str]:
        return [
            os.path.join(folder, name)
            for folder, names in self.folders.items()
            for name in names
            if name.lower().endswith(suffixes)
        ]

    def folders_of(self, file: str) -> list[str]:
        """The names of the folders between the root and one of its files."""
        return parts_of(file.removeprefix(str(self.root)))[:-1]


class Endings:
    """Looks paths up by how they end. `key` gives the form of a path that is compared."""

    def __init__(self, paths: Iterable[str], *, key: Callable[[str], str] = str) -> None:
        self.files: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self.folders: set[tuple[str, ...]] = set()
        for path in paths:
            for ending in self._endings(key(path)):
                self.files[ending].append(path)
                self.folders.add(ending[:-1])

    @staticmethod
    def _endings(path: str) -> list[tuple[str, ...]]:
        """From the longest to the bare name."""
        parts = parts_of(folded(path))[-_LONGEST_ENDING:]
        return [tuple(parts[start:]) for start in range(len(parts))]

    def matches(self, stated: str) -> list[str]:
        """The paths that share the longest ending with `stated`.

        Where a folder `seq1` exists, `seq1/0001.png` is looked for in no other.
        """
        ending = next((ending for ending in self._endings(stated) if ending[:-1] in self.folders), ())
        return self.files.get(ending, [])

    def has_name(self, stated: str) -> bool:
        return any(ending in self.files for ending in self._endings(stated))


class Listings:
    """Looks files up by folder and stem. Each folder is listed once."""

    def __init__(self, suffixes: tuple[str, ...]) -> None:
        self.suffixes = suffixes
        self.folders: dict[str, dict[str, list[str]]] = {}

    def stems(self, folder: str) -> dict[str, list[str]]:
        if folder not in self.folders:
            self.folders[folder] = defaultdict(list)
            for path in files_in(Path(folder), self.suffixes):
                if not _is_a_runs_file(folder, path.name):
                    self.folders[folder][folded(path.stem)].append(str(path))
        return self.folders[folder]

    def with_stem(self, folder: str, stem: str) -> list[str]:
        """Another letter case counts only if the stated one does not exist."""
        alike = self.stems(folder).get(folded(stem), [])
        return [path for path in alike if composed(stem_of(path)) == composed(stem)] or alike


class ImageFinder:
    """The one rule for all formats: the stated path, or else a unique match on its ending under `root`."""

    def __init__(self, root: Path) -> None:
        self.tree = Tree(root)
        self.listings = Listings(SUFFIXES)

    @cached_property
    def _by_name(self) -> Endings:
        return Endings(self.tree.files(*SUFFIXES))

    @cached_property
    def _by_stem(self) -> Endings:
        return Endings(self.tree.files(*SUFFIXES), key=lambda path: os.path.splitext(path)[0])

    @cached_property
    def _roles(self) -> set[str | None]:
        samples = {os.path.dirname(path): path for path in self.tree.files(*SUFFIXES)}
        return set(map(self._role, samples.values()))

    def _role(self, path: str) -> str | None:
        return role_of(split_folder(self.tree.folders_of(path)))

    def _by_ending(self, endings: Endings, stated: str, role: str | None) -> list[str]:
        """An image in another split's folder is no match, and one in its own split's wins over the rest."""
        stated_role = role_of(split_folder(parts_of(stated)[-3:-1], exact=True))
        wanted = stated_role or (role if role in self._roles else None)
        matches = [path for path in endings.matches(stated) if not roles_differ(wanted, self._role(path))]
        return [path for path in matches if wanted and self._role(path) == wanted] or matches

    def _searched(self, endings: Endings, stated: str, role: str | None) -> list[str]:
        """Label Studio states the address at which it served a file, and may export no images under those names."""
        from_url = unquote(stated).replace("?d=", "")
        forms = dict.fromkeys([stated, from_url, _UPLOAD_PREFIX.sub("", from_url)])
        return next(filter(None, (self._by_ending(endings, form, role) for form in forms)), [])

    def named(self, stated: str, folders: Sequence[str], role: str | None = None) -> list[str]:
        """The images that `stated`, a path from one of `folders`, may mean. `role` is that of the labels' split."""
        paths = [os.path.join(folder, stated.replace("\\", "/")) for folder in folders]
        if exact := next(filter(os.path.isfile, paths), None):
            return [exact]
        for path in paths:
            alike = self.listings.with_stem(os.path.dirname(path), stem_of(path))
            if matches := [one for one in alike if one.lower().endswith(os.path.splitext(path)[1].lower())]:
                return matches
        return self._searched(self._by_name, stated, role)

    def with_stem(self, stated: str, folders: Sequence[str], role: str | None = None) -> list[str]:
        """The same for a path with no extension, whose last part is looked for in `folders`."""
        for folder in folders:
            if matches := self.listings.with_stem(folder, os.path.basename(stated)):
                return matches
        return self._searched(self._by_stem, stated, role)
