"""COCO JSON."""

import mmap
import os
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...files import read_json
from ..records import Box, Labels, Record, rotated
from .base import MALFORMED, Reader, set_image, two_data_sets, why_malformed
from .finding import ImageFinder, Tree, child, data_folder, stem_of
from .roles import role_of, split_folder

_KEYS = ("images", "annotations", "categories")


def _check_keys(path: Path, data: Any) -> None:
    present = data if isinstance(data, dict) else {}
    if present.keys() - {"info", "licenses"} == {"images", "categories"}:  # a test set whose labels are withheld
        present = present | {"annotations": []}
    absent = [f'"{key}"' for key in _KEYS if not isinstance(present.get(key), list)]
    if len(absent) == len(_KEYS):
        raise InputError(f'{path}: has neither the "images" and "annotations" of COCO nor the "imgs" of TT100K')
    if absent:
        images = present.get("images")
        unnamed = isinstance(images, list) and images and isinstance(images[0], dict) and "file_name" not in images[0]
        also = ', and its images have no "file_name"' if unnamed else ""
        keys = ", ".join(f'"{key}"' for key in list(present)[:8])
        raise InputError(f"{path}: has no list {' or '.join(absent)}, which COCO needs{also}; its keys are {keys}")


def _rotation(item: dict[str, Any]) -> float:
    """CVAT states the box before it was turned."""
    attributes = item.get("attributes")
    value = attributes.get("rotation") if isinstance(attributes, dict) else None
    return float(value or 0)


def _holds_corners(records: list[Record]) -> bool:
    """Whether every box reads as (x1, y1, x2, y2), while as (x, y, w, h) many lie far outside their image."""
    count = outside = 0
    for record in records:
        for box in record.boxes:
            x1, y1, x2, y2 = box.corners
            if not (x1 < x2 - x1 <= record.width and y1 < y2 - y1 <= record.height):
                return False
            count += 1
            outside += x2 > 1.1 * record.width or y2 > 1.1 * record.height
    return outside >= max(3, count / 10)


