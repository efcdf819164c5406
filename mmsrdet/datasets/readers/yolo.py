"""YOLO labels: a text file of fractions for each image. A YAML file may name the classes and the splits."""

import codecs
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ...errors import InputError
from ...files import read_text
from ...progress import progress
from ..images import SUFFIXES, inspect
from ..records import Box, Corners, Labels, Record, upright_around
from .base import Reader, numbered_lines, set_image
from .finding import (
    IMAGE_FOLDERS,
    Endings,
    ImageFinder,
    Listings,
    Tree,
    child,
    files_in,
    folders_up_to,
    parts_of,
    stem_of,
)
from .per_image import NUMBER, PerImageReader, id_under
from .roles import role_of, split_folder

YAML = (".yaml", ".yml")
MAX_CLASSES = 100_000
_EMPTY: tuple = (None, "", "null", "~", [])
_BACKGROUND = "images with no label file, kept as background"
_NO_IMAGE = "label files with no image, left out"


class _Absent(InputError):
    """A folder or list that the YAML file names is nowhere to be found."""


def _fractions(values: list[float]) -> Corners:
    """From centre and size, or from a polygon's points."""
    if any(abs(value - 0.5) > 1.5 for value in values[:4]):
        raise ValueError("coordinates must be fractions of the image's size, not pixels")
    if len(values) == 4:
        x, y, w, h = values
        return x - w / 2, y - h / 2, x + w / 2, y + h / 2
    if len(values) < 6 or len(values) % 2 or any(abs(value - 0.5) > 1.5 for value in values):
        raise ValueError(f"expected a class and 4 fractions, or a polygon; found {len(values)} numbers")
    return upright_around(values)


def _numbered_names(count: int) -> dict[int, str]:
    return {number: f"class_{number}" for number in range(count)}


def _add_boxes(
    record: Record, labels: Labels, names: Mapping[int, str], named_in: Path, *, keypoints: bool = False
) -> None:
    """Take the size of the record's image from its file, and add the boxes of its label file, if it has one."""
    record.relative, record.size_stated = True, False
    try:
        if record.no_image:
            raise InputError(record.no_image)
        size = inspect(record.path, whole=False)
        record.width, record.height = size.width, size.height
    except InputError as error:
        labels.errors.append(str(error))
    try:
        lines = list(numbered_lines(record.label_file)) if record.label_file else []
    except InputError as error:
        labels.errors.append(str(error))
        return
    for number, line in lines:
        try:
            kind, *values = map(float, line.split())
            x1, y1, x2, y2 = _fractions(values[:4] if keypoints else values)
            if kind not in names:
                raise ValueError(f"unknown class {kind:g}; {named_in.name} names {len(names)}")
        except ValueError as error:
            labels.errors.append(f"{record.label_file}:{number}: {error}")
            continue
        if record.width:
            corners = x1 * record.width, y1 * record.height, x2 * record.width, y2 * record.height
            labels.add(record, Box(names[int(kind)], corners, place=f":{number}"))


def _add_classes(labels: Labels, names: Mapping[int, str]) -> None:
    """A name keeps its number, unless another name has taken it."""
    taken = set(labels.classes.values())
    for number, name in names.items():
        if name not in labels.classes:
            labels.classes[name] = max(taken) + 1 if number in taken else number
            taken.add(labels.classes[name])


def describes_a_data_set(file: str) -> bool:
    """Whether a YAML file names training images, or has classes and a split. A model's or a run's does not."""
    text = Path(file).read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
    keys = {key.decode() for key in re.findall(rb"(?m)(?:^|[{,])\s*[\"']?(\w+)[\"']?\s*:", text)}
    has_split = "path" in keys or any(role_of(key, exact=True) for key in keys)
    return bool((has_split and keys & {"names", "nc"}) or re.search(rb"(?m)^train: *\S*/", text))


