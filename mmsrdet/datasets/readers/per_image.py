"""The layout of most formats: a label file for each image, with lists or folders as splits."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ...progress import progress
from ..images import SUFFIXES
from ..records import Box, Labels, Record
from .base import Reader, numbered_classes, numbered_lines, set_image, two_data_sets
from .finding import (
    IMAGE_FOLDERS,
    LABEL_FOLDER,
    Endings,
    ImageFinder,
    Tree,
    child,
    composed,
    data_folder,
    files_in,
    folders_up_to,
    parts_of,
    stem_of,
)
from .roles import role_of, split_folder

NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"
UNLABELLED_FOLDERS = "folders of images with no label files, left out"
_NOT_LABELS = re.compile(r"readme.*|licen[sc]e.*|.*classes|labelmap|labels|notes", re.IGNORECASE)
_FILES_SAMPLED, _BYTES_SAMPLED = 20, 2048


def start_of(file: str) -> str:
    """The first lines of a file, to tell its format by. Bytes that are not ASCII stand for letters."""
    with open(file, "rb") as stream:
        start = stream.read(_BYTES_SAMPLED)
    return re.sub(rb"[\x80-\xff]", b"x", start.removeprefix(b"\xef\xbb\xbf").replace(b"\0", b"")).decode()


def _around_label_folder(folder: str, root: Path) -> tuple[Path, tuple[str, ...]] | None:
    """For `DATA/Annotations/july`, `DATA` and `("july",)`. None if no folder under `root` is named for labels."""
    parts = Path(folder).relative_to(root).parts
    index = next((index for index, part in enumerate(parts) if LABEL_FOLDER.fullmatch(part)), None)
    return None if index is None else (root.joinpath(*parts[:index]), parts[index + 1 :])


def _neutral(path: str) -> str:
    """`path` without folders such as `images` and `labels`, so that it is the same for an image and its labels."""
    parts = parts_of(path)
    folders = [part for part in parts[:-1] if part.lower() not in IMAGE_FOLDERS and not LABEL_FOLDER.fullmatch(part)]
    return "/".join([*folders, *parts[-1:]])


class PerImageReader(Reader):
    """A format gives `pattern`, and `parse_line` or `parse`. Its classes are by default the names that occur."""

    suffix = ".txt"
    pattern: re.Pattern[str]  # what the start of a label file holds, if it has any object
    known_classes: tuple[str, ...] = ()  # a benchmark's, which keep their order and numbers if there are no others
    parses_all_splits = True  # so that every split has the same classes

    def __init__(self, tree: Tree, label_files: list[str]) -> None:
        super().__init__(tree.root)
        self.tree, self.root = tree, data_folder(tree.root)
        self.label_files, self.spare_files = self._without_copies(label_files)
        self.folder = Path(os.path.commonpath({os.path.dirname(file) for file in self.label_files}))
        self.lists = self.find_lists()
        self.by_folder = {} if self.lists else self._split_by_folder(tree)
        self.splits = list(self.lists or self.by_folder)

    @classmethod
    def label_files_in(cls, tree: Tree) -> list[str]:
        """The files of each folder that holds this format, and of label folders that hold only empty files."""
        folders: dict[str, list[str]] = defaultdict(list)
        for file in tree.files(cls.suffix):
            if cls.may_be_labels(file):
                folders[os.path.dirname(file)].append(file)
        ours, blank = set(), set()
        for folder, files in folders.items():
            written = (start for start in map(start_of, files) if start.strip())
            sample = [start for _, start in zip(range(_FILES_SAMPLED), written, strict=False)]
            if any(map(cls.pattern.search, sample)):
                ours.add(folder)
            elif not sample and "imagesets" not in folder.lower():
                blank.add(folder)
        return [file for folder, files in folders.items() if folder in ours | blank for file in files] if ours else []

    @classmethod
    def may_be_labels(cls, file: str) -> bool:
        """A file with the name of a list or of a note counts only if it looks like labels."""
        stem = stem_of(file)
        other_name = _NOT_LABELS.fullmatch(stem) or (stem.isalpha() and role_of(stem, exact=True))
        return not other_name or bool(cls.pattern.search(start_of(file)))

    def _without_copies(self, files: list[str]) -> tuple[list[str], list[str]]:
        """The data set's label files, and those of the same names outside its label folder, such as a backup."""
        places = {folder: _around_label_folder(folder, self.root) for folder in set(map(os.path.dirname, files))}
        homes = {
            tuple(part for part in place[0].relative_to(self.root).parts if not role_of(part)): folder
            for folder, place in sorted(places.items(), reverse=True)
            if place
        }
        if len(homes) > 1:
            raise two_data_sets(self.path, *sorted(homes.values())[:2])
        inside = {stem_of(file) for file in files if places[os.path.dirname(file)]}
        spare = {file for file in files if not places[os.path.dirname(file)] and stem_of(file) in inside}
        return [file for file in files if file not in spare], sorted(spare)

    def find_lists(self) -> dict[str, Path]:
        """Each split's list of images: any file in `ImageSets`, or one such as `train.txt` near the labels."""
        for folder in folders_up_to(self.folder, self.root):
            for sets in (child(folder, "ImageSets", "Main"), child(folder, "ImageSets"), folder):
                files = [file for file in files_in(sets, (".txt",)) if sets != folder or self._is_list(file)]
                named = {file.stem.lower(): file for file in files if start_of(str(file)).strip()}
                # VOC also has a list for each class, such as bird_train.txt, which is not a split.
                lists = {name: file for name, file in named.items() if not self._is_class_list(name, file)}
                if lists:
                    return lists
        return {}

    def _is_list(self, file: Path) -> bool:
        return file.stem.isalpha() and bool(role_of(file.stem, exact=True)) and not self.may_be_labels(str(file))

    @staticmethod
    def _is_class_list(name: str, file: Path) -> bool:
        return "_" in name and bool(re.match(r"\s*\S.*[ \t](-1|0|1)[ \t\r]*$", start_of(str(file)), re.MULTILINE))

    def _split_by_folder(self, tree: Tree) -> dict[str, list[str]]:
        """A name such as `train_station` makes a split only if every label file is in such a folder."""
        folders = {os.path.dirname(file): tree.folders_of(file) for file in self.label_files}
        names = {folder: split_folder(parts) for folder, parts in folders.items()}
        if not all(names.values()):
            names = {folder: split_folder(parts, exact=True) for folder, parts in folders.items()}
        if not any(names.values()):
            return {}
        rest = "other" if any(role_of(name) == "train" for name in names.values()) else "train"
        splits = defaultdict(list)
        for file in self.label_files:
            splits[names[os.path.dirname(file)] or rest].append(file)
        return splits

    def parse(self, record: Record, labels: Labels) -> None:
        """Add the boxes of `record.label_file`. Its `path` becomes the image's name, if the labels state one."""
        for number, line in numbered_lines(record.label_file):
            try:
                if box := self.parse_line(line):
                    labels.add(record, box._replace(place=f":{number}"))
            except (ValueError, OverflowError) as error:
                labels.errors.append(f"{record.label_file}:{number}: {error}")

    def parse_line(self, line: str) -> Box | None:
        """A line's box, or None if it rightly has none. Raises ValueError if it is malformed."""
        raise NotImplementedError

    def settle_classes(self, labels: Labels, records: list[Record]) -> None:
        """Set `labels.classes`, given the records of all splits."""
        names = {box.name for record in records for box in record.boxes}
        order = self.known_classes if names <= set(self.known_classes) else sorted(names)
        labels.classes = {name: number for name, number in numbered_classes(order).items() if name in names}

    def add_unlabelled(self, labels: Labels, image: str) -> None:
        labels.note("images with no label file, left out", Record(image, image))

    def _image_folders(self, label_folder: str, images: Path | None) -> list[str]:
        """Where the format keeps the images of these labels: in the twin of their label folder, or beside them."""
        home, inner = _around_label_folder(label_folder, self.root) or (Path(label_folder), ())
        twins = [child(home, name, *inner) for name in IMAGE_FOLDERS]
        usual = [child(images, *inner), images] if images else [*twins, Path(label_folder)]
        return [str(folder) for folder in dict.fromkeys(usual) if folder.is_dir()]

    def _find_image(self, record: Record, finder: ImageFinder, folders: list[str]) -> None:
        """The label file's stem comes first, as tools leave a stale name inside it when images are renamed."""
        stated, file = record.path, record.label_file
        ending = _neutral(os.path.splitext(file)[0].removeprefix(str(self.root)))
        role = role_of(split_folder(parts_of(ending)[:-1]))
        matches = finder.with_stem(ending, folders, role)
        if stated and len(matches) > 1:
            matches = [path for path in matches if path.lower().endswith(stated.lower())] or matches
        if stated and not matches:
            matches = finder.named(stated, folders, role)
        set_image(record, matches, os.path.join(folders[0], stated or f"{stem_of(file)}.png"))

    def _listed(self, split: str, labels: Labels, paths: dict[str, str]) -> Iterator[str]:
        """The paths that a split's list names. `paths` has each label file, and each image with none, by its id."""
        by_ending = None
        for number, line in numbered_lines(self.lists[split]):
            stems = composed(line), os.path.splitext(composed(line))[0]
            matches = [paths[stem] for stem in stems if stem in paths][:1]
            if not matches:
                by_ending = by_ending or Endings(paths.values(), key=lambda path: _neutral(os.path.splitext(path)[0]))
                matches = by_ending.matches(_neutral(stems[0])) or by_ending.matches(_neutral(stems[1]))
            if len(matches) == 1:
                yield matches[0]
            elif matches:
                labels.errors.append(f"{self.lists[split]}:{number}: {line!r} could be {' or '.join(matches[:4])}")
            else:
                labels.errors.append(f"{self.lists[split]}:{number}: there is no label file for {line!r}")

    def read_split(self, split: str | None, images: Path | None, find_images: bool) -> Labels:
        files = self.by_folder.get(split or "", self.label_files)
        home = os.path.commonpath({os.path.dirname(file) for file in files})
        records = [Record(id_under(home, os.path.splitext(file)[0]), "", label_file=file) for file in files]
        # Each file's problems are kept apart until the lists have said which files are in the split.
        parsed = {record.label_file: self._parsed(record) for record in progress(records, "Reading labels")}
        others = [Record("", "", label_file=file) for file in self.label_files if file not in parsed]
        for record in progress(others if self.parses_all_splits else [], "Reading labels"):
            self._parsed(record)

        finder = ImageFinder(images or self.root)
        folders = {folder: self._image_folders(folder, images) for folder in set(map(os.path.dirname, files))}
        for record in records:
            self._find_image(record, finder, folders[os.path.dirname(record.label_file)])
        unlabelled = self._unlabelled(finder, records)

        labels = Labels(str(self.path))
        wanted = {*parsed, *unlabelled}
        if split in self.lists:
            paths = {os.path.splitext(image)[0]: image for image in unlabelled}
            paths |= {str(record.id): record.label_file for record in records}
            wanted = set(self._listed(split, labels, paths))
            self._note_unlisted(labels, paths, unlabelled)
        labels.records = [record for record in records if record.label_file in wanted]
        for record in labels.records:
            labels.errors += parsed[record.label_file].errors
            for note in parsed[record.label_file].noted:
                labels.note(*note)
        _refuse_shared_images(labels.records)
        for image in filter(wanted.__contains__, unlabelled):
            self.add_unlabelled(labels, image)
        if images is None and (folders_left := self._unlabelled_folders(split, records)):
            labels.notes[UNLABELLED_FOLDERS] = folders_left
        if self.spare_files:
            labels.notes["copies of label files outside the label folder, left out"] = self.spare_files
        self.settle_classes(labels, records + others)
        return labels

    def _parsed(self, record: Record) -> Labels:
        problems = Labels("")
        try:
            self.parse(record, problems)
        except InputError as error:
            problems.errors.append(str(error))
        return problems

    def _unlabelled(self, finder: ImageFinder, records: list[Record]) -> list[str]:
        """The images that lie among those of `records`, and have no label file in any split."""
        used = {record.path for record in records}
        elsewhere = set(self.label_files) - {record.label_file for record in records}
        other_stems = set(map(stem_of, elsewhere)) - set(map(stem_of, used))
        folders = sorted(set(map(os.path.dirname, used)))
        images = (path for folder in folders for paths in finder.listings.stems(folder).values() for path in paths)
        return [path for path in images if path not in used and stem_of(path) not in other_stems]

    def _unlabelled_folders(self, split: str | None, records: list[Record]) -> list[str]:
        """The folders of images that no label file is for, in this split or in none."""
        used = {os.path.dirname(record.path) for record in records}
        other_roles = {role_of(name) for name in self.by_folder if name != split}
        samples = {os.path.dirname(path): path for path in self.tree.files(*SUFFIXES)}
        roles = {folder: role_of(split_folder(self.tree.folders_of(path))) for folder, path in samples.items()}
        # Where only the labels are in split folders, an image folder may serve another split.
        unsure = other_roles | ({None} if other_roles else set())
        return [folder for folder, role in roles.items() if folder not in used and role not in unsure]

    def _note_unlisted(self, labels: Labels, paths: dict[str, str], unlabelled: list[str]) -> None:
        listed = {path for split in self.lists for path in self._listed(split, Labels(""), paths)}
        if unlisted := [path for path in [*self.label_files, *unlabelled] if path not in listed]:
            labels.notes["files that no split lists, left out"] = unlisted


def id_under(folder: str, path: str) -> str:
    return composed(path.removeprefix(folder).lstrip(os.sep).replace(os.sep, "/"))


def _refuse_shared_images(records: list[Record]) -> None:
    owners: dict[str, str] = {}
    for record in records:
        owner = owners.setdefault(record.path, record.label_file)
        if owner != record.label_file and os.path.exists(record.path):
            record.no_image = f"{record.path}: has two label files, {owner} and {record.label_file}"
