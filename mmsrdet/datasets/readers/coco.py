"""COCO JSON."""

import os
from pathlib import Path
from typing import Any

from ..records import Box, Labels, Record

MALFORMED = (KeyError, TypeError, ValueError, IndexError, AttributeError)


def why_malformed(error: Exception) -> str:
    return f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"


def _image_folder(path: Path, first: str) -> Path:
    """`images/` beside the JSON, or else where COCO itself and Roboflow's exports keep the images."""
    candidates = path.parent / "images", path.parent, path.parent.parent / path.stem.rpartition("_")[2]
    return next((folder for folder in candidates if (folder / first).is_file()), candidates[0])


def read_coco(path: Path, data: dict[str, Any], images: Path | None) -> Labels:
    source = str(path)
    labels = Labels(source)
    names: dict[int, str] = {}
    records: dict[int | str, Record] = {}

    def add_category(_: int, item: Any) -> None:
        name, number = str(item["name"]), int(item["id"])
        if names.setdefault(number, name) != name:
            raise ValueError(f"id {number} is also that of {names[number]!r}")
        labels.classes.setdefault(name, number)

    def add_image(_: int, item: Any) -> None:
        if item["id"] in records:
            raise ValueError(f"id {item['id']} is used twice")
        size = int(item.get("width") or 0), int(item.get("height") or 0)
        records[item["id"]] = Record(item["id"], item.get("file_name", "").replace("\\", "/"), *size, source)

    def add_box(index: int, item: Any) -> None:
        x, y, w, h = map(float, item["bbox"])
        record, name = records.get(item["image_id"]), names.get(int(item["category_id"]))
        if record is None:
            raise ValueError(f"no image has id {item['image_id']!r}")
        if name is None:
            raise ValueError(f"unknown class: no category has id {item['category_id']!r}")
        ignore = bool(int(item.get("iscrowd") or 0) or int(item.get("ignore") or 0))
        area = float(item.get("area") or 0) or None
        labels.add(record, Box(name, (x, y, x + w, y + h), ignore, area, place=f": annotations[{index}]"))

    for key, add in ("categories", add_category), ("images", add_image), ("annotations", add_box):
        for index, item in enumerate(data.get(key) or ()):
            try:
                add(index, item)
            except MALFORMED as error:
                labels.errors.append(f"{source}: {key}[{index}] {why_malformed(error)}")
    labels.classes = dict(sorted(labels.classes.items(), key=lambda item: item[1]))
    labels.records = list(records.values())
    folder = images or _image_folder(path, labels.records[0].path if records else "")
    for record in labels.records:
        record.path = os.path.join(folder, record.path)
    return labels