class YoloReader(Reader):
    """Ultralytics' YAML file, in which each split is one or more folders or lists of images."""

    format = "yolo"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            # BaseLoader keeps every value as text, so that classes named "no" or "010" stay so.
            self.data: dict[str, Any] = yaml.load(read_text(path), yaml.BaseLoader)
            self.names = self._names()
        except yaml.YAMLError as error:
            raise InputError(f"{path}: not valid YAML: {error}") from None
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{path}: needs `names`, a list of classes or a map from their numbers") from None
        self.splits = [key for key, value in self.data.items() if self._is_split(key, value)]
        if not self.splits:
            raise InputError(f"{path}: needs `train`, the folder or list of training images")
        stated_root = self.data.get("path") if self.data.get("path") not in _EMPTY else ""
        self.here = path.resolve().parent
        self.root = self.here / os.path.expanduser(str(stated_root).replace("\\", "/"))
        self.finder = ImageFinder(self.here)
        self.empty_splits = list(filter(self._is_left_empty, self.splits))
        self.splits = [name for name in self.splits if name not in self.empty_splits]

    def _names(self) -> dict[int, str]:
        if "names" not in self.data:
            if not 0 < int(self.data["nc"]) <= MAX_CLASSES:
                raise InputError(f"{self.path}: nc must be from 1 to {MAX_CLASSES:,}")
            return _numbered_names(int(self.data["nc"]))
        stated = self.data["names"]
        pairs = enumerate(stated) if isinstance(stated, list) else stated.items()
        names = dict(sorted((int(number), name.strip()) for number, name in pairs))
        if str(self.data.get("nc", len(names))) != str(len(names)):
            raise InputError(f"{self.path}: nc is {self.data['nc']}, but there are {len(names)} names")
        return names

    @staticmethod
    def _is_split(key: str, value: object) -> bool:
        """CVAT writes a list for each subset, whatever its name."""
        return value not in _EMPTY and (bool(role_of(key, exact=True)) or str(value).endswith(".txt"))

    def _is_left_empty(self, split: str) -> bool:
        """Roboflow always names all three folders, and writes only those that have images."""
        if self.data[split] not in ("../valid/images", "../test/images") or self.data.get("train") != "../train/images":
            return False
        try:
            self._entry(self.data[split])
        except InputError as error:
            return isinstance(error, _Absent)
        return False

    def _entry(self, entry: str) -> Path:
        """The stated folder or list, or else a unique match on its ending, as paths are often another machine's."""
        entry = os.path.expanduser(entry.replace("\\", "/"))
        inside = entry.removeprefix("../")  # Roboflow writes one too many
        tried = [self.here / inside] if inside != entry and not self.data.get("path") else []
        tried += [self.root / entry, self.here / entry, self.root / inside, self.here / inside]
        if found := next((path for path in tried if path.exists()), None):
            return Path(os.path.normpath(found))
        tree = self.finder.tree
        role = role_of(split_folder(parts_of(entry)[-2:], exact=True))
        ending = Endings([*tree.folders, *tree.files(".txt")]).matches(entry)
        matches = [path for path in ending if role in (None, role_of(split_folder(parts_of(path)[-2:], exact=True)))]
        if len(matches) > 1:
            matches = [path for path in matches if "labels" not in parts_of(path.lower())[-2:]] or matches
        if len(matches) > 1:
            raise InputError(f"{self.path}: {entry} could be {' or '.join(matches[:4])}")
        if not matches:
            raise _Absent(f"{self.path}: {os.path.normpath(self.root / entry)} does not exist")
        return Path(matches[0])

    def _records(self, split: str) -> list[Record]:
        entries = self.data[split]
        records: dict[str, Record] = {}
        for entry in entries if isinstance(entries, list) else [entries]:
            path = self._entry(str(entry))
            if path.is_dir() or path.suffix.lower() in SUFFIXES:
                images = Tree(path).files(*SUFFIXES) if path.is_dir() else [str(path)]
                records |= {image: Record("", image) for image in images}
                continue
            for _, line in numbered_lines(path):
                record = Record("", "", label_file=str(path))
                matches = self.finder.named(line, [str(path.parent), str(self.root)], role_of(split))
                set_image(record, list(map(os.path.normpath, matches)), os.path.normpath(path.parent / line))
                records[record.path] = record
        home = os.path.commonpath({os.path.dirname(path) for path in records}) if records else ""
        for record in records.values():
            record.id = record.path.removeprefix(home).lstrip(os.sep).replace(os.sep, "/")
        return list(records.values())

    def read_split(self, split: str | None, images: Path | None, find_images: bool) -> Labels:
        assert split is not None
        if images is not None:
            raise InputError(f"{self.path}: a YOLO data set names its own image folders")
        labels = Labels(str(self.path), records=self._records(split))
        _add_classes(labels, self.names)
        texts = Listings((".txt",))
        image_folders = sorted({os.path.dirname(record.path) for record in labels.records})
        label_folders = {folder: _label_folder(folder) for folder in image_folders}
        for record in progress(labels.records, "Reading labels"):
            folder, stem = os.path.dirname(record.path), stem_of(record.path)
            files = texts.with_stem(label_folders[folder], stem) or texts.with_stem(folder, stem)
            record.label_file = files[0] if files else ""
            if not files:
                labels.note(_BACKGROUND, record)
            _add_boxes(record, labels, self.names, self.path, keypoints="kpt_shape" in self.data)
        if labels.records and not any(record.label_file for record in labels.records):
            looked_in = label_folders[image_folders[0]]
            labels.errors.append(f"{self.path}: no image of `{split}` has a label file, such as in {looked_in}")
        for folder in image_folders:
            for stem, (file, *_) in texts.stems(label_folders[folder]).items():
                if stem not in self.finder.listings.stems(folder) and YoloFolder.may_be_labels(file):
                    labels.notes[_NO_IMAGE].append(file)
        return labels


