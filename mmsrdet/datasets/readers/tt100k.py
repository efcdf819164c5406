"""Tsinghua-Tencent 100K, in its 2016 and 2021 releases."""

import os
from pathlib import Path
from typing import Any

from ..records import Box, Corners, Labels, Record
from .base import MALFORMED, Reader, numbered_classes, set_image, why_malformed
from .finding import ImageFinder

# The classes with over 100 signs, which the benchmark scores. The 2021 release lacks io, po and wo.
TT100K_CLASSES = (
    *("i2", "i4", "i5", "il100", "il60", "il80", "io", "ip", "p10", "p11", "p12", "p19", "p23", "p26", "p27"),
    *("p3", "p5", "p6", "pg", "ph4", "ph4.5", "ph5", "pl100", "pl120", "pl20", "pl30", "pl40", "pl5", "pl50"),
    *("pl60", "pl70", "pl80", "pm20", "pm30", "pm55", "pn", "pne", "po", "pr40", "w13", "w32", "w55", "w57"),
    *("w59", "wo"),
)


def tt100k_corners(item: dict[str, Any]) -> Corners:
    box = item["bbox"]
    return float(box["xmin"]), float(box["ymin"]), float(box["xmax"]), float(box["ymax"])


def _relative_path(image: Any) -> str:
    return str(image.get("path", "") if isinstance(image, dict) else "").replace("\\", "/")


def _split(image: Any) -> str:
    return os.path.basename(os.path.dirname(_relative_path(image)))


class TT100KReader(Reader):
    """An image's split is its folder. "all" is every image."""

    format = "tt100k"

    def __init__(self, path: Path, data: dict[str, Any]) -> None:
        super().__init__(path)
        self.data = data
        self.splits = sorted({_split(image) for image in data["imgs"].values()} - {""})
        if self.splits:
            self.splits.append("all")

    def usual_split(self, role: str) -> str | None:
        return super().usual_split(role) or (self.splits[0] if role == "train" and len(self.splits) == 2 else None)

    def read_split(self, split: str | None, images: Path | None, find_images: bool) -> Labels:
        source, folder = str(self.path), images or self.path.parent
        finder = ImageFinder(folder)
        types = list(self.data.get("types") or TT100K_CLASSES)
        scored = [name for name in TT100K_CLASSES if name in types] or types
        labels = Labels(source, numbered_classes(scored))
        for key, image in self.data["imgs"].items():
            if split not in (None, "all", _split(image)):
                continue
            record = Record(key, _relative_path(image), label_file=source)
            if find_images:
                set_image(record, finder.named(record.path, [str(folder)]), os.path.join(folder, record.path))
            labels.records.append(record)
            if not isinstance(image, dict):
                labels.errors.append(f"{source}: imgs[{key!r}] is not an object")
                continue
            for number, item in enumerate(image.get("objects") or ()):
                place = f": imgs[{key!r}].objects[{number}]"
                try:
                    if item["category"] in labels.classes:
                        labels.add(record, Box(item["category"], tt100k_corners(item), place=place))
                    elif item["category"] in types or "types" not in self.data:
                        labels.notes["signs outside the benchmark's classes, dropped"].append(source + place)
                    else:
                        labels.errors.append(f"{source}{place}: unknown class {item['category']!r}")
                except MALFORMED as error:
                    labels.errors.append(f"{source}{place} {why_malformed(error)}")
        return labels