class CocoFile(Reader):
    """One JSON file. Its images are looked for under `root`, which by default is the folder around it."""

    format = "coco"

    def __init__(self, path: Path, data: Any, root: Path | None = None) -> None:
        super().__init__(path)
        _check_keys(path, data)
        self.data: dict[str, Any] = data
        self.root = data_folder(root or path.parent)

    def _parse(self) -> Labels:
        source = str(self.path)
        labels = Labels(source)
        names: dict[int, str] = {}
        used: set[int] = set()
        records: dict[str, Record] = {}

        def add_category(_: int, item: Any) -> None:
            name, number = str(item["name"]), int(item["id"])
            if names.setdefault(number, name) != name:
                raise ValueError(f"id {number} is also that of {names[number]!r}")

        def add_image(index: int, item: Any) -> None:
            if str(item["id"]) in records:
                raise ValueError(f"id {item['id']} is used twice")
            width, height = int(item.get("width") or 0), int(item.get("height") or 0)
            record = Record(item["id"], str(item.get("file_name") or "").replace("\\", "/"), width, height, source)
            if not record.path:
                record.no_image = f'{source}: images[{index}] has no "file_name"'
            records[str(item["id"])] = record

        def add_box(index: int, item: Any) -> None:
            if len(item["bbox"]) != 4:
                raise ValueError(f"its bbox has {len(item['bbox'])} values; COCO needs [x, y, width, height]")
            x, y, w, h = map(float, item["bbox"])
            record, category = records.get(str(item["image_id"])), int(item["category_id"])
            if record is None:
                raise ValueError(f"no image has id {item['image_id']!r}")
            if category not in names:
                raise ValueError(f"unknown class: no category has id {item['category_id']!r}")
            used.add(category)
            ignore = bool(int(item.get("iscrowd") or 0) or int(item.get("ignore") or 0))
            corners = rotated((x, y, x + w, y + h), _rotation(item))
            area = float(item.get("area") or w * h)
            labels.add(record, Box(names[category], corners, ignore, area, place=f": annotations[{index}]"))

        for key, add in ("categories", add_category), ("images", add_image), ("annotations", add_box):
            for index, item in enumerate(self.data.get(key, ())):
                try:
                    add(index, item)
                except MALFORMED as error:
                    labels.errors.append(f"{source}: {key}[{index}] {why_malformed(error)}")
        if not labels.errors:
            labels.unscored_ids = self._parent_categories() - used
        for number, name in sorted(names.items()):
            if number in labels.unscored_ids:
                labels.notes["parent categories with no objects, dropped"].append(name)
            else:
                labels.classes.setdefault(name, number)
        labels.records = list(records.values())
        if _holds_corners(labels.records):
            labels.errors.append(f"{source}: each bbox looks like [x1, y1, x2, y2]; COCO needs [x, y, width, height]")
        return labels

    def _parent_categories(self) -> set[int]:
        """Roboflow lists the project itself as a category, and as the supercategory of the others."""
        categories = self.data["categories"]
        roots = [item for item in categories if item.get("supercategory") == "none"]
        return {
            int(root["id"])
            for root in roots
            if any(item is not root and item.get("supercategory") == root["name"] for item in categories)
        }

    def _find_images(self, labels: Labels, images: Path | None) -> None:
        here, root, split = self.path.parent, data_folder(self.path.parent), self.path.stem.rpartition("_")[2]
        usual = [child(here, "images"), here, child(here.parent, split), child(root, "images", split)]
        usual += [child(root, "images"), root]
        folders = [str(folder) for folder in ([images] if images else dict.fromkeys(usual)) if folder.is_dir()]
        finder, role = ImageFinder(images or self.root), role_of(self.path.stem) or role_of(here.name)
        stated_as: dict[str, str] = {}
        for record in labels.records:
            if not (stated := record.path):
                continue
            set_image(record, finder.named(stated, folders, role), os.path.join(folders[0], stated))
            if stated_as.setdefault(record.path, stated) != stated:
                record.no_image = f"{self.path}: both {stated_as[record.path]} and {stated} match only {record.path}"

    def read_split(self, split: str | None, images: Path | None, find_images: bool) -> Labels:
        labels = self._parse()
        if find_images:
            self._find_images(labels, images)
        return labels


def _looks_like_coco(file: str) -> bool:
    if not os.path.getsize(file):
        return False
    with open(file, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return all(text.find(key) >= 0 for key in (b'"images"', b'"categories"'))


def coco_files(tree: Tree) -> list[str]:
    """Beside COCO's own `instances_*.json`, the other files are its captions, keypoints and the like."""
    files = tree.files(".json")
    official = {file for file in files if stem_of(file).lower().startswith("instances_")}
    official_folders = set(map(os.path.dirname, official))
    return [
        file
        for file in files
        if file in official
        or (os.path.dirname(file) == str(tree.root) and role_of(stem_of(file), exact=True) in ("train", "val"))
        or (os.path.dirname(file) not in official_folders and _looks_like_coco(file))
    ]


class CocoFolder(Reader):
    """A JSON file for each split, which is named by the file, or else by its folder."""

    format = "coco"

    def __init__(self, tree: Tree, files: list[str]) -> None:
        super().__init__(tree.root)
        self.files: dict[str, Path] = {}
        for file in files:
            name = stem_of(file)
            name = name[len("instances_") :] if name.lower().startswith("instances_") else name
            if not role_of(name):
                name = split_folder(tree.folders_of(file)) or name
            if name in self.files:
                raise two_data_sets(tree.root, self.files[name], file)
            self.files[name] = Path(file)
        self.splits = list(self.files)
        if len(files) > 1 and not any(map(role_of, self.splits)):
            raise two_data_sets(tree.root, files[0], files[1])

    def read_split(self, split: str | None, images: Path | None, find_images: bool) -> Labels:
        file = self.files[str(split)]
        return CocoFile(file, read_json(file), self.path).read_split(None, images, find_images)
