"""PASCAL VOC XML, with any class names."""

import codecs
import re
from pathlib import Path
from xml.etree import ElementTree

from ...errors import InputError
from ..records import Box, Labels, Record
from .base import child, files_in
from .per_image import PerImageReader

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable"),
    *("dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)


def _text(node: ElementTree.Element, path: str) -> str:
    return (node.findtext(path) or "").strip()


def _number(node: ElementTree.Element, path: str) -> float:
    try:
        return float(_text(node, path))
    except ValueError:
        raise ValueError(f"{path} is {_text(node, path)!r}, not a number") from None


def _box(node: ElementTree.Element, place: str) -> Box:
    x1, y1, x2, y2 = (_number(node, f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax"))
    if not (name := _text(node, "name")):
        raise ValueError("the object has no name")
    if x2 > x1 and y2 > y1:
        # VOC counts pixels from 1 and includes both ends. Many tools write 0 for the border all the same.
        x1, y1 = (start - 1 if start >= 1 else min(start, 0) for start in (x1, y1))
    return Box(name, (x1, y1, x2, y2), _text(node, "difficult").lower() in ("1", "true"), place=place)


class VocReader(PerImageReader):
    """`Annotations/`, `JPEGImages/` and `ImageSets/Main/`, or XML files beside their images."""

    format = "voc"

    def __init__(self, path: Path) -> None:
        annotations = child(path, "Annotations") if child(path, "Annotations").is_dir() else path
        root = path.parent if path.name.lower() == "annotations" else path
        folders = child(root, "JPEGImages"), child(root, "images")
        images = next((folder for folder in folders if folder.is_dir()), annotations)
        super().__init__(path, files_in(annotations, (".xml",)), images, child(child(root, "ImageSets"), "Main"))

    def parse(self, file: Path, record: Record, labels: Labels) -> None:
        text = file.read_bytes()
        try:
            root = ElementTree.fromstring(text.removeprefix(codecs.BOM_UTF8).lstrip())
            if root.tag != "annotation":
                raise ValueError(f"the root element is <{root.tag}>, not <annotation>")
            if _text(root, "size/width"):
                record.width, record.height = (int(_number(root, "size/width")), int(_number(root, "size/height")))
        except (ElementTree.ParseError, ValueError) as error:
            raise InputError(f"{file}: {error}") from None
        record.path = _text(root, "filename").replace("\\", "/").rpartition("/")[2]
        rows = enumerate(text.splitlines(), 1)
        lines = (number for number, row in rows if b"<object" in row for _ in re.findall(rb"<object[\s>]", row + b" "))
        for node in root.iterfind("object"):
            place = f":{next(lines, 1)}"
            try:
                labels.add(record, _box(node, place))
            except ValueError as error:
                labels.errors.append(f"{file}{place}: {error}")

    def settle_classes(self, labels: Labels, names: set[str]) -> None:
        order = VOC_CLASSES if names <= set(VOC_CLASSES) else sorted(names)
        labels.classes = {name: number for number, name in enumerate(order, 1) if name in names}
