"""The layout of most formats: a label file for each image, with lists or folders as splits."""

import os
import re
from pathlib import Path

from ...errors import InputError
from ...progress import progress
from ..images import SUFFIXES
from ..records import Box, Labels, Record
from .base import Reader, numbered_classes, numbered_lines, set_image
from .finding import (
    IMAGE_FOLDERS,
    ImageFinder,
    Tree,
    child,
    composed,
    data_folder,
    parts_of,
    stem_of,
)
from .label_files import around_label_folder, in_folders_of, is_named_otherwise, neutral, start_of, without_copies
from .roles import role_of, split_folder
from .split_lists import find_lists, listed, split_by_folder

NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"
UNLABELLED_FOLDERS = "folders of images with no label files, left out"


class PerImageReader(Reader):
    """A format gives `pattern`, and `parse_line` or `parse`. Its classes are by default the names that occur."""

    suffix = ".txt"
    pattern: re.Pattern[str]  # what the start of a label file holds, if it has any object
    known_classes: tuple[str, ...] = ()  # a benchmark's, which keep their order and numbers if there are no others
    parses_all_splits = True  # so that every split has the same classes

    def __init__(self, tree: Tree, label_files: list[str]) -> None:
        super().__init__(tree.root)
        self.tree, self.root = tree, data_folder(tree.root)
        self.label_files, self.spare_files = without_copies(tree, label_files)
        self.lists = self.find_lists()
        self.by_folder = {} if self.lists else split_by_folder(tree, self.label_files)
        self.splits = list(self.lists or self.by_folder)

    @classmethod
    def may_be_labels(cls, file: str) -> bool:
        return not is_named_otherwise(file) or bool(cls.pattern.search(start_of(file)))

    @classmethod
    def label_files_in(cls, tree: Tree) -> list[str]:
        return in_folders_of(cls.pattern, tree, list(filter(cls.may_be_labels, tree.files(cls.suffix))))

    def find_lists(self) -> dict[str, Path]:
        return find_lists(Path(_folder_of(self.label_files)), self.root, set(self.label_files))

    def usual_split(self, role: str) -> str | None:
        """The only list is not for training if it sets some of the images aside for scoring."""
        split = super().usual_split(role)
        if role == "train" and split in self.lists and role_of(split) in ("val", "test"):
            return split if len(list(numbered_lines(self.lists[split]))) >= len(self.label_files) else None
        return split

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
        home, inner = around_label_folder(label_folder, self.root) or (Path(label_folder), ())
        twins = [child(home, name, *inner) for name in IMAGE_FOLDERS]
        usual = [child(images, *inner), images] if images else [*twins, Path(label_folder)]
        return [str(folder) for folder in dict.fromkeys(usual) if folder.is_dir()]

    def _find_image(self, record: Record, finder: ImageFinder, folders: list[str]) -> None:
        """The label file's stem comes first, as tools leave a stale name inside it when images are renamed."""
        stated, file = record.path, record.label_file
        ending = neutral(os.path.splitext(file)[0].removeprefix(str(self.root)))
        role = role_of(split_folder(parts_of(ending)[:-1]))
        matches = finder.with_stem(ending, folders, role)
        if stated and len(matches) > 1:
            matches = [path for path in matches if path.lower().endswith(stated.lower())] or matches
        if stated and not matches:
            matches = finder.named(stated, folders, role)
        set_image(record, matches, os.path.join(folders[0], stated or f"{stem_of(file)}.png"))

    def read_split(self, split: str | None, images: Path | None, find_images: bool) -> Labels:
        files = self.by_folder.get(split or "", self.label_files)
        home = _folder_of(files)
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
            wanted = set(listed(self.lists[split], paths, labels.errors))
            in_any = {path for file in self.lists.values() for path in listed(file, paths, [])}
            if unlisted := [path for path in [*self.label_files, *unlabelled] if path not in in_any]:
                labels.notes["files that no split lists, left out"] = unlisted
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


def _folder_of(files: list[str]) -> str:
    return os.path.commonpath({os.path.dirname(file) for file in files})


def id_under(folder: str, path: str) -> str:
    return composed(path.removeprefix(folder).lstrip(os.sep).replace(os.sep, "/"))


def _refuse_shared_images(records: list[Record]) -> None:
    owners: dict[str, str] = {}
    for record in records:
        owner = owners.setdefault(record.path, record.label_file)
        if owner != record.label_file and os.path.exists(record.path):
            record.no_image = f"{record.path}: has two label files, {owner} and {record.label_file}"