def _label_folder(image_folder: str) -> str:
    """The last `images` in the path becomes `labels`. With none, the labels lie beside the images."""
    parts = Path(image_folder).parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in IMAGE_FOLDERS:
            return str(child(Path(*parts[:index]), "labels", *parts[index + 1 :]))
    return image_folder


class YoloFolder(PerImageReader):
    """Label files with no YAML, as Darknet, LabelImg, CVAT and Label Studio write them."""

    format = "yolo"
    pattern = re.compile(rf"^[ \t]*\d+(\.0*)?([ \t]+{NUMBER}){{4,}}[ \t]*$", re.MULTILINE)
    parses_all_splits = False

    def parse(self, record: Record, labels: Labels) -> None:
        """Fractions need the image's size, so `settle_classes` reads them, once the images are found."""

    def add_unlabelled(self, labels: Labels, image: str) -> None:
        record = Record(id_under(str(self.root), image), image)
        labels.records.append(record)
        labels.note(_BACKGROUND, record)

    def _names_file(self, label_folder: str) -> Path | None:
        """The nearest list of class names. LabelImg writes one in each folder, and they may differ."""
        for folder in folders_up_to(Path(label_folder), self.root):
            files = files_in(folder, (".names", ".labels", "classes.txt"))
            if len({tuple(line for _, line in numbered_lines(file)) for file in files}) > 1:
                if not child(folder, "classes.txt").is_file():
                    raise InputError(f"{folder}: both {files[0].name} and {files[1].name} name classes")
                return child(folder, "classes.txt")
            if files:
                return files[0]
        return None

    def _highest_class(self) -> int:
        numbers = (re.findall(rb"(?m)^\W*(\d{1,4})\b", Path(file).read_bytes()) for file in self.label_files)
        return max(int(number) for each in numbers for number in each)

    def settle_classes(self, labels: Labels, records: list[Record]) -> None:
        @cache
        def names_in(file: Path | None) -> dict[int, str]:
            if file is None:
                return _numbered_names(self._highest_class() + 1)
            lines = read_text(file).strip().splitlines()
            return dict(enumerate(line.strip() for line in lines if line.strip()))

        folders = sorted(set(map(os.path.dirname, self.label_files)))
        names_files = {folder: self._names_file(folder) for folder in folders}
        known: list[Path | None] = [file for file in dict.fromkeys(names_files.values()) if file] or [None]
        for file in known:
            _add_classes(labels, names_in(file))
        orphans = [record for record in labels.records if not record.no_image and not os.path.exists(record.path)]
        if orphans and len(orphans) == sum(bool(record.label_file) for record in labels.records):
            raise InputError(f"{orphans[0].label_file}: has no image, nor has any other label file; try --images DIR")
        for record in orphans:
            labels.notes[_NO_IMAGE].append(record.label_file)
        labels.records = [record for record in labels.records if record.no_image or os.path.exists(record.path)]
        for record in progress(labels.records, "Reading labels"):
            file = names_files.get(os.path.dirname(record.label_file)) or known[0]
            _add_boxes(record, labels, names_in(file), file or self.path)
