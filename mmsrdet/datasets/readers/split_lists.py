"""The splits of a data set that has a label file for each image: lists of names, or else folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..images import SUFFIXES
from .base import numbered_lines, two_data_sets
from .finding import LABEL_FOLDER, Endings, Tree, child, composed, files_in, folders_up_to
from .label_files import neutral, start_of
from .roles import role_of, split_folder


def _is_class_list(file: Path) -> bool:
    """VOC has a list for each class, such as bird_train.txt, with a flag after each name. It is not a split."""
    return "_" in file.stem and bool(re.match(r"\s*\S.*[ \t](-1|0|1)[ \t]*$", start_of(str(file)), re.MULTILINE))


def _names_a_split(file: Path) -> bool:
    """A name with other words too, such as `moths_train.txt`, counts only for a list of image files."""
    if file.stem.isalpha() and role_of(file.stem, exact=True):
        return True
    return bool(role_of(file.stem)) and start_of(str(file)).strip().split("\n")[0].strip().lower().endswith(SUFFIXES)


def find_lists(label_folder: Path, root: Path, label_files: set[str]) -> dict[str, Path]:
    """Each split's list of images: any file in `ImageSets`, or one such as `train.txt` near the labels."""
    for folder in folders_up_to(label_folder, root):
        nearby = [file for file in files_in(folder, (".txt",)) if str(file) not in label_files and _names_a_split(file)]
        sets = child(folder, "ImageSets")
        for files in (files_in(child(sets, "Main"), (".txt",)), files_in(sets, (".txt",)), nearby):
            written = (file for file in files if str(file) not in label_files and start_of(str(file)).strip())
            if lists := {file.stem.lower(): file for file in written if not _is_class_list(file)}:
                return lists
    return {}


def listed(file: Path, paths: Mapping[str, str], errors: list[str]) -> Iterator[str]:
    """The paths that a list names, by their ids or else by their endings. `paths` has each under its id."""
    by_ending = None
    for number, line in numbered_lines(file):
        stems = composed(line), os.path.splitext(composed(line))[0]
        matches = [paths[stem] for stem in stems if stem in paths][:1]
        if not matches:
            by_ending = by_ending or Endings(paths.values(), key=lambda path: neutral(os.path.splitext(path)[0]))
            matches = by_ending.matches(neutral(stems[0])) or by_ending.matches(neutral(stems[1]))
        if len(matches) == 1:
            yield matches[0]
        elif matches:
            errors.append(f"{file}:{number}: {line!r} could be {' or '.join(matches[:4])}")
        else:
            errors.append(f"{file}:{number}: there is no label file for {line!r}")


def _refuse_two_exports(tree: Tree, folders: Mapping[str, list[str]]) -> None:
    """`a/train` and `b/train` are of two data sets, unless a label folder holds both."""
    homes = {}
    for folder, parts in folders.items():
        if (split := split_folder(parts, exact=True)) and role_of(split) == "train":
            around = parts[: parts.index(split)]
            if not any(map(LABEL_FOLDER.fullmatch, [tree.root.name, *around])):
                homes[tuple(around)] = folder
    if len(homes) > 1:
        raise two_data_sets(tree.root, *sorted(homes.values())[:2])


def split_by_folder(tree: Tree, label_files: list[str]) -> dict[str, list[str]]:
    """Each split's files. A name such as `train_station` makes a split only if all files are in such folders."""
    folders = {os.path.dirname(file): tree.folders_of(file) for file in label_files}
    _refuse_two_exports(tree, folders)
    names = {folder: split_folder(parts) for folder, parts in folders.items()}
    if not all(names.values()):
        names = {folder: split_folder(parts, exact=True) for folder, parts in folders.items()}
    if not any(names.values()):
        return {}
    rest = "other" if any(role_of(name) == "train" for name in names.values()) else "train"
    splits = defaultdict(list)
    for file in label_files:
        splits[names[os.path.dirname(file)] or rest].append(file)
    return splits
