"""COCO JSON."""

import os
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...files import read_json
from ..records import Box, Labels, Record
from .base import MALFORMED, FileIndex, Reader, child, files_in, why_malformed


class CocoFile(Reader):
    format = "coco"

    def __init__(self, path: Path, data: dict[str, Any]) -> None:
        super().__init__(path)
        self.data = data

    def _image_folder(self, first: str, index: FileIndex) -> Path:
        """`images/` beside the JSON, or else where Roboflow's exports and COCO itself keep the images."""
        here = self.path.parent
        folders = child(here, "images"), here, here.resolve().parent / self.path.stem.rpartition("_")[2]
        return next((one for one in folders if os.path.isfile(index.locate(os.path.join(one, first)))), folders[0])

    def _read(self, split: str | None, images: Path | None) -> Labels:
        source = str(self.path)
        labels = Labels(source)
        names: dict[int, str] = {}
        records: dict[str, Record] = {}

        def add_category(_: int, item: Any) -> None:
            name, number = str(item["name"]), int(item["id"])
            if names.setdefault(number, name) != name:
                raise ValueError(f"id {number} is also that of {names[number]!r}")
            labels.classes.setdefault(name, number)

        def add_image(_: int, item: Any) -> None:
            if str(item["id"]) in records:
                raise ValueError(f"id {item['id']} is used twice")
            size = int(item.get("width") or 0), int(item.get("height") or 0)
            records[str(item["id"])] = Record(item["id"], item.get("file_name", "").replace("\\", "/"), *size, source)

        def add_box(index: int, item: Any) -> None:
            x, y, w, h = map(float, item["bbox"])
            record, name = records.get(str(item["image_id"])), names.get(int(item["category_id"]))
            if record is None:
                raise ValueError(f"no image has id {item['image_id']!r}")
            if name is None:
                raise ValueError(f"unknown class: no category has id {item['category_id']!r}")
            ignore = bool(int(item.get("iscrowd") or 0) or int(item.get("ignore") or 0))
            area = float(item.get("area") or w * h)
            labels.add(record, Box(name, (x, y, x + w, y + h), ignore, area, place=f": annotations[{index}]"))

        for key, add in ("categories", add_category), ("images", add_image), ("annotations", add_box):
            for number, item in enumerate(self.data.get(key) or ()):
                try:
                    add(number, item)
                except MALFORMED as error:
                    labels.errors.append(f"{source}: {key}[{number}] {why_malformed(error)}")
        labels.classes = dict(sorted(labels.classes.items(), key=lambda item: item[1]))
        labels.records = list(records.values())
        index = FileIndex()
        folder = str(images or self._image_folder(labels.records[0].path if records else "", index))
        for record in labels.records:
            record.path = index.locate(os.path.join(folder, record.path))
        return labels


class CocoFolder(Reader):
    """`train.json` and `val.json` beside `images/`, or COCO's own `annotations/instances_SPLIT.json`."""

    format = "coco"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        files = {file.stem.lower(): file for file in files_in(path, (".json",))}
        self.files: dict[str, Path] = {name: files[name] for name in ("train", "val", "valid", "test") if name in files}
        for file in files_in(child(path, "annotations"), (".json",)):
            if file.stem.startswith("instances_"):
                self.files[file.stem.removeprefix("instances_")] = file
        self.splits = list(self.files)

    def _read(self, split: str | None, images: Path | None) -> Labels:
        file = self.files[str(split)]
        data = read_json(file)
        if not isinstance(data, dict):
            raise InputError(f"{file}: is not a COCO data set")
        return CocoFile(file, data).read(None, images)
