"""Detections as a YOLO or COCO data set for a labelling tool, or as a CSV table. Each is written as they arrive."""

import codecs
import json
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import IO

import cv2
import numpy as np
import yaml

from ..datasets.images import SUFFIXES
from ..datasets.windows import size_of
from ..errors import InputError
from ..files import csv_table, replacing, write_text
from ..outputs import check_output, mark, marked
from .found import Found
from .opened import Opened

_KIND = "predicted labels"
_JPEG = (".jpg", ".jpeg", ".jfif")
_COLUMNS = ("file_name", "frame", "time", "category_name", "score", "x1", "y1", "x2", "y2")


class LabelWriter:
    """Writes nothing in the folder `out` until an image is added. `classes` gives each name's id."""

    def __init__(self, out: Path, classes: dict[str, int]) -> None:
        self.out, self.classes = out, classes

    @classmethod
    def check(cls, out: Path, *, overwrite: bool) -> None:
        """Raise unless this format can be written in `out` with nothing lost."""
        raise NotImplementedError

    def add(self, image: Opened, found: Found) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Finish with the images so far."""


class CsvWriter(LabelWriter):
    """A row for each detection."""

    name = "results.csv"
    _heading = codecs.BOM_UTF8 + csv_table([_COLUMNS]).encode()  # the mark tells Excel that the text is UTF-8
    _is_started = False

    @classmethod
    def check(cls, out: Path, *, overwrite: bool) -> None:
        def is_ours(path: Path) -> bool:
            with path.open("rb") as file:
                return file.read(len(cls._heading)) == cls._heading

        if overwrite:
            check_output(out / cls.name, replaces=is_ours)
        else:
            check_output(out / cls.name, advice="add --overwrite, or choose another --out")

    def add(self, image: Opened, found: Found) -> None:
        names = list(self.classes)
        when = ("", "") if image.frame is None else (str(image.frame), f"{image.time:.3f}")
        rows = [
            (image.name, *when, names[label], f"{score:.6f}", *(f"{value:.3f}" for value in box))
            for box, score, label in zip(found.boxes, found.scores, found.labels, strict=True)
        ]
        if not self._is_started:
            write_text(self.out / self.name, self._heading.decode())
            self._is_started = True
        with (self.out / self.name).open("ab") as file:
            file.write(csv_table(rows).encode(errors="backslashreplace"))


class _DataSetWriter(LabelWriter):
    """A folder that has its own `images`, so that it can be zipped and uploaded."""

    folder_name: str
    index_name: str  # the file that describes the data set

    def __init__(self, out: Path, classes: dict[str, int]) -> None:
        super().__init__(out, classes)
        self.folder = out / self.folder_name
        self._taken: set[str] = set()

    @classmethod
    def check(cls, out: Path, *, overwrite: bool) -> None:
        folder, advice = out / cls.folder_name, "delete the folder, or choose another --out"
        if folder.is_dir() and any(folder.iterdir()):
            raise InputError(
                f"{folder}: is not empty, and may hold corrected labels, which are never replaced; {advice}"
            )
        check_output(folder / cls.index_name, advice=advice)

    def _key(self, stem: str, suffix: str) -> str:
        """What no two images may share."""
        return (stem + suffix).casefold()

    def _store_image(self, image: Opened, name: str) -> str:
        """Put the image in `images`, under a name as near to `name` as is free, and return that.

        Tools disagree on EXIF orientations, so a tagged image is stored as the model saw it, with no tag.
        """
        suffix = PurePosixPath(name).suffix
        stem = name.removesuffix(suffix)
        is_copied = image.frame is None and image.orientation == 1 and suffix.lower() in SUFFIXES
        if image.frame is not None:
            stem, suffix = f"{stem}_{image.frame:06d}", ".jpg"
        elif not is_copied and suffix.lower() not in (".jpg", ".jpeg"):
            suffix = ".jpg" if suffix.lower() in _JPEG else ".png"
        stem = stem.encode(errors="replace").decode().replace("?", "_")  # a byte that is not UTF-8
        while self._key(stem, suffix) in self._taken:
            stem += "_"
        self._taken.add(self._key(stem, suffix))
        with replacing(self.folder / "images" / (stem + suffix)) as partial:
            if is_copied:
                shutil.copyfile(image.path, partial)
            else:
                partial.write_bytes(cv2.imencode(suffix, image.pixels[:, :])[1].data)
        return stem + suffix


def _within(image: Opened, found: Found) -> Found:
    """Cut to the image, and without the boxes of which nothing is left."""
    boxes = found.boxes.astype(float).clip(0, np.tile(size_of(image.pixels), 2))
    return Found(boxes, found.scores, found.labels)[(boxes[:, 2:] - boxes[:, :2]).min(1) >= 0.01]


class YoloWriter(_DataSetWriter):
    """`images`, `labels` and `data.yaml`. There are no subfolders, whose names would be taken for splits."""

    folder_name, index_name = "yolo", "data.yaml"

    def _key(self, stem: str, suffix: str) -> str:
        return stem.casefold()

    def _describe(self) -> None:
        data = yaml.safe_dump(dict(train="images", names=dict(enumerate(self.classes))), allow_unicode=True)
        write_text(self.folder / self.index_name, f"# {mark(_KIND)}\n{data}")
        write_text(self.folder / "labels/classes.txt", "".join(" ".join(name.split()) + "\n" for name in self.classes))
        self._taken.add("classes")

    def add(self, image: Opened, found: Found) -> None:
        if not self._taken:
            self._describe()
        name = self._store_image(image, image.name.replace("/", "_"))
        found = _within(image, found)
        starts, ends = found.boxes[:, :2], found.boxes[:, 2:]
        fractions = np.hstack([(starts + ends) / 2, ends - starts]) / np.tile(size_of(image.pixels), 2)
        lines = [
            f"{label} {x:.8f} {y:.8f} {width:.8f} {height:.8f}\n"
            for label, (x, y, width, height) in zip(found.labels, fractions, strict=True)
        ]
        write_text(self.folder / "labels" / f"{PurePosixPath(name).stem}.txt", "".join(lines))


class _SpooledList:
    """The items of a JSON list, kept on disk until the list is written."""

    def __init__(self) -> None:
        self.count = 0
        self._file = tempfile.TemporaryFile("w+")  # noqa: SIM115

    def append(self, item: dict) -> None:
        self._file.write(f"{',' if self.count else ''}\n{json.dumps(item, allow_nan=False)}")
        self.count += 1

    def write_to(self, file: IO[str]) -> None:
        self._file.seek(0)
        shutil.copyfileobj(self._file, file)

    def close(self) -> None:
        self._file.close()


class CocoWriter(_DataSetWriter):
    """`images` and `annotations.json`, which is written on closing."""

    folder_name, index_name = "coco", "annotations.json"

    def __init__(self, out: Path, classes: dict[str, int]) -> None:
        super().__init__(out, classes)
        self._images, self._annotations = _SpooledList(), _SpooledList()

    def add(self, image: Opened, found: Found) -> None:
        name, (width, height) = self._store_image(image, image.name), size_of(image.pixels)
        self._images.append(dict(id=image.number, file_name=name, width=width, height=height))
        found, ids = _within(image, found), list(self.classes.values())
        for box, score, label in zip(found.xywh().tolist(), found.scores.tolist(), found.labels, strict=True):
            keys = dict(id=self._annotations.count + 1, image_id=image.number, category_id=ids[label])
            shape = dict(bbox=box, area=round(box[2] * box[3], 3), segmentation=[], iscrowd=0)
            self._annotations.append({**keys, **shape, "score": round(score, 6)})

    def close(self) -> None:
        if self._images.count:
            self._write()
        self._images.close()
        self._annotations.close()

    def _write(self) -> None:
        categories = [dict(id=number, name=name, supercategory="") for name, number in self.classes.items()]
        start = json.dumps(dict(info=dict(description=mark(_KIND)), licenses=[], categories=categories))
        with replacing(self.folder / self.index_name) as partial, partial.open("w") as file:
            file.write(start.removesuffix("}"))
            for key, items in ("images", self._images), ("annotations", self._annotations):
                file.write(f',\n"{key}": [')
                items.write_to(file)
                file.write("\n]")
            file.write("}\n")


def writer_for(label_format: str) -> type[LabelWriter]:
    writers: dict[str, type[LabelWriter]] = dict(yolo=YoloWriter, coco=CocoWriter, csv=CsvWriter)
    if label_format not in writers:
        raise InputError(f"the format {label_format!r} is not one of {', '.join(writers)}")
    return writers[label_format]


def earlier_data_sets(out: Path) -> list[Path]:
    """The folders in `out` that `predict` wrote, whose images are no inputs."""
    indexes = (out / writer.folder_name / writer.index_name for writer in (YoloWriter, CocoWriter))
    return [index.parent for index in indexes if index.is_file() and marked(_KIND)(index)]
