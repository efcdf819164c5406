"""Telling which files under a folder are the labels of one data set, where each image has a file of its own."""

import codecs
import os
import re
from collections import defaultdict
from itertools import islice
from pathlib import Path

from ..images import SUFFIXES
from .base import two_data_sets
from .finding import IMAGE_FOLDERS, LABEL_FOLDER, Tree, data_folder, parts_of, stem_of
from .roles import role_of

_NOT_LABELS = re.compile(r"readme.*|licen[sc]e.*|.*classes|labelmap|labels|notes", re.IGNORECASE)
_FILES_SAMPLED, _BYTES_SAMPLED = 20, 2048


def start_of(file: str) -> str:
    """The first lines of a file, to tell its format by. Bytes that are not ASCII stand for letters."""
    with open(file, "rb") as stream:
        start = stream.read(_BYTES_SAMPLED)
    start = start.removeprefix(codecs.BOM_UTF8).replace(b"\0", b"").replace(b"\r", b"\n")
    return re.sub(rb"[\x80-\xff]", b"x", start).decode()


def around_label_folder(folder: str, root: Path) -> tuple[Path, tuple[str, ...]] | None:
    """For `DATA/Annotations/july`, `DATA` and `("july",)`. None if no folder under `root` is named for labels."""
    parts = Path(folder).relative_to(root).parts
    index = next((index for index, part in enumerate(parts) if LABEL_FOLDER.fullmatch(part)), None)
    return None if index is None else (root.joinpath(*parts[:index]), parts[index + 1 :])


def _label_folder_name(tree: Tree, file: str) -> str | None:
    return next((name.lower() for name in tree.folders_of(file) if LABEL_FOLDER.fullmatch(name)), None)


def _has_images(label_files: list[str], files: list[str]) -> bool:
    stems = {stem_of(file) for file in files if file.lower().endswith(SUFFIXES)}
    return not stems.isdisjoint(map(stem_of, label_files))


def neutral(path: str) -> str:
    """`path` without folders such as `images` and `labels`, so that it is the same for an image and its labels."""
    parts = parts_of(path)
    folders = [part for part in parts[:-1] if part.lower() not in IMAGE_FOLDERS and not LABEL_FOLDER.fullmatch(part)]
    return "/".join([*folders, *parts[-1:]])


def is_named_otherwise(file: str) -> bool:
    """Whether a file has the name of a note, or of a list of classes or images."""
    stem = stem_of(file)
    return bool(_NOT_LABELS.fullmatch(stem) or (stem.isalpha() and role_of(stem, exact=True)))


def in_folders_of(pattern: re.Pattern[str], tree: Tree, candidates: list[str]) -> list[str]:
    """The candidates in each folder where some start with what `pattern` finds.

    A folder of empty or malformed files counts if it is named like those, such as `labels/val`, or if its empty
    files lie beside their images.
    """
    folders: dict[str, list[str]] = defaultdict(list)
    for file in candidates:
        folders[os.path.dirname(file)].append(file)
    written = {
        folder: list(islice(filter(str.strip, map(start_of, files)), _FILES_SAMPLED))
        for folder, files in folders.items()
    }
    ours = {folder for folder, starts in written.items() if any(map(pattern.search, starts))}
    if not ours:
        return []
    names = {folder: _label_folder_name(tree, files[0]) for folder, files in folders.items()}
    our_names = {names[folder] for folder in ours} - {None}
    for folder, files in folders.items():
        if names[folder] in our_names or (not written[folder] and _has_images(files, tree.folders[folder])):
            ours.add(folder)
    return [file for folder, files in folders.items() if folder in ours for file in files]


def are_surely_labels(tree: Tree, files: list[str]) -> bool:
    """Whether the files are in a label folder or named after images, as a table of numbers is not."""
    return bool(_label_folder_name(tree, files[0])) or _has_images(files, tree.files(*SUFFIXES))


def without_copies(tree: Tree, files: list[str]) -> tuple[list[str], list[str]]:
    """The data set's label files, and those of the same names outside its label folder, such as a backup."""
    root = data_folder(tree.root)
    places = {folder: around_label_folder(folder, root) for folder in set(map(os.path.dirname, files))}
    homes = {
        tuple(part for part in place[0].relative_to(root).parts if not role_of(part)): folder
        for folder, place in sorted(places.items(), reverse=True)
        if place
    }
    if len(homes) > 1:
        raise two_data_sets(tree.root, *sorted(homes.values())[:2])
    inside = {stem_of(file) for file in files if places[os.path.dirname(file)]}
    spare = {file for file in files if not places[os.path.dirname(file)] and stem_of(file) in inside}
    return [file for file in files if file not in spare], sorted(spare)
