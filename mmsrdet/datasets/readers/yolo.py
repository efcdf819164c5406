"""YOLO: a `.yaml` that names image folders or lists, and a text file of fractions for each image."""

import os
from pathlib import Path
from typing import Any

import yaml

from ...errors import InputError
from ...files import read_text
from ...progress import progress
from ..images import SUFFIXES, inspect
from ..records import Box, Corners, Labels, Record
from .base import FileIndex, Reader, files_in, numbered_lines


def _label_folder(image_folder: str) -> str:
    """The last `images` in the path becomes `labels`. With none, the labels lie beside the images."""
    head, found, tail = (image_folder + os.sep).rpartition(f"{os.sep}images{os.sep}")
    return os.path.join(head + os.sep, "labels", tail) if found else image_folder


def _fractions(values: list[float]) -> Corners:
    """From centre and size, or from a polygon's points."""
    if any(abs(value - 0.5) > 1.5 for value in values):
        raise ValueError("coordinates must be fractions of the image's size, not pixels")
    if len(values) == 4:
        x, y, w, h = values
        return x - w / 2, y - h / 2, x + w / 2, y + h / 2
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"expected a class and 4 numbers, or a polygon; found {len(values)} numbers")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


class YoloReader(Reader):
    format = "yolo"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            # BaseLoader keeps every value as text, so that classes named "no" or "010" stay so.
            self.data: dict[str, Any] = yaml.load(read_text(path), yaml.BaseLoader)
            names = self.data["names"]
            pairs = enumerate(names) if isinstance(names, list) else names.items()
            self.names = dict(sorted((int(number), str(name)) for number, name in pairs))
        except yaml.YAMLError as error:
            raise InputError(f"{path}: not valid YAML: {error}") from None
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InputError(f"{path}: needs `names`, a list of classes or a map from their numbers") from None
        if str(self.data.get("nc", len(self.names))) != str(len(self.names)):
            raise InputError(f"{path}: nc is {self.data['nc']}, but there are {len(self.names)} names")
        self.splits = [key for key in ("train", "val", "test") if self.data.get(key) not in (None, "", "null", "~", [])]
        if not self.splits:
            raise InputError(f"{path}: needs `train`, the folder or list of training images")

    def _entry(self, entry: str) -> Path:
        """`path` often names a folder on its author's machine, and Roboflow writes a `../` too many."""
        entry, here = entry.replace("\\", "/"), self.path.resolve().parent
        tried = here / self.data.get("path", "") / entry, here / entry, here / entry.removeprefix("../")
        if not (found := next((path for path in tried if path.exists()), None)):
            raise InputError(f"{self.path}: {tried[0]} does not exist")
        return Path(os.path.normpath(found))

    def _images(self, split: str) -> list[str]:
        entries, index, images = self.data[split], FileIndex(), []
        for path in map(self._entry, entries if isinstance(entries, list) else [entries]):
            if path.is_file():
                lines = (line.replace("\\", "/") for _, line in numbered_lines(path))
                images += [index.locate(os.path.normpath(path.parent / line)) for line in lines]
            for folder, subfolders, _ in os.walk(path, followlinks=True):
                subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "@eaDir", "__MACOSX")))
                images += map(str, files_in(Path(folder), SUFFIXES))
        return list(dict.fromkeys(images))

    def _parse(self, record: Record, labels: Labels) -> None:
        for number, line in numbered_lines(Path(record.label_file)):
            try:
                kind, *values = map(float, line.split())
                x1, y1, x2, y2 = _fractions(values[:4] if "kpt_shape" in self.data else values)
                if kind not in self.names:
                    raise ValueError(f"unknown class {kind:g}; {self.path.name} names {len(self.names)}")
            except ValueError as error:
                labels.errors.append(f"{record.label_file}:{number}: {error}")
                continue
            if record.width:
                corners = x1 * record.width, y1 * record.height, x2 * record.width, y2 * record.height
                labels.add(record, Box(self.names[int(kind)], corners, place=f":{number}"))

    def _read(self, split: str | None, images: Path | None) -> Labels:
        assert split is not None
        if images is not None:
            raise InputError(f"{self.path}: a YOLO data set names its own image folders")
        labels = Labels(str(self.path), {name: number for number, name in reversed(self.names.items())})
        labels.classes = dict(sorted(labels.classes.items(), key=lambda item: item[1]))
        paths, index = self._images(split), FileIndex((".txt",))
        root = os.path.commonpath([os.path.dirname(path) for path in paths]) if paths else ""
        for path in progress(paths, "Reading labels"):
            folder, name = os.path.split(path)
            record = Record(path.removeprefix(root).lstrip(os.sep).replace(os.sep, "/"), path)
            labels.records.append(record)
            try:
                record.width, record.height, _ = inspect(path, whole=False)
            except InputError as error:
                labels.errors.append(str(error))
            if not (files := index.with_stem(_label_folder(folder), os.path.splitext(name)[0])):
                labels.notes["images with no label file, kept as background"].append(path)
                continue
            record.label_file = files[0]
            try:
                self._parse(record, labels)
            except InputError as error:
                labels.errors.append(str(error))
        beside = FileIndex()
        for folder in sorted({os.path.dirname(path) for path in paths}):
            for stem, files in index.stems(_label_folder(folder)).items():
                if stem != "classes" and not beside.with_stem(folder, stem):
                    labels.notes["label files with no image, left out"].append(files[0])
        return labels
